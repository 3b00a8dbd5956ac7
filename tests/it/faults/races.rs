//! Races with developers, projects and hosts that push to the same branch.

use serde_json::json;

use crate::release::changes::add_other_project;
use crate::support::Ran;
use crate::support::library::Library;

/// Writes `b.toml`, the config of a second host with its own state directory.
fn add_second_host(library: &Library) {
    library.write("b.toml", library.read("config.toml").replace("\"state\"", "\"state-b\""));
}

#[test]
fn a_commit_that_lands_between_fetch_and_push_is_kept_and_built() {
    let library = Library::new();
    let other_push =
        "cd lib; sed -i 's/return /return 10000 + /' tiny.c; git commit -qam Other; git push -q";
    let report = library
        .release_with_script_at("before-bump", other_push)
        .ok()
        .stderr_has("planning again")
        .json();
    assert_eq!(library.git("log --format=%s main^"), "Other\nStart");
    assert_eq!(report["source_commit"], library.git("rev-parse main^"));
    assert_eq!(library.packaged_build(&report), 11918);
    assert_eq!(library.tags(), ["tiny/1.0.0+1918"]);
}

#[test]
fn a_bump_that_lands_between_fetch_and_push_keeps_its_number() {
    let library = Library::new();
    let other_push = "cd lib; sed -i s/1917/1918/ versions.hpp; git commit -qam Other; git push -q";
    let report = library.release_with_script_at("before-bump", other_push).ok().json();
    assert_eq!(library.packaged_build(&report), 1919);
    assert_eq!(library.tags(), ["tiny/1.0.0+1919"]);
}

#[test]
fn a_commit_that_lands_while_the_server_handles_the_push_is_kept() {
    let library = Library::new();
    library.sh("cd lib; echo >>tiny.c; git commit -qam Other; git push -q origin HEAD:waiting");
    library.hook(
        "pre-receive",
        "rm hooks/pre-receive; env -u GIT_QUARANTINE_PATH git update-ref refs/heads/main waiting",
    );
    library.release("");
    assert_eq!(library.git("log --format=%s main^"), "Other\nStart");
}

#[test]
fn a_branch_rewound_between_fetch_and_push_stays_rewound() {
    let library = Library::new();
    library.push("Leak", "echo secret >leaked");
    library
        .release_with_script_at("before-bump", "git -C lib.git update-ref refs/heads/main main^")
        .ok();
    assert_eq!(
        library.git("log --all --format=%s"),
        "Raise the build number from 1917 to 1918\nStart"
    );
}

#[test]
fn a_branch_deleted_between_fetch_and_push_is_not_recreated() {
    let library = Library::new();
    library.git("branch other main");
    library
        .release_with_script_at("before-bump", "git -C lib.git update-ref -d refs/heads/main")
        .exits(1)
        .stderr_has("has no branch main");
    assert_eq!(library.git("for-each-ref --format='%(refname)'"), "refs/heads/other");
}

#[test]
fn another_hosts_bump_is_never_adopted() {
    let library = Library::new();
    add_second_host(&library);
    let second_host_bump = "DEBWRIGHT_KILL_AT=journalled-bump $DEBWRIGHT -c b.toml release || true";
    let first_host_report =
        library.release_with_script_at("before-bump", second_host_bump).ok().json();
    let second_host_report = library.release("-c b.toml");
    assert_eq!(library.packaged_build(&second_host_report), 1918);
    assert_eq!(library.packaged_build(&first_host_report), 1919);
    assert_eq!(library.tags(), ["tiny/1.0.0+1918", "tiny/1.0.0+1919"]);
}

#[test]
fn a_release_that_another_host_made_meanwhile_is_not_made_again() {
    let library = Library::new();
    library.set("apt", "dir = 'shared'");
    add_second_host(&library);
    let report =
        library.release_with_script_at("before-bump", "$DEBWRIGHT -c b.toml release").ok().json();
    assert_eq!(report["outcome"], "unchanged");
    assert_eq!(report["version"], json!(null));
    assert_eq!(library.bumps().len(), 1);
}

