//! Runs that change a channel together: a group of promotions or rollbacks, or held releases.
//!
//! A *change* is the set of releases that must enter or leave the channel at once. The first run
//! that reaches its publish or withdraw step makes the whole change, so that a kill cannot leave a
//! channel with only a part of it.

use anyhow::{Context, Result, ensure};
use debwright_model::config::Config;
use debwright_model::version::NumberRequest;
use debwright_model::{Kind, ReleaseId, Run, TargetName, TargetRun};
use debwright_repository::Publication;

use super::examination::{Change, Examination};
use super::held;
use super::impact::{Break, ChangeImpact};
use super::lock::StackLock;
use crate::channels::publication::publication_of;
use crate::driver::facts::Readiness;
use crate::journal::Journal;
use crate::session::Session;

/// The error for a change that passed its examination earlier, but fails it on a later attempt.
#[derive(Debug, thiserror::Error)]
#[error("the stack has changed since this run began, and would now break:\n{0}")]
pub struct StackBroken(String);

/// Returns the releases of the whole change, with the run's own release last.
pub fn publications(config: &Config, journal: &Journal, run: &Run) -> Result<Vec<Publication>> {
    let own = publication_of(run).context("the run has no version")?;
    if run.kind == Kind::Release {
        return with_held_releases(config, own);
    }
    let mut runs = if run.group.is_some() { journal.all_open_runs()? } else { Vec::new() };
    runs.retain(|other| other.group == run.group && other.id != run.id);
    Ok(runs.iter().filter_map(publication_of).chain([own]).collect())
}

/// Returns `own` together with the held releases that are linked to it, directly or indirectly. Two
/// releases are linked if one was built against the other.
fn with_held_releases(config: &Config, own: Publication) -> Result<Vec<Publication>> {
    let mut others = if config.stack.contains(&own.project) {
        held::publications(config, &own.channel)?
    } else {
        Vec::new()
    };
    others.retain(|publication| publication.project != own.project);
    let are_linked = |first: &Publication, other: &Publication| {
        first.release.needs.contains(&other.id()) || other.release.needs.contains(&first.id())
    };
    let mut change = vec![own];
    while let Some(index) =
        others.iter().position(|other| change.iter().any(|member| are_linked(member, other)))
    {
        change.insert(0, others.remove(index));
    }
    Ok(change)
}

/// Checks the package relations of the run's whole change. For a release, dependants that only need
/// a rebuild count as awaited and not as broken.
pub(crate) fn check_relations(
    session: Session,
    run: &Run,
    publications: &[Publication],
) -> Result<Examination> {
    let config = session.config;
    let (added, removed) =
        if run.kind == Kind::Rollback { (&[][..], publications) } else { (publications, &[][..]) };
    let mut examination =
        Change { channel: &run.channel, added, removed }.check_relations(session)?;
    if run.kind != Kind::Release {
        return Ok(examination);
    }

    let is_in_change =
        |release: &_| publications.iter().any(|publication| publication.id() == *release);
    let can_be_rebuilt = |broken: &mut Break| {
        let Some(project) = config.projects.get(&broken.release.project) else { return false };
        let is_dependency =
            |library: &ReleaseId| config.stack.depends_on(&project.name, &library.project);
        broken.outdated_by.as_ref().is_some_and(is_dependency)
            && !is_in_change(&broken.release)
            && project.channel == run.channel
            && project.check_releasable(NumberRequest::default()).is_ok()
    };
    let ChangeImpact { breaks, awaited, .. } = &mut examination.impact;
    awaited.extend(breaks.extract_if(.., can_be_rebuilt).map(|broken| broken.release.project));
    breaks.extend(missed_held_release(config, run)?);
    Ok(examination)
}

/// Returns a break for each target if the run was not built against a held release of a dependency.
///
/// A held release names the versions of the dependants that it breaks. A dependant that began its
/// build before that release was held must therefore not be published.
fn missed_held_release(config: &Config, run: &Run) -> Result<Vec<Break>> {
    let Some(own) =
        publication_of(run).filter(|own| config.stack.dependency_count(&own.project) > 0)
    else {
        return Ok(Vec::new());
    };
    let is_missed = |held: &Publication| {
        config.stack.depends_on(&own.project, &held.project)
            && !own.release.needs.contains(&held.id())
    };
    let Some(missed) = held::publications(config, &run.channel)?.into_iter().find(is_missed) else {
        return Ok(Vec::new());
    };

    let break_for = |target: &TargetRun| Break {
        release: own.id(),
        distribution: target.name.distribution().cloned(),
        target: TargetName::default(),
        text: format!(
            "{} was not built against {}, which is waiting to be published",
            own.id(),
            missed.id()
        ),
        outdated_by: Some(missed.id()),
    };
    Ok(run.targets.iter().map(break_for).collect())
}

/// Decides whether a held run that an earlier command has left can be published.
pub(crate) fn readiness(session: Session, run: &Run) -> Result<Readiness> {
    let own = publication_of(run).context("the run has no version")?;
    let change = with_held_releases(session.config, own)?;
    let impact = check_relations(session, run, &change)?.impact;
    if let Some(broken) = impact.breaks.iter().find(|broken| broken.release.project == run.project)
    {
        return Ok(Readiness::Outdated(broken.text.clone()));
    }
    // Another held release that is outdated will be rebuilt. For any other break, return `Ready`,
    // so that the publish step reports it and fails.
    let is_in_change =
        |broken: &Break| change.iter().any(|publication| publication.id() == broken.release);
    let has_obstacle = !impact.awaited.is_empty() || !impact.breaks.is_empty();
    Ok(if has_obstacle && impact.breaks.iter().all(is_in_change) {
        Readiness::Waiting
    } else {
        Readiness::Ready
    })
}

/// Locks the stack and examines the change of a resumed run again, because the stack may have
/// changed in the meantime. Fails if anything would break.
pub(crate) fn examine_again(
    session: Session,
    journal: &Journal,
    run: &Run,
    log: &mut dyn FnMut(&str),
) -> Result<(StackLock, ChangeImpact)> {
    let unlocked = publications(session.config, journal, run)?;
    let stack_lock =
        StackLock::take(session, unlocked.iter().map(|publication| &publication.project))?;
    // The releases of the change may have changed during the wait for the lock.
    let publications = publications(session.config, journal, run)?;
    let impact = check_relations(session, run, &publications)?.test_dependants(session, log)?;
    ensure!(impact.breaks.is_empty(), StackBroken(impact.describe_breaks()));
    Ok((stack_lock, impact))
}
