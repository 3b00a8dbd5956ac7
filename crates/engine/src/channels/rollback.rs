//! Withdrawing releases from a channel. That also pauses the projects that release into it.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use debwright_model::version::Version;
use debwright_model::{Channel, Kind, Outcome, ProjectName, ReleaseId, Run};
use debwright_repository::{Listing, Repositories};

use super::operations::{self, is_same};
use super::plan::ConfirmedOperation;
use super::requests::RollbackRequest;
use super::rollback_plan::{self, withdrawal};
use super::rolled_back::RolledBack;
use crate::journal::Journal;
use crate::lookup::{pick_project, pick_version};
use crate::session::Session;
use crate::stacks::lock::StackLock;

/// The release that a command line means. It is fixed before any wait, in which a repair may be
/// released.
pub fn pick_subject(
    session: Session,
    project: Option<&str>,
    wanted: Option<&str>,
    channel: Option<&Channel>,
) -> Result<RollbackRequest> {
    let repositories = Repositories::new(session.config);
    let project = pick_project(session.config, &repositories, project)?;
    let own = session.config.projects.get(&project).map(|project| &project.channel);
    let channel =
        channel.or(own).cloned().unwrap_or_else(|| session.repository_settings().default_channel());
    let listing = repositories.listing(&channel)?;
    let last = Journal::open(&session.config.state)?.newest(&project, Kind::Rollback, &channel)?;
    let version = subject_of_rollback(&repositories, &listing, &project, wanted, last.as_ref())?;
    let version = version.with_context(|| match wanted {
        Some(wanted) => format!("the channel {channel} does not offer {project} {wanted}; `debwright repo list` shows what it offers"),
        None => format!("the channel {channel} offers no release of {project}, so there is none to withdraw"),
    })?;
    Ok(RollbackRequest::of(&ReleaseId { project, version }, &channel))
}

/// With `confirmed`, it does nothing unless it would make exactly those moves.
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
            publication.release.needs.iter().any(|need| need.project == *project)
        });
        projects.extend(
            dependants
                .map(|publication| &publication.project)
                .chain(session.config.stack.dependants_of(project)),
        );
    }
    let _locks = operations::lock_all(session, projects.iter().copied())?;
    operations::settle_others(
        session,
        &journal,
        projects.iter().copied(),
        std::slice::from_ref(&run),
    )?;
    let _guard = StackLock::take(session, projects)?;
    let listing = repositories.listing(channel)?;

    let is_made = |last: &Run| {
        last.unanswered && last.outcome() == Outcome::RolledBack && is_same(last, &run)
    };
    let mut reports = match journal.newest(project, Kind::Rollback, channel)?.filter(is_made) {
        Some(last) => {
            session.note(format!(
                "run {} has already made this rollback; to withdraw another release, call it again",
                last.id.unwrap_or_default()
            ));
            vec![journal.report(last)?]
        }
        None => {
            let mut plan = rollback_plan::plan(session, request)?;
            confirmed.map_or(Ok(()), |confirmed| plan.check_is(confirmed))?;
            plan.moves.last_mut().context("the rollback has no run")?.run.unanswered = true;
            operations::carry_out(session, &journal, plan)?
        }
    };
    let runs =
        if request.with_dependants || request.all_releases { reports.clone() } else { Vec::new() };
    let report = reports.pop().context("the rollback has no run")?;
    if let Some(id) = report.run.filter(|_| report.error.is_none()) {
        journal.save(&mut Run { unanswered: false, ..journal.load(id)? })?;
    }
    Ok(RolledBack { runs, ..RolledBack::new(session, &journal, listing, report, &reports)? })
}

/// Without a version it is the channel's newest release. But whoever repeats a rollback whose
/// result they never saw means that one, as long as the channel has not moved on.
fn subject_of_rollback(
    repositories: &Repositories,
    listing: &Listing,
    project: &ProjectName,
    wanted: Option<&str>,
    last: Option<&Run>,
) -> Result<Option<Version>> {
    if let Some(wanted) = wanted {
        let offered = listing.releases(project).map(|release| &release.version);
        return pick_version(repositories, wanted, offered.chain(listing.withdrawn(project)));
    }
    let newest = listing.current(project).map(|release| release.version.clone());
    let repeated = last
        .filter(|run| (run.is_open() || run.unanswered) && run.subject.previous_version == newest);
    Ok(repeated.map_or(newest, |run| run.subject.version.clone()))
}
