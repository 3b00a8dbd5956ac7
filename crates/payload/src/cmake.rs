//! Finds the CMake packages in a tree.

use std::collections::BTreeMap;
use std::path::Path;

use crate::tree::{directory_of, name_of};

/// Returns each name that `find_package` accepts, with the directory that contains its files.
pub fn packages<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<(&'a str, &'a Path)> {
    let mut by_directory: BTreeMap<&Path, Vec<&str>> = BTreeMap::new();
    for path in paths {
        let name = name_of(path);
        if let Some(name) = name.strip_suffix("Config.cmake").or(name.strip_suffix("-config.cmake"))
            && !name.is_empty()
            && !path.iter().any(|directory| directory == "doc")
        {
            by_directory.entry(directory_of(path)).or_default().push(name);
        }
    }

    let mut found = Vec::new();
    for (directory, mut names) in by_directory {
        // If a file is named after its directory, the other files are parts that it includes.
        let is_main =
            |name: &&str| name_of(directory).to_lowercase().starts_with(&name.to_lowercase());
        if names.iter().any(is_main) {
            names.retain(is_main);
        }
        found.extend(names.into_iter().map(|name| (name, directory)));
    }
    found
}

/// Returns the `CMAKE_PREFIX_PATH` entry through which CMake finds a package in `directory`.
pub fn prefix_of(directory: &Path) -> &Path {
    let outermost = directory
        .ancestors()
        .filter(|ancestor| ["lib", "lib64", "share"].contains(&name_of(ancestor)))
        .last();
    outermost.map_or(directory, directory_of)
}

/// Returns the macros that a file of exported targets defines for their users. Definitions that
/// depend on a condition are left out.
pub fn exported_definitions(text: &str) -> impl Iterator<Item = &str> {
    let lists = text.lines().filter_map(|line| {
        line.trim().strip_prefix("INTERFACE_COMPILE_DEFINITIONS \"")?.strip_suffix('"')
    });
    let definitions = lists.flat_map(|list| list.split(';'));
    definitions
        .filter(|definition| !definition.is_empty() && !definition.contains(['$', '>', '\\']))
}
