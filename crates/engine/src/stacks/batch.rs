//! The batch release, `release --all`. It releases every project once, each after its dependencies.

use anyhow::{Result, ensure};
use debwright_base::clock::now;
use debwright_base::error::Diagnostic;
use debwright_base::lock::Lock;
use debwright_base::parallel;
use debwright_base::parallel::catch_panic;
use debwright_base::stop::Stopped;
use debwright_model::config::{Config, Project};
use debwright_model::version::{Number, NumberRequest};
use debwright_model::{Ending, Failure, Outcome, Report, Run, Step, Trigger};

use super::rebuilds;
use super::scheduler::{ExternalState, StackScheduler};
use crate::journal::{Journal, Request};
use crate::queries::releases;
use crate::release::options::Options;
use crate::release::{self, local};
use crate::session::Session;

const LOCK: &str = "release-all";

/// Whether a batch release is running. If so, the daemon leaves the release requests to it.
pub fn is_under_way(config: &Config) -> bool {
    Lock::is_held(&config.state.lock(LOCK))
}

/// Releases all projects, and returns the reports in dependency order. The failure of one project
/// does not block the others.
pub fn release_all(
    session: Session,
    options: Options,
    accept_abi_break: bool,
) -> Result<Vec<Report>> {
    let projects = releasable(session, options)?;
    let state = &session.config.state;
    let journal = Journal::open(state)?;
    let _lock = Lock::acquire(&state.lock(LOCK), session.stop, || {
        session.note("waiting for another `release --all` to end");
    })?;

    // The requests let `status` show which projects are waiting, and let the daemon finish the
    // batch after a kill.
    let request = Request { trigger: Trigger::Manual, force: options.force };
    journal.transaction(|| {
        for project in &projects {
            journal.add_request(&project.line(), request, None)?;
        }
        Ok(())
    })?;

    let scheduler = StackScheduler::default();
    for project in &projects {
        scheduler.set_pending(&project.name);
    }
    let release = |project: &Project| {
        let stack = &session.config.stack;
        scheduler.wait_for_dependencies(stack, &project.name, session.stop, || {
            Ok(ExternalState::Clear)
        })?;
        session.for_project(&project.name, |session| {
            let options = unless_already_final(session, project, options)?;
            release::release(session, project, options, accept_abi_break)
        })
    };

    let reports = parallel::map(&projects, projects.len(), |project| {
        // Without this, the dependants would wait forever after a panic.
        let result = catch_panic(|| release(project));
        scheduler.set_idle(&project.name);
        Ok(result.unwrap_or_else(|error| report_without_run(project, &error)))
    })?;

    if session.stop.check() != Err(Stopped::Shutdown) {
        journal.drop_manual_requests()?;
    }
    rebuilds::finish_published(session);
    reports.into_iter().map(|report| rebuilds::refreshed(session, report)).collect()
}

/// Turns a request for a final release into an ordinary one if the project has not changed since
/// its final release. Repeating `release --all --final` then finishes the batch without a failure.
fn unless_already_final(session: Session, project: &Project, options: Options) -> Result<Options> {
    if !options.number_request.is_final {
        return Ok(options);
    }
    let current = releases::current(session.config, &project.name)?;
    if current.get(&project.channel).is_none_or(|version| Number::of(version).is_some()) {
        return Ok(options);
    }
    let ordinary = Options { number_request: NumberRequest::default(), ..options };
    let (planned, _) = local::dry_run(session, project, ordinary)?;
    Ok(if planned.outcome == Outcome::Unchanged { ordinary } else { options })
}

/// Reports what a batch release would do. A project is planned whenever one of its dependencies is,
/// because the dependency's release would count as a change.
pub fn dry_run_all(session: Session, options: Options) -> Result<Vec<Report>> {
    let mut reports = Vec::<Report>::new();
    for project in releasable(session, options)? {
        let assumes_dependencies = reports.iter().any(|report| {
            report.outcome == Outcome::Planned && project.needs.contains(&report.project)
        });
        let options = Options {
            assumes_dependencies,
            force: options.force || assumes_dependencies,
            ..options
        };
        let planned =
            session.for_project(&project.name, |session| local::dry_run(session, project, options));
        reports.push(
            planned.map_or_else(|error| report_without_run(project, &error), |(report, _)| report),
        );
    }
    Ok(reports)
}

/// Returns the projects to release, in dependency order. A project without `source` only names
/// packages from elsewhere, and is left out.
fn releasable(session: Session<'_>, options: Options) -> Result<Vec<&Project>> {
    let mut projects = session.config.projects_in_order();
    projects.retain(|project| project.source.is_some());
    ensure!(
        !projects.is_empty(),
        Diagnostic::usage("the config has no project with a `source` table")
    );
    for project in &projects {
        project.check_releasable(options.number_request)?;
    }
    Ok(projects)
}

/// Returns the report for a project whose run could not be started.
fn report_without_run(project: &Project, error: &anyhow::Error) -> Report {
    let at = now();
    let failure = Failure::new(Step::Plan, Diagnostic::of(error));
    let outcome = if error.is::<Stopped>() { Outcome::Cancelled } else { Outcome::Failed };
    let ending = Some(Ending { outcome, open: false, error: Some(failure), at });
    let run = Run { ending, started_at: at, ..Run::new_release(project) };
    Report::new(run, Vec::new())
}
