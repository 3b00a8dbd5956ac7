//! The files that a release consists of.

use std::path::PathBuf;

use debwright_base::choice;
use serde::{Deserialize, Serialize};

use crate::target::DistributionName;
use crate::version::Version;

choice!(
    /// What a file of a release is for.
    ArtifactKind {
        /// A package that clients install.
        Binary = "binary",
        /// A package with the debug symbols of another one.
        Debug = "debug",
        /// A source package, or a part of one.
        Source = "source",
        /// A file that describes the release and that no package manager installs.
        Attachment = "attachment",
    }
);

impl ArtifactKind {
    /// The kind of a package that is known only by its name, as in the journal and the catalog.
    pub fn of_package(name: &str) -> Self {
        if name.ends_with("-dbgsym") { Self::Debug } else { Self::Binary }
    }
}

/// One file of a release, in any package format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(from = "StoredArtifact")]
pub struct Artifact {
    pub name: String,
    pub kind: ArtifactKind,
    pub architecture: String,
    pub path: PathBuf,
    pub sha256: String,
    pub size: u64,
    /// The full version, which ends with the distribution's name if there is one.
    pub version: Option<Version>,
    pub distribution: Option<DistributionName>,
}

impl Artifact {
    pub fn is_debug(&self) -> bool {
        self.kind == ArtifactKind::Debug
    }
}

/// Plans and events in the journal may have been stored without `kind`.
#[derive(Deserialize, schemars::JsonSchema)]
struct StoredArtifact {
    name: String,
    kind: Option<ArtifactKind>,
    architecture: String,
    path: PathBuf,
    sha256: String,
    size: u64,
    version: Option<Version>,
    distribution: Option<DistributionName>,
}

impl From<StoredArtifact> for Artifact {
    fn from(stored: StoredArtifact) -> Self {
        Self {
            kind: stored.kind.unwrap_or_else(|| ArtifactKind::of_package(&stored.name)),
            name: stored.name,
            architecture: stored.architecture,
            path: stored.path,
            sha256: stored.sha256,
            size: stored.size,
            version: stored.version,
            distribution: stored.distribution,
        }
    }
}
