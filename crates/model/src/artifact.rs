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
        /// A package with the debug symbols of another package.
        Debug = "debug",
        /// A source package, or one of its files.
        Source = "source",
        /// A file that describes the release and that no package manager installs.
        Attachment = "attachment",
    }
);

impl ArtifactKind {
    /// Derives the kind from a package's name. The journal and the catalog may record only the
    /// name.
    pub fn of_package(name: &str) -> Self {
        if name.ends_with("-dbgsym") { Self::Debug } else { Self::Binary }
    }
}

/// One file of a release, in any package format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(from = "StoredArtifact")]
pub struct Artifact {
    /// The package's name, such as `libhsakmt1`.
    pub name: String,
    /// What the file is for: `binary` for a package that clients install, `debug` for debug
    /// symbols, `source` for a source package or one of its files, or `attachment` for a file that
    /// describes the release.
    pub kind: ArtifactKind,
    /// Debian's name for the architecture, or `all` for a package without machine code.
    pub architecture: String,
    /// The file's path on the machine that runs debwright.
    pub path: PathBuf,
    /// The SHA-256 hash of the file, in hexadecimal.
    pub sha256: String,
    /// The size of the file, in bytes.
    pub size: u64,
    /// The package's full version. It ends with the distribution's name if there is one, as in
    /// `6.2.0+3582-1~debian12`.
    pub version: Option<Version>,
    /// The distribution that the package is for, or `null` in a project without `distributions`.
    pub distribution: Option<DistributionName>,
}

impl Artifact {
    pub fn is_debug(&self) -> bool {
        self.kind == ArtifactKind::Debug
    }
}

/// An artifact as it is read from the journal, whose plans and events may lack `kind`.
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
