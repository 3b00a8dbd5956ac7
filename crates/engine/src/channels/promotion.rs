//! Promotes releases from one channel to another, with exactly the same package files.

use anyhow::{Context, Result, ensure};
use debwright_base::error::ResultExt;
use debwright_job::gates::Accept;
use debwright_model::config::Config;
use debwright_model::{Channel, Kind, ReleaseId, Report, Run, Trigger};
use debwright_repository::Repositories;

use super::operations;
use super::plan::ConfirmedOperation;
use super::promotion_plan::Promotion;
use super::requests::PromotionRequest;
use super::selection::{all_publications, not_published};
use crate::history::lost_changes::Replacement;
use crate::journal::{Automation, Journal};
use crate::lookup::{final_version_or, pick_project, pick_version};
use crate::release::acceptance;
use crate::session::Session;
use crate::stacks::lock::StackLock;

/// Resolves the project and the version on a command line to a published release.
pub fn resolve_release(config: &Config, project: Option<&str>, wanted: &str) -> Result<ReleaseId> {
    let repositories = Repositories::new(config);
    let project = pick_project(config, &repositories, project)?;
    let publications = all_publications(&repositories)?;
    let own = publications.iter().filter(|publication| publication.project == project);
    let wanted = &final_version_or(config, &project, wanted)?;
    let version =
        pick_version(&repositories, wanted, own.map(|publication| &publication.release.version))?;
    let version = version.ok_or_else(|| not_published(&project, wanted))?;
    Ok(ReleaseId { project, version })
}

/// Performs a promotion, and returns a report for each release. The report of a release that was
/// named comes last. If `confirmed` is given, fails unless the plan has exactly those operations.
pub fn promote(
    session: Session,
    request: &PromotionRequest,
    confirmed: Option<&[ConfirmedOperation]>,
) -> Result<Vec<Report>> {
    promote_for(Trigger::Manual, session, request, confirmed)
}

/// A scheduled promotion has waited for another run, which has changed what it should take.
#[derive(Debug, thiserror::Error)]
#[error("the channels changed while the promotion was waiting")]
pub(super) struct SelectionChanged;

/// Does the work of [`promote`], either for a person or for the schedule.
pub(super) fn promote_for(
    trigger: Trigger,
    session: Session,
    request: &PromotionRequest,
    confirmed: Option<&[ConfirmedOperation]>,
) -> Result<Vec<Report>> {
    let journal = Journal::open(&session.config.state)?;
    let promotion = Promotion { session, journal: &journal, request };

    // The releases and the accepted breaks are fixed before any wait.
    let selected = promotion.select()?;
    for note in &selected.notes {
        session.note(note);
    }
    let projects = || selected.releases.iter().map(|release| &release.project);
    let accept = |project| {
        if !request.accept_abi_break {
            Ok(Accept::Nothing)
        } else if confirmed.is_some() {
            // The user has seen the comparison of exactly these versions before accepting the
            // breaks.
            Ok(Accept::Anything)
        } else {
            acceptance::accepted_breaks(session, project, Kind::Promote, &request.to)
        }
    };
    let accepts = projects().map(accept).collect::<Result<Vec<_>>>()?;

    let _locks = operations::lock_all(session, projects())?;
    let run_for = |release: &ReleaseId| {
        let mut run = Run::new(&release.project, Kind::Promote, &request.to);
        run.subject.version = Some(release.version.clone());
        run
    };
    let runs: Vec<_> = selected.releases.iter().map(run_for).collect();
    operations::recover_others(session, &journal, projects(), &runs)?;
    if trigger.is_automatic() {
        // A rollback may have happened during the wait for the locks.
        if journal.pause_of(&Automation::PromotionsInto(request.to.clone()))?.is_some() {
            return Ok(Vec::new());
        }
        ensure!(promotion.select()?.releases == selected.releases, SelectionChanged);
    }
    if !request.drop_changes {
        fetch_missing_commits(session, &journal, &request.to, &selected.releases)?;
    }
    let _stack_lock = StackLock::take(session, projects())?;

    let mut plan = promotion.plan(&selected.releases)?;
    if let Some(confirmed) = confirmed {
        plan.check_matches(confirmed)?;
    }
    for (operation, accept) in plan.operations.iter_mut().zip(accepts) {
        operation.accept = accept;
    }
    if plan.due().next().is_some()
        && !Repositories::new(session.config).channel_names()?.contains(&request.to)
    {
        session.note(format!("this creates the channel {}", request.to));
    }
    operations::execute(session, &journal, plan, trigger)
}

/// Makes sure that the mirrors have the commits of these releases and of those that they replace.
fn fetch_missing_commits(
    session: Session,
    journal: &Journal,
    channel: &Channel,
    releases: &[ReleaseId],
) -> Result<()> {
    let listing = Repositories::new(session.config).listing(channel)?;
    for ReleaseId { project, version } in releases {
        if let Some(old) = listing.current(project).filter(|old| old.version < *version) {
            Replacement { project, channel, old: &old.version, new: version }
                .fetch_if_needed(session, journal)
                .with_context(|| {
                    format!("cannot find out whether {channel} would lose commits of {project}")
                })
                .cli_hint("to promote without this check, add --drop-changes")?;
        }
    }
    Ok(())
}
