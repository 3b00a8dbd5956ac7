//! Detects that a new run would only repeat the last run.

use anyhow::Result;
use debwright_model::Artifact;
use debwright_model::version::{Number, Version};
use debwright_repository::Repositories;

use super::changes::Changes;
use super::plan::Plan;
use crate::journal::{Document, Journal};

/// The project's last run, if that run ended without a tag and a new run would build the same
/// inputs again.
pub struct Repeat {
    pub version: Version,
    pub packages: Vec<Artifact>,
    pub is_withdrawn: bool,
}

impl Repeat {
    pub fn find(journal: &Journal, changes: &Changes, current: &Number) -> Result<Option<Self>> {
        let project = changes.project;
        let Some(run) = journal.last_unreleased(&project.line())? else { return Ok(None) };
        let Some(id) = run.id else { return Ok(None) };
        let Some(plan) = journal.document::<Plan>(id, Document::Plan)? else { return Ok(None) };
        if !changes.is_unchanged_since(&plan.to_recorded_release(), current)? {
            return Ok(None);
        }
        let listing = Repositories::new(changes.config).listing(&project.channel)?;
        let is_withdrawn = listing.has_withdrawn(&project.name, &plan.version);
        Ok(Some(Self { version: plan.version, packages: run.packages(), is_withdrawn }))
    }
}
