//! More projects than the daemon can work on at once.

use std::net::TcpListener;

use crate::support::library::Library;
use crate::support::wait_until;

/// Adds a project with a remote of its own, whose build waits at the gate and compiles nothing.
fn add_project(lib: &Library, name: &str) {
    lib.sh(&format!("git clone -q --bare --template= lib.git {name}.git"));
    let closed = lib.path("gate/closed").display().to_string();
    lib.append(
        "config.toml",
        &format!(
            r#"[project.{name}]
            source = {{ url = "{name}.git", branch = "main" }}
            version = {{ file = "versions.hpp", macro = "TINY_BUILD", base = "1.0.0" }}
            build.read_only = ["gate"]
            build.run = ['while [ -e {closed} ]; do sleep 0.05; done; install -D -m644 tiny.h $DESTDIR/usr/share/{name}/file']
            package = {{ name = "{name}", split = false, auto_depends = false, compression = "gzip", maintainer = "Team <team@example.com>", description = "data" }}
            verify.install = false
            "#
        )
        .replace("            ", ""),
    );
}

#[test]
fn two_hundred_projects_queue_with_no_open_file_and_no_bump_and_all_are_released() {
    let lib = Library::new();
    lib.write("gate/closed", "");
    let names: Vec<_> = (0..200).map(|number| format!("data{number}")).collect();
    names.iter().for_each(|name| add_project(&lib, name));
    lib.release("tiny");
    lib.miss_three_days(&Vec::from_iter(names.iter().map(String::as_str)));
    let mut limited = lib.command("sh");
    let daemon =
        lib.start_command("daemon", limited.args(["-c", "ulimit -n 1024; exec $DEBWRIGHT daemon"]));
    let said = |text| lib.read("daemon.err").matches(text).count();
    wait_until("all but two wait", || said("(parallel_builds)") >= 198 && said("bump done") == 2);

    let files = std::fs::read_dir(format!("/proc/{}/fd", daemon.0.id())).unwrap().count();
    assert!(files < 60, "{files} files are open");
    let bumped =
        "for remote in data*.git; do git -C $remote log --oneline main; done | grep -c Raise";
    assert_eq!(lib.sh(bumped), "2");
    // What needs no build does not wait for one.
    assert_eq!(lib.json("release tiny")["outcome"], "unchanged");

    lib.open_gate();
    for released in [50, 100, 150, 200] {
        wait_until("the queue moves", || said("tag done") + said("ERROR") >= released);
    }
    assert_eq!((said("tag done"), said("ERROR")), (200, 0), "{}", lib.read("daemon.err"));
    assert_eq!(lib.sh(bumped), "200");
}

#[test]
fn servers_that_never_answer_hold_up_no_build() {
    let lib = Library::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let names = ["first", "second", "third"];
    lib.write("gate/open", "");
    for name in names {
        add_project(&lib, name);
        let url =
            format!("timeout = \"1h\", url = \"git://{}/lib.git\"", silent.local_addr().unwrap());
        lib.edit("config.toml", &format!("url = \"{name}.git\""), &url);
    }
    lib.miss_three_days(&names);
    let _daemon = lib.daemon();
    let _waiting = names.map(|_| silent.accept().unwrap());
    let mut release = lib.start("release", "release tiny");
    assert_eq!(release.wait(), Some(0));
}

#[test]
fn a_call_that_has_waited_releases_what_has_landed_meanwhile() {
    let lib = Library::new();
    lib.edit("config.toml", "state_dir", "parallel_builds = 1\nstate_dir");
    lib.write("gate/closed", "");
    add_project(&lib, "first");
    let _first = lib.start("first", "release first");
    wait_until("it builds", || lib.read("first.err").contains("bump "));
    let mut second = lib.start("second", "--json release tiny");
    wait_until("the second waits", || lib.read("second.err").contains("parallel_builds"));
    assert!(lib.bumps().is_empty());
    let commit = lib.change();
    lib.open_gate();
    assert_eq!(second.wait(), Some(0));
    assert!(lib.read("second.out").contains(&commit));
}
