//! The plan step. It fetches the sources, finds the changes, picks the number, and writes the bump
//! commit into the mirror. It changes neither the remotes nor the repository.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_deb::own::SourceControl;
use debwright_deb::roots::LayerContents;
use debwright_git::{Mirror, Oid, Revision, Snapshot};
use debwright_model::config::commit::Land;
use debwright_model::config::package::Packager;
use debwright_model::config::source::Branch;
use debwright_model::config::{Project, Target};
use debwright_model::notes::Notes;
use debwright_model::version::header::MAX_SIZE;
use debwright_model::version::{Number, NumberRequest, Version};
use debwright_repository::Repositories;
use itertools::Itertools;
use jiff::Timestamp;

use super::changes::{ChangedPathsCache, Changes};
use super::plan::{Plan, TargetPlan, author};
use super::preflight::SourceFacts;
use super::remotes::{Remotes, Tips, Upstream};
use super::repeat::Repeat;
use super::tags::{self, RecordedRelease};
use super::{collisions, maintenance, numbering, preflight, stage};
use crate::history::lost_changes;
use crate::journal::Journal;
use crate::landing::bump_commit;
use crate::notify;
use crate::queries::releases::Channels;
use crate::release::options::Options;
use crate::session::Session;
use crate::stacks::dependencies;

/// The result of planning.
pub enum Planned {
    Unchanged { since: Version, warnings: Vec<String> },
    Release { plan: Box<Plan>, notes: Notes, warnings: Vec<String> },
}

impl Planned {
    /// Returns the summary of the plan step.
    pub fn summary(&self) -> String {
        match self {
            Self::Unchanged { since, .. } => format!("nothing has changed since {since}"),
            Self::Release { plan, notes, .. } => {
                let count = notes.count();
                let plural = if count == 1 { "" } else { "s" };
                let dependencies = plan.dependency_ids().iter().join(", ");
                let suffix = if dependencies.is_empty() {
                    String::new()
                } else {
                    format!(", against {dependencies}")
                };
                format!("{}, {count} change{plural}{suffix}", plan.version)
            }
        }
    }
}

/// What the planned packages are for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Release,
    /// Packages that are never published. They get the next number, with a suffix that sorts below
    /// the real release. Their timestamp comes from the commits, so that the build is reproducible.
    Local,
}

/// The values that are chosen first, and from which the rest of a plan follows.
struct PlanBasis {
    id: String,
    time: Timestamp,
    old_build: u64,
    number: Number,
    version: Version,
    branched_from: Option<Version>,
}

