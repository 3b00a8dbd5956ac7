//! How two releases' packages, exports and toolchains differ, target by target.

use std::collections::{BTreeMap, BTreeSet};

use debwright_model::{AbiChange, Contents, Exports, Packed, TargetName};
use debwright_payload::abi::exports::readable;
use serde::{Deserialize, Serialize};

/// For each library, of those added and of those removed.
const SYMBOLS: usize = 500;

#[derive(Default, Serialize, Deserialize)]
pub struct Differences {
    pub exports: Vec<Alike<LibraryChange>>,
    /// All that either release has.
    pub packages: Vec<PackageChange>,
    pub toolchain: Vec<Alike<ToolChange>>,
}

/// What has changed in the same way for several targets.
#[derive(Serialize, Deserialize)]
pub struct Alike<T> {
    #[serde(flatten)]
    pub change: T,
    /// Empty without `distributions`.
    pub targets: Vec<TargetName>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct LibraryChange {
    /// `None` on the side that has no such library.
    pub from: Option<String>,
    pub to: Option<String>,
    #[serde(flatten)]
    pub symbols: AbiChange,
}

#[derive(Serialize, Deserialize)]
pub struct PackageChange {
    pub target: TargetName,
    pub name: String,
    /// `None` on the side that has no such package.
    pub from_size: Option<u64>,
    pub to_size: Option<u64>,
    pub depends_added: Vec<String>,
    pub depends_removed: Vec<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct ToolChange {
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

impl Differences {
    pub fn between(from: &[Contents], to: &[Contents]) -> Self {
        let mut all = Self::default();
        if from.is_empty() || to.is_empty() {
            return all;
        }
        for (target, old, new) in paired(from, to, |it| it.target.clone()) {
            let [old_packages, new_packages] =
                [old, new].map(|side| side.map_or(&[][..], |it| &it.packages));
            let packages = paired(old_packages, new_packages, |it| it.name.clone());
            all.packages.extend(packages.map(|pair| PackageChange::new(&target, pair)));
            let (Some(old), Some(new)) = (old, new) else { continue };
            if let (Some(old), Some(new)) = (&old.exports, &new.exports) {
                libraries(old, new).into_iter().for_each(|it| add(&mut all.exports, it, &target));
            }
            if let (Some(old), Some(new)) = (&old.toolchain, &new.toolchain) {
                for name in BTreeSet::from_iter(old.keys().chain(new.keys())) {
                    let (from, to) = (old.get(name).cloned(), new.get(name).cloned());
                    if from != to {
                        add(
                            &mut all.toolchain,
                            ToolChange { name: name.clone(), from, to },
                            &target,
                        );
                    }
                }
            }
        }
        all
    }
}

/// Each key that either list has, with its item in the one and in the other.
fn paired<'a, T, K: Ord>(
    old: &'a [T],
    new: &'a [T],
    key: fn(&T) -> K,
) -> impl Iterator<Item = (K, Option<&'a T>, Option<&'a T>)> {
    let mut pairs = BTreeMap::<K, (Option<&T>, Option<&T>)>::new();
    old.iter().for_each(|item| pairs.entry(key(item)).or_default().0 = Some(item));
    new.iter().for_each(|item| pairs.entry(key(item)).or_default().1 = Some(item));
    pairs.into_iter().map(|(key, (old, new))| (key, old, new))
}

fn add<T: PartialEq>(list: &mut Vec<Alike<T>>, change: T, target: &TargetName) {
    let targets = Vec::from_iter(target.is_named().then(|| target.clone()));
    match list.iter_mut().find(|known| known.change == change) {
        Some(known) => known.targets.extend(targets),
        None => list.push(Alike { change, targets }),
    }
}

/// A library that has a new SONAME is compared with its forerunner.
fn libraries(old: &Exports, new: &Exports) -> Vec<LibraryChange> {
    let stem = |soname: &str| soname.split(".so").next().unwrap_or_default().to_owned();
    let mut gone = Vec::from_iter(old.keys().filter(|soname| !new.contains_key(*soname)));
    let mut pairs = Vec::new();
    for soname in new.keys() {
        let forerunner = match gone.iter().position(|it| stem(it) == stem(soname)) {
            _ if old.contains_key(soname) => Some(soname),
            place => place.map(|place| gone.remove(place)),
        };
        pairs.push((forerunner, Some(soname)));
    }
    pairs.extend(gone.into_iter().map(|soname| (Some(soname), None)));

    let none = BTreeSet::new();
    let compare = |(from, to): (Option<&String>, Option<&String>)| {
        let (old, new) = (from.map_or(&none, |it| &old[it]), to.map_or(&none, |it| &new[it]));
        let ((added, more_added), (removed, more_removed)) = (beyond(new, old), beyond(old, new));
        let soname = to.or(from)?.clone();
        let symbols = AbiChange { soname, added, removed, more_added, more_removed, changed: None };
        (from != to || old != new).then(|| LibraryChange {
            from: from.cloned(),
            to: to.cloned(),
            symbols,
        })
    };
    pairs.into_iter().filter_map(compare).collect()
}

/// The first of the symbols that `other` lacks, as people know them, and how many more there are.
fn beyond(symbols: &BTreeSet<String>, other: &BTreeSet<String>) -> (Vec<String>, usize) {
    let shown = |key: &String| match key.rsplit_once('@') {
        Some((name, "Base")) => readable(name),
        Some((name, version)) => format!("{}@{version}", readable(name)),
        None => key.clone(),
    };
    let mut missing = symbols.difference(other);
    // A constructor has several symbols under one name.
    let first = BTreeSet::from_iter(missing.by_ref().take(SYMBOLS).map(shown));
    (first.into_iter().collect(), missing.count())
}

impl LibraryChange {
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
        (name, old, new): (String, Option<&Packed>, Option<&Packed>),
    ) -> Self {
        let [before, after] = [old, new].map(|side| side.and_then(|it| it.depends.as_ref()));
        let beyond = |one: Option<&BTreeSet<String>>, other| {
            one.zip(other)
                .map_or(Vec::new(), |(one, other)| one.difference(other).cloned().collect())
        };
        Self {
            target: target.clone(),
            name,
            from_size: old.map(|it| it.size),
            to_size: new.map(|it| it.size),
            depends_added: beyond(after, before),
            depends_removed: beyond(before, after),
        }
    }

