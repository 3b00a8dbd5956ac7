//! OpenPGP: reading keys, judging them as apt does, signing, and checking signatures.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use debwright_model::config::SecretSource;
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

/// gpgv wants one hash for all signatures of a file, and this one suits every kind of key.
const HASH: HashAlgorithm = HashAlgorithm::Sha512;

/// A primary key or subkey that may sign and is not revoked.
#[derive(Debug, Clone)]
pub struct KeyInfo {
    pub fingerprint: String,
    pub created: Timestamp,
    pub expires: Option<Timestamp>,
    pub rsa_bits: Option<u16>,
    /// Why some apt would refuse it.
    pub weakness: Option<String>,
    /// What only some clients refuse, with those clients. A team may have none of them.
    pub caveats: BTreeSet<&'static str>,
}

impl KeyInfo {
    fn new(key: &impl KeyDetails, binding: &Signature) -> Self {
        let created = Timestamp::from_second(key.created_at().as_secs().into()).unwrap_or_default();
        let life = binding.key_expiration_time().and_then(|life| life.as_secs());
        // An RSA key starts with the length of its modulus.
        let rsa_bits = match key.public_params() {
            PublicParams::RSA(rsa) => {
                rsa.to_bytes().ok().and_then(|b| Some(u16::from_be_bytes(*b.first_chunk()?)))
            }
            _ => None,
        };
        let weakness = match (key.public_params(), rsa_bits) {
            _ if key.version() != KeyVersion::V4 => {
                Some("it is not a version 4 key, the only kind that every apt reads".to_owned())
            }
            (_, Some(bits @ ..2048)) => Some(format!("RSA with {bits} bits is too weak")),
            (
                PublicParams::RSA(_)
                | PublicParams::EdDSALegacy(EddsaLegacyPublicParams::Ed25519 { .. })
                | PublicParams::ECDSA(
                    EcdsaPublicParams::P256 { .. }
                    | EcdsaPublicParams::P384 { .. }
                    | EcdsaPublicParams::P521 { .. },
                ),
                _,
            ) => weak_hash(binding).or_else(|| weak_hash(binding.embedded_signature()?)),
            _ => Some(format!("not every apt accepts its algorithm, {:?}", key.algorithm())),
        };
        let mut caveats = BTreeSet::new();
        let mut signatures = [Some(binding), binding.embedded_signature()].into_iter().flatten();
        if signatures.any(|signature| signature.hash_alg() == Some(HashAlgorithm::Sha224)) {
            caveats.insert("apt 3, as in Debian 13, refuses its SHA-224 self-signature");
        }
        if matches!(key.public_params(), PublicParams::ECDSA(EcdsaPublicParams::P521 { .. })) {
            caveats.insert("the apt of Ubuntu 24.04 refuses its curve, P-521");
        }
        Self {
            caveats,
            fingerprint: fingerprint(key),
            created,
            expires: life.and_then(|life| {
                Timestamp::from_second(created.as_second() + i64::from(life)).ok()
            }),
            rsa_bits,
            weakness,
        }
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }
}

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
    pub fn parse_all(bytes: &[u8]) -> Result<Vec<Self>> {
        Ok(parse_all(bytes)?.into_iter().map(Self).collect())
    }

    pub fn fingerprint(&self) -> String {
        fingerprint(&self.0.primary_key)
    }

    pub fn parts(&self) -> Result<Vec<KeyInfo>> {
        let SignedPublicKey { primary_key: primary, details, public_subkeys } = &self.0;
        let revoked = details.revocation_signatures.iter().any(|s| s.verify_key(primary).is_ok());
        ensure!(!revoked, "the key {} is revoked", self.fingerprint());
        let certifications = details.users.iter().flat_map(|user| {
            user.signatures.iter().filter(|signature| {
                signature.typ() != Some(SignatureType::CertRevocation)
                    && signature.verify_certification(primary, Tag::UserId, &user.id).is_ok()
            })
        });
        let direct = details.direct_signatures.iter().filter(|s| s.verify_key(primary).is_ok());
        let binding = newest(certifications).or_else(|| newest(direct)).with_context(|| {
            format!("the key {} has no valid self-signature", self.fingerprint())
        })?;
        let top = KeyInfo::new(primary, binding);
        let subkeys = public_subkeys.iter().filter_map(|subkey| self.subkey(subkey, &top));
        Ok(binding.key_flags().sign().then(|| top.clone()).into_iter().chain(subkeys).collect())
    }

    /// A subkey is no better, and lives no longer, than its primary key.
    fn subkey(&self, subkey: &SignedPublicSubKey, top: &KeyInfo) -> Option<KeyInfo> {
        let (primary, key) = (&self.0.primary_key, &subkey.key);
        let valid =
            subkey.signatures.iter().filter(|s| s.verify_subkey_binding(primary, key).is_ok());
        if valid.clone().any(|signature| signature.typ() == Some(SignatureType::SubkeyRevocation)) {
            return None;
        }
        let binding = newest(valid).filter(|binding| binding.key_flags().sign())?;
        binding.embedded_signature()?.verify_primary_key_binding(key, primary).ok()?;
        let part = KeyInfo::new(key, binding);
        Some(KeyInfo {
            expires: part.expires.into_iter().chain(top.expires).min(),
            weakness: top.weakness.clone().or(part.weakness),
            caveats: &top.caveats | &part.caveats,
            ..part
        })
    }

    /// The parts whose signature on the message is good.
    pub fn signers_of(&self, message: &Message) -> Vec<KeyInfo> {
        let good = |part: &KeyInfo| {
            let mut subkeys = self.0.public_subkeys.iter().map(|subkey| &subkey.key);
            match subkeys.find(|key| fingerprint(key) == part.fingerprint) {
                Some(subkey) => message.0.verify(subkey).is_ok(),
                None => message.0.verify(&self.0.primary_key).is_ok(),
            }
        };
        self.parts().unwrap_or_default().into_iter().filter(good).collect()
    }
}

