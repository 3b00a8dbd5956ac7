//! Adds a run path to pkg-config and CMake files, so that a program built with them loads the
//! libraries from the same package.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;

use crate::pkgconfig::module_name;
use crate::tree::{Entry, Tree, name_of};

/// Adds an `-rpath` flag for each of `directories` to the tree's pkg-config and CMake files.
pub fn add(tree: &mut Tree, directories: &[PathBuf]) -> Result<()> {
    if directories.is_empty() {
        return Ok(());
    }
    let flags = directories
        .iter()
        .map(|directory| format!("-Wl,-rpath,/{}", directory.display()))
        .join(" ");

    for (path, entry) in &mut tree.0 {
        if !matches!(entry, Entry::File(_)) {
            continue;
        }
        let edited = if module_name(path).is_some() {
            add_to_pkg_config(&entry.text()?, &flags)
        } else if name_of(path).ends_with(".cmake") {
            add_to_cmake(&entry.text()?, &flags)
        } else {
            None
        };
        if let Some(text) = edited {
            *entry = Entry::generated(text);
        }
    }
    Ok(())
}

/// Adds the flags to the `Libs` field. Returns `None` if there is no such field.
fn add_to_pkg_config(text: &str, flags: &str) -> Option<String> {
    let is_libs = |line: &&str| line.split_once(':').is_some_and(|(key, _)| key.trim() == "Libs");
    let line = text.lines().find(is_libs)?;
    let (key, value) = line.split_once(':')?;
    let edited = format!("{key}: {flags} {}", value.trim_start());
    let lines = text.lines().map(|other| if other == line { &edited } else { other });
    Some(lines.map(|line| format!("{line}\n")).collect())
}

/// Adds the flags to each imported shared library. Returns `None` if the file imports none.
///
/// CMake gives a program a run path by itself, but removes it when installing the program.
fn add_to_cmake(text: &str, flags: &str) -> Option<String> {
    let targets = text
        .lines()
        .filter_map(|line| line.trim().strip_prefix("add_library("))
        .filter(|arguments| arguments.contains(" SHARED IMPORTED"))
        .filter_map(|arguments| arguments.split(' ').next());
    let set_link_options = |target: &str| {
        format!(
            "if(TARGET {target})\n  \
             set_property(TARGET {target} APPEND PROPERTY INTERFACE_LINK_OPTIONS {flags})\n\
             endif()\n"
        )
    };
    let addition: String = targets.map(set_link_options).collect();
    (!addition.is_empty()).then(|| format!("{text}\n{addition}"))
}
