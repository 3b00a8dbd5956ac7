//! Keys from GnuPG: those that work, those that are refused, and going from one to the next.

use super::clients::IN_ROOT;
use super::*;
use crate::support::debian;

/// Runs a script in which `gpg` needs no prompt and `new NAME ALGORITHM USAGE EXPIRY [OPTION...]`
/// makes a key, exports it as `NAME.asc` and sets `$KEY` to its fingerprint.
pub fn gnupg(scratch: &Scratch, script: &str) -> String {
    scratch.sh(&format!(
        r#"export GNUPGHOME=$PWD/gnupg; mkdir -pm700 gnupg; trap 'gpgconf --kill gpg-agent' EXIT
        echo 's2k-count 65536' >gnupg/gpg-agent.conf
        gpg() {{ command gpg -q --batch --pinentry-mode loopback --passphrase "${{PASS-}}" "$@"; }}
        ago() {{ echo "--faked-system-time=$(date -d "$1 days ago" +%s)"; }}
        new() {{
            gpg "${{@:5}}" --quick-generate-key "<$1@example.com>" $2 $3 $4
            KEY=$(gpg --with-colons -K "<$1@example.com>" | awk -F: '/^fpr/ && !n++ {{ print $10 }}')
            gpg -a --export-secret-keys $KEY >$1.asc
        }}
        {script}"#
    ))
}

pub fn sign_with(scratch: &Scratch, files: &[&str]) {
    let config = scratch.read("config.toml");
    let rest: String =
        config.split_inclusive('\n').filter(|line| !line.starts_with("signing_keys")).collect();
    let keys: Vec<_> =
        files.iter().map(|file| format!("{{ key = {{ file = '{file}' }} }}")).collect();
    let table = format!("[apt]\nsigning_keys = [{}]\n", keys.join(", "));
    scratch.write("config.toml", rest.replace("[apt]\n", &table));
}

#[test]
fn keys_exported_from_gnupg_sign_for_debian_12_and_13() {
    let scratch = repository("");
    gnupg(
        &scratch,
        r#"new rsa rsa2048 sign never; gpg --export-secret-keys $KEY >rsa.asc
        new nist nistp256 sign 1y
        new edited ed25519 sign never; sed -i 's/$/\r/; 1s/^/\xef\xbb\xbf/' edited.asc
        new both ed25519 sign never; gpg --quick-add-key $KEY rsa2048 sign; gpg --quick-add-key $KEY cv25519 encr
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
            "{IN_ROOT} cp *.sources /etc/apt/sources.list.d/; apt-get update; apt-get install {}",
            names.join(" ")
        );
        quiet(scratch.in_root(&root, &script));
    }
}

#[test]
fn a_passphrase_is_a_secret_and_a_wrong_or_missing_one_is_named() {
    let scratch = repository("");
    gnupg(&scratch, "PASS='dummy phrase'; new locked ed25519 sign never");
    sign_with(&scratch, &["locked.asc"]);
    scratch.run("repo sign").exits(1).stderr_has("needs a passphrase");
    scratch.edit(
        "config.toml",
        "'locked.asc' }",
        "'locked.asc' }, passphrase = { file = 'phrase' }",
    );
    scratch.write("phrase", "dummy mistake\n");
    scratch.run("repo sign").exits(1).stderr_has("does not unlock").never_prints("dummy mistake");
    scratch.write("phrase", "dummy phrase\n");
    add(&scratch, "tool", "1");
    assert_eq!(Client::on_disk(&scratch, "client").fetch("tool"), "tool_1_all.deb");
}

#[test]
fn an_expired_weak_revoked_or_unusable_key_is_refused_and_the_repository_stays_as_it_is() {
    let scratch = repository("");
    add(&scratch, "tool", "1");
    let before = snapshot(&scratch);
    gnupg(
        &scratch,
        r#"new expired ed25519 sign 9d $(ago 10)
        new short rsa1024 sign never
        new dsa dsa1024 sign never
        new sha1 rsa2048 sign never --cert-digest-algo SHA1
        new sha1-primary rsa2048 cert never --cert-digest-algo SHA1; gpg --quick-add-key $KEY ed25519 sign
        gpg -a --export-secret-keys $KEY >sha1-primary.asc
        new old-subkey ed25519 cert never $(ago 10); gpg $(ago 9) --quick-add-key $KEY ed25519 sign 1d
        gpg -a --export-secret-keys $KEY >old-subkey.asc
        new certifier ed25519 cert never; gpg -a --export $KEY >public.asc; echo nonsense >junk.asc
        new revoked ed25519 sign never; sed s/^:// gnupg/openpgp-revocs.d/$KEY.rev | gpg --import
        gpg -a --export-secret-keys $KEY >revoked.asc"#,
    );
    let call = format!("repo add {}", deb(&scratch, "tool", "2", ""));
    for (name, why) in [
        ("expired", "expired on"),
        ("old-subkey", "expired on"),
        ("short", "RSA with 1024 bits is too weak"),
        ("dsa", "DSA"),
        ("sha1", "self-signature uses SHA-1"),
        ("sha1-primary", "self-signature uses SHA-1"),
        ("certifier", "no secret for a primary key or subkey that can sign"),
        ("revoked", "is revoked"),
        ("public", "public.asc contains no OpenPGP secret key"),
        ("junk", "junk.asc contains no OpenPGP secret key"),
        ("absent", "absent.asc"),
    ] {
        sign_with(&scratch, &["state/keys/apt.asc", &format!("{name}.asc")]);
        scratch.run(&call).exits(1).stderr_has(why);
    }
    assert_eq!(snapshot(&scratch), before);
}

