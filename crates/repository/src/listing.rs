//! What channels offer.

use std::collections::{BTreeSet, HashMap};

use debwright_deb::format::Deb;
use debwright_model::version::Version;
use debwright_model::{Artifact, Channel, DistributionName, ProjectName, ReleaseId};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Release {
    pub version: Version,
    /// With their paths in the pool.
    pub packages: Vec<Artifact>,
    /// What it was built against.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub needs: BTreeSet<ReleaseId>,
}

/// A release and where it is offered.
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

    /// Whether it has code for the architecture, or none for any.
    pub fn is_for(&self, architecture: &str) -> bool {
        let mut names = self.release.packages.iter().map(|it| it.architecture.as_str());
        names.clone().any(|it| it == architecture) || names.all(|it| it == "all")
    }

    /// As the clients of one architecture see it, if they do.
    pub fn for_architecture(&self, name: &str) -> Option<Self> {
        let mut publication = self.is_for(name).then(|| self.clone())?;
        publication.release.packages.retain(|it| [name, "all"].contains(&it.architecture.as_str()));
        Some(publication)
    }
}

/// One channel, as it was when it was read.
#[derive(Default)]
pub struct Listing {
    /// By project and rising version.
    pub publications: Vec<Publication>,
    pub(super) withdrawn: Vec<(ProjectName, Version)>,
}

impl Listing {
    /// The project's releases, the lowest first.
    pub fn releases(&self, project: &ProjectName) -> impl DoubleEndedIterator<Item = &Release> {
        self.publications
            .iter()
            .filter(move |publication| publication.project == *project)
            .map(|publication| &publication.release)
    }

    pub fn current(&self, project: &ProjectName) -> Option<&Release> {
        self.publications
            .iter()
            .rfind(|publication| publication.project == *project)
            .map(|publication| &publication.release)
    }

    pub fn withdrawn(&self, project: &ProjectName) -> impl Iterator<Item = &Version> {
        self.withdrawn.iter().filter(move |gone| gone.0 == *project).map(|gone| &gone.1)
    }

    /// The withdrawn versions above the current release. Clients may still have these.
    pub fn withdrawn_above_current(&self, project: &ProjectName) -> impl Iterator<Item = &Version> {
        let current = self.current(project).map(|release| &release.version);
        self.withdrawn(project).filter(move |version| Some(*version) > current)
    }

    pub fn has_withdrawn(&self, project: &ProjectName, version: &Version) -> bool {
        self.withdrawn(project).any(|gone| gone == version)
    }
}

/// Each project's newest release among `offers`, which are sorted by project and version.
fn newest_releases<'a>(publications: &[&'a Publication]) -> impl Iterator<Item = &'a Publication> {
    publications
        .chunk_by(|a, b| a.project == b.project)
        .filter_map(|releases| releases.last().copied())
}

/// The releases that clients get: each project's newest, unless another project has taken over one
/// of its packages, as after a rename. An older series is current although it loses the plain names.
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
                && Deb::open(&package.path).is_ok_and(|deb| !deb.is_plain())
        })
    };
    newest_releases(&publications).filter(|publication| !is_superseded(publication)).collect()
}

/// Where a release stands in a channel.
#[derive(Debug, Clone, PartialEq)]
pub enum PublicationStatus {
    /// The channel would take it.
    Absent,
    /// With these very bytes.
    Published,
    /// Offered in some of its distributions, and the others would take it.
    Partly,
    Withdrawn,
    /// The channel will never take it, for this reason.
    Refused(String),
}
