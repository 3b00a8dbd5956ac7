//! A run's log: redacted, bounded, and with its last lines at hand for a failure.

use std::collections::VecDeque;
use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};

use super::host;
use super::session::{Progress, Session};
use crate::base::error::{CommandFailed, Transient, describe};
use crate::base::fs;
use crate::base::stop::Stopped;
use crate::model::{Failure, Run, RunId, Step, StepStatus};

const TAIL_LINES: usize = 30;
const TAIL_WIDTH: usize = 1000;
/// For each attempt at a run.
const MAX_SIZE: u64 = 1 << 30;
/// How many attempts keep their whole log, and how much the others keep.
const WHOLE_LOGS: u32 = 3;
const END_SIZE: i64 = 64 << 10;

pub struct Log<'a> {
    session: Session<'a>,
    file: Option<File>,
    written: u64,
    /// Why the file could not be started, until a step fails with it.
    pub trouble: Option<anyhow::Error>,
    /// Of the current step.
    tail: VecDeque<String>,
}

impl<'a> Log<'a> {
    /// A log that keeps only its last lines.
    pub fn unsaved(session: Session<'a>) -> Self {
        Self { session, file: None, written: 0, trouble: None, tail: VecDeque::new() }
    }

    pub fn save_to(&mut self, path: &Path) -> Result<()> {
        let file = OpenOptions::new().create(true).append(true).open(path);
        self.file = Some(file.with_context(|| format!("cannot write the log {}", path.display()))?);
        Ok(())
    }

    /// Starts the log of a run's attempt. Of the attempts before it, `keep` have a log, and all but
    /// the newest of those only their last lines, so that a run that fails each night fills no disk.
    pub fn save_attempt(&mut self, run: RunId, attempt: u32) -> Result<()> {
        let (state, keep) = (&self.session.config.state, self.session.config.apt.keep.get());
        fs::create_dir(&state.runs(), 0o750)?;
        fs::create_dir(&state.run(run), 0o750)?;
        let back = |count| state.attempt_log(run, attempt.saturating_sub(count), attempt);
        // Any of these may be missing, and none is a reason to hold up the run.
        let _ = std::fs::rename(state.log(run), back(1));
        let _ = cut_to_end(&back(WHOLE_LOGS));
        let _ = std::fs::remove_file(back(keep.saturating_add(1)));
        self.save_to(&state.log(run))
    }

    /// A line of a command's output.
    pub fn line(&mut self, line: &str) -> Result<()> {
        // What a terminal would show in the end: without colours, and after the last return.
        let plain =
            anstream::adapter::strip_str(line.rsplit('\r').next().unwrap_or(line)).to_string();
        let line = crate::base::secret::redact(&plain);
        if self.tail.len() == TAIL_LINES {
            self.tail.pop_front();
        }
        self.tail.push_back(line[..line.floor_char_boundary(TAIL_WIDTH)].to_owned());
        let before = self.written;
        self.written += line.len() as u64 + 1;
        match (before <= MAX_SIZE, self.written <= MAX_SIZE) {
            (_, true) => self.write(&line)?,
            (true, false) => self.write("[further output is cut: the log has reached 1 GiB]")?,
            (false, false) => {}
        }
        (self.session.progress)(Progress::Output(line));
        Ok(())
    }

    /// A line of our own. The journal has the same facts, so a full disk may lose it.
    pub fn remark(&mut self, text: &str) {
        let _ = self.write(&format!("== {} {text}", jiff::Timestamp::now().strftime("%F %T UTC")));
    }

    /// Tells the caller, and keeps it in the log and the run.
    pub fn warn(&mut self, run: &mut Run, warning: String) {
        let warning = crate::base::secret::redact(&warning);
        self.remark(&format!("warning: {warning}"));
        self.session.warn(&warning);
        if !run.warnings.contains(&warning) {
            run.warnings.push(warning);
        }
    }

    fn write(&mut self, line: &str) -> Result<()> {
        let written = self.file.as_mut().map(|file| file.write_all(format!("{line}\n").as_bytes()));
        written.unwrap_or(Ok(())).context("cannot write the log")
    }

    pub fn begin(&mut self, step: Step) -> Instant {
        self.tail.clear();
        self.remark(&format!("{step} started"));
        (self.session.progress)(Progress::Started(step));
        Instant::now()
    }

    pub fn end(&mut self, step: Step, began: Instant, result: Result<&str, &anyhow::Error>) {
        let (status, summary) = (status(result.err()), result.unwrap_or_default().to_owned());
        self.remark(&format!("{step} {status}: {}", result.map_or_else(describe, str::to_owned)));
        let seconds = began.elapsed().as_secs_f64();
        (self.session.progress)(Progress::Ended { step, status, seconds, summary });
    }

    pub fn failure(&self, step: Step, error: &anyhow::Error) -> Failure {
        let failed = error.downcast_ref::<CommandFailed>();
        // Packaging writes no output of its own, and a gate's verdict is in its message.
        let log_tail: Vec<_> = self.tail.iter().filter(|_| failed.is_some()).cloned().collect();
        let message = describe(error);
        let transient = error.is::<Transient>()
            || host::was_in_trouble(error, log_tail.iter().chain([&message]));
        Failure {
            step,
            message,
            command: failed.map(|failed| crate::base::secret::redact(&failed.command)),
            log_tail,
            transient,
        }
    }
}

pub fn status(error: Option<&anyhow::Error>) -> StepStatus {
    match error {
        None => StepStatus::Done,
        Some(error) if error.is::<Stopped>() => StepStatus::Stopped,
        Some(_) => StepStatus::Failed,
    }
}

/// Fails on a log that is short already.
fn cut_to_end(path: &Path) -> Result<()> {
    let (mut file, mut end) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::End(-END_SIZE))?;
    file.read_to_end(&mut end)?;
    let whole_lines = end.splitn(2, |byte| *byte == b'\n').last().unwrap_or_default();
    let mark = b"[earlier output is cut: later attempts have followed]\n";
    fs::write_atomic(path, &[mark, whole_lines].concat(), file.metadata()?.mode() & 0o777)
}
