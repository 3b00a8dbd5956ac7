//! Where the dynamic linker looks: its directories, `ld.so.conf`, and RUNPATHs.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use debwright_model::Architecture;

use crate::elf::Kind;
use crate::tree::{Entry, Tree, directory_of, name_of, normalise};

pub const CONF_DIRECTORY: &str = "etc/ld.so.conf.d";

/// The directories that every Debian system searches, in its order.
pub fn default_directories(architecture: &Architecture) -> Vec<PathBuf> {
    let plain = ["usr/local/lib", "lib", "usr/lib"].map(Path::new);
    plain
        .iter()
        .flat_map(|directory| [directory.join(architecture.triplet), directory.into()])
        .collect()
}

/// The directories whose libraries are meant for everyone.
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

/// The directories that an `ld.so.conf` text lists.
pub fn directories_in(text: &str) -> impl Iterator<Item = PathBuf> {
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    lines.filter(|line| line.starts_with('/')).map(|line| normalise(Path::new(line)))
}

/// The directories that the tree's own `ld.so.conf.d` files add.
pub fn configured_directories(tree: &Tree) -> Result<Vec<PathBuf>> {
    let mut directories = Vec::new();
    for (path, entry) in &tree.0 {
        if name_of(path).ends_with(".conf") && directory_of(path) == Path::new(CONF_DIRECTORY) {
            directories.extend(directories_in(&entry.text()?));
        }
    }
    Ok(directories)
}

/// A RUNPATH directory of the file at `path`, as a tree lists it.
pub fn expand(directory: &str, path: &Path) -> PathBuf {
    let origin = format!("/{}", directory_of(path).display());
    normalise(Path::new(&directory.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin)))
}

/// A RUNPATH left over from the build would load whatever someone puts there on a user's machine.
pub fn check_build_paths(
    tree: &Tree,
    prefix: &Path,
    build_directories: &[PathBuf],
    warnings: &mut Vec<String>,
) -> Result<()> {
    let ours: Vec<PathBuf> = build_directories
        .iter()
        .flat_map(|directory| [std::path::absolute(directory), directory.canonicalize()])
        .filter_map(|directory| Some(normalise(&directory.ok()?)))
        .collect();
    for (path, entry) in &tree.0 {
        if let Entry::Link(target) = entry
            && target.is_absolute()
            && ours.iter().any(|ours| normalise(target).starts_with(ours))
        {
            warnings.push(format!(
                "the link {} leads to {}, in a build directory, and will be broken once installed; make it relative",
                path.display(),
                target.display()
            ));
        }
    }
    let prefix = normalise(prefix);
    for (path, elf) in tree.elves() {
        for written in elf.runpath.iter().filter(|directory| !directory.starts_with('$')) {
            let (directory, absolute) = (normalise(Path::new(written)), written.starts_with('/'));
            let under = |tops: &[&str]| tops.iter().any(|top| directory.starts_with(top));
            let installed = directory.starts_with(&prefix) || tree.holds(&directory);
            let from_build = ours.iter().any(|ours| directory.starts_with(ours))
                || (!installed && under(&["tmp", "var/tmp", "dev/shm", "home", "root", "build"]));
            ensure!(
                !from_build || !absolute,
                "{} has the RUNPATH {written}, which leads into a build directory. Install it with the build system instead of copying it, or link it without that -rpath",
                path.display()
            );
            ensure!(
                absolute,
                "{} has the RUNPATH {written:?}, so it would load libraries from a user's working directory. Link it without that -rpath, or with one that starts with $ORIGIN",
                path.display()
            );
            if !(installed || under(&["usr", "lib", "lib64", "opt"])) {
                warnings.push(format!(
                    "{} has the RUNPATH {written:?}, which is no directory of the package or the system; link it without, or with one that starts with $ORIGIN",
                    path.display()
                ));
            }
        }
    }
    Ok(())
}

/// Since version 2.41, glibc refuses to `dlopen` a library that needs an executable stack. Older
/// versions make the stack of the whole process executable.
pub fn refuse_executable_stacks(tree: &Tree) -> Result<()> {
    for (path, elf) in tree.elves() {
        ensure!(
            elf.kind != Kind::Shared || !elf.needs_executable_stack,
            "{} needs an executable stack, so glibc 2.41 and later refuse to dlopen it. The usual cause is an assembler file without a .note.GNU-stack section: add `.section .note.GNU-stack,\"\",%progbits` to it, or link with -Wl,-z,noexecstack. If the code really runs on the stack, set package.allow_executable_stack = true",
            path.display()
        );
    }
    Ok(())
}
