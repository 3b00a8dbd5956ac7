//! Finds the public shared libraries in a tree, and repairs their links.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::fs::sha256;

use crate::elf::{Kind, Symbol, Symbols};
use crate::references;
use crate::tree::{Entry, Tree, directory_of, is_under_any, name_of};

const SONAME_HINT: &str = "link the library with -Wl,-soname,libNAME.so.N";

/// A shared library in a tree.
pub struct Library {
    pub soname: String,
    /// The path of the file itself, not of a link to the file.
    pub path: PathBuf,
}

/// Splits a SONAME into its stem and version. `libfoo.so.1` gives `libfoo` and `1`, and
/// `libfoo-1.2.so` gives `libfoo` and `1.2`.
pub fn split_soname(soname: &str) -> Option<(&str, &str)> {
    soname.rsplit_once(".so.").or_else(|| {
        let stem = soname.strip_suffix(".so")?;
        let precedes_digit =
            |dash: &usize| stem[dash + 1..].starts_with(|c: char| c.is_ascii_digit());
        let dash = stem.rmatch_indices('-').map(|(dash, _)| dash).find(precedes_digit)?;
        Some((&stem[..dash], &stem[dash + 1..]))
    })
}

impl Library {
    /// Reads the exported symbols from the library's file in `tree`.
    pub fn exports(&self, tree: &Tree) -> Result<Vec<Symbol>> {
        Ok(tree.symbols(&self.path, Symbols::All)?.exports)
    }

    /// Returns the SONAME without its version.
    pub fn stem(&self) -> &str {
        split_soname(&self.soname).map_or(self.soname.trim_end_matches(".so"), |(stem, _)| stem)
    }
}

fn with_sonames(tree: &Tree) -> impl Iterator<Item = Library> {
    tree.elf_files()
        .filter(|(_, elf)| elf.kind == Kind::Shared)
        .filter_map(|(path, elf)| Some(Library { soname: elf.soname.clone()?, path: path.into() }))
}

/// Returns the public libraries. A library is public if one of `directories` contains the file, or
/// contains a link to the file that is named after its SONAME. `directories` comes from
/// [`public_directories`](crate::linker::public_directories).
pub fn public(tree: &Tree, directories: &[PathBuf]) -> Vec<Library> {
    let is_public = |library: &Library| {
        directories.iter().any(|directory| {
            directory == directory_of(&library.path)
                || tree.resolve(&directory.join(&library.soname)).as_ref() == Some(&library.path)
        })
    };
    with_sonames(tree).filter(is_public).collect()
}

/// Returns every library with a versioned SONAME, wherever it is. This is the fallback for a tree
/// without [`public`] libraries, whose build installs them in an unconventional directory.
pub fn versioned_anywhere(tree: &Tree) -> Vec<Library> {
    with_sonames(tree).filter(|library| split_soname(&library.soname).is_some()).collect()
}

/// Returns whether a library from [`versioned_anywhere`] seems to be private to the tree. This is
/// the case if another file links to the library, or if it is under /usr/lib like a plugin and the
/// tree has no headers.
pub fn looks_private(tree: &Tree, library: &Library) -> bool {
    let has_headers = || tree.0.keys().any(|path| is_under_any(path, &["include"]));
    tree.elf_files().any(|(_, elf)| elf.needed.contains(&library.soname))
        || (library.path.starts_with("usr/lib") && !has_headers())
}

/// Fails if a SONAME is not a plain file name.
pub fn check_sonames(libraries: &[Library]) -> Result<()> {
    for Library { soname, path, .. } in libraries {
        ensure!(
            soname.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && soname.chars().all(|c| c.is_ascii_graphic() && c != '/'),
            Diagnostic::new(format!(
                "{} has the SONAME {soname:?}, which is not a plain file name",
                path.display()
            ))
            .hint(SONAME_HINT)
        );
    }
    Ok(())
}

