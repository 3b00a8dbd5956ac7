//! Promotion, rollback and retention in a stack.

use super::fixture::*;
use crate::support::Ran;
use crate::support::debian::bookworm;
use crate::support::library::Library;

/// Releases both projects twice. The second `app` uses a function that is new in the second
/// `bottom`.
fn pair_released_twice() -> Library {
    let library = stack(&PAIR);
    library.json("release --all");
    export_extra(&library, "bottom");
    use_extra(&library, "app", "bottom");
    library.json("release --all");
    library
}

fn run_killed_at(library: &Library, point: &str, arguments: &str) {
    let ran = Ran::of(library.debwright(arguments).env("DEBWRIGHT_KILL_AT", point));
    assert!(ran.stdout.is_empty() && !ran.stderr.contains("error"), "{ran}");
}

#[test]
fn a_refused_promotion_names_the_missing_dependency_and_a_command_that_works() {
    let library = pair_released_twice();
    let refusal = library
        .run("promote 101 --project app --to stable")
        .exits(1)
        .stderr_has("Depends: libbottom1");
    let result = library.json(&advised_command(&refusal.stderr, "promote"));
    assert_eq!(outcomes(&result), "bottom promoted, app promoted");
    assert_eq!(result["project"], "app");
    assert_eq!(published_releases(&library, "--channel stable"), "app 101, bottom 101");

    library
        .run("promote 102 --project app --to stable")
        .exits(1)
        .stderr_has("libbottom1 (>= 1.0.0+102)");
    library.run("promote 102 --project bottom --to stable").ok();
    let result = library.json("promote --all --from nightly --to stable");
    assert_eq!(outcomes(&result), "bottom unchanged, app promoted");
    library.run("promote --all --from nightly --to nightly").exits(2);
    library.run("promote --all --from beta --to stable").exits(1).stderr_has("has no releases");
}

#[test]
fn a_promotion_uses_the_next_release_of_a_dependency_that_retention_has_removed() {
    let library = stack(&PAIR);
    library.set("apt", "keep = 1");
    library.json("release --all");
    library.json("release bottom --force");
    library
        .run("promote 101 --project app --to stable --with-needs")
        .ok()
        .stderr_has("testing app");
    assert_eq!(published_releases(&library, "--channel stable"), "app 101, bottom 102");
}

#[test]
fn a_promotion_may_not_remove_a_symbol_that_an_older_dependant_uses() {
    let library = pair_released_twice();
    library.json("promote --all --from nightly --to stable");
    library.push_in("app", "Do without", "sed -i 's/return bottom_extra()/return 1/' app.c");
    library.json("release app");
    library.push_in("bottom", "Remove it", "sed -i /bottom_extra/d bottom.c");
    library.json("release --all --accept-abi-break");

    let refusal =
        library.run("promote 103 --project bottom --to stable --accept-abi-break").exits(1);
    let refusal =
        refusal.stderr_has("app 1.0.0+102-1 fails its `load` check").stderr_has("bottom_extra");
    library.json(&advised_command(&refusal.stderr, "promote"));

    // A rollback to the release of `app` that used the symbol would break as well.
    let refusal =
        library.run("rollback --project app --channel stable").exits(1).stderr_has("bottom_extra");
    library.json(&advised_command(&refusal.stderr, "rollback"));
    assert_eq!(published_releases(&library, "--channel stable"), "app 104, bottom 102, bottom 103");
}

#[test]
fn one_failed_gate_cancels_the_promotion_of_all_projects() {
    let library = stack(&PAIR);
    export_extra(&library, "app");
    library.json("release --all");
    library.json("promote --all --from nightly --to stable");
    push_comment(&library, "bottom");
    library.push_in("app", "Remove it", "sed -i /app_extra/d app.c");
    library.set("project.app.verify", "abi = 'off'");
    library.json("release --all");
    library.edit("config.toml", "abi = 'off'", "");
    let result = library.run("--json promote --all --from nightly --to stable").exits(1).json();
    assert_eq!(outcomes(&result), "bottom cancelled, app failed");
    assert_eq!(published_releases(&library, "--channel stable"), "app 101, bottom 101");
    let result = library.json("promote --all --from nightly --to stable --accept-abi-break");
    assert_eq!(outcomes(&result), "bottom promoted, app promoted");
}