/// Makes the plans for one project.
pub(crate) struct Planner<'a> {
    session: Session<'a>,
    project: &'a Project,
    /// The targets to plan. These are all of the project's targets, unless the caller narrows them.
    pub targets: Vec<&'a Target>,
    /// The revision that `debwright build` builds in place of the branch.
    pub revision: Option<Revision>,
    purpose: Purpose,
    force: bool,
    number_request: NumberRequest,
    assumes_dependencies: bool,
    drops_changes: bool,
    changed_paths: ChangedPathsCache,
    branch: Option<Branch>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(
        session: Session<'a>,
        project: &'a Project,
        purpose: Purpose,
        options: Options,
    ) -> Self {
        let force = options.force || options.number_request.is_final || purpose == Purpose::Local;
        let targets = project.targets.iter().collect();
        Self {
            session,
            project,
            targets,
            revision: None,
            purpose,
            force,
            number_request: options.number_request,
            assumes_dependencies: options.assumes_dependencies,
            drops_changes: options.drops_changes,
            changed_paths: ChangedPathsCache::new(),
            branch: None,
        }
    }

    /// Fetches the remotes and makes a plan. `earlier` is the run's previous plan, whose push has
    /// failed.
    pub(crate) fn plan(&mut self, journal: &Journal, earlier: Option<&Plan>) -> Result<Planned> {
        Remotes::with(self.session, self.project, |remotes| {
            self.plan_with(remotes, journal, earlier)
        })
    }

    fn plan_with(
        &mut self,
        remotes: &Remotes,
        journal: &Journal,
        earlier: Option<&Plan>,
    ) -> Result<Planned> {
        let Self { session, project, .. } = *self;
        let mirror = &remotes.header().remote.mirror;
        let newest = remotes.fetch()?;
        let tips = match &self.revision {
            Some(revision) => remotes.at(revision, newest)?,
            None => newest,
        };
        let current = numbering::current(project, remotes, tips)?;

        let mut warnings = remotes.unmatched_patterns(tips)?;
        warnings.extend(numbering::missed_tag(project, remotes, tips, &current.base)?);
        let changes = Changes { config: session.config, project, remotes, tips };
        let (last, branch_point) = changes.last_release_and_branch_point()?;
        let repeat = Repeat::find(journal, &changes, &current)?;
        if project.skip_unchanged
            && !self.force
            && let Some(since) =
                unchanged_since(&changes, last.as_ref(), repeat.as_ref(), &current)?
        {
            warnings.extend(preflight::warnings_without_release(session.config, project, &since));
            return Ok(Planned::Unchanged { since, warnings });
        }

        // If the repository cannot be read, the preflight checks report that with a hint.
        let channels = Channels::read(session.config).unwrap_or_default();
        let published = numbering::published_versions(&channels, &project.name);
        let used = if project.maintenance_branch.is_some() {
            maintenance::used_counters(
                &changes,
                journal,
                &current,
                branch_point.as_ref(),
                &published,
            )?
        } else {
            let in_git = numbering::highest_in_git(mirror, newest.header, project, last.as_ref())?;
            let in_version_file =
                numbering::counters_at(mirror, newest.header, project.version_table()?);
            let in_channels =
                published.iter().filter_map(Number::of).map(|number| number.counters());
            in_channels
                .chain(in_version_file)
                .chain(journal.highest_reserved(&project.name)?)
                .fold(in_git, Ord::max)
        };
        let (number, version) = self.free_number(journal, mirror, &channels, &current, used)?;
        // This detects a number that does not fit into the version file before the slow checks run.
        numbering::updated_version_file(mirror, tips.header, project.version_table()?, &number)?;
        let old_build = match (project.land(), &project.version_table()?.file) {
            _ if project.maintenance_branch.is_some() => number.build,
            (Land::Push | Land::Review, Some(_)) => current.build,
            _ => current.build.max(used.0),
        };
        let (id, time) = self.id_and_time(remotes, tips, earlier)?;
        let branched_from = branch_point.map(|release| release.version);
        let basis = PlanBasis { id, time, old_build, number, version, branched_from };
        let (mut plan, notes) = self.complete(&changes, basis, last, repeat, &mut warnings)?;

        if self.purpose == Purpose::Release && !self.drops_changes {
            lost_changes::check_release(session.config, journal, project, &plan)?;
        }
        if plan.land != Land::Push && self.purpose == Purpose::Release {
            let (store, _) = plan.destination(&project.name)?;
            plan.aside_parent = mirror.aside_tip(store, &project.line()).map(|tip| tip.to_string());
        }
        let mut author = author(session, project, time)?;
        if self.purpose == Purpose::Local {
            author.key = None;
        }
        plan.bump.commit = bump_commit::bump(mirror, project, &plan, &author)?.to_string();
        Ok(Planned::Release { plan: Box::new(plan), notes, warnings })
    }

    /// Returns the next number after `used`, and its version. Skips the versions that another
    /// project with the same packages has.
    fn free_number(
        &self,
        journal: &Journal,
        mirror: &Mirror,
        channels: &Channels,
        current: &Number,
        mut used: (u64, u64),
    ) -> Result<(Number, Version)> {
        let Self { session, project, number_request: request, .. } = *self;
        let published = numbering::published_versions(channels, &project.name);
        loop {
            let number = if project.maintenance_branch.is_some() {
                Number { build: used.0, ..current.clone() }.next_revision(used.1, request)?
            } else {
                current.next(used, project.version_table()?.step.get(), request)?
            };
            let version = stage::version_of(project, &number, request, mirror, &published)?;
            let Some(owner) =
                collisions::owner_of(session.config, journal, channels, project, &version)?
            else {
                return Ok((number, version));
            };
            ensure!(
                !request.is_final && request.build.is_none(),
                Diagnostic::new(format!(
                    "{owner} makes the same packages, and already has the version {version}"
                ))
                .hint("choose another version")
            );
            used = number.counters();
        }
    }

    /// Makes a new plan for the commit as which a review has landed. The plan keeps the number of
    /// `reserved`.
    pub(crate) fn plan_landed(&mut self, changes: &Changes, reserved: &Plan) -> Result<Planned> {
        let Changes { project, remotes, tips, .. } = *changes;
        self.number_request = reserved.number_request;
        self.force = reserved.forced;
        let mirror = &remotes.header().remote.mirror;
        let number = numbering::current(project, remotes, tips)?;
        let channels = Channels::read(self.session.config)?;
        let published = numbering::published_versions(&channels, &project.name);
        let (last, branch_point) = changes.last_release_and_branch_point()?;
        let basis = PlanBasis {
            id: reserved.id.clone(),
            time: now()?,
            old_build: reserved.old_build,
            version: stage::version_of(project, &number, self.number_request, mirror, &published)?,
            number,
            branched_from: branch_point.map(|release| release.version),
        };
        if let Some(last) =
            last.as_ref().filter(|last| last.number.counters() >= basis.number.counters())
        {
            bail!(Diagnostic::permanent(format!(
                "{} was released while {} was in review",
                last.version, reserved.version
            )));
        }
        let mut warnings = Vec::new();
        let (plan, notes) = self.complete(changes, basis, last, None, &mut warnings)?;
        Ok(Planned::Release { plan: Box::new(plan), notes, warnings })
    }

    /// Runs the preflight checks, and works out the rest of the plan. The tip of the version file's
    /// branch stands in for the bump commit.
    fn complete(
        &mut self,
        changes: &Changes,
        PlanBasis { id, time, old_build, number, mut version, branched_from }: PlanBasis,
        last: Option<RecordedRelease>,
        repeat: Option<Repeat>,
        warnings: &mut Vec<String>,
    ) -> Result<(Plan, Notes)> {
        let session = self.session;
        let Changes { project, remotes, tips, .. } = *changes;
        let upstream = remotes.header();
        if !self.assumes_dependencies
            && let Some(missing) = dependencies::missing(session.config, project)?
        {
            bail!(missing);
        }

        let previous_version = last.as_ref().map(|last| last.version.clone());

        if self.purpose == Purpose::Local {
            version = format!("{version}~local").parse().map_err(anyhow::Error::msg)?;
        } else {
            if let Some(previous) = &previous_version {
                check_version_rises(&version, previous)?;
            }
            if project.land() != Land::Local {
                upstream.remote.try_tag(&tags::tag_name(&project.name, &number))?;
            }
            let same_build = repeat.as_ref().map(|repeat| (&repeat.version, &repeat.packages[..]));
            warnings.extend(preflight::try_publish(
                session,
                project,
                &version,
                last.as_ref(),
                same_build,
            )?);
            warnings.extend(notify::problems(session.config).iter().map(Diagnostic::to_text));
        }

        let build_depends = self.build_depends(changes)?;
        let published = (self.purpose == Purpose::Release).then_some(&version);
        let targets = self.plan_targets(changes, &build_depends, published)?;

        remotes.source.remote.prefetch(tips.source)?;
        if remotes.version_upstream.is_some() {
            upstream.remote.prefetch(tips.header)?;
        }

        let listing = Repositories::new(session.config).listing(&project.channel)?;
        let notes = changes.notes(
            &listing,
            self.number_request.is_final.then_some(&version),
            &mut self.changed_paths,
        )?;
        let plan = Plan {
            id,
            number_request: self.number_request,
            forced: self.force,
            time,
            channel: project.channel.clone(),
            old_build,
            number,
            version,
            previous_version,
            branch: self.branch(upstream)?,
            maintenance_branch: project.maintenance_branch.clone(),
            branched_from,
            land: project.land(),
            parent: tips.header.to_string(),
            aside_parent: None,
            bump: self.snapshot(upstream, tips.header)?,
            source_commit: tips.source.to_string(),
            source: remotes
                .version_upstream
                .as_ref()
                .map(|_| self.snapshot(&remotes.source, tips.source))
                .transpose()?,
            targets,
            channel_version: listing.current(&project.name).map(|release| release.version.clone()),
            changelog: notes.changelog(),
            has_dependants: session.config.stack.has_dependants(&project.name),
            build_depends,
        };

        Ok((plan, notes))
    }

    /// Reads the source's Build-Depends. They are recorded even if no target uses them yet, because
    /// a retry may have another config.
    fn build_depends(&self, Changes { remotes, tips, .. }: &Changes) -> Result<Vec<String>> {
        let user = self.targets.iter().find(|target| target.packager() == Packager::Debian);
        let build = user.map_or(&self.project.build, |target| &target.build);
        let path = build.dir_in(Path::new("")).join(SourceControl::PATH);
        let read = || match remotes.source.remote.mirror.file(tips.source, &path, MAX_SIZE)? {
            Some(bytes) => Ok(SourceControl::parse(&bytes)?.build_depends),
            None => Ok(Vec::new()),
        };
        if user.is_some() { read() } else { Ok(read().unwrap_or_default()) }
    }

    /// Makes each target's plan, and fails if a target's job is certain to fail. `published` is
    /// the version, if it is going to be published.
    fn plan_targets(
        &self,
        Changes { remotes, tips, .. }: &Changes,
        build_depends: &[String],
        published: Option<&Version>,
    ) -> Result<Vec<TargetPlan>> {
        let Self { session, project, .. } = *self;
        let state = &session.config.state;
        let exists = |path: &Path| remotes.source.remote.mirror.may_have(tips.source, path);
        let mut source = SourceFacts { exists: &exists, layers: BTreeMap::new() };
        let mut plans = Vec::new();
        for target in &self.targets {
            let plan = TargetPlan::new(session.config, project, target, &project.channel)?;
            if target.packager() == Packager::Debian {
                let entries = plan.unmet_by_needs(build_depends);
                let layer = LayerContents::new(&target.build, Packager::Debian, &entries);
                if !state.is_for_unreviewed_code() {
                    layer.remember(state, project, &target.name)?;
                }
                source.layers.insert(target.name.clone(), layer);
            }
            plans.push(plan);
        }
        let layers =
            preflight::try_targets(session, project, &self.targets, Some(&source), published);
        session.stop.check()?;
        for (plan, build_packages) in plans.iter_mut().zip(layers.into_result()?) {
            plan.build_packages = build_packages;
        }
        Ok(plans)
    }

    /// Returns the plan's id and time. If the tips are unchanged, both stay the same, so that the
    /// run writes an identical commit. An earlier push that arrives late then still counts as this
    /// run's.
    fn id_and_time(
        &self,
        remotes: &Remotes,
        tips: Tips,
        earlier: Option<&Plan>,
    ) -> Result<(String, Timestamp)> {
        let now = now()?;
        Ok(match earlier {
            _ if self.purpose == Purpose::Local => {
                let source_time = remotes.source.remote.mirror.time(tips.source)?;
                let header_time = remotes.header().remote.mirror.time(tips.header)?;
                ("local".to_owned(), Timestamp::from_second(source_time.max(header_time))?)
            }
            Some(plan)
                if plan.parent == tips.header.to_string()
                    && plan.source_commit == tips.source.to_string() =>
            {
                (plan.id.clone(), plan.time)
            }
            Some(plan) => (plan.id.clone(), now),
            None => (hex::encode(rand::random::<[u8; 16]>()), now),
        })
    }

    /// Returns the configured branch, or else the remote's default branch, which is looked up only
    /// once.
    fn branch(&mut self, upstream: &Upstream) -> Result<Branch> {
        let branch = match upstream.branch.or(self.branch.as_ref()) {
            Some(known) => known.clone(),
            None => upstream.remote.branch_name(None)?,
        };
        Ok(self.branch.insert(branch).clone())
    }

    /// Returns a commit together with the tags that its build can see. debwright's release tags are
    /// left out, so that a release does not change the output of `git describe`.
    fn snapshot(&self, upstream: &Upstream, commit: Oid) -> Result<Snapshot> {
        let projects = &self.session.config.projects;
        let is_release_tag =
            |tag: &str| projects.keys().any(|project| tags::tag_number(project, tag).is_some());
        let tags =
            upstream.remote.mirror.tags("*")?.into_iter().filter(|(name, _)| !is_release_tag(name));
        Ok(Snapshot {
            commit: commit.to_string(),
            tags: tags.map(|(name, id)| (name, id.to_string())).collect(),
        })
    }
}

