//! `recheck`, and the daemon's watch over the distribution.

use debwright_testing::kernel_module;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::library::Library;
use crate::support::wait_until;

/// A project that shares the package lists, and is rechecked first.
const OTHER_PROJECT: &str = r#"
[project.data]
distributions = ["debian12"]
source.url = "lib.git"
version.base = "1.0.0"
commit.land = "local"
build.run = ["install -D -m644 LICENSE $DESTDIR/usr/share/data/table"]
package = { maintainer = "Tiny Team <tiny@example.com>", description = "tables" }
"#;

/// Puts a package into the source `extra`. `files` is a script that runs in the package's tree.
fn publish_extra(library: &Library, name: &str, version: u32, depends: &str, files: &str) {
    library.sh(&format!(
        r#"rm -rf tree; mkdir -p extra tree/DEBIAN; (cd tree; :; {files})
        printf '%s\n' 'Package: {name}' 'Version: {version}' 'Architecture: amd64' \
            'Description: x' 'Maintainer: A <a@example.com>' 'Depends: {depends}' >tree/DEBIAN/control
        dpkg-deb -b tree extra; cd extra; dpkg-scanpackages . >Packages 2>/dev/null
        touch -d '+{version} minutes' Packages"#
    ));
}

fn broken_events(library: &Library) -> Vec<Value> {
    let journal = rusqlite::Connection::open(library.path("state/journal.sqlite")).unwrap();
    let mut query =
        journal.prepare("SELECT body FROM events WHERE type = 'release.broken'").unwrap();
    let bodies = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
    bodies.map(|body| body.unwrap().parse().unwrap()).collect()
}

#[test]
fn a_new_kernel_that_breaks_a_module_is_reported_once() {
    let library = Library::new();
    kernel_module::add(&library, "lib");
    // Only the module is released, because a library would add scenarios to every test.
    library.push("Add the module", "sed -i '/^cc\\|^install/d' build.sh");
    publish_extra(&library, "example-headers", 1, "linux-headers-cloud-amd64", "");
    let source = format!("'deb [trusted=yes] file:{} ./'", library.path("extra").display());
    library.add_own_distribution("'amd64'", &source);
    library.set("project.tiny.verify", "kernels = ['example-headers']");
    library.append("config.toml", "\n[[webhook]]\nurl = 'http://127.0.0.1:1/'\n");
    library.append("config.toml", OTHER_PROJECT);
    library.release("data");
    let report = library.release("tiny");
    let checks = report["checks"].as_array().unwrap();
    let modules = checks.iter().find(|check| check["name"] == "modules").unwrap();
    assert!(modules["detail"].to_string().contains("-cloud-amd64"), "{modules:#}");
    library.run("promote 1918 --project tiny --to stable").ok();

    publish_extra(&library, "unrelated", 2, "make", "");
    let daemon = library.daemon();
    let has_new_lists =
        || library.try_sh("grep -rq unrelated state/distributions/*/*/amd64/apt/lists/*extra*");
    wait_until("the lists are refreshed", || has_new_lists().code == Some(0));

    let kernel =
        "mkdir -p usr/src/next lib/modules/99.0; ln -s /usr/src/next lib/modules/99.0/build
        printf 'all modules:\n\t@echo error: the interface is gone; exit 1\n' \
            >usr/src/next/Makefile";
    publish_extra(&library, "example-headers", 3, "make", kernel);
    daemon.signal(Signal::SIGHUP);
    let log = || library.read("daemon.err");
    wait_until("the release is tested", || log().contains("testing tiny"));
    wait_until("the release is broken", || log().contains("no longer works"));
    assert_eq!(log().matches("testing tiny").count(), 1, "{}", log());
    library.run("status").stdout_has("has failed its last recheck (modules)");

    let [event] = &broken_events(&library)[..] else { panic!("{}", log()) };
    assert_eq!(event["data"]["channels"], serde_json::json!(["nightly", "stable"]));
    let changed = event["data"]["changed_packages"].as_array().unwrap();
    let headers = changed.iter().find(|package| package["name"] == "example-headers").unwrap();
    assert_eq!([&headers["old"], &headers["new"]], ["1", "3"]);
}

#[test]
fn the_command_tests_each_channel_and_reports_a_failure_once() {
    let library = Library::new();
    library.run("recheck").exits(2).stderr_has("no release to test");
    library.write("device/present", "");
    let test = format!(
        "read_only = ['device']\nrun = ['test -e {}']",
        library.path("device/present").display()
    );
    library.set("project.tiny.verify", &test);
    library.append("config.toml", "\n[[webhook]]\nurl = 'http://127.0.0.1:1/'\n");
    library.release("");
    library.run("promote 1918 --to stable").ok();
    library.release("--force");
    let result = library.json("recheck");
    assert_eq!((&result["ok"], result["releases"].as_array().unwrap().len()), (&true.into(), 2));

    library.sh("rm device/present");
    for _ in 0..2 {
        let ran = library.run("recheck tiny --channel stable").exits(1);
        ran.stdout_has("tiny 1.0.0+1918-1 in stable is broken").never_prints("1919");
    }
    assert_eq!(broken_events(&library).len(), 1);
    library.run("status").stdout_has("tiny 1.0.0+1918-1 has failed its last recheck (smoke)");
    library.run("promote 1918 --to beta").ok().stderr_has("has failed its last recheck");

    library.write("device/present", "");
    library.run("recheck").ok();
    library.run("status").never_prints("last recheck");
}
