//! Applies each operation to a stack, and checks the invariants after each command.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::client::{self, Client};
use super::environment::Environment;
use super::operations::{Command, Edit, Fault, Operation, Setup};
use crate::model::environment::build_number;
use crate::model::sequences::OutcomeCounts;
use crate::support::{PROGRAM, Ran};

/// A release that is published in a channel.
#[derive(Clone, Debug, PartialEq)]
struct Release {
    project: String,
    build: u64,
    /// The hash of each package, by name.
    packages: BTreeMap<String, String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ReleaseInChannel {
    channel: String,
    project: String,
    build: u64,
}

pub struct Harness {
    environment: Environment,
    /// Each channel's releases, sorted by project and then by version.
    channels: BTreeMap<String, Vec<Release>>,
    /// The hash of every package that was ever published, by name and build number.
    hashes: BTreeMap<(String, u64), String>,
    /// The releases that have left a channel.
    removed: BTreeSet<ReleaseInChannel>,
    /// The operations and commands so far, for failure messages.
    transcript: Vec<String>,
    pub outcome_counts: OutcomeCounts,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

/// Returns the runs in a command's JSON result.
fn runs(result: &Value) -> Vec<&Value> {
    result["runs"].as_array().map_or(vec![result], |runs| runs.iter().collect())
}

/// Returns each project's newest release, unless another project has taken over one of its
/// packages.
fn current_releases(releases: &[Release]) -> Vec<&Release> {
    let newest = releases.chunk_by(|a, b| a.project == b.project).filter_map(<[Release]>::last);
    let is_superseded = |release: &Release| {
        releases.iter().any(|other| {
            other.build > release.build
                && other.packages.keys().any(|name| release.packages.contains_key(name))
        })
    };
    newest.filter(|release| !is_superseded(release)).collect()
}

fn package_names<'a>(releases: &[&'a Release]) -> Vec<&'a str> {
    releases.iter().flat_map(|release| release.packages.keys()).map(String::as_str).collect()
}

fn runtime_packages<'a>(releases: &[&'a Release]) -> Vec<&'a str> {
    package_names(releases).into_iter().filter(|name| !name.ends_with("-dev")).collect()
}

impl Harness {
    /// Creates the stack, and releases every library.
    pub fn new(setup: Setup) -> Self {
        let mut harness = Self {
            transcript: vec![format!("{setup:?}")],
            environment: Environment::new(setup),
            channels: BTreeMap::new(),
            hashes: BTreeMap::new(),
            removed: BTreeSet::new(),
            outcome_counts: OutcomeCounts::new(),
        };
        client::build_probe(&harness.environment);

        // The first releases are only preparation, so they skip their reviews.
        let land = harness.environment.setup.land.clone();
        for mode in harness.environment.setup.land.iter_mut().filter(|mode| **mode == "review") {
            *mode = "push";
        }
        harness.environment.write_config();
        harness.run("release --all", None).ok();
        harness.environment.setup.land = land;
        harness.environment.write_config();
        harness
    }

    /// Applies an operation, and panics if an invariant is violated.
    pub fn apply(&mut self, operation: &Operation) {
        self.transcript.push(format!("{operation:?}"));
        match *operation {
            Operation::Commit(library, edit) => self.environment.commit(library, edit),
            Operation::Run(ref command, ref fault) => self.run_command(command, fault.as_ref()),
            Operation::Rename(library) => self.rename(library),
            Operation::RemoveTopProject => {
                self.environment.libraries.last_mut().unwrap().project = None;
                self.environment.write_config();
            }
            Operation::Purge(library) => self.environment.purge(library),
            Operation::MergeReviews => self.environment.merge_reviews(),
            Operation::AmendReview(library) => self.environment.amend_review(library),
            Operation::Cancel(library) => {
                let project = self.environment.libraries[library].project.clone();
                self.cancel_open_runs(|name| Some(name) == project.as_deref());
            }
        }
    }

    /// Renames a project. As the manual advises, its build number jumps above all earlier numbers.
    fn rename(&mut self, library: usize) {
        let Some(project) = &mut self.environment.libraries[library].project else { return };
        project.push('x');
        self.environment.write_config();
        self.environment.raise_build_number(library, 100 * self.transcript.len());
    }

