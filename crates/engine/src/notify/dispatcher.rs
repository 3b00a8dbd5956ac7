//! The threads that deliver notifications.
//!
//! Each endpoint gets a thread of its own, so that a dead endpoint does not hold up the others.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use debwright_base::clock::now;
use debwright_base::error::{Diagnostic, describe};
use debwright_base::stop::{POLL, Stop, Stopped};
use debwright_base::text;
use debwright_model::config::Config;
use debwright_model::config::notify::EventType;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::endpoint::Endpoint;
use super::event::{self, Data, Event};
use super::queue::{self, Selection};
use crate::journal::Journal;
use crate::journal::outbox::DeliveryState;

/// How often to look for events that another process has stored.
const POLL_INTERVAL: Duration = Duration::from_secs(30);
/// How long a command that is about to exit keeps starting new attempts.
const FINISH_TIMEOUT: Duration = Duration::from_secs(20);

/// Delivers notifications in the background. Dropping it does not wait: an attempt that is under
/// way either ends on its own thread or is repeated by the next process.
pub struct Dispatcher {
    config: Arc<Config>,
    started_at: Timestamp,
    signals: Sender<Signal>,
    stop: Stop,
}

/// A message to the [`DeliveryLoop`].
enum Signal {
    /// There are new events, or the dispatcher has been dropped.
    Wake,
    /// This endpoint's thread has ended.
    Idle(String),
}

impl Dispatcher {
    /// Starts the daemon's dispatcher. It runs even if the config has no endpoint, because it has
    /// to give up the deliveries to endpoints that were removed.
    pub fn start(config: Arc<Config>) -> Self {
        Self::start_if(config, |_| true)
    }

    /// Starts a command's dispatcher. If the config has no endpoint, it starts no thread, because
    /// [`Self::finish`] does everything that is necessary.
    pub fn for_command(config: Arc<Config>) -> Self {
        Self::start_if(config, |endpoints| !endpoints.is_empty())
    }

    fn start_if(config: Arc<Config>, is_needed: fn(&[Endpoint]) -> bool) -> Self {
        let (signals, inbox) = mpsc::channel();
        let dispatcher = Self { config, started_at: now(), signals, stop: Stop::default() };
        let delivery_loop = DeliveryLoop {
            endpoints: Endpoint::with_recipients(&dispatcher.config),
            config: dispatcher.config.clone(),
            signals: dispatcher.signals.clone(),
            stop: dispatcher.stop.clone(),
            busy: BTreeSet::new(),
        };
        if is_needed(&delivery_loop.endpoints)
            && let Err(error) = spawn(move || delivery_loop.run(&inbox))
        {
            tracing::error!("notifications stay queued: {}", describe(&error));
        }
        dispatcher
    }

    /// Makes the dispatcher look for new events at once.
    pub fn wake(&self) {
        let _ = self.signals.send(Signal::Wake);
    }

