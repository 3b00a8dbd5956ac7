//! Makes each move on the real program, and compares what follows with the model.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::builds::Builds;
use super::expected::{Channel, Model};
use super::moves::{CHANNELS, Call, Move};
use super::site::{EXPORTS, Settings, Site, Source, build_number};
use crate::support::Ran;

/// What the model knew when the backup was made.
struct Backup {
    channels: BTreeMap<String, Channel>,
    key: u32,
}

pub struct Game {
    site: Site,
    model: Model,
    settings: Settings,
    builds: Builds,
    keys_made: u32,
    public_key: String,
    backup: Option<Backup>,
    /// For each channel, the subject of a rollback whose caller has not seen it succeed, and
    /// whether another call may have finished it since.
    unanswered: BTreeMap<&'static str, (u64, bool)>,
    /// Every such subject so far.
    ever_unanswered: BTreeSet<u64>,
    /// The `InRelease` that each channel was last installed from.
    installed: BTreeMap<String, String>,
    /// How many events have been checked.
    heard: usize,
    /// What each call has come to, to show that the sequences get somewhere.
    pub tally: BTreeMap<String, usize>,
}

impl Game {
    pub fn new(has_targets: bool) -> Self {
        let site = Site::new(has_targets);
        Self {
            public_key: site.public_key(),
            site,
            model: Model::default(),
            settings: Settings::default(),
            builds: Builds::default(),
            keys_made: 0,
            backup: None,
            unanswered: BTreeMap::new(),
            ever_unanswered: BTreeSet::new(),
            installed: BTreeMap::new(),
            heard: 0,
            tally: BTreeMap::new(),
        }
    }

    pub fn play(&mut self, next: &Move) {
        let Source { removed, .. } = self.model.source;
        match next {
            Move::Commit => self.commit(false, removed),
            Move::BrokenCommit => self.commit(true, removed),
            Move::RemoveExport => self.commit(false, EXPORTS.min(removed + 1)),
            Move::Call(call, point) => {
                self.call(call, point.as_deref(), None);
                self.expect_one_release_everywhere(call, point.is_some());
            }
            Move::Cancel => self.cancel(),
            Move::Sync => {
                self.site.run("repo sync").exits(i32::from(!self.is_up("mirror-is-up")));
                self.unanswered.values_mut().for_each(|(_, maybe_done)| *maybe_done = true);
                self.compare(false);
            }
            Move::ChangeCompression => self.configure(|settings| settings.level += 1),
            Move::RaiseEpoch => self.configure(|settings| settings.epoch += 1),
            Move::RaiseBase => self.configure(|settings| settings.minor += 1),
            Move::RotateKey => {
                self.prepare_rotation();
                self.site.sh("sh -e rotate.sh");
                self.note_rotation();
                self.compare(false);
            }
            Move::RotateKeyInRelease => {
                self.prepare_rotation();
                self.call(
                    &Call::Release { flags: "--force" },
                    None,
                    Some("after-build:sh -e rotate.sh >&2"),
                );
            }
            Move::SwitchRemote => self.switch("remote.git"),
            Move::SwitchMirror => self.switch("mirror-is-up"),
            Move::Backup => {
                self.site.sh("rm -rf backup; mkdir backup; cp -a state apt backup");
                self.backup =
                    Some(Backup { channels: self.model.channels.clone(), key: self.settings.key });
            }
            Move::Restore { repository_too } => self.restore(*repository_too),
            Move::Mend => self.mend(),
        }
    }

    /// A kill may leave a distribution behind, until the same call comes again, or a release.
    fn expect_one_release_everywhere(&mut self, call: &Call, was_killed: bool) {
        let differ = |site: &Site| site.newest_everywhere().windows(2).any(|it| it[0] != it[1]);
        if was_killed && differ(&self.site) {
            *self.tally.entry("left a distribution behind".to_owned()).or_default() += 1;
            let release = Call::Release { flags: "" };
            self.call(
                if self.model.source.ticket.is_multiple_of(2) { call } else { &release },
                None,
                None,
            );
        }
        assert!(!differ(&self.site), "the distributions offer {:?}", self.site.newest_everywhere());
    }

    fn commit(&mut self, broken: bool, removed: usize) {
        self.model.source = Source { ticket: self.model.source.ticket + 1, broken, removed };
        self.site.commit(&self.model.source);
    }

