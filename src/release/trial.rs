//! Tries a build where the release would run it, short of compiling the project.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::jobs;
use super::log::Log;
use super::needs;
use super::options::Options;
use super::plan::{Plan, TargetPlan};
use super::planner::{Planned, Planner, Purpose};
use super::session::Session;
use super::site::Site;
use crate::build::sample::{self, Language, Sample};
use crate::build::{self, BuildSystem, Flags, Folders, Install};
use crate::config::Project;
use crate::job::Job;
use crate::journal::Journal;
use crate::model::{Check, CheckStatus, Step, Trigger};

const NO_TARGET: &str = "the Makefile has no `install` target";
const INSTALL_ADVICE: &str =
    "add one that copies into $(DESTDIR), or say how to build and install with build.run";

/// Fails on what is sure to fail the build, while no number is spent. Needs the project's lock.
pub fn before_bump(session: Session, project: &Project, plan: &Plan) -> Result<()> {
    let work = session.config.state.work(&project.name);
    crate::base::fs::remove_tree(&work)?;
    // It costs a checkout, so a project that has been released is spared it.
    let is_recognised =
        |it: &&TargetPlan| project.target(&it.name).is_some_and(|it| it.build.run.is_empty());
    let Some(target) =
        plan.targets.iter().find(is_recognised).filter(|_| plan.previous_version.is_none())
    else {
        return Ok(());
    };
    let site = jobs::site(session, project, plan, &target.name)?;
    let job = checked_out(session, project, plan, &site)?;
    let request = job.build_request()?;
    let lacks_target = request.system == BuildSystem::Make
        && Install::of(&request, &Flags::of(&request)?)? == Install::NoTarget;
    crate::base::fs::remove_tree(&work)?;
    ensure!(!lacks_target, "{NO_TARGET}; {INSTALL_ADVICE}");
    Ok(())
}

/// Fails on what would stop the next release in its plan. Needs the project's lock.
pub fn try_plan(session: Session, project: &Project) -> Result<()> {
    let options = Options { force: true, follows_needs: true, ..Options::plain(Trigger::Manual) };
    let journal = Journal::open(&session.config.state)?;
    Planner::new(session, project, Purpose::Release, options).plan(&journal, None).map(drop)
}

/// The checks `build`, `configure` and `flags`, at the branch's tip. Needs the project's lock.
pub fn try_build(session: Session, project: &Project) -> Result<Vec<Check>> {
    let session = Session { progress: &|_| {}, ..session };
    if let Some(why) = needs::missing(session.config, project)? {
        return Ok(vec![Check::new("needs", CheckStatus::Warned, why)]);
    }
    let mut planner =
        Planner::new(session, project, Purpose::Local, Options::plain(Trigger::Manual));
    let Planned::Release { plan, .. } =
        planner.plan(&Journal::open(&session.config.state)?, None)?
    else {
        bail!("a forced plan found nothing to build");
    };
    let mut checks = Vec::new();
    for target in &plan.targets {
        let found = try_target(
            session,
            project,
            &plan,
            &jobs::site(session, project, plan.as_ref(), &target.name)?,
        )?;
        checks
            .extend(found.into_iter().map(|check| Check { target: target.name.clone(), ..check }));
    }
    Ok(checks)
}

fn try_target(session: Session, project: &Project, plan: &Plan, site: &Site) -> Result<Vec<Check>> {
    let job = checked_out(session, project, plan, site)?;
    let afresh = || jobs::check_out(session, project, plan, &job.folders);
    let request = job.build_request()?;
    let flags = Flags::of(&request)?;
    let from_distribution = flags.from_distribution;
    let mut checks = vec![compile(session, &job)?, configure(session, &afresh, &request, flags)?];
    if !from_distribution {
        checks.push(Check::new("flags", CheckStatus::Warned, build::NO_BUILDFLAGS));
    }
    crate::base::fs::remove_tree(&job.folders.work)?;
    Ok(checks)
}

