//! Identifies the parts of a package that its users would miss, whichever way a packager has named
//! or placed the files.

use std::path::Path;

use crate::layout::unaliased;
use crate::tree::{directory_of, is_under_any, name_of};

/// The directories whose files configure the system for a device. The files' names are arbitrary.
const RULE_DIRECTORIES: [&str; 4] = ["rules.d", "hwdb.d", "modprobe.d", "modules-load.d"];

/// What a file does for a client. Two files that do the same are equal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part<'a> {
    /// A library or a plugin, by its name without a version.
    Library(&'a str),
    /// A program. One in `sbin` is not on a user's path, and so cannot replace one in `bin`.
    Tool {
        name: &'a str,
        directory: &'a str,
    },
    PkgConfigModule(&'a str),
    Service(&'a str),
    /// Device rules, by the name of their directory.
    Rules(&'a str),
}

impl<'a> Part<'a> {
    /// Returns `None` for any other file, such as a header or a document.
    pub fn of(path: &'a Path) -> Option<Self> {
        let name = name_of(path);
        let directory = name_of(directory_of(path));
        if is_under_any(path, &["doc", "examples", "debug"]) {
            None
        } else if ["bin", "sbin"].contains(&directory) {
            Some(Self::Tool { name, directory })
        } else if directory == "pkgconfig" {
            name.strip_suffix(".pc").map(Self::PkgConfigModule)
        } else if RULE_DIRECTORIES.contains(&directory) {
            Some(Self::Rules(directory))
        } else if directory == "system" && name.ends_with(".service") {
            Some(Self::Service(name))
        } else if unaliased(path).starts_with("usr/lib") {
            let (stem, version) = name.rsplit_once(".so")?;
            let stem = stem.trim_end_matches(|c: char| c.is_ascii_digit() || "-.".contains(c));
            (version.is_empty() || version.starts_with('.')).then_some(Self::Library(stem))
        } else {
            None
        }
    }
}
