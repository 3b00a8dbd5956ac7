//! Observes the packages that a target's clients get from their distribution.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use debwright_deb::roots::Updates;
use debwright_deb::{PackageFile, PackageLists, Unresolved, system};
use debwright_job::gates;
use debwright_model::config::Target;
use debwright_model::{Architecture, Artifact, Dependency, PackageInfo};
use itertools::Itertools;
use jiff::Timestamp;

/// The version of each package, by its name.
pub(super) type Versions = BTreeMap<String, String>;

/// Where a target's clients get their other packages from.
pub(super) enum Distribution<'a> {
    /// The archive of one of `distributions`.
    Archive(Updates<'a>),
    /// The installed packages of the host or of a prebuilt root, which someone else upgrades.
    System(PathBuf),
}

impl Distribution<'_> {
    /// Returns a text that changes whenever any of the packages does.
    pub(super) fn fingerprint(&self) -> Result<String> {
        match self {
            Self::Archive(updates) => PackageLists::fingerprint(&updates.lists_directory()),
            Self::System(top) => Ok(system::last_change(top).unwrap_or_default().to_string()),
        }
    }

    /// Whether the packages that are known at present were already known at this time.
    pub(super) fn is_unchanged_since(&self, time: Timestamp) -> bool {
        let last_change = match self {
            Self::Archive(updates) => PackageLists::last_change(&updates.lists_directory()),
            Self::System(top) => system::last_change(top),
        };
        last_change.is_some_and(|last_change| last_change.as_second() <= time.as_second())
    }

    /// Returns the distribution's packages that take part in the checks of these package files.
    /// Returns `None` if the distribution cannot meet their dependencies.
    pub(super) fn versions(&self, target: &Target, files: &[Artifact]) -> Result<Option<Versions>> {
        let packages: Vec<_> = files
            .iter()
            .map(|file| PackageFile::open(&file.path).map(|file| file.info().clone()))
            .try_collect()?;
        let own_names: BTreeSet<_> = packages.iter().flat_map(PackageInfo::names).collect();
        let is_external = |dependency: &&Dependency| {
            dependency.alternatives().all(|relation| !own_names.contains(relation.name()))
        };
        let mut dependencies =
            packages.iter().flat_map(|package| &package.depends).filter(is_external);
        let has_module = packages.iter().any(gates::has_module);
        match self {
            Self::Archive(updates) => {
                let architecture = target.name.architecture().unwrap_or(Architecture::host());
                let kernels = if has_module {
                    gates::kernel_headers(&target.verify, updates.vendor(), architecture)
                } else {
                    Vec::new()
                };
                match updates.versions(&dependencies.join(", "), &kernels) {
                    Err(error) if error.is::<Unresolved>() => Ok(None),
                    versions => versions.map(Some),
                }
            }
            Self::System(top) => {
                let installed = system::installed(top);
                let relations = dependencies.flat_map(Dependency::alternatives);
                let mut wanted = relations.map(|relation| relation.name().to_owned()).collect_vec();
                if has_module {
                    let names = installed.iter().map(|package| &package.name);
                    wanted.extend(names.filter(|name| name.contains("-headers-")).cloned());
                }
                Ok(Some(with_dependencies(&installed, wanted)))
            }
        }
    }
}

/// Returns the installed packages with these names, and their direct and indirect dependencies.
fn with_dependencies(installed: &[PackageInfo], mut wanted: Vec<String>) -> Versions {
    let providers = installed
        .iter()
        .flat_map(|package| package.names().map(move |name| (name, package)))
        .into_group_map();
    let mut versions = Versions::new();
    while let Some(name) = wanted.pop() {
        for package in providers.get(name.as_str()).into_iter().flatten() {
            if versions.insert(package.name.clone(), package.version.to_string()).is_none() {
                wanted.extend(package.dependencies().map(|relation| relation.name().to_owned()));
            }
        }
    }
    versions
}
