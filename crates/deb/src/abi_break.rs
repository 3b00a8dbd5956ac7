//! The relations that make apt upgrade a library and its dependants together after an ABI break.
//!
//! The library declares Breaks on its dependants' old packages, and their new packages declare
//! Breaks on the old library. A client may skip releases, so each later release of the library
//! repeats both facts.

use std::cmp::Reverse;

use debwright_model::version::{Operator, Relation, Version};
use serde::{Deserialize, Serialize};

use crate::draft::Draft;
use crate::paragraph::{ABI_BREAKS, ABI_SINCE, Paragraph};
use crate::unpacked_dependencies::UnpackedDependencies;

/// What a library package declares about its ABI breaks. It is stored in plans.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct AbiBreak {
    /// The first version with the current type layout. `None` if only exports were removed.
    pub since: Option<Version>,
    /// Entries for Breaks, each with an upper bound.
    pub breaks: Vec<String>,
}

impl AbiBreak {
    /// Reads the declaration from a package's control fields.
    pub fn read(control: &Paragraph) -> Self {
        Self {
            since: control.get(ABI_SINCE).and_then(|version| version.parse().ok()),
            breaks: control.entries(&[ABI_BREAKS]).map(String::from).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds the entries of `other`, and keeps the widest bound for each package.
    pub fn merge(&mut self, other: &Self) {
        self.since = self.since.take().max(other.since.clone());
        let entries = self.breaks.iter().chain(&other.breaks);
        let mut relations: Vec<_> = entries.map(|entry| Relation::lenient(entry)).collect();
        relations.sort_by_cached_key(|relation| {
            let bound = relation.bound.clone().map(|(operator, version)| (version, operator));
            (relation.package.clone(), Reverse(bound))
        });
        relations.dedup_by(|narrower, widest| narrower.package == widest.package);
        self.breaks = relations.iter().map(Relation::to_string).collect();
    }
}

/// Adds Breaks on the versions of a dependency whose types differ from those that the draft's code
/// was compiled with.
///
/// The code may use those types through another library, so this applies even if the code does not
/// link the dependency.
pub(crate) fn exclude_older_dependencies(draft: &mut Draft, dependencies: &UnpackedDependencies) {
    if draft.tree.elf_files().next().is_some() {
        draft.breaks.extend(older_dependencies(&draft.depends, dependencies));
    }
}

/// Returns the entries for such Breaks, unless `depends` already excludes those versions.
pub(crate) fn older_dependencies(
    depends: &[String],
    dependencies: &UnpackedDependencies,
) -> Vec<String> {
    let mut breaks = Vec::new();
    for package in dependencies.packages() {
        let Some(since) = AbiBreak::read(&package.deb.control).since else { continue };
        let relation = |operator| Relation {
            package: package.name.clone(),
            bound: Some((operator, since.clone())),
        };
        let required = relation(Operator::AtLeast);
        if !depends.iter().any(|entry| Relation::lenient(entry).implies(&required)) {
            breaks.push(relation(Operator::Below).to_string());
        }
    }
    breaks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_keeps_the_widest_bound_of_each_package() {
        let with_breaks = |breaks: &[&str]| AbiBreak {
            since: None,
            breaks: breaks.iter().map(ToString::to_string).collect(),
        };
        let mut merged = with_breaks(&["a (<= 2)", "b (<= 2)", "c (<< 1)"]);
        merged.merge(&with_breaks(&["a (<< 2)", "b (<< 10)", "d (<= 1)"]));
        assert_eq!(merged, with_breaks(&["a (<= 2)", "b (<< 10)", "c (<< 1)", "d (<= 1)"]));
    }
}
