//! A release as it was planned, frozen before the bump.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::session::Session;
use super::tags::{self, Made};
use crate::config::source::Branch;
use crate::config::{Project, Recipe};
use crate::git::{Author, Snapshot};
use crate::job::Inheritance;
use crate::model::{BuildChange, Channel, ProjectName, Subject};
use crate::version::{Ask, DebVersion, Number};

/// All that shapes a release's bytes. The journal keeps it as JSON, so new fields need defaults.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    /// The random id in the trailers.
    pub id: String,
    pub ask: Ask,
    pub forced: bool,
    pub time: Timestamp,
    pub channel: Channel,
    pub old_build: u64,
    pub number: Number,
    pub version: DebVersion,
    pub previous_version: Option<DebVersion>,
    pub branch: Branch,
    /// The tip that the bump commit is a child of.
    pub parent: String,
    pub bump: Snapshot,
    pub source_commit: String,
    /// What is built, where that is not the bump commit.
    pub source: Option<Snapshot>,
    pub recipe: Recipe,
    /// Known once the packages are made.
    pub baseline: Inheritance,
    /// The project's release that the channel offered when the changelog was written.
    #[serde(default)]
    pub offered: Option<DebVersion>,
    pub changelog: Vec<String>,
}

impl Plan {
    pub fn subject(&self, project: &ProjectName) -> Subject {
        Subject {
            build: Some(BuildChange { old: self.old_build, new: self.number.build }),
            version: Some(self.version.clone()),
            previous_version: self.previous_version.clone(),
            commit: Some(self.bump.commit.clone()),
            source_commit: Some(self.source_commit.clone()),
            tag: Some(tags::tag_name(project, &self.number)),
        }
    }

    /// What its tag records.
    pub fn made(&self) -> Made {
        Made {
            number: self.number.clone(),
            version: self.version.clone(),
            commit: self.bump.id().ok(),
            source: self.source_commit.parse().ok(),
            recipe: Some(self.recipe.digest()),
        }
    }

    pub fn tag_message(&self, project: &ProjectName, notes: &str) -> String {
        let title = format!("{project} {}", self.version);
        let trailers = tags::trailers(project, &self.version, &self.source_commit, &self.id);
        let trailers = format!("{trailers}{}: {}\n", tags::RECIPE, self.recipe.digest());
        let paragraphs =
            [&title, notes.trim_end(), &trailers].into_iter().filter(|text| !text.is_empty());
        paragraphs.collect::<Vec<_>>().join("\n\n")
    }
}

pub fn author<'a>(
    session: Session<'a>,
    project: &'a Project,
    time: Timestamp,
) -> Result<Author<'a>> {
    let person = project.commit.author.as_ref().unwrap_or(&project.package()?.maintainer);
    Ok(Author { person, time, key: project.commit.signing_key.as_ref(), stop: session.stop })
}
