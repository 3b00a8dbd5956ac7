//! Finds the Python modules in a tree, and makes them importable by the system's Python.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::tree::{Entry, Tree, name_of};

/// The only directory under /usr/lib that Debian's Python searches.
pub const SITE: &str = "usr/lib/python3/dist-packages";

/// Returns the `site-packages` or `dist-packages` directory that contains `path`.
pub(crate) fn site_of(path: &Path) -> Option<&Path> {
    // This cheap test comes first, because trees are large and every path is examined.
    if !path.to_str()?.contains("-packages/") {
        return None;
    }
    path.ancestors().skip(1).find(|directory| {
        ["site-packages", "dist-packages"].contains(&name_of(directory))
            && directory.parent().is_some_and(|parent| name_of(parent).starts_with("python3"))
    })
}

/// Maps a path from another site directory in /usr/lib to [`SITE`]. Both directories have the same
/// depth, so `$ORIGIN/..` keeps its meaning. Other paths are returned unchanged.
pub(crate) fn importable(path: &Path) -> PathBuf {
    if let Some(site) = site_of(path)
        && site.ancestors().nth(2) == Some(Path::new("usr/lib"))
        && let Ok(relative) = path.strip_prefix(site)
    {
        return Path::new(SITE).join(relative);
    }
    path.to_owned()
}

/// Adds a `.pth` file for each site directory that has not been moved to [`SITE`].
pub(crate) fn add_pth_files(tree: &mut Tree) {
    let is_searched = |site: &Path| site == Path::new(SITE);
    // A site with its own interpreter or virtual environment is not meant for the system's Python.
    let is_private = |site: &Path| {
        let prefix = site.ancestors().nth(3).unwrap_or(site);
        tree.has(&prefix.join("pyvenv.cfg")) || tree.has(&prefix.join("bin/python3"))
    };

    let sites: BTreeSet<&Path> = tree.0.keys().filter_map(|path| site_of(path)).collect();
    let sites = sites.into_iter().filter(|site| !is_searched(site) && !is_private(site));
    let pth_files: Vec<_> = sites
        .filter_map(|site| {
            let module = tree.0.keys().find_map(|path| module_at(path, site))?;
            let site = site.to_str()?;
            Some((format!("{}-{module}.pth", site.replace('/', "-")), format!("/{site}\n")))
        })
        .collect();
    for (name, line) in pth_files {
        tree.0.entry(Path::new(SITE).join(name).into()).or_insert(Entry::generated(line));
    }
}

/// Returns the name of the top-level module in `site` that `path` belongs to.
fn module_at<'a>(path: &'a Path, site: &Path) -> Option<&'a str> {
    let name = path.strip_prefix(site).ok()?.iter().next()?.to_str()?;
    name.split(['.', '-']).next()
}

/// Returns the minor version of Python 3 that an extension was built for, if the file name includes
/// it.
pub fn minor_version(path: &Path) -> Option<u32> {
    let (_, tag) = name_of(path).split_once(".cpython-3")?;
    tag.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
