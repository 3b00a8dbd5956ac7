//! Applies each operation to the real program, and checks what has changed in the repository.

use std::collections::{BTreeMap, BTreeSet};

use debwright_model::version::Version;
use itertools::Itertools;
use serde_json::Value;

use super::{Command, Operation};
use crate::customers::{BRANCH, MAINTENANCE};
use crate::model::sequences::OutcomeCounts;
use crate::stacks::fixture::text;
use crate::support::Ran;
use crate::support::library::Library;

/// What a published version contains. This must never change.
struct Contents {
    sha256: String,
    fixes: BTreeSet<String>,
}

pub struct Harness {
    library: Library,
    minor_version: u32,
    fix_count: u32,
    /// The fixes that the main branch lacks.
    unpicked: Vec<u32>,
    contents: BTreeMap<Version, Contents>,
    /// The versions in each channel and snapshot.
    suites: BTreeMap<String, BTreeSet<Version>>,
    /// The snapshots that a command has tried to delete.
    deletions: BTreeSet<&'static str>,
    /// How many snapshots have appeared or disappeared.
    snapshot_changes: usize,
    tags: BTreeSet<String>,
    /// Whether a killed rollback or a killed `--drop-changes` may still take effect.
    may_lose_fixes: bool,
    counts: OutcomeCounts,
}

impl Harness {
    pub fn new() -> Self {
        let library = Library::quick();
        library.push(
            "Install the fixes",
            r#"mkdir fixes; touch fixes/0
               echo 'install -D -m644 -t "$DESTDIR$PREFIX/include/fixes" fixes/*' >>build.sh"#,
        );
        library.set("project.tiny.version", "prerelease = true");
        library.set("project.tiny.verify", "abi = 'off'");
        library.set("apt", "keep = 2");
        library.set("channel.stable", "promote = { from = 'nightly', schedule = '0 9 * * 1' }");
        library.release("");
        library.run("promote --soaked --to stable").ok();
        library.cut_branch("lib", "main", "fix");
        library.set(MAINTENANCE, "channel = 'stable'\nversion.base = '1.0.0'");

        let mut harness = Self {
            library,
            minor_version: 0,
            fix_count: 0,
            unpicked: Vec::new(),
            contents: BTreeMap::new(),
            suites: BTreeMap::new(),
            deletions: BTreeSet::new(),
            snapshot_changes: 0,
            tags: BTreeSet::new(),
            may_lose_fixes: false,
            counts: OutcomeCounts::new(),
        };
        harness.suites = harness.read_suites();

        harness
    }

    pub fn apply(&mut self, operation: &Operation) {
        let library = &self.library;
        match *operation {
            Operation::Commit => _ = library.change(),
            Operation::Fix => {
                self.fix_count += 1;
                self.unpicked.push(self.fix_count);
                library.push_in("fix", "Fix it", &format!("echo {0} >fixes/{0}", self.fix_count));
            }
            Operation::PickFixes => {
                for fix in self.unpicked.drain(..) {
                    library.push("Fix it here too", &format!("echo {fix} >fixes/{fix}"));
                }
            }
            Operation::CutBranch => self.cut_branch(),
            Operation::RaiseBaseVersion => {
                let base = |minor| format!("base = \"1.{minor}.0\"");
                library.edit(
                    "config.toml",
                    &base(self.minor_version),
                    &base(self.minor_version + 1),
                );
                self.minor_version += 1;
            }
            Operation::Run(command, point) => self.run(command, point),
        }
    }

    /// Checks that both lines can still release, and that the history has every snapshot.
    pub fn finish(mut self) -> OutcomeCounts {
        for command in [Command::Hotfix, Command::Nightly, Command::Snapshot("last")] {
            self.run(command, None);
        }
        let history = self.library.json("history -n 1000");
        assert_eq!(history["snapshots"].as_array().unwrap().len(), self.snapshot_changes);
        self.library.run("repo verify").ok();
        self.counts
    }

