//! What released versions stored and printed, opened with today's code. `tests/released/pin` made
//! the fixtures.

#[path = "../released/key.rs"]
mod key;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::notifications::receiver::Receiver;
use crate::support::{PROGRAM, Ran, Scratch};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");
/// The pinned releases, oldest first.
const RELEASES: [&str; 2] = ["d3cf579", "2bdbca0"];

/// The config, remotes and state that the release left, and a server for its webhook.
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

    /// The journal knows the directory as /mnt.
    fn run(&self, arguments: &str) -> Ran {
        let script = format!("mount --bind . /mnt; cd /mnt; exec ./debwright --json {arguments}");
        let mut command = self.directory.command("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-ec", &script]);
        Ran::of(command.env("HOOK", self.receiver.url()))
    }

    fn json(&self, arguments: &str) -> Value {
        self.run(arguments).ok().json()
    }

    fn refs(&self) -> String {
        self.directory.sh("for remote in remotes/*; do git -C $remote show-ref; done")
    }
}

/// The recorded calls of one kind, each with its file.
fn recorded(release: &str, kind: &str) -> Vec<(PathBuf, Value)> {
    let files = std::fs::read_dir(Path::new(FIXTURES).join(release).join("json").join(kind));
    let files = files.unwrap().map(|entry| entry.unwrap().path());
    let calls: Vec<_> = files.map(|file| (file.clone(), read_json(&file))).collect();
    assert!(calls.len() > 10);
    calls
}

fn read_json(file: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

/// Whether `now` has all of `then`. It may have more fields and items. A number or text may differ
/// where `varies` says so of its field.
fn holds(now: &Value, then: &Value, field: &str, varies: fn(&str) -> bool) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => then
            .iter()
            .all(|(field, then)| now.get(field).is_some_and(|now| holds(now, then, field, varies))),
        (Value::Array(now), Value::Array(then)) => {
            then.iter().all(|then| now.iter().any(|now| holds(now, then, field, varies)))
        }
        (Value::String(_), Value::String(_)) | (Value::Number(_), Value::Number(_)) => {
            varies(field) || now == then
        }
        _ => now == then,
    }
}

#[test]
fn every_run_release_key_and_delivery_reads_as_it_did() {
    for upgraded in Upgraded::from_each_release() {
        for (_, then) in recorded(upgraded.release, "reading") {
            let now = upgraded.json(then["call"].as_str().unwrap());
            assert!(holds(&now, &then["result"], "", |_| false), "{then:#}\nis now {now:#}");
        }
    }
}

#[test]
fn every_command_keeps_its_exit_status_and_its_fields() {
    let directory = Scratch::new();
    directory.write("state/keys/apt.asc", key::armoured());
    directory.sh(&format!("{FIXTURES}/story {PROGRAM} \"$PWD\""));
    let varies = |field: &str| {
        let fixed = "exit name project run outcome kind trigger step tag channel old new firings";
        !fixed.split(' ').any(|known| known == field)
    };
    for (file, then) in RELEASES.iter().flat_map(|release| recorded(release, "changing")) {
        let now = read_json(&directory.path("json/changing").join(file.file_name().unwrap()));
        assert!(holds(&now, &then, "", varies), "{then:#}\nis now {now:#}");
    }
}

#[test]
fn an_upgrade_alone_makes_no_release() {
    for upgraded in Upgraded::from_each_release() {
        let (refs, offers) = (upgraded.refs(), upgraded.json("repo list"));
        for project in ["quiet", "kite"] {
            assert_eq!(upgraded.json(&format!("release {project}"))["outcome"], "unchanged");
        }
        assert_eq!((upgraded.refs(), upgraded.json("repo list")), (refs, offers));
    }
}

