//! Finds out what a change to a channel would break, before a run makes that change.
//!
//! The examination first applies the repository's own check of the package relations, which the
//! writer repeats under its lock. It then tests each release that would get different dependencies
//! than it was built against.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use debwright_base::error::{ErrorKind, ResultExt};
use debwright_base::stop::Stopped;
use debwright_deb::PackageFile;
use debwright_model::{Channel, DistributionName, ProjectName, Stack, TargetName};
use debwright_repository::{
    Cause, ClientView, Controls, InstallabilityCheck, Publication, Repositories, Repository,
    Uninstallable, architectures, are_related, current_releases,
};

use super::dependants::Dependant;
use super::impact::{Break, ChangeImpact};
use crate::session::Session;

/// Releases that enter or leave a channel together. Each has its packages from all distributions.
pub struct Change<'a> {
    pub channel: &'a Channel,
    pub added: &'a [Publication],
    pub removed: &'a [Publication],
}

impl Change<'_> {
    /// Checks the relations and tests the dependants. `log` receives the output of the tests.
    pub fn examine(&self, session: Session, log: &mut dyn FnMut(&str)) -> Result<ChangeImpact> {
        self.check_relations(session)?.test_dependants(session, log)
    }

    /// Checks that apt can still install the channel's releases after the change.
    pub(crate) fn check_relations(&self, session: Session) -> Result<Examination> {
        let mut examination =
            Examination { repositories: Vec::new(), impact: ChangeImpact::default() };
        let publications = self.added.iter().chain(self.removed);
        let packages = publications.flat_map(|publication| &publication.release.packages);
        let distributions: BTreeSet<_> =
            packages.map(|package| package.distribution.as_ref()).collect();
        for distribution in distributions {
            let repository = Repositories::new(session.config).of(distribution);
            if !self.may_affect_others(session, &repository)? {
                continue;
            }
            let states = ChannelStates::of(&repository, self)?;
            let installs = InstallabilityCheck::new(
                &repository,
                &states.controls,
                &states.changed,
                session.stop,
            )?;
            let comparison = installs.compare(&states.before, &states.after)?;

            let prefix = distribution.map(|name| format!("{name}: ")).unwrap_or_default();
            let describe = |unmet: &Uninstallable| {
                format!("{prefix}from the channel {}, {unmet}", self.channel)
            };
            examination.impact.warnings.extend(comparison.already_broken.iter().map(describe));
            for unmet in comparison.broken {
                let text = describe(&unmet);
                let outdated_by = match unmet.cause {
                    Cause::OutdatedBy(library) => Some(library),
                    Cause::Relations(_) => None,
                };
                let distribution = distribution.cloned();
                let release = unmet.release;
                examination.impact.breaks.push(Break {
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

    /// Whether the change can affect other releases. Most releases are unrelated to all others, and
    /// can skip the rest of the examination.
    fn may_affect_others(&self, session: Session, repository: &Repository) -> Result<bool> {
        let ([publication], []) = (self.added, self.removed) else { return Ok(true) };
        if session.config.stack.contains(&publication.project)
            || !publication.release.needs.is_empty()
        {
            return Ok(true);
        }
        let packages = publication.release.packages.iter();
        let in_repository =
            packages.filter(|package| package.distribution.as_ref() == repository.distribution());
        let files: Vec<_> = in_repository
            .map(|package| Ok(PackageFile::open(&package.path)?.info().clone()))
            .collect::<Result<_>>()?;
        are_related(repository, self.channel, &files)
    }
}

/// A change whose relations have been checked.
pub struct Examination {
    repositories: Vec<ChannelStates>,
    pub impact: ChangeImpact,
}

impl Examination {
    /// Tests the affected dependants. Fails if a test cannot run, because an untested change could
    /// break any client.
    pub(crate) fn test_dependants(
        mut self,
        session: Session,
        log: &mut dyn FnMut(&str),
    ) -> Result<ChangeImpact> {
        for states in &self.repositories {
            let stack = states.stack(session);
            for dependant in states.dependants(session, &stack) {
                let name = dependant.name;
                match dependant.test(session, &states.before, &states.after, &mut self.impact, log)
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
        Ok(self.impact)
    }
}

/// The states of one repository's channel before and after a change.
struct ChannelStates {
    distribution: Option<DistributionName>,
    before: Vec<Publication>,
    after: Vec<Publication>,
    /// The publications that are in only one of the two states.
    changed: Vec<Publication>,
    controls: Controls,
}

impl ChannelStates {
    fn of(repository: &Repository, change: &Change) -> Result<Self> {
        let before = repository.listing(change.channel)?.publications;
        let is_removed = |publication: &Publication| {
            change.removed.iter().any(|other| other.id() == publication.id())
        };
        let (mut changed, mut after): (Vec<_>, Vec<_>) =
            before.iter().cloned().partition(is_removed);
        for mut publication in change.added.iter().cloned() {
            let listed = after.iter().position(|other| other.id() == publication.id());
            let old = listed.map(|index| after[index].release.packages.clone()).unwrap_or_default();
            publication.release.packages.retain(|new| {
                new.distribution.as_ref() == repository.distribution()
                    && old
                        .iter()
                        .all(|old| old.name != new.name || old.architecture != new.architecture)
            });
            if publication.release.packages.is_empty() {
                continue;
            }
            changed.push(publication.clone());
            match listed {
                Some(index) => after[index].release.packages.extend(publication.release.packages),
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

    /// Returns the config's stack, extended by the dependencies of the published packages. A
    /// project that was renamed or removed is still in the channel, and clients still have its
    /// packages.
    fn stack(&self, session: Session) -> Stack {
        let configured = &session.config.projects;
        let mut needs: BTreeMap<_, BTreeSet<ProjectName>> =
            configured.iter().map(|(name, project)| (name, project.needs.clone())).collect();
        for architecture in architectures(&self.after) {
            let view = ClientView::new(&self.after, architecture, &self.controls);
            for publication in &view.current {
                let dependencies = view.dependencies(publication);
                let projects = dependencies.iter().map(|package| &package.publication.project);
                let mut involved = projects.clone().chain([&publication.project]);
                if involved.any(|name| configured.contains_key(name)) {
                    needs.entry(&publication.project).or_default().extend(projects.cloned());
                }
            }
        }
        Stack::new(&needs.iter().map(|(name, needs)| (*name, needs)).collect())
    }

    /// Returns the projects that have changed or depend on a changed project, in dependency order.
    fn dependants<'a>(&'a self, session: Session<'a>, stack: &'a Stack) -> Vec<Dependant<'a>> {
        let configured = &session.config.projects;
        let is_built_here = |name: &ProjectName| {
            let mut targets = configured.get(name)?.targets.iter();
            targets
                .any(|target| target.name.distribution() == self.distribution.as_ref())
                .then(|| &configured[name])
        };

        let mut dependants = Vec::new();
        for publication in current_releases(&self.after) {
            let name = &publication.project;
            let affects_dependant = |changed: &Publication| {
                changed.project == *name || stack.depends_on(name, &changed.project)
            };
            if stack.dependency_count(name) == 0 || !self.changed.iter().any(affects_dependant) {
                continue;
            }
            // A project that the config does not build is tested with the settings of one of its
            // dependencies.
            let own = is_built_here(name)
                .filter(|project| project.source.is_some() || !project.needs.is_empty());
            let dependency_project = || {
                stack
                    .dependencies_of(name)
                    .filter_map(is_built_here)
                    .max_by_key(|project| stack.dependency_count(&project.name))
            };
            let is_new_from_elsewhere = publication.release.needs.is_empty()
                && self.changed.iter().any(|changed| changed.project == *name);
            let settings =
                own.or_else(|| if is_new_from_elsewhere { None } else { dependency_project() });
            let distribution = self.distribution.as_ref();
            if let Some(settings) = settings {
                dependants.push(Dependant { name, settings, stack, distribution });
            }
        }
        dependants.sort_by_key(|dependant| stack.dependency_count(dependant.name));
        dependants
    }
}
