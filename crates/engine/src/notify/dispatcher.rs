//! The threads that deliver. Each endpoint gets its own, so that a dead one holds up no other.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use debwright_base::clock::now;
use debwright_base::error::{Diagnostic, describe};
use debwright_base::stop::{POLL, Stop, Stopped};
use debwright_base::text;
use debwright_model::config::Config;
use debwright_model::config::notify::EventType;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::endpoint::Endpoint;
use super::event::{self, Data, Event};
use super::queue::{self, Pace};
use crate::journal::Journal;
use crate::journal::outbox::DeliveryState;

/// How often to look for events that another process has left.
const LOOK_AGAIN: Duration = Duration::from_secs(30);
/// For how long a command that is about to exit starts new attempts.
const LAST_CALL: Duration = Duration::from_secs(20);

/// Delivers in the background. Dropping it waits for nothing: an attempt that is under way ends
/// on its own thread, or is repeated by the next process.
pub struct Dispatcher {
    config: Arc<Config>,
    started_at: Timestamp,
    signals: Sender<Signal>,
    stop: Stop,
}

enum Signal {
    Wake,
    /// This endpoint's thread has ended.
    Idle(String),
}

impl Dispatcher {
    /// For the daemon, which has to give up orphans even if the config has no endpoint.
    pub fn start(config: Arc<Config>) -> Self {
        Self::start_if(config, |_| true)
    }

    /// For a command. Without endpoints, [`Self::finish`] does all that there is to do.
    pub fn beside_command(config: Arc<Config>) -> Self {
        Self::start_if(config, |endpoints| !endpoints.is_empty())
    }

    fn start_if(config: Arc<Config>, needed: fn(&[Endpoint]) -> bool) -> Self {
        let (signals, inbox) = mpsc::channel();
        let courier = Self { config, started_at: now(), signals, stop: Stop::default() };
        let dispatcher = DeliveryLoop {
            endpoints: Endpoint::with_recipients(&courier.config),
            config: courier.config.clone(),
            signals: courier.signals.clone(),
            stop: courier.stop.clone(),
            busy: BTreeSet::new(),
        };
        if needed(&dispatcher.endpoints)
            && let Err(error) = spawn(move || dispatcher.run(&inbox))
        {
            tracing::error!("notifications stay queued: {}", describe(&error));
        }
        courier
    }

    /// Says that new events were stored.
    pub fn wake(&self) {
        let _ = self.signals.send(Signal::Wake);
    }

    /// Makes one bounded attempt at each waiting delivery, and warns of all that did not arrive.
    pub fn finish(self, stop: &Stop) -> Vec<String> {
        let (config, started_at) = (self.config.clone(), self.started_at);
        drop(self);
        match sweep(&config, started_at, Some(Instant::now() + LAST_CALL), stop) {
            Ok(warnings) => warnings,
            Err(error) => vec![format!("notifications stay queued: {}", describe(&error))],
        }
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.stop.request(Stopped::Shutdown);
        self.wake();
    }
}

struct DeliveryLoop {
    config: Arc<Config>,
    endpoints: Vec<Endpoint>,
    signals: Sender<Signal>,
    stop: Stop,
    busy: BTreeSet<String>,
}

impl DeliveryLoop {
    fn run(mut self, inbox: &Receiver<Signal>) {
        let mut journal = None;
        while self.stop.check().is_ok() {
            let wait = self.dispatch(&mut journal).unwrap_or_else(|error| {
                tracing::error!("cannot read the outbox: {}", describe(&error));
                LOOK_AGAIN
            });
            for signal in inbox.recv_timeout(wait).into_iter().chain(inbox.try_iter()) {
                if let Signal::Idle(endpoint) = signal {
                    self.busy.remove(&endpoint);
                }
            }
        }
    }

    /// Starts a thread for each endpoint with work that is due, and says when to look again.
    fn dispatch(&mut self, journal: &mut Option<Journal>) -> Result<Duration> {
        let journal = match journal {
            Some(journal) => journal,
            None if !self.config.state.journal().exists() => return Ok(LOOK_AGAIN),
            None => journal.insert(Journal::open(&self.config.state)?),
        };
        queue::expire_orphans(journal, &self.endpoints)?;
        let mut wait = LOOK_AGAIN;
        for head in journal.queue_heads()? {
            let endpoint = self.endpoints.iter().find(|known| known.name == head.endpoint);
            match (endpoint, queue::until_due(&head, now())) {
                (Some(endpoint), Duration::ZERO) if !self.busy.contains(&endpoint.name) => {
                    self.deliver(endpoint.clone())?;
                    self.busy.insert(head.endpoint);
                }
                (_, Duration::ZERO) => {}
                (_, left) => wait = wait.min(left),
            }
        }
        Ok(wait)
    }

    fn deliver(&self, endpoint: Endpoint) -> Result<JoinHandle<()>> {
        let (state, stop) = (self.config.state.clone(), self.stop.clone());
        let signals = self.signals.clone();
        spawn(move || {
            if let Err(error) = queue::drain(&state, &endpoint, Pace::Due, &stop)
                && !error.is::<Stopped>()
            {
                tracing::error!("cannot deliver to {}: {}", endpoint.name, describe(&error));
                // With a full disk, the same event would otherwise be sent again without a pause.
                let _ = stop.sleep(10 * LOOK_AGAIN);
            }
            let _ = signals.send(Signal::Idle(endpoint.name));
        })
    }
}