    fn current(&self, channel: &str) -> Option<&Version> {
        self.suites.get(channel)?.last()
    }

    fn cut_branch(&self) {
        let Some(version) = self.current("stable").map(Version::to_string) else { return };
        let history = self.library.json("history -n 1000");
        let runs = history["runs"].as_array().unwrap();
        let release =
            runs.iter().find(|run| run["version"] == version && run["outcome"] == "released");
        let Some(release) = release.filter(|run| run["branch"].is_null()) else { return };

        let base = version.split(['+', '~', '-']).next().unwrap();
        self.library.sh(&format!(
            "rm -rf fix; git -C lib.git branch -D {BRANCH}
             sed -i \"s/^version.base = .*/version.base = '{base}'/\" config.toml"
        ));
        self.library.cut_branch("lib", text(&release["tag"]), "fix");
    }

    fn run(&mut self, command: Command, kill_point: Option<&str>) {
        let arguments = match command {
            Command::Nightly => "release".to_owned(),
            Command::Final => "release --final".to_owned(),
            Command::Hotfix => format!("release --branch {BRANCH}"),
            Command::Promote => "promote --soaked --to stable".to_owned(),
            Command::PromoteAndDrop => "promote --soaked --to stable --drop-changes".to_owned(),
            Command::Rollback => "rollback --channel stable".to_owned(),
            Command::Snapshot(name) => format!("repo snapshot {name} --channel stable"),
            Command::DeleteSnapshot(name) => format!("repo snapshot {name} --delete"),
            Command::Prune => "repo prune --now".to_owned(),
            Command::Export => "repo export --channel stable --out export".to_owned(),
        };
        self.library.sh("rm -rf export");
        let mut process = self.library.debwright(&format!("--json {arguments}"));
        let ran = Ran::of(process.env("DEBWRIGHT_KILL_AT", kill_point.unwrap_or("never")));
        self.may_lose_fixes |= matches!(command, Command::Rollback | Command::PromoteAndDrop);

        if let Command::DeleteSnapshot(name) = command {
            self.deletions.insert(name);
        }

        let before = self.suites.clone();
        self.observe(command);
        let outcome = match ran.code {
            None => "killed",
            Some(0) => {
                self.check_success(command, &ran.json());
                "succeeded"
            }
            Some(_) => {
                self.check_refusal(command, &ran, &before);
                "refused"
            }
        };
        let history = self.library.json("history -n 1000");
        let mut runs = history["runs"].as_array().unwrap().iter();
        self.may_lose_fixes &= runs.any(|run| run["resumable"] == true && run["kind"] != "release");

        let name = format!("{command:?}");
        *self
            .counts
            .entry(format!("{} {outcome}", name.split('(').next().unwrap()))
            .or_default() += 1;
    }

    /// Reads every suite, and checks that no version has changed its contents.
    fn read_suites(&mut self) -> BTreeMap<String, BTreeSet<Version>> {
        let listed = self.library.json("repo list");
        let mut releases = listed["releases"].as_array().unwrap().clone();
        for snapshot in listed["snapshots"].as_array().unwrap() {
            let frozen =
                self.library.json(&format!("repo list --channel {}", text(&snapshot["name"])));
            releases.extend_from_slice(frozen["releases"].as_array().unwrap());
        }

        let mut suites = BTreeMap::<_, BTreeSet<_>>::new();
        for release in releases {
            let version: Version = text(&release["version"]).parse().unwrap();
            let mut packages = release["packages"].as_array().unwrap().iter();
            let package = packages.find(|package| package["name"] == "libtiny-dev").unwrap();
            let path = text(&package["path"]);
            let sha256 = self.library.sh(&format!("sha256sum <'{path}'"));
            let contents = self.contents.entry(version.clone()).or_insert_with(|| {
                let fixes =
                    self.library.sh(&format!("dpkg-deb -c '{path}' | sed -n 's,.*/fixes/,,p'"));
                Contents {
                    sha256: sha256.clone(),
                    fixes: fixes.lines().map(String::from).collect(),
                }
            });
            assert_eq!(contents.sha256, sha256, "{version} has been used twice");
            suites.entry(text(&release["channel"]).to_owned()).or_default().insert(version);
        }
        suites
    }

