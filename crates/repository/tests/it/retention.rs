//! When the files of dropped releases are deleted, and what is remembered of them.

use crate::fixture::{TestRepository, assert_fails};
use debwright_testing::repository::{build_deb, pool_files};

#[test]
fn a_publish_deletes_the_files_whose_grace_period_is_over() {
    let repository = TestRepository::new("keep = 1\ngrace = '1ms'");
    for version in ["1", "2", "3"] {
        repository.add("tool", version);
    }
    assert_eq!(pool_files(&repository), "tool_2_all.deb tool_3_all.deb");
}

#[test]
fn the_name_of_a_deleted_file_cannot_be_reused_for_other_bytes() {
    let repository = TestRepository::new("keep = 1");
    repository.add("tool", "1");
    repository.add("tool", "2");
    repository.writer().prune(true).unwrap();
    assert!(!repository.add_files("nightly", &["tool_1.deb"]).unwrap()[0].added);
    assert_eq!(pool_files(&repository), "tool_2_all.deb");

    let changed = build_deb(&repository, "tool", "1", "Section: other");
    assert_fails(repository.add_files("stable", &[&changed]), &["with different bytes"]);
}
