//! Starts the [`Runner`] of a target when it is first needed. The runner is either on this machine,
//! or a single job on an executor that lasts from the build to the gates.

use std::time::Duration;

use anyhow::{Context, Result};
use debwright_base::lock::Lock;
use debwright_base::users::host_name;
use debwright_deb::roots::LocalArchive;
use debwright_job::gates::{self, SMOKE, Verdict};
use debwright_job::remote::{LaunchSpec, RemoteRunner};
use debwright_job::{
    Built, Event, EventSink, Inputs, JobSpec, LocalRunner, Packaged, Runner, VerifySpec,
};
use debwright_model::config::Project;
use debwright_model::config::verify::Verify;
use debwright_model::{Architecture, Artifact, Check, CheckStatus, ExecutorName, Placement};
use debwright_repository::Publication;
use debwright_sandbox::Settings;
use sha2::{Digest, Sha256};

use super::descriptions::DescriptionStore;
use super::environment::{EnvironmentSpec, PreparedEnvironment};
use super::inputs::LocalInputs;
use super::sources::Sources;
use crate::session::Session;
use crate::slots;

/// How long a job may wait in Slurm's queue. By then the next nightly run is due.
const MAX_QUEUE_TIME: Duration = Duration::from_secs(24 * 3600);
/// How long a job may wait in the queue while a user waits for `debwright check`.
const MAX_QUEUE_TIME_FOR_CHECK: Duration = Duration::from_secs(30);
/// How long a job may stay silent. A job sends a heartbeat every few seconds, but a node that is
/// swapping may miss many of them.
const MAX_SILENCE: Duration = Duration::from_secs(120);

/// How long a step may take in addition to its builds, for transfers and for tests that have their
/// own timeouts.
const STEP_ALLOWANCE: Duration = Duration::from_hours(6);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum JobPurpose {
    /// The job is part of a run, which holds the project's lock.
    Run,
    /// The job tests a published release again.
    Retest,
    /// The job is part of `debwright check`.
    Check,
}

/// A target's runner, which is started on first use.
pub(crate) struct LazyRunner<'a> {
    session: Session<'a>,
    environment_spec: EnvironmentSpec,
    purpose: JobPurpose,
    executor: Option<ExecutorName>,
    active: Option<ActiveRunner<'a>>,
}

/// A runner that has been started, and the resources that it uses.
struct ActiveRunner<'a> {
    runner: Box<dyn Runner + 'a>,
    environment: PreparedEnvironment,
    /// One of the executor's `jobs` slots. This is the last field, so that the job has ended by the
    /// time that the slot is released.
    _slot: Option<Lock>,
}

impl<'a> LazyRunner<'a> {
    /// Creates a runner on the executor that the current config assigns to the target.
    pub(crate) fn new(
        session: Session<'a>,
        project: &Project,
        environment_spec: EnvironmentSpec,
        purpose: JobPurpose,
    ) -> Self {
        let executor = project.executor_of(&environment_spec.target);
        Self::with(session, environment_spec, purpose, executor)
    }

    /// Creates a runner on the given executor, or on this machine if there is none.
    pub(crate) fn with(
        session: Session<'a>,
        environment_spec: EnvironmentSpec,
        purpose: JobPurpose,
        executor: Option<&ExecutorName>,
    ) -> Self {
        Self { session, environment_spec, purpose, executor: executor.cloned(), active: None }
    }

    /// Returns the sandbox settings without the managed roots, which depend on the machine that
    /// runs the job.
    pub(crate) fn sandbox(&self) -> Settings {
        self.environment_spec.sandbox(self.session.config)
    }

    /// Starts the runner if necessary, and returns the environment in which its requests run.
    pub(crate) fn open(&mut self, sink: EventSink) -> Result<&PreparedEnvironment> {
        let active = match (self.active.take(), &self.executor) {
            (Some(active), _) => active,
            (None, None) => ActiveRunner {
                runner: Box::new(LocalRunner::new(self.session.stop)),
                environment: self.environment_spec.prepare(self.session, Architecture::host())?,
                _slot: None,
            },
            (None, Some(name)) => self.start_job(name, sink)?,
        };
        Ok(&self.active.insert(active).environment)
    }

