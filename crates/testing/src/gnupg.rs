//! Makes signing keys with GnuPG, and puts them into the config.

use crate::TestDir;
use itertools::Itertools;

const PRELUDE: &str = r#"
    export GNUPGHOME=$PWD/gnupg; mkdir -pm700 gnupg; trap 'gpgconf --kill gpg-agent' EXIT
    echo 's2k-count 65536' >gnupg/gpg-agent.conf
    gpg() { command gpg -q --batch --pinentry-mode loopback --passphrase "${PASS-}" "$@"; }
    ago() { echo "--faked-system-time=$(date -d "$1 days ago" +%s)"; }
    new() {
        gpg "${@:5}" --quick-generate-key "<$1@example.com>" $2 $3 $4
        KEY=$(gpg --with-colons -K "<$1@example.com>" | awk -F: '/^fpr/ && !n++ { print $10 }')
        gpg -a --export-secret-keys $KEY >$1.asc
    }
"#;

/// Runs a script that can call these shell functions:
///
/// - `gpg` never prompts, and uses `$PASS` as the passphrase.
/// - `new NAME ALGORITHM USAGE EXPIRY [OPTION...]` makes a key, exports it as `NAME.asc` and sets
///   `$KEY` to its fingerprint.
/// - `ago DAYS` prints the option that sets GnuPG's clock back.
pub fn gnupg(directory: &TestDir, script: &str) -> String {
    directory.sh(&format!("{PRELUDE}{script}"))
}

/// Sets `apt.signing_keys` to these key files.
pub fn sign_with(directory: &TestDir, files: &[&str]) {
    let config = directory.read("config.toml");
    let without_keys: String =
        config.split_inclusive('\n').filter(|line| !line.starts_with("signing_keys")).collect();
    let keys = files.iter().map(|file| format!("{{ key = {{ file = '{file}' }} }}")).join(", ");
    let table = format!("[apt]\nsigning_keys = [{keys}]\n");
    directory.write("config.toml", without_keys.replace("[apt]\n", &table));
}
