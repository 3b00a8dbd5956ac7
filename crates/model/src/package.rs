//! What a package declares about itself, in any package format.

use std::fmt;

use crate::artifact::ArtifactKind;
use crate::version::{Relation, Version};

/// The metadata of a package, whether it is a file or is installed.
#[derive(Debug, Clone)]
pub struct PackageInfo {
    pub name: String,
    pub kind: ArtifactKind,
    pub version: Version,
    /// `all` for a package without machine code.
    pub architecture: String,
    /// The name of the source package.
    pub source: String,
    pub maintainer: String,
    /// Whether every system has the package.
    pub is_essential: bool,
    /// Whether the package exists only to pull in other packages.
    pub is_metapackage: bool,
    /// Whether the package can be installed for several architectures at once.
    pub is_co_installable: bool,
    /// Whether this is the plain name for a package of a series, as `libgpu1` is for `libgpu1-6.2`.
    pub is_series_alias: bool,
    /// The SONAMEs that the package's files link and that the client must provide.
    pub external_libraries: Vec<String>,
    pub depends: Vec<Dependency>,
    pub provides: Vec<Relation>,
    pub replaces: Vec<Relation>,
    pub conflicts: Vec<Relation>,
    pub breaks: Vec<Relation>,
}

impl PackageInfo {
    /// The package's own name, and the names that it provides.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()].into_iter().chain(self.provides.iter().map(Relation::name))
    }

    /// Every alternative of every dependency.
    pub fn dependencies(&self) -> impl Iterator<Item = Relation> {
        self.depends.iter().flat_map(Dependency::alternatives)
    }

    /// Whether the package manager lets this package have files of `other`, by overwriting them or
    /// by removing `other`.
    pub fn takes_files_of(&self, other: &Self) -> bool {
        other.matches_any(&self.replaces) || other.matches_any(&self.conflicts)
    }

    /// Whether the two packages can never be installed together.
    pub fn excludes(&self, other: &Self) -> bool {
        let refuses = |one: &Self, other: &Self| {
            other.matches_any(&one.conflicts) || other.matches_any(&one.breaks)
        };
        refuses(self, other) || refuses(other, self)
    }

    /// Whether one of the relations names this package and admits its version.
    pub fn matches_any(&self, relations: &[Relation]) -> bool {
        relations
            .iter()
            .any(|relation| relation.name() == self.name && relation.admits(Some(&self.version)))
    }
}

/// One dependency, written as in the config: `libc6 (>= 2.34)`, or `mawk | gawk`.
///
/// It is parsed on use, because most dependencies of a system's packages are never looked at.
#[derive(Debug, Clone)]
pub struct Dependency(String);

impl Dependency {
    pub fn new(text: &str) -> Self {
        Self(text.to_owned())
    }

    /// The relations of which any one satisfies the dependency.
    pub fn alternatives(&self) -> impl Iterator<Item = Relation> {
        self.0.split('|').map(Relation::lenient)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
