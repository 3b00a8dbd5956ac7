//! Writes output to the standard streams, with spinners on a terminal and plain lines elsewhere.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use debwright_engine::session::Progress;
use debwright_model::{Step, StepStatus};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::console::{BAD, BOLD, Console, DIM, Frame, GOOD, WARN};

/// Returns a console that writes to standard output and standard error.
pub fn console(json: bool) -> Console {
    let live =
        std::io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb");
    let terminal = Mutex::new(Terminal {
        live,
        json,
        lines: MultiProgress::new(),
        spinners: BTreeMap::new(),
        in_log: false,
    });
    Console::new(json, move |frame| {
        terminal.lock().unwrap_or_else(PoisonError::into_inner).show(frame);
    })
}

struct Terminal {
    /// Whether standard error can show spinners.
    live: bool,
    json: bool,
    lines: MultiProgress,
    /// The spinner of each running step, by label. A label consists of the project, if there are
    /// several, and the target, if the step belongs to one. It may be empty.
    spinners: BTreeMap<String, ProgressBar>,
    /// Whether the start of the JSON object for a log has been printed.
    in_log: bool,
}

impl Terminal {
    fn show(&mut self, frame: Frame) {
        match frame {
            Frame::Out(text) => self.print(anstream::stdout(), &text),
            Frame::Err(text) => self.print(anstream::stderr(), &text),
            Frame::Progress(Progress::Log { run, text }) if self.json => {
                // The log is one JSON object that is written in chunks. Rendering `Answer::Logged`
                // closes the object.
                if !self.in_log {
                    self.in_log = true;
                    self.print(anstream::stdout(), &format!("{{\"run\": {run}, \"log\": \""));
                }
                let quoted = serde_json::Value::from(text).to_string();
                self.print(anstream::stdout(), &quoted[1..quoted.len() - 1]);
            }
            Frame::Progress(Progress::Log { text, .. }) => self.print(anstream::stdout(), &text),
            Frame::Progress(progress) => {
                if let Some(line) = self.update("", progress) {
                    self.print(anstream::stderr(), &(line + "\n"));
                }
            }
        }
    }

    /// Updates the spinners, and returns the permanent line to print for the event, if any.
    ///
    /// `project` is empty unless the command covers several projects.
    fn update(&mut self, project: &str, progress: Progress) -> Option<String> {
        let with_project = |target: &str| format!("{project} {target}").trim().to_owned();
        let prefix = if project.is_empty() { String::new() } else { format!("{project}: ") };
        match progress {
            Progress::Of(project, progress) => self.update(project.as_str(), *progress),
            Progress::Started(step) => self.begin(project.to_owned(), step),
            Progress::Ended { step, status, seconds, summary } => {
                Some(self.end(project, step, status, seconds, &summary))
            }
            Progress::Target { target, step, status: StepStatus::Running, .. } => {
                self.begin(with_project(&target.to_string()), step)
            }
            Progress::Target { target, step, status, seconds, summary } => {
                // The message of a failure is printed when the command ends.
                let summary = if status == StepStatus::Done { &summary } else { "" };
                Some(self.end(&with_project(&target.to_string()), step, status, seconds, summary))
            }
            Progress::Output(line) => {
                // A line that starts with a running target's name goes to that target's spinner.
                let (label, line) = line
                    .split_once(": ")
                    .map(|(target, rest)| (with_project(target), rest))
                    .filter(|(label, _)| self.spinners.contains_key(label))
                    .unwrap_or((project.to_owned(), &line));
                self.spinners.get(&label)?.set_message(line.replace(char::is_control, " "));
                None
            }
            Progress::Run { .. } | Progress::Log { .. } | Progress::Finished(_) => None,
            Progress::Note(text) => Some(prefix + &text),
            Progress::Warning(text) => Some(format!("{WARN}warning:{WARN:#} {prefix}{text}")),
        }
    }

    /// Starts a spinner for the step. Without a terminal, returns a line to print instead.
    fn begin(&mut self, label: String, step: Step) -> Option<String> {
        let title = title(&label, step);
        if !self.live {
            return Some(format!("{title} started"));
        }
        let style =
            ProgressStyle::with_template("{spinner} {prefix} {elapsed:>6}  {wide_msg}").ok()?;
        let spinner =
            self.lines.add(ProgressBar::new_spinner().with_style(style).with_prefix(title));
        spinner.enable_steady_tick(Duration::from_millis(100));
        self.spinners.insert(label, spinner);
        None
    }

    /// Removes the step's spinner, and returns the line that reports its result.
    fn end(
        &mut self,
        label: &str,
        step: Step,
        status: StepStatus,
        seconds: f64,
        summary: &str,
    ) -> String {
        if let Some(spinner) = self.spinners.remove(label) {
            spinner.finish_and_clear();
            self.lines.remove(&spinner);
        }
        let (style, mark) = if status == StepStatus::Done { (GOOD, '✓') } else { (BAD, '✗') };
        let title = title(label, step);
        let time = duration(seconds);
        if self.live {
            format!("{style}{mark}{style:#} {BOLD}{title}{BOLD:#} {DIM}{time:>6}{DIM:#}  {summary}")
        } else if summary.is_empty() {
            format!("{title} {status} after {time}")
        } else {
            format!("{title} {status} in {time}: {summary}")
        }
    }

    /// Prints the text above the spinners.
    ///
    /// Errors are ignored, because a closed pipe must not stop a release.
    fn print(&self, mut stream: impl Write, text: &str) {
        let mut write = || drop(stream.write_all(text.as_bytes()).and_then(|()| stream.flush()));
        if self.spinners.is_empty() { write() } else { self.lines.suspend(write) }
    }
}

fn title(label: &str, step: Step) -> String {
    if label.is_empty() { format!("{step:8}") } else { format!("  {label} {step:8}") }
}

/// Formats a duration compactly, such as `0.4s`, `3m07s` or `2h05m`.
pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0..60 => format!("{seconds:.1}s"),
        total @ 60..3600 => format!("{}m{:02}s", total / 60, total % 60),
        total => format!("{}h{:02}m", total / 3600, total % 3600 / 60),
    }
}
