//! How a failed target affects the other targets, and which targets a retry builds.

use serde_json::Value;

use super::{AMD64_AND_ARM64, TWO_DISTRIBUTIONS, checks, outcomes, text};
use crate::support::Ran;
use crate::support::library::Library;

/// Returns how often run 1 has built the target.
fn build_count(library: &Library, target: &str) -> usize {
    library.run(&format!("logs 1 --target {target}")).ok().stdout.matches("$ sh build.sh").count()
}

#[test]
fn one_failure_publishes_nothing_and_a_retry_builds_only_that_target() {
    let library = Library::for_targets(&TWO_DISTRIBUTIONS);
    library.edit("config.toml", "state_dir", "parallel_builds = 1\nstate_dir");
    library.set("project.tiny.on.debian12", "build.run = ['sh build.sh', 'echo no luck; false']");
    let ran = library.run("--json release").exits(1).stderr_has("logs 1 --target debian12/amd64");
    let run = ran.json();
    assert_eq!(outcomes(&run), ["debian12/amd64 failed", "debian13/amd64 verified"]);
    assert!(text(&run["error"]["message"]).starts_with("debian12/amd64: `echo no luck"), "{run:#}");
    assert_eq!(run["error"]["step"], "build");
    assert_eq!(run["targets"][1]["error"], Value::Null);
    assert!(run["targets"][0]["error"]["log_tail"].to_string().contains("no luck"));
    assert_eq!(library.json("repo list")["releases"], serde_json::json!([]));
    assert!(library.tags().is_empty());

    library.edit("config.toml", ", 'echo no luck; false'", "");
    assert_eq!(library.release("")["run"], 1);
    assert_eq!([build_count(&library, "debian12"), build_count(&library, "debian13")], [2, 1]);
}

#[test]
fn one_run_reports_the_failures_of_all_targets() {
    let library = Library::for_targets(&TWO_DISTRIBUTIONS);
    library.set("project.tiny.on.debian12", "verify.run = ['false']");
    library.set("project.tiny.on.\"debian13/amd64\"", "build.run = ['exit 3']");
    let run = library.run("--json release").exits(1).json();
    let message = text(&run["error"]["message"]);
    assert!(
        message.contains("debian13/amd64: `exit 3`") && message.contains("debian12/amd64: smoke:"),
        "{message}"
    );
    library.run("show 1").ok().stdout_has("failed at verify").stdout_has("failed at build");
}

#[test]
fn the_next_command_finishes_a_publication_that_was_killed_between_distributions() {
    for next_command in ["release", "promote 1918 --to stable"] {
        let library = Library::for_targets(&TWO_DISTRIBUTIONS);
        library.set("project.tiny.verify", "install = false");
        let killed = Ran::of(
            library.debwright("release").env("DEBWRIGHT_KILL_AT", "apt-distribution-written"),
        );
        assert_eq!(killed.code, None, "{killed}");
        library.run("repo list --distribution debian13").ok().stdout_has("no release is published");
        library.run("cancel 1").exits(1).stderr_has("can no longer be cancelled");
        library.run(next_command).ok();
        library
            .run("repo list --distribution debian13 --channel nightly")
            .ok()
            .stdout_has("1.0.0+1918-1");
        assert_eq!([build_count(&library, "debian12"), build_count(&library, "debian13")], [1, 1]);
    }
}

#[test]
fn an_abi_break_in_one_target_is_accepted_once_and_listed_in_every_changelog() {
    let library = Library::for_targets(&TWO_DISTRIBUTIONS);
    library.set("project.tiny.verify", "install = false");
    library.push("Add a function", "echo 'int tiny_more(void) { return 1; }' >>tiny.c");
    library.release("");
    library.push(
        "Hide it from new compilers",
        "sed -i 's/^int tiny_more.*/#if __GNUC__ < 14\\n&\\n#endif/' tiny.c",
    );
    let run = library.run("--json release").exits(1).stderr_has("tiny_more").json();
    assert_eq!(outcomes(&run), ["debian12/amd64 verified", "debian13/amd64 failed"]);
    library.run("release --accept-abi-break").ok();
    assert_eq!(library.run("logs 2 --target debian12").stdout.matches("$ sh build.sh").count(), 1);
    let changelog = library
        .sh("dpkg-deb --fsys-tarfile state/apt/debian12/pool/main/libt/libtiny1/*1919*.deb | \
         tar -xO --wildcards '*/changelog*' | zcat");
    assert!(
        changelog.contains("tiny_more") && changelog.contains("(1.0.0+1918-1~debian12)"),
        "{changelog}"
    );
}

#[test]
fn build_packages_do_not_hide_a_missing_dependency() {
    let library = Library::for_targets(&TWO_DISTRIBUTIONS[..1]);
    // The maintainer script needs a program that only the build layer has.
    library.write("lib/postinst", "#!/bin/sh\nset -e\nmake --version\n");
    library.push("Add a script", "");
    library.set("project.tiny.package", "scripts.postinst = 'postinst'");
    library.run("release").exits(1).stderr_has("make: not found");
    library.set("project.tiny.package", "depends = ['mkae']");
    library
        .run("release")
        .exits(1)
        .stderr_has("cannot meet the packages' Depends")
        .stderr_has("mkae");
    library.edit("config.toml", "mkae", "make");
    let run = library.release("");
    let passed = checks(&run, "debian12/amd64", "passed");
    assert!(passed.contains(&"install") && passed.contains(&"load"), "{run:#}");
}

#[test]
fn a_shared_file_that_differs_between_architectures_is_reported() {
    let library = Library::for_targets(&[("debian12", AMD64_AND_ARM64)]);
    library.set("project.tiny.verify", "install = false");
    library.push(
        "Record the compiler",
        r#"echo 'echo "// $CC" >"$DESTDIR/usr/include/tiny_config.h"' >>build.sh"#,
    );
    library.run("release").exits(1).stderr_has(
        "in libtiny-dev, debian12/amd64 and debian12/arm64 differ in /usr/include/tiny_config.h",
    );
}
