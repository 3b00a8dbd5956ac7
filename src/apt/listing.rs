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

    /// As the clients of one architecture see it, if they do.
    pub fn for_architecture(&self, name: &str) -> Option<Self> {
        let mut offer = self.clone();
        let has_code =
            |offer: &Self| offer.release.packages.iter().any(|it| it.architecture != "all");
        offer.release.packages.retain(|it| [name, "all"].contains(&it.architecture.as_str()));
        (has_code(&offer) == has_code(self)).then_some(offer)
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
