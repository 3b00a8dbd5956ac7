//! The directory in which a project's ABI descriptions are stored.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_job::{DescriptionKey, MAX_DESCRIPTION_BYTES};
use debwright_model::ProjectName;
use debwright_model::config::Config;
use debwright_repository::Repositories;

/// A project's ABI descriptions, with one file for each set of packages.
pub struct DescriptionStore {
    directory: PathBuf,
    /// Unreviewed code must leave nothing behind that a release relies on.
    is_read_only: bool,
}

impl DescriptionStore {
    pub fn new(config: &Config, project: &ProjectName) -> Self {
        let directory = config.state.abi_descriptions(project);
        Self { directory, is_read_only: config.state.is_for_unreviewed_code() }
    }

    pub(crate) fn read(&self, key: &DescriptionKey) -> Result<Option<Vec<u8>>> {
        let path = self.directory.join(key.as_str());
        path.exists().then(|| fs::read_limited(&path, MAX_DESCRIPTION_BYTES as u64)).transpose()
    }

    pub(crate) fn write(&self, key: &DescriptionKey, bytes: &[u8]) -> Result<()> {
        if self.is_read_only || bytes.len() > MAX_DESCRIPTION_BYTES {
            return Ok(());
        }
        fs::create_dir(&self.directory, 0o700)?;
        fs::write_atomic(&self.directory.join(key.as_str()), bytes, 0o600)
    }

    /// Deletes the descriptions of packages that are in no channel.
    pub(crate) fn prune(&self, config: &Config) -> Result<()> {
        let entries = match std::fs::read_dir(&self.directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            result => {
                result.with_context(|| format!("cannot read {}", self.directory.display()))?
            }
        };
        let publications = Repositories::new(config).publications()?;
        let packages = publications.iter().flat_map(|publication| &publication.release.packages);
        let published: BTreeSet<_> = packages.map(|package| package.sha256.as_str()).collect();
        for entry in entries {
            let entry = entry?;
            let key = DescriptionKey::try_from(entry.file_name().display().to_string());
            if key.is_ok_and(|key| !published.contains(key.package_sha256())) {
                fs::remove_tree(&entry.path())?;
            }
        }
        Ok(())
    }
}
