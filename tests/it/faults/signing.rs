//! Signed commits and tags, as git verifies them.

use crate::support::library::Library;

fn assert_signed(lib: &Library) {
    lib.release("");
    lib.git("verify-commit main");
    lib.git("verify-tag tiny/1.0.0+1918");
    assert_eq!(lib.json("release")["outcome"], "unchanged");
}

#[test]
fn an_ssh_key_signs_and_a_missing_or_locked_one_stops_the_release_before_the_push() {
    let lib = Library::new();
    lib.set("project.tiny.commit", "signing_key = { key = { file = \"key\" } }");
    lib.run("release").exits(1).stderr_has("commit.signing_key").stderr_has("No such file");
    lib.sh("ssh-keygen -qt ed25519 -N locked -f key");
    lib.run("release").exits(1).stderr_has("passphrase");
    assert!(lib.bumps().is_empty());
    lib.sh(r#"ssh-keygen -qp -P locked -N '' -f key; sed -i 's/$/\r/' key; echo "tiny@example.com $(cat key.pub)" >signers
        git config --global gpg.ssh.allowedSignersFile "$PWD/signers""#);
    assert_signed(&lib);
}

#[test]
fn an_openpgp_key_with_a_passphrase_signs() {
    let lib = Library::new();
    lib.sh("gpg='gpg -q --batch --pinentry-mode loopback --passphrase dummy-phrase --s2k-count 65536'
        $gpg --quick-generate-key 'Tiny Team <tiny@example.com>' ed25519 sign never
        $gpg --armor --export-secret-keys >key; gpgconf --kill gpg-agent; echo wrong-phrase >phrase");
    lib.set(
        "project.tiny.commit",
        "signing_key = { key = { file = \"key\" }, passphrase = { file = \"phrase\" } }",
    );
    lib.run("release").exits(1).stderr_has("passphrase");
    lib.write("phrase", "dummy-phrase\n");
    assert_signed(&lib);
}

#[test]
fn check_warns_where_git_would_sign_and_we_have_no_key() {
    let lib = Library::new();
    lib.run("check").ok().never_prints("unsigned");
    lib.sh("git config --global commit.gpgSign yes");
    assert!(lib.checked("signing").starts_with("warned: git's config sets commit.gpgsign"));
    lib.sh("ssh-keygen -qt ed25519 -N '' -f key");
    lib.set("project.tiny.commit", "signing_key.key.file = 'key'");
    assert!(lib.checked("signing").starts_with("passed"));
}
