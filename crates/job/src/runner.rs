//! Where a job runs: the [`Runner`] interface, and its implementation for this machine.

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_model::{Artifact, Check, Placement};

use crate::gates::{self, Verdict};
use crate::inputs::Inputs;
use crate::spec::JobSpec;
use crate::stages::{Built, Job, Packaged};
use crate::trial;
use crate::verification::VerifySpec;

/// Runs the stages of one target's job. The caller takes them one by one, so that it can record each.
///
/// [`LocalRunner`] works on this machine, and [`crate::remote::RemoteRunner`] on an executor.
pub trait Runner: Send {
    /// Checks out the sources and builds them into a staging tree.
    fn build(&mut self, spec: JobSpec, inputs: &dyn Inputs, events: EventSink) -> Result<Built>;

    /// Makes packages from the last build.
    fn package(&mut self, inputs: &dyn Inputs, events: EventSink) -> Result<Packaged>;

    /// Runs the gates with these names. They need no earlier build.
    fn verify(
        &mut self,
        spec: VerifySpec,
        gates: &[String],
        packages: &[Artifact],
        inputs: &dyn Inputs,
        events: EventSink,
    ) -> Result<Verdict>;

    /// For `debwright check`: tries the build, short of compiling the project.
    fn try_build(&mut self, spec: JobSpec, inputs: &dyn Inputs) -> Result<Vec<Check>>;

    /// For `debwright check`: finds out which gates can run.
    fn probe_gates(&mut self, spec: VerifySpec, inputs: &dyn Inputs) -> Result<Vec<Check>>;
}

/// What a job reports while it works.
pub enum Event<'a> {
    /// A line of a command's output.
    Line(&'a str),
    /// A line of debwright's own, for the log.
    Remark(&'a str),
    Warning(String),
    /// The job has been queued or started on an executor.
    Placed(Placement),
}

pub type EventSink<'a> = &'a mut dyn FnMut(Event) -> Result<()>;

pub struct LocalRunner<'a> {
    stop: &'a Stop,
    /// Kept from the build until the packaging.
    last_build: Option<(Job<'a>, Built)>,
}

impl<'a> LocalRunner<'a> {
    pub fn new(stop: &'a Stop) -> Self {
        Self { stop, last_build: None }
    }
}

impl Runner for LocalRunner<'_> {
    fn build(&mut self, spec: JobSpec, inputs: &dyn Inputs, events: EventSink) -> Result<Built> {
        let job = Job::new(spec, inputs, self.stop)?;
        let kept = if job.description.reuses_staging { job.kept() } else { None };
        let built = match kept {
            Some(built) => built,
            None => job.build(inputs, events)?,
        };
        self.last_build = Some((job, built.clone()));
        Ok(built)
    }

    fn package(&mut self, inputs: &dyn Inputs, _events: EventSink) -> Result<Packaged> {
        let (job, built) = self.last_build.take().context("nothing was built")?;
        let packaged = job.package(inputs)?;
        fs::remove_tree(&job.description.needs_directory)?;
        if job.description.keeps_staging {
            job.keep(&built)?;
        } else {
            fs::remove_tree(&job.directories.work)?;
        }
        Ok(packaged)
    }

    fn verify(
        &mut self,
        spec: VerifySpec,
        gates: &[String],
        packages: &[Artifact],
        inputs: &dyn Inputs,
        events: EventSink,
    ) -> Result<Verdict> {
        let mut log = |line: &str| drop(events(Event::Line(line)));
        spec.run(gates, packages, inputs, self.stop, &mut log)
    }

    fn try_build(&mut self, spec: JobSpec, inputs: &dyn Inputs) -> Result<Vec<Check>> {
        trial::checks(&Job::new(spec, inputs, self.stop)?, inputs)
    }

    fn probe_gates(&mut self, spec: VerifySpec, _inputs: &dyn Inputs) -> Result<Vec<Check>> {
        Ok(gates::probe(&spec.settings, &spec.sandbox, &spec.work, self.stop))
    }
}
