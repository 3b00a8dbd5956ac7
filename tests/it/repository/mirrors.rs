//! Mirrors of the repository, written by `after_publish` or fetched by other tools.

use super::server::StaticServer;
use super::{AptClient, DISTRIBUTION, add, assert_apt_is_quiet, build_deb, repository};
use crate::support::Scratch;
use crate::support::library::Library;

const COPY_TO_MIRROR: &str = "after_publish = 'rm -rf mirror; cp -a $DEBWRIGHT_APT_DIR mirror'";

fn mirror_lists_1919(library: &Library) -> bool {
    library.read("mirror/dists/nightly/main/binary-amd64/Packages").contains("1.0.0+1919-1")
}

/// Rolls 1919 back, and then restores a backup from before the rollback.
fn restore_a_backup_from_before_a_rollback(library: &Library) {
    library.release("");
    library.release("--force");
    library.sh("cp -a state backup");
    library.run("rollback").ok();
    library.sh("rm -r state; cp -a backup state");
}

#[test]
fn a_restored_backup_is_not_copied_over_a_mirror_that_is_ahead() {
    let library = Library::quick();
    let server = StaticServer::start(&[library.path("mirror")]);
    library.set("apt", &format!("url = '{}'\n{COPY_TO_MIRROR}", server.url));
    restore_a_backup_from_before_a_rollback(&library);
    library
        .run("repo sync")
        .exits(1)
        .stderr_has("it has withdrawn tiny 1.0.0+1919-1")
        .stderr_has("repo restore");
    library.run("release --force").exits(1).stderr_has("is ahead of the local repository");
    assert_eq!(library.bumps().len(), 2);
    assert!(!mirror_lists_1919(&library));

    library.sh("rm -r state/apt");
    library.run(&format!("repo restore {}", server.url)).ok();
    library.release("--force");
    assert!(!mirror_lists_1919(&library));

    // A backup that is up to date can be synced at once.
    library.sh("cp -a state moved; rm -r state; mv moved state");
    library.run("repo sync").ok();
}

#[test]
fn without_a_mirror_url_to_compare_with_a_restored_backup_is_copied_only_by_force() {
    let library = Library::quick();
    library.set("apt", COPY_TO_MIRROR);
    restore_a_backup_from_before_a_rollback(&library);
    library
        .run("repo sync")
        .exits(1)
        .stderr_has("was restored or moved")
        .stderr_has("repo sign --force");
    assert!(!mirror_lists_1919(&library));
    library.run("repo sign --force").ok();
    assert!(mirror_lists_1919(&library));

    // New permissions and hard links must not be mistaken for a restore.
    library.sh("chmod -R g+w state/apt; cp -al state/apt snapshot");
    library.run("repo sync").ok();
}

/// Returns a repository with `tool` at the top level and `other` in the distribution `debian12`.
fn with_a_distribution() -> Scratch {
    let scratch = repository(&format!("{DISTRIBUTION}\n[project.b]"));
    add(&scratch, "tool", "1.0");
    let file = build_deb(&scratch, "other", "1.0", "Architecture: amd64");
    scratch.run(&format!("repo add {file} --distribution debian12")).ok();
    scratch
}

#[test]
fn aptly_mirrors_the_repository_and_a_distribution() {
    let scratch = with_a_distribution();
    let server = StaticServer::start(&[scratch.path("apt")]);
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
    let client = AptClient::on_disk(&scratch, "client");
    for (package, option) in [("tool", ""), ("other", "--distribution debian12")] {
        scratch.sh(&format!(
            "$DEBWRIGHT repo key {option} >client/etc/apt/sources.list.d/test.sources"
        ));
        let options = "-o APT::Architectures=amd64,i386,arm64 -o quiet=0";
        assert_apt_is_quiet(
            client.sh(&format!("apt-get {options} update; apt-get {options} download {package}")),
        );
    }
}