/// All certificates in one armoured block.
pub fn armour<'a>(certificates: impl Iterator<Item = &'a Certificate>) -> Result<String> {
    let keys: Vec<_> = certificates.map(|certificate| &certificate.0).collect();
    let mut text = Vec::new();
    pgp::armor::write(&keys, pgp::armor::BlockType::PublicKey, &mut text, None, true)?;
    Ok(String::from_utf8(text)?)
}

/// Reads binary keys, or any number of armoured blocks as an editor may have saved them.
fn parse_all<T: Deserializable>(bytes: &[u8]) -> Result<Vec<T>> {
    const BEGIN: &str = "-----BEGIN PGP";
    let mut keys = Vec::new();
    match str::from_utf8(bytes) {
        Ok(text) => {
            for block in text.split(BEGIN).skip(1) {
                let lines: Vec<_> = block.lines().map(str::trim_end).collect();
                let block = format!("{BEGIN}{}\n", lines.join("\n"));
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
    /// The parts whose secret is at hand, oldest first; never empty.
    pub parts: Vec<KeyInfo>,
}

impl Key {
    /// A new key without an expiry date, armoured.
    pub fn generate(user: &str) -> Result<String> {
        let mut parameters = SecretKeyParamsBuilder::default();
        // GnuPG 2.2 knows Ed25519 only under its older number.
        parameters.key_type(KeyType::Ed25519Legacy).can_certify(true).can_sign(true);
        let key = parameters.primary_user_id(user.into()).build()?.generate(rand::thread_rng())?;
        Ok(key.to_armored_string(ArmorOptions::default())?)
    }

    pub fn read_all(source: &SecretSource) -> Result<Vec<Self>> {
        // The parser's own errors may quote the secret.
        let secrets = parse_all::<SignedSecretKey>(&source.bytes()?).map_err(|_| {
            anyhow!(
                "{source} holds no OpenPGP secret key; export one with \
                 `gpg --armor --export-secret-keys KEY`"
            )
        })?;
        secrets.into_iter().map(Self::new).collect::<Result<_>>().context(format!("in {source}"))
    }

    fn new(secret: SignedSecretKey) -> Result<Self> {
        let certificate = Certificate(secret.to_public_key());
        let subkeys = secret.secret_subkeys.iter().map(|subkey| &subkey.key);
        let at_hand: Vec<_> = subkeys
            .map(|key| (fingerprint(key), key.secret_params()))
            .chain([(certificate.fingerprint(), secret.primary_key.secret_params())])
            .filter_map(|(fingerprint, secret)| (!is_stub(secret)).then_some(fingerprint))
            .collect();
        let mut parts = certificate.parts()?;
        parts.retain(|part| at_hand.contains(&part.fingerprint));
        parts.sort_by_key(|part| part.created);
        ensure!(
            !parts.is_empty(),
            "the key {} has no part that can sign and whose secret is there",
            certificate.fingerprint()
        );
        Ok(Self { secret, certificate, parts })
    }

    /// Unlocks every part that has not expired; there must be one.
    pub fn unlock(&self, passphrase: Option<&SecretSource>, now: Timestamp) -> Result<Vec<Signer>> {
        let name = self.certificate.fingerprint();
        let live: Vec<_> = self.parts.iter().filter(|part| !part.has_expired(now)).collect();
        if let (None, Some(expired)) =
            (live.first(), self.parts.iter().flat_map(|p| p.expires).max())
        {
            bail!(
                "the signing key {name} expired on {}; extend it (`gpg --quick-set-expire`) and \
                 export it again, or use another",
                expired.to_string().split('T').next().unwrap_or_default()
            );
        }
        let password = match passphrase {
            Some(source) => source.resolve()?.expose().into(),
            None => Password::empty(),
        };
        let unlock = |part: &KeyInfo| {
            let mut subkeys = self.secret.secret_subkeys.iter().map(|subkey| &subkey.key);
            let key: Box<dyn SigningKey> =
                match subkeys.find(|key| fingerprint(key) == part.fingerprint).cloned() {
                    Some(mut key) => key.remove_password(&password).map(|()| Box::new(key)).ok()?,
                    None => {
                        let mut key = self.secret.primary_key.clone();
                        key.remove_password(&password).map(|()| Box::new(key)).ok()?
                    }
                };
            Some(Signer { part: part.clone(), key })
        };
        live.into_iter().map(unlock).collect::<Option<_>>().with_context(|| match passphrase {
            Some(source) => format!("the passphrase from {source} does not unlock the key {name}"),
            None => format!("the key {name} needs a passphrase; set `passphrase` beside it"),
        })
    }
}

/// What GnuPG exports in place of a secret that is offline or on a card.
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
        let (rng, key) = (rand::thread_rng(), Box::new(&*signer.key));
        DetachedSignature::sign_text_data(rng, &key, &Password::empty(), HASH, text.as_bytes())
    };
    let message = CleartextSignedMessage::new_many(text.trim_end(), |text| {
        signers.iter().map(|signer| Ok(sign(text, signer)?.signature)).collect()
    })?;
    Ok(message.to_armored_string(ArmorOptions::default())?)
}

/// An armoured detached signature, as git wants it for commits and tags.
pub fn sign_detached(
    key: &SecretSource,
    passphrase: Option<&SecretSource>,
    data: &[u8],
) -> Result<String> {
    let Ok([only]) = <[Key; 1]>::try_from(Key::read_all(key)?) else {
        bail!("{key} holds several keys; export only the one to sign with");
    };
    let signer = only.unlock(passphrase, Timestamp::now())?.pop().context("the key cannot sign")?;
    let (rng, key) = (rand::thread_rng(), Box::new(&*signer.key));
    let signature = DetachedSignature::sign_binary_data(rng, &key, &Password::empty(), HASH, data)?;
    Ok(signature.to_armored_string(ArmorOptions::default())?)
}

/// A clear-signed text.
#[derive(PartialEq)]
pub struct Message(CleartextSignedMessage);

impl Message {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let parsed = str::from_utf8(bytes)
            .ok()
            .and_then(|text| CleartextSignedMessage::from_string(text).ok());
        Ok(Self(parsed.context("it is no clear-signed OpenPGP message")?.0))
    }

    pub fn text(&self) -> &str {
        self.0.text()
    }

    /// The fingerprints that its signatures claim, sorted.
    pub fn issuers(&self) -> Vec<String> {
        let issuers = self.0.signatures().iter().flat_map(Signature::issuer_fingerprint);
        let mut issuers: Vec<_> = issuers.map(|issuer| format!("{issuer:X}")).collect();
        issuers.sort();
        issuers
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
            gpgv.args(["--keyring", "./key.gpg", "signature", "data"]).current_dir(&directory);
            assert_eq!(gpgv.output().unwrap().status.success(), good, "{data:?}");
        }
    }
}
