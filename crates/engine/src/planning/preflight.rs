//! Finds the failures that can be predicted before anything is pushed. Both the plan step and
//! `debwright check` use these checks.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind, describe};
use debwright_deb::roots::{LayerContents, LocalArchive};
use debwright_deb::{Distribution, Vendor, likely_names};
use debwright_job::build::{self, BuildSystem};
use debwright_job::gates::{self, Unmet};
use debwright_model::config::{Config, Project, Target};
use debwright_model::version::Version;
use debwright_model::{Architecture, Artifact, TargetName, merge_by_target};
use debwright_repository::{
    Health, Refused, Repositories, Repository, check_bucket, check_mirror_not_ahead, has_solver,
};
use debwright_sandbox::{Sandbox, Settings};
use jiff::Timestamp;

use super::tags::{self, RecordedRelease};
use crate::session::Session;
use crate::targets::environment::EnvironmentSpec;

/// What the checks know about the commit that is going to be built.
pub struct SourceFacts<'a> {
    /// Reports whether a path exists in the source.
    pub exists: &'a dyn Fn(&Path) -> bool,
    /// The contents of each target's build layer. Without an entry, the last known contents apply.
    pub layers: BTreeMap<TargetName, LayerContents>,
}

/// The result of [`try_targets`].
#[derive(Default)]
pub struct TargetPreflight {
    pub problems: Vec<Diagnostic>,
    /// For each target, the versions of its build packages.
    layers: Vec<BTreeMap<String, String>>,
}

impl TargetPreflight {
    /// Returns the versions of each target's build packages, or fails with all problems.
    pub(crate) fn into_result(self) -> Result<Vec<BTreeMap<String, String>>> {
        match Diagnostic::join(self.problems) {
            Some(problems) => bail!(problems),
            None => Ok(self.layers),
        }
    }
}

/// Creates the targets' build layers if necessary, and finds everything that would stop the build,
/// the packaging or the verification.
///
/// Without `source`, only the checks that need no source are made. `version` is the version of the
/// coming release, if it is known.
pub fn try_targets(
    session: Session,
    project: &Project,
    targets: &[&Target],
    source: Option<&SourceFacts>,
    version: Option<&Version>,
) -> TargetPreflight {
    let mut layers = Vec::new();
    let mut found = Vec::new();
    for target in targets {
        let mut spec = EnvironmentSpec::current(session.config, project, target);
        if let Some(layer) = source.and_then(|source| source.layers.get(&target.name)) {
            spec.layer = layer.clone();
        }
        let exists = source.map(|source| source.exists);
        let problems = match spec.prepare(session, Architecture::host()) {
            Ok(environment) => {
                layers.push(environment.build_packages());
                let mut problems = target_problems(session, target, &environment.sandbox, exists);
                if let Some(version) = version
                    && let Err(error) =
                        refuse_outranked(session, project, target, &environment.sandbox, version)
                {
                    problems.push(Diagnostic::of(&error));
                }
                // Only a failure to obtain the roots can be transient.
                for problem in &mut problems {
                    problem.kind = ErrorKind::Other;
                }
                problems
            }
            Err(error) => {
                let kind =
                    if error.is_transient() { ErrorKind::Transient } else { ErrorKind::Other };
                vec![Diagnostic { kind, ..Diagnostic::of(&error) }]
            }
        };
        found.extend(problems.into_iter().map(|problem| (target.name.clone(), problem)));
    }
    TargetPreflight { problems: merge_problems(&found, targets.len()), layers }
}

/// Merges equal problems. A merged problem names its targets, unless it affects all of them.
fn merge_problems(found: &[(TargetName, Diagnostic)], target_count: usize) -> Vec<Diagnostic> {
    let mut merged = Vec::new();
    for (index, (_, problem)) in found.iter().enumerate() {
        if found[..index].iter().any(|(_, earlier)| earlier == problem) {
            continue;
        }
        let same: Vec<_> = found
            .iter()
            .filter(|(_, other)| other == problem)
            .map(|(target, other)| (target.clone(), other.message.clone()))
            .collect();
        merged.push(Diagnostic {
            message: merge_by_target(&same, target_count).concat(),
            ..problem.clone()
        });
    }
    merged
}

