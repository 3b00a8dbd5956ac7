//! What a job asks for while it works, since it may not need it, or cannot tell beforehand what.

use anyhow::Result;
use debwright_deb::roots::LocalArchive;
use debwright_deb::{Archive, Identity};
use debwright_model::ProjectName;
use debwright_repository::Offer;

use crate::baseline::Predecessors;
use crate::build::Folders;

pub trait Supply {
    /// Empties the folders, and writes the sources into them.
    fn check_out(&self, folders: &Folders) -> Result<()>;

    fn predecessors(&self, ours: &Identity) -> Result<Predecessors>;

    fn archive(&self) -> &dyn Archive;
}

/// The machine with the state folder.
pub struct Home<'a> {
    pub project: &'a ProjectName,
    /// All in the channel that the packages are to enter.
    pub offers: &'a [Offer],
    pub check_out: &'a dyn Fn(&Folders) -> Result<()>,
    pub archive: LocalArchive<'a>,
}

impl Supply for Home<'_> {
    fn check_out(&self, folders: &Folders) -> Result<()> {
        (self.check_out)(folders)
    }

    fn predecessors(&self, ours: &Identity) -> Result<Predecessors> {
        Predecessors::find(self.offers, self.project, ours)
    }

    fn archive(&self) -> &dyn Archive {
        &self.archive
    }
}
