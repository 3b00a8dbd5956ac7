//! Requests a release of each dependant after a release. The requests are stored in the journal, so
//! a kill cannot lose them.

use anyhow::Result;
use debwright_base::lock::Lock;
use debwright_model::config::Config;
use debwright_model::version::NumberRequest;
use debwright_model::{Outcome, ProjectName, Run, Trigger};

use crate::journal::{Journal, Request};

/// Requests a release of each direct dependant in the run's channel. Call this in the transaction
/// that records the run's publish step.
///
/// A maintenance branch gets no request, because every promotion into its channel would rebuild it.
pub(crate) fn request_dependant_releases(
    journal: &Journal,
    config: &Config,
    run: &Run,
) -> Result<()> {
    for project in config.projects.values() {
        let is_dependant = project.needs.contains(&run.project) && project.channel == run.channel;
        if is_dependant && project.check_releasable(NumberRequest::default()).is_ok() {
            let request = Request { trigger: Trigger::Needs, force: false };
            journal.add_request(&project.line(), request, None)?;
        }
    }
    Ok(())
}

/// Returns the dependencies that a requested release of this project is waiting for. These are the
/// dependencies that are running or have a request themselves.
pub(crate) fn waiting_for(
    journal: &Journal,
    config: &Config,
    project: &ProjectName,
) -> Result<Vec<ProjectName>> {
    let is_running = |project| Lock::is_held(&config.state.project_lock(project));
    let mut blocking = Vec::new();
    if config.stack.dependency_count(project) > 0
        && journal.unserved_request(&project.main_line())?.is_some()
        && !is_running(project)
    {
        for dependency in config.stack.dependencies_of(project) {
            let is_requested = journal.unserved_request(&dependency.main_line())?.is_some()
                && journal.paused(dependency)?.is_none()
                && journal.latest_release(&dependency.main_line(), Outcome::Waiting)?.is_none();
            if is_requested || is_running(dependency) {
                blocking.push(dependency.clone());
            }
        }
    }
    Ok(blocking)
}
