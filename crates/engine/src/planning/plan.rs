//! The plan of a release, which is made before the bump. Its number stays the same on a retry, but
//! [`super::retry`] updates its settings.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use debwright_deb::own::SourceControl;
use debwright_deb::{AbiBreak, Baseline};
use debwright_git::{Author, Snapshot, Store, aside_branch};
use debwright_job::Inheritance;
use debwright_model::config::commit::Land;
use debwright_model::config::package::Packager;
use debwright_model::config::source::Branch;
use debwright_model::config::{Config, Project, Recipe, Target};
use debwright_model::version::{Number, NumberRequest, Version};
use debwright_model::{
    BuildChange, Channel, ProjectName, ReleaseId, ReleaseLine, Subject, TargetName,
};
use debwright_repository::{Publication, Repositories};
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::tags::{self, RecordedRelease};
use crate::session::Session;
use crate::stacks::dependencies;

/// Everything that determines the contents of a release. The journal stores the plan as JSON, so
/// new fields need defaults.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    /// The random id that identifies the run in the commit's and the tag's trailers.
    pub id: String,
    #[serde(rename = "ask")]
    pub number_request: NumberRequest,
    pub forced: bool,
    pub time: Timestamp,
    pub channel: Channel,
    pub old_build: u64,
    pub number: Number,
    pub version: Version,
    pub previous_version: Option<Version>,
    /// The branch that contains the version file.
    pub branch: Branch,
    /// The source branch of a maintenance release.
    #[serde(default)]
    pub maintenance_branch: Option<Branch>,
    /// For a maintenance release, the newest release of the main line that its branch contains.
    #[serde(default)]
    pub branched_from: Option<Version>,
    #[serde(default)]
    pub land: Land,
    /// The planned commit of the branch, which is the bump commit's first parent. Once a review has
    /// landed, both this and `bump` are the merged commit.
    pub parent: String,
    /// The tip of the aside branch, which is the bump commit's second parent.
    #[serde(default)]
    pub aside_parent: Option<String>,
    pub bump: Snapshot,
    pub source_commit: String,
    /// The sources to build, if they are separate from the bump commit.
    pub source: Option<Snapshot>,
    pub targets: Vec<TargetPlan>,
    /// The project's current release in the channel at the time when the changelog was written.
    #[serde(default, rename = "offered")]
    pub channel_version: Option<Version>,
    pub changelog: Vec<String>,
    /// Whether other projects depend on this project.
    #[serde(default, rename = "is_needed")]
    pub has_dependants: bool,
    /// The Build-Depends in the source's `debian/control`, if it has that file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub build_depends: Vec<String>,
}

/// The part of a plan that is specific to one target.
#[derive(Clone, Serialize, Deserialize)]
pub struct TargetPlan {
    pub name: TargetName,
    pub recipe: Recipe,
    /// What the packages inherit from the baseline. It is known once the packages are made.
    pub baseline: Inheritance,
    /// The changelog before this release. It is the same for all architectures of a distribution.
    pub earlier_changelog: Option<String>,
    /// The version of each of `build.packages` in the build layer.
    #[serde(default)]
    pub build_packages: BTreeMap<String, String>,
    /// The packages of other projects that the target is built against.
    #[serde(default)]
    pub needs: Vec<Publication>,
    /// The relations that each package declares for this release's ABI breaks. They are known once
    /// the gates have run.
    #[serde(default)]
    pub abi_breaks: BTreeMap<String, AbiBreak>,
}

impl TargetPlan {
    pub fn new(
        config: &Config,
        project: &Project,
        target: &Target,
        channel: &Channel,
    ) -> Result<Self> {
        let distribution = target.name.distribution();
        let earlier_changelog = || {
            let publications = Repositories::new(config).publications_for_distribution(
                distribution,
                &project.name,
                channel,
            )?;
            let last = publications.iter().rfind(|publication| publication.project == project.name);
            let files = last
                .iter()
                .flat_map(|publication| &publication.release.packages)
                .map(|package| package.path.clone());
            Baseline::changelog_of(&files.collect_vec())
        };
        Ok(Self {
            name: target.name.clone(),
            recipe: target.recipe.clone(),
            baseline: Inheritance::default(),
            earlier_changelog: (distribution.is_some() || target.packager() != Packager::Debwright)
                .then(earlier_changelog)
                .transpose()?,
            build_packages: BTreeMap::new(),
            needs: dependencies::of_target(config, &project.name, &target.name, channel, &[])?,
            abi_breaks: BTreeMap::new(),
        })
    }