/// Returns the version of the release that a new release would only repeat, if there is one.
fn unchanged_since(
    changes: &Changes,
    last: Option<&RecordedRelease>,
    repeat: Option<&Repeat>,
    current: &Number,
) -> Result<Option<Version>> {
    if let Some(repeat) = repeat
        && repeat.is_withdrawn
    {
        return Ok(Some(repeat.version.clone()));
    }
    if changes.project.maintenance_branch.is_some() {
        return changes.unchanged_on_branch(last, current);
    }
    match changes.last_local_release(last)? {
        Some(last) if changes.is_unchanged_since(&last, current)? => Ok(Some(last.version)),
        _ => Ok(None),
    }
}

fn check_version_rises(version: &Version, previous: &Version) -> Result<()> {
    if version > previous {
        return Ok(());
    }
    let hint = match previous.epoch() {
        Some(epoch) if previous.epoch() > version.epoch() => {
            format!("an epoch cannot be lowered, so set package.epoch to {epoch} or more")
        }
        _ => "raise the base version or package.epoch".to_owned(),
    };
    bail!(
        Diagnostic::new(format!("{version} would not be higher than the last release, {previous}"))
            .hint(hint)
    )
}

/// Returns the current time in whole seconds, which is the precision of commits and archives.
fn now() -> Result<Timestamp> {
    Ok(Timestamp::from_second(Timestamp::now().as_second())?)
}
