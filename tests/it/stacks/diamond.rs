//! Four libraries on two distributions, through a stack's life, as apt's clients see it.

use std::sync::atomic::{AtomicBool, Ordering};

use super::fixture::*;
use crate::support::distributions::bare_root;
use crate::support::library::Library;
use crate::support::wait_until;

const NAMES: [&str; 2] = ["debian12", "debian13"];
const ALL_RELEASED: &str = "bottom released, left released, right released, top released";

/// A new client of each distribution installs all four with their development files. Returns the
/// build number of the `bottom` that it gets through `left`.
fn install(library: &Library, channel: &str) -> String {
    library.run("repo verify").ok().never_prints("cannot install");
    let said = NAMES.map(|name| {
        let script =
            "apt-get -qq install libtop-dev libbottom-dev >&2; ./say libtop.so.1 top_call >&2
            ./say libleft.so.1 left_call";
        library.in_root(&bare_root(name, "amd64"), &(follow(name, channel) + script)).ok().stdout
    });
    assert_eq!(said[0], said[1]);
    said[0].trim().to_owned()
}

#[test]
fn a_diamond_is_released_guarded_moved_to_a_new_soname_and_promoted() {
    let library = stack(&DIAMOND);
    library.set("apt", "keep = 1");
    for (project, _) in DIAMOND {
        library.release_into(project, &NAMES.map(|name| (name, "'amd64'")));
    }
    export_extra(&library, "bottom");
    use_extra(&library, "top", "bottom");
    library.push_in("top", "Link it", "sed -i 's/ $flags$/& -lbottom/' build.sh");
    assert_eq!(outcomes(&library.json("release --all")), ALL_RELEASED);
    library.json("promote --all --from nightly --to stable");

    // A change at the bottom, with the daemon.
    let daemon = library.daemon();
    change(&library, "bottom");
    library.json("release bottom");
    let runs = || library.json("history -n 50")["runs"].as_array().unwrap().clone();
    for project in ["left", "right", "top"] {
        wait_until(project, || {
            runs().iter().any(|it| {
                it["project"] == project && it["outcome"] == "released" && it["trigger"] == "needs"
            })
        });
    }
    drop(daemon);
    assert_eq!(runs().len(), 12, "{:#?}", runs());
    assert_eq!(
        offers(&library, "--channel nightly --distribution debian13"),
        "bottom 102, left 102, right 102, top 102"
    );

    library.push_in("bottom", "Remove it", "sed -i /bottom_extra/d bottom.c");
    for flag in ["", "--accept-abi-break"] {
        let ran = library.run(&format!("release bottom {flag}")).exits(1);
        ran.stderr_has("top 1.0.0+102-1 fails its `load` check")
            .stderr_has("undefined symbol: bottom_extra")
            .never_prints("left 1.0.0+102-1 fails");
    }

    library.push_in("bottom", "Take a new SONAME", "echo 2 >soname");
    library.push_in("top", "Do without", "sed -i 's/return bottom_extra()/return 1/' top.c");
    for (project, loaded) in [("bottom", "102"), ("left", "104"), ("right", "104"), ("top", "104")]
    {
        library.json(&format!("release {project}"));
        library.run("repo prune --now").ok();
        assert_eq!(install(&library, "nightly"), loaded, "after {project}");
    }
    assert_eq!(
        offers(&library, "--channel nightly --distribution debian12"),
        "bottom 104, left 103, right 103, top 103"
    );

    // Each update must show one whole stack or the other.
    let script = follow("debian12", "stable")
        + "while true; do
            [ ! -e done ] && last= || last=yes
            apt-get -qq update >&2
            apt-get -s install libtop-dev | sed -n 's/^Inst \\(lib[a-z]*-dev\\) (1.0.0+\\([0-9]*\\).*/\\1 \\2/p' | sort | xargs
            touch looping; [ -z \"$last\" ] || break
        done";
    let is_over = AtomicBool::new(false);
    let seen = std::thread::scope(|scope| {
        let client = scope.spawn(|| {
            let ran = library.in_root(&bare_root("debian12", "amd64"), &script);
            is_over.store(true, Ordering::SeqCst);
            ran
        });
        wait_until("the client", || {
            library.path("looping").exists() || is_over.load(Ordering::SeqCst)
        });
        let promoted = library.run("--json promote --all --from nightly --to stable");
        library.write("done", "");
        assert_eq!(outcomes(&promoted.ok().json()), ALL_RELEASED.replace("released", "promoted"));
        client.join().unwrap().ok().stdout
    });
    let mut states = Vec::from_iter(seen.lines());
    states.dedup();
    assert_eq!(
        states,
        [
            "libbottom-dev 101 libleft-dev 101 libright-dev 101 libtop-dev 101",
            "libbottom-dev 104 libleft-dev 103 libright-dev 103 libtop-dev 103"
        ]
    );
    assert_eq!(install(&library, "stable"), "104");
}
