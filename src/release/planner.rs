//! The plan step: fetches, finds changes, picks the number and writes the bump commit into the
//! mirror. It changes nothing outside.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::changes::{Changes, Seen};
use super::needs;
use super::options::Options;
use super::plan::{Plan, TargetPlan, author};
use super::preflight;
use super::remotes::{Remotes, Tips, Upstream};
use super::session::Session;
use super::tags::{self, Made};
use crate::apt::Repositories;
use crate::config::source::Branch;
use crate::config::{Project, Target};
use crate::git::{Oid, Snapshot};
use crate::journal::{Document, Journal};
use crate::model::{Artifact, Needed, Run};
use crate::notes::Notes;
use crate::version::header::HeaderFile;
use crate::version::{Ask, DebVersion, Level, Number};

pub enum Planned {
    Unchanged { since: DebVersion, warnings: Vec<String> },
    Release { plan: Box<Plan>, notes: Notes, warnings: Vec<String> },
}

impl Planned {
    pub fn summary(&self) -> String {
        match self {
            Self::Unchanged { since, .. } => format!("nothing has changed since {since}"),
            Self::Release { plan, notes, .. } => {
                let count = notes.count();
                let needs = Vec::from_iter(plan.needed().iter().map(Needed::to_string)).join(", ");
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

pub struct Planner<'a> {
    session: Session<'a>,
    project: &'a Project,
    /// All of the project's, unless a caller narrows them.
    pub targets: Vec<&'a Target>,
    purpose: Purpose,
    force: bool,
    ask: Ask,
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
        let (config, upstream) = (project.header()?, remotes.header());
        let mirror = &upstream.remote.mirror;
        let tips = remotes.fetch()?;
        let bytes = tags::read_header(mirror, tips.header, config)?;
        let header = HeaderFile { path: &config.file, bytes: &bytes };
        let current = Number::read(header, config.macros())?;
        let last = Made::last(mirror, &project.name)?;

        let mut warnings = remotes.idle_patterns(tips)?;
        let changes = Changes { config: session.config, project, remotes, tips };
        let repeat = Repeat::find(journal, &changes, &current)?;
        if project.skip_unchanged && !self.force {
            let withdrawn = repeat.as_ref().filter(|it| it.is_withdrawn).map(|it| &it.version);
            let released = match &last {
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

        if !self.follows_needs
            && let Some(why) = needs::missing(session.config, project)?
        {
            bail!(why);
        }
        let used = tags::highest_used(mirror, tips.header, project, last.as_ref())?;
        let number = current.next(
            used.max(journal.highest_reserved(&project.name)?.unwrap_or_default()),
            config.step.get(),
            self.ask,
        )?;
        let bumped = number.write(header, config.macros())?;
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
            upstream.remote.try_tag(&tags::tag_name(&project.name, &number))?;
            let known = repeat.as_ref().map(|repeat| (&repeat.version, &repeat.packages[..]));
            warnings.extend(preflight::try_publish(
                session.config,
                project,
                &version,
                last.as_ref(),
                known,
            )?);
            warnings.extend(crate::notify::problems(session.config));
        }
        let exists = |path: &Path| remotes.source.remote.mirror.may_have(tips.source, path);
        let layers = preflight::try_targets(session, project, &self.targets, Some(&exists));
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
        let (id, time) = self.id_and_time(remotes, tips, earlier)?;
        let source_commit = tips.source.to_string();
        let [old, new] = [&current, &number].map(|it| match self.ask.bump {
            Some(Level::Revision) => format!("{}.{}", it.build, it.counters().1),
            _ => it.build.to_string(),
        });
        let text =
            project.commit.message.fill(&old, &new, &version.to_string(), project.name.as_str());
        let mut trailers = tags::trailers(&project.name, &version, &source_commit, &id);
        if project.commit.change_id {
            trailers += &format!("Change-Id: I{}\n", hex::encode(&Sha256::digest(&id)[..20]));
        }
        let mut author = author(session, project, time)?;
        author.key = author.key.filter(|_| self.purpose == Purpose::Release);
        let commit = mirror.commit_file(
            tips.header,
            &config.file,
            &bumped,
            &with_trailers(&text, &trailers),
            &author,
        )?;
        let plan = Plan {
            id,
            ask: self.ask,
            forced: self.force,
            time,
            channel: project.channel.clone(),
            old_build: current.build,
            number,
            version,
            previous_version,
            branch: self.branch(upstream)?,
            parent: tips.header.to_string(),
            bump: self.snapshot(upstream, commit)?,
            source_commit,
            source: remotes
                .apart
                .as_ref()
                .map(|_| self.snapshot(&remotes.source, tips.source))
                .transpose()?,
            targets,
            offered: listing.current(&project.name).map(|release| release.version.clone()),
            changelog: notes.changelog(),
            is_needed: session.config.stack.is_needed(&project.name),
        };
        warnings.extend(needs::warnings(journal, &plan.needed())?);
        Ok(Planned::Release { plan: Box::new(plan), notes, warnings })
    }

    /// On the same tips a run writes the very same commit again, so an earlier push that lands
    /// late is still ours.
    fn id_and_time(
        &self,
        remotes: &Remotes,
        tips: Tips,
        earlier: Option<&Plan>,
    ) -> Result<(String, Timestamp)> {
        let now = Timestamp::from_second(Timestamp::now().as_second())?;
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

/// Git reads only the last paragraph as trailers, so ours join any that the template ends with.
fn with_trailers(text: &str, trailers: &str) -> String {
    let is_trailer = |line: &str| {
        line.split_once(": ")
            .is_some_and(|(key, _)| key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
    };
    let joins = text.rsplit_once("\n\n").is_some_and(|(_, last)| last.lines().all(is_trailer));
    format!("{text}\n{}{trailers}", if joins { "" } else { "\n" })
}

/// The project's last run, where that ended untagged and a new one would only build the same again.
struct Repeat {
    version: DebVersion,
    packages: Vec<Artifact>,
    is_withdrawn: bool,
}

impl Repeat {
    fn find(journal: &Journal, changes: &Changes, current: &Number) -> Result<Option<Self>> {
        let project = changes.project;
        let Some(ref run @ Run { id: Some(id), .. }) = journal.last_unreleased(&project.name)?
        else {
            return Ok(None);
        };
        let Some(plan) = journal.document::<Plan>(id, Document::Plan)? else { return Ok(None) };
        if !changes.are_none_since(&plan.made(), current)? {
            return Ok(None);
        }
        let listing = Repositories::new(changes.config).listing(&project.channel)?;
        let is_withdrawn = listing.has_withdrawn(&project.name, &plan.version);
        Ok(Some(Self { version: plan.version, packages: run.packages(), is_withdrawn }))
    }
}
