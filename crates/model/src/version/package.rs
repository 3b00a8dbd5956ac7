//! The version of a release or of a package.
//!
//! A version has three parts: `[EPOCH:]UPSTREAM[-REVISION]`. debwright orders versions as dpkg
//! does, whatever the package format. A format with other rules has to spell its versions so that
//! this order is preserved.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A Debian version, such as `6.2.0+3582-1`.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Version(debversion::Version);

impl Version {
    /// The version `0`.
    pub fn zero() -> Self {
        Self(debversion::Version {
            epoch: None,
            upstream_version: "0".to_owned(),
            debian_revision: None,
        })
    }

    /// Returns the form of the version that file names use.
    pub fn without_epoch(&self) -> String {
        debversion::Version { epoch: None, ..self.0.clone() }.to_string()
    }

    /// Returns the form of the version that symbols and shlibs files use.
    pub fn without_revision(&self) -> String {
        debversion::Version { debian_revision: None, ..self.0.clone() }.to_string()
    }

    pub fn epoch(&self) -> Option<u32> {
        self.0.epoch
    }

    /// Returns this version, with its epoch raised to `epoch` if that is higher.
    #[must_use]
    pub fn with_epoch_of_at_least(&self, epoch: Option<u32>) -> Self {
        Self(debversion::Version { epoch: self.0.epoch.max(epoch), ..self.0.clone() })
    }

    pub fn upstream(&self) -> &str {
        &self.0.upstream_version
    }

    pub fn revision(&self) -> Option<&str> {
        self.0.debian_revision.as_deref()
    }

    /// Pads the version so that `debversion` orders it as dpkg does. dpkg reads a missing last
    /// number as 0, so `1a` equals `1a0`, but `debversion` sorts `1a` lower.
    fn comparable(&self) -> debversion::Version {
        let pad = |part: &str| {
            if part.ends_with(|c: char| c.is_ascii_digit()) {
                part.to_owned()
            } else {
                format!("{part}0")
            }
        };
        let revision = self.revision().unwrap_or_default();
        let lead = if revision.starts_with(|c: char| c.is_ascii_digit()) { "" } else { "0" };
        debversion::Version {
            epoch: self.0.epoch,
            upstream_version: pad(self.upstream()),
            debian_revision: Some(pad(&format!("{lead}{revision}"))),
        }
    }
}

/// Splits a version into its parts. The parser of `debversion` is not used, because it accepts
/// versions that dpkg refuses, and compiles a regex in every invocation of the program.
fn split(text: &str) -> Option<debversion::Version> {
    let made_of = |part: &str, punctuation: &str| {
        !part.is_empty()
            && part.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
    };
    let (epoch, rest) = match text.split_once(':') {
        Some((epoch, rest)) if made_of(epoch, "") => {
            (Some(epoch.parse::<i32>().ok()?.cast_unsigned()), rest)
        }
        Some(_) => return None,
        None => (None, text),
    };
    let (upstream, revision) = match rest.rsplit_once('-') {
        Some((upstream, revision)) => (upstream, Some(revision)),
        None => (rest, None),
    };
    let is_valid = upstream.starts_with(|c: char| c.is_ascii_digit())
        && made_of(upstream, ".+~-:")
        && revision.is_none_or(|revision| made_of(revision, ".+~"));
    is_valid.then(|| debversion::Version {
        epoch,
        upstream_version: upstream.to_owned(),
        debian_revision: revision.map(str::to_owned),
    })
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        split(text).map(Self).ok_or_else(|| {
            format!(
                "{text:?} is not a Debian version: it must start with a digit and contain only \
                 letters, digits and . + ~ -, as in 1.2.3-1"
            )
        })
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.0.to_string()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0.to_string())
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.comparable().cmp(&other.comparable())
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

#[cfg(test)]
#[expect(clippy::disallowed_types, reason = "the tests compare with the real dpkg")]
mod tests {
    use super::*;

    #[test]
    fn order_agrees_with_dpkg() {
        let versions = [
            "1.0.0~rc1",
            "1.0.0~rc",
            "1.0.0~rc0",
            "1.0.0",
            "1.0.0-0",
            "1.0.0-a",
            "1.0.0-0~",
            "1.0.0+999-1",
            "1.0.0+1000-1",
            "1.0.0+1000.0-1",
            "1.2.3~beta-2",
            "1.01",
            "1.1",
            "1:0.1",
            "5.2.3+dfsg-1",
        ];
        for (index, a) in versions.iter().enumerate() {
            for b in &versions[index..] {
                let relation = match a.parse::<Version>().unwrap().cmp(&b.parse().unwrap()) {
                    Ordering::Less => "lt",
                    Ordering::Equal => "eq",
                    Ordering::Greater => "gt",
                };
                let dpkg = std::process::Command::new("dpkg")
                    .args(["--compare-versions", a, relation, b])
                    .status();
                assert!(dpkg.unwrap().success(), "dpkg disagrees with {a} {relation} {b}");
            }
        }
    }

    #[test]
    fn every_short_text_is_accepted_or_refused_as_dpkg_does() {
        let mut texts = vec![String::new()];
        for _ in 0..4 {
            let longer =
                texts.iter().flat_map(|text| "1a:-+".chars().map(move |c| format!("{text}{c}")));
            texts = longer.collect();
        }
        for text in texts.iter().map(|suffix| format!("1{suffix}")) {
            let dpkg =
                std::process::Command::new("dpkg").args(["--validate-version", &text]).output();
            let version = text.parse::<Version>();
            assert_eq!(version.is_ok(), dpkg.unwrap().status.success(), "{text}");
            assert!(version.is_err() || version.unwrap().to_string() == text, "{text}");
        }
    }

    #[test]
    fn malformed_versions_are_refused() {
        for text in
            ["", "v1.2", "1.2_3", "1.2-", "a:1", "1 2", "1.0\n", "../1", "1:1-a:b", "2147483648:1"]
        {
            assert!(text.parse::<Version>().is_err(), "{text:?}");
        }
    }
}
