//! Reads the licence and the maintainer scripts from a directory whose links are not trusted.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::fs::read_limited;
use debwright_payload::tree::name_of;

pub(crate) const MAX_SIZE: u64 = 4 << 20;

/// Reads a file below `directory`. Refuses a link that leads out of it or into `.git`.
pub(crate) fn read(directory: &Path, path: &Path) -> Result<Vec<u8>> {
    let context = || format!("cannot read {}", directory.join(path).display());
    let real = directory.join(path).canonicalize().with_context(context)?;
    let inside = real.strip_prefix(directory.canonicalize().with_context(context)?);
    ensure!(
        inside.is_ok_and(|inside| inside.iter().all(|name| name != ".git")),
        Diagnostic::new(format!(
            "{} is a link that leads out of the files of {}",
            path.display(),
            directory.display()
        ))
        .hint("replace the link with the file itself")
    );
    ensure!(real.is_file(), "{} is not a file", directory.join(path).display());
    read_limited(&real, MAX_SIZE)
}

/// Whether the file is named like a licence, such as `LICENSE.md` or `COPYING.LESSER`.
pub fn is_licence(path: &Path) -> bool {
    let name = name_of(path).to_lowercase();
    let (stem, extension) = name.split_once('.').unwrap_or((&name, ""));
    let word = stem.split(['-', '_']).next().unwrap_or_default();
    let has_licence_stem =
        ["license", "licence", "copying", "copyright", "unlicense"].contains(&word);
    let has_licence_extension = ["", "md", "txt", "rst", "lesser", "lib", "mit", "0", "0.txt"]
        .contains(&extension)
        || ["gpl", "lgpl", "bsd", "apache"].iter().any(|kind| extension.starts_with(kind));
    has_licence_stem && has_licence_extension
}

/// Returns the sorted names of the licence files at the top of `directory`.
pub(crate) fn licences(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let mut found: Vec<PathBuf> = entries.map(|entry| entry.file_name().into()).collect();
    found.retain(|path| is_licence(path) && directory.join(path).is_file());
    found.sort();
    found
}
