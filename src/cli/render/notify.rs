//! Prints the results of `notify test`, `notify list` and `notify flush`.

use anyhow::Result;
use debwright_engine::journal::outbox::{Delivery, DeliveryState};
use debwright_engine::notify::{FlushResult, TestResult};
use serde_json::json;

use crate::cli::console::{BAD, Console, GOOD, WARN, table};
use crate::cli::exit::Exit;

pub fn tested(results: &[TestResult], console: &Console) -> Result<Exit> {
    console.result(&json!({ "endpoints": results }), || {
        let rows = results.iter().map(|tested| {
            let result = match &tested.error {
                None => format!("{GOOD}delivered{GOOD:#}"),
                Some(error) => format!("{BAD}failed{BAD:#}: {error}"),
            };
            [tested.endpoint.clone(), tested.format.clone(), result]
        });
        table(["ENDPOINT", "FORMAT", "RESULT"], rows)
    })?;
    Ok(Exit::done_if(results.iter().all(|tested| tested.delivered)))
}

pub fn list(deliveries: &[Delivery], console: &Console) -> Result<Exit> {
    console.result(&json!({ "deliveries": deliveries }), || {
        if deliveries.is_empty() {
            "No notifications yet.".to_owned()
        } else {
            table(
                ["TIME (UTC)", "ENDPOINT", "EVENT", "RUN", "STATE", "ATTEMPTS", "LAST ERROR"],
                deliveries.iter().map(delivery_row),
            )
        }
    })?;
    Ok(Exit::Done)
}

fn delivery_row(delivery: &Delivery) -> [String; 7] {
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

pub fn flushed(flushed: &FlushResult, console: &Console) -> Result<Exit> {
    console.warn(&flushed.warnings);
    console.result(&flushed, || match (flushed.delivered, flushed.given_up, flushed.waiting) {
        (0, 0, 0) => "Nothing is waiting.".to_owned(),
        (delivered, given_up, waiting) => {
            format!("{delivered} delivered, {given_up} given up, {waiting} still waiting.")
        }
    })?;
    Ok(Exit::done_if(flushed.warnings.is_empty()))
}
