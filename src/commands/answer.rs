//! What each command answers.

use std::path::PathBuf;
use std::time::Duration;

use debwright_base::error::Diagnostic;
use debwright_engine::channels::rolled_back::RolledBack;
use debwright_engine::journal::outbox::Delivery;
use debwright_engine::notify::{Flushed, Tested};
use debwright_engine::queries::diff::Diff;
use debwright_engine::queries::find::Found;
use debwright_engine::queries::status::{History, RunDetail, Status};
use debwright_engine::release::local::Reproduction;
use debwright_model::notes::Notes;
use debwright_model::{ProjectName, Report};
use serde::{Deserialize, Serialize};

use super::check::Checked;
use super::repo::RepoAnswer;

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Checked(Checked),
    /// The notes are those of a dry run.
    Released {
        report: Report,
        notes: Notes,
        repository: PathBuf,
    },
    Built(Report),
    Reproduced(Reproduction),
    Cancelled(Report),
    Promoted(Report),
    /// Of a command about several projects. `subject` is the one that it has named.
    Several {
        runs: Vec<Report>,
        subject: Option<Report>,
    },
    RolledBack {
        done: RolledBack,
        grace: Duration,
    },
    Paused {
        project: ProjectName,
        reason: Option<String>,
    },
    Status {
        status: Status,
        daemon_runs: bool,
        config: PathBuf,
    },
    History(History),
    Shown(RunDetail),
    Compared(Diff),
    Found(Found),
    /// The log itself has gone out as progress.
    Logged,
    /// A change holds even if `after_publish` has failed.
    Repo {
        done: RepoAnswer,
        sync_failure: Option<Diagnostic>,
    },
    Tested(Vec<Tested>),
    Deliveries(Vec<Delivery>),
    Flushed(Flushed),
}
