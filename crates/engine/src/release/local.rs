//! The runs that the journal does not hold, and that change nothing outside: a dry run, `build` and
//! `reproduce`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_git::Revision;
use debwright_job::Manifest;
use debwright_model::config::Project;
use debwright_model::config::build::is_secret;
use debwright_model::notes::Notes;
use debwright_model::version::NumberRequest;
use debwright_model::{
    Artifact, Failure, Kind, Outcome, Report, Run, RunId, Step, TargetName, TargetRun,
};
use serde::{Deserialize, Serialize};

use super::options::Options;
use crate::driver::Driver;
use crate::driver::invocation::Invocation;
use crate::driver::record::RunRecord;
use crate::driver::state::Task;
use crate::journal::{Document, Journal};
use crate::log::BUILD_LOG;
use crate::lookup::pick_targets;
use crate::planning::plan::Plan;
use crate::release;
use crate::session::Session;
use crate::slots::{self, Need};

fn new_work<'a>(
    session: Session<'a>,
    journal: &'a Journal,
    project: &Project,
) -> Result<RunRecord<'a>> {
    RunRecord::new(session, journal, Run::new(&project.name, Kind::Release, &project.channel))
}

/// What `release` would do now.
pub fn dry_run(session: Session, project: &Project, options: Options) -> Result<(Report, Notes)> {
    project.check_releasable(options.ask)?;
    let _lock = session.lock(&project.name)?;
    let journal = Journal::open(&session.config.state)?;
    if let Some(run) = release::unfinished(&journal, &project.name)? {
        let record = RunRecord::new(session, &journal, run.clone())?;
        let notes = record.notes.clone();
        if Driver::new(record, Invocation::new(Task::Release, options), None)?.first_step()?
            > Some(Step::Plan)
        {
            let id = run.id.unwrap_or_default();
            session.note(match &run.review {
                Some(review) if review.is_pending() => format!(
                    "run {id} is in review, at {review}; a release would finish it once that has landed"
                ),
                _ => format!("run {id} is unfinished; a release would finish it"),
            });
            return Ok((
                Report { outcome: Outcome::Planned, error: None, ..journal.report(run)? },
                notes,
            ));
        }
    }
    let driven = Driver::new(
        new_work(session, &journal, project)?,
        Invocation::new(Task::DryRun, options),
        None,
    )?
    .drive()?;
    Ok((driven.report, driven.notes))
}

/// Builds, packages and verifies the branch's tip, or else the revision, into `out`, for all targets
/// or those that answer to `target`.
pub fn build(
    session: Session,
    project: &Project,
    target: Option<&str>,
    revision: Option<Revision>,
    out: &Path,
) -> Result<Report> {
    project.check_releasable(NumberRequest::default())?;
    let names = Vec::from_iter(project.targets.iter().map(|it| &it.name));
    let only = target.map(|wanted| pick_targets(wanted, &names)).transpose()?;
    let _turn = slots::wait(session, &project.name, Need::to_build(project))?;
    if revision.is_none() {
        return build_into(session, project, only, None, out);
    }
    let config = session.config.for_unreviewed_code()?;
    let throw_away = || fs::remove_tree(&config.state.disposable(&project.name));
    // A kill leaves the last one's behind.
    throw_away()?;
    let variables = project.targets.iter().flat_map(|target| &target.build.env);
    let secrets = variables.filter(|(name, source)| is_secret(name, source));
    if let names @ [_, ..] =
        &Vec::from_iter(BTreeSet::from_iter(secrets.map(|it| it.0.as_str())))[..]
    {
        session.note(format!(
            "unreviewed code gets no secrets, so these stay unset: {}",
            names.join(", ")
        ));
    }
    if project.targets.iter().any(|target| target.build.network) {
        session.note("unreviewed code gets no network, although build.network is true");
    }
    let project = config.project(Some(project.name.as_str()))?;
    let report = build_into(Session { config: &config, ..session }, project, only, revision, out);
    throw_away()?;
    report
}

fn build_into(
    session: Session,
    project: &Project,
    only: Option<Vec<TargetName>>,
    revision: Option<Revision>,
    out: &Path,
) -> Result<Report> {
    let journal = Journal::open(&session.config.state)?;
    let mut record = new_work(session, &journal, project)?;
    fs::create_dir(out, 0o755)?;
    record.log.save_to(&out.join(BUILD_LOG))?;
    let targets = only.map(|names| names.iter().filter_map(|name| project.target(name)).collect());
    let invocation = Invocation {
        out: Some(out.to_owned()),
        revision,
        targets,
        ..Invocation::manual(Task::Build)
    };
    Ok(Driver::new(record, invocation, None)?.drive()?.report)
}

#[derive(Serialize, Deserialize)]
pub struct Reproduction {
    pub run: RunId,
    pub identical: bool,
    pub packages: Vec<Comparison>,
    /// Where the new packages are kept, if they differ.
    #[serde(rename = "folder")]
    pub directory: Option<PathBuf>,
    pub toolchain_changes: Vec<String>,
    pub error: Option<Failure>,
}

#[derive(Serialize, Deserialize)]
pub struct Comparison {
    pub target: TargetName,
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
    let _turn = slots::wait(session, &project.name, Need::to_build(project))?;
    if original.kind != Kind::Release || original.packages.is_empty() {
        bail!(Diagnostic::usage(format!("run {run} made no packages")));
    }
    let plan: Plan = journal.document(run, Document::Plan)?.with_context(|| {
        format!("the plan of run {run} was pruned; apt.keep says how many are kept")
    })?;
    let out = state.run(run).join("reproduced");
    fs::remove_tree(&out)?;
    let mut record = new_work(session, &journal, project)?;
    let made = original.targets.iter().filter(|target| !target.packages.is_empty());
    record.run.targets = made.clone().map(|target| TargetRun::new(&target.name)).collect();
    record.plan = Some(plan);
    let invocation =
        Invocation { out: Some(out.clone()), ..Invocation::manual(Task::Reproduction) };
    let rebuilt = Driver::new(record, invocation, None)?.drive()?.report;

    let (mut packages, mut toolchain_changes) = (Vec::new(), Vec::new());
    for (then, now) in made.zip(&rebuilt.targets) {
        let names =
            BTreeSet::from_iter(then.packages.iter().chain(&now.packages).map(|it| &it.name));
        let sum = |packages: &[Artifact], name: &String| {
            packages.iter().find(|it| it.name == *name).map(|package| package.sha256.clone())
        };
        packages.extend(names.into_iter().map(|name| Comparison {
            target: then.name.clone(),
            name: name.clone(),
            sha256: sum(&then.packages, name),
            rebuilt_sha256: sum(&now.packages, name),
        }));
        let read = |directory: &Path| Manifest::read(&then.name.within(directory));
        if let (Ok(old), Ok(new)) = (read(&state.run(run).join("packages")), read(&out)) {
            let changes = new.toolchain.changes_since(&old.toolchain);
            toolchain_changes.extend(changes.into_iter().map(|change| then.name.label(change)));
        }
    }
    let identical = packages.iter().all(|package| package.sha256 == package.rebuilt_sha256);
    if identical {
        fs::remove_tree(&out)?;
    }
    let directory = out.exists().then_some(out);
    Ok(Reproduction {
        run,
        identical,
        packages,
        directory,
        toolchain_changes,
        error: rebuilt.error,
    })
}
