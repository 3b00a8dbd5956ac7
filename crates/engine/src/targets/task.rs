//! The build, package and verify steps of one target.
//!
//! Each step runs in its own thread, so this module has no access to the journal or the run.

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
use crate::driver::facts::RunMode;
use crate::log::Log;
use crate::planning::plan::Plan;
use crate::session::Session;
use crate::stacks::dependencies;

/// The inputs that all target tasks of a run share.
pub struct TaskContext<'a> {
    pub session: Session<'a>,
    pub project: &'a Project,
    pub mode: RunMode,
    /// The release's plan. A promotion has no plan.
    pub plan: Option<Plan>,
    pub channel: Channel,
    pub version: Version,
    /// The output directory. Each target writes its packages to its own part of it.
    pub out: Option<PathBuf>,
    pub accept: Accept,
    /// For a promotion, the breaks that were accepted in releases since the channel's release.
    pub accepted_earlier: BTreeSet<String>,
    pub staging: Staging,
    /// The plan's sources.
    pub sources: Option<Sources<'a>>,
}

impl TaskContext<'_> {
    /// Whether the target's steps count towards `parallel_builds`.
    pub(crate) fn is_local(&self, target: &TargetName) -> bool {
        self.plan.is_none() || self.project.executor_of(target).is_none()
    }
}

/// Performs the steps of one target.
pub struct TargetTask<'a> {
    pub name: TargetName,
    pub log: Log<'a>,
    /// The warnings that have not been added to the run yet.
    pub warnings: Vec<String>,
    state: TaskState<'a>,
}

/// The state that a target task keeps from one step to the next.
struct TaskState<'a> {
    target: TargetName,
    runner: Option<LazyRunner<'a>>,
    /// The result of the build, until the package step uses it.
    built: Option<(JobSpec, Built)>,
}

/// The output of one step of a target.
pub enum StepOutput {
    Built { summary: String, build_packages: BTreeMap<String, String>, cache: Option<CacheUse> },
    Packaged(Packaged),
    Verdict(Verdict),
}

impl<'a> TargetTask<'a> {
    pub fn new(name: &TargetName, log: Log<'a>) -> Self {
        let state = TaskState { target: name.clone(), runner: None, built: None };
        Self { name: name.clone(), log, warnings: Vec::new(), state }
    }

    /// Performs one step. `packages` are the target's packages, which only the verify step needs.
    pub fn perform(
        &mut self,
        step: Step,
        context: &TaskContext<'a>,
        packages: &[Artifact],
        on_placed: &dyn Fn(Placement),
    ) -> Result<StepOutput> {
        context.session.stop.check()?;
        let Self { log, warnings, state, .. } = self;
        let sink: EventSink = &mut |event| {
            match event {
                Event::Line(line) => log.line(line)?,
                Event::Note(text) => log.remark(text),
                Event::Warning(warning) => warnings.push(warning),
                Event::Placed(placement) => {
                    log.remark(&placement.to_string());
                    on_placed(placement);
                }
            }
            Ok(())
        };
        let mut output = state.perform(step, context, packages, sink);
        // A lost job is restarted at once. The other targets may need hours, so waiting for a retry
        // of the whole run would take too long.
        if let Err(error) = &output
            && error.is::<Lost>()
        {
            // The error is also logged here, because the run receives warnings only when the step
            // has ended.
            sink(Event::Note(&describe(error)))?;
            sink(Event::Warning(format!("started again because {}", describe(error))))?;
            output = state.restart(step, context, packages, sink);
        }
        if output.is_err() || (step == Step::Package && context.mode == RunMode::Reproduction) {
            state.runner = None;
        }
        output
    }
}

impl<'a> TaskState<'a> {
    fn perform(
        &mut self,
        step: Step,
        context: &TaskContext<'a>,
        packages: &[Artifact],
        sink: EventSink,
    ) -> Result<StepOutput> {
        match step {
            Step::Build => self.build(context, sink),
            Step::Package => self.package(context, sink),
            _ => self.verify(context, packages, sink),
        }
    }

    /// Repeats a step in a new job. The package step needs a new build first, because the old job's
    /// files are lost.
    fn restart(
        &mut self,
        step: Step,
        context: &TaskContext<'a>,
        packages: &[Artifact],
        sink: EventSink,
    ) -> Result<StepOutput> {
        self.runner = None;
        if step == Step::Package {
            self.build(context, sink)?;
        }
        self.perform(step, context, packages, sink)
    }

    /// Returns the publications that precede this release. A reproduction has none, because it
    /// depends only on its plan.
    fn publications(&self, context: &TaskContext) -> Result<Vec<Publication>> {
        let TaskContext { session, project, channel, version, plan, .. } = context;
        let previous = plan.as_ref().and_then(|plan| plan.previous_version.as_ref());
        match context.mode {
            RunMode::Reproduction => Ok(Vec::new()),
            _ => jobs::publications(
                session.config,
                project,
                &self.target,
                channel,
                version,
                previous,
            ),
        }
    }

