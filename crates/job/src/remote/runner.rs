//! The runner that passes each stage of a job to `debwright job` on an executor.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use debwright_base::stop::Stop;
use debwright_base::text;
use debwright_base::users::caller;
use debwright_model::{Architecture, Artifact, Check};

use super::launch::{Carrier, LaunchSpec, user_advice};
use super::messages::{
    Consignment, FromJob, Greeting, JobRequest, JobResponse, Setup, UNEXPECTED_RESPONSE,
    packages_in,
};
use super::provider::Offered;
use super::validation::{self, Expected};
use super::wire;
use crate::gates::Verdict;
use crate::{Built, Event, EventSink, Inputs, JobSpec, Packaged, Runner, VerifySpec};

/// Of one order. They are kept, and the log's lines are not.
const MAX_WARNINGS: usize = 100;
const MAX_LINE: usize = 64 << 10;

pub struct RemoteRunner {
    carrier: Carrier,
    pub architecture: &'static Architecture,
    /// What that machine calls the job's user.
    user: Option<String>,
    offered: Offered,
    /// From the build to the packaging.
    expected: Option<Expected>,
    longest_step: Duration,
    /// The directory that keeps the listings of roots.
    listings: PathBuf,
    stop: Stop,
}

impl RemoteRunner {
    /// Returns once the job runs.
    pub fn open(ticket: &LaunchSpec, stop: &Stop, hear: EventSink) -> Result<Self> {
        let mut carrier = Carrier::start(ticket, stop, &mut |it| hear(Event::Placed(it.clone())))?;
        let greeting =
            wire::receive(&mut carrier.stream).with_context(|| format!("on {}", ticket.name));
        let Greeting { architecture, node, job, user } =
            greeting.map_err(|error| carrier.explain(error, stop))?;
        carrier.placement.node = Some(text::line(&node, 100));
        carrier.placement.job = job.map(|job| text::line(&job, 100));
        hear(Event::Placed(carrier.placement.clone()))?;

        let architecture =
            Architecture::named(&text::line(&architecture, 100)).map_err(|why| anyhow!(why))?;
        let (offered, stop) = (Offered::default(), stop.clone());
        let longest_step = ticket.longest_step;
        let mut link = Self {
            carrier,
            architecture,
            user,
            offered,
            expected: None,
            longest_step,
            listings: ticket.listings.clone(),
            stop,
        };
        let dir = PathBuf::from(ticket.executor.dir.trim());
        link.talk(|link| {
            let kept_as = ticket.is_kept.then(|| ticket.job_name.clone());
            wire::send(link.carrier.stream.get_mut(), &Setup { dir, kept_as })?;
            match wire::receive(&mut link.carrier.stream)? {
                FromJob::Ready => Ok(Ok(())),
                FromJob::Failed(fault) => Err(validation::error(fault)),
                _ => bail!(UNEXPECTED_RESPONSE),
            }
        })?;
        Ok(link)
    }

    /// Such as "on n2 (cluster, job 17)".
    pub fn place(&self) -> String {
        self.carrier.placement.place()
    }

    /// Under Slurm, the job has our user's id, whatever that means on the node.
    pub fn user_problem(&self) -> Option<String> {
        let node = self.carrier.placement.node.as_ref()?;
        let what = match &self.user {
            Some(user) if *user == caller() => return None,
            Some(user) => format!("has given its id to {}", text::line(user, 100)),
            None => "lacks it".to_owned(),
        };
        Some(format!("{} {node} {what}.", user_advice()))
    }

    /// The inner error is the job's own, and reads as it would here. The outer one gets the place.
    fn talk<T>(&mut self, talk: impl FnOnce(&mut Self) -> Result<Result<T>>) -> Result<T> {
        self.carrier.is_idle = false;
        self.carrier.stream.get_mut().limit_talk(self.longest_step);
        let talked = talk(self).with_context(|| self.place());
        self.carrier.is_idle = talked.is_ok();
        talked.map_err(|error| self.carrier.explain(error, &self.stop))?
    }

    fn request(
        &mut self,
        mut order: JobRequest,
        inputs: &dyn Inputs,
        hear: EventSink,
    ) -> Result<JobResponse> {
        if let Some(description) = order.description() {
            self.expected = Some(Expected::of(description));
        }
        let consignment = self.consign(order)?;
        self.talk(|link| {
            let stream = &mut link.carrier.stream;
            wire::send(stream.get_mut(), &consignment)?;
            let mut warnings = 0;
            loop {
                match wire::receive(stream)? {
                    FromJob::Line(text) => {
                        text.split('\n').try_for_each(|line| {
                            hear(Event::Line(&line[..line.floor_char_boundary(MAX_LINE)]))
                        })?;
                    }
                    FromJob::Warning(text) if warnings < MAX_WARNINGS => {
                        warnings += 1;
                        hear(Event::Warning(validation::text(&text)))?;
                    }
                    FromJob::Warning(_) => {}
                    FromJob::Ask(question) => {
                        link.offered.answer(question, inputs, stream.get_mut(), hear)?;
                    }
                    FromJob::Done(answer) => {
                        let expected = link.expected.as_ref();
                        return validation::answer(answer, &consignment.order, expected, stream)
                            .map(Ok);
                    }
                    FromJob::Failed(fault) => return Ok(Err(validation::error(fault))),
                    FromJob::Ready => bail!(UNEXPECTED_RESPONSE),
                }
            }
        })
    }

    fn consign(&mut self, mut order: JobRequest) -> Result<Consignment> {
        let packages = packages_in(&mut order).into_iter();
        let packages =
            packages.map(|(path, blob)| self.offered.file(path, blob)).collect::<Result<_>>()?;
        let (mut system, mut bare) = (None, None);
        if let Some(gates) = order.gates().filter(|gates| !gates.sandbox.environment.is_host()) {
            let mut root =
                |directory: &Path| self.offered.root(directory, &self.listings, &self.stop);
            system = Some(root(gates.sandbox.environment.build_root())?);
            let roots = gates.sandbox.environment.managed_roots();
            bare = roots.and_then(|roots| roots.base.as_deref()).map(root).transpose()?;
        }
        Ok(Consignment { order, packages, system, bare })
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
            gates: spec.into(),
            wanted: gates.into(),
            packages: packages.into(),
        };
        match self.request(request, inputs, events)? {
            JobResponse::Verdict(verdict) => Ok(verdict),
            _ => bail!(UNEXPECTED_RESPONSE),
        }
    }

    fn try_build(&mut self, spec: JobSpec, inputs: &dyn Inputs) -> Result<Vec<Check>> {
        match self.request(JobRequest::Try(spec.into()), inputs, &mut |_| Ok(()))? {
            JobResponse::Checks(checks) => Ok(checks),
            _ => bail!(UNEXPECTED_RESPONSE),
        }
    }

    fn probe_gates(&mut self, spec: VerifySpec, inputs: &dyn Inputs) -> Result<Vec<Check>> {
        match self.request(JobRequest::Probe(spec.into()), inputs, &mut |_| Ok(()))? {
            JobResponse::Checks(checks) => Ok(checks),
            _ => bail!(UNEXPECTED_RESPONSE),
        }
    }
}
