//! Calls the code of each step with its inputs, and puts its outputs into the record.
//!
//! No step knows what comes next, or how its result is journalled.

use std::time::Duration;

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_git::Store;
use debwright_model::config::Project;
use debwright_model::config::commit::Land;
use debwright_model::{Kind, ProjectName, Step, Subject, TargetRun};
use debwright_repository::SyncMode;

use super::invocation::Invocation;
use super::record::RunRecord;
use super::state::{Facts, Task};
use crate::channels::change::{ChannelChange, Published};
use crate::landing::{proposal, push, review};
use crate::planning::plan::Plan;
use crate::planning::planner::{Planned, Planner, Purpose};
use crate::planning::{retry, trial};
use crate::session::Session;
use crate::stacks::dependencies;
use crate::stacks::lock::StackLock;
use crate::targets::scheduler::TargetScheduler;
use crate::targets::verification;

const MAX_RACES: u32 = 20;

/// How a step ended that did not fail.
pub struct Done {
    pub summary: String,
    pub leads: Leads,
    /// For a review: whether the commit that it has landed as includes all changes on the branch.
    pub is_current: bool,
}

impl Done {
    fn new(summary: String, leads: Leads) -> Self {
        Self { summary, leads, is_current: false }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Leads {
    Forward,
    /// The plan is void, since the branch has moved.
    Back,
    /// There is nothing to release.
    Nowhere,
    /// The run waits, and a later call takes this step again.
    Later,
}

/// What passes from one step to the next in memory.
pub struct Steps<'a> {
    /// Kept so that planning again after a lost race is quick.
    planner: Option<Planner<'a>>,
    /// How often the branch has moved before the bump could be pushed.
    lost_races: u32,
    targets: TargetScheduler<'a>,
    /// Held from the examination of the change to the channel until that change is made.
    stack_lock: Option<StackLock>,
}

impl<'a> Steps<'a> {
    pub fn new(invocation: &Invocation) -> Self {
        Self {
            planner: None,
            lost_races: 0,
            targets: TargetScheduler::new(
                invocation.task,
                invocation.accept.clone(),
                invocation.out.clone(),
            ),
            stack_lock: invocation.is_examined.then(StackLock::default),
        }
    }

