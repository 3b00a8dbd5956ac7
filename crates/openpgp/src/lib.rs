//! OpenPGP for debwright: reading keys, signing, and verifying signatures.
//!
//! debwright signs its APT repository, and optionally its commits and tags, without GnuPG. This
//! crate wraps the `pgp` crate for that purpose, and checks keys against what apt accepts.
//!
//! An OpenPGP key consists of a primary key and any number of subkeys. This crate calls each of
//! them a *part*, and describes a part that can sign with a [`KeyInfo`].
//!
//! - A [`Certificate`] is a public key. It lists its parts, and verifies a clear-signed [`Message`]
//!   such as an `InRelease` file.
//! - A [`Key`] is a secret key, read from a secret in the config or newly generated. Unlocking it
//!   gives a [`Signer`] for each part that has not expired.
//! - [`clear_sign`] makes an `InRelease` file, [`sign_detached`] signs for git, and [`armour`]
//!   exports public keys.

#![warn(unreachable_pub)]

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_model::config::SecretSource;
use itertools::Itertools;
use jiff::Timestamp;
use pgp::composed::{
    ArmorOptions, CleartextSignedMessage, Deserializable, DetachedSignature, KeyType,
    SecretKeyParamsBuilder, SignedPublicKey, SignedPublicSubKey, SignedSecretKey,
};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureType};
use pgp::ser::Serialize;
use pgp::types::{
    EcdsaPublicParams, EddsaLegacyPublicParams, KeyDetails, KeyVersion, Password, PublicParams,
    S2kParams, SecretParams, SigningKey, StringToKey, Tag,
};

/// gpgv requires that all signatures of a file use the same hash. SHA-512 suits every kind of key.
const HASH: HashAlgorithm = HashAlgorithm::Sha512;

/// A primary key or subkey that may sign and is not revoked.
#[derive(Debug, Clone)]
pub struct KeyInfo {
    pub fingerprint: String,
    pub created: Timestamp,
    pub expires: Option<Timestamp>,
    pub rsa_bits: Option<u16>,
    /// The reason why a supported version of apt would refuse the key.
    pub weakness: Option<String>,
    /// Properties that only certain clients refuse. Each text names those clients, because a team
    /// may have none of them.
    pub caveats: BTreeSet<&'static str>,
}

impl KeyInfo {
    /// Describes a key, given the self-signature that states its flags and its expiry.
    fn new(key: &impl KeyDetails, binding: &Signature) -> Self {
        let created = Timestamp::from_second(key.created_at().as_secs().into()).unwrap_or_default();
        let lifetime = binding.key_expiration_time().and_then(|lifetime| lifetime.as_secs());
        let expires = lifetime.and_then(|seconds| {
            Timestamp::from_second(created.as_second() + i64::from(seconds)).ok()
        });
        let rsa_bits = rsa_bits(key);
        Self {
            fingerprint: fingerprint(key),
            created,
            expires,
            rsa_bits,
            weakness: weakness(key, binding, rsa_bits),
            caveats: caveats(key, binding),
        }
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }
}

/// Returns the length of the modulus, if this is an RSA key.
fn rsa_bits(key: &impl KeyDetails) -> Option<u16> {
    let PublicParams::RSA(rsa) = key.public_params() else {
        return None;
    };
    // A serialized RSA key starts with the length of its modulus.
    let bytes = rsa.to_bytes().ok()?;
    Some(u16::from_be_bytes(*bytes.first_chunk()?))
}

/// Returns the reason why a supported version of apt would refuse the key, if there is one.
fn weakness(key: &impl KeyDetails, binding: &Signature, rsa_bits: Option<u16>) -> Option<String> {
    if key.version() != KeyVersion::V4 {
        return Some("it is not a version 4 key, the only kind that every apt reads".to_owned());
    }
    if let Some(bits @ ..2048) = rsa_bits {
        return Some(format!("RSA with {bits} bits is too weak"));
    }
    match key.public_params() {
        PublicParams::RSA(_)
        | PublicParams::EdDSALegacy(EddsaLegacyPublicParams::Ed25519 { .. })
        | PublicParams::ECDSA(
            EcdsaPublicParams::P256 { .. }
            | EcdsaPublicParams::P384 { .. }
            | EcdsaPublicParams::P521 { .. },
        ) => weak_hash(binding).or_else(|| weak_hash(binding.embedded_signature()?)),
        _ => Some(format!("not every apt accepts its algorithm, {:?}", key.algorithm())),
    }
}

