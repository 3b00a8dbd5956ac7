//! Withdraws releases from a channel, and pauses whatever fills that channel automatically.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use debwright_base::error::Diagnostic;
use debwright_model::version::Version;
use debwright_model::{Channel, Kind, Outcome, ProjectName, ReleaseId, Run, Trigger};
use debwright_repository::{Listing, Repositories};

use super::operations::{self, is_same};
use super::plan::ConfirmedOperation;
use super::requests::RollbackRequest;
use super::rollback_plan::{self, withdrawal};
use super::rolled_back::RolledBack;
use crate::journal::Journal;
use crate::lookup::{final_version_or, pick_project, pick_version};
use crate::session::Session;
use crate::stacks::lock::StackLock;

/// Resolves a command line to the release that is to be withdrawn. This happens before any wait,
/// because a fixed release may be published in the meantime.
pub fn resolve_release(
    session: Session,
    project: Option<&str>,
    wanted: Option<&str>,
    channel: Option<&Channel>,
) -> Result<RollbackRequest> {
    let repositories = Repositories::new(session.config);
    let project = pick_project(session.config, &repositories, project)?;
    let own_channel = session.config.projects.get(&project).map(|project| &project.channel);
    let channel = channel
        .or(own_channel)
        .cloned()
        .unwrap_or_else(|| session.repository_settings().default_channel());
    repositories.refuse_snapshot(&channel)?;
    let wanted =
        wanted.map(|wanted| final_version_or(session.config, &project, wanted)).transpose()?;
    let wanted = wanted.as_deref();
    let listing = repositories.listing(&channel)?;
    let last = Journal::open(&session.config.state)?.newest(&project, Kind::Rollback, &channel)?;
    let version = version_to_withdraw(&repositories, &listing, &project, wanted, last.as_ref())?;
    let version = version.ok_or_else(|| match wanted {
        Some(wanted) => {
            Diagnostic::new(format!("the channel {channel} does not contain {project} {wanted}"))
                .hint("run `debwright repo list` to see the published releases")
        }
        None => Diagnostic::new(format!(
            "the channel {channel} has no release of {project} to withdraw"
        )),
    })?;
    Ok(RollbackRequest::of(&ReleaseId { project, version }, &channel))
}

/// Performs a rollback. If `confirmed` is given, fails unless the plan has exactly those
/// operations.
pub fn rollback(
    session: Session,
    request: &RollbackRequest,
    confirmed: Option<&[ConfirmedOperation]>,
) -> Result<RolledBack> {
    let RollbackRequest { release: ReleaseId { project, .. }, channel, .. } = request;
    let repositories = Repositories::new(session.config);
    let journal = Journal::open(&session.config.state)?;
    let listing = repositories.listing(channel)?;
    let run = withdrawal(&listing, &request.release, channel);

    let mut projects = BTreeSet::from([project]);
    if request.with_dependants {
        let dependants = listing.publications.iter().filter(|publication| {
            publication.release.needs.iter().any(|dependency| dependency.project == *project)
        });
        projects.extend(
            dependants
                .map(|publication| &publication.project)
                .chain(session.config.stack.dependants_of(project)),
        );
    }
    let _locks = operations::lock_all(session, projects.iter().copied())?;
    operations::recover_others(
        session,
        &journal,
        projects.iter().copied(),
        std::slice::from_ref(&run),
    )?;
    let _stack_lock = StackLock::take(session, projects)?;
    let listing = repositories.listing(channel)?;

    let is_already_done = |last: &Run| {
        last.is_unreported && last.outcome() == Outcome::RolledBack && is_same(last, &run)
    };
    let mut reports =
        match journal.newest(project, Kind::Rollback, channel)?.filter(is_already_done) {
            Some(last) => {
                let id = last.id.unwrap_or_default();
                session.note(format!(
                    "run {id} has already made this rollback; to withdraw another release, \
                     repeat the command"
                ));
                vec![journal.report(last)?]
            }
            None => {
                let mut plan = rollback_plan::plan(session, request)?;
                if let Some(confirmed) = confirmed {
                    plan.check_matches(confirmed)?;
                }
                plan.operations.last_mut().context("the rollback has no run")?.run.is_unreported =
                    true;
                operations::execute(session, &journal, plan, Trigger::Manual)?
            }
        };

    let runs =
        if request.with_dependants || request.all_releases { reports.clone() } else { Vec::new() };
    let report = reports.pop().context("the rollback has no run")?;
    if let Some(id) = report.run
        && report.error.is_none()
    {
        journal.save(&mut Run { is_unreported: false, ..journal.load(id)? })?;
    }
    Ok(RolledBack { runs, ..RolledBack::new(session, &journal, listing, report, &reports)? })
}

/// Returns the version to withdraw, which by default is the channel's newest release. But a user
/// who repeats a rollback without having seen its result means the same release again, as long as
/// the channel has not changed since.
fn version_to_withdraw(
    repositories: &Repositories,
    listing: &Listing,
    project: &ProjectName,
    wanted: Option<&str>,
    last: Option<&Run>,
) -> Result<Option<Version>> {
    if let Some(wanted) = wanted {
        let published = listing.releases(project).map(|release| &release.version);
        return pick_version(repositories, wanted, published.chain(listing.withdrawn(project)));
    }
    let newest = listing.current(project).map(|release| release.version.clone());
    let repeated = last.filter(|run| {
        (run.is_open() || run.is_unreported) && run.subject.previous_version == newest
    });
    Ok(repeated.map_or(newest, |run| run.subject.version.clone()))
}
