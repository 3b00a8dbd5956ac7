//! Compiler and linker flags: the distribution's own, less those that a project cannot take.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::request::{Request, Variables, configured_environment};
use crate::base::process::Supervised;

/// For a system where `dpkg-buildflags` does not run. Every GCC and Clang takes them, on every architecture.
const PORTABLE: [(&str, &str); 4] = [
    ("CFLAGS", "-g -O2 -fstack-protector-strong -Wformat -Werror=format-security"),
    ("CXXFLAGS", "-g -O2 -fstack-protector-strong -Wformat -Werror=format-security"),
    ("CPPFLAGS", "-D_FORTIFY_SOURCE=2"),
    ("LDFLAGS", "-Wl,-z,relro -Wl,-z,now"),
];

/// Ubuntu's link-time optimisation breaks many libraries. The reproducibility flags are needless:
/// SOURCE_DATE_EPOCH fixes `__DATE__`, and we map the whole work folder ourselves.
const OPTIONS: &str = "hardening=+bindnow optimize=-lto reproducible=-all";

pub const NO_BUILDFLAGS: &str = "dpkg-buildflags does not run where the build does, so general \
    hardening flags stand in for the distribution's; install dpkg-dev there";

const FORTIFY: &str = "_FORTIFY_SOURCE";

/// The words of each variable that the config does not set itself.
#[derive(Default)]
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
            if build.config.env.keys().all(|set| set.as_str() != name) {
                let words = given.get(name).unwrap_or(&portable).split_whitespace();
                let ours = addition(name, &build.folders.work);
                let links = build.search.link_flags.iter().filter(|_| name == "LDFLAGS");
                flags.words.insert(
                    name,
                    words.map(String::from).chain(ours).chain(links.cloned()).collect(),
                );
            }
        }
        // A configure script would hide the compiler's complaint, and take it for a missing feature.
        let configured = configured_environment(build.config)?;
        let mut settings = configured.iter().map(|(_, value)| value).chain(&build.config.args);
        if settings.any(|setting| setting.contains(FORTIFY)) {
            flags.give_way(Clash::OwnFortify);
        }
        Ok(flags)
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
        let mut dropped: Vec<_> = dropped.collect();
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
        "CFLAGS" | "CXXFLAGS" if mappable => Some(format!("-ffile-prefix-map={work}=.")),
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
}

impl Clash {
    pub fn in_line(line: &str) -> Option<Self> {
        let says = |texts: &[&str]| texts.iter().any(|text| line.contains(text));
        if line.contains(FORTIFY) && line.contains(" redefined") {
            Some(Self::OwnFortify)
        } else if says(&["[-Werror"]) {
            Some(Self::Warning)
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
        let begins = |starts: &[&str]| starts.iter().any(|start| flag.starts_with(start));
        match self {
            Self::OwnFortify => flag.contains(FORTIFY),
            // Fortified headers add warnings of their own, such as for an unused result.
            Self::Warning => flag.contains(FORTIFY) || (begins(&["-W"]) && !begins(&["-Wl,"])),
            Self::Unsupported => begins(&["-m", "-fcf-protection", "-fstack-clash-protection"]),
        }
    }
}