    /// Such as "+1.20 KiB", or "new".
    pub fn growth(&self) -> String {
        match (self.from_size, self.to_size) {
            (None, _) => "new".to_owned(),
            (_, None) => "gone".to_owned(),
            (Some(from), Some(to)) if from == to => "same size".to_owned(),
            (Some(from), Some(to)) => {
                let sign = if to > from { '+' } else { '−' };
                format!("{sign}{}", indicatif::HumanBytes(from.abs_diff(to)))
            }
        }
    }
}

impl<T> Alike<T> {
    /// Such as "debian12/amd64, debian12/arm64".
    pub fn places(&self) -> String {
        Vec::from_iter(self.targets.iter().map(ToString::to_string)).join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contents(target: &str, soname: &str, symbols: &[&str], cc: &str) -> Contents {
        let symbols = symbols.iter().map(|it| it.to_string()).collect();
        Contents {
            target: target.parse().unwrap(),
            packages: vec![Packed { name: soname.replace(".so.", ""), size: 1, depends: None }],
            exports: Some([(soname.to_owned(), symbols)].into()),
            toolchain: Some([("cc".to_owned(), cc.to_owned())].into()),
        }
    }

    #[test]
    fn targets_share_what_is_alike_and_a_new_soname_follows_the_old_one() {
        let targets = ["debian12/amd64", "debian12/arm64", "debian13/amd64"];
        let from = targets.map(|it| contents(it, "libk.so.1", &["old@K_1", "kept@Base"], "12"));
        let mut to =
            targets.map(|it| contents(it, "libk.so.2", &["_Z1fi@Base", "kept@Base"], "12"));
        to[2].toolchain = Some([("cc".to_owned(), "14".to_owned())].into());

        let found = Differences::between(&from[1..], &to);
        let [library] = &found.exports[..] else { panic!("{} entries", found.exports.len()) };
        assert_eq!(library.change.title(), "libk.so.1 → libk.so.2");
        assert_eq!(library.places(), "debian12/arm64, debian13/amd64");
        let AbiChange { added, removed, .. } = &library.change.symbols;
        assert_eq!((added, removed), (&vec!["f(int)".to_owned()], &vec!["old@K_1".to_owned()]));
        assert_eq!(Vec::from_iter(found.toolchain.iter().map(Alike::places)), ["debian13/amd64"]);
        let growth = Vec::from_iter(found.packages.iter().map(PackageChange::growth));
        assert_eq!(growth, ["new", "gone", "new", "gone", "new"]);
    }
}
