//! A channel's head: the signed `InRelease` file, which lists every index by its hash.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, ensure};
use debwright_deb::format::Paragraph;
use debwright_model::version::Version;
use debwright_model::{Channel, ProjectName};
use debwright_openpgp::{Certificate, Message};
use itertools::Itertools;
use jiff::Timestamp;
use jiff::fmt::rfc2822::{DateTimeParser, DateTimePrinter};
use sha2::{Digest, Sha256};

/// How many seconds a channel's date may be in the future before apt refuses the channel.
pub(crate) const CLOCK_SKEW: i64 = 10;
pub(crate) const NAME: &str = "InRelease";
pub(crate) const MAX_SIZE: u64 = 4 << 20;
/// The field that lists each project's current version, so that a status page need not read the
/// catalog.
const CURRENT_FIELD: &str = "Debwright-Current";

/// A file that the head lists.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Index {
    /// The path relative to the channel's directory.
    pub path: String,
    pub sha256: String,
    pub size: u64,
}

/// Returns the SHA-256 of the bytes in hexadecimal.
pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl Index {
    /// Returns the path at which this version of the index stays available after a newer version
    /// has replaced it at `path`.
    pub(crate) fn by_hash(&self) -> String {
        let directory = &self.path[..self.path.rfind('/').map_or(0, |slash| slash + 1)];
        format!("{directory}by-hash/SHA256/{}", self.sha256)
    }

    pub(crate) fn is_packages(&self) -> bool {
        self.path.ends_with("/Packages")
    }

    fn parse(line: &str) -> Option<Self> {
        let [sha256, size, path] = line.split_whitespace().collect::<Vec<_>>().try_into().ok()?;
        let is_valid = sha256.len() == 64
            && sha256.bytes().all(|byte| byte.is_ascii_hexdigit())
            && path.split('/').all(|part| !["", ".."].contains(&part));
        if !is_valid {
            return None;
        }
        let size = size.parse().ok()?;
        Some(Self { path: path.to_owned(), sha256: sha256.to_owned(), size })
    }
}

/// The fields of a head.
pub(crate) struct Contents {
    pub origin: String,
    pub suite: String,
    pub date: Timestamp,
    pub architectures: BTreeSet<String>,
    /// The current version of each project.
    pub current: BTreeMap<String, String>,
    pub indexes: Vec<Index>,
}

impl Contents {
    /// Renders the text to sign.
    pub(crate) fn render(&self) -> Result<String> {
        let Self { origin, suite, .. } = self;
        let date =
            DateTimePrinter::new().timestamp_to_rfc9110_string(&self.date)?.replace("GMT", "UTC");
        let architectures = self.architectures.iter().join(" ");
        let mut text = format!(
            "Origin: {origin}\nLabel: {origin}\nSuite: {suite}\nCodename: {suite}\nDate: {date}\n\
             Architectures: {architectures}\nComponents: main\nAcquire-By-Hash: yes\nSHA256:\n"
        );
        for Index { path, sha256, size } in &self.indexes {
            text += &format!(" {sha256} {size} {path}\n");
        }
        if !self.current.is_empty() {
            text += &format!("{CURRENT_FIELD}:\n");
            for (project, version) in &self.current {
                text += &format!(" {project} {version}\n");
            }
        }
        ensure!(text.len() as u64 <= MAX_SIZE / 2, "the channel {suite} has too many projects");
        Ok(text)
    }

    /// Returns the architectures that the channel serves. The other declared architectures have
    /// only an empty, uncompressed index.
    pub(crate) fn indexed_architectures(&self) -> impl Iterator<Item = &str> {
        let paths = self.indexes.iter().map(|index| index.path.as_str());
        paths.filter_map(|path| path.strip_prefix("main/binary-")?.strip_suffix("/Packages.gz"))
    }

    pub(crate) fn version_of(&self, project: &ProjectName) -> Option<Version> {
        self.current.get(project.as_str())?.parse().ok()
    }
}

/// A parsed `InRelease` file, with its signatures.
pub(crate) struct Head {
    pub message: Message,
    pub contents: Contents,
}

impl Head {
    /// Whether any of the keys has made a good signature on the head.
    pub(crate) fn is_signed_by(&self, keys: &[Certificate]) -> bool {
        keys.iter().any(|key| key.signers_of(&self.message).into_iter().next().is_some())
    }

    /// Parses a head, and checks that it belongs to `channel`. The signatures are not verified.
    pub(crate) fn parse(bytes: &[u8], channel: &Channel) -> Result<Self> {
        let message = Message::parse(bytes)?;
        let fields = Paragraph::parse(message.text())?;
        let lines =
            |field| fields.get(field).unwrap_or_default().lines().filter(|line| !line.is_empty());
        let date =
            DateTimeParser::new().parse_timestamp(fields.require("Date")?.replace("UTC", "GMT"));
        let current = lines(CURRENT_FIELD).filter_map(|line| line.trim().split_once(' '));
        let contents = Contents {
            origin: fields.get("Origin").unwrap_or_default().to_owned(),
            suite: fields.require("Suite")?.to_owned(),
            date: date.context("the Date field is malformed")?,
            architectures: fields.require("Architectures")?.split(' ').map(str::to_owned).collect(),
            current: current.map(|(project, version)| (project.into(), version.into())).collect(),
            indexes: lines("SHA256")
                .map(|line| {
                    Index::parse(line).ok_or_else(|| anyhow!("the line {line:?} is malformed"))
                })
                .collect::<Result<_>>()?,
        };
        ensure!(
            contents.suite == channel.as_str(),
            "the file belongs to the channel {}",
            contents.suite
        );
        Ok(Self { message, contents })
    }
}
