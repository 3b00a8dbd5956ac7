//! A small C library to release: its remote `lib.git`, a developer's clone `lib/`, and a config
//! for the project `tiny`. The build number starts at 1917, so the first release is `1.0.0+1918-1`.

use std::fs::File;
use std::ops::Deref;
use std::process::Command;

use serde_json::Value;

use super::servers::wait_for_server;
use super::{Background, Scratch, wait_until, with_hints};

pub const HEADER: &str = "#ifndef TINY_BUILD\n# define TINY_BUILD 1917\n#endif // TINY_BUILD\n";

pub const CONFIG: &str = r#"state_dir = "state"

[project.tiny]

[project.tiny.source]
url = "lib.git"
branch = "main"

[project.tiny.version]
file = "versions.hpp"
macro = "TINY_BUILD"
base = "1.0.0"

[project.tiny.build]
run = ["sh build.sh"]

[project.tiny.package]
maintainer = "Tiny Team <tiny@example.com>"
description = """tiny test library
It tells its build number."""
"#;

const BUILD: &str = r#"set -e
cc $CFLAGS $LDFLAGS -I"$DEBWRIGHT_VERSION_DIR" -fPIC -shared -Wl,-soname,libtiny.so.1 -o libtiny.so.1.0 tiny.c
install -D libtiny.so.1.0 "$DESTDIR$LIBDIR/libtiny.so.1.0"
install -D -m644 tiny.h "$DESTDIR$PREFIX/include/tiny.h"
"#;

/// A [`Scratch`] directory that contains the library, its remote and its config.
pub struct Library(Scratch);

impl Deref for Library {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Library {
    pub fn new() -> Self {
        let scratch = Scratch::new();
        scratch.write("config.toml", CONFIG);
        scratch.write("lib/versions.hpp", HEADER);
        scratch.write("lib/tiny.h", "int tiny_build(void);\n");
        scratch.write(
            "lib/tiny.c",
            "#include \"versions.hpp\"\nint tiny_build(void) { return TINY_BUILD; }\n",
        );
        scratch.write("lib/build.sh", BUILD);
        scratch.write(
            "lib/LICENSE",
            "Copyright 2026 Tiny Team\nAnyone may use this for any purpose.\n",
        );
        let library = Self(scratch);
        library.publish_directory("lib");
        library
    }

    /// Commits the files in the directory, and pushes them to a new remote, `<directory>.git`.
    pub fn publish_directory(&self, directory: &str) {
        self.sh(&format!(
            "git init -q --bare -b main {directory}.git; cd {directory}
            git init -q -b main; git add -A; git commit -qm Start
            git remote add origin ../{directory}.git; git push -qu origin main"
        ));
    }

    /// Adds keys to a table of the config, such as `project.tiny.build`. A missing table is added.
    pub fn set(&self, table: &str, keys: &str) {
        let header = format!("[{table}]\n");
        if self.read("config.toml").contains(&header) {
            self.edit("config.toml", &header, &format!("{header}{keys}\n"));
        } else {
            self.append("config.toml", &format!("\n{header}{keys}\n"));
        }
    }

    /// Updates the clone, runs a script there, and pushes all changes in the clone as one commit.
    /// Returns the id of the commit.
    pub fn push(&self, message: &str, script: &str) -> String {
        self.push_in("lib", message, script)
    }

    /// Does the same as [`Self::push`] in another clone.
    pub fn push_in(&self, clone: &str, message: &str, script: &str) -> String {
        let message = shlex::try_quote(message).unwrap();
        self.sh(&format!(
            "cd {clone}; git pull -q --rebase --autostash\n{script}
            git add -A; git commit -q --allow-empty -m {message}; git push -q; git rev-parse HEAD"
        ))
    }

    /// Pushes a change that alters no symbol.
    pub fn change(&self) -> String {
        self.push("Change a comment", "echo '// more' >>tiny.c")
    }

    /// Pushes the files of a build system, and replaces the config's `build.run` with `build.args`.
    pub fn use_build_system(&self, files: &[(&str, &str)], args: &str) {
        for (name, content) in files {
            self.write(&format!("lib/{name}"), content);
        }
        self.push("Describe the build", "");
        self.edit("config.toml", "run = [\"sh build.sh\"]", &format!("args = [{args}]"));
    }

