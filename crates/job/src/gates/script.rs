//! Runs several shell steps in one sandbox, and keeps a separate result for each. The steps have to
//! share one command, because an overlay is discarded when its command ends.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::process::{self, SYSTEM_PATH, Supervised, TimedOut};
use debwright_base::secret::redact;
use debwright_base::stop::Stop;
use debwright_base::text::shell_quote;
use debwright_model::config::verify::Verify;
use debwright_sandbox::Sandbox;
use itertools::Itertools;

/// How many of a step's last output lines are kept.
const MAX_LOG_LINES: usize = 2000;
/// How many lines are kept if the step is a listing.
const MAX_LISTING_LINES: usize = 1_000_000;
/// How many of a failed step's last lines a message quotes.
const QUOTED_LINES: usize = 8;

/// A shell script that consists of steps.
#[derive(Default)]
pub(crate) struct Script {
    text: String,
    /// For each step, whether it is a listing.
    is_listing: Vec<bool>,
}

/// Identifies a step of a [`Script`].
#[derive(Clone, Copy)]
pub(crate) struct StepId(usize);

/// The result of one step.
#[derive(Default)]
pub(crate) struct Step {
    /// How the step has failed, such as "exited with status 1".
    pub failure: Option<String>,
    pub status: Option<u8>,
    pub lines: VecDeque<String>,
    is_listing: bool,
}

/// Runs a script in a throw-away root.
pub(crate) type RunScript<'a> = &'a dyn Fn(&Script) -> Result<Transcript>;

/// The results of the steps that have started.
pub(crate) struct Transcript(Vec<Step>);

impl Script {
    /// Creates a script that starts with these lines. Its steps get the variables that they export.
    pub(crate) fn with_preamble(lines: String) -> Self {
        Self { text: lines, is_listing: Vec::new() }
    }

    /// Adds a step. The script continues if the step fails.
    pub(crate) fn add_step(&mut self, lines: &str) -> StepId {
        let lines = shell_quote(lines);
        self.text +=
            &format!("/bin/sh -ec {lines} </dev/null; s=$?; printf '\\n%s %s\\n' \"$mark\" $s\n");
        self.is_listing.push(false);
        StepId(self.is_listing.len() - 1)
    }

    /// Adds a step whose output is data. The output is kept in full, and is not logged.
    pub(crate) fn add_listing_step(&mut self, lines: &str) -> StepId {
        let id = self.add_step(lines);
        self.is_listing[id.0] = true;
        id
    }

    /// Adds a step whose failure ends the script.
    pub(crate) fn add_required_step(&mut self, lines: &str) -> StepId {
        let id = self.add_step(lines);
        self.text += "[ $s = 0 ] || exit 0\n";
        id
    }

    /// Runs the script. A step that fails or times out is a part of the transcript, not an error.
    pub(crate) fn run(
        &self,
        sandbox: &Sandbox,
        settings: &Verify,
        stop: &Stop,
    ) -> Result<Transcript> {
        // After each step, the script prints this mark and the step's exit status.
        let mark = format!("step-{:032x}", rand::random::<u128>());
        let text = format!("mark={mark}\n{}", self.text);
        let environment =
            [("PATH", SYSTEM_PATH), ("LC_ALL", "C"), ("DEBIAN_FRONTEND", "noninteractive")]
                .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let command = sandbox.command(&["/bin/sh", "-s"], sandbox.work(), &environment)?;

        let mut steps = Vec::new();
        let mut current = Step::default();
        let shell = Supervised::new(command, stop).timeout(settings.timeout.0);
        let result = shell.input(text.as_bytes()).stream(|line| {
            current.is_listing = self.is_listing.get(steps.len()) == Some(&true);
            if let Some(status) = line.strip_prefix(&mark).map(str::trim) {
                current.status = status.parse().ok();
                current.failure = (status != "0").then(|| format!("exited with status {status}"));
                steps.push(std::mem::take(&mut current));
            } else if !line.trim().is_empty() {
                current.push_line(line);
            }
            Ok(())
        });

        // If the shell itself has failed, the step that was running gets the failure.
        current.failure = match result {
            Ok(status) if status.success() => None,
            Ok(status) => Some(process::describe(status)),
            Err(error) if error.is::<TimedOut>() => Some(format!("{error} (verify.timeout)")),
            Err(error) => return Err(error),
        };
        if current.failure.is_some() {
            steps.push(current);
        }
        Ok(Transcript(steps))
    }
}

impl Transcript {
    /// Returns a step's result, or `None` if the script ended before the step.
    pub(crate) fn get(&self, id: StepId) -> Option<&Step> {
        self.0.get(id.0)
    }

    /// Describes how a step has failed, or that it did not run. Returns `None` if it succeeded.
    pub(crate) fn failure(&self, id: StepId) -> Option<String> {
        match self.get(id) {
            Some(step) => step.failure_with_tail(),
            None => Some("did not run".to_owned()),
        }
    }

    pub(crate) fn output(&self, id: StepId) -> impl Iterator<Item = &String> {
        self.get(id).into_iter().flat_map(|step| &step.lines)
    }

    /// Returns the output of all steps except listings.
    pub(crate) fn log_lines(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|step| !step.is_listing).flat_map(|step| &step.lines)
    }
}

impl Step {
    fn push_line(&mut self, line: &str) {
        let limit = if self.is_listing { MAX_LISTING_LINES } else { MAX_LOG_LINES };
        if self.lines.len() == limit {
            self.lines.pop_front();
        }
        // Secrets must be redacted before a message truncates the line.
        self.lines.push_back(redact(line));
    }

    /// Describes the failure, followed by the last lines of output.
    pub(crate) fn failure_with_tail(&self) -> Option<String> {
        let first_quoted = self.lines.len().saturating_sub(QUOTED_LINES);
        Some(with_quoted_output(self.failure.as_ref()?, self.lines.range(first_quoted..)))
    }
}

/// Appends a program's output to a sentence, as indented lines.
pub(crate) fn with_quoted_output<'a>(
    sentence: &str,
    lines: impl Iterator<Item = &'a String>,
) -> String {
    let quoted: String =
        lines.map(|line| format!("\n  {}", &line[..line.floor_char_boundary(300)])).collect();
    if quoted.is_empty() { sentence.to_owned() } else { format!("{sentence}:{quoted}") }
}

/// Returns a shell-quoted list in the format of `PATH`, with each directory placed under `top`.
pub(crate) fn search_path(top: &Path, directories: &[PathBuf]) -> String {
    let mut paths = directories.iter().map(|directory| top.join(directory).display().to_string());
    shell_quote(paths.join(":"))
}
