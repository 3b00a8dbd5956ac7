//! `root create`, and releases in what it makes.

use super::*;

fn with_root(lines: &str) -> Demo {
    let demo = Demo::new();
    demo.append("config.toml", &format!("\n[project.demo.root]\nsuite = \"trixie\"\n{lines}\n"));
    demo
}

#[test]
fn a_root_made_by_root_serves_the_owner_of_the_state_and_decides_the_depends() {
    let mirror = Scratch::new().sh(
        "apt-get indextargets --format '$(REPO_URI) $(RELEASE)' 'Origin: Debian' | awk '$2 !~ /-/ && !seen++ { print $1 }'",
    );
    let keyring = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]";
    let demo = with_root(&format!(
        "packages = [\"libnuma-dev\"]\nsources = [\"deb {keyring} {mirror} trixie main\"]"
    ));
    // Debian 13 renamed this library's package.
    demo.edit("src/build.sh", "demo.c", "demo.c -Wl,--no-as-needed -lnuma -l:libssl.so.3");
    demo.append("src/build.sh", "grep -q trixie /etc/os-release\n");
    demo.set("verify", &format!("run = [{CONSUMER}]"));
    demo.sh("install -d -o 65534 -g 65534 state");
    // It takes the place of an earlier one.
    demo.write("state/roots/demo/.debwright-root", "");
    demo.write("state/roots/demo/stale", "");
    demo.sh("chown -R 65534:65534 state");

    let made = demo.json("root create");
    assert_eq!(made["path"], demo.path("state/roots/demo").to_str().unwrap());
    assert_eq!(
        demo.sh("ls -A state/roots; find state ! -uid 65534 -o -type f -perm /6000 -o -name stale"),
        "demo"
    );
    demo.release_as_nobody("").ok();
    let report = demo.release_as_nobody("").ok().json();
    assert_all(&report, "passed", "symbols depends files install load upgrade smoke purge");
    let depends = demo.sh("find state/apt -name 'libdemo1_*' -exec dpkg-deb -f {} Depends ';'");
    assert!(depends.contains("libssl3t64") && depends.contains("libnuma1"), "{depends}");

    demo.edit("config.toml", "\"libnuma-dev\"", "\"libnuma-dev\", \"cmake\"");
    demo.release_as_nobody("").exits(1).says("made without cmake").says("root create demo");
}

#[test]
fn a_root_that_allows_no_overlay_is_copied() {
    let demo = with_root("path = \"root\"");
    demo.sh(&format!("cp -a {} root; chown 65534 root/var/lib/dpkg", debian::trixie().display()));
    demo.write("src/build.sh", "install -D -t $DESTDIR/usr/share/demo demo.h");
    demo.set("package", "split = false\nname = \"demo-data\"");
    assert_all(&demo.release(), "passed", "install purge");
    assert!(!demo.read("root/var/log/dpkg.log").contains("demo-data"));
}

#[test]
fn a_missing_root_stops_the_release_before_its_bump() {
    let demo = with_root("");
    let tip = demo.sh("git -C remote.git rev-parse main");
    demo.run("release").exits(1).says("no Debian root").says("debwright root create demo");
    assert_eq!(demo.sh("git -C remote.git rev-parse main"), tip);
}

#[test]
fn a_failed_creation_keeps_the_old_root_and_leaves_nothing_else() {
    let demo = with_root("sources = [\"deb copy:///nonexistent trixie main\"]");
    demo.write("state/roots/demo/.debwright-root", "");
    demo.sh("mkdir temp; chmod 755 .");
    let ran = Ran::of(demo.debwright("root create").env("TMPDIR", demo.path("temp")));
    ran.exits(1).says("mmdebstrap exited").says("suite, packages and sources");
    assert_eq!(
        demo.sh("find temp state/roots -mindepth 1"),
        "state/roots/demo\nstate/roots/demo/.debwright-root"
    );
}

#[test]
fn a_folder_with_other_files_is_never_replaced() {
    let demo = with_root("path = \"src\"");
    demo.run("root create").exits(2).says("did not put there");
    assert_eq!(demo.read("src/demo.h"), HEADER);
}

#[test]
fn wrong_root_tables_are_refused() {
    Demo::new().run("root create").exits(2).says("[project.demo.root]");
    with_root("packages = [\"a b\"]").run("root create").exits(2).says("is no package");
    with_root("sources = [\"https://example.com\"]")
        .run("root create")
        .exits(2)
        .says("a source is one line");
}
