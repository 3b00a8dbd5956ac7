//! Compatibility with the state and the JSON output of released versions. `tests/released/pin`
//! made the fixtures.

#[path = "../released/key.rs"]
mod key;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::notifications::receiver::Receiver;
use crate::support::{PROGRAM, Ran, Scratch};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");
/// The pinned releases, oldest first.
const RELEASES: [&str; 2] = ["d3cf579", "2bdbca0"];

/// The config, remotes and state that a released version left behind, and a server for its webhook.
struct Upgraded {
    release: &'static str,
    directory: Scratch,
    receiver: Receiver,
}

impl Upgraded {
    fn from_each_release() -> impl Iterator<Item = Self> {
        RELEASES.into_iter().map(Self::new)
    }

    fn new(release: &'static str) -> Self {
        let directory = Scratch::new();
        directory.sh(&format!("tar --no-same-owner -xf {FIXTURES}/{release}/stored.tar.xz"));
        assert_eq!(directory.try_sh("grep -r 'PRIVATE KEY'").code, Some(1));
        directory.write("state/keys/apt.asc", key::armoured());
        directory.sh("cp $DEBWRIGHT debwright");
        Self { release, directory, receiver: Receiver::start() }
    }

    /// Runs the program with `--json`. The directory is mounted at /mnt, because the journal's
    /// paths start there.
    fn run(&self, arguments: &str) -> Ran {
        let script = format!("mount --bind . /mnt; cd /mnt; exec ./debwright --json {arguments}");
        let mut command = self.directory.command("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-ec", &script]);
        Ran::of(command.env("HOOK", self.receiver.url()))
    }

    fn json(&self, arguments: &str) -> Value {
        self.run(arguments).ok().json()
    }

    /// Lists the refs of all remotes.
    fn refs(&self) -> String {
        self.directory.sh("for remote in remotes/*; do git -C $remote show-ref; done")
    }
}

/// Returns the recorded commands of one kind, `reading` or `changing`, each with its file.
fn recorded_commands(release: &str, kind: &str) -> Vec<(PathBuf, Value)> {
    let files = std::fs::read_dir(Path::new(FIXTURES).join(release).join("json").join(kind));
    let files = files.unwrap().map(|entry| entry.unwrap().path());
    let commands: Vec<_> = files.map(|file| (file.clone(), read_json(&file))).collect();
    assert!(commands.len() > 10);
    commands
}

fn read_json(file: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

/// Whether `actual` contains everything in `expected`. It may have more fields and items.
fn includes(actual: &Value, expected: &Value) -> bool {
    includes_except(actual, expected, "", |_| false)
}

/// Like [`includes`], but a number or a string may differ if `may_differ` accepts the name of its
/// field. `field` is the name of the field that contains the two values.
fn includes_except(
    actual: &Value,
    expected: &Value,
    field: &str,
    may_differ: fn(&str) -> bool,
) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            expected.iter().all(|(field, expected)| {
                actual
                    .get(field)
                    .is_some_and(|actual| includes_except(actual, expected, field, may_differ))
            })
        }
        (Value::Array(actual), Value::Array(expected)) => expected.iter().all(|expected| {
            actual.iter().any(|actual| includes_except(actual, expected, field, may_differ))
        }),
        (Value::String(_), Value::String(_)) | (Value::Number(_), Value::Number(_)) => {
            may_differ(field) || actual == expected
        }
        _ => actual == expected,
    }
}

#[test]
fn stored_runs_releases_keys_and_deliveries_give_the_same_output() {
    for upgraded in Upgraded::from_each_release() {
        for (_, expected) in recorded_commands(upgraded.release, "reading") {
            let actual = upgraded.json(expected["call"].as_str().unwrap());
            assert!(includes(&actual, &expected["result"]), "{expected:#}\nis now {actual:#}");
        }
    }
}

#[test]
fn every_command_keeps_its_exit_status_and_its_fields() {
    let directory = Scratch::new();
    directory.write("state/keys/apt.asc", key::armoured());
    directory.sh(&format!("{FIXTURES}/story {PROGRAM} \"$PWD\""));
    let may_differ = |field: &str| {
        let stable_fields =
            "exit name project run outcome kind trigger step tag channel old new firings";
        !stable_fields.split(' ').any(|stable| stable == field)
    };
    for (file, expected) in
        RELEASES.iter().flat_map(|release| recorded_commands(release, "changing"))
    {
        let actual = read_json(&directory.path("json/changing").join(file.file_name().unwrap()));
        assert!(
            includes_except(&actual, &expected, "", may_differ),
            "{expected:#}\nis now {actual:#}"
        );
    }
}

#[test]
fn an_upgrade_alone_makes_no_release() {
    for upgraded in Upgraded::from_each_release() {
        let refs = upgraded.refs();
        let published = upgraded.json("repo list");
        for project in ["quiet", "kite"] {
            assert_eq!(upgraded.json(&format!("release {project}"))["outcome"], "unchanged");
        }
        assert_eq!(upgraded.refs(), refs);
        assert_eq!(upgraded.json("repo list"), published);
    }
}

