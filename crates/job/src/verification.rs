//! The verify stage, which is the last stage of a job. A promotion runs only this stage.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_deb::Identity;
use debwright_model::config::verify::Verify;
use debwright_model::{Artifact, ProjectName};
use debwright_sandbox::{Settings, WORK};
use serde::{Deserialize, Serialize};

use crate::build::BuildDirs;
use crate::gates::{self, Accept, Verdict};
use crate::inputs::Inputs;

/// Describes how to run the gates on one target's packages.
#[derive(Clone, Serialize, Deserialize)]
pub struct VerifySpec {
    pub project: ProjectName,
    pub settings: Verify,
    pub sandbox: Settings,
    /// Whether the packages are already published, so that only their dependencies are new.
    pub is_published: bool,
    /// The packages of the projects in `needs`, starting with the current releases.
    pub dependencies: Vec<Artifact>,
    pub accept: Accept,
    /// The ABI breaks that were accepted in releases which the channel has skipped.
    pub accepted_earlier: BTreeSet<String>,
    /// The directory in which the project is built. A build empties it first.
    pub work: PathBuf,
    /// A temporary directory, which exists only while the gates run.
    pub scratch: PathBuf,
}

impl VerifySpec {
    /// Runs the gates with these names on the packages.
    pub fn run(
        &self,
        gates: &[String],
        packages: &[Artifact],
        inputs: &dyn Inputs,
        stop: &Stop,
        log: &mut dyn FnMut(&str),
    ) -> Result<Verdict> {
        let mut baseline = inputs.predecessors(&Identity::of(packages)?)?.files();
        let is_baseline_released = !baseline.is_empty();
        if !is_baseline_released {
            baseline = self.settings.baseline.iter().map(|path| path.to_path_buf()).collect();
        }

        fs::remove_tree(&self.scratch)?;
        fs::create_dir(&self.scratch, 0o700)?;

        // The build has seen different paths depending on whether it ran in a sandbox.
        let mut staging_directories = Vec::new();
        let mut build_directories = Vec::new();
        for work in [Path::new(WORK), &self.work] {
            let BuildDirs { source, version, objects, staging, .. } =
                BuildDirs::under(work).with_header_checkout();
            staging_directories.push(staging);
            build_directories.extend([source, version, objects]);
        }

        let request = gates::Request {
            settings: &self.settings,
            sandbox: &self.sandbox,
            packages,
            is_published: self.is_published,
            dependencies: &self.dependencies,
            baseline: &baseline,
            is_baseline_released,
            accept: &self.accept,
            accepted_earlier: &self.accepted_earlier,
            staging_directories: &staging_directories,
            build_directories: &build_directories,
            archive: inputs.archive(),
            scratch: &self.scratch,
            stop,
        };
        let verdict = gates::run(&request, gates, log);
        fs::remove_tree(&self.scratch)?;
        verdict
    }
}
