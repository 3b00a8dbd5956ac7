//! From a plan to a job: its description, and its sources.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::needs;
use super::plan::Plan;
use super::remotes::{Remotes, Upstream};
use super::session::Session;
use super::site::Site;
use crate::apt::{Offer, Repositories};
use crate::base::error::Final;
use crate::build::Folders;
use crate::config::{Config, Project, Tables};
use crate::git::Snapshot;
use crate::job::{Description, Gates};
use crate::model::{Channel, TargetName};
use crate::sandbox;
use crate::verify::Accept;
use crate::version::DebVersion;

/// With the tables that the plan has frozen.
pub fn site(session: Session, project: &Project, plan: &Plan, name: &TargetName) -> Result<Site> {
    let target = plan.target(name)?;
    let Tables { build, root, suite, .. } =
        target.recipe.tables(session.config.folder(), &plan.version)?;
    Site::new(session, &project.name, &target.name, &build, root.as_ref(), suite.as_ref())
}

/// With an empty channel.
pub fn describe(
    config: &Config,
    project: &Project,
    plan: &Plan,
    site: &Site,
    out: PathBuf,
) -> Result<Description> {
    let target = plan.target(&site.sandbox.target)?;
    let mut current = BTreeSet::new();
    let needs = target.needs.iter().filter(|offer| current.insert(&offer.project));
    let against = needs.map(|offer| format!("Built against {}.", offer.id()));
    Ok(Description {
        version: target.name.version(&plan.version),
        build: plan.number.build,
        time: plan.time,
        channel: plan.channel.clone(),
        changelog: plan.changelog.iter().cloned().chain(against).collect(),
        earlier_changelog: target.earlier_changelog.clone(),
        commit: plan.bump.commit.clone(),
        source_commit: plan.source_commit.clone(),
        header_apart: plan.source.is_some(),
        recipe: target.recipe.clone(),
        config_folder: config.folder().to_owned(),
        baseline: None,
        is_needed: plan.is_needed,
        needs_folder: target.name.within(&config.state.disposable(&project.name).join("needs")),
        out,
        gates: Gates {
            needs: needs::frozen(&target.needs)?,
            ..gates(config, project, site.sandbox.clone())
        },
    })
}

/// What a release of this version follows in the channel. A later series is not among that.
pub fn offers(
    config: &Config,
    project: &Project,
    target: &TargetName,
    channel: &Channel,
    version: &DebVersion,
) -> Result<Vec<Offer>> {
    let mut offers = Repositories::new(config).with_target(target, &project.name, channel)?;
    let table = project.target(target).map_or(&project.package, |it| &it.package);
    if table.as_ref().is_some_and(|table| table.side_by_side) {
        offers.retain(|offer| offer.project == project.name || offer.release.version <= *version);
    }
    Ok(offers)
}

/// With an empty channel, and no break accepted.
pub fn gates(config: &Config, project: &Project, sandbox: sandbox::Settings) -> Gates {
    let (name, target, state) = (&project.name, &sandbox.target, &config.state);
    Gates {
        project: name.clone(),
        settings: project.target(target).map_or(&project.verify, |it| &it.verify).clone(),
        offers: Vec::new(),
        needs: Vec::new(),
        accept: Accept::Nothing,
        accepted_earlier: Default::default(),
        work: target.within(&state.work(name)),
        distribution_memo: target.within(&state.mirrors(name).join("distribution")),
        scratch: target.within(&state.disposable(name).join("verify")),
        sandbox,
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
