//! The data that a job requests while it runs. This data is not in the job's spec, because the job
//! may not need it, or cannot know in advance which part it needs.

use std::sync::Arc;

use anyhow::Result;
use debwright_deb::{Archive, Identity};

use crate::baseline::Predecessors;
use crate::build::BuildDirs;
use crate::descriptions::DescriptionKey;
use crate::remote::Tree;

/// Supplies a job with sources and packages, from the local disk or over a connection.
pub trait Inputs {
    /// Empties the directories, and writes the sources into them.
    fn check_out(&self, directories: &BuildDirs) -> Result<()>;

    /// Returns the sources as a listing, from which an executor fetches the files that it lacks.
    fn source_tree(&self) -> Result<Arc<Tree>>;

    /// Returns the published packages that packages with this identity will replace.
    fn predecessors(&self, identity: &Identity) -> Result<Predecessors>;

    /// Returns the stored ABI description of a set of packages, if there is one.
    fn abi_description(&self, key: &DescriptionKey) -> Result<Option<Vec<u8>>>;

    /// Stores an ABI description for later jobs.
    fn store_abi_description(&self, key: &DescriptionKey, bytes: &[u8]) -> Result<()>;

    /// Returns the distribution's package archive.
    fn archive(&self) -> &dyn Archive;
}
