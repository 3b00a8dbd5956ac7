//! What a job asks for while it works, since it may not need it, or cannot tell beforehand what.

use anyhow::Result;

use super::baseline::Predecessors;
use crate::apt::Offer;
use crate::build::Folders;
use crate::deb::{Archive, Identity};
use crate::model::ProjectName;
use crate::roots::LocalArchive;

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
