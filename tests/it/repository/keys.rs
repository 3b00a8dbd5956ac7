//! Signing keys from GnuPG, as Debian's clients and the program's warnings treat them.

use super::clients::ROOT_PRELUDE;
use super::*;
use crate::support::debian;
use debwright_testing::gnupg::{gnupg, sign_with};

#[test]
fn keys_exported_from_gnupg_sign_for_debian_12_and_13() {
    let scratch = repository("");
    gnupg(
        &scratch,
        r#"new rsa rsa2048 sign never; gpg --export-secret-keys $KEY >rsa.asc
        new nist nistp256 sign 1y
        new edited ed25519 sign never; sed -i 's/$/\r/; 1s/^/\xef\xbb\xbf/' edited.asc
        new both ed25519 sign never; gpg --quick-add-key $KEY rsa2048 sign
        gpg --quick-add-key $KEY cv25519 encr
        gpg -a --export-secret-keys $KEY >both.asc
        new offline ed25519 sign never; gpg --quick-add-key $KEY ed25519 sign 1y
        gpg -a --export-secret-subkeys $KEY >offline.asc"#,
    );
    let names = ["rsa", "nist", "edited", "both", "offline"];
    for name in names {
        sign_with(&scratch, &[&format!("{name}.asc")]);
        add(&scratch, name, "1");
        scratch.run("repo verify").ok().never_prints("warning");
        scratch.sh(&format!(
            r#"$DEBWRIGHT repo key | sed "s|$PWD/apt|/mnt/stage-{name}|" >{name}.sources
            mv apt stage-{name}; rm -r state"#
        ));
    }
    for root in [debian::bookworm(), debian::trixie()] {
        let script = format!(
            "{ROOT_PRELUDE} cp *.sources /etc/apt/sources.list.d/
            apt-get update; apt-get install {}",
            names.join(" ")
        );
        assert_apt_is_quiet(scratch.in_root(&root, &script));
    }
}

#[test]
fn commands_warn_about_an_expiring_key_until_the_extended_key_is_published() {
    let scratch = repository("");
    let key = gnupg(&scratch, "new soon ed25519 sign 21d $(ago 1); echo $KEY");
    sign_with(&scratch, &["soon.asc"]);
    let warning = format!("the signing key {key} expires at");
    scratch
        .run(&format!("repo add {}", build_deb(&scratch, "tool", "1", "")))
        .ok()
        .stderr_has(&warning);
    scratch.run("promote 1 --to stable").ok().stderr_has(&warning);
    scratch.run("repo verify").ok().stderr_has(&warning);

    gnupg(
        &scratch,
        &format!("gpg --quick-set-expire {key} 1y; gpg -a --export-secret-keys {key} >soon.asc"),
    );
    scratch.run("repo key").ok().stderr_has(&warning);
    scratch.run("repo sign").ok().never_prints("warning");
    scratch.run("repo verify").ok().never_prints("warning");
}

#[test]
fn a_rotation_serves_clients_of_either_key_and_the_keyring_package_updates_their_keys() {
    let scratch = repository("");
    gnupg(&scratch, "new new rsa2048 sign never; gpg -a --export $KEY >new-public.asc");
    add(&scratch, "tool", "1");
    scratch.run("promote 1 --to stable").ok();
    scratch.sh("cp -a apt stage-1");

    // Only nightly gets a release, but stable must be signed with both keys too.
    sign_with(&scratch, &["state/keys/apt.asc", "new.asc"]);
    add(&scratch, "tool", "2");
    scratch.sh("cp -a apt stage-2");

    sign_with(&scratch, &["new.asc"]);
    scratch.run("promote 2 --to stable").ok();
    scratch.sh("cp -a apt stage-3");

    for root in [debian::bookworm(), debian::trixie()] {
        let script = format!(
            r#"{ROOT_PRELUDE} keys=/usr/share/keyrings/debwright-archive-keyring.asc
            echo "deb [signed-by=$keys] file:/srv/apt stable main" >/etc/apt/sources.list
            cp new-public.asc $keys; serve 2; rm -r /srv/lists/*
            cp stage-1/key.asc $keys
            serve 1; apt-get install tool debwright-archive-keyring
            serve 2; apt-get upgrade; cmp $keys stage-2/key.asc
            serve 3; apt-get upgrade; cmp $keys stage-3/key.asc; has tool 2"#
        );
        assert_apt_is_quiet(scratch.in_root(&root, &script));
    }
}

#[test]
fn commands_warn_about_a_key_that_some_clients_refuse() {
    let scratch = repository("");
    gnupg(&scratch, "new key rsa2048 sign never --cert-digest-algo SHA224");
    sign_with(&scratch, &["key.asc"]);
    let add_command = format!("repo add {}", build_deb(&scratch, "tool", "1", ""));
    for command in ["check", "status"] {
        scratch.run(command).ok().stdout_has("Debian 13");
    }
    for command in [&add_command, "repo sign", "repo verify"] {
        scratch.run(command).ok().stderr_has("Debian 13");
    }
}
