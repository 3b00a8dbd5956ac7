//! Prints the results of `promote` and `rollback`.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use debwright_engine::channels::downgrade::Downgrade;
use debwright_engine::channels::rolled_back::RolledBack;
use debwright_model::version::Version;
use debwright_model::{Outcome, Report, Step};
use itertools::Itertools;

use super::{release, several};
use crate::cli::console::Console;
use crate::cli::exit::Exit;

/// Summarizes a promotion. The text is empty if the promotion has not succeeded.
pub fn promoted(report: &Report) -> String {
    match report.outcome {
        Outcome::Unchanged => format!("{} already has {}", report.channel, release_name(report)),
        Outcome::Promoted => {
            format!("promoted {} to {}", release_name(report), changed_channel(report))
        }
        _ => String::new(),
    }
}

/// Prints the result of a rollback. `grace` is how long withdrawn files stay downloadable.
pub fn rolled_back(rollback: &RolledBack, grace: Duration, console: &Console) -> Result<Exit> {
    let report = &rollback.report;
    // The last of the runs is `report` itself.
    let others = &rollback.runs[..rollback.runs.len().saturating_sub(1)];
    several::explain_failures(others, console);
    release::explain_failure(report, console);

    console.result(rollback, || match &report.error {
        // After a failed sync, the release has been withdrawn nevertheless.
        Some(error) if error.step != Step::Sync => String::new(),
        None if report.outcome == Outcome::Unchanged => {
            format!("{} is already withdrawn from {}", release_name(report), report.channel)
        }
        _ if others.is_empty() => describe_rollback(rollback, grace),
        _ => {
            format!("{}\n{}", several::overview(&rollback.runs), describe_rollback(rollback, grace))
        }
    })?;
    Ok(Exit::done_if(others.iter().chain([report]).all(|run| run.error.is_none())))
}

fn release_name(report: &Report) -> String {
    let version = report.version.as_ref().map(Version::to_string).unwrap_or_default();
    format!("{} {version}", report.project)
}

/// Names the channel, and the distributions in which it has changed.
fn changed_channel(report: &Report) -> String {
    let distributions: BTreeSet<_> = report
        .packages
        .iter()
        .filter_map(|package| Some(package.distribution.as_ref()?.as_str()))
        .collect();
    if distributions.is_empty() {
        report.channel.to_string()
    } else {
        format!("{} ({})", report.channel, distributions.iter().join(", "))
    }
}

/// Describes what a rollback has changed, and what remains to be done on clients.
fn describe_rollback(rollback: &RolledBack, grace: Duration) -> String {
    let report = &rollback.report;
    let channel = changed_channel(report);
    let remaining = match &report.previous_version {
        Some(version) => version.to_string(),
        None => "no release of it".to_owned(),
    };
    let grace = humantime::format_duration(grace);
    let mut text =
        format!("withdrew {} from {channel}, which now has {remaining}\n", release_name(report));
    let is_withdrawn_dependant =
        |run: &&Report| run.project != report.project && run.outcome == Outcome::RolledBack;
    for dependant in rollback.runs.iter().filter(is_withdrawn_dependant) {
        text += &format!("withdrew {} too\n", release_name(dependant));
    }
    text += &format!("The withdrawn files stay downloadable for {grace}.\n");

    let projects_without_release: BTreeSet<_> = rollback
        .runs
        .iter()
        .filter(|run| run.project != report.project && run.previous_version.is_none())
        .map(|run| &run.project)
        .collect();
    for project in projects_without_release {
        text += &format!("The channel now has no release of {project}.\n");
    }
    for other in &rollback.still_published_in {
        text += &format!("The channel {other} still has it.\n");
    }
    for project in &rollback.paused_projects {
        text += &format!("Automatic releases are paused until `debwright unpause {project}`.\n");
    }

    for command in &rollback.unpause_commands {
        text += &format!("Automatic changes to {} are paused until `{command}`.\n", report.channel);
    }

    if rollback.downgrade.replaced_by > report.version {
        text + "Clients that have it get the higher release with their next upgrade."
    } else {
        text + &downgrade_instructions(&rollback.downgrade)
    }
}

fn downgrade_instructions(downgrade: &Downgrade) -> String {
    let mut text = "Clients that have upgraded will not downgrade by themselves. ".to_owned();
    if !downgrade.commands.is_empty() {
        text += "On each, run `apt-get update`, and then the command for its distribution.";
        for (distribution, command) in &downgrade.commands {
            text += &format!("\nOn {distribution}:\n  {command}");
        }
    } else if let Some(command) = &downgrade.command {
        text += &format!("On each, run:\n  apt-get update\n  {command}");
    } else {
        text += "Remove it from them, or release a higher version.";
    }
    text
}
