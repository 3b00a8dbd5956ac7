//! Runs in sequence: what one command or change makes of another's unfinished work.

mod attempts;
mod baselines;
mod ends;
mod moves;
mod resuming;

use serde_json::Value;

use crate::support::library::Library;

/// One that packs quickly, and has its repository outside the state directory.
fn library(apt: &str) -> Library {
    let lib = Library::new();
    lib.set("project.tiny.package", "compression = 'gzip:1'");
    lib.set("apt", &format!("dir = 'apt'\n{apt}"));
    lib
}

/// One that has released this many builds, from 1918 on.
fn released(count: usize, apt: &str) -> Library {
    let lib = library(apt);
    for _ in 0..count {
        lib.change();
        lib.release("");
    }
    lib
}

fn offered(lib: &Library, channel: &str) -> Vec<String> {
    let listed = lib.json("repo list");
    let releases = listed["releases"].as_array().unwrap().iter();
    let releases = releases.filter(|release| release["channel"] == channel);
    releases.map(|release| release["version"].as_str().unwrap().replace("1.0.0+", "")).collect()
}

/// Each run's kind and outcome, the oldest first.
fn history(lib: &Library) -> Vec<String> {
    let runs = lib.json("history")["runs"].as_array().unwrap().clone();
    let word = |run: &Value, field: &str| run[field].as_str().unwrap().to_owned();
    runs.iter().rev().map(|run| word(run, "kind") + " " + &word(run, "outcome")).collect()
}
