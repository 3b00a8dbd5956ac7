//! Keys that are fit to sign the repository with, and when clients stop accepting them.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use debwright_openpgp::{Certificate, KeyInfo, Message, Signer};
use jiff::Timestamp;
use serde::Serialize;

const DAY: i64 = 24 * 3600;

const NOTICE_DAYS: i64 = 30;

/// From 1 February 2030, apt 3 refuses RSA keys of fewer than 3072 bits.
const END_OF_RSA_2048: i64 = 1_896_134_400;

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
    pub certificates: Vec<Certificate>,
    pub signers: Vec<Signer>,
    /// The text of `key.asc`.
    pub public: String,
}

impl Keys {
    pub fn sign(&self, text: &str) -> Result<String> {
        debwright_openpgp::clear_sign(text, &self.signers).context("cannot sign the repository")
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
