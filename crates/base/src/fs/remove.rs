//! Removes the directory trees that builds leave behind, whatever their depth and modes, without
//! following links.
//!
//! `std::fs::remove_dir_all` uses a descriptor and a stack frame for each level, so one deep tree
//! could exhaust them for the whole daemon. This module keeps one directory open at a time.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat};
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat, fstat};
use nix::unistd::{UnlinkatFlags, unlink, unlinkat};

use super::paths::parent;
use crate::stop::{GRACE, POLL};

const DIRECTORY: OFlag = OFlag::O_DIRECTORY.union(OFlag::O_CLOEXEC);

/// Removes a directory tree, a file or a link. Succeeds if `path` does not exist.
pub fn remove_tree(path: &Path) -> Result<()> {
    let began = Instant::now();
    while !is_missing(path) {
        match remove(path) {
            // The children of a killed invocation may keep writing here until their watchdog kills
            // them.
            Err(Errno::ENOTEMPTY | Errno::ENOENT) if began.elapsed() < 2 * GRACE => {
                std::thread::sleep(POLL);
            }
            other => {
                return other
                    .map_err(io::Error::from)
                    .with_context(|| format!("cannot remove {}", path.display()));
            }
        }
    }
    Ok(())
}

fn is_missing(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// A directory on the path from the top of the tree to the current directory.
struct Level {
    /// The directory's device and inode numbers.
    identity: (u64, u64),
    /// The subdirectories that remain to be removed. The last is currently being emptied.
    directories: Vec<CString>,
}

fn remove(path: &Path) -> nix::Result<()> {
    if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        return unlink(path);
    }

    let name = CString::new(path.file_name().map_or(&[][..], OsStr::as_bytes));
    let mut current = open(parent(path), DIRECTORY | OFlag::O_PATH, Mode::empty())?;
    let directories = vec![name.map_err(|_| Errno::EINVAL)?];
    let mut levels = vec![Level { identity: identity(&current)?, directories }];
    while let Some(level) = levels.last() {
        if let Some(name) = level.directories.last() {
            // If this fails, opening or emptying the directory reports the cause.
            let _ = fchmodat(&current, &**name, Mode::S_IRWXU, FchmodatFlags::NoFollowSymlink);
            current = openat(&current, &**name, DIRECTORY | OFlag::O_NOFOLLOW, Mode::empty())?;
            levels.push(Level {
                identity: identity(&current)?,
                directories: remove_files(&current)?,
            });
            continue;
        }

        levels.pop();
        if let Some(parent_level) = levels.last_mut() {
            current = openat(&current, "..", DIRECTORY | OFlag::O_PATH, Mode::empty())?;
            // If another process has moved the directory, `..` is outside the tree.
            if identity(&current) != Ok(parent_level.identity) {
                return Err(Errno::ENOENT);
            }
            let emptied = parent_level.directories.pop().ok_or(Errno::ENOENT)?;
            unlinkat(&current, &*emptied, UnlinkatFlags::RemoveDir)?;
        }
    }
    Ok(())
}

/// Removes every entry except subdirectories, and returns the names of the subdirectories.
fn remove_files(directory: &OwnedFd) -> nix::Result<Vec<CString>> {
    let mut directories = Vec::new();
    for entry in Dir::openat(directory, ".", DIRECTORY, Mode::empty())? {
        let name = entry?.file_name().to_owned();
        if [c".", c".."].contains(&&*name) {
            continue;
        }
        match unlinkat(directory, &*name, UnlinkatFlags::NoRemoveDir) {
            Err(Errno::EISDIR) => directories.push(name),
            other => other?,
        }
    }
    Ok(directories)
}

fn identity(directory: impl AsFd) -> nix::Result<(u64, u64)> {
    fstat(directory).map(|status| (status.st_dev as _, status.st_ino as _))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_tree_is_removed_while_another_thread_writes_to_it() {
        for _ in 0..10 {
            let tree = tempfile::tempdir().unwrap();
            let write = |number: u32| fs::create_dir(tree.path().join(number.to_string()));
            (0..200).try_for_each(write).unwrap();
            std::thread::scope(|scope| {
                scope.spawn(|| (200..1000).try_for_each(write));
                remove_tree(tree.path()).unwrap();
            });
            assert!(!tree.path().exists());
        }
    }

    #[test]
    fn a_link_is_removed_and_its_target_is_kept() {
        let top = tempfile::tempdir().unwrap();
        let path = |name| top.path().join(name);
        fs::create_dir_all(path("kept/inner")).unwrap();
        fs::create_dir_all(path("tree/inner")).unwrap();
        for link in ["link", "tree/inner/link"] {
            std::os::unix::fs::symlink(path("kept"), path(link)).unwrap();
        }
        for name in ["link", "tree", "missing"] {
            remove_tree(&path(name)).unwrap();
        }
        assert_eq!(fs::read_dir(top.path()).unwrap().count(), 1);
        assert!(path("kept/inner").exists());
    }
}
