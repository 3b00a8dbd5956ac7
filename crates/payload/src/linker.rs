//! The dynamic linker's search path: its default directories, `ld.so.conf`, and RUNPATHs.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_model::Architecture;

use crate::elf::Kind;
use crate::tree::{Entry, Tree, directory_of, name_of, normalise};

/// The directory whose files extend the dynamic linker's search path.
pub const CONF_DIRECTORY: &str = "etc/ld.so.conf.d";

/// The directories under which software is commonly built, but not installed.
const USUAL_BUILD_LOCATIONS: &[&str] = &["tmp", "var/tmp", "dev/shm", "home", "root", "build"];

/// The directories under which a system keeps libraries.
const SYSTEM_LOCATIONS: &[&str] = &["usr", "lib", "lib64", "opt"];

/// Returns the directories that every Debian system searches, in search order.
pub fn default_directories(architecture: &Architecture) -> Vec<PathBuf> {
    let bases = ["usr/local/lib", "lib", "usr/lib"].map(Path::new);
    bases
        .iter()
        .flat_map(|directory| [directory.join(architecture.triplet), directory.into()])
        .collect()
}

/// Returns the directories whose libraries are public, which means that any program may link to
/// them.
pub fn public_directories(
    prefix: &Path,
    tree: &Tree,
    architecture: &Architecture,
) -> Result<Vec<PathBuf>> {
    let mut directories = default_directories(architecture);
    for prefix in [normalise(prefix), "usr".into()] {
        let lib = prefix.join("lib");
        directories.extend([lib.join(architecture.triplet), lib, prefix.join("lib64")]);
    }
    directories.extend(configured_directories(tree)?);
    Ok(directories)
}

/// Returns the directories that the text of an `ld.so.conf` file lists.
pub fn directories_in(text: &str) -> impl Iterator<Item = PathBuf> {
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    lines.filter(|line| line.starts_with('/')).map(|line| normalise(Path::new(line)))
}

/// Returns the directories that the tree's own `ld.so.conf.d` files add.
pub fn configured_directories(tree: &Tree) -> Result<Vec<PathBuf>> {
    let mut directories = Vec::new();
    for (path, entry) in &tree.0 {
        if name_of(path).ends_with(".conf") && directory_of(path) == Path::new(CONF_DIRECTORY) {
            directories.extend(directories_in(&entry.text()?));
        }
    }
    Ok(directories)
}

/// Expands `$ORIGIN` in a RUNPATH directory of the file at `path`, and returns a tree path.
pub fn expand(directory: &str, path: &Path) -> PathBuf {
    let origin = format!("/{}", directory_of(path).display());
    normalise(Path::new(&directory.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin)))
}

/// Fails if a RUNPATH is relative or points into a build directory, because the file would load
/// whatever someone puts there on a user's machine. Warns about other suspicious RUNPATHs, and
/// about links into a build directory.
pub fn check_build_paths(
    tree: &Tree,
    prefix: &Path,
    build_directories: &[PathBuf],
    warnings: &mut Vec<String>,
) -> Result<()> {
    let build_directories: Vec<PathBuf> = build_directories
        .iter()
        .flat_map(|directory| [std::path::absolute(directory), directory.canonicalize()])
        .filter_map(|directory| Some(normalise(&directory.ok()?)))
        .collect();
    let is_in_build =
        |path: &Path| build_directories.iter().any(|directory| path.starts_with(directory));

    for (path, entry) in &tree.0 {
        if let Entry::Link(target) = entry
            && target.is_absolute()
            && is_in_build(&normalise(target))
        {
            warnings.push(format!(
                "the link {} points to {}, which is in a build directory, so the link will be \
                 broken once installed; make it relative",
                path.display(),
                target.display()
            ));
        }
    }

    let prefix = normalise(prefix);
    for (path, elf) in tree.elf_files() {
        let file = path.display();
        for runpath in elf.runpath.iter().filter(|directory| !directory.starts_with('$')) {
            ensure!(
                runpath.starts_with('/'),
                Diagnostic::new(format!(
                    "{file} has the RUNPATH {runpath:?}, so it would load libraries from a user's \
                     working directory"
                ))
                .hint("link the file without that -rpath, or with one that starts with $ORIGIN")
            );

            let directory = normalise(Path::new(runpath));
            let is_under =
                |parents: &[&str]| parents.iter().any(|parent| directory.starts_with(parent));
            let is_installed = directory.starts_with(&prefix) || tree.contains(&directory);
            let is_from_build =
                is_in_build(&directory) || (!is_installed && is_under(USUAL_BUILD_LOCATIONS));
            ensure!(
                !is_from_build,
                Diagnostic::new(format!(
                    "{file} has the RUNPATH {runpath}, which points into a build directory"
                ))
                .hint(
                    "install the file with the build system instead of copying it, or link it \
                     without that -rpath"
                )
            );
            if !is_installed && !is_under(SYSTEM_LOCATIONS) {
                warnings.push(format!(
                    "{file} has the RUNPATH {runpath:?}, which is not a directory of the package \
                     or the system; link the file without that -rpath, or with one that starts \
                     with $ORIGIN"
                ));
            }
        }
    }
    Ok(())
}

/// Fails if a shared library needs an executable stack. Since version 2.41, glibc refuses to
/// `dlopen` such a library. Older versions make the stack of the whole process executable.
pub fn refuse_executable_stacks(tree: &Tree) -> Result<()> {
    for (path, elf) in tree.elf_files() {
        ensure!(
            elf.kind != Kind::Shared || !elf.needs_executable_stack,
            Diagnostic::new(format!(
                "{} needs an executable stack, so glibc 2.41 and later refuse to dlopen it",
                path.display()
            ))
            .hint(
                "the usual cause is an assembler file without a .note.GNU-stack section; add \
                 `.section .note.GNU-stack,\"\",%progbits` to that file, or link with \
                 -Wl,-z,noexecstack"
            )
            .hint(
                "if the code really runs on the stack, set package.allow_executable_stack = true"
            )
        );
    }
    Ok(())
}
