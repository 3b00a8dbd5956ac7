//! Gets the packages that a job builds against: those of the projects in `needs`, and those that a
//! client would download with them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_deb::{Archive, PackageFile, UnpackedDependencies, system};
use debwright_model::{Artifact, Dependency, PackageInfo};
use debwright_sandbox::Settings;
use itertools::Itertools;

/// Unpacks the packages and their missing dependencies into `directory`, which is emptied first.
pub(crate) fn unpack(
    packages: &[Artifact],
    sandbox: &Settings,
    directory: &Path,
    archive: &dyn Archive,
    stop: &Stop,
) -> Result<UnpackedDependencies> {
    if packages.is_empty() {
        return Ok(UnpackedDependencies::default());
    }
    let mut files: Vec<_> = packages.iter().map(|package| package.path.clone()).collect();
    let downloaded = download_missing(&files, sandbox, archive)
        .context("cannot get the dependencies of the packages of `needs`")?;
    files.extend(downloaded);

    fs::remove_tree(directory)?;
    fs::create_dir(directory, 0o755)?;
    UnpackedDependencies::unpack(&files, directory, stop)
}

/// Downloads the dependencies of these package files that the build layer lacks. Nothing is
/// downloaded for the host or a prebuilt root, which must already have them all.
fn download_missing(
    files: &[PathBuf],
    sandbox: &Settings,
    archive: &dyn Archive,
) -> Result<Vec<PathBuf>> {
    let (Some(roots), Some(architecture)) =
        (sandbox.environment.managed_roots(), sandbox.target.architecture())
    else {
        return Ok(Vec::new());
    };
    let packages: Vec<_> = files
        .iter()
        .map(|path| PackageFile::open(path).map(|file| file.info().clone()))
        .try_collect()?;
    let installed = system::installed_for(&roots.layer, architecture);
    let present: BTreeSet<_> =
        packages.iter().chain(&installed).flat_map(PackageInfo::names).collect();

    let is_met = |dependency: &Dependency| {
        dependency.alternatives().any(|relation| present.contains(relation.name()))
    };
    let unmet: BTreeSet<_> = packages
        .iter()
        .flat_map(|package| &package.depends)
        .filter(|dependency| !is_met(dependency))
        .map(Dependency::as_str)
        .collect();
    if unmet.is_empty() {
        return Ok(Vec::new());
    }

    let mut missing = Vec::new();
    for file in archive.download_for_client(&unmet.iter().join(", "), roots.base.is_some())? {
        if !present.contains(PackageFile::open(&file)?.name.as_str()) {
            missing.push(file);
        }
    }
    Ok(missing)
}
