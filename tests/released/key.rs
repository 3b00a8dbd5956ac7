//! The signing key of the released fixtures. It is derived from a fixed seed, so that no secret
//! key has to be committed.

use pgp::composed::{ArmorOptions, KeyType, SecretKeyParamsBuilder};
use rand::{CryptoRng, RngCore};

/// A generator of constant bytes. An Ed25519 secret key is just 32 random bytes, so this gives the
/// same key with any library.
struct Seed;

impl RngCore for Seed {
    fn fill_bytes(&mut self, bytes: &mut [u8]) {
        bytes.fill(0x5e);
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), rand::Error> {
        self.fill_bytes(bytes);
        Ok(())
    }

    fn next_u32(&mut self) -> u32 {
        u32::from_ne_bytes([0x5e; 4])
    }

    fn next_u64(&mut self) -> u64 {
        u64::from_ne_bytes([0x5e; 8])
    }
}

impl CryptoRng for Seed {}

/// Returns the key in the format in which debwright stores a key that it has generated.
pub fn armoured() -> String {
    let mut parameters = SecretKeyParamsBuilder::default();
    parameters.key_type(KeyType::Ed25519Legacy).can_certify(true).can_sign(true);
    // The time is part of the fingerprint.
    parameters.created_at(pgp::types::Timestamp::from_secs(1_700_000_000));
    parameters.primary_user_id("debwright archive signing key".into());
    let key = parameters.build().unwrap().generate(Seed).unwrap();
    key.to_armored_string(ArmorOptions::default()).unwrap()
}
