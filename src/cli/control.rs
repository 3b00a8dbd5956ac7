//! `cancel`, `pause` and `unpause`.

use anyhow::Result;

use super::Exit;
use super::console::Console;
use crate::journal::Journal;
use crate::model::RunId;
use crate::release::{self, Session};

#[derive(clap::Args)]
pub struct Project {
    /// May be left out where the config has one project
    project: Option<String>,
}

pub fn cancel(run: RunId, session: Session, console: &Console) -> Result<Exit> {
    let report = release::cancel(session, run)?;
    console.result(&report, || format!("Run {run} has ended: {}.", report.outcome))?;
    Ok(Exit::Done)
}

pub fn pause(args: Project, paused: bool, session: Session, console: &Console) -> Result<Exit> {
    let name = &session.config.project(args.project.as_deref())?.name;
    let reason = paused.then(|| format!("paused by {}", session.caller));
    Journal::open(&session.config.state)?.set_paused(name, reason.as_deref())?;
    console.result(&serde_json::json!({ "project": name, "paused": reason }), || match paused {
        true => format!(
            "Automatic releases of {name} are paused. `debwright unpause {name}` lets them go on."
        ),
        false => format!("Automatic releases of {name} go on with the next firing or push."),
    })?;
    Ok(Exit::Done)
}
