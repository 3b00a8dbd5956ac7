//! What git remembers of a project's releases: trailers and tags, and the numbers used in them.

use anyhow::{Context, Result};

use super::plan::Plan;
use crate::config::Project;
use crate::config::source::Header;
use crate::git::{Mirror, Oid, Since, trailer};
use crate::model::ProjectName;
use crate::version::header::{HeaderFile, MAX_SIZE};
use crate::version::{DebVersion, Number, counters};

const PROJECT: &str = "Debwright-Project";
const VERSION: &str = "Debwright-Version";
const SOURCE: &str = "Debwright-Source";
const RUN: &str = "Debwright-Run";
/// Only in tags: the digest of the build and package config.
const RECIPE: &str = "Debwright-Recipe";

pub fn trailers(project: &ProjectName, version: &DebVersion, source: &str, run: &str) -> String {
    format!("{PROJECT}: {project}\n{VERSION}: {version}\n{SOURCE}: {source}\n{RUN}: {run}\n")
}

pub fn tag_name(project: &ProjectName, number: &Number) -> String {
    format!("{project}/{number}")
}

pub fn tag_message(project: &ProjectName, plan: &Plan, notes: &str) -> String {
    let title = format!("{project} {}", plan.version);
    let trailers = trailers(project, &plan.version, &plan.source_commit, &plan.id);
    let parts =
        [&title, notes.trim_end(), &format!("{trailers}{RECIPE}: {}\n", plan.recipe.digest())];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// The number in one of the project's tag names.
pub fn tag_number(project: &ProjectName, tag: &str) -> Option<Number> {
    Number::parse(tag.strip_prefix(project.as_str())?.strip_prefix('/')?)
}

/// What the project's highest tag records. A tag made by hand records little.
pub struct LastRelease {
    pub number: Number,
    pub version: DebVersion,
    pub commit: Option<Oid>,
    pub source: Option<Oid>,
    pub recipe: Option<String>,
}

impl LastRelease {
    pub fn find(mirror: &Mirror, project: &ProjectName) -> Result<Option<Self>> {
        let tags = mirror.tags(&format!("{project}/*"))?;
        let numbered =
            tags.iter().filter_map(|(name, object)| Some((tag_number(project, name)?, *object)));
        let Some((number, object)) = numbered.max_by_key(|(number, _)| number.counters()) else {
            return Ok(None);
        };
        let (commit, message) = mirror.read_tag(object)?;
        let value = |key| trailer(message.as_bytes(), key);
        Ok(Some(Self {
            version: value(VERSION)
                .and_then(|text| text.parse().ok())
                .map_or_else(|| number.debian(None), Ok)?,
            source: value(SOURCE).and_then(|text| text.parse().ok()),
            recipe: value(RECIPE).map(str::to_owned),
            number,
            commit,
        }))
    }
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
    last: Option<&LastRelease>,
) -> Result<(u64, u64)> {
    let config = project.header()?;
    let mut highest = last.map_or((0, 0), |last| last.number.counters());
    // The last release's number was picked above all that came before it.
    let ours = last.filter(|last| last.recipe.is_some()).and_then(|last| last.commit);
    for commit in mirror.commits(ours.map_or(Since::Start, Since::Commit), tip)? {
        let commit = commit?;
        let used =
            trailer(commit.message(), VERSION).and_then(|text| counters(&text.parse().ok()?));
        if let Some(used) = used.filter(|used| *used > highest) {
            let same_project = trailer(commit.message(), PROJECT) == Some(project.name.as_str());
            // Another project's bump counts if it was made with our macro.
            if same_project || build_at(mirror, commit.id(), config) == Some(used.0) {
                highest = used;
            }
        }
    }
    Ok(highest)
}
