//! A channel's account of itself, `catalog.json`: what it offers, has withdrawn and has let go.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use debwright_model::version::Version;
use debwright_model::{Channel, ProjectName, ReleaseId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::pool::{Package, Refused};

const FORMAT: u32 = 1;
/// How many deleted files keep their hash on record, so that their names get no other bytes.
const REMEMBERED: usize = 1000;
/// How many earlier sets of indexes stay for the grace period.
const OLD_INDEXES: usize = 64;
/// However fast publishes follow each other, a client has this long to finish an update.
pub const UPDATE_TIME: Duration = Duration::from_secs(60);

#[derive(Debug, Serialize, Deserialize)]
pub struct Catalog {
    format: u32,
    /// Each project's releases, lowest version first.
    pub projects: BTreeMap<ProjectName, Vec<Listed>>,
    pub keyring: Option<Keyring>,

    pub withdrawn: Vec<Withdrawal>,
    /// Pool files that have left the indexes, oldest first.
    pub dropped: Vec<Dropped>,
    /// Earlier indexes, oldest first.
    pub superseded: Vec<Superseded>,
    /// For each package name, a version that none of its packages is above. It is made by the
    /// first `add`, and spares the others a search of the whole channel.
    #[serde(skip)]
    ceilings: Option<HashMap<String, Version>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listed {
    pub version: Version,
    pub packages: Vec<Package>,
    /// What it was built against.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub needs: BTreeSet<ReleaseId>,
}

impl Listed {
    /// Those that it has code for.
    pub fn architectures(&self) -> impl Iterator<Item = &str> {
        self.packages.iter().map(|it| it.architecture.as_str()).filter(|name| *name != "all")
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Keyring {
    /// Of the `key.asc` that it holds.
    pub keys_sha256: String,
    pub package: Package,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Withdrawal {
    pub project: ProjectName,
    pub version: Version,
    at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Dropped {
    pub file: String,
    pub sha256: String,
    pub at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Superseded {
    pub sha256: Vec<String>,
    pub at: Timestamp,
}

/// Whether less than `span` has passed since `then`.
pub fn within(span: Duration, then: Timestamp, now: Timestamp) -> bool {
    now.duration_since(then).as_secs_f64().max(0.0) < span.as_secs_f64()
}

fn place(releases: &[Listed], version: &Version) -> Result<usize, usize> {
    releases.binary_search_by(|release| release.version.cmp(version))
}

fn raise(ceilings: &mut HashMap<String, Version>, package: &Package) {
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
            ceilings: None,
        }
    }
}

impl Catalog {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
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
            "a newer debwright wrote it (format {format}; this one knows {FORMAT}). Upgrade debwright"
        );
        let catalog = catalog?;
        // These paths get deleted one day.
        if let Some((file, _)) = catalog.hashes().find(|(file, _)| !super::pool::contains(file)) {
            bail!("it names {file:?}, which is outside the pool");
        }
        Ok(catalog)
    }

    pub fn releases(&self, project: &ProjectName) -> &[Listed] {
        self.projects.get(project).map_or(&[], Vec::as_slice)
    }

    pub fn release(&self, project: &ProjectName, version: &Version) -> Option<&Listed> {
        let releases = self.releases(project);
        Some(&releases[place(releases, version).ok()?])
    }

    /// All that the indexes list. Two projects may list the same file.
    pub fn packages(&self) -> impl Iterator<Item = &Package> {
        let released = self.projects.values().flatten().flat_map(|release| &release.packages);
        released.chain(self.keyring.iter().map(|keyring| &keyring.package))
    }

    /// The files that an architecture is not to see: where a project has code for it, those of the
    /// releases that have none. Their `all` packages would not fit the code that it has.
    pub fn withheld<'a>(
        &'a self,
        architectures: &'a BTreeSet<String>,
    ) -> HashSet<(&'a String, &'a String)> {
        let mut withheld = HashSet::new();
        for releases in self.projects.values() {
            for name in architectures {
                let has_it = |release: &Listed| release.architectures().any(|it| it == name);
                let lacks_it = |it: &&Listed| !has_it(it) && it.architectures().next().is_some();
                if releases.iter().any(has_it) {
                    let packages = releases.iter().filter(lacks_it).flat_map(|it| &it.packages);
                    withheld.extend(packages.map(|package| (&package.file, name)));
                }
            }
        }
        withheld
    }

    /// Every file on record, with the hash that clients may know it by.
    pub fn hashes(&self) -> impl Iterator<Item = (&str, &str)> {
        let dropped = self.dropped.iter().map(|file| (&*file.file, &*file.sha256));
        self.packages().map(|package| (&*package.file, &*package.sha256)).chain(dropped)
    }

    pub fn has_withdrawn(&self, project: &ProjectName, version: &Version) -> bool {
        self.withdrawn.iter().any(|gone| gone.project == *project && gone.version == *version)
    }

    pub fn check_version_increases(
        &self,
        project: &ProjectName,
        channel: &Channel,
        version: &Version,
    ) -> Result<()> {
        ensure!(
            !self.has_withdrawn(project, version),
            Refused(format!(
                "{project} {version} was withdrawn from the channel {channel} and cannot return; \
             release a new version"
            ))
        );
        match self.releases(project).last() {
            Some(current) if current.version >= *version => bail!(Refused(format!(
                "{project} {version} does not rise above {} in the channel {channel}, by Debian's \
                 ordering, so no client would upgrade to it; use a higher version or an epoch",
                current.version
            ))),
            _ => Ok(()),
        }
    }

    /// Adds a package to its release, which must be there already or rise above the others.
    /// Returns whether the package is new.
    pub fn add(
        &mut self,
        project: &ProjectName,
        channel: &Channel,
        version: &Version,
        package: &Package,
    ) -> Result<bool> {
        let release = self.release(project, version);
        let mut siblings = release.iter().flat_map(|release| &release.packages);
        match siblings.find(|old| old.rivals(package) && old.version == package.version) {
            Some(old) if old.sha256 == package.sha256 => return Ok(false),
            Some(old) => bail!(super::pool::conflict(old)),
            None if release.is_none() => self.check_version_increases(project, channel, version)?,
            None => {}
        }
        let mut ceilings = self.ceilings.take().unwrap_or_else(|| {
            let mut ceilings = HashMap::new();
            self.packages().for_each(|package| raise(&mut ceilings, package));
            ceilings
        });
        // A plain name need rise only within its series, and the series' own package shows that.
        if !package.is_plain
            && ceilings.get(&package.name).is_some_and(|ceiling| *ceiling > package.version)
        {
            self.check_not_outranked(channel, &package.version, |old| old.rivals(package))?;
        }
        raise(&mut ceilings, package);
        self.ceilings = Some(ceilings);
        let (releases, package) =
            (self.projects.entry(project.clone()).or_default(), package.clone());
        match place(releases, version) {
            Ok(at) => releases[at].packages.push(package),
            Err(at) => {
                let (version, needs) = (version.clone(), BTreeSet::new());
                releases.insert(at, Listed { version, packages: vec![package], needs });
            }
        }
        Ok(true)
    }

    pub fn set_needs(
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

    /// apt goes by package names, whichever project or source package they come from.
    pub fn check_not_outranked(
        &self,
        channel: &Channel,
        version: &Version,
        is_rival: impl Fn(&Package) -> bool,
    ) -> Result<()> {
        match self.packages().find(|old| is_rival(old) && old.version > *version) {
            Some(higher) => bail!(Refused(format!(
                "{version} does not rise above {} {} in the channel {channel}, by Debian's ordering, \
                 so no client would get it; use a higher version, an epoch or another channel",
                higher.name, higher.version
            ))),
            None => Ok(()),
        }
    }

    /// Takes out the releases that `leaves` picks. Their files stay for the grace period.
    pub fn drop_releases(
        &mut self,
        project: &ProjectName,
        now: Timestamp,
        mut leaves: impl FnMut(&Listed) -> bool,
    ) -> Vec<Listed> {
        let releases = self.projects.remove(project).unwrap_or_default();
        let (gone, kept): (Vec<_>, Vec<_>) =
            releases.into_iter().partition(|release| leaves(release));
        if !kept.is_empty() {
            self.projects.insert(project.clone(), kept);
        }
        for package in gone.iter().flat_map(|release| &release.packages) {
            self.drop_file(package, now);
        }
        gone
    }

    pub fn drop_file(&mut self, package: &Package, at: Timestamp) {
        self.dropped.push(Dropped {
            file: package.file.clone(),
            sha256: package.sha256.clone(),
            at,
        });
    }

    /// Lets go of all but the project's highest `keep` releases and the `needed` ones. With
    /// `spares_architectures`, one that is no longer built keeps its last.
    pub fn retain(
        &mut self,
        project: &ProjectName,
        keep: usize,
        needed: &BTreeSet<Version>,
        spares_architectures: bool,
        now: Timestamp,
    ) -> Vec<Listed> {
        let mut last = HashMap::new();
        for release in self.releases(project).iter().filter(|_| spares_architectures) {
            last.extend(release.architectures().map(|it| (it.to_owned(), release.version.clone())));
        }
        let mut left = self.releases(project).len() + 1;
        self.drop_releases(project, now, |release| {
            left -= 1;
            left > keep && !last.values().chain(needed).any(|version| *version == release.version)
        })
    }

    pub fn withdraw(&mut self, project: &ProjectName, version: &Version, at: Timestamp) {
        self.drop_releases(project, at, |release| release.version == *version);
        self.withdrawn.push(Withdrawal { project: project.clone(), version: version.clone(), at });
    }

    /// Bounds the two lists that every publish adds to.
    pub fn forget_old(&mut self, grace: Duration, now: Timestamp) {
        let mut newer = self.superseded.len();
        self.superseded.retain(|old| {
            newer -= 1;
            within(UPDATE_TIME, old.at, now) || (newer < OLD_INDEXES && within(grace, old.at, now))
        });
        let listed: HashSet<_> = self.packages().map(|package| package.file.as_str()).collect();
        let expired = self.dropped.iter().take_while(|file| !within(grace, file.at, now)).count();
        let excess = expired.saturating_sub(REMEMBERED);
        let stays: Vec<bool> = (self.dropped.iter().enumerate())
            .map(|(index, file)| index >= excess && !listed.contains(file.file.as_str()))
            .collect();
        let mut stays = stays.into_iter();
        self.dropped.retain(|_| stays.next().unwrap_or(true));
    }
}
