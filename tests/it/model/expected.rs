//! The model: what has happened so far, and so what may happen next.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::site::{KEEP, Offers, Source, build_number};

#[derive(Clone, Default)]
pub struct Channel {
    pub offered: BTreeSet<u64>,
    pub withdrawn: BTreeSet<u64>,
    /// Every release that it has ever offered.
    pub had: BTreeSet<u64>,
    /// The releases that someone has asked to take out, and to promote here.
    pub to_withdraw: BTreeSet<u64>,
    pub to_promote: BTreeSet<u64>,
}

#[derive(Default)]
pub struct Model {
    pub source: Source,
    /// The source that each number was given to.
    pub bumps: BTreeMap<u64, Source>,
    pub tags: BTreeSet<u64>,
    pub channels: BTreeMap<String, Channel>,
    /// Of all that was ever published.
    pub bytes: Offers,
    /// A restore has taken runs out of the history.
    pub has_gaps: bool,
}

fn channel_of(run: &Value) -> &str {
    run["channel"].as_str().unwrap()
}

fn number_of(run: &Value) -> Option<u64> {
    run["version"].as_str().map(build_number)
}

impl Model {
    pub fn channel(&mut self, name: &str) -> &mut Channel {
        self.channels.entry(name.to_owned()).or_default()
    }

    pub fn newest(&self, channel: &str) -> Option<u64> {
        self.channels.get(channel)?.offered.last().copied()
    }

    /// Numbers rise, no commit is lost, and only what clients got and may keep is tagged.
    pub fn follow_remote(&mut self, bumps: &[u64], tags: BTreeSet<u64>, was_release: bool) {
        assert!(bumps.is_sorted_by(|a, b| a < b), "numbers do not rise: {bumps:?}");
        let new = bumps
            .strip_prefix(&Vec::from_iter(self.bumps.keys().copied())[..])
            .expect("a bump is gone");
        assert!(new.len() <= usize::from(was_release), "it took the numbers {new:?}");
        self.bumps.extend(new.iter().map(|number| (*number, self.source.clone())));
        assert!(tags.is_superset(&self.tags), "a tag is gone");
        for number in &tags - &self.tags {
            assert!(was_release, "{number} was tagged by no release");
        }
        self.tags = tags;
    }

    /// A release enters a channel only on request and above the others, and leaves only by a
    /// rollback or by retention. Returns those that have entered.
    pub fn follow_channel(&mut self, name: &str, offers: &Offers, was_release: bool) -> Vec<u64> {
        for (number, hashes) in offers {
            let first = self.bytes.entry(*number).or_insert_with(|| hashes.clone());
            assert_eq!(first, hashes, "{number} has other bytes");
            assert!(!self.bumps[number].broken, "{number} is not built from its own commit");
        }
        let (now, channel) = (BTreeSet::from_iter(offers.keys().copied()), self.channel(name));
        assert!(now.is_disjoint(&channel.withdrawn), "a withdrawn release is back in {name}");
        assert!(now.len() <= KEEP, "{name} offers {now:?}");
        for gone in &channel.offered - &now {
            if now.range(gone..).count() < KEEP {
                assert!(channel.to_withdraw.contains(&gone), "nobody withdrew {gone} from {name}");
                channel.withdrawn.insert(gone);
            }
        }
        let entered = Vec::from_iter(&now - &channel.offered);
        for number in &entered {
            let is_wanted =
                if name == "nightly" { was_release } else { channel.to_promote.contains(number) };
            assert!(is_wanted, "nobody put {number} into {name}");
            assert_eq!(Some(number), now.last(), "{number} does not rise in {name}");
        }
        channel.had.extend(&now);
        channel.offered = now;
        entered
    }

    /// A release that enters a channel lacks no export of the one before, unless someone has accepted
    /// that: in this channel, or for a promotion also when a release on the way was made.
    pub fn check_gate(&self, channel: &str, number: u64, runs: &[Value]) {
        let Some(&before) = self.channels[channel].offered.range(..number).next_back() else {
            return;
        };
        let is_its = |run: &Value| channel_of(run) == channel && number_of(run) == Some(number);
        let is_on_the_way = |run: &Value| {
            channel != "nightly" && number_of(run).is_some_and(|it| before < it && it <= number)
        };
        let run = runs.iter().find(|run| is_its(run)).expect("a run for each release");
        for lost in self.bumps[&before].removed..self.bumps[&number].removed {
            let mut counting = runs.iter().filter(|run| is_its(run) || is_on_the_way(run));
            let export = format!("tiny_{lost}");
            assert!(
                counting.any(|run| run["abi_break_accepted"]["what"].to_string().contains(&export)),
                "{number} lacks {export} of {before}: {run:#}"
            );
        }
    }

    /// Whether a run, or the event with its outcome, says what has really happened.
    pub fn check_claim(&self, run: &Value) {
        let (Some(number), Some(channel)) = (number_of(run), self.channels.get(channel_of(run)))
        else {
            assert!(
                !["released", "promoted", "rolled_back"]
                    .contains(&run["outcome"].as_str().unwrap())
            );
            return;
        };
        let is_true = match run["outcome"].as_str().unwrap() {
            "released" => channel.had.contains(&number) && self.tags.contains(&number),
            "promoted" => channel.had.contains(&number),
            "rolled_back" | "withdrawn" => {
                channel.to_withdraw.contains(&number) && !channel.offered.contains(&number)
            }
            "running" => false,
            _ => true,
        };
        assert!(is_true, "this has not happened: {run:#}");
    }

    /// Whether the history tells of all that has happened.
    pub fn check_history(&self, runs: &[Value]) {
        runs.iter().for_each(|run| self.check_claim(run));
        let open = runs.iter().filter(|run| run["resumable"] == true && run["kind"] == "release");
        assert!(open.count() <= 1, "two releases are open");
        if self.has_gaps {
            return;
        }
        // One that has ended early must say that it has changed its channel.
        let tells = |kind: &str, channel: &str, number: u64, outcomes: &[&str]| {
            let about = |run: &&Value| {
                run["kind"] == kind && channel_of(run) == channel && number_of(run) == Some(number)
            };
            let told = runs.iter().filter(about).any(|run| {
                let warnings = run["warnings"].to_string();
                run["resumable"] == true
                    || outcomes.contains(&run["outcome"].as_str().unwrap())
                    || warnings.contains(" published in ")
                    || warnings.contains("has been changed, but")
            });
            assert!(
                told,
                "the history lacks the {kind} of {number} in {channel}: {:?}",
                runs.iter().find(about)
            );
        };
        for (name, channel) in &self.channels {
            for number in &channel.had {
                match name.as_str() {
                    "nightly" => tells("release", name, *number, &["released", "withdrawn"]),
                    _ => tells("promote", name, *number, &["promoted", "withdrawn"]),
                }
            }
            channel
                .withdrawn
                .iter()
                .for_each(|number| tells("rollback", name, *number, &["rolled_back"]));
        }
    }

    /// Each success and each failure in the history has its event.
    pub fn check_events(&self, runs: &[Value], events: &[Value]) {
        for run in runs {
            let kind = match run["outcome"].as_str().unwrap() {
                "released" => "release.succeeded",
                "promoted" => "release.promoted",
                "rolled_back" => "release.rolled_back",
                "failed" | "cancelled" => "release.failed",
                "unchanged" => "release.skipped",
                _ => continue,
            };
            let is_its = |event: &Value| {
                event["type"] == kind
                    && event["data"]["run"] == run["run"]
                    && event["data"]["version"] == run["version"]
            };
            assert!(events.iter().any(is_its), "no {kind} for {run:#}");
        }
    }
}
