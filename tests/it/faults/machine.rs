//! A full disk, and state that is damaged, read-only or gone.

use crate::support::library::Library;

/// Runs a script in a mount namespace of its own, in which `state` is a small disk.
fn with_small_disk(lib: &Library, script: &str) -> crate::support::Ran {
    lib.write(
        "small.sh",
        format!("mkdir -p state; mount -t tmpfs -o size=8m tmpfs state\n{script}"),
    );
    lib.try_sh("unshare -m bash -eu small.sh")
}

#[test]
fn a_disk_that_fills_at_any_step_is_named_and_the_release_is_finished_later() {
    for step in ["plan", "bump", "build", "package", "verify", "publish", "tag"] {
        let lib = Library::new();
        let script = format!(
            "status=0; DEBWRIGHT_RUN_AT='before-{step}:cat /dev/zero >state/filler 2>/dev/null || true' $DEBWRIGHT release 2>full.err || status=$?
            [ $status = 1 ]; rm state/filler; $DEBWRIGHT release; $DEBWRIGHT repo verify"
        );
        with_small_disk(&lib, &script).ok();
        let said = lib.read("full.err");
        assert!(said.contains("No space left") || said.contains("disk is full"), "{step}: {said}");
        assert_eq!((lib.bumps().len(), lib.tags()), (1, vec!["tiny/1.0.0+1918".into()]), "{step}");
    }
}

#[test]
fn a_read_only_state_directory_is_named_before_anything_is_pushed() {
    let lib = Library::new();
    with_small_disk(
        &lib,
        "$DEBWRIGHT release --dry-run; mount -o remount,ro state; $DEBWRIGHT release",
    )
    .exits(1)
    .stderr_has("Read-only file system");
    assert!(lib.bumps().is_empty());
}

#[test]
fn a_state_directory_deleted_during_a_run_costs_only_a_number() {
    let lib = Library::new();
    lib.release_meeting("before-package", "rm -r state").exits(1).stderr_has("state");
    assert!(lib.tags().is_empty());
    assert_eq!(lib.release("")["build"]["new"], 1919);
}

#[test]
fn a_damaged_mirror_heals_itself() {
    let lib = Library::new();
    lib.release("");
    let damages = [
        "echo junk >HEAD",
        "echo '[' >config",
        "for pack in objects/pack/*.pack; do chmod u+w $pack; truncate -s 40 $pack; done",
        "rm objects/pack/*",
        "echo junk >refs/heads/debwright",
        "touch refs/heads/debwright.lock",
    ];
    for (damage, build) in damages.iter().zip(1919..) {
        lib.change();
        lib.sh(&format!("cd state/projects/tiny/mirrors/source.git; {damage}"));
        assert_eq!(lib.release("")["build"]["new"], build, "{damage}");
    }
    lib.change();
    lib.release_meeting("before-build", "rm state/projects/tiny/mirrors/source.git/objects/pack/*")
        .ok()
        .stderr_has("fetching everything again");
}

#[test]
fn a_damaged_or_newer_journal_is_refused_and_left_as_it_is() {
    let lib = Library::new();
    lib.release("");
    let path = lib.path("state/journal.sqlite");
    let whole = std::fs::read(&path).unwrap();
    let overwritten = |range: std::ops::Range<usize>, byte| {
        let mut bytes = whole.clone();
        bytes[range].fill(byte);
        bytes
    };
    // Byte 63 is the low byte of SQLite's user_version.
    for (bytes, message) in [
        (overwritten(0..100, b'x'), "is damaged"),
        (whole[..5000].to_vec(), "is damaged"),
        (Vec::new(), "is damaged"),
        (overwritten(4096..whole.len(), b'x'), "is damaged"),
        (overwritten(63..64, 99), "a newer debwright"),
    ] {
        std::fs::write(&path, &bytes).unwrap();
        for command in ["release --force", "status", "daemon"] {
            lib.run(command).exits(1).stderr_has(message);
        }
        assert!(std::fs::read(&path).unwrap() == bytes, "the journal was changed");
    }
    assert_eq!(lib.bumps().len(), 1);
}

