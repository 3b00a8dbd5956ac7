//! Shows frames: live progress on a terminal, plain lines anywhere else.

use std::io::{IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::console::{BAD, BOLD, Console, DIM, Frame, GOOD, WARN};
use crate::model::StepStatus;
use crate::release::Progress;

pub fn console(json: bool) -> Console {
    let live =
        std::io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb");
    let terminal = Mutex::new(Terminal { live, json, spinner: None, in_log: false });
    Console::new(json, move |frame| {
        terminal.lock().unwrap_or_else(PoisonError::into_inner).show(frame)
    })
}

struct Terminal {
    live: bool,
    json: bool,
    spinner: Option<ProgressBar>,
    /// Whether a piece of a log has been printed.
    in_log: bool,
}

impl Terminal {
    fn show(&mut self, frame: Frame) {
        match frame {
            Frame::Out(text) => self.print(anstream::stdout(), &text),
            Frame::Err(text) => self.print(anstream::stderr(), &text),
            Frame::Progress(Progress::Log { run, text }) if self.json => {
                // The log is one object, written piece by piece. The command's answer closes it.
                if !std::mem::replace(&mut self.in_log, true) {
                    self.print(anstream::stdout(), &format!("{{\"run\": {run}, \"log\": \""));
                }
                let quoted = serde_json::Value::from(text).to_string();
                self.print(anstream::stdout(), &quoted[1..quoted.len() - 1]);
            }
            Frame::Progress(Progress::Log { text, .. }) => self.print(anstream::stdout(), &text),
            Frame::Progress(progress) => {
                if let Some(line) = self.follow(progress) {
                    self.print(anstream::stderr(), &(line + "\n"));
                }
            }
        }
    }

    /// Moves the spinner on, and returns the line to leave behind, if any.
    fn follow(&mut self, progress: Progress) -> Option<String> {
        match progress {
            Progress::Started(step) if self.live => {
                let style =
                    ProgressStyle::with_template("{spinner} {prefix:8} {elapsed:>6}  {wide_msg}")
                        .ok()?;
                let spinner =
                    ProgressBar::new_spinner().with_style(style).with_prefix(step.as_str());
                spinner.enable_steady_tick(Duration::from_millis(100));
                self.spinner = Some(spinner);
                None
            }
            Progress::Started(step) => Some(format!("{step:8} started")),
            Progress::Output(line) => {
                self.spinner.as_ref()?.set_message(line.replace(char::is_control, " "));
                None
            }
            Progress::Ended { step, status, seconds, summary } => {
                if let Some(spinner) = self.spinner.take() {
                    spinner.finish_and_clear();
                }
                let (style, mark) =
                    if status == StepStatus::Done { (GOOD, '✓') } else { (BAD, '✗') };
                let time = duration(seconds);
                let line = match self.live {
                    true => format!(
                        "{style}{mark}{style:#} {BOLD}{step:8}{BOLD:#} {DIM}{time:>6}{DIM:#}  {summary}"
                    ),
                    false if summary.is_empty() => format!("{step:8} {status} after {time}"),
                    false => format!("{step:8} {status} in {time}: {summary}"),
                };
                Some(line)
            }
            Progress::Run { .. } | Progress::Log { .. } | Progress::Finished(_) => None,
            Progress::Note(text) => Some(text),
            Progress::Warning(text) => Some(format!("{WARN}warning:{WARN:#} {text}")),
        }
    }

    /// A reader that has gone away is no reason to stop a release.
    fn print(&self, mut stream: impl Write, text: &str) {
        let mut write = || drop(stream.write_all(text.as_bytes()).and_then(|()| stream.flush()));
        match &self.spinner {
            Some(spinner) => spinner.suspend(write),
            None => write(),
        }
    }
}

/// `0.4s`, `3m07s`, `2h05m`.
pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0..60 => format!("{seconds:.1}s"),
        whole @ 60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole => format!("{}h{:02}m", whole / 3600, whole % 3600 / 60),
    }
}
