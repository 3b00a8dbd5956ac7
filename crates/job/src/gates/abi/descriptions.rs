//! Describes the ABI of the release and of its baseline, unless a stored description exists.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::{fs, memory, parallel};
use debwright_payload::abi::compare::ShippedHeaders;
use debwright_payload::abi::dwarf::{Sections, read_library};
use debwright_payload::abi::{Corpus, Description, Headers};
use debwright_payload::tree::{directory_of, normalise};

use super::headers;
use crate::gates::inspection::Inspection;
use crate::gates::unpacked::{Object, Unpacked};

/// One release with its description.
pub(super) struct Described {
    pub description: Description,
    pub shipped: ShippedHeaders,
    /// Why a library's debug info cannot be read, by SONAME.
    pub damage: BTreeMap<String, Diagnostic>,
    /// Whether the description has anything that is not stored yet.
    pub is_new: bool,
}

/// The results of reading the libraries of one release.
#[derive(Default)]
struct Libraries {
    corpora: BTreeMap<String, Corpus>,
    damage: BTreeMap<String, Diagnostic>,
}

/// Describes the baseline and the release, in that order.
pub(super) fn describe(inspection: &Inspection) -> Result<(Described, Described)> {
    let Inspection { old, new, request, .. } = *inspection;
    let stored = request.descriptions;
    let old_texts = headers::texts(old)?;
    let new_texts = headers::texts(new)?;
    let new_libraries = new.libraries();
    let is_baseline_needed =
        old.libraries().keys().any(|soname| new_libraries.contains_key(soname));

    let read_headers = || -> Result<_> {
        if !request.has_build_environment && (stored.old.is_none() || stored.new.is_none()) {
            return Ok(Default::default());
        }
        let old_headers = match &stored.old {
            Some(description) => description.headers.clone(),
            None if is_baseline_needed => headers::describe(inspection, old, &old_texts, None)?,
            None => Headers::default(),
        };
        let new_headers = match &stored.new {
            Some(description) => description.headers.clone(),
            None => headers::describe(inspection, new, &new_texts, Some(&old_headers))?,
        };
        Ok((old_headers, new_headers))
    };
    let (headers, libraries) = parallel::both(read_headers, || read_libraries(inspection));
    request.stop.check()?;
    let (old_headers, new_headers) = headers?;
    let [old_libraries, new_libraries] = libraries?;

    let combine = |stored: &Option<Description>, mut read: Libraries, headers, shipped| {
        let is_new =
            request.has_build_environment && (stored.is_none() || !read.corpora.is_empty());
        read.corpora.extend(stored.iter().flat_map(|stored| stored.libraries.clone()));
        let description = Description::new(read.corpora, headers);
        Described { description, shipped, damage: read.damage, is_new }
    };
    let mut old = combine(&stored.old, old_libraries, old_headers, old_texts);
    old.is_new &= is_baseline_needed;
    Ok((old, combine(&stored.new, new_libraries, new_headers, new_texts)))
}

/// Reads the libraries that the stored descriptions lack, for the baseline and for the release.
fn read_libraries(inspection: &Inspection) -> Result<[Libraries; 2]> {
    let Inspection { old, new, request, .. } = *inspection;
    let stored = request.descriptions;
    let new_libraries = new.libraries();
    let mut tasks = Vec::new();
    for (side, (release, stored)) in
        [(old, &stored.old), (new, &stored.new)].into_iter().enumerate()
    {
        for (soname, library) in release.libraries() {
            let is_stored =
                stored.as_ref().is_some_and(|stored| stored.libraries.contains_key(soname));
            if let Some(debug_file) = release.debug_file(library)
                && new_libraries.contains_key(soname)
                && !is_stored
            {
                tasks.push((side, release, library, debug_file));
            }
        }
    }

    let results = parallel::map(&tasks, 2, |(_, release, library, debug_file)| {
        Ok(read_corpus(inspection, release, library, debug_file))
    })?;
    let mut sides = <[Libraries; 2]>::default();
    for ((side, _, library, _), result) in tasks.into_iter().zip(results) {
        let soname = library.name().to_owned();
        match result {
            Ok(corpus) => {
                sides[side].corpora.insert(soname, corpus);
            }
            Err(error) => {
                sides[side].damage.insert(soname, Diagnostic::of(&error));
            }
        }
    }
    Ok(sides)
}

/// Reads the types of a library from its debug info.
fn read_corpus(
    inspection: &Inspection,
    release: &Unpacked,
    library: &Object,
    debug_file: &Path,
) -> Result<Corpus> {
    // Two libraries are read at the same time, and each may have two debug files.
    let memory_limit = memory::limit() / 4;
    let sections = Sections::read(&release.on_disk(debug_file), memory_limit)?;
    let read_shared = |name: &String| {
        let path = normalise(&directory_of(debug_file).join(name));
        ensure!(release.owner_of(&path).is_some(), "a part is in {name}, which no package has");
        Sections::read(&release.on_disk(&path), memory_limit)
    };
    let shared = sections.shared.as_ref().map(read_shared).transpose()?;
    read_library(&sections, shared.as_ref(), &library.elf, inspection.request.stop)
}

/// Whether two libraries are the same file.
pub(super) fn have_same_bytes(inspection: &Inspection, old: &Object, new: &Object) -> bool {
    old.elf.build_id == new.elf.build_id
        && fs::sha256(&inspection.old.on_disk(&old.path)).ok()
            == fs::sha256(&inspection.new.on_disk(&new.path)).ok()
}
