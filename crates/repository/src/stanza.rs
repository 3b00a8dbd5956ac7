//! A package's entry in a `Packages` index.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use debwright_deb::format::{Deb, Paragraph};
use debwright_model::version::{Operator, Relation};

use crate::pool::Package;

/// What only the repository may say of a package.
const OURS: [&str; 7] = ["Filename", "Size", "MD5sum", "SHA1", "SHA256", "SHA512", "Status"];
const RELATIONS: [&str; 9] = [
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

/// The entry, without a final newline.
pub fn render(control: &Paragraph, package: &Package) -> String {
    let mut text = format!("Package: {}\n", package.name);
    for (name, value) in control.fields() {
        let skipped = OURS.iter().chain(&["Package"]).any(|own| own.eq_ignore_ascii_case(name));
        if !skipped && !value.is_empty() {
            let space = if value.starts_with('\n') { "" } else { " " };
            text.extend([name, ":", space, value, "\n"]);
        }
    }
    let Package { file, size, sha256, .. } = package;
    text + &format!("Filename: {file}\nSize: {size}\nSHA256: {sha256}")
}

/// The entries of indexes that we wrote, by pool file. Parsing them in full would be the largest
/// cost of a publish.
pub fn by_file(indexes: &[String]) -> HashMap<&str, &str> {
    let entries = indexes.iter().flat_map(|index| entries(index));
    entries
        .filter_map(|entry| Some((entry.rsplit('\n').nth(2)?.strip_prefix("Filename: ")?, entry)))
        .collect()
}

/// Of an index that we wrote. `str::split` takes several times as long.
pub fn entries(index: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let ends = memchr::memmem::find_iter(index.as_bytes(), "\n\n");
    ends.map(move |end| &index[std::mem::replace(&mut start, end + 2)..end])
}

/// One entry that apt cannot parse would make the whole channel useless to every client.
pub fn check(deb: &Deb) -> Result<()> {
    let architecture = deb.architecture.as_str();
    ensure!(
        !["any", "source"].contains(&architecture),
        "{architecture:?} is no architecture of a binary package"
    );
    if let Some(kind) = deb.control.get("Multi-Arch") {
        let same = kind == "same" && architecture != "all";
        ensure!(
            same || ["no", "foreign", "allowed"].contains(&kind),
            "Multi-Arch cannot be {kind:?} for the architecture {architecture}"
        );
    }
    for field in RELATIONS {
        let value = deb.control.get(field).filter(|value| !value.is_empty());
        let alternatives: &[char] = if field == "Provides" { &[','] } else { &[',', '|'] };
        for relation in
            value.iter().flat_map(|value| value.split(alternatives)).map(str::trim_ascii)
        {
            ensure!(
                is_relation(relation, field),
                "{field} holds {relation:?}, which apt cannot read"
            );
        }
    }
    Ok(())
}

fn is_relation(text: &str, field: &str) -> bool {
    Relation::parse(text).is_some_and(|relation| {
        field != "Provides" || matches!(relation.operator(), None | Some(Operator::Exactly))
    })
}
