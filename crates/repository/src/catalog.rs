//! A channel's catalog, `catalog.json`. It records the published releases, the withdrawn releases
//! and the files that have left the indexes.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_model::version::Version;
use debwright_model::{Channel, ProjectName, ReleaseId};
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::history::History;
use crate::pool::{self, Package, Refused};
use crate::snapshots::Snapshot;

const FORMAT: u32 = 1;
/// How many deleted files keep their hash on record, so that their names cannot be reused for other
/// bytes.
const MAX_DELETED_FILES: usize = 1000;
/// How many earlier sets of indexes are kept during the grace period.
const MAX_OLD_INDEXES: usize = 64;
/// How long a client has to finish an update, however quickly publications follow each other.
pub(crate) const UPDATE_TIME: Duration = Duration::from_secs(60);

/// Each project's releases, lowest version first.
pub(crate) type Releases = BTreeMap<ProjectName, Vec<ListedRelease>>;

/// The contents of `catalog.json`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Catalog {
    format: u32,
    pub projects: Releases,
    pub keyring: Option<Keyring>,

    pub withdrawn: Vec<Withdrawal>,
    /// The pool files that have left the indexes, oldest first.
    pub dropped: Vec<Dropped>,
    /// The earlier sets of indexes, oldest first.
    pub superseded: Vec<Superseded>,
    /// A snapshot and an export have no history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<History>,
    /// Present if this is a snapshot and not a channel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
    /// The deleted snapshots of this channel. A copy of the repository may still have them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deleted_snapshots: Vec<Snapshot>,
    /// An upper bound on the versions of each package name. The first call of [`Self::add`]
    /// computes the bounds, so that later calls need not search the whole channel.
    #[serde(skip)]
    ceilings: Option<HashMap<String, Version>>,
}

/// A release as the catalog records it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ListedRelease {
    pub version: Version,
    pub packages: Vec<Package>,
    /// The releases that this release was built against.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub needs: BTreeSet<ReleaseId>,
    /// When the release entered the channel. It is `None` until the change is written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub published_at: Option<Timestamp>,
}

impl ListedRelease {
    /// Returns the architecture of each package, except for `all`.
    pub(crate) fn architectures(&self) -> impl Iterator<Item = &str> {
        self.packages
            .iter()
            .map(|package| package.architecture.as_str())
            .filter(|name| *name != "all")
    }
}

/// The keyring package that a channel publishes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Keyring {
    /// The hash of the `key.asc` that the package contains.
    pub keys_sha256: String,
    pub package: Package,
}

/// The record of a rollback. The version can never return to the channel.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Withdrawal {
    pub project: ProjectName,
    pub version: Version,
    at: Timestamp,
}

/// A pool file that has left the indexes. Its grace period starts at `at`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Dropped {
    pub file: String,
    pub sha256: String,
    pub at: Timestamp,
}

/// The hashes of a set of indexes that was replaced at `at`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Superseded {
    pub sha256: Vec<String>,
    pub at: Timestamp,
}

/// Whether less than `span` has passed since `then`.
pub(crate) fn within(span: Duration, then: Timestamp, now: Timestamp) -> bool {
    now.duration_since(then).as_secs_f64().max(0.0) < span.as_secs_f64()
}

/// Returns the index of a version among sorted releases, or the index at which to insert it.
fn search(releases: &[ListedRelease], version: &Version) -> Result<usize, usize> {
    releases.binary_search_by(|release| release.version.cmp(version))
}

fn raise_ceiling(ceilings: &mut HashMap<String, Version>, package: &Package) {
    if ceilings.get(&package.name).is_none_or(|ceiling| *ceiling < package.version) {
        ceilings.insert(package.name.clone(), package.version.clone());
    }
}

impl Default for Catalog {
    fn default() -> Self {
        Self {
            format: FORMAT,
            projects: BTreeMap::new(),
            keyring: None,
            withdrawn: Vec::new(),
            dropped: Vec::new(),
            superseded: Vec::new(),
            history: Some(History::default()),
            snapshot: None,
            deleted_snapshots: Vec::new(),
            ceilings: None,
        }
    }
}

impl Catalog {
    /// Creates a catalog that has only these releases, and keeps no history.
    pub(crate) fn frozen(projects: Releases) -> Self {
        Self { projects, history: None, ..Self::default() }
    }

    /// Fails with [`Refused`] if this is a snapshot.
    pub(crate) fn check_writable(&self) -> Result<()> {
        match &self.snapshot {
            Some(snapshot) => bail!(Refused(snapshot.read_only_message())),
            None => Ok(()),
        }
    }

