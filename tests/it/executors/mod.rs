//! Jobs on other machines: through Slurm, through ssh, and through commands that misbehave.

mod command;
mod connection;
mod slurm;
mod untrusted;

use itertools::Itertools;
use serde_json::Value;

use crate::support::PROGRAM;
use crate::support::library::Library;

/// A script for [`Library::executor`]. If the file `fault` exists, the next job fails in the way
/// that the file names. `unreliable.py` lists the faults.
pub const UNRELIABLE: &str = concat!(
    "[ ! -e fault ] || exec python3 '",
    env!("CARGO_MANIFEST_DIR"),
    "/tests/it/executors/unreliable.py' \"$@\"\nexec \"$@\""
);

impl Library {
    /// Adds an executor that runs this shell script, in which `"$@"` is the job. The executor keeps
    /// its files in the directory `name`.
    pub fn executor(&self, name: &str, script: &str) {
        self.write(&format!("{name}.sh"), format!("cd {}\n{script}\n", self.path("").display()));
        let script = self.path(&format!("{name}.sh"));
        let directory = self.path(name);
        let keys =
            format!("command = ['bash', {script:?}]\ndir = {directory:?}\nprogram = {PROGRAM:?}");
        if !self.read("config.toml").contains(&format!("[executor.{name}]")) {
            self.set(&format!("executor.{name}"), &keys);
        }
    }

    /// Creates a library whose jobs go to the executor `far`, which runs this script.
    fn with_executor(script: &str) -> Self {
        let library = Self::new();
        library.executor("far", script);
        library.set("project.tiny", "executor = 'far'");
        library
    }

    /// Replaces `from` with `to` in the config, and asserts that the run still reproduces exactly.
    #[track_caller]
    fn assert_reproduces_after_edit(&self, run: u32, from: &str, to: &str) {
        self.edit("config.toml", from, to);
        let result = self.json(&format!("reproduce {run}"));
        assert_eq!(result["identical"], true, "{result:#}");
    }
}

/// Returns the value of `key` in each of a run's targets, joined by spaces. A missing value is `-`.
fn target_values(run: &Value, key: &str) -> String {
    let targets = run["targets"].as_array().unwrap();
    targets.iter().map(|target| target[key].as_str().unwrap_or("-")).join(" ")
}

/// Whether the check with this name has passed for any of a run's targets.
fn has_passed_check(run: &Value, name: &str) -> bool {
    let checks = run["checks"].as_array().unwrap();
    checks.iter().any(|check| check["name"] == name && check["status"] == "passed")
}
