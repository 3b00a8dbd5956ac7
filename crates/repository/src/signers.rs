//! The unlocked signing keys, and the checks that clients will accept their signatures.
//!
//! A *part* of a key is its primary key or one of its subkeys.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_openpgp::{Certificate, KeyInfo, Message, Signer};
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

const DAY: i64 = 24 * 3600;

/// How many days before a key expires the warnings start.
const NOTICE_DAYS: i64 = 30;

/// From 1 February 2030, apt 3 refuses RSA keys of fewer than 3072 bits.
const END_OF_RSA_2048: i64 = 1_896_134_400;

/// The time at which a signing key expires or has expired.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct KeyExpiry {
    pub expires_at: Timestamp,
    pub fingerprint: String,
    pub expired: bool,
}

impl KeyExpiry {
    /// Returns the expiry of a part, or `None` if the part never expires.
    pub(super) fn of(part: &KeyInfo, now: Timestamp) -> Option<Self> {
        Some(Self {
            expires_at: part.expires?,
            fingerprint: part.fingerprint.clone(),
            expired: part.has_expired(now),
        })
    }

    /// Whether the key has expired, or will expire soon enough to warn about.
    pub(super) fn is_near(&self, now: Timestamp) -> bool {
        self.expires_at.as_second() - now.as_second() <= NOTICE_DAYS * DAY
    }

    pub(super) fn diagnostic(&self) -> Diagnostic {
        let verb = if self.expired { "expired" } else { "expires" };
        Diagnostic::new(format!(
            "the signing key {} {verb} at {}",
            self.fingerprint, self.expires_at
        ))
        .hint("extend or rotate the key, then run `debwright repo sign`")
    }
}

/// Formats the expiry as a one-line warning that includes the advice.
impl fmt::Display for KeyExpiry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Diagnostic { message, hints, .. } = self.diagnostic();
        write!(f, "{message}; {}", hints.iter().join("; "))
    }
}

/// Keys that are unlocked and strong enough to sign with.
pub(super) struct Keys {
    pub certificates: Vec<Certificate>,
    pub signers: Vec<Signer>,
    /// The text of `key.asc`.
    pub public: String,
}

impl Keys {
    pub(crate) fn sign(&self, text: &str) -> Result<String> {
        debwright_openpgp::clear_sign(text, &self.signers).context("cannot sign the repository")
    }

    /// Returns the fingerprints of the signing parts, sorted like [`Message::issuers`].
    pub(crate) fn fingerprints(&self) -> Vec<String> {
        self.signers.iter().map(|signer| signer.part.fingerprint.clone()).collect()
    }

    /// Whether any of the current signing parts has made a good signature on the message.
    pub(crate) fn have_signed(&self, message: &Message) -> bool {
        let fingerprints = self.fingerprints();
        let mut signers = self.certificates.iter().flat_map(|key| key.signers_of(message));
        signers.any(|part| fingerprints.contains(&part.fingerprint))
    }

    /// Returns warnings about keys that some clients refuse, or will refuse soon.
    pub(crate) fn warnings(&self, now: Timestamp) -> Vec<String> {
        let parts = self.signers.iter().map(|signer| &signer.part);
        let mut warnings: Vec<String> = parts
            .clone()
            .filter_map(|part| KeyExpiry::of(part, now))
            .filter(|expiry| expiry.is_near(now))
            .map(|expiry| expiry.to_string())
            .collect();

        let rsa_2048_ends_soon = now.as_second() > END_OF_RSA_2048 - 365 * DAY;
        if rsa_2048_ends_soon {
            for part in parts.clone().filter(|part| is_short_rsa(part)) {
                warnings.push(format!(
                    "apt 3 refuses the RSA key {} from February 2030; rotate to a stronger key",
                    part.fingerprint
                ));
            }
        }
        warnings.extend(parts.flat_map(caveats));
        warnings
    }
}

/// Returns a warning for each reason why some clients do not accept the part.
pub(super) fn caveats(part: &KeyInfo) -> impl Iterator<Item = String> {
    part.caveats.iter().map(|reason| {
        format!(
            "not every client accepts the signing key {}: {reason}; rotate to an Ed25519 key \
             that is self-signed with SHA-256 or better",
            part.fingerprint
        )
    })
}

fn is_short_rsa(part: &KeyInfo) -> bool {
    part.rsa_bits.is_some_and(|bits| bits < 3072)
}

/// Fails if apt would refuse the part's signatures.
pub(super) fn check_strength(part: &KeyInfo, now: Timestamp) -> Result<()> {
    let fingerprint = &part.fingerprint;
    let is_outdated = is_short_rsa(part) && now.as_second() >= END_OF_RSA_2048;
    let outdated = is_outdated.then_some("RSA with fewer than 3072 bits is too weak");
    if let Some(reason) = part.weakness.as_deref().or(outdated) {
        bail!(
            Diagnostic::new(format!("apt would refuse the signing key {fingerprint}: {reason}"))
                .hint("use an Ed25519 or RSA 3072 key whose self-signatures use SHA-256 or better")
        );
    }
    ensure!(
        part.created.as_second() <= now.as_second() + 60,
        Diagnostic::new(format!(
            "the signing key {fingerprint} has a creation time in the future, {}",
            part.created
        ))
        .hint("check this machine's clock")
    );
    Ok(())
}
