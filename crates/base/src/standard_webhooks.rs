//! The signatures of the Standard Webhooks specification, for what we send and what GitLab sends.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::secret::Secret;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub struct Key(Hmac<Sha256>);

impl Key {
    /// Verifiers decode the secret with or without its prefix. `None` if no base64 follows that.
    pub fn new(secret: &Secret) -> Option<Self> {
        let bytes = match secret.expose().strip_prefix("whsec_") {
            Some(encoded) => BASE64.decode(encoded).ok().filter(|key| !key.is_empty())?,
            None => BASE64.decode(secret.expose()).unwrap_or_else(|_| secret.expose().into()),
        };
        Hmac::new_from_slice(&bytes).ok().map(Self)
    }

    /// One entry of the header `webhook-signature`.
    pub fn sign(self, id: &str, timestamp: i64, body: &[u8]) -> String {
        let mac = self.0.chain_update(format!("{id}.{timestamp}.")).chain_update(body);
        format!("v1,{}", BASE64.encode(mac.finalize().into_bytes()))
    }
}
