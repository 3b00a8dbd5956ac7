//! The commands `promote` and `rollback`.

use itertools::Itertools;

use super::*;

/// Returns a repository with builds 8 to 10 of the project `tool` in nightly. Its webhook has no
/// URL, so events stay in the queue.
pub fn with_three_builds() -> Scratch {
    let scratch = repository("[project.tool]\n[[webhook]]\nname = 'log'\nurl = { env = 'UNSET' }");
    for build in 8..=10 {
        add(&scratch, "tool", &format!("1.2.0+{build}.0-1"));
    }
    scratch
}

/// Returns the types of the queued events, sorted by name.
pub fn queued_events(scratch: &Scratch) -> Vec<String> {
    let listed = scratch.json("notify list");
    let deliveries = listed["deliveries"].as_array().unwrap().iter();
    deliveries.map(|delivery| delivery["event"].as_str().unwrap().to_owned()).sorted().collect()
}

/// Runs a query that selects one column of text from the journal.
pub fn query_journal(scratch: &Scratch, query: &str) -> Vec<String> {
    let connection = rusqlite::Connection::open(scratch.path("state/journal.sqlite")).unwrap();
    let mut statement = connection.prepare(query).unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn a_promotion_publishes_the_same_file_and_is_recorded_once() {
    let scratch = with_three_builds();
    let files = pool_files(&scratch);
    let report = scratch.json("promote 9 --to stable");
    assert_eq!(report["outcome"], "promoted");
    assert_eq!(report["version"], "1.2.0+9.0-1");
    assert_eq!(scratch.json("promote 1.2.0+9.0-1 --to stable")["outcome"], "unchanged");
    assert_eq!(queued_events(&scratch), ["release.promoted"]);
    assert_eq!(query_journal(&scratch, "SELECT outcome FROM runs"), ["promoted"]);
    assert_eq!(pool_files(&scratch), files);

    let url = format!("copy:{}", scratch.path("apt").display());
    AptClient::new(&scratch, "client", &url, "stable").fetch("tool");
    scratch.sh("cmp client/downloads/*.deb tool_1.2.0+9.0-1.deb");
    assert_eq!(scratch.json("promote 1.2.0+10.0 --to stable")["previous_version"], "1.2.0+9.0-1");
}

#[test]
fn promotion_refuses_a_lower_an_unknown_and_an_ambiguous_version() {
    let scratch = with_three_builds();
    add(&scratch, "tool", "1.2.0+10.1-1");
    scratch.run("promote 9 --to stable").ok();
    let before = snapshot(&scratch);
    scratch.run("promote 8 --to stable").exits(1).stderr_has("is not higher than 1.2.0+9.0-1");
    scratch.run("promote 7 --to stable").exits(1).stderr_has("no channel contains tool 7");
    scratch.run("promote 10 --to stable").exits(2).stderr_has("1.2.0+10.0-1 or 1.2.0+10.1-1");
    scratch
        .run("promote 9 --to stable --project other")
        .exits(2)
        .stderr_has("no project \"other\"");
    assert_eq!(snapshot(&scratch), before);
}

#[test]
fn a_rollback_keeps_the_file_pauses_the_project_and_explains_how_to_downgrade() {
    let scratch = with_three_builds();
    scratch.run("promote 10 --to stable").ok();
    let client = AptClient::on_disk(&scratch, "client");
    client.fetch("tool");
    scratch
        .run("rollback")
        .ok()
        .stdout_has("withdrew tool 1.2.0+10.0-1 from nightly, which now has 1.2.0+9.0-1")
        .stdout_has("will not downgrade by themselves")
        .stdout_has("--allow-downgrades tool=1.2.0+9.0-1")
        .stdout_has("stable still has it")
        .stdout_has("debwright unpause tool");
    scratch.run("rollback --channel stable").ok().stdout_has("no release of it");
    scratch
        .run("rollback --channel stable")
        .exits(1)
        .stderr_has("has no release of tool to withdraw");
    scratch.run("repo prune").ok();

    assert_apt_is_quiet(client.sh("rm *.deb; apt-get download tool; ls tool_1.2.0+10.0-1_all.deb"));
    assert_eq!(client.fetch("tool"), "tool_1.2.0+9.0-1_all.deb");
    assert_eq!(
        queued_events(&scratch),
        ["release.promoted", "release.rolled_back", "release.rolled_back"]
    );
    assert_eq!(
        query_journal(&scratch, "SELECT name FROM projects WHERE paused IS NOT NULL"),
        ["tool"]
    );
}

#[test]
fn a_withdrawn_version_cannot_return_even_if_the_journal_is_lost() {
    let scratch = with_three_builds();
    scratch.run("promote 10 --to stable").ok();
    scratch.run("rollback").ok();
    scratch.sh("find state -mindepth 1 -maxdepth 1 ! -name keys -exec rm -r {} +");
    scratch.run("repo add tool_1.2.0+10.0-1.deb").exits(1).stderr_has("was withdrawn");
    scratch.run("promote 10 --to nightly").exits(1).stderr_has("was withdrawn");
    add(&scratch, "tool", "1.2.0+11.0-1");
    assert_eq!(
        published_releases(&scratch, "nightly"),
        [8, 9, 11].map(|build| format!("tool 1.2.0+{build}.0-1"))
    );
    assert_eq!(published_releases(&scratch, "stable"), ["tool 1.2.0+10.0-1"]);
}
