//! Durable, atomic file writes, and bounded reads.

mod paths;
mod remove;

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

pub use paths::{parent, without_dots};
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

/// Creates a directory with exactly this mode, whatever the umask; missing parents get 0755.
/// A directory that is there is left as it is.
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
            .with_context(|| format!("cannot create the directory {}", path.display())),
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

/// Whether the file system that contains `path` has less than 1 MiB left.
pub fn is_disk_full(path: &Path) -> bool {
    nix::sys::statvfs::statvfs(path)
        .is_ok_and(|disk| disk.blocks_available().saturating_mul(disk.fragment_size()) < 1 << 20)
}
