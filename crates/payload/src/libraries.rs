//! Which files are public shared libraries, and their links.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::elf::{Kind, Symbol, Symbols};
use crate::tree::{Entry, Tree, directory_of, is_under_any, name_of};

pub struct Library {
    pub soname: String,
    /// The real file.
    pub path: PathBuf,
}

/// `libfoo.so.1` is `libfoo` and `1`; `libfoo-1.2.so` is `libfoo` and `1.2`.
pub fn split_soname(soname: &str) -> Option<(&str, &str)> {
    soname.rsplit_once(".so.").or_else(|| {
        let stem = soname.strip_suffix(".so")?;
        let starts_number = |at: &usize| stem[at + 1..].starts_with(|c: char| c.is_ascii_digit());
        let at = stem.rmatch_indices('-').map(|(at, _)| at).find(starts_number)?;
        Some((&stem[..at], &stem[at + 1..]))
    })
}

impl Library {
    /// Reads them from its file in `tree`.
    pub fn exports(&self, tree: &Tree) -> Result<Vec<Symbol>> {
        Ok(tree.symbols(&self.path, Symbols::All)?.exports)
    }

    /// The SONAME without its version.
    pub fn stem(&self) -> &str {
        split_soname(&self.soname).map_or(self.soname.trim_end_matches(".so"), |(stem, _)| stem)
    }
}

fn with_sonames(tree: &Tree) -> impl Iterator<Item = Library> {
    let shared = tree.elves().filter(|(_, elf)| elf.kind == Kind::Shared);
    shared
        .filter_map(|(path, elf)| Some(Library { soname: elf.soname.clone()?, path: path.into() }))
}

/// The public libraries: those in one of the [`public_directories`](super::linker::public_directories), and
/// those to which a link there with their SONAME leads.
pub fn public(tree: &Tree, directories: &[PathBuf]) -> Vec<Library> {
    let is_public = |library: &Library| {
        directories.iter().any(|directory| {
            directory == directory_of(&library.path)
                || tree.resolve(&directory.join(&library.soname)).as_ref() == Some(&library.path)
        })
    };
    with_sonames(tree).filter(is_public).collect()
}

/// What may be meant as public in a tree that has no such library: all with a version in their
/// SONAME. The build then has its own idea of where libraries go.
pub fn astray(tree: &Tree) -> Vec<Library> {
    with_sonames(tree).filter(|library| split_soname(&library.soname).is_some()).collect()
}

/// Whether a library that is astray seems to serve only the tree itself: another file needs it, or
/// it lies under /usr/lib as a plugin does, with no headers to go with it.
pub fn looks_private(tree: &Tree, library: &Library) -> bool {
    let has_headers = || tree.0.keys().any(|path| is_under_any(path, &["include"]));
    tree.elves().any(|(_, elf)| elf.needed.contains(&library.soname))
        || (library.path.starts_with("usr/lib") && !has_headers())
}

pub fn check_sonames(libraries: &[Library]) -> Result<()> {
    for Library { soname, path, .. } in libraries {
        ensure!(
            soname.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && soname.chars().all(|c| c.is_ascii_graphic() && c != '/'),
            "{} has the SONAME {soname:?}, which is no plain file name; link it with -Wl,-soname,libNAME.so.N",
            path.display()
        );
    }
    Ok(())
}

