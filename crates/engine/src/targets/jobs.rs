//! From a plan to a job: its description.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use debwright_base::lock::Lock;
use debwright_job::gates::Accept;
use debwright_job::{JobSpec, VerifySpec, build};
use debwright_model::config::{Config, Project};
use debwright_model::version::Version;
use debwright_model::{Channel, ProjectName, TargetName};
use debwright_repository::{Publication, Repositories};

use crate::planning::plan::Plan;
use crate::session::Session;
use crate::stacks::dependencies;

pub fn describe(
    config: &Config,
    project: &Project,
    plan: &Plan,
    sandbox: &debwright_sandbox::Settings,
    out: PathBuf,
) -> Result<JobSpec> {
    let target = plan.target(&sandbox.target)?;
    let tables = target.recipe.tables(config.directory(), &plan.version)?;
    let mut current = BTreeSet::new();
    let needs = target.needs.iter().filter(|publication| current.insert(&publication.project));
    let against = needs.map(|publication| format!("Built against {}.", publication.id()));
    Ok(JobSpec {
        version: target.name.version(&plan.version),
        build: plan.number.build,
        time: plan.time,
        channel: plan.channel.clone(),
        changelog: plan.changelog.iter().cloned().chain(against).collect(),
        earlier_changelog: target.earlier_changelog.clone(),
        commit: plan.bump.commit.clone(),
        source_commit: plan.source_commit.clone(),
        header_apart: plan.source.is_some(),
        recipe: target.recipe.without_root(),
        environment: build::configured_environment(&tables.build)?.into_iter().collect(),
        config_directory: config.directory().to_owned(),
        baseline: None,
        abi_breaks: target.abi_breaks.clone(),
        compiles_everything: false,
        reuses_staging: false,
        keeps_staging: false,
        is_needed: plan.is_needed,
        needs_directory: target.name.within(&config.state.disposable(&project.name).join("needs")),
        out,
        gates: VerifySpec {
            needs: dependencies::frozen(&target.needs)?,
            ..gates(config, project, sandbox.clone())
        },
    })
}

/// What a release of this version follows in the channel. A later series is not among that.
pub fn publications(
    config: &Config,
    project: &Project,
    target: &TargetName,
    channel: &Channel,
    version: &Version,
) -> Result<Vec<Publication>> {
    let mut publications = Repositories::new(config).with_target(target, &project.name, channel)?;
    let table = project.target(target).map_or(&project.package, |it| &it.package);
    if table.as_ref().is_some_and(|table| table.side_by_side) {
        publications.retain(|publication| {
            publication.project == project.name || publication.release.version <= *version
        });
    }
    Ok(publications)
}

/// A directory for testing published packages, and its lock. That needs no project lock, so it can
/// happen while the project builds, or for a preview.
pub fn spare_scratch(
    session: Session,
    project: &ProjectName,
    target: &TargetName,
) -> Result<(Lock, PathBuf)> {
    let state = &session.config.state;
    let name = format!("retest-{project}-{target}").replace('/', "-");
    let lock = Lock::acquire(&state.lock(&name), session.stop, || {})?;
    Ok((lock, target.within(&state.disposable(project).join("retest"))))
}

/// With no break accepted.
pub fn gates(
    config: &Config,
    project: &Project,
    sandbox: debwright_sandbox::Settings,
) -> VerifySpec {
    let (name, target, state) = (&project.name, &sandbox.target, &config.state);
    VerifySpec {
        project: name.clone(),
        settings: project.target(target).map_or(&project.verify, |it| &it.verify).clone(),
        is_published: false,
        needs: Vec::new(),
        accept: Accept::Nothing,
        accepted_earlier: Default::default(),
        work: target.within(&state.work(name)),
        scratch: target.within(&state.disposable(name).join("verify")),
        sandbox,
    }
}
