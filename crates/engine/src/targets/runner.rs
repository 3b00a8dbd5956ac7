//! Starts the [`Runner`] of one target when it is first needed: on this machine, or as one job on an
//! executor, which then lasts from the build to the gates.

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
use sha2::{Digest, Sha256};

use super::environment::{EnvironmentSpec, PreparedEnvironment};
use super::inputs::LocalInputs;
use super::sources::Sources;
use crate::session::Session;
use crate::slots;

/// How long a job may wait in Slurm's queue. By then the next nightly is due.
const IN_QUEUE: Duration = Duration::from_secs(24 * 3600);
/// Likewise, while a person waits for `check`.
const IN_QUEUE_FOR_CHECK: Duration = Duration::from_secs(30);
/// A job gives a sign of life every few seconds. A node that swaps may miss many.
const SILENCE: Duration = Duration::from_secs(120);

/// What a step may take beyond its builds: for transfers, and for tests with their own timeouts.
const BESIDE_THE_BUILD: Duration = Duration::from_hours(6);

#[derive(Clone, Copy, PartialEq)]
pub enum JobPurpose {
    /// With the project's lock.
    Job,
    /// A test of a published release.
    Proof,
    Check,
}

pub struct LazyRunner<'a> {
    session: Session<'a>,
    siting: EnvironmentSpec,
    errand: JobPurpose,
    executor: Option<ExecutorName>,
    seat: Option<Seat<'a>>,
}

struct Seat<'a> {
    runner: Box<dyn Runner + 'a>,
    site: PreparedEnvironment,
    /// One of the executor's `jobs`. It is the last field, so the job has ended when it is freed.
    _place: Option<Lock>,
}

impl<'a> LazyRunner<'a> {
    /// With the executor that today's config gives the target.
    pub fn new(
        session: Session<'a>,
        project: &Project,
        siting: EnvironmentSpec,
        errand: JobPurpose,
    ) -> Self {
        let executor = project.executor_of(&siting.target);
        Self::with(session, siting, errand, executor)
    }

    /// With no executor, it is on this machine.
    pub fn with(
        session: Session<'a>,
        siting: EnvironmentSpec,
        errand: JobPurpose,
        executor: Option<&ExecutorName>,
    ) -> Self {
        Self { session, siting, errand, executor: executor.cloned(), seat: None }
    }

    /// Without its roots, which depend on the machine that takes the job.
    pub fn sandbox(&self) -> debwright_sandbox::Settings {
        self.siting.sandbox(self.session.config)
    }

    /// Waits until orders can be taken, and returns the roots that they will get.
    pub fn open(&mut self, hear: EventSink) -> Result<&PreparedEnvironment> {
        let seat = match (self.seat.take(), &self.executor) {
            (Some(seat), _) => seat,
            (None, None) => Seat {
                runner: Box::new(LocalRunner::new(self.session.stop)),
                site: self.siting.site(self.session, Architecture::host())?,
                _place: None,
            },
            (None, Some(name)) => self.start_job(name, hear)?,
        };
        Ok(&self.seat.insert(seat).site)
    }

    /// Ends the job, and frees its place.
    pub fn close(&mut self) {
        self.seat = None;
    }

    /// Starts a job on the executor, and hands it over. `None` if this is on the daemon's machine.
    pub fn connect(&self, hear: EventSink) -> Result<Option<RemoteRunner>> {
        self.executor.as_ref().map(|name| Ok(self.start_remote(name, hear)?.0)).transpose()
    }

