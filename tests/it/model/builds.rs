//! Checks that a run does not build a verified target again.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::environment::Environment;

/// Identifies each build by the timestamp that the build script writes to the log.
#[derive(Default)]
pub struct BuildTracker {
    /// The last build of each verified target. The key names the target and the run.
    verified: BTreeMap<String, String>,
    /// The builds that have been observed since the last invalidation.
    seen: BTreeSet<String>,
    /// The builds that may be repeated, however many operations come before the next release.
    outdated: BTreeSet<String>,
}

impl BuildTracker {
    /// Allows every build so far to be repeated. A change to the config, the channel or the journal
    /// requires this, because it can change the result of a build.
    pub fn invalidate(&mut self) {
        self.verified.clear();
        self.outdated.append(&mut self.seen);
    }

    /// Checks that no target that was verified at the previous check has a new build.
    pub fn check(&mut self, environment: &Environment, runs: &[Value]) {
        let previously_verified = std::mem::take(&mut self.verified);
        for run in runs.iter().filter(|run| run["kind"] == "release") {
            for target in run["targets"].as_array().unwrap() {
                let Some(name) = target["name"].as_str() else { continue };
                let Some(build) = environment.last_build(&run["run"], name) else { continue };

                let key = format!("{name} of run {}", run["run"]);
                if let Some(previous_build) = previously_verified.get(&key) {
                    assert_eq!(*previous_build, build, "{key} was built twice");
                }
                self.seen.insert(build.clone());
                if target["outcome"] == "verified" && !self.outdated.contains(&build) {
                    self.verified.insert(key, build);
                }
            }
        }
    }
}
