//! Held releases, which are verified but not yet published.
//!
//! After an ABI break, a library's new release cannot share a channel with the old releases of its
//! dependants. So the release is held, the dependants are built against it, and all of them are
//! published in one change.

use anyhow::Result;
use debwright_model::config::Config;
use debwright_model::{Channel, Run, Step};
use debwright_repository::{Publication, PublicationStatus, Repositories};

use crate::channels::publication::{publication_of, status_of};
use crate::journal::Journal;

/// Returns every open run whose release is held, with the status of that release.
pub fn runs(config: &Config, journal: &Journal) -> Result<Vec<(Run, PublicationStatus)>> {
    let mut held = Vec::new();
    for run in journal.all_open_runs()? {
        if run.is_held
            && let (Some(id), Some(version)) = (run.id, &run.subject.version)
            && config.line(&run.line()).is_ok()
            && journal.reached(id)? >= Some(Step::Verify)
        {
            let status = status_of(&Repositories::new(config), &run, version)?;
            held.push((run, status));
        }
    }
    Ok(held)
}

/// Returns the held releases that are still missing from the channel in at least one distribution.
pub fn publications(config: &Config, channel: &Channel) -> Result<Vec<Publication>> {
    let held = runs(config, &Journal::open(&config.state)?)?;
    let is_pending = |(run, status): &&(Run, PublicationStatus)| {
        run.channel == *channel
            && matches!(status, PublicationStatus::Absent | PublicationStatus::PartlyPublished)
    };
    Ok(held.iter().filter(is_pending).filter_map(|(run, _)| publication_of(run)).collect())
}
