//! The names of distributions, and of the targets that a release is built for.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use debwright_base::checked_string;
use serde::{Deserialize, Serialize};

use crate::arch::Architecture;
use crate::version::Version;

/// The suffix of the versions that `debwright build` makes.
const LOCAL_SUFFIX: &str = "~local";

checked_string!(ArchitectureName, |text| {
    let name = Architecture::named(text)?.name;
    if name == text { Ok(()) } else { Err(format!("write {name:?} in lower case")) }
});

impl From<&Architecture> for ArchitectureName {
    fn from(architecture: &Architecture) -> Self {
        Self(architecture.name.to_owned())
    }
}

checked_string!(
    /// A distribution's name, such as `debian12`. It is the suffix of each package's version, so a
    /// later distribution must sort higher.
    DistributionName,
    |text| {
        let letters = text.trim_end_matches(|c: char| c.is_ascii_digit());
        let rule = if Architecture::named(text).is_ok() {
            "that is an architecture"
        } else if letters.is_empty()
            || letters == text
            || text.len() > 32
            || !letters.chars().all(|c| c.is_ascii_lowercase())
        {
            "use lower-case letters and then digits, such as debian12 or ubuntu2404, so that a \
             later distribution sorts higher"
        } else {
            return Ok(());
        };
        Err(format!("{text:?} is not a valid distribution name: {rule}"))
    }
);

impl DistributionName {
    /// Returns the version of a release's packages in this distribution.
    pub fn version(&self, release: &Version) -> Version {
        let text = release.to_string();
        let full = match text.strip_suffix(LOCAL_SUFFIX) {
            Some(start) => format!("{start}~{self}{LOCAL_SUFFIX}"),
            None => format!("{text}~{self}"),
        };
        full.parse().expect("a tilde, letters and digits can end any version")
    }

    /// Splits a package's version into the release's version and the distribution in its suffix, if
    /// there is one.
    pub fn split_off(version: &str) -> (String, Option<Self>) {
        let stem = version.strip_suffix(LOCAL_SUFFIX).unwrap_or(version);
        if let Some((release, suffix)) = stem.rsplit_once('~')
            && let Ok(distribution) = suffix.parse()
        {
            (release.to_owned() + &version[stem.len()..], Some(distribution))
        } else {
            (version.to_owned(), None)
        }
    }
}

/// A distribution and an architecture, such as `debian12/arm64`. A project without `distributions`
/// has a single target, which has no name.
// The default value is that unnamed target.
#[derive(
    Debug,
    Clone,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[schemars(with = "Option<String>")]
#[serde(try_from = "Option<String>", into = "Option<String>")]
pub struct TargetName(Option<(DistributionName, ArchitectureName)>);

impl TargetName {
    pub fn new(distribution: &DistributionName, architecture: &ArchitectureName) -> Self {
        Self(Some((distribution.clone(), architecture.clone())))
    }

    /// Returns the distribution's target for this machine's architecture, or the unnamed target if
    /// there is no distribution.
    pub(crate) fn on_this_machine(distribution: Option<&DistributionName>) -> Self {
        Self(distribution.map(|name| (name.clone(), Architecture::host().into())))
    }

    pub fn is_named(&self) -> bool {
        self.0.is_some()
    }

    pub fn distribution(&self) -> Option<&DistributionName> {
        Some(&self.0.as_ref()?.0)
    }

    pub fn architecture(&self) -> Option<&'static Architecture> {
        Architecture::named(self.0.as_ref()?.1.as_str()).ok()
    }

    /// The target's architecture, if it differs from this machine's.
    pub fn foreign(&self) -> Option<&'static Architecture> {
        self.architecture().filter(|architecture| *architecture != Architecture::host())
    }

    /// Returns the version of a release's packages for this target.
    pub fn version(&self, release: &Version) -> Version {
        self.distribution()
            .map_or_else(|| release.clone(), |distribution| distribution.version(release))
    }

    /// Returns the target's subdirectory of `directory`. The unnamed target uses `directory`
    /// itself.
    pub fn subdirectory_of(&self, directory: &Path) -> PathBuf {
        match &self.0 {
            Some((distribution, architecture)) => {
                directory.join(format!("{distribution}-{architecture}"))
            }
            None => directory.to_owned(),
        }
    }

    /// Prefixes a text with the target's name, if it has one.
    pub fn label(&self, text: impl fmt::Display) -> String {
        if self.is_named() { format!("{self}: {text}") } else { text.to_string() }
    }

    /// Whether `selector` is the target's name, its distribution or its architecture.
    pub fn matches(&self, selector: &str) -> bool {
        let Some((distribution, architecture)) = &self.0 else { return false };
        let names = [&self.to_string(), distribution.as_str(), architecture.as_str()];
        names.iter().any(|name| name.eq_ignore_ascii_case(selector.trim()))
    }
}

impl fmt::Display for TargetName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&Option::<String>::from(self.clone()).unwrap_or_default())
    }
}

impl FromStr for TargetName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (distribution, architecture) = text
            .split_once('/')
            .ok_or_else(|| format!("{text:?} is not a target name, such as debian12/amd64"))?;
        Ok(Self::new(&distribution.parse()?, &architecture.parse()?))
    }
}

impl TryFrom<Option<String>> for TargetName {
    type Error = String;

    fn try_from(text: Option<String>) -> Result<Self, String> {
        match text {
            Some(text) => text.parse(),
            None => Ok(Self::default()),
        }
    }
}

impl From<TargetName> for Option<String> {
    fn from(name: TargetName) -> Self {
        name.0.map(|(distribution, architecture)| format!("{distribution}/{architecture}"))
    }
}

/// Returns each distinct text once, with the names of the targets that reported it.
pub fn group_by_text(messages: &[(TargetName, String)]) -> Vec<(&String, Vec<String>)> {
    let mut groups: Vec<(&String, Vec<String>)> = Vec::new();
    for (target, text) in messages {
        match groups.iter_mut().find(|(known, _)| *known == text) {
            Some((_, names)) if names.contains(&target.to_string()) => {}
            Some((_, names)) => names.push(target.to_string()),
            None => groups.push((text, vec![target.to_string()])),
        }
    }
    groups
}

/// Returns a line for each distinct text. The line names the targets that reported the text, unless
/// all targets did.
pub fn merge_by_target(messages: &[(TargetName, String)], target_count: usize) -> Vec<String> {
    let to_line = |(text, names): (&String, Vec<String>)| {
        if names.len() < target_count {
            format!("{text} (on {})", names.join(", "))
        } else {
            text.clone()
        }
    };
    group_by_text(messages).into_iter().map(to_line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_distribution_and_a_later_release_sort_higher() {
        let version = |name: &str, release: &str| {
            name.parse::<DistributionName>().unwrap().version(&release.parse().unwrap())
        };
        let rising = [
            version("debian9", "1.0+7-1"),
            version("debian12", "1.0+7-1~local"),
            version("debian12", "1.0+7-1"),
            version("debian13", "1.0+7-1"),
            version("debian12", "1.0+8-1"),
        ];
        assert!(rising.is_sorted_by(|a, b| a < b));
        assert_eq!(rising[1].to_string(), "1.0+7-1~debian12~local");
    }

    #[test]
    fn a_name_that_would_not_sort_or_could_be_mistaken_is_refused() {
        for name in ["bookworm", "12", "Debian12", "ubuntu22.04", "deb12ian", "arm64", "i386", ""] {
            assert!(name.parse::<DistributionName>().is_err(), "{name}");
        }
    }
}
