//! Reads the contents of a release's packages, and records them before the files are pruned.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use debwright_deb::PackageFile;
use debwright_job::Manifest;
use debwright_model::config::StateDir;
use debwright_model::{Artifact, Contents, PackageSummary, ProjectName, RunId, TargetRun};

use crate::journal::Journal;

/// Records the contents of each release of the project that has no such record. This includes
/// releases made by an earlier version of debwright.
pub fn record(state: &StateDir, journal: &Journal, project: &ProjectName) -> Result<()> {
    for run in journal.without_contents(project)? {
        let contents = read(state, run.id, &run.packages());
        journal.put_contents(run.id.unwrap_or_default(), &contents)?;
    }
    Ok(())
}

/// Reads the contents from the package files that still exist. The toolchain is known only if the
/// run's directory exists.
pub fn read(state: &StateDir, run: Option<RunId>, packages: &[Artifact]) -> Vec<Contents> {
    let directory = run.map(|run| state.run(run).join("packages"));
    TargetRun::from_packages(packages)
        .into_iter()
        .map(|target| of_target(target, directory.as_deref()))
        .collect()
}

fn of_target(target: TargetRun, directory: Option<&Path>) -> Contents {
    let manifest = directory
        .and_then(|directory| Manifest::read(&target.name.subdirectory_of(directory)).ok());
    let toolchain = manifest.map(|manifest| manifest.toolchain);
    let mut contents = Contents {
        target: target.name,
        packages: Vec::new(),
        exports: Some(BTreeMap::new()),
        toolchain: toolchain
            .map(|toolchain| toolchain.tools.into_iter().chain(toolchain.packages).collect()),
    };

    for Artifact { name, size, path, .. } in target.packages {
        let deb = PackageFile::open(&path).ok();
        match (&mut contents.exports, &deb) {
            (Some(exports), Some(deb)) => exports.extend(deb.exports()),
            (exports, _) => *exports = None,
        }
        contents.packages.push(PackageSummary { name, size, depends: deb.as_ref().map(depends) });
    }
    contents
}

/// Returns the package's dependencies, with a placeholder in place of its own version.
fn depends(deb: &PackageFile) -> BTreeSet<String> {
    let own_version = format!(" {})", deb.version);
    deb.depends
        .iter()
        .map(|dependency| dependency.as_str().replace(&own_version, " {version})"))
        .collect()
}
