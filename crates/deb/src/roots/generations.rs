//! Stores roots as generations: directories named `KIND-TIME` that never change once they exist.
//!
//! A new generation can therefore be created while a build uses the old one, and a killed process
//! never leaves a partial root.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_base::fs::sync_file_system;
use debwright_base::lock::Lock;
use debwright_base::stop::Stop;
use jiff::Timestamp;

/// The directory in which a generation is created, and to which a generation is moved for removal.
const WORK: &str = "unfinished";

/// The exclusive right to add and remove the generations in one directory.
pub(crate) struct Generations {
    directory: PathBuf,
    _lock: Lock,
}

/// A generation that is in use. It is not removed while this value exists.
pub(crate) struct Generation {
    pub path: PathBuf,
    pub created: Timestamp,
    lock: File,
}

impl Drop for Generation {
    fn drop(&mut self) {
        // Closing is not enough, because a child process that another thread is starting shares the
        // descriptor.
        let _ = self.lock.unlock();
    }
}

impl Generations {
    /// Locks the directory, and logs a line if that requires waiting.
    pub(crate) fn lock(directory: &Path, stop: &Stop, log: &mut dyn FnMut(&str)) -> Result<Self> {
        let wait = || log(&format!("waiting for another change to {}", directory.display()));
        Ok(Self {
            _lock: Lock::acquire(&directory.join("lock"), stop, wait)?,
            directory: directory.into(),
        })
    }

    /// Returns the newest generation of this kind, and protects it from removal.
    pub(crate) fn newest(directory: &Path, kind: &str) -> Option<Generation> {
        let mut of_kind = list(directory).into_iter().filter(|entry| entry.kind == kind);
        of_kind.find_map(|Entry { created, path, .. }| {
            let lock = File::open(&path).ok()?;
            // The generation may have been pruned since it was listed.
            (lock.try_lock_shared().is_ok() && path.exists()).then_some(Generation {
                path,
                created,
                lock,
            })
        })
    }

    /// Adds a generation. `make` receives an empty directory, and must create the root in its
    /// subdirectory `root`.
    pub(crate) fn add(
        &self,
        kind: &str,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Generation> {
        let work = self.directory.join(WORK);
        fs::remove_tree(&work)?;
        fs::create_dir(&work, 0o700)?;
        let result = make(&work).and_then(|()| {
            // The new generation must be later than all others, even if the clock was set back.
            let latest = list(&self.directory).into_iter().find(|entry| entry.kind == kind);
            let earliest_allowed = latest.map_or(0, |entry| entry.created.as_second() + 1);
            let time = Timestamp::now().as_second().max(earliest_allowed);
            sync_file_system(&work)?;
            Ok(std::fs::rename(work.join("root"), self.directory.join(format!("{kind}-{time}")))?)
        });
        let removed = fs::remove_tree(&work);
        result.and(removed)?;
        Self::newest(&self.directory, kind).context("the new root has vanished")
    }

    /// Removes the stale generations that are not in use. Does nothing if the directory is locked.
    pub(crate) fn sweep(
        directory: &Path,
        is_stale: impl Fn(&str, Timestamp) -> bool,
    ) -> Result<()> {
        let mut stale = list(directory);
        stale.retain(|entry| is_stale(&entry.kind, entry.created));
        if !stale.is_empty()
            && let Some(lock) = Lock::try_acquire(&directory.join("lock"))?
        {
            let generations = Self { directory: directory.to_owned(), _lock: lock };
            for entry in stale {
                generations.remove_unless_held(&entry.path)?;
            }
        }
        Ok(())
    }

    /// Removes all generations except the newest of each wanted kind and those that are in use.
    pub(crate) fn prune(&self, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let mut seen = Vec::new();
        for Entry { kind, path, .. } in list(&self.directory) {
            if is_wanted(&kind) && !seen.contains(&kind) {
                seen.push(kind);
            } else {
                self.remove_unless_held(&path)?;
            }
        }
        Ok(())
    }

    fn remove_unless_held(&self, path: &Path) -> Result<()> {
        let work = self.directory.join(WORK);
        fs::remove_tree(&work)?;
        if let Ok(lock) = File::open(path)
            && lock.try_lock().is_ok()
        {
            std::fs::rename(path, &work)?;
            fs::remove_tree(&work)?;
        }
        Ok(())
    }
}

/// A generation in a directory listing. Entries are ordered by time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    created: Timestamp,
    kind: String,
    path: PathBuf,
}

/// Lists the generations in a directory, the newest first.
fn list(directory: &Path) -> Vec<Entry> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let mut all: Vec<_> = entries
        .filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let (kind, time) = name.rsplit_once('-')?;
            let created = Timestamp::from_second(time.parse().ok()?).ok()?;
            Some(Entry { created, kind: kind.to_owned(), path: entry.path() })
        })
        .collect();
    all.sort_by(|a, b| b.cmp(a));
    all
}
