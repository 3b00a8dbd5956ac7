//! Tries out a build in the environment that a release would use, without compiling the project.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_deb::roots::LocalArchive;
use debwright_job::Job;
use debwright_job::remote::StillQueued;
use debwright_job::trial::ensure_build_can_start;
use debwright_model::config::package::Packager;
use debwright_model::config::{Project, Target};
use debwright_model::{
    Architecture, Check, CheckStatus, ExecutorName, ProjectName, TargetName, Trigger,
};

use super::plan::{Plan, TargetPlan};
use super::planner::{Planned, Planner, Purpose};
use crate::journal::Journal;
use crate::release::options::Options;
use crate::session::Session;
use crate::stacks::dependencies;
use crate::targets::descriptions::DescriptionStore;
use crate::targets::environment::EnvironmentSpec;
use crate::targets::inputs::LocalInputs;
use crate::targets::jobs;
use crate::targets::runner::{JobPurpose, LazyRunner};
use crate::targets::sources::Sources;

/// Fails if the build is certain to fail, before a number is used up. The caller must hold the
/// project's lock.
pub(crate) fn before_bump(session: Session, project: &Project, plan: &Plan) -> Result<()> {
    let work = session.config.state.work(&project.name);
    fs::remove_tree(&work)?;
    // The trial costs a checkout, so it is made only before a project's first release, unless any
    // commit can change the packages that this machine must have.
    let is_due = |target: &Target| {
        plan.previous_version.is_none()
            || (target.packager() == Packager::Debian && !target.name.is_named())
    };
    let is_detected_local_build = |planned: &&TargetPlan| {
        let target = project.target(&planned.name);
        target.is_some_and(|target| {
            is_due(target) && target.build.run.is_empty() && target.executor.is_none()
        })
    };
    let Some(target) = plan.targets.iter().find(is_detected_local_build) else { return Ok(()) };

    let environment = EnvironmentSpec::planned(session.config, project, plan, &target.name)?
        .prepare(session, Architecture::host())?;
    let sources = Sources::new(session, project, plan);
    let inputs = LocalInputs {
        project: &project.name,
        publications: &[],
        sources: Some(&sources),
        descriptions: DescriptionStore::new(session.config, &project.name),
        archive: LocalArchive::of(&environment.sandbox, None, session.stop),
    };
    let spec = jobs::describe(session.config, project, plan, &environment.sandbox, PathBuf::new())?;
    let result = ensure_build_can_start(&Job::new(spec, &inputs, session.stop)?, &inputs);
    fs::remove_tree(&work)?;
    result
}

/// Fails if the plan step of the next release would fail. The caller must hold the project's lock.
pub fn try_plan(session: Session, project: &Project) -> Result<()> {
    let options =
        Options { force: true, assumes_dependencies: true, ..Options::plain(Trigger::Manual) };
    let journal = Journal::open(&session.config.state)?;
    Planner::new(session, project, Purpose::Release, options).plan(&journal, None).map(drop)
}

/// Returns the checks `build`, `configure` and `flags` for these targets at the tip of the branch.
/// The caller must hold the project's lock.
pub fn try_build(session: Session, project: &Project, targets: &[&Target]) -> Result<Vec<Check>> {
    let session = Session { progress: &|_| {}, ..session };
    if let Some(missing) = dependencies::missing(session.config, project)? {
        return Ok(vec![Check::new("needs", CheckStatus::Warned, missing)]);
    }
    let mut planner =
        Planner::new(session, project, Purpose::Local, Options::plain(Trigger::Manual));
    let Planned::Release { plan, .. } =
        planner.plan(&Journal::open(&session.config.state)?, None)?
    else {
        bail!("a forced plan found nothing to build");
    };

    let sources = Sources::new(session, project, &plan);
    let mut checks = Vec::new();
    for target in targets {
        let environment_spec =
            EnvironmentSpec::planned(session.config, project, &plan, &target.name)?;
        let mut runner = LazyRunner::new(session, project, environment_spec, JobPurpose::Check);
        let spec =
            jobs::describe(session.config, project, &plan, &runner.sandbox(), PathBuf::new())?;
        let result = runner.try_build(spec, &sources);
        checks.extend(target_checks("build", &target.name, result));
    }
    Ok(checks)
}

/// Checks which of a target's gates can run.
pub fn try_gates(session: Session, project: &Project, target: &Target) -> Vec<Check> {
    let environment_spec = EnvironmentSpec::current(session.config, project, target);
    let mut runner = LazyRunner::new(session, project, environment_spec, JobPurpose::Check);
    let gates = jobs::verify_spec(session.config, project, runner.sandbox());
    target_checks("sandbox", &target.name, runner.probe(gates))
}

/// Checks an executor by running a small job that belongs to no project.
pub fn try_executor(session: Session, name: &ExecutorName) -> Check {
    let environment_spec =
        EnvironmentSpec::without_root(&ProjectName::default(), &TargetName::default());
    let runner = LazyRunner::with(session, environment_spec, JobPurpose::Check, Some(name));
    let result = runner.connect(&mut |_| Ok(())).and_then(|remote| {
        let remote = remote.context("no job has started")?;
        let is_slurm = session.config.executors[name].slurm.is_some();
        if let Some(problem) = remote.user_problem()
            && is_slurm
        {
            bail!("{name}: {problem}");
        }
        Ok(format!("a job ran {}, which is {}", remote.location(), remote.architecture.name))
    });
    match result {
        Ok(detail) => Check::new("executor", CheckStatus::Passed, detail),
        Err(error) => check_from_error("executor", &error),
    }
}

/// Attributes the checks to a target. An error becomes a single check called `name`.
fn target_checks(name: &str, target: &TargetName, result: Result<Vec<Check>>) -> Vec<Check> {
    let checks = result.unwrap_or_else(|error| vec![check_from_error(name, &error)]);
    checks.into_iter().map(|check| Check { target: target.clone(), ..check }).collect()
}

/// Turns an error into a check. A job that is still queued on a busy cluster only skips the check.
fn check_from_error(name: &str, error: &anyhow::Error) -> Check {
    let status = if error.is::<StillQueued>() { CheckStatus::Skipped } else { CheckStatus::Failed };
    Check::new(name, status, Diagnostic::of(error))
}
