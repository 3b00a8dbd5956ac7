//! A release's number, its written forms, and the rule for the next one.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::base_version::BaseVersion;
use super::header::MAX_NUMBER;
use super::package::Version;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Major,
    Minor,
    Patch,
    Revision,
}

/// What the caller wants instead of the ordinary next number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct NumberRequest {
    pub build: Option<u64>,
    pub bump: Option<Level>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Number {
    pub base: BaseVersion,
    pub build: u64,
    pub revision: Option<u64>,
}

impl Number {
    /// Reads the semver form, as tags have it.
    pub fn parse(text: &str) -> Option<Self> {
        let (base, rest) = text.split_once('+')?;
        let (build, revision) = match rest.split_once('.') {
            Some((build, revision)) => (build, Some(revision.parse().ok()?)),
            None => (rest, None),
        };
        Some(Self { base: base.parse().ok()?, build: build.parse().ok()?, revision })
    }

    /// The number in one of our Debian versions.
    pub fn of(version: &Version) -> Option<Self> {
        Self::parse(&version.upstream().replacen('~', "-", 1))
    }

    /// Build and revision, which never fall back whatever the base does.
    pub fn counters(&self) -> (u64, u64) {
        (self.build, self.revision.unwrap_or(0))
    }

    pub fn debian(&self, epoch: Option<u32>) -> Result<Version> {
        let epoch =
            epoch.filter(|&epoch| epoch > 0).map(|epoch| format!("{epoch}:")).unwrap_or_default();
        format!("{epoch}{}-1", self.to_string().replacen('-', "~", 1))
            .parse()
            .map_err(anyhow::Error::msg)
    }

    /// The number after this one, the header's. `used` is the highest that is known from elsewhere.
    pub fn next(&self, used: (u64, u64), step: u64, ask: NumberRequest) -> Result<Self> {
        let (highest, its_revision) = used.max(self.counters());
        let raise = |value: u64, by| {
            value
                .checked_add(by)
                .filter(|it| *it <= MAX_NUMBER)
                .context("the next number would overflow")
        };
        if ask.bump == Some(Level::Revision) {
            return Ok(Self {
                base: self.base.clone(),
                build: highest,
                revision: Some(raise(its_revision, 1)?),
            });
        }
        let build = match ask.build {
            Some(build) if build <= highest => {
                bail!("--build {build} does not rise: {highest} is already used")
            }
            Some(build) => raise(build, 0)?,
            None => raise(highest, step)?,
        };
        let BaseVersion { major, minor, patch, .. } = self.base;
        let base = match ask.bump {
            Some(Level::Major) => BaseVersion::new(raise(major, 1)?, 0, 0),
            Some(Level::Minor) => BaseVersion::new(major, raise(minor, 1)?, 0),
            Some(Level::Patch) => BaseVersion::new(major, minor, raise(patch, 1)?),
            _ => self.base.clone(),
        };
        ensure!(build > highest, "the step must be at least 1");
        Ok(Self { base, build, revision: self.revision.map(|_| 0) })
    }
}

/// The semver form.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}+{}", self.base, self.build)?;
        self.revision.map_or(Ok(()), |revision| write!(f, ".{revision}"))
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
        let bump = |part| NumberRequest { bump: Some(part), build: None };
        for (used, step, ask, expected) in [
            ((0, 0), 1, NumberRequest::default(), "1.2.3+11.0"),
            ((20, 0), 2, NumberRequest::default(), "1.2.3+22.0"),
            ((0, 0), 2, NumberRequest { build: Some(100), bump: None }, "1.2.3+100.0"),
            ((0, 0), 1, bump(Level::Major), "2.0.0+11.0"),
            ((0, 0), 1, bump(Level::Minor), "1.3.0+11.0"),
            ((0, 0), 1, bump(Level::Patch), "1.2.4+11.0"),
            ((0, 0), 1, bump(Level::Revision), "1.2.3+10.5"),
            ((12, 1), 1, bump(Level::Revision), "1.2.3+12.2"),
        ] {
            assert_eq!(number("1.2.3+10.4").next(used, step, ask).unwrap().to_string(), expected);
        }
        assert!(
            number("1.2.3+10")
                .next((15, 0), 1, NumberRequest { build: Some(15), bump: None })
                .is_err()
        );
    }
}
