//! The expected state of a single project, and the rules for how that state may change.
//!
//! Releases are identified by their build numbers. The `observe_` methods check a change and record
//! it. The `check_` methods compare debwright's own reports with the recorded state.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::Value;

use super::environment::{KEEP, Releases, Source, build_number};

/// The kind of operation that came before an observation. Only a release command may bump, tag, or
/// publish in `nightly`.
#[derive(Clone, Copy, PartialEq)]
pub enum After {
    Release,
    OtherOperation,
}

#[derive(Clone, Default)]
pub struct Channel {
    pub published: BTreeSet<u64>,
    pub withdrawn: BTreeSet<u64>,
    pub ever_published: BTreeSet<u64>,
    /// The releases that a command has tried to withdraw from this channel.
    pub requested_rollbacks: BTreeSet<u64>,
    /// The releases that a command has tried to promote to this channel.
    pub requested_promotions: BTreeSet<u64>,
}

impl Channel {
    /// Returns the highest published release below `build`.
    pub fn release_before(&self, build: u64) -> Option<u64> {
        self.published.range(..build).next_back().copied()
    }
}

#[derive(Default)]
pub struct Oracle {
    /// The source at the tip of the branch.
    pub source: Source,
    /// The source that each build number was reserved for.
    pub bumps: BTreeMap<u64, Source>,
    pub tags: BTreeSet<u64>,
    pub channels: BTreeMap<String, Channel>,
    /// The package hashes of every release that was ever published.
    pub hashes: Releases,
    /// Whether a restored backup has removed runs from the history.
    pub history_has_gaps: bool,
}

pub fn channel_of(run: &Value) -> &str {
    run["channel"].as_str().unwrap()
}

pub fn build_of(run: &Value) -> Option<u64> {
    run["version"].as_str().map(build_number)
}

fn outcome_of(run: &Value) -> &str {
    run["outcome"].as_str().unwrap()
}

impl Oracle {
    pub fn channel_mut(&mut self, name: &str) -> &mut Channel {
        self.channels.entry(name.to_owned()).or_default()
    }

    /// Returns the channel's highest published release.
    pub fn current_release(&self, channel: &str) -> Option<u64> {
        self.channels.get(channel)?.published.last().copied()
    }

    /// Returns whether the current release of `nightly` was built from the newest commit.
    pub fn is_newest_commit_released(&self) -> bool {
        self.current_release("nightly")
            .is_some_and(|build| self.bumps[&build].ticket == self.source.ticket)
    }

    /// Records the git remote's bumps and tags. Build numbers must rise, no bump or tag may
    /// disappear, and only a release may add them.
    pub fn observe_remote(&mut self, bumps: &[u64], tags: BTreeSet<u64>, after: After) {
        assert!(bumps.is_sorted_by(|a, b| a < b), "the build numbers do not rise: {bumps:?}");
        let known_bumps = self.bumps.keys().copied().collect_vec();
        let new_bumps = bumps.strip_prefix(known_bumps.as_slice()).expect("a bump has disappeared");
        let allowed = if after == After::Release { 1 } else { 0 };
        assert!(new_bumps.len() <= allowed, "too many new bumps: {new_bumps:?}");
        for build in new_bumps {
            self.bumps.insert(*build, self.source.clone());
        }

        assert!(tags.is_superset(&self.tags), "a tag has disappeared");
        for build in &tags - &self.tags {
            assert!(after == After::Release, "{build} was tagged without a release command");
        }
        self.tags = tags;
    }

    /// Records a channel's releases, and returns the newly published ones.
    ///
    /// A release may enter a channel only on request, and only as its highest release. A release
    /// may leave only through a rollback or through retention.
    pub fn observe_channel(&mut self, name: &str, releases: &Releases, after: After) -> Vec<u64> {
        for (build, hashes) in releases {
            let first_hashes = self.hashes.entry(*build).or_insert_with(|| hashes.clone());
            assert_eq!(first_hashes, hashes, "the packages of {build} have changed");
            assert!(!self.bumps[build].is_broken, "{build} was not built from its own commit");
        }

        let published: BTreeSet<u64> = releases.keys().copied().collect();
        let channel = self.channel_mut(name);
        assert!(published.is_disjoint(&channel.withdrawn), "a withdrawn release is back in {name}");
        assert!(published.len() <= KEEP, "{name} has too many releases: {published:?}");

        for removed in &channel.published - &published {
            let is_past_retention = published.range(removed..).count() >= KEEP;
            if !is_past_retention {
                assert!(
                    channel.requested_rollbacks.contains(&removed),
                    "{removed} has left {name} without a rollback"
                );
                channel.withdrawn.insert(removed);
            }
        }

        let added = published.difference(&channel.published).copied().collect_vec();
        for build in &added {
            let was_requested = if name == "nightly" {
                after == After::Release
            } else {
                channel.requested_promotions.contains(build)
            };
            assert!(was_requested, "{build} has entered {name} without a request");
            assert_eq!(Some(build), published.last(), "{build} is not the highest in {name}");
        }

        channel.ever_published.extend(&published);
        channel.published = published;
        added
    }

