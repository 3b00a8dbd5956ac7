//! Signed commits and tags, as git verifies them.

use crate::support::library::Library;

/// Makes a release, and asserts that git accepts the signatures of its commit and its tag.
fn assert_release_is_signed(library: &Library) {
    library.release("");
    library.git("verify-commit main");
    library.git("verify-tag tiny/1.0.0+1918");
    assert_eq!(library.json("release")["outcome"], "unchanged");
}

#[test]
fn an_ssh_key_signs_and_a_missing_or_locked_key_stops_the_release_before_the_push() {
    let library = Library::new();
    library.set("project.tiny.commit", "signing_key = { key = { file = \"key\" } }");
    library.run("release").exits(1).stderr_has("commit.signing_key").stderr_has("No such file");
    library.sh("ssh-keygen -qt ed25519 -N locked -f key");
    library.run("release").exits(1).stderr_has("passphrase");
    assert!(library.bumps().is_empty());

    library.sh(r#"ssh-keygen -qp -P locked -N '' -f key; sed -i 's/$/\r/' key
        echo "tiny@example.com $(cat key.pub)" >signers
        git config --global gpg.ssh.allowedSignersFile "$PWD/signers""#);
    assert_release_is_signed(&library);
}

#[test]
fn an_openpgp_key_with_a_passphrase_signs() {
    let library = Library::new();
    library.sh("gpg='gpg -q --batch --pinentry-mode loopback \
            --passphrase dummy-phrase --s2k-count 65536'
        $gpg --quick-generate-key 'Tiny Team <tiny@example.com>' ed25519 sign never
        $gpg --armor --export-secret-keys >key; gpgconf --kill gpg-agent
        echo wrong-phrase >phrase");
    library.set(
        "project.tiny.commit",
        "signing_key = { key = { file = \"key\" }, passphrase = { file = \"phrase\" } }",
    );
    library.run("release").exits(1).stderr_has("passphrase");
    library.write("phrase", "dummy-phrase\n");
    assert_release_is_signed(&library);
}

#[test]
fn check_warns_where_git_would_sign_but_no_signing_key_is_configured() {
    let library = Library::new();
    library.run("check").ok().never_prints("unsigned");
    library.sh("git config --global commit.gpgSign yes");
    assert!(
        library.check_result("signing").starts_with("warned: git's config sets commit.gpgsign")
    );
    library.sh("ssh-keygen -qt ed25519 -N '' -f key");
    library.set("project.tiny.commit", "signing_key.key.file = 'key'");
    assert!(library.check_result("signing").starts_with("passed"));
}