/// Describes each property of the key that only certain clients refuse.
fn caveats(key: &impl KeyDetails, binding: &Signature) -> BTreeSet<&'static str> {
    let mut caveats = BTreeSet::new();
    let mut signatures = [Some(binding), binding.embedded_signature()].into_iter().flatten();
    if signatures.any(|signature| signature.hash_alg() == Some(HashAlgorithm::Sha224)) {
        caveats.insert("apt 3, as in Debian 13, refuses its SHA-224 self-signature");
    }
    if matches!(key.public_params(), PublicParams::ECDSA(EcdsaPublicParams::P521 { .. })) {
        caveats.insert("the apt of Ubuntu 24.04 refuses its curve, P-521");
    }
    caveats
}

/// Describes the signature's hash algorithm, if apt considers it too weak.
fn weak_hash(signature: &Signature) -> Option<String> {
    let name = match signature.hash_alg()? {
        HashAlgorithm::Sha1 => "SHA-1",
        HashAlgorithm::Md5 => "MD5",
        HashAlgorithm::Ripemd160 => "RIPEMD-160",
        _ => return None,
    };
    Some(format!("its self-signature uses {name}, which is too weak"))
}

fn fingerprint(key: &impl KeyDetails) -> String {
    format!("{:X}", key.fingerprint())
}

fn newest<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    signatures.max_by_key(|signature| signature.created().map(|time| time.as_secs()))
}

/// A public key with its subkeys.
#[derive(Debug, Clone)]
pub struct Certificate(SignedPublicKey);

impl Certificate {
    /// Reads all certificates in a binary or armoured export.
    pub fn parse_all(bytes: &[u8]) -> Result<Vec<Self>> {
        Ok(parse_all(bytes)?.into_iter().map(Self).collect())
    }

    pub fn fingerprint(&self) -> String {
        fingerprint(&self.0.primary_key)
    }

    /// Lists the primary key and the subkeys that may sign. Fails if the primary key is revoked or
    /// has no valid self-signature.
    pub fn parts(&self) -> Result<Vec<KeyInfo>> {
        let SignedPublicKey { primary_key: primary, details, public_subkeys } = &self.0;
        let revoked = details
            .revocation_signatures
            .iter()
            .any(|signature| signature.verify_key(primary).is_ok());
        ensure!(!revoked, "the key {} is revoked", self.fingerprint());

        let certifications = details.users.iter().flat_map(|user| {
            user.signatures.iter().filter(|signature| {
                signature.typ() != Some(SignatureType::CertRevocation)
                    && signature.verify_certification(primary, Tag::UserId, &user.id).is_ok()
            })
        });
        let direct = details
            .direct_signatures
            .iter()
            .filter(|signature| signature.verify_key(primary).is_ok());
        let binding = newest(certifications).or_else(|| newest(direct)).with_context(|| {
            format!("the key {} has no valid self-signature", self.fingerprint())
        })?;

        let primary_info = KeyInfo::new(primary, binding);
        let mut parts = Vec::new();
        if binding.key_flags().sign() {
            parts.push(primary_info.clone());
        }
        parts.extend(public_subkeys.iter().filter_map(|subkey| self.subkey(subkey, &primary_info)));
        Ok(parts)
    }

    /// Describes a subkey, unless it is revoked, may not sign or is not properly bound. A subkey
    /// inherits the weaknesses of its primary key, and expires no later.
    fn subkey(&self, subkey: &SignedPublicSubKey, primary_info: &KeyInfo) -> Option<KeyInfo> {
        let primary = &self.0.primary_key;
        let key = &subkey.key;
        let valid = subkey
            .signatures
            .iter()
            .filter(|signature| signature.verify_subkey_binding(primary, key).is_ok());
        if valid.clone().any(|signature| signature.typ() == Some(SignatureType::SubkeyRevocation)) {
            return None;
        }
        let binding = newest(valid).filter(|binding| binding.key_flags().sign())?;
        binding.embedded_signature()?.verify_primary_key_binding(key, primary).ok()?;
        let part = KeyInfo::new(key, binding);
        Some(KeyInfo {
            expires: part.expires.into_iter().chain(primary_info.expires).min(),
            weakness: primary_info.weakness.clone().or(part.weakness),
            caveats: &primary_info.caveats | &part.caveats,
            ..part
        })
    }

    /// Returns the parts that have made a valid signature on the message.
    pub fn signers_of(&self, message: &Message) -> Vec<KeyInfo> {
        let has_signed = |part: &KeyInfo| {
            let mut subkeys = self.0.public_subkeys.iter().map(|subkey| &subkey.key);
            match subkeys.find(|key| fingerprint(key) == part.fingerprint) {
                Some(subkey) => message.0.verify(subkey).is_ok(),
                None => message.0.verify(&self.0.primary_key).is_ok(),
            }
        };
        self.parts().unwrap_or_default().into_iter().filter(has_signed).collect()
    }
}

