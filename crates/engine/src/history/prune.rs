//! Deletes the logs, packages, plans and ABI descriptions of old runs.

use debwright_base::error::describe;
use debwright_base::fs;
use debwright_model::ProjectName;

use super::{contents, mentions};
use crate::journal::Journal;
use crate::session::Session;
use crate::targets::descriptions::DescriptionStore;

/// Prunes the project's old runs. A failure causes only a warning, and does not fail the command.
pub(crate) fn old_runs(session: Session, journal: &Journal, project: &ProjectName) {
    let prune = || {
        contents::record(&session.config.state, journal, project)?;
        mentions::index(session.config, journal, project)?;
        let runs = journal.prunable(project, session.config.apt.keep.get())?;
        // Finding the unused descriptions takes time, so it is done only when packages expire. The
        // packages of an open run are in no channel yet.
        let mut has_packages = false;
        for &run in &runs {
            has_packages |=
                journal.load(run)?.targets.iter().any(|target| !target.packages.is_empty());
        }
        if has_packages && journal.open_releases(project)?.is_empty() {
            DescriptionStore::new(session.config, project).prune(session.config)?;
        }
        for run in runs {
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
