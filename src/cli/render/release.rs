//! Prints the results of `release`, `build` and `reproduce`.

use std::path::Path;

use anyhow::Result;
use debwright_engine::release::local::Reproduction;
use debwright_model::notes::Notes;
use debwright_model::{Kind, Outcome, Report, Step};

use crate::cli::console::{BAD, Console, Frame, GOOD, table};
use crate::cli::display;
use crate::cli::exit::Exit;

/// Prints a run's failure, if any, and then its result. Returns the exit status for the run.
pub fn conclude(report: &Report, console: &Console, text: impl FnOnce() -> String) -> Result<Exit> {
    explain_failure(report, console);
    console.result(report, text)?;
    Ok(Exit::done_if(report.error.is_none()))
}

/// Prints why a run has failed, where its log is and how to resume it. Does nothing on success.
pub fn explain_failure(report: &Report, console: &Console) {
    let Some(failure) = &report.error else { return };
    let mut text = display::failure(failure);
    if let Some(run) = report.run {
        text += &format!("The whole log: debwright logs {run}\n");
        for target in report.named_targets().filter(|target| target.error.is_some()) {
            text += &format!("The log of {0}: debwright logs {run} --target {0}\n", target.name);
        }
    }
    if report.resumable && failure.step != Step::Plan {
        text += &if report.kind == Kind::Release {
            let command = report.line().release_command();
            if failure.step < Step::Publish {
                format!(
                    "`{command}` will resume this run. After a new commit, it starts a new run.\n"
                )
            } else {
                format!("`{command}` will resume this run.\n")
            }
        } else if failure.step == Step::Sync {
            "The local repository has been changed. To copy the change and finish this run, run \
             `debwright repo sync` or repeat the command.\n"
                .to_owned()
        } else {
            "Repeating the command will resume this run.\n".to_owned()
        };
    }
    console.send(Frame::Err(text));
}

/// Summarizes the outcome of `release`, and suggests what to do next.
pub fn summary(report: &Report, notes: &Notes, repository: &Path) -> String {
    let project = report.line();
    let version = display::or_dash(&report.version);
    let run = display::or_dash(&report.run);
    match report.outcome {
        Outcome::Released => {
            let flag =
                if report.named_targets().next().is_some() { " --distribution NAME" } else { "" };
            format!(
                "{GOOD}Released {project} {version}{GOOD:#}\n{}{}\n\
                 Next: run `debwright show {run}` for the details. Serve {}, and give clients the \
                 output of `debwright repo key{flag}`.",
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
            "{project} {version} is verified, and is waiting {}, because of an ABI break.\n\
             It will be published together with them. Run `debwright release --all` to build them, \
             or `debwright cancel {run}` to abandon this release.",
            report.reason_for_waiting()
        ),
        Outcome::Waiting => format!(
            "{project} {version} is waiting for its review: {}\n\
             Once the review has landed, the daemon or `{}` continues the \
             run. Run `debwright cancel {run}` to abandon it.",
            display::or_dash(&report.review),
            project.release_command()
        ),
        Outcome::Planned => format!(
            "Planned {project} {version}; nothing was pushed.\n{}\n{}",
            display::facts(report),
            notes.text()
        ),
        _ => unsuccessful(report),
    }
}

/// Summarizes a run that has failed or was stopped.
fn unsuccessful(report: &Report) -> String {
    let has_failed_gate = report.error.as_ref().is_some_and(|error| error.step == Step::Verify);
    let note = if has_failed_gate { ". These packages are not published." } else { "" };
    let packages = display::packages(report);
    format!("{BAD}{}: {}{BAD:#}{note}\n{packages}", report.project, report.outcome)
}

/// Summarizes the outcome of `build`.
pub fn built(report: &Report) -> String {
    if report.outcome != Outcome::Built {
        return unsuccessful(report);
    }
    format!(
        "{GOOD}Built {} {}{GOOD:#} from the remote's {:.10}; nothing was pushed or published.\n{}",
        report.project,
        display::or_dash(&report.version),
        display::or_dash(&report.source_commit),
        display::packages(report)
    )
}

/// Prints which packages of a rebuild are identical to the original ones.
pub fn reproduced(result: &Reproduction, console: &Console) -> Result<Exit> {
    if let Some(failure) = &result.error {
        console.send(Frame::Err(display::failure(failure)));
    }
    console.result(&result, || {
        let rows = result.packages.iter().map(|package| {
            let verdict = match (&package.sha256, &package.rebuilt_sha256) {
                (original, rebuilt) if original == rebuilt => format!("{GOOD}identical{GOOD:#}"),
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
        let mut text = table(["PACKAGE", "RESULT", "SHA256"], rows);
        if let Some(directory) = &result.directory {
            text += &format!(
                "The rebuilt packages are in {}; diffoscope shows what differs.\n",
                directory.display()
            );
            text.extend(result.toolchain_changes.iter().map(|change| format!("  {change}\n")));
        }
        text
    })?;
    Ok(Exit::done_if(result.identical))
}
