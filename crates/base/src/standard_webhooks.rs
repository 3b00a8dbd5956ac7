//! Signatures according to the Standard Webhooks specification. They are used for outgoing
//! notifications and for GitLab's incoming webhooks.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::secret::Secret;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// A key that signs webhook messages.
pub struct Key(Hmac<Sha256>);

impl Key {
    /// Derives the key from a secret. Like other verifiers, this decodes the secret as base64 with
    /// or without the `whsec_` prefix. Returns `None` if the prefix is not followed by valid
    /// base64.
    pub fn new(secret: &Secret) -> Option<Self> {
        let bytes = match secret.expose().strip_prefix("whsec_") {
            Some(encoded) => BASE64.decode(encoded).ok().filter(|key| !key.is_empty())?,
            None => BASE64.decode(secret.expose()).unwrap_or_else(|_| secret.expose().into()),
        };
        Hmac::new_from_slice(&bytes).ok().map(Self)
    }

    /// Signs a message, and returns one entry for the `webhook-signature` header.
    pub fn sign(self, id: &str, timestamp: i64, body: &[u8]) -> String {
        let mac = self.0.chain_update(format!("{id}.{timestamp}.")).chain_update(body);
        format!("v1,{}", BASE64.encode(mac.finalize().into_bytes()))
    }
}
