//! What clients know a set of packages by, whichever project made it.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_model::Artifact;
use serde::{Deserialize, Serialize};

use crate::package_file::PackageFile;
use crate::symbols::shlibs_entries;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Identity {
    pub names: BTreeSet<String>,
    /// Each SONAME as a shlibs file has it: `libfoo 1`.
    pub sonames: BTreeSet<String>,
    /// `None` if every package is for all architectures.
    pub architecture: Option<String>,
}

impl Identity {
    pub fn of<'a>(packages: impl IntoIterator<Item = &'a Artifact>) -> Result<Self> {
        let mut identity = Self::default();
        for package in packages {
            identity.add_package(&PackageFile::open(&package.path)?);
        }
        Ok(identity)
    }

    pub fn add_package(&mut self, PackageFile { deb, .. }: &PackageFile) {
        let shlibs = String::from_utf8_lossy(deb.control_file("shlibs").unwrap_or_default());
        self.add(&deb.name, &deb.architecture, &shlibs);
    }

    pub fn add(&mut self, name: &str, architecture: &str, shlibs: &str) {
        self.names.insert(name.to_owned());
        self.sonames
            .extend(shlibs_entries(shlibs).map(|(name, version, _)| format!("{name} {version}")));
        if architecture != "all" {
            self.architecture = Some(architecture.to_owned());
        }
    }
}