    /// Checks that a newly published release has every export of the channel's previous release,
    /// unless someone has accepted the ABI break.
    ///
    /// The release's own run in this channel can accept the break. For a promotion, so can any run
    /// of a release above the previous release, up to and including the promoted release.
    pub fn check_abi_gate(&self, channel: &str, build: u64, runs: &[Value]) {
        let Some(baseline) = self.channels[channel].release_before(build) else { return };
        let is_own_run = |run: &Value| channel_of(run) == channel && build_of(run) == Some(build);
        let is_included_in_promotion = |run: &Value| {
            channel != "nightly"
                && build_of(run).is_some_and(|other| baseline < other && other <= build)
        };
        let own_run = runs.iter().find(|run| is_own_run(run)).expect("each release has a run");

        for index in self.bumps[&baseline].removed_exports..self.bumps[&build].removed_exports {
            let export = format!("tiny_{index}");
            let is_accepted = runs
                .iter()
                .filter(|run| is_own_run(run) || is_included_in_promotion(run))
                .any(|run| run["abi_break_accepted"]["what"].to_string().contains(&export));
            assert!(is_accepted, "{build} lacks the export {export} of {baseline}: {own_run:#}");
        }
    }

    /// Checks that the outcome of a run, or of the run in an event, has really happened.
    pub fn check_outcome(&self, run: &Value) {
        let outcome = outcome_of(run);
        let (Some(build), Some(channel)) = (build_of(run), self.channels.get(channel_of(run)))
        else {
            assert!(!["released", "promoted", "rolled_back"].contains(&outcome));
            return;
        };
        let has_happened = match outcome {
            "released" => channel.ever_published.contains(&build) && self.tags.contains(&build),
            "promoted" => channel.ever_published.contains(&build),
            "rolled_back" | "withdrawn" => {
                channel.requested_rollbacks.contains(&build) && !channel.published.contains(&build)
            }
            "running" => false,
            _ => true,
        };
        assert!(has_happened, "the outcome does not match the observed state: {run:#}");
    }

    /// Checks that the history is correct, and that it reports every change to a channel.
    pub fn check_history(&self, runs: &[Value]) {
        for run in runs {
            self.check_outcome(run);
        }
        let open_releases =
            runs.iter().filter(|run| run["resumable"] == true && run["kind"] == "release");
        assert!(open_releases.count() <= 1, "more than one release is open");

        if self.history_has_gaps {
            return;
        }
        for (name, channel) in &self.channels {
            for &build in &channel.ever_published {
                if name == "nightly" {
                    assert_reported(runs, "release", name, build, &["released", "withdrawn"]);
                } else {
                    assert_reported(runs, "promote", name, build, &["promoted", "withdrawn"]);
                }
            }
            for &build in &channel.withdrawn {
                assert_reported(runs, "rollback", name, build, &["rolled_back"]);
            }
        }
    }
}

/// Asserts that a run of this kind reports a change to the channel. The run must still be open,
/// have one of the `outcomes`, or warn that it changed the channel before it ended early.
fn assert_reported(runs: &[Value], kind: &str, channel: &str, build: u64, outcomes: &[&str]) {
    let is_about_the_change = |run: &&Value| {
        run["kind"] == kind && channel_of(run) == channel && build_of(run) == Some(build)
    };
    let is_reported = runs.iter().filter(is_about_the_change).any(|run| {
        let warnings = run["warnings"].to_string();
        run["resumable"] == true
            || outcomes.contains(&outcome_of(run))
            || warnings.contains(" published in ")
            || warnings.contains("has been changed, but")
    });
    assert!(
        is_reported,
        "the history lacks the {kind} of {build} in {channel}: {:?}",
        runs.iter().find(is_about_the_change)
    );
}

/// Checks that an event was sent for each success and each failure in the history.
pub fn check_events(runs: &[Value], events: &[Value]) {
    for run in runs {
        let event_type = match outcome_of(run) {
            "released" => "release.succeeded",
            "promoted" => "release.promoted",
            "rolled_back" => "release.rolled_back",
            "failed" | "cancelled" => "release.failed",
            "unchanged" => "release.skipped",
            _ => continue,
        };
        let was_sent = events.iter().any(|event| {
            event["type"] == event_type
                && event["data"]["run"] == run["run"]
                && event["data"]["version"] == run["version"]
        });
        assert!(was_sent, "no {event_type} event for {run:#}");
    }
}
