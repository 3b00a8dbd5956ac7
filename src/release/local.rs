//! The calls that leave no run in the journal and change nothing outside: a dry run, `build` and
//! `reproduce`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::log::Log;
use super::make::Make;
use super::manifest::Manifest;
use super::plan::{Plan, Planned, Planner, Purpose};
use super::progress::Session;
use super::queue::{self, Need};
use super::{Options, trial};
use crate::base::clock::now;
use crate::base::error::Usage;
use crate::config::Project;
use crate::journal::{self, Document, Journal};
use crate::model::{Failure, Kind, Outcome, Report, RunId, Step, Trigger};
use crate::notes::Notes;
use crate::version::Ask;

/// A report, and a log that times the steps.
struct Call<'a> {
    session: Session<'a>,
    project: &'a Project,
    report: Report,
    log: Log<'a>,
}

impl<'a> Call<'a> {
    fn new(session: Session<'a>, project: &'a Project) -> Self {
        let report = Report::new(&project.name, Kind::Release, Trigger::Manual, &project.channel);
        Self { session, project, report, log: Log::unsaved(session) }
    }

    fn step<T>(
        &mut self,
        step: Step,
        work: impl FnOnce(&mut Self) -> Result<(T, String)>,
    ) -> Result<T, Failure> {
        let began = self.log.begin(step);
        let result = work(self);
        self.log.end(step, began, result.as_ref().map(|(_, summary)| summary.as_str()));
        result.map(|(value, _)| value).map_err(|error| self.log.failure(step, &error))
    }

    fn plan(
        &mut self,
        journal: &Journal,
        mut planner: Planner,
    ) -> Result<Option<(Plan, Notes)>, Failure> {
        self.step(Step::Plan, |call| {
            let planned = planner.plan(journal.highest_reserved(&call.project.name)?, None)?;
            let summary = planned.summary();
            match planned {
                Planned::Unchanged { since, warnings } => {
                    warnings
                        .into_iter()
                        .for_each(|warning| call.log.warn(&mut call.report, warning));
                    call.report.previous_version = Some(since);
                    Ok((None, summary))
                }
                Planned::Release { plan, notes, warnings } => {
                    trial::before_bump(call.session, call.project, &plan)?;
                    plan.describe(&mut call.report);
                    // It is never pushed, so it would name nothing.
                    call.report.commit = None;
                    warnings
                        .into_iter()
                        .for_each(|warning| call.log.warn(&mut call.report, warning));
                    Ok((Some((*plan, notes)), summary))
                }
            }
        })
    }

    fn make<'b>(&'b mut self, plan: &'b Plan) -> Make<'a, 'b> {
        Make {
            session: self.session,
            project: self.project,
            plan,
            report: &mut self.report,
            log: &mut self.log,
        }
    }

    fn packages(&mut self, plan: &Plan, recipe: &Project, out: &Path) -> Result<(), Failure> {
        let built = self.step(Step::Build, |call| call.make(plan).build(recipe))?;
        self.step(Step::Package, |call| Ok(((), call.make(plan).package(recipe, built, out)?)))
    }

    fn finish(mut self, result: Result<Outcome, Failure>) -> Report {
        self.report.outcome = match &result {
            Ok(outcome) => *outcome,
            Err(_) if self.session.stop.check().is_err() => Outcome::Cancelled,
            Err(_) => Outcome::Failed,
        };
        (self.report.error, self.report.finished_at) = (result.err(), Some(now()));
        self.report
    }
}

/// What `release` would do now.
pub fn dry_run(session: Session, project: &Project, options: Options) -> Result<(Report, Notes)> {
    project.check_releasable(options.ask)?;
    let _lock = session.lock(&project.name)?;
    let journal = Journal::open(&session.config.state)?;
    if let Some((open, run)) =
        journal.open_run(&project.name)?.and_then(|open| open.run.map(|run| (open, run)))
        && super::resume::would_finish(session, project, &journal, &open, options)?
    {
        session.note(format!("run {run} is unfinished; a release would finish it"));
        let notes = journal.document(run, Document::Notes)?.unwrap_or_default();
        return Ok((Report { outcome: Outcome::Planned, error: None, ..open }, notes));
    }
    let mut call = Call::new(session, project);
    let planned = call.plan(
        &journal,
        Planner::new(session, project, Purpose::Release, options.force, options.ask),
    );
    let notes = planned
        .as_ref()
        .ok()
        .and_then(|planned| Some(planned.as_ref()?.1.clone()))
        .unwrap_or_default();
    let outcome = planned.map(|planned| planned.map_or(Outcome::Unchanged, |_| Outcome::Planned));
    Ok((call.finish(outcome), notes))
}

