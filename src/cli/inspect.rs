//! `status`, `history`, `show` and `logs`.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::console::{BOLD, Console, DIM, Frame, WARN, table};
use super::terminal::duration;
use super::{Exit, text};
use crate::base::stop::POLL;
use crate::journal::Journal;
use crate::model::{Outcome, Report, RunId};
use crate::release::Session;
use crate::release::status::{self, ProjectStatus, RunDetail, Status};

#[derive(clap::Args)]
pub struct History {
    /// Only this project's runs
    project: Option<String>,
    /// How many to list
    #[arg(short = 'n', value_name = "N", default_value_t = 20)]
    limit: u32,
    /// Only runs older than this one
    #[arg(long, value_name = "RUN")]
    before: Option<RunId>,
}

#[derive(clap::Args)]
pub struct Logs {
    /// The run's number, as `history` lists it
    run: RunId,
    /// Go on printing until the run ends
    #[arg(short, long)]
    follow: bool,
}

pub fn status(session: Session, console: &Console) -> Result<Exit> {
    let config = session.config;
    let status = Status::read(config, &Journal::open(&config.state)?, Timestamp::now())?;
    console.result(&status, || {
        let daemon = crate::base::fs::Lock::is_held(&config.state.lock("daemon"));
        let mut words: String =
            status.projects.iter().map(|project| project_status(project, daemon) + "\n").collect();
        if status.projects.is_empty() {
            words += &format!("{} has no project yet.\n", config.path.display());
        }
        words + &warnings(&status.warnings)
    })?;
    Ok(Exit::Done)
}

fn warnings(warnings: &[String]) -> String {
    warnings.iter().map(|warning| format!("{WARN}warning:{WARN:#} {warning}\n")).collect()
}

fn project_status(project: &ProjectStatus, daemon: bool) -> String {
    let mut rows: Vec<_> = project
        .channels
        .iter()
        .map(|channel| (channel.name.as_str(), channel.version.to_string()))
        .collect();
    let last_run = project.last_run.as_ref().map(|report| {
        let cause = report.error.as_ref().map(|error| {
            format!(" in {}: {}", error.step, crate::notes::plain::line(&error.message, 200))
        });
        format!(
            "{} at {}: {}{}",
            text::or_dash(&report.run),
            text::time(report.started_at),
            text::outcome(report.outcome),
            cause.unwrap_or_default()
        )
    });
    rows.push((
        "last run",
        last_run.unwrap_or_else(|| format!("none yet; try `debwright release {}`", project.name)),
    ));
    let next = match (&project.paused, project.next_firing) {
        (Some(why), _) => {
            format!("{WARN}{why}{WARN:#}; `debwright unpause {}` ends that", project.name)
        }
        (None, Some(time)) => text::time(time) + if daemon { "" } else { ", but no daemon runs" },
        (None, None) => "on request only".to_owned(),
    };
    rows.push(("next", next));
    let lines: String =
        rows.iter().map(|(name, value)| format!("  {DIM}{name:9}{DIM:#} {value}\n")).collect();
    format!("{BOLD}{}{BOLD:#}\n{lines}", project.name)
}

pub fn history(args: History, session: Session, console: &Console) -> Result<Exit> {
    let project = args.project.map(|name| session.config.project(Some(&name))).transpose()?;
    let journal = Journal::open(&session.config.state)?;
    let history = status::History::read(
        &journal,
        project.map(|project| &project.name),
        args.before,
        args.limit,
    )?;
    let row = |report: &Report| {
        [
            text::or_dash(&report.run),
            report.project.to_string(),
            text::outcome(report.outcome),
            text::or_dash(&report.version),
            report.channel.to_string(),
            report.trigger.to_string(),
            text::time(report.started_at),
            text::or_dash(&report.seconds().map(duration)),
        ]
    };
    console.result(&history, || match history.runs.is_empty() {
        true => "No runs yet.".to_owned(),
        false => table(
            ["RUN", "PROJECT", "OUTCOME", "VERSION", "CHANNEL", "TRIGGER", "STARTED", "TOOK"],
            history.runs.iter().map(row),
        ),
    })?;
    Ok(Exit::Done)
}

