//! A stack under the installed unit.

use super::machine::Machine;
use crate::stacks::fixture::{add_library, outcomes};
use crate::support::wait_until;

#[test]
fn the_service_builds_against_dependencies_rebuilds_dependants_and_checks_promotions() {
    let machine = Machine::with_package();
    let library = &machine.library;
    machine.serve_from_state_directory();
    for (name, dependencies) in [("bottom", &[][..]), ("app", &["bottom"])] {
        add_library(library, name, dependencies);
        library.push_in(
            name,
            "Do without pkg-config",
            "sed -i '/^mkdir/,$d; s/pkg-config.*)/echo -lbottom)/' build.sh",
        );
        machine.sh(&format!(
            "cp -r /mnt/{name}.git ~debwright; chown -R debwright: ~debwright/{name}.git"
        ));
        library.edit(
            "config.toml",
            &format!("'{name}.git'"),
            &format!("'/var/lib/debwright/{name}.git'"),
        );
    }
    machine.reload();
    let first = machine.as_user("alice", "debwright --json release --all").ok();
    let first = first.never_prints("search paths").json();
    assert_eq!(outcomes(&first), "bottom released, tiny released, app released");

    machine.as_user("alice", "debwright release bottom --force").ok().stderr_has("testing app");
    wait_until("app is rebuilt", || {
        let last = &machine.json("history app")["runs"][0];
        last["trigger"] == "needs" && last["outcome"] == "released"
    });
    machine
        .as_user("alice", "debwright promote 102 --project app --to stable")
        .exits(1)
        .stderr_has("libbottom1");
    machine.as_user("alice", "debwright promote 102 --project app --to stable --with-needs").ok();
}
