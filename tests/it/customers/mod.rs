//! Releases for customers: final versions, hotfixes, scheduled promotions and bisection.

mod bisect;
mod finals;
mod lost_changes;
mod maintenance;
mod scheduled;

use serde_json::Value;

use crate::stacks::fixture::text;
use crate::support::library::Library;

pub const BRANCH: &str = "release/1.0";
/// The config table of [`BRANCH`].
pub const MAINTENANCE: &str = "project.tiny.maintenance.'release/1.0'";

impl Library {
    /// Returns a library whose release 1918 is in `stable`, and whose branch [`BRANCH`] starts at
    /// that release. The clone `fix` has the branch checked out.
    pub fn with_branch() -> Self {
        let library = Self::quick();
        library.release("");
        library.run("promote 1918 --to stable").ok();
        library.cut_branch("lib", "main", "fix");
        library.set(MAINTENANCE, "channel = 'stable'");
        library
    }

    /// Starts [`BRANCH`] in a remote, and checks it out in a new clone.
    pub fn cut_branch(&self, remote: &str, start: &str, clone: &str) {
        self.sh(&format!(
            "git -C {remote}.git branch {BRANCH} {start}
             git clone -q -b {BRANCH} {remote}.git {clone}"
        ));
    }

    /// Pushes a fix to the branch, and returns its commit.
    pub fn push_fix(&self, message: &str) -> String {
        self.push_in("fix", message, "echo fixed >>FIXES")
    }

    /// Releases the branch, and returns the version.
    #[track_caller]
    pub fn release_branch(&self) -> String {
        version_of(&self.release(&format!("--branch {BRANCH}")))
    }

    /// Returns the versions in a channel, lowest first.
    pub fn versions_in(&self, channel: &str) -> Vec<String> {
        let listed = self.json(&format!("repo list --channel {channel}"));
        listed["releases"].as_array().unwrap().iter().map(version_of).collect()
    }
}

fn version_of(report: &Value) -> String {
    text(&report["version"]).to_owned()
}
