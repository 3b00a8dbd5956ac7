//! The published releases of a channel, as other crates see them.

use std::collections::{BTreeSet, HashMap};

use debwright_deb::format::Deb;
use debwright_model::version::Version;
use debwright_model::{Artifact, Channel, DistributionName, ProjectName, ReleaseId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// One version of a project, with its packages.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Release {
    pub version: Version,
    /// The packages, with their paths in the pool.
    pub packages: Vec<Artifact>,
    /// The releases that this release was built against.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub needs: BTreeSet<ReleaseId>,
    /// When the release entered the channel, if it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub published_at: Option<Timestamp>,
}

/// A release, with the channel and the distribution in which it is published.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Publication {
    pub channel: Channel,
    pub distribution: Option<DistributionName>,
    pub project: ProjectName,
    #[serde(flatten)]
    pub release: Release,
}

impl Publication {
    pub fn id(&self) -> ReleaseId {
        ReleaseId { project: self.project.clone(), version: self.release.version.clone() }
    }

    /// Whether the release has packages for the architecture, or only `all` packages.
    pub(crate) fn is_for(&self, architecture: &str) -> bool {
        let mut names = self.release.packages.iter().map(|package| package.architecture.as_str());
        names.clone().any(|name| name == architecture) || names.all(|name| name == "all")
    }

    /// Returns the release with only the packages that clients of the architecture see, or `None`
    /// if the release is not for that architecture.
    pub fn for_architecture(&self, name: &str) -> Option<Self> {
        if !self.is_for(name) {
            return None;
        }
        let mut publication = self.clone();
        publication
            .release
            .packages
            .retain(|package| [name, "all"].contains(&package.architecture.as_str()));
        Some(publication)
    }
}

/// The contents of one channel at one moment.
#[derive(Default)]
pub struct Listing {
    /// The releases, sorted by project and ascending version.
    pub publications: Vec<Publication>,
    pub(super) withdrawn: Vec<(ProjectName, Version)>,
}

impl Listing {
    /// Returns the project's releases, lowest version first.
    pub fn releases(&self, project: &ProjectName) -> impl DoubleEndedIterator<Item = &Release> {
        self.publications
            .iter()
            .filter(move |publication| publication.project == *project)
            .map(|publication| &publication.release)
    }

    /// Returns the project's highest release.
    pub fn current(&self, project: &ProjectName) -> Option<&Release> {
        self.publications
            .iter()
            .rfind(|publication| publication.project == *project)
            .map(|publication| &publication.release)
    }

    /// Returns the project's versions that were withdrawn from the channel.
    pub fn withdrawn(&self, project: &ProjectName) -> impl Iterator<Item = &Version> {
        self.withdrawn.iter().filter(move |(name, _)| name == project).map(|(_, version)| version)
    }

    /// Returns the withdrawn versions that are higher than the current release. Clients may still
    /// have these versions installed.
    pub fn withdrawn_above_current(&self, project: &ProjectName) -> impl Iterator<Item = &Version> {
        let current = self.current(project).map(|release| &release.version);
        self.withdrawn(project).filter(move |version| Some(*version) > current)
    }

    pub fn has_withdrawn(&self, project: &ProjectName, version: &Version) -> bool {
        self.withdrawn(project).any(|withdrawn| withdrawn == version)
    }
}

/// Returns each project's newest release. `publications` must be sorted by project and version.
fn newest_releases<'a>(publications: &[&'a Publication]) -> impl Iterator<Item = &'a Publication> {
    publications
        .chunk_by(|a, b| a.project == b.project)
        .filter_map(|releases| releases.last().copied())
}

/// Returns the releases that clients install. `publications` must be sorted by project and version.
///
/// A project's newest release is current unless another project has taken over one of its packages,
/// as happens after a rename. An older series stays current even though a newer series takes over
/// its aliases.
pub fn current_releases<'a>(
    publications: impl IntoIterator<Item = &'a Publication>,
) -> Vec<&'a Publication> {
    let publications: Vec<_> = publications.into_iter().collect();
    let mut highest = HashMap::<_, (&Option<Version>, &ProjectName)>::new();
    for publication in &publications {
        for package in &publication.release.packages {
            let found = (&package.version, &publication.project);
            let known = highest.entry((&package.distribution, &package.name)).or_insert(found);
            *known = found.max(*known);
        }
    }

    let is_superseded = |publication: &Publication| {
        publication.release.packages.iter().any(|package| {
            let (version, project) = highest[&(&package.distribution, &package.name)];
            *project != publication.project
                && *version > package.version
                && Deb::open(&package.path).is_ok_and(|deb| !deb.is_series_alias())
        })
    };
    newest_releases(&publications).filter(|publication| !is_superseded(publication)).collect()
}

/// The status of a release in a channel.
#[derive(Debug, Clone, PartialEq)]
pub enum PublicationStatus {
    /// The release is not published, and the channel would accept it.
    Absent,
    /// The release is published with exactly these bytes.
    Published,
    /// The release is published in some of its distributions, and the others would accept it.
    PartlyPublished,
    /// The release was rolled back and cannot be published again.
    Withdrawn,
    /// The channel will never accept the release, for the given reason.
    Refused(String),
}
