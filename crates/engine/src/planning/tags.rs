//! Writes and reads the tags and commit trailers in which git records a project's releases.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_git::{Mirror, Oid, Since, trailer};
use debwright_model::version::{Number, Version};
use debwright_model::{ProjectName, ReleaseId};
use itertools::Itertools;

const PROJECT: &str = "Debwright-Project";
const VERSION: &str = "Debwright-Version";
const SOURCE: &str = "Debwright-Source";
const RUN: &str = "Debwright-Run";
/// The trailer of a review commit that names the commit which has reserved its number.
pub(crate) const RESERVED: &str = "Debwright-Reserved";
/// The trailer of a tag that contains the digests of the build and package config.
pub(crate) const RECIPE: &str = "Debwright-Recipe";
/// The trailer of a tag that lists the release's dependencies, each as `project=version`.
const NEEDS: &str = "Debwright-Needs";

/// Returns the trailer that lists these dependencies, or an empty string if there are none.
pub(crate) fn needs_trailer(needs: &BTreeSet<ReleaseId>) -> String {
    let words = needs
        .iter()
        .map(|dependency| format!("{}={}", dependency.project, dependency.version))
        .collect_vec();
    if words.is_empty() { String::new() } else { format!("{NEEDS}: {}\n", words.join(" ")) }
}

fn parse_dependency(word: &str) -> Option<ReleaseId> {
    let (project, version) = word.split_once('=')?;
    Some(ReleaseId { project: project.parse().ok()?, version: version.parse().ok()? })
}

/// Returns the trailers that a bump commit and its tag share.
pub fn trailers(project: &ProjectName, version: &Version, source: &str, run: &str) -> String {
    format!("{PROJECT}: {project}\n{VERSION}: {version}\n{SOURCE}: {source}\n{RUN}: {run}\n")
}

pub fn tag_name(project: &ProjectName, number: &Number) -> String {
    format!("{project}/{number}")
}

/// Parses the number from a tag's name, if the tag belongs to the project.
pub(crate) fn tag_number(project: &ProjectName, tag: &str) -> Option<Number> {
    Number::parse(tag.strip_prefix(project.as_str())?.strip_prefix('/')?)
}

/// What git records about one release. A tag that was made by hand has few of these fields.
#[derive(Clone)]
pub struct RecordedRelease {
    pub number: Number,
    pub version: Version,
    pub commit: Option<Oid>,
    pub source: Option<Oid>,
    pub recipe: Option<String>,
    pub needs: BTreeSet<ReleaseId>,
}

impl RecordedRelease {
    /// Reads the release with this number from its tag.
    pub fn tagged(mirror: &Mirror, project: &ProjectName, number: &Number) -> Result<Option<Self>> {
        let Some(object) = mirror.tag(&tag_name(project, number)) else { return Ok(None) };
        let (commit, message) = mirror.read_tag(object)?;
        Self::read(number, commit, message.as_bytes()).map(Some)
    }

    /// Reads the release with the project's highest tag.
    pub fn last(mirror: &Mirror, project: &ProjectName) -> Result<Option<Self>> {
        match numbers(mirror, project)?.last() {
            Some(number) => Self::tagged(mirror, project, number),
            None => Ok(None),
        }
    }

    /// Reads a release from its bump commit. This finds a release that was published but never
    /// tagged.
    pub fn bumped(
        mirror: &Mirror,
        tip: Oid,
        project: &ProjectName,
        number: &Number,
    ) -> Result<Option<Self>> {
        for tip in [tip].into_iter().chain(mirror.aside_tips(project)) {
            for commit in mirror.commits(Since::Start, tip)? {
                let commit = commit?;
                let found = bumped_number(commit.message());
                if is_bump_of(project, commit.message()) && found.as_ref() == Some(number) {
                    return Self::read(number, Some(commit.id()), commit.message()).map(Some);
                }
            }
        }
        Ok(None)
    }

    fn read(number: &Number, commit: Option<Oid>, message: &[u8]) -> Result<Self> {
        let value = |key| trailer(message, key);
        let version = match value(VERSION).and_then(|text| text.parse().ok()) {
            Some(version) => version,
            None => number.debian(None)?,
        };
        Ok(Self {
            version,
            source: value(SOURCE).and_then(|text| text.parse().ok()),
            recipe: value(RECIPE).map(str::to_owned),
            needs: value(NEEDS)
                .unwrap_or_default()
                .split_whitespace()
                .filter_map(parse_dependency)
                .collect(),
            number: number.clone(),
            commit,
        })
    }
}

/// Returns the numbers of the project's tags in ascending order.
pub fn numbers(mirror: &Mirror, project: &ProjectName) -> Result<Vec<Number>> {
    let glob = format!("{project}/*");
    let tags = [mirror.tags(&glob)?, mirror.local_tags(&glob)?].concat();
    let mut numbers: Vec<_> =
        tags.iter().filter_map(|(name, _)| tag_number(project, name)).collect();
    numbers.sort_by_key(Number::counters);
    Ok(numbers)
}

/// Whether a commit message has the trailer of one of this project's bumps.
pub(crate) fn is_bump_of(project: &ProjectName, message: &[u8]) -> bool {
    trailer(message, PROJECT) == Some(project.as_str())
}

/// Returns the number in a bump commit's trailers.
pub(crate) fn bumped_number(message: &[u8]) -> Option<Number> {
    Number::of(&trailer(message, VERSION)?.parse().ok()?)
}
