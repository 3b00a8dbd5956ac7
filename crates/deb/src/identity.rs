//! The names by which clients know a set of packages, whichever project made them.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_model::Artifact;
use serde::{Deserialize, Serialize};

use crate::package_file::PackageFile;
use crate::symbols::shlibs_entries;

/// The package names, the SONAMEs and the architecture of a set of packages.
#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Identity {
    pub names: BTreeSet<String>,
    /// Each SONAME in the form that a shlibs file uses: `libfoo 1`.
    pub sonames: BTreeSet<String>,
    /// The architecture, or `None` if every package is for all architectures.
    pub architecture: Option<String>,
}

impl Identity {
    /// Reads the identity from the package files.
    pub fn of<'a>(packages: impl IntoIterator<Item = &'a Artifact>) -> Result<Self> {
        let mut identity = Self::default();
        for package in packages {
            identity.add_package(&PackageFile::open(&package.path)?);
        }
        Ok(identity)
    }

    pub fn add_package(&mut self, package: &PackageFile) {
        let deb = &package.deb;
        let shlibs = String::from_utf8_lossy(deb.control_file("shlibs").unwrap_or_default());
        self.add(&deb.name, &deb.architecture, &shlibs);
    }

    /// Adds a package, given the text of its shlibs file.
    pub fn add(&mut self, name: &str, architecture: &str, shlibs: &str) {
        self.names.insert(name.to_owned());
        self.sonames
            .extend(shlibs_entries(shlibs).map(|(name, version, _)| format!("{name} {version}")));
        if architecture != "all" {
            self.architecture = Some(architecture.to_owned());
        }
    }
}
