//! Gathers what an operator sees before confirming an action: the plan, and the contents of each
//! release that the action creates, promotes or withdraws.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use debwright_engine::channels::plan::ConfirmedOperation;
use debwright_engine::channels::promotion_plan::Promotion;
use debwright_engine::journal::Journal;
use debwright_engine::queries::diff::ReleaseRange;
use debwright_engine::session::Session;
use debwright_engine::stacks::abi_breaks;
use debwright_model::notes::Notes;
use debwright_model::version::Version;
use debwright_model::{AbiChange, Check, CheckStatus, ProjectName, ReleaseId, Report, RunId};
use serde::Serialize;

use super::action::{Action, Prepared, Work};
use super::answer::Answer;
use super::command::{Command, ReleaseArgs};
use super::execute::execute;
use super::preparing::is_busy;

/// The plan of an action, with the details that help an operator to decide.
#[derive(Serialize)]
pub struct Preview {
    #[serde(flatten)]
    pub prepared: Prepared,
    /// The dry run of a release. It is `None` while another run of the project is in progress.
    pub plan: Option<Report>,
    pub notes: Option<Notes>,
    /// The dependants that are released together with an accepted ABI break.
    pub rebuilds: Vec<Rebuild>,
    /// The releases that a promotion adds to the channel, or that a rollback removes from it.
    #[serde(rename = "moves")]
    pub operations: Vec<OperationPreview>,
    pub warnings: Vec<String>,
}

/// The planned release of a dependant that has to be rebuilt.
#[derive(Serialize)]
pub struct Rebuild {
    pub project: ProjectName,
    pub version: Option<Version>,
    pub notes: Notes,
}

/// How promoting or withdrawing one release affects the channel's clients.
#[derive(Default, Serialize)]
pub struct Effects {
    /// The changes that clients gain.
    pub gained: ReleaseRange,
    /// The changes that clients lose.
    pub lost: ReleaseRange,
    /// What the ABI gate finds when it compares a promoted release with the channel's release.
    pub abi: Vec<AbiChange>,
    pub checks: Vec<Check>,
    pub breaks_abi: bool,
    /// The names of the checks that were skipped when a promoted release was built.
    pub skipped_checks: BTreeSet<String>,
}

/// One release of a promotion or a rollback, with its effects.
#[derive(Serialize)]
pub struct OperationPreview {
    #[serde(flatten)]
    pub shown: ConfirmedOperation,
    #[serde(flatten)]
    pub effects: Effects,
}

impl Preview {
    /// Prepares the action and gathers the details. For a release, this contacts the git remote.
    pub fn new(session: Session, action: &Action) -> Result<Self> {
        let journal = &Journal::open(&session.config.state)?;
        let prepared = action.prepare(session, journal)?;
        let mut preview = Self {
            plan: None,
            notes: None,
            rebuilds: Vec::new(),
            operations: Vec::new(),
            warnings: Vec::new(),
            prepared,
        };

        match &preview.prepared.work {
            Work::Release(args) if !is_busy(session.config, &preview.prepared.project) => {
                let (plan, notes) = dry_run(session, args)?;
                if let Some(commit) = &plan.source_commit {
                    preview.prepared.pin(commit);
                }
                preview.plan = Some(plan);
                preview.notes = Some(notes);
                if let Action::AcceptAbiBreak { run, .. } = action {
                    preview.rebuilds = plan_rebuilds(session, journal, *run)?;
                }
            }
            Work::Promotion(request, plan) => {
                let promotion = Promotion { session, journal, request };
                for planned in plan.due() {
                    let Some(shown) = planned.for_confirmation() else { continue };
                    let ReleaseId { project, version } = &shown.release;
                    let (gained, lost) = match &shown.previous_version {
                        Some(old) => {
                            ReleaseRange::between(session.config, journal, project, (old, version))?
                        }
                        None => (
                            ReleaseRange::up_to(journal, project, version)?,
                            ReleaseRange::default(),
                        ),
                    };
                    let compared = promotion.compare_abi(planned)?;
                    let breaks_abi = !compared.breaks().is_empty();
                    let Report { abi, checks, .. } = Report::new(compared, Vec::new()).brief();
                    let skipped_checks = skipped_checks(journal, &shown.release)?;
                    preview.operations.push(OperationPreview {
                        shown,
                        effects: Effects { gained, lost, abi, checks, breaks_abi, skipped_checks },
                    });
                }
                preview.warnings.clone_from(&plan.warnings);
            }
            Work::Rollback(_, plan) => {
                let withdrawals = plan.for_confirmation();
                for shown in &withdrawals {
                    let effects = effects_of_withdrawal(session, journal, shown, &withdrawals)?;
                    preview.operations.push(OperationPreview { shown: shown.clone(), effects });
                }
                preview.warnings.clone_from(&plan.warnings);
            }
            Work::Release(_) | Work::Other(_) => {}
        }
        Ok(preview)
    }
}

/// Does a dry run for each dependant that must be rebuilt if the run's ABI break is accepted.
fn plan_rebuilds(session: Session, journal: &Journal, run: RunId) -> Result<Vec<Rebuild>> {
    let mut rebuilds = Vec::new();
    for project in abi_breaks::projects_to_rebuild(session, journal, &journal.load(run)?)? {
        if session.config.projects.contains_key(&project) && !is_busy(session.config, &project) {
            let args = ReleaseArgs { force: true, ..ReleaseArgs::of(&project.main_line()) };
            let (plan, notes) = dry_run(session, &args)?;
            rebuilds.push(Rebuild { project, version: plan.version, notes });
        }
    }
    Ok(rebuilds)
}

/// The names of the checks that were skipped in the run that made the release.
fn skipped_checks(journal: &Journal, release: &ReleaseId) -> Result<BTreeSet<String>> {
    let Some(run) = journal.release_run(&release.project, &release.version)? else {
        return Ok(BTreeSet::new());
    };
    let checks = journal.existing_run(run)?.checks;
    let skipped = checks.into_iter().filter(|check| check.status == CheckStatus::Skipped);
    Ok(skipped.map(|check| check.name).collect())
}

/// The effects of withdrawing one of the releases in `withdrawals`.
///
/// Clients only have a project's newest release, so withdrawing an older release has no effects.
fn effects_of_withdrawal(
    session: Session,
    journal: &Journal,
    shown: &ConfirmedOperation,
    withdrawals: &[ConfirmedOperation],
) -> Result<Effects> {
    let ReleaseId { project, version } = &shown.release;
    let is_later = |other: &ConfirmedOperation| {
        other.release.project == *project && other.release.version > *version
    };
    if withdrawals.iter().any(is_later) {
        return Ok(Effects::default());
    }
    let (gained, lost) = match &shown.previous_version {
        Some(remaining) if remaining > version => return Ok(Effects::default()),
        Some(remaining) => {
            ReleaseRange::between(session.config, journal, project, (version, remaining))?
        }
        None => (ReleaseRange::default(), ReleaseRange::up_to(journal, project, version)?),
    };
    Ok(Effects { gained, lost, ..Effects::default() })
}

/// Returns the plan and the notes that `release --dry-run` would show.
pub fn dry_run(session: Session, args: &ReleaseArgs) -> Result<(Report, Notes)> {
    let args = ReleaseArgs { dry_run: true, only_source: None, ..args.clone() };
    match execute(Command::Release(args), session)? {
        Answer::Released { report, notes, .. } => Ok((report, notes)),
        _ => bail!("the dry run did not produce a plan"),
    }
}
