//! Reads a project's `debian/control`.

use std::path::Path;

use anyhow::{Context, Result};
use debwright_base::text;
use itertools::Itertools;

use crate::checkout;
use crate::paragraph::Paragraph;

const BUILD_DEPENDS: [&str; 3] = ["Build-Depends", "Build-Depends-Arch", "Build-Depends-Indep"];

/// The facts that debwright needs from `debian/control`.
pub struct SourceControl {
    /// The name of the source package.
    pub name: String,
    /// The entries of the Build-Depends fields, with any alternatives and restrictions.
    pub build_depends: Vec<String>,
    /// The names of the binary packages.
    pub packages: Vec<String>,
}

impl SourceControl {
    /// The file's path below the directory that has `debian/`.
    pub const PATH: &str = "debian/control";

    /// Reads the file from a checkout whose `directory` has `debian/`.
    pub fn read(checkout: &Path, directory: &Path) -> Result<Self> {
        Self::parse(&checkout::read(checkout, &directory.join(Self::PATH))?)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let read = || {
            let paragraphs =
                Paragraph::parse_all(text::decode(bytes).trim_start_matches('\u{feff}'))?;
            let (source, binaries) = paragraphs.split_first().context("it is empty")?;
            let entries = source.entries(&BUILD_DEPENDS);
            let names = binaries.iter().filter_map(|binary| binary.get("Package"));
            anyhow::Ok(Self {
                name: source.require("Source")?.to_owned(),
                build_depends: entries.map(|entry| entry.split_whitespace().join(" ")).collect(),
                packages: names.map(String::from).collect(),
            })
        };
        read().with_context(|| format!("cannot read {}", Self::PATH))
    }

    /// Returns the package name of each alternative in an entry of Build-Depends.
    pub fn names_in(entry: &str) -> impl Iterator<Item = &str> {
        let alternatives = entry.split('|');
        alternatives.filter_map(|text| text.trim().split([' ', '(', '[', '<', ':']).next())
    }

    pub fn needs(&self, package: &str) -> bool {
        self.build_depends.iter().flat_map(|entry| Self::names_in(entry)).contains(&package)
    }
}
