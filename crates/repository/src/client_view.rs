//! A channel as the clients of one architecture see it: which package apt chooses for each name,
//! and what that package depends on.
//!
//! The view follows the relations in the packages themselves, regardless of the current config.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_deb::format::{ABI_BREAKS, Deb, Paragraph};
use debwright_deb::{AbiBreak, host_architecture};
use debwright_model::version::Version;
use debwright_model::{Artifact, Channel, ReleaseId};

use crate::listing::{Publication, current_releases};
use crate::repository::Repository;
use crate::settings::Settings;

/// The control data of packages, by the paths of their files.
#[derive(Default)]
pub struct Controls(HashMap<PathBuf, Paragraph>);

impl Controls {
    /// Reads the control data from the channel's indexes, and from the packages of `publications`,
    /// which need not be published.
    pub fn read(
        repository: &Repository,
        channel: &Channel,
        publications: &[Publication],
    ) -> Result<Self> {
        let mut controls = Self::default();
        for index in indexes(&repository.settings, channel)? {
            controls.add_entries(repository.dir(), &index)?;
        }
        controls.complete(publications)?;
        Ok(controls)
    }

    /// Adds entries from a `Packages` index of the repository in `dir`.
    pub(super) fn add_entries(&mut self, dir: &Path, entries: &str) -> Result<()> {
        for control in Paragraph::parse_all(entries)? {
            self.0.insert(dir.join(control.require("Filename")?), control);
        }
        Ok(())
    }

    /// Reads the control data of the packages that are not known yet from their files.
    pub(super) fn complete(&mut self, publications: &[Publication]) -> Result<()> {
        for package in publications.iter().flat_map(|publication| &publication.release.packages) {
            if !self.0.contains_key(&package.path) {
                self.0.insert(package.path.clone(), Deb::open(&package.path)?.control);
            }
        }
        Ok(())
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Paragraph> {
        self.0.values()
    }
}

/// Returns the text of each architecture's `Packages` index.
pub(super) fn indexes(settings: &Settings, channel: &Channel) -> Result<Vec<String>> {
    let component =
        settings.dir.join("dists").join(channel.as_str()).join(settings.component.as_str());
    let directories = match std::fs::read_dir(&component) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        directories => {
            directories.with_context(|| format!("cannot read {}", component.display()))?
        }
    };
    let mut indexes = Vec::new();
    for directory in directories {
        let path = directory?.path().join("Packages");
        match fs::read_lossy(&path) {
            // The component also has directories for other indexes.
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            index => {
                indexes.push(index.with_context(|| format!("cannot read {}", path.display()))?);
            }
        }
    }
    Ok(indexes)
}

/// Returns the architectures that these releases have code for, or the host's architecture if there
/// are none.
pub fn architectures(publications: &[Publication]) -> BTreeSet<&str> {
    let packages = publications.iter().flat_map(|publication| &publication.release.packages);
    let mut names: BTreeSet<_> = packages.map(|package| package.architecture.as_str()).collect();
    names.remove("all");
    if names.is_empty() {
        names.insert(host_architecture());
    }
    names
}

/// A package with its release and its control data.
#[derive(Clone, Copy)]
pub struct Package<'a> {
    pub publication: &'a Publication,
    pub file: &'a Artifact,
    pub control: &'a Paragraph,
}

/// The packages of a channel that the clients of one architecture can install.
pub struct ClientView<'a> {
    pub architecture: &'a str,
    /// Every version of each package name, in ascending order. Debug packages are omitted.
    versions: BTreeMap<&'a str, Vec<Package<'a>>>,
    /// The names of the packages that provide each virtual name.
    providers: HashMap<String, BTreeSet<&'a str>>,
    /// The releases that clients install. See [`current_releases`].
    pub current: Vec<&'a Publication>,
}

impl<'a> ClientView<'a> {
    /// Creates the view. `publications` must come from one repository, and be sorted by project and
    /// version.
    pub fn new(
        publications: &'a [Publication],
        architecture: &'a str,
        controls: &'a Controls,
    ) -> Self {
        let mut view = Self {
            architecture,
            versions: BTreeMap::new(),
            providers: HashMap::new(),
            current: Vec::new(),
        };
        let publications: Vec<_> =
            publications.iter().filter(|publication| publication.is_for(architecture)).collect();
        for &publication in &publications {
            for file in
                publication.release.packages.iter().filter(|file| is_visible(file, architecture))
            {
                let Some(control) = controls.0.get(&file.path) else { continue };
                view.versions.entry(&file.name).or_default().push(Package {
                    publication,
                    file,
                    control,
                });
                for name in control.names().skip(1) {
                    view.providers.entry(name).or_default().insert(&file.name);
                }
            }
        }
        for versions in view.versions.values_mut() {
            versions.sort_by_key(|package| &package.file.version);
        }
        view.current = current_releases(publications);
        view
    }

