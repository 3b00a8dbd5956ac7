//! Jobs on other machines: through Slurm, through ssh, and through commands that misbehave.

mod config;
mod links;
mod prefix;
mod slurm;
mod untrusted;

use serde_json::Value;

use crate::support::PROGRAM;
use crate::support::library::Library;

/// An executor's script whose next job fails as the file `fault` says, if there is one.
pub const UNRELIABLE: &str = concat!(
    "[ ! -e fault ] || exec python3 '",
    env!("CARGO_MANIFEST_DIR"),
    "/tests/it/executors/unreliable.py' \"$@\"\nexec \"$@\""
);

impl Library {
    /// Adds an executor that runs this shell script, in which `"$@"` is the job. It works in the
    /// directory of its name.
    pub fn executor(&self, name: &str, script: &str) {
        self.write(&format!("{name}.sh"), format!("cd {}\n{script}\n", self.path("").display()));
        let (script, dir) = (self.path(&format!("{name}.sh")), self.path(name));
        let keys = format!("command = ['bash', {script:?}]\ndir = {dir:?}\nprogram = {PROGRAM:?}");
        if !self.read("config.toml").contains(&format!("[executor.{name}]")) {
            self.set(&format!("executor.{name}"), &keys);
        }
    }

    /// Its jobs go to the executor `far`.
    fn through(script: &str) -> Self {
        let library = Self::new();
        library.executor("far", script);
        library.set("project.tiny", "executor = 'far'");
        library
    }

    /// Makes a run's packages again under these lines of the project's table.
    #[track_caller]
    fn reproduces_with(&self, run: u32, from: &str, to: &str) {
        self.edit("config.toml", from, to);
        let result = self.json(&format!("reproduce {run}"));
        assert_eq!(result["identical"], true, "{result:#}");
    }
}

/// A key of each target, with blanks between.
fn of_targets(run: &Value, key: &str) -> String {
    let targets = run["targets"].as_array().unwrap().iter();
    Vec::from_iter(targets.map(|target| target[key].as_str().unwrap_or("-"))).join(" ")
}