/// What `flush` did.
#[derive(Default, Serialize, Deserialize)]
pub struct Flushed {
    pub delivered: usize,
    pub given_up: usize,
    pub waiting: u32,
    pub warnings: Vec<String>,
}

/// Tries every waiting delivery now.
pub fn flush(config: &Config, stop: &Stop) -> Result<Flushed> {
    if !config.state.journal().try_exists().unwrap_or(true) {
        return Ok(Flushed::default());
    }
    let (journal, since) = (Journal::open(&config.state)?, now());
    let warnings = sweep(config, since, None, stop)?;
    Ok(Flushed {
        delivered: journal.tried_since(DeliveryState::Delivered, since)?.len(),
        given_up: journal.tried_since(DeliveryState::GivenUp, since)?.len(),
        waiting: journal.outbox_summary()?.waiting,
        warnings,
    })
}

/// Drains every queue once. The warnings name what still waits, and what was given up since
/// `report_from`.
fn sweep(
    config: &Config,
    report_from: Timestamp,
    deadline: Option<Instant>,
    stop: &Stop,
) -> Result<Vec<String>> {
    if !config.state.journal().try_exists().unwrap_or(true) {
        return Ok(Vec::new());
    }
    let pace = Pace::Once { since: now(), deadline };
    let (journal, endpoints) = (Journal::open(&config.state)?, Endpoint::with_recipients(config));
    queue::expire_orphans(&journal, &endpoints)?;
    let known = |name: &str| endpoints.iter().find(|endpoint| endpoint.name == name);
    let mut workers = Vec::new();
    for endpoint in journal.queue_heads()?.iter().filter_map(|head| known(&head.endpoint)) {
        let (state, own, stop) = (config.state.clone(), endpoint.clone(), stop.clone());
        workers.push((endpoint, spawn(move || queue::drain(&state, &own, pace, &stop))?));
    }
    let mut warnings = Vec::new();
    for (endpoint, worker) in workers {
        if let Some(Err(error)) = join(worker, deadline.map(|end| end + endpoint.timeout()), stop) {
            warnings.push(format!("cannot deliver to {}: {}", endpoint.name, describe(&error)));
        }
    }
    for lost in journal.tried_since(DeliveryState::GivenUp, report_from)? {
        let reason = lost.last_error.unwrap_or_default();
        warnings.push(format!("gave up sending {} to {}: {reason}", lost.event, lost.endpoint));
    }
    for head in journal.queue_heads()? {
        let count = text::counted(journal.queue_length(&head.endpoint)? as usize, "notification");
        let reason = match known(&head.endpoint) {
            Some(_) => head.last_error.as_deref().unwrap_or("no attempt has ended yet"),
            None => queue::ORPHANED,
        };
        warnings.push(format!(
            "{count} still queued for {} ({reason}); `debwright notify flush` tries again",
            head.endpoint
        ));
    }
    Ok(warnings)
}

/// How a test message fared.
#[derive(Serialize, Deserialize)]
pub struct Tested {
    pub endpoint: String,
    pub format: String,
    pub delivered: bool,
    pub error: Option<String>,
}

/// Sends a test message to one endpoint or to all. It bypasses the outbox, so that it neither
/// waits behind real events nor turns up days later.
pub fn test(config: &Config, only: Option<&str>, stop: &Stop) -> Result<Vec<Tested>> {
    let mut endpoints = Endpoint::all(config);
    let names = endpoints.iter().map(|endpoint| &*endpoint.name).collect::<Vec<_>>().join(", ");
    endpoints.retain(|endpoint| only.is_none_or(|name| name == endpoint.name));
    if endpoints.is_empty() {
        let file = config.path.display();
        return Err(Diagnostic::usage(match only.filter(|_| !names.is_empty()) {
            Some(_) => format!("{file} has no endpoint of that name; it has: {names}"),
            None => format!("{file} has no [[webhook]] or [[email]] table"),
        })
        .into());
    }
    let mut workers = Vec::new();
    for endpoint in &endpoints {
        let data = Data::Test { endpoint: endpoint.name.clone() };
        let body = Event { kind: EventType::Test, timestamp: now(), data }.body()?;
        let own = endpoint.clone();
        let send = move || {
            let sent = own.send(&event::new_id(), &body).map_err(|no| anyhow!(no.reason))?;
            let reasons: Vec<_> = sent.missed.into_iter().map(|(_, no)| no.reason).collect();
            ensure!(reasons.is_empty(), "{}", reasons.join("; "));
            Ok(())
        };
        workers.push((endpoint, spawn(send)?));
    }
    let results = workers.into_iter().map(|(endpoint, worker)| {
        let error = join(worker, None, stop).ok_or(Stopped::Interrupt)?.err();
        Ok(Tested {
            endpoint: endpoint.name.clone(),
            format: endpoint.format().to_owned(),
            delivered: error.is_none(),
            error: error.as_ref().map(describe),
        })
    });
    results.collect()
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    thread::Builder::new().name("courier".to_owned()).spawn(work).context("cannot start a thread")
}

/// The thread's result, or `None` after a stop or the deadline, which leave it running.
fn join(worker: JoinHandle<Result<()>>, end: Option<Instant>, stop: &Stop) -> Option<Result<()>> {
    while !worker.is_finished() {
        if end.is_some_and(|end| Instant::now() >= end) || stop.sleep(POLL / 10).is_err() {
            return None;
        }
    }
    let result = worker.join().unwrap_or_else(|_| Err(anyhow!("its thread panicked")));
    Some(result).filter(|result| !result.as_ref().is_err_and(|error| error.is::<Stopped>()))
}