#[test]
fn a_promotion_whose_sync_has_failed_does_not_block_other_promotions() {
    let library = stack(&DIAMOND[1..]);
    library.json("release --all");
    library.set("apt", "after_publish = 'test -e up'");
    library.run("promote 101 --project bottom --to stable").exits(1);
    library.write("up", "");
    let result = library.json("promote --all --from nightly --to stable");
    assert_eq!(outcomes(&result), "bottom promoted, left promoted, right promoted");
}

#[test]
fn a_rollback_includes_its_dependants_or_is_refused() {
    let library = pair_released_twice();
    push_comment(&library, "app");
    library.json("release app");
    let refusal = library
        .run("rollback --project bottom")
        .exits(1)
        .stderr_has("libapp1 : Depends: libbottom1 (>= 1.0.0+102)");
    assert_eq!(library.json("status")["projects"][1]["paused"], serde_json::Value::Null);
    library.sh("cp -a state/apt before");

    let result = library.json(&advised_command(&refusal.stderr, "rollback"));
    assert_eq!(outcomes(&result), "app rolled_back, app rolled_back, bottom rolled_back");
    assert_eq!(published_releases(&library, ""), "app 101, bottom 101");
    let script = format!(
        "{}apt-get -qq install libapp-dev >&2\n{}{} -qq >&2; ./say libapp.so.1 app_call",
        use_channel("../../before", "nightly"),
        use_channel("", "nightly"),
        text(&result["downgrade_command"])
    );
    assert_eq!(library.in_root(&bookworm(), &script).ok().stdout, "101\n");
}

#[test]
fn a_killed_promotion_or_rollback_of_several_projects_is_atomic() {
    let library = pair_released_twice();
    run_killed_at(&library, "before-publish", "promote --all --from nightly --to stable");
    library.json("release bottom");
    library.run("repo list --channel stable").exits(1);
    run_killed_at(&library, "promote-published", "promote --all --from nightly --to stable");
    assert_eq!(published_releases(&library, "--channel stable"), "app 102, bottom 102");

    // A command on one project finishes the rollback of both.
    run_killed_at(&library, "rollback-paused", "rollback --project bottom --with-dependants");
    library.run("release bottom").ok();
    assert_eq!(published_releases(&library, "--channel nightly"), "app 101, bottom 101");
    library.run("rollback 102 --project bottom --with-dependants").ok();
    assert!(!library.json("history").to_string().contains("\"resumable\":true"));
}

#[test]
fn a_command_on_one_project_finishes_a_killed_promotion_for_all_projects_and_distributions() {
    let library = stack(&PAIR);
    for project in ["app", "bottom"] {
        library.add_distributions(project, &[("debian12", "'amd64'"), ("debian13", "'amd64'")]);
        library.set(&format!("project.{project}.verify"), "install = false");
    }
    library.json("release --all");
    run_killed_at(&library, "apt-distribution-written", "promote --all --from nightly --to stable");
    let stable =
        |name| published_releases(&library, &format!("--channel stable --distribution {name}"));
    assert_eq!([stable("debian12"), stable("debian13")], ["app 101, bottom 101", ""]);
    library.json("release app");
    assert_eq!(stable("debian13"), "app 101, bottom 101");
}

