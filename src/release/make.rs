//! The three steps that turn a plan into verified packages: build, package and verify. They change
//! nothing outside the state folder, so `release`, `build` and `reproduce` share them.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::gate::Gate;
use super::log::Log;
use super::manifest::Manifest;
use super::plan::Plan;
use super::progress::Session;
use super::work_tree::WorkTree;
use crate::apt::Repository;
use crate::build::toolchain::Toolchain;
use crate::config::Project;
use crate::model::{Artifact, Report};
use crate::{deb, journal, sandbox, verify};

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
    /// `recipe` has the build and package tables: the project's, or those that the plan froze.
    pub fn build(&mut self, recipe: &Project) -> Result<(Built, String)> {
        let tree = WorkTree::new(self.session, self.project, recipe, self.plan)?;
        let (WorkTree { folders, sandbox, .. }, request) = (&tree, tree.request()?);
        if let Some(why) = sandbox.missing() {
            self.log.warn(self.report, format!("building without a sandbox: {why}"));
        }
        let toolchain = Toolchain::of(&request)?;
        for warning in request.run(&|| tree.check_out(), &mut |line| self.log.line(line))? {
            self.log.warn(self.report, warning);
        }
        for folder in [&folders.source, &folders.staging] {
            let intact = folder.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
            ensure!(intact, "the build removed {} or replaced it with a link", folder.display());
        }
        let summary = format!(
            "{}, {}",
            request.system,
            if sandbox.missing().is_some() { "not sandboxed" } else { "sandboxed" }
        );
        Ok((Built { toolchain, seen_at: sandbox.work().to_owned() }, summary))
    }

    pub fn package(&mut self, recipe: &Project, built: Built, out: &Path) -> Result<String> {
        let Self { session, plan, .. } = *self;
        let folders = WorkTree::folders(session, self.project, plan);
        let system = sandbox::system(session.config, recipe);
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
        crate::base::fs::remove_tree(&folders.work)?;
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

/// Whether the packages on disk are still those that the journal knows.
pub fn intact(report: &Report) -> bool {
    let same = |package: &Artifact| {
        crate::base::fs::sha256(&package.path).is_ok_and(|sum| sum == package.sha256)
    };
    !report.packages.is_empty() && report.packages.iter().all(same)
}
