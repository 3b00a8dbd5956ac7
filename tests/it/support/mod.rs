//! The one fixture: a scratch directory in which the program, git and a shell run.

pub mod debian;
pub mod distributions;
pub mod library;
pub mod servers;
pub mod systems;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_debwright");

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("debwright-test-").tempdir().unwrap())
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative).components().collect()
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.path(relative)).unwrap_or_else(|e| panic!("{relative}: {e}"))
    }

    /// Replaces text that must be in the file.
    pub fn edit(&self, relative: &str, from: &str, to: &str) {
        let text = self.read(relative);
        assert!(text.contains(from), "{relative} lacks {from:?}:\n{text}");
        self.write(relative, text.replacen(from, to, 1));
    }

    pub fn append(&self, relative: &str, text: &str) {
        self.write(relative, self.read(relative) + text);
    }

    /// A command in this directory that sees nothing of the user's own setup. `$DEBWRIGHT` is the
    /// program, and the directory `commands` is first on `PATH`.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path()).env_clear().stdin(Stdio::null()).envs([
            ("LC_ALL", "C.UTF-8"),
            ("DEBWRIGHT", PROGRAM),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_AUTHOR_NAME", "Developer"),
            ("GIT_AUTHOR_EMAIL", "developer@example.com"),
            ("GIT_COMMITTER_NAME", "Developer"),
            ("GIT_COMMITTER_EMAIL", "developer@example.com"),
        ]);
        let system = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
        command.env("PATH", format!("{}:{system}", self.path("commands").display()));
        command.env("HOME", self.0.path());
        command
    }

    /// The program with these arguments, split as a shell would. It reads `config.toml` here.
    pub fn debwright(&self, arguments: &str) -> Command {
        let mut command = self.command(PROGRAM);
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.debwright(arguments))
    }

    /// The JSON result of a call that must succeed.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.run(&format!("--json {arguments}")).ok().json()
    }

    pub fn try_sh(&self, script: &str) -> Ran {
        Ran::of(self.command("bash").args(["-euo", "pipefail", "-c", script]))
    }

    /// The trimmed output of a script that must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).ok().stdout.trim().to_owned()
    }
}

/// A command that has ended.
pub struct Ran {
    call: String,
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let call =
            format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
        let output = command.output().unwrap_or_else(|e| panic!("{call}: {e}"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            call,
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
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

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} in {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|e| panic!("{e} in {self}"))
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{}\nexit {:?}\n--- stdout\n{}--- stderr\n{}",
            self.call, self.code, self.stdout, self.stderr
        )
    }
}

/// A process in the background that ends with the test.
pub struct Background(pub std::process::Child);

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|e| panic!("{command:?}: {e}")))
    }

    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.0.id().cast_signed()), signal)
            .unwrap();
    }

    /// Waits for its end, and returns its exit status.
    pub fn wait(&mut self) -> Option<i32> {
        wait_until("the process ends", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_in_time(condition), "gave up waiting until {what}");
}

/// The limit only ends a hung test; it measures nothing.
pub fn holds_in_time(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > Duration::from_secs(180) {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}
