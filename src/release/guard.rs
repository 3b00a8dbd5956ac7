//! A stack always installs: what a change to a channel would break between the projects that
//! `needs` joins.

use std::collections::BTreeSet;

use anyhow::Result;

use super::dependants;
use super::examined::{Break, Examined};
use super::session::Session;
use crate::apt::{self, Installs, Offer, Repositories, Repository, Scope};
use crate::base::error::describe;
use crate::base::fs::Lock;
use crate::base::stop::Stopped;
use crate::model::{Channel, DistributionName, ProjectName};

/// Releases that enter or leave a channel together. Each has its packages of all distributions.
pub struct Change<'a> {
    pub channel: &'a Channel,
    pub added: &'a [Offer],
    pub removed: &'a [Offer],
}

/// While it lives, nobody else changes the releases of these projects' stacks. It is taken after any
/// project's lock.
#[derive(Default)]
pub struct Guard {
    _locks: Vec<Lock>,
}

impl Guard {
    pub fn take<'a>(
        session: Session,
        projects: impl Iterator<Item = &'a ProjectName>,
    ) -> Result<Self> {
        let stack = &session.config.stack;
        let stacks = projects.filter(|it| stack.has(it)).map(|it| stack.first_joined(it).clone());
        let lock = |first: ProjectName| {
            Lock::acquire(
                &session.config.state.lock(&format!("stack-{first}")),
                session.stop,
                || {
                    session.note("waiting for another change to this stack to end");
                },
            )
        };
        Ok(Self {
            _locks: BTreeSet::from_iter(stacks).into_iter().map(lock).collect::<Result<_>>()?,
        })
    }

    /// `log` gets what the tests print.
    pub fn examine(
        &self,
        session: Session,
        change: &Change,
        log: &mut dyn FnMut(&str),
    ) -> Result<Examined> {
        let (repositories, mut found) = (Repositories::new(session.config), Examined::default());
        let (stack, offers) =
            (&session.config.stack, Vec::from_iter(change.added.iter().chain(change.removed)));
        let is_in_stack = offers.iter().any(|offer| stack.has(&offer.project));
        let packages = offers.iter().flat_map(|offer| &offer.release.packages);
        for distribution in BTreeSet::from_iter(packages.map(|it| it.distribution.as_ref())) {
            let repository = repositories.of(distribution);
            if !(is_in_stack
                || apt::has_solver() && apt::are_related(&repository, change.channel, &offers))
            {
                continue;
            }
            let states = States::of(&repository, change)?;
            relations(session, &repository, change.channel, &states, &mut found)?;
            loading(session, distribution, &states, &mut found, log)?;
        }
        Ok(found)
    }
}

/// One repository's channel.
struct States {
    before: Vec<Offer>,
    after: Vec<Offer>,
    /// Those that are in only one of the two.
    changed: Vec<Offer>,
}

impl States {
    fn of(repository: &Repository, change: &Change) -> Result<Self> {
        let before = repository.listing(change.channel)?.offers;
        let is_removed = |offer: &Offer| change.removed.iter().any(|it| it.id() == offer.id());
        let (mut changed, mut after): (Vec<_>, Vec<_>) =
            before.iter().cloned().partition(is_removed);
        for mut offer in change.added.iter().cloned() {
            let listed = after.iter().position(|it| it.id() == offer.id());
            let old = listed.map_or(Vec::new(), |at| after[at].release.packages.clone());
            offer.release.packages.retain(|new| {
                new.distribution.as_ref() == repository.distribution()
                    && old
                        .iter()
                        .all(|it| (&it.name, &it.architecture) != (&new.name, &new.architecture))
            });
            if offer.release.packages.is_empty() {
                continue;
            }
            changed.push(offer.clone());
            match listed {
                Some(at) => after[at].release.packages.extend(offer.release.packages),
                None => after.push(offer),
            }
        }
        after.sort_by_cached_key(Offer::id);
        Ok(Self { before, after, changed })
    }
}

/// What did not install before either is no reason to refuse, or nothing could be mended.
fn relations(
    session: Session,
    repository: &Repository,
    channel: &Channel,
    States { before, after, changed }: &States,
    found: &mut Examined,
) -> Result<()> {
    let coming = Vec::from_iter(
        changed.iter().filter(|it| after.iter().any(|other| other.id() == it.id())).cloned(),
    );
    let installs = Installs::read(repository, channel, &coming, session.stop)?;
    let (stack, distribution) = (&session.config.stack, repository.distribution());
    let projects = BTreeSet::from_iter(changed.iter().map(|it| &it.project));
    let names =
        BTreeSet::from_iter(changed.iter().flat_map(|it| &it.release.packages).map(|it| &*it.name));
    let place = distribution.map(|name| format!("{name}: ")).unwrap_or_default();
    let mut told = BTreeSet::new();
    for scope in [Scope::Needs, Scope::All] {
        let is_touched = |offer: &Offer| {
            let project = &offer.project;
            !told.contains(project)
                && (projects.contains(project)
                    || projects.iter().any(|it| stack.needs(project, it))
                    || installs.uses(offer, |name| names.contains(name)))
                && (scope == Scope::All || stack.height(project) > 0)
        };
        for unmet in installs.unmet(after, scope, &is_touched)? {
            let was_so = installs.unmet(before, scope, &|offer| offer.id() == unmet.release)?;
            let is_news = was_so.iter().all(|it| it.architecture != unmet.architecture);
            let text = format!("{place}from the channel {channel}, apt could not install {unmet}");
            told.insert(unmet.release.project.clone());
            match is_news && scope == Scope::Needs {
                true => found.breaks.push(Break {
                    release: unmet.release,
                    distribution: distribution.cloned(),
                    text,
                }),
                false => found.warnings.push(text),
            }
        }
    }
    Ok(())
}

/// Proves each project that has changed, or stands on one that has.
fn loading(
    session: Session,
    distribution: Option<&DistributionName>,
    states: &States,
    found: &mut Examined,
    log: &mut dyn FnMut(&str),
) -> Result<()> {
    let (stack, is_rollback) = (&session.config.stack, states.after.len() < states.before.len());
    let both = (&states.before[..], &states.after[..]);
    for project in session.config.projects_in_order() {
        let is_touched =
            |it: &Offer| it.project == project.name || stack.needs(&project.name, &it.project);
        if project.needs.is_empty() || !states.changed.iter().any(is_touched) {
            continue;
        }
        let Err(error) = dependants::prove(session, project, distribution, both, found, log) else {
            continue;
        };
        if error.is::<Stopped>() {
            return Err(error);
        }
        // A change that adds a release can wait until the test can run. A rollback cannot.
        if !is_rollback {
            return Err(error.context(format!("cannot test the dependant {}", project.name)));
        }
        found.warnings.push(format!("{} could not be tried: {}", project.name, describe(&error)));
    }
    Ok(())
}
