//! Finds what a change to a channel would break, before a run makes that change.
//!
//! First it applies the repository's own check of the relations, which the writer repeats under its
//! lock. Then it tests each release that would get other dependencies than it was built against.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use debwright_base::error::{ErrorKind, ResultExt};
use debwright_base::stop::Stopped;
use debwright_deb::PackageFile;
use debwright_model::{Channel, DistributionName, ProjectName, Stack, TargetName};
use debwright_repository::{
    Cause, ClientView, Controls, Installs, Publication, Repositories, Repository,
};

use super::dependants::Dependant;
use super::examined::{Break, Examined};
use crate::session::Session;

/// Releases that enter or leave a channel together. Each has its packages of all distributions.
pub struct Change<'a> {
    pub channel: &'a Channel,
    pub added: &'a [Publication],
    pub removed: &'a [Publication],
}

impl Change<'_> {
    /// The whole examination. `log` gets what the tests print.
    pub fn examine(&self, session: Session, log: &mut dyn FnMut(&str)) -> Result<Examined> {
        self.check_relations(session)?.test_dependants(session, log)
    }

    pub fn check_relations(&self, session: Session) -> Result<Examination> {
        let mut examination = Examination { repositories: Vec::new(), found: Examined::default() };
        let publications = self.added.iter().chain(self.removed);
        let packages = publications.flat_map(|publication| &publication.release.packages);
        let distributions: BTreeSet<_> =
            packages.map(|package| package.distribution.as_ref()).collect();
        for distribution in distributions {
            let repository = Repositories::new(session.config).of(distribution);
            if !self.may_matter(session, &repository)? {
                continue;
            }
            let states = States::of(&repository, self)?;
            let installs =
                Installs::new(&repository, &states.controls, &states.changed, session.stop)?;
            let comparison = installs.compare(&states.before, &states.after)?;
            let place = distribution.map(|name| format!("{name}: ")).unwrap_or_default();
            let describe = |unmet: &debwright_repository::Unmet| {
                format!("{place}from the channel {}, {unmet}", self.channel)
            };
            examination.found.warnings.extend(comparison.already_broken.iter().map(describe));
            for unmet in comparison.broken {
                let text = describe(&unmet);
                let outdated_by = match unmet.cause {
                    Cause::OutdatedBy(library) => Some(library),
                    Cause::Relations(_) => None,
                };
                let distribution = distribution.cloned();
                let release = unmet.release;
                examination.found.breaks.push(Break {
                    release,
                    distribution,
                    target: TargetName::default(),
                    text,
                    outdated_by,
                });
            }
            examination.repositories.push(states);
        }
        Ok(examination)
    }

    /// Most releases have nothing to do with any other, and are spared the rest.
    fn may_matter(&self, session: Session, repository: &Repository) -> Result<bool> {
        let ([publication], []) = (self.added, self.removed) else { return Ok(true) };
        if session.config.stack.contains(&publication.project)
            || !publication.release.needs.is_empty()
        {
            return Ok(true);
        }
        let packages = publication.release.packages.iter();
        let here =
            packages.filter(|package| package.distribution.as_ref() == repository.distribution());
        let files: Vec<_> = here
            .map(|package| Ok(PackageFile::open(&package.path)?.info().clone()))
            .collect::<Result<_>>()?;
        debwright_repository::are_related(repository, self.channel, &files)
    }
}

/// A change whose relations have been checked.
pub struct Examination {
    repositories: Vec<States>,
    pub found: Examined,
}

impl Examination {
    /// Fails if a test cannot run, since an untested change could break any client.
    pub fn test_dependants(
        mut self,
        session: Session,
        log: &mut dyn FnMut(&str),
    ) -> Result<Examined> {
        for states in &self.repositories {
            let stack = states.stack(session);
            for dependant in states.dependants(session, &stack) {
                let name = dependant.name;
                match dependant.test(session, (&states.before, &states.after), &mut self.found, log)
                {
                    Err(error) if !error.is::<Stopped>() => {
                        return Err(error)
                            .context(format!("cannot test the dependant {name}"))
                            .with_kind(ErrorKind::Transient);
                    }
                    result => result?,
                }
            }
        }
        Ok(self.found)
    }
}

