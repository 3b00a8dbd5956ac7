//! The sandbox, roots, and the gates that a release must pass.

mod abi;
mod install;
mod roots;
mod sandbox;
mod without_root;

use std::ops::Deref;

use serde_json::Value;

use crate::support::{PROGRAM, Ran, Scratch, debian};

const CONFIG: &str = r#"state_dir = "state"

[project.demo.source]
url = "remote.git"

[project.demo.version]
file = "version.h"
macro = "BUILD"
base = "1.0.0"

[project.demo.build]
run = ["sh -e build.sh"]

[project.demo.package]
maintainer = "Demo Team <demo@example.com>"
description = "Demo library"
compression = "gzip:1"

[project.demo.verify]
"#;

const BUILD: &str = r#"soname=libdemo.so.1
folder=$DESTDIR$LIBDIR
mkdir -p "$folder" "$DESTDIR$PREFIX/include"
cp demo.h "$DESTDIR$PREFIX/include"
cc -g -shared -fPIC -Wl,-soname,$soname -o "$folder/$soname" demo.c
"#;

const HEADER: &str = "struct point { int x; int y; };
struct handle;
int demo_sum(struct point *point);
int demo_use(struct handle *handle);
";

const SOURCE: &str = r#"#include "demo.h"
struct handle { int count; };
int demo_sum(struct point *point) { return point->x + point->y; }
int demo_use(struct handle *handle) { return handle->count; }
int demo_old(void) { return 1; }
"#;

/// A smoke test that builds and runs a program with the installed header and library.
const CONSUMER: &str = r#"'''echo '#include <demo.h>
int main(void) { struct point p = {1, 2}; return demo_sum(&p) - 3; }' >use.c; cc use.c -ldemo; ./a.out'''"#;

/// A library whose build is a short script, so that a test can bend any part of it.
struct Demo(Scratch);

impl Deref for Demo {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Demo {
    fn new() -> Self {
        let demo = Self(Scratch::new());
        demo.write("config.toml", CONFIG);
        demo.write("src/version.h", "#define BUILD 1\n");
        demo.write("src/LICENSE", "Copyright 2026 Demo Team. Use it as you like.\n");
        demo.write("src/build.sh", BUILD);
        demo.write("src/demo.h", HEADER);
        demo.write("src/demo.c", SOURCE);
        demo.sh("git init -q --bare -b main remote.git; cd src; git init -q -b main
                 git add -A; git commit -qm Start; git push -q ../remote.git main");
        demo
    }

    /// One that is built and tested in a Debian root.
    fn rooted() -> Self {
        let (demo, root) = (Self::new(), debian::bookworm());
        demo.append(
            "config.toml",
            &format!("\n[project.demo.root]\nsuite = \"bookworm\"\npath = {root:?}\n"),
        );
        demo
    }

    /// Adds lines to one of the project's tables.
    fn set(&self, table: &str, lines: &str) {
        let header = format!("[project.demo.{table}]\n");
        self.edit("config.toml", &header, &format!("{header}{lines}\n"));
    }

    fn push(&self) {
        self.sh("git config --global safe.directory '*'; cd src; git add -A
                 git commit -q --allow-empty -m Change
                 git pull -q --rebase ../remote.git main; git push -q ../remote.git main");
    }

    /// Pushes the changes, and returns the report of a release that must succeed.
    #[track_caller]
    fn release(&self) -> Value {
        self.push();
        self.json("release --force")
    }

    /// Pushes the changes, and returns the report of a release that the gates must stop.
    #[track_caller]
    fn stopped(&self) -> Value {
        self.push();
        stopped(self.run("--json release --force"))
    }

    /// Pushes the changes, and tries a release as `nobody`. `mounts` runs first, in a mount
    /// namespace of the call's own.
    fn release_as_nobody(&self, mounts: &str) -> Ran {
        self.push();
        if !self.path("program").exists() {
            std::fs::copy(PROGRAM, self.path("program")).unwrap();
        }
        self.sh(
            "chown -Rh 65534:65534 remote.git; chmod 755 .; install -d -o 65534 -g 65534 state",
        );
        let script = format!(
            "{mounts}\numask 077; exec setpriv --reuid=65534 --regid=65534 --clear-groups ./program --json release --force"
        );
        Ran::of(self.command("unshare").args(["--mount", "sh", "-ec", &script]))
    }
}

#[track_caller]
fn stopped(ran: Ran) -> Value {
    let report = ran.exits(1).json();
    assert_eq!(report["error"]["step"], "verify", "{report:#}");
    report
}

/// The report has this check with this status, and its detail holds each of the words.
#[track_caller]
fn assert_check(report: &Value, name: &str, status: &str, words: &[&str]) {
    let checks = report["checks"].as_array().unwrap();
    let check = checks.iter().find(|check| check["name"] == name);
    let check = check.unwrap_or_else(|| panic!("no check {name} in {report:#}"));
    assert_eq!(check["status"], status, "{name} in {:#}", report["checks"]);
    for word in words {
        assert!(check["detail"].as_str().unwrap().contains(word), "no {word:?} in {check:#}");
        if status == "failed" {
            assert!(report["error"]["message"].as_str().unwrap().contains(word), "{report:#}");
        }
    }
}

#[track_caller]
fn assert_all(report: &Value, status: &str, names: &str) {
    names.split(' ').for_each(|name| assert_check(report, name, status, &[]));
}