#[test]
fn open_runs_finish_under_their_numbers_and_with_the_key_that_clients_have() {
    for upgraded in Upgraded::from_each_release() {
        upgraded.directory.sh("gpg --batch --dearmor <state/apt/key.asc >trusted.gpg");
        for (project, run) in [("bumped", 10), ("verified", 11)] {
            let open = upgraded.json(&format!("show {run}"));
            let ended = upgraded.json(&format!("release {project}"));
            assert_eq!((&ended["run"], &ended["outcome"]), (&json!(run), &json!("released")));
            assert!(holds(&ended["packages"], &open["packages"], "", |_| false), "{ended:#}");
            let tagged =
                format!("git -C remotes/{project}.git rev-parse {project}/1.0.0+1918^{{}} main");
            let commit = open["commit"].as_str().unwrap();
            assert_eq!(upgraded.directory.sh(&tagged), format!("{commit}\n{commit}"));
        }
        assert_eq!(upgraded.run("release broken").exits(1).stderr_has("not yet").json()["run"], 9);
        upgraded.json("repo verify");
        upgraded.directory.sh("gpgv --keyring ./trusted.gpg state/apt/dists/nightly/InRelease");
    }
}

#[test]
fn the_promotion_and_the_rollback_still_count() {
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
fn waiting_deliveries_arrive_in_order_and_under_their_ids() {
    for upgraded in Upgraded::from_each_release() {
        let waiting = upgraded.json("notify list")["deliveries"].as_array().unwrap().clone();
        assert!(waiting.len() > 20);
        assert_eq!(upgraded.json("notify flush")["delivered"], waiting.len());
        let requests = upgraded.receiver.requests();
        let sent = requests
            .iter()
            .map(|sent| (json!(sent.header("webhook-id")), sent.json()["type"].clone()));
        let stored = waiting.iter().map(|stored| (stored["id"].clone(), stored["event"].clone()));
        assert_eq!(sent.collect::<Vec<_>>(), stored.collect::<Vec<_>>());
    }
}

#[test]
fn a_rollback_that_was_killed_before_the_upgrade_is_finished_and_not_made_again() {
    let upgraded = Upgraded::new(RELEASES[0]);
    let journal =
        rusqlite::Connection::open(upgraded.directory.path("state/journal.sqlite")).unwrap();
    // Run 5 is the rollback, as it stood until its last entry.
    let killed = "UPDATE runs SET outcome = 'running',
        report = json_set(report, '$.outcome', 'running', '$.finished_at', NULL) WHERE id = 5";
    assert_eq!(journal.execute(killed, []), Ok(1));
    drop(journal);
    let offers = upgraded.json("repo list");
    let finished = upgraded.json("rollback --project kite");
    assert_eq!((&finished["run"], &finished["outcome"]), (&json!(5), &json!("rolled_back")));
    assert_eq!(finished["attempts"][0]["outcome"], "interrupted");
    assert_eq!(upgraded.json("repo list"), offers);
}

#[test]
fn of_the_requests_from_before_the_upgrade_only_those_that_waited_are_still_owed() {
    let upgraded = Upgraded::new(RELEASES[0]);
    let journal =
        rusqlite::Connection::open(upgraded.directory.path("state/journal.sqlite")).unwrap();
    // The newest run of this project is 7.
    let requests = "INSERT INTO requests (project, origin, force, at, after_run)
        VALUES ('quiet', 'api', 0, 0, 6), ('quiet', 'hook', 0, 0, 7)";
    assert_eq!(journal.execute(requests, []), Ok(2));
    upgraded.json("status");
    let owed = "SELECT group_concat(origin) FROM requests WHERE NOT served";
    assert_eq!(journal.query_row(owed, [], |row| row.get(0)), Ok("hook".to_owned()));
}

#[test]
fn the_releases_from_before_the_upgrade_are_found_and_compared() {
    for upgraded in Upgraded::from_each_release() {
        let diff = upgraded.json("diff 1918 1920 --project kite");
        assert_eq!((&diff["gained"]["releases"], &diff["warnings"]), (&json!(2), &json!([])));
        let change = &diff["gained"]["changes"][0];
        let found = upgraded.json(&format!("find {} --project kite", change["commit"]));
        assert_eq!(found["matches"][0]["release"]["version"], change["release"]);
    }
}
