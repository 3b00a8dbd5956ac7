//! `release`, `build` and `reproduce`.

use std::path::Path;

use anyhow::Result;
use debwright_engine::release::local::Reproduction;
use debwright_model::notes::Notes;
use debwright_model::{Kind, Outcome, Report, Step};

use crate::cli::console::{BAD, Console, Frame, GOOD, table};
use crate::cli::display;
use crate::cli::exit::Exit;

/// Prints the result, and for a failure what happened and what to do.
pub fn conclude(report: &Report, console: &Console, text: impl FnOnce() -> String) -> Result<Exit> {
    explain_failure(report, console);
    console.result(report, text)?;
    Ok(Exit::done_if(report.error.is_none()))
}

pub fn explain_failure(report: &Report, console: &Console) {
    let Some(failure) = &report.error else { return };
    let mut words = display::failure(failure);
    if let Some(run) = report.run {
        words += &format!("The whole log: debwright logs {run}\n");
        for target in report.named_targets().filter(|target| target.error.is_some()) {
            words += &format!("That of {0}: debwright logs {run} --target {0}\n", target.name);
        }
    }
    if report.resumable && failure.step != Step::Plan {
        words += &match (report.kind, failure.step) {
            (Kind::Release, _) => format!("`debwright release {}` will resume this run.\n", report.project),
            (_, Step::Sync) => "The change is made here; `debwright repo sync`, or the same command again, copies it and finishes this run.\n".to_owned(),
            _ => "Repeating the command will resume this run.\n".to_owned(),
        };
    }
    console.send(Frame::Err(words));
}

pub fn closing_words(report: &Report, notes: &Notes, repository: &Path) -> String {
    let (project, version) = (&report.project, display::or_dash(&report.version));
    match report.outcome {
        Outcome::Released => {
            let run = display::or_dash(&report.run);
            let flag =
                if report.named_targets().next().is_some() { " --distribution NAME" } else { "" };
            format!(
                "{GOOD}Released {project} {version}{GOOD:#}\n{}{}\nNext: `debwright show {run}` for the details; serve {} and give clients `debwright repo key{flag}`.",
                display::facts(report),
                display::packages(report),
                repository.display()
            )
        }
        Outcome::Unchanged => format!(
            "{project} is unchanged since {}. To release it anyway, add --force.",
            display::or_dash(&report.previous_version)
        ),
        Outcome::Waiting if !report.awaits_rebuild_of.is_empty() => format!(
            "{project} {version} is verified, and is waiting {}, because of an ABI break.\nIt is published together with them. `debwright release --all` builds them, and `debwright cancel {}` gives this release up.",
            report.reason_for_waiting(),
            display::or_dash(&report.run)
        ),
        Outcome::Waiting => format!(
            "{project} {version} is waiting for its review: {}\nOnce that has landed, the daemon or `debwright release {project}` goes on. `debwright cancel {}` gives it up.",
            display::or_dash(&report.review),
            display::or_dash(&report.run)
        ),
        Outcome::Planned => format!(
            "Planned {project} {version}; nothing was pushed.\n{}\n{}",
            display::facts(report),
            notes.text()
        ),
        _ => not_done(report),
    }
}

fn not_done(report: &Report) -> String {
    format!("{BAD}{}: {}{BAD:#}\n{}", report.project, report.outcome, display::packages(report))
}

pub fn built(report: &Report) -> String {
    if report.outcome != Outcome::Built {
        return not_done(report);
    }
    format!(
        "{GOOD}Built {} {}{GOOD:#} from the remote's {:.10}; nothing was pushed or published.\n{}",
        report.project,
        display::or_dash(&report.version),
        display::or_dash(&report.source_commit),
        display::packages(report)
    )
}

pub fn reproduced(result: &Reproduction, console: &Console) -> Result<Exit> {
    if let Some(failure) = &result.error {
        console.send(Frame::Err(display::failure(failure)));
    }
    console.result(&result, || {
        let rows = result.packages.iter().map(|package| {
            let verdict = match (&package.sha256, &package.rebuilt_sha256) {
                (then, now) if then == now => format!("{GOOD}identical{GOOD:#}"),
                (_, None) => format!("{BAD}missing{BAD:#}"),
                (None, _) => format!("{BAD}new{BAD:#}"),
                _ => format!("{BAD}different{BAD:#}"),
            };
            [
                package.target.label(&package.name),
                verdict,
                display::or_dash(&package.rebuilt_sha256),
            ]
        });
        let mut words = table(["PACKAGE", "RESULT", "SHA256"], rows);
        if let Some(directory) = &result.directory {
            words += &format!(
                "The rebuilt packages are in {}; diffoscope shows what differs.\n",
                directory.display()
            );
            words.extend(result.toolchain_changes.iter().map(|change| format!("  {change}\n")));
        }
        words
    })?;
    Ok(Exit::done_if(result.identical))
}
