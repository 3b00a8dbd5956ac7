//! Finding a header with a build number.

use std::path::{Path, PathBuf};

use debwright_git::LocalClone;
use debwright_model::version::header::HeaderFile;

use super::names;

pub struct FoundHeader {
    pub file: PathBuf,
    pub build: String,
    pub revision: Option<String>,
    pub base: Option<[String; 3]>,
}

fn is_header(path: &Path) -> bool {
    let ends = [".h", ".hh", ".hpp", ".hxx", ".h.in", ".hpp.in"];
    ends.iter().any(|end| path.to_string_lossy().ends_with(end))
}

fn is_named_version(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().contains("version"))
}

/// The library's own headers, the likeliest to hold a version first.
pub fn headers(clone: &LocalClone) -> Vec<&PathBuf> {
    let mut headers =
        Vec::from_iter(clone.files.iter().filter(|it| is_header(it) && names::is_own(it)));
    headers.sort_by_key(|path| (!is_named_version(path), path.components().count()));
    headers
}

/// The likeliest header with a number that has BUILD in its name.
pub fn find(clone: &LocalClone) -> Option<FoundHeader> {
    headers(clone).into_iter().find_map(|file| {
        let (bytes, text) = (clone.bytes(file)?, clone.text(file));
        if !text.to_uppercase().contains("BUILD") {
            return None;
        }
        let number = |ends: &[&str]| {
            let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let mut likely = words.filter(|word| {
                ends.iter().any(|end| word.to_uppercase().replace('_', "").ends_with(end))
            });
            likely
                .find(|word| HeaderFile { path: file, bytes: &bytes }.read(word).is_ok())
                .map(str::to_owned)
        };
        let build = number(&["BUILDNUMBER", "BUILDNUM", "BUILDNO"])
            .or_else(|| number(&["BUILD"]).filter(|_| is_named_version(file)))?;
        let base = || {
            Some([
                number(&["MAJOR", "MAJORVERSION"])?,
                number(&["MINOR", "MINORVERSION"])?,
                number(&["PATCH", "PATCHVERSION"])?,
            ])
        };
        Some(FoundHeader {
            file: file.clone(),
            build,
            revision: number(&["REVISIONNUMBER", "REVISION"]),
            base: base(),
        })
    })
}
