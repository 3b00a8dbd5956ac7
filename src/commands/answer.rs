//! The result of each command, as data.

use std::path::PathBuf;
use std::time::Duration;

use debwright_base::error::Diagnostic;
use debwright_engine::bisect::Bisection;
use debwright_engine::channels::rolled_back::RolledBack;
use debwright_engine::journal::Automation;
use debwright_engine::journal::outbox::Delivery;
use debwright_engine::notify::{FlushResult, TestResult};
use debwright_engine::queries::diff::Diff;
use debwright_engine::queries::find::SearchResult;
use debwright_engine::queries::status::{History, RunDetail, Status};
use debwright_engine::recheck::Rechecked;
use debwright_engine::release::local::Reproduction;
use debwright_model::Report;
use debwright_model::notes::Notes;
use serde::{Deserialize, Serialize};

use super::check::CheckReport;
use super::repo::RepoAnswer;

/// The result of a [`Command`](super::Command).
#[derive(Serialize, Deserialize)]
pub enum Answer {
    Checked(CheckReport),
    /// The result of `release`. `notes` is empty except for a dry run.
    Released {
        report: Report,
        notes: Notes,
        repository: PathBuf,
    },
    Built(Report),
    Reproduced(Reproduction),
    Cancelled(Report),
    Promoted(Report),
    /// The result of a command that covers several projects. `subject` is the run of the project
    /// that the command named, if any.
    Several {
        runs: Vec<Report>,
        subject: Option<Report>,
    },
    RolledBack {
        done: RolledBack,
        grace: Duration,
    },
    Paused {
        automation: Automation,
        reason: Option<String>,
        was_paused: bool,
        /// The related pauses that are in effect after the command.
        still_paused: Vec<Automation>,
    },
    Status {
        status: Status,
        daemon_runs: bool,
        config: PathBuf,
    },
    History(History),
    Shown(RunDetail),
    Compared(Diff),
    Found(SearchResult),
    Bisected(Bisection),
    Rechecked(Vec<Rechecked>),
    /// The end of `logs`. The log itself has already been sent as progress.
    Logged,
    /// The result of a `repo` command. The change stays in effect even if the sync has failed.
    Repo {
        done: RepoAnswer,
        sync_failure: Option<Diagnostic>,
    },
    Tested(Vec<TestResult>),
    Deliveries(Vec<Delivery>),
    Flushed(FlushResult),
}
