//! Getting the packages that a job builds against: those of the needed projects, and what a client
//! would download with them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_deb::{Archive, PackageFile, UnpackedDependencies, system};
use debwright_model::{Artifact, Dependency};

pub fn unpack(
    packages: &[Artifact],
    sandbox: &debwright_sandbox::Settings,
    directory: &Path,
    archive: &dyn Archive,
    stop: &Stop,
) -> Result<UnpackedDependencies> {
    if packages.is_empty() {
        return Ok(UnpackedDependencies::default());
    }
    let mut files = Vec::from_iter(packages.iter().map(|package| package.path.clone()));
    let more = from_the_distribution(&files, sandbox, archive);
    files.extend(more.context("cannot get what the packages of `needs` depend on")?);
    fs::remove_tree(directory)?;
    fs::create_dir(directory, 0o755)?;
    UnpackedDependencies::unpack(&files, directory, stop)
}

/// What the layer lacks. This machine or a `root` table's root must have it all.
fn from_the_distribution(
    ours: &[PathBuf],
    sandbox: &debwright_sandbox::Settings,
    archive: &dyn Archive,
) -> Result<Vec<PathBuf>> {
    let (Some(roots), Some(architecture)) =
        (sandbox.environment.managed_roots(), sandbox.target.architecture())
    else {
        return Ok(Vec::new());
    };
    let ours = ours
        .iter()
        .map(|file| Ok(PackageFile::open(file)?.info().clone()))
        .collect::<Result<Vec<_>>>()?;
    let installed = system::installed_for(&roots.layer, architecture);
    let present = BTreeSet::from_iter(ours.iter().chain(&installed).flat_map(|it| it.names()));
    let is_met = |dependency: &Dependency| {
        dependency.alternatives().any(|relation| present.contains(relation.name()))
    };
    let dependencies = ours.iter().flat_map(|package| &package.depends);
    let unmet: BTreeSet<_> =
        dependencies.filter(|dependency| !is_met(dependency)).map(Dependency::as_str).collect();
    let unmet: Vec<_> = unmet.into_iter().collect();
    if unmet.is_empty() {
        return Ok(Vec::new());
    }
    let mut missing = Vec::new();
    for file in archive.for_client(&unmet.join(", "), roots.base.is_some())? {
        missing
            .extend((!present.contains(PackageFile::open(&file)?.name.as_str())).then_some(file));
    }
    Ok(missing)
}
