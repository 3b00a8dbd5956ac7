//! Durable, atomic file writes, bounded reads, and locks that end with their process.

mod paths;
mod remove;

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::stop::{POLL, Stop};
use paths::parent;
pub use paths::without_dots;
pub use remove::remove_tree;

/// What the names of files that are still being written begin with.
pub const TEMP_PREFIX: &str = ".debwright-tmp";

/// A file beside `path` that vanishes unless it is given to [`persist`].
pub fn temp_beside(path: &Path) -> Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(TEMP_PREFIX)
        .tempfile_in(parent(path))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Gives `temp` its mode and its name. After a power cut, `path` is the old file or the new one.
pub fn persist(temp: NamedTempFile, path: &Path, mode: u32) -> Result<()> {
    let attempt = || -> io::Result<()> {
        temp.as_file().set_permissions(Permissions::from_mode(mode))?;
        temp.as_file().sync_all()?;
        temp.persist(path)?;
        sync_dir(parent(path))
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_atomic(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let mut temp = temp_beside(path)?;
    temp.write_all(bytes).with_context(|| format!("cannot write {}", path.display()))?;
    persist(temp, path, mode)
}

pub fn copy_atomic(from: &Path, to: &Path, mode: u32) -> Result<()> {
    let mut temp = temp_beside(to)?;
    File::open(from)
        .and_then(|mut source| io::copy(&mut source, temp.as_file_mut()))
        .with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))?;
    persist(temp, to, mode)
}

pub fn sync_dir(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Creates a folder with exactly this mode, whatever the umask; missing parents get 0755.
/// A folder that is there is left as it is.
pub fn create_dir(path: &Path, mode: u32) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    create_dir(parent(path), 0o755)?;
    match DirBuilder::new().mode(mode).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
        made => made
            .and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
            .and_then(|()| sync_dir(parent(path)))
            .with_context(|| format!("cannot create the folder {}", path.display())),
    }
}

/// Reads a whole file, and refuses one of more than `limit` bytes without reading on.
pub fn read_limited(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| {
            bytes.try_reserve_exact(file.metadata()?.len().min(limit) as usize + 1)?;
            file.take(limit + 1).read_to_end(&mut bytes)
        })
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes.len() as u64 <= limit,
        "{} is larger than the limit of {} KiB",
        path.display(),
        limit / 1024
    );
    Ok(bytes)
}

/// A system's text file, in which a stray byte is no reason to fail.
pub fn read_lossy(path: &Path) -> io::Result<String> {
    // Checking is several times as fast as mending.
    Ok(String::from_utf8(fs::read(path)?)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

pub fn sha256(path: &Path) -> Result<String> {
    let mut hasher = Sha256::new();
    File::open(path)
        .and_then(|file| io::copy(&mut io::BufReader::with_capacity(1 << 17, file), &mut hasher))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(hex::encode(hasher.finalize()))
}

/// An exclusive lock on a file. The kernel ends it with the process, so it is never stale.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// `None` if someone else holds it.
    pub fn try_acquire(path: &Path) -> Result<Option<Self>> {
        create_dir(parent(path), 0o700)?;
        let context = || format!("cannot lock {}", path.display());
        let mut options = OpenOptions::new();
        options.create(true).append(true).mode(0o600);
        let file = options.open(path).with_context(context)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(context),
        }
    }

    /// Waits for the lock, and calls `on_wait` once if it has to.
    pub fn acquire(path: &Path, stop: &Stop, on_wait: impl FnOnce()) -> Result<Self> {
        let mut on_wait = Some(on_wait);
        loop {
            if let Some(lock) = Self::try_acquire(path)? {
                return Ok(lock);
            }
            if let Some(say) = on_wait.take() {
                say();
            }
            stop.sleep(POLL)?;
        }
    }

    /// Whether someone holds the lock now. Writes nothing.
    pub fn is_held(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| match file.try_lock_shared() {
            Ok(()) => file.unlock().is_err(),
            Err(_) => true,
        })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child that another thread is starting shares the descriptor.
        let _ = self.0.unlock();
    }
}
