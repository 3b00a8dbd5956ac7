//! What channels offer.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::{Artifact, Channel, DistributionName, Needed, ProjectName};
use crate::version::DebVersion;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Release {
    pub version: DebVersion,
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
    pub(super) withdrawn: Vec<(ProjectName, DebVersion)>,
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

    pub fn withdrawn(&self, project: &ProjectName) -> impl Iterator<Item = &DebVersion> {
        self.withdrawn.iter().filter(move |gone| gone.0 == *project).map(|gone| &gone.1)
    }

    pub fn has_withdrawn(&self, project: &ProjectName, version: &DebVersion) -> bool {
        self.withdrawn(project).any(|gone| gone == version)
    }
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
