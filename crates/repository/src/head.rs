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

use crate::snapshots::Snapshot;

/// How many seconds a channel's date may be in the future before apt refuses the channel.
pub(crate) const CLOCK_SKEW: i64 = 10;
pub(crate) const NAME: &str = "InRelease";
pub(crate) const MAX_SIZE: u64 = 4 << 20;
/// The field that lists each project's current version, so that a status page need not read the
/// catalog.
const CURRENT_FIELD: &str = "Debwright-Current";

/// The field that marks a snapshot. It has the channel, the time of its state and the time of the
/// snapshot's creation.
const SNAPSHOT_FIELD: &str = "Debwright-Snapshot";

const EXPORT_FIELD: &str = "Debwright-Export";

/// The fields by which clients recognise a channel. `apt update` stops if one of them changes.
#[derive(PartialEq)]
pub(crate) struct Labels {
    pub origin: String,
    pub label: String,
    pub suite: String,
    pub component: String,
}

impl Labels {
    /// Returns the name and the value of each field.
    pub(crate) fn fields(&self) -> [(&'static str, &str); 4] {
        [
            ("Origin", &self.origin),
            ("Label", &self.label),
            ("Suite", &self.suite),
            ("Components", &self.component),
        ]
    }
}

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
    pub labels: Labels,
    pub channel: Channel,
    pub snapshot: Option<Snapshot>,
    /// Whether `repo export` has written this head, which then differs from the channel's own.
    pub is_export: bool,
    pub date: Timestamp,
    pub architectures: BTreeSet<String>,
    /// The current version of each project.
    pub current: BTreeMap<String, String>,
    pub indexes: Vec<Index>,
}

impl Contents {
    /// Renders the text to sign.
    pub(crate) fn render(&self) -> Result<String> {
        let channel = &self.channel;
        let date =
            DateTimePrinter::new().timestamp_to_rfc9110_string(&self.date)?.replace("GMT", "UTC");
        let architectures = self.architectures.iter().join(" ");
        let mut text = String::new();
        for (name, value) in self.labels.fields().iter().filter(|(_, value)| !value.is_empty()) {
            text += &format!("{name}: {value}\n");
        }
        if let Some(Snapshot { channel, at, created_at, .. }) = &self.snapshot {
            text += &format!("{SNAPSHOT_FIELD}: {channel} {at} {created_at}\n");
        }
        if self.is_export {
            text += &format!("{EXPORT_FIELD}: yes\n");
        }
        text += &format!(
            "Codename: {channel}\nDate: {date}\nArchitectures: {architectures}\n\
             Acquire-By-Hash: yes\nSHA256:\n"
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
        ensure!(text.len() as u64 <= MAX_SIZE / 2, "the channel {channel} has too many projects");
        Ok(text)
    }

    /// Returns the architectures that the channel serves. The other declared architectures have
    /// only an empty, uncompressed index.
    pub(crate) fn indexed_architectures(&self) -> impl Iterator<Item = &str> {
        let paths = self.indexes.iter().map(|index| index.path.as_str());
        paths.filter_map(|path| path.split_once("/binary-")?.1.strip_suffix("/Packages.gz"))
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
        let codename = fields.require("Codename")?;
        ensure!(codename == channel.as_str(), "the file belongs to the channel {codename}");
        let text = |name| fields.get(name).unwrap_or_default().to_owned();
        let snapshot = fields.get(SNAPSHOT_FIELD).map(|value| {
            parse_snapshot(channel, value)
                .with_context(|| format!("the {SNAPSHOT_FIELD} field is malformed"))
        });
        let contents = Contents {
            labels: Labels {
                origin: text("Origin"),
                label: text("Label"),
                suite: text("Suite"),
                component: text("Components"),
            },
            channel: channel.clone(),
            snapshot: snapshot.transpose()?,
            is_export: fields.get(EXPORT_FIELD).is_some(),
            date: date.context("the Date field is malformed")?,
            architectures: fields.require("Architectures")?.split(' ').map(str::to_owned).collect(),
            current: current.map(|(project, version)| (project.into(), version.into())).collect(),
            indexes: lines("SHA256")
                .map(|line| {
                    Index::parse(line).ok_or_else(|| anyhow!("the line {line:?} is malformed"))
                })
                .collect::<Result<_>>()?,
        };

        Ok(Self { message, contents })
    }
}

fn parse_snapshot(name: &Channel, value: &str) -> Option<Snapshot> {
    let (channel, at, created_at) = value.split(' ').collect_tuple()?;
    Some(Snapshot {
        name: name.clone(),
        channel: channel.parse().ok()?,
        at: at.parse().ok()?,
        created_at: created_at.parse().ok()?,
    })
}
