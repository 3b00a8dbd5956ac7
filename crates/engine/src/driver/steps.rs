//! Calls the code of each step with its inputs, and puts its outputs into the record.
//!
//! A step does not know which step follows it, or how its result is written to the journal.

use std::time::Duration;

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_git::Store;

use debwright_model::config::commit::Land;
use debwright_model::{Kind, Step, Subject, TargetRun};
use debwright_repository::SyncMode;
use itertools::Itertools;

use super::facts::{Facts, RunMode};
use super::invocation::Invocation;
use super::record::RunRecord;
use crate::channels::change::{ChannelChange, PublishResult};
use crate::landing::{proposal, push, review};
use crate::planning::plan::Plan;
use crate::planning::planner::{Planned, Planner, Purpose};
use crate::planning::{collisions, retry, trial};
use crate::stacks::dependencies;
use crate::stacks::lock::StackLock;
use crate::targets::scheduler::TargetScheduler;
use crate::targets::verification;

/// How often a run plans again because the branch moved before the bump could be pushed.
const MAX_RACES: u32 = 20;

/// The result of a step that has not failed.
pub struct StepResult {
    pub summary: String,
    pub flow: Flow,
    /// Set by the review step: whether the merged commit includes all changes on the branch.
    pub is_current: bool,
}

impl StepResult {
    fn new(summary: String, flow: Flow) -> Self {
        Self { summary, flow, is_current: false }
    }
}

/// How a run goes on after a step.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Continue,
    /// The branch has moved, so the plan is invalid.
    Replan,
    NothingToRelease,
    /// The run waits, and a later command performs this step again.
    Wait,
}

/// Performs the steps, and keeps the state that they share in memory.
pub struct Steps<'a> {
    /// The planner is kept so that planning again after a lost race is quick.
    planner: Option<Planner<'a>>,
    /// How often the branch has moved before the bump could be pushed.
    lost_races: u32,
    targets: TargetScheduler<'a>,
    /// This lock is held from the examination of a channel change until the change is made.
    stack_lock: Option<StackLock>,
}

impl<'a> Steps<'a> {
    pub fn new(invocation: &Invocation) -> Self {
        Self {
            planner: None,
            lost_races: 0,
            targets: TargetScheduler::new(
                invocation.mode,
                invocation.accept.clone(),
                invocation.out.clone(),
            ),
            stack_lock: invocation.is_examined.then(StackLock::default),
        }
    }

