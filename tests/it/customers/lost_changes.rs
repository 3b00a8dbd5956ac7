//! A channel does not lose a fix by accident.

use itertools::Itertools;
use serde_json::json;

use super::{BRANCH, MAINTENANCE};
use crate::stacks::fixture::{advised_command, text};
use crate::support::Ran;
use crate::support::library::Library;

/// Returns a library whose channel `stable` has a hotfix with this message, and the fix's commit.
fn with_hotfix(message: &str) -> (Library, String) {
    let library = Library::with_branch();
    let commit = library.push_fix(message);
    library.release_branch();
    library.change();
    (library, commit)
}

fn channels_with(library: &Library, search: &str) -> String {
    let found = library.json(&format!("find {search}"));
    let channels = found["matches"][0]["channels"].as_array().unwrap().iter();
    channels.map(|channel| text(&channel["name"])).sorted().join(" ")
}

#[test]
fn a_promotion_that_would_drop_a_hotfix_stops_and_names_the_commit() {
    let (library, commit) = with_hotfix("GPU-7 - Fix a crash");
    library.release("");
    assert_eq!(channels_with(&library, "GPU-7"), "stable");

    for command in [
        "promote 1919 --to stable",
        "promote --all --from nightly --to stable",
        "promote 1919 --to stable --accept-abi-break",
    ] {
        library
            .run(command)
            .exits(1)
            .stderr_has(&format!("{commit:.10} "))
            .stderr_has("Fix a crash");
    }
    // The check does not depend on the journal or on the mirrors.
    library.sh("mv state old; mkdir state; mv old/apt old/keys state");
    library.run("promote 1919 --to stable").exits(1).stderr_has("Fix a crash");
}

#[test]
fn dropping_a_hotfix_is_on_record_and_find_no_longer_claims_it() {
    let (library, _) = with_hotfix("GPU-7 - Fix a crash");
    library.release("");
    let refusal = library.run("promote 1919 --to stable").exits(1).stderr;
    let report = library.json(&advised_command(&refusal, "promote"));
    assert_eq!(report["outcome"], "promoted");
    assert!(report["warnings"].to_string().contains("Fix a crash"), "{report:#}");
    assert_eq!(channels_with(&library, "GPU-7"), "");
}

#[test]
fn each_kind_of_equivalent_lets_the_promotion_through() {
    let change_id = "Change-Id: I0123456789abcdef0123456789abcdef01234567";
    let other_code = "echo otherwise >OTHER";
    for (message, script) in [
        ("Say it differently", "echo fixed >>FIXES"),
        (&format!("Say it differently\n\n{change_id}"), other_code),
        ("Say it differently\n\n(cherry picked from commit COMMIT)", other_code),
        ("GPU-7 - Fix a crash", other_code),
    ] {
        let (library, commit) = with_hotfix(&format!("GPU-7 - Fix a crash\n\n{change_id}"));
        library.push(&message.replace("COMMIT", &commit), script);
        library.release("");
        assert_eq!(channels_with(&library, &commit), "nightly stable", "{message}");
        let diff = library.json("diff stable nightly");
        assert_eq!(diff["lost"]["changes"], json!([]), "{message}");
        assert_eq!(diff["gained"]["changes"].as_array().map(Vec::len), Some(1), "{message}");
        library.run("promote 1919 --to stable").ok();
        assert_eq!(channels_with(&library, &commit), "nightly stable", "{message}");
    }
}

#[test]
fn a_ticket_or_a_subject_alone_is_no_equivalent() {
    let (library, _) = with_hotfix("GPU-7 - Fix a crash");
    library.push("GPU-7 - Add a test", "echo test >TEST");
    library.push("GPU-8 - Fix a crash", "echo other >OTHER");
    library.release("");
    library.run("promote 1919 --to stable").exits(1).stderr_has("1 commit with no equivalent");
}

#[test]
fn a_fix_that_was_picked_from_the_main_branch_is_not_lost() {
    let library = Library::with_branch();
    let original = library.push("Fix a crash", "echo fixed >FIXES");
    library.push_in(
        "fix",
        &format!("Backport it\n\n(cherry picked from commit {original})"),
        "echo adapted >FIXES",
    );
    library.release_branch();
    library.release("");
    library.run("promote 1919 --to stable").ok();
}

#[test]
fn merges_and_changes_of_the_version_do_not_count() {
    let library = Library::quick();
    library.push("Add a version", "printf 'Version: 1.0.0\\nName: tiny\\n' >META");
    library.edit(
        "config.toml",
        "base = \"1.0.0\"",
        "base = { file = 'META', pattern = 'Version: ([0-9.]+)' }",
    );
    library.release("");
    library.cut_branch("lib", "main", "fix");
    library.set(MAINTENANCE, "channel = 'stable'");
    library.change();
    library.push_in("fix", "Prepare 1.0.1", "sed -i s/1.0.0/1.0.1/ META");
    library.sh("cd fix; git merge -q --no-edit origin/main; git push -q");
    assert_eq!(library.release_branch(), "1.0.1+1918.1-1");

    library.push("Start 1.1", "sed -i s/1.0.0/1.1.0/ META");
    library.release("");
    library.run("promote 1919 --to stable").ok();
}

#[test]
fn a_release_into_a_channel_that_has_a_hotfix_stops_too() {
    let library = Library::with_branch();
    library.edit("config.toml", "channel = 'stable'", "channel = 'nightly'");
    library.push_fix("Fix a crash");
    library.release_branch();
    library.change();
    let refusal = library.run("release").exits(1).stderr_has("Fix a crash").stderr;
    assert_eq!(library.bumps().len(), 1);
    assert_eq!(library.json(&advised_command(&refusal, "release"))["version"], "1.0.0+1919-1");
}

#[test]
fn a_hotfix_counts_even_if_its_run_was_killed_just_after_publishing() {
    let library = Library::with_branch();
    library.change();
    library.release("");
    library.push_fix("Fix a crash");
    let mut release = library.debwright(&format!("release --branch {BRANCH}"));
    assert_eq!(Ran::of(release.env("DEBWRIGHT_KILL_AT", "apt-committed")).code, None);
    library.run("promote 1919 --to stable").exits(1).stderr_has("Fix a crash");
}
