//! Renders, finds and validates a package's entry in a `Packages` index.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use debwright_deb::format::{Deb, Paragraph};
use debwright_model::version::{Operator, Relation};

use crate::pool::Package;

/// The fields that are never copied from a package's control file, because only the repository may
/// set them.
const RESERVED_FIELDS: [&str; 7] =
    ["Filename", "Size", "MD5sum", "SHA1", "SHA256", "SHA512", "Status"];
const RELATION_FIELDS: [&str; 9] = [
    "Depends",
    "Pre-Depends",
    "Recommends",
    "Suggests",
    "Enhances",
    "Conflicts",
    "Breaks",
    "Replaces",
    "Provides",
];

/// Renders a package's entry, without a trailing newline.
pub(crate) fn render(control: &Paragraph, package: &Package) -> String {
    let mut text = format!("Package: {}\n", package.name);
    for (name, value) in control.fields() {
        let is_reserved = RESERVED_FIELDS
            .iter()
            .chain(&["Package"])
            .any(|field| field.eq_ignore_ascii_case(name));
        if !is_reserved && !value.is_empty() {
            let space = if value.starts_with('\n') { "" } else { " " };
            text.extend([name, ":", space, value, "\n"]);
        }
    }
    let Package { file, size, sha256, .. } = package;
    text + &format!("Filename: {file}\nSize: {size}\nSHA256: {sha256}")
}

/// Maps each pool file to its entry. The indexes must have been written by [`render`], which puts
/// `Filename` on the third line from the end. Parsing them in full would be the largest cost of a
/// publication.
pub(crate) fn by_file(indexes: &[String]) -> HashMap<&str, &str> {
    let entries = indexes.iter().flat_map(|index| entries(index));
    entries
        .filter_map(|entry| Some((entry.rsplit('\n').nth(2)?.strip_prefix("Filename: ")?, entry)))
        .collect()
}

/// Splits an index that debwright wrote into its entries. `str::split` takes several times as long.
pub(crate) fn entries(index: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let ends = memchr::memmem::find_iter(index.as_bytes(), "\n\n");
    ends.map(move |end| &index[std::mem::replace(&mut start, end + 2)..end])
}

/// Fails if apt could not parse the package's entry. A single such entry would make the whole
/// channel unusable for every client.
pub(crate) fn check(deb: &Deb) -> Result<()> {
    let architecture = deb.architecture.as_str();
    ensure!(
        !["any", "source"].contains(&architecture),
        "{architecture:?} is not a valid architecture for a binary package"
    );
    if let Some(kind) = deb.control.get("Multi-Arch") {
        let is_valid_same = kind == "same" && architecture != "all";
        ensure!(
            is_valid_same || ["no", "foreign", "allowed"].contains(&kind),
            "Multi-Arch cannot be {kind:?} for the architecture {architecture}"
        );
    }
    for field in RELATION_FIELDS {
        let Some(value) = deb.control.get(field).filter(|value| !value.is_empty()) else {
            continue;
        };
        let separators: &[char] = if field == "Provides" { &[','] } else { &[',', '|'] };
        for relation in value.split(separators).map(str::trim_ascii) {
            ensure!(
                is_valid_relation(relation, field),
                "the {field} field contains {relation:?}, which apt cannot read"
            );
        }
    }
    Ok(())
}

fn is_valid_relation(text: &str, field: &str) -> bool {
    Relation::parse(text).is_some_and(|relation| {
        field != "Provides" || matches!(relation.operator(), None | Some(Operator::Exactly))
    })
}
