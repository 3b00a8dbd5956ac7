//! Never a number twice, never a lost commit: crashes, races, real servers and a failing machine.

mod crashes;
mod machine;
mod races;
pub mod remotes;
mod signing;
mod tags;

use crate::support::Ran;
use crate::support::library::Library;

impl Library {
    /// A release that dies of SIGKILL at a named point.
    #[track_caller]
    pub fn kill_at(&self, point: &str) {
        self.kill_call_at("release", point);
    }

    #[track_caller]
    pub fn kill_call_at(&self, arguments: &str, point: &str) {
        let ran = Ran::of(self.debwright(arguments).env("DEBWRIGHT_KILL_AT", point));
        assert_eq!(ran.code, None, "it did not die at {point}: {ran}");
    }

    /// A release during which `script` runs once, at a named point.
    pub fn release_meeting(&self, point: &str, script: &str) -> Ran {
        self.write("meddle.sh", format!("unset DEBWRIGHT_RUN_AT\n{script}"));
        let once = format!(
            "{point}:[ ! -e meddle.sh ] || {{ mv meddle.sh meddled.sh; sh -e meddled.sh >&2; }}"
        );
        let ran = Ran::of(self.debwright("--json release").env("DEBWRIGHT_RUN_AT", once));
        assert!(!self.path("meddle.sh").exists(), "it never came to {point}: {ran}");
        ran
    }

    /// Installs a hook in the remote; it runs in `lib.git`.
    pub fn hook(&self, name: &str, script: &str) {
        self.write(&format!("lib.git/hooks/{name}"), format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("chmod +x lib.git/hooks/{name}"));
    }
}
