//! Which signing keys the writer accepts, and how it goes from one key to the next.

use debwright_repository::Health;
use jiff::Timestamp;

use crate::fixture::{TestRepository, assert_any_contains, assert_fails};
use debwright_testing::apt_client::AptClient;
use debwright_testing::gnupg::{gnupg, sign_with};
use debwright_testing::repository::{build_deb, snapshot};

#[test]
fn a_wrong_or_missing_passphrase_is_reported_but_not_shown() {
    let repository = TestRepository::new("");
    gnupg(&repository, "PASS='dummy phrase'; new locked ed25519 sign never");
    sign_with(&repository, &["locked.asc"]);
    assert_fails(repository.writer().sign(false), &["needs a passphrase"]);

    let with_passphrase = "'locked.asc' }, passphrase = { file = 'phrase' }";
    repository.edit("config.toml", "'locked.asc' }", with_passphrase);
    repository.write("phrase", "dummy mistake\n");
    let error = assert_fails(repository.writer().sign(false), &["does not unlock"]);
    assert!(!error.contains("dummy mistake"), "{error}");

    repository.write("phrase", "dummy phrase\n");
    repository.add("tool", "1");
    assert_eq!(AptClient::on_disk(&repository, "client").fetch("tool"), "tool_1_all.deb");
}

#[test]
fn an_expired_weak_revoked_or_unusable_key_is_refused_and_the_repository_stays_as_it_is() {
    let repository = TestRepository::new("");
    repository.add("tool", "1");
    let before = snapshot(&repository);
    gnupg(
        &repository,
        "new expired ed25519 sign 9d $(ago 10)
        new short rsa1024 sign never
        new dsa dsa1024 sign never
        new sha1 rsa2048 sign never --cert-digest-algo SHA1

        new sha1-primary rsa2048 cert never --cert-digest-algo SHA1
        gpg --quick-add-key $KEY ed25519 sign
        gpg -a --export-secret-keys $KEY >sha1-primary.asc

        new old-subkey ed25519 cert never $(ago 10)
        gpg $(ago 9) --quick-add-key $KEY ed25519 sign 1d
        gpg -a --export-secret-keys $KEY >old-subkey.asc

        new certifier ed25519 cert never
        gpg -a --export $KEY >public.asc
        echo nonsense >junk.asc

        new revoked ed25519 sign never
        sed s/^:// gnupg/openpgp-revocs.d/$KEY.rev | gpg --import
        gpg -a --export-secret-keys $KEY >revoked.asc",
    );

    let file = build_deb(&repository, "tool", "2", "");
    for (name, reason) in [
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
        sign_with(&repository, &["state/keys/apt.asc", &format!("{name}.asc")]);
        assert_fails(repository.add_files("nightly", &[&file]), &[reason]);
    }
    assert_eq!(snapshot(&repository), before);
}

#[test]
fn a_new_subkey_signs_together_with_the_subkey_that_clients_know() {
    let repository = TestRepository::new("");
    let add_subkey =
        "gpg --quick-add-key $KEY ed25519 sign 1y; gpg -a --export-secret-subkeys $KEY >team.asc";
    let key = gnupg(&repository, &format!("new team ed25519 cert never; {add_subkey}; echo $KEY"));
    sign_with(&repository, &["team.asc"]);
    repository.add("tool", "1");
    let old_client = AptClient::on_disk(&repository, "old");

    gnupg(&repository, &format!("KEY={key}; {add_subkey}"));
    repository.add("tool", "2");
    assert_eq!(old_client.fetch("tool"), "tool_2_all.deb");
    let status = gnupg(&repository, "gpg --status-fd 1 --verify apt/dists/nightly/InRelease");
    assert_eq!(status.matches("VALIDSIG").count(), 2, "{status}");
}

#[test]
fn a_key_that_clients_do_not_know_replaces_the_old_key_only_by_force() {
    let repository = TestRepository::new("");
    repository.add("tool", "1");
    gnupg(&repository, "new new ed25519 sign never");
    sign_with(&repository, &["new.asc"]);
    let before = snapshot(&repository);
    assert_fails(repository.writer().sign(false), &["not among the signing keys", "--force"]);
    assert_eq!(snapshot(&repository), before);

    let losses = repository.writer().sign(true).unwrap();
    assert_any_contains(&losses, "not among the signing keys");
    assert_eq!(AptClient::on_disk(&repository, "client").fetch("tool"), "tool_1_all.deb");
}

#[test]
fn a_warning_names_the_clients_that_refuse_a_key() {
    for (make_key, clients) in [
        ("new key rsa2048 sign never --cert-digest-algo SHA224", "Debian 13"),
        (
            "new key rsa2048 cert never --cert-digest-algo SHA224
            gpg --quick-add-key $KEY ed25519 sign
            gpg -a --export-secret-keys $KEY >key.asc",
            "Debian 13",
        ),
        ("new key nistp521 sign never", "Ubuntu 24.04"),
    ] {
        let repository = TestRepository::new("");
        gnupg(&repository, make_key);
        sign_with(&repository, &["key.asc"]);
        let warnings = || Health::new(repository.settings()).warnings(Timestamp::now()).unwrap();
        assert_any_contains(&warnings(), clients);

        repository.add("tool", "1");
        assert_any_contains(&warnings(), clients);
        repository.writer().sign(false).unwrap();
        assert_any_contains(&warnings(), clients);
        assert_any_contains(&repository.assert_intact().warnings, clients);
    }
}

#[test]
fn a_repository_directory_that_would_serve_the_secret_key_is_refused() {
    let repository = TestRepository::new("");
    repository.edit("config.toml", "dir = 'apt'", "dir = 'state'");
    assert_fails(repository.writer().sign(false), &["meant to be public"]);
    assert!(!repository.path("state/keys").exists());
}
