//! A project's local repository. It is in the state directory, and stores the aside branch and its
//! tags when they are not pushed to the server.

use std::path::Path;

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_base::secret::Secret;
use git2::{Repository, RepositoryInitOptions};
use walkdir::WalkDir;

use crate::aside::Store;
use crate::remote::Remote;

impl<'a> Remote<'a> {
    /// Makes later fetches also read the local repository in `directory`, which is created if it
    /// is missing.
    pub fn add_local(&mut self, directory: &Path) -> Result<()> {
        if !directory.exists() {
            create_local(directory)
                .with_context(|| format!("cannot create the repository {}", directory.display()))?;
        }
        remove_locks(directory)?;
        let url = Secret::new(directory.display().to_string());
        let local = Remote::open(&self.mirror.path, url, self.silence_limit, self.stop)?;
        self.local = Some(Box::new(local));
        Ok(())
    }

    /// Returns the remote to push to for `store`. Both remotes share the same mirror.
    pub fn store(&self, store: Store) -> Result<&Remote<'a>> {
        match store {
            Store::Server => Ok(self),
            Store::Local => {
                self.local.as_deref().context("the project's local repository is missing")
            }
        }
    }
}

/// Creates the local repository atomically.
fn create_local(directory: &Path) -> Result<()> {
    let unfinished = directory.with_extension("new");
    fs::remove_tree(&unfinished)?;
    fs::create_dir(&unfinished, 0o700)?;
    let mut options = RepositoryInitOptions::new();
    let repo = Repository::init_opts(&unfinished, options.bare(true).external_template(false))?;
    // A build number counts as used once it is stored here, so it must survive a power cut.
    repo.config()?.set_str("core.fsync", "all")?;
    repo.config()?.set_bool("gc.autoDetach", false)?;
    // The operator's hooks and checks are meant for new work, not for a copy of old history.
    repo.config()?.set_str("core.hooksPath", "/dev/null")?;
    repo.config()?.set_bool("receive.fsckObjects", false)?;
    Ok(std::fs::rename(&unfinished, directory)?)
}

/// Removes git's lock files. Only the holder of the project's lock writes to this repository, so
/// any such file was left by a killed process.
fn remove_locks(directory: &Path) -> Result<()> {
    let entries = WalkDir::new(directory).into_iter();
    for entry in entries.filter_entry(|entry| entry.path() != directory.join("objects")) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "lock") {
            fs::remove_tree(&path)?;
        }
    }
    Ok(())
}