    /// Ends the job, and releases its slot.
    pub(crate) fn close(&mut self) {
        self.active = None;
    }

    /// Starts a job on the executor, and returns its runner without keeping a slot. Returns `None`
    /// if there is no executor.
    pub(crate) fn connect(&self, sink: EventSink) -> Result<Option<RemoteRunner>> {
        let Some(name) = &self.executor else { return Ok(None) };
        let (runner, _slot) = self.start_remote(name, sink)?;
        Ok(Some(runner))
    }

    fn start_job(&self, name: &ExecutorName, sink: EventSink) -> Result<ActiveRunner<'a>> {
        let (runner, slot) = self.start_remote(name, sink)?;
        let environment = self
            .environment_spec
            .prepare(self.session, runner.architecture)
            .with_context(|| runner.location())?;
        Ok(ActiveRunner { runner: Box::new(runner), environment, _slot: slot })
    }

    fn start_remote(
        &self,
        name: &ExecutorName,
        sink: EventSink,
    ) -> Result<(RemoteRunner, Option<Lock>)> {
        let Self { session, purpose, .. } = *self;
        let executor = session.config.executors.get(name).context("there is no such executor")?;
        sink(Event::Placed(Placement { executor: name.clone(), node: None, job: None }))?;
        let slot = if purpose == JobPurpose::Check {
            None
        } else {
            Some(slots::acquire_executor_slot(session, name, executor.jobs())?)
        };

        let timeout = self.environment_spec.build.timeout.0;

        let launch = LaunchSpec {
            name,
            executor,
            job_name: self.job_name(),
            is_kept: self.keeps_files(),
            start_timeout: match purpose {
                JobPurpose::Check => MAX_QUEUE_TIME_FOR_CHECK,
                _ if executor.slurm.is_some() => MAX_QUEUE_TIME,
                _ => timeout,
            },
            silence_timeout: MAX_SILENCE.min(timeout.saturating_add(Duration::from_secs(5))),
            step_timeout: timeout.saturating_mul(2).saturating_add(STEP_ALLOWANCE),
            listings: session.config.state.listings(),
        };
        Ok((RemoteRunner::open(&launch, session.stop, sink)?, slot))
    }

    /// Whether the executor keeps the job's files for later jobs.
    fn keeps_files(&self) -> bool {
        self.purpose != JobPurpose::Check && !self.session.config.state.is_for_unreviewed_code()
    }

    /// Returns the job's name. It ends with a digest, because other daemons may use the same
    /// cluster for projects of the same name.
    fn job_name(&self) -> String {
        let EnvironmentSpec { project, target, .. } = &self.environment_spec;
        let state = self.session.config.state.path();
        let is_retest = self.purpose == JobPurpose::Retest;
        let nonce = (!self.keeps_files()).then(rand::random::<u64>);
        let digest =
            Sha256::digest(format!("{:?}", (host_name(), state, project, is_retest, nonce)));
        let target =
            if target.is_named() { format!("-{target}").replace('/', "-") } else { String::new() };
        format!("debwright-{project}{target}-{:.8}", hex::encode(digest))
    }

    /// Builds the target.
    pub(crate) fn build(
        &mut self,
        mut spec: JobSpec,
        sources: Option<&Sources>,
        sink: EventSink,
    ) -> Result<Built> {
        spec.verify.sandbox = self.open(sink)?.sandbox.clone();
        self.call(&[], sources, |runner, inputs| runner.build(spec, inputs, sink))
    }

    /// Packages what was built. `publications` are all releases in the channel that the packages
    /// are to enter.
    pub(crate) fn package(
        &mut self,
        publications: &[Publication],
        sink: EventSink,
    ) -> Result<Packaged> {
        self.open(sink)?;
        self.call(publications, None, |runner, inputs| runner.package(inputs, sink))
    }

    /// Checks the build's configuration without compiling the project.
    pub(crate) fn try_build(&mut self, mut spec: JobSpec, sources: &Sources) -> Result<Vec<Check>> {
        spec.verify.sandbox = self.open(&mut |_| Ok(()))?.sandbox.clone();
        self.call(&[], Some(sources), |runner, inputs| runner.try_build(spec, inputs))
    }

    /// Calls the runner with this machine's input provider. The runner must have been started.
    fn call<T>(
        &mut self,
        publications: &[Publication],
        sources: Option<&Sources>,
        stage: impl FnOnce(&mut dyn Runner, &dyn Inputs) -> Result<T>,
    ) -> Result<T> {
        let ActiveRunner { runner, environment, .. } =
            self.active.as_mut().context("the runner has not started")?;
        let project = &self.environment_spec.project;
        let cache = self.session.config.state.mirrors(project).join("distribution");
        let cache = self.environment_spec.target.subdirectory_of(&cache);
        let archive = LocalArchive::of(&environment.sandbox, Some(&cache), self.session.stop);
        let descriptions = DescriptionStore::new(self.session.config, project);
        stage(&mut **runner, &LocalInputs { project, publications, sources, archive, descriptions })
    }

    /// Returns a runner for the smoke tests, if they have to run on a different executor.
    fn for_smoke_tests(&self, settings: &Verify) -> Option<Self> {
        let other = settings.executor.as_ref()?;
        if settings.run.is_empty() || self.executor.as_ref() == Some(other) {
            return None;
        }
        Some(Self::with(self.session, self.environment_spec.clone(), self.purpose, Some(other)))
    }

    /// Runs the `wanted` gates, and ends the job. The packages are sent to `verify.executor` for
    /// the smoke tests only if they pass all other gates.
    pub(crate) fn verify(
        &mut self,
        spec: VerifySpec,
        wanted: &[String],
        packages: &[Artifact],
        publications: &[Publication],
        sink: EventSink,
    ) -> Result<Verdict> {
        let mut run = |lazy: &mut Self, wanted: &[String], publications| {
            let sandbox = lazy.open(sink).map(|environment| environment.sandbox.clone());
            let verdict = sandbox.and_then(|sandbox| {
                let spec = VerifySpec { sandbox, ..spec.clone() };
                lazy.call(publications, None, |runner, inputs| {
                    runner.verify(spec, wanted, packages, inputs, sink)
                })
            });
            lazy.close();
            verdict
        };
        let includes_smoke = wanted.iter().any(|gate| gate == SMOKE);
        let smoke_runner = if includes_smoke { self.for_smoke_tests(&spec.settings) } else { None };
        let Some(mut smoke_runner) = smoke_runner else { return run(self, wanted, publications) };

        let rest: Vec<_> = wanted.iter().filter(|gate| *gate != SMOKE).cloned().collect();
        let mut verdict = run(self, &rest, publications)?;
        if verdict.checks.iter().any(|check| check.status == CheckStatus::Failed) {
            verdict.checks.push(Check::new(
                SMOKE,
                CheckStatus::Skipped,
                "another check has failed",
            ));
        } else {
            verdict.checks.extend(run(&mut smoke_runner, &[SMOKE.to_owned()], &[])?.checks);
        }
        gates::sort(&mut verdict.checks);
        Ok(verdict)
    }

    fn probe_gates(&mut self, spec: &VerifySpec) -> Result<Vec<Check>> {
        let spec =
            VerifySpec { sandbox: self.open(&mut |_| Ok(()))?.sandbox.clone(), ..spec.clone() };
        self.call(&[], None, |runner, inputs| runner.probe_gates(spec, inputs))
    }

    /// Checks which gates can run, each on the machine that would run it.
    pub(crate) fn probe(&mut self, spec: VerifySpec) -> Result<Vec<Check>> {
        let mut checks = self.probe_gates(&spec)?;
        self.close();
        if let Some(mut smoke_runner) = self.for_smoke_tests(&spec.settings) {
            let is_smoke = |check: &Check| check.name == SMOKE;
            checks.retain(|check| !is_smoke(check));
            let remote_checks = smoke_runner.probe_gates(&spec)?.into_iter();
            checks.extend(
                remote_checks
                    .filter(|check| is_smoke(check) || check.status == CheckStatus::Failed),
            );
        }
        Ok(checks)
    }
}