/// Exports all certificates as one armoured block.
pub fn armour<'a>(certificates: impl Iterator<Item = &'a Certificate>) -> Result<String> {
    let keys: Vec<_> = certificates.map(|certificate| &certificate.0).collect();
    let mut text = Vec::new();
    pgp::armor::write(&keys, pgp::armor::BlockType::PublicKey, &mut text, None, true)?;
    Ok(String::from_utf8(text)?)
}

/// Reads binary keys, or any number of armoured blocks. It tolerates the line endings and trailing
/// white space that an editor may have added.
fn parse_all<T: Deserializable>(bytes: &[u8]) -> Result<Vec<T>> {
    const BEGIN: &str = "-----BEGIN PGP";
    let mut keys = Vec::new();
    match str::from_utf8(bytes) {
        Ok(text) => {
            for block in text.split(BEGIN).skip(1) {
                let block = format!("{BEGIN}{}\n", block.lines().map(str::trim_end).join("\n"));
                keys.extend(T::from_string_many(&block)?.0);
            }
        }
        Err(_) => keys.extend(T::from_bytes_many(bytes)?),
    }
    ensure!(!keys.is_empty(), "no key found");
    Ok(keys.into_iter().collect::<Result<_, _>>()?)
}

/// A secret key with its subkeys.
pub struct Key {
    secret: SignedSecretKey,
    pub certificate: Certificate,
    /// The parts whose secret is available, oldest first. The list is never empty.
    pub parts: Vec<KeyInfo>,
}

impl Key {
    /// Generates a secret key that does not expire, and returns it armoured.
    pub fn generate(user: &str) -> Result<String> {
        let mut parameters = SecretKeyParamsBuilder::default();
        // GnuPG 2.2 knows Ed25519 only under its legacy algorithm id.
        parameters.key_type(KeyType::Ed25519Legacy).can_certify(true).can_sign(true);
        let key = parameters.primary_user_id(user.into()).build()?.generate(rand::thread_rng())?;
        Ok(key.to_armored_string(ArmorOptions::default())?)
    }

    /// Reads all secret keys in a secret of the config.
    pub fn read_all(source: &SecretSource) -> Result<Vec<Self>> {
        // The parser's own errors may quote the secret.
        let secrets = parse_all::<SignedSecretKey>(&source.bytes()?).map_err(|_| {
            Diagnostic::new(format!("{source} contains no OpenPGP secret key"))
                .hint("export a key with `gpg --armor --export-secret-keys KEY`")
        })?;
        secrets.into_iter().map(Self::new).collect::<Result<_>>().context(format!("in {source}"))
    }

    fn new(secret: SignedSecretKey) -> Result<Self> {
        let certificate = Certificate(secret.to_public_key());
        let subkeys = secret.secret_subkeys.iter().map(|subkey| &subkey.key);
        let with_secret: Vec<_> = subkeys
            .map(|key| (fingerprint(key), key.secret_params()))
            .chain([(certificate.fingerprint(), secret.primary_key.secret_params())])
            .filter(|(_, params)| !is_stub(params))
            .map(|(fingerprint, _)| fingerprint)
            .collect();

        let mut parts = certificate.parts()?;
        parts.retain(|part| with_secret.contains(&part.fingerprint));
        parts.sort_by_key(|part| part.created);
        ensure!(
            !parts.is_empty(),
            "the key {} contains no secret for a primary key or subkey that can sign",
            certificate.fingerprint()
        );
        Ok(Self { secret, certificate, parts })
    }

    /// Unlocks every part that has not expired. Fails if all parts have expired.
    pub fn unlock(&self, passphrase: Option<&SecretSource>, now: Timestamp) -> Result<Vec<Signer>> {
        let name = self.certificate.fingerprint();
        let unexpired: Vec<_> = self.parts.iter().filter(|part| !part.has_expired(now)).collect();
        if unexpired.is_empty()
            && let Some(expiry) = self.parts.iter().filter_map(|part| part.expires).max()
        {
            let date = expiry.strftime("%Y-%m-%d");
            bail!(
                Diagnostic::new(format!("the signing key {name} expired on {date}"))
                    .hint("extend the key with `gpg --quick-set-expire` and export it again")
                    .hint("configure another key if this one cannot be extended")
            );
        }

        let password = match passphrase {
            Some(source) => source.resolve()?.expose().into(),
            None => Password::empty(),
        };
        let signers: Option<Vec<_>> =
            unexpired.into_iter().map(|part| self.unlock_part(part, &password)).collect();
        match (signers, passphrase) {
            (Some(signers), _) => Ok(signers),
            (None, Some(source)) => {
                bail!("the passphrase from {source} does not unlock the key {name}")
            }
            (None, None) => bail!(
                Diagnostic::new(format!("the key {name} needs a passphrase"))
                    .hint("set `passphrase` next to `key` in the config")
            ),
        }
    }

