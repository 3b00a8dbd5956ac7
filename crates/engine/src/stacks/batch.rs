//! `release --all`: every project once, each after those that it needs.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::lock::Lock;
use debwright_base::parallel;
use debwright_base::stop::Stopped;
use debwright_model::config::{Config, Project};
use debwright_model::{Ending, Failure, Kind, Outcome, Report, Run, Step, Trigger};

use super::rebuilds;
use super::scheduler::{Outlook, StackScheduler};
use crate::journal::{Journal, Request};
use crate::release::options::Options;
use crate::release::{self, local};
use crate::session::Session;

const LOCK: &str = "release-all";

/// Meanwhile the daemon leaves the requests to it.
pub fn is_under_way(config: &Config) -> bool {
    Lock::is_held(&config.state.lock(LOCK))
}

/// Returns the reports in the order of the stack. One project's failure holds up no other.
pub fn release_all(
    session: Session,
    options: Options,
    accept_abi_break: bool,
) -> Result<Vec<Report>> {
    let (projects, state) = (releasable(session, options)?, &session.config.state);
    let journal = Journal::open(state)?;
    let _lock = Lock::acquire(&state.lock(LOCK), session.stop, || {
        session.note("waiting for another `release --all` to end");
    })?;
    // So that `status` shows what waits, and the daemon finishes the wave after a kill.
    let request = Request { trigger: Trigger::Manual, force: options.force };
    journal.transaction(|| {
        projects.iter().try_for_each(|it| journal.add_request(&it.name, request, None).map(drop))
    })?;

    let scheduler = StackScheduler::default();
    for project in &projects {
        scheduler.set_pending(&project.name);
    }
    let release = |project: &Project| {
        let stack = &session.config.stack;
        scheduler
            .wait_for_dependencies(stack, &project.name, session.stop, || Ok(Outlook::Clear))?;
        session.for_project(&project.name, |session| {
            release::release(session, project, options, accept_abi_break)
        })
    };
    let reports = parallel::map(&projects, projects.len(), |project| {
        // After a panic, the dependants would wait for ever.
        let result = catch_unwind(AssertUnwindSafe(|| release(project)))
            .unwrap_or_else(|_| Err(anyhow::anyhow!("debwright panicked")));
        scheduler.set_idle(&project.name);
        Ok(result.unwrap_or_else(|error| not_begun(project, &error)))
    })?;
    if session.stop.check() != Err(Stopped::Shutdown) {
        journal.drop_manual_requests()?;
    }
    rebuilds::finish_published(session);
    reports.into_iter().map(|report| rebuilds::refreshed(session, report)).collect()
}

/// A project is planned if one that it needs is, since that would give it a change.
pub fn dry_run_all(session: Session, options: Options) -> Result<Vec<Report>> {
    let mut reports = Vec::<Report>::new();
    for project in releasable(session, options)? {
        let follows_needs = reports
            .iter()
            .any(|it| it.outcome == Outcome::Planned && project.needs.contains(&it.project));
        let options = Options { follows_needs, force: options.force || follows_needs, ..options };
        let planned =
            session.for_project(&project.name, |session| local::dry_run(session, project, options));
        reports.push(planned.map_or_else(|error| not_begun(project, &error), |(report, _)| report));
    }
    Ok(reports)
}

/// A project with no `source` only names packages from elsewhere.
fn releasable(session: Session<'_>, options: Options) -> Result<Vec<&Project>> {
    let mut projects = session.config.projects_in_order();
    projects.retain(|project| project.source.is_some());
    ensure!(
        !projects.is_empty(),
        Diagnostic::usage("the config has no project with a `source` table")
    );
    projects.iter().try_for_each(|project| project.check_releasable(options.ask))?;
    Ok(projects)
}

fn not_begun(project: &Project, error: &anyhow::Error) -> Report {
    let at = debwright_base::clock::now();
    let failure = Failure::new(Step::Plan, Diagnostic::of(error));
    let outcome = if error.is::<Stopped>() { Outcome::Cancelled } else { Outcome::Failed };
    let ending = Some(Ending { outcome, open: false, error: Some(failure), at });
    let run =
        Run { ending, started_at: at, ..Run::new(&project.name, Kind::Release, &project.channel) };
    Report::new(run, Vec::new())
}