fn target_problems(
    session: Session,
    target: &Target,
    sandbox: &Settings,
    exists: Option<&dyn Fn(&Path) -> bool>,
) -> Vec<Diagnostic> {
    let mut problems = gates::preflight(&target.verify, sandbox);
    if session.config.stack.contains(&sandbox.project) && !has_solver() {
        problems.push(
            Diagnostic::new("`needs` requires apt, to check that the channel still installs")
                .hint("install the package apt"),
        );
    }

    // An executor's sandbox and packages are tested by `debwright check` and by the job itself.
    let is_local = target.executor.is_none();
    for gate in gates::GATES {
        let has_own_executor = gate.name == gates::SMOKE && target.verify.executor.is_some();
        if is_local
            && !has_own_executor
            && let Some(Unmet::Fail(problem)) = gate.unmet_requirement(&target.verify, sandbox)
        {
            problems.push(problem);
        }
    }
    let architecture = build::target_architecture(&target.build);
    if is_local && !target.name.is_named() && architecture != Architecture::host() {
        let mismatch = format!("the build's compiler is for {}", architecture.name);
        problems.extend(gates::cannot_test_foreign(&target.verify, &mismatch));
    }

    if is_local {
        let work = session.config.state.work(&sandbox.project);
        if let Err(error) = Sandbox::for_build(sandbox, &work, session.stop) {
            problems.push(Diagnostic::of(&error));
        }
        problems.extend(build::missing_packages(&target.build, sandbox));
        problems.extend(build::test_obstacle(&target.build, sandbox));
    } else if sandbox.environment.is_host()
        && let Err(error) = build::configured_environment(&target.build)
    {
        problems.push(Diagnostic::of(&error));
    }

    if sandbox.environment.build_root().exists() && (is_local || !sandbox.environment.is_host()) {
        let system = match exists {
            Some(exists) => BuildSystem::detect(&target.build, target.packager(), exists),
            None => Ok(BuildSystem::Custom),
        };
        match system {
            Ok(system) => problems.extend(build::problems(&target.build, system, sandbox)),
            Err(error) => problems.push(Diagnostic::of(&error)),
        }
        if let Some(package) = &target.package {
            problems.extend(debwright_deb::preflight(
                package,
                &target.name,
                sandbox.environment.build_root(),
                exists.unwrap_or(&|_| true),
            ));
        }
    }
    problems
}

/// Fails if apt would prefer the distribution's packages to the release's packages. Only the
/// package names that are known before the build are checked.
fn refuse_outranked(
    session: Session,
    project: &Project,
    target: &Target,
    sandbox: &Settings,
    version: &Version,
) -> Result<()> {
    let names = expected_names(session.config, project, target, version)?;
    let cache =
        target.name.subdirectory_of(&session.config.state.mirrors(&project.name).join("expected"));
    let archive = &LocalArchive::of(sandbox, Some(&cache), session.stop);
    Distribution { system: sandbox.environment.build_root(), archive, stop: session.stop }
        .refuse_outranked(&names, &target.name.version(version))
}

