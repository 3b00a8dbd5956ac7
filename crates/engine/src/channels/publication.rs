//! Converts a run's release to a publication, and looks up its status in the channel.

use anyhow::{Context, Result};
use debwright_model::Run;
use debwright_model::version::Version;
use debwright_repository::{Publication, PublicationStatus, Release, Repositories};

use crate::session::Session;

/// Returns the publication that a run adds to its channel or removes from it.
pub(crate) fn publication_of(run: &Run) -> Option<Publication> {
    let version = run.subject.version.clone()?;
    Some(Publication {
        channel: run.channel.clone(),
        distribution: None,
        project: run.project.clone(),
        release: Release {
            version,
            packages: run.packages(),
            needs: run.subject.needs.clone(),
            published_at: None,
        },
    })
}

/// Returns the status of the run's packages in its channel, under this version.
pub(crate) fn status_of(
    repositories: &Repositories,
    run: &Run,
    version: &Version,
) -> Result<PublicationStatus> {
    let distributions = run.targets.iter().map(|target| target.name.distribution()).collect();
    repositories.publication_status(
        &run.project,
        &run.channel,
        version,
        &distributions,
        &run.packages(),
    )
}

/// Returns the status of the run's release, using the newest repository settings.
pub(crate) fn current_status(session: Session, run: &Run) -> Result<PublicationStatus> {
    let version = run.subject.version.as_ref().context("the run has no version")?;
    status_of(&Repositories::new(session.repository_settings()), run, version)
}
