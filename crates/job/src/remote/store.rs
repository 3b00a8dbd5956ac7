//! The files that an executor keeps in its `dir`. Any number of jobs can use them at once, and all
//! of them can be deleted between jobs.
//!
//! - `files/HASH`: sources, packages, the files of roots, and listings
//! - `roots/HASH/root`: roots, by the hash of their listing
//! - `kept/NAME`: a target's compile cache, and its staging tree
//! - `running/ID`: the temporary files of one job

use std::fs::{DirBuilder, File, Permissions};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_base::fs::sync_file_system;
use debwright_base::lock::{Lock, Wait};
use debwright_base::stop::Stop;
use debwright_base::users::user_name;
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::statvfs::statvfs;
use nix::sys::time::TimeSpec;
use nix::unistd::{Uid, geteuid};

use super::pruning;
use super::tree::{self, Entry, Kind};
use super::wire::{Blob, Receiver};

/// The store has a subdirectory of its own, because `dir` may contain other files that pruning must
/// not touch.
const STORE_DIRECTORY: &str = "debwright-store";
const HOUR: Duration = Duration::from_secs(3600);

/// The store in an executor's `dir`.
pub(crate) struct Store {
    pub top: PathBuf,
}

/// A directory that is not pruned while this value exists.
pub(crate) struct LockedDirectory {
    pub path: PathBuf,
    _lock: File,
}

/// How a tree gets its files from the store.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileSharing {
    Copy,
    /// Files are hard-linked where possible. This is only safe if nothing writes to the tree.
    HardLink,
}

/// A job's record that it is the newest job with its name.
pub(crate) struct Claim {
    file: PathBuf,
    id: String,
}

impl Claim {
    /// Whether a later job has claimed the same name.
    pub(crate) fn is_superseded(&self) -> bool {
        std::fs::read_to_string(&self.file).is_ok_and(|owner| owner != self.id)
    }
}

impl Store {
    /// Opens or creates the store. Fails unless only the current user controls `dir`.
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        let context = || format!("cannot use the executor's dir {}", dir.display());
        DirBuilder::new().recursive(true).mode(0o700).create(dir).with_context(context)?;
        let real_path = dir.canonicalize().with_context(context)?;
        ensure_private(dir, &real_path)?;

