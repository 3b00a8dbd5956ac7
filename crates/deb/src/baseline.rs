//! What a release takes over from the one before it.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use debwright_payload::tree::normalise;
use serde::{Deserialize, Serialize};

use crate::abi_break::AbiBreak;
use crate::docs;
use crate::draft::Draft;
use crate::read::Deb;
use crate::upgrade::{self, Upgrade};

const MAX_CHANGELOG: u64 = 16 << 20;

/// Stored in plans, whose version covers it. A field that a stored one lacks is empty.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    /// The text of each package's symbols file.
    pub(super) symbols: Vec<String>,
    pub changelog: String,
    /// By the name of the new package.
    pub(super) upgrades: BTreeMap<String, Upgrade>,
}

impl Baseline {
    pub(super) fn new(debs: &[PathBuf], drafts: &[Draft]) -> Result<Self> {
        let debs = Self::open(debs)?;
        let changelog = first_changelog(&debs)?;
        let mut baseline =
            Self { upgrades: upgrade::plan(drafts, &debs)?, changelog, ..Self::default() };
        let symbols = debs.iter().filter_map(|deb| deb.control_file("symbols"));
        baseline.symbols.extend(symbols.map(|text| String::from_utf8_lossy(text).into_owned()));
        Ok(baseline)
    }

    /// Adds this release's break to those that the package inherits.
    pub fn declare_abi_break(&mut self, package: &str, abi_break: &AbiBreak) {
        self.upgrades.entry(package.to_owned()).or_default().abi_break.merge(abi_break);
    }

    pub(super) fn abi_break(&self, package: &str) -> AbiBreak {
        self.upgrades.get(package).map(|upgrade| upgrade.abi_break.clone()).unwrap_or_default()
    }

    /// What the newest of these packages tell of earlier releases.
    pub fn changelog_of(debs: &[PathBuf]) -> Result<String> {
        first_changelog(&Self::open(debs)?)
    }

    fn open(debs: &[PathBuf]) -> Result<Vec<Deb>> {
        let mut debs = debs.iter().map(|path| Deb::open(path)).collect::<Result<Vec<_>>>()?;
        // Those of the newest release hold the same changelog, and the smallest is the quickest to unpack.
        debs.sort_by_cached_key(|deb| {
            (
                std::cmp::Reverse(deb.version.clone()),
                deb.path.metadata().map_or(0, |m| m.len()),
                deb.name.clone(),
            )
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
    let wanted =
        Path::new("usr/share/doc").join(&deb.name).join(docs::changelog_name(&deb.version));
    let mut bytes = Vec::new();
    deb.walk(|entry| {
        if entry.header().entry_type().is_file() && normalise(&entry.path()?) == wanted {
            flate2::read::MultiGzDecoder::new(entry).take(MAX_CHANGELOG).read_to_end(&mut bytes)?;
        }
        Ok(())
    })?;
    let entries =
        docs::entries(&String::from_utf8_lossy(&bytes)).into_iter().take(docs::MAX_ENTRIES);
    Ok(entries.map(|(_, text)| text).collect::<Vec<_>>().join("\n"))
}