    fn cancel_open_runs(&mut self, is_selected: impl Fn(&str) -> bool) {
        let history = self.environment.json("history -n 200");
        for run in runs(&history) {
            if run["resumable"] == true && is_selected(&text(&run["project"])) {
                let ran = self.run(&format!("cancel {}", run["run"]), None);
                if ran.code != Some(0) {
                    ran.stderr_has("can no longer be cancelled");
                }
            }
        }
    }

    /// Returns the command's arguments, or `None` if its project or release does not exist.
    fn arguments(&self, command: &Command) -> Option<String> {
        let project = |library: usize| self.environment.libraries[library].project.as_ref();
        let flag_if = |is_set: bool, flag: &'static str| if is_set { flag } else { "" };
        let newest = |channel: &str, project: &String| {
            let releases = self.channels.get(channel)?;
            Some(releases.iter().rfind(|release| release.project == *project)?.build)
        };
        Some(match *command {
            Command::Release { library, accept_abi_break } => {
                format!(
                    "release {} {}",
                    project(library)?,
                    flag_if(accept_abi_break, "--accept-abi-break")
                )
            }
            Command::ReleaseAll { accept_abi_break } => {
                format!("release --all {}", flag_if(accept_abi_break, "--accept-abi-break"))
            }
            Command::Promote { library, with_needs } => {
                let project = project(library)?;
                let build = newest("nightly", project)?;
                format!(
                    "promote {build} --project {project} --to stable {}",
                    flag_if(with_needs, "--with-needs")
                )
            }
            Command::PromoteAll => "promote --all --from nightly --to stable".to_owned(),
            Command::Rollback { library, channel, with_dependants } => {
                let project = project(library)?;
                let build = newest(channel, project)?;
                let flag = flag_if(with_dependants, "--with-dependants");
                format!("rollback {build} --project {project} --channel {channel} {flag}")
            }
            Command::Prune => "repo prune --now".to_owned(),
        })
    }

    fn run_command(&mut self, command: &Command, fault: Option<&Fault>) {
        let Some(arguments) = self.arguments(command) else { return };
        let ran = self.run(&arguments, fault);
        let is_release = arguments.starts_with("release");
        if ran.code == Some(1) && !is_release {
            self.follow_advice(&ran);
        }
    }

    /// Runs the promotion or rollback that a refusal recommends, which must succeed. Returns
    /// whether the refusal has such advice.
    fn follow_advice(&mut self, refusal: &Ran) -> bool {
        let advice = refusal
            .stderr
            .split('`')
            .filter_map(|part| part.strip_prefix("debwright "))
            // A command with a placeholder cannot be run as it is.
            .filter(|command| !command.contains("VERSION"))
            .find(|command| command.starts_with("promote ") || command.starts_with("rollback "));
        let Some(advice) = advice else { return false };

        let ran = self.run(advice, None);
        assert_eq!(ran.code, Some(0), "the recommended command fails\n{refusal}\n{ran}");
        self.count("followed advice".to_owned());
        true
    }

    fn count(&mut self, outcome: String) {
        *self.outcome_counts.entry(outcome).or_default() += 1;
    }

    /// Runs the program with the fault injected, and then checks the invariants.
    fn run(&mut self, arguments: &str, fault: Option<&Fault>) -> Ran {
        // `timeout` exits with 124 if the command hangs.
        let mut process = self.environment.command("timeout");
        process.args(["--foreground", "-k5", "170", PROGRAM, "--json"]);
        process.args(arguments.split_whitespace());
        if let Some(fault) = fault {
            self.inject_fault(fault, &mut process);
        }

        let ran = Ran::of(&mut process);
        let was_killed = matches!(fault, Some(Fault::Kill(_))) && ran.stdout.is_empty();
        assert!(was_killed || matches!(ran.code, Some(0 | 1)), "{ran}");
        assert!(!ran.stderr.contains("panicked"), "{ran}");
        if let Some(fault) = fault {
            self.clear_fault(fault);
        }

        let result = if was_killed { Value::Null } else { ran.json() };
        let default_outcome = if was_killed {
            "killed"
        } else if ran.code == Some(0) {
            "done"
        } else {
            "refused"
        };
        self.record_outcomes(arguments, &result, default_outcome);

        self.environment.check_remotes();
        self.check_channels(arguments, &result);
        ran
    }

