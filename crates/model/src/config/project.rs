//! A `[project.NAME]` table.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Deserialize;

use super::build::Build;
use super::commit::{Commit, Land};
use super::maintenance::Maintenance;
use super::package::Package;
use super::recipe::Recipe;
use super::root::Root;
use super::source::{Branch, Source, VersionTable};
use super::target::{On, Target};
use super::values::default_true;
use super::verify::Verify;
use crate::schedule::{CronLine, Zone};
use crate::version::{Base, Level, NumberRequest};
use crate::{Channel, DistributionName, ExecutorName, ProjectName, TargetName, notes};

/// A library that debwright releases.
///
/// A release needs the `source`, `version` and `package` tables. `debwright pack` needs only
/// `package`.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
pub struct Project {
    /// The name of the project's table.
    #[serde(skip)]
    pub name: ProjectName,
    /// When the daemon releases the project, as the five fields of crontab(5): minute, hour, day of
    /// the month, month and weekday. For example, `"0 3 * * 1-5"` is 03:00 from Monday to Friday.
    /// The aliases `@hourly`, `@daily`, `@midnight`, `@weekly`, `@monthly`, `@yearly` and
    /// `@annually` work too.
    ///
    /// Without a schedule, the project is released only on request. `debwright schedule` prints the
    /// next scheduled runs.
    ///
    /// Default: none.
    pub schedule: Option<CronLine>,
    /// The time zone of the schedule and of the times on the status pages. It is a name from the
    /// system's zone database, such as `"America/Toronto"`. The machine's own zone and `TZ` are
    /// ignored.
    ///
    /// Default: `"UTC"`.
    #[serde(default)]
    pub timezone: Zone,
    /// The channel that releases are published to. A channel is an APT suite.
    ///
    /// Default: `"nightly"`.
    #[serde(default)]
    pub channel: Channel,
    /// Whether to skip the release, and its commit, if nothing has changed since the last one.
    /// These count as changes:
    ///
    /// - a file under `paths` in either repository, or a submodule's pinned commit;
    /// - the base version;
    /// - the channel's release of a project in `needs`;
    /// - the `build`, `package` or `root` table, a distribution's `suite`, or a new target.
    ///
    /// Default: `true`.
    #[serde(default = "default_true")]
    pub skip_unchanged: bool,
    /// The distributions to release for, by the names of their `[distribution.NAME]` tables, such
    /// as `["debian12", "debian13"]`. Each release is built for all of their architectures. Without
    /// any, the project has a single build, for this machine's system or for its `root`.
    ///
    /// Default: none.
    #[serde(default)]
    pub distributions: BTreeSet<DistributionName>,
    /// The projects that this project is built against. A new release of any of them triggers a
    /// release of this project.
    ///
    /// Each dependency must be built for all of this project's targets, and a project without
    /// `distributions` can depend only on others without them. A cycle is an error. To depend on
    /// packages from `debwright repo add`, give their source package an empty table, such as
    /// `[project.vendorlib]`.
    ///
    /// Default: none.
    #[serde(default)]
    pub needs: BTreeSet<ProjectName>,
    /// The name of the `[executor.NAME]` table that runs the project's jobs.
    ///
    /// Default: none, so the jobs run on this machine.
    pub executor: Option<ExecutorName>,
    /// Settings that apply only to one distribution, one architecture or one target. This key
    /// requires `distributions`.
    ///
    /// ```toml
    /// on.debian13.package.depends = ["libnew1"]
    /// on.arm64.executor = "armbox"
    /// on."debian13/arm64".verify.timeout = "1h"
    /// ```
    ///
    /// A value or a list replaces the project's, and tables such as `build.env` are merged key by
    /// key. The table of a single target overrides the others. If a distribution's table and an
    /// architecture's table disagree, the target's table must set that key too.
    ///
    /// Default: none.
    #[serde(default)]
    pub(super) on: BTreeMap<String, On>,
    /// The maintenance branches, as one `[project.NAME.maintenance.BRANCH]` table each.
    ///
    /// Default: none.
    #[serde(default)]
    #[expect(dead_code, reason = "`branches` has the merged settings")]
    maintenance: BTreeMap<Branch, Maintenance>,
    /// The git repository that is built. A release requires this table.
    ///
    /// Default: none.
    pub source: Option<Source>,
    /// Where the base version and the build number come from. A release requires this table.
    ///
    /// Default: none.
    pub version: Option<VersionTable>,
    /// How the bump commit and the tag are written, and where they are pushed.
    ///
    /// Default: the defaults of its keys.
    #[serde(default)]
    pub commit: Commit,
    /// How the project is built. debwright recognises CMake, Meson, autotools and make, so most
    /// projects need no more than `args`.
    ///
    /// Default: the defaults of its keys.
    #[serde(default)]
    pub build: Build,
    /// How the installed files become Debian packages. A release requires this table, and so does
    /// `debwright pack`.
    ///
    /// Default: none.
    pub package: Option<Package>,
    /// The gates that the packages must pass before they are published.
    ///
    /// Default: the defaults of its keys.
    #[serde(default)]
    pub verify: Verify,
    /// A prebuilt root: a Debian system in a directory, in which the project is built and tested.
    /// It cannot be combined with `distributions`. With neither, the build uses the host's system.
    ///
    /// Default: none.
    pub root: Option<Root>,
    /// How the release notes link to tickets.
    ///
    /// Default: the defaults of its keys.
    #[serde(default)]
    pub notes: notes::Settings,
    /// The project's targets, of which there is at least one. A job gets its `build`, `package` and
    /// `verify` tables from here.
    #[serde(skip)]
    pub targets: Vec<Target>,
    /// The project's own tables, without the overrides of any `on` table.
    #[serde(skip)]
    pub recipe: Recipe,
    /// The settings of each maintenance branch. They have the name of this project.
    #[serde(skip)]
    pub branches: Vec<Project>,
    /// The branch that these settings are for, if they are an item of `branches`.
    #[serde(skip)]
    pub maintenance_branch: Option<Branch>,
}

