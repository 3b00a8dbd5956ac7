//! Loads and stores the ABI descriptions of releases, so that each release is read only once.

use anyhow::{Result, ensure};
use debwright_base::error::describe;
use debwright_model::Artifact;
use debwright_payload::abi::Description;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::inputs::Inputs;

/// The limit on the size of a stored description, which must fit into a message to an executor.
pub const MAX_DESCRIPTION_BYTES: usize = 15 << 20;

/// Identifies the packages that a description is of. It can be used as a file name.
///
/// It consists of the SHA-256 digest of the first package, and a digest of all the packages'
/// digests.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct DescriptionKey(String);

/// The descriptions of a release and of its baseline, as far as they are at hand.
#[derive(Default)]
pub struct Descriptions {
    pub old: Option<Description>,
    pub new: Option<Description>,
}

impl DescriptionKey {
    /// Returns `None` if there are no packages. Debug packages do not count, because they follow
    /// from the others.
    pub fn of(packages: &[Artifact]) -> Option<Self> {
        let packages = packages.iter().filter(|package| !package.is_debug());
        let digests = packages.map(|package| package.sha256.as_str()).sorted().collect_vec();
        let all = hex::encode(&Sha256::digest(digests.concat())[..16]);
        Some(Self(format!("{}-{all}", digests.first()?)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the digest of one of the packages. Once that package is gone, the description is of
    /// no use.
    pub fn package_sha256(&self) -> &str {
        self.0.split('-').next().unwrap_or_default()
    }

    /// Returns the stored description. If it is damaged or has another format, the gates read the
    /// packages again.
    pub(crate) fn load(
        &self,
        inputs: &dyn Inputs,
        log: &mut dyn FnMut(&str),
    ) -> Result<Option<Description>> {
        let Some(bytes) = inputs.abi_description(self)? else { return Ok(None) };
        let description = Description::decode(&bytes).inspect_err(|error| {
            log(&format!("a stored ABI description is not usable: {}", describe(error)));
        });
        Ok(description.ok())
    }

    pub(crate) fn store(&self, description: &Description, inputs: &dyn Inputs) -> Result<()> {
        let bytes = description.encode()?;
        if bytes.len() <= MAX_DESCRIPTION_BYTES {
            inputs.store_abi_description(self, &bytes)?;
        }
        Ok(())
    }
}

impl TryFrom<String> for DescriptionKey {
    type Error = anyhow::Error;

    fn try_from(key: String) -> Result<Self> {
        let is_digest = |text: &str, length| text.len() == length && hex::decode(text).is_ok();
        let is_valid = key
            .split_once('-')
            .is_some_and(|(first, all)| is_digest(first, 64) && is_digest(all, 32));
        ensure!(is_valid, "it is not the key of an ABI description");
        Ok(Self(key))
    }
}
