//! The repository's signing keys: which they are, whether clients accept them, and when they lapse.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::Serialize;

use super::{PUBLIC_KEY, Repository};
use crate::base::fs;
use crate::base::secret::Source;
use crate::config::apt::SigningKey;
use crate::sign::openpgp::{self, Certificate, Key, KeyInfo, Message, Signer};

const DAY: i64 = 24 * 3600;
const NOTICE_DAYS: i64 = 30;
/// From 1 February 2030, apt 3 refuses RSA keys of fewer than 3072 bits.
const END_OF_RSA_2048: i64 = 1_896_134_400;
pub(super) const MAX_PUBLIC_KEYS: u64 = 4 << 20;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct KeyExpiry {
    pub expires_at: Timestamp,
    pub fingerprint: String,
    pub expired: bool,
}

impl KeyExpiry {
    pub(super) fn of(part: &KeyInfo, now: Timestamp) -> Option<Self> {
        let (fingerprint, expired) = (part.fingerprint.clone(), part.has_expired(now));
        Some(Self { expires_at: part.expires?, fingerprint, expired })
    }

    pub(super) fn is_near(&self, now: Timestamp) -> bool {
        self.expires_at.as_second() - now.as_second() <= NOTICE_DAYS * DAY
    }
}

impl fmt::Display for KeyExpiry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "the signing key {} {} at {}; extend or rotate it, then run `debwright repo sign`",
            self.fingerprint,
            if self.expired { "expired" } else { "expires" },
            self.expires_at
        )
    }
}

/// Keys that are unlocked and fit to sign with.
pub(super) struct Keys {
    certificates: Vec<Certificate>,
    signers: Vec<Signer>,
    /// The text of `key.asc`.
    pub public: String,
}

impl Keys {
    pub fn sign(&self, text: &str) -> Result<String> {
        openpgp::clear_sign(text, &self.signers).context("cannot sign the repository")
    }

    /// Sorted, as [`Message::issuers`] are.
    pub fn fingerprints(&self) -> Vec<String> {
        self.signers.iter().map(|signer| signer.part.fingerprint.clone()).collect()
    }

    /// Whether a part that signs now has signed this message too.
    pub fn have_signed(&self, message: &Message) -> bool {
        let ours = self.fingerprints();
        let mut signers = self.certificates.iter().flat_map(|key| key.signers_of(message));
        signers.any(|part| ours.contains(&part.fingerprint))
    }

    pub fn warnings(&self, now: Timestamp) -> Vec<String> {
        let parts = self.signers.iter().map(|signer| &signer.part);
        let expiries = parts.clone().filter_map(|part| KeyExpiry::of(part, now));
        let last_year = now.as_second() > END_OF_RSA_2048 - 365 * DAY;
        let short = parts.clone().filter(|part| last_year && is_short_rsa(part)).map(|part| {
            format!(
                "apt 3 refuses the RSA key {} from February 2030; rotate to a stronger one",
                part.fingerprint
            )
        });
        let expiring = expiries.filter(|key| key.is_near(now)).map(|key| key.to_string());
        expiring.chain(short).chain(parts.flat_map(caveats)).collect()
    }
}

pub(super) fn caveats(part: &KeyInfo) -> impl Iterator<Item = String> {
    part.caveats.iter().map(|why| {
        format!(
            "not every client accepts the signing key {}: {why}. Rotate to an Ed25519 key that is self-signed with SHA-256 or better",
            part.fingerprint
        )
    })
}

fn is_short_rsa(part: &KeyInfo) -> bool {
    part.rsa_bits.is_some_and(|bits| bits < 3072)
}

/// Refuses a part whose signatures some client would refuse.
pub(super) fn check_strength(part: &KeyInfo, now: Timestamp) -> Result<()> {
    let name = &part.fingerprint;
    let outdated = is_short_rsa(part) && now.as_second() >= END_OF_RSA_2048;
    let outdated = outdated.then_some("RSA with fewer than 3072 bits is too weak");
    if let Some(why) = part.weakness.as_deref().or(outdated) {
        bail!(
            "apt would refuse the signing key {name}: {why}. Use an Ed25519 or RSA 3072 key whose \
             self-signatures use SHA-256 or better"
        );
    }
    ensure!(
        part.created.as_second() <= now.as_second() + 60,
        "the signing key {name} was made in the future, at {}; check this machine's clock",
        part.created
    );
    Ok(())
}

