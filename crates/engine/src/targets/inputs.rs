//! Provides a job's inputs from the machine that has the state directory.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use debwright_deb::roots::LocalArchive;
use debwright_deb::{Archive, Identity};
use debwright_job::build::BuildDirs;
use debwright_job::remote::Tree;
use debwright_job::{DescriptionKey, Inputs, Predecessors};
use debwright_model::{Artifact, ProjectName};
use debwright_repository::Publication;
use itertools::Itertools;

use super::descriptions::DescriptionStore;
use super::sources::Sources;

/// The input provider for local and remote jobs alike.
pub struct LocalInputs<'a> {
    pub project: &'a ProjectName,
    /// All releases in the channel that the packages are to enter.
    pub publications: &'a [Publication],
    /// The sources to build. A job that only tests packages has none.
    pub sources: Option<&'a Sources<'a>>,
    pub archive: LocalArchive<'a>,
    pub descriptions: DescriptionStore,
}

impl LocalInputs<'_> {
    fn sources(&self) -> Result<&Sources<'_>> {
        self.sources.context("this job has no sources")
    }
}

impl Inputs for LocalInputs<'_> {
    fn check_out(&self, directories: &BuildDirs) -> Result<()> {
        self.sources()?.check_out(directories)
    }

    fn source_tree(&self) -> Result<Arc<Tree>> {
        self.sources()?.tree()
    }

    fn predecessors(&self, identity: &Identity) -> Result<Predecessors> {
        find_predecessors(self.publications, self.project, identity)
    }

    fn abi_description(&self, key: &DescriptionKey) -> Result<Option<Vec<u8>>> {
        self.descriptions.read(key)
    }

    fn store_abi_description(&self, key: &DescriptionKey, bytes: &[u8]) -> Result<()> {
        self.descriptions.write(key, bytes)
    }

    fn archive(&self) -> &dyn Archive {
        &self.archive
    }
}

/// Finds the releases that the new packages follow. These are the releases that last shipped each
/// of the SONAMEs and package names in `identity`, and the project's newest release, which shows
/// what is no longer built.
pub(crate) fn find_predecessors(
    publications: &[Publication],
    project: &ProjectName,
    identity: &Identity,
) -> Result<Predecessors> {
    let mut publications = publications.iter().collect_vec();
    publications.sort_by(|a, b| b.release.version.cmp(&a.release.version));
    let has_architecture = |package: &&Artifact| {
        package.architecture == "all"
            || identity
                .architecture
                .as_ref()
                .is_none_or(|architecture| *architecture == package.architecture)
    };

    // A client that upgrades has the newest package of each name.
    let mut names = BTreeSet::new();
    let mut newest = Vec::new();
    for (index, publication) in publications.iter().enumerate() {
        let packages = publication.release.packages.iter().filter(has_architecture);
        newest.extend(
            packages.filter(|package| names.insert(&package.name)).map(|package| (index, package)),
        );
    }
    // If two packages have the same SONAME, as variants do, the package with the same name is the
    // one that is replaced.
    newest.sort_by_key(|(_, package)| !identity.names.contains(&package.name));

    let mut chosen = BTreeSet::new();
    if let Some(index) = publications.iter().position(|publication| publication.project == *project)
    {
        chosen.insert(index);
    }
    let mut unmatched = identity.sonames.clone();
    for (index, package) in newest {
        let has_same_name = identity.names.contains(&package.name);
        let before = unmatched.len();
        if before > 0 {
            let other = Identity::of([package])?;
            unmatched.retain(|soname| !other.sonames.contains(soname));
        }
        if has_same_name || unmatched.len() < before {
            chosen.insert(index);
        }
    }

    let releases = chosen.iter().map(|index| &publications[*index].release);
    let mut names = BTreeSet::new();
    let packages = releases.clone().flat_map(|release| &release.packages).filter(has_architecture);
    Ok(Predecessors {
        version: releases.map(|release| release.version.clone()).next(),
        packages: packages.filter(|package| names.insert(&package.name)).cloned().collect(),
    })
}
