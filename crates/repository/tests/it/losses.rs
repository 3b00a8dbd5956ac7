//! The writer never silently replaces a lost or altered part of the repository.

use debwright_repository::{Repositories, SyncMode};

use crate::fixture::{TestRepository, assert_any_contains, assert_fails, channel};
use debwright_testing::repository::{build_deb, snapshot};

/// Returns a repository with `tool 1` in two channels. `tool_2.deb` is built but not added, and
/// the next `after_publish` creates the file `synced`.
fn with_two_channels() -> TestRepository {
    let repository = TestRepository::new("after_publish = 'touch synced'");
    repository.add("tool", "1");
    let publications = Repositories::new(repository.settings()).publications().unwrap();
    repository.writer().publish(&channel("stable"), &publications).unwrap();
    repository.sync(SyncMode::Incremental).unwrap();
    build_deb(&repository, "tool", "2", "");
    repository.sh("rm synced");
    repository
}

#[test]
fn a_vanished_channel_stops_changes_to_the_others() {
    let repository = with_two_channels();
    repository.sh("rm apt/dists/stable/InRelease");
    let result = repository.add_files("nightly", &["tool_2.deb"]);
    assert_fails(result, &["the channel stable has vanished"]);

    repository.sh("rm -r apt/dists/stable");
    repository.writer().sign(true).unwrap();
    repository.sync(SyncMode::Incremental).unwrap();
    assert_eq!(repository.published_releases("nightly"), ["tool 1"]);
}

#[test]
fn a_lost_pool_file_stops_the_sync_until_it_is_added_again_or_given_up() {
    let repository = with_two_channels();
    repository.sh("rm -r apt/pool");
    assert_fails(repository.sync(SyncMode::Full), &["is missing"]);
    assert!(!repository.path("synced").exists());
    repository.add_files("nightly", &["tool_1.deb"]).unwrap();
    repository.sync(SyncMode::Incremental).unwrap();
    repository.assert_intact();

    repository.add_files("nightly", &["tool_2.deb"]).unwrap();
    repository.sh("rm apt/pool/main/t/tool/tool_1_all.deb");
    let losses = repository.writer().sign(true).unwrap();
    assert_any_contains(&losses, "tool_1_all.deb is missing");
    repository.sync(SyncMode::Incremental).unwrap();
    assert_eq!(repository.published_releases("nightly"), ["tool 2"]);
    repository.assert_intact();
}

#[test]
fn damaged_indexes_are_rebuilt_from_the_pool_and_never_signed() {
    let repository = with_two_channels();
    repository.sh(
        "sed -i s/sample/forged/ apt/dists/nightly/main/*/{Packages,by-hash/*/*}; rm apt/key.asc",
    );
    repository.add_files("nightly", &["tool_2.deb"]).unwrap();
    repository.sync(SyncMode::Incremental).unwrap();
    repository.try_sh("grep forged apt/dists/nightly/main/*/Packages").exits(1);
    assert_eq!(repository.assert_intact().packages, 3);
}

#[test]
fn a_changed_inrelease_catalog_or_name_is_refused_and_left_as_it_is() {
    for (damage, reason) in [
        (
            "sed -i 's/^Label: .*/Label: x/' apt/dists/stable/InRelease",
            "changed after it was signed",
        ),
        (
            "echo junk >apt/dists/stable/InRelease",
            "InRelease is damaged or was not written by debwright",
        ),
        ("echo >>apt/dists/stable/catalog.json", "catalog.json is missing or damaged"),
        ("sed -i /catalog.json/d apt/dists/stable/InRelease", "debwright did not write"),
        ("echo \"name = 'other'\" >>config.toml", "know the repository as \"debwright\""),
    ] {
        let repository = with_two_channels();
        repository.sh(damage);
        let before = snapshot(&repository);
        assert_fails(repository.add_files("nightly", &["tool_2.deb"]), &[reason]);
        assert_fails(repository.writer().prune(true), &[reason]);
        assert_eq!(snapshot(&repository), before);
    }
}
