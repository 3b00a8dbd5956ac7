//! Implements `supersede`, with which a release replaces the distribution's packages of the same
//! library, whatever their names are.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_model::ArtifactKind;
use debwright_payload::layout::unaliased;
use debwright_payload::tree::{is_under_any, name_of};

use crate::baseline::Baseline;
use crate::distribution::Distribution;
use crate::lists::ListedPackage;
use crate::package_file::PackageFile;

type Files = BTreeSet<PathBuf>;

impl Baseline {
    /// Declares the relations that replace the distribution's packages, and returns whether there
    /// are any. A package whose name is also in the release is simply upgraded.
    pub fn supersede(
        &mut self,
        distribution: &Distribution,
        release: &[PackageFile],
    ) -> Result<bool> {
        let candidates = likely_packages(distribution, release)?;
        // Most libraries are not in any distribution, and listing the release's files requires
        // unpacking every package.
        if candidates.is_empty() {
            return Ok(false);
        }

        let mut release_files = Vec::new();
        for deb in release.iter().filter(|deb| deb.kind != ArtifactKind::Debug) {
            release_files.push((deb, unaliased_files(deb.files(distribution.stop)?)));
        }
        let libraries: BTreeSet<_> = release_files
            .iter()
            .flat_map(|(_, files)| files)
            .map(|path| name_of(path))
            .filter(|name| is_library(name))
            .collect();
        // Only a library counts. A program or a header of the same name may well belong to an
        // unrelated project.
        let has_library =
            |files: &Files| files.iter().any(|path| libraries.contains(name_of(path)));
        let sources: BTreeSet<_> = candidates
            .iter()
            .filter(|(_, files)| has_library(files))
            .map(|(package, _)| &package.source)
            .collect();

        let mut is_changed = false;
        for (package, files) in &candidates {
            if !sources.contains(&package.source)
                || release.iter().any(|deb| deb.name == package.name)
            {
                continue;
            }
            let sharing: Vec<_> =
                release_files.iter().filter(|(_, own)| !own.is_disjoint(files)).collect();
            // A few shared documents do not make a successor, but most of a package's files do.
            let shared_count = |own: &Files| {
                let shared: Vec<_> = own.intersection(files).collect();
                let has_most = shared.len() * 2 > files.len();
                shared.iter().filter(|path| has_most || !is_document(path)).count()
            };
            let successor = sharing
                .iter()
                .filter(|(_, own)| shared_count(own) > 0)
                .max_by_key(|(_, own)| shared_count(own));

            // Only the successor conflicts with the package. Otherwise the others could not be
            // installed together with the successor, which provides the package's name.
            if let Some((deb, _)) = successor {
                let version = deb.version.with_epoch_of_at_least(package.version.epoch());
                let upgrade = self.upgrades.entry(deb.name.clone()).or_default();
                upgrade.conflicts.insert(package.name.clone());
                upgrade.provides.insert(format!("{} (= {version})", package.name));
            }
            for (deb, _) in sharing {
                let upgrade = self.upgrades.entry(deb.name.clone()).or_default();
                upgrade.replaces.insert(package.name.clone());
                is_changed = true;
            }
        }
        Ok(is_changed)
    }
}

/// Returns the distribution's likely packages with their files, whether or not they are installed.
fn likely_packages(
    distribution: &Distribution,
    release: &[PackageFile],
) -> Result<Vec<(ListedPackage, Files)>> {
    let listed: BTreeMap<_, _> = distribution
        .likely(release)?
        .into_iter()
        .map(|package| (package.name.clone(), package))
        .collect();
    if listed.is_empty() {
        return Ok(Vec::new());
    }
    let files = distribution.inventory(release)?.files(|name| listed.contains_key(name))?;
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
