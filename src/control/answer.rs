//! What each command answers.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::check::Checked;
use super::diff::Diff;
use super::find::Found;
use super::repo::RepoAnswer;
use super::status::{History, RunDetail, Status};
use crate::journal::outbox::Delivery;
use crate::model::{ProjectName, Report};
use crate::notes::Notes;
use crate::notify::{Flushed, Tested};
use crate::release::RolledBack;
use crate::release::local::Reproduction;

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
        sync_failure: Option<String>,
    },
    Tested(Vec<Tested>),
    Deliveries(Vec<Delivery>),
    Flushed(Flushed),
}
