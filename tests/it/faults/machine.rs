//! A full disk, tight resource limits, and state that is damaged, read-only or lost.

use crate::support::Ran;
use crate::support::library::Library;

/// Runs a script in its own mount namespace, in which `state` is a small disk.
fn with_small_disk(library: &Library, script: &str) -> Ran {
    library.write(
        "small.sh",
        format!("mkdir -p state; mount -t tmpfs -o size=8m tmpfs state\n{script}"),
    );
    library.try_sh("unshare -m bash -eu small.sh")
}

#[test]
fn a_disk_that_fills_at_any_step_is_reported_and_the_release_is_finished_later() {
    for step in ["plan", "bump", "build", "package", "verify", "publish", "tag"] {
        let library = Library::new();
        let script = format!(
            "fill='cat /dev/zero >state/filler 2>/dev/null || true'
            status=0
            DEBWRIGHT_RUN_AT=\"before-{step}:$fill\" $DEBWRIGHT release 2>full.err || status=$?
            [ $status = 1 ]; rm state/filler; $DEBWRIGHT release; $DEBWRIGHT repo verify"
        );
        with_small_disk(&library, &script).ok();
        let stderr = library.read("full.err");
        assert!(
            stderr.contains("No space left") || stderr.contains("disk is full"),
            "{step}: {stderr}"
        );
        assert_eq!(library.bumps().len(), 1, "{step}");
        assert_eq!(library.tags(), ["tiny/1.0.0+1918"], "{step}");
    }
}

#[test]
fn a_read_only_state_directory_is_reported_before_anything_is_pushed() {
    let library = Library::new();
    with_small_disk(
        &library,
        "$DEBWRIGHT release --dry-run; mount -o remount,ro state; $DEBWRIGHT release",
    )
    .exits(1)
    .stderr_has("Read-only file system");
    assert!(library.bumps().is_empty());
}

#[test]
fn deleting_the_state_directory_during_a_run_only_skips_a_build_number() {
    let library = Library::new();
    library.release_with_script_at("before-package", "rm -r state").exits(1).stderr_has("state");
    assert!(library.tags().is_empty());
    assert_eq!(library.release("")["build"]["new"], 1919);
}

#[test]
fn a_damaged_git_mirror_is_repaired() {
    let library = Library::new();
    library.release("");
    let damages = [
        "echo junk >HEAD",
        "echo '[' >config",
        "for pack in objects/pack/*.pack; do chmod u+w $pack; truncate -s 40 $pack; done",
        "rm objects/pack/*",
        "echo junk >refs/heads/debwright",
        "touch refs/heads/debwright.lock",
    ];
    for (damage, build) in damages.iter().zip(1919..) {
        library.change();
        library.sh(&format!("cd state/projects/tiny/mirrors/source.git; {damage}"));
        assert_eq!(library.release("")["build"]["new"], build, "{damage}");
    }
    library.change();
    library
        .release_with_script_at(
            "before-build",
            "rm state/projects/tiny/mirrors/source.git/objects/pack/*",
        )
        .ok()
        .stderr_has("fetching everything again");
}

#[test]
fn a_damaged_or_newer_journal_is_refused_and_left_as_it_is() {
    let library = Library::new();
    library.release("");
    let path = library.path("state/journal.sqlite");
    let intact = std::fs::read(&path).unwrap();
    let overwritten = |range: std::ops::Range<usize>, byte| {
        let mut bytes = intact.clone();
        bytes[range].fill(byte);
        bytes
    };
    // Byte 63 is the low byte of SQLite's user_version.
    for (bytes, message) in [
        (overwritten(0..100, b'x'), "is damaged"),
        (intact[..5000].to_vec(), "is damaged"),
        (Vec::new(), "is damaged"),
        (overwritten(4096..intact.len(), b'x'), "is damaged"),
        (overwritten(63..64, 99), "a newer debwright"),
    ] {
        std::fs::write(&path, &bytes).unwrap();
        for command in ["release --force", "status", "daemon"] {
            library.run(command).exits(1).stderr_has(message);
        }
        assert!(std::fs::read(&path).unwrap() == bytes, "the journal was changed");
    }
    assert_eq!(library.bumps().len(), 1);
}

