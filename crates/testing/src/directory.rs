//! A temporary directory in which a test writes files and runs commands.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::Ran;

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The directory is removed when this value is dropped.
pub struct TestDir {
    directory: TempDir,
    variables: Vec<(&'static str, &'static str)>,
}

impl Default for TestDir {
    fn default() -> Self {
        Self {
            directory: tempfile::Builder::new().prefix("debwright-test-").tempdir().unwrap(),
            variables: vec![
                ("LC_ALL", "C.UTF-8"),
                ("GIT_CONFIG_NOSYSTEM", "1"),
                ("GIT_AUTHOR_NAME", "Developer"),
                ("GIT_AUTHOR_EMAIL", "developer@example.com"),
                ("GIT_COMMITTER_NAME", "Developer"),
                ("GIT_COMMITTER_EMAIL", "developer@example.com"),
            ],
        }
    }
}

impl TestDir {
    /// Sets an environment variable for every command that runs here.
    pub fn with_variable(mut self, name: &'static str, value: &'static str) -> Self {
        self.variables.push((name, value));
        self
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.directory.path().join(relative).components().collect()
    }

    /// Writes a file, and creates its parent directories.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative))
            .unwrap_or_else(|error| panic!("{relative}: {error}"))
    }

    /// Replaces the first occurrence of `from`, which must be in the file.
    pub fn edit(&self, relative: &str, from: &str, to: &str) {
        let text = self.read(relative);
        assert!(text.contains(from), "{relative} lacks {from:?}:\n{text}");
        self.write(relative, text.replacen(from, to, 1));
    }

    pub fn append(&self, relative: &str, text: &str) {
        self.write(relative, self.read(relative) + text);
    }

    /// Prepares a command that runs in this directory and sees none of the user's settings. The
    /// subdirectory `commands` is first on `PATH`, so a test can put substitute programs there.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.directory.path()).stdin(Stdio::null());
        command.env_clear().envs(self.variables.iter().copied());
        command.env("PATH", format!("{}:{SYSTEM_PATH}", self.path("commands").display()));
        command.env("HOME", self.directory.path());
        command
    }

    /// Runs a bash script that may fail.
    pub fn try_sh(&self, script: &str) -> Ran {
        Ran::of(self.command("bash").args(["-euo", "pipefail", "-c", script]))
    }

    /// Runs a bash script that must succeed, and returns its trimmed standard output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).ok().stdout.trim().to_owned()
    }
}
