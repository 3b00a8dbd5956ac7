//! Compiler and linker flags. A build gets the distribution's flags, except for any that break it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use debwright_base::error::Diagnostic;
use debwright_base::process::Supervised;
use itertools::Itertools;

use super::BuildSystem;
use super::request::{Request, Variables, configured_environment};

/// The flags for a system where `dpkg-buildflags` does not run. Every GCC and Clang accepts them,
/// on every architecture.
const PORTABLE_FLAGS: [(&str, &str); 6] = [
    ("CFLAGS", "-g -O2 -fstack-protector-strong -Wformat -Werror=format-security"),
    ("CXXFLAGS", "-g -O2 -fstack-protector-strong -Wformat -Werror=format-security"),
    ("FFLAGS", "-g -O2 -fstack-protector-strong"),
    ("FCFLAGS", "-g -O2 -fstack-protector-strong"),
    ("CPPFLAGS", "-D_FORTIFY_SOURCE=2"),
    ("LDFLAGS", "-Wl,-z,relro -Wl,-z,now"),
];

/// The options for `dpkg-buildflags`. Ubuntu's link-time optimisation breaks many libraries. The
/// reproducibility flags are unnecessary, because SOURCE_DATE_EPOCH fixes `__DATE__` and debwright
/// maps the whole work directory itself.
const BUILDFLAGS_OPTIONS: &str = "hardening=+bindnow optimize=-lto reproducible=-all";

const FORTIFY: &str = "_FORTIFY_SOURCE";

/// nvcc passes a flag with this prefix to the host compiler. Device code needs no flags, because
/// nvcc optimises it by default.
const FOR_HOST_COMPILER: &str = "-Xcompiler=";
/// Without this, nvcc puts its process id into each object.
const STABLE_NAMES: &str = "--objdir-as-tempdir";

/// Returns the warning for a build whose flags do not come from the distribution.
pub(crate) fn missing_buildflags() -> Diagnostic {
    Diagnostic::new(
        "dpkg-buildflags does not run on the build system, so generic hardening flags replace the \
         distribution's flags",
    )
    .hint("install dpkg-dev on the build system")
}

/// The flags for each variable that the config does not set itself.
#[derive(Clone, Default)]
pub struct Flags {
    words: BTreeMap<&'static str, Vec<String>>,
    /// Whether the build system's `dpkg-buildflags` has supplied the flags.
    pub from_distribution: bool,
}

impl Flags {
    /// Runs `dpkg-buildflags` in the build's own environment, where `CC` selects the architecture.
    pub fn of(build: &Request) -> Result<Self> {
        if build.system == BuildSystem::Debian {
            return Ok(Self { from_distribution: true, ..Self::default() });
        }
        // DPKG_NLS=0 skips loading the translations, which takes a third of the run time.
        let script = format!(
            "DPKG_NLS=0 DEB_BUILD_MAINT_OPTIONS='{BUILDFLAGS_OPTIONS}' \
             dpkg-buildflags --dump || true"
        );
        let listing = Supervised::new(build.shell(&script, Variables::new())?, build.stop)
            .timeout(Duration::from_secs(60))
            .text()
            .context("cannot get the distribution's compiler flags")?;
        let given: BTreeMap<_, _> =
            listing.lines().filter_map(|line| line.split_once('=')).collect();

        let mut flags = Self { from_distribution: !given.is_empty(), ..Self::default() };
        for (name, portable) in PORTABLE_FLAGS {
            let value = given.get(name).unwrap_or(&portable);
            let mut words: Vec<_> = value.split_whitespace().map(String::from).collect();
            words.extend(packaging_flag(name, &build.directories.work));
            if name == "LDFLAGS" {
                words.extend(build.search_paths.link_flags.iter().cloned());
            }
            flags.words.insert(name, words);
        }

        let configured = configured_environment(build.config)?;
        flags.add_gpu_flags(build, &configured);
        flags.words.retain(|name, _| configured.iter().all(|(set, _)| set != name));
        // This conflict is resolved in advance, because a configure script would hide the
        // compiler's warning and mistake it for a missing feature.
        let mut settings = configured.iter().map(|(_, value)| value).chain(&build.config.args);
        if settings.any(|setting| setting.contains(FORTIFY)) {
            flags.remove_causes_of(FlagConflict::FortifyLevel);
        }
        Ok(flags)
    }