#[test]
fn an_old_soname_stays_installable_beside_its_newer_siblings() {
    let library = stack(&PAIR);
    library.set("apt", "keep = 1");
    let add_helper_library = "echo 'int help(void) { return 0; }' >help.c; echo 'int help(void); \
         int bottom_help(void) { return help(); }' >>bottom.c
        sed -i '2i cc -shared -fPIC -Wl,-soname,libbottomhelp.so.1 -o libbottomhelp.so.1 \
        help.c; install -D libbottomhelp.so.1 $DESTDIR$LIBDIR/libbottomhelp.so.1' build.sh
        sed -i 's/ $flags$/& libbottomhelp.so.1/' build.sh";
    library.push_in("bottom", "Add a second library", add_helper_library);
    library.json("release --all");
    library.push_in("bottom", "Take a new SONAME", "echo 2 >soname");
    library.json("release bottom");
    assert_eq!(published_releases(&library, ""), "app 101, bottom 101, bottom 102");
    library.json("promote --all --from nightly --to stable");
    let script = use_channel("", "stable")
        + "apt-get -qq install libapp1 libbottom-dev >&2; ./say libapp.so.1 app_call";
    assert_eq!(library.in_root(&bookworm(), &script).ok().stdout, "101\n");
    library.run("rollback 101 --project bottom").exits(1).stderr_has("libbottom1");

    library.json("release app");
    library.run("repo prune").ok();
    assert_eq!(published_releases(&library, "--channel nightly"), "app 102, bottom 102");
}

#[test]
fn package_relations_are_checked_even_without_the_needs_key() {
    let library = pair_released_twice();
    library.edit("config.toml", "needs = [\"bottom\"]", "");
    library.run("promote 102 --project app --to stable").exits(1).stderr_has("libbottom1");
    library.run("rollback --project bottom").exits(1).stderr_has("libbottom1 (>= 1.0.0+102)");
    library.run("repo verify").ok().never_prints("cannot install");
}

#[test]
fn only_the_uninstallable_packages_among_many_are_reported() {
    let library = stack(&[]);
    library.sh("for n in $(seq 9); do
            mkdir -p p$n/DEBIAN; [ $n = 4 ] && least=2 || least=1
            printf '%s\\n' \"Package: p$n\" 'Version: 1' 'Architecture: all' 'Maintainer: T \
            <t@example.com>' 'Description: p' \\
                \"Depends: libc6, p9 (>= $least)\" >p$n/DEBIAN/control
            dpkg-deb -b p$n >&2
        done");
    let add = |pattern| format!("repo add {}", library.sh(&format!("echo {pattern}")));
    let refusal = library.run(&add("p?.deb")).exits(1).stderr_has("p4 : Depends: p9 (>= 2)");
    assert_eq!(refusal.stderr.matches("cannot install").count(), 1, "{refusal}");

    // A name that the repository has never had may come from the client's other sources.
    library.run(&add("p4.deb")).ok();
    library.run(&add("p[!4].deb")).ok();
    let warnings = library.json("repo verify")["warnings"].clone();
    assert_eq!(warnings.as_array().unwrap().len(), 1, "{warnings}");
    assert!(text(&warnings[0]).contains("p4 : Depends: p9 (>= 2)"), "{warnings}");
}

#[test]
fn a_dependency_can_come_from_repo_add() {
    let library = stack(&PAIR);
    library.json("build bottom --out one");
    library.push_in(
        "bottom",
        "Rename",
        "sed -i s/bottom_call/bottom_other/ bottom.c; sed -i s/100/200/ versions.hpp",
    );
    library.json("build bottom --out two");
    library.edit("config.toml", &project_tables("bottom", "bottom", &[]), "[project.bottom]\n");
    library
        .run("release app")
        .exits(1)
        .stderr_has("run `debwright repo add` to publish its packages");
    let add = |directory| format!("repo add {}", library.sh(&format!("echo {directory}/*.deb")));
    library.run(&add("one")).ok();
    assert_eq!(outcomes(&library.json("release --all")), "app released");
    library.run(&add("two")).exits(1).stderr_has("nothing is added").stderr_has("bottom_call");
}
