//! Building against the packages of other projects, on the host and in roots.

use super::fixture::*;
use crate::support::debian::builder;
use crate::support::distributions::base_root;

#[test]
fn a_project_is_built_against_its_dependency_and_rebuilt_when_that_changes() {
    let library = stack(&PAIR);
    library.run("release app").exits(1).stderr_has("app needs bottom, which has no release");
    assert_eq!(library.sh("git -C app.git rev-list --count main"), "1", "no bump is pushed");
    library.run("check").ok().stdout_has("which has no release");
    assert_eq!(outcomes(&library.json("release --all --dry-run")), "bottom planned, app planned");

    library.json("release bottom");
    let first = library.json("release app");
    assert_eq!(
        first["needs"],
        serde_json::json!([{"project": "bottom", "version": "1.0.0+101-1"}])
    );
    assert!(
        package_field(&library, &first, "libapp1", "Depends").contains("libbottom1 (>= 1.0.0+101)")
    );
    assert!(package_field(&library, &first, "libapp-dev", "Depends").contains("libbottom-dev"));
    assert_eq!(library.json("release app")["outcome"], "unchanged");

    push_comment(&library, "bottom");
    let bottom = library.json("release bottom");
    assert!(bottom["checks"].to_string().contains("app 1.0.0+101-1 passes load"), "{bottom:#}");
    library.run("status").ok().stdout_has("to be built against bottom 1.0.0+102-1");
    assert_eq!(library.json(&format!("reproduce {}", first["run"]))["identical"], true);
    let second = library.json("release app");
    assert_eq!(second["needs"][0]["version"], "1.0.0+102-1");
    // The minimum version comes from the symbols file, not from the current release.
    assert!(
        package_field(&library, &second, "libapp1", "Depends")
            .contains("libbottom1 (>= 1.0.0+101)")
    );
    library.sh("rm -r state/journal.sqlite*");
    assert_eq!(outcomes(&library.json("release --all")), "bottom unchanged, app unchanged");
}

#[test]
fn after_a_dependency_fails_its_last_good_release_is_used_with_a_warning() {
    let library = stack(&PAIR);
    library.json("release --all");
    library.push_in("bottom", "Break it", "echo broken >>bottom.c");
    push_comment(&library, "app");
    let result = library.run("--json release --all").exits(1).json();
    assert_eq!(outcomes(&result), "bottom failed, app released");
    let warning =
        "bottom has failed (run 3), so this is built against its last good release, 1.0.0+101-1";
    assert!(result["runs"][1]["warnings"].to_string().contains(warning), "{result:#}");
}

#[test]
fn a_dependants_smoke_test_stops_a_release_unless_it_already_failed_before() {
    let library = stack(&PAIR);
    let program = "echo 'int app_call(void); int main(void) { return app_call() < 0; }' >t.c; \
         cc t.c -lapp; ./a.out";
    library.set("project.app.verify", &format!("run = [{program:?}]"));
    library.json("release --all");
    library.push_in("bottom", "Go wrong", "sed -i 's/return BUILD/return -BUILD/' bottom.c");
    library.run("release bottom").exits(1).stderr_has("app 1.0.0+101-1 fails its `smoke` check");
    assert_eq!(published_releases(&library, ""), "app 101, bottom 101");

    library.edit("config.toml", "; ./a.out", "; false");
    library.run("release bottom").ok().stderr_has("the check also fails without the change");
}

#[test]
fn a_dependency_under_another_prefix_is_found_and_its_headers_add_a_depends() {
    let library = stack(&PAIR);
    library.set("project.bottom.package", "prefix = '/opt/bottom'");
    // `app` has no pkg-config file that mentions `bottom`.
    let script =
        "sed -i \"s/'Requires.private: bottom'//; s/^flags=.*/flags=-lbottom/\" build.sh; \
         echo '#include <bottom.h>' >>app.h
        sed -i '/pkgconfig/d; /^printf/d' build.sh";
    library.push_in("app", "Link by name", script);
    let app = &library.json("release --all")["runs"][1];
    assert!(package_field(&library, app, "libapp-dev", "Depends").contains("libbottom-dev"));
    assert!(package_field(&library, app, "libapp1", "Depends").contains("libbottom1"));
}

#[test]
fn without_a_sandbox_the_dependencies_are_on_the_search_paths() {
    let library = stack(&PAIR);
    for (project, _) in PAIR {
        library.set(&format!("project.{project}.build"), "sandbox = false");
    }
    let ran = library.run("--json release --all");
    assert_eq!(
        outcomes(&ran.ok().stderr_has("only on the build's search paths").json()),
        "bottom released, app released"
    );
}

#[test]
fn a_prebuilt_root_gets_new_dependencies_without_being_recreated() {
    let library = stack(&PAIR);
    for project in ["app", "bottom"] {
        let keys = format!("suite = 'bookworm'\npath = '{}'", builder("bookworm").display());
        library.set(&format!("project.{project}.root"), &keys);
    }
    library.json("release --all");
    export_extra(&library, "bottom");
    use_extra(&library, "app", "bottom");
    let result = library.json("release --all");
    let depends = package_field(&library, &result["runs"][1], "libapp1", "Depends");
    assert!(depends.contains("libbottom1 (>= 1.0.0+102)"));
    assert!(result["runs"][0]["checks"].to_string().contains("passes install, load"), "{result:#}");
    assert_eq!(result["runs"][1]["warnings"], serde_json::json!([]));
}

/// The build layer lacks libnuma-dev. It comes with the dependency's packages, as for a client.
#[test]
fn a_cross_build_gets_its_direct_and_indirect_dependencies() {
    let library = stack(&PAIR);
    for project in ["app", "bottom"] {
        library.add_distributions(project, &[("debian12", "'amd64', 'arm64'")]);
    }
    library.set("project.bottom.package", "packages.libbottom-dev.depends = ['libnuma-dev']");
    let script = "echo '#include <numa.h>\n\
         int app_nodes(void) { return numa_max_node(); }' >>app.c; \
         sed -i 's/ $flags$/& -lnuma/' build.sh";
    library.push_in("app", "Count nodes", script);
    let result = library.json("release --all");
    assert_eq!(result["runs"][1]["warnings"], serde_json::json!([]));
    let arm64 = &result["runs"][1]["targets"][1];
    let depends = package_field(&library, arm64, "libapp1", "Depends");
    assert!(depends.contains("libbottom1 (>= ") && depends.contains("libnuma1"), "{depends}");
    let script = use_channel("debian12", "nightly")
        + "apt-get -qq install libbottom1 >&2; ./say libbottom.so.1 bottom_call";
    assert_eq!(library.in_root(&base_root("debian12", "amd64"), &script).ok().stdout, "101\n");

    library.push_in("bottom", "Rename", "sed -i s/bottom_call/bottom_other/ bottom.c");
    let ran = library.run("release bottom --accept-abi-break").exits(1);
    ran.stderr_has(
        "debian12/arm64: with bottom 1.0.0+102-1, app 1.0.0+101-1 fails its `load` check",
    )
    .stderr_has("bottom_call");
}
