//! The life cycle of four libraries on two distributions, as the clients of apt see it.

use std::sync::atomic::{AtomicBool, Ordering};

use itertools::Itertools;

use super::fixture::*;
use crate::support::distributions::base_root;
use crate::support::library::Library;
use crate::support::wait_until;

const DISTRIBUTIONS: [&str; 2] = ["debian12", "debian13"];
const ALL_RELEASED: &str = "bottom released, left released, right released, top released";

/// Installs all four libraries with their development files on a new client of each distribution.
/// Returns the build number of the `bottom` that `left` loads.
fn install(library: &Library, channel: &str) -> String {
    library.run("repo verify").ok().never_prints("cannot install");
    let outputs = DISTRIBUTIONS.map(|name| {
        let script =
            "apt-get -qq install libtop-dev libbottom-dev >&2; ./say libtop.so.1 top_call >&2
            ./say libleft.so.1 left_call";
        library
            .in_root(&base_root(name, "amd64"), &(use_channel(name, channel) + script))
            .ok()
            .stdout
    });
    assert_eq!(outputs[0], outputs[1]);
    outputs[0].trim().to_owned()
}

#[test]
fn a_diamond_stays_installable_through_rebuilds_a_new_soname_and_a_promotion() {
    let library = stack(&DIAMOND);
    library.set("apt", "keep = 1");
    for (project, _) in DIAMOND {
        library.add_distributions(project, &DISTRIBUTIONS.map(|name| (name, "'amd64'")));
    }
    export_extra(&library, "bottom");
    use_extra(&library, "top", "bottom");
    library.push_in("top", "Link it", "sed -i 's/ $flags$/& -lbottom/' build.sh");
    assert_eq!(outcomes(&library.json("release --all")), ALL_RELEASED);
    library.json("promote --all --from nightly --to stable");

    // After a change to `bottom`, the daemon rebuilds each dependant once.
    let daemon = library.daemon();
    push_comment(&library, "bottom");
    library.json("release bottom");
    let runs = || library.json("history -n 50")["runs"].as_array().unwrap().clone();
    for project in ["left", "right", "top"] {
        wait_until(project, || {
            runs().iter().any(|run| {
                run["project"] == project
                    && run["outcome"] == "released"
                    && run["trigger"] == "needs"
            })
        });
    }
    drop(daemon);
    assert_eq!(runs().len(), 12, "{:#?}", runs());
    assert_eq!(
        published_releases(&library, "--channel nightly --distribution debian13"),
        "bottom 102, left 102, right 102, top 102"
    );

    // A symbol that `top` uses cannot be removed, even as an accepted ABI break.
    library.push_in("bottom", "Remove it", "sed -i /bottom_extra/d bottom.c");
    for flag in ["", "--accept-abi-break"] {
        let ran = library.run(&format!("release bottom {flag}")).exits(1);
        ran.stderr_has("top 1.0.0+102-1 fails its `load` check")
            .stderr_has("undefined symbol: bottom_extra")
            .never_prints("left 1.0.0+102-1 fails");
    }

    // The stack stays installable while its projects move to the new SONAME one by one.
    library.push_in("bottom", "Take a new SONAME", "echo 2 >soname");
    library.push_in("top", "Do without", "sed -i 's/return bottom_extra()/return 1/' top.c");
    for (project, loaded) in [("bottom", "102"), ("left", "104"), ("right", "104"), ("top", "104")]
    {
        library.json(&format!("release {project}"));
        library.run("repo prune --now").ok();
        assert_eq!(install(&library, "nightly"), loaded, "after {project}");
    }
    assert_eq!(
        published_releases(&library, "--channel nightly --distribution debian12"),
        "bottom 104, left 103, right 103, top 103"
    );

    // During the promotion, each `apt-get update` must see the whole old or the whole new stack.
    let script = use_channel("debian12", "stable")
        + "while true; do
            [ ! -e done ] && last= || last=yes
            apt-get -qq update >&2
            apt-get -s install libtop-dev | \
            sed -n 's/^Inst \\(lib[a-z]*-dev\\) (1.0.0+\\([0-9]*\\).*/\\1 \\2/p' | sort | xargs
            touch looping; [ -z \"$last\" ] || break
        done";
    let has_client_ended = AtomicBool::new(false);
    let seen = std::thread::scope(|scope| {
        let client = scope.spawn(|| {
            let ran = library.in_root(&base_root("debian12", "amd64"), &script);
            has_client_ended.store(true, Ordering::SeqCst);
            ran
        });
        wait_until("the client", || {
            library.path("looping").exists() || has_client_ended.load(Ordering::SeqCst)
        });
        let promoted = library.run("--json promote --all --from nightly --to stable");
        library.write("done", "");
        assert_eq!(outcomes(&promoted.ok().json()), ALL_RELEASED.replace("released", "promoted"));
        client.join().unwrap().ok().stdout
    });
    let states = seen.lines().dedup().collect_vec();
    assert_eq!(
        states,
        [
            "libbottom-dev 101 libleft-dev 101 libright-dev 101 libtop-dev 101",
            "libbottom-dev 104 libleft-dev 103 libright-dev 103 libtop-dev 103"
        ]
    );
    assert_eq!(install(&library, "stable"), "104");
}