    fn start_job(&self, name: &ExecutorName, hear: EventSink) -> Result<Seat<'a>> {
        let (runner, place) = self.start_remote(name, hear)?;
        let site =
            self.siting.site(self.session, runner.architecture).with_context(|| runner.place())?;
        Ok(Seat { runner: Box::new(runner), site, _place: place })
    }

    fn start_remote(
        &self,
        name: &ExecutorName,
        hear: EventSink,
    ) -> Result<(RemoteRunner, Option<Lock>)> {
        let Self { session, errand, .. } = *self;
        let executor = session.config.executors.get(name).context("there is no such executor")?;
        hear(Event::Placed(Placement { executor: name.clone(), node: None, job: None }))?;
        let place = (errand != JobPurpose::Check)
            .then(|| slots::executor_place(session, name, executor.jobs()));
        let place = place.transpose()?;

        let timeout = self.siting.build.timeout.0;
        let is_kept = errand != JobPurpose::Check && !session.config.state.is_for_unreviewed_code();
        let ticket = LaunchSpec {
            name,
            executor,
            job_name: self.job_name(is_kept),
            is_kept,
            patience: match errand {
                JobPurpose::Check => IN_QUEUE_FOR_CHECK,
                _ if executor.slurm.is_some() => IN_QUEUE,
                _ => timeout,
            },
            silence: SILENCE.min(timeout.saturating_add(Duration::from_secs(5))),
            longest_step: timeout.saturating_mul(2).saturating_add(BESIDE_THE_BUILD),
            listings: session.config.state.listings(),
        };
        Ok((RemoteRunner::open(&ticket, session.stop, hear)?, place))
    }

    /// Other daemons may use the same cluster, for projects of the same name.
    fn job_name(&self, is_kept: bool) -> String {
        let EnvironmentSpec { project, target, .. } = &self.siting;
        let (state, is_proof) =
            (self.session.config.state.path(), self.errand == JobPurpose::Proof);
        let once = (!is_kept).then(rand::random::<u64>);
        let ours = Sha256::digest(format!("{:?}", (host_name(), state, project, is_proof, once)));
        let target =
            if target.is_named() { format!("-{target}").replace('/', "-") } else { String::new() };
        format!("debwright-{project}{target}-{:.8}", hex::encode(ours))
    }

    pub fn build(
        &mut self,
        mut spec: JobSpec,
        sources: Option<&Sources>,
        hear: EventSink,
    ) -> Result<Built> {
        spec.gates.sandbox = self.open(hear)?.sandbox.clone();
        self.call(&[], sources, |runner, inputs| runner.build(spec, inputs, hear))
    }

    /// `offers` are all releases in the channel that the packages are to enter.
    pub fn package(&mut self, publications: &[Publication], hear: EventSink) -> Result<Packaged> {
        self.open(hear)?;
        self.call(publications, None, |runner, inputs| runner.package(inputs, hear))
    }

    pub fn try_build(&mut self, mut spec: JobSpec, sources: &Sources) -> Result<Vec<Check>> {
        spec.gates.sandbox = self.open(&mut |_| Ok(()))?.sandbox.clone();
        self.call(&[], Some(sources), |runner, inputs| runner.try_build(spec, inputs))
    }

    /// Calls the runner, which must have been started, with this machine's inputs.
    fn call<T>(
        &mut self,
        publications: &[Publication],
        sources: Option<&Sources>,
        stage: impl FnOnce(&mut dyn Runner, &dyn Inputs) -> Result<T>,
    ) -> Result<T> {
        let Seat { runner, site, .. } = self.seat.as_mut().context("the runner has not started")?;
        let project = &self.siting.project;
        let cache = self.session.config.state.mirrors(project).join("distribution");
        let cache = self.siting.target.within(&cache);
        let archive = LocalArchive::of(&site.sandbox, Some(&cache), self.session.stop);
        stage(&mut **runner, &LocalInputs { project, publications, sources, archive })
    }

    /// Where the smoke tests run, if that is not here.
    fn for_smoke_tests(&self, settings: &Verify) -> Option<Self> {
        let has_any = !settings.run.is_empty();
        let other = settings
            .executor
            .as_ref()
            .filter(|it| has_any && self.executor.as_ref() != Some(it))?;
        Some(Self::with(self.session, self.siting.clone(), self.errand, Some(other)))
    }

    /// Runs the gates and ends the job. Only packages that pass the rest go on to `verify.executor`.
    pub fn verify(
        &mut self,
        gates: VerifySpec,
        wanted: &[String],
        packages: &[Artifact],
        publications: &[Publication],
        hear: EventSink,
    ) -> Result<Verdict> {
        let mut run = |station: &mut Self, wanted: &[String], publications| {
            let verdict = station.open(hear).map(|site| site.sandbox.clone()).and_then(|sandbox| {
                let spec = VerifySpec { sandbox, ..gates.clone() };
                station.call(publications, None, |runner, inputs| {
                    runner.verify(spec, wanted, packages, inputs, hear)
                })
            });
            station.close();
            verdict
        };
        let elsewhere = self
            .for_smoke_tests(&gates.settings)
            .filter(|_| wanted.iter().any(|gate| gate == SMOKE));
        let Some(mut elsewhere) = elsewhere else { return run(self, wanted, publications) };
        let rest: Vec<_> = wanted.iter().filter(|gate| *gate != SMOKE).cloned().collect();
        let mut verdict = run(self, &rest, publications)?;
        if verdict.checks.iter().any(|check| check.status == CheckStatus::Failed) {
            verdict.checks.push(Check::new(
                SMOKE,
                CheckStatus::Skipped,
                "another check has failed",
            ));
        } else {
            verdict.checks.extend(run(&mut elsewhere, &[SMOKE.to_owned()], &[])?.checks);
        }
        gates::sort(&mut verdict.checks);
        Ok(verdict)
    }

    fn probe_here(&mut self, spec: &VerifySpec) -> Result<Vec<Check>> {
        let spec =
            VerifySpec { sandbox: self.open(&mut |_| Ok(()))?.sandbox.clone(), ..spec.clone() };
        self.call(&[], None, |runner, inputs| runner.probe_gates(spec, inputs))
    }

    /// Which gates can run, each where it would.
    pub fn probe(&mut self, gates: VerifySpec) -> Result<Vec<Check>> {
        let mut checks = self.probe_here(&gates)?;
        self.close();
        if let Some(mut elsewhere) = self.for_smoke_tests(&gates.settings) {
            let is_smoke = |check: &Check| check.name == SMOKE;
            checks.retain(|check| !is_smoke(check));
            let there = elsewhere.probe_here(&gates)?.into_iter();
            checks.extend(there.filter(|it| is_smoke(it) || it.status == CheckStatus::Failed));
        }
        Ok(checks)
    }
}
