//! One target's way through build, package and verify. Each step runs on a thread of its own, so
//! nothing here knows the journal or the run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use debwright_base::error::describe;
use debwright_base::fs;
use debwright_job::gates::{self, Accept, Gate, Verdict};
use debwright_job::remote::Lost;
use debwright_job::{Built, Event, EventSink, JobSpec, Manifest, Packaged};
use debwright_model::config::Project;
use debwright_model::version::Version;
use debwright_model::{Artifact, CacheUse, Channel, Placement, Step, TargetName};
use debwright_repository::Publication;

use super::environment::EnvironmentSpec;
use super::jobs;
use super::runner::{JobPurpose, LazyRunner};
use super::scheduler::Staging;
use super::sources::Sources;
use crate::driver::state::Task;
use crate::log::Log;
use crate::planning::plan::Plan;
use crate::session::Session;
use crate::stacks::dependencies;

/// What all lanes are told.
pub struct TaskContext<'a> {
    pub session: Session<'a>,
    pub project: &'a Project,
    pub task: Task,
    /// A promotion has none.
    pub plan: Option<Plan>,
    pub channel: Channel,
    pub version: Version,
    /// Each target gets its share of it for the packages.
    pub out: Option<PathBuf>,
    pub accept: Accept,
    pub accepted_earlier: BTreeSet<String>,
    pub staging: Staging,
    /// Those of the plan.
    pub sources: Option<Sources<'a>>,
}

impl TaskContext<'_> {
    /// Whether the target's steps count towards `parallel_builds`.
    pub fn is_local(&self, target: &TargetName) -> bool {
        self.plan.is_none() || self.project.executor_of(target).is_none()
    }
}

pub struct TargetTask<'a> {
    pub name: TargetName,
    pub log: Log<'a>,
    /// Those that the run has yet to take over.
    pub warnings: Vec<String>,
    job: Job<'a>,
}

/// What a lane keeps from one step to the next.
struct Job<'a> {
    target: TargetName,
    station: Option<LazyRunner<'a>>,
    /// From the build to the packaging.
    built: Option<(JobSpec, Built)>,
}

pub enum Made {
    Built { summary: String, build_packages: BTreeMap<String, String>, cache: Option<CacheUse> },
    Packaged(Packaged),
    Verdict(Verdict),
}

impl<'a> TargetTask<'a> {
    pub fn new(name: &TargetName, log: Log<'a>) -> Self {
        let job = Job { target: name.clone(), station: None, built: None };
        Self { name: name.clone(), log, warnings: Vec::new(), job }
    }

    /// `packages` are the target's, once it has any.
    pub fn take(
        &mut self,
        step: Step,
        orders: &TaskContext<'a>,
        packages: &[Artifact],
        on_placed: &dyn Fn(Placement),
    ) -> Result<Made> {
        orders.session.stop.check()?;
        let Self { log, warnings, job, .. } = self;
        let hear: EventSink = &mut |said| {
            match said {
                Event::Line(line) => log.line(line)?,
                Event::Remark(text) => log.remark(text),
                Event::Warning(warning) => warnings.push(warning),
                Event::Placed(placement) => {
                    log.remark(&placement.to_string());
                    on_placed(placement);
                }
            }
            Ok(())
        };
        let mut made = job.take(step, orders, packages, hear);
        // The other targets may have hours to go, so this one does not wait for the run's retry.
        if let Err(error) = &made
            && error.is::<Lost>()
        {
            // The run takes warnings over only when the step has ended.
            hear(Event::Remark(&describe(error)))?;
            hear(Event::Warning(format!("started again, since {}", describe(error))))?;
            job.station = None;
            let rebuilt = (step == Step::Package).then(|| job.build(orders, hear)).transpose();
            made = rebuilt.and_then(|_| job.take(step, orders, packages, hear));
        }
        if made.is_err() || (step == Step::Package && orders.task == Task::Reproduction) {
            job.station = None;
        }
        made
    }
}

impl<'a> Job<'a> {
    fn take(
        &mut self,
        step: Step,
        orders: &TaskContext<'a>,
        packages: &[Artifact],
        hear: EventSink,
    ) -> Result<Made> {
        match step {
            Step::Build => self.build(orders, hear),
            Step::Package => self.package(orders, hear),
            _ => self.verify(orders, packages, hear),
        }
    }