/// Builds, packages and verifies the branch's tip into `out`.
pub fn build(session: Session, project: &Project, out: &Path) -> Result<Report> {
    project.check_releasable(Ask::default())?;
    let _turn = queue::wait(session, &project.name, Need::Build)?;
    let journal = Journal::open(&session.config.state)?;
    let mut call = Call::new(session, project);
    crate::base::fs::create_dir(out, 0o755)?;
    call.log.save_to(&out.join("build.log"))?;
    let planner = Planner::new(session, project, Purpose::Local, true, Ask::default());
    let outcome = call.plan(&journal, planner).and_then(|planned| {
        call.report.tag = None;
        if let Some((plan, _)) = planned {
            call.packages(&plan, project, out)?;
            call.step(Step::Verify, |call| Ok(((), call.make(&plan).verify(false)?)))?;
        }
        Ok(Outcome::Built)
    });
    Ok(call.finish(outcome))
}

#[derive(Serialize)]
pub struct Reproduction {
    pub run: RunId,
    pub identical: bool,
    pub packages: Vec<Comparison>,
    /// Where the new packages are kept, if they differ.
    pub folder: Option<PathBuf>,
    pub toolchain_changes: Vec<String>,
    pub error: Option<Failure>,
}

#[derive(Serialize)]
pub struct Comparison {
    pub name: String,
    pub sha256: Option<String>,
    pub rebuilt_sha256: Option<String>,
}

/// Carries out a run's frozen plan again, and compares the packages.
pub fn reproduce(session: Session, run: RunId) -> Result<Reproduction> {
    let state = &session.config.state;
    let journal = Journal::open(state)?;
    let original = journal.existing_run(run)?;
    let project = session.config.project(Some(original.project.as_str()))?;
    let _turn = queue::wait(session, &project.name, Need::Build)?;
    if original.kind != Kind::Release || original.packages.is_empty() {
        bail!(Usage(format!("run {run} made no packages")));
    }
    let plan: Plan = journal.document(run, Document::Plan)?.with_context(|| {
        format!("the plan of run {run} was pruned; apt.keep says how many are kept")
    })?;
    let recipe = plan.recipe.thaw(&project.name, session.config.folder())?;
    let out = state.run(run).join("reproduced");
    crate::base::fs::remove_tree(&out)?;
    let mut call = Call::new(session, project);
    let error = call.packages(&plan, &recipe, &out).err();

    let names: std::collections::BTreeSet<_> = original
        .packages
        .iter()
        .chain(&call.report.packages)
        .map(|package| &package.name)
        .collect();
    let sum = |report: &Report, name: &String| {
        report
            .packages
            .iter()
            .find(|package| package.name == *name)
            .map(|package| package.sha256.clone())
    };
    let compare = |name: &String| Comparison {
        name: name.clone(),
        sha256: sum(&original, name),
        rebuilt_sha256: sum(&call.report, name),
    };
    let packages: Vec<_> = names.into_iter().map(compare).collect();
    let identical = packages.iter().all(|package| package.sha256 == package.rebuilt_sha256);
    let manifests = Manifest::read(&state.run(run).join("packages"))
        .and_then(|then| Ok((then, Manifest::read(&out)?)));
    let toolchain_changes = manifests
        .map(|(then, now)| now.toolchain.changes_since(&then.toolchain))
        .unwrap_or_default();
    if identical {
        crate::base::fs::remove_tree(&out)?;
    }
    Ok(Reproduction {
        run,
        identical,
        packages,
        folder: out.exists().then_some(out),
        toolchain_changes,
        error,
    })
}