        let top = real_path.join(STORE_DIRECTORY);
        for name in ["", "files", "roots", "kept", "running"] {
            fs::create_dir(&top.join(name), 0o700)?;
        }
        Ok(Self { top })
    }

    /// Removes unused entries. The caches are searched at most once an hour. If the disk is nearly
    /// full, only entries that were used in the last hour are kept.
    pub(crate) fn prune(&self) -> Result<()> {
        // The delay covers the moment between creating a directory and locking it.
        pruning::remove(&self.top.join("running"), Duration::from_secs(10));
        let stamp = self.top.join("pruned");
        if pruning::age(&stamp).is_some_and(|age| age < HOUR) {
            return Ok(());
        }
        File::create(&stamp).and_then(|_| pruning::mark_as_used(&stamp))?;
        let disk = statvfs(&self.top)?;
        let is_full = disk.blocks_available() < disk.blocks() / 20;
        let retention = if is_full { HOUR } else { pruning::RETENTION };
        for name in ["roots", "kept", "files"] {
            pruning::remove(&self.top.join(name), retention);
        }
        Ok(())
    }

    /// Locks a directory for this job alone. Waits if an earlier job still has the lock.
    pub(crate) fn lock_directory(
        &self,
        kind: &str,
        name: &str,
        wait: &Wait,
        stop: &Stop,
    ) -> Result<LockedDirectory> {
        let path = self.top.join(kind).join(name);
        loop {
            fs::create_dir(&path, 0o700)?;
            if let Ok(lock) = File::open(&path)
                && lock.try_lock().is_ok()
                && lock.set_modified(SystemTime::now()).is_ok()
                && path.exists()
            {
                return Ok(LockedDirectory { path, _lock: lock });
            }
            wait.pause(stop, format_args!("the job that uses {}", path.display()))?;
        }
    }

    /// Records that the job `id` is the newest job with this name. The daemon runs only one job
    /// with each name at a time, so any earlier job is an orphan.
    pub(crate) fn claim(&self, name: &str, id: &str) -> Result<Claim> {
        let directory = self.top.join("kept").join(name);
        fs::create_dir(&directory, 0o700)?;
        let file = directory.join("owner");
        let temp = fs::temp_beside(&file)?;
        std::fs::write(&temp, id)?;
        temp.persist(&file)?;
        Ok(Claim { file, id: id.to_owned() })
    }

    /// Returns the path at which a blob is stored.
    pub(crate) fn path_of(&self, blob: &Blob) -> PathBuf {
        self.top.join("files").join(&blob.sha256)
    }

    /// Whether the store has a blob. This verifies the hash, because files are not synced to disk.
    pub(crate) fn has(&self, blob: &Blob) -> bool {
        let path = self.path_of(blob);
        pruning::mark_as_used(&path).is_ok() && Blob::of(&path).is_ok_and(|found| found == *blob)
    }

    /// Stores the next file in the stream. The file gets the mode and time of `kind`, so that a
    /// root can use a hard link to it.
    pub(crate) fn receive(
        &self,
        receiver: &mut Receiver,
        stream: &mut dyn Read,
        blob: &Blob,
        kind: Option<&Kind>,
    ) -> Result<()> {
        let path = self.path_of(blob);
        let mut temp = fs::temp_beside(&path)?;
        receiver.receive(stream, blob, temp.as_file_mut())?;
        if let Some(Kind::File { mode, time, .. }) = kind {
            set_mode_and_time(temp.as_file(), *mode, *time)?;
        }
        temp.persist(path)?;
        Ok(())
    }

    /// Adds a file that this job has made, so that the daemon does not have to send it back.
    pub(crate) fn add_local_file(&self, path: &Path, blob: &Blob) -> Result<()> {
        match std::fs::hard_link(path, self.path_of(blob)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            linked => Ok(linked?),
        }
    }

    /// Returns the root with this listing. If the root does not exist yet, `fetch` must bring its
    /// files into the store.
    pub(crate) fn root(
        &self,
        listing: &Blob,
        stop: &Stop,
        fetch: impl FnOnce() -> Result<()>,
    ) -> Result<LockedDirectory> {
        let directory = self.top.join("roots").join(&listing.sha256);
        let lock_existing = || {
            let lock = File::open(&directory).ok()?;
            let path = directory.join("root");
            (lock.lock_shared().is_ok() && path.exists())
                .then_some(LockedDirectory { path, _lock: lock })
        };
        let _creation_lock = Lock::acquire(&directory.with_extension("lock"), stop, || {})?;
        if let Some(root) = lock_existing() {
            return Ok(root);
        }

        fetch()?;
        let new = self.lock_directory(
            "running",
            &format!("root-{}", listing.sha256),
            &Wait::for_holder(),
            stop,
        )?;
        let root = new.path.join("root");
        fs::remove_tree(&root)?;
        fs::create_dir(&root, 0o755)?;
        self.write_tree(listing, &root, FileSharing::HardLink, stop)?;
        sync_file_system(&root)?;
        fs::remove_tree(&directory)?;
        std::fs::rename(&new.path, &directory)?;
        drop(new);
        lock_existing().context("the new root has vanished")
    }

    /// Creates the tree of a listing under `top`. All of its files must be in the store.
    pub(crate) fn write_tree(
        &self,
        listing: &Blob,
        top: &Path,
        sharing: FileSharing,
        stop: &Stop,
    ) -> Result<()> {
        for entry in tree::entries(&self.path_of(listing))? {
            stop.check()?;
            let (_, Entry(relative_path, kind)) = entry?;
            let path = top.join(relative_path.decode());
            self.write_entry(&path, kind, sharing)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    fn write_entry(&self, path: &Path, kind: Kind, sharing: FileSharing) -> std::io::Result<()> {
        match kind {
            Kind::Directory { mode } => {
                std::fs::create_dir_all(path)?;
                std::fs::set_permissions(path, Permissions::from_mode(mode | 0o700))
            }
            Kind::Link { target, time } => {
                symlink(target.decode(), path)?;
                // With a different time, git would consider the checkout modified.
                let time = TimeSpec::from(time.duration_since(UNIX_EPOCH).unwrap_or_default());
                Ok(utimensat(AT_FDCWD, path, &time, &time, UtimensatFlags::NoFollowSymlink)?)
            }
            Kind::File { mode, time, blob } => {
                let stored = self.path_of(&blob);
                let metadata = stored.metadata()?;
                if sharing == FileSharing::HardLink
                    && metadata.mode() & 0o7777 == mode
                    && metadata.modified()? == time
                {
                    return std::fs::hard_link(stored, path);
                }
                std::fs::copy(stored, path)?;
                set_mode_and_time(&File::open(path)?, mode, time)
            }
        }
    }
}

/// Fails if another user could change `dir`. Anyone who can write there, or who owns a link that
/// leads there, could plant a compiler.
fn ensure_private(dir: &Path, real_path: &Path) -> Result<()> {
    let user = geteuid();
    // `components` drops a trailing slash, which would make the system follow a link.
    let link_owner = dir.components().as_path().symlink_metadata()?.uid();
    let metadata = real_path.metadata()?;
    let is_link_trusted = [0, user.as_raw()].contains(&link_owner);
    let owner = Uid::from_raw(if is_link_trusted { metadata.uid() } else { link_owner });

    let dir = dir.display();
    let problem = if owner != user {
        format!("the executor's dir {dir} belongs to {}", user_name(owner))
    } else if metadata.mode() & 0o022 != 0 {
        format!("others can write to the executor's dir {dir}")
    } else {
        return Ok(());
    };
    bail!(Diagnostic::new(problem).hint(format!(
        "make {} the only user who owns it and can write to it, or choose another directory",
        user_name(user)
    )))
}

fn set_mode_and_time(file: &File, mode: u32, time: SystemTime) -> std::io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode | 0o400))?;
    file.set_modified(time)
}
