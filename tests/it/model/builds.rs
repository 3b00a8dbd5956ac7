//! Sees that no verified target is built twice.

use std::collections::BTreeMap;

use serde_json::Value;

use super::site::Site;

/// The last build of each verified target, by its run and its name.
#[derive(Default)]
pub struct Builds(BTreeMap<String, String>);

impl Builds {
    /// After a move that may change what a build gives: of the config, the channel or the journal.
    pub fn forget(&mut self) {
        self.0.clear();
    }

    pub fn check(&mut self, site: &Site, runs: &[Value]) {
        let known = std::mem::take(&mut self.0);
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
                if target["outcome"] == "verified" {
                    self.0.insert(key, build);
                }
            }
        }
    }
}
