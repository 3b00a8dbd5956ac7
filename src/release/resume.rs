//! Decides what becomes of a run that an earlier call left open.

use anyhow::{Context, Result};

use super::changes::Changes;
use super::make::intact;
use super::plan::{Baseline, Plan};
use super::progress::Session;
use super::repositories::Repositories;
use super::{Options, push};
use crate::config::Project;
use crate::journal::{Document, Journal};
use crate::model::{Outcome, Report, RunId, Step};
use crate::version::Ask;

/// A run whose process dies this often may be what kills it.
const MAX_CRASHES: u32 = 3;

pub enum Resume {
    At(Step),
    /// End it, and start a new run.
    Superseded(&'static str),
    /// End it, and this call with it.
    CrashedTooOften(Step),
}

pub struct OpenRun<'a, 'b> {
    pub session: Session<'a>,
    pub project: &'a Project,
    pub journal: &'b Journal,
    pub run: RunId,
    pub report: &'b Report,
}

/// Whether a release would go on with this run's number.
pub fn would_finish(
    session: Session,
    project: &Project,
    journal: &Journal,
    report: &Report,
    options: Options,
) -> Result<bool> {
    let run = report.run.context("the run has no number")?;
    let mut plan = journal.document(run, Document::Plan)?;
    let decision =
        OpenRun { session, project, journal, run, report }.decide(plan.as_mut(), options, 0)?;
    Ok(matches!(decision, Resume::At(step) if step != Step::Plan))
}

impl OpenRun<'_, '_> {
    /// May bring the plan's recipe and baseline up to date; the run then restarts at the build.
    pub fn decide(
        &self,
        plan: Option<&mut Plan>,
        options: Options,
        crashes: u32,
    ) -> Result<Resume> {
        let Self { session, project, journal, run, report } = *self;
        let reached = journal.reached(run)?;
        match reached {
            Some(Step::Verify) => return Ok(Resume::At(Step::Publish)),
            Some(Step::Publish | Step::Tag) => return Ok(Resume::At(Step::Tag)),
            _ => {}
        }
        if journal.cancel_requested(run)? {
            return Ok(Resume::Superseded("it was cancelled"));
        }
        if crashes >= MAX_CRASHES {
            return Ok(Resume::CrashedTooOften(
                journal.steps(run)?.last().map_or(Step::Plan, |record| record.step),
            ));
        }
        let Some(plan) = plan else {
            return Ok(Resume::At(Step::Plan));
        };
        let pushed = reached >= Some(Step::Bump);
        if !pushed
            && !Repositories::with(session, project, |all| push::landed(all.header(), plan))?.0
        {
            return Ok(Resume::At(Step::Plan));
        }
        // What died was not at fault, so it is finished as planned, whatever has come since.
        let died = matches!(report.outcome, Outcome::Running | Outcome::Interrupted);
        if !died && options.ask != Ask::default() && options.ask != plan.ask {
            return Ok(Resume::Superseded("another number was asked for"));
        }
        if !died && self.has_new_sources(plan)? {
            return Ok(Resume::Superseded("there are new sources"));
        }
        let baseline = Baseline::current(session, project, &plan.channel, Some(&plan.baseline))?;
        let same = plan.recipe == project.recipe && baseline.version == plan.baseline.version;
        (plan.recipe, plan.baseline) = (project.recipe.clone(), baseline);
        let keep_packages = same
            && reached == Some(Step::Package)
            && (died || options.accept_abi_break)
            && intact(report);
        Ok(Resume::At(match (pushed, keep_packages) {
            (false, _) => Step::Bump,
            (true, false) => Step::Build,
            (true, true) => Step::Verify,
        }))
    }

    fn has_new_sources(&self, plan: &Plan) -> Result<bool> {
        let Self { session, project, .. } = *self;
        Repositories::with(session, project, |repositories| {
            let tips = repositories.fetch()?;
            let number = super::preflight::current_number(project, repositories, tips.header).ok();
            let moved = repositories.apart.is_some() != plan.source.is_some();
            let renamed = project.channel != plan.channel
                || project.package()?.epoch.filter(|&epoch| epoch > 0) != plan.version.epoch();
            let changes = Changes { config: session.config, project, repositories, tips };
            let source = plan.source_commit.parse().context("the plan is damaged")?;
            Ok(moved
                || renamed
                || number.is_none_or(|number| number.base != plan.number.base)
                || changes.since(Some(source), Some(plan.bump.id()?))?)
        })
    }
}
