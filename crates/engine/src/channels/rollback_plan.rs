//! Plans a rollback: which releases leave the channel, or why the rollback is refused.

use std::cmp::Reverse;

use anyhow::Result;
use debwright_job::gates::Accept;
use debwright_model::{Channel, Kind, ReleaseId, Run, TargetRun};
use debwright_repository::{Listing, Repositories};
use itertools::Itertools;

use super::plan::{Operation, OperationPlan};
use super::requests::{Alternative, Refusal, RollbackRequest};
use crate::session::Session;
use crate::stacks::examination::Change;
use crate::stacks::impact::ChangeImpact;

/// Plans a rollback, without changing anything. If the rollback would break the channel, the error
/// is a [`Refusal`].
pub fn plan(session: Session, request: &RollbackRequest) -> Result<OperationPlan> {
    let listing = Repositories::new(session.config).listing(&request.channel)?;
    let (leaving, impact) = examine(session, &listing, request)?;
    if !impact.breaks.is_empty() {
        let reason = format!(
            "nothing is withdrawn because the stack would break:\n{}",
            impact.describe_breaks()
        );
        let alternative = alternative(session, &listing, request, &impact)?;
        return Err(Refusal { reason, release: None, alternative }.into_error());
    }

    let operation_for = |release: &ReleaseId| {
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
    Ok(OperationPlan {
        operations: leaving.iter().map(operation_for).collect(),
        warnings: impact.warnings,
    })
}

/// Returns a new run that withdraws this release.
pub(crate) fn withdrawal(listing: &Listing, release: &ReleaseId, channel: &Channel) -> Run {
    let mut run = Run::new(&release.project, Kind::Rollback, channel);
    let publication = listing.publications.iter().find(|publication| publication.id() == *release);
    run.targets = publication
        .map(|publication| TargetRun::from_packages(&publication.release.packages))
        .unwrap_or_default();
    run.subject.version = Some(release.version.clone());
    run
}

/// Returns the releases that would be withdrawn, with the requested release last, and the impact of
/// withdrawing them.
fn examine(
    session: Session,
    listing: &Listing,
    request: &RollbackRequest,
) -> Result<(Vec<ReleaseId>, ChangeImpact)> {
    let RollbackRequest { release, channel, .. } = request;
    let mut leaving = Vec::new();
    if request.all_releases {
        let all = listing.publications.iter().map(|publication| publication.id());
        leaving.extend(all.filter(|other| other.project == release.project && other != release));
    }
    leaving.push(release.clone());
    // Withdrawing a dependant's release exposes its previous release, which may break as well.
    loop {
        let removed: Vec<_> = listing
            .publications
            .iter()
            .filter(|publication| leaving.contains(&publication.id()))
            .cloned()
            .collect();
        let impact =
            Change { channel, added: &[], removed: &removed }.examine(session, &mut |_| {})?;
        let is_own = impact.breaks.iter().any(|broken| broken.release.project == release.project);
        if impact.breaks.is_empty() || is_own || !request.with_dependants {
            let dependants_first =
                |other: &ReleaseId| Reverse(session.config.stack.dependency_count(&other.project));
            leaving.sort_by_cached_key(|other| {
                (other == release, dependants_first(other), other.clone())
            });
            return Ok((leaving, impact));
        }
        for broken in impact.breaks {
            if !leaving.contains(&broken.release) {
                leaving.push(broken.release);
            }
        }
    }
}

/// Adds `with_dependants` to the request if that is necessary. Returns the request and the releases
/// that it would withdraw, or `None` if it would be refused either way.
fn feasible_rollback(
    session: Session,
    listing: &Listing,
    request: RollbackRequest,
) -> Result<Option<(RollbackRequest, Vec<ReleaseId>)>> {
    let request = RollbackRequest { with_dependants: true, ..request };
    let (leaving, impact) = examine(session, listing, &request)?;
    let with_dependants = leaving.iter().any(|other| other.project != request.release.project);
    Ok(impact
        .breaks
        .is_empty()
        .then_some((RollbackRequest { with_dependants, ..request }, leaving)))
}

/// Returns a different request that would succeed, and a description of its effect.
fn alternative(
    session: Session,
    listing: &Listing,
    request: &RollbackRequest,
    impact: &ChangeImpact,
) -> Result<Option<(Alternative, String)>> {
    let RollbackRequest { release, channel, .. } = request;
    let recommend = |(request, leaving): (RollbackRequest, Vec<ReleaseId>), suffix: &str| {
        (Alternative::Rollback(request), format!("withdraws {}{suffix}", leaving.iter().join(", ")))
    };
    let Some(own) = impact.breaks.iter().find(|broken| broken.release.project == release.project)
    else {
        let rollback = feasible_rollback(session, listing, request.clone())?;
        return Ok(rollback.map(|rollback| recommend(rollback, " together")));
    };
    // The project's previous release predates a library's ABI break. Rolling that library back too
    // may solve this.
    if let Some(library) = &own.outdated_by
        && let Some((request, leaving)) =
            feasible_rollback(session, listing, RollbackRequest::of(library, channel))?
        && leaving.contains(release)
    {
        return Ok(Some(recommend((request, leaving), " together")));
    }
    let earlier = feasible_rollback(session, listing, RollbackRequest::of(&own.release, channel))?;
    Ok(earlier.map(|rollback| {
        recommend(rollback, " first, so that the channel does not fall back to it")
    }))
}

/// Returns a rollback that removes all releases of this release's project from the channel, if such
/// a rollback would succeed.
pub(crate) fn retirement(
    session: Session,
    release: &ReleaseId,
    channel: &Channel,
) -> Result<Option<RollbackRequest>> {
    let listing = Repositories::new(session.config).listing(channel)?;
    if listing.current(&release.project).is_none_or(|current| current.version != release.version) {
        return Ok(None);
    }
    let request = RollbackRequest { all_releases: true, ..RollbackRequest::of(release, channel) };
    Ok(feasible_rollback(session, &listing, request)?.map(|(request, _)| request))
}
