//! A run's release as a channel would offer it, and where that release stands.

use anyhow::{Context, Result};
use debwright_model::Run;
use debwright_model::version::Version;
use debwright_repository::{Offer, Release, Repositories, Standing};

use crate::session::Session;

/// What a run adds to its channel, or takes out.
pub fn offer_of(run: &Run) -> Option<Offer> {
    let version = run.subject.version.clone()?;
    Some(Offer {
        channel: run.channel.clone(),
        distribution: None,
        project: run.project.clone(),
        release: Release { version, packages: run.packages(), needs: run.subject.needs.clone() },
    })
}

pub fn standing_of(repositories: &Repositories, run: &Run, version: &Version) -> Result<Standing> {
    let distributions = run.targets.iter().map(|target| target.name.distribution()).collect();
    repositories.standing(&run.project, &run.channel, version, &distributions, &run.packages())
}

/// Where the run's release stands in its channel now.
pub fn current_standing(session: Session, run: &Run) -> Result<Standing> {
    let version = run.subject.version.as_ref().context("the run has no version")?;
    standing_of(&Repositories::new(session.repository_settings()), run, version)
}
