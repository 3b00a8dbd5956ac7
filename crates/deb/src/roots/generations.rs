//! Roots as directories named `KIND-TIME` that never change once they are there. So a new one can be
//! made while a build uses the old one, and a kill leaves no half of one.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_base::lock::Lock;
use debwright_base::stop::Stop;
use jiff::Timestamp;

/// Where one is made, and where one goes to be removed.
const WORK: &str = "unfinished";

/// The right to add and remove them in one directory.
pub struct Generations {
    directory: PathBuf,
    _lock: Lock,
}

/// One that is in use, and so is not removed.
pub struct Held {
    pub path: PathBuf,
    pub made: Timestamp,
    lock: File,
}

impl Drop for Held {
    fn drop(&mut self) {
        // A child that another thread is starting shares the descriptor.
        let _ = self.lock.unlock();
    }
}

impl Generations {
    pub fn lock(directory: &Path, stop: &Stop, say: &mut dyn FnMut(&str)) -> Result<Self> {
        let wait = || say(&format!("waiting for another change to {}", directory.display()));
        Ok(Self {
            _lock: Lock::acquire(&directory.join("lock"), stop, wait)?,
            directory: directory.into(),
        })
    }

    pub fn newest(directory: &Path, kind: &str) -> Option<Held> {
        let mut of_kind = list(directory).into_iter().filter(|(_, its_kind, _)| its_kind == kind);
        of_kind.find_map(|(made, _, path)| {
            let lock = File::open(&path).ok()?;
            // It may have been pruned since it was listed.
            (lock.try_lock_shared().is_ok() && path.exists()).then_some(Held { path, made, lock })
        })
    }

    /// `make` gets an empty directory, and leaves the root in its subdirectory `root`.
    pub fn add(&self, kind: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<Held> {
        let work = self.directory.join(WORK);
        fs::remove_tree(&work)?;
        fs::create_dir(&work, 0o700)?;
        let made = make(&work).and_then(|()| {
            // Later than all others, even if the clock was set back.
            let latest = list(&self.directory).into_iter().find(|it| it.1 == kind).map(|it| it.0);
            let time = Timestamp::now().as_second().max(latest.map_or(0, |it| it.as_second() + 1));
            nix::unistd::syncfs(File::open(&work)?)?;
            Ok(std::fs::rename(work.join("root"), self.directory.join(format!("{kind}-{time}")))?)
        });
        let removed = fs::remove_tree(&work);
        made.and(removed)?;
        Self::newest(&self.directory, kind).context("the new root has vanished")
    }

    /// Removes those that are of no more use, unless the directory is being changed.
    pub fn sweep(directory: &Path, is_stale: impl Fn(&str, Timestamp) -> bool) -> Result<()> {
        let stale = Vec::from_iter(
            list(directory).into_iter().filter(|(made, kind, _)| is_stale(kind, *made)),
        );
        if !stale.is_empty()
            && let Some(lock) = Lock::try_acquire(&directory.join("lock"))?
        {
            let place = Self { directory: directory.to_owned(), _lock: lock };
            stale.iter().try_for_each(|(_, _, path)| place.remove_unless_held(path))?;
        }
        Ok(())
    }

    /// Keeps the newest of each wanted kind, and those in use.
    pub fn prune(&self, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let mut seen = Vec::new();
        for (_, kind, path) in list(&self.directory) {
            if is_wanted(&kind) && !seen.contains(&kind) {
                seen.push(kind)
            } else {
                self.remove_unless_held(&path)?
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

/// The time, the kind and the path of each, the newest first.
fn list(directory: &Path) -> Vec<(Timestamp, String, PathBuf)> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let mut all = Vec::from_iter(entries.filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let (kind, time) = name.rsplit_once('-')?;
        Some((Timestamp::from_second(time.parse().ok()?).ok()?, kind.to_owned(), entry.path()))
    }));
    all.sort_by(|a, b| b.cmp(a));
    all
}