pub fn show(run: RunId, session: Session, console: &Console) -> Result<Exit> {
    let detail = RunDetail::read(&Journal::open(&session.config.state)?, run)?;
    console.result(&detail, || {
        let report = &detail.report;
        let title = format!(
            "{BOLD}Run {run}: {} {}{BOLD:#}",
            report.project,
            report.version.as_ref().map(ToString::to_string).unwrap_or_default()
        );
        let head = format!(
            "{title}\n  {}, started {} ({})\n{}",
            text::outcome(report.outcome),
            text::time(report.started_at),
            report.trigger,
            text::facts(report)
        );
        let steps = detail.steps.iter().map(|step| {
            [
                step.step.to_string(),
                step.status.to_string(),
                text::or_dash(&step.seconds.map(duration)),
                step.summary.clone(),
            ]
        });
        let checks = report.checks.iter().map(|check| {
            [check.name.clone(), text::check_status(check.status), check.detail.clone()]
        });
        let deliveries = detail.deliveries.iter().map(|d| {
            [
                d.event.to_string(),
                d.endpoint.clone(),
                d.state.to_string(),
                d.last_error.clone().unwrap_or_default(),
            ]
        });
        let accepted = report.abi_break_accepted.as_ref().map(|it| {
            format!("{} accepted an ABI break at {}: {}", it.by, text::time(it.at), it.what)
        });
        let sections = [
            head,
            table(["STEP", "STATUS", "TOOK", ""], steps),
            text::packages(report),
            table(["CHECK", "STATUS", ""], checks),
            accepted.unwrap_or_default(),
            detail.notes.as_ref().map(|notes| notes.text()).unwrap_or_default(),
            table(["EVENT", "ENDPOINT", "STATE", ""], deliveries),
            warnings(&report.warnings),
            report.error.as_ref().map(text::failure).unwrap_or_default(),
        ];
        let filled: Vec<_> = sections
            .iter()
            .map(|section| section.trim_matches('\n'))
            .filter(|section| !section.is_empty())
            .collect();
        filled.join("\n\n")
    })?;
    Ok(Exit::Done)
}

/// With `--json`, the log is one object, written piece by piece since it may be large.
pub fn logs(Logs { run, follow }: Logs, session: Session, console: &Console) -> Result<Exit> {
    let journal = Journal::open(&session.config.state)?;
    let running = || anyhow::Ok(follow && journal.existing_run(run)?.outcome == Outcome::Running);
    journal.existing_run(run)?;
    let path = session.config.state.log(run);
    let mut reader = loop {
        match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && running()? => {
                session.stop.sleep(POLL)?
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("run {run} has no log; old logs are pruned, and only releases write one")
            }
            file => {
                break BufReader::new(
                    file.with_context(|| format!("cannot read {}", path.display()))?,
                );
            }
        }
    };
    let frame = |text: String| console.json.then(|| console.send(Frame::Out(text)));
    frame(format!("{{\"run\": {run}, \"log\": \""));
    let (mut pending, mut more) = (Vec::new(), true);
    while more {
        more = running()? && session.stop.check().is_ok();
        loop {
            let at_end = reader.read_until(b'\n', &mut pending)? == 0;
            // Half a line may end in half a character.
            if (pending.ends_with(b"\n") || !more)
                && (at_end || pending.len() > 1 << 16)
                && !pending.is_empty()
            {
                let text = String::from_utf8_lossy(&std::mem::take(&mut pending)).into_owned();
                let quoted = serde_json::to_string(&text)?;
                console.send(Frame::Out(if console.json {
                    quoted[1..quoted.len() - 1].to_owned()
                } else {
                    text
                }));
            }
            if at_end {
                break;
            }
        }
        if more {
            std::thread::sleep(POLL);
        }
    }
    frame("\"}\n".to_owned());
    Ok(Exit::Done)
}
