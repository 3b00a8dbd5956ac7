//! `notify test`, `notify list` and `notify flush`.

use anyhow::Result;
use serde_json::json;

use super::Exit;
use super::console::{BAD, Console, GOOD, WARN, table};
use crate::journal::Journal;
use crate::journal::outbox::{Delivery, DeliveryState};
use crate::notify;
use crate::release::Session;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Send a test message now, and say whether it arrived
    Test {
        /// The endpoint's name [default: all endpoints]
        endpoint: Option<String>,
    },
    /// Show the newest deliveries, and all that wait or were lately given up
    List {
        /// How many of the newest to show
        #[arg(short = 'n', long, default_value_t = 20, value_name = "N")]
        limit: u32,
    },
    /// Try every waiting delivery now
    Flush,
}

pub fn run(args: Args, session: Session, console: &Console) -> Result<Exit> {
    match args.command {
        Command::Test { endpoint } => test(endpoint.as_deref(), session, console),
        Command::List { limit } => list(limit, session, console),
        Command::Flush => flush(session, console),
    }
}

fn test(endpoint: Option<&str>, session: Session, console: &Console) -> Result<Exit> {
    let results = notify::test(session.config, endpoint, session.stop)?;
    console.result(&json!({ "endpoints": results }), || {
        let rows = results.iter().map(|tested| {
            let result = match &tested.error {
                None => format!("{GOOD}delivered{GOOD:#}"),
                Some(error) => format!("{BAD}failed{BAD:#}: {error}"),
            };
            [tested.endpoint.clone(), tested.format.to_owned(), result]
        });
        table(["ENDPOINT", "FORMAT", "RESULT"], rows)
    })?;
    Ok(if results.iter().all(|tested| tested.delivered) { Exit::Done } else { Exit::Failed })
}

fn list(limit: u32, session: Session, console: &Console) -> Result<Exit> {
    let state = &session.config.state;
    let deliveries = match state.journal().try_exists() {
        Ok(false) => Vec::new(),
        _ => Journal::open(state)?.recent_deliveries(limit)?,
    };
    console.result(&json!({ "deliveries": deliveries }), || match deliveries.is_empty() {
        true => "No notifications yet.".to_owned(),
        false => table(
            ["TIME (UTC)", "ENDPOINT", "EVENT", "RUN", "STATE", "ATTEMPTS", "LAST ERROR"],
            deliveries.iter().map(row),
        ),
    })?;
    Ok(Exit::Done)
}

fn row(delivery: &Delivery) -> [String; 7] {
    [
        delivery.created_at.strftime("%Y-%m-%d %H:%M:%S").to_string(),
        delivery.endpoint.clone(),
        delivery.event.to_string(),
        delivery.run.map(|run| run.to_string()).unwrap_or_default(),
        match delivery.state {
            DeliveryState::Waiting => format!("{WARN}waiting{WARN:#}"),
            DeliveryState::Delivered => format!("{GOOD}delivered{GOOD:#}"),
            DeliveryState::GivenUp => format!("{BAD}given up{BAD:#}"),
        },
        delivery.attempts.to_string(),
        delivery.last_error.clone().unwrap_or_default(),
    ]
}

fn flush(session: Session, console: &Console) -> Result<Exit> {
    let flushed = notify::flush(session.config, session.stop)?;
    flushed.warnings.iter().for_each(|warning| session.warn(warning));
    console.result(&flushed, || match (flushed.delivered, flushed.given_up, flushed.waiting) {
        (0, 0, 0) => "Nothing is waiting.".to_owned(),
        (delivered, given_up, waiting) => {
            format!("{delivered} delivered, {given_up} given up, {waiting} still waiting.")
        }
    })?;
    Ok(if flushed.warnings.is_empty() { Exit::Done } else { Exit::Failed })
}
