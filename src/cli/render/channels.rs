//! `promote` and `rollback`.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use debwright_engine::channels::rolled_back::RolledBack;
use debwright_model::version::Version;
use debwright_model::{Outcome, Report, Step};

use crate::cli::console::Console;
use crate::cli::exit::Exit;

pub fn promoted(report: &Report) -> String {
    match report.outcome {
        Outcome::Unchanged => format!("{} already offers {}", report.channel, name(report)),
        Outcome::Promoted => format!("promoted {} to {}", name(report), place(report)),
        _ => String::new(),
    }
}

pub fn rolled_back(done: &RolledBack, grace: Duration, console: &Console) -> Result<Exit> {
    let report = &done.report;
    let others = &done.runs[..done.runs.len().saturating_sub(1)];
    super::several::explain_failures(others, console);
    super::release::explain_failure(report, console);
    console.result(done, || match &report.error {
        Some(error) if error.step != Step::Sync => String::new(),
        None if report.outcome == Outcome::Unchanged => {
            format!("{} is already withdrawn from {}", name(report), report.channel)
        }
        _ if others.is_empty() => explain(done, grace),
        _ => format!("{}\n{}", super::several::overview(&done.runs), explain(done, grace)),
    })?;
    Ok(Exit::done_if(others.iter().chain([report]).all(|it| it.error.is_none())))
}

fn name(report: &Report) -> String {
    let version = report.version.as_ref().map(Version::to_string).unwrap_or_default();
    format!("{} {version}", report.project)
}

/// The channel, and the distributions in which it has changed.
fn place(report: &Report) -> String {
    let names = report.packages.iter().filter_map(|it| Some(it.distribution.as_ref()?.as_str()));
    match Vec::from_iter(BTreeSet::from_iter(names)).join(", ") {
        names if names.is_empty() => report.channel.to_string(),
        names => format!("{} ({names})", report.channel),
    }
}

fn explain(done: &RolledBack, grace: Duration) -> String {
    let Report { project, previous_version, .. } = &done.report;
    let channel = place(&done.report);
    let publication =
        previous_version.as_ref().map_or("no release of it".to_owned(), ToString::to_string);
    let grace = humantime::format_duration(grace);
    let mut text = format!(
        "withdrew {} from {channel}, which now offers {publication}\n\
         Its files stay downloadable for {grace}.\n",
        name(&done.report)
    );
    let emptied =
        done.runs.iter().filter(|it| it.project != *project && it.previous_version.is_none());
    for other in BTreeSet::from_iter(emptied.map(|it| &it.project)) {
        text += &format!("The channel now offers no release of {other}.\n");
    }
    for other in &done.still_offered_in {
        text += &format!("The channel {other} still offers it.\n");
    }
    for project in &done.paused_projects {
        text += &format!("Automatic releases are paused until `debwright unpause {project}`.\n");
    }
    if done.downgrade.replaced_by > done.report.version {
        return text + "Clients that have it get the higher release with their next upgrade.";
    }
    text += "Clients that have it will not downgrade by themselves. ";
    if !done.downgrade.commands.is_empty() {
        let lines = done
            .downgrade
            .commands
            .iter()
            .map(|(name, command)| format!("\nOn {name}:\n  {command}"));
        return text + "On each, run `apt-get update`, and then this." + &lines.collect::<String>();
    }
    text + &match &done.downgrade.command {
        Some(command) => format!("On each, run:\n  apt-get update\n  {command}"),
        None => "Remove it there, or release a higher version.".to_owned(),
    }
}
