//! The base version, which is the `6.2.0` of `6.2.0+3582`, and the ways in which projects write it.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

/// A semantic version, which may have a fourth number, as CMake's versions do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct BaseVersion {
    pub major: u64,
    pub minor: u64,
    pub patch: u64,
    tweak: Option<u64>,
    pre: semver::Prerelease,
}

impl BaseVersion {
    pub fn new(major: u64, minor: u64, patch: u64) -> Self {
        Self { major, minor, patch, tweak: None, pre: semver::Prerelease::EMPTY }
    }

    /// Whether the version ends in a suffix such as `-rc1`.
    pub fn has_suffix(&self) -> bool {
        !self.pre.is_empty()
    }

    /// Whether the suffix is `dev` or `devel`. Such a version comes before any alpha or beta,
    /// although the alphabet says otherwise.
    fn is_development(&self) -> bool {
        self.pre.starts_with("dev")
    }

    /// Returns the base as a Debian version spells it, such as `2.0.0~rc1` or `2.0.0~~dev`.
    pub(super) fn debian(&self) -> String {
        self.to_string().replacen('-', if self.is_development() { "~~" } else { "~" }, 1)
    }

    /// Parses a version as projects write it: `58`, `1.3`, `2_6_4`, `1.3.1.2` or `2.0.0-rc1`. An
    /// unknown suffix could mean a later version as well as an earlier one, so it gives `None`.
    pub fn parse_lenient(text: &str) -> Option<Self> {
        static FORM: LazyLock<Regex> = LazyLock::new(|| {
            let numbers = "[0-9]+(?:[._-][0-9]+){0,3}";
            let pre = "(?:alpha|beta|rc|pre|preview|dev|devel)(?:[.-]?[0-9]+)?";
            Regex::new(&format!("(?i-u)^({numbers})(?:[._~-]?({pre}))?$")).expect("a valid regex")
        });
        let found = FORM.captures(text)?;
        // All separators must be the same, because `1.2-3` is a packager's revision of 1.2.
        let separator = found[1].chars().find(|c| !c.is_ascii_digit()).unwrap_or('.');
        let numbers: Vec<u64> =
            found[1].split(separator).map(|part| part.parse().ok()).collect::<Option<_>>()?;
        let part = |index| numbers.get(index).copied();
        let pre = found.get(2).map_or("", |pre| pre.as_str()).to_lowercase().replace('-', ".");
        Some(Self {
            major: part(0)?,
            minor: part(1).unwrap_or(0),
            patch: part(2).unwrap_or(0),
            tweak: part(3),
            pre: pre.parse().ok()?,
        })
    }
}

impl Ord for BaseVersion {
    fn cmp(&self, other: &Self) -> Ordering {
        let numbers = |version: &Self| (version.major, version.minor, version.patch, version.tweak);
        numbers(self)
            .cmp(&numbers(other))
            .then_with(|| other.is_development().cmp(&self.is_development()))
            .then_with(|| self.pre.cmp(&other.pre))
    }
}

impl PartialOrd for BaseVersion {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Parses only the canonical form, which [`fmt::Display`] writes.
impl FromStr for BaseVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let (numbers, pre) = text.split_once('-').unwrap_or((text, ""));
            let version = Self { pre: pre.parse().ok()?, ..Self::parse_lenient(numbers)? };
            (version.to_string() == text).then_some(version)
        };
        read().ok_or_else(|| {
            format!("{text:?} is not a base version, such as \"1.2.0\" or \"1.2.0-rc.1\"")
        })
    }
}

impl fmt::Display for BaseVersion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)?;
        if let Some(tweak) = self.tweak {
            write!(f, ".{tweak}")?;
        }
        if !self.pre.is_empty() {
            write!(f, "-{}", self.pre)?;
        }
        Ok(())
    }
}

impl TryFrom<String> for BaseVersion {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<BaseVersion> for String {
    fn from(version: BaseVersion) -> Self {
        version.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_as_projects_write_them() {
        for (written, read) in [
            ("58", Some("58.0.0")),
            ("1.3", Some("1.3.0")),
            ("2_6_4", Some("2.6.4")),
            ("2-13-3", Some("2.13.3")),
            ("1.3.1.2", Some("1.3.1.2")),
            ("2024.01.05", Some("2024.1.5")),
            ("2.0.0-RC1", Some("2.0.0-rc1")),
            ("2.0beta-2", Some("2.0.0-beta.2")),
            ("1.2.3-1", None),
            ("1.2.3-hotfix", None),
            ("1.0.0+12", None),
            ("1.2.3.4.5", None),
            ("99999999999999999999", None),
            ("", None),
        ] {
            let version = BaseVersion::parse_lenient(written);
            assert_eq!(version.as_ref().map(ToString::to_string).as_deref(), read, "{written}");
            assert_eq!(read.and_then(|text| text.parse().ok()), version);
        }
    }

    #[test]
    fn a_candidate_sorts_below_its_release_and_a_fourth_number_above() {
        let rising = ["1.3.1-dev", "1.3.1-beta1", "1.3.1-rc.1", "1.3.1", "1.3.1.2", "1.10.0"];
        assert!(rising.map(|text| text.parse::<BaseVersion>().unwrap()).is_sorted());
    }
}
