//! The plan step: fetches, finds changes, picks the number and writes the bump commit into the
//! mirror. It changes nothing outside.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::changes::{Changes, Seen};
use super::preflight;
use super::progress::Session;
use super::repositories::{Repositories, Side, Tips};
use super::tags::{self, LastRelease};
use crate::apt::Repository;
use crate::config::source::Branch;
use crate::config::{Project, Recipe};
use crate::git::{Author, Oid, Snapshot};
use crate::model::{BuildChange, Channel, Report};
use crate::notes::Notes;
use crate::version::header::HeaderFile;
use crate::version::{Ask, DebVersion, Level, Number};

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
    pub baseline: Baseline,
    pub changelog: Vec<String>,
}

/// The channel's current release.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Baseline {
    pub version: Option<DebVersion>,
    /// Relative to the repository.
    pub files: Vec<PathBuf>,
    pub packaging: crate::deb::Baseline,
}

impl Baseline {
    /// `known` is returned if it still is the current one.
    pub fn current(
        session: Session,
        project: &Project,
        channel: &Channel,
        known: Option<&Self>,
    ) -> Result<Self> {
        let repository = Repository::new(session.config);
        let Some(release) = repository.current(&project.name, channel)? else {
            return Ok(Self::default());
        };
        if let Some(known) = known.filter(|known| known.version.as_ref() == Some(&release.version))
        {
            return Ok(known.clone());
        }
        let paths: Vec<_> = release.packages.into_iter().map(|package| package.path).collect();
        let folder = repository.dir();
        Ok(Self {
            version: Some(release.version),
            files: paths
                .iter()
                .map(|path| path.strip_prefix(&folder).unwrap_or(path).to_owned())
                .collect(),
            packaging: crate::deb::Baseline::from_debs(&paths)?,
        })
    }
}

impl Plan {
    pub fn describe(&self, report: &mut Report) {
        report.build = Some(BuildChange { old: self.old_build, new: self.number.build });
        report.version = Some(self.version.clone());
        report.previous_version = self.previous_version.clone();
        report.commit = Some(self.bump.commit.clone());
        report.source_commit = Some(self.source_commit.clone());
        report.tag = Some(tags::tag_name(&report.project, &self.number));
        report.channel = self.channel.clone();
    }
}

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
                format!("{}, {count} change{}", plan.version, if count == 1 { "" } else { "s" })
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
    purpose: Purpose,
    pub force: bool,
    pub ask: Ask,
    seen: Seen,
    branch: Option<Branch>,
}

impl<'a> Planner<'a> {
    pub fn new(
        session: Session<'a>,
        project: &'a Project,
        purpose: Purpose,
        force: bool,
        ask: Ask,
    ) -> Self {
        Self { session, project, purpose, force, ask, seen: Seen::new(), branch: None }
    }

    /// `reserved` is the journal's highest number; `earlier` is this run's plan whose push failed.
    pub fn plan(
        &mut self,
        reserved: Option<(u64, u64)>,
        earlier: Option<&Plan>,
    ) -> Result<Planned> {
        Repositories::with(self.session, self.project, |repositories| {
            self.plan_with(repositories, reserved, earlier)
        })
    }

