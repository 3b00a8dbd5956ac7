//! The sandbox, roots, and the gates that a release must pass.
//!
//! These tests need whole releases or a Debian root. What each gate finds on the host is tested in
//! `crates/job/tests/it`.

mod abi;
mod clients;
mod distribution;
mod install;
mod on_host;
mod roots;
mod sandbox;
mod types;

use std::ops::Deref;
use std::path::Path;

use serde_json::Value;

use crate::support::library::Library;
use crate::support::{PROGRAM, Ran, Scratch, debian, with_hints};

const BUILD_SCRIPT: &str = r#"set -e
soname=libtiny.so.1
directory=$DESTDIR$LIBDIR
mkdir -p "$directory" "$DESTDIR$PREFIX/include"
cp tiny.h "$DESTDIR$PREFIX/include"
cc -g -shared -fPIC -Wl,-soname,$soname -o "$directory/$soname" tiny.c
"#;

const HEADER: &str = "struct point { int x; int y; };
struct handle;
int tiny_sum(struct point *point);
int tiny_use(struct handle *handle);
";

const SOURCE: &str = r#"#include "tiny.h"
struct handle { int count; };
int tiny_sum(struct point *point) { return point->x + point->y; }
int tiny_use(struct handle *handle) { return handle->count; }
int tiny_old(void) { return 1; }
"#;

/// A smoke test that builds and runs a program with the installed header and library.
const CONSUMER_TEST: &str = r#"'''echo '#include <tiny.h>
int main(void) { struct point p = {1, 2}; return tiny_sum(&p) - 3; }' >use.c
cc use.c -ltiny; ./a.out'''"#;

/// A [`Library`] with a small public interface, and a build script that tests can edit.
struct Tiny(Library);

impl Deref for Tiny {
    type Target = Library;

    fn deref(&self) -> &Library {
        &self.0
    }
}

impl Tiny {
    fn new() -> Self {
        let tiny = Self(Library::new());
        tiny.write("lib/build.sh", BUILD_SCRIPT);
        tiny.write("lib/tiny.h", HEADER);
        tiny.write("lib/tiny.c", SOURCE);
        tiny.set("package", "compression = \"gzip:1\"");
        tiny.push();
        tiny
    }

    /// Creates a library that is built and tested in a Debian 12 root.
    fn in_bookworm_root() -> Self {
        Self::in_prebuilt_root("bookworm", &debian::bookworm())
    }

    fn in_prebuilt_root(suite: &str, root: &Path) -> Self {
        let tiny = Self::new();
        tiny.set("root", &format!("suite = {suite:?}\npath = {root:?}"));
        tiny
    }

    /// Makes the build install a file. The shell expands `path` and `text`.
    fn ship(&self, path: &str, text: &str) {
        let line = format!("install -D -m644 /dev/stdin \"$DESTDIR{path}\" <<END\n{text}\nEND\n");
        self.append("lib/build.sh", &line);
    }

    /// Runs `dpkg-deb` on one of a report's packages. `{}` in `arguments` stands for its path.
    #[track_caller]
    fn dpkg_deb(&self, report: &Value, name: &str, arguments: &str) -> String {
        let packages = report["packages"].as_array().unwrap();
        let package = packages.iter().find(|package| package["name"] == name);
        let package = package.unwrap_or_else(|| panic!("no {name} in {packages:#?}"));
        self.sh(&format!("dpkg-deb {}", arguments.replace("{}", &package["path"].to_string())))
    }

    /// Adds lines to one of the project's tables.
    fn set(&self, table: &str, lines: &str) {
        self.0.set(&format!("project.tiny.{table}"), lines);
    }

    fn push(&self) {
        self.0.push("Change", "");
    }

    /// Pushes the changes, and returns the report of a release that must succeed.
    #[track_caller]
    fn release(&self) -> Value {
        self.push();
        self.0.release("--force")
    }

    /// Pushes the changes, and returns the report of a release that the gates must stop.
    #[track_caller]
    fn rejected_release(&self) -> Value {
        self.push();
        assert_rejected(self.run("--json release --force"))
    }

    /// Pushes the changes, and tries a release as `nobody`. The script `mounts` runs first, in a
    /// private mount namespace.
    fn release_as_nobody(&self, mounts: &str) -> Ran {
        self.push();
        if !self.path("program").exists() {
            std::fs::copy(PROGRAM, self.path("program")).unwrap();
        }
        self.sh("git config --global safe.directory '*'
            chown -Rh 65534:65534 lib.git; chmod 755 .; install -d -o 65534 -g 65534 state");
        let script = format!(
            "{mounts}
            umask 077
            exec setpriv --reuid=65534 --regid=65534 --clear-groups \
                ./program --json release --force"
        );
        Ran::of(self.command("unshare").args(["--mount", "sh", "-ec", &script]))
    }
}

/// Asserts that the command has failed at the verify step, and returns its report.
#[track_caller]
fn assert_rejected(ran: Ran) -> Value {
    let report = ran.exits(1).json();
    assert_eq!(report["error"]["step"], "verify", "{report:#}");
    report
}

/// Asserts that a check has this status, and that its detail or hints contain each fragment. If the
/// check has failed, the report's error must contain the fragments too.
#[track_caller]
fn assert_check(report: &Value, name: &str, status: &str, fragments: &[&str]) {
    let checks = report["checks"].as_array().unwrap();
    let check = checks.iter().find(|check| check["name"] == name);
    let check = check.unwrap_or_else(|| panic!("no check {name} in {report:#}"));
    assert_eq!(check["status"], status, "{name} in {:#}", report["checks"]);
    for fragment in fragments {
        assert!(with_hints(check, "detail").contains(fragment), "no {fragment:?} in {check:#}");
        if status == "failed" {
            assert!(with_hints(&report["error"], "message").contains(fragment), "{report:#}");
        }
    }
}

/// Asserts that each of the checks has this status.
#[track_caller]
fn assert_all(report: &Value, status: &str, names: &[&str]) {
    for name in names {
        assert_check(report, name, status, &[]);
    }
}
