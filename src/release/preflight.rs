//! What can be known to fail before anything is pushed. The plan and `check` both ask here.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;

use super::remotes::Remotes;
use super::session::Session;
use super::tags::{self, Made};
use crate::apt::{Health, Repository};
use crate::base::error::describe;
use crate::build::{self, BuildSystem};
use crate::config::{Config, Project};
use crate::deb::Deb;
use crate::git::Oid;
use crate::model::Artifact;
use crate::sandbox::{self, Sandbox};
use crate::version::header::HeaderFile;
use crate::version::{DebVersion, Number};

/// Everything that would stop the build, the packaging or the verification of this source commit.
pub fn build_problems(
    session: Session,
    project: &Project,
    remotes: &Remotes,
    tip: Oid,
) -> Vec<String> {
    let exists = |path: &Path| remotes.source.remote.mirror.may_have(tip, path);
    problems_with(session, project, Some(&exists))
}

/// `exists` answers for a path in the source. Without it, only what needs no source is checked.
pub fn problems_with(
    session: Session,
    project: &Project,
    exists: Option<&dyn Fn(&Path) -> bool>,
) -> Vec<String> {
    let config = session.config;
    let settings = sandbox::Settings::of(config, project);
    let root = settings.system_folder();
    let mut problems = crate::verify::preflight(&project.verify, &settings);
    if let Err(error) =
        Sandbox::for_build(&settings, &config.state.work(&project.name), session.stop)
    {
        problems.push(describe(&error));
    }
    if root.exists() {
        match exists
            .map_or(Ok(BuildSystem::Custom), |exists| BuildSystem::detect(&project.build, exists))
        {
            Ok(system) => problems.extend(build::problems(&project.build, system, root)),
            Err(error) => problems.push(describe(&error)),
        }
        if let Some(package) = &project.package {
            problems.extend(crate::deb::preflight(package, root, exists.unwrap_or(&|_| true)));
        }
    }
    problems.dedup();
    problems
}

/// The number in the header at the tip.
pub fn current_number(project: &Project, remotes: &Remotes, tip: Oid) -> Result<Number> {
    let config = project.header()?;
    let bytes = tags::read_header(&remotes.header().remote.mirror, tip, config)?;
    Number::read(HeaderFile { path: &config.file, bytes: &bytes }, config.macros())
}

/// Fails if the repository would not take this version, and returns warnings. `same_build` has the
/// version and the packages of a run that built the same.
pub fn try_publish(
    config: &Config,
    project: &Project,
    version: &DebVersion,
    last: Option<&Made>,
    same_build: Option<(&DebVersion, &[Artifact])>,
) -> Result<Vec<String>> {
    let (health, repository) = (Health::new(config), Repository::new(config));
    let mut warnings = health.preflight(Timestamp::now())?;
    if let Some(last) = last {
        let tag = tags::tag_name(&project.name, &last.number);
        health.check_not_lost(&tag)?;
        if !repository.exists()? {
            warnings.push(format!("{tag} was released before, but {} holds no repository. A new one is started; if clients use the old one, restore it and its key instead", repository.dir().display()));
        }
    }
    let mut names = expected_names(&repository, project)?;
    names
        .extend(same_build.into_iter().flat_map(|(version, packages)| names_at(version, packages)));
    repository.check_rises(&project.name, &project.channel, version, &names)?;
    Ok(warnings)
}

/// The packages that the project's next release will have under its own version, as far as that is
/// known before the build.
pub fn expected_names(repository: &Repository, project: &Project) -> Result<Vec<String>> {
    let (table, listing) = (project.package()?, repository.listing(&project.channel)?);
    let Some(last) = listing.current(&project.name).filter(|_| table.split) else {
        return Ok(crate::deb::likely_names(&project.name, table));
    };
    let next_name = |name: String| {
        let settings = table.settings(&name, false);
        settings.epoch.is_none().then(|| settings.name.map_or(name, |name| name.to_string()))
    };
    Ok(names_at(&last.version, &last.packages).filter_map(next_name).collect())
}

/// A package with an epoch of its own has another version than its release.
fn names_at(version: &DebVersion, packages: &[Artifact]) -> impl Iterator<Item = String> {
    let debs = packages.iter().filter_map(|package| Deb::open(&package.path).ok());
    debs.filter(move |deb| deb.version == *version).map(|deb| deb.name)
}

/// What is wrong with the repository, on a night that publishes nothing.
pub fn warnings_of_a_quiet_night(
    config: &Config,
    project: &Project,
    since: &DebVersion,
) -> Vec<String> {
    let (health, channel) = (Health::new(config), &project.channel);
    let current = health
        .check_present()
        .and_then(|()| Repository::new(config).current_versions(&project.name));
    let missing = match current {
        Ok(current) if current.contains(&(channel.clone(), since.clone())) => None,
        Ok(_) => Some(format!(
            "{since} is not the current release of {channel} here: it was withdrawn, lost, or published elsewhere. --force makes a new release"
        )),
        Err(error) => Some(describe(&error)),
    };
    missing.into_iter().chain(health.date_warning(Timestamp::now())).collect()
}
