//! Moving staged files to where a system looks for them, and dropping what no package may hold.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use debwright_model::Architecture;

use crate::pkgconfig::module_name;
use crate::python;
use crate::tree::{Entry, Tree, directory_of, is_under_any, name_of, normalise};

/// On every supported system these are links into /usr.
const ALIASES: [&str; 6] = ["bin", "sbin", "lib", "lib32", "lib64", "libx32"];

/// Where each moved entry was staged, by its new path.
pub type Moves = HashMap<PathBuf, PathBuf>;

/// The one name of a file that has two.
pub fn unaliased(path: &Path) -> PathBuf {
    if ALIASES.iter().any(|alias| path.starts_with(alias)) {
        Path::new("usr").join(path)
    } else {
        path.to_owned()
    }
}

/// Where the link at `path` points, as a tree lists it.
pub fn link_target(path: &Path, target: &Path) -> PathBuf {
    normalise(&Path::new("/").join(directory_of(path)).join(target))
}

pub fn settle(tree: &mut Tree, architecture: &Architecture) -> Result<Moves> {
    // The index of info pages and Python's byte code are made on each machine.
    tree.0.retain(|path, _| {
        let is_index = directory_of(path).ends_with("share/info")
            && ["dir", "dir.gz"].contains(&name_of(path));
        !is_index && !is_under_any(path, &["__pycache__"]) && !path.ends_with("__pycache__")
    });
    let modules = misplaced_modules(tree, architecture)?;
    let place = |path: &Path| match modules.get(path) {
        Some(new) => new.clone(),
        None => python::importable(&unaliased(path)),
    };
    let is_affected = |path: &Path, entry: &Entry| match entry {
        _ if place(path) != path => true,
        Entry::Link(target) => {
            let target = link_target(path, target);
            place(&target) != target && tree.holds(&target)
        }
        _ => false,
    };
    let affected = tree.0.iter().filter(|(path, entry)| is_affected(path, entry));
    let affected: Vec<_> = affected.map(|(path, _)| path.clone()).collect();
    let taken: Vec<_> = affected.iter().filter_map(|path| tree.0.remove_entry(path)).collect();

    let mut moves = Moves::new();
    for (old, mut entry) in taken {
        let new = place(&old);
        if let Entry::Link(target) = &mut entry {
            let leads_to = place(&link_target(&old, target));
            // Such as /bin/tool -> /usr/bin/tool, which is one file already.
            if leads_to == new {
                continue;
            }
            *target = link_from(&new, &leads_to);
        }
        if matches!(entry, Entry::Directory) && tree.holds(&new) {
            continue;
        }
        ensure!(
            !tree.holds(&new),
            "{} and {} would be installed as one file; `exclude` one of them",
            old.display(),
            new.display()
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
    python::point_at_other_sites(tree);
    Ok(moves)
}

/// The right place for each pkg-config file that names one architecture's directory, but lies where the
/// builds for all architectures look.
fn misplaced_modules(
    tree: &Tree,
    architecture: &Architecture,
) -> Result<HashMap<PathBuf, PathBuf>> {
    let own = Path::new("usr/lib").join(architecture.triplet).join("pkgconfig");
    let mut places = HashMap::new();
    for (path, entry) in &tree.0 {
        let is_shared =
            ["usr/share/pkgconfig", "usr/lib/pkgconfig"].iter().any(|it| path.starts_with(it));
        if !is_shared || module_name(path).is_none() || !matches!(entry, Entry::File(_)) {
            continue;
        }
        let (text, new) = (entry.text()?, own.join(name_of(path)));
        // One that finds its directories from its own place would lose them.
        if text.contains(architecture.triplet) && !text.contains("pcfiledir") && !tree.holds(&new) {
            places.insert(path.to_path_buf(), new);
        }
    }
    Ok(places)
}

/// As Debian Policy has it: relative inside one top directory, and else absolute.
fn link_from(link: &Path, to: &Path) -> PathBuf {
    let directory = directory_of(link);
    let shared = directory.iter().zip(to).take_while(|(one, other)| one == other).count();
    if shared == 0 {
        return Path::new("/").join(to);
    }
    let up = directory.iter().skip(shared).map(|_| "..".as_ref());
    Path::new(".")
        .iter()
        .filter(|_| directory == to)
        .chain(up)
        .chain(to.iter().skip(shared))
        .collect()
}