    fn plan_with(
        &mut self,
        repositories: &Repositories,
        reserved: Option<(u64, u64)>,
        earlier: Option<&Plan>,
    ) -> Result<Planned> {
        let Self { session, project, .. } = *self;
        let (config, side) = (project.header()?, repositories.header());
        let mirror = &side.remote.mirror;
        let tips = repositories.fetch()?;
        let bytes = tags::read_header(mirror, tips.header, config)?;
        let header = HeaderFile { path: &config.file, bytes: &bytes };
        let current = Number::read(header, config.macros())?;
        let last = LastRelease::find(mirror, &project.name)?;

        let repository = Repository::new(session.config);
        let mut warnings = repositories.idle_patterns(tips)?;
        let changes = Changes { config: session.config, project, repositories, tips };
        if let Some(last) = last.as_ref().filter(|_| project.skip_unchanged && !self.force)
            && last.recipe == Some(project.recipe.digest())
            && last.number.base == current.base
            && !changes.since(last.source, last.commit)?
        {
            let (since, channel) = (last.version.clone(), &project.channel);
            match repository.check_present().and_then(|()| repository.channels(&project.name)) {
                Ok(offers) if offers.contains(&(channel.clone(), since.clone())) => {}
                Ok(_) => warnings.push(format!("{since} is not the current release of {channel} here: it was withdrawn, lost, or published elsewhere. --force makes a new release")),
                Err(error) => warnings.push(crate::base::error::describe(&error)),
            }
            warnings.extend(repository.date_warning(Timestamp::now()));
            return Ok(Planned::Unchanged { since, warnings });
        }

        let used = tags::highest_used(mirror, tips.header, project, last.as_ref())?;
        let number =
            current.next(used.max(reserved.unwrap_or_default()), config.step.get(), self.ask)?;
        let bumped = number.write(header, config.macros())?;
        let mut version = number.debian(project.package()?.epoch)?;
        let previous_version = last.as_ref().map(|last| last.version.clone());

        if self.purpose == Purpose::Local {
            version = format!("{version}~local").parse().map_err(anyhow::Error::msg)?;
        } else {
            if let Some(previous) = &previous_version {
                ensure!(
                    version > *previous,
                    "{version} would not rise above the last release, {previous}; raise the base version or package.epoch"
                );
            }
            side.remote.try_tag(&tags::tag_name(&project.name, &number))?;
            warnings.extend(repository.preflight(Timestamp::now())?);
            if let Some(last) = &last {
                let tag = tags::tag_name(&project.name, &last.number);
                repository.check_not_lost(&tag)?;
                if !repository.exists()? {
                    warnings.push(format!("{tag} was released before, but {} holds no repository. A new one is started; if clients use the old one, restore it and its key instead", repository.dir().display()));
                }
            }
            repository.check_rises(&project.name, &project.channel, &version)?;
            warnings.extend(crate::notify::problems(session.config));
        }
        let problems = preflight::build_problems(session, project, repositories, tips.source);
        session.stop.check()?;
        ensure!(problems.is_empty(), "{}", problems.join("\n"));
        repositories.source.remote.prefetch(tips.source)?;
        if repositories.apart.is_some() {
            side.remote.prefetch(tips.header)?;
        }

        let notes = changes.notes(last.as_ref(), &mut self.seen)?;
        let (id, time) = self.id_and_time(repositories, tips, earlier)?;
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
            branch: self.branch(side)?,
            parent: tips.header.to_string(),
            bump: self.snapshot(side, commit)?,
            source_commit,
            source: repositories
                .apart
                .as_ref()
                .map(|_| self.snapshot(&repositories.source, tips.source))
                .transpose()?,
            recipe: project.recipe.clone(),
            baseline: Baseline::current(
                session,
                project,
                &project.channel,
                earlier.map(|plan| &plan.baseline),
            )?,
            changelog: notes.changelog(),
        };
        Ok(Planned::Release { plan: Box::new(plan), notes, warnings })
    }

    /// On the same tips a run writes the very same commit again, so an earlier push that lands
    /// late is still ours.
    fn id_and_time(
        &self,
        repositories: &Repositories,
        tips: Tips,
        earlier: Option<&Plan>,
    ) -> Result<(String, Timestamp)> {
        let now = Timestamp::from_second(Timestamp::now().as_second())?;
        Ok(match earlier {
            _ if self.purpose == Purpose::Local => {
                let times = [
                    repositories.source.remote.mirror.time(tips.source)?,
                    repositories.header().remote.mirror.time(tips.header)?,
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

    fn branch(&mut self, side: &Side) -> Result<Branch> {
        let known = side.branch.or(self.branch.as_ref()).cloned();
        let branch = known.map_or_else(|| side.remote.branch_name(None), Ok)?;
        Ok(self.branch.insert(branch).clone())
    }

    /// Our own tags stay hidden, so that releasing does not change what `git describe` says.
    fn snapshot(&self, side: &Side, commit: Oid) -> Result<Snapshot> {
        let ours = |tag: &str| {
            self.session
                .config
                .projects
                .keys()
                .any(|project| tags::tag_number(project, tag).is_some())
        };
        let tags = side.remote.mirror.tags("*")?.into_iter().filter(|(name, _)| !ours(name));
        Ok(Snapshot {
            commit: commit.to_string(),
            tags: tags.map(|(name, id)| (name, id.to_string())).collect(),
        })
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

/// Git reads only the last paragraph as trailers, so ours join any that the template ends with.
fn with_trailers(text: &str, trailers: &str) -> String {
    let is_trailer = |line: &str| {
        line.split_once(": ")
            .is_some_and(|(key, _)| key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
    };
    let joins = text.rsplit_once("\n\n").is_some_and(|(_, last)| last.lines().all(is_trailer));
    format!("{text}\n{}{trailers}", if joins { "" } else { "\n" })
}
