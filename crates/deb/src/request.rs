//! The input of packaging.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use debwright_base::stop::Stop;
use debwright_model::capabilities::Capabilities;
use debwright_model::config::package::Package;
use debwright_model::version::Version;
use debwright_model::{Channel, ProjectName, TargetName};

use crate::unpacked_dependencies::UnpackedDependencies;
use crate::vendor::Vendor;

/// Everything except the baseline that determines the bytes of the packages, and where to put them.
pub struct Request<'a> {
    pub project: &'a ProjectName,
    pub target: &'a TargetName,
    pub vendor: Vendor,
    pub config: &'a Package,
    /// The staging tree. It is never modified, and is not trusted.
    pub staging: &'a Path,
    /// The output directory, which is created if it is missing. Either all packages appear there or
    /// none does.
    pub out: &'a Path,
    /// The directory of the licence and the maintainer scripts. No link is followed out of it.
    pub source_directory: &'a Path,
    /// The version, including the epoch.
    pub version: &'a Version,
    /// The time of every archive entry and of the changelog entry.
    pub time: jiff::Timestamp,
    pub channel: &'a Channel,
    /// The changelog's items, one unwrapped line each.
    pub changes: &'a [String],
    /// The system whose libraries and dpkg database determine Depends: `/` or a Debian root.
    pub system_directory: &'a Path,
    /// The packages of the project's dependencies. They have priority over the system's packages.
    pub dependencies: &'a UnpackedDependencies,
    /// Whether other projects depend on this project.
    pub has_dependants: bool,
    /// Directories that no RUNPATH may lead into.
    pub build_dirs: &'a [PathBuf],
    /// The capabilities that the build has asked `setcap` for, by installed path.
    pub staged_capabilities: &'a BTreeMap<PathBuf, Capabilities>,
    /// The limits for programs that read the staged files. If this is `None`, packaging fails as
    /// soon as it needs such a program.
    pub limits: Option<Limits<'a>>,
    pub stop: &'a Stop,
}

/// The sandbox and the timeout for programs such as objcopy and CMake.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub sandbox: &'a debwright_sandbox::Settings,
    /// The time limit for each invocation.
    pub timeout: Duration,
}
