//! Deleting old runs' logs, packages and plans.

use super::session::Session;
use super::{contents, mentions};
use crate::base::error::describe;
use crate::base::fs;
use crate::journal::Journal;
use crate::model::ProjectName;

/// A failure here is no reason to fail the call.
pub fn old_runs(session: Session, journal: &Journal, project: &ProjectName) {
    let prune = || {
        contents::record(&session.config.state, journal, project)?;
        mentions::index(session.config, journal, project)?;
        for run in journal.prunable(project, session.config.apt.keep.get())? {
            fs::remove_tree(&session.config.state.run(run))?;
            journal.transaction(|| {
                journal.prune_events(run).and_then(|()| journal.mark_pruned(run))
            })?;
        }
        anyhow::Ok(())
    };
    if let Err(error) = prune() {
        session.warn(format!("cannot prune old runs: {}", describe(&error)));
    }
}
