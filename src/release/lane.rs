//! One target's way through build, package and verify. Each step runs on a thread of its own, so
//! nothing here knows the journal or the run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};

use super::facts::Task;
use super::jobs;
use super::log::Log;
use super::needs;
use super::plan::Plan;
use super::session::Session;
use super::site::Site;
use crate::apt::Offer;
use crate::base::fs;
use crate::build::Folders;
use crate::config::Project;
use crate::job::{Built, Job, Packaged, Said};
use crate::model::{Artifact, Channel, Step, TargetName};
use crate::sandbox;
use crate::verify::{Accept, Gate, Verdict};
use crate::version::DebVersion;

/// What all lanes are told.
pub struct Orders<'a> {
    pub session: Session<'a>,
    pub project: &'a Project,
    pub task: Task,
    /// A promotion has none.
    pub plan: Option<Plan>,
    pub channel: Channel,
    pub version: DebVersion,
    /// Each target gets its share of it for the packages.
    pub out: Option<PathBuf>,
    pub accept: Accept,
    pub accepted_earlier: BTreeSet<String>,
    /// Only the changelog is new, so a staging tree that was kept will do.
    pub repackages: bool,
    /// The mirrors serve one checkout at a time.
    pub mirrors: Mutex<()>,
}

pub struct Lane<'a> {
    pub name: TargetName,
    pub log: Log<'a>,
    /// Those that the run has yet to take over.
    pub warnings: Vec<String>,
    site: Option<Site>,
    /// From the build to the packaging.
    built: Option<(Job<'a>, Built)>,
}

pub enum Made {
    Built { summary: String, build_packages: BTreeMap<String, String> },
    Packaged(Packaged),
    Verdict(Verdict),
}

impl<'a> Lane<'a> {
    pub fn new(name: &TargetName, log: Log<'a>) -> Self {
        Self { name: name.clone(), log, warnings: Vec::new(), site: None, built: None }
    }

    /// `packages` are the target's, once it has any.
    pub fn take(&mut self, step: Step, orders: &Orders<'a>, packages: &[Artifact]) -> Result<Made> {
        orders.session.stop.check()?;
        match step {
            Step::Build => self.build(orders),
            Step::Package => self.package(orders),
            _ => self.verify(orders, packages),
        }
    }

    fn offers(&self, orders: &Orders) -> Result<Vec<Offer>> {
        let Orders { session, project, channel, version, .. } = orders;
        jobs::offers(session.config, project, &self.name, channel, version)
    }

    fn site(&mut self, orders: &Orders, plan: &Plan) -> Result<&Site> {
        let site = match self.site.take() {
            Some(site) => site,
            None => jobs::site(orders.session, orders.project, plan, &self.name)?,
        };
        Ok(self.site.insert(site))
    }

    fn build(&mut self, orders: &Orders<'a>) -> Result<Made> {
        let Orders { session, project, task, .. } = *orders;
        let plan = orders.plan.as_ref().context("the run has no plan")?;
        let out = self.name.within(orders.out.as_ref().context("the packages have no folder")?);
        if task == Task::Release {
            fs::remove_tree(&out)?;
        }
        let site = self.site(orders, plan)?;
        let build_packages = site.build_packages();
        let mut description = jobs::describe(session.config, project, plan, site, out)?;
        match task {
            Task::Reproduction => {
                description.baseline = Some(plan.target(&self.name)?.baseline.clone())
            }
            _ => description.gates.offers = self.offers(orders)?,
        }
        for (name, version) in &build_packages {
            self.log.remark(&format!("with {name} {version}"));
        }
        let job = Job::new(description, session.stop)?;
        let check_out = |folders: &Folders| {
            let _turn = orders.mirrors.lock().unwrap_or_else(PoisonError::into_inner);
            jobs::check_out(session, project, plan, folders)
        };
        let built = match job.kept().filter(|_| orders.repackages) {
            Some(built) => built,
            None => job.build(&check_out, &mut |said| match said {
                Said::Line(line) => self.log.line(line),
                Said::Warning(warning) => {
                    self.warnings.push(warning);
                    Ok(())
                }
            })?,
        };
        let summary = built.summary.clone();
        self.built = Some((job, built));
        Ok(Made::Built { summary, build_packages })
    }

    fn package(&mut self, orders: &Orders) -> Result<Made> {
        let (job, built) = self.built.take().context("nothing was built")?;
        let mut packaged = job.package(&built)?;
        fs::remove_tree(&job.description.needs_folder)?;
        match orders.task {
            Task::Release => job.keep(&built)?,
            _ => fs::remove_tree(&job.folders.work)?,
        }
        self.warnings.append(&mut packaged.warnings);
        Ok(Made::Packaged(packaged))
    }

    fn verify(&mut self, orders: &Orders, packages: &[Artifact]) -> Result<Made> {
        let Orders { session, project, .. } = *orders;
        let sandbox = match &orders.plan {
            Some(plan) => self.site(orders, plan)?.sandbox.clone(),
            // Comparing takes no root.
            None => sandbox::Settings::new(
                session.config,
                &project.name,
                &self.name,
                &project.build,
                project.root.as_ref(),
            ),
        };
        let mut gates = jobs::gates(session.config, project, sandbox);
        gates.offers = self.offers(orders)?;
        if let Some(plan) = &orders.plan {
            gates.needs = needs::frozen(&plan.target(&self.name)?.needs)?;
            // The upgrade test starts from the last release, which may need an older SONAME.
            let last = gates.offers.iter().rfind(|offer| offer.project == project.name);
            let last = last.map_or(&[][..], |offer| &offer.release.packages);
            let today =
                needs::of_target(session.config, &project.name, &self.name, &orders.channel, last)?;
            let mut more = needs::packages(&today);
            more.retain(|package| gates.needs.iter().all(|it| it.name != package.name));
            gates.needs.extend(more);
        }
        (gates.accept, gates.accepted_earlier) =
            (orders.accept.clone(), orders.accepted_earlier.clone());
        let wanted = match orders.task {
            // Its packages have passed the rest, but this channel's clients may have much older ones.
            Task::Promotion => {
                gates.settings.baseline.clear();
                &Gate::ABI
            }
            _ => Gate::ALL,
        };
        let mut log = |line: &str| drop(self.log.line(line));
        Ok(Made::Verdict(gates.run(wanted, packages, session.stop, &mut log)?))
    }
}
