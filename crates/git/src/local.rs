//! The repository in the state folder that holds an aside branch and its tags in a server's stead.

use std::path::Path;

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_base::secret::Secret;
use git2::{Repository, RepositoryInitOptions};

use crate::aside::Store;
use crate::remote::Remote;

impl<'a> Remote<'a> {
    /// From now on each fetch also reads this repository, if there is one.
    pub fn add_local(&mut self, folder: &Path, create: bool) -> Result<()> {
        if create && !folder.exists() {
            create_local(folder)
                .with_context(|| format!("cannot create the repository {}", folder.display()))?;
        }
        if folder.exists() {
            remove_locks(folder)?;
            let url = Secret::new(folder.display().to_string());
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
fn create_local(folder: &Path) -> Result<()> {
    let unfinished = folder.with_extension("new");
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
    Ok(std::fs::rename(&unfinished, folder)?)
}

/// Only the holder of the project's lock writes here, so any lock of git's was left by a kill.
fn remove_locks(folder: &Path) -> Result<()> {
    let entries = walkdir::WalkDir::new(folder).into_iter();
    for entry in entries.filter_entry(|entry| entry.path() != folder.join("objects")) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|end| end == "lock") {
            fs::remove_tree(&path)?;
        }
    }
    Ok(())
}
