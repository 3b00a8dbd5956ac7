//! The repository's signing keys: finding, unlocking and generating them.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use debwright_base::fs;
use debwright_model::config::SecretSource;
use debwright_model::config::apt::SigningKey;
use debwright_openpgp::{Certificate, Key};
use jiff::Timestamp;

use crate::settings::Settings;
use crate::signers::{Keys, check_strength};
use crate::suite;

pub const PUBLIC_KEY: &str = "key.asc";
pub(super) const MAX_PUBLIC_KEYS: u64 = 4 << 20;

pub fn generated_key(settings: &Settings) -> PathBuf {
    settings.state.keys().join("apt.asc")
}

/// The configured keys, else the generated one; none if that has yet to be made.
pub fn key_sources(settings: &Settings) -> Result<Vec<SigningKey>> {
    if !settings.signing_keys.is_empty() {
        return Ok(settings.signing_keys.clone());
    }
    let path = generated_key(settings);
    if path.try_exists().with_context(|| format!("cannot read {}", path.display()))? {
        return Ok(vec![SigningKey { key: SecretSource::File(path), passphrase: None }]);
    }
    let exists = settings.all().into_iter().map(|it| suite::exists(&it.dir));
    ensure!(
        !exists.collect::<Result<Vec<_>>>()?.contains(&true),
        "the signing key {} is missing, and clients of the repository in {} trust no other. \
         Restore it from a backup. If it is lost, set [apt] signing_keys to a new key and run \
         `debwright repo sign --force`",
        path.display(),
        settings.top.display()
    );
    Ok(Vec::new())
}

/// Whoever can read the repository must not be able to read a secret key.
fn check_keys_are_private(settings: &Settings) -> Result<()> {
    let real = |path: &std::path::Path| {
        let known = path.ancestors().find_map(|top| Some((top, top.canonicalize().ok()?)));
        known.map_or(path.into(), |(top, real)| real.join(path.strip_prefix(top).unwrap_or(path)))
    };
    let configured = settings.signing_keys.iter().filter_map(|entry| match &entry.key {
        SecretSource::File(path) => Some(path.clone()),
        _ => None,
    });
    let served = real(&settings.top);
    for secret in configured.chain([settings.state.keys(), settings.config_file.clone()]) {
        ensure!(
            !real(&secret).starts_with(&served),
            "{} lies inside the repository {}, which is meant to be public; give [apt] dir a \
             directory of its own",
            secret.display(),
            served.display()
        );
    }
    Ok(())
}

/// `None` if the key has yet to be generated. Writes nothing.
pub fn unlock_keys(settings: &Settings, now: Timestamp) -> Result<Option<Keys>> {
    check_keys_are_private(settings)?;
    let (mut certificates, mut signers) = (Vec::<Certificate>::new(), Vec::new());
    for entry in key_sources(settings)? {
        for key in Key::read_all(&entry.key).context("cannot read a signing key")? {
            let name = key.certificate.fingerprint();
            ensure!(
                certificates.iter().all(|known| known.fingerprint() != name),
                "[apt] signing_keys holds the key {name} twice"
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
    // The order in the config is no reason to publish anything.
    certificates.sort_by_key(Certificate::fingerprint);
    signers.sort_by(|a, b| a.part.fingerprint.cmp(&b.part.fingerprint));
    Ok(Some(Keys {
        public: debwright_openpgp::armour(certificates.iter())?,
        certificates,
        signers,
    }))
}

/// For the holder of the repository's lock.
pub fn unlock_or_generate_keys(settings: &Settings, now: Timestamp) -> Result<Keys> {
    if let Some(keys) = unlock_keys(settings, now)? {
        return Ok(keys);
    }
    let key = Key::generate(&format!("{} archive signing key", settings.name))?;
    fs::create_dir(&settings.state.keys(), 0o700)?;
    fs::write_atomic(&generated_key(settings), key.as_bytes(), 0o600)?;
    debwright_base::fault::point("apt-key-generated");
    unlock_keys(settings, Timestamp::now())?.context("the generated signing key has vanished")
}

/// The keys to sign with, still locked.
pub fn own_keys(settings: &Settings) -> Result<Vec<Key>> {
    let keys = key_sources(settings)?.into_iter().map(|entry| Key::read_all(&entry.key));
    Ok(keys.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// The text of `key.asc` and the keys in it; `None` before the first publish.
pub fn published_keys(settings: &Settings) -> Result<Option<(String, Vec<Certificate>)>> {
    if !suite::exists(&settings.dir)? {
        return Ok(None);
    }
    let path = settings.dir.join(PUBLIC_KEY);
    let read = || {
        let text = String::from_utf8(fs::read_limited(&path, MAX_PUBLIC_KEYS)?)?;
        let certificates = Certificate::parse_all(text.as_bytes())?;
        anyhow::Ok(Some((text, certificates)))
    };
    read().with_context(|| {
        format!("{} is damaged; `debwright repo sign` writes it again", path.display())
    })
}
