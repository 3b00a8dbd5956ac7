//! The messages between the daemon and a job on an executor.
//!
//! The job starts with the line [`HELLO`] and a [`Greeting`], and receives a [`Setup`]. It then
//! reads [`Envelope`]s until its input ends. It answers each with any number of [`FromJob`]
//! messages, the last of which is `Done` or `Failed`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use debwright_base::error::Diagnostic;
use debwright_deb::{Identity, ListedPackage, Takeover};
use debwright_model::config::root::PackageSpec;
use debwright_model::{Artifact, Check};
use serde::{Deserialize, Serialize};

use super::wire::Blob;
use crate::gates::Verdict;
use crate::{Built, DescriptionKey, JobSpec, Packaged, VerifySpec};

/// The start of a job's first line, which [`VERSION`] completes. It must be the same in every
/// version of debwright.
pub(crate) const HELLO: &str = "debwright job ";
pub(crate) const VERSION: &str =
    concat!(env!("CARGO_PKG_VERSION"), " (source ", env!("SOURCE_DIGEST"), ")");

pub(crate) const UNEXPECTED_RESPONSE: &str = "the job has sent an unexpected message";

/// Describes the machine that a job has started on.
#[derive(Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub architecture: String,
    pub node: String,
    pub slurm_job_id: Option<String>,
    /// The name of the job's user on that machine.
    pub user: Option<String>,
}

/// Specifies where a job works.
#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    /// The executor's `dir`.
    pub directory: PathBuf,
    /// The name under which the compile cache and the staging tree are kept for the next job.
    pub kept_as: Option<String>,
}

/// A request, with the blobs that correspond to the daemon's paths in it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub request: JobRequest,
    /// A blob for each of [`JobRequest::package_paths`].
    pub packages: Vec<Blob>,
    /// The listing of the build layer or the prebuilt root.
    pub build_root: Option<Blob>,
    /// The listing of the base root.
    pub base_root: Option<Blob>,
}

/// A message from the job to the daemon.
#[derive(Serialize, Deserialize)]
pub(crate) enum FromJob {
    /// The job has accepted the [`Setup`].
    Ready,
    Line(String),
    Warning(String),
    Ask(InputRequest),
    /// The request has succeeded. If the response lists packages, their files follow.
    Done(JobResponse),
    Failed(Diagnostic),
}

/// Something that a job needs from the daemon.
#[derive(Serialize, Deserialize)]
pub(crate) enum InputRequest {
    /// The daemon sends these files, which it must have offered.
    Files(Vec<Blob>),
    /// The daemon sends the files on these lines of a listing, counted from 0.
    FilesOf {
        listing: Blob,
        lines: BTreeSet<u32>,
    },
    /// The daemon sends the blob of the sources' listing.
    Sources,
    // For the remaining variants, the daemon sends the result of the method with the same name in
    // `Inputs` or `Archive`, with blobs in place of paths.
    Predecessors(Identity),
    /// The description is sent in hexadecimal.
    AbiDescription(DescriptionKey),
    StoreAbiDescription(DescriptionKey, String),
    Listed(BTreeSet<String>),
    Download(Vec<ListedPackage>),
    ForClient {
        dependencies: String,
        has_base_root: bool,
    },
    KernelHeaders(PackageSpec),
    RemovedDependants(Takeover),
}

/// A [`crate::Runner`] method and its arguments.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum JobRequest {
    Build(Box<JobSpec>),
    Package,
    Verify { spec: Box<VerifySpec>, gates: Vec<String>, packages: Vec<Artifact> },
    TryBuild(Box<JobSpec>),
    ProbeGates(Box<VerifySpec>),
}

/// The result of a [`crate::Runner`] method.
#[derive(Serialize, Deserialize)]
pub(crate) enum JobResponse {
    Built(Built),
    Packaged(Packaged),
    Verdict(Verdict),
    Checks(Vec<Check>),
}

impl JobRequest {
    pub(crate) fn job_spec(&mut self) -> Option<&mut JobSpec> {
        match self {
            Self::Build(spec) | Self::TryBuild(spec) => Some(spec),
            _ => None,
        }
    }

    pub(crate) fn verify_spec(&mut self) -> Option<&mut VerifySpec> {
        match self {
            Self::Build(spec) | Self::TryBuild(spec) => Some(&mut spec.verify),
            Self::Verify { spec, .. } | Self::ProbeGates(spec) => Some(spec),
            Self::Package => None,
        }
    }

    /// Returns the path of every package file in the request, with its blob if the request has
    /// the file's hash and size.
    pub(crate) fn package_paths(&mut self) -> Vec<(&mut PathBuf, Option<Blob>)> {
        let (spec, tested) = match self {
            Self::Verify { spec, packages, .. } => (&mut **spec, &mut packages[..]),
            other => match other.verify_spec() {
                Some(spec) => (spec, &mut [][..]),
                None => return Vec::new(),
            },
        };
        let mut paths: Vec<_> =
            spec.settings.baseline.iter_mut().map(|path| (path.as_mut(), None)).collect();
        for package in spec.dependencies.iter_mut().chain(tested) {
            let blob = Blob::of_package(package);
            paths.push((&mut package.path, Some(blob)));
        }
        paths
    }
}
