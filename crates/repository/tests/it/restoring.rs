//! Restoring the repository from a copy.

use crate::fixture::{TestRepository, assert_fails, channel};
use debwright_testing::repository::build_deb;

/// Returns a repository that has moved to `copy`. Only the signing key is left of its state.
fn lost_repository() -> TestRepository {
    let repository = TestRepository::new(
        "keep = 1
        [distribution.debian12]
        suite = 'bookworm'
        [project.a]
        distributions = ['debian12']",
    );
    repository.add("tool", "1");
    repository.add("tool", "2+b1");
    let file = repository.path(&build_deb(&repository, "data", "1", ""));
    let distribution = "debian12".parse().unwrap();
    repository.writer().add(Some(&distribution), &channel("stable"), &[file]).unwrap();
    repository.sh("mv apt copy; mv state/keys keys; rm -r state; mkdir state; cp -a keys state");
    repository
}

#[test]
fn no_channel_is_restored_from_an_altered_copy() {
    let repository = lost_repository();
    let unrelated = TestRepository::new("");
    unrelated.add("tool", "1");
    let address = format!("file://{}", repository.path("changed").display()).parse().unwrap();

    for (change, reason) in [
        ("sed -i s/^Label:/Label:x/ dists/nightly/InRelease", "no good signature"),
        (&format!("cp -a {}/. .", unrelated.path("apt").display()), "no good signature"),
        (
            "printf x | dd of=$(echo debian12/pool/*/d/data/*) conv=notrunc",
            "does not match its signed hash",
        ),
        ("rm debian12/pool/*/d/data/*", "cannot read pool/main/d/data"),
        ("rm -r *", "contains no repository"),
    ] {
        repository.sh(&format!("rm -rf changed apt; cp -a copy changed; cd changed; {change}"));
        assert_fails(repository.writer().restore(&address, &[]), &[reason]);
        assert_eq!(repository.sh("find apt -name InRelease"), "");
    }
}
