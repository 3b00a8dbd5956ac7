//! `logs`: a run's log, piece by piece, since it may be large.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};

use anyhow::{Context, Result, bail, ensure};

use super::command::LogsArgs;
use crate::base::error::Usage;
use crate::base::stop::POLL;
use crate::journal::Journal;
use crate::model::Outcome;
use crate::release::{Progress, Session};

const PIECE: usize = 1 << 16;

/// Sends at least one piece, unless it fails.
pub fn send(LogsArgs { run, follow, attempt }: LogsArgs, session: Session) -> Result<()> {
    let journal = Journal::open(&session.config.state)?;
    let running = || anyhow::Ok(follow && journal.existing_run(run)?.outcome == Outcome::Running);
    let latest = journal.load(run)?.attempt;
    let attempt = attempt.unwrap_or(latest);
    ensure!(
        (1..=latest).contains(&attempt),
        Usage(format!("run {run} has no attempt {attempt}; its latest is {latest}"))
    );
    let path = session.config.state.attempt_log(run, attempt, latest);
    let mut reader = BufReader::new(match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("run {run} has no log of attempt {attempt}; old logs are pruned")
        }
        file => file.with_context(|| format!("cannot read {}", path.display()))?,
    });
    let send = |bytes: Vec<u8>| {
        (session.progress)(Progress::Log {
            run,
            text: String::from_utf8_lossy(&bytes).into_owned(),
        })
    };
    let mut pending = Vec::new();
    loop {
        let goes_on = running()? && session.stop.check().is_ok();
        while reader.read_until(b'\n', &mut pending)? > 0 {
            if pending.len() > PIECE && pending.ends_with(b"\n") {
                send(std::mem::take(&mut pending));
            }
        }
        if !goes_on {
            send(pending);
            return Ok(());
        }
        // Half a line may end in half a character.
        if pending.ends_with(b"\n") {
            send(std::mem::take(&mut pending));
        }
        std::thread::sleep(POLL);
    }
}
