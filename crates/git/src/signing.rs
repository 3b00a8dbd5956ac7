//! Signs commits and tags with an SSH or OpenPGP key.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::process::Supervised;
use debwright_base::stop::Stop;
use debwright_model::config::commit::SigningKey;
use debwright_openpgp::sign_detached;
use tempfile::NamedTempFile;

/// Returns a detached signature of `text` in the form that git expects. The key's content
/// determines whether SSH or OpenPGP is used.
pub fn for_git(key: &SigningKey, text: &str, stop: &Stop) -> Result<String> {
    sign(key, text, stop)
        .with_context(|| format!("cannot sign with commit.signing_key ({})", key.key))
}

fn sign(key: &SigningKey, text: &str, stop: &Stop) -> Result<String> {
    let bytes = key.key.bytes()?;
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(64)]);
    if head.contains("PRIVATE KEY-----") {
        sign_with_ssh(key, text, stop)
    } else {
        sign_detached(&key.key, key.passphrase.as_ref(), text.as_bytes())
    }
}

fn sign_with_ssh(key: &SigningKey, text: &str, stop: &Stop) -> Result<String> {
    ensure!(
        key.passphrase.is_none(),
        Diagnostic::new("an SSH key must have no passphrase")
            .hint("remove the passphrase with `ssh-keygen -p`")
    );

    // ssh-keygen requires a private file with Unix line endings and a final newline.
    let mut file = NamedTempFile::new()?;
    writeln!(file, "{}", key.key.read()?.expose().replace('\r', ""))?;

    let mut command = Command::new("ssh-keygen");
    command.args(["-Y", "sign", "-n", "git", "-f"]).arg(file.path());
    command.env("SSH_ASKPASS_REQUIRE", "never").env_remove("SSH_AUTH_SOCK");
    Supervised::new(command, stop).input(text.as_bytes()).timeout(Duration::from_secs(30)).text()
}
