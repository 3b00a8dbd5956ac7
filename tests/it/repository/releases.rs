//! Publishing as a step of real releases.

use super::channels::queued_events;
use super::clients::ROOT_PRELUDE;
use super::*;
use crate::support::library::Library;
use crate::support::{debian, wait_until};
use debwright_testing::gnupg::{gnupg, sign_with};

/// Returns a library with these `[apt]` settings. The install gate is off, because it has its own
/// tests.
fn library(settings: &str) -> Library {
    let library = Library::new();
    library.set("project.tiny.verify", "install = false");
    library.set("apt", &format!("dir = 'apt'\n{settings}"));
    library
}

#[test]
fn releases_are_installed_promoted_and_rolled_back_and_the_next_version_is_higher() {
    let library = library("");
    library.release("");
    library.sh("cp -a apt stage-1");
    library.change();
    library.release("");
    library.run("promote 1919 --to stable").ok();
    library.sh(r#"cp -a apt stage-2; $DEBWRIGHT repo key | sed "s|$PWD|/srv|" >debwright.sources"#);
    for root in [debian::bookworm(), debian::trixie()] {
        let script = format!(
            "{ROOT_PRELUDE} cp debwright.sources /etc/apt/sources.list.d/
            serve 1; apt-get install libtiny-dev; serve 2; apt-get upgrade
            dpkg-query -W libtiny1; ldconfig -p | grep libtiny.so.1"
        );
        assert_apt_is_quiet(library.in_root(&root, &script)).stdout_has("\t1.0.0+1919-1\n");
    }

    library.run("rollback").ok().stdout_has("libtiny1=1.0.0+1918-1");
    library.run("history").ok().stdout_has("promoted").stdout_has("rolled");
    library.run("status").ok().stdout_has("paused").stdout_has("stable");
    assert_eq!(library.json("release")["outcome"], "unchanged");
    assert_eq!(published_releases(&library, "nightly"), ["tiny 1.0.0+1918-1"]);

    library.sh("rm state/journal.sqlite*");
    library.change();
    library.release("");
    assert_eq!(published_releases(&library, "nightly"), ["tiny 1.0.0+1918-1", "tiny 1.0.0+1920-1"]);
    assert_eq!(published_releases(&library, "stable"), ["tiny 1.0.0+1919-1"]);
    library.run("repo verify").ok();
}

#[test]
fn a_problem_that_would_fail_the_publish_stops_a_release_before_the_bump() {
    let library = library("");
    gnupg(
        &library,
        "new expired ed25519 sign 9d $(ago 10)
        new sha1 rsa2048 sign never --cert-digest-algo SHA1",
    );
    add(&library, "other", "1");
    let higher = build_deb(&library, "libtiny1", "2.0", "");
    let use_key = |name| {
        format!("echo \"signing_keys = [{{ key = {{ file = '{name}.asc' }} }}]\" >>config.toml")
    };
    library.sh("mkdir saved; cp -a apt state config.toml saved");
    for (damage, reason) in [
        (use_key("expired"), "expired on"),
        (use_key("sha1"), "self-signature uses SHA-1"),
        ("rm -r state/keys".to_owned(), "apt.asc is missing"),
        ("rm -r apt".to_owned(), "has vanished"),
        ("rm apt/pool/main/o/other/*".to_owned(), "is missing"),
        ("mount -o bind,ro apt apt".to_owned(), "Read-only file system"),
        (format!("$DEBWRIGHT repo add {higher}"), "is not higher than libtiny1 2.0"),
    ] {
        library.sh("rm -rf apt state; cp -a saved/. .");
        let script = format!(
            "{damage}
            ! $DEBWRIGHT release --dry-run >/dev/null 2>&1 || exit 9
            $DEBWRIGHT release"
        );
        library.write("script", script);
        library.try_sh("unshare -m sh -e script").exits(1).stderr_has(reason);
        assert_eq!(library.bumps(), [""; 0], "{reason}");
    }
}

#[test]
fn a_release_whose_after_publish_failed_is_finished_by_the_next_command() {
    let library = library("after_publish = 'cat online'");
    let failed = library.run("--json release").exits(1).json();
    assert_eq!(failed["error"]["step"], "sync");
    assert_eq!(failed["error"]["transient"], true);
    assert!(failed["error"]["log_tail"][0].as_str().unwrap().contains("No such file"), "{failed}");
    assert_eq!(library.tags(), [""; 0]);

    let before = snapshot(&library);
    library.write("online", "");
    assert_eq!(library.release("")["version"], "1.0.0+1918-1");
    assert_eq!(snapshot(&library), before);
}

#[test]
fn an_expiring_key_is_announced_without_any_release() {
    let library = library("");
    let key = gnupg(&library, "new soon ed25519 sign 21d $(ago 1); echo $KEY");
    sign_with(&library, &["soon.asc"]);
    library.append("config.toml", "[[webhook]]\nname = 'log'\nurl = { env = 'UNSET' }\n");
    let warning = format!("the signing key {key} expires at");
    library.run("status").ok().stdout_has(&warning);
    library.run("release --dry-run").ok().stderr_has(&warning);

    let _daemon = library.daemon();
    wait_until("the event is queued", || queued_events(&library) == ["key.expiring"]);
    assert!(!library.path("apt").exists());
}

#[test]
fn a_package_can_be_added_while_the_daemon_makes_a_release() {
    let library = library("");
    library.block_builds();
    let _daemon = library.daemon();
    let mut release = library.start("release", "release");
    library.wait_for_log(1, "the build is blocked", 1);
    add(&library, "other", "1");
    library.unblock_builds();
    add(&library, "other", "2");
    assert_eq!(release.wait(), Some(0), "{}", library.read("release.err"));
    assert_eq!(
        published_releases(&library, "nightly"),
        ["other 1", "other 2", "tiny 1.0.0+1918-1"]
    );
    library.run("repo verify").ok();
}
