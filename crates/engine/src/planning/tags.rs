//! Writes and reads the tags and commit trailers in which git records a project's releases.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_git::{Mirror, Oid, Since, trailer};
use debwright_model::config::source::Branch;
use debwright_model::version::{Number, Version};
use debwright_model::{ProjectName, ReleaseId, ReleaseLine};
use itertools::Itertools;

use super::plan::Plan;

const PROJECT: &str = "Debwright-Project";
const VERSION: &str = "Debwright-Version";
const SOURCE: &str = "Debwright-Source";
const RUN: &str = "Debwright-Run";
/// The trailer that names the branch of a maintenance release.
const BRANCH: &str = "Debwright-Branch";
/// The trailer with the number of a final release, whose version does not contain it.
const NUMBER: &str = "Debwright-Number";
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
pub fn trailers(project: &ProjectName, plan: &Plan) -> String {
    let Plan { version, source_commit, id, .. } = plan;
    let mut text = format!(
        "{PROJECT}: {project}\n{VERSION}: {version}\n{SOURCE}: {source_commit}\n{RUN}: {id}\n"
    );
    if plan.number_request.is_final {
        text += &format!("{NUMBER}: {}\n", plan.number);
    }
    if let Some(branch) = &plan.maintenance_branch {
        text += &format!("{BRANCH}: {branch}\n");
    }
    text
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
    /// The branch of a maintenance release.
    pub branch: Option<Branch>,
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

    /// Reads the release with this version from its tag.
    pub fn of_version(
        mirror: &Mirror,
        project: &ProjectName,
        version: &Version,
    ) -> Result<Option<Self>> {
        if let Some(number) = Number::of(version) {
            return Self::tagged(mirror, project, &number);
        }
        let has_same_base = |number: &Number| number.stage_of(version).is_some();
        let mut releases = Self::all_where(mirror, project, has_same_base)?;
        releases
            .find(|release| release.as_ref().is_ok_and(|release| release.version == *version))
            .transpose()
    }

    /// Reads the tags whose numbers are wanted, highest first. They are read lazily.
    pub fn all_where(
        mirror: &Mirror,
        project: &ProjectName,
        is_wanted: impl Fn(&Number) -> bool,
    ) -> Result<impl Iterator<Item = Result<Self>>> {
        let numbers = numbers(mirror, project)?.into_iter().rev().filter(is_wanted);
        Ok(numbers.filter_map(|number| Self::tagged(mirror, project, &number).transpose()))
    }

    /// Reads the line's release with the highest tag.
    pub fn last(mirror: &Mirror, line: &ReleaseLine) -> Result<Option<Self>> {
        Self::last_where(mirror, line, |_| true)
    }

    /// Reads the line's release with the highest tag, among the releases that are wanted.
    pub fn last_where(
        mirror: &Mirror,
        line: &ReleaseLine,
        is_wanted: impl Fn(&Self) -> bool,
    ) -> Result<Option<Self>> {
        // Every maintenance release has a revision.
        let may_be_on_line = |number: &Number| line.branch.is_none() || number.revision > Some(0);
        for release in Self::all_where(mirror, &line.project, may_be_on_line)? {
            let release = release?;
            if release.branch == line.branch && is_wanted(&release) {
                return Ok(Some(release));
            }
        }
        Ok(None)
    }

    /// Reads a release from its bump commit. This finds a release that was published but never
    /// tagged.
    pub fn bumped(
        mirror: &Mirror,
        tip: Oid,
        line: &ReleaseLine,
        version: &Version,
    ) -> Result<Option<Self>> {
        for tip in [tip].into_iter().chain(mirror.aside_tips(line)) {
            for commit in mirror.commits(Since::Start, tip)? {
                let commit = commit?;
                let message = commit.message();
                if is_bump_of(&line.project, message)
                    && bumped_version(message).as_ref() == Some(version)
                    && let Some(number) = bumped_number(message)
                {
                    return Self::read(&number, Some(commit.id()), message).map(Some);
                }
            }
        }
        Ok(None)
    }

    fn read(number: &Number, commit: Option<Oid>, message: &[u8]) -> Result<Self> {
        let value = |key| trailer(message, key);
        let version = match bumped_version(message) {
            Some(version) => version,
            None => number.debian(None)?,
        };
        Ok(Self {
            version,
            branch: value(BRANCH).and_then(|text| text.parse().ok()),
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
    match trailer(message, NUMBER) {
        Some(number) => Number::parse(number),
        None => Number::of(&bumped_version(message)?),
    }
}

fn bumped_version(message: &[u8]) -> Option<Version> {
    trailer(message, VERSION)?.parse().ok()
}
