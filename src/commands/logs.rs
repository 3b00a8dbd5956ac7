//! `logs`: a run's log, piece by piece, since it may be large.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::stop::POLL;
use debwright_engine::journal::Journal;
use debwright_engine::log::attempts::attempt_of;
use debwright_engine::lookup::pick_targets;
use debwright_engine::session::{Progress, Session};
use debwright_model::{Outcome, RunId, TargetName};

use super::command::LogsArgs;

const PIECE: usize = 1 << 16;

/// Sends at least one piece, unless it fails.
pub fn send(LogsArgs { run, follow, attempt, target }: LogsArgs, session: Session) -> Result<()> {
    let journal = Journal::open(&session.config.state)?;
    let running = || anyhow::Ok(follow && journal.existing_run(run)?.outcome == Outcome::Running);
    let latest = journal.load(run)?.attempt;
    if let Some(attempt) = attempt.filter(|attempt| !(1..=latest).contains(attempt)) {
        bail!(Diagnostic::usage(format!(
            "run {run} has no attempt {attempt}; its latest is {latest}"
        )));
    }
    let target =
        target.map(|wanted| only_target(&journal, run, &wanted)).transpose()?.unwrap_or_default();
    let path = session.config.state.target_log(run, &target);
    let mut reader = loop {
        match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && running()? => {
                session.stop.sleep(POLL)?;
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                ensure!(
                    !session.config.state.log(run).exists(),
                    "{target} has not begun in run {run}"
                );
                bail!("run {run} has no log; old logs are pruned")
            }
            file => {
                break BufReader::new(
                    file.with_context(|| format!("cannot read {}", path.display()))?,
                );
            }
        }
    };
    let send = |bytes: Vec<u8>| {
        (session.progress)(Progress::Log {
            run,
            text: String::from_utf8_lossy(&bytes).into_owned(),
        });
    };
    let (mut piece, mut line, mut current, mut is_found) =
        (Vec::new(), Vec::new(), 1, attempt.is_none());
    loop {
        let goes_on = running()? && session.stop.check().is_ok();
        // Half a line may end in half a character, so it waits for its rest.
        while reader.read_until(b'\n', &mut line)? > 0 && (line.ends_with(b"\n") || !goes_on) {
            current = attempt_of(&line).unwrap_or(current);
            if attempt.is_none_or(|attempt| attempt == current) {
                is_found = true;
                piece.append(&mut line);
            }
            line.clear();
            if piece.len() > PIECE {
                send(std::mem::take(&mut piece));
            }
        }
        if !goes_on {
            ensure!(is_found || !target.is_named(), "{target} has no log of that attempt");
            ensure!(
                is_found,
                "run {run} no longer has the log of that attempt; old logs are pruned"
            );
            piece.extend(line);
            send(piece);
            return Ok(());
        }
        if !piece.is_empty() {
            send(std::mem::take(&mut piece));
        }
        std::thread::sleep(POLL);
    }
}

fn only_target(journal: &Journal, run: RunId, wanted: &str) -> Result<TargetName> {
    let targets = journal.load(run)?.targets;
    ensure!(!targets.is_empty(), "run {run} has built no target; leave out --target");
    let mut found = pick_targets(wanted, &Vec::from_iter(targets.iter().map(|it| &it.name)))?;
    let names = Vec::from_iter(found.iter().map(ToString::to_string)).join(" or ");
    ensure!(
        found.len() == 1,
        Diagnostic::usage(format!("{wanted} could be {names}; name one in full"))
    );
    Ok(found.remove(0))
}
