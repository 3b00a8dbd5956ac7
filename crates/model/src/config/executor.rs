//! An `[executor.NAME]` table: a way to start `debwright job` on another machine.

use std::num::NonZeroU16;

use serde::Deserialize;

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Executor {
    /// Options for srun.
    pub slurm: Option<Vec<String>>,
    /// A prefix that runs a command elsewhere, and carries its input and output.
    pub command: Option<Vec<String>>,
    /// How many run at once.
    jobs: Option<NonZeroU16>,
    /// Where the other side works and keeps its caches.
    pub dir: String,
    /// debwright, on the other side.
    pub program: String,
}

impl Default for Executor {
    fn default() -> Self {
        Self {
            slurm: None,
            command: None,
            jobs: None,
            dir: "/var/tmp/debwright".to_owned(),
            program: "debwright".to_owned(),
        }
    }
}

impl Executor {
    /// Slurm queues what its nodes cannot take. A command may lead to a single machine.
    pub fn jobs(&self) -> u32 {
        self.jobs.map_or(if self.slurm.is_some() { 16 } else { 2 }, |jobs| jobs.get().into())
    }

    /// Each with its key.
    pub(super) fn problems(&self) -> Vec<(&'static str, &'static str)> {
        let mut found = Vec::new();
        match (&self.slurm, &self.command) {
            (Some(_), Some(_)) => found.push(("command", "an executor has `slurm` or `command`, not both")),
            (None, None) => found.push(("", "an executor needs `slurm`, with options for srun or as [], or `command`, such as [\"ssh\", \"node.example.com\"]")),
            (_, Some(words)) if words.first().is_none_or(|word| word.trim().is_empty()) => {
                found.push(("command", "`command` begins with a program, as in [\"ssh\", \"node.example.com\"]"));
            }
            (Some(options), _) if options.iter().any(|option| takes_the_streams(option)) => {
                found.push(("slurm", "a job talks through its input and output, so srun may not label or redirect them"));
            }
            (Some(options), _) if options.iter().any(|it| it.trim().starts_with("--export")) => {
                found.push(("slurm", "a job gets none of this machine's environment; set variables in build.env"));
            }
            _ => {}
        }
        if !self.dir.trim().starts_with('/') {
            found.push((
                "dir",
                "`dir` is a directory on the other machine, so write its whole path",
            ));
        }
        if self.program.trim().is_empty() {
            found.push(("program", "`program` is empty; write debwright's name or path there"));
        }
        found
    }
}

fn takes_the_streams(option: &str) -> bool {
    let name = option.trim().split('=').next().unwrap_or_default();
    ["--input", "-i", "--output", "-o", "--label", "-l", "--pty"].contains(&name)
}
