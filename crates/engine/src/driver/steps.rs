//! What each step does. None of them knows what comes next, or how it is recorded.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind};
use debwright_base::fault;
use debwright_git::Store;
use debwright_model::config::commit::Land;
use debwright_model::{Kind, ProjectName, Run, Step, Subject, TargetRun};
use debwright_repository::{Care, Standing};

use super::probe;
use super::record::Work;
use super::state::{Facts, Task};
use crate::landing::{proposal, push};
use crate::planning::planner::{Planned, Planner, Purpose};
use crate::planning::trial;
use crate::stacks::groups::{self, Broken};
use crate::stacks::lock::Guard;
use crate::targets::intact::are_intact;

const MAX_RACES: u32 = 20;

/// How a step ended that did not fail.
pub struct Done {
    pub summary: String,
    pub leads: Leads,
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

impl Work<'_> {
    /// Voids what the step makes anew. A build also brings the plan up to date, as far as the bump
    /// has left it open.
    pub fn prepare(&mut self, step: Step) -> Result<()> {
        match step {
            Step::Build if self.run.attempt > 1 => self.replan_targets()?,
            Step::Plan | Step::Bump | Step::Build => {
                self.run.targets.iter_mut().for_each(|target| *target = target.voided());
            }
            // What failed in an earlier call gets another try. A channel may have changed since.
            Step::Verify if self.lanes.is_empty() => {
                for target in &mut self.run.targets {
                    target.error = None;
                    if self.run.kind == Kind::Promote {
                        target.reached = Some(Step::Package);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn perform(&mut self, step: Step, facts: &Facts) -> Result<Done> {
        let summary = match step {
            Step::Plan => return self.make_plan(facts.task),
            Step::Bump => return self.bump(),
            Step::Review => return self.await_review(facts.task),
            Step::Build | Step::Package => self.advance(step, facts.task, false)?,
            Step::Verify => self.verify(facts.task)?,
            Step::Publish => return self.publish(facts),
            Step::Withdraw => self.withdraw(facts)?,
            Step::Sync => self.sync()?,
            Step::Tag => {
                push::tag(self.session, self.project()?, self.plan()?, &self.notes.text())?
            }
        };
        Ok(Done { summary, leads: Leads::Forward })
    }

    fn make_plan(&mut self, task: Task) -> Result<Done> {
        let (session, project) = (self.session, self.project()?);
        let purpose = if task == Task::Build { Purpose::Local } else { Purpose::Release };
        let planner = self
            .planner
            .get_or_insert_with(|| Planner::new(session, project, purpose, self.options));
        if let Some(only) = &self.only {
            planner.targets = only.clone();
        }
        planner.revision = self.revision.clone();
        let planned = planner.plan(self.journal, self.plan.as_ref())?;
        if let Planned::Release { plan, .. } = &planned {
            if let Some(shown) = self.options.only_source {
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
        Ok(self.adopt(planned, task))
    }

    fn await_review(&mut self, task: Task) -> Result<Done> {
        let Some(planned) = self.review()? else {
            let review = self.run.review.as_ref().map(ToString::to_string).unwrap_or_default();
            return Ok(Done { summary: format!("waiting for {review}"), leads: Leads::Later });
        };
        let Done { summary, leads } = self.adopt(planned, task);
        Ok(Done {
            summary: format!("landed as {:.10}: {summary}", self.plan()?.bump.commit),
            leads,
        })
    }

    fn adopt(&mut self, planned: Planned, task: Task) -> Done {
        let summary = planned.summary();
        let (warnings, leads) = match planned {
            Planned::Unchanged { since, warnings } => {
                self.run.subject = Subject { previous_version: Some(since), ..Subject::default() };
                self.run.warnings.clear();
                self.run.targets.clear();
                (warnings, Leads::Nowhere)
            }
            Planned::Release { plan, notes, warnings } => {
                let mut subject = plan.subject(&self.run.project);
                // What is never pushed would name nothing.
                subject.commit.take_if(|_| task != Task::Release);
                subject.tag.take_if(|_| task == Task::Build);
                (self.run.subject, self.run.channel) = (subject, plan.channel.clone());
                self.run.targets = plan.targets.iter().map(|it| TargetRun::new(&it.name)).collect();
                (self.plan, self.notes) = (Some(*plan), notes);
                (warnings, Leads::Forward)
            }
        };
        warnings.into_iter().for_each(|warning| self.warn(warning));
        Done { summary, leads }
    }

    fn bump(&mut self) -> Result<Done> {
        self.races += 1;
        let (plan, races) = (self.plan()?, self.races);
        let (store, branch) = plan.destination(&self.run.project)?;
        if push::bump(self.session, self.project()?, plan)? {
            let how = if store == Store::Local { "kept locally in" } else { "pushed to" };
            let summary = format!("{}, {how} {branch} as {:.10}", plan.number, plan.bump.commit);
            return Ok(Done { summary, leads: Leads::Forward });
        }
        ensure!(
            races <= MAX_RACES,
            Diagnostic::transient(format!("{branch} moved before each of {races} pushes"))
        );
        self.session
            .stop
            .sleep(Duration::from_millis(50 * u64::from(races)).mul_f64(rand::random()))?;
        Ok(Done { summary: format!("{branch} has moved; planning again"), leads: Leads::Back })
    }

    fn publish(&mut self, facts: &Facts) -> Result<Done> {
        let (channel, version) = (self.run.channel.clone(), self.version()?.clone());
        if are_intact(&self.run.packages()) {
            // Another run of the change may have published all of it.
            let has_company = self.run.group.is_some() || self.run.is_held;
            if has_company && probe::standing(self)? == Standing::Offered {
                self.guard = None;
            } else {
                let (_guard, must_wait) = self.guarded(facts)?;
                if must_wait {
                    let names: Vec<_> = self.run.awaited.iter().map(ProjectName::as_str).collect();
                    let summary = format!("waiting for new builds of {}", names.join(", "));
                    return Ok(Done { summary, leads: Leads::Later });
                }
                let offers = groups::offers(self.session.config, self.journal, &self.run)?;
                self.session.writer().publish(&channel, &offers)?;
            }
        } else if facts.channel != Some(Standing::Offered) {
            let cure = match self.run.kind {
                Kind::Release => "the next release takes a new number",
                _ => "`debwright repo verify` checks the repository",
            };
            bail!(Diagnostic::permanent(format!(
                "the verified packages of {version} are missing or changed; {cure}"
            )));
        }
        if self.run.kind == Kind::Promote {
            fault::point("promote-published");
        }
        Ok(Done { summary: format!("in the channel {channel}"), leads: Leads::Forward })
    }

    /// The stack's lock, once the change has been examined under it, and whether the run must wait.
    fn guarded(&mut self, facts: &Facts) -> Result<(Guard, bool)> {
        if let Some(guard) = self.guard.take() {
            return Ok((guard, !self.run.awaited.is_empty()));
        }
        let log = &mut |line: &str| drop(self.log.line(line));
        let examined = groups::examine_again(self.session, self.journal, &self.run, log);
        let (guard, found) = examined.map_err(|error| {
            // Its packages are fixed, so only another release can help.
            let is_stuck =
                self.run.kind == Kind::Release && facts.channel == Some(Standing::Absent);
            if is_stuck && error.is::<Broken>() {
                error.with_kind(ErrorKind::Permanent)
            } else {
                error
            }
        })?;
        let must_wait = !found.awaited.is_empty();
        if must_wait {
            self.run.is_held = true;
            self.run.awaited = found.awaited;
        }
        Ok((guard, must_wait))
    }

    /// The pause comes first, so that no schedule releases the same fault again.
    fn withdraw(&mut self, facts: &Facts) -> Result<String> {
        let _guard = self.guarded(facts)?;
        let offers = groups::offers(self.session.config, self.journal, &self.run)?;
        let (Run { project, channel, .. }, version) = (&self.run, self.version()?);
        if facts.reached.is_none() && self.session.config.releases_into(project, channel) {
            let why = format!("paused by the rollback of {version} from {channel}");
            self.journal.set_paused(project, Some(&why))?;
        }
        fault::point("rollback-paused");
        self.session.writer().withdraw(channel, &offers)?;
        fault::point("rollback-withdrawn");
        Ok(format!("out of the channel {channel}"))
    }

    fn sync(&mut self) -> Result<String> {
        let log = &mut |line: &str| drop(self.log.line(line));
        let done = self.session.writer().sync(Care::Usual, log)?;
        Ok(done.unwrap_or_else(|| "there is no after_publish or [apt.s3] any longer".to_owned()))
    }
}
