//! `logs`: sends a run's log in chunks, because it may be large.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};
use std::{mem, thread};

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::stop::POLL;
use debwright_engine::journal::Journal;
use debwright_engine::log::attempts::attempt_of;
use debwright_engine::lookup::pick_targets;
use debwright_engine::session::{Progress, Session};
use debwright_model::{Outcome, RunId, TargetName};
use itertools::Itertools;

use super::command::LogsArgs;

/// A chunk is sent once it exceeds this many bytes.
const CHUNK_SIZE: usize = 1 << 16;

/// Sends the log as [`Progress::Log`]. On success, at least one chunk has been sent.
pub fn send(LogsArgs { run, follow, attempt, target }: LogsArgs, session: Session) -> Result<()> {
    let journal = Journal::open(&session.config.state)?;
    let is_following =
        || anyhow::Ok(follow && journal.existing_run(run)?.outcome == Outcome::Running);
    let latest = journal.load(run)?.attempt;
    if let Some(attempt) = attempt
        && !(1..=latest).contains(&attempt)
    {
        bail!(Diagnostic::usage(format!(
            "run {run} has no attempt {attempt}; its latest is {latest}"
        )));
    }
    let target = match target {
        Some(wanted) => pick_one_target(&journal, run, &wanted)?,
        None => TargetName::default(),
    };

    let path = session.config.state.target_log(run, &target);
    let file = loop {
        match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && is_following()? => {
                session.stop.sleep(POLL)?;
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let has_run_log = session.config.state.log(run).exists();
                ensure!(!has_run_log, "{target} has not begun in run {run}");
                bail!("run {run} has no log; old logs are pruned")
            }
            file => break file.with_context(|| format!("cannot read {}", path.display()))?,
        }
    };

    let send_chunk = |bytes: Vec<u8>| {
        let text = String::from_utf8_lossy(&bytes).into_owned();
        (session.progress)(Progress::Log { run, text });
    };
    let mut reader = BufReader::new(file);
    let mut chunk = Vec::new();
    let mut line = Vec::new();
    let mut current_attempt = 1;
    let mut has_found_attempt = attempt.is_none();
    loop {
        let expects_more = is_following()? && session.stop.check().is_ok();
        // An incomplete line may end in the middle of a character, so keep it until it is complete.
        while reader.read_until(b'\n', &mut line)? > 0 && (line.ends_with(b"\n") || !expects_more) {
            current_attempt = attempt_of(&line).unwrap_or(current_attempt);
            if attempt.is_none_or(|attempt| attempt == current_attempt) {
                has_found_attempt = true;
                chunk.append(&mut line);
            }
            line.clear();
            if chunk.len() > CHUNK_SIZE {
                send_chunk(mem::take(&mut chunk));
            }
        }

        if !expects_more {
            if !has_found_attempt {
                ensure!(!target.is_named(), "{target} has no log of that attempt");
                bail!("run {run} no longer has the log of that attempt; old logs are pruned");
            }
            chunk.extend(line);
            send_chunk(chunk);
            return Ok(());
        }
        if !chunk.is_empty() {
            send_chunk(mem::take(&mut chunk));
        }
        thread::sleep(POLL);
    }
}

/// The run's target that `wanted` names. Fails unless exactly one target matches.
fn pick_one_target(journal: &Journal, run: RunId, wanted: &str) -> Result<TargetName> {
    let targets = journal.load(run)?.targets;
    ensure!(
        !targets.is_empty(),
        Diagnostic::new(format!("run {run} has built no target")).cli_hint("leave out --target")
    );
    let names: Vec<_> = targets.iter().map(|target| &target.name).collect();
    let mut matching = pick_targets(wanted, &names)?;
    ensure!(
        matching.len() == 1,
        Diagnostic::usage(format!("{wanted} could be {}", matching.iter().join(" or ")))
            .hint("give the target's full name")
    );
    Ok(matching.remove(0))
}
