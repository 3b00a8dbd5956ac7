//! `release`, `build` and `reproduce`.

use std::path::PathBuf;

use anyhow::Result;

use super::console::{BAD, Console, Frame, GOOD, table};
use super::{Exit, text};
use crate::apt::Repository;
use crate::model::{Outcome, Report, RunId, Step, Trigger};
use crate::notes::Notes;
use crate::release::{self, Options, Session, local};
use crate::version::{Ask, Level};

#[derive(clap::Args)]
pub struct Release {
    /// May be left out where the config has one project
    project: Option<String>,
    /// Show the plan, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Release even if nothing has changed
    #[arg(long)]
    force: bool,
    /// Jump to this build number
    #[arg(long, value_name = "N")]
    build: Option<u64>,
    /// Raise this part of the version too; `revision` keeps the build number
    #[arg(long, value_name = "PART", ignore_case = true)]
    bump: Option<Level>,
    /// Let the release through although it breaks the ABI, and record who said so
    #[arg(long)]
    accept_abi_break: bool,
}

#[derive(clap::Args)]
pub struct Build {
    /// May be left out where the config has one project
    project: Option<String>,
    /// The folder for the packages, their manifest and the log
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Where the files will be for the caller, when the daemon builds them.
    #[arg(skip)]
    pub shown_at: Option<PathBuf>,
}

pub fn release(args: Release, session: Session, console: &Console) -> Result<Exit> {
    let project = session.config.project(args.project.as_deref())?;
    let options = Options {
        force: args.force,
        ask: Ask { build: args.build, bump: args.bump },
        accept_abi_break: args.accept_abi_break,
        ..Options::plain(Trigger::Manual)
    };
    let (report, notes) = match args.dry_run {
        true => local::dry_run(session, project, options)?,
        false => (release::release(session, project, options)?, Notes::default()),
    };
    conclude(&report, console, || closing_words(&report, &notes, session))
}

/// Prints the result, and for a failure what happened and what to do.
pub fn conclude(report: &Report, console: &Console, text: impl FnOnce() -> String) -> Result<Exit> {
    if let Some(failure) = &report.error {
        let mut words = text::failure(failure);
        if let Some(run) = report.run {
            words += &format!("The whole log: debwright logs {run}\n");
        }
        if report.resumable && failure.step != Step::Plan {
            words += &format!("`debwright release {}` goes on with this run.\n", report.project);
        }
        console.send(Frame::Err(words));
    }
    console.result(report, text)?;
    Ok(Exit::done_if(report.error.is_none()))
}

pub fn closing_words(report: &Report, notes: &Notes, session: Session) -> String {
    let (project, version) = (&report.project, text::or_dash(&report.version));
    match report.outcome {
        Outcome::Released => {
            let (run, repository) =
                (text::or_dash(&report.run), Repository::new(session.config).dir());
            format!(
                "{GOOD}Released {project} {version}{GOOD:#}\n{}{}\nNext: `debwright show {run}` for the details; serve {} and give clients `debwright repo key`.",
                text::facts(report),
                text::packages(report),
                repository.display()
            )
        }
        Outcome::Unchanged => format!(
            "{project} is unchanged since {}. To release it anyway, add --force.",
            text::or_dash(&report.previous_version)
        ),
        Outcome::Planned => format!(
            "Planned {project} {version}; nothing was pushed.\n{}\n{}",
            text::facts(report),
            notes.text()
        ),
        outcome => format!("{BAD}{project}: {outcome}{BAD:#}\n{}", text::packages(report)),
    }
}

pub fn build(args: Build, session: Session, console: &Console) -> Result<Exit> {
    let project = session.config.project(args.project.as_deref())?;
    let mut report = local::build(session, project, &std::path::absolute(&args.out)?)?;
    if let Some(folder) = args.shown_at {
        for package in &mut report.packages {
            package.path = folder.join(package.path.file_name().unwrap_or_default());
        }
    }
    conclude(&report, console, || match report.outcome {
        Outcome::Built => format!(
            "{GOOD}Built {} {}{GOOD:#} from the remote's {:.10}; nothing was pushed or published.\n{}",
            project.name,
            text::or_dash(&report.version),
            text::or_dash(&report.source_commit),
            text::packages(&report)
        ),
        _ => closing_words(&report, &Notes::default(), session),
    })
}

pub fn reproduce(run: RunId, session: Session, console: &Console) -> Result<Exit> {
    let result = local::reproduce(session, run)?;
    if let Some(failure) = &result.error {
        console.send(Frame::Err(text::failure(failure)));
    }
    console.result(&result, || {
        let rows = result.packages.iter().map(|package| {
            let verdict = match (&package.sha256, &package.rebuilt_sha256) {
                (then, now) if then == now => format!("{GOOD}identical{GOOD:#}"),
                (_, None) => format!("{BAD}missing{BAD:#}"),
                (None, _) => format!("{BAD}new{BAD:#}"),
                _ => format!("{BAD}different{BAD:#}"),
            };
            [package.name.clone(), verdict, text::or_dash(&package.rebuilt_sha256)]
        });
        let mut words = table(["PACKAGE", "RESULT", "SHA256"], rows);
        if let Some(folder) = &result.folder {
            words += &format!(
                "The rebuilt packages are in {}; diffoscope shows what differs.\n",
                folder.display()
            );
            words.extend(result.toolchain_changes.iter().map(|change| format!("  {change}\n")));
        }
        words
    })?;
    Ok(Exit::done_if(result.identical))
}