    fn runner(&mut self, context: &TaskContext<'a>) -> Result<&mut LazyRunner<'a>> {
        let TaskContext { session, project, .. } = *context;
        let runner = match (self.runner.take(), &context.plan) {
            (Some(runner), _) => runner,
            (None, Some(plan)) => {
                let environment_spec =
                    EnvironmentSpec::planned(session.config, project, plan, &self.target)?;
                LazyRunner::new(session, project, environment_spec, JobPurpose::Run)
            }
            // A promotion only compares packages, which needs neither a root nor an executor.
            (None, None) => LazyRunner::with(
                session,
                EnvironmentSpec::without_root(&project.name, &self.target),
                JobPurpose::Run,
                None,
            ),
        };
        Ok(self.runner.insert(runner))
    }

    fn build(&mut self, context: &TaskContext<'a>, sink: EventSink) -> Result<StepOutput> {
        let TaskContext { session, project, mode, .. } = *context;
        let plan = context.plan.as_ref().context("the run has no plan")?;
        let out = self
            .target
            .subdirectory_of(context.out.as_ref().context("the packages have no directory")?);
        if mode == RunMode::Release {
            fs::remove_tree(&out)?;
        }

        let runner = self.runner(context)?;
        let environment = runner.open(sink)?;
        let build_packages = environment.build_packages();
        let mut spec = jobs::describe(session.config, project, plan, &environment.sandbox, out)?;
        if mode == RunMode::Reproduction {
            spec.baseline = Some(plan.target(&environment.sandbox.target)?.baseline.clone());
            spec.compiles_everything = true;
        }
        for (name, version) in &build_packages {
            sink(Event::Note(&format!("with {name} {version}")))?;
        }
        spec.reuses_staging = context.staging == Staging::Reuse;
        spec.keeps_staging = mode == RunMode::Release;

        let built = runner.build(spec.clone(), context.sources.as_ref(), sink)?;
        let summary = built.summary.clone();
        let cache = built.cache;
        self.built = Some((spec, built));
        Ok(StepOutput::Built { summary, build_packages, cache })
    }

    fn package(&mut self, context: &TaskContext<'a>, sink: EventSink) -> Result<StepOutput> {
        let (spec, built) = self.built.take().context("nothing was built")?;
        let publications = self.publications(context)?;
        let mut packaged = self.runner(context)?.package(&publications, sink)?;
        Manifest::new(
            &spec,
            packaged.baseline.version.clone(),
            built.toolchain,
            &packaged.packages,
        )
        .write(&spec.output_directory)?;
        for warning in packaged.warnings.drain(..) {
            sink(Event::Warning(warning))?;
        }
        Ok(StepOutput::Packaged(packaged))
    }

    fn verify(
        &mut self,
        context: &TaskContext<'a>,
        packages: &[Artifact],
        sink: EventSink,
    ) -> Result<StepOutput> {
        let TaskContext { session, project, .. } = *context;
        let mut spec = jobs::verify_spec(session.config, project, self.runner(context)?.sandbox());
        let publications = self.publications(context)?;
        if let Some(plan) = &context.plan {
            spec.dependencies = dependencies::frozen(&plan.target(&self.target)?.needs)?;
            // The upgrade test starts from the last release, which may need an older SONAME.
            let last = publications.iter().rfind(|publication| publication.project == project.name);
            let last = last.map_or(&[][..], |publication| &publication.release.packages);
            let current = dependencies::of_target(
                session.config,
                &project.name,
                &self.target,
                &context.channel,
                last,
            )?;
            let mut additional = dependencies::packages(&current);
            additional.retain(|package| {
                spec.dependencies.iter().all(|planned| planned.name != package.name)
            });
            spec.dependencies.extend(additional);
        }

        spec.accept = context.accept.clone();
        spec.accepted_earlier = context.accepted_earlier.clone();
        let _scratch_lock;
        let wanted = match context.mode {
            // The packages have already passed all gates. Only the ABI gates run again, because
            // this channel's clients may have much older packages.
            RunMode::Promotion => {
                spec.settings.baseline.clear();
                spec.has_build_environment = false;
                (_scratch_lock, spec.scratch) =
                    jobs::retest_scratch(session, &project.name, &self.target)?;
                gates::names(Gate::is_abi)
            }
            _ => gates::names(|_| true),
        };
        let verdict = self.runner(context)?.verify(spec, &wanted, packages, &publications, sink);
        // The runner is dropped because the next build may have a different plan.
        self.runner = None;
        Ok(StepOutput::Verdict(verdict?))
    }
}
