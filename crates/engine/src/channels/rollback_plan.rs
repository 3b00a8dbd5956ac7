//! Plans a rollback: which releases leave the channel, or why none can.

use std::cmp::Reverse;

use anyhow::Result;
use debwright_job::gates::Accept;
use debwright_model::{Channel, Kind, ReleaseId, Run, TargetRun};
use debwright_repository::{Listing, Repositories};

use super::plan::{Operation, OperationPlan};
use super::requests::{Alternative, Refusal, RollbackRequest};
use crate::session::Session;
use crate::stacks::examination::Change;
use crate::stacks::examined::Examined;

/// Changes nothing. If something would break, the error is a [`Refusal`].
pub fn plan(session: Session, request: &RollbackRequest) -> Result<OperationPlan> {
    let listing = Repositories::new(session.config).listing(&request.channel)?;
    let (leaving, found) = examine(session, &listing, request)?;
    if !found.breaks.is_empty() {
        return Err(Refusal {
            reason: format!(
                "nothing is withdrawn, since the stack would break:\n{}",
                found.describe_breaks()
            ),
            alternative: alternative(session, &listing, request, &found)?,
        }
        .into_error());
    }
    let as_move = |release: &ReleaseId| {
        let mut own = listing
            .publications
            .iter()
            .filter(|publication| publication.project == release.project);
        let is_due = own.clone().any(|publication| publication.id() == *release)
            || !listing.has_withdrawn(&release.project, &release.version);
        let remaining = own.rfind(|publication| !leaving.contains(&publication.id()));
        let mut run = withdrawal(&listing, release, &request.channel);
        run.subject.previous_version =
            remaining.map(|publication| publication.release.version.clone());
        run.command = Some(request.command());
        Operation { run, is_due, accept: Accept::Nothing }
    };
    Ok(OperationPlan { moves: leaving.iter().map(as_move).collect(), warnings: found.warnings })
}

pub fn withdrawal(listing: &Listing, release: &ReleaseId, channel: &Channel) -> Run {
    let mut run = Run::new(&release.project, Kind::Rollback, channel);
    let publication = listing.publications.iter().find(|publication| publication.id() == *release);
    run.targets = publication
        .map(|publication| TargetRun::from_packages(&publication.release.packages))
        .unwrap_or_default();
    run.subject.version = Some(release.version.clone());
    run
}

/// The releases that would leave, with the requested one last, and what would then be broken.
fn examine(
    session: Session,
    listing: &Listing,
    request: &RollbackRequest,
) -> Result<(Vec<ReleaseId>, Examined)> {
    let RollbackRequest { release, channel, .. } = request;
    let mut leaving = Vec::new();
    if request.all_releases {
        let all = listing.publications.iter().map(|publication| publication.id());
        leaving.extend(all.filter(|other| other.project == release.project && other != release));
    }
    leaving.push(release.clone());
    // The release before one that has to go may break as well.
    loop {
        let removed: Vec<_> = listing
            .publications
            .iter()
            .filter(|publication| leaving.contains(&publication.id()))
            .cloned()
            .collect();
        let found =
            Change { channel, added: &[], removed: &removed }.examine(session, &mut |_| {})?;
        let is_own = found.breaks.iter().any(|broken| broken.release.project == release.project);
        if found.breaks.is_empty() || is_own || !request.with_dependants {
            let height =
                |other: &ReleaseId| Reverse(session.config.stack.dependency_count(&other.project));
            leaving.sort_by_cached_key(|other| (other == release, height(other), other.clone()));
            return Ok((leaving, found));
        }
        for broken in found.breaks {
            if !leaving.contains(&broken.release) {
                leaving.push(broken.release);
            }
        }
    }
}

/// The request, if need be with its dependants, and the releases that it would withdraw. `None` if
/// it would be refused either way.
fn workable(
    session: Session,
    listing: &Listing,
    request: RollbackRequest,
) -> Result<Option<(RollbackRequest, Vec<ReleaseId>)>> {
    let request = RollbackRequest { with_dependants: true, ..request };
    let (leaving, found) = examine(session, listing, &request)?;
    let with_dependants = leaving.iter().any(|other| other.project != request.release.project);
    Ok(found.breaks.is_empty().then_some((RollbackRequest { with_dependants, ..request }, leaving)))
}

fn alternative(
    session: Session,
    listing: &Listing,
    request: &RollbackRequest,
    found: &Examined,
) -> Result<Option<(Alternative, String)>> {
    let RollbackRequest { release, channel, .. } = request;
    let recommend = |(request, leaving): (RollbackRequest, Vec<ReleaseId>), end: &str| {
        let names: Vec<_> = leaving.iter().map(ReleaseId::to_string).collect();
        (Alternative::Rollback(request), format!("withdraws {}{end}", names.join(", ")))
    };
    let Some(own) = found.breaks.iter().find(|broken| broken.release.project == release.project)
    else {
        return Ok(
            workable(session, listing, request.clone())?.map(|found| recommend(found, " together"))
        );
    };
    // The release before this one predates an ABI break, which can be rolled back with it.
    if let Some(library) = &own.outdated_by
        && let Some(found) = workable(session, listing, RollbackRequest::of(library, channel))?
        && found.1.contains(release)
    {
        return Ok(Some(recommend(found, " together")));
    }
    let earlier = workable(session, listing, RollbackRequest::of(&own.release, channel))?;
    Ok(earlier
        .map(|found| recommend(found, " first, so that the channel does not fall back to it")))
}

/// A rollback that would take this release's whole project out of the channel, if there is one.
pub fn retirement(
    session: Session,
    release: &ReleaseId,
    channel: &Channel,
) -> Result<Option<RollbackRequest>> {
    let listing = Repositories::new(session.config).listing(channel)?;
    if listing.current(&release.project).is_none_or(|current| current.version != release.version) {
        return Ok(None);
    }
    let request = RollbackRequest { all_releases: true, ..RollbackRequest::of(release, channel) };
    Ok(workable(session, &listing, request)?.map(|(request, _)| request))
}
