//! The APT repository, its channels and its keys, through the program's commands.

mod adding;
mod channels;
mod clients;
mod crashes;
mod debuginfod;
mod keys;
mod losses;
mod mirrors;
mod releases;
mod restoring;
mod retention;
mod s3;
mod server;
mod snapshots;
mod takeover;

use crate::support::{Ran, Scratch};
use debwright_testing::apt_client::{AptClient, assert_apt_is_quiet};
use debwright_testing::repository::{build_deb, pool_files, snapshot, write_config};

/// The config tables for a distribution `debian12` and a project that releases into it.
const DISTRIBUTION: &str =
    "[distribution.debian12]\nsuite = 'bookworm'\n[project.a]\ndistributions = ['debian12']";

/// Returns a directory with a config whose repository is in `apt`. `settings` continue the `[apt]`
/// table.
fn repository(settings: &str) -> Scratch {
    let scratch = Scratch::new();
    write_config(&scratch, settings);
    scratch
}

/// Builds a package and adds it to the default channel.
#[track_caller]
fn add(scratch: &Scratch, name: &str, version: &str) {
    let file = build_deb(scratch, name, version, "");
    scratch.run(&format!("repo add {file}")).ok();
}

/// Returns the channel's releases, each as "project version".
#[track_caller]
fn published_releases(scratch: &Scratch, channel: &str) -> Vec<String> {
    let listed = scratch.json("repo list");
    let releases = listed["releases"].as_array().unwrap().iter();
    releases
        .filter(|release| release["channel"] == channel)
        .map(|release| {
            let project = release["project"].as_str().unwrap();
            let version = release["version"].as_str().unwrap();
            format!("{project} {version}")
        })
        .collect()
}

/// Runs a command that must die of SIGKILL at a crash point.
#[track_caller]
fn kill_at(scratch: &Scratch, arguments: &str, point: &str) {
    let killed = Ran::of(scratch.debwright(arguments).env("DEBWRIGHT_KILL_AT", point));
    assert_eq!(killed.code, None, "the command was not killed at {point}: {killed}");
}