    /// Returns those of the source's Build-Depends that the projects in `needs` do not meet.
    pub(crate) fn unmet_by_needs(&self, build_depends: &[String]) -> Vec<String> {
        let needed = dependencies::packages(&self.needs);
        let is_needed = |name: &str| needed.iter().any(|package| package.name == name);
        let entries = build_depends.iter();
        entries.filter(|entry| !SourceControl::names_in(entry).any(is_needed)).cloned().collect()
    }

    /// Returns the releases that the target is built against.
    pub(crate) fn dependency_ids(&self) -> BTreeSet<ReleaseId> {
        self.needs.iter().map(Publication::id).collect()
    }
}

impl Plan {
    pub fn target(&self, name: &TargetName) -> Result<&TargetPlan> {
        let found = self.targets.iter().find(|target| target.name == *name);
        found.with_context(|| format!("the plan has no target {name}"))
    }

    /// Returns the releases that any of the targets is built against.
    pub(crate) fn dependency_ids(&self) -> BTreeSet<ReleaseId> {
        self.targets.iter().flat_map(TargetPlan::dependency_ids).collect()
    }

    pub fn line(&self, project: &ProjectName) -> ReleaseLine {
        ReleaseLine { project: project.clone(), branch: self.maintenance_branch.clone() }
    }

    /// Returns the version, if this is a final release.
    pub(crate) fn final_version(&self) -> Option<&Version> {
        self.number_request.is_final.then_some(&self.version)
    }

    /// Returns the repository and the branch to which the bump commit is pushed.
    pub fn destination(&self, project: &ProjectName) -> Result<(Store, Branch)> {
        Ok(match self.land {
            Land::Push => (Store::Server, self.branch.clone()),
            Land::Aside | Land::Review => (Store::Server, aside_branch(&self.line(project))?),
            Land::Local => (Store::Local, aside_branch(&self.line(project))?),
        })
    }

    /// Returns the digests of the targets' recipes, separated by spaces.
    fn digests(&self) -> String {
        self.targets.iter().map(|target| target.recipe.digest()).join(" ")
    }

    /// Returns the description of the release for its run.
    pub fn subject(&self, project: &ProjectName) -> Subject {
        Subject {
            build: Some(BuildChange { old: self.old_build, new: self.number.build }),
            version: Some(self.version.clone()),
            previous_version: self.previous_version.clone(),
            commit: Some(self.bump.commit.clone()),
            source_commit: Some(self.source_commit.clone()),
            tag: Some(tags::tag_name(project, &self.number)),
            branched_from: self.branched_from.clone(),
            needs: self.dependency_ids(),
        }
    }

    /// Returns what the release's tag records.
    pub(crate) fn to_recorded_release(&self) -> RecordedRelease {
        RecordedRelease {
            number: self.number.clone(),
            version: self.version.clone(),
            branch: self.maintenance_branch.clone(),
            commit: self.bump.id().ok(),
            source: self.source_commit.parse().ok(),
            recipe: Some(self.digests()),
            needs: self.dependency_ids(),
        }
    }

    pub(crate) fn tag_message(&self, project: &ProjectName, notes: &str) -> String {
        let title = format!("{project} {}", self.version);
        let trailers = tags::trailers(project, self);
        let trailers = format!("{trailers}{}: {}\n", tags::RECIPE, self.digests())
            + &tags::needs_trailer(&self.dependency_ids());
        let mut paragraphs =
            [&title, notes.trim_end(), &trailers].into_iter().filter(|text| !text.is_empty());
        paragraphs.join("\n\n")
    }
}

/// Returns the author of the project's bump commits and tags.
pub fn author<'a>(
    session: Session<'a>,
    project: &'a Project,
    time: Timestamp,
) -> Result<Author<'a>> {
    let person = project.commit.author.as_ref().unwrap_or(&project.package()?.maintainer);
    Ok(Author { person, time, key: project.commit.signing_key.as_ref(), stop: session.stop })
}
