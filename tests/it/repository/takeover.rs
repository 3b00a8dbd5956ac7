//! Taking over a repository from aptly or reprepro, as its guide describes.

use super::{AptClient, build_deb, write_config};
use debwright_testing::gnupg::{gnupg, sign_with};
use jiff::Timestamp;

use super::server::StaticServer;
use crate::support::{Scratch, wait_until};

/// Publishes `tool_1.deb` in the directory `apt` with a script, and then lets debwright take over
/// with these settings. A client of `suite` must notice nothing but the new version.
fn take_over(script: &str, suite: &str, settings: &str, after: &str) {
    let scratch = Scratch::new();
    for version in ["1", "2"] {
        build_deb(
            &scratch,
            "tool",
            version,
            "Architecture: amd64\nSection: libs\nPriority: optional",
        );
    }
    gnupg(
        &scratch,
        &format!("new old rsa2048 sign never\n{script}\ngpg -a --export $KEY >apt/key.asc"),
    );
    let server = StaticServer::start(&[scratch.path("apt")]);
    let client = AptClient::new(&scratch, "client", &server.url, suite);
    scratch.edit("client/etc/apt/sources.list.d/test.sources", "main", "rocm");
    assert_eq!(client.fetch("tool"), "tool_1_amd64.deb");
    let policy = || client.sh("apt-cache policy | grep 'release o='").ok().stdout;
    let policy_before = policy();

    // The server compares whole seconds.
    let start = Timestamp::now().as_second();
    wait_until("the next second", || Timestamp::now().as_second() > start);
    write_config(&scratch, &format!("component = 'rocm'\n{settings}"));
    sign_with(&scratch, &["old.asc"]);
    scratch.run("repo add tool_2.deb").exits(1).stderr_has("apt.dir");
    scratch.sh("mv apt old");
    scratch.sh(after);

    assert_eq!(client.fetch("tool"), "tool_1_amd64.deb");
    assert_eq!(policy(), policy_before);
    scratch.sh("$DEBWRIGHT repo add tool_2.deb --channel $(ls -F apt/dists | sed -n 's,/$,,p')");
    assert_eq!(client.fetch("tool"), "tool_2_amd64.deb");
    scratch.run("repo verify").ok();
}

#[test]
fn aptly_clients_notice_nothing() {
    take_over(
        "aptly repo create old; aptly repo add old tool_1.deb
         aptly publish repo -batch -gpg-key=$KEY -origin=AMD -distribution=stable \
             -component=rocm old
         cp -r ~/.aptly/public apt",
        "stable",
        "origin = 'AMD'\n[channel.stable]\nlabel = '. stable'",
        "$DEBWRIGHT repo add --channel stable $(find old/pool -name '*.deb')",
    );
}

#[test]
fn reprepro_clients_notice_nothing_even_if_they_use_the_alias_of_a_suite() {
    take_over(
        "mkdir -p apt/conf
         printf '%s\\n' 'Origin: AMD' 'Codename: kite' 'Suite: stable' 'Architectures: amd64' \
             'Components: rocm' \"SignWith: $KEY\" >apt/conf/distributions
         reprepro -b apt includedeb kite tool_1.deb; reprepro -b apt createsymlinks",
        "stable",
        "origin = 'AMD'\n[channel.kite]\nlabel = ''\nsuite = 'stable'",
        "$DEBWRIGHT repo add --channel kite $(find old/pool -name '*.deb')
         ln -s kite apt/dists/stable",
    );
}