#[test]
fn concurrent_hosts_and_projects_with_one_version_file_get_distinct_numbers() {
    let library = Library::new();
    add_other_project(&library, "TINY_BUILD");
    add_second_host(&library);
    for _ in 0..2 {
        let commands =
            ["release --force tiny", "release --force other", "-c b.toml release --force tiny"];
        let running: Vec<_> = commands
            .iter()
            .enumerate()
            .map(|(index, command)| library.start(&index.to_string(), command))
            .collect();
        for (index, mut release) in running.into_iter().enumerate() {
            assert_eq!(release.wait(), Some(0), "{}", library.read(&format!("{index}.err")));
        }
    }
    assert_eq!(
        library.bumps(),
        (1918..1924).map(|build| format!("1.0.0+{build}-1")).collect::<Vec<_>>()
    );
    assert_eq!(library.tags().len(), 6);
    library.run("repo verify").ok();
}

#[test]
fn a_cherry_picked_copy_of_the_bump_is_not_adopted() {
    let library = Library::new();
    library.kill_at("after-bump");
    library.sh("cd lib; git fetch -q; echo >>tiny.c; git commit -qam Other
        git cherry-pick origin/main; git push -qf");
    let report = library.release("");
    assert_eq!(library.packaged_build(&report), 1919);
    assert_eq!(library.tags(), ["tiny/1.0.0+1919"]);
}

#[test]
fn a_reverted_or_erased_bump_does_not_free_its_number() {
    // After the revert, only the commit trailer records the number. After the plain force push,
    // only the journal does.
    for undo in ["git pull -q; git revert --no-edit HEAD; rm -r ../state", "true"] {
        let library = Library::new();
        library.kill_at("journalled-bump");
        library.run("cancel 1").ok();
        library.sh(&format!("cd lib; {undo}; git push -qf"));
        assert_eq!(library.release("")["build"], json!({"old": 1917, "new": 1919}));
    }
}

#[test]
fn no_commit_is_lost_on_a_branch_that_gets_one_every_second() {
    let library = Library::new();
    let commit_loop = "cd lib; n=0
        until [ -e ../enough ]; do
            n=$((n+1)); echo $n >count; git add count; git commit -qm \"Busy $n\"
            until git pull -q --rebase && git push -q; do :; done
            sleep 1
        done
        echo $n";
    let mut committer =
        library.start_command("committer", library.command("sh").args(["-ec", commit_loop]));
    for build in 1918..1921 {
        assert_eq!(library.packaged_build(&library.release("--force")), build);
    }
    library.write("enough", "");
    assert_eq!(committer.wait(), Some(0));
    assert_eq!(
        library.git("rev-list --count --grep ^Busy main"),
        library.read("committer.out").trim()
    );
}

#[test]
fn losing_every_race_to_push_is_a_transient_failure() {
    let library = Library::new();
    let other_push = "before-bump:git -C lib commit -q --allow-empty -m Other; git -C lib push -q";
    let ran = Ran::of(library.debwright("--json release").env("DEBWRIGHT_RUN_AT", other_push));
    let report = ran.exits(1).stderr_has("moved before each of 21 pushes").json();
    assert_eq!(report["error"]["transient"], true);
    assert!(library.bumps().is_empty());
}

#[test]
fn a_tag_with_the_releases_name_on_another_commit_is_left_alone() {
    let library = Library::new();
    library
        .release_with_script_at("before-tag", "git -C lib.git tag tiny/1.0.0+1918 main^")
        .exits(1)
        .stderr_has("on another commit");
    assert_eq!(library.git("rev-parse tiny/1.0.0+1918"), library.git("rev-parse main^"));
    assert_eq!(library.release("")["build"]["new"], 1919);
}