#[test]
fn open_runs_finish_with_their_numbers_and_the_key_that_clients_trust() {
    for upgraded in Upgraded::from_each_release() {
        upgraded.directory.sh("gpg --batch --dearmor <state/apt/key.asc >trusted.gpg");
        for (project, run) in [("bumped", 10), ("verified", 11)] {
            let open = upgraded.json(&format!("show {run}"));
            let ended = upgraded.json(&format!("release {project}"));
            assert_eq!(ended["run"], run);
            assert_eq!(ended["outcome"], "released");
            assert!(includes(&ended["packages"], &open["packages"]), "{ended:#}");
            let resolve_tag_and_branch =
                format!("git -C remotes/{project}.git rev-parse {project}/1.0.0+1918^{{}} main");
            let commit = open["commit"].as_str().unwrap();
            assert_eq!(
                upgraded.directory.sh(&resolve_tag_and_branch),
                format!("{commit}\n{commit}")
            );
        }
        assert_eq!(upgraded.run("release broken").exits(1).stderr_has("not yet").json()["run"], 9);
        upgraded.json("repo verify");
        upgraded.directory.sh("gpgv --keyring ./trusted.gpg state/apt/dists/nightly/InRelease");
    }
}

#[test]
fn an_earlier_promotion_and_rollback_stay_in_effect() {
    for upgraded in Upgraded::from_each_release() {
        upgraded.run("promote 1920 --to stable --project kite").exits(1);
        assert_eq!(
            upgraded.json("promote 1919 --to stable --project kite")["outcome"],
            "unchanged"
        );
        assert_eq!(upgraded.json("release kite --force")["version"], "1.0.0+1921-1");
    }
}

#[test]
fn waiting_deliveries_arrive_in_order_and_keep_their_ids() {
    for upgraded in Upgraded::from_each_release() {
        let waiting = upgraded.json("notify list")["deliveries"].as_array().unwrap().clone();
        assert!(waiting.len() > 20);
        assert_eq!(upgraded.json("notify flush")["delivered"], waiting.len());
        let requests = upgraded.receiver.requests();
        let sent = requests
            .iter()
            .map(|request| (json!(request.header("webhook-id")), request.json()["type"].clone()));
        let stored =
            waiting.iter().map(|delivery| (delivery["id"].clone(), delivery["event"].clone()));
        assert_eq!(sent.collect::<Vec<_>>(), stored.collect::<Vec<_>>());
    }
}

#[test]
fn a_rollback_that_was_killed_before_the_upgrade_is_finished_and_not_repeated() {
    let upgraded = Upgraded::new(RELEASES[0]);
    let journal =
        rusqlite::Connection::open(upgraded.directory.path("state/journal.sqlite")).unwrap();
    // Run 5 is the rollback. This undoes its last journal entry, as if it had been killed.
    let killed = "UPDATE runs SET outcome = 'running',
        report = json_set(report, '$.outcome', 'running', '$.finished_at', NULL) WHERE id = 5";
    assert_eq!(journal.execute(killed, []), Ok(1));
    drop(journal);
    let published = upgraded.json("repo list");
    let finished = upgraded.json("rollback --project kite");
    assert_eq!(finished["run"], 5);
    assert_eq!(finished["outcome"], "rolled_back");
    assert_eq!(finished["attempts"][0]["outcome"], "interrupted");
    assert_eq!(upgraded.json("repo list"), published);
}

#[test]
fn only_requests_that_were_waiting_before_the_upgrade_are_still_pending() {
    let upgraded = Upgraded::new(RELEASES[0]);
    let journal =
        rusqlite::Connection::open(upgraded.directory.path("state/journal.sqlite")).unwrap();
    // The newest run of this project is 7.
    let requests = "INSERT INTO requests (project, origin, force, at, after_run)
        VALUES ('quiet', 'api', 0, 0, 6), ('quiet', 'hook', 0, 0, 7)";
    assert_eq!(journal.execute(requests, []), Ok(2));
    upgraded.json("status");
    let pending_origins = "SELECT group_concat(origin) FROM requests WHERE NOT served";
    assert_eq!(journal.query_row(pending_origins, [], |row| row.get(0)), Ok("hook".to_owned()));
}

#[test]
fn the_releases_from_before_the_upgrade_are_found_and_compared() {
    for upgraded in Upgraded::from_each_release() {
        let diff = upgraded.json("diff 1918 1920 --project kite");
        assert_eq!(diff["gained"]["releases"], 2);
        assert_eq!(diff["warnings"], json!([]));
        let change = &diff["gained"]["changes"][0];
        let found = upgraded.json(&format!("find {} --project kite", change["commit"]));
        assert_eq!(found["matches"][0]["release"]["version"], change["release"]);
    }
}