impl Project {
    /// Returns the settings of the main line, and then those of each maintenance branch.
    pub fn lines(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.branches)
    }

    /// Returns the settings for releasing a branch, or a usage error if the config has none. `None`
    /// and the project's own branch stand for the main line.
    pub fn on_branch(&self, branch: Option<&Branch>) -> Result<&Self> {
        let Some(branch) = branch else { return Ok(self) };
        let is_on_branch = |line: &&Self| {
            line.source.as_ref().is_some_and(|source| source.branch.as_ref() == Some(branch))
        };
        if let Some(line) = self.lines().find(is_on_branch) {
            return Ok(line);
        }
        let name = &self.name;
        let mut error = Diagnostic::usage(format!("{name} has no maintenance branch {branch}"))
            .hint(format!(
                "add a table [project.{name}.maintenance.\"{branch}\"] with the branch's `channel`"
            ));
        let known = self.branches.iter().flat_map(|line| &line.maintenance_branch).join(", ");
        if !known.is_empty() {
            error = error.hint(format!("the config has these branches: {known}"));
        }
        Err(error.into())
    }

    /// Returns the time of the first scheduled run after `time`.
    pub fn next_scheduled_run(&self, time: Timestamp) -> Option<Timestamp> {
        self.schedule.as_ref()?.next_after(&self.timezone, time).map(|next| next.timestamp())
    }

    /// Returns the `source` table, or a usage error if there is none.
    pub fn source(&self) -> Result<&Source> {
        self.require_table(&self.source, "source", "url")
    }

    /// Returns the `version` table, or a usage error if there is none.
    pub fn version_table(&self) -> Result<&VersionTable> {
        self.require_table(&self.version, "version", "base")
    }

    /// Returns the `package` table, or a usage error if there is none.
    pub fn package(&self) -> Result<&Package> {
        self.require_table(&self.package, "package", "maintainer and description")
    }

    pub fn target(&self, name: &TargetName) -> Option<&Target> {
        self.targets.iter().find(|target| target.name == *name)
    }

    /// Returns the executor of a target's job. A target that is no longer in the config gets the
    /// project's executor.
    pub fn executor_of(&self, name: &TargetName) -> Option<&ExecutorName> {
        self.target(name).map_or(&self.executor, |target| &target.executor).as_ref()
    }

    /// Whether any of the project's jobs runs on this machine, and so counts towards
    /// `parallel_builds`.
    pub fn builds_here(&self) -> bool {
        self.targets.iter().any(|target| target.executor.is_none())
    }

    /// Checks that the project has all the tables for a release, and the keys that the request
    /// needs.
    pub fn check_releasable(&self, request: NumberRequest) -> Result<()> {
        self.source()?;
        self.package()?;
        let header = self.version_table()?;
        ensure!(
            request.build.is_none() || self.maintenance_branch.is_none(),
            Diagnostic::usage(
                "a maintenance release keeps its build number, so it does not accept --build"
            )
        );
        match request.bump {
            None => {}
            Some(Level::Revision) => {
                ensure!(
                    request.build.is_none(),
                    Diagnostic::usage(
                        "--bump revision keeps the build number, so it cannot be used with --build"
                    )
                );
                ensure!(
                    header.revision_macro.is_some(),
                    Diagnostic::usage("--bump revision needs version.revision_macro in the config")
                );
            }
            Some(Level::Major | Level::Minor | Level::Patch) => {
                let land = self.land();
                ensure!(
                    !matches!(land, Land::Aside | Land::Local),
                    Diagnostic::usage(format!(
                        "with land = \"{land}\", --bump major, minor and patch would never reach \
                         the branch"
                    ))
                    .hint("raise the base version on the branch yourself")
                );
                ensure!(
                    matches!(header.base, Base::Macros(_)),
                    Diagnostic::usage(
                        "--bump major, minor and patch need version.base.macros in the config"
                    )
                    .hint(
                        "change the base version where it is defined: in the tag, file or config"
                    )
                );
            }
        }
        Ok(())
    }

    /// Returns `commit.land`, or its default.
    pub fn land(&self) -> Land {
        let has_file = self.version.as_ref().is_some_and(|header| header.file.is_some());
        self.commit.land.unwrap_or(if has_file { Land::Push } else { Land::Aside })
    }

    fn require_table<'a, T>(&self, table: &'a Option<T>, name: &str, keys: &str) -> Result<&'a T> {
        let missing = || {
            Diagnostic::usage(format!(
                "the config needs a [project.{}.{name}] table with {keys}",
                self.name
            ))
        };
        Ok(table.as_ref().ok_or_else(missing)?)
    }
}
