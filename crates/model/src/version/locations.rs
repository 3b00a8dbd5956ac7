//! Where each part of a release's number is in the version file.

use anyhow::Result;

use super::base::Base;
use super::base_version::BaseVersion;
use super::header::{Macro, VersionFile};
use super::pattern::Pattern;

/// How to find one number in the version file.
#[derive(Clone, Copy)]
pub enum NumberLocation<'a> {
    Macro(&'a Macro),
    Pattern(&'a Pattern),
}

impl NumberLocation<'_> {
    pub fn read(self, file: VersionFile) -> Result<u64> {
        match self {
            Self::Macro(name) => file.read(name.as_str()),
            Self::Pattern(pattern) => pattern.number(file),
        }
    }

    fn with(self, file: VersionFile, value: u64) -> Result<Vec<u8>> {
        match self {
            Self::Macro(name) => file.with(name.as_str(), value),
            Self::Pattern(pattern) => pattern.with(file, value),
        }
    }

    /// Returns the file's bytes in a form that does not depend on this number.
    pub fn masked(self, file: VersionFile) -> Vec<u8> {
        match self {
            Self::Macro(name) => file.masked(&[name.as_str()]),
            Self::Pattern(pattern) => pattern.masked(file),
        }
    }
}

/// How to find all the numbers that a bump changes.
#[derive(Clone, Copy)]
pub struct NumberLocations<'a> {
    pub build: NumberLocation<'a>,
    pub revision: Option<NumberLocation<'a>>,
    pub base: &'a Base,
}

impl NumberLocations<'_> {
    /// Reads the build number and the revision.
    pub fn read(self, file: VersionFile) -> Result<(u64, Option<u64>)> {
        let revision = self.revision.map(|location| location.read(file));
        Ok((self.build.read(file)?, revision.transpose()?))
    }

    /// Returns the file's bytes with the new numbers. The base version is written only if the file
    /// defines it in macros.
    pub fn write(
        self,
        file: VersionFile,
        base: &BaseVersion,
        (build, revision): (u64, u64),
    ) -> Result<Vec<u8>> {
        let mut values = vec![(self.build, build)];
        if let Some(location) = self.revision {
            values.push((location, revision));
        }
        if let Base::Macros(names) = self.base {
            values.extend(
                names.iter().map(NumberLocation::Macro).zip([base.major, base.minor, base.patch]),
            );
        }
        values.into_iter().try_fold(file.bytes.to_vec(), |bytes, (location, value)| {
            location.with(VersionFile { bytes: &bytes, ..file }, value)
        })
    }
}
