//! Putting a run path into pkg-config and CMake files, so that a program that is built with them
//! loads these very libraries.

use std::path::PathBuf;

use anyhow::Result;

use crate::pkgconfig::module_name;
use crate::tree::{Entry, Tree, name_of};

pub fn add(tree: &mut Tree, directories: &[PathBuf]) -> Result<()> {
    let flags =
        Vec::from_iter(directories.iter().map(|it| format!("-Wl,-rpath,/{}", it.display())));
    let files = tree.0.iter_mut().filter(|(_, entry)| matches!(entry, Entry::File(_)));
    for (path, entry) in files.filter(|_| !flags.is_empty()) {
        let edit = match name_of(path) {
            _ if module_name(path).is_some() => in_module,
            name if name.ends_with(".cmake") => in_cmake,
            _ => continue,
        };
        if let Some(text) = edit(&entry.text()?, &flags) {
            *entry = Entry::made(text);
        }
    }
    Ok(())
}

fn in_module(text: &str, flags: &[String]) -> Option<String> {
    let is_libs = |line: &&str| line.split_once(':').is_some_and(|(key, _)| key.trim() == "Libs");
    let line = text.lines().find(is_libs)?;
    let (key, value) = line.split_once(':')?;
    let edited = format!("{key}: {} {}", flags.join(" "), value.trim_start());
    let lines = text.lines().map(|other| if other == line { &edited } else { other });
    Some(lines.map(|line| format!("{line}\n")).collect())
}

/// CMake gives a program a run path by itself, but takes it out again when it installs the program.
fn in_cmake(text: &str, flags: &[String]) -> Option<String> {
    let calls = text.lines().filter_map(|line| line.trim().strip_prefix("add_library("));
    let shared = calls.filter(|rest| rest.contains(" SHARED IMPORTED"));
    let options = flags.join(" ");
    let append = |target: &str| {
        format!(
            "if(TARGET {target})\n  set_property(TARGET {target} APPEND PROPERTY INTERFACE_LINK_OPTIONS {options})\nendif()\n"
        )
    };
    let more: String = shared.filter_map(|rest| rest.split(' ').next()).map(append).collect();
    (!more.is_empty()).then(|| format!("{text}\n{more}"))
}
