//! Releases that are verified but not yet published.
//!
//! After an ABI break, a library's new release and its dependants' old ones cannot be in one
//! channel. So the release is held, the dependants are built against it, and all of them are
//! published in one change.

use anyhow::Result;
use debwright_model::config::Config;
use debwright_model::{Channel, Run, Step};
use debwright_repository::{Publication, PublicationStatus, Repositories};

use crate::channels::publication::{publication_of, status_of};
use crate::journal::Journal;

/// Every held run that is still open, and where its release stands.
pub fn runs(config: &Config, journal: &Journal) -> Result<Vec<(Run, PublicationStatus)>> {
    let mut found = Vec::new();
    for run in journal.all_open_runs()? {
        if let (true, Some(id), Some(version)) = (run.is_held, run.id, &run.subject.version)
            && config.projects.contains_key(&run.project)
            && journal.reached(id)? >= Some(Step::Verify)
        {
            let standing = status_of(&Repositories::new(config), &run, version)?;
            found.push((run, standing));
        }
    }
    Ok(found)
}

/// The held releases that have yet to enter the channel, in some or all distributions.
pub fn publications(config: &Config, channel: &Channel) -> Result<Vec<Publication>> {
    let held = runs(config, &Journal::open(&config.state)?)?;
    let is_pending = |(run, standing): &&(Run, PublicationStatus)| {
        run.channel == *channel
            && matches!(standing, PublicationStatus::Absent | PublicationStatus::Partly)
    };
    Ok(held.iter().filter(is_pending).filter_map(|(run, _)| publication_of(run)).collect())
}
