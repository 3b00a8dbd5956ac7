//! The system that the packages are tried on, and what is sure to be there with each of them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use debwright_deb::system;
use debwright_model::version::{Relation, Version};
use debwright_model::{Artifact, PackageInfo};

use super::unpacked::{Package, Unpacked};

pub struct System<'a> {
    pub directory: &'a Path,
    /// What messages call it.
    pub name: &'static str,
    pub installed: Vec<PackageInfo>,
    /// What a client would get through Depends, and the system does not have.
    pub fetched: Vec<&'a Package>,
    is_named: bool,
}

impl<'a> System<'a> {
    pub fn read(
        sandbox: &'a debwright_sandbox::Settings,
        pool: &'a [Package],
        needs: &[Artifact],
    ) -> Self {
        let (directory, is_named) =
            (sandbox.environment.build_root(), sandbox.environment.is_managed());
        let mut installed = match sandbox.target.foreign() {
            Some(target) => system::installed_for(directory, target),
            None => system::installed(directory),
        };
        installed.retain(|it| needs.iter().all(|needed| needed.name != it.name.as_str()));
        let is_new =
            |it: &&Package| !installed.iter().any(|other| other.name.as_str() == it.deb.name);
        let fetched = pool.iter().filter(is_new).collect();
        let name = sandbox.environment.name();
        Self { directory, name, installed, fetched, is_named }
    }

    /// Why the packages cannot be tried here.
    pub fn foreign(&self, release: &Unpacked) -> Option<String> {
        if self.is_named {
            return None;
        }
        let dpkg = self.installed.iter().find(|package| package.name.as_str() == "dpkg");
        let theirs = dpkg.map(|dpkg| dpkg.architecture.as_str());
        let (ours, theirs) =
            (release.architecture()?, theirs.unwrap_or(debwright_deb::host_architecture()));
        (ours != theirs)
            .then(|| format!("the packages are for {ours}, and {} is {theirs}", self.name))
    }

    /// Whether a client gets this file or directory through Depends.
    pub fn fetches(&self, path: &Path) -> bool {
        let first = |it: &&'a Package| it.files.range(path.to_owned()..).next();
        self.fetched.iter().filter_map(first).any(|file| file.starts_with(path))
    }

    /// The installed packages that depend on this one.
    pub fn users_of<'b>(&'b self, used: &'b PackageInfo) -> impl Iterator<Item = &'b PackageInfo> {
        users_among(&self.installed, used)
    }
}

pub fn users_among<'a>(
    all: &'a [PackageInfo],
    used: &'a PackageInfo,
) -> impl Iterator<Item = &'a PackageInfo> {
    let names = BTreeSet::from_iter(used.names());
    all.iter().filter(move |user| user.dependencies().any(|it| names.contains(it.name())))
}

/// A release's packages, in their order, and then the system's others.
pub struct Universe<'a> {
    pub packages: Vec<&'a PackageInfo>,
    /// Each name that a package has or provides, with that package and the name's version.
    offers: BTreeMap<String, Vec<(usize, Option<Version>)>>,
}

impl<'a> Universe<'a> {
    pub fn new(release: &'a Unpacked, system: &'a System) -> Self {
        let fetched = system.fetched.iter().map(|package| package.deb.info());
        Self::of(release, system.installed.iter().chain(fetched))
    }

    pub fn of(release: &'a Unpacked, others: impl IntoIterator<Item = &'a PackageInfo>) -> Self {
        let ours = release.packages.iter().map(|package| package.deb.info());
        let others = others.into_iter().filter(|other| !release.has_package(other.name.as_str()));
        let packages: Vec<_> = ours.chain(others).collect();
        let mut offers: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (index, package) in packages.iter().enumerate() {
            offers
                .entry(package.name.as_str().to_owned())
                .or_default()
                .push((index, Some(package.version.clone())));
            for provided in &package.provides {
                let known = offers.entry(provided.name().to_owned()).or_default();
                known.push((index, provided.bound.clone().map(|(_, version)| version)));
            }
        }
        Self { packages, offers }
    }

    /// Each dependency of a package, and the packages that meet it.
    pub fn dependencies(&self, index: usize) -> impl Iterator<Item = (&'a str, Vec<usize>)> {
        let meet = |wanted: Relation| -> Vec<usize> {
            let offers = self.offers.get(wanted.name()).into_iter().flatten();
            offers.filter(|offer| wanted.admits(offer.1.as_ref())).map(|offer| offer.0).collect()
        };
        self.packages[index].depends.iter().map(move |dependency| {
            (dependency.as_str(), dependency.alternatives().flat_map(meet).collect())
        })
    }

    /// All that is sure to be there once this package is installed.
    pub fn closure(&self, index: usize) -> BTreeSet<usize> {
        self.reachable(index, |next| {
            self.dependencies(next).flat_map(|(_, met_by)| met_by).collect()
        })
    }

    /// The same, where a client may get another version of a package than the one that is here.
    pub fn closure_in_any_version(&self, index: usize) -> BTreeSet<usize> {
        self.reachable(index, |next| {
            let names = self.packages[next].dependencies();
            let offers = names.filter_map(|wanted| self.offers.get(wanted.name())).flatten();
            offers.map(|offer| offer.0).collect()
        })
    }

    fn reachable(&self, index: usize, successors: impl Fn(usize) -> Vec<usize>) -> BTreeSet<usize> {
        let essential = |other: &usize| self.packages[*other].is_essential;
        let mut todo: Vec<usize> =
            (0..self.packages.len()).filter(essential).chain([index]).collect();
        let mut seen = BTreeSet::new();
        while let Some(next) = todo.pop() {
            if seen.insert(next) {
                todo.extend(successors(next));
            }
        }
        seen
    }

    /// The names of the packages in [`Self::closure`].
    pub fn comes_with(&self, index: usize) -> BTreeSet<&'a str> {
        self.closure(index).into_iter().map(|other| self.packages[other].name.as_str()).collect()
    }
}
