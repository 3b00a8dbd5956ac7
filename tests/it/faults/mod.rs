//! Crashes, races, real git servers and a failing machine. None of them may cause a build number
//! to be used twice or a commit to be lost.

mod crashes;
mod machine;
mod races;
pub mod remotes;
mod signing;
mod tags;

use crate::support::Ran;
use crate::support::library::Library;

impl Library {
    /// Runs a release that must die of SIGKILL at a crash point.
    #[track_caller]
    pub fn kill_at(&self, point: &str) {
        self.kill_command_at("release", point);
    }

    /// Runs a command that must die of SIGKILL at a crash point.
    #[track_caller]
    pub fn kill_command_at(&self, arguments: &str, point: &str) {
        let ran = Ran::of(self.debwright(arguments).env("DEBWRIGHT_KILL_AT", point));
        assert_eq!(ran.code, None, "the command was not killed at {point}: {ran}");
    }

    /// Runs a release with `--json`, and runs `script` when the release first reaches the point.
    pub fn release_with_script_at(&self, point: &str, script: &str) -> Ran {
        self.write("pending.sh", format!("unset DEBWRIGHT_RUN_AT\n{script}"));
        let once = format!(
            "{point}:[ ! -e pending.sh ] || {{ mv pending.sh started.sh; sh -e started.sh >&2; }}"
        );
        let ran = Ran::of(self.debwright("--json release").env("DEBWRIGHT_RUN_AT", once));
        assert!(!self.path("pending.sh").exists(), "the release never reached {point}: {ran}");
        ran
    }

    /// Installs a git hook in the remote. The hook runs in `lib.git`.
    pub fn hook(&self, name: &str, script: &str) {
        self.write(&format!("lib.git/hooks/{name}"), format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("chmod +x lib.git/hooks/{name}"));
    }
}
