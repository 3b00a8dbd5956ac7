//! The runner that passes each stage of a job to `debwright job` on an executor.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use debwright_base::stop::Stop;
use debwright_base::text;
use debwright_base::users::caller;
use debwright_model::{Architecture, Artifact, Check, Placement};

use super::launch::{JobProcess, LaunchSpec, slurm_user_requirement};
use super::messages::{
    Envelope, FromJob, Greeting, JobRequest, JobResponse, Setup, UNEXPECTED_RESPONSE,
};
use super::provider::InputProvider;
use super::validation::{self, ExpectedPackages};
use super::wire;
use crate::gates::Verdict;
use crate::{Built, Event, EventSink, Inputs, JobSpec, Packaged, Runner, VerifySpec};

/// The limit for one request. Warnings need a limit because, unlike log lines, they are kept in
/// memory.
const MAX_WARNINGS: usize = 100;
const MAX_LINE: usize = 64 << 10;

/// Runs a job on an executor. Dropping it ends the job.
pub struct RemoteRunner {
    process: JobProcess,
    /// The executor's architecture.
    pub architecture: &'static Architecture,
    /// The name of the job's user on the executor.
    user: Option<String>,
    provider: InputProvider,
    /// What the packages must be. The build sets this, and the packaging stage uses it.
    expected: Option<ExpectedPackages>,
    longest_step: Duration,
    /// The directory that keeps the listings of roots.
    listings: PathBuf,
    stop: Stop,
}

impl RemoteRunner {
    /// Starts a job, and returns once it is ready for requests.
    pub fn open(spec: &LaunchSpec, stop: &Stop, events: EventSink) -> Result<Self> {
        let mut on_queue = |placement: &Placement| events(Event::Placed(placement.clone()));
        let mut process = JobProcess::start(spec, stop, &mut on_queue)?;
        let Greeting { architecture, node, slurm_job_id, user } =
            wire::receive(&mut process.stream)
                .with_context(|| format!("on {}", spec.name))
                .map_err(|error| process.explain(error, stop))?;
        process.placement.node = Some(text::line(&node, 100));
        process.placement.job = slurm_job_id.map(|id| text::line(&id, 100));
        events(Event::Placed(process.placement.clone()))?;

        let architecture = Architecture::named(&text::line(&architecture, 100))
            .map_err(|reason| anyhow!(reason))?;
        let mut runner = Self {
            process,
            architecture,
            user,
            provider: InputProvider::default(),
            expected: None,
            longest_step: spec.step_timeout,
            listings: spec.listings.clone(),
            stop: stop.clone(),
        };

        let setup = Setup {
            directory: PathBuf::from(spec.executor.dir.trim()),
            kept_as: spec.is_kept.then(|| spec.job_name.clone()),
        };
        runner.exchange(|runner| {
            wire::send(runner.process.stream.get_mut(), &setup)?;
            match wire::receive(&mut runner.process.stream)? {
                FromJob::Ready => Ok(Ok(())),
                FromJob::Failed(diagnostic) => Err(validation::sanitize_error(diagnostic)),
                _ => bail!(UNEXPECTED_RESPONSE),
            }
        })?;
        Ok(runner)
    }

    /// Describes where the job runs, such as "on n2 (cluster, job 17)".
    pub fn location(&self) -> String {
        self.process.placement.location()
    }

    /// Describes the problem if the node does not know the daemon's user. Slurm runs the job with
    /// that user's numeric id, whichever user has the id on the node.
    pub fn user_problem(&self) -> Option<String> {
        let node = self.process.placement.node.as_ref()?;
        let mismatch = match &self.user {
            Some(user) if *user == caller() => return None,
            Some(user) => format!("has given that id to {}", text::line(user, 100)),
            None => "does not have that user".to_owned(),
        };
        Some(format!("{}, but {node} {mismatch}", slurm_user_requirement()))
    }

    /// Runs one exchange of messages with the job.
    ///
    /// The inner error is a failure of the job's work, and is worded as for a local job. The outer
    /// error is a failure of the exchange, and gets the job's location as context.
    fn exchange<T>(&mut self, exchange: impl FnOnce(&mut Self) -> Result<Result<T>>) -> Result<T> {
        self.process.is_idle = false;
        self.process.stream.get_mut().limit_exchange(self.longest_step);
        let result = exchange(self).with_context(|| self.location());
        self.process.is_idle = result.is_ok();
        result.map_err(|error| self.process.explain(error, &self.stop))?
    }

