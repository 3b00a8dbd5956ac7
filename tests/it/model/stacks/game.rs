//! Makes each move on the real program, and checks what must hold afterwards.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::client::{self, Client};
use super::moves::{Command, Edit, Fault, Move, Setup};
use super::team::Team;
use crate::model::seeds::Tally;
use crate::model::site::build_number;
use crate::support::Ran;

/// A release that a channel offers.
#[derive(Clone, Debug, PartialEq)]
struct Release {
    project: String,
    build: u64,
    /// The hash of each package, by name.
    packages: BTreeMap<String, String>,
}

pub struct Game {
    team: Team,
    /// By project and rising version.
    channels: BTreeMap<String, Vec<Release>>,
    /// The bytes of each package and build number that was ever published.
    published: BTreeMap<(String, u64), String>,
    /// The channel, project and build number of each release that has left a channel.
    gone: BTreeSet<(String, String, u64)>,
    /// What has been done so far, for failure messages.
    transcript: Vec<String>,
    pub tally: Tally,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

/// The runs in a command's JSON result.
fn runs(result: &Value) -> Vec<&Value> {
    result["runs"].as_array().map_or(vec![result], |runs| runs.iter().collect())
}

/// Each project's newest release, unless another project has taken over one of its packages.
fn current(releases: &[Release]) -> Vec<&Release> {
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

impl Game {
    /// Starts with every library released.
    pub fn new(setup: Setup) -> Self {
        let mut game = Self {
            transcript: vec![format!("{setup:?}")],
            team: Team::new(setup),
            channels: BTreeMap::new(),
            published: BTreeMap::new(),
            gone: BTreeSet::new(),
            tally: Tally::new(),
        };
        client::build_probe(&game.team);
        // The first releases are not what is being tested, so they skip their reviews.
        let land = game.team.setup.land.clone();
        for mode in game.team.setup.land.iter_mut().filter(|mode| **mode == "review") {
            *mode = "push";
        }
        game.team.write_config("1h");
        game.run("release --all", None).ok();
        game.team.setup.land = land;
        game.team.write_config("1h");
        game
    }

    pub fn play(&mut self, next: &Move) {
        self.transcript.push(format!("{next:?}"));
        match *next {
            Move::Commit(library, edit) => self.team.commit(library, edit),
            Move::Run(ref command, ref fault) => self.run_command(command, fault.as_ref()),
            Move::Rename(library) => self.rename(library),
            Move::RemoveTop => {
                self.team.libraries.last_mut().unwrap().project = None;
                self.team.write_config("1h");
            }
            Move::Purge(library) => self.team.purge(library),
            Move::MergeReviews => self.team.merge_reviews(),
            Move::AmendReview(library) => self.team.amend_review(library),
            Move::Cancel(library) => {
                let project = self.team.libraries[library].project.clone();
                self.cancel_open_runs(|name| Some(name) == project.as_deref());
            }
        }
    }

    /// The new project starts above every number so far, as the manual advises.
    fn rename(&mut self, library: usize) {
        let Some(project) = &mut self.team.libraries[library].project else { return };
        project.push('x');
        self.team.write_config("1h");
        self.team.raise_build_number(library, 100 * self.transcript.len());
    }

    fn cancel_open_runs(&mut self, is_wanted: impl Fn(&str) -> bool) {
        let history = self.team.json("history -n 200");
        for run in runs(&history) {
            if run["resumable"] == true && is_wanted(&text(&run["project"])) {
                let ran = self.run(&format!("cancel {}", run["run"]), None);
                if ran.code != Some(0) {
                    ran.stderr_has("can no longer be cancelled");
                }
            }
        }
    }

    /// `None` if the command has no subject.
    fn arguments(&self, command: &Command) -> Option<String> {
        let project = |library: usize| self.team.libraries[library].project.as_ref();
        let flag = |is_set: bool, flag: &'static str| if is_set { flag } else { "" };
        let newest = |channel: &str, project: &String| {
            let releases = self.channels.get(channel)?;
            Some(releases.iter().rfind(|release| release.project == *project)?.build)
        };
        Some(match *command {
            Command::Release { library, accept } => {
                format!("release {} {}", project(library)?, flag(accept, "--accept-abi-break"))
            }
            Command::ReleaseAll { accept } => {
                format!("release --all {}", flag(accept, "--accept-abi-break"))
            }
            Command::Promote { library, with_needs } => {
                let project = project(library)?;
                let build = newest("nightly", project)?;
                format!(
                    "promote {build} --project {project} --to stable {}",
                    flag(with_needs, "--with-needs")
                )
            }
            Command::PromoteAll => "promote --all --from nightly --to stable".to_owned(),
            Command::Rollback { library, channel, with_dependants } => {
                let project = project(library)?;
                let build = newest(channel, project)?;
                let flag = flag(with_dependants, "--with-dependants");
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

    /// Returns whether the refusal has recommended a promotion or a rollback.
    fn follow_advice(&mut self, refusal: &Ran) -> bool {
        let quoted = refusal.stderr.split('`').filter_map(|part| part.strip_prefix("debwright "));
        let is_move =
            |command: &&str| command.starts_with("promote ") || command.starts_with("rollback ");
        let Some(advice) = quoted.filter(|command| !command.contains("VERSION")).find(is_move)
        else {
            return false;
        };
        let ran = self.run(advice, None);
        assert_eq!(ran.code, Some(0), "the advice fails\n{refusal}\n{ran}");
        *self.tally.entry("followed advice".to_owned()).or_default() += 1;
        true
    }

    fn run(&mut self, arguments: &str, fault: Option<&Fault>) -> Ran {
        // `timeout` exits with 124 if the command hangs.
        let mut command = self.team.command("timeout");
        command.args(["--foreground", "-k5", "170", crate::support::PROGRAM, "--json"]);
        command.args(arguments.split_whitespace());
        match fault {
            Some(Fault::Kill(point)) => _ = command.env("DEBWRIGHT_KILL_AT", point),
            Some(Fault::Race(library)) => {
                let script = self.team.race_script(*library);
                command.env("DEBWRIGHT_RUN_AT", format!("before-bump:{script}"));
            }
            Some(Fault::ReviewCommandFails) => self.team.write("forge-is-down", ""),
            Some(Fault::Executor(kind)) => {
                self.team.write("fault", kind);
                self.team.write_config(if *kind == "stalls" { "2s" } else { "1h" });
            }
            None => {}
        }
        let ran = Ran::of(&mut command);
        let was_killed = matches!(fault, Some(Fault::Kill(_))) && ran.stdout.is_empty();
        assert!(was_killed || matches!(ran.code, Some(0 | 1)), "{ran}");
        assert!(!ran.stderr.contains("panicked"), "{ran}");
        self.note_fault(fault);

        let result = if was_killed { Value::Null } else { ran.json() };
        let mut line = format!("  {arguments}:");
        for run in runs(&result) {
            let fallback = if was_killed {
                "killed"
            } else if ran.code == Some(0) {
                "done"
            } else {
                "refused"
            };
            let outcome = run["outcome"].as_str().unwrap_or(fallback);
            let message = run["error"]["message"].as_str().unwrap_or_default();
            line += &format!(" [{} {} {outcome} {message}]", run["project"], run["version"]);
            *self.tally.entry(outcome.to_owned()).or_default() += 1;
        }
        self.transcript.push(line);
        self.team.check_remotes();
        self.check_channels(arguments, &result);
        ran
    }

    fn note_fault(&mut self, fault: Option<&Fault>) {
        match fault {
            Some(Fault::Race(library)) => self.team.note_race(*library),
            Some(Fault::ReviewCommandFails) => _ = self.team.sh("rm forge-is-down"),
            Some(Fault::Executor(kind)) => {
                if std::fs::remove_file(self.team.path("fault")).is_err() {
                    *self.tally.entry(format!("executor {kind}")).or_default() += 1;
                }
                self.team.write_config("1h");
            }
            _ => {}
        }
    }

    fn read_channels(&self) -> BTreeMap<String, Vec<Release>> {
        let mut channels = BTreeMap::<_, Vec<_>>::new();
        for release in self.team.json("repo list")["releases"].as_array().unwrap() {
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

    fn check_channels(&mut self, arguments: &str, result: &Value) {
        let mut channels = self.read_channels();
        for channel in ["nightly", "stable"] {
            let after = channels.remove(channel).unwrap_or_default();
            let before =
                self.channels.insert(channel.to_owned(), after.clone()).unwrap_or_default();
            if before != after {
                self.check_history(channel, &before, &after);
                self.check_clients(channel, &before, &after, result);
            }
        }
        for run in runs(result).into_iter().filter(|run| run["outcome"] == "released") {
            let build = build_number(&text(&run["version"]));
            let is_it =
                |release: &Release| run["project"] == release.project && release.build == build;
            assert!(
                self.channels["nightly"].iter().any(is_it),
                "{arguments} has not published {run:#}"
            );
        }
    }

    fn check_history(&mut self, channel: &str, before: &[Release], after: &[Release]) {
        let key = |release: &Release| (channel.to_owned(), release.project.clone(), release.build);
        self.gone.extend(before.iter().filter(|release| !after.contains(release)).map(key));
        for release in after {
            assert!(
                channel == "stable" || !self.gone.contains(&key(release)),
                "{release:?} is back"
            );
            for (name, hash) in &release.packages {
                let first =
                    self.published.entry((name.clone(), release.build)).or_insert(hash.clone());
                assert_eq!(first, hash, "{name} {} has other bytes", release.build);
            }
        }
    }

    /// The client `new` installs everything into an empty root. The client `lagging` upgrades one
    /// package for each change to the channel.
    fn check_clients(&self, channel: &str, before: &[Release], after: &[Release], result: &Value) {
        let (old, now) = (current(before), current(after));
        if now.is_empty() {
            return;
        }
        let runtime = runtime_packages(&now);
        let new = Client::new(&self.team, channel, "new");
        new.update();
        if let Some(command) =
            result["downgrade_command"].as_str().filter(|_| result["channel"] == channel)
        {
            let installed = package_names(&old);
            let kept: Vec<_> =
                package_names(&now).into_iter().filter(|name| installed.contains(name)).collect();
            new.downgrade(command, &kept);
            new.probe(&runtime);
        }
        new.install_afresh(&package_names(&now));
        new.probe(&runtime);

        let lagging = Client::new(&self.team, channel, "lagging");
        let has_successor = |release: &&Release| {
            after
                .iter()
                .any(|other| other.project == release.project && other.build >= release.build)
        };
        if old.is_empty() || !old.iter().all(has_successor) {
            // After a rollback, clients are told to downgrade.
            lagging.become_copy_of("new");
        } else {
            let changed: Vec<_> =
                now.iter().copied().filter(|release| !old.contains(release)).collect();
            let choices = runtime_packages(if changed.is_empty() { &now } else { &changed });
            lagging.upgrade_only(choices[self.transcript.len() % choices.len()]);
            lagging.probe(&runtime);
        }
    }

    /// Repairs everything outside debwright, and expects the newest commits in both channels.
    pub fn repair_and_release(&mut self) {
        self.transcript.push("repair".to_owned());
        for library in 0..self.team.libraries.len() {
            if self.team.clear_amended_review(library) {
                self.play(&Move::Cancel(library));
            }
        }
        let projects: Vec<_> =
            self.team.libraries.iter().filter_map(|library| library.project.clone()).collect();
        self.cancel_open_runs(|name| !projects.iter().any(|project| project == name));
        for library in 0..projects.len() {
            if !self.team.libraries[library].source.has_export {
                self.team.commit(library, Edit::ToggleExport);
            }
        }
        // Each round gets at least one more library through its review.
        for _ in 0..3 * projects.len() + 2 {
            self.team.merge_reviews();
            let ran = self.run("release --all --accept-abi-break", None);
            let result = ran.json();
            let has_ended =
                |run: &&Value| run["outcome"] == "released" || run["outcome"] == "unchanged";
            let is_complete = self.release_the_rest(&projects);
            if !runs(&result).iter().all(has_ended) {
                self.follow_advice(&ran);
            } else if is_complete {
                return self.promote_everything();
            }
        }
        panic!("the stack does not recover");
    }

    /// Returns whether nightly already has every project's newest commit.
    fn release_the_rest(&mut self, projects: &[String]) -> bool {
        let status = self.team.json("status");
        let mut is_complete = true;
        for (library, project) in projects.iter().enumerate() {
            let all = status["projects"].as_array().unwrap();
            let found = all.iter().find(|status| status["name"] == *project).unwrap();
            let last = &found["last_release"];
            let is_offered = found["channels"].as_array().unwrap().iter().any(|channel| {
                channel["name"] == "nightly" && channel["version"] == last["version"]
            });
            if !is_offered && found["in_review"].is_null() && found["held"].is_null() {
                // What was rolled back is only released again after a change.
                self.team.commit(library, Edit::Comment);
            }
            is_complete &= is_offered
                && found["behind"] == Value::Array(Vec::new())
                && self.team.is_newest(library, &text(&last["source_commit"]));
        }
        is_complete
    }

    fn promote_everything(&mut self) {
        for _ in 0..self.team.libraries.len() {
            let ran = self.run("promote --all --from nightly --to stable --accept-abi-break", None);
            if ran.code == Some(0) {
                self.team.run("repo verify").ok().never_prints("cannot install");
                return;
            }
            assert!(self.follow_advice(&ran), "stable cannot follow nightly\n{ran}");
        }
        panic!("stable does not catch up");
    }
}

impl Drop for Game {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The sequence was:\n{}\n", self.transcript.join("\n"));
        }
    }
}