    fn configure(&mut self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.settings);
        self.builds.forget();
        self.site.write("config.toml", self.site.config(&self.settings, &[self.settings.key]));
    }

    fn is_up(&self, server: &str) -> bool {
        self.site.path(server).exists()
    }

    fn switch(&self, server: &str) {
        if self.is_up(server) {
            std::fs::remove_file(self.site.path(server)).unwrap()
        } else {
            std::os::unix::fs::symlink("lib.git", self.site.path(server)).unwrap()
        }
    }

    /// Writes a script that signs with both keys, and then with the new one alone.
    fn prepare_rotation(&mut self) {
        self.keys_made += 1;
        let (site, old, new) = (&self.site, self.settings.key, self.keys_made);
        site.make_key(new);
        site.write("both.toml", site.config(&self.settings, &[old, new]));
        site.write("new.toml", site.config(&self.settings, &[new]));
        site.write(
            "rotate.sh",
            "unset DEBWRIGHT_RUN_AT; [ -e new.toml ] || exit 0
            for keys in both new; do mv $keys.toml config.toml; $DEBWRIGHT repo sign || [ ! -e mirror-is-up ]; done
            cp $(ls apt/key.asc apt/*/key.asc 2>/dev/null | head -n1) rotated.asc",
        );
    }

    fn note_rotation(&mut self) {
        if let Ok(key) = std::fs::read_to_string(self.site.path("rotated.asc")) {
            assert_ne!(key, self.public_key);
            (self.public_key, self.settings.key) = (key, self.keys_made);
            std::fs::remove_file(self.site.path("rotated.asc")).unwrap();
        }
    }

    fn restore(&mut self, repository_too: bool) {
        let Some(Backup { channels, key }) = &self.backup else { return };
        let (channels, key) = (channels.clone(), *key);
        self.site.sh("rm -r state; cp -a backup/state .");
        self.model.has_gaps = true;
        self.builds.forget();
        // The restored journal may hold any rollback as unfinished.
        self.unanswered.clear();
        if repository_too {
            self.site.sh("rm -rf apt clients; cp -a backup/apt .");
            self.configure(|settings| settings.key = key);
            // The operator chooses to overwrite the mirror with the restored repository.
            self.site.sh("rm -f apt/.sync-stamp");
            self.public_key = self.site.public_key();
            let Model { channels: now, bytes, tags, .. } = &mut self.model;
            for (name, channel) in now.iter_mut() {
                let then = channels.get(name).cloned().unwrap_or_default();
                (channel.offered, channel.withdrawn) = (then.offered, then.withdrawn);
            }
            // Of what was published since and never tagged, nothing is left that debwright could see.
            bytes.retain(|number, _| {
                tags.contains(number) || now.values().any(|it| it.offered.contains(number))
            });
        }
        self.compare(false);
    }

    fn history(&self) -> Vec<Value> {
        self.site.json("history -n 1000")["runs"].as_array().unwrap().clone()
    }

    fn cancel(&mut self) {
        let Some(run) = self.history().into_iter().find(|run| run["resumable"] == true) else {
            return;
        };
        let ran = self.site.run(&format!("--json cancel {}", run["run"]));
        if ran.code == Some(0) {
            assert_eq!(
                (&ran.json()["outcome"], &ran.json()["resumable"]),
                (&"cancelled".into(), &false.into())
            );
        } else {
            assert_ne!(run["outcome"], "failed", "a run that has failed can be ended");
            ran.exits(1).stderr_has("can no longer be cancelled");
        }
        self.unanswered.values_mut().for_each(|(_, maybe_done)| *maybe_done = true);
        self.compare(false);
    }

    fn mend(&mut self) {
        for server in
            ["remote.git", "mirror-is-up"].into_iter().filter(|server| !self.is_up(server))
        {
            self.switch(server);
        }
        self.commit(false, 0);
        let release = Call::Release { flags: "" };
        let first = self.call(&release, None, None).unwrap();
        if first.code != Some(0) {
            // A run that keeps killing its process must not start the next by itself.
            first.exits(1).stderr_has("died three times");
        }
        assert!(self.history().iter().all(|run| run["resumable"] == false), "a run is still open");
        // A call that finishes an earlier run ends with it.
        let is_out = |model: &Model| {
            model.newest("nightly").is_some_and(|it| model.bumps[&it].ticket == model.source.ticket)
        };
        if !is_out(&self.model) {
            self.call(&release, None, None).unwrap().ok();
        }
        assert!(is_out(&self.model), "the newest commit is not released");
        self.site.run("repo verify").ok();
    }

    /// `None` if there is nothing to name in it.
    fn call(&mut self, call: &Call, kill_at: Option<&str>, run_at: Option<&str>) -> Option<Ran> {
        let mut named =
            |channel, age| self.model.channel(channel).had.iter().rev().nth(age).copied();
        let (arguments, subject) = match *call {
            Call::Release { flags } => (format!("release {flags}"), None),
            Call::Promote { age, flags } => {
                let number = named("nightly", age)?;
                (format!("promote {number} --to stable {flags}"), Some(number))
            }
            Call::Rollback { channel, age: Some(age) } => {
                let number = named(channel, age)?;
                (format!("rollback {number} --channel {channel}"), Some(number))
            }
            Call::Rollback { channel, age: None } => {
                (format!("rollback --channel {channel}"), self.bare_subject(channel))
            }
            Call::Prune => ("repo prune --now".to_owned(), None),
        };
        match call {
            Call::Promote { .. } => self.model.channel("stable").to_promote.extend(subject),
            Call::Rollback { channel, .. } => {
                self.builds.forget();
                self.model.channel(channel).to_withdraw.extend(subject);
            }
            _ => {}
        }
        let before = self.model.channels.clone();
        let mut command = self.site.debwright(&format!("--json {arguments}"));
        // Reading all of the machine's for each webhook would be a sixth of the work.
        command.env("SSL_CERT_FILE", self.site.path("one-certificate.pem"));
        command.envs(kill_at.map(|point| ("DEBWRIGHT_KILL_AT", point)));
        let ran = Ran::of(command.envs(run_at.map(|script| ("DEBWRIGHT_RUN_AT", script))));
        assert!(
            matches!(ran.code, Some(0 | 1)) || (ran.code.is_none() && kill_at.is_some()),
            "{ran}"
        );
        self.note_rotation();

        let is_release = matches!(call, Call::Release { .. });
        let runs = self.compare(is_release);
        let result = ran.code.map_or(Value::Null, |_| ran.json());
        if ran.code.is_some() && result["run"].is_number() {
            self.model.check_events(&runs, &self.site.receiver.events());
        }
        if ran.code == Some(0) {
            self.check_success(call, subject, &result, &before);
        } else if ran.code.is_some() {
            self.check_failure(call, subject, &result);
        }
        if *call != Call::Prune {
            self.unanswered.values_mut().for_each(|(_, maybe_done)| *maybe_done = true);
        }
        if let Call::Rollback { channel, .. } = call {
            self.unanswered.remove(channel);
            // Killed that late, it has given its result.
            let has_run = ran.code.is_none() || result["run"].is_number();
            let is_unanswered = has_run && ran.code != Some(0) && kill_at != Some("event-sent");
            self.ever_unanswered.extend(subject.filter(|_| ran.code != Some(0)));
            self.unanswered
                .extend(subject.filter(|_| is_unanswered).map(|it| (*channel, (it, false))));
        }
        let outcome = result["outcome"].as_str().unwrap_or(if ran.code.is_none() {
            "killed"
        } else {
            "no run"
        });
        *self.tally.entry(format!("{} {outcome}", arguments.split(' ').next()?)).or_default() += 1;
        Some(ran)
    }

    /// A rollback that is repeated at once is the same one. After other calls, the history tells.
    fn bare_subject(&self, channel: &'static str) -> Option<u64> {
        let newest = self.model.newest(channel);
        match self.unanswered.get(channel) {
            Some((subject, false)) if !self.model.channels[channel].offered.contains(subject) => {
                Some(*subject)
            }
            _ => newest,
        }
    }

    fn check_success(
        &self,
        call: &Call,
        subject: Option<u64>,
        run: &Value,
        before: &BTreeMap<String, Channel>,
    ) {
        if *call == Call::Prune {
            return;
        }
        self.model.check_claim(run);
        let (name, number) =
            (run["channel"].as_str().unwrap(), run["version"].as_str().map(build_number));
        let Some(number) = number else { return };
        let channel = &self.model.channels[name];
        match call {
            Call::Release { .. } => {
                // A restored journal may finish a run that later ones have long followed.
                let is_newest = channel.offered.last() == Some(&number);
                assert!(is_newest || (self.model.has_gaps && channel.offered.contains(&number)));
                self.check_notes(run, number, before);
            }
            Call::Promote { .. } => {
                assert!(Some(number) == subject && channel.offered.contains(&number));
            }
            _ => {
                let may_be_a_repeat = self.ever_unanswered.contains(&number) || self.model.has_gaps;
                assert!(Some(number) == subject || may_be_a_repeat, "it withdrew {number}");
                assert!(
                    channel.to_withdraw.contains(&number) && !channel.offered.contains(&number)
                );
            }
        }
        let is_new = run["attempts"].as_array().unwrap().len() == 1
            && channel.offered != before.get(name).cloned().unwrap_or_default().offered;
        if is_new {
            let copy = |top: &str| self.site.read(&format!("{top}/{name}/InRelease"));
            assert_eq!(
                copy("mirror"),
                copy(&(self.site.repository() + "/dists")),
                "success came before the copy"
            );
        }
    }

    /// The notes name each ticket that the channel's clients lack.
    fn check_notes(&self, run: &Value, number: u64, before: &BTreeMap<String, Channel>) {
        let was_published = before.get("nightly").is_some_and(|it| it.had.contains(&number));
        let earlier = self.model.channels["nightly"].offered.range(..number).next_back();
        let Some(earlier) =
            earlier.filter(|_| !was_published && run["attempts"].as_array().unwrap().len() == 1)
        else {
            return;
        };
        let notes = self.site.json(&format!("show {}", run["run"]))["notes"]["changes"].clone();
        let named = BTreeSet::from_iter(
            notes
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["tickets"][0]["id"].as_str().unwrap().to_owned()),
        );
        let tickets = self.model.bumps[earlier].ticket + 1..=self.model.bumps[&number].ticket;
        assert_eq!(named, tickets.map(|ticket| format!("KITE-{ticket}")).collect());
    }

    /// Nothing fails without a cause that the model knows.
    fn check_failure(&self, call: &Call, subject: Option<u64>, run: &Value) {
        let (step, message) = (run["error"]["step"].as_str(), run["error"]["message"].as_str());
        let source = run["version"]
            .as_str()
            .and_then(|version| self.model.bumps.get(&build_number(version)));
        let channel = self.model.channels.get(run["channel"].as_str().unwrap_or("stable"));
        let offered_anywhere =
            |number| self.model.channels.values().any(|it| it.offered.contains(&number));
        let has_cause = match (call, step) {
            (Call::Prune, _) => !self.is_up("mirror-is-up"),
            (Call::Release { .. }, _) if !self.is_up("remote.git") => true,
            (Call::Release { .. }, _)
                if message.is_some_and(|it| it.contains("died three times")) =>
            {
                true
            }
            (_, Some("sync")) => !self.is_up("mirror-is-up"),
            (_, Some("build")) => source.is_some_and(|source| source.broken),
            (_, Some("verify")) => {
                let clients =
                    channel.and_then(|it| it.offered.last()).map(|it| &self.model.bumps[it]);
                source.zip(clients).is_some_and(|(ours, theirs)| ours.removed > theirs.removed)
            }
            (Call::Promote { .. }, None) => subject.is_some_and(|number| {
                let is_barred = |stable: &Channel| {
                    stable.withdrawn.contains(&number) || stable.offered.last() > Some(&number)
                };
                !offered_anywhere(number) || channel.is_some_and(is_barred)
            }),
            (Call::Rollback { channel, .. }, None) => {
                subject.is_none_or(|it| !self.model.channels[*channel].offered.contains(&it))
            }
            _ => false,
        };
        assert!(has_cause, "it failed for no reason: {run:#}");
    }

    /// What holds after every move. Returns the history.
    fn compare(&mut self, was_release: bool) -> Vec<Value> {
        let Self { site, model, .. } = self;
        let (bumps, tags) = site.remote();
        let newly_tagged = &tags - &model.tags;
        model.follow_remote(&bumps, tags, was_release);
        let mut channels = site.channels();
        let runs = site.json("history -n 1000")["runs"].as_array().unwrap().clone();
        for name in CHANNELS {
            let offers = channels.remove(name).unwrap_or_default();
            for number in model.follow_channel(name, &offers, was_release) {
                model.check_gate(name, number, &runs);
            }
            let Some(newest) = model.newest(name) else { continue };
            let head = site.read(&format!("{}/dists/{name}/InRelease", site.repository()));
            if self.installed.insert(name.to_owned(), head.clone()) != Some(head) {
                assert_eq!(site.install(name), newest, "apt installs another release from {name}");
            }
        }
        assert!(
            newly_tagged.is_subset(&model.channel("nightly").offered),
            "{newly_tagged:?} is tagged and not on offer"
        );
        assert_eq!(site.public_key(), self.public_key, "the keys are not the configured ones");
        if !model.has_gaps {
            let events = site.receiver.events();
            let ends =
                events[self.heard..].iter().filter(|event| event["data"]["outcome"] != "running");
            ends.for_each(|event| model.check_claim(&event["data"]));
            self.heard = events.len();
        }
        model.check_history(&runs);
        self.builds.check(site, &runs);
        runs
    }
}
