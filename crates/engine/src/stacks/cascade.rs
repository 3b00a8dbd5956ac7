//! A release asks for one of each project that needs it. The requests are in the journal, so no
//! kill loses them.

use anyhow::Result;
use debwright_base::lock::Lock;
use debwright_model::config::Config;
use debwright_model::version::NumberRequest;
use debwright_model::{Outcome, ProjectName, Run, Trigger};

use crate::journal::{Journal, Request};

/// For a run that has just published, in the transaction that records this.
pub fn ask_dependants(journal: &Journal, config: &Config, run: &Run) -> Result<()> {
    for project in config.projects.values() {
        let is_concerned = project.needs.contains(&run.project) && project.channel == run.channel;
        if is_concerned && project.check_releasable(NumberRequest::default()).is_ok() {
            journal.add_request(
                &project.name,
                Request { trigger: Trigger::Needs, force: false },
                None,
            )?;
        }
    }
    Ok(())
}

/// The projects below this one that are at work or have been asked to be, if it has been asked too.
pub fn waiting_for(
    journal: &Journal,
    config: &Config,
    project: &ProjectName,
) -> Result<Vec<ProjectName>> {
    let is_at_work = |project| Lock::is_held(&config.state.project_lock(project));
    let mut found = Vec::new();
    if config.stack.dependency_count(project) > 0
        && journal.unserved_request(project)?.is_some()
        && !is_at_work(project)
    {
        for need in config.stack.dependencies_of(project) {
            let is_asked = journal.unserved_request(need)?.is_some()
                && journal.paused(need)?.is_none()
                && journal.latest(need, Outcome::Waiting)?.is_none();
            found.extend((is_asked || is_at_work(need)).then(|| need.clone()));
        }
    }
    Ok(found)
}