    /// Discards the results that the step is about to make anew. Before a repeated build, it also
    /// brings the plan up to date, as far as the bump commit allows.
    pub fn prepare(&self, step: Step, record: &mut RunRecord) -> Result<()> {
        match step {
            Step::Build if record.run.attempt > 1 => replan(record)?,
            Step::Plan | Step::Bump | Step::Build => {
                for target in &mut record.run.targets {
                    *target = target.reset();
                }
            }
            // What failed in an earlier attempt gets another try. The channel may have changed since.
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
    ) -> Result<Done> {
        let session = record.session;
        let summary = match step {
            Step::Plan => {
                let planned = self.plan(record, invocation)?;
                return adopt(record, planned, invocation.task);
            }
            Step::Bump => return self.bump(session, record.project()?, record.plan()?),
            Step::Review => return await_review(record, invocation),
            Step::Build | Step::Package => self.targets.advance(record, step)?,
            Step::Verify => {
                let verified = verification::verify(record, &mut self.targets)?;
                self.stack_lock = self.stack_lock.take().or(verified.stack_lock);
                verified.summary
            }
            Step::Publish => return self.publish(record, facts),
            Step::Withdraw => {
                let is_first_attempt = facts.reached.is_none();
                self.channel_change(record, facts).withdraw(is_first_attempt)?;
                format!("out of the channel {}", record.run.channel)
            }
            Step::Sync => {
                let synced = session
                    .writer()
                    .sync(SyncMode::Usual, &mut |line| drop(record.log.line(line)))?;
                synced.unwrap_or_else(|| {
                    "there is no after_publish or [apt.s3] any longer".to_owned()
                })
            }
            Step::Tag => {
                push::tag(session, record.project()?, record.plan()?, &record.notes.text())?
            }
        };
        Ok(Done::new(summary, Leads::Forward))
    }

    fn plan(&mut self, record: &RunRecord<'a>, invocation: &Invocation<'a>) -> Result<Planned> {
        let session = record.session;
        let project = record.project()?;
        let planner = self.planner.get_or_insert_with(|| {
            let purpose =
                if invocation.task == Task::Build { Purpose::Local } else { Purpose::Release };
            let mut planner = Planner::new(session, project, purpose, invocation.options);
            if let Some(targets) = &invocation.targets {
                planner.targets.clone_from(targets);
            }
            planner.revision.clone_from(&invocation.revision);
            planner
        });
        let planned = planner.plan(record.journal, record.plan.as_ref())?;
        if let Planned::Release { plan, .. } = &planned {
            if let Some(shown) = invocation.options.only_source {
                ensure!(
                    plan.source_commit == shown.to_string(),
                    Diagnostic::permanent(format!(
                        "nothing was released, since it would now build {:.10} and not {:.10}, which was confirmed",
                        plan.source_commit,
                        shown.to_string()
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

    fn bump(&mut self, session: Session, project: &Project, plan: &Plan) -> Result<Done> {
        let (store, branch) = plan.destination(&project.name)?;
        if push::bump(session, project, plan)? {
            let how = if store == Store::Local { "kept locally in" } else { "pushed to" };
            let summary = format!("{}, {how} {branch} as {:.10}", plan.number, plan.bump.commit);
            return Ok(Done::new(summary, Leads::Forward));
        }
        self.lost_races += 1;
        let races = self.lost_races;
        ensure!(
            races <= MAX_RACES,
            Diagnostic::transient(format!("{branch} moved before each of {races} pushes"))
        );
        session.stop.sleep(Duration::from_millis(50 * u64::from(races)).mul_f64(rand::random()))?;
        Ok(Done::new(format!("{branch} has moved; planning again"), Leads::Back))
    }

    fn publish(&mut self, record: &mut RunRecord<'a>, facts: &Facts) -> Result<Done> {
        match self.channel_change(record, facts).publish()? {
            Published::Done => {
                Ok(Done::new(format!("in the channel {}", record.run.channel), Leads::Forward))
            }
            Published::WaitsFor(dependants) => {
                let names: Vec<_> = dependants.iter().map(ProjectName::as_str).collect();
                let summary = format!("waiting for new builds of {}", names.join(", "));
                record.run.is_held = true;
                record.run.awaited = dependants;
                Ok(Done::new(summary, Leads::Later))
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
    record.run.subject.needs = plan.needed();
    record.plan = Some(plan);
    record.run.dependency_warnings =
        dependencies::warnings(record.journal, &record.run.subject.needs)?;
    for warning in &record.run.dependency_warnings {
        record.log.announce_warning(warning);
    }
    Ok(())
}

fn await_review(record: &mut RunRecord, invocation: &Invocation) -> Result<Done> {
    let Some(landed) = review::advance(record, invocation.options)? else {
        let review = record.run.review.as_ref().map(ToString::to_string).unwrap_or_default();
        return Ok(Done::new(format!("waiting for {review}"), Leads::Later));
    };
    let done = adopt(record, landed.planned, invocation.task)?;
    let summary = format!("landed as {:.10}: {}", record.plan()?.bump.commit, done.summary);
    Ok(Done { summary, is_current: landed.is_current, ..done })
}

/// Puts the result of planning into the record.
fn adopt(record: &mut RunRecord, planned: Planned, task: Task) -> Result<Done> {
    let summary = planned.summary();
    let run = &mut record.run;
    let (warnings, leads) = match planned {
        Planned::Unchanged { since, warnings } => {
            run.subject = Subject { previous_version: Some(since), ..Subject::default() };
            run.warnings.clear();
            run.dependency_warnings.clear();
            run.targets.clear();
            (warnings, Leads::Nowhere)
        }
        Planned::Release { plan, notes, warnings } => {
            run.subject = plan.subject(&run.project);
            // A commit or a tag that is never pushed is not worth naming.
            if task != Task::Release {
                run.subject.commit = None;
            }
            if task == Task::Build {
                run.subject.tag = None;
            }
            run.channel = plan.channel.clone();
            run.targets = plan.targets.iter().map(|target| TargetRun::new(&target.name)).collect();
            record.notes = notes;
            set_plan(record, *plan)?;
            (warnings, Leads::Forward)
        }
    };
    for warning in warnings {
        record.warn(warning);
    }
    Ok(Done::new(summary, leads))
}