    /// Checks that the command was allowed to make the changes that it has made.
    fn observe(&mut self, command: Command) {
        let after = self.read_suites();
        let before = std::mem::replace(&mut self.suites, after);

        for channel in ["nightly", "stable"] {
            let Some(old) = before.get(channel).and_then(BTreeSet::last) else { continue };
            if channel == "stable" && self.may_lose_fixes {
                continue;
            }
            let new = self.current(channel).expect("a channel has been emptied");
            assert!(old <= new, "{channel} has gone back from {old} to {new}");
            let is_kept = self.contents[old].fixes.is_subset(&self.contents[new].fixes);
            assert!(is_kept, "{new} has taken a fix of {old} out of {channel}");
        }
        for name in ["q1", "q2", "last"] {
            match (before.get(name), self.suites.get(name)) {
                (None, Some(frozen)) => {
                    assert_eq!(command, Command::Snapshot(name));
                    assert_eq!(frozen, &before["stable"]);
                    self.snapshot_changes += 1;
                }
                // Any later change to the repository finishes a deletion that was killed.
                (Some(_), None) => {
                    assert!(self.deletions.remove(name), "{name} has vanished");
                    self.snapshot_changes += 1;
                }
                (old, new) => assert_eq!(old, new, "the snapshot {name} has changed"),
            }
        }

        let tags: BTreeSet<_> = self.library.tags().into_iter().collect();
        assert!(tags.is_superset(&self.tags), "a tag has disappeared");
        assert!(
            tags.iter().map(|tag| tag.split('+').nth(1)).all_unique(),
            "a number is used twice: {tags:?}"
        );
        self.tags = tags;
    }

    fn check_success(&self, command: Command, result: &Value) {
        let version = || text(&result["version"]).parse::<Version>().unwrap();
        match command {
            Command::Final => assert!(!version().to_string().contains(['+', '~']), "{result:#}"),
            Command::Hotfix if result["outcome"] == "released" => {
                assert!(self.contents.contains_key(&version()));
            }
            Command::Snapshot(name) => assert!(self.suites.contains_key(name)),
            Command::DeleteSnapshot(name) => assert!(!self.suites.contains_key(name)),
            Command::Export => {
                let index = "dists/stable/main/binary-amd64/Packages";
                let exported =
                    self.library.sh(&format!("ls export/dists; grep ^Filename export/{index}"));
                let published =
                    self.library.sh(&format!("echo stable; grep ^Filename state/apt/{index}"));
                assert_eq!(exported, published);
            }
            _ => {}
        }
    }

    /// Checks that a command has failed for a reason that the model knows.
    fn check_refusal(
        &self,
        command: Command,
        ran: &Ran,
        before: &BTreeMap<String, BTreeSet<Version>>,
    ) {
        let says = |text| ran.stderr.contains(text);
        let has_no_release = self.current("stable").is_none();
        let has_cause = match command {
            Command::Final => says("has already been released"),
            // The branch may be older than the channel, or may have been cut again without a fix.
            Command::Hotfix => says("a channel of its own") || says("no equivalent"),
            Command::Promote => {
                let fixes = |channel| &self.contents[self.current(channel).unwrap()].fixes;
                says("would lose changes") && !fixes("stable").is_subset(fixes("nightly"))
            }
            Command::Rollback => !before.contains_key("stable"),
            Command::Snapshot(name) => before.contains_key(name) || has_no_release,
            Command::DeleteSnapshot(name) => !before.contains_key(name),
            _ => false,
        };
        assert!(has_cause, "{command:?} has failed without a known cause: {ran}");
    }
}
