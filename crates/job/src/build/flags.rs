//! Compiler and linker flags: the distribution's own, less those that a project cannot take.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use debwright_base::process::Supervised;

use super::request::{Request, Variables, configured_environment};

/// For a system where `dpkg-buildflags` does not run. Every GCC and Clang takes them, on every architecture.
const PORTABLE: [(&str, &str); 6] = [
    ("CFLAGS", "-g -O2 -fstack-protector-strong -Wformat -Werror=format-security"),
    ("CXXFLAGS", "-g -O2 -fstack-protector-strong -Wformat -Werror=format-security"),
    ("FFLAGS", "-g -O2 -fstack-protector-strong"),
    ("FCFLAGS", "-g -O2 -fstack-protector-strong"),
    ("CPPFLAGS", "-D_FORTIFY_SOURCE=2"),
    ("LDFLAGS", "-Wl,-z,relro -Wl,-z,now"),
];

/// Ubuntu's link-time optimisation breaks many libraries. The reproducibility flags are needless:
/// SOURCE_DATE_EPOCH fixes `__DATE__`, and we map the whole work directory ourselves.
const OPTIONS: &str = "hardening=+bindnow optimize=-lto reproducible=-all";

pub const NO_BUILDFLAGS: &str = "dpkg-buildflags does not run where the build does, so general \
    hardening flags stand in for the distribution's; install dpkg-dev there";

const FORTIFY: &str = "_FORTIFY_SOURCE";

/// nvcc passes the rest of such a flag to the host compiler. It optimises device code by default.
const FOR_HOST_COMPILER: &str = "-Xcompiler=";
/// Without this, nvcc puts its process id into each object.
const STABLE_NAMES: &str = "--objdir-as-tempdir";

/// The words of each variable that the config does not set itself.
#[derive(Clone, Default)]
pub struct Flags {
    words: BTreeMap<&'static str, Vec<String>>,
    /// Whether the build system's `dpkg-buildflags` gave them.
    pub from_distribution: bool,
}

impl Flags {
    /// Asks in the build's own environment, where `CC` decides the architecture.
    pub fn of(build: &Request) -> Result<Self> {
        // Loading its translations would take a third of its time.
        let script = format!(
            "DPKG_NLS=0 DEB_BUILD_MAINT_OPTIONS='{OPTIONS}' dpkg-buildflags --dump || true"
        );
        let listing = Supervised::new(build.shell(&script, Variables::new())?, build.stop)
            .timeout(Duration::from_secs(60))
            .text()
            .context("cannot get the distribution's compiler flags")?;
        let given: BTreeMap<_, _> =
            listing.lines().filter_map(|line| line.split_once('=')).collect();
        let mut flags = Self { from_distribution: !given.is_empty(), ..Self::default() };
        for (name, portable) in PORTABLE {
            let words = given.get(name).unwrap_or(&portable).split_whitespace().map(String::from);
            let ours = addition(name, &build.directories.work);
            let mut words: Vec<String> = words.chain(ours).collect();
            if name == "LDFLAGS" {
                words.extend(build.search.link_flags.iter().cloned());
            }
            flags.words.insert(name, words);
        }
        let configured = configured_environment(build.config)?;
        flags.add_gpu_flags(build, &configured);
        flags.words.retain(|name, _| configured.iter().all(|(set, _)| set != name));
        // A configure script would hide the compiler's complaint, and take it for a missing feature.
        let mut settings = configured.iter().map(|(_, value)| value).chain(&build.config.args);
        if settings.any(|setting| setting.contains(FORTIFY)) {
            flags.give_way(Clash::OwnFortify);
        }
        Ok(flags)
    }

