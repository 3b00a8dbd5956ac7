//! A package's own file in `ld.so.conf.d`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use debwright_model::Architecture;
use debwright_model::config::series::Series;
use debwright_payload::linker::{CONF_DIRECTORY, configured_directories, default_directories};
use debwright_payload::tree::{Entry, directory_of, normalise};

use crate::draft::Draft;
use crate::names::debian_name;
use crate::request::Request;

/// Begins the name of a file that the linker reads after the system's own.
pub const LAST: &str = "zz-";

/// Gives each package with a library in an unknown directory an `ld.so.conf.d` file.
pub fn configure(
    request: &Request,
    drafts: &mut [Draft],
    architecture: &Architecture,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let prefix = normalise(&request.config.prefix);
    let bundled = drafts.iter().flat_map(|draft| &draft.bundled);
    let with_bundled: BTreeSet<PathBuf> =
        bundled.map(|it| directory_of(&it.path).to_owned()).collect();
    let mut entries = Vec::new();
    for draft in drafts.iter().filter(|draft| !draft.libraries.is_empty()) {
        let known =
            [default_directories(architecture), configured_directories(&draft.tree)?].concat();
        let mut unknown = BTreeSet::new();
        for library in &draft.libraries {
            if !library.path.starts_with(&prefix) && !library.path.starts_with("lib") {
                warnings.push(format!(
                    "{} is staged outside the prefix /{}; have the build use $PREFIX, or set `prefix`",
                    library.path.display(),
                    prefix.display()
                ));
            }
            let directory = directory_of(&library.path);
            let is_there = |known: &PathBuf| {
                known == directory || draft.tree.has(&known.join(&library.soname))
            };
            if !known.iter().any(is_there) {
                unknown.insert(directory.to_owned());
            }
        }
        let Some(first) = unknown.first() else { continue };
        let mut text = String::new();
        for directory in &unknown {
            let line = directory.to_str().filter(|line| !line.contains(['#', '=']));
            let Some(line) = line else {
                bail!(
                    "ld.so.conf cannot name the directory {directory:?}; install the library elsewhere"
                );
            };
            text += &format!("/{line}\n");
        }
        // The prefix is in the name because system keeps a file that the admin edited: under one name
        // it would hide a new prefix. The package is in it because packages can share a prefix.
        let place =
            if first.starts_with(&prefix) && prefix != Path::new("usr") { &prefix } else { first };
        // The linker takes all in a directory. Only by coming last does a bundled copy stay private.
        let order = if unknown.is_disjoint(&with_bundled) { "" } else { LAST };
        let place = request
            .config
            .series
            .as_ref()
            .map_or_else(|| debian_name(&place.to_string_lossy()), newest_first);
        let owner = draft.plain_name.as_ref().unwrap_or(&draft.name).clone();
        entries.push((
            Path::new(CONF_DIRECTORY).join(format!("{order}{place}_{owner}.conf")),
            owner,
            text,
        ));
    }
    for (path, owner, text) in entries {
        if let Some(draft) = drafts.iter_mut().find(|draft| draft.name == owner) {
            ensure!(!draft.tree.holds(&path), "{} is ours to write; `exclude` it", path.display());
            draft.tree.insert(path, Entry::made(text));
        }
    }
    Ok(())
}

/// The linker takes the first file's library, and another project's file may name an older series
/// of the same prefix. So the numbers count down, after a zero that sorts before any plain version.
fn newest_first(series: &Series) -> String {
    let numbers = series.numbers.map(|number| format!("{:05}", 99_999u64.saturating_sub(number)));
    format!("{}0{}", debian_name(&series.stem), numbers.join("."))
}