    /// Runs `debwright check`, and returns the named check as `status: detail`, with its hints.
    #[track_caller]
    pub fn check_result(&self, name: &str) -> String {
        let result = self.run("--json check").json();
        let checks = result["checks"].as_array().unwrap();
        let Some(check) = checks.iter().find(|check| check["name"] == name) else {
            panic!("no check {name} in {result:#}");
        };
        assert!(check["status"] != "failed" || result["ok"] == false);
        format!("{}: {}", check["status"].as_str().unwrap(), with_hints(check, "detail"))
    }

    /// Runs git in the remote.
    pub fn git(&self, arguments: &str) -> String {
        self.sh(&format!("git -C lib.git {arguments}"))
    }

    /// Runs `debwright release`, asserts that the outcome is `released`, and returns the report.
    #[track_caller]
    pub fn release(&self, arguments: &str) -> Value {
        let report = self.json(&format!("release {arguments}"));
        assert_eq!(report["outcome"], "released", "{report:#}");
        report
    }

    /// Returns the versions in the remote's bump commits, oldest first.
    pub fn bumps(&self) -> Vec<String> {
        let log =
            self.git("log --reverse --format='%(trailers:key=Debwright-Version,valueonly)' main");
        log.split_whitespace().map(str::to_owned).collect()
    }

    /// Returns the remote's tags, sorted by version.
    pub fn tags(&self) -> Vec<String> {
        self.git("tag --sort=version:refname").lines().map(str::to_owned).collect()
    }

    /// Links a program against the packaged library, and returns the build number that it reports.
    pub fn packaged_build(&self, report: &Value) -> u64 {
        let packages = report["packages"].as_array().unwrap();
        let runtime = packages.iter().find(|package| package["name"] == "libtiny1").unwrap();
        let script = format!(
            r#"rm -rf unpacked; dpkg-deb -x {} unpacked; library=$(find "$PWD/unpacked" -name libtiny.so.1)
            echo 'int tiny_build(void), printf(const char *, ...); int main() {{ printf("%d", tiny_build()); }}' |
                cc -xc - -xnone "$library" -o unpacked/ask; LD_LIBRARY_PATH=${{library%/*}} unpacked/ask"#,
            runtime["path"]
        );
        self.sh(&script).parse().unwrap()
    }

    /// Makes builds log `the build is blocked` and wait there until [`Self::unblock_builds`].
    pub fn block_builds(&self) {
        self.write("sync/blocked", "");
        if !self.read("config.toml").contains("the build is blocked") {
            self.set("project.tiny.build", "read_only = [\"sync\"]");
            let wait = format!(
                "echo the build is blocked; while [ -e {} ]; do sleep 0.05; done",
                self.path("sync/blocked").display()
            );
            self.edit("config.toml", "run = [", &format!("run = ['{wait}', "));
        }
    }

    pub fn unblock_builds(&self) {
        std::fs::remove_file(self.path("sync/blocked")).unwrap();
    }

    /// Waits until the run's log contains `line` at least `times` times.
    pub fn wait_for_log(&self, run: u32, line: &str, times: usize) {
        wait_until(&format!("run {run} logs {line:?}"), || {
            let log = std::fs::read_to_string(self.path(&format!("state/runs/{run}/log")));
            log.is_ok_and(|log| log.lines().filter(|found| *found == line).count() >= times)
        });
    }

    /// Starts a daemon and waits until it is ready. The daemon logs to `daemon.err`.
    pub fn daemon(&self) -> Background {
        let mut daemon = self.start("daemon", "daemon");
        wait_for_server(self, "daemon", || {
            assert!(daemon.0.try_wait().unwrap().is_none(), "{}", self.read("daemon.err"));
            self.read("daemon.err").contains("started with")
        });
        daemon
    }
}

impl Scratch {
    /// Starts the program in the background. Its output goes to `<name>.out` and `<name>.err`.
    pub fn start(&self, name: &str, arguments: &str) -> Background {
        self.start_command(name, &mut self.debwright(arguments))
    }

    /// Does the same as [`Self::start`] for any command.
    pub fn start_command(&self, name: &str, command: &mut Command) -> Background {
        let log = |suffix| File::create(self.path(&format!("{name}.{suffix}"))).unwrap();
        Background::start(command.stdout(log("out")).stderr(log("err")))
    }
}
