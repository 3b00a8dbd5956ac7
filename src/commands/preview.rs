//! All that an operator is shown before confirming an action: its plan, and what is in each release
//! that it makes or moves.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use debwright_engine::channels::plan::ConfirmedOperation;
use debwright_engine::channels::promotion_plan::Promotion;
use debwright_engine::journal::Journal;
use debwright_engine::queries::diff::Stretch;
use debwright_engine::queries::releases;
use debwright_engine::session::Session;
use debwright_engine::stacks::abi_breaks;
use debwright_model::notes::Notes;
use debwright_model::version::Version;
use debwright_model::{AbiChange, Check, CheckStatus, ProjectName, ReleaseId, Report};
use serde::Serialize;

use super::action::{Action, Prepared, Work};
use super::answer::Answer;
use super::command::{Command, ReleaseArgs};
use super::execute::execute;
use super::preparing::is_busy;

#[derive(Serialize)]
pub struct Preview {
    #[serde(flatten)]
    pub prepared: Prepared,
    /// For a release: its dry run, unless another run of the project is under way.
    pub plan: Option<Report>,
    pub notes: Option<Notes>,
    /// For an accepted break: the dependants that are released with it, and their changes.
    pub rebuilds: Vec<Rebuild>,
    /// For a promotion or a rollback: each release that enters or leaves the channel.
    pub moves: Vec<MovePreview>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Rebuild {
    pub project: ProjectName,
    pub version: Option<Version>,
    pub notes: Notes,
}

#[derive(Default, Serialize)]
pub struct Effects {
    /// The changes that the channel's clients gain and lose.
    pub gained: Stretch,
    pub lost: Stretch,
    /// For a promotion: what the ABI gate finds against the channel's release.
    pub abi: Vec<AbiChange>,
    pub checks: Vec<Check>,
    pub breaks_abi: bool,
    /// For a promotion: the names of the checks that its release did not run.
    pub skipped_checks: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct MovePreview {
    #[serde(flatten)]
    pub shown: ConfirmedOperation,
    #[serde(flatten)]
    pub effects: Effects,
}

impl Preview {
    pub fn new(session: Session, action: &Action) -> Result<Self> {
        let journal = &Journal::open(&session.config.state)?;
        let prepared = action.prepare(session, journal)?;
        let mut preview = Self {
            plan: None,
            notes: None,
            rebuilds: Vec::new(),
            moves: Vec::new(),
            warnings: Vec::new(),
            prepared,
        };
        match &preview.prepared.work {
            Work::Release(args) if !is_busy(session.config, &preview.prepared.project) => {
                let (plan, notes) = dry_run(session, &preview.prepared.project, args.force)?;
                if let Some(commit) = &plan.source_commit {
                    preview.prepared.pin(commit);
                }
                preview.plan = Some(plan);
                preview.notes = Some(notes);
                if let Action::AcceptAbiBreak { run, .. } = action {
                    for project in
                        abi_breaks::projects_to_rebuild(session, journal, &journal.load(*run)?)?
                    {
                        if session.config.projects.contains_key(&project)
                            && !is_busy(session.config, &project)
                        {
                            let (plan, notes) = dry_run(session, &project, true)?;
                            preview.rebuilds.push(Rebuild {
                                project,
                                version: plan.version,
                                notes,
                            });
                        }
                    }
                }
            }
            Work::Promotion(request, plan) => {
                let promotion = Promotion { session, journal, request };
                for planned in plan.due() {
                    let Some(shown) = planned.shown() else { continue };
                    let (project, version) = (&shown.release.project, &shown.release.version);
                    let (gained, lost) = match &shown.previous_version {
                        Some(old) => {
                            Stretch::between(session.config, journal, project, (old, version))?
                        }
                        None => (Stretch::up_to(journal, project, version)?, Stretch::default()),
                    };
                    let compared = promotion.compare_abi(planned)?;
                    let breaks_abi = !compared.breaks().is_empty();
                    let Report { abi, checks, .. } = Report::new(compared, Vec::new()).brief();
                    let skipped_checks = skipped_checks(journal, &shown.release)?;
                    preview.moves.push(MovePreview {
                        shown,
                        effects: Effects { gained, lost, abi, checks, breaks_abi, skipped_checks },
                    });
                }
                preview.warnings.clone_from(&plan.warnings);
            }
            Work::Rollback(_, plan) => {
                let all = plan.shown();
                for shown in &all {
                    let effects = effects_of_withdrawal(session, journal, shown, &all)?;
                    preview.moves.push(MovePreview { shown: shown.clone(), effects });
                }
                preview.warnings.clone_from(&plan.warnings);
            }
            Work::Release(_) | Work::Other(_) => {}
        }
        Ok(preview)
    }
}

fn skipped_checks(journal: &Journal, release: &ReleaseId) -> Result<BTreeSet<String>> {
    let run = releases::run_of(journal, &release.project, &release.version)?;
    let checks = run.map(|run| journal.existing_run(run)).transpose()?.map(|report| report.checks);
    let skipped = checks.into_iter().flatten().filter(|check| check.status == CheckStatus::Skipped);
    Ok(skipped.map(|check| check.name).collect())
}

/// Clients have only a project's newest release, so withdrawing an older one takes nothing from them.
fn effects_of_withdrawal(
    session: Session,
    journal: &Journal,
    shown: &ConfirmedOperation,
    all: &[ConfirmedOperation],
) -> Result<Effects> {
    let (project, version) = (&shown.release.project, &shown.release.version);
    let is_later = |other: &ConfirmedOperation| {
        other.release.project == *project && other.release.version > *version
    };
    let (gained, lost) = match &shown.previous_version {
        _ if all.iter().any(is_later) => Default::default(),
        Some(left) if left > version => Default::default(),
        Some(left) => Stretch::between(session.config, journal, project, (version, left))?,
        None => (Stretch::default(), Stretch::up_to(journal, project, version)?),
    };
    Ok(Effects { gained, lost, ..Effects::default() })
}

/// What `release --dry-run` says.
pub fn dry_run(session: Session, project: &ProjectName, force: bool) -> Result<(Report, Notes)> {
    let args = ReleaseArgs {
        project: Some(project.to_string()),
        dry_run: true,
        force,
        ..ReleaseArgs::default()
    };
    match execute(Command::Release(args), session)? {
        Answer::Released { report, notes, .. } => Ok((report, notes)),
        _ => bail!("the dry run has made no plan"),
    }
}
