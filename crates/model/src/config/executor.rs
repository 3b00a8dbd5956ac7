//! An `[executor.NAME]` table: a way to start `debwright job` on another machine.

use std::num::NonZeroU16;

use serde::Deserialize;

/// A way to run jobs on other machines: through Slurm, or through a command such as `ssh`. Set
/// exactly one of `slurm` and `command`.
///
/// Each machine needs bubblewrap and the same build of debwright. It needs no config, no service
/// and no shared file system.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Executor {
    /// Runs jobs through Slurm, with these options for `srun`, such as
    /// `["--partition=build", "--time=3:00:00"]`. Write `[]` for no options.
    ///
    /// `--export` is not allowed, and neither are `--input`, `--output`, `--label` and `--pty`.
    /// Without `--time`, a job gets the partition's default time limit.
    ///
    /// Default: none.
    pub slurm: Option<Vec<String>>,
    /// Runs jobs through this command prefix, which must run a command elsewhere and pass on its
    /// standard input and output. Examples are `["ssh", "arm1.example.com"]` and
    /// `["kubectl", "exec", "-i", "builder", "--"]`.
    ///
    /// Default: none.
    pub command: Option<Vec<String>>,
    /// How many jobs run on this executor at once, from 1 to 65535. They do not count towards
    /// `parallel_builds`.
    ///
    /// Default: `16` with `slurm`, and `2` with `command`.
    jobs: Option<NonZeroU16>,
    /// The absolute path of the directory on the other machine in which jobs work and keep their
    /// caches. It must be private to the user who runs the jobs. It may be deleted between jobs.
    ///
    /// Default: `"/var/tmp/debwright"`.
    pub dir: String,
    /// The name or path of debwright on the other machine. ssh joins its arguments into a shell
    /// command, so quote a path that contains spaces.
    ///
    /// Default: `"debwright"`.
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
    /// How many jobs may run at once.
    pub fn jobs(&self) -> u32 {
        match self.jobs {
            Some(jobs) => jobs.get().into(),
            // Slurm queues the jobs that its nodes have no room for.
            None if self.slurm.is_some() => 16,
            // A command may lead to a single machine.
            None => 2,
        }
    }

    /// Returns each key that is wrong, with a message. An empty key means the whole table.
    pub(super) fn problems(&self) -> Vec<(&'static str, &'static str)> {
        let mut problems = Vec::new();
        let mut report = |key, message| problems.push((key, message));
        match (&self.slurm, &self.command) {
            (Some(_), Some(_)) => {
                report("command", "an executor needs either `slurm` or `command`, not both");
            }
            (None, None) => report(
                "",
                "an executor needs `slurm` (options for srun, or []) or `command` (such as \
                 [\"ssh\", \"node.example.com\"])",
            ),
            (_, Some(words)) if words.first().is_none_or(|word| word.trim().is_empty()) => report(
                "command",
                "`command` must begin with a program, as in [\"ssh\", \"node.example.com\"]",
            ),
            (Some(options), _) if options.iter().any(|option| alters_streams(option)) => report(
                "slurm",
                "debwright talks to a job through its standard input and output, so srun may not \
                 label or redirect them",
            ),
            (Some(options), _) if options.iter().any(|option| exports_variables(option)) => report(
                "slurm",
                "--export is not allowed, because a job gets none of this machine's environment; \
                 set variables in build.env",
            ),
            _ => {}
        }
        if !self.dir.trim().starts_with('/') {
            report("dir", "`dir` must be an absolute path, because it is on the other machine");
        }
        if self.program.trim().is_empty() {
            report("program", "`program` is empty; set it to the name or path of debwright");
        }
        problems
    }
}

/// Whether an option of srun passes environment variables to the job.
fn exports_variables(option: &str) -> bool {
    option.trim().starts_with("--export")
}

/// Whether an option of srun labels or redirects the job's standard input or output.
fn alters_streams(option: &str) -> bool {
    let name = option.trim().split('=').next().unwrap_or_default();
    ["--input", "-i", "--output", "-o", "--label", "-l", "--pty"].contains(&name)
}
