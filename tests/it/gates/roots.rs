//! `debwright root create`, and releases in prebuilt roots.

use super::*;

/// Returns a library whose `root` table has the suite trixie and these lines.
fn with_root_table(lines: &str) -> Tiny {
    let tiny = Tiny::new();
    tiny.set("root", &format!("suite = \"trixie\"\n{lines}"));
    tiny
}

#[test]
fn a_root_created_by_the_superuser_works_for_the_state_owner_and_determines_depends() {
    let mirror = Scratch::new()
        .sh("apt-get indextargets --format '$(REPO_URI) $(RELEASE)' 'Origin: Debian' |
            awk '$2 !~ /-/ && !seen++ { print $1 }'");
    let keyring = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]";
    let tiny = with_root_table(&format!(
        "packages = [\"libnuma-dev\"]\nsources = [\"deb {keyring} {mirror} trixie main\"]"
    ));
    // Debian 13 renamed this library's package.
    tiny.edit("lib/build.sh", "tiny.c", "tiny.c -Wl,--no-as-needed -lnuma -l:libssl.so.3");
    tiny.append("lib/build.sh", "grep -q trixie /etc/os-release\n");
    tiny.set("verify", &format!("run = [{CONSUMER_TEST}]"));
    tiny.sh("install -d -o 65534 -g 65534 state");
    // The new root must replace this earlier root.
    tiny.write("state/roots/tiny/.debwright-root", "");
    tiny.write("state/roots/tiny/stale", "");
    tiny.sh("chown -R 65534:65534 state");

    let created = tiny.json("root create");
    assert_eq!(created["path"], tiny.path("state/roots/tiny").to_str().unwrap());
    assert_eq!(
        tiny.sh("ls -A state/roots; find state ! -uid 65534 -o -type f -perm /6000 -o -name stale"),
        "tiny"
    );

    tiny.release_as_nobody("").ok();
    let report = tiny.release_as_nobody("").ok().json();
    assert_all(
        &report,
        "passed",
        &["symbols", "depends", "files", "install", "load", "upgrade", "smoke", "purge"],
    );
    let depends = tiny.sh("find state/apt -name 'libtiny1_*' -exec dpkg-deb -f {} Depends ';'");
    assert!(depends.contains("libssl3t64") && depends.contains("libnuma1"), "{depends}");

    tiny.edit("config.toml", "\"libnuma-dev\"", "\"libnuma-dev\", \"cmake\"");
    tiny.release_as_nobody("")
        .exits(1)
        .stderr_has("made without cmake")
        .stderr_has("root create tiny");
}

#[test]
fn a_root_that_allows_no_overlay_is_copied() {
    let tiny = with_root_table("path = \"root\"");
    tiny.sh(&format!("cp -a {} root; chown 65534 root/var/lib/dpkg", debian::trixie().display()));
    tiny.write("lib/build.sh", "install -D -t $DESTDIR/usr/share/tiny tiny.h");
    tiny.set("package", "split = false\nname = \"tiny-data\"");
    tiny.set("verify", "run = ['touch /etc/litter']");
    assert_all(&tiny.release(), "passed", &["install", "smoke", "purge"]);
    assert!(!tiny.path("root/etc/litter").exists());
}

#[test]
fn a_missing_root_stops_the_release_before_its_bump() {
    let tiny = with_root_table("");
    let tip = tiny.sh("git -C lib.git rev-parse main");
    tiny.run("release")
        .exits(1)
        .stderr_has("no Debian root")
        .stderr_has("debwright root create tiny");
    assert_eq!(tiny.sh("git -C lib.git rev-parse main"), tip);
}

#[test]
fn a_failed_creation_keeps_the_old_root_and_leaves_nothing_else() {
    let tiny = with_root_table("sources = [\"deb copy:///nonexistent trixie main\"]");
    tiny.write("state/roots/tiny/.debwright-root", "");
    tiny.sh("mkdir temp; chmod 755 .");
    let ran = Ran::of(tiny.debwright("root create").env("TMPDIR", tiny.path("temp")));
    ran.exits(1).stderr_has("mmdebstrap exited").stderr_has("`suite`, `packages` and `sources`");
    assert_eq!(
        tiny.sh("find temp state/roots -mindepth 1"),
        "state/roots/tiny\nstate/roots/tiny/.debwright-root"
    );
}

#[test]
fn a_directory_with_other_files_is_never_replaced() {
    let tiny = with_root_table("path = \"lib\"");
    tiny.run("root create").exits(2).stderr_has("did not put there");
    assert_eq!(tiny.read("lib/tiny.h"), HEADER);
}

#[test]
fn invalid_root_tables_are_refused() {
    Tiny::new().run("root create").exits(2).stderr_has("[project.tiny.root]");
    with_root_table("packages = [\"a b\"]")
        .run("root create")
        .exits(2)
        .stderr_has("is not a package name");
    with_root_table("sources = [\"https://example.com\"]")
        .run("root create")
        .exits(2)
        .stderr_has("a source is one line");
}

#[test]
fn check_reports_which_gates_can_run() {
    let line_of_check = |ran: Ran, name: &str| {
        let line = ran.stdout.lines().find(|line| line.contains(name));
        line.unwrap_or_else(|| panic!("no {name} in {ran}")).to_owned()
    };
    assert!(
        line_of_check(Tiny::new().run("check").ok(), "upgrade").contains("only in a Debian chroot")
    );
    assert!(
        line_of_check(Tiny::in_bookworm_root().run("check").ok(), "upgrade").contains("throw-away")
    );
    with_root_table("").run("check").exits(1).stdout_has("root create tiny");
}
