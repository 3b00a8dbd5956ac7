//! Reads a repository's files from a directory, a web server or a bucket.

use std::io::{ErrorKind, Read};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::http;
use debwright_base::secret::redact;
use debwright_base::stop::Stop;
use debwright_model::config::s3::{Address, S3};
use reqwest::StatusCode;
use reqwest::blocking::Client;
use reqwest::redirect::Policy;

use crate::bucket::Bucket;
use crate::head::{self, Index};
use crate::settings::Settings;

const MAX_INDEX_SIZE: u64 = 256 << 20;
/// How long to wait for a server that sends nothing.
const TIMEOUT: Duration = Duration::from_secs(30);

/// A source from which a repository, or a copy of it, can be read.
#[derive(Clone)]
pub enum Location {
    Directory(PathBuf),
    Server(Client, String),
    Bucket(Box<Bucket>),
}

/// The error for a file that does not exist at the location.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Missing(String);

impl Location {
    /// Returns the location for an address. Any bucket is read with the endpoint and the
    /// credentials of `[apt.s3]`.
    pub fn at(address: &Address, settings: &Settings, stop: &Stop) -> Result<Self> {
        Ok(match address {
            Address::Directory(directory) => Self::Directory(directory.clone()),
            Address::Web(url) => {
                let client = http::client().redirect(Policy::default());
                Self::Server(client.timeout(TIMEOUT).build()?, url.as_str().to_owned())
            }
            Address::Bucket(url) => {
                let Some(table) = settings.s3.clone() else {
                    bail!(
                        Diagnostic::usage(format!("cannot read {url} without credentials"))
                            .hint("add an [apt.s3] table with the keys for the bucket")
                    );
                };
                Self::Bucket(Bucket::new(&S3 { url: url.clone(), ..table }, stop)?.into())
            }
        })
    }

    /// Returns the location of the repository that `settings` describe. `self` must be the
    /// top-level location.
    pub fn of(&self, settings: &Settings) -> Self {
        match self {
            Self::Directory(top) => Self::Directory(top.join(settings.directory())),
            Self::Server(client, top) => Self::Server(client.clone(), settings.address_under(top)),
            Self::Bucket(top) => Self::Bucket(top.within(&settings.directory()).into()),
        }
    }

    /// Returns the address for use in messages, without a password or a trailing slash.
    pub fn name(&self) -> String {
        let name = match self {
            Self::Directory(directory) => directory.display().to_string(),
            Self::Server(_, url) => redact(url),
            Self::Bucket(bucket) => bucket.address(""),
        };
        name.trim_end_matches('/').to_owned()
    }

    /// Opens a file. Fails with [`Missing`] if the file does not exist.
    pub fn open(&self, file: &str) -> Result<Box<dyn Read>> {
        Ok(match self {
            Self::Directory(root) => match std::fs::File::open(root.join(file)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    Err(Missing(error.to_string()))?
                }
                opened => Box::new(opened?),
            },
            Self::Server(client, url) => {
                // apt escapes `+` too, because some object stores decode it as a space.
                let url = format!("{url}/{}", file.replace('+', "%2B"));
                let response = client.get(url).send().map_err(reqwest::Error::without_url)?;
                let status = response.status();
                let message = format!("the server answered {status}");
                // A public bucket that cannot be listed reports a missing file as forbidden.
                ensure!(
                    ![StatusCode::NOT_FOUND, StatusCode::FORBIDDEN].contains(&status),
                    Missing(message)
                );
                ensure!(status.is_success(), message);
                Box::new(response)
            }
            Self::Bucket(bucket) => Box::new(
                bucket.get(file)?.ok_or_else(|| Missing("the file is not in the bucket".into()))?,
            ),
        })
    }

    /// Reads a whole file. Fails if the file is larger than `limit` bytes.
    pub fn read(&self, file: &str, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut read = || anyhow::Ok(self.open(file)?.take(limit + 1).read_to_end(&mut bytes)?);
        let size = read().with_context(|| format!("cannot read {file}"))?;
        ensure!(size as u64 <= limit, "{file} is larger than {limit} bytes");
        Ok(bytes)
    }

    pub(crate) fn read_if_exists(&self, file: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        match self.read(file, limit) {
            Err(error) if error.is::<Missing>() => Ok(None),
            result => result.map(Some),
        }
    }

    /// Reads an index, and checks it against the hash from the channel's head.
    pub(crate) fn read_index(&self, file: &str, index: &Index) -> Result<Vec<u8>> {
        let bytes = self.read(file, index.size.min(MAX_INDEX_SIZE))?;
        ensure!(
            head::sha256(&bytes) == index.sha256,
            "{file} does not match its hash in InRelease"
        );
        Ok(bytes)
    }
}
