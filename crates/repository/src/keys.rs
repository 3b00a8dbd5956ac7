//! Finds, unlocks and generates the repository's signing keys.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::{Diagnostic, ResultExt};
use debwright_base::{fault, fs};
use debwright_model::config::SecretSource;
use debwright_model::config::apt::SigningKey;
use debwright_openpgp::{Certificate, Key};
use itertools::Itertools;
use jiff::Timestamp;

use crate::settings::Settings;
use crate::signers::{Keys, check_strength};
use crate::suite;

pub(crate) const PUBLIC_KEY: &str = "key.asc";
pub(super) const MAX_PUBLIC_KEYS: u64 = 4 << 20;

/// Returns the path of the key that debwright generates if no key is configured.
pub(crate) fn generated_key(settings: &Settings) -> PathBuf {
    settings.state.keys().join("apt.asc")
}

/// Returns the configured keys, or else the generated key. The result is empty if the key has not
/// been generated yet. Fails if a repository exists but its generated key is missing.
pub(crate) fn key_sources(settings: &Settings) -> Result<Vec<SigningKey>> {
    if !settings.signing_keys.is_empty() {
        return Ok(settings.signing_keys.clone());
    }
    let path = generated_key(settings);
    if path.try_exists().with_context(|| format!("cannot read {}", path.display()))? {
        return Ok(vec![SigningKey { key: SecretSource::File(path), passphrase: None }]);
    }
    let existing: Vec<bool> =
        settings.all().iter().map(|repository| suite::exists(&repository.dir)).try_collect()?;
    if existing.contains(&true) {
        let message = format!(
            "the signing key {} is missing, and clients of the repository in {} trust no other key",
            path.display(),
            settings.top_dir.display()
        );
        bail!(Diagnostic::new(message).hint("restore the key from a backup").hint(
            "if the key is lost, set apt.signing_keys to a new key and run \
             `debwright repo sign --force`"
        ));
    }
    Ok(Vec::new())
}

/// Resolves the symbolic links in the part of the path that exists.
fn resolve(path: &Path) -> PathBuf {
    for ancestor in path.ancestors() {
        if let Ok(resolved) = ancestor.canonicalize() {
            return resolved.join(path.strip_prefix(ancestor).unwrap_or(path));
        }
    }
    path.to_owned()
}

/// Fails if a secret key or the config is inside the repository, where every client could read it.
fn check_keys_are_private(settings: &Settings) -> Result<()> {
    let configured = settings.signing_keys.iter().filter_map(|entry| match &entry.key {
        SecretSource::File(path) => Some(path.clone()),
        _ => None,
    });
    let served = resolve(&settings.top_dir);
    for secret in configured.chain([settings.state.keys(), settings.config_file.clone()]) {
        ensure!(
            !resolve(&secret).starts_with(&served),
            Diagnostic::new(format!(
                "{} is inside the repository {}, which is meant to be public",
                secret.display(),
                served.display()
            ))
            .hint("set apt.dir to a directory that contains only the repository")
        );
    }
    Ok(())
}

/// Unlocks the signing keys, or returns `None` if the key has not been generated yet. Writes
/// nothing.
pub(crate) fn unlock_keys(settings: &Settings, now: Timestamp) -> Result<Option<Keys>> {
    check_keys_are_private(settings)?;
    let mut certificates = Vec::<Certificate>::new();
    let mut signers = Vec::new();
    for entry in key_sources(settings)? {
        for key in Key::read_all(&entry.key).context("cannot read a signing key")? {
            let fingerprint = key.certificate.fingerprint();
            ensure!(
                certificates.iter().all(|known| known.fingerprint() != fingerprint),
                "apt.signing_keys lists the key {fingerprint} twice"
            );
            for signer in key.unlock(entry.passphrase.as_ref(), now)? {
                check_strength(&signer.part, now)?;
                signers.push(signer);
            }
            certificates.push(key.certificate);
        }
    }
    if signers.is_empty() {
        return Ok(None);
    }
    // The keys are sorted, so that reordering them in the config causes no new publication.
    certificates.sort_by_key(Certificate::fingerprint);
    signers.sort_by(|a, b| a.part.fingerprint.cmp(&b.part.fingerprint));
    Ok(Some(Keys {
        public: debwright_openpgp::armour(certificates.iter())?,
        certificates,
        signers,
    }))
}

/// Unlocks the signing keys, and first generates a key if there is none. The caller must hold the
/// repository's lock.
pub(crate) fn unlock_or_generate_keys(settings: &Settings, now: Timestamp) -> Result<Keys> {
    if let Some(keys) = unlock_keys(settings, now)? {
        return Ok(keys);
    }
    let key = Key::generate(&format!("{} archive signing key", settings.name))?;
    fs::create_dir(&settings.state.keys(), 0o700)?;
    fs::write_atomic(&generated_key(settings), key.as_bytes(), 0o600)?;
    fault::point("apt-key-generated");
    unlock_keys(settings, Timestamp::now())?.context("the generated signing key has vanished")
}

/// Reads the signing keys without unlocking them.
pub(crate) fn own_keys(settings: &Settings) -> Result<Vec<Key>> {
    key_sources(settings)?.iter().map(|entry| Key::read_all(&entry.key)).flatten_ok().collect()
}

/// Returns the text of `key.asc` and the keys in it, or `None` before the first publication.
pub(crate) fn published_keys(settings: &Settings) -> Result<Option<(String, Vec<Certificate>)>> {
    if !suite::exists(&settings.dir)? {
        return Ok(None);
    }
    let path = settings.dir.join(PUBLIC_KEY);
    let read = || {
        let text = String::from_utf8(fs::read_limited(&path, MAX_PUBLIC_KEYS)?)?;
        let certificates = Certificate::parse_all(text.as_bytes())?;
        anyhow::Ok(Some((text, certificates)))
    };
    read()
        .with_context(|| format!("{} is damaged", path.display()))
        .hint("run `debwright repo sign` to write the file again")
}
