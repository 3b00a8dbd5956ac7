//! `supersede`: taking the place of the distribution's packages of the same library, whatever they
//! are called.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_model::ArtifactKind;
use debwright_payload::layout::unaliased;
use debwright_payload::tree::{is_under_any, name_of};

use crate::baseline::Baseline;
use crate::distribution::Distribution;
use crate::lists::Listed;
use crate::package_file::PackageFile;

type Files = BTreeSet<PathBuf>;

impl Baseline {
    /// Returns whether there is any such package. One with a name of ours is simply upgraded.
    pub fn supersede(&mut self, distribution: &Distribution, ours: &[PackageFile]) -> Result<bool> {
        let theirs = likely_packages(distribution, ours)?;
        // Most libraries are in no distribution, and listing our files unpacks every package.
        if theirs.is_empty() {
            return Ok(false);
        }
        let mut own = Vec::new();
        for deb in ours.iter().filter(|deb| deb.kind != ArtifactKind::Debug) {
            own.push((deb, unaliased_files(deb.files(distribution.stop)?)));
        }
        let all_own = own.iter().flat_map(|(_, files)| files);
        let libraries =
            BTreeSet::from_iter(all_own.map(|it| name_of(it)).filter(|it| is_library(it)));
        // A program or a header of the same name alone may well be another project's.
        let has_library = |files: &Files| files.iter().any(|it| libraries.contains(name_of(it)));
        let sources =
            theirs.iter().filter(|(_, files)| has_library(files)).map(|(it, _)| &it.source);
        let sources = BTreeSet::from_iter(sources);

        let mut is_changed = false;
        for (package, files) in &theirs {
            if !sources.contains(&package.source) || ours.iter().any(|deb| deb.name == package.name)
            {
                continue;
            }
            let sharing = Vec::from_iter(own.iter().filter(|(_, own)| !own.is_disjoint(files)));
            let weight =
                |own: &Files| own.intersection(files).filter(|it| !is_document(it)).count();
            let heir = sharing.iter().filter(|it| weight(&it.1) > 0).max_by_key(|it| weight(&it.1));
            // Only one conflicts, or the others could not be installed beside the one that provides.
            if let Some((deb, _)) = heir {
                let epoch = package.version.epoch().max(deb.version.epoch());
                let epoch = epoch.map(|epoch| format!("{epoch}:")).unwrap_or_default();
                let upgrade = self.upgrades.entry(deb.name.clone()).or_default();
                upgrade.conflicts.insert(package.name.clone());
                upgrade.provides.insert(format!(
                    "{} (= {epoch}{})",
                    package.name,
                    deb.version.without_epoch()
                ));
            }
            for (deb, _) in sharing {
                self.upgrades
                    .entry(deb.name.clone())
                    .or_default()
                    .replaces
                    .insert(package.name.clone());
                is_changed = true;
            }
        }
        Ok(is_changed)
    }
}

/// With their files, whether they are installed or only on offer.
fn likely_packages(
    distribution: &Distribution,
    ours: &[PackageFile],
) -> Result<Vec<(Listed, Files)>> {
    let listed = distribution.likely(ours)?.into_iter().map(|it| (it.name.clone(), it));
    let listed = BTreeMap::from_iter(listed);
    if listed.is_empty() {
        return Ok(Vec::new());
    }
    let files = distribution.inventory(ours)?.files(|name| listed.contains_key(name))?;
    let with_listing = |(name, files)| (listed[&name].clone(), unaliased_files(files));
    Ok(files.into_iter().map(with_listing).collect())
}

fn unaliased_files(files: Files) -> Files {
    files.into_iter().map(|path| unaliased(&path)).collect()
}

fn is_library(name: &str) -> bool {
    name.starts_with("lib") && (name.ends_with(".so") || name.contains(".so."))
}

fn is_document(path: &Path) -> bool {
    is_under_any(path, &["doc", "man", "info"])
}
