//! The command `repo restore`, from a web server and from a directory.

use super::{DISTRIBUTION, add, build_deb, kill_at, published_releases, repository, snapshot};
use crate::support::Scratch;
use crate::support::servers::serve;

/// Returns a directory whose repository has moved to `copy` and whose key has moved to `keys`,
/// together with a snapshot of the repository from before the loss.
fn lost_repository() -> (Scratch, String) {
    let scratch = repository(&format!("keep = 1\n{DISTRIBUTION}"));
    add(&scratch, "tool", "1");
    add(&scratch, "tool", "2+b1");
    let file = build_deb(&scratch, "data", "1", "");
    scratch.run(&format!("repo add --distribution debian12 --channel stable {file}")).ok();
    let before = snapshot(&scratch);
    scratch.sh("mv apt copy; mv state/keys keys; rm -r state; mkdir state");
    (scratch, before)
}

#[test]
fn every_distribution_and_channel_is_restored_even_after_kills() {
    let (scratch, before) = lost_repository();
    let (_server, port) = serve(&scratch, "exec python3 -m http.server -b 127.0.0.1 -d copy $PORT");
    let command = format!("repo restore http://127.0.0.1:{port}/");
    scratch.run(&command).exits(1).stderr_has("there is no signing key");
    scratch.sh("cp -a keys state");
    scratch
        .run(&format!("{command}debian12/"))
        .exits(1)
        .stderr_has("contains only the distribution debian12");

    kill_at(&scratch, &command, "restore-file:3");
    assert_eq!(published_releases(&scratch, "nightly"), [""; 0]);
    kill_at(&scratch, &command, "restore-channel:2");
    assert_eq!(
        scratch.json(&command)["channels"],
        serde_json::json!(["dists/nightly", "debian12/dists/stable"])
    );
    assert_eq!(snapshot(&scratch), before);

    add(&scratch, "tool", "3");
    scratch.run(&command).exits(1).stderr_has("contains another repository");
    assert_eq!(published_releases(&scratch, "nightly"), ["tool 3"]);
}

#[test]
fn a_copy_without_a_channel_list_needs_channel_names_and_its_public_key_is_ignored() {
    let (scratch, _) = lost_repository();
    scratch.sh("cp -a keys state");
    let unrelated = repository("");
    add(&unrelated, "tool", "1");
    scratch.sh(&format!(
        "cp -a copy changed; rm changed/*.txt; cp {} changed",
        unrelated.path("apt/key.asc").display()
    ));

    let command = format!("repo restore file://{}", scratch.path("changed").display());
    scratch.run(&command).ok().stderr_has("name any other with --channel").never_prints("stable");
    scratch.run(&format!("{command} --channel stable")).ok().stdout_has("debian12/dists/stable");
    scratch.sh("cmp apt/key.asc copy/key.asc");
}
