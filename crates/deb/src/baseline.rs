//! What a release inherits from the previous release.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use debwright_payload::tree::normalise;
use flate2::read::MultiGzDecoder;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::abi_break::AbiBreak;
use crate::carry_over::Transitional;
use crate::docs;
use crate::draft::Draft;
use crate::read::Deb;
use crate::upgrade::{self, Upgrade};

const MAX_CHANGELOG: u64 = 16 << 20;

/// The facts about the previous release that shape the new packages.
///
/// A baseline is stored in plans, so the plan's version covers its format. A field that is missing
/// from a stored baseline is empty.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    /// The text of each package's symbols file.
    pub(super) symbols: Vec<String>,
    pub changelog: String,
    /// The upgrade declarations, by the name of the new package.
    pub(super) upgrades: BTreeMap<String, Upgrade>,
    /// The empty packages that upgrade the distribution's packages to the release's packages.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) transitional: Vec<Transitional>,
}

impl Baseline {
    pub(super) fn new(debs: &[PathBuf], drafts: &[Draft]) -> Result<Self> {
        let debs = Self::open(debs)?;
        let changelog = first_changelog(&debs)?;
        let upgrades = upgrade::plan(drafts, &debs)?;
        let symbols = debs
            .iter()
            .filter_map(|deb| deb.control_file("symbols"))
            .map(|text| String::from_utf8_lossy(text).into_owned())
            .collect();
        Ok(Self { symbols, changelog, upgrades, transitional: Vec::new() })
    }

    /// Returns the baseline for a project's own packaging, which inherits only the ABI breaks.
    pub fn of_abi_breaks(debs: &[PathBuf]) -> Result<Self> {
        let mut baseline = Self::default();
        for deb in Self::open(debs)? {
            let abi_break = AbiBreak::read(&deb.control);
            if !abi_break.is_empty() {
                baseline.declare_abi_break(&deb.name, &abi_break);
            }
        }
        Ok(baseline)
    }

    /// Adds this release's ABI break to the breaks that the package inherits.
    pub fn declare_abi_break(&mut self, package: &str, abi_break: &AbiBreak) {
        self.upgrades.entry(package.to_owned()).or_default().abi_break.merge(abi_break);
    }

    pub(super) fn abi_break(&self, package: &str) -> AbiBreak {
        self.upgrades.get(package).map(|upgrade| upgrade.abi_break.clone()).unwrap_or_default()
    }

    /// Returns the changelog of the newest of these packages.
    pub fn changelog_of(debs: &[PathBuf]) -> Result<String> {
        first_changelog(&Self::open(debs)?)
    }

    /// Opens the packages, and sorts them from newest to oldest and then by size.
    fn open(debs: &[PathBuf]) -> Result<Vec<Deb>> {
        let mut debs = debs.iter().map(|path| Deb::open(path)).collect::<Result<Vec<_>>>()?;
        // All packages of the newest release contain the same changelog, and the smallest package
        // is the quickest to unpack.
        debs.sort_by_cached_key(|deb| {
            let size = deb.path.metadata().map_or(0, |metadata| metadata.len());
            (Reverse(deb.version.clone()), size, deb.name.clone())
        });
        Ok(debs)
    }
}

fn first_changelog(debs: &[Deb]) -> Result<String> {
    for deb in debs.iter().filter(|deb| !deb.name.ends_with("-dbgsym")) {
        let text = changelog(deb)
            .with_context(|| format!("cannot read the changelog of {}", deb.path.display()))?;
        if !text.is_empty() {
            return Ok(text);
        }
    }
    Ok(String::new())
}

fn changelog(deb: &Deb) -> Result<String> {
    let changelog_path =
        Path::new("usr/share/doc").join(&deb.name).join(docs::changelog_name(&deb.version));
    let mut bytes = Vec::new();
    deb.walk(|entry| {
        if entry.header().entry_type().is_file() && normalise(&entry.path()?) == changelog_path {
            MultiGzDecoder::new(entry).take(MAX_CHANGELOG).read_to_end(&mut bytes)?;
        }
        Ok(())
    })?;
    let entries =
        docs::entries(&String::from_utf8_lossy(&bytes)).into_iter().take(docs::MAX_ENTRIES);
    Ok(entries.map(|(_, text)| text).join("\n"))
}
