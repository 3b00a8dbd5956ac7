//! Reading a repository's files from a directory, a web server or a bucket.

use std::io::{ErrorKind, Read};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::secret::redact;
use debwright_base::stop::Stop;
use debwright_model::config::s3::{Address, S3};
use reqwest::StatusCode;
use reqwest::blocking::Client;

use crate::bucket::Bucket;
use crate::head::{self, Index};
use crate::settings::Settings;

const MAX_INDEX: u64 = 256 << 20;
/// How long a server may be silent.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub enum Place {
    Directory(PathBuf),
    Server(Client, String),
    Bucket(Box<Bucket>),
}

/// The place has answered that it has no such file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Missing(String);

impl Place {
    /// Any bucket is read with the endpoint and the keys of `[apt.s3]`.
    pub fn at(address: &Address, settings: &Settings, stop: &Stop) -> Result<Self> {
        Ok(match address {
            Address::Directory(directory) => Self::Directory(directory.clone()),
            Address::Web(url) => {
                let client =
                    debwright_base::http::client().redirect(reqwest::redirect::Policy::default());
                Self::Server(client.timeout(PATIENCE).build()?, url.as_str().to_owned())
            }
            Address::Bucket(url) => {
                let needed = || {
                    Diagnostic::usage(format!(
                        "reading {url} takes an [apt.s3] table with its keys"
                    ))
                };
                let table = settings.s3.clone().ok_or_else(needed)?;
                Self::Bucket(Bucket::new(&S3 { url: url.clone(), ..table }, stop)?.into())
            }
        })
    }

    /// The repository that these settings mean, given the top.
    pub fn of(&self, settings: &Settings) -> Self {
        match self {
            Self::Directory(top) => Self::Directory(top.join(settings.directory())),
            Self::Server(client, top) => Self::Server(client.clone(), settings.address_under(top)),
            Self::Bucket(top) => Self::Bucket(top.within(&settings.directory()).into()),
        }
    }

    /// With no password, and no final slash.
    pub fn name(&self) -> String {
        let name = match self {
            Self::Directory(directory) => directory.display().to_string(),
            Self::Server(_, url) => redact(url),
            Self::Bucket(bucket) => bucket.address(""),
        };
        name.trim_end_matches('/').to_owned()
    }

    pub fn open(&self, file: &str) -> Result<Box<dyn Read>> {
        Ok(match self {
            Self::Directory(root) => match std::fs::File::open(root.join(file)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    Err(Missing(error.to_string()))?
                }
                opened => Box::new(opened?),
            },
            Self::Server(client, url) => {
                // As apt does: some object stores take `+` for a space.
                let url = format!("{url}/{}", file.replace('+', "%2B"));
                let response = client.get(url).send().map_err(reqwest::Error::without_url)?;
                let (status, said) =
                    (response.status(), format!("the server answered {}", response.status()));
                // A public bucket that may not be listed says that a missing file is forbidden.
                ensure!(
                    ![StatusCode::NOT_FOUND, StatusCode::FORBIDDEN].contains(&status),
                    Missing(said)
                );
                ensure!(status.is_success(), said);
                Box::new(response)
            }
            Self::Bucket(bucket) => Box::new(
                bucket.get(file)?.ok_or_else(|| Missing("it is not in the bucket".into()))?,
            ),
        })
    }

    pub fn read(&self, file: &str, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut read = || anyhow::Ok(self.open(file)?.take(limit + 1).read_to_end(&mut bytes)?);
        let size = read().with_context(|| format!("cannot read {file}"))?;
        ensure!(size as u64 <= limit, "{file} is larger than {limit} bytes");
        Ok(bytes)
    }

    pub fn read_if_there(&self, file: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        match self.read(file, limit) {
            Err(error) if error.is::<Missing>() => Ok(None),
            read => read.map(Some),
        }
    }

    pub fn read_index(&self, file: &str, index: &Index) -> Result<Vec<u8>> {
        let bytes = self.read(file, index.size.min(MAX_INDEX))?;
        ensure!(
            head::sha256(&bytes) == index.sha256,
            "{file} does not match its hash in InRelease"
        );
        Ok(bytes)
    }
}
