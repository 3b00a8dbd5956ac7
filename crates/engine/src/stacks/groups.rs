//! The runs that make one change to a channel together: a group of promotions or rollbacks, or held
//! releases. Whichever gets there first makes all of it, so no kill can leave a channel with a part.

use anyhow::{Context, Result, ensure};
use debwright_model::config::Config;
use debwright_model::version::NumberRequest;
use debwright_model::{Kind, ReleaseId, Run, TargetName, TargetRun};
use debwright_repository::Publication;

use super::examination::{Change, Examination};
use super::examined::{Break, Examined};
use super::held;
use super::lock::StackLock;
use crate::channels::publication::publication_of;
use crate::driver::state::Readiness;
use crate::journal::Journal;
use crate::session::Session;

#[derive(Debug, thiserror::Error)]
#[error("the stack has changed since this run began, and would now break:\n{0}")]
pub struct Broken(String);

/// The releases of the whole change. The run's own is the last.
pub fn publications(config: &Config, journal: &Journal, run: &Run) -> Result<Vec<Publication>> {
    let own = publication_of(run).context("the run has no version")?;
    if run.kind == Kind::Release {
        return with_held_releases(config, own);
    }
    let mut runs = if run.group.is_some() { journal.all_open_runs()? } else { Vec::new() };
    runs.retain(|other| other.group == run.group && other.id != run.id);
    Ok(runs.iter().filter_map(publication_of).chain([own]).collect())
}

/// Adds the held releases that this one was built against, or that were built against any of those.
fn with_held_releases(config: &Config, own: Publication) -> Result<Vec<Publication>> {
    let mut others = if config.stack.contains(&own.project) {
        held::publications(config, &own.channel)?
    } else {
        Vec::new()
    };
    others.retain(|publication| publication.project != own.project);
    let are_linked = |one: &Publication, other: &Publication| {
        one.release.needs.contains(&other.id()) || other.release.needs.contains(&one.id())
    };
    let mut batch = vec![own];
    while let Some(at) =
        others.iter().position(|other| batch.iter().any(|member| are_linked(member, other)))
    {
        batch.insert(0, others.remove(at));
    }
    Ok(batch)
}

/// Checks the relations of the run's whole change. For a release, the dependants that only need a
/// new build are awaited instead of broken.
pub fn check_relations(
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
    let is_in_batch =
        |release: &_| publications.iter().any(|publication| publication.id() == *release);
    let can_be_rebuilt = |broken: &mut Break| {
        let Some(project) = config.projects.get(&broken.release.project) else { return false };
        let needs = |library: &ReleaseId| config.stack.depends_on(&project.name, &library.project);
        broken.outdated_by.as_ref().is_some_and(needs)
            && !is_in_batch(&broken.release)
            && project.channel == run.channel
            && project.check_releasable(NumberRequest::default()).is_ok()
    };
    let Examined { breaks, awaited, .. } = &mut examination.found;
    awaited.extend(breaks.extract_if(.., can_be_rebuilt).map(|broken| broken.release.project));
    breaks.extend(missed_held_release(config, run)?);
    Ok(examination)
}

/// A held release names the dependants' versions that it breaks. So a dependant that began its
/// build before that release was held must not be published.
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
    let in_target = |target: &TargetRun| Break {
        release: own.id(),
        distribution: target.name.distribution().cloned(),
        target: TargetName::default(),
        text: format!(
            "{} was not built against {}, which waits to be published",
            own.id(),
            missed.id()
        ),
        outdated_by: Some(missed.id()),
    };
    Ok(run.targets.iter().map(in_target).collect())
}

/// For a held run that an earlier call has left.
pub fn readiness(session: Session, run: &Run) -> Result<Readiness> {
    let own = publication_of(run).context("the run has no version")?;
    let batch = with_held_releases(session.config, own)?;
    let found = check_relations(session, run, &batch)?.found;
    if let Some(broken) = found.breaks.iter().find(|broken| broken.release.project == run.project) {
        return Ok(Readiness::Outdated(broken.text.clone()));
    }
    // Another held release that is outdated gets built again. Any other break fails the publish step.
    let will_pass =
        |broken: &Break| batch.iter().any(|publication| publication.id() == broken.release);
    let has_obstacle = !(found.awaited.is_empty() && found.breaks.is_empty());
    Ok(if has_obstacle && found.breaks.iter().all(will_pass) {
        Readiness::Waiting
    } else {
        Readiness::Ready
    })
}

/// For a change that an earlier call has left undone, since the stack may have moved on. Fails if
/// anything would break.
pub fn examine_again(
    session: Session,
    journal: &Journal,
    run: &Run,
    log: &mut dyn FnMut(&str),
) -> Result<(StackLock, Examined)> {
    let projects = publications(session.config, journal, run)?;
    let guard = StackLock::take(session, projects.iter().map(|publication| &publication.project))?;
    let publications = publications(session.config, journal, run)?;
    let found = check_relations(session, run, &publications)?.test_dependants(session, log)?;
    ensure!(found.breaks.is_empty(), Broken(found.describe_breaks()));
    Ok((guard, found))
}
