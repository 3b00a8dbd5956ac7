//! Copies of the repository: those that `after_publish` writes, and those that other tools fetch.

use super::server::Server;
use super::{Client, add, deb, quiet, repository};
use crate::support::Scratch;
use crate::support::library::Library;

const COPY: &str = "after_publish = 'rm -rf mirror; cp -a $DEBWRIGHT_APT_DIR mirror'";

fn mirror_offers_1919(lib: &Library) -> bool {
    lib.read("mirror/dists/nightly/main/binary-amd64/Packages").contains("1.0.0+1919-1")
}

/// Rolls 1919 back, and then restores a backup from before the rollback.
fn restore_a_backup_from_before_a_rollback(lib: &Library) {
    lib.release("");
    lib.release("--force");
    lib.sh("cp -a state backup");
    lib.run("rollback").ok();
    lib.sh("rm -r state; cp -a backup state");
}

#[test]
fn a_restored_backup_is_not_copied_over_a_mirror_that_is_ahead() {
    let lib = Library::quick();
    let server = Server::start(&[lib.path("mirror")]);
    lib.set("apt", &format!("url = '{}'\n{COPY}", server.url));
    restore_a_backup_from_before_a_rollback(&lib);
    lib.run("repo sync")
        .exits(1)
        .stderr_has("it has withdrawn tiny 1.0.0+1919-1")
        .stderr_has("repo restore");
    lib.run("release --force").exits(1).stderr_has("is ahead of the local repository");
    assert_eq!((lib.bumps().len(), mirror_offers_1919(&lib)), (2, false));

    lib.sh("rm -r state/apt");
    lib.run(&format!("repo restore {}", server.url)).ok();
    lib.release("--force");
    assert!(!mirror_offers_1919(&lib));

    // A backup that is up to date needs no step.
    lib.sh("cp -a state moved; rm -r state; mv moved state");
    lib.run("repo sync").ok();
}

#[test]
fn without_a_mirror_to_compare_a_restored_backup_is_copied_only_on_request() {
    let lib = Library::quick();
    lib.set("apt", COPY);
    restore_a_backup_from_before_a_rollback(&lib);
    lib.run("repo sync")
        .exits(1)
        .stderr_has("was restored or moved")
        .stderr_has("repo sign --force");
    assert!(!mirror_offers_1919(&lib));
    lib.run("repo sign --force").ok();
    assert!(mirror_offers_1919(&lib));
    lib.sh("chmod -R g+w state/apt; cp -al state/apt snapshot");
    lib.run("repo sync").ok();
}

/// With a package at the top, and one in a distribution.
fn with_a_distribution() -> Scratch {
    let scratch = repository(
        "[distribution.debian12]\nsuite = 'bookworm'\n[project.a]\ndistributions = ['debian12']\n[project.b]",
    );
    add(&scratch, "tool", "1.0");
    let file = deb(&scratch, "other", "1.0", "Architecture: amd64");
    scratch.run(&format!("repo add {file} --distribution debian12")).ok();
    scratch
}

#[test]
fn aptly_mirrors_the_repository_and_a_distribution() {
    let scratch = with_a_distribution();
    let server = Server::start(&[scratch.path("apt")]);
    scratch.sh("gpg --batch --dearmor <apt/key.asc >trusted.gpg");
    for (name, path) in [("tool", ""), ("other", "debian12")] {
        let packages = scratch.sh(&format!(
            "aptly mirror create -keyring=$PWD/trusted.gpg {name} {}/{path} nightly >&2
            aptly mirror update -keyring=$PWD/trusted.gpg {name} >&2
            aptly mirror show -with-packages {name}",
            server.url
        ));
        assert!(packages.contains(&format!("{name}_1.0_")), "{packages}");
    }
}

#[test]
fn a_client_with_more_architectures_gets_no_notice() {
    let scratch = with_a_distribution();
    let client = Client::on_disk(&scratch, "client");
    for (package, option) in [("tool", ""), ("other", "--distribution debian12")] {
        scratch.sh(&format!(
            "$DEBWRIGHT repo key {option} >client/etc/apt/sources.list.d/test.sources"
        ));
        let options = "-o APT::Architectures=amd64,i386,arm64 -o quiet=0";
        quiet(
            client.sh(&format!("apt-get {options} update; apt-get {options} download {package}")),
        );
    }
}
