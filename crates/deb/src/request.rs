//! What packaging is given.

use std::path::{Path, PathBuf};
use std::time::Duration;

use debwright_base::stop::Stop;
use debwright_model::config::package::Package;
use debwright_model::version::Version;
use debwright_model::{Channel, ProjectName, TargetName};

use crate::unpacked_dependencies::UnpackedDependencies;
use crate::vendor::Vendor;

/// Beside the baseline, all that shapes the packages' bytes, and where to put them.
pub struct Request<'a> {
    pub project: &'a ProjectName,
    pub target: &'a TargetName,
    pub vendor: Vendor,
    pub config: &'a Package,
    /// Never modified, and not trusted.
    pub staging: &'a Path,
    /// Created if missing. All packages appear there, or none.
    pub out: &'a Path,
    /// Holds the licence and the maintainer scripts. No link is followed out of it.
    pub files: &'a Path,
    /// Epoch included.
    pub version: &'a Version,
    /// Of every entry, and of the changelog.
    pub time: jiff::Timestamp,
    pub channel: &'a Channel,
    /// The changelog's items, one unwrapped line each.
    pub changes: &'a [String],
    /// `/` or a Debian root, whose libraries and dpkg database give Depends.
    pub system_directory: &'a Path,
    /// They come before the system's packages.
    pub needs: &'a UnpackedDependencies,
    /// Whether other projects need this one.
    pub is_needed: bool,
    /// Directories that no RUNPATH may lead into.
    pub build_dirs: &'a [PathBuf],
    /// For the programs that read the staged files. Without them, none may be needed.
    pub limits: Option<Limits<'a>>,
    pub stop: &'a Stop,
}

#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub sandbox: &'a debwright_sandbox::Settings,
    /// For each call.
    pub timeout: Duration,
}
