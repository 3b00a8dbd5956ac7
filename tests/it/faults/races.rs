//! Others who push to the same branch.

use serde_json::json;

use crate::release::changes::add_other_project;
use crate::support::library::Library;

#[test]
fn a_rivals_commit_between_fetch_and_push_is_kept_and_built() {
    let lib = Library::new();
    let rival =
        "cd lib; sed -i 's/return /return 10000 + /' tiny.c; git commit -qam Rival; git push -q";
    let report = lib.release_meeting("before-bump", rival).ok().stderr_has("planning again").json();
    assert_eq!(lib.git("log --format=%s main^"), "Rival\nStart");
    assert_eq!(report["source_commit"], lib.git("rev-parse main^"));
    assert_eq!((lib.packaged_build(&report), lib.tags()), (11918, vec!["tiny/1.0.0+1918".into()]));
}

#[test]
fn a_rivals_bump_between_fetch_and_push_takes_its_number() {
    let lib = Library::new();
    let rival = "cd lib; sed -i s/1917/1918/ versions.hpp; git commit -qam Rival; git push -q";
    let report = lib.release_meeting("before-bump", rival).ok().json();
    assert_eq!((lib.packaged_build(&report), lib.tags()), (1919, vec!["tiny/1.0.0+1919".into()]));
}

#[test]
fn a_rival_that_lands_while_the_server_handles_our_push_wins() {
    let lib = Library::new();
    lib.sh("cd lib; echo >>tiny.c; git commit -qam Rival; git push -q origin HEAD:waiting");
    lib.hook(
        "pre-receive",
        "rm hooks/pre-receive; env -u GIT_QUARANTINE_PATH git update-ref refs/heads/main waiting",
    );
    lib.release("");
    assert_eq!(lib.git("log --format=%s main^"), "Rival\nStart");
}

#[test]
fn a_branch_rewound_between_fetch_and_push_stays_rewound() {
    let lib = Library::new();
    lib.push("Leak", "echo secret >leaked");
    lib.release_meeting("before-bump", "git -C lib.git update-ref refs/heads/main main^").ok();
    assert_eq!(lib.git("log --all --format=%s"), "Raise the build number from 1917 to 1918\nStart");
}

#[test]
fn a_branch_deleted_between_fetch_and_push_is_not_made_again() {
    let lib = Library::new();
    lib.git("branch other main");
    lib.release_meeting("before-bump", "git -C lib.git update-ref -d refs/heads/main")
        .exits(1)
        .stderr_has("has no branch main");
    assert_eq!(lib.git("for-each-ref --format='%(refname)'"), "refs/heads/other");
}

#[test]
fn another_hosts_bump_is_never_adopted() {
    let lib = Library::new();
    lib.write("b.toml", lib.read("config.toml").replace("\"state\"", "\"state-b\""));
    let other_host = "DEBWRIGHT_KILL_AT=journalled-bump $DEBWRIGHT -c b.toml release || true";
    let ours = lib.release_meeting("before-bump", other_host).ok().json();
    let theirs = lib.release("-c b.toml");
    assert_eq!((lib.packaged_build(&theirs), lib.packaged_build(&ours)), (1918, 1919));
    assert_eq!(lib.tags(), ["tiny/1.0.0+1918", "tiny/1.0.0+1919"]);
}

#[test]
fn a_release_that_another_host_made_meanwhile_is_not_made_again() {
    let lib = Library::new();
    lib.set("apt", "dir = 'shared'");
    lib.write("b.toml", lib.read("config.toml").replace("\"state\"", "\"state-b\""));
    let ours = lib.release_meeting("before-bump", "$DEBWRIGHT -c b.toml release").ok().json();
    assert_eq!(
        (&ours["outcome"], &ours["version"], lib.bumps().len()),
        (&json!("unchanged"), &json!(null), 1)
    );
}

#[test]
fn hosts_and_projects_that_release_at_once_on_one_header_share_no_number() {
    let lib = Library::new();
    add_other_project(&lib, "TINY_BUILD");
    lib.write("b.toml", lib.read("config.toml").replace("\"state\"", "\"state-b\""));
    for _ in 0..2 {
        let calls =
            ["release --force tiny", "release --force other", "-c b.toml release --force tiny"];
        let running: Vec<_> = calls
            .iter()
            .enumerate()
            .map(|(index, call)| lib.start(&index.to_string(), call))
            .collect();
        for (index, mut release) in running.into_iter().enumerate() {
            assert_eq!(release.wait(), Some(0), "{}", lib.read(&format!("{index}.err")));
        }
    }
    assert_eq!(
        lib.bumps(),
        (1918..1924).map(|build| format!("1.0.0+{build}-1")).collect::<Vec<_>>()
    );
    assert_eq!(lib.tags().len(), 6);
    lib.run("repo verify").ok();
}

#[test]
fn a_cherry_picked_copy_of_our_bump_is_not_ours() {
    let lib = Library::new();
    lib.kill_at("after-bump");
    lib.sh("cd lib; git fetch -q; echo >>tiny.c; git commit -qam Other; git cherry-pick origin/main; git push -qf");
    let report = lib.release("");
    assert_eq!((lib.packaged_build(&report), lib.tags()), (1919, vec!["tiny/1.0.0+1919".into()]));
}

#[test]
fn a_reverted_or_erased_bump_does_not_free_its_number() {
    // In the first case only the trailer remembers the number, in the second only the journal.
    for undo in ["git pull -q; git revert --no-edit HEAD; rm -r ../state", "true"] {
        let lib = Library::new();
        lib.kill_at("journalled-bump");
        lib.run("cancel 1").ok();
        lib.sh(&format!("cd lib; {undo}; git push -qf"));
        assert_eq!(lib.release("")["build"], json!({"old": 1917, "new": 1919}));
    }
}

#[test]
fn a_branch_that_takes_a_commit_each_second_loses_none() {
    let lib = Library::new();
    let busy = "cd lib; n=0; until [ -e ../enough ]; do n=$((n+1)); echo $n >count; git add count; git commit -qm \"Busy $n\"
        until git pull -q --rebase && git push -q; do :; done; sleep 1; done; echo $n";
    let mut rival = lib.start_command("rival", lib.command("sh").args(["-ec", busy]));
    for build in 1918..1921 {
        assert_eq!(lib.packaged_build(&lib.release("--force")), build);
    }
    lib.write("enough", "");
    assert_eq!(rival.wait(), Some(0));
    assert_eq!(lib.git("rev-list --count --grep ^Busy main"), lib.read("rival.out").trim());
}

#[test]
fn a_branch_that_always_wins_is_given_up_on() {
    let lib = Library::new();
    let rival = "before-bump:git -C lib commit -q --allow-empty -m Rival; git -C lib push -q";
    let ran =
        crate::support::Ran::of(lib.debwright("--json release").env("DEBWRIGHT_RUN_AT", rival));
    assert_eq!(
        ran.exits(1).stderr_has("moved before each of 21 pushes").json()["error"]["transient"],
        true
    );
    assert!(lib.bumps().is_empty());
}

#[test]
fn someone_elses_tag_of_our_name_is_left_alone() {
    let lib = Library::new();
    lib.release_meeting("before-tag", "git -C lib.git tag tiny/1.0.0+1918 main^")
        .exits(1)
        .stderr_has("on another commit");
    assert_eq!(lib.git("rev-parse tiny/1.0.0+1918"), lib.git("rev-parse main^"));
    assert_eq!(lib.release("")["build"]["new"], 1919);
}
