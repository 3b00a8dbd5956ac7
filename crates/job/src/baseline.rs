//! Which packages a release follows: those that the channel's clients have, whichever project
//! made them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use debwright_deb::Identity;
use debwright_model::version::Version;
use debwright_model::{Artifact, ProjectName};
use debwright_repository::Offer;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Predecessors {
    /// Of the newest among them.
    pub version: Option<Version>,
    /// The newest release first.
    pub packages: Vec<Artifact>,
}

/// What packages take over from their predecessors. Plans keep it, since those may be pruned.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Inheritance {
    pub version: Option<Version>,
    pub packaging: debwright_deb::Baseline,
}

impl Predecessors {
    /// The releases that last shipped each of our SONAMEs and package names, and the project's own
    /// newest, which shows what is no longer built.
    pub fn find(offers: &[Offer], project: &ProjectName, ours: &Identity) -> Result<Self> {
        let mut offers = Vec::from_iter(offers);
        offers.sort_by(|a, b| b.release.version.cmp(&a.release.version));
        let fits = |package: &&Artifact| {
            package.architecture == "all"
                || ours.architecture.as_ref().is_none_or(|it| *it == package.architecture)
        };
        // A client that upgrades has the newest package of each name.
        let (mut names, mut newest) = (BTreeSet::new(), Vec::new());
        for (index, offer) in offers.iter().enumerate() {
            let packages = offer.release.packages.iter().filter(fits);
            newest.extend(packages.filter(|it| names.insert(&it.name)).map(|it| (index, it)));
        }
        // Where two packages have one SONAME, as variants do, the one of our name is what we replace.
        newest.sort_by_key(|(_, package)| !ours.names.contains(&package.name));

        let mut chosen =
            BTreeSet::from_iter(offers.iter().position(|offer| offer.project == *project));
        let mut unmatched = ours.sonames.clone();
        for (index, package) in newest {
            let has_our_name = ours.names.contains(&package.name);
            let before = unmatched.len();
            if before > 0 {
                let theirs = Identity::of([package])?;
                unmatched.retain(|soname| !theirs.sonames.contains(soname));
            }
            if has_our_name || unmatched.len() < before {
                chosen.insert(index);
            }
        }
        let releases = chosen.iter().map(|index| &offers[*index].release);
        let mut names = BTreeSet::new();
        let packages = releases.clone().flat_map(|release| &release.packages).filter(fits);
        Ok(Self {
            version: releases.map(|release| release.version.clone()).next(),
            packages: packages.filter(|it| names.insert(&it.name)).cloned().collect(),
        })
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.packages.iter().map(|package| package.path.clone()).collect()
    }

    pub fn inheritance(self, packing: &debwright_deb::Packing) -> Result<Inheritance> {
        Ok(Inheritance { packaging: packing.baseline(&self.files())?, version: self.version })
    }
}
