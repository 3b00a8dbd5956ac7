//! Compares the packages, exported symbols and toolchains of two releases, target by target.

use std::collections::{BTreeMap, BTreeSet};

use debwright_model::{AbiChange, Contents, Exports, PackageSummary, TargetName};
use debwright_payload::abi::exports::demangle;
use indicatif::HumanBytes;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// The most added symbols, and the most removed symbols, to list for each library.
const MAX_SYMBOLS: usize = 500;

/// How the build results of two releases differ.
#[derive(Default, Serialize, Deserialize)]
pub struct Differences {
    pub exports: Vec<SharedChange<LibraryChange>>,
    /// Every package of either release, even if it has not changed.
    pub packages: Vec<PackageChange>,
    pub toolchain: Vec<SharedChange<ToolChange>>,
}

/// A change, with all the targets in which it is the same.
#[derive(Serialize, Deserialize)]
pub struct SharedChange<T> {
    #[serde(flatten)]
    pub change: T,
    /// The list is empty for a project without `distributions`.
    pub targets: Vec<TargetName>,
}

/// How a library's SONAME or exported symbols have changed.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct LibraryChange {
    /// The old SONAME, or `None` if the library is new.
    pub from: Option<String>,
    /// The new SONAME, or `None` if the library is gone.
    pub to: Option<String>,
    #[serde(flatten)]
    pub symbols: AbiChange,
}

/// How a package's size and Depends have changed.
#[derive(Serialize, Deserialize)]
pub struct PackageChange {
    pub target: TargetName,
    pub name: String,
    /// The old size, or `None` if the package is new.
    pub from_size: Option<u64>,
    /// The new size, or `None` if the package is gone.
    pub to_size: Option<u64>,
    pub depends_added: Vec<String>,
    pub depends_removed: Vec<String>,
}

/// How the version of a build tool, or of a package on the build system, has changed.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct ToolChange {
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

impl Differences {
    /// Compares the contents of two releases. The result is empty if either side is unknown.
    pub fn between(from: &[Contents], to: &[Contents]) -> Self {
        let mut differences = Self::default();
        if from.is_empty() || to.is_empty() {
            return differences;
        }
        for (target, old, new) in paired(from, to, |contents| contents.target.clone()) {
            let old_packages = old.map_or(&[][..], |contents| &contents.packages);
            let new_packages = new.map_or(&[][..], |contents| &contents.packages);
            for (name, old, new) in
                paired(old_packages, new_packages, |package| package.name.clone())
            {
                differences.packages.push(PackageChange::new(&target, name, old, new));
            }

            let (Some(old), Some(new)) = (old, new) else { continue };
            if let (Some(old), Some(new)) = (&old.exports, &new.exports) {
                for change in library_changes(old, new) {
                    add_for_target(&mut differences.exports, change, &target);
                }
            }
            if let (Some(old), Some(new)) = (&old.toolchain, &new.toolchain) {
                let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
                for name in names {
                    let from = old.get(name).cloned();
                    let to = new.get(name).cloned();
                    if from != to {
                        let change = ToolChange { name: name.clone(), from, to };
                        add_for_target(&mut differences.toolchain, change, &target);
                    }
                }
            }
        }
        differences
    }
}

/// Joins two lists by key. Yields each key in order, with its old item and its new item.
fn paired<'a, T, K: Ord>(
    old: &'a [T],
    new: &'a [T],
    key: fn(&T) -> K,
) -> impl Iterator<Item = (K, Option<&'a T>, Option<&'a T>)> {
    let mut pairs = BTreeMap::<K, (Option<&T>, Option<&T>)>::new();
    for item in old {
        pairs.entry(key(item)).or_default().0 = Some(item);
    }
    for item in new {
        pairs.entry(key(item)).or_default().1 = Some(item);
    }
    pairs.into_iter().map(|(key, (old, new))| (key, old, new))
}

/// Adds a change to the list. If an equal change is already there, adds the target to that one.
fn add_for_target<T: PartialEq>(list: &mut Vec<SharedChange<T>>, change: T, target: &TargetName) {
    let targets = if target.is_named() { vec![target.clone()] } else { Vec::new() };
    match list.iter_mut().find(|known| known.change == change) {
        Some(known) => known.targets.extend(targets),
        None => list.push(SharedChange { change, targets }),
    }
}

/// Lists the libraries that differ. A library with a new SONAME is compared with its predecessor.
fn library_changes(old: &Exports, new: &Exports) -> Vec<LibraryChange> {
    let stem = |soname: &str| soname.split(".so").next().unwrap_or_default().to_owned();
    let mut gone: Vec<_> = old.keys().filter(|soname| !new.contains_key(*soname)).collect();
    let mut pairs = Vec::new();
    for soname in new.keys() {
        let predecessor = if old.contains_key(soname) {
            Some(soname)
        } else {
            let index = gone.iter().position(|old_soname| stem(old_soname) == stem(soname));
            index.map(|index| gone.remove(index))
        };
        pairs.push((predecessor, Some(soname)));
    }
    pairs.extend(gone.into_iter().map(|soname| (Some(soname), None)));

    let no_symbols = BTreeSet::new();
    let compare = |(from, to): (Option<&String>, Option<&String>)| {
        let old_symbols = from.map_or(&no_symbols, |soname| &old[soname]);
        let new_symbols = to.map_or(&no_symbols, |soname| &new[soname]);
        if from == to && old_symbols == new_symbols {
            return None;
        }
        let (added, more_added) = symbols_missing_from(old_symbols, new_symbols);
        let (removed, more_removed) = symbols_missing_from(new_symbols, old_symbols);
        let soname = to.or(from)?.clone();
        let symbols = AbiChange { soname, added, removed, more_added, more_removed, changed: None };
        Some(LibraryChange { from: from.cloned(), to: to.cloned(), symbols })
    };
    pairs.into_iter().filter_map(compare).collect()
}

