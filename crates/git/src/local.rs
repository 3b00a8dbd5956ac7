//! The repository in the state directory that holds an aside branch and its tags in a server's stead.

use std::path::Path;

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_base::secret::Secret;
use git2::{Repository, RepositoryInitOptions};

use crate::aside::Store;
use crate::remote::Remote;

impl<'a> Remote<'a> {
    /// From now on each fetch also reads this repository, if there is one.
    pub fn add_local(&mut self, directory: &Path, create: bool) -> Result<()> {
        if create && !directory.exists() {
            create_local(directory)
                .with_context(|| format!("cannot create the repository {}", directory.display()))?;
        }
        if directory.exists() {
            remove_locks(directory)?;
            let url = Secret::new(directory.display().to_string());
            let local = Remote::open(&self.mirror.path, url, self.silence, self.stop)?;
            self.local = Some(Box::new(local));
        }
        Ok(())
    }

    /// What to push to. It shares this one's mirror.
    pub fn store(&self, store: Store) -> Result<&Remote<'a>> {
        match store {
            Store::Server => Ok(self),
            Store::Local => self.local.as_deref().context("the local repository is gone"),
        }
    }
}

/// It appears whole or not at all.
fn create_local(directory: &Path) -> Result<()> {
    let unfinished = directory.with_extension("new");
    fs::remove_tree(&unfinished)?;
    fs::create_dir(&unfinished, 0o700)?;
    let mut options = RepositoryInitOptions::new();
    let repo = Repository::init_opts(&unfinished, options.bare(true).external_template(false))?;
    // A number is spent once it is here, so it must outlast a power cut.
    repo.config()?.set_str("core.fsync", "all")?;
    repo.config()?.set_bool("gc.autoDetach", false)?;
    // The operator's own hooks and checks are for their work, not for a copy of old history.
    repo.config()?.set_str("core.hooksPath", "/dev/null")?;
    repo.config()?.set_bool("receive.fsckObjects", false)?;
    Ok(std::fs::rename(&unfinished, directory)?)
}

/// Only the holder of the project's lock writes here, so any lock of git's was left by a kill.
fn remove_locks(directory: &Path) -> Result<()> {
    let entries = walkdir::WalkDir::new(directory).into_iter();
    for entry in entries.filter_entry(|entry| entry.path() != directory.join("objects")) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|end| end == "lock") {
            fs::remove_tree(&path)?;
        }
    }
    Ok(())
}