    /// Returns the package that apt chooses for a name.
    pub fn candidate(&self, name: &str) -> Option<Package<'a>> {
        self.versions.get(name)?.last().copied()
    }

    /// Returns every version of a package, in ascending order.
    pub fn all_versions(&self, name: &str) -> &[Package<'a>] {
        self.versions.get(name).map_or(&[], Vec::as_slice)
    }

    /// Returns the packages of a release that this architecture sees.
    pub(crate) fn packages_of(&self, publication: &Publication) -> Vec<Package<'a>> {
        let files = publication.release.packages.iter();
        let find = |file: &Artifact| {
            self.all_versions(&file.name).iter().find(|package| package.file.path == file.path)
        };
        files.filter_map(find).copied().collect()
    }

    /// Returns every name that these packages depend on, directly or indirectly. The result
    /// includes names for which the channel has no package.
    pub(crate) fn required_names(&self, packages: &[Package<'a>]) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        let mut pending = packages.to_vec();
        while let Some(package) = pending.pop() {
            for relation in package.control.dependencies() {
                let providers = self.providers.get(relation.name()).into_iter().flatten().copied();
                for name in providers.chain([relation.name()]) {
                    if names.insert(name.to_owned()) {
                        pending.extend(self.candidate(name));
                    }
                }
            }
        }
        names
    }

    /// Returns the packages of other projects that are installed together with this release.
    pub fn dependencies(&self, publication: &Publication) -> Vec<Package<'a>> {
        let names = self.required_names(&self.packages_of(publication));
        let packages = names.iter().filter_map(|name| self.candidate(name));
        packages.filter(|package| package.publication.project != publication.project).collect()
    }

    /// Returns the compiled packages of other projects that use this library. A package uses the
    /// library if it depends on the library directly, or if its release has build dependencies and
    /// the package depends on the library indirectly.
    pub fn users_of(&self, library: Package<'a>) -> Vec<Package<'a>> {
        let name = &library.file.name;
        let project = &library.publication.project;
        let is_user = |package: &Package<'a>| {
            let has_build_dependencies = !package.publication.release.needs.is_empty();
            package.publication.project != *project
                && package.file.architecture != "all"
                && (package.control.dependencies().any(|relation| relation.name() == name)
                    || has_build_dependencies && self.required_names(&[*package]).contains(name))
        };
        self.versions
            .values()
            .filter_map(|versions| versions.last().copied())
            .filter(is_user)
            .collect()
    }

    /// Returns a release that would be installed together with `publication`, and that contains an
    /// ABI break from after `publication` was built.
    pub fn outdated_by(&self, publication: &Publication) -> Option<ReleaseId> {
        let own_packages = self.packages_of(publication);
        let is_incompatible = |library: &Package| {
            let is_declared_broken = library.control.relations(&[ABI_BREAKS]).any(|broken| {
                own_packages.iter().any(|package| {
                    package.file.name == broken.name()
                        && broken.admits(package.file.version.as_ref())
                })
            });
            let built_against = publication
                .release
                .needs
                .iter()
                .filter(|dependency| dependency.project == library.publication.project)
                .max();
            let last_break = AbiBreak::read(library.control).since;
            let predates_break = match (built_against, last_break) {
                (Some(dependency), Some(since)) => {
                    library.in_own_epoch(&dependency.version) < since
                }
                _ => false,
            };
            is_declared_broken || predates_break
        };
        self.dependencies(publication)
            .into_iter()
            .find(is_incompatible)
            .map(|library| library.publication.id())
    }
}

impl Package<'_> {
    /// Returns the version that this package has in another release of its project. The result
    /// differs from `release` if the package has its own epoch.
    pub fn in_own_epoch(&self, release: &Version) -> Version {
        let epoch = self.file.version.as_ref().and_then(Version::epoch);
        if epoch == self.publication.release.version.epoch() {
            return release.clone();
        }
        let text = format!("{}:{}", epoch.unwrap_or(0), release.without_epoch());
        text.parse().unwrap_or_else(|_| release.clone())
    }
}

fn is_visible(file: &Artifact, architecture: &str) -> bool {
    [architecture, "all"].contains(&file.architecture.as_str()) && !file.is_debug()
}