impl Repository<'_> {
    fn generated_key(&self) -> PathBuf {
        self.config.state.keys().join("apt.asc")
    }

    /// The configured keys, else the generated one; none if that has yet to be made.
    fn key_sources(&self) -> Result<Vec<SigningKey>> {
        if !self.config.apt.signing_keys.is_empty() {
            return Ok(self.config.apt.signing_keys.clone());
        }
        let path = self.generated_key();
        if path.try_exists().with_context(|| format!("cannot read {}", path.display()))? {
            return Ok(vec![SigningKey { key: Source::File(path), passphrase: None }]);
        }
        ensure!(
            !self.exists()?,
            "the signing key {} is missing, and clients of the repository in {} trust no other. \
             Restore it from a backup. If it is lost, set [apt] signing_keys to a new key and run \
             `debwright repo sign --force`",
            path.display(),
            self.dir().display()
        );
        Ok(Vec::new())
    }

    /// Fails if a channel or the generated key has vanished. Quick, and needs no secret.
    pub fn check_present(&self) -> Result<()> {
        super::losses::refuse(self.lost_channels()?)?;
        self.key_sources().map(drop)
    }

    /// Whoever can read the repository must not be able to read a secret key.
    fn check_keys_are_private(&self) -> Result<()> {
        let real = |path: &std::path::Path| {
            let known = path.ancestors().find_map(|top| Some((top, top.canonicalize().ok()?)));
            known.map_or(path.into(), |(top, real)| {
                real.join(path.strip_prefix(top).unwrap_or(path))
            })
        };
        let configured = self.config.apt.signing_keys.iter().filter_map(|entry| match &entry.key {
            Source::File(path) => Some(path.clone()),
            _ => None,
        });
        let served = real(&self.dir());
        for secret in configured.chain([self.config.state.keys(), self.config.path.clone()]) {
            ensure!(
                !real(&secret).starts_with(&served),
                "{} lies inside the repository {}, which is meant to be public; give [apt] dir a \
                 folder of its own",
                secret.display(),
                served.display()
            );
        }
        Ok(())
    }

    /// `None` if the key has yet to be generated. Writes nothing.
    pub(super) fn unlock_keys(&self, now: Timestamp) -> Result<Option<Keys>> {
        self.check_keys_are_private()?;
        let (mut certificates, mut signers) = (Vec::<Certificate>::new(), Vec::new());
        for entry in self.key_sources()? {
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
        Ok(Some(Keys { public: openpgp::armour(certificates.iter())?, certificates, signers }))
    }

    /// For the holder of the repository's lock.
    pub(super) fn unlock_or_generate_keys(&self, now: Timestamp) -> Result<Keys> {
        if let Some(keys) = self.unlock_keys(now)? {
            return Ok(keys);
        }
        let key = Key::generate(&format!("{} archive signing key", self.config.apt.name))?;
        fs::create_dir(&self.config.state.keys(), 0o700)?;
        fs::write_atomic(&self.generated_key(), key.as_bytes(), 0o600)?;
        crate::base::fault::point("apt-key-generated");
        self.unlock_keys(Timestamp::now())?.context("the generated signing key has vanished")
    }

    /// The keys to sign with, still locked.
    pub(super) fn own_keys(&self) -> Result<Vec<Key>> {
        let keys = self.key_sources()?.into_iter().map(|entry| Key::read_all(&entry.key));
        Ok(keys.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// The text of `key.asc` and the keys in it; `None` before the first publish.
    pub(super) fn published_keys(&self) -> Result<Option<(String, Vec<Certificate>)>> {
        if !self.exists()? {
            return Ok(None);
        }
        let path = self.dir().join(PUBLIC_KEY);
        let read = || {
            let text = String::from_utf8(fs::read_limited(&path, MAX_PUBLIC_KEYS)?)?;
            let certificates = Certificate::parse_all(text.as_bytes())?;
            anyhow::Ok(Some((text, certificates)))
        };
        read().with_context(|| {
            format!("{} is damaged; `debwright repo sign` writes it again", path.display())
        })
    }

    /// Every expiry that matters, earliest first: of the keys that will sign, and of those that
    /// have signed as clients know them. A key that was extended counts once it is published.
    fn expiries(&self, now: Timestamp) -> Result<Vec<KeyExpiry>> {
        let mut keys: Vec<Vec<KeyInfo>> = Vec::new();
        if let Some((_, certificates)) = self.published_keys()? {
            let heads = self.heads()?;
            let issuers: Vec<_> =
                heads.iter().flat_map(|(_, head)| head.message.issuers()).collect();
            for certificate in certificates {
                let mut parts = certificate.parts()?;
                parts.retain(|part| issuers.contains(&part.fingerprint));
                keys.push(parts);
            }
        }
        match self.own_keys() {
            Ok(own) => keys.extend(own.into_iter().map(|key| key.parts)),
            // Only the service may have the secrets; the published keys tell enough.
            Err(_) if !keys.is_empty() => {}
            Err(error) => return Err(error),
        }
        let mut expiries = Vec::new();
        for parts in keys {
            let of_key = parts.iter().filter_map(|part| KeyExpiry::of(part, now));
            match parts.iter().all(|part| part.has_expired(now)) {
                true => expiries.extend(of_key.max()),
                false => expiries.extend(of_key.filter(|expiry| !expiry.expired)),
            }
        }
        expiries.sort();
        expiries.dedup();
        Ok(expiries)
    }

    /// Keys that lapse within 30 days or have lapsed. Writes nothing and generates no key.
    pub fn expiring_keys(&self, now: Timestamp) -> Result<Vec<KeyExpiry>> {
        Ok(self.expiries(now)?.into_iter().filter(|expiry| expiry.is_near(now)).collect())
    }

    /// What makes clients refuse the repository, now or soon. Needs no passphrase.
    pub fn warnings(&self, now: Timestamp) -> Result<Vec<String>> {
        let mut warnings: Vec<_> =
            self.expiring_keys(now)?.iter().map(ToString::to_string).collect();
        // Only the service may have the secrets.
        let keys = self.own_keys().unwrap_or_default();
        let parts = keys.iter().flat_map(|key| &key.parts).filter(|part| !part.has_expired(now));
        warnings.extend(parts.flat_map(caveats).chain(self.date_warning(now)));
        Ok(warnings)
    }

    /// The earliest expiry of any signing key.
    pub fn next_expiry(&self) -> Result<Option<Timestamp>> {
        Ok(self.expiries(Timestamp::now())?.first().map(|expiry| expiry.expires_at))
    }
}
