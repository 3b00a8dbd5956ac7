//! What the other machine keeps in an executor's `dir`. Any number of jobs use it at once, and all
//! of it can be deleted between jobs.
//!
//! - `files/HASH`: sources, packages, the files of roots, and listings
//! - `roots/HASH/root`: roots, by their listing
//! - `kept/NAME`: a target's compile cache, and its staging tree
//! - `running/ID`: what ends with its job

use std::fs::{DirBuilder, File, Permissions};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use debwright_base::fs;
use debwright_base::lock::{Lock, Wait};
use debwright_base::stop::Stop;
use debwright_base::users::user_name;
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{Uid, geteuid};

use super::tree::{self, Entry, Kind};
use super::unused;
use super::wire::{Blob, Receiver};

/// `dir` may hold other things, which pruning must not touch.
const OURS: &str = "debwright-store";
const HOUR: Duration = Duration::from_secs(3600);

pub struct Store {
    pub top: PathBuf,
}

/// A directory that is not pruned while this lives.
pub struct Held {
    pub path: PathBuf,
    _lock: File,
}

impl Store {
    pub fn open(dir: &Path) -> Result<Self> {
        let context = || format!("cannot use the executor's dir {}", dir.display());
        DirBuilder::new().recursive(true).mode(0o700).create(dir).with_context(context)?;
        // Whoever can write there, or owns a link to it, could plant a compiler.
        let (me, real) = (geteuid(), dir.canonicalize().with_context(context)?);
        let (named, directory) = (dir.components().as_path().symlink_metadata()?, real.metadata()?);
        let owner =
            if [0, me.as_raw()].contains(&named.uid()) { directory.uid() } else { named.uid() };
        let advice =
            format!("it must be {}'s alone, so change that or name another", user_name(me));
        ensure!(
            owner == me.as_raw(),
            "the executor's dir {} belongs to {}; {advice}",
            dir.display(),
            user_name(Uid::from_raw(owner))
        );
        ensure!(
            directory.mode() & 0o022 == 0,
            "others can write to the executor's dir {}; {advice}",
            dir.display()
        );
        let top = real.join(OURS);
        for name in ["", "files", "roots", "kept", "running"] {
            fs::create_dir(&top.join(name), 0o700)?;
        }
        Ok(Self { top })
    }

    /// Looks through the caches at most once an hour. On a disk that is nearly full, only what was
    /// used in the last hour stays.
    pub fn prune(&self) -> Result<()> {
        // A job locks its directory just after making it.
        unused::remove(&self.top.join("running"), Duration::from_secs(10));
        let stamp = self.top.join("pruned");
        if unused::age(&stamp).is_some_and(|age| age < HOUR) {
            return Ok(());
        }
        File::create(&stamp).and_then(|_| unused::mark_as_used(&stamp))?;
        let disk = nix::sys::statvfs::statvfs(&self.top)?;
        let is_full = disk.blocks_available() < disk.blocks() / 20;
        for name in ["roots", "kept", "files"] {
            unused::remove(&self.top.join(name), if is_full { HOUR } else { unused::LONG });
        }
        Ok(())
    }

    /// A directory for this job alone. Waits for an earlier job that still has it.
    pub fn own(&self, kind: &str, name: &str, wait: &Wait, stop: &Stop) -> Result<Held> {
        let path = self.top.join(kind).join(name);
        loop {
            fs::create_dir(&path, 0o700)?;
            if let Ok(lock) = File::open(&path)
                && lock.try_lock().is_ok()
                && lock.set_modified(SystemTime::now()).is_ok()
                && path.exists()
            {
                return Ok(Held { path, _lock: lock });
            }
            wait.pause(stop, format_args!("the job that uses {}", path.display()))?;
        }
    }

    /// Records that the job `id` is the newest of this name. The daemon runs one of each name at a
    /// time, so any earlier one is an orphan. Returns a test of whether a later job has done the same.
    pub fn claim(&self, name: &str, id: &str) -> Result<impl Fn() -> bool + use<>> {
        let directory = self.top.join("kept").join(name);
        fs::create_dir(&directory, 0o700)?;
        let (file, id) = (directory.join("owner"), id.to_owned());
        let temp = fs::temp_beside(&file)?;
        std::fs::write(&temp, &id)?;
        temp.persist(&file)?;
        Ok(move || std::fs::read_to_string(&file).is_ok_and(|owner| owner != id))
    }

