//! The relations that make apt upgrade a library and its dependants together after an ABI break.
//!
//! The library breaks its dependants' old packages, and their new packages refuse the old library.
//! A client may skip releases, so each later release of the library repeats both facts.

use debwright_model::version::{Operator, Relation, Version};
use serde::{Deserialize, Serialize};

use crate::draft::Draft;
use crate::paragraph::{ABI_BREAKS, ABI_SINCE, Paragraph};
use crate::unpacked_dependencies::UnpackedDependencies;

/// What one library package declares. It is stored in plans.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct AbiBreak {
    /// The first version with today's types. `None` if only exports were removed.
    pub since: Option<Version>,
    /// Entries for Breaks, each with an upper bound.
    pub breaks: Vec<String>,
}

impl AbiBreak {
    pub fn read(control: &Paragraph) -> Self {
        Self {
            since: control.get(ABI_SINCE).and_then(|version| version.parse().ok()),
            breaks: control.entries(&[ABI_BREAKS]).map(String::from).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Keeps the widest bound for each package.
    pub fn merge(&mut self, other: &Self) {
        self.since = self.since.take().max(other.since.clone());
        let entries = self.breaks.iter().chain(&other.breaks);
        let mut relations: Vec<_> = entries.map(|entry| Relation::lenient(entry)).collect();
        relations.sort_by_cached_key(|relation| {
            let reach = relation.bound.clone().map(|(operator, version)| (version, operator));
            (relation.package.clone(), std::cmp::Reverse(reach))
        });
        relations.dedup_by(|narrower, widest| narrower.package == widest.package);
        self.breaks = relations.iter().map(Relation::to_string).collect();
    }
}

/// Keeps compiled code away from versions of a dependency whose types differ from those that it
/// was compiled with. It may use those types through another library, so it need not link this one.
pub fn exclude_older_dependencies(draft: &mut Draft, needs: &UnpackedDependencies) {
    if draft.tree.elves().next().is_none() {
        return;
    }
    for package in needs.packages() {
        let Some(since) = AbiBreak::read(&package.deb.control).since else { continue };
        let relation = |operator| Relation {
            package: package.name.clone(),
            bound: Some((operator, since.clone())),
        };
        let required = relation(Operator::AtLeast);
        if !draft.depends.iter().any(|entry| Relation::lenient(entry).implies(&required)) {
            draft.breaks.push(relation(Operator::Below).to_string());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_keeps_the_widest_bound_of_each_package() {
        let of = |breaks: &[&str]| AbiBreak {
            since: None,
            breaks: breaks.iter().map(ToString::to_string).collect(),
        };
        let mut merged = of(&["a (<= 2)", "b (<= 2)", "c (<< 1)"]);
        merged.merge(&of(&["a (<< 2)", "b (<< 10)", "d (<= 1)"]));
        assert_eq!(merged, of(&["a (<= 2)", "b (<< 10)", "c (<< 1)", "d (<= 1)"]));
    }
}
