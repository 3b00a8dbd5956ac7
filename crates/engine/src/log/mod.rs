//! The log of a run or a target.
//!
//! [`Log`] redacts each line, limits the size of the file, and passes the output on to the caller.
//! It also keeps the last lines and the first error in memory, for the report of a failure.
//! [`attempts`] divides the file into attempts, and shortens it when it has grown large.

pub mod attempts;

use std::collections::VecDeque;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use debwright_base::error::{Diagnostic, describe};
use debwright_base::fs;
use debwright_base::secret::redact;
use debwright_base::stop::Stopped;
use debwright_base::text::as_displayed;
use debwright_model::{Failure, Run, RunId, Step, StepStatus, TargetName, Trigger};
use jiff::Timestamp;
use nix::errno::Errno;

use crate::session::{Progress, Session};

/// The name of the log that `debwright build` writes next to its packages.
pub(crate) const BUILD_LOG: &str = "build.log";

const TAIL_LINES: usize = 30;
const ERROR_LINES: usize = 5;
const TAIL_WIDTH: usize = 1000;
/// The most output that one attempt may write to the log.
const MAX_SIZE: u64 = 1 << 30;

/// The failures of a run's targets, combined into one error.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct TargetsFailed(pub Failure);

/// Writes the output of a run or of one of its targets.
pub struct Log<'a> {
    session: Session<'a>,
    /// The target that produces the output.
    target: TargetName,
    file: Option<File>,
    written: u64,

    /// The last lines of the current step.
    tail: VecDeque<String>,
    /// The first error of the current command, and a few lines after it. The error is kept
    /// separately because warnings about other files can push it far out of the tail.
    first_error: Vec<String>,
}

impl<'a> Log<'a> {
    /// Creates a log without a file. It keeps only its last lines.
    pub(crate) fn unsaved(session: Session<'a>) -> Self {
        Self {
            session,
            target: TargetName::default(),
            file: None,
            written: 0,
            tail: VecDeque::new(),
            first_error: Vec::new(),
        }
    }

    /// Appends all further output to this file.
    pub(crate) fn save_to(&mut self, path: &Path) -> Result<()> {
        let file = OpenOptions::new().create(true).append(true).open(path);
        self.file = Some(file.with_context(|| format!("cannot write the log {}", path.display()))?);
        Ok(())
    }

    /// Opens the log of a target. A named target has its own file, and the unnamed target shares
    /// this log's file. `out` is the output directory of a run that is not in the journal.
    pub(crate) fn for_target(
        &self,
        target: &TargetName,
        run: &Run,
        out: Option<&Path>,
    ) -> Result<Self> {
        let mut log = Self { target: target.clone(), ..Self::unsaved(self.session) };
        match (&self.file, run.id, out) {
            (None, ..) => {}
            (Some(_), Some(id), _) if target.is_named() => {
                log.save_attempt(id, run.attempt, run.trigger)?;
            }
            (Some(_), None, Some(out)) if target.is_named() => {
                fs::create_dir(&target.subdirectory_of(out), 0o755)?;
                log.save_to(&target.subdirectory_of(out).join(BUILD_LOG))?;
            }
            (Some(file), ..) => log.file = Some(file.try_clone()?),
        }
        Ok(log)
    }

    /// Opens the log file of the run or target, and writes the heading of a new attempt.
    pub(crate) fn save_attempt(
        &mut self,
        run: RunId,
        attempt: u32,
        trigger: Trigger,
    ) -> Result<()> {
        let config = self.session.config;
        fs::create_dir(&config.state.runs(), 0o750)?;
        fs::create_dir(&config.state.run(run), 0o750)?;
        let path = config.state.target_log(run, &self.target);
        fs::create_dir(path.parent().unwrap_or(&path), 0o750)?;
        // If the disk is full, the log stays as it is and the attempt continues.
        let _ = attempts::shorten(&path, config.apt.keep.get() as usize);
        self.save_to(&path)?;
        let _ = self.append(&timestamped(&attempts::heading(attempt, trigger)));
        Ok(())
    }

    /// Logs a line of a command's output.
    pub fn line(&mut self, line: &str) -> Result<()> {
        let line = redact(&as_displayed(line));
        if self.tail.len() == TAIL_LINES {
            self.tail.pop_front();
        }
        let start = &line[..line.floor_char_boundary(TAIL_WIDTH)];
        self.tail.push_back(start.to_owned());
        match self.first_error.len() {
            // The next command begins.
            _ if start.starts_with("$ ") => self.first_error.clear(),
            0 if reports_an_error(start) => self.first_error.push(start.to_owned()),
            1..ERROR_LINES => self.first_error.push(start.to_owned()),
            _ => {}
        }

        let had_room = self.written <= MAX_SIZE;
        self.written += line.len() as u64 + 1;
        if self.written <= MAX_SIZE {
            self.write(&line)?;
        } else if had_room {
            self.write("[further output is cut: the log has reached 1 GiB]")?;
        }
        (self.session.progress)(Progress::Output(self.target.label(line)));
        Ok(())
    }

