//! Sees that no verified target is built twice.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::site::Site;

#[derive(Default)]
pub struct Builds {
    /// The last build of each verified target, by its run and its name.
    verified: BTreeMap<String, String>,
    seen: BTreeSet<String>,
    /// These may be made again, however many moves come before the next release.
    outdated: BTreeSet<String>,
}

impl Builds {
    /// After a move that may change what a build gives: of the config, the channel or the journal.
    pub fn forget(&mut self) {
        self.verified.clear();
        self.outdated.append(&mut self.seen);
    }

    pub fn check(&mut self, site: &Site, runs: &[Value]) {
        let known = std::mem::take(&mut self.verified);
        for run in runs.iter().filter(|run| run["kind"] == "release") {
            for target in run["targets"].as_array().unwrap() {
                let build =
                    target["name"].as_str().and_then(|name| site.last_build(&run["run"], name));
                let (Some(build), key) =
                    (build, format!("{} of run {}", target["name"], run["run"]))
                else {
                    continue;
                };
                assert!(known.get(&key).is_none_or(|it| *it == build), "{key} was built twice");
                self.seen.insert(build.clone());
                if target["outcome"] == "verified" && !self.outdated.contains(&build) {
                    self.verified.insert(key, build);
                }
            }
        }
    }
}
