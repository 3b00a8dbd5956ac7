//! Reading what a release's packages hold, and putting that on record before they are pruned.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use debwright_deb::PackageFile;
use debwright_job::Manifest;
use debwright_model::config::StateDir;
use debwright_model::{Artifact, Contents, Packed, ProjectName, RunId, TargetRun};

use crate::journal::Journal;

/// For each of the project's releases that lacks them, also one of an earlier debwright.
pub fn record(state: &StateDir, journal: &Journal, project: &ProjectName) -> Result<()> {
    for run in journal.without_contents(project)? {
        let contents = read(state, run.id, &run.packages());
        journal.put_contents(run.id.unwrap_or_default(), &contents)?;
    }
    Ok(())
}

/// From the files, as far as they are there. Only a run's directory has the toolchain.
pub fn read(state: &StateDir, run: Option<RunId>, packages: &[Artifact]) -> Vec<Contents> {
    let directory = run.map(|run| state.run(run).join("packages"));
    TargetRun::from_packages(packages)
        .into_iter()
        .map(|it| of_target(it, directory.as_deref()))
        .collect()
}

fn of_target(target: TargetRun, directory: Option<&Path>) -> Contents {
    let manifest =
        directory.and_then(|directory| Manifest::read(&target.name.within(directory)).ok());
    let toolchain = manifest.map(|it| it.toolchain);
    let mut contents = Contents {
        target: target.name,
        packages: Vec::new(),
        exports: Some(Default::default()),
        toolchain: toolchain.map(|it| it.tools.into_iter().chain(it.packages).collect()),
    };
    for Artifact { name, size, path, .. } in target.packages {
        let deb = PackageFile::open(&path).ok();
        match (&mut contents.exports, &deb) {
            (Some(exports), Some(deb)) => exports.extend(deb.exports()),
            (exports, _) => *exports = None,
        }
        contents.packages.push(Packed { name, size, depends: deb.as_ref().map(depends) });
    }
    contents
}

fn depends(deb: &PackageFile) -> BTreeSet<String> {
    let own = format!(" {})", deb.version);
    deb.depends.iter().map(|dependency| dependency.as_str().replace(&own, " {version})")).collect()
}
