//! Batch releases by `release --all` and by the daemon: their order, and recovery from a kill.

use serde_json::Value;

use super::fixture::*;
use crate::support::library::Library;
use crate::support::{Ran, wait_until};

/// The channel after each project has been released a second time.
const SECOND_RELEASES: &str = "bottom 102, left 102, right 102, top 102";

/// Releases the diamond, and then pushes a change to `bottom`.
fn diamond_with_a_change() -> Library {
    let library = stack(&DIAMOND);
    library.set("apt", "keep = 1");
    library.json("release --all");
    push_comment(&library, "bottom");
    library
}

fn status(library: &Library, project: &str) -> Value {
    let status = library.json("status");
    let projects = status["projects"].as_array().unwrap();
    projects.iter().find(|entry| entry["name"] == project).unwrap().clone()
}

fn wait_for_the_top(library: &Library) {
    wait_until("the top is released", || {
        status(library, "top")["last_release"]["version"] == "1.0.0+102-1"
    });
}

#[test]
fn the_sides_of_a_diamond_build_at_once_and_the_top_waits_for_both() {
    let library = diamond_with_a_change();
    block_builds(&library, "left");
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    library.set("http", &format!("listen = '{address}'"));
    let _daemon = library.daemon();
    library.json("release bottom");
    wait_until("right is released", || published_releases(&library, "").contains("right 102"));
    wait_until("top waits", || {
        status(&library, "top")["waiting_for"] == serde_json::json!(["left"])
    });
    library.run("status").ok().stdout_has("left, right").stdout_has("for left");
    let page = library.sh(&format!("curl -fsS --noproxy '*' http://{address}/"));
    assert!(page.contains("<dd>for left</dd>"));

    library.sh("rm sync/left");
    wait_for_the_top(&library);
    assert_eq!(published_releases(&library, ""), SECOND_RELEASES);
    assert_eq!(library.json("history top")["runs"].as_array().unwrap().len(), 2);
}

#[test]
fn projects_with_the_same_schedule_are_released_once_each() {
    let library = diamond_with_a_change();
    push_comment(&library, "top");
    for (project, _) in DIAMOND {
        library.set(&format!("project.{project}"), "schedule = '0 3 * * *'");
    }
    let first_daemon = library.daemon();
    wait_until("the daemon has read the schedules", || {
        library.read("daemon.err").contains("next scheduled run")
    });
    drop(first_daemon);

    // Make every project miss a scheduled run.
    let journal = rusqlite::Connection::open(library.path("state/journal.sqlite")).unwrap();
    let updated =
        journal.execute("UPDATE projects SET scheduled_until = '2020-01-01T00:00:00Z'", []);
    assert_eq!(updated.unwrap(), 4);

    let _daemon = library.daemon();
    wait_for_the_top(&library);
    assert_eq!(published_releases(&library, ""), SECOND_RELEASES);
    assert_eq!(status(&library, "top")["last_release"]["needs"].as_array().unwrap().len(), 3);
    assert_eq!(library.json("release top")["outcome"], "unchanged");
}

#[test]
fn a_killed_batch_release_is_finished_for_every_project() {
    enum FinishedBy {
        Daemon,
        Command,
    }
    for (point, finished_by) in [
        ("after-publish", FinishedBy::Daemon),
        ("after-tag", FinishedBy::Daemon),
        ("before-bump", FinishedBy::Daemon),
        ("after-verify", FinishedBy::Command),
    ] {
        let library = diamond_with_a_change();
        Ran::of(library.debwright("release --all").env("DEBWRIGHT_KILL_AT", point));
        assert!(published_releases(&library, "").contains("top 101"));
        match finished_by {
            FinishedBy::Daemon => {
                let _daemon = library.daemon();
                wait_for_the_top(&library);
            }
            FinishedBy::Command => {
                library.json("release --all");
            }
        }
        assert_eq!(published_releases(&library, ""), SECOND_RELEASES, "after a kill at {point}");
    }
}

#[test]
fn a_paused_dependant_is_not_rebuilt() {
    let library = diamond_with_a_change();
    library.run("pause left").ok();
    let _daemon = library.daemon();
    library.json("release bottom");
    wait_for_the_top(&library);
    assert_eq!(published_releases(&library, ""), SECOND_RELEASES.replace("left 102", "left 101"));
}

/// `app` is verified while `bottom` has the export. The export is removed before `app` is
/// published.
#[test]
fn a_release_is_verified_again_if_its_dependency_changes_before_publication() {
    let library = stack(&PAIR);
    export_extra(&library, "bottom");
    library.json("release --all");
    use_extra(&library, "app", "bottom");
    Ran::of(library.debwright("release app").env("DEBWRIGHT_KILL_AT", "before-publish"));
    library.push_in("bottom", "Remove it", "sed -i /bottom_extra/d bottom.c");
    library.json("release bottom --accept-abi-break");
    library
        .run("release app")
        .exits(1)
        .stderr_has("the stack has changed")
        .stderr_has("bottom_extra");
    assert_eq!(published_releases(&library, ""), "app 101, bottom 101, bottom 102");
}

#[test]
fn a_dependency_that_waits_for_its_review_does_not_block_its_dependants() {
    let library = stack(&[("bottom", &[]), ("middle", &["bottom"]), ("top", &["middle"])]);
    library.json("release --all");
    library.set("project.middle.commit", "land = 'review'\nreview_ref = 'refs/heads/bump'");
    assert_eq!(library.json("release middle --force")["outcome"], "waiting");
    let last_run = |project: &str| library.json(&format!("history {project}"))["runs"][0].clone();
    let bottom = library.release("bottom --force");
    library.push_in("top", "Change", "echo >>top.c");
    let before = last_run("top")["run"].clone();
    library.miss_three_days(&["top"]);

    let _daemon = library.daemon();
    wait_until("top is released", || {
        last_run("top")["run"] != before && last_run("top")["outcome"] == "released"
    });
    library.sh("git -C middle.git update-ref refs/heads/main bump");
    wait_until("middle is released", || last_run("middle")["outcome"] == "released");
    assert_eq!(last_run("middle")["needs"][0]["version"], bottom["version"]);
}

#[test]
fn cancelling_one_run_of_release_all_leaves_the_others_running() {
    let library = stack(&[("first", &[]), ("second", &[]), ("third", &[])]);
    block_builds(&library, "first");
    block_builds(&library, "second");
    library.edit("config.toml", "state_dir", "parallel_builds = 3\nstate_dir");
    let mut batch = library.start("all", "--json release --all");
    let building_run = |project| {
        wait_until("the project runs", || status(&library, project)["running"]["run"].is_u64());
        let run = status(&library, project)["running"]["run"].to_string().parse().unwrap();
        library.wait_for_log(run, "the build is blocked", 1);
        run
    };
    let [first, _] = ["first", "second"].map(building_run);
    library.run(&format!("cancel {first}")).ok();
    library.sh("rm sync/second");

    assert_eq!(batch.wait(), Some(1));
    let result = serde_json::from_str(&library.read("all.out")).unwrap();
    assert_eq!(outcomes(&result), "first cancelled, second released, third released");
}
