//! A plan's commits, checked out in the project's work folder, and the sandbox around them.

use std::path::Path;

use anyhow::{Result, ensure};

use super::Final;
use super::plan::Plan;
use super::progress::Session;
use super::repositories::{Repositories, Side};
use crate::build::{self, BuildSystem, Folders};
use crate::config::Project;
use crate::deb;
use crate::git::Snapshot;
use crate::sandbox::Sandbox;

pub struct WorkTree<'a> {
    session: Session<'a>,
    project: &'a Project,
    recipe: &'a Project,
    plan: &'a Plan,
    /// As the host sees them.
    pub folders: Folders,
    pub sandbox: Sandbox,
}

impl<'a> WorkTree<'a> {
    /// `recipe` has the build and package tables: the project's, or those that the plan froze.
    /// Needs the project's lock.
    pub fn new(
        session: Session<'a>,
        project: &'a Project,
        recipe: &'a Project,
        plan: &'a Plan,
    ) -> Result<Self> {
        let folders = Self::folders(session, project, plan);
        let sandbox = Sandbox::for_build(session.config, recipe, &folders.work, session.stop)?;
        let tree = Self { session, project, recipe, plan, folders, sandbox };
        tree.check_out()?;
        Ok(tree)
    }

    pub fn folders(session: Session, project: &Project, plan: &Plan) -> Folders {
        Folders::under(&session.config.state.work(&project.name), plan.source.is_some())
    }

    /// Leaves nothing of an earlier build.
    pub fn check_out(&self) -> Result<()> {
        let Self { plan, folders, .. } = self;
        Repositories::with(self.session, self.project, |repositories| {
            folders.reset()?;
            check_out(repositories.header(), &plan.bump, &folders.version)?;
            plan.source
                .iter()
                .try_for_each(|source| check_out(&repositories.source, source, &folders.source))
        })
    }

    pub fn request(&self) -> Result<build::Request<'_>> {
        let Self { recipe, plan, .. } = self;
        let exists = |path: &Path| self.folders.source.join(path).symlink_metadata().is_ok();
        Ok(build::Request {
            config: &recipe.build,
            system: BuildSystem::detect(&recipe.build, &exists)?,
            sandbox: &self.sandbox,
            folders: Folders::under(self.sandbox.work(), plan.source.is_some()),
            prefix: &recipe.package()?.prefix,
            libdir: deb::libdir(recipe.package()?),
            version: &plan.version,
            build: plan.number.build,
            time: plan.time,
            stop: self.session.stop,
        })
    }
}

fn check_out(side: &Side, snapshot: &Snapshot, folder: &Path) -> Result<()> {
    let there = side.remote.obtain(snapshot.id()?, side.branch)?;
    ensure!(
        there,
        Final(format!("{} no longer has the planned commit {}", side.remote, snapshot.commit))
    );
    side.remote.check_out(snapshot, folder)
}
