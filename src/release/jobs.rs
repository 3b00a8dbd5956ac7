//! From a plan to a job: its description, and its sources.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::plan::Plan;
use super::remotes::{Remotes, Upstream};
use super::session::Session;
use crate::base::error::Final;
use crate::build::Folders;
use crate::config::{Config, Project};
use crate::git::Snapshot;
use crate::job::{Description, Gates};
use crate::sandbox;
use crate::verify::Accept;

/// With the tables that the plan has frozen, and an empty channel.
pub fn describe(
    config: &Config,
    project: &Project,
    plan: &Plan,
    out: PathBuf,
) -> Result<Description> {
    let (name, tables) = (&project.name, plan.recipe.tables(config.folder())?);
    let sandbox = sandbox::Settings::new(config, name, &tables.build, tables.root.as_ref());
    Ok(Description {
        version: plan.version.clone(),
        build: plan.number.build,
        time: plan.time,
        channel: plan.channel.clone(),
        changelog: plan.changelog.clone(),
        commit: plan.bump.commit.clone(),
        source_commit: plan.source_commit.clone(),
        header_apart: plan.source.is_some(),
        recipe: plan.recipe.clone(),
        config_folder: config.folder().to_owned(),
        baseline: None,
        out,
        gates: Gates { sandbox, ..gates(config, project) },
    })
}

/// With an empty channel, and no break accepted.
pub fn gates(config: &Config, project: &Project) -> Gates {
    Gates {
        project: project.name.clone(),
        settings: project.verify.clone(),
        sandbox: sandbox::Settings::of(config, project),
        offers: Vec::new(),
        accept: Accept::Nothing,
        accepted_earlier: Default::default(),
        work: config.state.work(&project.name),
        distribution_memo: config.state.mirrors(&project.name).join("distribution"),
        scratch: config.state.disposable(&project.name).join("verify"),
    }
}

/// Needs the project's lock.
pub fn check_out(
    session: Session,
    project: &Project,
    plan: &Plan,
    folders: &Folders,
) -> Result<()> {
    Remotes::with(session, project, |remotes| {
        folders.reset()?;
        check_out_one(remotes.header(), &plan.bump, &folders.version)?;
        plan.source
            .iter()
            .try_for_each(|source| check_out_one(&remotes.source, source, &folders.source))
    })
}

fn check_out_one(upstream: &Upstream, snapshot: &Snapshot, folder: &Path) -> Result<()> {
    let remote = &upstream.remote;
    ensure!(
        remote.obtain(snapshot.id()?, upstream.branch)?,
        Final(format!("{remote} no longer has the planned commit {}", snapshot.commit))
    );
    remote.check_out(snapshot, folder)
}
