//! What git remembers of a project's releases: trailers and tags, and the numbers used in them.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use crate::config::Project;
use crate::config::source::Header;
use crate::git::{Mirror, Oid, Since, trailer};
use crate::model::{Needed, ProjectName};
use crate::version::header::{HeaderFile, MAX_SIZE};
use crate::version::{DebVersion, Number};

const PROJECT: &str = "Debwright-Project";
const VERSION: &str = "Debwright-Version";
const SOURCE: &str = "Debwright-Source";
const RUN: &str = "Debwright-Run";
/// Only in tags: the digest of the build and package config.
pub const RECIPE: &str = "Debwright-Recipe";
/// Only in tags: what the release was built against, as `project=version`.
const NEEDS: &str = "Debwright-Needs";

pub fn needs_trailer(needs: &BTreeSet<Needed>) -> String {
    let words = Vec::from_iter(needs.iter().map(|it| format!("{}={}", it.project, it.version)));
    if words.is_empty() { String::new() } else { format!("{NEEDS}: {}\n", words.join(" ")) }
}

fn read_needed(word: &str) -> Option<Needed> {
    let (project, version) = word.split_once('=')?;
    Some(Needed { project: project.parse().ok()?, version: version.parse().ok()? })
}

pub fn trailers(project: &ProjectName, version: &DebVersion, source: &str, run: &str) -> String {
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
pub struct Made {
    pub number: Number,
    pub version: DebVersion,
    pub commit: Option<Oid>,
    pub source: Option<Oid>,
    pub recipe: Option<String>,
    pub needs: BTreeSet<Needed>,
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
        for commit in mirror.commits(Since::Start, tip)? {
            let commit = commit?;
            let found =
                trailer(commit.message(), VERSION).and_then(|text| Number::of(&text.parse().ok()?));
            if is_bump_of(project, commit.message()) && found.as_ref() == Some(number) {
                return Self::read(number, Some(commit.id()), commit.message()).map(Some);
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
    let tags = mirror.tags(&format!("{project}/*"))?;
    let mut numbers: Vec<_> =
        tags.iter().filter_map(|(name, _)| tag_number(project, name)).collect();
    numbers.sort_by_key(Number::counters);
    Ok(numbers)
}

pub fn is_bump_of(project: &ProjectName, message: &[u8]) -> bool {
    trailer(message, PROJECT) == Some(project.as_str())
}

/// The header's bytes in a commit.
pub fn read_header(mirror: &Mirror, commit: Oid, config: &Header) -> Result<Vec<u8>> {
    mirror
        .file(commit, &config.file, MAX_SIZE)?
        .with_context(|| format!("the branch has no file {} (version.file)", config.file.display()))
}

/// The build number in a commit, if it has a readable one.
pub fn build_at(mirror: &Mirror, commit: Oid, config: &Header) -> Option<u64> {
    let bytes = read_header(mirror, commit, config).ok()?;
    HeaderFile { path: &config.file, bytes: &bytes }.read(config.build_macro.as_str()).ok()
}

/// The highest build and revision in the tags and in the branch's trailers. The header may be
/// lower, if someone put it back.
pub fn highest_used(
    mirror: &Mirror,
    tip: Oid,
    project: &Project,
    last: Option<&Made>,
) -> Result<(u64, u64)> {
    let config = project.header()?;
    let mut highest = last.map_or((0, 0), |last| last.number.counters());
    // The last release's number was picked above all that came before it.
    let ours = last.filter(|last| last.recipe.is_some()).and_then(|last| last.commit);
    for commit in mirror.commits(ours.map_or(Since::Start, Since::Commit), tip)? {
        let commit = commit?;
        let used = trailer(commit.message(), VERSION)
            .and_then(|text| Some(Number::of(&text.parse().ok()?)?.counters()));
        if let Some(used) = used.filter(|used| *used > highest) {
            let same_project = is_bump_of(&project.name, commit.message());
            // Another project's bump counts if it was made with our macro.
            if same_project || build_at(mirror, commit.id(), config) == Some(used.0) {
                highest = used;
            }
        }
    }
    Ok(highest)
}
