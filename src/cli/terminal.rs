//! Shows frames: live progress on a terminal, plain lines anywhere else.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use debwright_engine::session::Progress;
use debwright_model::{Step, StepStatus};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::console::{BAD, BOLD, Console, DIM, Frame, GOOD, WARN};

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
    live: bool,
    json: bool,
    lines: MultiProgress,
    /// For each target at work, and under the empty name for the run.
    spinners: BTreeMap<String, ProgressBar>,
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
                if let Some(line) = self.follow("", progress) {
                    self.print(anstream::stderr(), &(line + "\n"));
                }
            }
        }
    }

    /// Moves the spinner on, and returns the line to leave behind, if any. `project` is empty unless
    /// the call works on several.
    fn follow(&mut self, project: &str, progress: Progress) -> Option<String> {
        let with_project = |target: &str| format!("{project} {target}").trim().to_owned();
        let start = if project.is_empty() { String::new() } else { format!("{project}: ") };
        match progress {
            Progress::Of(project, progress) => self.follow(project.as_str(), *progress),
            Progress::Started(step) => self.begin(project.to_owned(), step),
            Progress::Ended { step, status, seconds, summary } => {
                Some(self.end(project, step, status, seconds, &summary))
            }
            Progress::Target { target, step, status: StepStatus::Running, .. } => {
                self.begin(with_project(&target.to_string()), step)
            }
            Progress::Target { target, step, status, seconds, summary } => {
                // A failure's words come at the end.
                let summary = if status == StepStatus::Done { &summary } else { "" };
                Some(self.end(&with_project(&target.to_string()), step, status, seconds, summary))
            }
            Progress::Output(line) => {
                let labelled =
                    line.split_once(": ").map(|(target, rest)| (with_project(target), rest));
                let labelled = labelled.filter(|it| self.spinners.contains_key(&it.0));
                let (key, line) = labelled.unwrap_or((project.to_owned(), &line));
                self.spinners.get(&key)?.set_message(line.replace(char::is_control, " "));
                None
            }
            Progress::Run { .. } | Progress::Log { .. } | Progress::Finished(_) => None,
            Progress::Note(text) => Some(start + &text),
            Progress::Warning(text) => Some(format!("{WARN}warning:{WARN:#} {start}{text}")),
        }
    }

    /// `target` is empty for a step of the run itself.
    fn begin(&mut self, target: String, step: Step) -> Option<String> {
        let title = title(&target, step);
        if !self.live {
            return Some(format!("{title} started"));
        }
        let style =
            ProgressStyle::with_template("{spinner} {prefix} {elapsed:>6}  {wide_msg}").ok()?;
        let spinner =
            self.lines.add(ProgressBar::new_spinner().with_style(style).with_prefix(title));
        spinner.enable_steady_tick(Duration::from_millis(100));
        self.spinners.insert(target, spinner);
        None
    }

    fn end(
        &mut self,
        target: &str,
        step: Step,
        status: StepStatus,
        seconds: f64,
        summary: &str,
    ) -> String {
        if let Some(spinner) = self.spinners.remove(target) {
            spinner.finish_and_clear();
            self.lines.remove(&spinner);
        }
        let (style, mark) = if status == StepStatus::Done { (GOOD, '✓') } else { (BAD, '✗') };
        let (title, time) = (title(target, step), duration(seconds));
        match self.live {
            true => format!(
                "{style}{mark}{style:#} {BOLD}{title}{BOLD:#} {DIM}{time:>6}{DIM:#}  {summary}"
            ),
            false if summary.is_empty() => format!("{title} {status} after {time}"),
            false => format!("{title} {status} in {time}: {summary}"),
        }
    }

    /// A reader that has gone away is no reason to stop a release.
    fn print(&self, mut stream: impl Write, text: &str) {
        let mut write = || drop(stream.write_all(text.as_bytes()).and_then(|()| stream.flush()));
        if self.spinners.is_empty() { write() } else { self.lines.suspend(write) }
    }
}

fn title(target: &str, step: Step) -> String {
    if target.is_empty() { format!("{step:8}") } else { format!("  {target} {step:8}") }
}

/// `0.4s`, `3m07s`, `2h05m`.
pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0..60 => format!("{seconds:.1}s"),
        whole @ 60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole => format!("{}h{:02}m", whole / 3600, whole % 3600 / 60),
    }
}
