//! `promote` and `rollback`.

use anyhow::Result;

use super::Exit;
use super::console::Console;
use super::repo::sync_after_change;
use crate::model::{Channel, Outcome, Report};
use crate::release::Session;
use crate::release::channels::{self, RolledBack};
use crate::version::DebVersion;

#[derive(clap::Args)]
pub struct Promote {
    /// The release: its Debian version, its semver form or its build number
    #[arg(id = "release", value_name = "VERSION")]
    version: String,
    /// The channel that is to offer it
    #[arg(long, value_name = "CHANNEL")]
    to: Channel,
    /// The project, where there are several
    #[arg(long)]
    project: Option<String>,
    /// Promote it although it breaks the ABI of the channel's current release
    #[arg(long)]
    accept_abi_break: bool,
}

pub fn promote(args: Promote, session: Session, console: &Console) -> Result<Exit> {
    let report = channels::promote(
        session,
        args.project.as_deref(),
        &args.version,
        &args.to,
        args.accept_abi_break,
    )?;
    if report.error.is_some() {
        return super::release::conclude(&report, console, String::new);
    }
    let exit = sync_after_change(session, console);
    console.result(&report, || match report.outcome {
        Outcome::Unchanged => format!("{} already offers {}", report.channel, name(&report)),
        _ => format!("promoted {} to {}", name(&report), report.channel),
    })?;
    Ok(exit)
}

#[derive(clap::Args)]
pub struct Rollback {
    /// The channel to withdraw from [default: the project's]
    #[arg(long)]
    channel: Option<Channel>,
    /// The project, where there are several
    #[arg(long)]
    project: Option<String>,
}

pub fn rollback(args: Rollback, session: Session, console: &Console) -> Result<Exit> {
    let done = channels::rollback(session, args.project.as_deref(), args.channel.as_ref())?;
    done.report.warnings.iter().for_each(|warning| session.warn(warning));
    let exit = sync_after_change(session, console);
    console.result(&done, || explain(&done, session))?;
    Ok(exit)
}

fn name(report: &Report) -> String {
    let version = report.version.as_ref().map(DebVersion::to_string).unwrap_or_default();
    format!("{} {version}", report.project)
}

fn explain(done: &RolledBack, session: Session) -> String {
    let Report { project, channel, previous_version, .. } = &done.report;
    let offer =
        previous_version.as_ref().map_or("no release of it".to_owned(), ToString::to_string);
    let grace = humantime::format_duration(session.config.apt.grace.0);
    let mut text = format!(
        "withdrew {} from {channel}, which now offers {offer}\n\
         Its files stay downloadable for {grace}.\n",
        name(&done.report)
    );
    for other in &done.still_offered_in {
        text += &format!("The channel {other} still offers it.\n");
    }
    if done.paused {
        text += &format!("Automatic releases are paused until `debwright unpause {project}`.\n");
    }
    text += "Clients that have it will not downgrade by themselves. ";
    text + &match &done.downgrade_command {
        Some(command) => format!("On each, run:\n  apt-get update\n  {command}"),
        None => "Remove it there, or release a higher version.".to_owned(),
    }
}
