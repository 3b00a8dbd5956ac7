//! Where in the version file each part of the number stands.

use anyhow::Result;

use super::base::Base;
use super::base_version::BaseVersion;
use super::header::{HeaderFile, Macro};
use super::pattern::Pattern;

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Macro(&'a Macro),
    Pattern(&'a Pattern),
}

impl Place<'_> {
    pub fn read(self, file: HeaderFile) -> Result<u64> {
        match self {
            Self::Macro(name) => file.read(name.as_str()),
            Self::Pattern(pattern) => pattern.number(file),
        }
    }

    fn with(self, file: HeaderFile, value: u64) -> Result<Vec<u8>> {
        match self {
            Self::Macro(name) => file.with(name.as_str(), value),
            Self::Pattern(pattern) => pattern.with(file, value),
        }
    }

    /// Bytes that are the same whatever the number is.
    pub fn masked(self, file: HeaderFile) -> Vec<u8> {
        match self {
            Self::Macro(name) => file.masked(&[name.as_str()]),
            Self::Pattern(pattern) => pattern.masked(file),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Places<'a> {
    pub build: Place<'a>,
    pub revision: Option<Place<'a>>,
    pub base: &'a Base,
}

impl Places<'_> {
    /// The build number and the revision.
    pub fn read(self, file: HeaderFile) -> Result<(u64, Option<u64>)> {
        let revision = self.revision.map(|place| place.read(file));
        Ok((self.build.read(file)?, revision.transpose()?))
    }

    /// The file with these in it.
    pub fn write(
        self,
        file: HeaderFile,
        base: &BaseVersion,
        (build, revision): (u64, u64),
    ) -> Result<Vec<u8>> {
        let mut values = vec![(self.build, build)];
        values.extend(self.revision.map(|place| (place, revision)));
        if let Base::Macros(names) = self.base {
            values.extend(names.iter().map(Place::Macro).zip([base.major, base.minor, base.patch]));
        }
        values.into_iter().try_fold(file.bytes.to_vec(), |bytes, (place, value)| {
            place.with(HeaderFile { bytes: &bytes, ..file }, value)
        })
    }
}
