//! The CMake packages in a tree.

use std::collections::BTreeMap;
use std::path::Path;

use crate::tree::{folder_of, name_of};

/// Each name that `find_package` can be given, with the folder of its files.
pub fn packages<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<(&'a str, &'a Path)> {
    let mut by_folder: BTreeMap<&Path, Vec<&str>> = BTreeMap::new();
    for path in paths {
        let name = name_of(path);
        if let Some(name) = name.strip_suffix("Config.cmake").or(name.strip_suffix("-config.cmake"))
            && !name.is_empty()
            && !path.iter().any(|folder| folder == "doc")
        {
            by_folder.entry(folder_of(path)).or_default().push(name);
        }
    }
    let mut found = Vec::new();
    for (folder, mut names) in by_folder {
        // The others are parts that this one includes.
        let is_main =
            |name: &&str| name_of(folder).to_lowercase().starts_with(&name.to_lowercase());
        if names.iter().any(is_main) {
            names.retain(is_main);
        }
        found.extend(names.into_iter().map(|name| (name, folder)));
    }
    found
}

/// The folder that `CMAKE_PREFIX_PATH` names for a package in this one.
pub fn prefix_of(folder: &Path) -> &Path {
    let top = folder.ancestors().filter(|up| ["lib", "lib64", "share"].contains(&name_of(up)));
    top.last().map_or(folder, folder_of)
}
