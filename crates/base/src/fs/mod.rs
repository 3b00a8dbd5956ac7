//! Durable, atomic file writes, and bounded reads.

mod paths;
mod remove;

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::sys::statvfs::statvfs;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

pub use paths::{parent, without_dots};
pub use remove::remove_tree;

/// The name prefix of temporary files that are still being written.
pub const TEMP_PREFIX: &str = ".debwright-tmp";

/// Creates a temporary file in the directory of `path`. The file is deleted on drop unless it is
/// passed to [`persist`].
pub fn temp_beside(path: &Path) -> Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(TEMP_PREFIX)
        .tempfile_in(parent(path))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Sets the mode of `temp` and renames it to `path`. After a power cut, `path` is either the
/// complete old file or the complete new file.
pub fn persist(temp: NamedTempFile, path: &Path, mode: u32) -> Result<()> {
    let attempt = || -> io::Result<()> {
        temp.as_file().set_permissions(Permissions::from_mode(mode))?;
        temp.as_file().sync_all()?;
        temp.persist(path)?;
        sync_dir(parent(path))
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces `path` with `bytes`, with the guarantees of [`persist`].
pub fn write_atomic(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let mut temp = temp_beside(path)?;
    temp.write_all(bytes).with_context(|| format!("cannot write {}", path.display()))?;
    persist(temp, path, mode)
}

/// Replaces `to` with a copy of `from`, with the guarantees of [`persist`].
pub fn copy_atomic(from: &Path, to: &Path, mode: u32) -> Result<()> {
    let mut temp = temp_beside(to)?;
    File::open(from)
        .and_then(|mut source| io::copy(&mut source, temp.as_file_mut()))
        .with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))?;
    persist(temp, to, mode)
}

/// Flushes a directory's entries to disk.
pub fn sync_dir(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Flushes the whole file system that contains `path`. For many files, this is much faster than
/// flushing each.
pub fn sync_file_system(path: &Path) -> Result<()> {
    File::open(path)
        .and_then(|file| Ok(nix::unistd::syncfs(file)?))
        .with_context(|| format!("cannot write {} to disk", path.display()))
}

/// Creates a directory with exactly this mode, whatever the umask. Missing parents get mode 0755.
/// An existing directory is left unchanged.
pub fn create_dir(path: &Path, mode: u32) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    create_dir(parent(path), 0o755)?;
    match DirBuilder::new().mode(mode).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
        result => result
            .and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
            .and_then(|()| sync_dir(parent(path)))
            .with_context(|| format!("cannot create the directory {}", path.display())),
    }
}

/// Reads a whole file. Fails without reading further if the file is larger than `limit` bytes.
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

/// Reads a text file and replaces invalid UTF-8. This suits system files, in which a stray byte
/// should not cause a failure.
pub fn read_lossy(path: &Path) -> io::Result<String> {
    // Strict validation is several times faster than lossy conversion, so it comes first.
    Ok(String::from_utf8(fs::read(path)?)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

/// Returns a file's SHA-256 digest in hexadecimal.
pub fn sha256(path: &Path) -> Result<String> {
    let mut hasher = Sha256::new();
    File::open(path)
        .and_then(|file| io::copy(&mut io::BufReader::with_capacity(1 << 17, file), &mut hasher))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(hex::encode(hasher.finalize()))
}

/// Returns whether the file system that contains `path` has less than 1 MiB free.
pub fn is_disk_full(path: &Path) -> bool {
    statvfs(path)
        .is_ok_and(|disk| disk.blocks_available().saturating_mul(disk.fragment_size()) < 1 << 20)
}
