//! `schedule`: shows the times of a project's next scheduled runs.

use std::iter;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_model::config::Config;
use debwright_model::config::source::Branch;
use jiff::Timestamp;
use serde_json::json;

use super::console::Console;
use super::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// The project; optional if the config has only one
    project: Option<String>,
    /// Show the runs of this maintenance branch
    #[arg(long)]
    branch: Option<Branch>,
    /// Show the runs after this time, such as 2030-01-31T12:00:00Z [default: now]
    #[arg(long, value_name = "RFC3339")]
    from: Option<Timestamp>,
    /// The number of runs to show, at most 100,000
    #[arg(short = 'n', value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=100_000))]
    count: u32,
}

pub fn run(args: Args, config: &Config, console: &Console) -> Result<Exit> {
    let project = config.project(args.project.as_deref())?.on_branch(args.branch.as_ref())?;
    let schedule = project.schedule.as_ref().ok_or_else(|| {
        Diagnostic::usage(format!(
            "{} has no `schedule`, so it is released only on request",
            project.line()
        ))
    })?;

    let next_after = |time| schedule.next_after(&project.timezone, time);
    let first = next_after(args.from.unwrap_or_else(Timestamp::now));
    let times: Vec<_> = iter::successors(first, |time| next_after(time.timestamp()))
        .take(args.count as usize)
        .map(|time| time.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string())
        .collect();
    console.result(&json!({ "project": project.name, "firings": times }), || times.join("\n"))?;
    Ok(Exit::Done)
}