    /// A reproduction goes by its plan alone.
    fn publications(&self, orders: &TaskContext) -> Result<Vec<Publication>> {
        let TaskContext { session, project, channel, version, .. } = orders;
        match orders.task {
            Task::Reproduction => Ok(Vec::new()),
            _ => jobs::publications(session.config, project, &self.target, channel, version),
        }
    }

    fn station(&mut self, orders: &TaskContext<'a>) -> Result<&mut LazyRunner<'a>> {
        let TaskContext { session, project, .. } = *orders;
        let station = match (self.station.take(), &orders.plan) {
            (Some(station), _) => station,
            (None, Some(plan)) => {
                let siting = EnvironmentSpec::planned(session.config, project, plan, &self.target)?;
                LazyRunner::new(session, project, siting, JobPurpose::Job)
            }
            // A promotion only compares, which takes no root and no other machine.
            (None, None) => LazyRunner::with(
                session,
                EnvironmentSpec::bare(&project.name, &self.target),
                JobPurpose::Job,
                None,
            ),
        };
        Ok(self.station.insert(station))
    }

    fn build(&mut self, orders: &TaskContext<'a>, hear: EventSink) -> Result<Made> {
        let TaskContext { session, project, task, .. } = *orders;
        let plan = orders.plan.as_ref().context("the run has no plan")?;
        let out =
            self.target.within(orders.out.as_ref().context("the packages have no directory")?);
        if task == Task::Release {
            fs::remove_tree(&out)?;
        }
        let station = self.station(orders)?;
        let site = station.open(hear)?;
        let build_packages = site.build_packages();
        let mut description = jobs::describe(session.config, project, plan, &site.sandbox, out)?;
        if task == Task::Reproduction {
            description.baseline = Some(plan.target(&site.sandbox.target)?.baseline.clone());
            description.compiles_everything = true;
        }
        for (name, version) in &build_packages {
            hear(Event::Remark(&format!("with {name} {version}")))?;
        }
        description.reuses_staging = orders.staging == Staging::Reuse;
        description.keeps_staging = task == Task::Release;
        let built = station.build(description.clone(), orders.sources.as_ref(), hear)?;
        let (summary, cache) = (built.summary.clone(), built.cache);
        self.built = Some((description, built));
        Ok(Made::Built { summary, build_packages, cache })
    }

    fn package(&mut self, orders: &TaskContext<'a>, hear: EventSink) -> Result<Made> {
        let (description, built) = self.built.take().context("nothing was built")?;
        let publications = self.publications(orders)?;
        let mut packaged = self.station(orders)?.package(&publications, hear)?;
        Manifest::new(
            &description,
            packaged.baseline.version.clone(),
            built.toolchain,
            &packaged.packages,
        )
        .write(&description.out)?;
        packaged.warnings.drain(..).try_for_each(|warning| hear(Event::Warning(warning)))?;
        Ok(Made::Packaged(packaged))
    }

    fn verify(
        &mut self,
        orders: &TaskContext<'a>,
        packages: &[Artifact],
        hear: EventSink,
    ) -> Result<Made> {
        let TaskContext { session, project, .. } = *orders;
        let mut gates = jobs::gates(session.config, project, self.station(orders)?.sandbox());
        let publications = self.publications(orders)?;
        if let Some(plan) = &orders.plan {
            gates.needs = dependencies::frozen(&plan.target(&self.target)?.needs)?;
            // The upgrade test starts from the last release, which may need an older SONAME.
            let last = publications.iter().rfind(|publication| publication.project == project.name);
            let last = last.map_or(&[][..], |publication| &publication.release.packages);
            let today = dependencies::of_target(
                session.config,
                &project.name,
                &self.target,
                &orders.channel,
                last,
            )?;
            let mut more = dependencies::packages(&today);
            more.retain(|package| gates.needs.iter().all(|it| it.name != package.name));
            gates.needs.extend(more);
        }
        (gates.accept, gates.accepted_earlier) =
            (orders.accept.clone(), orders.accepted_earlier.clone());
        let _scratch_lock;
        let wanted = match orders.task {
            // Its packages have passed the rest, but this channel's clients may have much older ones.
            Task::Promotion => {
                gates.settings.baseline.clear();
                (_scratch_lock, gates.scratch) =
                    jobs::spare_scratch(session, &project.name, &self.target)?;
                gates::names(Gate::is_abi)
            }
            _ => gates::names(|_| true),
        };
        let verdict = self.station(orders)?.verify(gates, &wanted, packages, &publications, hear);
        // The next build may have another plan.
        self.station = None;
        Ok(Made::Verdict(verdict?))
    }
}
