//! Runs gates on packages that are already published.

use anyhow::Result;
use debwright_job::{Event, VerifySpec};
use debwright_model::config::{Project, Target};
use debwright_model::{Artifact, Check};
use debwright_sandbox::root;

use super::environment::EnvironmentSpec;
use super::jobs;
use super::runner::{JobPurpose, LazyRunner};
use crate::session::Session;

/// A test of published packages.
pub(crate) struct Test<'a> {
    /// The project whose roots, executors and settings are used.
    pub project: &'a Project,
    pub target: &'a Target,
    pub packages: &'a [Artifact],
    /// The packages of other projects that are installed too.
    pub dependencies: &'a [Artifact],
    pub gates: &'a [String],
}

impl Test<'_> {
    /// Runs the gates. `log` receives their output.
    pub(crate) fn run(&self, session: Session, log: &mut dyn FnMut(&str)) -> Result<Vec<Check>> {
        let Self { project, target, .. } = *self;
        let (_lock, scratch) = jobs::retest_scratch(session, &project.name, &target.name)?;
        let environment = EnvironmentSpec::current(session.config, project, target);
        let mut runner = LazyRunner::new(session, project, environment, JobPurpose::Retest);
        root::check_exists(&runner.sandbox())?;
        let mut spec = VerifySpec {
            dependencies: self.dependencies.to_vec(),
            scratch,
            is_published: true,
            ..jobs::verify_spec(session.config, project, runner.sandbox())
        };
        spec.settings.baseline.clear();
        let mut sink = |event: Event| {
            match event {
                Event::Line(line) => log(line),
                Event::Placed(placement) => session.note(target.name.label(placement)),
                Event::Note(_) | Event::Warning(_) => {}
            }
            Ok(())
        };
        Ok(runner.verify(spec, self.gates, self.packages, &[], &mut sink)?.checks)
    }
}
