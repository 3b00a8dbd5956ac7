//! More projects than the daemon can work on at once.

use std::net::TcpListener;

use crate::support::library::Library;
use crate::support::wait_until;

/// Adds a project with a remote of its own, whose build can be blocked and compiles nothing.
fn add_project(library: &Library, name: &str) {
    library.sh(&format!("git clone -q --bare --template= lib.git {name}.git"));
    let closed = library.path("sync/blocked").display().to_string();
    library.append(
        "config.toml",
        &format!(
            r#"[project.{name}]
            source = {{ url = "{name}.git", branch = "main" }}
            version = {{ file = "versions.hpp", macro = "TINY_BUILD", base = "1.0.0" }}
            build.read_only = ["sync"]
            build.run = ['while [ -e {closed} ]; do sleep 0.05; done; install -D -m644 tiny.h $DESTDIR/usr/share/{name}/file']
            package = {{ name = "{name}", split = false, auto_depends = false, compression = "gzip", maintainer = "Team <team@example.com>", description = "data" }}
            verify.install = false
            "#
        )
        .replace("            ", ""),
    );
}

#[test]
fn eighty_projects_queue_without_open_files_or_bumps_and_are_all_released() {
    let library = Library::new();
    library.write("sync/blocked", "");
    let names: Vec<_> = (0..80).map(|number| format!("data{number}")).collect();
    for name in &names {
        add_project(&library, name);
    }
    library.release("tiny");
    library.miss_three_days(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let mut shell = library.command("sh");
    let daemon = library
        .start_command("daemon", shell.args(["-c", "ulimit -n 1024; exec $DEBWRIGHT daemon"]));
    let logged = |text| library.read("daemon.err").matches(text).count();
    wait_until("all but two projects wait", || {
        logged("(parallel_builds)") >= 78 && logged("bump done") == 2
    });

    let open_files = std::fs::read_dir(format!("/proc/{}/fd", daemon.0.id())).unwrap().count();
    assert!(open_files < 60, "{open_files} files are open");
    let count_bumps =
        "for remote in data*.git; do git -C $remote log --oneline main; done | grep -c Raise";
    assert_eq!(library.sh(count_bumps), "2");
    // A release with nothing to build does not wait for a build slot.
    assert_eq!(library.json("release tiny")["outcome"], "unchanged");

    library.unblock_builds();
    for released in [40, 80] {
        wait_until("the queue advances", || logged("tag done") + logged("ERROR") >= released);
    }
    assert_eq!((logged("tag done"), logged("ERROR")), (80, 0), "{}", library.read("daemon.err"));
    assert_eq!(library.sh(count_bumps), "80");
}

#[test]
fn remotes_that_never_respond_do_not_delay_other_builds() {
    let library = Library::new();
    let silent_server = TcpListener::bind("127.0.0.1:0").unwrap();
    let names = ["first", "second", "third"];
    library.write("sync/open", "");
    for name in names {
        add_project(&library, name);
        let url = format!(
            "timeout = \"1h\", url = \"git://{}/lib.git\"",
            silent_server.local_addr().unwrap()
        );
        library.edit("config.toml", &format!("url = \"{name}.git\""), &url);
    }
    library.miss_three_days(&names);
    let _daemon = library.daemon();
    let _connections = names.map(|_| silent_server.accept().unwrap());
    let mut release = library.start("release", "release tiny");
    assert_eq!(release.wait(), Some(0));
}

#[test]
fn a_queued_command_releases_the_commits_that_were_pushed_while_it_waited() {
    let library = Library::new();
    library.edit("config.toml", "state_dir", "parallel_builds = 1\nstate_dir");
    library.write("sync/blocked", "");
    add_project(&library, "first");
    let _first = library.start("first", "release first");
    wait_until("the first project builds", || library.read("first.err").contains("bump "));
    let mut second = library.start("second", "--json release tiny");
    wait_until("the second command waits", || {
        library.read("second.err").contains("parallel_builds")
    });
    assert!(library.bumps().is_empty());
    let commit = library.change();
    library.unblock_builds();
    assert_eq!(second.wait(), Some(0));
    assert!(library.read("second.out").contains(&commit));
}
