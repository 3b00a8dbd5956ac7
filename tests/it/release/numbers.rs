//! The bump commit, the tag, and which number comes next.

use serde_json::json;

use crate::notifications::receiver::Receiver;
use crate::support::Scratch;
use crate::support::library::Library;

#[test]
fn a_release_bumps_commits_builds_tags_and_notifies() {
    let lib = Library::new();
    let receiver = Receiver::start();
    lib.set(
        "project.tiny.commit",
        "message = \"T-2 - From {old} to {new}.\"\nauthor = \"Bot <bot@example.com>\"",
    );
    lib.append("config.toml", &receiver.table());
    let source = lib.git("rev-parse main");
    let report = lib.release("");

    assert_eq!(report["build"], json!({"old": 1917, "new": 1918}));
    assert_eq!(report["version"], "1.0.0+1918-1");
    assert_eq!(report["tag"], "tiny/1.0.0+1918");
    assert_eq!(report["source_commit"], source);
    assert_eq!(report["commit"], lib.git("rev-parse main"));
    assert_eq!(report["commit"], lib.git("rev-parse tiny/1.0.0+1918^{commit}"));
    assert_eq!(lib.git("cat-file -t tiny/1.0.0+1918"), "tag");
    assert_eq!(lib.git("diff --numstat main^ main"), "1\t1\tversions.hpp");
    assert_eq!(
        lib.git("log -1 --format='%an <%ae> %s'"),
        "Bot <bot@example.com> T-2 - From 1917 to 1918."
    );
    let trailers = lib.git("log -1 --format='%(trailers)'");
    let first_trailers = format!(
        "Debwright-Project: tiny\n\
         Debwright-Version: 1.0.0+1918-1\n\
         Debwright-Source: {source}\n\
         Debwright-Run: "
    );
    assert!(trailers.starts_with(&first_trailers), "{trailers}");
    lib.git("fsck --strict");

    assert_eq!(lib.packaged_build(&report), 1918);
    let list_times = format!(
        "dpkg-deb --fsys-tarfile {} | tar -tv --utc --full-time | awk '{{ print $4, $5 }}' | \
         sort -u",
        report["packages"][0]["path"]
    );
    assert_eq!(lib.sh(&list_times), lib.git("log -1 --format=%cd --date=format:'%F %T'"));
    for package in report["packages"].as_array().unwrap() {
        assert_eq!(
            package["sha256"],
            lib.sh(&format!("sha256sum <{} | cut -c-64", package["path"]))
        );
    }
    assert_eq!(
        receiver.types(),
        ["release.started", "release.bumped", "release.packaged", "release.succeeded"]
    );
    assert_eq!(receiver.events()[3]["data"]["packages"], report["packages"]);
    assert_eq!(lib.sh("git -C lib status --porcelain; git -C lib rev-parse HEAD"), source);
}

#[test]
fn the_bump_keeps_line_endings_the_bom_and_the_mode_despite_autocrlf() {
    let lib = Library::new();
    let header = |number| {
        format!(
            "\u{feff}// 1917\r\n\
             #define TINY_BUILD_OLD 11917\n\
             #\tdefine TINY_BUILD ({number}U) /* x */\r\n\
             // end"
        )
    };
    lib.write("lib/versions.hpp", header(1917));
    lib.push("Odd header", "chmod +x versions.hpp");
    lib.write(".gitconfig", "[core]\nautocrlf = true\n");
    assert_eq!(lib.packaged_build(&lib.release("")), 1918);
    assert_eq!(lib.git("cat-file blob main:versions.hpp"), header(1918));
    assert!(lib.git("ls-tree main versions.hpp").starts_with("100755"));
}

#[test]
fn a_second_definition_stops_the_release_before_any_commit() {
    let lib = Library::new();
    let tip = lib.push("Twice", "echo '#define TINY_BUILD 5' >>versions.hpp");
    let report =
        lib.run("--json release").exits(1).stderr_has("versions.hpp:2, versions.hpp:4").json();
    assert_eq!(report["outcome"], "failed");
    assert_eq!(report["error"]["step"], "plan");
    assert_eq!(lib.git("rev-parse main"), tip);
}

