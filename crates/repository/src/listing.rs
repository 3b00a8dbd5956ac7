//! What channels offer.

use std::collections::{BTreeSet, HashMap};

use debwright_deb::format::Deb;
use debwright_model::version::Version;
use debwright_model::{Artifact, Channel, DistributionName, Needed, ProjectName};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Release {
    pub version: Version,
    /// With their paths in the pool.
    pub packages: Vec<Artifact>,
    /// What it was built against.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub needs: BTreeSet<Needed>,
}

/// A release and where it is offered.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Offer {
    pub channel: Channel,
    pub distribution: Option<DistributionName>,
    pub project: ProjectName,
    #[serde(flatten)]
    pub release: Release,
}

impl Offer {
    pub fn id(&self) -> Needed {
        Needed { project: self.project.clone(), version: self.release.version.clone() }
    }

    /// Whether it has code for the architecture, or none for any.
    pub fn is_for(&self, architecture: &str) -> bool {
        let mut names = self.release.packages.iter().map(|it| it.architecture.as_str());
        names.clone().any(|it| it == architecture) || names.all(|it| it == "all")
    }

    /// As the clients of one architecture see it, if they do.
    pub fn for_architecture(&self, name: &str) -> Option<Self> {
        let mut offer = self.is_for(name).then(|| self.clone())?;
        offer.release.packages.retain(|it| [name, "all"].contains(&it.architecture.as_str()));
        Some(offer)
    }
}

/// One channel, as it was when it was read.
#[derive(Default)]
pub struct Listing {
    /// By project and rising version.
    pub offers: Vec<Offer>,
    pub(super) withdrawn: Vec<(ProjectName, Version)>,
}

impl Listing {
    /// The project's releases, the lowest first.
    pub fn releases(&self, project: &ProjectName) -> impl DoubleEndedIterator<Item = &Release> {
        self.offers
            .iter()
            .filter(move |offer| offer.project == *project)
            .map(|offer| &offer.release)
    }

    pub fn current(&self, project: &ProjectName) -> Option<&Release> {
        self.offers.iter().rfind(|offer| offer.project == *project).map(|offer| &offer.release)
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
fn newest_releases<'a>(offers: &[&'a Offer]) -> impl Iterator<Item = &'a Offer> {
    offers.chunk_by(|a, b| a.project == b.project).filter_map(|releases| releases.last().copied())
}

/// The releases that clients get: each project's newest, unless another project has taken over one
/// of its packages, as after a rename. An older series is current although it loses the plain names.
pub fn current_releases<'a>(offers: impl IntoIterator<Item = &'a Offer>) -> Vec<&'a Offer> {
    let offers: Vec<_> = offers.into_iter().collect();
    let mut highest = HashMap::<_, (&Option<Version>, &ProjectName)>::new();
    for offer in &offers {
        for package in &offer.release.packages {
            let found = (&package.version, &offer.project);
            let known = highest.entry((&package.distribution, &package.name)).or_insert(found);
            *known = found.max(*known);
        }
    }
    let is_superseded = |offer: &Offer| {
        offer.release.packages.iter().any(|package| {
            let (version, project) = highest[&(&package.distribution, &package.name)];
            *project != offer.project
                && *version > package.version
                && Deb::open(&package.path).is_ok_and(|deb| !deb.is_plain())
        })
    };
    newest_releases(&offers).filter(|offer| !is_superseded(offer)).collect()
}

/// Where a release stands in a channel.
#[derive(Debug, Clone, PartialEq)]
pub enum Standing {
    /// The channel would take it.
    Absent,
    /// With these very bytes.
    Offered,
    /// Offered in some of its distributions, and the others would take it.
    Partly,
    Withdrawn,
    /// The channel will never take it, for this reason.
    Refused(String),
}
