//! Takes a held release to its end: rebuilds the dependants that it waits for, and finishes the runs
//! whose releases were published together.

use anyhow::Result;
use debwright_base::error::describe;
use debwright_model::config::Project;
use debwright_model::{Outcome, ProjectName, Report, Trigger};
use debwright_repository::PublicationStatus;

use super::held;
use crate::journal::Journal;
use crate::release;
use crate::release::options::Options;
use crate::session::Session;

/// A person's call for one release, or for the rest of an earlier one. A step's failure is in the
/// report; an error means that no run could be started.
pub fn release(
    session: Session,
    project: &Project,
    options: Options,
    accept_abi_break: bool,
) -> Result<Report> {
    let report = release::release(session, project, options, accept_abi_break)?;
    if !session.config.stack.contains(&project.name) {
        return Ok(report);
    }
    rebuild_dependants(session, &report);
    finish_published(session);
    refreshed(session, report)
}

/// The daemon's call. Its queue rebuilds the dependants.
pub fn release_if_due(
    session: Session,
    name: &ProjectName,
    options: Options,
) -> Result<Option<Report>> {
    let report = release::release_if_due(session, name, options)?;
    if session.config.stack.contains(name) {
        finish_published(session);
    }
    Ok(report)
}

/// A run that was waiting may have ended since.
pub fn refreshed(session: Session, report: Report) -> Result<Report> {
    match report.run {
        Some(id) if report.outcome == Outcome::Waiting => {
            Journal::open(&session.config.state)?.existing_run(id)
        }
        _ => Ok(report),
    }
}

/// Also releases the projects between, since the awaited ones are built against those.
fn rebuild_dependants(session: Session, report: &Report) {
    let stack = &session.config.stack;
    let awaited = &report.awaits_rebuild_of;
    for project in session.config.projects_in_order() {
        let name = &project.name;
        let is_between = stack.depends_on(name, &report.project)
            && awaited.iter().any(|above| stack.depends_on(above, name));
        if !(awaited.contains(name) || is_between)
            || project.source.is_none()
            || session.stop.check().is_err()
        {
            continue;
        }
        let options = Options::plain(Trigger::Needs);
        let problem = match session
            .for_project(name, |session| release::release_if_due(session, name, options))
        {
            Ok(Some(Report { run: Some(run), error: Some(failure), .. })) => {
                format!("{} (`debwright show {run}`)", failure.message)
            }
            Ok(Some(_)) => continue,
            Ok(None) => format!("it is paused; `debwright release {name}` releases it anyway"),
            Err(error) => describe(&error),
        };
        session.warn(format!("{name} is not rebuilt: {problem}"));
    }
}

/// A failure here is in that run's own record and event.
pub fn finish_published(session: Session) {
    let config = session.config;
    let finish_all = || {
        let mut runs = held::runs(config, &Journal::open(&config.state)?)?;
        runs.retain(|(run, standing)| {
            *standing == PublicationStatus::Published && run.outcome() == Outcome::Waiting
        });
        for (run, _) in runs {
            let project = &config.projects[&run.project];
            session.for_project(&run.project, |session| {
                release::resume(session, project, run.trigger)
            })?;
        }
        anyhow::Ok(())
    };
    if let Err(error) = finish_all() {
        session.warn(format!(
            "cannot finish the runs that were published together: {}",
            describe(&error)
        ));
    }
}
