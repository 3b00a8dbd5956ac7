//! The three steps that turn a plan into verified packages: build, package and verify. They change
//! nothing outside the state folder, so `release`, `build` and `reproduce` share them.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::gate::Gate;
use super::log::Log;
use super::manifest::Manifest;
use super::plan::Plan;
use super::repositories::{Repositories, Side};
use super::{Final, Session};
use crate::apt::Repository;
use crate::build::toolchain::Toolchain;
use crate::build::{self, BuildSystem, Folders};
use crate::config::Project;
use crate::git::Snapshot;
use crate::journal::{self, Report};
use crate::sandbox::{self, Sandbox};
use crate::{deb, verify};

/// Each step fills in its part of the report, and returns its summary.
pub struct Make<'a, 'b> {
    pub session: Session<'a>,
    pub project: &'a Project,
    pub plan: &'b Plan,
    pub report: &'b mut Report,
    pub log: &'b mut Log<'a>,
}

/// What the build step leaves for the package step, beside the staging tree.
pub struct Built {
    toolchain: Toolchain,
    /// The work folder as the build saw it.
    seen_at: PathBuf,
}

impl Make<'_, '_> {
    fn folders(&self) -> Folders {
        Folders::under(
            &self.session.config.state.work(&self.project.name),
            self.plan.source.is_some(),
        )
    }

    /// `recipe` has the build and package tables: the project's, or those that the plan froze.
    pub fn build(&mut self, recipe: &Project) -> Result<(Built, String)> {
        let Self { session, plan, .. } = *self;
        let (folders, package) = (self.folders(), recipe.package()?);
        Repositories::with(session, self.project, |repositories| {
            folders.reset()?;
            check_out(repositories.header(), &plan.bump, &folders.version)?;
            plan.source
                .iter()
                .try_for_each(|source| check_out(&repositories.source, source, &folders.source))
        })?;
        let system = BuildSystem::detect(&recipe.build, &|path| {
            folders.source.join(path).symlink_metadata().is_ok()
        })?;
        let sandbox = Sandbox::for_build(session.config, recipe, &folders.work, session.stop)?;
        if let Some(why) = sandbox.missing() {
            self.log.warn(self.report, format!("building without a sandbox: {why}"));
        }
        let request = build::Request {
            config: &recipe.build,
            system,
            sandbox: &sandbox,
            folders: Folders::under(sandbox.work(), plan.source.is_some()),
            prefix: &package.prefix,
            libdir: deb::libdir(package),
            version: &plan.version,
            build: plan.number.build,
            time: plan.time,
            stop: session.stop,
        };
        let toolchain = Toolchain::of(&request)?;
        request.run(&mut |line| self.log.line(line))?;
        for folder in [&folders.source, &folders.staging] {
            let intact = folder.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
            ensure!(intact, "the build removed {} or replaced it with a link", folder.display());
        }
        let summary = format!(
            "{system}, {}",
            if sandbox.missing().is_some() { "not sandboxed" } else { "sandboxed" }
        );
        Ok((Built { toolchain, seen_at: sandbox.work().to_owned() }, summary))
    }

    pub fn package(&mut self, recipe: &Project, built: Built, out: &Path) -> Result<String> {
        let Self { session, plan, .. } = *self;
        let (folders, system) = (self.folders(), sandbox::system(session.config, recipe));
        let packed = deb::pack(&deb::Request {
            project: &self.project.name,
            config: recipe.package()?,
            staging: &folders.staging,
            out,
            files: &folders.source,
            version: &plan.version,
            time: plan.time,
            channel: &plan.channel,
            changes: &plan.changelog,
            baseline: &plan.baseline.packaging,
            system: &system,
            build_dirs: &[folders.work.clone(), built.seen_at],
            stop: session.stop,
        })?;
        Manifest::new(&self.project.name, plan, built.toolchain, &packed.packages).write(out)?;
        crate::fs::remove_tree(&folders.work)?;
        let names: Vec<String> =
            packed.packages.iter().map(|package| package.name.clone()).collect();
        let kept = session.config.state.mirrors(&self.project.name).join("distribution.json");
        let outranked = deb::Offers::kept_in(&kept, |offers| {
            offers.outranked(&names, &plan.version, &system, session.stop)
        });
        for warning in packed.warnings.into_iter().chain(outranked) {
            self.log.warn(self.report, warning);
        }
        self.report.packages = packed.packages;
        Ok(names.join(", "))
    }

    pub fn verify(&mut self, accept_abi_break: bool) -> Result<String> {
        let Self { session, project, plan, .. } = *self;
        let repository = Repository::new(session.config).dir();
        let baseline = plan.baseline.files.iter().map(|file| repository.join(file)).collect();
        Gate { session, project, checks: verify::run, baseline, accept_abi_break }
            .pass(self.report, self.log)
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

/// Whether the packages on disk are still those that the journal knows.
pub fn intact(report: &Report) -> bool {
    let same = |package: &journal::Artifact| {
        crate::fs::sha256(&package.path).is_ok_and(|sum| sum == package.sha256)
    };
    !report.packages.is_empty() && report.packages.iter().all(same)
}
