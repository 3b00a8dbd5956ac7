//! Where a job runs: the [`Runner`] interface, and its local implementation.

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_model::{Artifact, Check, Placement};

use crate::gates::{self, Verdict};
use crate::inputs::Inputs;
use crate::packaging::Packaged;
use crate::spec::JobSpec;
use crate::stages::{Built, Job};
use crate::trial;
use crate::verification::VerifySpec;

/// Runs the stages of one target's job. The caller runs them one at a time, so that it can record
/// the result of each.
///
/// [`LocalRunner`] works in this process, and [`crate::remote::RemoteRunner`] on an executor.
pub trait Runner: Send {
    /// Checks out the sources and builds them into a staging tree.
    fn build(&mut self, spec: JobSpec, inputs: &dyn Inputs, events: EventSink) -> Result<Built>;

    /// Makes packages from the last build.
    fn package(&mut self, inputs: &dyn Inputs, events: EventSink) -> Result<Packaged>;

    /// Runs the gates with these names. This does not require an earlier build.
    fn verify(
        &mut self,
        spec: VerifySpec,
        gates: &[String],
        packages: &[Artifact],
        inputs: &dyn Inputs,
        events: EventSink,
    ) -> Result<Verdict>;

    /// Tests the build setup without compiling the project, for `debwright check`.
    fn try_build(&mut self, spec: JobSpec, inputs: &dyn Inputs) -> Result<Vec<Check>>;

    /// Finds out which gates can run, for `debwright check`.
    fn probe_gates(&mut self, spec: VerifySpec, inputs: &dyn Inputs) -> Result<Vec<Check>>;
}

/// What a job reports while it works.
pub enum Event<'a> {
    /// A line of a command's output.
    Line(&'a str),
    /// A line for the log that debwright itself has written.
    Note(&'a str),
    Warning(String),
    /// The job has been queued or started on an executor.
    Placed(Placement),
}

/// Receives the events of a job.
pub type EventSink<'a> = &'a mut dyn FnMut(Event) -> Result<()>;

/// Runs a job in the calling process.
pub struct LocalRunner<'a> {
    stop: &'a Stop,
    /// The job and its build, which the packaging stage continues from.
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
        let kept = if job.spec.reuses_staging { job.kept_build() } else { None };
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
        fs::remove_tree(&job.spec.dependencies_directory)?;
        if job.spec.keeps_staging {
            job.keep_build(&built)?;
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