#[test]
fn a_key_that_lapses_soon_is_warned_of_until_clients_can_have_the_extended_one() {
    let scratch = repository("");
    let key = gnupg(&scratch, "new soon ed25519 sign 21d $(ago 1); echo $KEY");
    sign_with(&scratch, &["soon.asc"]);
    let warning = format!("the signing key {key} expires at");
    scratch.run(&format!("repo add {}", deb(&scratch, "tool", "1", ""))).ok().stderr_has(&warning);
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
fn a_rotation_serves_clients_of_either_key_and_the_keyring_package_carries_them_over() {
    let scratch = repository("");
    gnupg(&scratch, "new new rsa2048 sign never; gpg -a --export $KEY >new-public.asc");
    add(&scratch, "tool", "1");
    scratch.run("promote 1 --to stable").ok();
    scratch.sh("cp -a apt stage-1");
    // Only nightly gets a release; stable has to follow by itself.
    sign_with(&scratch, &["state/keys/apt.asc", "new.asc"]);
    add(&scratch, "tool", "2");
    scratch.sh("cp -a apt stage-2");
    sign_with(&scratch, &["new.asc"]);
    scratch.run("promote 2 --to stable").ok();
    scratch.sh("cp -a apt stage-3");

    for root in [debian::bookworm(), debian::trixie()] {
        let script = format!(
            r#"{IN_ROOT} keys=/usr/share/keyrings/debwright-archive-keyring.asc
            echo "deb [signed-by=$keys] file:/srv/apt stable main" >/etc/apt/sources.list
            cp new-public.asc $keys; serve 2; rm -r /srv/lists/*
            cp stage-1/key.asc $keys
            serve 1; apt-get install tool debwright-archive-keyring
            serve 2; apt-get upgrade; cmp $keys stage-2/key.asc
            serve 3; apt-get upgrade; cmp $keys stage-3/key.asc; has tool 2"#
        );
        quiet(scratch.in_root(&root, &script));
    }
}

#[test]
fn a_new_subkey_signs_beside_the_one_that_clients_know() {
    let scratch = repository("");
    let export =
        "gpg --quick-add-key $KEY ed25519 sign 1y; gpg -a --export-secret-subkeys $KEY >team.asc";
    let key = gnupg(&scratch, &format!("new team ed25519 cert never; {export}; echo $KEY"));
    sign_with(&scratch, &["team.asc"]);
    add(&scratch, "tool", "1");
    let old = Client::on_disk(&scratch, "old");
    gnupg(&scratch, &format!("KEY={key}; {export}"));
    add(&scratch, "tool", "2");
    assert_eq!(old.fetch("tool"), "tool_2_all.deb");
    let checked = gnupg(&scratch, "gpg --status-fd 1 --verify apt/dists/nightly/InRelease");
    assert_eq!(checked.matches("VALIDSIG").count(), 2, "{checked}");
}

#[test]
fn a_key_that_clients_do_not_know_replaces_the_old_one_only_by_force() {
    let scratch = repository("");
    add(&scratch, "tool", "1");
    gnupg(&scratch, "new new ed25519 sign never");
    sign_with(&scratch, &["new.asc"]);
    let before = snapshot(&scratch);
    scratch
        .run("repo sign")
        .exits(1)
        .stderr_has("not among the signing keys")
        .stderr_has("--force");
    assert_eq!(snapshot(&scratch), before);
    scratch.run("repo sign --force").ok().stderr_has("not among the signing keys");
    assert_eq!(Client::on_disk(&scratch, "client").fetch("tool"), "tool_1_all.deb");
}

#[test]
fn a_key_that_only_some_clients_refuse_draws_a_warning_that_names_them() {
    for (key, clients) in [
        ("new key rsa2048 sign never --cert-digest-algo SHA224", "Debian 13"),
        (
            "new key rsa2048 cert never --cert-digest-algo SHA224; gpg --quick-add-key $KEY ed25519 sign; gpg -a --export-secret-keys $KEY >key.asc",
            "Debian 13",
        ),
        ("new key nistp521 sign never", "Ubuntu 24.04"),
    ] {
        let scratch = repository("");
        gnupg(&scratch, key);
        sign_with(&scratch, &["key.asc"]);
        let add = format!("repo add {}", deb(&scratch, "tool", "1", ""));
        for command in ["check", "status"] {
            scratch.run(command).ok().stdout_has(clients);
        }
        for command in [&add, "repo sign", "repo verify"] {
            scratch.run(command).ok().stderr_has(clients);
        }
    }
}