/// Fails if the repository would refuse this version, and otherwise returns warnings. `same_build`
/// has the version and the packages of an earlier run with the same inputs.
pub(crate) fn try_publish(
    session: Session,
    project: &Project,
    version: &Version,
    last: Option<&RecordedRelease>,
    same_build: Option<(&Version, &[Artifact])>,
) -> Result<Vec<String>> {
    let config = session.config;
    let health = Health::new(config);
    let repository = Repository::new(config);
    let mut warnings = health.preflight(Timestamp::now())?;
    if let Some(last) = last {
        let tag = tags::tag_name(&project.name, &last.number);
        health.check_not_lost(&tag)?;
        if !health.has_repository()? {
            warnings.push(format!(
                "{tag} was released before, but {} contains no repository, so this release \
                 starts a new one; clients of the old repository need that repository and its key \
                 to be restored",
                repository.dir().display()
            ));
        }
    }

    for target in &project.targets {
        let repository = repository.of(target.name.distribution());
        let mut names = expected_names(config, project, target, version)?;
        let is_series = target.package.as_ref().is_some_and(|table| table.side_by_side);
        if !is_series && let Some((version, packages)) = same_build {
            names.extend(names_at(&target.name.version(version), packages));
        }
        let is_outdated = || {
            let current = repository.current_versions(&project.name)?;
            anyhow::Ok(
                current
                    .iter()
                    .any(|(channel, current)| *channel == project.channel && current > version),
            )
        };
        let increases = repository.check_version_increases(
            &project.name,
            &project.channel,
            version,
            &target.name,
            &names,
        );
        match increases {
            Err(error)
                if project.maintenance_branch.is_some()
                    && error.is::<Refused>()
                    && is_outdated()? =>
            {
                let channel = &project.channel;
                let message = format!(
                    "{channel} has moved on to a later version than {} {version}, so its clients \
                     would never get this release",
                    project.name
                );
                bail!(Diagnostic::new(message).hint("give the branch a channel of its own"));
            }
            other => other?,
        }
    }

    if let Some(table) = &config.apt.s3 {
        match check_bucket(&config.into(), table, session.stop) {
            // The bucket may be reachable again by the time that the packages are made.
            Err(error) if error.is_transient() => {
                warnings.push(format!("{} cannot be read now: {}", table.url, describe(&error)));
            }
            result => {
                result.with_context(|| format!("{} would not accept the release", table.url))?;
            }
        }
    }
    check_mirror_not_ahead(&config.into(), session.stop)?;

    warnings.extend(unexpected_suites(config, project));
    if !project.distributions.is_empty()
        && let Some(stranded) =
            Repositories::new(config).stranded_at_top_level(&project.name, &project.channel)?
    {
        warnings.push(format!(
            "clients that use the top level of {} stay at {} and get no more updates of {}; give \
             each client the APT sources for its distribution, which `debwright repo key \
             --distribution NAME` prints",
            repository.dir().display(),
            stranded.release.version,
            project.name
        ));
    }
    Ok(warnings)
}

/// Warns about each distribution whose suite does not match its name. A table that was copied in
/// the config may still have the original's suite.
fn unexpected_suites(config: &Config, project: &Project) -> impl Iterator<Item = String> {
    project.distributions.iter().filter_map(|name| {
        let usual = Vendor::usual_suite(name)?;
        let suite = &config.distributions.get(name)?.suite;
        let is_other = !suite.as_str().starts_with(usual) && !suite.as_str().ends_with("stable");
        is_other.then(|| format!("{name} is {usual}, but [distribution.{name}] builds in {suite}"))
    })
}

/// Returns the names of the packages that will have the version of the target's next release, as
/// far as they are known before the build.
fn expected_names(
    config: &Config,
    project: &Project,
    target: &Target,
    version: &Version,
) -> Result<Vec<String>> {
    let table = &target.recipe.tables(config.directory(), version)?.package;
    let listing =
        Repository::new(config).of(target.name.distribution()).listing(&project.channel)?;
    let last = match listing.current(&project.name) {
        None if table.is_own_packaging() => return Ok(Vec::new()),
        Some(last) if table.split && !table.side_by_side => last,
        _ => return Ok(likely_names(&project.name, table)),
    };
    let next_name = |name: String| {
        let settings = table.settings(&name, false);
        settings.epoch.is_none().then(|| settings.name.map_or(name, |name| name.to_string()))
    };
    Ok(names_at(&target.name.version(&last.version), &last.packages)
        .filter_map(next_name)
        .collect())
}

/// Returns the names of the packages that have this version. A package with its own epoch has a
/// different version than its release.
fn names_at(version: &Version, packages: &[Artifact]) -> impl Iterator<Item = String> {
    packages
        .iter()
        .filter(move |package| package.version.as_ref() == Some(version))
        .map(|package| package.name.clone())
}

/// Returns warnings about the repository, for a run that has nothing to release.
pub(crate) fn warnings_without_release(
    config: &Config,
    project: &Project,
    since: &Version,
) -> Vec<String> {
    let health = Health::new(config);
    let channel = &project.channel;
    let current_versions = |target: &Target| {
        Repository::new(config).of(target.name.distribution()).current_versions(&project.name)
    };
    let current: Result<Vec<_>> = health
        .check_present()
        .and_then(|()| project.targets.iter().map(current_versions).collect());
    let missing = match current {
        Ok(all)
            if all.iter().all(|versions| versions.contains(&(channel.clone(), since.clone()))) =>
        {
            None
        }
        Ok(_) => Some(format!(
            "{since} is not the current release of {channel}: it was withdrawn, or a \
             distribution lacks it; to release again, push a new commit or force the release"
        )),
        Err(error) => Some(describe(&error)),
    };
    missing.into_iter().chain(health.date_warning(Timestamp::now())).collect()
}