    /// Sends a request, and serves the job until it responds.
    fn request(
        &mut self,
        mut request: JobRequest,
        inputs: &dyn Inputs,
        events: EventSink,
    ) -> Result<JobResponse> {
        if let Some(spec) = request.job_spec() {
            self.expected = Some(ExpectedPackages::of(spec));
        }
        self.provider.expect(&request);
        let envelope = self.make_envelope(request)?;
        self.exchange(|runner| {
            let stream = &mut runner.process.stream;
            wire::send(stream.get_mut(), &envelope)?;
            let mut warnings = 0;
            loop {
                match wire::receive(stream)? {
                    FromJob::Line(text) => {
                        for line in text.split('\n') {
                            events(Event::Line(&line[..line.floor_char_boundary(MAX_LINE)]))?;
                        }
                    }
                    FromJob::Warning(text) if warnings < MAX_WARNINGS => {
                        warnings += 1;
                        events(Event::Warning(validation::sanitize(&text)))?;
                    }
                    FromJob::Warning(_) => {}
                    FromJob::Ask(input) => {
                        runner.provider.answer(input, inputs, stream.get_mut(), events)?;
                    }
                    FromJob::Done(response) => {
                        let request = &envelope.request;
                        let expected = runner.expected.as_ref();
                        return validation::accept_response(response, request, expected, stream)
                            .map(Ok);
                    }
                    FromJob::Failed(diagnostic) => {
                        return Ok(Err(validation::sanitize_error(diagnostic)));
                    }
                    FromJob::Ready => bail!(UNEXPECTED_RESPONSE),
                }
            }
        })
    }

    /// Offers the packages and roots that a request refers to, and adds their blobs to it.
    fn make_envelope(&mut self, mut request: JobRequest) -> Result<Envelope> {
        let mut packages = Vec::new();
        for (path, blob) in request.package_paths() {
            packages.push(self.provider.offer_file(path, blob)?);
        }

        let mut build_root = None;
        let mut base_root = None;
        if let Some(spec) = request.verify_spec()
            && !spec.sandbox.environment.is_host()
        {
            let environment = &spec.sandbox.environment;
            let mut offer =
                |directory: &Path| self.provider.offer_root(directory, &self.listings, &self.stop);
            build_root = Some(offer(environment.build_root())?);
            if let Some(roots) = environment.managed_roots()
                && let Some(base) = &roots.base
            {
                base_root = Some(offer(base)?);
            }
        }
        Ok(Envelope { request, packages, build_root, base_root })
    }
}

impl Runner for RemoteRunner {
    fn build(&mut self, spec: JobSpec, inputs: &dyn Inputs, events: EventSink) -> Result<Built> {
        match self.request(JobRequest::Build(spec.into()), inputs, events)? {
            JobResponse::Built(built) => Ok(built),
            _ => bail!(UNEXPECTED_RESPONSE),
        }
    }

    fn package(&mut self, inputs: &dyn Inputs, events: EventSink) -> Result<Packaged> {
        match self.request(JobRequest::Package, inputs, events)? {
            JobResponse::Packaged(packaged) => Ok(packaged),
            _ => bail!(UNEXPECTED_RESPONSE),
        }
    }

    fn verify(
        &mut self,
        spec: VerifySpec,
        gates: &[String],
        packages: &[Artifact],
        inputs: &dyn Inputs,
        events: EventSink,
    ) -> Result<Verdict> {
        let request = JobRequest::Verify {
            spec: spec.into(),
            gates: gates.into(),
            packages: packages.into(),
        };
        match self.request(request, inputs, events)? {
            JobResponse::Verdict(verdict) => Ok(verdict),
            _ => bail!(UNEXPECTED_RESPONSE),
        }
    }

    fn try_build(&mut self, spec: JobSpec, inputs: &dyn Inputs) -> Result<Vec<Check>> {
        match self.request(JobRequest::TryBuild(spec.into()), inputs, &mut |_| Ok(()))? {
            JobResponse::Checks(checks) => Ok(checks),
            _ => bail!(UNEXPECTED_RESPONSE),
        }
    }

    fn probe_gates(&mut self, spec: VerifySpec, inputs: &dyn Inputs) -> Result<Vec<Check>> {
        match self.request(JobRequest::ProbeGates(spec.into()), inputs, &mut |_| Ok(()))? {
            JobResponse::Checks(checks) => Ok(checks),
            _ => bail!(UNEXPECTED_RESPONSE),
        }
    }
}
