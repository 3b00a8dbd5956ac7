//! A release's number, its written forms, and the rule for the next one.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::base_version::BaseVersion;
use super::header::MAX_NUMBER;
use super::package::Version;

/// The part of the version that `--bump` raises.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Major,
    Minor,
    Patch,
    Revision,
}

/// What the user requests instead of the ordinary next number, with `--build`, `--bump` and
/// `--final`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct NumberRequest {
    pub build: Option<u64>,
    pub bump: Option<Level>,
    #[serde(default)]
    pub is_final: bool,
}

/// How a release's number is spelt as a version.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stage {
    /// `6.3.0~3582-1`, which sorts below the final release.
    Prerelease,
    /// `6.3.0-1`.
    Final,
    /// `6.3.0+3590-1`, which sorts above the final release.
    Ordinary,
}

/// A release's number: the base version, the build number and an optional revision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Number {
    pub base: BaseVersion,
    pub build: u64,
    pub revision: Option<u64>,
}

impl Number {
    /// Parses the semver form that tags use, such as `6.2.0+3582.0`.
    pub fn parse(text: &str) -> Option<Self> {
        let (base, rest) = text.split_once('+')?;
        let (build, revision) = match rest.split_once('.') {
            Some((build, revision)) => (build, Some(revision.parse().ok()?)),
            None => (rest, None),
        };
        Some(Self { base: base.parse().ok()?, build: build.parse().ok()?, revision })
    }

    /// Extracts the number from a Debian version that debwright has made. A final version has none.
    pub fn of(version: &Version) -> Option<Self> {
        let upstream = version.upstream();
        let separator = if upstream.contains('+') { '+' } else { '~' };
        let (base, counters) = upstream.split_once(separator)?;
        Self::parse(&format!("{}+{counters}", base.replace("~~", "~").replacen('~', "-", 1)))
    }

    /// Returns the build number and any revision, as in `3582.1`.
    pub fn counters_text(&self) -> String {
        match self.revision {
            Some(revision) => format!("{}.{revision}", self.build),
            None => self.build.to_string(),
        }
    }

    /// Returns the build number and the revision. This pair never decreases, whatever the base
    /// does.
    pub fn counters(&self) -> (u64, u64) {
        (self.build, self.revision.unwrap_or(0))
    }

    /// Returns the Debian version of an ordinary release, such as `6.2.0~rc.1+3582-1`.
    pub fn debian(&self, epoch: Option<u32>) -> Result<Version> {
        self.version_at(Stage::Ordinary, epoch)
    }

    /// Returns the Debian version of a release at this stage.
    pub fn version_at(&self, stage: Stage, epoch: Option<u32>) -> Result<Version> {
        let epoch = match epoch {
            None | Some(0) => String::new(),
            Some(epoch) => format!("{epoch}:"),
        };
        let base = self.base.debian();
        let suffix = match stage {
            Stage::Prerelease => format!("~{}", self.counters_text()),
            Stage::Final => String::new(),
            Stage::Ordinary => format!("+{}", self.counters_text()),
        };
        format!("{epoch}{base}{suffix}-1").parse().map_err(anyhow::Error::msg)
    }

    /// Returns the stage of a version, if the version has this number's base.
    pub fn stage_of(&self, version: &Version) -> Option<Stage> {
        let base = self.base.to_string().replacen('-', "~", 1);
        match version.upstream().replace("~~", "~").strip_prefix(&base)? {
            "" => Some(Stage::Final),
            suffix if suffix.starts_with('+') => Some(Stage::Ordinary),
            _ => {
                Self::of(version).filter(|other| other.base == self.base).map(|_| Stage::Prerelease)
            }
        }
    }

    /// Returns the number of a maintenance release, which has this build number and the revision
    /// after `used_revision`.
    pub fn next_revision(&self, used_revision: u64, request: NumberRequest) -> Result<Self> {
        let revision = Some(raise(used_revision, 1)?);
        Ok(Self { base: self.raised_base(request.bump)?, build: self.build, revision })
    }

    fn raised_base(&self, level: Option<Level>) -> Result<BaseVersion> {
        let BaseVersion { major, minor, patch, .. } = self.base;
        Ok(match level {
            Some(Level::Major) => BaseVersion::new(raise(major, 1)?, 0, 0),
            Some(Level::Minor) => BaseVersion::new(major, raise(minor, 1)?, 0),
            Some(Level::Patch) => BaseVersion::new(major, minor, raise(patch, 1)?),
            Some(Level::Revision) | None => self.base.clone(),
        })
    }

    /// Returns the number that follows this number from the version file. `used` is the highest
    /// build number and revision that is known from elsewhere.
    pub fn next(&self, used: (u64, u64), step: u64, request: NumberRequest) -> Result<Self> {
        let (highest, highest_revision) = used.max(self.counters());

        if request.bump == Some(Level::Revision) {
            return Self { build: highest, ..self.clone() }
                .next_revision(highest_revision, request);
        }

        let build = match request.build {
            Some(build) if build <= highest => {
                bail!("--build {build} is too low: {highest} is already used")
            }
            Some(build) => raise(build, 0)?,
            None => raise(highest, step)?,
        };
        let base = self.raised_base(request.bump)?;
        ensure!(build > highest, "the step must be at least 1");
        Ok(Self { base, build, revision: self.revision.map(|_| 0) })
    }
}

fn raise(value: u64, by: u64) -> Result<u64> {
    value.checked_add(by).filter(|sum| *sum <= MAX_NUMBER).context("the next number would overflow")
}

/// Writes the semver form.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}+{}", self.base, self.counters_text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Number {
        Number::parse(text).unwrap()
    }

    #[test]
    fn each_form_of_a_number_is_written_and_read_back() {
        for (semver, epoch, debian) in [
            ("6.2.0+3582.0", None, "6.2.0+3582.0-1"),
            ("6.2.0+3582", Some(2), "2:6.2.0+3582-1"),
            ("2.0.0-dev+7", None, "2.0.0~~dev+7-1"),
            ("1.2.3-beta.1+7.2", Some(0), "1.2.3~beta.1+7.2-1"),
        ] {
            let version = number(semver).debian(epoch).unwrap();
            assert_eq!(
                (number(semver).to_string(), version.to_string()),
                (semver.into(), debian.into())
            );
            assert_eq!(Number::of(&version), Some(number(semver)));
        }
    }

    #[test]
    fn the_next_number_rises_above_all_that_is_used() {
        let bump = |part| NumberRequest { bump: Some(part), ..NumberRequest::default() };
        let build = |build| NumberRequest { build: Some(build), ..NumberRequest::default() };
        for (used, step, request, expected) in [
            ((0, 0), 1, NumberRequest::default(), "1.2.3+11.0"),
            ((20, 0), 2, NumberRequest::default(), "1.2.3+22.0"),
            ((0, 0), 2, build(100), "1.2.3+100.0"),
            ((0, 0), 1, bump(Level::Major), "2.0.0+11.0"),
            ((0, 0), 1, bump(Level::Minor), "1.3.0+11.0"),
            ((0, 0), 1, bump(Level::Patch), "1.2.4+11.0"),
            ((0, 0), 1, bump(Level::Revision), "1.2.3+10.5"),
            ((12, 1), 1, bump(Level::Revision), "1.2.3+12.2"),
        ] {
            assert_eq!(
                number("1.2.3+10.4").next(used, step, request).unwrap().to_string(),
                expected
            );
        }
        assert!(number("1.2.3+10").next((15, 0), 1, build(15)).is_err());
    }
}
