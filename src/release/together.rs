//! The runs that make one change to a channel together. Whichever gets there first makes all of
//! it, so that no kill can leave a channel with a part.

use anyhow::{Result, ensure};

use super::guard::{Change, Guard};
use super::session::Session;
use crate::apt::{Offer, Release};
use crate::journal::Journal;
use crate::model::{Kind, Run};

/// What a run adds to its channel, or takes out.
pub fn offer(run: &Run) -> Option<Offer> {
    let (version, needs) = (run.subject.version.clone()?, run.subject.needs.clone());
    Some(Offer {
        channel: run.channel.clone(),
        distribution: None,
        project: run.project.clone(),
        release: Release { version, packages: run.packages(), needs },
    })
}

/// The run's own, and those of the other open runs of its group.
pub fn offers(journal: &Journal, run: &Run) -> Result<Vec<Offer>> {
    let mut runs = if run.group.is_some() { journal.all_open_runs()? } else { Vec::new() };
    runs.retain(|other| other.group == run.group && other.id != run.id);
    Ok(runs.iter().chain([run]).filter_map(offer).collect())
}

/// For a change that an earlier call has left undone. The stack may have moved on since.
pub fn guard_again(
    session: Session,
    run: &Run,
    offers: &[Offer],
    log: &mut dyn FnMut(&str),
) -> Result<Guard> {
    let guard = Guard::take(session, offers.iter().map(|it| &it.project))?;
    let (added, removed) =
        if run.kind == Kind::Rollback { (&[][..], offers) } else { (offers, &[][..]) };
    let found = guard.examine(session, &Change { channel: &run.channel, added, removed }, log)?;
    ensure!(found.breaks.is_empty(), Broken(found.words()));
    Ok(guard)
}

#[derive(Debug, thiserror::Error)]
#[error("the stack has changed since this run began, and would now break:\n{0}")]
pub struct Broken(String);
