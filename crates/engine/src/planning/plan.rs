//! A release as it was planned, frozen before the bump.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use debwright_git::{Author, Snapshot, Store, aside_branch};
use debwright_job::Inheritance;
use debwright_model::config::commit::Land;
use debwright_model::config::source::Branch;
use debwright_model::config::{Config, Project, Recipe, Target};
use debwright_model::version::{Number, NumberRequest, Version};
use debwright_model::{BuildChange, Channel, ProjectName, ReleaseId, Subject, TargetName};
use debwright_repository::{Publication, Repositories};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::tags::{self, Made};
use crate::session::Session;
use crate::stacks::dependencies;

/// All that shapes a release's bytes. The journal keeps it as JSON, so new fields need defaults.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    /// The random id in the trailers.
    pub id: String,
    pub ask: NumberRequest,
    pub forced: bool,
    pub time: Timestamp,
    pub channel: Channel,
    pub old_build: u64,
    pub number: Number,
    pub version: Version,
    pub previous_version: Option<Version>,
    pub branch: Branch,
    #[serde(default)]
    pub land: Land,
    /// The branch's commit that was planned, which is the bump commit's first parent. Once a review
    /// has landed, both are the commit that it landed as.
    pub parent: String,
    /// The aside branch's tip, which is the second parent.
    #[serde(default)]
    pub aside_parent: Option<String>,
    pub bump: Snapshot,
    pub source_commit: String,
    /// What is built, where that is not the bump commit.
    pub source: Option<Snapshot>,
    pub targets: Vec<TargetPlan>,
    /// The project's release that the channel offered when the changelog was written.
    #[serde(default)]
    pub offered: Option<Version>,
    pub changelog: Vec<String>,
    /// Whether other projects need this one.
    #[serde(default)]
    pub is_needed: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TargetPlan {
    pub name: TargetName,
    pub recipe: Recipe,
    /// Known once the packages are made.
    pub baseline: Inheritance,
    /// The changelog before this release. It is the same for all architectures of a distribution.
    pub earlier_changelog: Option<String>,
    /// The version of each of `build.packages` in the layer.
    #[serde(default)]
    pub build_packages: BTreeMap<String, String>,
    /// The packages of other projects that it is built against.
    #[serde(default)]
    pub needs: Vec<Publication>,
    /// What its packages declare for this release's breaks of the ABI. Known after the gates.
    #[serde(default)]
    pub abi_breaks: BTreeMap<String, debwright_deb::AbiBreak>,
}

impl TargetPlan {
    pub fn new(
        config: &Config,
        project: &Project,
        target: &Target,
        channel: &Channel,
    ) -> Result<Self> {
        let earlier_changelog = |distribution| {
            let publications = Repositories::new(config).with_clients_of(
                Some(distribution),
                &project.name,
                channel,
            )?;
            let last = publications.iter().rfind(|publication| publication.project == project.name);
            let files = last.iter().flat_map(|it| &it.release.packages).map(|it| it.path.clone());
            debwright_deb::Baseline::changelog_of(&Vec::from_iter(files))
        };
        Ok(Self {
            name: target.name.clone(),
            recipe: target.recipe.clone(),
            baseline: Inheritance::default(),
            earlier_changelog: target.name.distribution().map(earlier_changelog).transpose()?,
            build_packages: BTreeMap::new(),
            needs: dependencies::of_target(config, &project.name, &target.name, channel, &[])?,
            abi_breaks: BTreeMap::new(),
        })
    }

    pub fn needed(&self) -> BTreeSet<ReleaseId> {
        self.needs.iter().map(Publication::id).collect()
    }
}

impl Plan {
    pub fn target(&self, name: &TargetName) -> Result<&TargetPlan> {
        let found = self.targets.iter().find(|target| target.name == *name);
        found.with_context(|| format!("the plan has no target {name}"))
    }

    pub fn needed(&self) -> BTreeSet<ReleaseId> {
        self.targets.iter().flat_map(TargetPlan::needed).collect()
    }

    /// Where the bump commit is pushed to.
    pub fn destination(&self, project: &ProjectName) -> Result<(Store, Branch)> {
        Ok(match self.land {
            Land::Push => (Store::Server, self.branch.clone()),
            Land::Aside | Land::Review => (Store::Server, aside_branch(project)?),
            Land::Local => (Store::Local, aside_branch(project)?),
        })
    }

    /// One word for each target's recipe.
    fn digests(&self) -> String {
        Vec::from_iter(self.targets.iter().map(|target| target.recipe.digest())).join(" ")
    }

    pub fn subject(&self, project: &ProjectName) -> Subject {
        Subject {
            build: Some(BuildChange { old: self.old_build, new: self.number.build }),
            version: Some(self.version.clone()),
            previous_version: self.previous_version.clone(),
            commit: Some(self.bump.commit.clone()),
            source_commit: Some(self.source_commit.clone()),
            tag: Some(tags::tag_name(project, &self.number)),
            needs: self.needed(),
        }
    }

    /// What its tag records.
    pub fn made(&self) -> Made {
        Made {
            number: self.number.clone(),
            version: self.version.clone(),
            commit: self.bump.id().ok(),
            source: self.source_commit.parse().ok(),
            recipe: Some(self.digests()),
            needs: self.needed(),
        }
    }

    pub fn tag_message(&self, project: &ProjectName, notes: &str) -> String {
        let title = format!("{project} {}", self.version);
        let trailers = tags::trailers(project, &self.version, &self.source_commit, &self.id);
        let trailers = format!("{trailers}{}: {}\n", tags::RECIPE, self.digests())
            + &tags::needs_trailer(&self.needed());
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
