//! Several shell steps in one sandbox, each with its own result. They share one command because an
//! overlay ends with its command.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::process::{self, SYSTEM_PATH, Supervised, TimedOut};
use debwright_base::stop::Stop;
use debwright_base::text::shell_quote;
use debwright_model::config::verify::Verify;
use debwright_sandbox::Sandbox;

/// Of each step's output, only so many last lines are kept.
const KEPT_LINES: usize = 2000;
const LISTED_LINES: usize = 1_000_000;
const QUOTED_LINES: usize = 8;

#[derive(Default)]
pub struct Script {
    text: String,
    /// For each step, whether it is a listing.
    steps: Vec<bool>,
}

/// A step of a [`Script`].
#[derive(Clone, Copy)]
pub struct StepId(usize);

#[derive(Default)]
pub struct Step {
    /// "exited with status 1", or the like.
    pub failure: Option<String>,
    pub status: Option<u8>,
    pub lines: VecDeque<String>,
    is_listing: bool,
}

/// Runs a script in a throw-away root.
pub type Run<'a> = &'a dyn Fn(&Script) -> Result<Transcript>;

/// The steps that began.
pub struct Transcript(Vec<Step>);

impl Script {
    /// One whose steps have the variables that these lines export.
    pub fn after(lines: String) -> Self {
        Self { text: lines, steps: Vec::new() }
    }

    pub fn step(&mut self, lines: &str) -> StepId {
        let lines = shell_quote(lines);
        self.text +=
            &format!("/bin/sh -ec {lines} </dev/null; s=$?; printf '\\n%s %s\\n' \"$mark\" $s\n");
        self.steps.push(false);
        StepId(self.steps.len() - 1)
    }

    /// A step whose output is data: it is kept whole, and not logged.
    pub fn listing(&mut self, lines: &str) -> StepId {
        let id = self.step(lines);
        self.steps[id.0] = true;
        id
    }

    /// A step whose failure ends the script.
    pub fn required(&mut self, lines: &str) -> StepId {
        let id = self.step(lines);
        self.text += "[ $s = 0 ] || exit 0\n";
        id
    }

    pub fn run(&self, sandbox: &Sandbox, settings: &Verify, stop: &Stop) -> Result<Transcript> {
        let mark = format!("step-{:032x}", rand::random::<u128>());
        let env = [("PATH", SYSTEM_PATH), ("LC_ALL", "C"), ("DEBIAN_FRONTEND", "noninteractive")];
        let env = env.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let command = sandbox.command(&["/bin/sh", "-s"], sandbox.work(), &env)?;
        let text = format!("mark={mark}\n{}", self.text);
        let (mut steps, mut step) = (Vec::new(), Step::default());
        let job = Supervised::new(command, stop).timeout(settings.timeout.0);
        let ended = job.input(text.as_bytes()).stream(|line| {
            step.is_listing = self.steps.get(steps.len()) == Some(&true);
            if let Some(status) = line.strip_prefix(&mark).map(str::trim) {
                step.status = status.parse().ok();
                step.failure = (status != "0").then(|| format!("exited with status {status}"));
                steps.push(std::mem::take(&mut step));
            } else if !line.trim().is_empty() {
                if step.lines.len() == if step.is_listing { LISTED_LINES } else { KEPT_LINES } {
                    step.lines.pop_front();
                }
                // Before any quote cuts it short.
                step.lines.push_back(debwright_base::secret::redact(line));
            }
            Ok(())
        });
        step.failure = match ended {
            Ok(status) => (!status.success()).then(|| process::describe(status)),
            Err(error) if error.is::<TimedOut>() => Some(format!("{error} (verify.timeout)")),
            Err(error) => return Err(error),
        };
        steps.extend(step.failure.is_some().then_some(step));
        Ok(Transcript(steps))
    }
}

impl Transcript {
    /// `None` if the script ended before it.
    pub fn get(&self, id: StepId) -> Option<&Step> {
        self.0.get(id.0)
    }

    /// How the step failed, or that it never ran.
    pub fn failure(&self, id: StepId) -> Option<String> {
        self.get(id).map_or(Some("did not run".to_owned()), Step::failure_with_tail)
    }

    pub fn output(&self, id: StepId) -> impl Iterator<Item = &String> {
        self.get(id).into_iter().flat_map(|step| &step.lines)
    }

    /// What belongs in the log.
    pub fn lines(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|step| !step.is_listing).flat_map(|step| &step.lines)
    }
}

impl Step {
    pub fn failure_with_tail(&self) -> Option<String> {
        let skipped = self.lines.len().saturating_sub(QUOTED_LINES);
        Some(with_quote(self.failure.as_ref()?, self.lines.range(skipped..)))
    }
}

/// A sentence, and a program's own lines under it.
pub fn with_quote<'a>(sentence: &str, lines: impl Iterator<Item = &'a String>) -> String {
    let quoted: String =
        lines.map(|line| format!("\n  {}", &line[..line.floor_char_boundary(300)])).collect();
    format!("{sentence}{}{quoted}", if quoted.is_empty() { "" } else { ":" })
}

/// A quoted `PATH`-like list of these directories under `top`.
pub fn search_path(top: &Path, directories: &[PathBuf]) -> String {
    let directories: Vec<_> =
        directories.iter().map(|directory| top.join(directory).display().to_string()).collect();
    shell_quote(directories.join(":"))
}
