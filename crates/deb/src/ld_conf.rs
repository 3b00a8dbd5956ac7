//! Generates a package's file in `ld.so.conf.d`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_model::Architecture;
use debwright_model::config::series::Series;
use debwright_payload::linker::{CONF_DIRECTORY, configured_directories, default_directories};
use debwright_payload::tree::{Entry, directory_of, normalise};

use crate::draft::Draft;
use crate::names::debian_name;
use crate::request::Request;

/// The prefix for the name of a file that the linker must read after the system's own files.
pub const LAST_CONF_PREFIX: &str = "zz-";

/// Adds an `ld.so.conf.d` file to each package that has a library in a directory that the linker
/// does not search.
pub(crate) fn configure(
    request: &Request,
    drafts: &mut [Draft],
    architecture: &Architecture,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let prefix = normalise(&request.config.prefix);
    let bundled = drafts.iter().flat_map(|draft| &draft.bundled);
    let with_bundled: BTreeSet<PathBuf> =
        bundled.map(|library| directory_of(&library.path).to_owned()).collect();

    let mut entries = Vec::new();
    for draft in drafts.iter().filter(|draft| !draft.libraries.is_empty()) {
        let known =
            [default_directories(architecture), configured_directories(&draft.tree)?].concat();
        let mut unknown = BTreeSet::new();
        for library in &draft.libraries {
            if !library.path.starts_with(&prefix) && !library.path.starts_with("lib") {
                warnings.push(format!(
                    "{} is staged outside the prefix /{}; \
                     make the build use $PREFIX, or set `prefix`",
                    library.path.display(),
                    prefix.display()
                ));
            }
            let directory = directory_of(&library.path);
            let finds_library = |known: &PathBuf| {
                known == directory || draft.tree.has(&known.join(&library.soname))
            };
            if !known.iter().any(finds_library) {
                unknown.insert(directory.to_owned());
            }
        }
        let Some(first) = unknown.first() else { continue };

        let mut text = String::new();
        for directory in &unknown {
            let Some(line) = directory.to_str().filter(|line| !line.contains(['#', '='])) else {
                let message = format!("ld.so.conf cannot name the directory {directory:?}");
                bail!(Diagnostic::new(message).hint("install the library elsewhere"));
            };
            text += &format!("/{line}\n");
        }

        // The file name contains the prefix because dpkg keeps a file that the administrator has
        // edited, which under a fixed name would hide a new prefix. The name contains the package
        // because packages can share a prefix.
        let directory =
            if first.starts_with(&prefix) && prefix != Path::new("usr") { &prefix } else { first };
        let stem = match &request.config.series {
            Some(series) => newest_first(series),
            None => debian_name(&directory.to_string_lossy()),
        };
        // The linker uses every library in a directory, so a bundled copy stays private only if
        // its directory comes last.
        let order = if unknown.is_disjoint(&with_bundled) { "" } else { LAST_CONF_PREFIX };
        let owner = draft.alias_name.as_ref().unwrap_or(&draft.name).clone();
        let path = Path::new(CONF_DIRECTORY).join(format!("{order}{stem}_{owner}.conf"));
        entries.push((path, owner, text));
    }

    for (path, owner, text) in entries {
        if let Some(draft) = drafts.iter_mut().find(|draft| draft.name == owner) {
            ensure!(
                !draft.tree.contains(&path),
                Diagnostic::new(format!(
                    "{} is staged, but debwright generates it",
                    path.display()
                ))
                .hint("add the file to package.exclude")
            );
            draft.tree.insert(path, Entry::generated(text));
        }
    }
    Ok(())
}

/// Returns a file name stem that sorts newer series first.
///
/// The linker uses the library of the first file, and another project's file may name an older
/// series of the same prefix. So the numbers count down, after a zero that sorts before any plain
/// version.
fn newest_first(series: &Series) -> String {
    let numbers = series.numbers.map(|number| format!("{:05}", 99_999u64.saturating_sub(number)));
    format!("{}0{}", debian_name(&series.stem), numbers.join("."))
}
