//! The system that the packages are tested on, and the dependency graph of its packages.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use debwright_deb::{host_architecture, system};
use debwright_model::version::{Relation, Version};
use debwright_model::{Artifact, PackageInfo};
use debwright_sandbox::Settings;
use itertools::Itertools;

use super::unpacked::{Package, Unpacked};

/// The host or root that the packages are tested on.
pub(crate) struct System<'a> {
    pub directory: &'a Path,
    /// What messages call the system.
    pub name: &'static str,
    pub installed: Vec<PackageInfo>,
    /// The packages that a client would get through Depends, and that the system does not have.
    pub fetched: Vec<&'a Package>,
    is_managed: bool,
}

impl<'a> System<'a> {
    /// Reads the installed packages. Those with the name of one of `dependencies` are left out,
    /// because the pool replaces them.
    pub(crate) fn read(
        sandbox: &'a Settings,
        pool: &'a [Package],
        dependencies: &[Artifact],
    ) -> Self {
        let environment = &sandbox.environment;
        let directory = environment.build_root();
        let mut installed = match sandbox.target.foreign() {
            Some(target) => system::installed_for(directory, target),
            None => system::installed(directory),
        };
        installed.retain(|package| dependencies.iter().all(|other| other.name != package.name));
        let fetched = pool
            .iter()
            .filter(|package| installed.iter().all(|other| other.name != package.name()))
            .collect();
        Self {
            directory,
            name: environment.name(),
            installed,
            fetched,
            is_managed: environment.is_managed(),
        }
    }

    /// Describes the mismatch if the packages cannot be tested because of their architecture.
    pub(crate) fn architecture_mismatch(&self, release: &Unpacked) -> Option<String> {
        if self.is_managed {
            return None;
        }
        let of_release = release.architecture()?;
        let dpkg = self.installed.iter().find(|package| package.name == "dpkg");
        let of_system = dpkg.map_or(host_architecture(), |dpkg| dpkg.architecture.as_str());
        (of_release != of_system)
            .then(|| format!("the packages are for {of_release}, and {} is {of_system}", self.name))
    }

    /// Whether a client gets this file or directory through Depends.
    pub(crate) fn fetches(&self, path: &Path) -> bool {
        self.fetched
            .iter()
            .filter_map(|package| package.paths.range(path.to_owned()..).next())
            .any(|file| file.starts_with(path))
    }
}

/// Returns the candidates that depend on `package`.
pub(crate) fn dependants_among<'a>(
    candidates: &'a [PackageInfo],
    package: &'a PackageInfo,
) -> impl Iterator<Item = &'a PackageInfo> {
    let names: BTreeSet<_> = package.names().collect();
    candidates.iter().filter(move |candidate| {
        candidate.dependencies().any(|dependency| names.contains(dependency.name()))
    })
}

/// All packages that dependencies can be resolved against. A package is identified by its index.
pub(crate) struct Universe<'a> {
    /// The release's packages come first, so they have the same indexes as in the release.
    pub packages: Vec<&'a PackageInfo>,
    /// The packages that have or provide each name.
    providers: BTreeMap<String, Vec<Provider>>,
}

struct Provider {
    index: usize,
    /// The version in which the package provides the name.
    version: Option<Version>,
}

impl<'a> Universe<'a> {
    /// Combines the release with the system's installed and fetched packages.
    pub(crate) fn new(release: &'a Unpacked, system: &'a System) -> Self {
        let fetched = system.fetched.iter().map(|package| package.file.info());
        Self::of(release, system.installed.iter().chain(fetched))
    }

    /// Combines the release with other packages. The release replaces packages of the same name.
    pub(crate) fn of(
        release: &'a Unpacked,
        others: impl IntoIterator<Item = &'a PackageInfo>,
    ) -> Self {
        let others = others.into_iter().filter(|other| !release.has_package(&other.name));
        let packages: Vec<_> =
            release.packages.iter().map(|package| package.file.info()).chain(others).collect();

        let mut providers: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (index, package) in packages.iter().enumerate() {
            let mut add = |name: &str, version| {
                providers.entry(name.to_owned()).or_default().push(Provider { index, version });
            };
            add(&package.name, Some(package.version.clone()));
            for provided in &package.provides {
                add(provided.name(), provided.bound.clone().map(|(_, version)| version));
            }
        }
        Self { packages, providers }
    }

    fn providers_of(&self, name: &str) -> &[Provider] {
        self.providers.get(name).map_or(&[], Vec::as_slice)
    }

    /// Returns each dependency of a package, with the packages that meet it.
    pub(crate) fn dependencies(&self, index: usize) -> impl Iterator<Item = (&'a str, Vec<usize>)> {
        let meeting = |relation: Relation| -> Vec<usize> {
            self.providers_of(relation.name())
                .iter()
                .filter(|provider| relation.admits(provider.version.as_ref()))
                .map(|provider| provider.index)
                .collect()
        };
        self.packages[index].depends.iter().map(move |dependency| {
            (dependency.as_str(), dependency.alternatives().flat_map(meeting).collect())
        })
    }

    /// Returns all packages that are present once this package is installed.
    pub(crate) fn closure(&self, index: usize) -> BTreeSet<usize> {
        self.reachable(index, |next| {
            self.dependencies(next).flat_map(|(_, met_by)| met_by).collect()
        })
    }

    /// Returns the [`Self::closure`] without regard to version constraints. A client may get
    /// another version of a package than the system has.
    pub(crate) fn closure_in_any_version(&self, index: usize) -> BTreeSet<usize> {
        self.reachable(index, |next| {
            self.packages[next]
                .dependencies()
                .flat_map(|relation| self.providers_of(relation.name()))
                .map(|provider| provider.index)
                .collect()
        })
    }

    /// Returns the packages that can be reached from this package or from an essential package.
    fn reachable(&self, index: usize, successors: impl Fn(usize) -> Vec<usize>) -> BTreeSet<usize> {
        let essential = self.packages.iter().positions(|package| package.is_essential);
        let mut pending: Vec<usize> = essential.chain([index]).collect();
        let mut seen = BTreeSet::new();
        while let Some(next) = pending.pop() {
            if seen.insert(next) {
                pending.extend(successors(next));
            }
        }
        seen
    }

    /// Returns the names of the packages in [`Self::closure`].
    pub(crate) fn installed_with(&self, index: usize) -> BTreeSet<&'a str> {
        self.closure(index).into_iter().map(|other| self.packages[other].name.as_str()).collect()
    }
}
