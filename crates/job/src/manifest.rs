//! Writes `manifest.json` and `SHA256SUMS` next to a release's packages.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use debwright_base::fs;
use debwright_model::version::Version;
use debwright_model::{Artifact, ProjectName};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::build::toolchain::Toolchain;
use crate::spec::JobSpec;

const FILE: &str = "manifest.json";

/// Records what a target's packages were built from and with.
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
    /// The checksum of each package, by its file name.
    sha256: BTreeMap<String, String>,
    pub toolchain: Toolchain,
}

impl Manifest {
    pub fn new(
        spec: &JobSpec,
        baseline: Option<Version>,
        toolchain: Toolchain,
        packages: &[Artifact],
    ) -> Self {
        let file_name =
            |package: &Artifact| package.path.file_name().unwrap_or_default().display().to_string();
        Self {
            format: 1,
            debwright: env!("CARGO_PKG_VERSION").to_owned(),
            project: spec.verify.project.clone(),
            version: spec.version.clone(),
            time: spec.time,
            commit: spec.commit.clone(),
            source_commit: spec.source_commit.clone(),
            baseline,
            sha256: packages
                .iter()
                .map(|package| (file_name(package), package.sha256.clone()))
                .collect(),
            toolchain,
        }
    }

    /// Writes both files into `directory`.
    pub fn write(&self, directory: &Path) -> Result<()> {
        let sums: String =
            self.sha256.iter().map(|(file, sum)| format!("{sum}  {file}\n")).collect();
        fs::write_atomic(&directory.join("SHA256SUMS"), sums.as_bytes(), 0o644)?;
        let json = serde_json::to_string_pretty(self)? + "\n";
        fs::write_atomic(&directory.join(FILE), json.as_bytes(), 0o644)
    }

    pub fn read(directory: &Path) -> Result<Self> {
        let json = fs::read_limited(&directory.join(FILE), 16 << 20)?;
        Ok(serde_json::from_slice(&json)?)
    }
}