    /// Adds a command's runs to the transcript and to the counts.
    fn record_outcomes(&mut self, arguments: &str, result: &Value, default_outcome: &str) {
        let mut line = format!("  {arguments}:");
        for run in runs(result) {
            let outcome = run["outcome"].as_str().unwrap_or(default_outcome);
            let message = run["error"]["message"].as_str().unwrap_or_default();
            line += &format!(" [{} {} {outcome} {message}]", run["project"], run["version"]);
            self.count(outcome.to_owned());
        }
        self.transcript.push(line);
    }

    fn inject_fault(&self, fault: &Fault, process: &mut std::process::Command) {
        match fault {
            Fault::Kill(point) => _ = process.env("DEBWRIGHT_KILL_AT", point),
            Fault::Race(library) => {
                let script = self.environment.race_script(*library);
                process.env("DEBWRIGHT_RUN_AT", format!("before-bump:{script}"));
            }
            Fault::ReviewCommandFails => self.environment.write("forge-is-down", ""),
            Fault::Executor(kind) => {
                self.environment.write("fault", kind);
                self.environment.write_config_with_timeout(if *kind == "stalls" {
                    "2s"
                } else {
                    "1h"
                });
            }
        }
    }

    fn clear_fault(&mut self, fault: &Fault) {
        match fault {
            Fault::Kill(_) => {}
            Fault::Race(library) => self.environment.record_race(*library),
            Fault::ReviewCommandFails => _ = self.environment.sh("rm forge-is-down"),
            Fault::Executor(kind) => {
                // The executor deletes the file when a job triggers the fault.
                if std::fs::remove_file(self.environment.path("fault")).is_err() {
                    self.count(format!("executor {kind}"));
                }
                self.environment.write_config();
            }
        }
    }

    fn read_channels(&self) -> BTreeMap<String, Vec<Release>> {
        let mut channels = BTreeMap::<_, Vec<_>>::new();
        for release in self.environment.json("repo list")["releases"].as_array().unwrap() {
            let packages = release["packages"].as_array().unwrap().iter();
            channels.entry(text(&release["channel"])).or_default().push(Release {
                project: text(&release["project"]),
                build: build_number(&text(&release["version"])),
                packages: packages
                    .map(|package| (text(&package["name"]), text(&package["sha256"])))
                    .collect(),
            });
        }
        channels
    }

    /// Checks each channel that has changed, and that every reported release is published.
    fn check_channels(&mut self, arguments: &str, result: &Value) {
        let mut channels = self.read_channels();
        for channel in ["nightly", "stable"] {
            let after = channels.remove(channel).unwrap_or_default();
            let before =
                self.channels.insert(channel.to_owned(), after.clone()).unwrap_or_default();
            if before != after {
                self.check_releases(channel, &before, &after);
                self.check_clients(channel, &before, &after, result);
            }
        }

        for run in runs(result).into_iter().filter(|run| run["outcome"] == "released") {
            let build = build_number(&text(&run["version"]));
            let is_reported_release =
                |release: &Release| run["project"] == release.project && release.build == build;
            assert!(
                self.channels["nightly"].iter().any(is_reported_release),
                "{arguments} has not published {run:#}"
            );
        }
    }

    /// Checks that no release has returned to `nightly`, and that no package has changed.
    fn check_releases(&mut self, channel: &str, before: &[Release], after: &[Release]) {
        let key = |release: &Release| ReleaseInChannel {
            channel: channel.to_owned(),
            project: release.project.clone(),
            build: release.build,
        };
        self.removed.extend(before.iter().filter(|release| !after.contains(release)).map(key));
        for release in after {
            assert!(
                channel == "stable" || !self.removed.contains(&key(release)),
                "{release:?} has returned to {channel}"
            );
            for (name, hash) in &release.packages {
                let first =
                    self.hashes.entry((name.clone(), release.build)).or_insert(hash.clone());
                assert_eq!(first, hash, "{name} {} has changed", release.build);
            }
        }
    }

