//! Python modules in a tree: where they are, and how the system's Python comes to find them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::tree::{Entry, Tree, name_of};

/// The one directory below /usr/lib that Debian's Python searches.
pub const SITE: &str = "usr/lib/python3/dist-packages";

/// The directory of modules that this path lies in.
pub fn site_of(path: &Path) -> Option<&Path> {
    // Trees are large, and this is asked of every path.
    if !path.to_str()?.contains("-packages/") {
        return None;
    }
    path.ancestors().skip(1).find(|directory| {
        ["site-packages", "dist-packages"].contains(&name_of(directory))
            && directory.parent().is_some_and(|parent| name_of(parent).starts_with("python3"))
    })
}

/// The path in [`SITE`], for one in a directory at the same depth; `$ORIGIN/..` then keeps its meaning.
pub fn importable(path: &Path) -> PathBuf {
    let site = site_of(path).filter(|site| site.ancestors().nth(2) == Some(Path::new("usr/lib")));
    let below = site.and_then(|site| path.strip_prefix(site).ok());
    below.map_or_else(|| path.to_owned(), |below| Path::new(SITE).join(below))
}

/// Adds a `.pth` file for each directory of modules that stays where it is.
pub fn point_at_other_sites(tree: &mut Tree) {
    let is_searched = |site: &Path| site == Path::new(SITE);
    // One with an interpreter or an environment of its own is not meant for the system's Python.
    let is_private = |site: &Path| {
        let top = site.ancestors().nth(3).unwrap_or(site);
        tree.has(&top.join("pyvenv.cfg")) || tree.has(&top.join("bin/python3"))
    };
    let sites: BTreeSet<&Path> = tree.0.keys().filter_map(|path| site_of(path)).collect();
    let sites = sites.into_iter().filter(|site| !is_searched(site) && !is_private(site));
    let pointers: Vec<_> = sites
        .filter_map(|site| {
            let module = tree.0.keys().find_map(|path| module_at(path, site))?;
            let site = site.to_str()?;
            Some((format!("{}-{module}.pth", site.replace('/', "-")), format!("/{site}\n")))
        })
        .collect();
    for (name, line) in pointers {
        tree.0.entry(Path::new(SITE).join(name).into()).or_insert(Entry::made(line));
    }
}

fn module_at<'a>(path: &'a Path, site: &Path) -> Option<&'a str> {
    let name = path.strip_prefix(site).ok()?.iter().next()?.to_str()?;
    name.split(['.', '-']).next()
}

/// The minor version of the Python 3 that an extension is for, if its name tells.
pub fn minor_version(path: &Path) -> Option<u32> {
    let (_, tag) = name_of(path).split_once(".cpython-3")?;
    tag.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
