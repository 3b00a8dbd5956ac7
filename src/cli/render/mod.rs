//! Prints the answer to a command, as text or as JSON, and chooses the exit status.
//!
//! An [`Answer`] looks the same whether it comes from this process or from the daemon, so the code
//! here only formats data. It never reads the config or the state directory. [`answer`] dispatches
//! to one module for each group of commands. Each passes a JSON value and a closure for the text to
//! [`Console::result`], which prints one of the two. Scripts rely on the JSON, so its fields must
//! never be renamed or removed.

mod channels;
mod check;
mod inspect;
mod notify;
mod pause;
mod queries;
mod recheck;
mod release;
mod repo;
mod several;
mod status;

use anyhow::Result;

use super::console::{Console, Frame};
use super::exit::Exit;
use crate::commands::Answer;
pub use release::conclude;

/// Prints the answer, and returns the exit status for it.
pub fn answer(answer: Answer, console: &Console) -> Result<Exit> {
    match answer {
        Answer::Checked(report) => check::report(&report, console),
        Answer::Released { report, notes, repository } => {
            conclude(&report, console, || release::summary(&report, &notes, &repository))
        }
        Answer::Built(report) => conclude(&report, console, || release::built(&report)),
        Answer::Reproduced(result) => release::reproduced(&result, console),
        Answer::Cancelled(report) => {
            let run = report.run.unwrap_or_default();
            console.result(&report, || format!("Run {run} has ended: {}.", report.outcome))?;
            Ok(Exit::Done)
        }
        Answer::Promoted(report) => conclude(&report, console, || channels::promoted(&report)),
        Answer::Several { runs, subject } => several::several(&runs, subject.as_ref(), console),
        Answer::RolledBack { done, grace } => channels::rolled_back(&done, grace, console),
        Answer::Paused { automation, reason, was_paused, still_paused } => {
            pause::paused(&automation, reason.as_deref(), was_paused, &still_paused, console)
        }
        Answer::Status { status, daemon_runs, config } => {
            status::status(&status, daemon_runs, &config, console)
        }
        Answer::History(history) => inspect::history(&history, console),
        Answer::Shown(detail) => inspect::show(&detail, console),
        Answer::Compared(diff) => queries::diff(&diff, console),
        Answer::Found(found) => queries::found(&found, console),
        Answer::Bisected(bisection) => queries::bisected(&bisection, console),
        Answer::Rechecked(releases) => recheck::rechecked(&releases, console),
        Answer::Logged => {
            // Close the JSON object that the terminal opened for the first chunk of the log.
            if console.json {
                console.send(Frame::Out("\"}\n".to_owned()));
            }
            Ok(Exit::Done)
        }
        Answer::Repo { done, sync_failure } => repo::answer(&done, sync_failure, console),
        Answer::Tested(results) => notify::tested(&results, console),
        Answer::Deliveries(deliveries) => notify::list(&deliveries, console),
        Answer::Flushed(flushed) => notify::flushed(&flushed, console),
    }
}
