//! Managed roots: a build layer is recreated when the config changes and when it gets old.

use super::AMD64;
use crate::support::distributions::{base_root, mirror, table};
use crate::support::library::Library;

const DIRECTORY: &str = "state/distributions/debian12/bookworm/amd64";

fn without_base_root() -> Library {
    let library = Library::new();
    library.append("config.toml", &table("debian12", AMD64));
    library.set("project.tiny", "distributions = ['debian12']");
    library.set("project.tiny.verify", "install = false");
    library
}

fn with_base_root() -> Library {
    let library = without_base_root();
    library.sh(&format!(
        "mkdir -p {DIRECTORY}; cp -a {} {DIRECTORY}",
        base_root("debian12", "amd64").display()
    ));
    library
}

#[test]
fn without_a_base_root_nothing_is_pushed() {
    let library = without_base_root();
    library.run("release").exits(1).stderr_has(
        "no base root of bookworm for amd64 yet\nhelp: run `debwright root create tiny`",
    );
    assert!(library.check_result("build").contains("debwright root create tiny"));
    library.run("root create --distribution debian11").exits(2).stderr_has("available: debian12");
    assert!(library.bumps().is_empty());
}

#[test]
fn planning_fails_permanently_for_a_misspelt_package_and_transiently_for_a_dead_mirror() {
    let library = with_base_root();
    library.set("project.tiny.build", "packages = ['libnuma-dve']");
    let error = &library.run("--json release").exits(1).stderr_has("libnuma-dve").json()["error"];
    assert_eq!(error["step"], "plan");
    assert_eq!(error["transient"], false);

    let closed_address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    library.edit("config.toml", &mirror(), &format!("http://{closed_address}/debian"));
    let error = &library.run("--json release").exits(1).stderr_has("package lists").json()["error"];
    assert_eq!(error["step"], "plan");
    assert_eq!(error["transient"], true);
    assert!(library.bumps().is_empty());
}

#[test]
fn an_environment_variable_that_is_not_utf8_does_not_disturb_downloads() {
    let library = with_base_root();
    library.set("project.tiny.build", "packages = ['libnuma-dev']");
    library
        .try_sh("LATIN1=$(printf 'caf\\351') $DEBWRIGHT -c config.toml release")
        .ok()
        .stderr_has("making the build layer of debian12/amd64");
}

#[test]
fn a_build_layer_is_recreated_when_it_is_a_week_old() {
    let library = with_base_root();
    library.set("project.tiny.build", "packages = ['libnuma-dev']");
    library.run("release").ok().stderr_has("making the build layer of debian12/amd64");
    library.run("logs 1 --target debian12").stdout_has("with libnuma-dev 2.");
    // Sets the timestamp in the name of the layer, and returns the new name.
    let set_age = |days: u32| {
        library.sh(&format!(
            "cd {DIRECTORY}; old=$(echo layer-*); \
             new=${{old%-*}}-$(date +%s -d '{days} days ago'); mv $old $new; echo $new"
        ))
    };
    let layers = || library.sh(&format!("cd {DIRECTORY}; ls -d layer-*"));
    let young = set_age(6);
    library.run("release --force").ok();
    assert_eq!(layers(), young);
    let old = set_age(8);
    let unused_layer = "state/distributions/debian11/bullseye/amd64/layer-abc-1700000000";
    library.write(&format!("{unused_layer}/file"), "");
    library.run("release --force").ok();
    assert!(!library.path(unused_layer).exists());
    assert!(layers() != old && layers().lines().count() == 1, "{}", layers());
}

#[test]
fn sources_without_a_base_system_give_no_root() {
    let library = without_base_root();
    library.write("empty/Packages", "");
    let source = format!("[trusted=yes] file:{} ./", library.path("empty").display());
    library.edit("config.toml", &format!("{} bookworm main", mirror()), &source);
    library.run("root create").exits(1).stderr_has("the sources contain no base system");
}
