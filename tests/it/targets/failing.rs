//! What a failing target does to the others, and what a retry builds.

use super::{BOTH, TWO, checks, outcomes, text};
use crate::support::Ran;
use crate::support::library::Library;

fn builds(library: &Library, target: &str) -> usize {
    library.run(&format!("logs 1 --target {target}")).ok().stdout.matches("$ sh build.sh").count()
}

#[test]
fn one_failure_publishes_nothing_and_a_retry_builds_only_that_target() {
    let library = Library::for_targets(&TWO);
    library.edit("config.toml", "state_dir", "parallel_builds = 1\nstate_dir");
    library.set("project.tiny.on.debian12", "build.run = ['sh build.sh', 'echo no luck; false']");
    let ran = library.run("--json release").exits(1).stderr_has("logs 1 --target debian12/amd64");
    let run = ran.json();
    assert_eq!(outcomes(&run), ["debian12/amd64 failed", "debian13/amd64 verified"]);
    assert!(text(&run["error"]["message"]).starts_with("debian12/amd64: `echo no luck"), "{run:#}");
    assert_eq!((&run["error"]["step"], &run["targets"][1]["error"]), (&"build".into(), &().into()));
    assert!(run["targets"][0]["error"]["log_tail"].to_string().contains("no luck"));
    assert_eq!(library.json("repo list")["releases"], serde_json::json!([]));
    assert!(library.tags().is_empty());

    library.edit("config.toml", ", 'echo no luck; false'", "");
    assert_eq!(library.release("")["run"], 1);
    assert_eq!([builds(&library, "debian12"), builds(&library, "debian13")], [2, 1]);
}

#[test]
fn one_run_shows_the_faults_of_all_targets() {
    let library = Library::for_targets(&TWO);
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
fn a_kill_between_two_distributions_is_caught_up_by_any_next_call() {
    for next in ["release", "promote 1918 --to stable"] {
        let library = Library::for_targets(&TWO);
        library.set("project.tiny.verify", "install = false");
        let killed = Ran::of(
            library.debwright("release").env("DEBWRIGHT_KILL_AT", "apt-distribution-written"),
        );
        assert_eq!(killed.code, None, "{killed}");
        library.run("repo list --distribution debian13").ok().stdout_has("no release is published");
        library.run("cancel 1").exits(1).stderr_has("can no longer be cancelled");
        library.run(next).ok();
        library
            .run("repo list --distribution debian13 --channel nightly")
            .ok()
            .stdout_has("1.0.0+1918-1");
        assert_eq!([builds(&library, "debian12"), builds(&library, "debian13")], [1, 1]);
    }
}

#[test]
fn a_break_that_one_target_has_is_accepted_once_and_told_in_all() {
    let library = Library::for_targets(&TWO);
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
    let changelog = library.sh(
        "dpkg-deb --fsys-tarfile state/apt/debian12/pool/main/libt/libtiny1/*1919*.deb | tar -xO --wildcards '*/changelog*' | zcat",
    );
    assert!(
        changelog.contains("tiny_more") && changelog.contains("(1.0.0+1918-1~debian12)"),
        "{changelog}"
    );
}

#[test]
fn the_build_packages_hide_no_missing_dependency() {
    let library = Library::for_targets(&TWO[..1]);
    // Its script needs a program that only the layer has.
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
    assert!(checks(&library.release(""), "debian12/amd64", "passed").contains("install load"));
}

#[test]
fn a_shared_file_that_differs_between_architectures_is_named() {
    let library = Library::for_targets(&[("debian12", BOTH)]);
    library.set("project.tiny.verify", "install = false");
    library.push(
        "Record the compiler",
        r#"echo 'echo "// $CC" >"$DESTDIR/usr/include/tiny_config.h"' >>build.sh"#,
    );
    library.run("release").exits(1).stderr_has(
        "in libtiny-dev, debian12/amd64 and debian12/arm64 differ in /usr/include/tiny_config.h",
    );
}
