//! A job's last stage, which a promotion runs alone.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::baseline::Predecessors;
use crate::apt::Offer;
use crate::base::fs;
use crate::base::stop::Stop;
use crate::config::verify::Verify;
use crate::deb::Identity;
use crate::model::{Artifact, ProjectName};
use crate::sandbox;
use crate::verify::{self, Accept, Gate, Verdict};

#[derive(Serialize, Deserialize)]
pub struct Gates {
    pub project: ProjectName,
    pub settings: Verify,
    pub sandbox: sandbox::Settings,
    /// All in the channel that the packages are to enter.
    pub offers: Vec<Offer>,
    pub accept: Accept,
    /// A folder for the while.
    pub scratch: PathBuf,
}

impl Gates {
    pub fn run(
        &self,
        gates: &[Gate],
        packages: &[Artifact],
        stop: &Stop,
        log: &mut dyn FnMut(&str),
    ) -> Result<Verdict> {
        let mut baseline =
            Predecessors::find(&self.offers, &self.project, &Identity::of(packages)?)?.files;
        if baseline.is_empty() {
            baseline = self.settings.baseline.iter().map(|path| path.to_path_buf()).collect();
        }
        fs::remove_tree(&self.scratch)?;
        fs::create_dir(&self.scratch, 0o700)?;
        let request = verify::Request {
            settings: &self.settings,
            sandbox: &self.sandbox,
            packages,
            baseline: &baseline,
            accept: &self.accept,
            scratch: &self.scratch,
            stop,
        };
        let verdict = verify::run(&request, gates, log);
        fs::remove_tree(&self.scratch)?;
        verdict
    }
}
