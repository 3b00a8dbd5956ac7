//! `release --final` and `version.prerelease`.

use itertools::Itertools;
use serde_json::Value;

use super::version_of;
use crate::stacks::fixture::{PAIR, outcomes, package_field, stack, text};
use crate::support::Ran;
use crate::support::library::Library;

fn with_prereleases() -> Library {
    let library = Library::quick();
    library.set("project.tiny.version", "prerelease = true");
    library
}

fn summaries(library: &Library, report: &Value) -> Vec<String> {
    let shown = library.json(&format!("show {}", report["run"]));
    let changes = shown["notes"]["changes"].as_array().unwrap().iter();
    changes.map(|change| text(&change["summary"]).to_owned()).sorted().collect()
}

#[test]
fn nightlies_sort_below_the_final_release_and_then_above_it() {
    let library = with_prereleases();
    assert_eq!(version_of(&library.release("")), "1.0.0~1918-1");
    let planned = library.json("release --final --dry-run");
    assert_eq!(planned["version"], "1.0.0-1");

    let report = library.release("--final");
    assert_eq!(report["version"], "1.0.0-1");
    assert_eq!(library.packaged_build(&report), 1919);
    assert_eq!(library.json("release")["outcome"], "unchanged");
    library.change();
    assert_eq!(version_of(&library.release("")), "1.0.0+1920-1");
    assert_eq!(library.tags(), ["tiny/1.0.0+1918", "tiny/1.0.0+1919", "tiny/1.0.0+1920"]);

    // A final release can be named like any other.
    for name in ["1.0.0", "1919", "1.0.0-1", "1.0.0+1919"] {
        assert_eq!(library.json(&format!("promote {name} --to stable"))["version"], "1.0.0-1");
        library.run(&format!("diff 1918 {name}")).ok().stdout_has("to 1.0.0-1");
    }
    library.edit("config.toml", "base = \"1.0.0\"", "base = \"1.1.0\"");
    assert_eq!(version_of(&library.release("--force")), "1.1.0~1921-1");
}

#[test]
fn a_final_version_that_would_not_rise_is_refused_before_the_bump() {
    let library = Library::quick();
    library.release("");
    library
        .run("release --final")
        .exits(1)
        .stderr_has("1.0.0+1918-1 has already been released")
        .stderr_has("version.prerelease");

    library.edit("config.toml", "base = \"1.0.0\"", "base = \"1.1.0\"");
    assert_eq!(version_of(&library.release("--final")), "1.1.0-1");
    library.run("rollback").ok();
    library.run("release --final").exits(1).stderr_has("1.1.0-1 has already been released");
    // The tags are enough to know that.
    library.sh("rm -r state");
    library.run("release --final").exits(1).stderr_has("1.1.0-1 has already been released");
    assert_eq!(library.bumps().len(), 2);
}

#[test]
fn prerelease_refuses_a_base_with_a_suffix() {
    let library = with_prereleases();
    library.edit("config.toml", "base = \"1.0.0\"", "base = \"1.0.0-rc1\"");
    library.run("release").exits(2).stderr_has("prerelease");
}

#[test]
fn the_notes_of_a_final_release_cover_everything_since_the_last_one() {
    let library = with_prereleases();
    library.release("--final");
    library.edit("config.toml", "base = \"1.0.0\"", "base = \"1.1.0\"");
    for message in ["Add a queue", "Add a pool"] {
        library.push(message, "echo '// more' >>tiny.c");
        assert_eq!(summaries(&library, &library.release("")), [message]);
    }
    let report = library.release("--final");
    assert_eq!(summaries(&library, &report), ["Add a pool", "Add a queue"]);

    // Each change still has one first release.
    let found = library.json("find queue");
    assert_eq!(found["matches"].as_array().unwrap().len(), 1);
    assert_eq!(found["matches"][0]["release"]["version"], "1.1.0~1919-1");
    assert_eq!(
        library.json("diff 1918 1921")["gained"]["changes"].as_array().map(Vec::len),
        Some(2)
    );
}

#[test]
fn a_killed_final_release_is_finished_as_a_final_release() {
    for point in ["after-plan", "after-bump", "apt-committed", "before-tag"] {
        let library = with_prereleases();
        let killed = Ran::of(library.debwright("release --final").env("DEBWRIGHT_KILL_AT", point));
        assert_eq!(killed.code, None, "{point}");
        assert_eq!(version_of(&library.release("--final")), "1.0.0-1", "{point}");
        assert_eq!(library.bumps(), ["1.0.0-1"], "{point}");
    }
}

#[test]
fn a_failed_final_release_leaves_its_version_free() {
    let library = with_prereleases();
    library.push("Break it", "echo '#error' >broken.h; sed -i '1i #include \"broken.h\"' tiny.c");
    library.run("release --final").exits(1);
    library.push("Fix it", ": >broken.h");
    let report = library.release("--final");
    assert_eq!(report["version"], "1.0.0-1");
    assert_eq!(library.packaged_build(&report), 1919);
}

#[test]
fn a_stack_depends_on_prereleases_and_final_releases_alike() {
    let library = stack(&PAIR);
    for name in ["app", "bottom"] {
        library.set(&format!("project.{name}.version"), "prerelease = true");
    }
    let first = library.json("release --all");
    assert!(
        package_field(&library, &first["runs"][1], "libapp1", "Depends")
            .contains("libbottom1 (>= 1.0.0~101")
    );

    let finals = library.json("release --all --final");
    assert_eq!(outcomes(&finals), "bottom released, app released");
    assert_eq!(finals["runs"][1]["version"], "1.0.0-1");
    assert_eq!(finals["runs"][1]["needs"][0]["version"], "1.0.0-1");
    library.run("promote 1.0.0 --project app --to stable --with-needs").ok();
    assert_eq!(library.versions_in("stable"), ["1.0.0-1", "1.0.0-1"]);
    assert_eq!(outcomes(&library.json("release --all --final")), "bottom unchanged, app unchanged");
}