    /// Distributions define no flags for CUDA and HIP, so these follow the flags for C++.
    fn add_gpu_flags(&mut self, build: &Request, configured: &[(String, String)]) {
        let value_of =
            |name| configured.iter().find(|(set, _)| set == name).map(|(_, value)| value);
        // Clang applies each flag to the device code too, which cannot be hardened.
        let for_clang = |words: &[&str]| -> Vec<String> {
            let path_map = addition("CXXFLAGS", &build.directories.work);
            words.iter().map(|word| (*word).to_owned()).chain(path_map).collect()
        };
        let for_nvcc = |word: &str| format!("{FOR_HOST_COMPILER}{word}");

        // nvcc and hipcc read these two variables themselves, whatever the build system.
        let mut nvcc =
            vec![STABLE_NAMES.to_owned(), "-forward-unknown-to-host-compiler".to_owned()];
        if value_of("CUDAFLAGS").is_none() {
            let host_flags = self.words["CXXFLAGS"].iter().chain(&self.words["CPPFLAGS"]);
            // nvcc would split a flag at its commas.
            nvcc.extend(host_flags.filter(|flag| !flag.contains(',')).map(|flag| for_nvcc(flag)));
        }
        self.words.insert("NVCC_PREPEND_FLAGS", nvcc);
        if value_of("HIPFLAGS").is_none() {
            // hipcc optimises by default.
            self.words.insert("HIPCC_COMPILE_FLAGS_APPEND", for_clang(&["-g"]));
        }

        // CMake reads these two.
        let arguments = build.config.args.iter().filter(|arg| arg.contains("CMAKE_CUDA_COMPILER"));
        let uses_clang = arguments.chain(value_of("CUDACXX")).any(|text| text.contains("clang"));
        let cuda =
            if uses_clang { for_clang(&["-g", "-O2"]) } else { ["-g", "-O2"].map(for_nvcc).into() };
        self.words.insert("CUDAFLAGS", cuda);
        self.words.insert("HIPFLAGS", for_clang(&["-g", "-O2"]));
    }

    pub fn variables(&self) -> Variables {
        self.words.iter().map(|(name, words)| (*name, words.join(" "))).collect()
    }

    pub fn may_cause(&self, clash: Clash) -> bool {
        self.words.values().flatten().any(|flag| clash.may_come_from(flag))
    }

    /// Drops the flags that may have caused this, and returns them.
    pub fn give_way(&mut self, clash: Clash) -> Vec<String> {
        let all = self.words.values_mut();
        let dropped = all.flat_map(|words| words.extract_if(.., |flag| clash.may_come_from(flag)));
        let mut dropped: Vec<_> = dropped.map(|flag| flag.replace(FOR_HOST_COMPILER, "")).collect();
        dropped.sort();
        dropped.dedup();
        dropped
    }
}

/// What packaging needs beside the distribution's flags: no path of the build, and a build id.
fn addition(variable: &str, work: &Path) -> Option<String> {
    let work = work.display().to_string();
    // Flags are split at blanks, and pass through shells.
    let mappable = work.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
    match variable {
        "CFLAGS" | "CXXFLAGS" | "FFLAGS" | "FCFLAGS" if mappable => {
            Some(format!("-ffile-prefix-map={work}=."))
        }
        "LDFLAGS" => Some("-Wl,--build-id".to_owned()),
        _ => None,
    }
}

/// A sign in a build's output that our flags are in its way.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Clash {
    /// The project picks its own level, which ours would replace or contradict.
    OwnFortify,
    /// A warning was made an error. Without our flags there may be none.
    Warning,
    /// The project's compiler is older than the distribution's, or for another architecture.
    Unsupported,
    /// nvcc is too old to give its temporary files stable names.
    OldNvcc,
}

impl Clash {
    pub fn in_line(line: &str) -> Option<Self> {
        let says = |texts: &[&str]| texts.iter().any(|text| line.contains(text));
        if line.contains(FORTIFY) && line.contains(" redefined") {
            Some(Self::OwnFortify)
        } else if says(&["[-Werror", "is not defined for option 'Werror'"]) {
            Some(Self::Warning)
        } else if line.contains(STABLE_NAMES) && says(&["unrecognized command", "Unknown option"]) {
            Some(Self::OldNvcc)
        } else {
            let signs = [
                "is not supported for this target",
                "cannot be specified on this target",
                "unrecognized command",
                "unknown argument",
                "unsupported option",
                "compiler cannot create executables",
                "cannot compile programs",
            ];
            says(&signs).then_some(Self::Unsupported)
        }
    }

    fn may_come_from(self, flag: &str) -> bool {
        let flag = flag.strip_prefix(FOR_HOST_COMPILER).unwrap_or(flag);
        let begins = |starts: &[&str]| starts.iter().any(|start| flag.starts_with(start));
        match self {
            Self::OwnFortify => flag.contains(FORTIFY),
            // Fortified headers add warnings of their own, such as for an unused result.
            Self::Warning => flag.contains(FORTIFY) || (begins(&["-W"]) && !begins(&["-Wl,"])),
            Self::Unsupported => begins(&["-m", "-fcf-protection", "-fstack-clash-protection"]),
            Self::OldNvcc => flag == STABLE_NAMES,
        }
    }
}