#[test]
fn losing_the_journal_affects_neither_the_build_number_nor_the_repository() {
    let library = Library::new();
    library.release("");
    library.sh("rm state/journal.sqlite*");
    assert_eq!(library.json("release")["outcome"], "unchanged");
    library.change();
    assert_eq!(library.release("")["build"]["new"], 1919);
    library.run("repo list").ok().stdout_has("1.0.0+1918-1").stdout_has("1.0.0+1919-1");
    library.run("repo verify").ok();
}

#[test]
fn a_missing_key_or_repository_stops_the_release_before_the_bump() {
    let library = Library::new();
    library.release("");
    for (directory, subject) in [("keys", "key"), ("apt", "repository")] {
        library.sh(&format!("mv state/{directory} away"));
        library.run("release --force").exits(1).stderr_has(subject);
        library.run("status").ok().stdout_has("warning:").stdout_has(subject);
        // Without the repository, a release with no changes cannot know that clients have the last
        // release, so it fails.
        let exit_code = if directory == "apt" { 1 } else { 0 };
        library.run("release").exits(exit_code).stderr_has(subject);
        assert!(!library.path(&format!("state/{directory}")).exists());
        library.sh(&format!("mv away state/{directory}"));
    }

    library.sh("rm -r state");
    library.run("release --dry-run").ok().stderr_has("was released before");
    library.set("apt", "after_publish = \"true\"");
    library.run("release --force").exits(1).stderr_has("over the public one");
    assert_eq!(library.bumps().len(), 1);
}

#[test]
fn a_huge_header_and_an_endless_line_of_output_need_little_memory() {
    let library = Library::new();
    let run_with_memory_limit = |command: &str| {
        library.try_sh(&format!("ulimit -d 250000; timeout 150 $DEBWRIGHT {command}"))
    };
    run_with_memory_limit("bump /dev/zero --macro N").exits(1).stderr_has("larger than the limit");
    library.push("Talk", "echo 'head -c 30000000 /dev/zero | tr \"\\0\" x; exit 1' >build.sh");
    let failed =
        run_with_memory_limit("--json release").exits(1).stderr_has("exited with status 1");
    assert!(failed.stdout.len() < 100_000);
    library.push("Grow", "truncate -s 20M versions.hpp");
    run_with_memory_limit("release").exits(1).stderr_has("versions.hpp is larger than the limit");
}

#[test]
fn a_deep_read_only_build_tree_is_removed_with_few_open_files() {
    let library = Library::new();
    let make_deep_tree = r#"perl -e '
        for (1 .. 1500) { mkdir "deeper"; chdir "deeper"; chmod 0500, ".." }
        chmod 0, "."'"#;
    library.append(
        "lib/build.sh",
        &format!("cd \"$DEBWRIGHT_BUILD_DIR\"; {make_deep_tree}; exit 3\n"),
    );
    library.push("Dig", "");
    let release = "ulimit -n 256; $DEBWRIGHT release";
    library.try_sh(release).exits(1).stderr_has("exited with status 3");
    library.push("Dig without failing", "sed -i 's/; exit 3//' build.sh");
    library.try_sh(release).ok().stderr_has("1.0.0+1919-1");
    assert!(!library.path("state/projects/tiny/work").exists());
}

#[test]
fn a_work_tree_that_cannot_be_removed_stops_the_release_before_the_bump() {
    let library = Library::new();
    library.release("");
    library.change();
    let stuck = "state/projects/tiny/work/stuck";
    library.sh(&format!("mkdir -p {stuck}"));
    let release = format!("unshare -rm sh -c 'mount -t tmpfs none {stuck}; $DEBWRIGHT release'");
    library.try_sh(&release).exits(1).stderr_has("cannot remove");
    assert_eq!(library.bumps().len(), 1);
}
