//! What a job asks for while it works, since it may not need it, or cannot tell beforehand what.

use std::sync::Arc;

use anyhow::Result;
use debwright_deb::{Archive, Identity};

use crate::baseline::Predecessors;
use crate::build::BuildDirs;
use crate::remote::Tree;

pub trait Inputs {
    /// Empties the directories, and writes the sources into them.
    fn check_out(&self, directories: &BuildDirs) -> Result<()>;

    /// The sources as a listing, from which an executor fetches the files that it lacks.
    fn source_tree(&self) -> Result<Arc<Tree>>;

    fn predecessors(&self, ours: &Identity) -> Result<Predecessors>;

    fn archive(&self) -> &dyn Archive;
}
