//! A package file as the other crates see it, without Debian's control syntax.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::stop::Stop;
use debwright_model::config::package::Script;
use debwright_model::version::Version;
use debwright_model::{ArtifactKind, Dependency, Exports, PackageInfo};
use debwright_payload::tree::normalise;
use sha2::{Digest, Sha256};

use crate::paragraph::{DEPENDS, EXTERNAL, Paragraph, SERIES};
use crate::read::Deb;
use crate::symbols;

/// A package file whose metadata has been read and checked. It dereferences to that metadata.
pub struct PackageFile {
    pub(crate) deb: Deb,
    pub(crate) info: PackageInfo,
}

impl PackageFile {
    pub fn open(path: &Path) -> Result<Self> {
        let deb = Deb::open(path)?;
        Ok(Self { info: info_of(&deb.control), deb })
    }

    pub fn path(&self) -> &Path {
        &self.deb.path
    }

    pub fn info(&self) -> &PackageInfo {
        &self.info
    }

    /// Returns the paths of the package's files and links, without a leading slash.
    pub fn files(&self, stop: &Stop) -> Result<BTreeSet<PathBuf>> {
        self.deb.files(stop)
    }

    /// Passes the content of each file to `read`.
    pub fn read_files(&self, mut read: impl FnMut(&mut dyn Read) -> Result<()>) -> Result<()> {
        self.deb.walk(|entry| read(entry))
    }

    /// Returns a digest of each file's content and of each link's target.
    pub fn file_digests(&self, stop: &Stop) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
        let mut digests = BTreeMap::new();
        self.deb.walk(|entry| {
            stop.check()?;
            if !entry.header().entry_type().is_dir() {
                let mut digest =
                    Sha256::new_with_prefix(entry.link_name_bytes().unwrap_or_default());
                std::io::copy(entry, &mut digest)?;
                digests.insert(normalise(&entry.path()?), digest.finalize().to_vec());
            }
            Ok(())
        })?;
        Ok(digests)
    }

    /// Returns the symbols that the package lists for its libraries.
    pub fn exports(&self) -> Exports {
        symbols::exports(&self.deb)
    }

    pub fn maintainer_script(&self, script: Script) -> Option<&[u8]> {
        self.deb.control_file(script.as_str())
    }

    /// Compares all control fields, including those that [`PackageInfo`] leaves out.
    pub fn has_same_metadata(&self, other: &Self) -> bool {
        self.deb.control == other.deb.control
    }
}

impl Deref for PackageFile {
    type Target = PackageInfo;

    fn deref(&self) -> &PackageInfo {
        &self.info
    }
}

/// Converts control fields to the metadata that is independent of the package format.
pub fn info_of(control: &Paragraph) -> PackageInfo {
    let field = |name| control.get(name).unwrap_or_default();
    let relations = |name| control.relations(&[name]).collect();
    let name = field("Package");
    let source = control.get("Source").unwrap_or(name);
    PackageInfo {
        name: name.to_owned(),
        kind: ArtifactKind::of_package(name),
        // dpkg can be forced to install a package with an invalid version.
        version: field("Version").parse().unwrap_or_else(|_| Version::zero()),
        architecture: field("Architecture").to_owned(),
        source: source.split(' ').next().unwrap_or(source).to_owned(),
        maintainer: field("Maintainer").to_owned(),
        is_essential: field("Essential") == "yes",
        is_metapackage: field("Section") == "metapackages",
        is_co_installable: field("Multi-Arch") == "same",
        is_series_alias: control.get(SERIES).is_some(),
        external_libraries: field(EXTERNAL).split_whitespace().map(String::from).collect(),
        depends: control.entries(&DEPENDS).map(Dependency::new).collect(),
        provides: relations("Provides"),
        replaces: relations("Replaces"),
        conflicts: relations("Conflicts"),
        breaks: relations("Breaks"),
    }
}
