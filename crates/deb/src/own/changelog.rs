//! Writes the changelog of a release that the project's own tools package.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::{fs, text};

use super::SourceControl;
use crate::names::debian_name;
use crate::request::Request;
use crate::{checkout, docs};

/// Adds the release's entry to `debian/changelog` under `directory`, which gives the packages their
/// version. `earlier` is the changelog of the previous release, whose entries are kept.
pub fn add_entry(request: &Request, directory: &Path, earlier: &str) -> Result<()> {
    let control = SourceControl::read(request.source_directory, directory)?;
    let debian = request.source_directory.join(directory).join("debian").canonicalize()?;
    ensure!(
        debian.starts_with(request.source_directory.canonicalize()?),
        Diagnostic::new("debian is a link that leads out of the source")
    );

    let path = debian.join("changelog");
    let read = || checkout::read(request.source_directory, &directory.join("debian/changelog"));
    let committed = if path.exists() { read()? } else { Vec::new() };
    let committed = text::decode(&committed).replace("\r\n", "\n");
    let committed = committed.trim_start_matches('\u{feff}');
    let known: BTreeSet<_> =
        docs::entries(committed).into_iter().map(|(version, _)| version).collect();
    let released: String = docs::entries(earlier)
        .into_iter()
        .filter(|(version, _)| !known.contains(version))
        .map(|(_, entry)| entry)
        .collect();
    let (entries, _) = docs::changelog(request, &control.name, &released);
    fs::write_atomic(&path, format!("{entries}\n{committed}").as_bytes(), 0o644)
}

/// Returns the compressed changelog for packages that have none.
pub fn compressed(request: &Request, earlier: &str) -> Result<Vec<u8>> {
    let (text, _) = docs::changelog(request, &debian_name(request.project.as_str()), earlier);
    docs::gzip(text.as_bytes())
}
