//! What the two sides say. The job begins with the line [`HELLO`] and a [`Greeting`], and gets a
//! [`Setup`]. Then it takes [`Consignment`]s until its input ends, and to each it says any number
//! of [`FromJob`]s, the last of which is `Done` or `Failed`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use debwright_base::error::Diagnostic;
use debwright_deb::{Identity, Listed};
use debwright_model::{Artifact, Check};
use serde::{Deserialize, Serialize};

use super::wire::Blob;
use crate::gates::Verdict;
use crate::{Built, JobSpec, Packaged, VerifySpec};

/// The same in every version, which follows it on the line.
pub const HELLO: &str = "debwright job ";
pub const VERSION: &str =
    concat!(env!("CARGO_PKG_VERSION"), " (source ", env!("SOURCE_DIGEST"), ")");

#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub architecture: String,
    pub node: String,
    /// Slurm's id.
    pub job: Option<String>,
    /// What that machine calls the job's user.
    pub user: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub dir: PathBuf,
    /// Under which the compile cache and the staging tree stay for the next job.
    pub kept_as: Option<String>,
}

/// An order, and what its paths stand for.
#[derive(Serialize, Deserialize)]
pub struct Consignment {
    pub order: JobRequest,
    /// One for each of [`packages_in`].
    pub packages: Vec<Blob>,
    /// The listing of the layer, or of a `root` table's root.
    pub system: Option<Blob>,
    pub bare: Option<Blob>,
}

/// The path of every package that an order names, and its content where the order tells that.
pub fn packages_in(order: &mut JobRequest) -> Vec<(&mut PathBuf, Option<Blob>)> {
    let (gates, own) = match order {
        JobRequest::Verify { gates, packages, .. } => (&mut **gates, &mut packages[..]),
        other => match other.gates() {
            Some(gates) => (gates, &mut [][..]),
            None => return Vec::new(),
        },
    };
    let mut all = Vec::from_iter(gates.settings.baseline.iter_mut().map(|it| (it.as_mut(), None)));
    for package in gates.needs.iter_mut().chain(own) {
        let blob = Blob::of_package(package);
        all.push((&mut package.path, Some(blob)));
    }
    all
}

#[derive(Serialize, Deserialize)]
pub enum FromJob {
    /// The answer to the setup.
    Ready,
    Line(String),
    Warning(String),
    Ask(Question),
    /// Packages follow it, if it names any.
    Done(JobResponse),
    Failed(Diagnostic),
}

#[derive(Serialize, Deserialize)]
pub enum Question {
    /// Answered with these files, which must have been offered.
    Files(Vec<Blob>),
    /// Answered with the files on these lines of a listing, counted from 0.
    FilesOf {
        listing: Blob,
        lines: BTreeSet<u32>,
    },
    /// Answered with the blob of their listing.
    Sources,
    // These are answered with what their namesakes in `Supply` and `Archive` return, with blobs
    // in the place of paths.
    Predecessors(Identity),
    Listed(BTreeSet<String>),
    Download(Vec<Listed>),
    ForClient {
        needs: String,
        has_bare_root: bool,
    },
}

/// A call of a [`crate::Runner`] method.
#[derive(Clone, Serialize, Deserialize)]
pub enum JobRequest {
    Build(Box<JobSpec>),
    Package,
    Verify {
        gates: Box<VerifySpec>,
        wanted: Vec<String>,
        packages: Vec<Artifact>,
    },
    /// For `check`: the build, short of compiling the project.
    Try(Box<JobSpec>),
    /// For `check`: which gates can run.
    Probe(Box<VerifySpec>),
}

/// What that method has returned.
#[derive(Serialize, Deserialize)]
pub enum JobResponse {
    Built(Built),
    Packaged(Packaged),
    Verdict(Verdict),
    Checks(Vec<Check>),
}

impl JobRequest {
    pub fn description(&mut self) -> Option<&mut JobSpec> {
        match self {
            Self::Build(description) | Self::Try(description) => Some(description),
            _ => None,
        }
    }

    pub fn gates(&mut self) -> Option<&mut VerifySpec> {
        match self {
            Self::Build(description) | Self::Try(description) => Some(&mut description.gates),
            Self::Verify { gates, .. } | Self::Probe(gates) => Some(gates),
            Self::Package => None,
        }
    }
}

pub const UNEXPECTED_RESPONSE: &str = "the job has answered out of turn";