#[test]
fn the_step_key_and_the_build_and_bump_flags_choose_the_version() {
    let lib = Library::new();
    lib.run("release --bump minor").exits(2).stderr_has("base.macros");
    lib.run("release --bump revision").exits(2).stderr_has("revision_macro");
    lib.push("Parts", "printf '#define %s\\n' 'MAJ 2' 'MIN 5' 'PAT 7' 'REV 3' >>versions.hpp");
    lib.edit(
        "config.toml",
        "base = \"1.0.0\"",
        "base.macros = [\"MAJ\", \"MIN\", \"PAT\"]\nrevision_macro = \"REV\"\nstep = 2",
    );
    for (arguments, version) in [
        ("", "2.5.7+1919.0-1"),
        ("--force --bump revision", "2.5.7+1919.1-1"),
        ("--force --bump MINOR", "2.6.0+1921.0-1"),
        ("--force --build 3000 --bump major", "3.0.0+3000.0-1"),
    ] {
        assert_eq!(lib.release(arguments)["version"], version);
    }
    assert!(
        lib.git("show main:versions.hpp")
            .ends_with("MAJ 3\n#define MIN 0\n#define PAT 0\n#define REV 0")
    );
    assert!(lib.git("log --format=%s").contains("from 1919.0 to 1919.1"));
    lib.run("release --force --build 3000").exits(1).stderr_has("--build 3000 is too low");
    assert_eq!(lib.json("release")["outcome"], "unchanged");
}

#[test]
fn the_number_rises_even_if_the_header_is_reverted_and_the_state_is_lost() {
    let lib = Library::new();
    lib.release("");
    lib.push("Put it back", "sed -i s/1918/1900/ versions.hpp; echo >>tiny.c");
    lib.sh("rm -r state");
    assert_eq!(lib.release("")["build"], json!({"old": 1900, "new": 1919}));
}

#[test]
fn a_lower_base_version_is_refused_before_the_push() {
    let lib = Library::new();
    lib.release("");
    lib.edit("config.toml", "1.0.0", "1.0.0-rc.1");
    lib.run("release")
        .exits(1)
        .stderr_has("1.0.0~rc.1+1919-1 would not be higher than the last release");
    assert_eq!(lib.bumps(), ["1.0.0+1918-1"]);
}

#[test]
fn a_hook_that_requires_a_change_id_sees_the_same_id_on_every_attempt() {
    let lib = Library::new();
    lib.write(
        "lib.git/hooks/pre-receive",
        r#"#!/bin/sh
read -r _ new ref; [ "$ref" = refs/heads/main ] || exit 0
git log -1 --format='%(trailers)' "$new" | grep -E '^Change-Id: I[0-9a-f]{40}$' >>../ids ||
    { echo missing Change-Id; exit 1; }
[ ! -e ../frozen ] || { echo the branch is frozen; exit 1; }
"#,
    );
    lib.sh("chmod +x lib.git/hooks/pre-receive; touch frozen");
    lib.run("release").exits(1).stderr_has("missing Change-Id");
    lib.set(
        "project.tiny.commit",
        "change_id = true\nmessage = \"Bump\\n\\nSigned-off-by: Bot <bot@example.com>\"",
    );
    lib.run("release").exits(1).stderr_has("the branch is frozen");
    assert!(lib.tags().is_empty() && !lib.path("state/apt/dists").exists());
    lib.sh("rm frozen");
    assert_eq!(lib.release("")["version"], "1.0.0+1918-1");
    assert!(lib.read("ids").lines().count() > 1);
    assert_eq!(lib.sh("sort -u ids | wc -l"), "1");
    assert!(lib.git("log -1 --format='%(trailers)'").starts_with("Signed-off-by"));
}

#[test]
fn the_bump_command_rewrites_only_the_file_and_keeps_its_mode_and_links() {
    let scratch = Scratch::new();
    scratch.write("real.h", "#define N \\\r\n  \"999\"");
    scratch.sh("chmod 750 real.h; ln -s real.h v.h");
    assert_eq!(scratch.json("bump v.h --macro N")["build"], json!({"old": 999, "new": 1000}));
    scratch.run("bump v.h --macro N --to 2000").ok();
    scratch.run("bump v.h --macro N --to 2000").exits(1).stderr_has("can only be raised");
    scratch
        .run("bump v.h --macro N --to 18446744073709551615")
        .exits(1)
        .stderr_has("v.h:1: N would overflow");
    scratch.run("bump v.h --macro M").exits(1).stderr_has("no definition of M");
    assert_eq!(scratch.read("real.h"), "#define N \\\r\n  \"2000\"");
    assert_eq!(scratch.sh("stat -c %a real.h; readlink v.h; ls -A | wc -l"), "750\nreal.h\n2");
}
