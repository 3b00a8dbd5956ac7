//! Putting releases that one channel offers into another, with the very same files.

use anyhow::{Context, Result};
use debwright_job::gates::Accept;
use debwright_model::config::Config;
use debwright_model::{Kind, ReleaseId, Report, Run};
use debwright_repository::Repositories;

use super::operations;
use super::plan::ConfirmedOperation;
use super::promotion_plan::Promotion;
use super::requests::PromotionRequest;
use super::selection::{all_offers, not_offered};
use crate::journal::Journal;
use crate::lookup::{pick_project, pick_version};
use crate::release::acceptance;
use crate::session::Session;
use crate::stacks::lock::StackLock;

/// The release that a command line means.
pub fn pick_subject(config: &Config, project: Option<&str>, wanted: &str) -> Result<ReleaseId> {
    let repositories = Repositories::new(config);
    let project = pick_project(config, &repositories, project)?;
    let publications = all_offers(&repositories)?;
    let own = publications.iter().filter(|publication| publication.project == project);
    let version =
        pick_version(&repositories, wanted, own.map(|publication| &publication.release.version))?;
    Ok(ReleaseId { version: version.with_context(|| not_offered(&project, wanted))?, project })
}

/// Returns a report for each release, and that of a named release last. With `confirmed`, it does
/// nothing unless it would make exactly those moves.
pub fn promote(
    session: Session,
    request: &PromotionRequest,
    confirmed: Option<&[ConfirmedOperation]>,
) -> Result<Vec<Report>> {
    let journal = Journal::open(&session.config.state)?;
    let promotion = Promotion { session, journal: &journal, request };
    // The releases and the accepted breaks are fixed before any wait.
    let selected = promotion.select()?;
    selected.notes.iter().for_each(|note| session.note(note));
    let projects = || selected.releases.iter().map(|release| &release.project);
    let accept = |project| match confirmed {
        // These very pairs of versions were compared for the person who accepts the breaks.
        Some(_) if request.accept_abi_break => Ok(Accept::Anything),
        _ => acceptance::accepted(
            session,
            request.accept_abi_break,
            project,
            Kind::Promote,
            &request.to,
        ),
    };
    let accepts = projects().map(accept).collect::<Result<Vec<_>>>()?;
    let _locks = operations::lock_all(session, projects())?;
    let repeats = |release: &ReleaseId| {
        let mut run = Run::new(&release.project, Kind::Promote, &request.to);
        run.subject.version = Some(release.version.clone());
        run
    };
    let repeated: Vec<_> = selected.releases.iter().map(repeats).collect();
    operations::settle_others(session, &journal, projects(), &repeated)?;
    let _guard = StackLock::take(session, projects())?;

    let mut plan = promotion.plan(&selected.releases)?;
    confirmed.map_or(Ok(()), |confirmed| plan.check_is(confirmed))?;
    for (planned, accept) in plan.moves.iter_mut().zip(accepts) {
        planned.accept = accept;
    }
    operations::carry_out(session, &journal, plan)
}