/// For a tree that must hold a library: the libraries, the highest SONAME first, with their links
/// put in order.
pub fn arrange(
    tree: &mut Tree,
    directories: &[PathBuf],
    warnings: &mut Vec<String>,
) -> Result<Vec<Library>> {
    let mut libraries = public(tree, directories);
    if libraries.is_empty() {
        libraries = astray(tree);
    }
    check_sonames(&libraries)?;
    let nameless = tree.elves().filter(|(path, elf)| {
        elf.kind == Kind::Shared
            && elf.soname.is_none()
            && directories.iter().any(|directory| directory == directory_of(path))
    });
    for (path, _) in nameless {
        let advice = "has no SONAME; link it with -Wl,-soname,libNAME.so.N";
        ensure!(!libraries.is_empty(), "no shared library to package: {} {advice}", path.display());
        warnings.push(format!("{} counts as a plugin because it {advice}", path.display()));
    }
    if libraries.is_empty() {
        let archive = tree.0.keys().find(|path| name_of(path).ends_with(".a"));
        let only = archive.map(|path| format!(", only the static {}", path.display()));
        bail!(
            "the staging tree holds no shared library{}. Build one (CMake: -DBUILD_SHARED_LIBS=ON, unless the project has an option of its own; Meson: -Ddefault_library=shared), or set `split = false` to package the tree as it is",
            only.unwrap_or_default()
        );
    }
    let mut libraries = merge_copies(tree, libraries)?;
    let number = |library: &Library| -> Vec<u64> {
        let version = split_soname(&library.soname).unwrap_or_default().1;
        version.split('.').filter_map(|part| part.parse().ok()).collect()
    };
    libraries.sort_by_key(|library| std::cmp::Reverse(number(library)));
    for library in &mut libraries {
        make_links(tree, library)?;
        if split_soname(&library.soname).is_none() {
            warnings.push(format!(
                "the SONAME {0} has no version, so incompatible releases cannot be told apart; link with -Wl,-soname,{0}.1",
                library.soname
            ));
        }
    }
    Ok(libraries)
}

/// `cp` without `-P` turns a library's links into copies. Turns them back.
fn merge_copies(tree: &mut Tree, mut libraries: Vec<Library>) -> Result<Vec<Library>> {
    libraries.sort_by_key(|library| std::cmp::Reverse(name_of(&library.path).len()));
    let mut kept: BTreeMap<(String, PathBuf), Library> = BTreeMap::new();
    for library in libraries {
        let key = (library.soname.clone(), directory_of(&library.path).to_owned());
        let Some(real) = kept.get(&key) else {
            kept.insert(key, library);
            continue;
        };
        let digest = |path: &Path| debwright_base::fs::sha256(&tree.staged(path)?);
        ensure!(
            digest(&real.path)? == digest(&library.path)?,
            "{} and {} differ, but both have the SONAME {}; `exclude` the stale one",
            real.path.display(),
            library.path.display(),
            real.soname
        );
        tree.insert(library.path, Entry::Link(name_of(&real.path).into()));
    }
    Ok(kept.into_values().collect())
}

fn make_links(tree: &mut Tree, library: &mut Library) -> Result<()> {
    let directory = directory_of(&library.path).to_owned();
    let by_soname = directory.join(&library.soname);
    ensure!(
        !tree.holds(&by_soname) || tree.resolve(&by_soname).as_ref() == Some(&library.path),
        "{} should lead to {}, which has that SONAME, and does not; correct or `exclude` it",
        by_soname.display(),
        library.path.display()
    );
    // The name without a version belongs to the development package, so the file cannot keep it.
    if name_of(&library.path) == format!("{}.so", library.stem())
        && library.path != by_soname
        && let Some(file) = tree.insert(&library.path, Entry::Link((&library.soname).into()))
    {
        tree.insert(&by_soname, file);
        library.path = by_soname.clone();
    }
    let real_name = library.path.strip_prefix(&directory)?;
    let is_absolute = |entry: &Entry| matches!(entry, Entry::Link(target) if target.is_absolute());
    let absolute: Vec<_> = (tree.0.iter())
        .filter(|(path, entry)| is_absolute(entry) && directory_of(path) == directory)
        .filter(|(path, _)| tree.resolve(path).as_ref() == Some(&library.path))
        .map(|(path, _)| path.clone())
        .collect();
    for path in absolute {
        tree.insert(path, Entry::Link(real_name.into()));
    }
    tree.0.entry(by_soname.into()).or_insert_with(|| Entry::Link(real_name.into()));
    let stem = library.soname.rsplit_once(".so.").map_or(library.stem(), |(stem, _)| stem);
    let for_developers = directory.join(format!("{stem}.so"));
    if library.soname.contains(".so") && !tree.holds(&for_developers) {
        tree.insert(for_developers, Entry::Link((&library.soname).into()));
    }
    Ok(())
}
