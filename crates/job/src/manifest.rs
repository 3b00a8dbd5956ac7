//! `manifest.json` and `SHA256SUMS`, which lie beside a release's packages.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use debwright_model::version::Version;
use debwright_model::{Artifact, ProjectName};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::build::toolchain::Toolchain;
use crate::spec::JobSpec;

const FILE: &str = "manifest.json";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    debwright: String,
    project: ProjectName,
    version: Version,
    time: Timestamp,
    commit: String,
    source_commit: String,
    baseline: Option<Version>,
    /// By file name.
    sha256: BTreeMap<String, String>,
    pub toolchain: Toolchain,
}

impl Manifest {
    pub fn new(
        job: &JobSpec,
        baseline: Option<Version>,
        toolchain: Toolchain,
        packages: &[Artifact],
    ) -> Self {
        let name =
            |package: &Artifact| package.path.file_name().unwrap_or_default().display().to_string();
        Self {
            format: 1,
            debwright: env!("CARGO_PKG_VERSION").to_owned(),
            project: job.gates.project.clone(),
            version: job.version.clone(),
            time: job.time,
            commit: job.commit.clone(),
            source_commit: job.source_commit.clone(),
            baseline,
            sha256: packages
                .iter()
                .map(|package| (name(package), package.sha256.clone()))
                .collect(),
            toolchain,
        }
    }

    pub fn write(&self, directory: &Path) -> Result<()> {
        let sums: String =
            self.sha256.iter().map(|(file, sum)| format!("{sum}  {file}\n")).collect();
        debwright_base::fs::write_atomic(&directory.join("SHA256SUMS"), sums.as_bytes(), 0o644)?;
        debwright_base::fs::write_atomic(
            &directory.join(FILE),
            (serde_json::to_string_pretty(self)? + "\n").as_bytes(),
            0o644,
        )
    }

    pub fn read(directory: &Path) -> Result<Self> {
        Ok(serde_json::from_slice(&debwright_base::fs::read_limited(
            &directory.join(FILE),
            16 << 20,
        )?)?)
    }
}
