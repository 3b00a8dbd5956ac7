//! Prints the answer to a command, as text or as JSON.

mod channels;
mod check;
mod inspect;
mod notify;
mod questions;
mod release;
mod repo;
mod several;

use anyhow::Result;
use serde_json::json;

use super::console::{Console, Frame};
use super::exit::Exit;
use crate::commands::Answer;
pub use release::conclude;

pub fn answer(answer: Answer, console: &Console) -> Result<Exit> {
    match answer {
        Answer::Checked(checked) => check::checked(&checked, console),
        Answer::Released { report, notes, repository } => {
            conclude(&report, console, || release::closing_words(&report, &notes, &repository))
        }
        Answer::Built(report) => conclude(&report, console, || release::built(&report)),
        Answer::Reproduced(result) => release::reproduced(&result, console),
        Answer::Cancelled(report) => {
            let words =
                || format!("Run {} has ended: {}.", report.run.unwrap_or_default(), report.outcome);
            console.result(&report, words).map(|()| Exit::Done)
        }
        Answer::Promoted(report) => conclude(&report, console, || channels::promoted(&report)),
        Answer::Several { runs, subject } => several::several(&runs, subject.as_ref(), console),
        Answer::RolledBack { done, grace } => channels::rolled_back(&done, grace, console),
        Answer::Paused { project, reason } => {
            let words = || match reason {
                Some(_) => format!(
                    "Automatic releases of {project} are paused. `debwright unpause {project}` lets them go on."
                ),
                None => {
                    format!("Automatic releases of {project} go on with the next firing or push.")
                }
            };
            console
                .result(&json!({ "project": project, "paused": reason }), words)
                .map(|()| Exit::Done)
        }
        Answer::Status { status, daemon_runs, config } => {
            inspect::status(&status, daemon_runs, &config, console)
        }
        Answer::History(history) => inspect::history(&history, console),
        Answer::Shown(detail) => inspect::show(&detail, console),
        Answer::Compared(diff) => questions::diff(&diff, console),
        Answer::Found(found) => questions::found(&found, console),
        Answer::Logged => {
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
