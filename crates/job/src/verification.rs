//! A job's last stage, which a promotion runs alone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_deb::Identity;
use debwright_model::config::verify::Verify;
use debwright_model::{Artifact, ProjectName};
use serde::{Deserialize, Serialize};

use crate::build::BuildDirs;
use crate::gates::{self, Accept, Verdict};
use crate::inputs::Inputs;

#[derive(Clone, Serialize, Deserialize)]
pub struct VerifySpec {
    pub project: ProjectName,
    pub settings: Verify,
    pub sandbox: debwright_sandbox::Settings,
    /// Whether the packages are on offer, and only what they need is new.
    pub is_published: bool,
    /// The packages of the projects that it needs, the current ones first.
    pub needs: Vec<Artifact>,
    pub accept: Accept,
    /// The breaks that were accepted in the releases that the channel has not had.
    pub accepted_earlier: BTreeSet<String>,
    /// Where the project is built. A build empties it first.
    pub work: PathBuf,
    /// A directory for the while.
    pub scratch: PathBuf,
}

impl VerifySpec {
    pub fn run(
        &self,
        gates: &[String],
        packages: &[Artifact],
        supply: &dyn Inputs,
        stop: &Stop,
        log: &mut dyn FnMut(&str),
    ) -> Result<Verdict> {
        let mut baseline = supply.predecessors(&Identity::of(packages)?)?.files();
        let is_baseline_released = !baseline.is_empty();
        if !is_baseline_released {
            baseline = self.settings.baseline.iter().map(|path| path.to_path_buf()).collect();
        }
        fs::remove_tree(&self.scratch)?;
        fs::create_dir(&self.scratch, 0o700)?;
        // With a sandbox and without.
        let directories = [Path::new(debwright_sandbox::WORK), &self.work]
            .map(|work| BuildDirs::under(work, true));
        let others = directories.iter().flat_map(|it| [&it.source, &it.version, &it.objects]);
        let request = gates::Request {
            settings: &self.settings,
            sandbox: &self.sandbox,
            packages,
            is_published: self.is_published,
            needs: &self.needs,
            baseline: &baseline,
            is_baseline_released,
            accept: &self.accept,
            accepted_earlier: &self.accepted_earlier,
            staging_directories: &Vec::from_iter(directories.iter().map(|it| it.staging.clone())),
            build_directories: &Vec::from_iter(others.cloned()),
            archive: supply.archive(),
            scratch: &self.scratch,
            stop,
        };
        let verdict = gates::run(&request, gates, log);
        fs::remove_tree(&self.scratch)?;
        verdict
    }
}
