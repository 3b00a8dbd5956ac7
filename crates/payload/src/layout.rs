//! Moves staged files to where a system looks for them, and drops files that no package may
//! contain.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_model::Architecture;

use crate::pkgconfig::module_name;
use crate::python;
use crate::tree::{Entry, Tree, directory_of, is_under_any, name_of, normalise};

/// The top-level directories that are links into /usr on every supported system.
const ALIASES: [&str; 6] = ["bin", "sbin", "lib", "lib32", "lib64", "libx32"];

/// Maps the new path of each moved entry to the path at which it was staged.
pub type Moves = HashMap<PathBuf, PathBuf>;

/// Returns the canonical path under /usr for a path in an aliased directory such as /lib. Other
/// paths are returned unchanged.
pub fn unaliased(path: &Path) -> PathBuf {
    if ALIASES.iter().any(|alias| path.starts_with(alias)) {
        Path::new("usr").join(path)
    } else {
        path.to_owned()
    }
}

/// Returns the tree path that a link at `path` with this `target` points to.
pub fn link_target(path: &Path, target: &Path) -> PathBuf {
    normalise(&Path::new("/").join(directory_of(path)).join(target))
}

/// Moves entries to the directories that a system searches, adjusts the affected links, and drops
/// files that must not be packaged.
pub fn normalise_layout(tree: &mut Tree, architecture: &Architecture) -> Result<Moves> {
    tree.0.retain(|path, _| !is_generated_on_client(path));

    let modules = misplaced_modules(tree, architecture)?;
    let destination = |path: &Path| match modules.get(path) {
        Some(new) => new.clone(),
        None => python::importable(&out_of_multiarch(unaliased(path), architecture)),
    };
    let is_affected = |path: &Path, entry: &Entry| {
        if destination(path) != path {
            return true;
        }
        let Entry::Link(target) = entry else { return false };
        let target = link_target(path, target);
        destination(&target) != target && tree.contains(&target)
    };
    let affected: Vec<_> = tree
        .0
        .iter()
        .filter(|(path, entry)| is_affected(path, entry))
        .map(|(path, _)| path.clone())
        .collect();
    let removed: Vec<_> = affected.iter().filter_map(|path| tree.0.remove_entry(path)).collect();

    let mut moves = Moves::new();
    for (old, mut entry) in removed {
        let new = destination(&old);
        if let Entry::Link(target) = &mut entry {
            let new_target = destination(&link_target(&old, target));
            // A link such as /bin/tool -> /usr/bin/tool would point to itself.
            if new_target == new {
                continue;
            }
            *target = policy_link_target(&new, &new_target);
        }
        if matches!(entry, Entry::Directory) && tree.contains(&new) {
            continue;
        }
        ensure!(
            !tree.contains(&new),
            Diagnostic::new(format!(
                "{} and {} would be installed as the same file",
                old.display(),
                new.display()
            ))
            .hint("add one of the two files to package.exclude")
        );

        // A tree lists a directory only while it is empty.
        for directory in new.ancestors() {
            if matches!(tree.get(directory), Some(Entry::Directory)) {
                tree.0.remove(directory);
            }
        }
        tree.insert(&new, entry);
        moves.insert(new, old.to_path_buf());
    }

    python::add_pth_files(tree);
    Ok(moves)
}

/// Moves a file that the system reads only from /usr/lib out of the multiarch directory, where a
/// build puts it if it installs to `$LIBDIR/udev` or similar.
fn out_of_multiarch(path: PathBuf, architecture: &Architecture) -> PathBuf {
    const DIRECTORIES: [&str; 9] = [
        "firmware",
        "modprobe.d",
        "modules-load.d",
        "systemd/system",
        "systemd/user",
        "sysusers.d",
        "tmpfiles.d",
        "udev/hwdb.d",
        "udev/rules.d",
    ];
    let below =
        path.strip_prefix("usr/lib").and_then(|rest| rest.strip_prefix(architecture.triplet));
    match below {
        Ok(rest) if DIRECTORIES.iter().any(|directory| rest.starts_with(directory)) => {
            Path::new("usr/lib").join(rest)
        }
        _ => path,
    }
}

/// Returns whether each machine generates this path itself, as it does the index of info pages and
/// Python's byte code.
fn is_generated_on_client(path: &Path) -> bool {
    let is_info_index =
        directory_of(path).ends_with("share/info") && ["dir", "dir.gz"].contains(&name_of(path));
    is_info_index || is_under_any(path, &["__pycache__"]) || path.ends_with("__pycache__")
}

/// Returns the multiarch destination of each pkg-config file that mentions one architecture's
/// directory, but is staged in a directory that all architectures share.
fn misplaced_modules(
    tree: &Tree,
    architecture: &Architecture,
) -> Result<HashMap<PathBuf, PathBuf>> {
    let multiarch_directory = Path::new("usr/lib").join(architecture.triplet).join("pkgconfig");
    let mut destinations = HashMap::new();
    for (path, entry) in &tree.0 {
        let is_shared = ["usr/share/pkgconfig", "usr/lib/pkgconfig"]
            .iter()
            .any(|shared| path.starts_with(shared));
        if !is_shared || module_name(path).is_none() || !matches!(entry, Entry::File(_)) {
            continue;
        }
        let text = entry.text()?;
        let new = multiarch_directory.join(name_of(path));
        // A file that derives its directories from its own location would break if it moved.
        if text.contains(architecture.triplet)
            && !text.contains("pcfiledir")
            && !tree.contains(&new)
        {
            destinations.insert(path.to_path_buf(), new);
        }
    }
    Ok(destinations)
}

/// Returns the text of a link as Debian Policy requires it: relative within one top-level
/// directory, and absolute otherwise.
fn policy_link_target(link: &Path, target: &Path) -> PathBuf {
    let directory = directory_of(link);
    let common = directory.iter().zip(target).take_while(|(left, right)| left == right).count();
    if common == 0 {
        return Path::new("/").join(target);
    }
    if directory == target {
        return PathBuf::from(".");
    }
    let upwards = directory.iter().skip(common).map(|_| OsStr::new(".."));
    upwards.chain(target.iter().skip(common)).collect()
}
