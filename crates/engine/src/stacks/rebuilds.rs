//! Wraps [`crate::release`] for one project, and afterwards completes a held release: rebuilds the
//! dependants that it waits for, and finishes the runs whose releases were published together.

use anyhow::Result;
use debwright_base::error::describe;
use debwright_model::config::Project;
use debwright_model::{Outcome, ReleaseLine, Report, Trigger};
use debwright_repository::PublicationStatus;

use super::held;
use crate::journal::Journal;
use crate::release;
use crate::release::options::Options;
use crate::session::Session;

/// Makes a release for a user's command, and then rebuilds any dependants that it waits for. The
/// failure of a step is returned in the report. An error means that no run could be started.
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

/// Makes a release for the daemon if one is due. The daemon's queue rebuilds the dependants.
pub fn release_if_due(
    session: Session,
    line: &ReleaseLine,
    options: Options,
) -> Result<Option<Report>> {
    let report = release::release_if_due(session, line, options)?;
    if session.config.stack.contains(&line.project) {
        finish_published(session);
    }
    Ok(report)
}

/// Reloads the report of a waiting run, because that run may have ended in the meantime.
pub(crate) fn refreshed(session: Session, report: Report) -> Result<Report> {
    match report.run {
        Some(id) if report.outcome == Outcome::Waiting => {
            Journal::open(&session.config.state)?.existing_run(id)
        }
        _ => Ok(report),
    }
}

/// Releases the dependants that a held release waits for. The projects in between are released too,
/// because those dependants are built against them.
fn rebuild_dependants(session: Session, report: &Report) {
    let stack = &session.config.stack;
    let awaited = &report.awaits_rebuild_of;
    for project in session.config.projects_in_order() {
        let name = &project.name;
        let is_between = stack.depends_on(name, &report.project)
            && awaited.iter().any(|dependant| stack.depends_on(dependant, name));
        if !(awaited.contains(name) || is_between)
            || project.source.is_none()
            || session.stop.check().is_err()
        {
            continue;
        }

        let options = Options::plain(Trigger::Needs);
        let released = session.for_project(name, |session| {
            release::release_if_due(session, &project.line(), options)
        });
        let problem = match released {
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

/// Finishes the waiting runs whose releases another run has published. A failed step is recorded
/// and announced by its own run.
pub(crate) fn finish_published(session: Session) {
    let config = session.config;
    let finish_all = || {
        let mut runs = held::runs(config, &Journal::open(&config.state)?)?;
        runs.retain(|(run, status)| {
            *status == PublicationStatus::Published && run.outcome() == Outcome::Waiting
        });
        for (run, _) in runs {
            let project = config.line(&run.line())?;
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
