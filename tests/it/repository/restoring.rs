//! `repo restore`, from a web server and from a directory.

use super::{add, deb, kill, offered, repository, snapshot};
use crate::support::Scratch;
use crate::support::servers::serve;

const DISTRIBUTION: &str =
    "[distribution.debian12]\nsuite = 'bookworm'\n[project.a]\ndistributions = ['debian12']";

/// Its repository has moved to `copy`, and its key to `keys`. Also returns the repository's snapshot.
fn lost() -> (Scratch, String) {
    let scratch = repository(&format!("keep = 1\n{DISTRIBUTION}"));
    add(&scratch, "tool", "1");
    add(&scratch, "tool", "2+b1");
    let file = deb(&scratch, "data", "1", "");
    scratch.run(&format!("repo add --distribution debian12 --channel stable {file}")).ok();
    let before = snapshot(&scratch);
    scratch.sh("mv apt copy; mv state/keys keys; rm -r state; mkdir state");
    (scratch, before)
}

#[test]
fn every_distribution_and_channel_comes_back_also_after_kills() {
    let (scratch, before) = lost();
    let (_server, port) = serve(&scratch, "exec python3 -m http.server -b 127.0.0.1 -d copy $PORT");
    let call = format!("repo restore http://127.0.0.1:{port}/");
    scratch.run(&call).exits(1).stderr_has("there is no signing key");
    scratch.sh("cp -a keys state");
    scratch
        .run(&format!("{call}debian12/"))
        .exits(1)
        .stderr_has("contains only the distribution debian12");
    kill(&scratch, &call, "restore-file:3");
    assert_eq!(offered(&scratch, "nightly"), [""; 0]);
    kill(&scratch, &call, "restore-channel:2");
    assert_eq!(
        scratch.json(&call)["channels"],
        serde_json::json!(["dists/nightly", "debian12/dists/stable"])
    );
    assert_eq!(snapshot(&scratch), before);

    add(&scratch, "tool", "3");
    scratch.run(&call).exits(1).stderr_has("contains another repository");
    assert_eq!(offered(&scratch, "nightly"), ["tool 3"]);
}

#[test]
fn a_copy_that_was_changed_gives_no_channel() {
    let (scratch, _) = lost();
    scratch.sh("cp -a keys state");
    let stranger = repository("");
    add(&stranger, "tool", "1");
    let call = format!("repo restore file://{}", scratch.path("changed").display());
    for (change, words) in [
        ("sed -i s/^Label:/Label:x/ dists/nightly/InRelease", "no good signature"),
        (&format!("cp -a {}/. .", stranger.path("apt").display()), "no good signature"),
        (
            "printf x | dd of=$(echo debian12/pool/*/d/data/*) conv=notrunc",
            "does not match its signed hash",
        ),
        ("rm debian12/pool/*/d/data/*", "cannot read pool/main/d/data"),
        ("rm -r *", "contains no repository"),
    ] {
        scratch.sh(&format!("rm -rf changed apt; cp -a copy changed; cd changed; {change}"));
        scratch.run(&call).exits(1).stderr_has(words);
        assert_eq!(scratch.sh("find apt -name InRelease"), "");
    }

    scratch.sh(&format!(
        "cp -a copy/. changed; rm changed/*.txt; cp {} changed",
        stranger.path("apt/key.asc").display()
    ));
    scratch.run(&call).ok().stderr_has("name any other with --channel").never_prints("stable");
    scratch.run(&format!("{call} --channel stable")).ok().stdout_has("debian12/dists/stable");
    scratch.sh("cmp apt/key.asc copy/key.asc");
}