#[test]
fn with_the_journal_gone_the_number_is_right_and_the_repository_loses_nothing() {
    let lib = Library::new();
    lib.release("");
    lib.sh("rm state/journal.sqlite*");
    assert_eq!(lib.json("release")["outcome"], "unchanged");
    lib.change();
    assert_eq!(lib.release("")["build"]["new"], 1919);
    lib.run("repo list").ok().stdout_has("1.0.0+1918-1").stdout_has("1.0.0+1919-1");
    lib.run("repo verify").ok();
}

#[test]
fn a_missing_key_or_repository_stops_the_release_before_the_bump() {
    let lib = Library::new();
    lib.release("");
    for (part, named) in [("keys", "key"), ("apt", "repository")] {
        lib.sh(&format!("mv state/{part} away"));
        lib.run("release --force").exits(1).stderr_has(named);
        lib.run("status").ok().stdout_has("warning:").stdout_has(named);
        // Without its repository, a night with no change cannot know that clients have the release.
        lib.run("release").exits(i32::from(part == "apt")).stderr_has(named);
        assert!(!lib.path(&format!("state/{part}")).exists());
        lib.sh(&format!("mv away state/{part}"));
    }
    lib.sh("rm -r state");
    lib.run("release --dry-run").ok().stderr_has("was released before");
    lib.set("apt", "after_publish = \"true\"");
    lib.run("release --force").exits(1).stderr_has("over the public one");
    assert_eq!(lib.bumps().len(), 1);
}

#[test]
fn a_huge_header_and_an_endless_line_of_output_need_little_memory() {
    let lib = Library::new();
    let capped =
        |call: &str| lib.try_sh(&format!("ulimit -d 250000; timeout 150 $DEBWRIGHT {call}"));
    capped("bump /dev/zero --macro N").exits(1).stderr_has("larger than the limit");
    lib.push("Talk", "echo 'head -c 30000000 /dev/zero | tr \"\\0\" x; exit 1' >build.sh");
    assert!(
        capped("--json release").exits(1).stderr_has("exited with status 1").stdout.len() < 100_000
    );
    lib.push("Grow", "truncate -s 20M versions.hpp");
    capped("release").exits(1).stderr_has("versions.hpp is larger than the limit");
}

#[test]
fn a_deep_and_locked_tree_that_a_build_leaves_is_removed_with_few_open_files() {
    let lib = Library::new();
    let dig = r#"perl -e 'for (1 .. 1500) { mkdir "deeper"; chdir "deeper"; chmod 0500, ".." } chmod 0, "."'"#;
    lib.append("lib/build.sh", &format!("cd \"$DEBWRIGHT_BUILD_DIR\"; {dig}; exit 3\n"));
    lib.push("Dig", "");
    let release = "ulimit -n 256; $DEBWRIGHT release";
    lib.try_sh(release).exits(1).stderr_has("exited with status 3");
    lib.push("Dig without failing", "sed -i 's/; exit 3//' build.sh");
    lib.try_sh(release).ok().stderr_has("1.0.0+1919-1");
    assert!(!lib.path("state/projects/tiny/work").exists());
}

#[test]
fn a_work_tree_that_cannot_be_removed_costs_no_number() {
    let lib = Library::new();
    lib.release("");
    lib.change();
    let stuck = "state/projects/tiny/work/stuck";
    lib.sh(&format!("mkdir -p {stuck}"));
    let release = format!("unshare -rm sh -c 'mount -t tmpfs none {stuck}; $DEBWRIGHT release'");
    lib.try_sh(&release).exits(1).stderr_has("cannot remove");
    assert_eq!(lib.bumps().len(), 1);
}
