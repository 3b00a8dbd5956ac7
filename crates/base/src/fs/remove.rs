//! Removing what a build has left: any depth, any modes, and no link followed.
//!
//! `std::fs::remove_dir_all` holds a descriptor and a stack frame for each level, so one deep tree
//! would use up those of the whole daemon. This holds one directory at a time.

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
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::paths::parent;
use crate::stop::{GRACE, POLL};

const DIRECTORY: OFlag = OFlag::O_DIRECTORY.union(OFlag::O_CLOEXEC);

/// Removes a directory if it is there.
pub fn remove_tree(path: &Path) -> Result<()> {
    let began = Instant::now();
    while path.symlink_metadata().map_err(|error| error.kind()).err()
        != Some(io::ErrorKind::NotFound)
    {
        match remove(path) {
            // The children of a killed call may still be at work here, until their guard ends them.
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

/// A directory on the way down.
struct Level {
    /// Its device and inode.
    identity: (u64, u64),
    /// The directories in it that have yet to go. The last is the one that we are in.
    directories: Vec<CString>,
}

fn remove(path: &Path) -> nix::Result<()> {
    if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        return nix::unistd::unlink(path);
    }
    let name = CString::new(path.file_name().map_or(&[][..], OsStr::as_bytes));
    let mut here = open(parent(path), DIRECTORY | OFlag::O_PATH, Mode::empty())?;
    let directories = vec![name.map_err(|_| Errno::EINVAL)?];
    let mut levels = vec![Level { identity: identity(&here)?, directories }];
    while let Some(level) = levels.last() {
        if let Some(name) = level.directories.last() {
            // If this fails, opening or emptying the directory says why.
            let _ = fchmodat(&here, &**name, Mode::S_IRWXU, FchmodatFlags::NoFollowSymlink);
            here = openat(&here, &**name, DIRECTORY | OFlag::O_NOFOLLOW, Mode::empty())?;
            levels.push(Level { identity: identity(&here)?, directories: remove_files(&here)? });
            continue;
        }
        levels.pop();
        if let Some(above) = levels.last_mut() {
            here = openat(&here, "..", DIRECTORY | OFlag::O_PATH, Mode::empty())?;
            // Had someone moved the directory, we would now be outside the tree.
            let emptied = above.directories.pop().filter(|_| identity(&here) == Ok(above.identity));
            unlinkat(&here, &*emptied.ok_or(Errno::ENOENT)?, UnlinkatFlags::RemoveDir)?;
        }
    }
    Ok(())
}

/// Returns the names of the directories, which are left.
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
    fn a_tree_is_removed_although_a_straggler_still_writes_to_it() {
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
    fn a_link_goes_and_what_it_leads_to_stays() {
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
