//! What can be known to fail before anything is pushed. The plan and `check` both ask here.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind, describe};
use debwright_deb::roots::LocalArchive;
use debwright_deb::{Distribution, Vendor};
use debwright_job::build::{self, BuildSystem};
use debwright_job::gates::{self, Unmet};
use debwright_model::config::{Config, Project, Target};
use debwright_model::version::Version;
use debwright_model::{Architecture, Artifact, TargetName, merge_by_target};
use debwright_repository::{Health, Repositories, Repository};
use debwright_sandbox::Sandbox;
use jiff::Timestamp;

use super::tags::{self, Made};
use crate::session::Session;
use crate::targets::environment::EnvironmentSpec;

/// What [`try_targets`] has found.
#[derive(Default)]
pub struct Tried {
    pub problems: Vec<Diagnostic>,
    /// For each target, the versions of its build packages.
    layers: Vec<BTreeMap<String, String>>,
}

impl Tried {
    pub fn into_result(self) -> Result<Vec<BTreeMap<String, String>>> {
        match Diagnostic::join(self.problems) {
            Some(problems) => bail!(problems),
            None => Ok(self.layers),
        }
    }
}

/// Makes the targets' layers if need be, and finds all that would stop the build, the packaging or
/// the verification. `exists` answers for a path in the source. Without it, only what needs no
/// source is checked. `version` is that of the coming release, if it is known.
pub fn try_targets(
    session: Session,
    project: &Project,
    targets: &[&Target],
    exists: Option<&dyn Fn(&Path) -> bool>,
    version: Option<&Version>,
) -> Tried {
    let mut layers = Vec::new();
    let mut found = Vec::new();
    for target in targets {
        let problems = match EnvironmentSpec::today(session.config, project, target)
            .site(session, Architecture::host())
        {
            Ok(site) => {
                layers.push(site.build_packages());
                let mut problems = problems_of(session, target, &site.sandbox, exists);
                if let Some(version) = version
                    && let Err(error) =
                        refuse_outranked(session, project, target, &site.sandbox, version)
                {
                    problems.push(Diagnostic::of(&error));
                }
                // Only a failure to obtain the roots can go away by itself.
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
    Tried { problems: merge_problems(&found, targets.len()), layers }
}

/// Each problem once. It names its targets, unless all of them have it.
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

fn problems_of(
    session: Session,
    target: &Target,
    sandbox: &debwright_sandbox::Settings,
    exists: Option<&dyn Fn(&Path) -> bool>,
) -> Vec<Diagnostic> {
    let mut problems = gates::preflight(&target.verify, sandbox);
    if session.config.stack.contains(&sandbox.project) && !debwright_repository::has_solver() {
        problems.push(
            Diagnostic::new("`needs` requires apt, to check that the channel still installs")
                .hint("install the package apt"),
        );
    }
    // Another machine's sandbox and packages are tried by `check`, and by the job itself.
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
    let architecture = build::target(&target.build);
    if is_local && !target.name.is_named() && architecture != Architecture::host() {
        let mismatch = format!("the build's compiler is for {}", architecture.name);
        problems.extend(gates::cannot_test_foreign(&target.verify, &mismatch));
    }
    if is_local {
        let work = session.config.state.work(&sandbox.project);
        problems.extend(
            Sandbox::for_build(sandbox, &work, session.stop)
                .err()
                .map(|error| Diagnostic::of(&error)),
        );
        problems.extend(build::missing_packages(&target.build, sandbox));
        problems.extend(build::test_obstacle(&target.build, sandbox));
    } else if sandbox.environment.is_host() {
        problems.extend(
            build::configured_environment(&target.build).err().map(|error| Diagnostic::of(&error)),
        );
    }
    if sandbox.environment.build_root().exists() && (is_local || !sandbox.environment.is_host()) {
        match exists
            .map_or(Ok(BuildSystem::Custom), |exists| BuildSystem::detect(&target.build, exists))
        {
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

/// Fails if apt would prefer the distribution's packages to ours, as far as their names are known.
fn refuse_outranked(
    session: Session,
    project: &Project,
    target: &Target,
    sandbox: &debwright_sandbox::Settings,
    version: &Version,
) -> Result<()> {
    let names = expected_names(session.config, project, target, version)?;
    let memo = target.name.within(&session.config.state.mirrors(&project.name).join("expected"));
    let archive = &LocalArchive::of(sandbox, Some(&memo), session.stop);
    Distribution { system: sandbox.environment.build_root(), archive, stop: session.stop }
        .refuse_outranked(&names, &target.name.version(version))
}

/// Fails if the repository would not take this version, and returns warnings. `same_build` has the
/// version and the packages of a run that built the same.
pub fn try_publish(
    session: Session,
    project: &Project,
    version: &Version,
    last: Option<&Made>,
    same_build: Option<(&Version, &[Artifact])>,
) -> Result<Vec<String>> {
    let config = session.config;
    let (health, repository) = (Health::new(config), Repository::new(config));
    let mut warnings = health.preflight(Timestamp::now())?;
    if let Some(last) = last {
        let tag = tags::tag_name(&project.name, &last.number);
        health.check_not_lost(&tag)?;
        if !health.has_repository()? {
            warnings.push(format!("{tag} was released before, but {} holds no repository. A new one is started; if clients use the old one, restore it and its key instead", repository.dir().display()));
        }
    }
    for target in &project.targets {
        let repository = repository.of(target.name.distribution());
        let mut names = expected_names(config, project, target, version)?;
        let is_series = target.package.as_ref().is_some_and(|table| table.side_by_side);
        if let Some((version, packages)) = same_build.filter(|_| !is_series) {
            names.extend(names_at(&target.name.version(version), packages));
        }
        repository.check_version_increases(
            &project.name,
            &project.channel,
            version,
            &target.name,
            &names,
        )?;
    }
    if let Some(table) = &config.apt.s3 {
        match debwright_repository::try_bucket(&config.into(), table, session.stop) {
            // It may be back by the time that the packages are made.
            Err(error) if error.is_transient() => {
                warnings.push(format!("{} cannot be read now: {}", table.url, describe(&error)));
            }
            tried => tried.with_context(|| format!("{} would not take the release", table.url))?,
        }
    }
    debwright_repository::refuse_outdated(&config.into(), session.stop)?;
    warnings.extend(odd_suites(config, project));
    if !project.distributions.is_empty()
        && let Some(left) =
            Repositories::new(config).stranded_at_top_level(&project.name, &project.channel)?
    {
        warnings.push(format!(
            "clients of {} itself stay at {} and get no more updates of {}; give each the sources of its distribution, from `debwright repo key --distribution NAME`",
            repository.dir().display(),
            left.release.version,
            project.name
        ));
    }
    Ok(warnings)
}

/// A table that was copied may have kept its suite.
fn odd_suites(config: &Config, project: &Project) -> impl Iterator<Item = String> {
    project.distributions.iter().filter_map(|name| {
        let (usual, suite) = (Vendor::usual_suite(name)?, &config.distributions.get(name)?.suite);
        let is_other = !suite.as_str().starts_with(usual) && !suite.as_str().ends_with("stable");
        is_other.then(|| format!("{name} is {usual}, but [distribution.{name}] builds in {suite}"))
    })
}

/// The packages that the target's next release will have under its own version, as far as that is
/// known before the build.
fn expected_names(
    config: &Config,
    project: &Project,
    target: &Target,
    version: &Version,
) -> Result<Vec<String>> {
    let table = &target.recipe.tables(config.directory(), version)?.package;
    let listing =
        Repository::new(config).of(target.name.distribution()).listing(&project.channel)?;
    let Some(last) = listing.current(&project.name).filter(|_| table.split && !table.side_by_side)
    else {
        return Ok(debwright_deb::likely_names(&project.name, table));
    };
    let next_name = |name: String| {
        let settings = table.settings(&name, false);
        settings.epoch.is_none().then(|| settings.name.map_or(name, |name| name.to_string()))
    };
    Ok(names_at(&target.name.version(&last.version), &last.packages)
        .filter_map(next_name)
        .collect())
}

/// A package with an epoch of its own has another version than its release.
fn names_at(version: &Version, packages: &[Artifact]) -> impl Iterator<Item = String> {
    packages.iter().filter(move |it| it.version.as_ref() == Some(version)).map(|it| it.name.clone())
}

/// What is wrong with the repository, on a night that publishes nothing.
pub fn warnings_of_a_quiet_night(
    config: &Config,
    project: &Project,
    since: &Version,
) -> Vec<String> {
    let (health, channel) = (Health::new(config), &project.channel);
    let of = |target: &Target| {
        Repository::new(config).of(target.name.distribution()).current_versions(&project.name)
    };
    let current: Result<Vec<_>> =
        health.check_present().and_then(|()| project.targets.iter().map(of).collect());
    let missing = match current {
        Ok(all) if all.iter().all(|it| it.contains(&(channel.clone(), since.clone()))) => None,
        Ok(_) => Some(format!(
            "{since} is not the current release of {channel}: it was withdrawn, or a distribution lacks it. The next release needs a new commit, or must be forced."
        )),
        Err(error) => Some(describe(&error)),
    };
    missing.into_iter().chain(health.date_warning(Timestamp::now())).collect()
}
