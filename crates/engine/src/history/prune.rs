//! Deletes the logs, packages and plans of old runs.

use debwright_base::error::describe;
use debwright_base::fs;
use debwright_model::ProjectName;

use super::{contents, mentions};
use crate::journal::Journal;
use crate::session::Session;

/// Prunes the project's old runs. A failure causes only a warning, and does not fail the command.
pub(crate) fn old_runs(session: Session, journal: &Journal, project: &ProjectName) {
    let prune = || {
        contents::record(&session.config.state, journal, project)?;
        mentions::index(session.config, journal, project)?;
        for run in journal.prunable(project, session.config.apt.keep.get())? {
            fs::remove_tree(&session.config.state.run(run))?;
            journal.transaction(|| {
                journal.prune_events(run)?;
                journal.mark_pruned(run)
            })?;
        }
        anyhow::Ok(())
    };
    if let Err(error) = prune() {
        session.warn(format!("cannot prune old runs: {}", describe(&error)));
    }
}