    /// Parses a catalog. Fails if it has another format or lists a file outside the pool.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Format {
            format: u32,
        }
        let catalog = serde_json::from_slice::<Self>(bytes);
        let format = match &catalog {
            Ok(catalog) => catalog.format,
            Err(_) => serde_json::from_slice::<Format>(bytes)?.format,
        };
        ensure!(
            format == FORMAT,
            Diagnostic::new(format!(
                "a newer debwright wrote the catalog (it has format {format}, and this version \
                 supports format {FORMAT})"
            ))
            .hint("upgrade debwright")
        );
        let catalog = catalog?;
        // Retention eventually deletes these files, so a path must not lead out of the pool.
        if let Some((file, _)) = catalog.hashes().find(|(file, _)| !pool::is_package_path(file)) {
            bail!("the catalog lists {file:?}, which is outside the pool");
        }
        Ok(catalog)
    }

    /// Returns the project's releases, lowest version first.
    pub(crate) fn releases(&self, project: &ProjectName) -> &[ListedRelease] {
        self.projects.get(project).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn release(
        &self,
        project: &ProjectName,
        version: &Version,
    ) -> Option<&ListedRelease> {
        let releases = self.releases(project);
        Some(&releases[search(releases, version).ok()?])
    }

    /// Returns every package that the indexes list. Two projects may list the same file.
    pub(crate) fn packages(&self) -> impl Iterator<Item = &Package> {
        let released = self.projects.values().flatten().flat_map(|release| &release.packages);
        released.chain(self.keyring.iter().map(|keyring| &keyring.package))
    }

    /// Returns the pairs of a pool file and an architecture whose index must omit that file.
    ///
    /// If a project has code for an architecture, that architecture must not see the project's
    /// releases that were built only for other architectures. Their `all` packages would not match
    /// the code that its clients have.
    pub(crate) fn withheld<'a>(
        &'a self,
        architectures: &'a BTreeSet<String>,
    ) -> HashSet<(&'a String, &'a String)> {
        let mut withheld = HashSet::new();
        for releases in self.projects.values() {
            for name in architectures {
                let is_built =
                    |release: &ListedRelease| release.architectures().contains(&name.as_str());
                if !releases.iter().any(is_built) {
                    continue;
                }
                for release in releases {
                    let has_code = release.architectures().next().is_some();
                    if has_code && !is_built(release) {
                        withheld
                            .extend(release.packages.iter().map(|package| (&package.file, name)));
                    }
                }
            }
        }
        withheld
    }

    /// Returns the path and the hash of every pool file on record, whether listed or dropped.
    pub(crate) fn hashes(&self) -> impl Iterator<Item = (&str, &str)> {
        let dropped = self.dropped.iter().map(|file| (&*file.file, &*file.sha256));
        self.packages().map(|package| (&*package.file, &*package.sha256)).chain(dropped)
    }

    pub(crate) fn has_withdrawn(&self, project: &ProjectName, version: &Version) -> bool {
        self.withdrawn
            .iter()
            .any(|withdrawal| withdrawal.project == *project && withdrawal.version == *version)
    }

    /// Fails with [`Refused`] if the version was withdrawn, or is not higher than the project's
    /// current release.
    pub(crate) fn check_version_increases(
        &self,
        project: &ProjectName,
        channel: &Channel,
        version: &Version,
    ) -> Result<()> {
        self.check_writable()?;
        ensure!(
            !self.has_withdrawn(project, version),
            Refused(format!(
                "{project} {version} was withdrawn from the channel {channel} and cannot be \
                 published there again; release a new version"
            ))
        );
        match self.releases(project).last() {
            Some(current) if current.version >= *version => bail!(Refused(format!(
                "{project} {version} is not higher than {} in the channel {channel} by Debian's \
                 version ordering, so no client would upgrade to it; use a higher version or an \
                 epoch",
                current.version
            ))),
            _ => Ok(()),
        }
    }

    /// Adds a package to its release, and returns whether the package is new. The release must
    /// either exist already or be higher than the project's other releases.
    pub(crate) fn add(
        &mut self,
        project: &ProjectName,
        channel: &Channel,
        version: &Version,
        package: &Package,
    ) -> Result<bool> {
        let release = self.release(project, version);
        let mut siblings = release.iter().flat_map(|release| &release.packages);
        match siblings.find(|old| old.competes_with(package) && old.version == package.version) {
            Some(old) if old.sha256 == package.sha256 => return Ok(false),
            Some(old) => bail!(pool::conflict(old)),
            None if release.is_none() => self.check_version_increases(project, channel, version)?,
            None => self.check_writable()?,
        }

        let mut ceilings = self.ceilings.take().unwrap_or_else(|| {
            let mut ceilings = HashMap::new();
            for package in self.packages() {
                raise_ceiling(&mut ceilings, package);
            }
            ceilings
        });
        // The version of a series alias has to increase only within its series, and the check of
        // the series' own package covers that.
        if !package.is_series_alias
            && ceilings.get(&package.name).is_some_and(|ceiling| *ceiling > package.version)
        {
            self.check_not_outranked(channel, &package.version, |old| old.competes_with(package))?;
        }
        raise_ceiling(&mut ceilings, package);
        self.ceilings = Some(ceilings);
        let releases = self.projects.entry(project.clone()).or_default();
        match search(releases, version) {
            Ok(index) => releases[index].packages.push(package.clone()),
            Err(index) => {
                let release = ListedRelease {
                    version: version.clone(),
                    packages: vec![package.clone()],
                    needs: BTreeSet::new(),
                    published_at: None,
                };
                releases.insert(index, release);
            }
        }
        Ok(true)
    }

    /// Records further releases that a release was built against.
    pub(crate) fn add_dependencies(
        &mut self,
        project: &ProjectName,
        version: &Version,
        needs: &BTreeSet<ReleaseId>,
    ) {
        let mut releases = self.projects.get_mut(project).into_iter().flatten();
        if let Some(release) = releases.find(|release| release.version == *version) {
            release.needs.extend(needs.iter().cloned());
        }
    }

    /// Fails with [`Refused`] if a competing package has a higher version than `version`. apt
    /// compares packages by name, whichever project or source package they come from.
    pub(crate) fn check_not_outranked(
        &self,
        channel: &Channel,
        version: &Version,
        competes: impl Fn(&Package) -> bool,
    ) -> Result<()> {
        match self.packages().find(|old| competes(old) && old.version > *version) {
            Some(higher) => bail!(Refused(format!(
                "{version} is not higher than {} {} in the channel {channel} by Debian's version \
                 ordering, so no client would install it; use a higher version, an epoch or \
                 another channel",
                higher.name, higher.version
            ))),
            None => Ok(()),
        }
    }

    /// Removes and returns the releases that `should_drop` selects, which is called in ascending
    /// order of version. Their files stay in the pool for the grace period.
    pub(crate) fn drop_releases(
        &mut self,
        project: &ProjectName,
        now: Timestamp,
        mut should_drop: impl FnMut(&ListedRelease) -> bool,
    ) -> Vec<ListedRelease> {
        let releases = self.projects.remove(project).unwrap_or_default();
        let (dropped, kept): (Vec<_>, Vec<_>) =
            releases.into_iter().partition(|release| should_drop(release));
        if !kept.is_empty() {
            self.projects.insert(project.clone(), kept);
        }
        for release in &dropped {
            if let Some(history) = &mut self.history {
                history.add_past(project, release, now);
            }
            for package in &release.packages {
                self.drop_file(package, now);
            }
        }
        dropped
    }

    /// Starts the grace period of a package's file.
    pub(crate) fn drop_file(&mut self, package: &Package, at: Timestamp) {
        self.dropped.push(Dropped {
            file: package.file.clone(),
            sha256: package.sha256.clone(),
            at,
        });
    }

    /// Returns the version of the project's newest release for each architecture.
    pub(crate) fn newest_of_each_architecture(&self, project: &ProjectName) -> Vec<Version> {
        let mut newest = HashMap::new();
        for release in self.releases(project) {
            for architecture in release.architectures() {
                newest.insert(architecture, &release.version);
            }
        }
        newest.into_values().cloned().collect()
    }

    /// Drops and returns the project's releases, except for the `keep` highest and the `needed`
    /// versions.
    pub(crate) fn retain(
        &mut self,
        project: &ProjectName,
        keep: usize,
        needed: &BTreeSet<Version>,
        now: Timestamp,
    ) -> Vec<ListedRelease> {
        let mut newer_releases = self.releases(project).len();
        self.drop_releases(project, now, |release| {
            newer_releases -= 1;
            newer_releases >= keep && !needed.contains(&release.version)
        })
    }

    /// Drops a release, and records that its version must never return.
    pub(crate) fn withdraw(&mut self, project: &ProjectName, version: &Version, at: Timestamp) {
        self.drop_releases(project, at, |release| release.version == *version);
        self.withdrawn.push(Withdrawal { project: project.clone(), version: version.clone(), at });
    }

    /// Trims `superseded` and `dropped`, which would otherwise grow with every publication.
    pub(crate) fn forget_old(&mut self, grace: Duration, now: Timestamp) {
        let mut newer_sets = self.superseded.len();
        self.superseded.retain(|old| {
            newer_sets -= 1;
            within(UPDATE_TIME, old.at, now)
                || (newer_sets < MAX_OLD_INDEXES && within(grace, old.at, now))
        });

        let listed: HashSet<_> = self.packages().map(|package| package.file.as_str()).collect();
        let expired = self.dropped.iter().take_while(|file| !within(grace, file.at, now)).count();
        let excess = expired.saturating_sub(MAX_DELETED_FILES);
        let is_kept: Vec<bool> = self
            .dropped
            .iter()
            .enumerate()
            .map(|(index, file)| index >= excess && !listed.contains(file.file.as_str()))
            .collect();
        let mut is_kept = is_kept.into_iter();
        self.dropped.retain(|_| is_kept.next().unwrap_or(true));
    }
}
