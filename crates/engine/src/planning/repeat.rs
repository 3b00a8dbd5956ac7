//! Whether a new run would only repeat the last one.

use anyhow::Result;
use debwright_model::version::{Number, Version};
use debwright_model::{Artifact, Run};
use debwright_repository::Repositories;

use super::changes::Changes;
use super::plan::Plan;
use crate::journal::{Document, Journal};

/// The project's last run, where that ended untagged and a new one would only build the same again.
pub struct Repeat {
    pub version: Version,
    pub packages: Vec<Artifact>,
    pub is_withdrawn: bool,
}

impl Repeat {
    pub fn find(journal: &Journal, changes: &Changes, current: &Number) -> Result<Option<Self>> {
        let project = changes.project;
        let Some(ref run @ Run { id: Some(id), .. }) = journal.last_unreleased(&project.name)?
        else {
            return Ok(None);
        };
        let Some(plan) = journal.document::<Plan>(id, Document::Plan)? else { return Ok(None) };
        if !changes.are_none_since(&plan.made(), current)? {
            return Ok(None);
        }
        let listing = Repositories::new(changes.config).listing(&project.channel)?;
        let is_withdrawn = listing.has_withdrawn(&project.name, &plan.version);
        Ok(Some(Self { version: plan.version, packages: run.packages(), is_withdrawn }))
    }
}