    /// Makes one attempt at each waiting delivery, within a time limit. Returns warnings about the
    /// notifications that did not arrive.
    pub fn finish(self, stop: &Stop) -> Vec<String> {
        let config = self.config.clone();
        let started_at = self.started_at;
        drop(self);
        match drain_all(&config, started_at, Some(Instant::now() + FINISH_TIMEOUT), stop) {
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

/// Watches the outbox, and starts a thread for each endpoint that has a delivery due.
struct DeliveryLoop {
    config: Arc<Config>,
    endpoints: Vec<Endpoint>,
    signals: Sender<Signal>,
    stop: Stop,
    /// The names of the endpoints that have a running thread.
    busy: BTreeSet<String>,
}

impl DeliveryLoop {
    fn run(mut self, inbox: &Receiver<Signal>) {
        let mut journal = None;
        while self.stop.check().is_ok() {
            let wait = self.dispatch(&mut journal).unwrap_or_else(|error| {
                tracing::error!("cannot read the outbox: {}", describe(&error));
                POLL_INTERVAL
            });
            for signal in inbox.recv_timeout(wait).into_iter().chain(inbox.try_iter()) {
                if let Signal::Idle(endpoint) = signal {
                    self.busy.remove(&endpoint);
                }
            }
        }
    }

    /// Starts the threads that are due, and returns how long to wait before the next check.
    fn dispatch(&mut self, journal: &mut Option<Journal>) -> Result<Duration> {
        let journal = match journal {
            Some(journal) => journal,
            None if !self.config.state.journal().exists() => return Ok(POLL_INTERVAL),
            None => journal.insert(Journal::open(&self.config.state)?),
        };
        queue::expire_orphans(journal, &self.endpoints)?;

        let mut wait = POLL_INTERVAL;
        for head in journal.queue_heads()? {
            let endpoint = self.endpoints.iter().find(|endpoint| endpoint.name == head.endpoint);
            let remaining = queue::until_due(&head, now());
            if !remaining.is_zero() {
                wait = wait.min(remaining);
            } else if let Some(endpoint) = endpoint
                && !self.busy.contains(&endpoint.name)
            {
                self.deliver(endpoint.clone())?;
                self.busy.insert(head.endpoint);
            }
        }
        Ok(wait)
    }

    /// Starts a thread that drains the endpoint's queue.
    fn deliver(&self, endpoint: Endpoint) -> Result<JoinHandle<()>> {
        let state = self.config.state.clone();
        let stop = self.stop.clone();
        let signals = self.signals.clone();
        spawn(move || {
            if let Err(error) = queue::drain(&state, &endpoint, Selection::Due, &stop)
                && !error.is::<Stopped>()
            {
                tracing::error!("cannot deliver to {}: {}", endpoint.name, describe(&error));
                // With a full disk, the same event would otherwise be sent again without a pause.
                let _ = stop.sleep(10 * POLL_INTERVAL);
            }
            let _ = signals.send(Signal::Idle(endpoint.name));
        })
    }
}

/// The result of [`flush`].
#[derive(Default, Serialize, Deserialize)]
pub struct FlushResult {
    pub delivered: usize,
    pub given_up: usize,
    pub waiting: u32,
    pub warnings: Vec<String>,
}

/// Attempts every waiting delivery at once, regardless of its back-off.
pub fn flush(config: &Config, stop: &Stop) -> Result<FlushResult> {
    if !config.state.journal().try_exists().unwrap_or(true) {
        return Ok(FlushResult::default());
    }
    let journal = Journal::open(&config.state)?;
    let since = now();
    let warnings = drain_all(config, since, None, stop)?;
    Ok(FlushResult {
        delivered: journal.attempted_since(DeliveryState::Delivered, since)?.len(),
        given_up: journal.attempted_since(DeliveryState::GivenUp, since)?.len(),
        waiting: journal.outbox_summary()?.waiting,
        warnings,
    })
}

/// Drains every queue once. Returns warnings about the deliveries that are still waiting, and about
/// those that were given up since `report_from`.
fn drain_all(
    config: &Config,
    report_from: Timestamp,
    deadline: Option<Instant>,
    stop: &Stop,
) -> Result<Vec<String>> {
    if !config.state.journal().try_exists().unwrap_or(true) {
        return Ok(Vec::new());
    }
    let selection = Selection::Once { since: now(), deadline };
    let journal = Journal::open(&config.state)?;
    let endpoints = Endpoint::with_recipients(config);
    queue::expire_orphans(&journal, &endpoints)?;
    let find_endpoint = |name: &str| endpoints.iter().find(|endpoint| endpoint.name == name);

    let mut handles = Vec::new();
    for head in journal.queue_heads()? {
        let Some(endpoint) = find_endpoint(&head.endpoint) else { continue };
        let drain = {
            let state = config.state.clone();
            let endpoint = endpoint.clone();
            let stop = stop.clone();
            move || queue::drain(&state, &endpoint, selection, &stop)
        };
        handles.push((endpoint, spawn(drain)?));
    }

    let mut warnings = Vec::new();
    for (endpoint, handle) in handles {
        // An attempt that starts just before the deadline still gets its full timeout.
        let join_deadline = deadline.map(|deadline| deadline + endpoint.timeout());
        if let Some(Err(error)) = join(handle, join_deadline, stop) {
            warnings.push(format!("cannot deliver to {}: {}", endpoint.name, describe(&error)));
        }
    }
    for lost in journal.attempted_since(DeliveryState::GivenUp, report_from)? {
        let reason = lost.last_error.unwrap_or_default();
        warnings.push(format!("gave up sending {} to {}: {reason}", lost.event, lost.endpoint));
    }
    for head in journal.queue_heads()? {
        let count = text::counted(journal.queue_length(&head.endpoint)? as usize, "notification");
        let reason = match find_endpoint(&head.endpoint) {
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

/// The result of sending a test message to one endpoint.
#[derive(Serialize, Deserialize)]
pub struct TestResult {
    pub endpoint: String,
    pub format: String,
    pub delivered: bool,
    pub error: Option<String>,
}

/// Sends a test message to one endpoint or to all. It bypasses the outbox, so that it neither
/// waits behind real events nor turns up days later.
pub fn test(config: &Config, only: Option<&str>, stop: &Stop) -> Result<Vec<TestResult>> {
    let mut endpoints = Endpoint::all(config);
    let names = endpoints.iter().map(|endpoint| &endpoint.name).join(", ");
    endpoints.retain(|endpoint| only.is_none_or(|name| name == endpoint.name));
    if endpoints.is_empty() {
        let file = config.path.display();
        if only.is_some() && !names.is_empty() {
            bail!(
                Diagnostic::usage(format!("{file} has no endpoint of that name"))
                    .hint(format!("its endpoints are: {names}"))
            );
        }
        bail!(Diagnostic::usage(format!("{file} has no [[webhook]] or [[email]] table")));
    }

    let mut handles = Vec::new();
    for endpoint in &endpoints {
        let data = Data::Test { endpoint: endpoint.name.clone() };
        let body = Event { kind: EventType::Test, timestamp: now(), data }.body()?;
        let destination = endpoint.clone();
        handles.push((endpoint, spawn(move || send_test_message(&destination, &body))?));
    }

    let results = handles.into_iter().map(|(endpoint, handle)| {
        let error = join(handle, None, stop).ok_or(Stopped::Interrupt)?.err();
        Ok(TestResult {
            endpoint: endpoint.name.clone(),
            format: endpoint.format().to_owned(),
            delivered: error.is_none(),
            error: error.as_ref().map(describe),
        })
    });
    results.collect()
}

/// Sends the body, and fails unless it reaches every recipient.
fn send_test_message(endpoint: &Endpoint, body: &str) -> Result<()> {
    let sent = endpoint.send(&event::new_id(), body).map_err(|failure| anyhow!(failure.reason))?;
    let reasons: Vec<_> = sent.rejected.into_iter().map(|(_, failure)| failure.reason).collect();
    ensure!(reasons.is_empty(), "{}", reasons.join("; "));
    Ok(())
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    thread::Builder::new()
        .name("dispatcher".to_owned())
        .spawn(work)
        .context("cannot start a thread")
}

/// Waits for the thread's result. Returns `None` after a stop or the deadline, and then leaves the
/// thread running.
fn join(
    handle: JoinHandle<Result<()>>,
    deadline: Option<Instant>,
    stop: &Stop,
) -> Option<Result<()>> {
    while !handle.is_finished() {
        let is_overdue = deadline.is_some_and(|deadline| Instant::now() >= deadline);
        if is_overdue || stop.sleep(POLL / 10).is_err() {
            return None;
        }
    }
    match handle.join() {
        Ok(Err(error)) if error.is::<Stopped>() => None,
        Ok(result) => Some(result),
        Err(_) => Some(Err(anyhow!("its thread panicked"))),
    }
}
