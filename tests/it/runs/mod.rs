//! Sequences of runs: how a command or a config change treats earlier and unfinished work.

mod attempts;
mod baselines;
mod channel_operations;
mod permanent_failures;
mod resuming;

use serde_json::Value;

use crate::support::library::Library;

/// Returns a library with these `[apt]` settings. It compresses quickly, and its repository is
/// outside the state directory.
fn new_library(apt_settings: &str) -> Library {
    let library = Library::new();
    library.set("project.tiny.package", "compression = 'gzip:1'");
    library.set("apt", &format!("dir = 'apt'\n{apt_settings}"));
    library
}

/// Returns a library that has released `count` builds, starting with 1918.
fn library_with_releases(count: usize, apt_settings: &str) -> Library {
    let library = new_library(apt_settings);
    for _ in 0..count {
        library.change();
        library.release("");
    }
    library
}

/// Returns the channel's versions without the base version, such as `1918-1`.
fn published_versions(library: &Library, channel: &str) -> Vec<String> {
    let listed = library.json("repo list");
    let releases = listed["releases"].as_array().unwrap().iter();
    let releases = releases.filter(|release| release["channel"] == channel);
    releases.map(|release| release["version"].as_str().unwrap().replace("1.0.0+", "")).collect()
}

/// Returns each run's kind and outcome, oldest first.
fn history(library: &Library) -> Vec<String> {
    let runs = library.json("history")["runs"].as_array().unwrap().clone();
    let text = |run: &Value, field: &str| run[field].as_str().unwrap().to_owned();
    runs.iter().rev().map(|run| text(run, "kind") + " " + &text(run, "outcome")).collect()
}