    pub fn file(&self, blob: &Blob) -> PathBuf {
        self.top.join("files").join(&blob.sha256)
    }

    /// Files are not synced, so one is trusted only by its hash.
    pub fn has(&self, blob: &Blob) -> bool {
        let path = self.file(blob);
        unused::mark_as_used(&path).is_ok() && Blob::of(&path).is_ok_and(|found| found == *blob)
    }

    /// With the mode and the time of its `kind`, a root can share the file.
    pub fn receive(
        &self,
        receiver: &mut Receiver,
        stream: &mut dyn Read,
        blob: &Blob,
        kind: Option<&Kind>,
    ) -> Result<()> {
        let path = self.file(blob);
        let mut temp = fs::temp_beside(&path)?;
        receiver.receive(stream, blob, temp.as_file_mut())?;
        if let Some(Kind::File { mode, time, .. }) = kind {
            set_mode_and_time(temp.as_file(), *mode, *time)?;
        }
        Ok(temp.persist(path).map(drop)?)
    }

    /// Takes in a file that was made here, so that it need not be sent back.
    pub fn adopt(&self, path: &Path, blob: &Blob) -> Result<()> {
        match std::fs::hard_link(path, self.file(blob)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            linked => Ok(linked?),
        }
    }

    /// The root with this listing. If it is not there, `gather` has to bring its files.
    pub fn root(
        &self,
        listing: &Blob,
        stop: &Stop,
        gather: impl FnOnce() -> Result<()>,
    ) -> Result<Held> {
        let directory = self.top.join("roots").join(&listing.sha256);
        let hold = || {
            let lock = File::open(&directory).ok()?;
            let path = directory.join("root");
            (lock.lock_shared().is_ok() && path.exists()).then_some(Held { path, _lock: lock })
        };
        let _making = Lock::acquire(&directory.with_extension("lock"), stop, || {})?;
        if let Some(held) = hold() {
            return Ok(held);
        }
        gather()?;
        let new =
            self.own("running", &format!("root-{}", listing.sha256), &Wait::for_holder(), stop)?;
        let root = new.path.join("root");
        fs::remove_tree(&root)?;
        fs::create_dir(&root, 0o755)?;
        self.write_out(listing, &root, true, stop)?;
        nix::unistd::syncfs(File::open(&root)?)?;
        fs::remove_tree(&directory)?;
        std::fs::rename(&new.path, &directory)?;
        drop(new);
        hold().context("the new root has vanished")
    }

    /// Makes a tree whose files are all here. Only one that nothing writes to may share them.
    pub fn write_out(
        &self,
        listing: &Blob,
        top: &Path,
        may_share: bool,
        stop: &Stop,
    ) -> Result<()> {
        for entry in tree::entries(&self.file(listing))? {
            stop.check()?;
            let (_, Entry(name, kind)) = entry?;
            let path = top.join(name.path());
            let written = self.write_one(&path, kind, may_share);
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    fn write_one(&self, path: &Path, kind: Kind, may_share: bool) -> std::io::Result<()> {
        match kind {
            Kind::Directory { mode } => {
                std::fs::create_dir_all(path)?;
                std::fs::set_permissions(path, Permissions::from_mode(mode | 0o700))
            }
            Kind::Link { target, time } => {
                symlink(target.path(), path)?;
                // With another time, git would take the checkout for a changed one.
                let time = TimeSpec::from(time.duration_since(UNIX_EPOCH).unwrap_or_default());
                Ok(utimensat(AT_FDCWD, path, &time, &time, UtimensatFlags::NoFollowSymlink)?)
            }
            Kind::File { mode, time, blob } => {
                let stored = self.file(&blob);
                let found = stored.metadata()?;
                if may_share && (found.mode() & 0o7777, found.modified()?) == (mode, time) {
                    return std::fs::hard_link(stored, path);
                }
                std::fs::copy(stored, path)?;
                set_mode_and_time(&File::open(path)?, mode, time)
            }
        }
    }
}

fn set_mode_and_time(file: &File, mode: u32, time: SystemTime) -> std::io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode | 0o400))?;
    file.set_modified(time)
}
