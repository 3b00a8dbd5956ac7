//! `schedule`: previews firings.

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_model::config::Config;
use jiff::Timestamp;

use super::console::Console;
use super::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// May be left out where the config has one project
    project: Option<String>,
    /// Show the firings after this instant [default: now]
    #[arg(long, value_name = "RFC3339")]
    from: Option<Timestamp>,
    /// How many to show
    #[arg(short = 'n', value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(..=100_000))]
    count: u32,
}

pub fn run(args: Args, config: &Config, console: &Console) -> Result<Exit> {
    let project = config.project(args.project.as_deref())?;
    let line = project.schedule.as_ref().ok_or_else(|| {
        Diagnostic::usage(format!(
            "{} has no `schedule`, so it is released only on request",
            project.name
        ))
    })?;
    let next = |after| line.next_after(&project.timezone, after);
    let times = std::iter::successors(next(args.from.unwrap_or_else(Timestamp::now)), |time| {
        next(time.timestamp())
    });
    let firings: Vec<_> = times
        .take(args.count as usize)
        .map(|time| time.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string())
        .collect();
    console.result(&serde_json::json!({ "project": project.name, "firings": firings }), || {
        firings.join("\n")
    })?;
    Ok(Exit::Done)
}
