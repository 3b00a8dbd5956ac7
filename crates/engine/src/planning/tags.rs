//! What git remembers of a project's releases: trailers and tags, and the numbers used in them.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_git::{Mirror, Oid, Since, trailer};
use debwright_model::version::{Number, Version};
use debwright_model::{ProjectName, ReleaseId};

const PROJECT: &str = "Debwright-Project";
const VERSION: &str = "Debwright-Version";
const SOURCE: &str = "Debwright-Source";
const RUN: &str = "Debwright-Run";
/// Only in a commit for review: the commit that has reserved its number.
pub const RESERVED: &str = "Debwright-Reserved";
/// Only in tags: the digest of the build and package config.
pub const RECIPE: &str = "Debwright-Recipe";
/// Only in tags: what the release was built against, as `project=version`.
const NEEDS: &str = "Debwright-Needs";

pub fn needs_trailer(needs: &BTreeSet<ReleaseId>) -> String {
    let words = Vec::from_iter(needs.iter().map(|it| format!("{}={}", it.project, it.version)));
    if words.is_empty() { String::new() } else { format!("{NEEDS}: {}\n", words.join(" ")) }
}

fn read_needed(word: &str) -> Option<ReleaseId> {
    let (project, version) = word.split_once('=')?;
    Some(ReleaseId { project: project.parse().ok()?, version: version.parse().ok()? })
}

pub fn trailers(project: &ProjectName, version: &Version, source: &str, run: &str) -> String {
    format!("{PROJECT}: {project}\n{VERSION}: {version}\n{SOURCE}: {source}\n{RUN}: {run}\n")
}

pub fn tag_name(project: &ProjectName, number: &Number) -> String {
    format!("{project}/{number}")
}

/// The number in one of the project's tag names.
pub fn tag_number(project: &ProjectName, tag: &str) -> Option<Number> {
    Number::parse(tag.strip_prefix(project.as_str())?.strip_prefix('/')?)
}

/// What git records of one release. A tag made by hand records little.
#[derive(Clone)]
pub struct Made {
    pub number: Number,
    pub version: Version,
    pub commit: Option<Oid>,
    pub source: Option<Oid>,
    pub recipe: Option<String>,
    pub needs: BTreeSet<ReleaseId>,
}

impl Made {
    pub fn tagged(mirror: &Mirror, project: &ProjectName, number: &Number) -> Result<Option<Self>> {
        let Some(object) = mirror.tag(&tag_name(project, number)) else { return Ok(None) };
        let (commit, message) = mirror.read_tag(object)?;
        Self::read(number, commit, message.as_bytes()).map(Some)
    }

    /// The project's highest tag.
    pub fn last(mirror: &Mirror, project: &ProjectName) -> Result<Option<Self>> {
        numbers(mirror, project)?
            .last()
            .map_or(Ok(None), |number| Self::tagged(mirror, project, number))
    }

    /// For a release that was published and never tagged.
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
        Ok(Self {
            version: value(VERSION)
                .and_then(|text| text.parse().ok())
                .map_or_else(|| number.debian(None), Ok)?,
            source: value(SOURCE).and_then(|text| text.parse().ok()),
            recipe: value(RECIPE).map(str::to_owned),
            needs: value(NEEDS)
                .unwrap_or_default()
                .split_whitespace()
                .filter_map(read_needed)
                .collect(),
            number: number.clone(),
            commit,
        })
    }
}

/// The numbers in the project's tags, the lowest first.
pub fn numbers(mirror: &Mirror, project: &ProjectName) -> Result<Vec<Number>> {
    let glob = format!("{project}/*");
    let tags = [mirror.tags(&glob)?, mirror.local_tags(&glob)?].concat();
    let mut numbers: Vec<_> =
        tags.iter().filter_map(|(name, _)| tag_number(project, name)).collect();
    numbers.sort_by_key(Number::counters);
    Ok(numbers)
}

pub fn is_bump_of(project: &ProjectName, message: &[u8]) -> bool {
    trailer(message, PROJECT) == Some(project.as_str())
}

/// The number in a bump commit's trailers.
pub fn bumped_number(message: &[u8]) -> Option<Number> {
    Number::of(&trailer(message, VERSION)?.parse().ok()?)
}