/// One repository's channel.
struct States {
    distribution: Option<DistributionName>,
    before: Vec<Publication>,
    after: Vec<Publication>,
    /// Those that are in only one of the two.
    changed: Vec<Publication>,
    controls: Controls,
}

impl States {
    fn of(repository: &Repository, change: &Change) -> Result<Self> {
        let before = repository.listing(change.channel)?.publications;
        let is_removed = |publication: &Publication| {
            change.removed.iter().any(|other| other.id() == publication.id())
        };
        let (mut changed, mut after): (Vec<_>, Vec<_>) =
            before.iter().cloned().partition(is_removed);
        for mut publication in change.added.iter().cloned() {
            let listed = after.iter().position(|other| other.id() == publication.id());
            let old = listed.map_or(Vec::new(), |at| after[at].release.packages.clone());
            publication.release.packages.retain(|new| {
                new.distribution.as_ref() == repository.distribution()
                    && old
                        .iter()
                        .all(|old| (&old.name, &old.architecture) != (&new.name, &new.architecture))
            });
            if publication.release.packages.is_empty() {
                continue;
            }
            changed.push(publication.clone());
            match listed {
                Some(at) => after[at].release.packages.extend(publication.release.packages),
                None => after.push(publication),
            }
        }
        after.sort_by_cached_key(Publication::id);
        let controls = Controls::read(repository, change.channel, &after)?;
        Ok(Self {
            distribution: repository.distribution().cloned(),
            before,
            after,
            changed,
            controls,
        })
    }

    /// The config's stack, together with what the packages depend on. A project that was renamed or
    /// removed is still in the channel, and clients still have it.
    fn stack(&self, session: Session) -> Stack {
        let configured = &session.config.projects;
        let mut needs: BTreeMap<_, BTreeSet<ProjectName>> =
            configured.iter().map(|(name, project)| (name, project.needs.clone())).collect();
        for architecture in debwright_repository::architectures(&self.after) {
            let view = ClientView::new(&self.after, architecture, &self.controls);
            for publication in &view.current {
                let dependencies = view.dependencies(publication);
                let projects = dependencies.iter().map(|package| &package.publication.project);
                if projects
                    .clone()
                    .chain([&publication.project])
                    .any(|name| configured.contains_key(name))
                {
                    needs.entry(&publication.project).or_default().extend(projects.cloned());
                }
            }
        }
        Stack::new(&needs.iter().map(|(name, needs)| (*name, needs)).collect())
    }

    /// The projects that have changed or depend on one that has, each after its dependencies.
    fn dependants<'a>(&'a self, session: Session<'a>, stack: &'a Stack) -> Vec<Dependant<'a>> {
        let configured = &session.config.projects;
        let is_built_here = |name: &ProjectName| {
            let mut targets = configured.get(name)?.targets.iter();
            targets
                .any(|target| target.name.distribution() == self.distribution.as_ref())
                .then(|| &configured[name])
        };
        let mut found = Vec::new();
        for publication in debwright_repository::current_releases(&self.after) {
            let name = &publication.project;
            let is_concerned = |changed: &Publication| {
                changed.project == *name || stack.depends_on(name, &changed.project)
            };
            if stack.dependency_count(name) == 0 || !self.changed.iter().any(is_concerned) {
                continue;
            }
            // A project that the config does not build is tested where its dependencies are.
            let own = is_built_here(name)
                .filter(|project| project.source.is_some() || !project.needs.is_empty());
            let stand_in = || {
                stack
                    .dependencies_of(name)
                    .filter_map(is_built_here)
                    .max_by_key(|project| stack.dependency_count(&project.name))
            };
            let is_new_from_elsewhere = publication.release.needs.is_empty()
                && self.changed.iter().any(|changed| changed.project == *name);
            let settings = own.or_else(|| if is_new_from_elsewhere { None } else { stand_in() });
            let distribution = self.distribution.as_ref();
            found.extend(settings.map(|settings| Dependant {
                name,
                settings,
                stack,
                distribution,
            }));
        }
        found.sort_by_key(|dependant| stack.dependency_count(dependant.name));
        found
    }
}
