//! A distribution's managed roots under the installed unit.

use super::machine::{Machine, cached_inside};
use crate::support::distributions::small_mirror;

#[test]
fn the_service_creates_and_prunes_build_layers_and_releases_through_slurm() {
    let machine = Machine::with_package();
    machine.sh(&format!("cp -a {} /srv/mirror", cached_inside(&small_mirror())));
    let library = &machine.library;
    let mirror = "/srv/mirror";
    library.set(
        "distribution.debian12",
        &format!("suite = 'bookworm'\nsources = ['deb [trusted=yes] file:{mirror} bookworm main']"),
    );
    library.set("project.tiny", "distributions = ['debian12']");
    library.set("project.tiny.build", "packages = []");
    library.edit(
        "lib/build.sh",
        "tiny.c",
        "tiny.c $([ ! -e /usr/include/numa.h ] || echo -Wl,--no-as-needed -lnuma)",
    );
    library.push("Use libnuma where there is one", "");
    machine.serve_from_state_directory();
    machine.reload();
    machine.sh("debwright root create");
    let release_and_read_depends = || {
        machine.as_user("alice", "debwright release").ok().stderr_has("making the build layer");
        machine.sh("dpkg-deb -f $(ls ~debwright/apt/debian12/pool/main/libt/libtiny1/*.deb \
            | tail -n1) Depends")
    };
    assert!(!release_and_read_depends().contains("libnuma1"));

    library.edit("config.toml", "packages = []", "packages = ['libnuma-dev']");
    machine.start_slurm();
    library.set("executor.cluster", "slurm = []");
    library.set("project.tiny", "executor = 'cluster'");
    machine.reload();
    assert!(release_and_read_depends().contains("libnuma1"));
    assert_eq!(machine.json("show 2")["targets"][0]["node"], "localhost");
    machine.hide_service_user_from_node();
    machine.as_user("alice", "debwright check").exits(1).stdout_has("every node needs the user");
    let roots =
        machine.sh("cd ~debwright/distributions; ls -d */*/*/*-*; find . ! -user debwright");
    assert_eq!(roots.lines().count(), 2, "one base root and one build layer: {roots}");
}
