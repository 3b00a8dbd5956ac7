//! Applies each operation to the real program, and checks the result against the oracle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;

use itertools::Itertools;
use serde_json::Value;

use super::builds::BuildTracker;
use super::environment::{EXPORTS, Environment, Settings, Source};
use super::operations::{CHANNELS, Command, Operation, PLAIN_RELEASE};
use super::oracle::{After, Channel, Oracle, build_of, channel_of, check_events};
use super::sequences::OutcomeCounts;
use crate::support::Ran;

/// The git remote is up while this symbolic link exists.
const REMOTE: &str = "remote.git";
/// The mirror is up while this file exists.
const MIRROR: &str = "mirror-is-up";

/// The expected state at the time of the last backup.
#[derive(Clone)]
struct Backup {
    channels: BTreeMap<String, Channel>,
    key: u32,
}

/// A rollback whose caller has not seen it succeed.
struct UnconfirmedRollback {
    build: u64,
    /// Whether a later command may have finished the rollback.
    may_have_finished: bool,
}

/// What to do at a fault point of a command.
#[derive(Clone, Copy, PartialEq)]
enum Fault<'a> {
    /// Kills the command at this point.
    Kill(&'a str),
    /// Runs a script, given as `POINT:SCRIPT`.
    Script(&'a str),
}

pub struct Harness {
    environment: Environment,
    oracle: Oracle,
    settings: Settings,
    builds: BuildTracker,
    /// The number of the signing key that was generated last.
    newest_key: u32,
    /// The public key that the repository is expected to have.
    public_key: String,
    backup: Option<Backup>,
    /// Each channel's last rollback, if it is unconfirmed.
    unconfirmed_rollbacks: BTreeMap<&'static str, UnconfirmedRollback>,
    /// The build numbers of all rollback commands that have not succeeded.
    ever_unconfirmed: BTreeSet<u64>,
    /// Each channel's `InRelease` at the time of the last installation from that channel.
    installed_from: BTreeMap<String, String>,
    checked_events: usize,
    pub outcome_counts: OutcomeCounts,
}

impl Harness {
    pub fn new(has_targets: bool) -> Self {
        let environment = Environment::new(has_targets);
        Self {
            public_key: environment.public_key(),
            environment,
            oracle: Oracle::default(),
            settings: Settings::default(),
            builds: BuildTracker::default(),
            newest_key: 0,
            backup: None,
            unconfirmed_rollbacks: BTreeMap::new(),
            ever_unconfirmed: BTreeSet::new(),
            installed_from: BTreeMap::new(),
            checked_events: 0,
            outcome_counts: OutcomeCounts::new(),
        }
    }

    /// Applies an operation, and panics if the result disagrees with the oracle.
    pub fn apply(&mut self, operation: &Operation) {
        match operation {
            Operation::Commit => self.commit(|_| {}),
            Operation::BrokenCommit => self.commit(|source| source.is_broken = true),
            Operation::RemoveExport => self.commit(|source| {
                source.removed_exports = EXPORTS.min(source.removed_exports + 1);
            }),
            Operation::Run(command, kill_point) => {
                self.run_command(command, kill_point.as_deref().map(Fault::Kill));
                if kill_point.is_some() {
                    self.catch_up_distributions(command);
                }
                assert!(
                    self.distributions_agree(),
                    "the distributions have different current releases: {:?}",
                    self.environment.current_releases_by_distribution()
                );
            }
            Operation::Cancel => self.cancel(),
            Operation::Sync => {
                let expected_status = if self.is_up(MIRROR) { 0 } else { 1 };
                self.environment.run("repo sync").exits(expected_status);
                self.assume_rollbacks_may_have_finished();
                self.check_invariants(After::OtherOperation);
            }
            Operation::ChangeCompression => self.configure(|settings| settings.compression += 1),
            Operation::RaiseEpoch => self.configure(|settings| settings.epoch += 1),
            Operation::RaiseBaseVersion => self.configure(|settings| settings.minor_version += 1),
            Operation::RotateKey => {
                self.prepare_rotation();
                self.environment.sh("sh -e rotate.sh");
                self.record_rotation();
                self.check_invariants(After::OtherOperation);
            }
            Operation::RotateKeyDuringRelease => {
                self.prepare_rotation();
                let rotation = Fault::Script("after-build:sh -e rotate.sh >&2");
                self.run_command(&Command::Release { flags: "--force" }, Some(rotation));
            }
            Operation::ToggleRemote => self.toggle(REMOTE),
            Operation::ToggleMirror => self.toggle(MIRROR),
            Operation::Backup => {
                self.environment.sh("rm -rf backup; mkdir backup; cp -a state apt backup");
                self.backup =
                    Some(Backup { channels: self.oracle.channels.clone(), key: self.settings.key });
            }
            Operation::Restore { with_repository } => {
                let Some(backup) = self.backup.clone() else { return };
                self.restore_state_directory();
                if *with_repository {
                    self.restore_repository(&backup);
                }
                self.check_invariants(After::OtherOperation);
            }
            Operation::Repair => self.repair(),
        }
    }

    fn distributions_agree(&self) -> bool {
        self.environment.current_releases_by_distribution().iter().all_equal()
    }

    /// A kill can leave one distribution behind. Both a repeat of the killed command and a release
    /// must bring it up to date, so this method alternates between the two.
    fn catch_up_distributions(&mut self, killed: &Command) {
        if self.distributions_agree() {
            return;
        }
        self.count("left a distribution behind".to_owned());
        let should_repeat = self.oracle.source.ticket.is_multiple_of(2);
        self.run_command(if should_repeat { killed } else { &PLAIN_RELEASE }, None);
    }

    fn count(&mut self, outcome: String) {
        *self.outcome_counts.entry(outcome).or_default() += 1;
    }

    /// Pushes a commit with the next ticket. The commit builds unless `edit` breaks it.
    fn commit(&mut self, edit: impl FnOnce(&mut Source)) {
        let source = &mut self.oracle.source;
        source.ticket += 1;
        source.is_broken = false;
        edit(source);
        self.environment.commit(source);
    }

    fn configure(&mut self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.settings);
        self.builds.invalidate();
        let config = self.environment.config(&self.settings, &[self.settings.key]);
        self.environment.write("config.toml", config);
    }

    fn is_up(&self, server: &str) -> bool {
        self.environment.path(server).exists()
    }

    fn toggle(&self, server: &str) {
        let path = self.environment.path(server);
        if self.is_up(server) {
            fs::remove_file(path).unwrap();
        } else {
            // For the mirror, only the existence of the path matters.
            symlink("lib.git", path).unwrap();
        }
    }

    /// Writes `rotate.sh`, which signs with both keys and then with the new key alone.
    fn prepare_rotation(&mut self) {
        self.newest_key += 1;
        let old_key = self.settings.key;
        let new_key = self.newest_key;
        let environment = &self.environment;
        environment.generate_key(new_key);
        environment.write("both.toml", environment.config(&self.settings, &[old_key, new_key]));
        environment.write("new.toml", environment.config(&self.settings, &[new_key]));
        environment.write(
            "rotate.sh",
            "unset DEBWRIGHT_RUN_AT; [ -e new.toml ] || exit 0
            for keys in both new; do mv $keys.toml config.toml; \
            $DEBWRIGHT repo sign || [ ! -e mirror-is-up ]; done
            cp $(ls apt/key.asc apt/*/key.asc 2>/dev/null | head -n1) rotated.asc",
        );
    }

    /// Expects the new key from now on, if `rotate.sh` has run.
    fn record_rotation(&mut self) {
        let path = self.environment.path("rotated.asc");
        if let Ok(key) = fs::read_to_string(&path) {
            assert_ne!(key, self.public_key);
            self.public_key = key;
            self.settings.key = self.newest_key;
            fs::remove_file(path).unwrap();
        }
    }

    fn restore_state_directory(&mut self) {
        self.environment.sh("rm -r state; cp -a backup/state .");
        self.oracle.history_has_gaps = true;
        self.builds.invalidate();
        // Any earlier rollback may be unfinished in the restored journal.
        self.unconfirmed_rollbacks.clear();
    }

    fn restore_repository(&mut self, backup: &Backup) {
        self.environment.sh("rm -rf apt clients; cp -a backup/apt .");
        self.configure(|settings| settings.key = backup.key);
        // The operator chooses to overwrite the mirror with the restored repository.
        self.environment.sh("rm -f apt/.sync-stamp");
        self.public_key = self.environment.public_key();

        let Oracle { channels, hashes, tags, .. } = &mut self.oracle;
        for (name, channel) in &mut *channels {
            let restored = backup.channels.get(name).cloned().unwrap_or_default();
            channel.published = restored.published;
            channel.withdrawn = restored.withdrawn;
        }
        // debwright can find no trace of an untagged release that was published after the backup.
        hashes.retain(|build, _| {
            tags.contains(build)
                || channels.values().any(|channel| channel.published.contains(build))
        });
    }

    fn cancel(&mut self) {
        let history = self.environment.history();
        let Some(run) = history.iter().find(|run| run["resumable"] == true) else { return };
        let ran = self.environment.run(&format!("--json cancel {}", run["run"]));
        if ran.code == Some(0) {
            let cancelled = ran.json();
            assert_eq!(cancelled["outcome"], "cancelled");
            assert_eq!(cancelled["resumable"], false);
        } else {
            assert_ne!(run["outcome"], "failed", "a failed run must be cancellable");
            ran.exits(1).stderr_has("can no longer be cancelled");
        }
        self.assume_rollbacks_may_have_finished();
        self.check_invariants(After::OtherOperation);
    }

    /// Fixes the servers and the source. One release must then leave no run open, and at most one
    /// more must publish the newest commit.
    fn repair(&mut self) {
        for server in [REMOTE, MIRROR] {
            if !self.is_up(server) {
                self.toggle(server);
            }
        }
        self.commit(|source| source.removed_exports = 0);

        let first = self.run_command(&PLAIN_RELEASE, None).unwrap();
        if first.code != Some(0) {
            // A run whose process keeps dying must not start the next run by itself.
            first.exits(1).stderr_has("died three times");
        }
        let history = self.environment.history();
        assert!(history.iter().all(|run| run["resumable"] == false), "a run is still open");

        // A command that finishes an earlier run does not start a new run.
        if !self.oracle.is_newest_commit_released() {
            self.run_command(&PLAIN_RELEASE, None).unwrap().ok();
        }
        assert!(self.oracle.is_newest_commit_released(), "the newest commit is not released");
        self.environment.run("repo verify").ok();
    }

    /// Runs a command and checks its result. Returns `None` without running the command if it
    /// refers to a release that does not exist.
    fn run_command(&mut self, command: &Command, fault: Option<Fault>) -> Option<Ran> {
        let (arguments, requested) = self.command_line(command)?;
        self.record_request(command, requested);
        let channels_before = self.oracle.channels.clone();

        let ran = self.invoke(&arguments, fault);
        self.record_rotation();

        let is_release = matches!(command, Command::Release { .. });
        let runs =
            self.check_invariants(if is_release { After::Release } else { After::OtherOperation });
        let was_killed = ran.code.is_none();
        let has_succeeded = ran.code == Some(0);
        let result = if was_killed { Value::Null } else { ran.json() };
        let reports_a_run = result["run"].is_number();
        if reports_a_run {
            check_events(&runs, &self.environment.receiver.events());
        }
        if has_succeeded {
            self.check_success(command, requested, &result, &channels_before);
        } else if !was_killed {
            self.check_failure(command, requested, &result);
        }

        if *command != Command::Prune {
            self.assume_rollbacks_may_have_finished();
        }
        if let Command::Rollback { channel, .. } = *command {
            self.unconfirmed_rollbacks.remove(channel);
            if let Some(build) = requested
                && !has_succeeded
            {
                self.ever_unconfirmed.insert(build);
                // By the time that the event is sent, the command has reported its result.
                let is_confirmed = fault == Some(Fault::Kill("event-sent"));
                if (was_killed || reports_a_run) && !is_confirmed {
                    let rollback = UnconfirmedRollback { build, may_have_finished: false };
                    self.unconfirmed_rollbacks.insert(channel, rollback);
                }
            }
        }

        let subcommand = arguments.split(' ').next().unwrap();
        let fallback = if was_killed { "killed" } else { "no run" };
        let outcome = result["outcome"].as_str().unwrap_or(fallback);
        self.count(format!("{subcommand} {outcome}"));
        Some(ran)
    }

    /// Returns the command's arguments, and the release that it is expected to promote or withdraw.
    fn command_line(&mut self, command: &Command) -> Option<(String, Option<u64>)> {
        let mut release_of_age = |channel, age| {
            self.oracle.channel_mut(channel).ever_published.iter().rev().nth(age).copied()
        };
        Some(match *command {
            Command::Release { flags } => (format!("release {flags}"), None),
            Command::Promote { age, flags } => {
                let build = release_of_age("nightly", age)?;
                (format!("promote {build} --to stable {flags}"), Some(build))
            }
            Command::Rollback { channel, age: Some(age) } => {
                let build = release_of_age(channel, age)?;
                (format!("rollback {build} --channel {channel}"), Some(build))
            }
            Command::Rollback { channel, age: None } => {
                (format!("rollback --channel {channel}"), self.default_rollback_release(channel))
            }
            Command::Prune => ("repo prune --now".to_owned(), None),
        })
    }

    /// Returns the release that a rollback without a version is expected to withdraw.
    ///
    /// An immediate repeat of an unconfirmed rollback refers to the same release. Once other
    /// commands have run, a rollback refers to the current release.
    fn default_rollback_release(&self, channel: &'static str) -> Option<u64> {
        if let Some(rollback) = self.unconfirmed_rollbacks.get(channel)
            && !rollback.may_have_finished
            && !self.oracle.channels[channel].published.contains(&rollback.build)
        {
            return Some(rollback.build);
        }
        self.oracle.current_release(channel)
    }

    fn assume_rollbacks_may_have_finished(&mut self) {
        for rollback in self.unconfirmed_rollbacks.values_mut() {
            rollback.may_have_finished = true;
        }
    }

    /// Makes the oracle allow the change that the command requests.
    fn record_request(&mut self, command: &Command, requested: Option<u64>) {
        match command {
            Command::Promote { .. } => {
                self.oracle.channel_mut("stable").requested_promotions.extend(requested);
            }
            Command::Rollback { channel, .. } => {
                self.builds.invalidate();
                self.oracle.channel_mut(channel).requested_rollbacks.extend(requested);
            }
            Command::Release { .. } | Command::Prune => {}
        }
    }

    /// Runs the program, which must exit with 0 or 1 unless the fault kills it.
    fn invoke(&self, arguments: &str, fault: Option<Fault>) -> Ran {
        let mut process = self.environment.debwright(&format!("--json {arguments}"));
        // Reading all of the system's certificates for each webhook would be a sixth of the work.
        process.env("SSL_CERT_FILE", self.environment.path("one-certificate.pem"));
        match fault {
            Some(Fault::Kill(point)) => _ = process.env("DEBWRIGHT_KILL_AT", point),
            Some(Fault::Script(script)) => _ = process.env("DEBWRIGHT_RUN_AT", script),
            None => {}
        }
        let ran = Ran::of(&mut process);
        let was_killed_by_fault = ran.code.is_none() && matches!(fault, Some(Fault::Kill(_)));
        assert!(matches!(ran.code, Some(0 | 1)) || was_killed_by_fault, "{ran}");
        ran
    }

    /// Checks that a successful command has done what was requested.
    fn check_success(
        &self,
        command: &Command,
        requested: Option<u64>,
        run: &Value,
        channels_before: &BTreeMap<String, Channel>,
    ) {
        if *command == Command::Prune {
            return;
        }
        self.oracle.check_outcome(run);
        let name = channel_of(run);
        let Some(build) = build_of(run) else { return };
        let channel = &self.oracle.channels[name];
        let is_published = channel.published.contains(&build);

        match command {
            Command::Release { .. } => {
                // After a restore, the command may finish a run that later releases have overtaken.
                let is_current = channel.published.last() == Some(&build);
                assert!(is_current || (self.oracle.history_has_gaps && is_published));
                self.check_notes(run, build, channels_before);
            }
            Command::Promote { .. } => {
                assert_eq!(Some(build), requested);
                assert!(is_published);
            }
            _ => {
                let may_be_a_repeat =
                    self.ever_unconfirmed.contains(&build) || self.oracle.history_has_gaps;
                assert!(
                    Some(build) == requested || may_be_a_repeat,
                    "the rollback withdrew {build} instead of {requested:?}"
                );
                assert!(channel.requested_rollbacks.contains(&build));
                assert!(!is_published);
            }
        }

        let published_before = channels_before.get(name).cloned().unwrap_or_default().published;
        if is_first_attempt(run) && channel.published != published_before {
            let in_release =
                |directory: &str| self.environment.read(&format!("{directory}/{name}/InRelease"));
            assert_eq!(
                in_release("mirror"),
                in_release(&format!("{}/dists", self.environment.repository())),
                "the command succeeded before the mirror was updated"
            );
        }
    }

    /// Checks that a new release's notes name exactly the tickets that the previous release lacks.
    fn check_notes(&self, run: &Value, build: u64, channels_before: &BTreeMap<String, Channel>) {
        let Some(previous) = self.oracle.channels["nightly"].release_before(build) else { return };
        let was_published = channels_before
            .get("nightly")
            .is_some_and(|nightly| nightly.ever_published.contains(&build));
        if was_published || !is_first_attempt(run) {
            return;
        }

        let shown = self.environment.json(&format!("show {}", run["run"]));
        let changes = shown["notes"]["changes"].as_array().unwrap();
        let named_tickets: BTreeSet<String> = changes
            .iter()
            .map(|change| change["tickets"][0]["id"].as_str().unwrap().to_owned())
            .collect();
        let new_tickets =
            self.oracle.bumps[&previous].ticket + 1..=self.oracle.bumps[&build].ticket;
        assert_eq!(named_tickets, new_tickets.map(|ticket| format!("KITE-{ticket}")).collect());
    }

    /// Checks that a failed command has a cause that the oracle knows.
    fn check_failure(&self, command: &Command, requested: Option<u64>, run: &Value) {
        let Oracle { bumps, channels, .. } = &self.oracle;
        let step = run["error"]["step"].as_str();
        let message = run["error"]["message"].as_str().unwrap_or_default();
        let source = build_of(run).and_then(|build| bumps.get(&build));
        let channel_name = run["channel"].as_str().unwrap_or("stable");

        let has_cause = match (command, step) {
            (Command::Prune, _) => !self.is_up(MIRROR),
            (Command::Release { .. }, _) if !self.is_up(REMOTE) => true,
            (Command::Release { .. }, _) if message.contains("died three times") => true,
            (_, Some("sync")) => !self.is_up(MIRROR),
            (_, Some("build")) => source.is_some_and(|source| source.is_broken),
            (_, Some("verify")) => {
                let baseline =
                    self.oracle.current_release(channel_name).map(|build| &bumps[&build]);
                source
                    .zip(baseline)
                    .is_some_and(|(new, baseline)| new.removed_exports > baseline.removed_exports)
            }
            // A command without a failed step was refused before it started.
            (Command::Promote { .. }, None) => requested.is_some_and(|build| {
                let is_published_anywhere =
                    channels.values().any(|channel| channel.published.contains(&build));
                let is_withdrawn_or_outdated = channels.get(channel_name).is_some_and(|stable| {
                    stable.withdrawn.contains(&build) || stable.published.last() > Some(&build)
                });
                !is_published_anywhere || is_withdrawn_or_outdated
            }),
            (Command::Rollback { channel, .. }, None) => {
                requested.is_none_or(|build| !channels[*channel].published.contains(&build))
            }
            _ => false,
        };
        assert!(has_cause, "the command failed without a known cause: {run:#}");
    }

    /// Observes the environment, and checks everything that must be true after any operation.
    /// Returns the history.
    fn check_invariants(&mut self, after: After) -> Vec<Value> {
        let (bumps, tags) = self.environment.bumps_and_tags();
        let newly_tagged = &tags - &self.oracle.tags;
        self.oracle.observe_remote(&bumps, tags, after);

        let mut channels = self.environment.channels();
        let runs = self.environment.history();
        for name in CHANNELS {
            let releases = channels.remove(name).unwrap_or_default();
            for build in self.oracle.observe_channel(name, &releases, after) {
                self.oracle.check_abi_gate(name, build, &runs);
            }
            self.check_installation(name);
        }
        assert!(
            newly_tagged.is_subset(&self.oracle.channels["nightly"].published),
            "{newly_tagged:?} is tagged but not published"
        );
        assert_eq!(
            self.environment.public_key(),
            self.public_key,
            "the repository does not have the configured key"
        );

        if !self.oracle.history_has_gaps {
            self.check_new_events();
        }
        self.oracle.check_history(&runs);
        self.builds.check(&self.environment, &runs);
        runs
    }

    /// Checks that apt installs the channel's current release, if the channel has changed.
    fn check_installation(&mut self, channel: &str) {
        let Some(current) = self.oracle.current_release(channel) else { return };
        let path = format!("{}/dists/{channel}/InRelease", self.environment.repository());
        let in_release = self.environment.read(&path);
        let previous = self.installed_from.insert(channel.to_owned(), in_release.clone());
        if previous != Some(in_release) {
            let installed = self.environment.install(channel);
            assert_eq!(installed, current, "apt installs the wrong release from {channel}");
        }
    }

    /// Checks the final outcomes in the events that have arrived since the last check.
    fn check_new_events(&mut self) {
        let events = self.environment.receiver.events();
        for event in &events[self.checked_events..] {
            if event["data"]["outcome"] != "running" {
                self.oracle.check_outcome(&event["data"]);
            }
        }
        self.checked_events = events.len();
    }
}

fn is_first_attempt(run: &Value) -> bool {
    run["attempts"].as_array().unwrap().len() == 1
}
