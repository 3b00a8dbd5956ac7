//! Tries a build where the release would run it, short of compiling the project.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use debwright_base::error::Diagnostic;
use debwright_deb::roots::LocalArchive;
use debwright_job::Job;
use debwright_job::remote::StillQueued;
use debwright_model::config::{Project, Target};
use debwright_model::{Architecture, Check, CheckStatus, ExecutorName, TargetName, Trigger};

use super::plan::{Plan, TargetPlan};
use super::planner::{Planned, Planner, Purpose};
use crate::journal::Journal;
use crate::release::options::Options;
use crate::session::Session;
use crate::stacks::dependencies;
use crate::targets::environment::EnvironmentSpec;
use crate::targets::inputs::LocalInputs;
use crate::targets::jobs;
use crate::targets::runner::{JobPurpose, LazyRunner};
use crate::targets::sources::Sources;

/// Fails on what is sure to fail the build, while no number is spent. Needs the project's lock.
pub fn before_bump(session: Session, project: &Project, plan: &Plan) -> Result<()> {
    let work = session.config.state.work(&project.name);
    debwright_base::fs::remove_tree(&work)?;
    // It costs a checkout, so a project that has been released is spared it.
    let is_recognised = |it: &&TargetPlan| {
        project.target(&it.name).is_some_and(|it| it.build.run.is_empty() && it.executor.is_none())
    };
    let Some(target) =
        plan.targets.iter().find(is_recognised).filter(|_| plan.previous_version.is_none())
    else {
        return Ok(());
    };
    let site = EnvironmentSpec::planned(session.config, project, plan, &target.name)?
        .site(session, Architecture::host())?;
    let sources = Sources::new(session, project, plan);
    let home = LocalInputs {
        project: &project.name,
        publications: &[],
        sources: Some(&sources),
        archive: LocalArchive::of(&site.sandbox, None, session.stop),
    };
    let description = jobs::describe(session.config, project, plan, &site.sandbox, PathBuf::new())?;
    let tried = debwright_job::trial::ensure_install_target(
        &Job::new(description, &home, session.stop)?,
        &home,
    );
    debwright_base::fs::remove_tree(&work)?;
    tried
}

/// Fails on what would stop the next release in its plan. Needs the project's lock.
pub fn try_plan(session: Session, project: &Project) -> Result<()> {
    let options = Options { force: true, follows_needs: true, ..Options::plain(Trigger::Manual) };
    let journal = Journal::open(&session.config.state)?;
    Planner::new(session, project, Purpose::Release, options).plan(&journal, None).map(drop)
}

/// The checks `build`, `configure` and `flags` of these targets, at the branch's tip. Needs the
/// project's lock.
pub fn try_build(session: Session, project: &Project, targets: &[&Target]) -> Result<Vec<Check>> {
    let session = Session { progress: &|_| {}, ..session };
    if let Some(why) = dependencies::missing(session.config, project)? {
        return Ok(vec![Check::new("needs", CheckStatus::Warned, why)]);
    }
    let mut planner =
        Planner::new(session, project, Purpose::Local, Options::plain(Trigger::Manual));
    let Planned::Release { plan, .. } =
        planner.plan(&Journal::open(&session.config.state)?, None)?
    else {
        bail!("a forced plan found nothing to build");
    };
    let (sources, mut checks) = (Sources::new(session, project, &plan), Vec::new());
    for target in targets {
        let siting = EnvironmentSpec::planned(session.config, project, &plan, &target.name)?;
        let mut station = LazyRunner::new(session, project, siting, JobPurpose::Check);
        let description =
            jobs::describe(session.config, project, &plan, &station.sandbox(), PathBuf::new())?;
        let found = station.try_build(description, &sources);
        checks.extend(rows("build", &target.name, found));
    }
    Ok(checks)
}

/// Which of a target's gates can run.
pub fn try_gates(session: Session, project: &Project, target: &Target) -> Vec<Check> {
    let siting = EnvironmentSpec::today(session.config, project, target);
    let mut station = LazyRunner::new(session, project, siting, JobPurpose::Check);
    let gates = jobs::gates(session.config, project, station.sandbox());
    rows("sandbox", &target.name, station.probe(gates))
}

/// Runs a small job there, which belongs to no project.
pub fn try_executor(session: Session, name: &ExecutorName) -> Check {
    let siting = EnvironmentSpec::bare(&Default::default(), &TargetName::default());
    let station = LazyRunner::with(session, siting, JobPurpose::Check, Some(name));
    let tried = station.connect(&mut |_| Ok(())).and_then(|link| {
        let link = link.context("no job has started")?;
        let is_slurm = session.config.executors[name].slurm.is_some();
        if let Some(problem) = link.user_problem().filter(|_| is_slurm) {
            bail!("{name}: {problem}");
        }
        Ok(format!("a job ran {}, which is {}", link.place(), link.architecture.name))
    });
    tried.map_or_else(
        |error| failure("executor", &error),
        |it| Check::new("executor", CheckStatus::Passed, it),
    )
}

fn rows(name: &str, target: &TargetName, found: Result<Vec<Check>>) -> Vec<Check> {
    let checks = found.unwrap_or_else(|error| vec![failure(name, &error)]);
    checks.into_iter().map(|check| Check { target: target.clone(), ..check }).collect()
}

/// A busy cluster is no fault.
fn failure(name: &str, error: &anyhow::Error) -> Check {
    let status = if error.is::<StillQueued>() { CheckStatus::Skipped } else { CheckStatus::Failed };
    Check::new(name, status, Diagnostic::of(error))
}
