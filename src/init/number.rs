//! Finds the header that defines the build number.

use std::path::{Path, PathBuf};

use debwright_git::LocalClone;
use debwright_model::version::header::VersionFile;
use itertools::Itertools;

use super::names;

/// Each candidate for a macro costs a pass over its header.
const MAX_CANDIDATES: usize = 20;

/// A header, with the names of its version macros.
pub struct FoundHeader {
    pub file: PathBuf,
    pub build: String,
    pub revision: Option<String>,
    /// The macros for the major, minor and patch versions, if the header has all three.
    pub base: Option<[String; 3]>,
}

fn is_header(path: &Path) -> bool {
    let suffixes = [".h", ".hh", ".hpp", ".hxx", ".h.in", ".hpp.in"];
    suffixes.iter().any(|suffix| path.to_string_lossy().ends_with(suffix))
}

fn has_version_in_name(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().contains("version"))
}

/// The library's own headers. Those that are most likely to define a version come first.
pub fn headers(clone: &LocalClone) -> Vec<&PathBuf> {
    let mut headers: Vec<_> =
        clone.files.iter().filter(|file| is_header(file) && names::is_own(file)).collect();
    headers.sort_by_key(|path| (!has_version_in_name(path), path.components().count()));
    headers
}

/// Finds the most likely header that defines a number with BUILD in its name.
pub fn find(clone: &LocalClone) -> Option<FoundHeader> {
    headers(clone).into_iter().find_map(|file| read_header(clone, file))
}

/// Looks for the version macros in a header. Returns `None` if it has no build number.
fn read_header(clone: &LocalClone, file: &Path) -> Option<FoundHeader> {
    let bytes = clone.bytes(file)?;
    let text = clone.text(file);
    if !text.to_uppercase().contains("BUILD") {
        return None;
    }

    // Finds a numeric macro whose name ends in one of the suffixes, ignoring case and underscores.
    let find_macro = |suffixes: &[&str]| {
        let has_suffix = |word: &&str| {
            let name = word.to_uppercase().replace('_', "");
            suffixes.iter().any(|suffix| name.ends_with(suffix))
        };
        text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .filter(has_suffix)
            .unique()
            .take(MAX_CANDIDATES)
            .find(|word| VersionFile { path: file, bytes: &bytes }.read(word).is_ok())
            .map(str::to_owned)
    };
    let build = match find_macro(&["BUILDNUMBER", "BUILDNUM", "BUILDNO"]) {
        Some(name) => name,
        // In other headers, a name that merely ends in BUILD is too ambiguous.
        None if has_version_in_name(file) => find_macro(&["BUILD"])?,
        None => return None,
    };
    let base = || {
        Some([
            find_macro(&["MAJOR", "MAJORVERSION"])?,
            find_macro(&["MINOR", "MINORVERSION"])?,
            find_macro(&["PATCH", "PATCHVERSION"])?,
        ])
    };
    Some(FoundHeader {
        file: file.to_owned(),
        build,
        revision: find_macro(&["REVISIONNUMBER", "REVISION"]),
        base: base(),
    })
}