/// Finds the libraries and repairs their links. Returns them with the highest SONAME version first,
/// and fails if the build has made a library but not a usable shared one.
pub fn arrange(
    tree: &mut Tree,
    directories: &[PathBuf],
    warnings: &mut Vec<String>,
) -> Result<Vec<Library>> {
    let mut libraries = public(tree, directories);
    if libraries.is_empty() {
        libraries = versioned_anywhere(tree);
    }
    check_sonames(&libraries)?;

    let without_soname = tree.elf_files().filter(|(path, elf)| {
        elf.kind == Kind::Shared
            && elf.soname.is_none()
            && directories.iter().any(|directory| directory == directory_of(path))
    });
    let drivers = references::drivers(tree, directories)?;
    for (path, _) in without_soname.filter(|(path, _)| !drivers.contains(*path)) {
        let file = path.display();
        ensure!(
            !libraries.is_empty(),
            Diagnostic::new(format!("no shared library to package: {file} has no SONAME"))
                .hint(SONAME_HINT)
        );
        warnings.push(format!("{file} counts as a plugin because it has no SONAME; {SONAME_HINT}"));
    }
    if libraries.is_empty()
        && let Some(archive) = tree.0.keys().find(|path| name_of(path).ends_with(".a"))
    {
        bail!(no_shared_library(archive));
    }

    let mut libraries = merge_copies(tree, libraries)?;
    libraries.sort_by_key(|library| Reverse(version_numbers(&library.soname)));
    for library in &mut libraries {
        make_links(tree, library)?;
        if split_soname(&library.soname).is_none() {
            warnings.push(format!(
                "the SONAME {0} has no version, so incompatible releases cannot be told apart; \
                 link with -Wl,-soname,{0}.1",
                library.soname
            ));
        }
    }
    Ok(libraries)
}

/// Returns the error for a tree that contains a static library, but no shared library.
fn no_shared_library(archive: &Path) -> Diagnostic {
    Diagnostic::new(format!(
        "the staging tree contains no shared library, only the static library {}",
        archive.display()
    ))
    .hint(
        "to build a shared library, add -DBUILD_SHARED_LIBS=ON (CMake), \
             -Ddefault_library=shared (Meson) or the project's own option to build.args",
    )
    .hint("to package the tree as it is, set `split = false`")
}

/// Returns the numeric components of a SONAME's version, for sorting.
fn version_numbers(soname: &str) -> Vec<u64> {
    let (_, version) = split_soname(soname).unwrap_or_default();
    version.split('.').filter_map(|part| part.parse().ok()).collect()
}

/// Replaces identical copies of a library with links. Such copies result from `cp` without `-P`.
fn merge_copies(tree: &mut Tree, mut libraries: Vec<Library>) -> Result<Vec<Library>> {
    libraries.sort_by_key(|library| Reverse(name_of(&library.path).len()));
    let mut kept: BTreeMap<(String, PathBuf), Library> = BTreeMap::new();
    for library in libraries {
        let key = (library.soname.clone(), directory_of(&library.path).to_owned());
        let Some(original) = kept.get(&key) else {
            kept.insert(key, library);
            continue;
        };
        let digest = |path: &Path| sha256(&tree.staged(path)?);
        ensure!(
            digest(&original.path)? == digest(&library.path)?,
            Diagnostic::new(format!(
                "{} and {} differ, but both have the SONAME {}",
                original.path.display(),
                library.path.display(),
                original.soname
            ))
            .hint("add the stale file to package.exclude")
        );
        tree.insert(library.path, Entry::Link(name_of(&original.path).into()));
    }
    Ok(kept.into_values().collect())
}

/// Ensures that the library has both its SONAME link and its development link.
fn make_links(tree: &mut Tree, library: &mut Library) -> Result<()> {
    let directory = directory_of(&library.path).to_owned();
    let soname_path = directory.join(&library.soname);
    ensure!(
        !tree.contains(&soname_path) || tree.resolve(&soname_path).as_ref() == Some(&library.path),
        Diagnostic::new(format!(
            "{} should point to {}, which has that SONAME, but does not",
            soname_path.display(),
            library.path.display()
        ))
        .hint("correct the link, or add it to package.exclude")
    );

    // The unversioned name belongs to the development package, so the file moves to its SONAME.
    if name_of(&library.path) == format!("{}.so", library.stem())
        && library.path != soname_path
        && let Some(file) = tree.insert(&library.path, Entry::Link((&library.soname).into()))
    {
        tree.insert(&soname_path, file);
        library.path = soname_path.clone();
    }

    // Absolute links to the library from its own directory become relative.
    let real_name = library.path.strip_prefix(&directory)?;
    let is_absolute = |entry: &Entry| matches!(entry, Entry::Link(target) if target.is_absolute());
    let absolute_links: Vec<_> = tree
        .0
        .iter()
        .filter(|(path, entry)| is_absolute(entry) && directory_of(path) == directory)
        .filter(|(path, _)| tree.resolve(path).as_ref() == Some(&library.path))
        .map(|(path, _)| path.clone())
        .collect();
    for path in absolute_links {
        tree.insert(path, Entry::Link(real_name.into()));
    }

    tree.0.entry(soname_path.into()).or_insert_with(|| Entry::Link(real_name.into()));
    let stem = library.soname.rsplit_once(".so.").map_or(library.stem(), |(stem, _)| stem);
    let development_link = directory.join(format!("{stem}.so"));
    if library.soname.contains(".so") && !tree.contains(&development_link) {
        tree.insert(development_link, Entry::Link((&library.soname).into()));
    }
    Ok(())
}
