//! What each step does. None of them knows what comes next, or how it is recorded.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::facts::{Facts, Task};
use super::plan::Plan;
use super::planner::{self, Planned, Planner, Purpose};
use super::work::Work;
use super::{jobs, push, trial};
use crate::apt::{Repository, Standing};
use crate::base::error::{Final, Transient};
use crate::base::{fault, fs};
use crate::build::Folders;
use crate::job::{Job, Said};
use crate::model::{Kind, Run, Step, Subject};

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
}

impl<'a> Work<'a> {
    /// Voids what the step makes anew. A build also brings the plan up to date, as far as the bump
    /// has left it open.
    pub fn prepare(&mut self, step: Step) -> Result<()> {
        if step <= Step::Build {
            (self.run.packages, self.run.findings) = Default::default();
        }
        if step == Step::Build && self.run.attempt > 1 {
            let (project, mut plan) = (self.project()?, self.plan()?.clone());
            if let Some(notes) = planner::refresh(self.session, project, &mut plan)? {
                self.notes = notes;
            }
            self.plan = Some(plan);
        }
        Ok(())
    }

    pub fn perform(&mut self, step: Step, facts: &Facts) -> Result<Done> {
        let summary = match step {
            Step::Plan => return self.make_plan(facts.task),
            Step::Bump => return self.bump(),
            Step::Build => self.build(facts.task)?,
            Step::Package => self.package(facts.task)?,
            Step::Verify => self.verify(facts.task)?,
            Step::Publish => self.publish(facts)?,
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
        let planned = planner.plan(self.journal, self.plan.as_ref())?;
        let summary = planned.summary();
        let (warnings, leads) = match planned {
            Planned::Unchanged { since, warnings } => {
                self.run.subject = Subject { previous_version: Some(since), ..Subject::default() };
                self.run.warnings.clear();
                (warnings, Leads::Nowhere)
            }
            Planned::Release { plan, notes, warnings } => {
                trial::before_bump(session, project, &plan)?;
                let mut subject = plan.subject(&project.name);
                // What is never pushed would name nothing.
                subject.commit.take_if(|_| task != Task::Release);
                subject.tag.take_if(|_| task == Task::Build);
                (self.run.subject, self.run.channel) = (subject, plan.channel.clone());
                (self.plan, self.notes) = (Some(*plan), notes);
                (warnings, Leads::Forward)
            }
        };
        warnings.into_iter().for_each(|warning| self.warn(warning));
        Ok(Done { summary, leads })
    }

    fn bump(&mut self) -> Result<Done> {
        self.races += 1;
        let (plan @ Plan { branch, .. }, races) = (self.plan()?, self.races);
        if push::bump(self.session, self.project()?, plan)? {
            let summary =
                format!("{}, pushed to {branch} as {:.10}", plan.number, plan.bump.commit);
            return Ok(Done { summary, leads: Leads::Forward });
        }
        ensure!(
            races <= MAX_RACES,
            Transient(format!("{branch} moved before each of {races} pushes"))
        );
        self.session
            .stop
            .sleep(Duration::from_millis(50 * u64::from(races)).mul_f64(rand::random()))?;
        Ok(Done { summary: format!("{branch} has moved; planning again"), leads: Leads::Back })
    }

    pub fn job(&self, task: Task) -> Result<Job<'a>> {
        let (config, plan) = (self.session.config, self.plan()?);
        let in_run = self.run.id.map(|id| config.state.run(id).join("packages"));
        let out = in_run.or(self.out.clone()).context("the packages have no folder")?;
        let mut description = jobs::describe(config, self.project()?, plan, out)?;
        match task {
            Task::Reproduction => description.baseline = Some(plan.baseline.clone()),
            _ => description.gates.offers = Repository::new(config).listing(&plan.channel)?.offers,
        }
        Job::new(description, self.session.stop)
    }

    pub fn build(&mut self, task: Task) -> Result<String> {
        let (session, project, plan) = (self.session, self.project()?, self.plan()?.clone());
        if let Some(id) = self.run.id {
            fs::remove_tree(&session.config.state.run(id).join("packages"))?;
        }
        let job = self.job(task)?;
        let check_out = |folders: &Folders| jobs::check_out(session, project, &plan, folders);
        let built = job.build(&check_out, &mut |said| match said {
            Said::Line(line) => self.log.line(line),
            Said::Warning(warning) => {
                self.warn(warning);
                Ok(())
            }
        })?;
        let summary = built.summary.clone();
        self.built = Some((job, built));
        Ok(summary)
    }

    pub fn package(&mut self, task: Task) -> Result<String> {
        let (job, built) = self.built.take().context("nothing was built")?;
        let packaged = job.package(&built)?;
        match task {
            Task::Release => job.keep(&built)?,
            _ => fs::remove_tree(&job.folders.work)?,
        }
        packaged.warnings.into_iter().for_each(|warning| self.warn(warning));
        self.plan.as_mut().context("the run has no plan")?.baseline = packaged.baseline;
        self.run.packages = packaged.packages;
        Ok(Vec::from_iter(self.run.packages.iter().map(|package| package.name.as_str())).join(", "))
    }

    fn publish(&mut self, facts: &Facts) -> Result<String> {
        let (Run { project, channel, packages, .. }, version) = (&self.run, self.version()?);
        if self.has_intact_packages() {
            self.session.writer().publish(project, channel, version, packages)?;
        } else if facts.channel != Some(Standing::Offered) {
            let cure = match self.run.kind {
                Kind::Release => "the next release takes a new number",
                _ => "`debwright repo verify` checks the repository",
            };
            bail!(Final(format!(
                "the verified packages of {version} are missing or changed; {cure}"
            )));
        }
        if self.run.kind == Kind::Promote {
            fault::point("promote-published");
        }
        Ok(format!("in the channel {channel}"))
    }

    /// The pause comes first, so that no schedule releases the same fault again.
    fn withdraw(&mut self, facts: &Facts) -> Result<String> {
        let (Run { project, channel, .. }, version) = (&self.run, self.version()?);
        if facts.reached.is_none() && self.session.config.projects.contains_key(project) {
            let why = format!("paused by the rollback of {version} from {channel}");
            self.journal.set_paused(project, Some(&why))?;
        }
        fault::point("rollback-paused");
        self.session.writer().withdraw(project, channel, version)?;
        fault::point("rollback-withdrawn");
        Ok(format!("out of the channel {channel}"))
    }

    fn sync(&mut self) -> Result<String> {
        let has_run = self.session.writer().sync(&mut |line| drop(self.log.line(line)))?;
        Ok(if has_run { "after_publish succeeded" } else { "there is no after_publish any longer" }
            .to_owned())
    }
}