    /// Logs a timestamped message from debwright itself. A write error is ignored, because the
    /// journal has the same facts.
    pub fn remark(&mut self, text: &str) {
        let _ = self.write(&timestamped(text));
    }

    /// Shows a warning to the caller, and keeps it in the log and the run.
    pub fn warn(&mut self, run: &mut Run, warning: String) {
        let warning = redact(&warning);
        self.announce_warning(&warning);
        if !run.warnings.contains(&warning) {
            run.warnings.push(warning);
        }
    }

    /// Shows a warning to the caller, and writes it to the log.
    pub(crate) fn announce_warning(&mut self, warning: &str) {
        self.remark(&format!("warning: {warning}"));
        self.session.warn(warning);
    }

    fn write(&mut self, text: &str) -> Result<()> {
        self.append(&attempts::escape(text))
    }

    fn append(&mut self, line: &str) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        file.write_all(format!("{line}\n").as_bytes()).context("cannot write the log")
    }

    pub(crate) fn clear_tail(&mut self) {
        self.tail.clear();
        self.first_error.clear();
    }

    /// Logs and reports the start of a step, and returns the start time.
    pub fn begin(&mut self, step: Step) -> Instant {
        self.clear_tail();
        self.remark(&format!("{step} started"));
        (self.session.progress)(Progress::Started(step));
        Instant::now()
    }

    /// Logs and reports the end of a step. `result` is the step's summary or its error.
    pub fn end(&mut self, step: Step, began: Instant, result: Result<&str, &anyhow::Error>) {
        let status = status(result.err());
        let summary = result.unwrap_or_default().to_owned();
        self.remark(&format!("{step} {status}: {}", result.map_or_else(describe, str::to_owned)));
        let seconds = began.elapsed().as_secs_f64();
        (self.session.progress)(Progress::Ended { step, status, seconds, summary });
    }

    /// Describes a failed step. The failure of a command includes the command's last output.
    pub fn failure(&self, step: Step, error: &anyhow::Error) -> Failure {
        if let Some(TargetsFailed(failure)) = error.downcast_ref() {
            return Failure { step, ..failure.clone() };
        }
        let mut failure = Failure::new(step, Diagnostic::of(error));
        failure.transient |= is_resource_shortage(error);
        // Other failures need no output: packaging prints none, and a gate's findings are in its
        // message.
        if failure.command.is_some() {
            failure.log_tail = self.tail.iter().cloned().collect();
            failure.first_error.clone_from(&self.first_error);
        }
        failure
    }
}

/// Whether one of debwright's own system calls ran out of disk space, memory, processes or files.
fn is_resource_shortage(error: &anyhow::Error) -> bool {
    use Errno::{EAGAIN, EDQUOT, EMFILE, ENFILE, ENOMEM, ENOSPC};
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>()?.raw_os_error())
        .map(Errno::from_raw)
        .any(|errno| matches!(errno, EAGAIN | EDQUOT | EMFILE | ENFILE | ENOMEM | ENOSPC))
}

fn timestamped(text: &str) -> String {
    format!("== {} {text}", Timestamp::now().strftime("%F %T UTC"))
}

/// Whether the line looks like an error from a compiler, a linker or a build system.
fn reports_an_error(line: &str) -> bool {
    const PREFIXES: [&str; 5] = ["error:", "error[", "Error:", "ERROR:", "CMake Error"];
    const MARKERS: [&str; 8] = [
        ": error: ",
        ": fatal error: ",
        ": Error: ",
        ": ERROR: ",
        ": internal compiler error: ",
        ": undefined reference to ",
        ": multiple definition of ",
        ": *** ",
    ];
    // A compiler indents the source code that it quotes, which may contain any text.
    !line.starts_with(' ')
        && (PREFIXES.iter().any(|prefix| line.starts_with(prefix))
            || MARKERS.iter().any(|marker| line.contains(marker)))
}

/// Returns the status of a step that has ended with this error, or without one.
pub fn status(error: Option<&anyhow::Error>) -> StepStatus {
    match error {
        None => StepStatus::Done,
        Some(error) if error.is::<Stopped>() => StepStatus::Stopped,
        Some(_) => StepStatus::Failed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_distinguished_from_lines_that_only_mention_errors() {
        for line in [
            "a.c:3:1: error: expected ';'",
            "a.c:1:10: fatal error: drm.h: No such file or directory",
            "a.c:(.text+0x5): undefined reference to `gone'",
            "CMake Error at CMakeLists.txt:4 (find_package):",
            "meson.build:3:0: ERROR: Dependency \"drm\" not found",
            "configure: error: no drm",
            "make: *** No rule to make target 'x'.  Stop.",
        ] {
            assert!(reports_an_error(line), "{line}");
        }
        for line in [
            "cc -Werror=format-security -c error.c",
            "   12 | puts(\"drm: error: \");",
            "checking for error_at_line... yes",
            "error.c:2:1: warning: unused variable 'error'",
        ] {
            assert!(!reports_an_error(line), "{line}");
        }
    }
}
