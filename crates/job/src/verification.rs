//! The verify stage, which is the last stage of a job. A promotion runs only this stage.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_deb::Identity;
use debwright_model::config::verify::{AbiPolicy, Verify};
use debwright_model::{Artifact, ProjectName};
use debwright_sandbox::{Settings, WORK};
use serde::{Deserialize, Serialize};

use crate::build::BuildDirs;
use crate::descriptions::{DescriptionKey, Descriptions};
use crate::gates::{self, Accept, SYMBOLS, Verdict};
use crate::inputs::Inputs;

/// Describes how to run the gates on one target's packages.
#[derive(Clone, Serialize, Deserialize)]
pub struct VerifySpec {
    pub project: ProjectName,
    pub settings: Verify,
    pub sandbox: Settings,
    /// Whether the packages are already published, so that only their dependencies are new.
    pub is_published: bool,
    /// Whether `sandbox` describes the environment that the packages were built in. If not, the
    /// gates do not run the compiler, and know the headers only from stored descriptions.
    pub has_build_environment: bool,
    /// The packages of the projects in `needs`, starting with the current releases.
    pub dependencies: Vec<Artifact>,
    /// The macros that the config names as parts of the version.
    pub version_macros: Vec<String>,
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
        let predecessors = inputs.predecessors(&Identity::of(packages)?)?;
        let mut baseline = predecessors.files();
        let is_baseline_released = !baseline.is_empty();
        if !is_baseline_released {
            baseline = self.settings.baseline.iter().map(|path| path.to_path_buf()).collect();
        }

        let compares_abi =
            self.settings.abi != AbiPolicy::Off && gates.iter().any(|gate| gate == SYMBOLS);
        let key_of = |packages| if compares_abi { DescriptionKey::of(packages) } else { None };
        let old_key = key_of(&predecessors.packages);
        let new_key = key_of(packages);
        let mut load = |key: &Option<DescriptionKey>| {
            key.as_ref().map_or(Ok(None), |key| key.load(inputs, log))
        };
        let descriptions = Descriptions { old: load(&old_key)?, new: load(&new_key)? };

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
            has_build_environment: self.has_build_environment,
            dependencies: &self.dependencies,
            baseline: &baseline,
            is_baseline_released,
            descriptions: &descriptions,
            version_macros: &self.version_macros,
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
        let mut verdict = verdict?;

        let Descriptions { old, new } = std::mem::take(&mut *verdict.descriptions);
        for (key, description) in [old_key.zip(old), new_key.zip(new)].into_iter().flatten() {
            key.store(&description, inputs)?;
        }
        Ok(verdict)
    }
}