    /// Checks a changed channel with two clients. The client `new` installs everything into an
    /// empty root. The client `lagging` upgrades one package for each change to the channel.
    fn check_clients(&self, channel: &str, before: &[Release], after: &[Release], result: &Value) {
        let previous = current_releases(before);
        let current = current_releases(after);
        if current.is_empty() {
            return;
        }
        let runtime = runtime_packages(&current);

        let new = Client::new(&self.environment, channel, "new");
        new.update();
        if let Some(command) = result["downgrade_command"].as_str()
            && result["channel"] == channel
        {
            let installed = package_names(&previous);
            let kept: Vec<_> = package_names(&current)
                .into_iter()
                .filter(|name| installed.contains(name))
                .collect();
            new.downgrade(command, &kept);
            new.probe(&runtime);
        }
        new.install_from_scratch(&package_names(&current));
        new.probe(&runtime);

        let lagging = Client::new(&self.environment, channel, "lagging");
        let has_successor = |release: &&Release| {
            after
                .iter()
                .any(|other| other.project == release.project && other.build >= release.build)
        };
        if previous.is_empty() || !previous.iter().all(has_successor) {
            // The client has nothing yet, or a rollback has advised it to downgrade.
            lagging.copy_from("new");
        } else {
            let changed: Vec<_> =
                current.iter().copied().filter(|release| !previous.contains(release)).collect();
            let choices = runtime_packages(if changed.is_empty() { &current } else { &changed });
            lagging.upgrade_only(choices[self.transcript.len() % choices.len()]);
            lagging.probe(&runtime);
        }
    }

    /// Fixes every problem outside debwright, and expects the newest commits in both channels.
    pub fn repair_and_release(&mut self) {
        self.transcript.push("repair".to_owned());
        for library in 0..self.environment.libraries.len() {
            if self.environment.clear_amended_review(library) {
                self.apply(&Operation::Cancel(library));
            }
        }

        let projects: Vec<_> = self
            .environment
            .libraries
            .iter()
            .filter_map(|library| library.project.clone())
            .collect();
        self.cancel_open_runs(|name| !projects.iter().any(|project| project == name));
        for library in 0..projects.len() {
            if !self.environment.libraries[library].source.has_export {
                self.environment.commit(library, Edit::ToggleExport);
            }
        }

        // Each round gets at least one more library through its review.
        for _ in 0..3 * projects.len() + 2 {
            self.environment.merge_reviews();
            let ran = self.run("release --all --accept-abi-break", None);
            let result = ran.json();
            let has_succeeded =
                |run: &&Value| run["outcome"] == "released" || run["outcome"] == "unchanged";
            let is_complete = self.prepare_next_round(&projects);
            if !runs(&result).iter().all(has_succeeded) {
                self.follow_advice(&ran);
            } else if is_complete {
                return self.promote_everything();
            }
        }
        panic!("the stack does not recover");
    }

    /// Returns whether `nightly` has an up-to-date release of every project. A project whose last
    /// release was rolled back gets a new commit, because only a change makes it release again.
    fn prepare_next_round(&mut self, projects: &[String]) -> bool {
        let status = self.environment.json("status");
        let statuses = status["projects"].as_array().unwrap();
        let mut is_complete = true;
        for (library, project) in projects.iter().enumerate() {
            let status = statuses.iter().find(|status| status["name"] == *project).unwrap();
            let last_release = &status["last_release"];
            let is_published = status["channels"].as_array().unwrap().iter().any(|channel| {
                channel["name"] == "nightly" && channel["version"] == last_release["version"]
            });
            if !is_published && status["in_review"].is_null() && status["held"].is_null() {
                self.environment.commit(library, Edit::Comment);
            }
            is_complete &= is_published
                && status["behind"] == Value::Array(Vec::new())
                && self.environment.matches_branch(library, &text(&last_release["source_commit"]));
        }
        is_complete
    }

    fn promote_everything(&mut self) {
        for _ in 0..self.environment.libraries.len() {
            let ran = self.run("promote --all --from nightly --to stable --accept-abi-break", None);
            if ran.code == Some(0) {
                self.environment.run("repo verify").ok().never_prints("cannot install");
                return;
            }
            assert!(self.follow_advice(&ran), "the promotion is refused without advice\n{ran}");
        }
        panic!("stable does not catch up with nightly");
    }
}

impl Drop for Harness {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The sequence was:\n{}\n", self.transcript.join("\n"));
        }
    }
}
