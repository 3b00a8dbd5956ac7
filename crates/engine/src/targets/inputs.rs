//! What a job gets from the machine with the state directory.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use debwright_deb::roots::LocalArchive;
use debwright_deb::{Archive, Identity};
use debwright_job::build::BuildDirs;
use debwright_job::remote::Tree;
use debwright_job::{Inputs, Predecessors};
use debwright_model::{Artifact, ProjectName};
use debwright_repository::Publication;

use super::sources::Sources;

pub struct LocalInputs<'a> {
    pub project: &'a ProjectName,
    /// All releases in the channel that the packages are to enter.
    pub publications: &'a [Publication],
    /// A job that only tests packages has none.
    pub sources: Option<&'a Sources<'a>>,
    pub archive: LocalArchive<'a>,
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

    fn predecessors(&self, ours: &Identity) -> Result<Predecessors> {
        find_predecessors(self.publications, self.project, ours)
    }

    fn archive(&self) -> &dyn Archive {
        &self.archive
    }
}

/// The releases that last shipped each of our SONAMEs and package names, and the project's own
/// newest, which shows what is no longer built.
pub fn find_predecessors(
    publications: &[Publication],
    project: &ProjectName,
    ours: &Identity,
) -> Result<Predecessors> {
    let mut publications = Vec::from_iter(publications);
    publications.sort_by(|a, b| b.release.version.cmp(&a.release.version));
    let fits = |package: &&Artifact| {
        package.architecture == "all"
            || ours.architecture.as_ref().is_none_or(|it| *it == package.architecture)
    };
    // A client that upgrades has the newest package of each name.
    let (mut names, mut newest) = (BTreeSet::new(), Vec::new());
    for (index, publication) in publications.iter().enumerate() {
        let packages = publication.release.packages.iter().filter(fits);
        newest.extend(packages.filter(|it| names.insert(&it.name)).map(|it| (index, it)));
    }
    // Where two packages have one SONAME, as variants do, the one of our name is what we replace.
    newest.sort_by_key(|(_, package)| !ours.names.contains(&package.name));

    let mut chosen = BTreeSet::from_iter(
        publications.iter().position(|publication| publication.project == *project),
    );
    let mut unmatched = ours.sonames.clone();
    for (index, package) in newest {
        let has_our_name = ours.names.contains(&package.name);
        let before = unmatched.len();
        if before > 0 {
            let theirs = Identity::of([package])?;
            unmatched.retain(|soname| !theirs.sonames.contains(soname));
        }
        if has_our_name || unmatched.len() < before {
            chosen.insert(index);
        }
    }
    let releases = chosen.iter().map(|index| &publications[*index].release);
    let mut names = BTreeSet::new();
    let packages = releases.clone().flat_map(|release| &release.packages).filter(fits);
    Ok(Predecessors {
        version: releases.map(|release| release.version.clone()).next(),
        packages: packages.filter(|it| names.insert(&it.name)).cloned().collect(),
    })
}
