//! Where the dynamic linker looks: its folders, `ld.so.conf.d` files, and RUNPATHs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::Request;
use super::arch::Architecture;
use super::libraries::debian_name;
use super::split::Part;
use super::tree::{Entry, Tree, folder_of, name_of, normalise};
use crate::config::package::Package;

pub const CONF_FOLDER: &str = "etc/ld.so.conf.d";

/// The folders that every Debian system searches.
pub fn default_folders(architecture: &Architecture) -> Vec<PathBuf> {
    let plain = ["lib", "usr/lib", "usr/local/lib"].map(Path::new);
    plain.iter().flat_map(|folder| [folder.join(architecture.triplet), folder.into()]).collect()
}

/// The folders whose libraries are meant for everyone.
pub fn public_folders(
    config: &Package,
    tree: &Tree,
    architecture: &Architecture,
) -> Result<Vec<PathBuf>> {
    let mut folders = default_folders(architecture);
    for prefix in [normalise(&config.prefix), "usr".into()] {
        let lib = prefix.join("lib");
        folders.extend([lib.join(architecture.triplet), lib, prefix.join("lib64")]);
    }
    folders.extend(configured_folders(tree)?);
    Ok(folders)
}

/// The folders that an `ld.so.conf` text lists.
pub fn folders_in(text: &str) -> impl Iterator<Item = PathBuf> {
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    lines.filter(|line| line.starts_with('/')).map(|line| normalise(Path::new(line)))
}

fn configured_folders(tree: &Tree) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for (path, entry) in &tree.0 {
        if name_of(path).ends_with(".conf") && folder_of(path) == Path::new(CONF_FOLDER) {
            folders.extend(folders_in(&entry.text()?));
        }
    }
    Ok(folders)
}

/// Gives each package with a library in an unknown folder an `ld.so.conf.d` file.
pub fn configure(
    request: &Request,
    parts: &mut [Part],
    architecture: &Architecture,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let prefix = normalise(&request.config.prefix);
    for part in parts.iter_mut().filter(|part| !part.libraries.is_empty()) {
        let known = [default_folders(architecture), configured_folders(&part.tree)?].concat();
        let mut unknown = BTreeSet::new();
        for library in &part.libraries {
            if !library.path.starts_with(&prefix) && !library.path.starts_with("lib") {
                warnings.push(format!(
                    "{} is staged outside the prefix /{}; have the build use $PREFIX, or set `prefix`",
                    library.path.display(),
                    prefix.display()
                ));
            }
            let folder = folder_of(&library.path);
            let is_there =
                |known: &PathBuf| known == folder || part.tree.has(&known.join(&library.soname));
            if !known.iter().any(is_there) {
                unknown.insert(folder.to_owned());
            }
        }
        let Some(first) = unknown.first() else { continue };
        let mut text = String::new();
        for folder in &unknown {
            let line = folder.to_str().filter(|line| !line.contains(['#', '=']));
            let Some(line) = line else {
                bail!(
                    "ld.so.conf cannot name the folder {folder:?}; install the library elsewhere"
                );
            };
            text += &format!("/{line}\n");
        }
        // The prefix is in the name because dpkg keeps a file that the admin edited: under one name
        // it would hide a new prefix. The package is in it because packages can share a prefix.
        let place =
            if first.starts_with(&prefix) && prefix != Path::new("usr") { &prefix } else { first };
        let name = format!("{}_{}.conf", debian_name(&place.to_string_lossy()), part.name);
        let path = Path::new(CONF_FOLDER).join(name);
        ensure!(!part.tree.holds(&path), "{} is ours to write; `exclude` it", path.display());
        part.tree.insert(path, Entry::made(text));
    }
    Ok(())
}

/// A RUNPATH folder of the file at `path`, as a tree lists it.
pub fn expand(folder: &str, path: &Path) -> PathBuf {
    let origin = format!("/{}", folder_of(path).display());
    normalise(Path::new(&folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin)))
}

/// A RUNPATH left over from the build would load whatever someone puts there on a user's machine.
pub fn check_build_paths(request: &Request, tree: &Tree, warnings: &mut Vec<String>) -> Result<()> {
    let given = request.build_dirs.iter().map(PathBuf::as_path).chain([request.staging]);
    let ours: Vec<PathBuf> = given
        .flat_map(|folder| [std::path::absolute(folder), folder.canonicalize()])
        .filter_map(|folder| Some(normalise(&folder.ok()?)))
        .collect();
    for (path, entry) in &tree.0 {
        if let Entry::Link(target) = entry
            && target.is_absolute()
            && ours.iter().any(|ours| normalise(target).starts_with(ours))
        {
            warnings.push(format!(
                "the link {} leads to {}, in a build folder, and will be broken once installed; make it relative",
                path.display(),
                target.display()
            ));
        }
    }
    let prefix = normalise(&request.config.prefix);
    for (path, elf) in tree.elves() {
        for written in elf.runpath.iter().filter(|folder| !folder.starts_with('$')) {
            let (folder, absolute) = (normalise(Path::new(written)), written.starts_with('/'));
            let under = |tops: &[&str]| tops.iter().any(|top| folder.starts_with(top));
            let installed = folder.starts_with(&prefix) || tree.holds(&folder);
            let from_build = ours.iter().any(|ours| folder.starts_with(ours))
                || (!installed && under(&["tmp", "var/tmp", "home", "root", "build"]));
            ensure!(
                !(absolute && from_build),
                "{} has the RUNPATH {written}, which leads into a build folder. Install it with the build system instead of copying it, or link it without that -rpath",
                path.display()
            );
            if !absolute || !(installed || under(&["usr", "lib", "lib64", "opt"])) {
                warnings.push(format!(
                    "{} has the RUNPATH {written:?}, which is no folder of the package or the system; link it without, or with one that starts with $ORIGIN",
                    path.display()
                ));
            }
        }
    }
    Ok(())
}
