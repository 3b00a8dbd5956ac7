//! The repository as a step of real releases.

use super::channels::events;
use super::clients::IN_ROOT;
use super::keys::{gnupg, sign_with};
use super::*;
use crate::support::library::Library;
use crate::support::{debian, wait_until};

/// The install test is left to the tests of the gates.
fn library(settings: &str) -> Library {
    let library = Library::new();
    library.set("project.tiny.verify", "install = false");
    library.set("apt", &format!("dir = 'apt'\n{settings}"));
    library
}

#[test]
fn releases_are_installed_promoted_and_rolled_back_and_the_next_one_rises_above_them() {
    let library = library("");
    library.release("");
    library.sh("cp -a apt stage-1");
    library.change();
    library.release("");
    library.run("promote 1919 --to stable").ok();
    library.sh(r#"cp -a apt stage-2; $DEBWRIGHT repo key | sed "s|$PWD|/srv|" >ours.sources"#);
    for root in [debian::bookworm(), debian::trixie()] {
        let script = format!(
            "{IN_ROOT} cp ours.sources /etc/apt/sources.list.d/
            serve 1; apt-get install libtiny-dev; serve 2; apt-get upgrade
            dpkg-query -W libtiny1; ldconfig -p | grep libtiny.so.1"
        );
        quiet(library.in_root(&root, &script)).stdout_has("\t1.0.0+1919-1\n");
    }

    library.run("rollback").ok().stdout_has("libtiny1=1.0.0+1918-1");
    library.run("history").ok().stdout_has("promoted").stdout_has("rolled");
    library.run("status").ok().stdout_has("paused").stdout_has("stable");
    assert_eq!(library.json("release")["outcome"], "unchanged");
    assert_eq!(offered(&library, "nightly"), ["tiny 1.0.0+1918-1"]);

    library.sh("rm state/journal.sqlite*");
    library.change();
    library.release("");
    assert_eq!(offered(&library, "nightly"), ["tiny 1.0.0+1918-1", "tiny 1.0.0+1920-1"]);
    assert_eq!(offered(&library, "stable"), ["tiny 1.0.0+1919-1"]);
    library.run("repo verify").ok();
}

#[test]
fn what_would_fail_the_publish_stops_a_release_before_the_bump() {
    let library = library("");
    gnupg(
        &library,
        "new expired ed25519 sign 9d $(ago 10); new sha1 rsa2048 sign never --cert-digest-algo SHA1",
    );
    add(&library, "other", "1");
    let higher = deb(&library, "libtiny1", "2.0", "");
    let keys = |name| {
        format!("echo \"signing_keys = [{{ key = {{ file = '{name}.asc' }} }}]\" >>config.toml")
    };
    library.sh("mkdir saved; cp -a apt state config.toml saved");
    for (damage, why) in [
        (keys("expired"), "expired on"),
        (keys("sha1"), "self-signature uses SHA-1"),
        ("rm -r state/keys".to_owned(), "apt.asc is missing"),
        ("rm -r apt".to_owned(), "has vanished"),
        ("rm apt/pool/main/o/other/*".to_owned(), "is missing"),
        ("mount -o bind,ro apt apt".to_owned(), "Read-only file system"),
        (format!("$DEBWRIGHT repo add {higher}"), "is not higher than libtiny1 2.0"),
    ] {
        library.sh("rm -rf apt state; cp -a saved/. .");
        library.write("script", format!("{damage}\n! $DEBWRIGHT release --dry-run >/dev/null 2>&1 || exit 9\n$DEBWRIGHT release"));
        library.try_sh("unshare -m sh -e script").exits(1).stderr_has(why);
        assert_eq!(library.bumps(), [""; 0], "{why}");
    }
}

#[test]
fn a_release_whose_after_publish_failed_is_finished_by_the_next_call() {
    let library = library("after_publish = 'cat online'");
    let failed = library.run("--json release").exits(1).json();
    assert_eq!(
        (&failed["error"]["step"], &failed["error"]["transient"]),
        (&"sync".into(), &true.into())
    );
    assert!(failed["error"]["log_tail"][0].as_str().unwrap().contains("No such file"), "{failed}");
    assert_eq!(library.tags(), [""; 0]);
    let before = snapshot(&library);
    library.write("online", "");
    assert_eq!(library.release("")["version"], "1.0.0+1918-1");
    assert_eq!(snapshot(&library), before);
}

#[test]
fn a_key_that_lapses_in_twenty_days_is_announced_without_any_release() {
    let library = library("");
    let key = gnupg(&library, "new soon ed25519 sign 21d $(ago 1); echo $KEY");
    sign_with(&library, &["soon.asc"]);
    library.append("config.toml", "[[webhook]]\nname = 'log'\nurl = { env = 'UNSET' }\n");
    let warning = format!("the signing key {key} expires at");
    library.run("status").ok().stdout_has(&warning);
    library.run("release --dry-run").ok().stderr_has(&warning);
    let _daemon = library.daemon();
    wait_until("the event is queued", || events(&library) == ["key.expiring"]);
    assert!(!library.path("apt").exists());
}

#[test]
fn a_package_added_while_the_daemon_releases_and_that_release_both_arrive() {
    let library = library("");
    library.close_gate();
    let _daemon = library.daemon();
    let mut release = library.start("release", "release");
    library.wait_for_log(1, "waiting at the gate", 1);
    add(&library, "other", "1");
    library.open_gate();
    add(&library, "other", "2");
    assert_eq!(release.wait(), Some(0), "{}", library.read("release.err"));
    assert_eq!(offered(&library, "nightly"), ["other 1", "other 2", "tiny 1.0.0+1918-1"]);
    library.run("repo verify").ok();
}
