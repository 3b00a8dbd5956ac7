//! Builds the description of a target's job from the plan and the config.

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
use debwright_sandbox::Settings;

use crate::planning::plan::Plan;
use crate::session::Session;
use crate::stacks::dependencies;

/// Returns the description of the job for the target that `sandbox` names. The packages are written
/// to `out`.
pub fn describe(
    config: &Config,
    project: &Project,
    plan: &Plan,
    sandbox: &Settings,
    out: PathBuf,
) -> Result<JobSpec> {
    let target = plan.target(&sandbox.target)?;
    let tables = target.recipe.tables(config.directory(), &plan.version)?;
    let mut seen_projects = BTreeSet::new();
    let needs =
        target.needs.iter().filter(|publication| seen_projects.insert(&publication.project));
    let built_against = needs.map(|publication| format!("Built against {}.", publication.id()));
    Ok(JobSpec {
        version: target.name.version(&plan.version),
        build: plan.number.build,
        time: plan.time,
        channel: plan.channel.clone(),
        changelog: plan.changelog.iter().cloned().chain(built_against).collect(),
        earlier_changelog: target.earlier_changelog.clone(),
        commit: plan.bump.commit.clone(),
        source_commit: plan.source_commit.clone(),
        has_separate_header_checkout: plan.source.is_some(),
        recipe: target.recipe.without_root(),
        environment: build::configured_environment(&tables.build)?.into_iter().collect(),
        config_directory: config.directory().to_owned(),
        baseline: None,
        abi_breaks: target.abi_breaks.clone(),
        compiles_everything: false,
        reuses_staging: false,
        keeps_staging: false,
        has_dependants: plan.has_dependants,
        dependencies_directory: target
            .name
            .subdirectory_of(&config.state.disposable(&project.name).join("needs")),
        output_directory: out,
        verify: VerifySpec {
            dependencies: dependencies::frozen(&target.needs)?,
            ..verify_spec(config, project, sandbox.clone())
        },
    })
}

/// Returns the publications that precede a release of this version in the channel. A later series
/// is left out.
///
/// If a maintenance release is the first of its project in the channel, the `previous` release
/// comes from any other channel, because the clients of a new channel have that release already.
pub fn publications(
    config: &Config,
    project: &Project,
    target: &TargetName,
    channel: &Channel,
    version: &Version,
    previous: Option<&Version>,
) -> Result<Vec<Publication>> {
    let repositories = Repositories::new(config);
    let mut publications = repositories.publications_for_target(target, &project.name, channel)?;
    let is_own = |publication: &Publication| publication.project == project.name;
    if project.maintenance_branch.is_some() && !publications.iter().any(is_own) {
        for other in repositories.suite_names()? {
            let mut found = repositories.publications_for_target(target, &project.name, &other)?;
            found.retain(|publication| {
                is_own(publication) && Some(&publication.release.version) == previous
            });
            if let Some(publication) = found.pop() {
                publications.push(publication);
                publications.sort_by_cached_key(Publication::id);
                break;
            }
        }
    }
    let table = project.target(target).map_or(&project.package, |target| &target.package);
    if table.as_ref().is_some_and(|table| table.side_by_side) {
        publications.retain(|publication| {
            publication.project == project.name || publication.release.version <= *version
        });
    }
    Ok(publications)
}

/// Returns a directory for testing published packages, and its lock. Such a test needs no project
/// lock, so it can run while the project builds, or for a preview.
pub(crate) fn retest_scratch(
    session: Session,
    project: &ProjectName,
    target: &TargetName,
) -> Result<(Lock, PathBuf)> {
    let state = &session.config.state;
    let name = format!("retest-{project}-{target}").replace('/', "-");
    let lock = Lock::acquire(&state.lock(&name), session.stop, || {})?;
    Ok((lock, target.subdirectory_of(&state.disposable(project).join("retest"))))
}

/// Returns the description of a target's gates, with no ABI break accepted.
pub fn verify_spec(config: &Config, project: &Project, sandbox: Settings) -> VerifySpec {
    let name = &project.name;
    let target = &sandbox.target;
    let state = &config.state;
    VerifySpec {
        project: name.clone(),
        settings: project.target(target).map_or(&project.verify, |target| &target.verify).clone(),
        is_published: false,
        has_build_environment: true,
        dependencies: Vec::new(),
        version_macros: project.version.iter().flat_map(|table| table.macros()).collect(),
        accept: Accept::Nothing,
        accepted_earlier: BTreeSet::new(),
        work: target.subdirectory_of(&state.work(name)),
        scratch: target.subdirectory_of(&state.disposable(name).join("verify")),
        sandbox,
    }
}
