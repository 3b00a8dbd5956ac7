//! Dry runs, `debwright build` and `debwright reproduce`. These runs are not recorded in the
//! journal, and change neither the remotes nor the repository.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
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
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::options::Options;
use crate::driver::Driver;
use crate::driver::facts::RunMode;
use crate::driver::invocation::Invocation;
use crate::driver::record::RunRecord;
use crate::journal::{Document, Journal};
use crate::log::BUILD_LOG;
use crate::lookup::pick_targets;
use crate::planning::plan::Plan;
use crate::release;
use crate::session::Session;
use crate::slots::{self, LeaseKind};

fn new_record<'a>(
    session: Session<'a>,
    journal: &'a Journal,
    project: &Project,
) -> Result<RunRecord<'a>> {
    RunRecord::new(session, journal, Run::new_release(project))
}

/// Reports what `release` would do at this moment.
pub fn dry_run(session: Session, project: &Project, options: Options) -> Result<(Report, Notes)> {
    project.check_releasable(options.number_request)?;
    let _lock = session.lock(&project.name)?;
    let journal = Journal::open(&session.config.state)?;
    if let Some(run) = release::unfinished(&journal, &project.line())? {
        let record = RunRecord::new(session, &journal, run.clone())?;
        let notes = record.notes.clone();
        let invocation = Invocation::new(RunMode::Release, options);
        if Driver::new(record, invocation, None)?.first_step()? > Some(Step::Plan) {
            let id = run.id.unwrap_or_default();
            session.note(match &run.review {
                Some(review) if review.is_pending() => format!(
                    "run {id} is in review, at {review}; a release would finish it once the \
                     review has landed"
                ),
                _ => format!("run {id} is unfinished; a release would finish it"),
            });
            return Ok((
                Report { outcome: Outcome::Planned, error: None, ..journal.report(run)? },
                notes,
            ));
        }
    }

    let record = new_record(session, &journal, project)?;
    let result = Driver::new(record, Invocation::new(RunMode::DryRun, options), None)?.drive()?;
    Ok((result.report, result.notes))
}

/// Builds, packages and verifies `revision`, or else the tip of the branch, and writes the packages
/// to `out`. `target` limits the build to the targets that it matches.
pub fn build(
    session: Session,
    project: &Project,
    target: Option<&str>,
    revision: Option<Revision>,
    out: &Path,
) -> Result<Report> {
    project.check_releasable(NumberRequest::default())?;
    let names = project.targets.iter().map(|target| &target.name).collect_vec();
    let target_names = target.map(|wanted| pick_targets(wanted, &names)).transpose()?;
    let _lease = slots::acquire_lease(session, &project.name, LeaseKind::for_building(project))?;
    if revision.is_none() {
        return build_into(session, project, target_names, None, out);
    }

    let config = session.config.for_unreviewed_code()?;
    let remove_disposable = || fs::remove_tree(&config.state.disposable(&project.name));
    // A killed build may have left its files behind.
    remove_disposable()?;
    report_restrictions(session, project);

    let project = config.project(Some(project.name.as_str()))?;
    let report =
        build_into(Session { config: &config, ..session }, project, target_names, revision, out);
    remove_disposable()?;
    report
}

/// Reports the settings that do not apply to a build of unreviewed code.
fn report_restrictions(session: Session, project: &Project) {
    let variables = project.targets.iter().flat_map(|target| &target.build.env);
    let secrets: BTreeSet<_> = variables
        .filter(|(name, source)| is_secret(name, source))
        .map(|(name, _)| name.as_str())
        .collect();
    if !secrets.is_empty() {
        session.note(format!(
            "unreviewed code gets no secrets, so these stay unset: {}",
            secrets.iter().join(", ")
        ));
    }
    if project.targets.iter().any(|target| target.build.network) {
        session.note("unreviewed code gets no network, although build.network is true");
    }
}

fn build_into(
    session: Session,
    project: &Project,
    target_names: Option<Vec<TargetName>>,
    revision: Option<Revision>,
    out: &Path,
) -> Result<Report> {
    let journal = Journal::open(&session.config.state)?;
    let mut record = new_record(session, &journal, project)?;
    fs::create_dir(out, 0o755)?;
    record.log.save_to(&out.join(BUILD_LOG))?;
    let targets =
        target_names.map(|names| names.iter().filter_map(|name| project.target(name)).collect());
    let invocation = Invocation {
        out: Some(out.to_owned()),
        revision,
        targets,
        ..Invocation::manual(RunMode::Build)
    };
    Ok(Driver::new(record, invocation, None)?.drive()?.report)
}

/// The result of rebuilding a release.
#[derive(Serialize, Deserialize)]
pub struct Reproduction {
    pub run: RunId,
    pub identical: bool,
    pub packages: Vec<Comparison>,
    /// The directory in which the rebuilt packages are kept, if they differ.
    #[serde(rename = "folder")]
    pub directory: Option<PathBuf>,
    pub toolchain_changes: Vec<String>,
    pub error: Option<Failure>,
}

/// The checksums of one package in the original release and in the rebuild.
#[derive(Serialize, Deserialize)]
pub struct Comparison {
    pub target: TargetName,
    pub name: String,
    pub sha256: Option<String>,
    pub rebuilt_sha256: Option<String>,
}

/// Builds a run's stored plan again, and compares the new packages with the original packages.
pub fn reproduce(session: Session, run: RunId) -> Result<Reproduction> {
    let state = &session.config.state;
    let journal = Journal::open(state)?;
    let original = journal.existing_run(run)?;
    let project = session.config.line(&original.line())?;
    let _lease = slots::acquire_lease(session, &project.name, LeaseKind::for_building(project))?;
    if original.kind != Kind::Release || original.packages.is_empty() {
        bail!(Diagnostic::usage(format!("run {run} made no packages")));
    }
    let Some(plan) = journal.document::<Plan>(run, Document::Plan)? else {
        bail!(
            Diagnostic::new(format!("the plan of run {run} was pruned"))
                .hint("raise apt.keep to keep the plans of more runs")
        );
    };

    let out = state.run(run).join("reproduced");
    fs::remove_tree(&out)?;
    let mut record = new_record(session, &journal, project)?;
    let built_targets = original.targets.iter().filter(|target| !target.packages.is_empty());
    record.run.targets = built_targets.clone().map(|target| TargetRun::new(&target.name)).collect();
    record.plan = Some(plan);
    let invocation =
        Invocation { out: Some(out.clone()), ..Invocation::manual(RunMode::Reproduction) };
    let rebuilt = Driver::new(record, invocation, None)?.drive()?.report;

    let mut packages = Vec::new();
    let mut toolchain_changes = Vec::new();
    for (before, after) in built_targets.zip(&rebuilt.targets) {
        let names = before
            .packages
            .iter()
            .chain(&after.packages)
            .map(|package| &package.name)
            .collect::<BTreeSet<_>>();
        let checksum = |packages: &[Artifact], name: &String| {
            packages
                .iter()
                .find(|package| package.name == *name)
                .map(|package| package.sha256.clone())
        };
        packages.extend(names.into_iter().map(|name| Comparison {
            target: before.name.clone(),
            name: name.clone(),
            sha256: checksum(&before.packages, name),
            rebuilt_sha256: checksum(&after.packages, name),
        }));
        let read = |directory: &Path| Manifest::read(&before.name.subdirectory_of(directory));
        if let (Ok(old), Ok(new)) = (read(&state.run(run).join("packages")), read(&out)) {
            let changes = new.toolchain.changes_since(&old.toolchain);
            toolchain_changes.extend(changes.into_iter().map(|change| before.name.label(change)));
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