    /// Derives flags for CUDA and HIP from those for C++, because distributions do not define any.
    fn add_gpu_flags(&mut self, build: &Request, configured: &[(String, String)]) {
        let value_of =
            |name| configured.iter().find(|(set, _)| set == name).map(|(_, value)| value);
        // Clang applies each flag to the device code too, which cannot be hardened.
        let for_clang = |words: &[&str]| -> Vec<String> {
            let path_map = packaging_flag("CXXFLAGS", &build.directories.work);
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

    /// Returns the flags as environment variables.
    pub fn variables(&self) -> Variables {
        self.words.iter().map(|(name, words)| (*name, words.join(" "))).collect()
    }

    /// Whether any of the flags could be the cause of a conflict.
    pub(crate) fn may_cause(&self, conflict: FlagConflict) -> bool {
        self.words.values().flatten().any(|flag| conflict.may_come_from(flag))
    }

    /// Removes the flags that could be the cause of a conflict, and returns them.
    pub(crate) fn remove_causes_of(&mut self, conflict: FlagConflict) -> Vec<String> {
        self.words
            .values_mut()
            .flat_map(|words| words.extract_if(.., |flag| conflict.may_come_from(flag)))
            .map(|flag| flag.replace(FOR_HOST_COMPILER, ""))
            .sorted()
            .dedup()
            .collect()
    }
}

/// Returns the flag that packaging needs in addition to the distribution's flags. Packaged files
/// must have a build id, and must not contain the path of the build.
fn packaging_flag(variable: &str, work: &Path) -> Option<String> {
    let work = work.display().to_string();
    // Flags are split at spaces and pass through shells, so only a plain path survives.
    let mappable = work.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
    match variable {
        "CFLAGS" | "CXXFLAGS" | "FFLAGS" | "FCFLAGS" if mappable => {
            Some(format!("-ffile-prefix-map={work}=."))
        }
        "LDFLAGS" => Some("-Wl,--build-id".to_owned()),
        _ => None,
    }
}

/// A problem in a build's output that debwright's flags may have caused.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum FlagConflict {
    /// The project sets its own `_FORTIFY_SOURCE`, which debwright's would replace or contradict.
    FortifyLevel,
    /// A warning was turned into an error. Without debwright's flags, there may be no warning.
    Warning,
    /// The project's compiler is older than the distribution's, or for another architecture.
    Unsupported,
    /// nvcc is too old to give its temporary files stable names.
    OldNvcc,
}

impl FlagConflict {
    /// Recognises a conflict in a line of a build's output.
    pub(crate) fn in_line(line: &str) -> Option<Self> {
        let contains_any = |texts: &[&str]| texts.iter().any(|text| line.contains(text));
        if line.contains(FORTIFY) && line.contains(" redefined") {
            Some(Self::FortifyLevel)
        } else if contains_any(&["[-Werror", "is not defined for option 'Werror'"]) {
            Some(Self::Warning)
        } else if line.contains(STABLE_NAMES)
            && contains_any(&["unrecognized command", "Unknown option"])
        {
            Some(Self::OldNvcc)
        } else {
            let messages = [
                "is not supported for this target",
                "cannot be specified on this target",
                "unrecognized command",
                "unknown argument",
                "unsupported option",
                "compiler cannot create executables",
                "cannot compile programs",
            ];
            contains_any(&messages).then_some(Self::Unsupported)
        }
    }

    fn may_come_from(self, flag: &str) -> bool {
        let flag = flag.strip_prefix(FOR_HOST_COMPILER).unwrap_or(flag);
        let starts_with_any =
            |prefixes: &[&str]| prefixes.iter().any(|prefix| flag.starts_with(prefix));
        match self {
            Self::FortifyLevel => flag.contains(FORTIFY),
            // Fortified headers add warnings of their own, such as for an unused result.
            Self::Warning => {
                flag.contains(FORTIFY) || (starts_with_any(&["-W"]) && !starts_with_any(&["-Wl,"]))
            }
            Self::Unsupported => {
                starts_with_any(&["-m", "-fcf-protection", "-fstack-clash-protection"])
            }
            Self::OldNvcc => flag == STABLE_NAMES,
        }
    }
}
