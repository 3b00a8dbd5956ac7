//! Fixtures for the end-to-end tests. All of them build on [`Scratch`].

pub mod debian;
pub mod distributions;
pub mod library;
pub mod servers;
pub mod systems;

use std::ops::Deref;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

pub use debwright_testing::Ran;
use debwright_testing::TestDir;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_debwright");

/// A temporary directory in which the program runs. Scripts find the program as `$DEBWRIGHT`.
pub struct Scratch(TestDir);

impl Deref for Scratch {
    type Target = TestDir;

    fn deref(&self) -> &TestDir {
        &self.0
    }
}

impl Scratch {
    pub fn new() -> Self {
        Self(TestDir::default().with_variable("DEBWRIGHT", PROGRAM))
    }

    /// Prepares the program with these arguments, which are split as a shell would split them. The
    /// program reads `config.toml` in this directory.
    pub fn debwright(&self, arguments: &str) -> Command {
        let mut command = self.command(PROGRAM);
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.debwright(arguments))
    }

    /// Runs a command that must succeed, and returns its JSON result.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.run(&format!("--json {arguments}")).ok().json()
    }
}

/// Returns a text field of a JSON check or error, followed by one `help:` line for each hint.
pub fn with_hints(object: &Value, field: &str) -> String {
    let mut text = object[field].as_str().unwrap().to_owned();
    for hint in object["hints"].as_array().unwrap() {
        text += &format!("\nhelp: {}", hint.as_str().unwrap());
    }
    text
}

/// A background process, which is killed when the test ends.
pub struct Background(pub Child);

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")))
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id().cast_signed()), signal).unwrap();
    }

    /// Waits for the process to exit, and returns its exit status.
    pub fn wait(&mut self) -> Option<i32> {
        wait_until("the process ends", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Polls the condition, and fails the test if it never becomes true.
#[track_caller]
pub fn wait_until(description: &str, condition: impl FnMut() -> bool) {
    assert!(becomes_true(condition), "gave up waiting until {description}");
}

/// Polls the condition, and returns whether it became true. The time limit is not a measurement,
/// and only ends a test that hangs.
pub fn becomes_true(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > Duration::from_secs(180) {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}