fn checked_out<'a>(
    session: Session<'a>,
    project: &Project,
    plan: &Plan,
    site: &Site,
) -> Result<Job<'a>> {
    let job = Job::new(
        jobs::describe(session.config, project, plan, site, PathBuf::new())?,
        session.stop,
    )?;
    jobs::check_out(session, project, plan, &job.folders)?;
    Ok(job)
}

/// Builds a sample in each of the source's languages.
fn compile(session: Session, job: &Job) -> Result<Check> {
    let languages = Language::all_in(&job.folders.source);
    let request = build::Request {
        folders: Folders::under(&job.sandbox.work().join("sample"), false),
        ..job.build_request()?
    };
    let (system, args) = (request.system, &request.config.args);
    if let Some(arg) = sample::own_toolchain(args) {
        let why = format!("no sample can use the toolchain that {arg} picks");
        return Ok(Check::new("build", CheckStatus::Skipped, why));
    }
    if languages.is_empty() {
        return Ok(Check::new("build", CheckStatus::Skipped, "the source has no C or C++ file"));
    }
    let tool =
        if system == BuildSystem::Custom { "the compiler".into() } else { system.to_string() };
    let (folders, mut failures) = (Folders::under(&job.folders.work.join("sample"), false), vec![]);
    for &language in &languages {
        let sample = Sample::new(system, language, args);
        let afresh =
            || folders.reset().and_then(|()| sample.write(&request.config.dir_in(&folders.source)));
        afresh()?;
        let flags = Flags::of(&request)?;
        if let Some(why) = failure(session, &request, &sample.lines, flags, &afresh)? {
            failures.push(format!("{tool} cannot build a few lines of {language}: {why}"));
        }
    }
    let names = languages.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
    Ok(if failures.is_empty() {
        Check::new("build", CheckStatus::Passed, format!("{tool} built a few lines of {names}"))
    } else if failures.len() == languages.len() && system != BuildSystem::Custom {
        Check::new("build", CheckStatus::Failed, &failures[0])
    } else {
        // Those files may be tests that are never built, and `run` may bring its own compiler.
        Check::new("build", CheckStatus::Warned, &failures[0])
    })
}

/// Runs as much of the project's own build as comes before compiling.
fn configure(
    session: Session,
    afresh: &dyn Fn() -> Result<()>,
    request: &build::Request,
    flags: Flags,
) -> Result<Check> {
    let whole = "`debwright build` tries the whole build";
    let (status, detail) = match request.system {
        BuildSystem::Custom => (CheckStatus::Skipped, format!("build.run was not run; {whole}")),
        BuildSystem::Make => match Install::of(request, &flags)? {
            Install::NoTarget => (CheckStatus::Failed, format!("{NO_TARGET}; {INSTALL_ADVICE}")),
            Install::NoCommand => (
                CheckStatus::Failed,
                format!("the Makefile's `install` target runs no command; {INSTALL_ADVICE}"),
            ),
            Install::Unclear => (
                CheckStatus::Warned,
                format!("in a dry run, `make install` names nothing under $(DESTDIR); {whole}"),
            ),
            Install::IntoDestdir => (
                CheckStatus::Passed,
                "in a dry run, `make install` installs under $(DESTDIR)".to_owned(),
            ),
        },
        system => {
            let lines = request.lines(&flags, afresh)?.configure;
            match failure(session, request, &lines, flags, afresh)? {
                Some(why) => (CheckStatus::Failed, why),
                None => (CheckStatus::Passed, format!("{system} configured the source")),
            }
        }
    };
    Ok(Check::new("configure", status, detail))
}

/// Runs the lines, and says how they failed, with the end of their output.
fn failure(
    session: Session,
    request: &build::Request,
    lines: &[String],
    flags: Flags,
    afresh: &dyn Fn() -> Result<()>,
) -> Result<Option<String>> {
    let mut log = Log::unsaved(session);
    let ran = request.run_lines(lines, flags, afresh, &mut |line| log.line(line));
    session.stop.check()?;
    Ok(ran.err().map(|error| {
        let failure = log.failure(Step::Build, &error);
        let said =
            failure.log_tail.iter().filter(|line| !line.is_empty() && !line.starts_with("$ "));
        said.fold(failure.message.clone(), |text, line| format!("{text}\n  {line}"))
    }))
}
