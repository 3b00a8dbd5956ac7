//! The plan step: fetches, finds changes, picks the number and writes the bump commit into the
//! mirror. It changes nothing outside.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_git::{Oid, Revision, Snapshot};
use debwright_model::ReleaseId;
use debwright_model::config::commit::Land;
use debwright_model::config::source::Branch;
use debwright_model::config::{Project, Target};
use debwright_model::notes::Notes;
use debwright_model::version::{Number, NumberRequest, Version};
use debwright_repository::Repositories;
use jiff::Timestamp;

use super::changes::{Changes, Seen};
use super::plan::{Plan, TargetPlan, author};
use super::remotes::{Remotes, Tips, Upstream};
use super::repeat::Repeat;
use super::tags::{self, Made};
use super::{numbering, preflight};
use crate::journal::Journal;
use crate::landing::bump_commit;
use crate::release::options::Options;
use crate::session::Session;
use crate::stacks::dependencies;

pub enum Planned {
    Unchanged { since: Version, warnings: Vec<String> },
    Release { plan: Box<Plan>, notes: Notes, warnings: Vec<String> },
}

impl Planned {
    pub fn summary(&self) -> String {
        match self {
            Self::Unchanged { since, .. } => format!("nothing has changed since {since}"),
            Self::Release { plan, notes, .. } => {
                let count = notes.count();
                let needs =
                    Vec::from_iter(plan.needed().iter().map(ReleaseId::to_string)).join(", ");
                let against = if needs.is_empty() { needs } else { format!(", against {needs}") };
                format!(
                    "{}, {count} change{}{against}",
                    plan.version,
                    if count == 1 { "" } else { "s" }
                )
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Release,
    /// Packages that are never published. They get the next number, marked so that the real
    /// release sorts above them, and their time from the commits, so that they can be made again.
    Local,
}

/// What a plan begins with.
struct Choice {
    id: String,
    time: Timestamp,
    old_build: u64,
    number: Number,
}

pub struct Planner<'a> {
    session: Session<'a>,
    project: &'a Project,
    /// All of the project's, unless a caller narrows them.
    pub targets: Vec<&'a Target>,
    /// For `build`: what to build, if not the branch.
    pub revision: Option<Revision>,
    purpose: Purpose,
    force: bool,
    ask: NumberRequest,
    follows_needs: bool,
    seen: Seen,
    branch: Option<Branch>,
}

impl<'a> Planner<'a> {
    pub fn new(
        session: Session<'a>,
        project: &'a Project,
        purpose: Purpose,
        options: Options,
    ) -> Self {
        let force = options.force || purpose == Purpose::Local;
        let targets = project.targets.iter().collect();
        Self {
            session,
            project,
            targets,
            revision: None,
            purpose,
            force,
            ask: options.ask,
            follows_needs: options.follows_needs,
            seen: Seen::new(),
            branch: None,
        }
    }

    /// `earlier` is this run's plan whose push failed.
    pub fn plan(&mut self, journal: &Journal, earlier: Option<&Plan>) -> Result<Planned> {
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
        let last = Made::last(mirror, &project.name)?;

        let mut warnings = remotes.idle_patterns(tips)?;
        let changes = Changes { config: session.config, project, remotes, tips };
        let repeat = Repeat::find(journal, &changes, &current)?;
        if project.skip_unchanged && !self.force {
            let withdrawn = repeat.as_ref().filter(|it| it.is_withdrawn).map(|it| &it.version);
            let known = changes.last_known_here(last.as_ref())?;
            let released = match known.as_ref() {
                Some(last) if withdrawn.is_none() && changes.are_none_since(last, &current)? => {
                    Some(&last.version)
                }
                _ => withdrawn,
            };
            if let Some(since) = released.cloned() {
                warnings.extend(preflight::warnings_of_a_quiet_night(
                    session.config,
                    project,
                    &since,
                ));
                return Ok(Planned::Unchanged { since, warnings });
            }
        }

        let used = numbering::highest_in_git(mirror, newest.header, project, last.as_ref())?
            .max(
                numbering::counters_at(mirror, newest.header, project.header()?)
                    .unwrap_or_default(),
            )
            .max(journal.highest_reserved(&project.name)?.unwrap_or_default())
            .max(numbering::highest_published(session.config, project));
        let number = current.next(used, project.header()?.step.get(), self.ask)?;
        // A number that does not fit the file is known before the slow checks.
        numbering::written(mirror, tips.header, project.header()?, &number)?;
        let old_build = match (project.land(), &project.header()?.file) {
            (Land::Push | Land::Review, Some(_)) => current.build,
            _ => current.build.max(used.0),
        };
        let (id, time) = self.id_and_time(remotes, tips, earlier)?;
        let choice = Choice { id, time, old_build, number };
        let (mut plan, notes) = self.complete(&changes, choice, last, repeat, &mut warnings)?;

        if plan.land != Land::Push && self.purpose == Purpose::Release {
            let (store, _) = plan.destination(&project.name)?;
            plan.aside_parent = mirror.aside_tip(store, &project.name).map(|tip| tip.to_string());
        }
        let mut author = author(session, project, time)?;
        author.key = author.key.filter(|_| self.purpose == Purpose::Release);
        plan.bump.commit = bump_commit::bump(mirror, project, &plan, &author)?.to_string();
        Ok(Planned::Release { plan: Box::new(plan), notes, warnings })
    }

    /// Plans again under the number of `reserved`, at the commit that its review has landed as.
    pub fn plan_landed(&mut self, changes: &Changes, reserved: &Plan) -> Result<Planned> {
        let Changes { project, remotes, tips, .. } = *changes;
        (self.ask, self.force) = (reserved.ask, reserved.forced);
        let choice = Choice {
            id: reserved.id.clone(),
            time: now()?,
            old_build: reserved.old_build,
            number: numbering::current(project, remotes, tips)?,
        };
        let last = Made::last(&remotes.header().remote.mirror, &project.name)?;
        if let Some(last) =
            last.as_ref().filter(|it| it.number.counters() >= choice.number.counters())
        {
            bail!(Diagnostic::permanent(format!(
                "{} was released while {} was in review",
                last.version, reserved.version
            )));
        }
        let mut warnings = Vec::new();
        let (plan, notes) = self.complete(changes, choice, last, None, &mut warnings)?;
        Ok(Planned::Release { plan: Box::new(plan), notes, warnings })
    }

    /// Checks what can be checked, and works out the rest of the plan. The header's tip stands in for
    /// the bump commit.
    fn complete(
        &mut self,
        changes: &Changes,
        Choice { id, time, old_build, number }: Choice,
        last: Option<Made>,
        repeat: Option<Repeat>,
        warnings: &mut Vec<String>,
    ) -> Result<(Plan, Notes)> {
        let (session, Changes { project, remotes, tips, .. }) = (self.session, *changes);
        let upstream = remotes.header();
        if !self.follows_needs
            && let Some(why) = dependencies::missing(session.config, project)?
        {
            bail!(why);
        }
        let mut version = number.debian(project.package()?.epoch)?;
        let previous_version = last.as_ref().map(|last| last.version.clone());

        if self.purpose == Purpose::Local {
            version = format!("{version}~local").parse().map_err(anyhow::Error::msg)?;
        } else {
            if let Some(previous) = &previous_version {
                let cure = match previous.epoch() {
                    Some(epoch) if previous.epoch() > version.epoch() => {
                        format!("an epoch never falls, so set package.epoch to {epoch} or more")
                    }
                    _ => "raise the base version or package.epoch".to_owned(),
                };
                ensure!(
                    version > *previous,
                    "{version} would not rise above the last release, {previous}; {cure}"
                );
            }
            if project.land() != Land::Local {
                upstream.remote.try_tag(&tags::tag_name(&project.name, &number))?;
            }
            let known = repeat.as_ref().map(|repeat| (&repeat.version, &repeat.packages[..]));
            warnings.extend(preflight::try_publish(
                session,
                project,
                &version,
                last.as_ref(),
                known,
            )?);
            warnings.extend(crate::notify::problems(session.config));
        }
        let exists = |path: &Path| remotes.source.remote.mirror.may_have(tips.source, path);
        let published = (self.purpose == Purpose::Release).then_some(&version);
        let layers =
            preflight::try_targets(session, project, &self.targets, Some(&exists), published);
        session.stop.check()?;
        let mut targets = Vec::new();
        for (target, build_packages) in self.targets.iter().zip(layers.into_result()?) {
            let planned = TargetPlan::new(session.config, project, target, &project.channel)?;
            targets.push(TargetPlan { build_packages, ..planned });
        }
        remotes.source.remote.prefetch(tips.source)?;
        if remotes.apart.is_some() {
            upstream.remote.prefetch(tips.header)?;
        }

        let listing = Repositories::new(session.config).listing(&project.channel)?;
        let notes = changes.notes(&listing, &mut self.seen)?;
        let plan = Plan {
            id,
            ask: self.ask,
            forced: self.force,
            time,
            channel: project.channel.clone(),
            old_build,
            number,
            version,
            previous_version,
            branch: self.branch(upstream)?,
            land: project.land(),
            parent: tips.header.to_string(),
            aside_parent: None,
            bump: self.snapshot(upstream, tips.header)?,
            source_commit: tips.source.to_string(),
            source: remotes
                .apart
                .as_ref()
                .map(|_| self.snapshot(&remotes.source, tips.source))
                .transpose()?,
            targets,
            offered: listing.current(&project.name).map(|release| release.version.clone()),
            changelog: notes.changelog(),
            is_needed: session.config.stack.has_dependants(&project.name),
        };

        Ok((plan, notes))
    }

    /// On the same tips a run writes the very same commit again, so an earlier push that lands
    /// late is still ours.
    fn id_and_time(
        &self,
        remotes: &Remotes,
        tips: Tips,
        earlier: Option<&Plan>,
    ) -> Result<(String, Timestamp)> {
        let now = now()?;
        Ok(match earlier {
            _ if self.purpose == Purpose::Local => {
                let times = [
                    remotes.source.remote.mirror.time(tips.source)?,
                    remotes.header().remote.mirror.time(tips.header)?,
                ];
                ("local".to_owned(), Timestamp::from_second(times[0].max(times[1]))?)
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

    fn branch(&mut self, upstream: &Upstream) -> Result<Branch> {
        let known = upstream.branch.or(self.branch.as_ref()).cloned();
        let branch = known.map_or_else(|| upstream.remote.branch_name(None), Ok)?;
        Ok(self.branch.insert(branch).clone())
    }

    /// Our own tags stay hidden, so that releasing does not change what `git describe` says.
    fn snapshot(&self, upstream: &Upstream, commit: Oid) -> Result<Snapshot> {
        let ours = |tag: &str| {
            self.session
                .config
                .projects
                .keys()
                .any(|project| tags::tag_number(project, tag).is_some())
        };
        let tags = upstream.remote.mirror.tags("*")?.into_iter().filter(|(name, _)| !ours(name));
        Ok(Snapshot {
            commit: commit.to_string(),
            tags: tags.map(|(name, id)| (name, id.to_string())).collect(),
        })
    }
}

/// Commits and archives hold whole seconds.
fn now() -> Result<Timestamp> {
    Ok(Timestamp::from_second(Timestamp::now().as_second())?)
}
