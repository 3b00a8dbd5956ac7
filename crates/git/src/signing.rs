//! The signature of a commit or a tag.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use debwright_base::process::Supervised;
use debwright_base::stop::Stop;
use debwright_model::config::commit::SigningKey;

/// A detached signature as git wants it. The key itself tells whether it is for SSH or OpenPGP.
pub fn for_git(key: &SigningKey, text: &str, stop: &Stop) -> Result<String> {
    let attempt = || {
        let bytes = key.key.bytes()?;
        let head = String::from_utf8_lossy(&bytes[..bytes.len().min(64)]);
        if !head.contains("PRIVATE KEY-----") {
            return debwright_openpgp::sign_detached(
                &key.key,
                key.passphrase.as_ref(),
                text.as_bytes(),
            );
        }
        ensure!(
            key.passphrase.is_none(),
            "an SSH key must have no passphrase; remove it with `ssh-keygen -p`"
        );
        // ssh-keygen wants a private file with Unix line endings and a final one.
        let mut file = tempfile::NamedTempFile::new()?;
        writeln!(file, "{}", key.key.read()?.expose().replace('\r', ""))?;
        let mut command = Command::new("ssh-keygen");
        command.args(["-Y", "sign", "-n", "git", "-f"]).arg(file.path());
        command.env("SSH_ASKPASS_REQUIRE", "never").env_remove("SSH_AUTH_SOCK");
        Supervised::new(command, stop)
            .input(text.as_bytes())
            .timeout(Duration::from_secs(30))
            .text()
    };
    attempt().with_context(|| format!("cannot sign with commit.signing_key ({})", key.key))
}
