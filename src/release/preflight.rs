//! What can be known to fail before anything is pushed. The plan and `check` both ask here.

use std::path::Path;

use anyhow::Result;

use super::progress::Session;
use super::repositories::Repositories;
use super::tags;
use crate::base::error::describe;
use crate::build::{self, BuildSystem};
use crate::config::Project;
use crate::git::Oid;
use crate::sandbox::{self, Sandbox};
use crate::version::Number;
use crate::version::header::HeaderFile;

/// Everything that would stop the build, the packaging or the verification of this source commit.
pub fn build_problems(
    session: Session,
    project: &Project,
    repositories: &Repositories,
    tip: Oid,
) -> Vec<String> {
    let exists = |path: &Path| repositories.source.remote.mirror.may_have(tip, path);
    problems_with(session, project, Some(&exists))
}

/// `exists` answers for a path in the source. Without it, only what needs no source is checked.
pub fn problems_with(
    session: Session,
    project: &Project,
    exists: Option<&dyn Fn(&Path) -> bool>,
) -> Vec<String> {
    let config = session.config;
    let root = sandbox::system(config, project);
    let mut problems = crate::verify::preflight(config, project);
    if let Err(error) =
        Sandbox::for_build(config, project, &config.state.work(&project.name), session.stop)
    {
        problems.push(describe(&error));
    }
    if root.exists() {
        match exists
            .map_or(Ok(BuildSystem::Custom), |exists| BuildSystem::detect(&project.build, exists))
        {
            Ok(system) => problems.extend(build::problems(&project.build, system, &root)),
            Err(error) => problems.push(describe(&error)),
        }
        if let Some(package) = &project.package {
            problems.extend(crate::deb::preflight(package, &root, exists.unwrap_or(&|_| true)));
        }
    }
    problems.dedup();
    problems
}

/// The number in the header at the tip.
pub fn current_number(project: &Project, repositories: &Repositories, tip: Oid) -> Result<Number> {
    let config = project.header()?;
    let bytes = tags::read_header(&repositories.header().remote.mirror, tip, config)?;
    Number::read(HeaderFile { path: &config.file, bytes: &bytes }, config.macros())
}