    /// Discards the results that the step is about to replace. Before a repeated build, also
    /// updates the plan as far as the bump commit allows.
    pub fn prepare(&self, step: Step, record: &mut RunRecord) -> Result<()> {
        match step {
            Step::Build if record.run.attempt > 1 => replan(record)?,
            Step::Plan | Step::Bump | Step::Build => {
                for target in &mut record.run.targets {
                    *target = target.reset();
                }
            }
            // Targets that failed in an earlier attempt are retried, because the channel may have
            // changed since.
            Step::Verify if !self.targets.has_started() => {
                for target in &mut record.run.targets {
                    target.error = None;
                    if record.run.kind == Kind::Promote {
                        target.reached = Some(Step::Package);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn perform(
        &mut self,
        step: Step,
        record: &mut RunRecord<'a>,
        invocation: &Invocation<'a>,
        facts: &Facts,
    ) -> Result<StepResult> {
        let session = record.session;
        let summary = match step {
            Step::Plan => {
                let planned = self.plan(record, invocation)?;
                return apply_plan(record, planned, invocation.mode);
            }
            Step::Bump => return self.bump(record),
            Step::Review => return await_review(record, invocation),
            Step::Build | Step::Package => self.targets.advance(record, step)?,
            Step::Verify => {
                let verified = verification::verify(record, &mut self.targets)?;
                self.stack_lock = self.stack_lock.take().or(verified.stack_lock);
                verified.summary
            }
            Step::Publish => return self.publish(record, facts),
            Step::Withdraw => {
                self.channel_change(record, facts).withdraw()?;
                format!("withdrawn from the channel {}", record.run.channel)
            }
            Step::Sync => {
                let synced = session
                    .writer()
                    .sync(SyncMode::Incremental, &mut |line| drop(record.log.line(line)))?;
                synced.unwrap_or_else(|| {
                    "neither after_publish nor [apt.s3] is configured any more".to_owned()
                })
            }
            Step::Tag => {
                push::tag(session, record.project()?, record.plan()?, &record.notes.text())?
            }
        };
        Ok(StepResult::new(summary, Flow::Continue))
    }

    fn plan(&mut self, record: &RunRecord<'a>, invocation: &Invocation<'a>) -> Result<Planned> {
        let session = record.session;
        let project = record.project()?;
        let planner = self.planner.get_or_insert_with(|| {
            let purpose =
                if invocation.mode == RunMode::Build { Purpose::Local } else { Purpose::Release };
            let mut planner = Planner::new(session, project, purpose, invocation.options);
            if let Some(targets) = &invocation.targets {
                planner.targets.clone_from(targets);
            }
            planner.revision.clone_from(&invocation.revision);
            planner
        });

        let planned = planner.plan(record.journal, record.plan.as_ref())?;
        if let Planned::Release { plan, .. } = &planned {
            if let Some(confirmed) = invocation.options.only_source {
                ensure!(
                    plan.source_commit == confirmed.to_string(),
                    Diagnostic::permanent(format!(
                        "nothing was released, because the release would now build {:.10} and not \
                         the confirmed commit {:.10}",
                        plan.source_commit,
                        confirmed.to_string()
                    ))
                );
            }
            if plan.land == Land::Review {
                proposal::reference(project, plan)?;
            }
            trial::before_bump(session, project, plan)?;
        }
        Ok(planned)
    }

    fn bump(&mut self, record: &RunRecord) -> Result<StepResult> {
        let session = record.session;
        let project = record.project()?;
        let plan = record.plan()?;
        let (store, branch) = plan.destination(&project.name)?;
        let rival =
            collisions::simultaneous_owner(session.config, record.journal, project, &plan.version)?;
        if rival.is_none() && push::bump(session, project, plan)? {
            let verb = if store == Store::Local { "kept locally in" } else { "pushed to" };
            let summary = format!("{}, {verb} {branch} as {:.10}", plan.number, plan.bump.commit);
            return Ok(StepResult::new(summary, Flow::Continue));
        }

        self.lost_races += 1;
        let races = self.lost_races;
        ensure!(
            races <= MAX_RACES,
            Diagnostic::transient(format!("{branch} moved before each of {races} pushes"))
        );
        session.stop.sleep(Duration::from_millis(50 * u64::from(races)).mul_f64(rand::random()))?;
        let reason = match rival {
            Some(rival) => format!("{rival} has planned the same version"),
            None => format!("{branch} has moved"),
        };
        Ok(StepResult::new(format!("{reason}; planning again"), Flow::Replan))
    }

    fn publish(&mut self, record: &mut RunRecord<'a>, facts: &Facts) -> Result<StepResult> {
        match self.channel_change(record, facts).publish()? {
            PublishResult::Published => Ok(StepResult::new(
                format!("added to the channel {}", record.run.channel),
                Flow::Continue,
            )),
            PublishResult::WaitsFor(dependants) => {
                let summary = format!(
                    "nothing is published before the rebuild of {}",
                    dependants.iter().join(", ")
                );
                record.run.is_held = true;
                record.run.awaited = dependants;
                Ok(StepResult::new(summary, Flow::Wait))
            }
        }
    }

    fn channel_change<'r>(
        &mut self,
        record: &'r mut RunRecord<'a>,
        facts: &'r Facts,
    ) -> ChannelChange<'r, 'a> {
        ChannelChange {
            session: record.session,
            journal: record.journal,
            run: &record.run,
            status: facts.channel.as_ref(),
            stack_lock: self.stack_lock.take(),
            log: &mut record.log,
        }
    }
}

/// Updates the plan and the targets for a repeated build.
fn replan(record: &mut RunRecord) -> Result<()> {
    let replanned =
        retry::replan(record.session, record.project()?, record.plan()?, &record.run.targets)?;
    record.run.targets = replanned.targets;
    if let Some(notes) = replanned.notes {
        record.notes = notes;
    }
    set_plan(record, replanned.plan)
}

fn set_plan(record: &mut RunRecord, plan: Plan) -> Result<()> {
    record.run.subject.needs = plan.dependency_ids();
    record.plan = Some(plan);
    record.run.dependency_warnings =
        dependencies::warnings(record.journal, &record.run.subject.needs)?;
    for warning in &record.run.dependency_warnings {
        record.log.announce_warning(warning);
    }
    Ok(())
}

/// Performs the review step. The run waits until the review has landed.
fn await_review(record: &mut RunRecord, invocation: &Invocation) -> Result<StepResult> {
    let Some(landed) = review::advance(record, invocation.options)? else {
        let review = record.run.review.as_ref().map(ToString::to_string).unwrap_or_default();
        return Ok(StepResult::new(format!("waiting for {review}"), Flow::Wait));
    };
    let result = apply_plan(record, landed.planned, invocation.mode)?;
    let summary = format!("landed as {:.10}: {}", record.plan()?.bump.commit, result.summary);
    Ok(StepResult { summary, is_current: landed.is_current, ..result })
}

/// Puts the result of planning into the record.
fn apply_plan(record: &mut RunRecord, planned: Planned, mode: RunMode) -> Result<StepResult> {
    let summary = planned.summary();
    let run = &mut record.run;
    let (warnings, flow) = match planned {
        Planned::Unchanged { since, warnings } => {
            run.subject = Subject { previous_version: Some(since), ..Subject::default() };
            run.warnings.clear();
            run.dependency_warnings.clear();
            run.targets.clear();
            (warnings, Flow::NothingToRelease)
        }
        Planned::Release { plan, notes, warnings } => {
            run.subject = plan.subject(&run.project);
            // A commit or a tag that is never pushed is not worth naming.
            if mode != RunMode::Release {
                run.subject.commit = None;
            }
            if mode == RunMode::Build {
                run.subject.tag = None;
            }
            run.channel = plan.channel.clone();
            run.targets = plan.targets.iter().map(|target| TargetRun::new(&target.name)).collect();
            record.notes = notes;
            set_plan(record, *plan)?;
            (warnings, Flow::Continue)
        }
    };
    for warning in warnings {
        record.warn(warning);
    }
    Ok(StepResult::new(summary, flow))
}