/// Returns the demangled names of the first `symbols` that `other` lacks, and the number of further
/// ones.
fn symbols_missing_from(
    other: &BTreeSet<String>,
    symbols: &BTreeSet<String>,
) -> (Vec<String>, usize) {
    let display_name = |key: &String| match key.rsplit_once('@') {
        Some((name, "Base")) => demangle(name),
        Some((name, version)) => format!("{}@{version}", demangle(name)),
        None => key.clone(),
    };
    let mut missing = symbols.difference(other);
    // The set removes duplicates, because a constructor has several symbols with the same name.
    let names: BTreeSet<_> = missing.by_ref().take(MAX_SYMBOLS).map(display_name).collect();
    (names.into_iter().collect(), missing.count())
}

impl LibraryChange {
    /// The SONAME, with a note if it has changed or if the library is new or gone.
    pub fn title(&self) -> String {
        match (&self.from, &self.to) {
            (Some(from), Some(to)) if from != to => format!("{from} → {to}"),
            (None, _) => format!("{} (new)", self.symbols.soname),
            (_, None) => format!("{} (gone)", self.symbols.soname),
            _ => self.symbols.soname.clone(),
        }
    }
}

impl PackageChange {
    fn new(
        target: &TargetName,
        name: String,
        old: Option<&PackageSummary>,
        new: Option<&PackageSummary>,
    ) -> Self {
        let old_depends = old.and_then(|package| package.depends.as_ref());
        let new_depends = new.and_then(|package| package.depends.as_ref());
        let (depends_added, depends_removed) = match (old_depends, new_depends) {
            (Some(old), Some(new)) => {
                (new.difference(old).cloned().collect(), old.difference(new).cloned().collect())
            }
            _ => (Vec::new(), Vec::new()),
        };
        Self {
            target: target.clone(),
            name,
            from_size: old.map(|package| package.size),
            to_size: new.map(|package| package.size),
            depends_added,
            depends_removed,
        }
    }

    /// Describes the change in size, such as "+1.20 KiB" or "new".
    pub fn growth(&self) -> String {
        match (self.from_size, self.to_size) {
            (None, _) => "new".to_owned(),
            (_, None) => "gone".to_owned(),
            (Some(from), Some(to)) if from == to => "same size".to_owned(),
            (Some(from), Some(to)) => {
                let sign = if to > from { '+' } else { '−' };
                format!("{sign}{}", HumanBytes(from.abs_diff(to)))
            }
        }
    }
}

impl<T> SharedChange<T> {
    /// Lists the targets, such as "debian12/amd64, debian12/arm64".
    pub fn target_names(&self) -> String {
        self.targets.iter().join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contents(target: &str, soname: &str, symbols: &[&str], cc: &str) -> Contents {
        let symbols = symbols.iter().map(ToString::to_string).collect();
        Contents {
            target: target.parse().unwrap(),
            packages: vec![PackageSummary {
                name: soname.replace(".so.", ""),
                size: 1,
                depends: None,
            }],
            exports: Some([(soname.to_owned(), symbols)].into()),
            toolchain: Some([("cc".to_owned(), cc.to_owned())].into()),
        }
    }

    #[test]
    fn equal_changes_are_merged_and_a_new_soname_is_compared_with_the_old_one() {
        let targets = ["debian12/amd64", "debian12/arm64", "debian13/amd64"];
        let from =
            targets.map(|target| contents(target, "libk.so.1", &["old@K_1", "kept@Base"], "12"));
        let mut to =
            targets.map(|target| contents(target, "libk.so.2", &["_Z1fi@Base", "kept@Base"], "12"));
        to[2].toolchain = Some([("cc".to_owned(), "14".to_owned())].into());

        let found = Differences::between(&from[1..], &to);
        let [library] = &found.exports[..] else { panic!("{} entries", found.exports.len()) };
        assert_eq!(library.change.title(), "libk.so.1 → libk.so.2");
        assert_eq!(library.target_names(), "debian12/arm64, debian13/amd64");
        let AbiChange { added, removed, .. } = &library.change.symbols;
        assert_eq!(added, &["f(int)"]);
        assert_eq!(removed, &["old@K_1"]);
        assert_eq!(
            found.toolchain.iter().map(SharedChange::target_names).collect_vec(),
            ["debian13/amd64"]
        );
        let growth = found.packages.iter().map(PackageChange::growth).collect_vec();
        assert_eq!(growth, ["new", "gone", "new", "gone", "new"]);
    }
}
