//! The result of a finished command, and assertions on it.

use std::fmt;
use std::process::Command;

use serde_json::Value;

/// A command that has finished. A failed assertion prints the command and both of its outputs.
pub struct Ran {
    command_line: String,
    /// The exit status, or `None` if a signal ended the command.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Runs the command and waits for it.
    pub fn of(command: &mut Command) -> Self {
        let arguments: Vec<_> = command.get_args().collect();
        let command_line = format!("{:?} {arguments:?}", command.get_program());
        let output = command.output().unwrap_or_else(|error| panic!("{command_line}: {error}"));
        Self {
            command_line,
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in the stdout of {self}");
        self
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in the stderr of {self}");
        self
    }

    /// Asserts that neither standard output nor standard error contains the text.
    #[track_caller]
    pub fn never_prints(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} in {self}");
        self
    }

    /// Parses the standard output.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self}"))
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { command_line, code, stdout, stderr } = self;
        write!(f, "{command_line}\nexit {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
