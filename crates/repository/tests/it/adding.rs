//! Which packages the writer adds, and which it refuses.

use crate::fixture::{TestRepository, assert_fails};
use debwright_testing::apt_client::AptClient;
use debwright_testing::repository::{build_deb, snapshot};

#[test]
fn the_same_bytes_change_nothing_and_other_bytes_are_refused_in_every_channel() {
    let repository = TestRepository::new("");
    repository.add("tool", "1.1");
    let before = snapshot(&repository);
    assert!(!repository.add_files("nightly", &["tool_1.1.deb"]).unwrap()[0].added);

    build_deb(&repository, "tool", "1.1", "Section: other");
    // 1.01 and 1.1 are the same version to dpkg.
    build_deb(&repository, "tool", "1.01", "");
    for (channel, file) in
        [("nightly", "tool_1.1.deb"), ("stable", "tool_1.1.deb"), ("nightly", "tool_1.01.deb")]
    {
        assert_fails(repository.add_files(channel, &[file]), &["with different bytes"]);
    }
    assert_eq!(snapshot(&repository), before);
}

#[test]
fn a_version_must_be_higher_by_debians_ordering() {
    let repository = TestRepository::new("");
    let ascending = ["1.0~rc1", "1.0", "1.0+999", "1.0+1000", "1:1.0"];
    for version in ascending {
        repository.add("tool", version);
    }

    for (version, fields) in [("1.0+1001", ""), ("1:1.0~beta", ""), ("9", "Source: other")] {
        let file = build_deb(&repository, "tool", version, fields);
        assert_fails(repository.add_files("nightly", &[&file]), &["is not higher than", "tool "]);
    }

    let expected = ascending.map(|version| format!("tool {version}"));
    assert_eq!(repository.published_releases("nightly"), expected);
    let fetched = AptClient::on_disk(&repository, "client").fetch("tool=1.0 tool");
    assert_eq!(fetched, "tool_1%3a1.0_all.deb tool_1.0_all.deb");
}

#[test]
fn a_bad_file_is_named_and_no_file_is_added() {
    let repository = TestRepository::new("");
    repository.add("tool", "1");
    let before = snapshot(&repository);
    let good = build_deb(&repository, "tool", "2", "");
    repository.sh(
        "head -c -40 tool_2.deb >cut.deb; echo text >text.deb; : >empty.deb; mkfifo pipe.deb
         cp tool_2.deb rotten.deb
         printf xxxx | dd of=rotten.deb bs=1 seek=$(($(stat -c %s rotten.deb) - 40)) conv=notrunc",
    );

    for (bad, reason) in [
        ("cut.deb", "truncated"),
        ("text.deb", "not an ar archive"),
        ("empty.deb", "empty"),
        ("pipe.deb", "is not a file"),
        ("absent.deb", "No such file"),
        ("rotten.deb", "data.tar.gz is damaged"),
        (&build_deb(&repository, "needy", "1", "Depends: a (>= 1, b"), "apt cannot read"),
        (&build_deb(&repository, "multi", "1", "Multi-Arch: same"), "Multi-Arch"),
        (&build_deb(&repository, "debwright-archive-keyring", "9", ""), "own keyring package"),
    ] {
        assert_fails(repository.add_files("nightly", &[&good, bad]), &[bad, reason]);
    }
    assert_eq!(snapshot(&repository), before);
}