    /// Decrypts the secret of one part. Returns `None` if the password is wrong.
    fn unlock_part(&self, part: &KeyInfo, password: &Password) -> Option<Signer> {
        let mut subkeys = self.secret.secret_subkeys.iter().map(|subkey| &subkey.key);
        let key: Box<dyn SigningKey> =
            match subkeys.find(|key| fingerprint(key) == part.fingerprint) {
                Some(subkey) => {
                    let mut subkey = subkey.clone();
                    subkey.remove_password(password).ok()?;
                    Box::new(subkey)
                }
                None => {
                    let mut primary = self.secret.primary_key.clone();
                    primary.remove_password(password).ok()?;
                    Box::new(primary)
                }
            };
        Some(Signer { part: part.clone(), key })
    }
}

/// Whether this is the stub that GnuPG exports for a secret that is offline or on a card.
fn is_stub(secret: &SecretParams) -> bool {
    let SecretParams::Encrypted(secret) = secret else {
        return false;
    };
    matches!(
        secret.string_to_key_params(),
        S2kParams::Cfb { s2k: StringToKey::Private { .. }, .. }
            | S2kParams::MalleableCfb { s2k: StringToKey::Private { .. }, .. }
    )
}

/// An unlocked part of a key.
pub struct Signer {
    pub part: KeyInfo,
    key: Box<dyn SigningKey>,
}

/// Signs a text with every signer, in the form of `InRelease`.
pub fn clear_sign(text: &str, signers: &[Signer]) -> Result<String> {
    let sign = |text: &str, signer: &Signer| {
        let rng = rand::thread_rng();
        let key = Box::new(&*signer.key);
        DetachedSignature::sign_text_data(rng, &key, &Password::empty(), HASH, text.as_bytes())
    };
    let message = CleartextSignedMessage::new_many(text.trim_end(), |text| {
        signers.iter().map(|signer| Ok(sign(text, signer)?.signature)).collect()
    })?;
    Ok(message.to_armored_string(ArmorOptions::default())?)
}

/// Makes an armoured detached signature, which is the form that git uses for commits and tags.
pub fn sign_detached(
    key: &SecretSource,
    passphrase: Option<&SecretSource>,
    data: &[u8],
) -> Result<String> {
    let Ok([only_key]) = <[Key; 1]>::try_from(Key::read_all(key)?) else {
        bail!(
            Diagnostic::new(format!("{key} contains several keys"))
                .hint("export only the key to sign with")
        );
    };
    let signer =
        only_key.unlock(passphrase, Timestamp::now())?.pop().context("the key cannot sign")?;
    let rng = rand::thread_rng();
    let key = Box::new(&*signer.key);
    let signature = DetachedSignature::sign_binary_data(rng, &key, &Password::empty(), HASH, data)?;
    Ok(signature.to_armored_string(ArmorOptions::default())?)
}

/// A clear-signed text.
#[derive(PartialEq)]
pub struct Message(CleartextSignedMessage);

impl Message {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (message, _headers) = str::from_utf8(bytes)
            .ok()
            .and_then(|text| CleartextSignedMessage::from_string(text).ok())
            .context("the file is not a clear-signed OpenPGP message")?;
        Ok(Self(message))
    }

    pub fn text(&self) -> &str {
        self.0.text()
    }

    /// Returns the fingerprints that the signatures claim, sorted. The signatures are not verified.
    pub fn issuers(&self) -> Vec<String> {
        let issuers = self.0.signatures().iter().flat_map(Signature::issuer_fingerprint);
        issuers.map(|issuer| format!("{issuer:X}")).sorted().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use debwright_base::secret::Secret;

    #[test]
    fn gpgv_accepts_a_detached_signature_for_the_signed_bytes_only() {
        let key = SecretSource::Literal(Secret::new(Key::generate("<bot@example.com>").unwrap()));
        let public = Key::read_all(&key).unwrap()[0].certificate.0.to_bytes().unwrap();
        let directory = tempfile::tempdir().unwrap();
        let write =
            |name, bytes: &[u8]| std::fs::write(directory.path().join(name), bytes).unwrap();
        write("key.gpg", &public);
        write("signature", sign_detached(&key, None, b"tree 1\n").unwrap().as_bytes());
        for (data, good) in [("tree 1\n", true), ("tree 1\r\n", false)] {
            write("data", data.as_bytes());
            let mut gpgv = std::process::Command::new("gpgv");
            // gpgv reads a clock that lags by a few milliseconds, so the key can seem too new.
            gpgv.arg("--ignore-time-conflict");
            gpgv.args(["--keyring", "./key.gpg", "signature", "data"]).current_dir(&directory);
            let output = gpgv.output().unwrap();
            assert_eq!(output.status.success(), good, "{data:?}: {output:?}");
        }
    }
}
