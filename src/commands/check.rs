//! `check`: tries everything that a release needs, and lists every problem at once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::{Diagnostic, ResultExt};
use debwright_base::lock::Lock;
use debwright_engine::journal::Journal;
use debwright_engine::landing::push::READ_ONLY_HINT;
use debwright_engine::notify;
use debwright_engine::planning::preflight::SourceFacts;
use debwright_engine::planning::remotes::{Remotes, Tips, Upstream};
use debwright_engine::planning::tags::tag_name;
use debwright_engine::planning::{numbering, preflight, trial};
use debwright_engine::session::Session;
use debwright_git::{Damaged, Oid, PushPrediction, aside_branch, signing, signing_settings};
use debwright_model::config::commit::Land;
use debwright_model::config::{Project, Target};
use debwright_model::version::NumberRequest;
use debwright_model::{Check, CheckStatus, ExecutorName, ProjectName, Step};
use debwright_repository::{Health, Repository, check_bucket};
use jiff::Timestamp;
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use super::findings::Findings;
use super::unit;

/// The result of `check`.
#[derive(Serialize, Deserialize)]
pub struct CheckReport {
    pub findings: Vec<Finding>,
    /// Whether a project lacks a config table that a release requires.
    pub incomplete: bool,
    pub config: PathBuf,
    pub has_projects: bool,
}

/// One row in the output of `check`.
#[derive(Serialize, Deserialize)]
pub struct Finding {
    /// `None` for a check that is not specific to a project.
    pub project: Option<ProjectName>,
    #[serde(flatten)]
    pub check: Check,
}

/// Checks the shared settings, then each executor, and then each project.
pub fn run(session: Session) -> Result<CheckReport> {
    let config = session.config;
    let shared = check_shared_settings(session).checks;
    let mut findings: Vec<_> =
        shared.into_iter().map(|check| Finding { project: None, check }).collect();

    let mut unreachable = Vec::new();
    for name in config.executors.keys() {
        let check = trial::try_executor(session, name);
        if check.status != CheckStatus::Passed {
            unreachable.push(name);
        }
        findings.push(Finding { project: None, check });
    }

    let mut incomplete = false;
    for project in config.projects.values() {
        let mut project_findings = Findings::default();
        let errors =
            [project.source().err(), project.version_table().err(), project.package().err()];
        let missing_tables: Vec<_> = errors.iter().flatten().map(Diagnostic::of).collect();
        if missing_tables.is_empty() {
            check_project(session, project, &unreachable, &mut project_findings);
            check_branches(session, project, &mut project_findings);
        } else {
            incomplete = true;
            project_findings.add_problems("config", CheckStatus::Failed, missing_tables);
        }
        session.stop.check()?;
        for check in project_findings.checks {
            findings.push(Finding { project: Some(project.name.clone()), check });
        }
    }

    Ok(CheckReport {
        findings,
        incomplete,
        config: config.path.clone(),
        has_projects: !config.projects.is_empty(),
    })
}

/// Checks the parts of the config that all projects share.
fn check_shared_settings(session: Session) -> Findings {
    let config = session.config;
    let mut findings = Findings::default();
    findings.add("config", CheckStatus::Passed, config.path.display().to_string());

    if let Some(problem) = unit::missing_drop_in(config) {
        findings.add("service", CheckStatus::Failed, problem);
    }
    if unit::is_service_config(config) && !Lock::is_held(&config.state.lock("daemon")) {
        let message = "the service is stopped, so the checks ran outside the limits of its unit";
        let detail = Diagnostic::new(message).hint("start the service and check again");
        findings.add("daemon", CheckStatus::Skipped, detail);
    }

    let state = config.state.path();
    let integrity = Journal::open(&config.state).and_then(|journal| {
        ensure!(access(state, AccessFlags::W_OK).is_ok(), "{} cannot be written", state.display());
        journal.check_integrity()
    });
    findings.add_result("state", integrity.map(|()| state.display().to_string()));

    let repository = Repository::new(config);
    match Health::new(config).preflight(Timestamp::now()) {
        Ok(warnings) if warnings.is_empty() => {
            findings.add("repository", CheckStatus::Passed, repository.dir().display().to_string());
        }
        Ok(warnings) => findings.add_problems("repository", CheckStatus::Warned, warnings),
        Err(error) => findings.add_error("repository", &error),
    }
    if let Some(s3) = &config.apt.s3 {
        let detail = format!(
            "{} can be read, and contains nothing that conflicts with the repository; only a \
             publication shows whether it can be written",
            s3.url
        );
        findings.add_result("s3", check_bucket(&config.into(), s3, session.stop).map(|()| detail));
    }

    if let Some(http) = &config.http {
        let secrets = http.secrets(|name| config.projects.contains_key(name));
        findings.add_result("http", secrets.map(|_| http.listen.0.to_string()));
    }

    let has_endpoints = !config.webhooks.is_empty() || !config.emails.is_empty();
    let problems = notify::problems(config);
    if has_endpoints && problems.is_empty() {
        let detail = "the endpoints' secrets can be read; `debwright notify test` sends a message";
        findings.add("notifications", CheckStatus::Passed, detail);
    }
    findings.add_problems("notifications", CheckStatus::Failed, problems);
    findings
}

/// Returns the targets whose executors have responded, and adds a skipped check for each other one.
fn reachable_targets<'a>(
    project: &'a Project,
    unreachable: &[&ExecutorName],
    findings: &mut Findings,
) -> Vec<&'a Target> {
    let mut targets = Vec::new();
    for target in &project.targets {
        let mut executors = target.executor.iter().chain(&target.verify.executor);
        match executors.find(|name| unreachable.contains(name)) {
            None => targets.push(target),
            Some(name) => {
                let detail = format!("it needs the executor {name}");
                let check = Check::new("build", CheckStatus::Skipped, detail);
                findings.push(Check { target: target.name.clone(), ..check });
            }
        }
    }
    targets
}

fn check_project(
    session: Session,
    project: &Project,
    unreachable: &[&ExecutorName],
    findings: &mut Findings,
) {
    let targets = reachable_targets(project, unreachable, findings);

    let lock = Lock::try_acquire(&session.config.state.project_lock(&project.name));
    let problems_with_source = match &lock {
        Ok(Some(_)) => {
            let checked = Remotes::with(session, project, |remotes| {
                // The closure runs again after a damaged mirror, so keep only a complete attempt.
                let mut attempt = Findings::default();
                let problems = check_remotes(session, project, remotes, &mut attempt)?;
                findings.checks.extend(attempt.checks);
                Ok(problems)
            });
            checked.unwrap_or_else(|error| {
                findings.add_error("remotes", &error);
                None
            })
        }
        Ok(None) => {
            findings.add("remotes", CheckStatus::Skipped, "a run is using them now");
            None
        }
        Err(error) => {
            findings.add_error("remotes", error);
            None
        }
    };

    let can_plan = findings.has_passed("header") && problems_with_source.is_some();
    let problems = problems_with_source.unwrap_or_else(|| build_problems(session, project, None));
    let has_roots = problems.is_empty();
    if !problems.is_empty() {
        findings.add_problems("build", CheckStatus::Failed, problems);
    } else if can_plan {
        match trial::try_build(session, project, &targets) {
            Ok(checks) => findings.checks.extend(checks),
            Err(error) => findings.add_error("build", &error),
        }
    } else {
        findings.add("build", CheckStatus::Skipped, "it needs the source and the version");
    }

    // After another check has failed, planning would only repeat that failure.
    if can_plan
        && !findings.has_failure()
        && let Err(error) = trial::try_plan(session, project)
    {
        findings.add_error("plan", &error);
    }
    drop(lock);

    check_signing(session, project, findings);
    // The `build` check has already explained why a named target has no roots.
    for target in targets.into_iter().filter(|target| has_roots || !target.name.is_named()) {
        for check in trial::try_gates(session, project, target) {
            findings.push(check);
        }
    }
}

/// Adds a check for each maintenance branch, which fetches the branch and plans its next release.
fn check_branches(session: Session, project: &Project, findings: &mut Findings) {
    for settings in &project.branches {
        let line = settings.line();
        match Lock::try_acquire(&session.config.state.project_lock(&project.name)) {
            Ok(Some(_lock)) => {
                let planned = trial::try_plan(session, settings).with_context(|| line.to_string());
                let detail = format!("{line} can be released into {}", settings.channel);
                findings.add_result("maintenance", planned.map(|()| detail));
            }
            Ok(None) => {
                let detail = format!("{line}: a run is using the remotes now");
                findings.add("maintenance", CheckStatus::Skipped, detail);
            }
            Err(error) => findings.add_error("maintenance", &error),
        }
    }
}

/// Tries the project's signing key. Without a key, warns if git's config suggests that the user
/// expects signatures.
fn check_signing(session: Session, project: &Project, findings: &mut Findings) {
    if let Some(key) = &project.commit.signing_key {
        let signed = signing::for_git(key, "test\n", session.stop);
        findings.add_result("signing", signed.map(|_| format!("with {}", key.key)));
        return;
    }
    let settings = signing_settings(session.config.directory(), session.stop);
    if !settings.is_empty() {
        let warning = Diagnostic::new(format!(
            "git's config sets {}, but the bump and the tag will be unsigned",
            settings.join(" and ")
        ))
        .hint(format!("to sign them, set project.{}.commit.signing_key", project.name));
        findings.add("signing", CheckStatus::Warned, warning);
    }
}

/// Fails if the project has an open run whose tag the server has refused.
fn ensure_no_tag_was_refused(session: Session, project: &Project) -> Result<()> {
    // Errors are ignored here, because the `state` check reports an unreadable journal.
    let open = Journal::open(&session.config.state)
        .and_then(|journal| journal.open_release(&project.line()));
    match open.ok().flatten().and_then(|run| run.ending?.error) {
        Some(failure) if failure.step == Step::Tag && !failure.transient => {
            let message = format!("at the last attempt, {}", failure.message);
            bail!(Diagnostic { hints: failure.hints, ..Diagnostic::new(message) })
        }
        _ => Ok(()),
    }
}

/// Tries a push to the branch that gets the bump. Returns `false` if a real push is sure to fail.
fn check_push(
    session: Session,
    project: &Project,
    upstream: &Upstream,
    tip: Oid,
    findings: &mut Findings,
) -> bool {
    let branch = match project.land() {
        Land::Push => upstream.remote.branch_name(upstream.branch),
        Land::Aside | Land::Review => aside_branch(&project.line()),
        Land::Local => {
            let directory = session.config.state.local_repository(&project.name);
            let detail =
                format!("nothing is pushed; numbers and tags stay in {}", directory.display());
            findings.add("push", CheckStatus::Passed, detail);
            return true;
        }
    };
    let pushed = branch.and_then(|branch| {
        let prediction = upstream.remote.try_push(&branch, tip).hint(READ_ONLY_HINT)?;
        Ok((prediction, format!("a commit on {branch}")))
    });
    let can_push = pushed.is_ok();
    findings.add_prediction("push", pushed);
    if project.land() == Land::Review {
        let detail = "only a real push shows whether the server opens a review";
        findings.add("review", CheckStatus::Skipped, detail);
    }
    can_push
}

/// Fetches a remote, adds a check with the given name, and returns the tip if the fetch worked.
///
/// A damaged mirror is returned as an error, so that [`Remotes::with`] can replace the mirror.
fn check_fetch(name: &str, upstream: &Upstream, findings: &mut Findings) -> Result<Option<Oid>> {
    match upstream.fetch().and_then(|tip| upstream.remote.prefetch(tip).map(|()| tip)) {
        Ok(tip) => {
            let detail = format!("{} at {:.10}", upstream.remote, tip.to_string());
            findings.add(name, CheckStatus::Passed, detail);
            Ok(Some(tip))
        }
        Err(error) if Damaged::caused(&error) => Err(error),
        Err(error) => {
            findings.add_error(name, &error);
            Ok(None)
        }
    }
}

/// Checks the project's remotes, its header, the push and the tag.
///
/// Returns the problems with the build's settings, or `None` if the source could not be fetched.
/// Fails only on a damaged mirror.
fn check_remotes(
    session: Session,
    project: &Project,
    remotes: &Remotes,
    findings: &mut Findings,
) -> Result<Option<Vec<Diagnostic>>> {
    let source_tip = check_fetch("source", &remotes.source, findings)?;
    let header_tip = match &remotes.version_upstream {
        Some(upstream) => check_fetch("version", upstream, findings)?,
        None => source_tip,
    };
    if let Some((source, header)) = source_tip.zip(header_tip) {
        let warnings = remotes.unmatched_patterns(Tips { source, header })?;
        findings.add_problems("paths", CheckStatus::Warned, warnings);
    }

    if let Some(header_tip) = header_tip {
        let can_push = check_push(session, project, remotes.header(), header_tip, findings);
        let package = project.package()?;
        let tips = Tips { source: source_tip.unwrap_or(header_tip), header: header_tip };
        let next_tag = numbering::current(project, remotes, tips).and_then(|number| {
            let header = project.version_table()?;
            let next = number.next((0, 0), header.step.get(), NumberRequest::default())?;
            let detail = match header.file {
                Some(_) => format!("the current version is {number}"),
                None => {
                    format!("no file stores the build number; the base version is {}", number.base)
                }
            };
            next.debian(package.epoch)?;
            Ok((tag_name(&project.name, &next), detail))
        });
        match next_tag {
            Ok((tag, detail)) => {
                findings.add("header", CheckStatus::Passed, detail);
                if project.land() != Land::Local {
                    let prediction = match remotes.header().remote.try_tag(&tag) {
                        Ok(PushPrediction::Accepted) if can_push => Ok(PushPrediction::Accepted),
                        Ok(_) => ensure_no_tag_was_refused(session, project)
                            .map(|()| PushPrediction::Unknown),
                        Err(error) => Err(error),
                    };
                    let tags = format!("the tags {}/*", project.name);
                    findings.add_prediction("tag", prediction.map(|prediction| (prediction, tags)));
                }
            }
            Err(error) if source_tip.is_some() => findings.add_error("header", &error),
            // The base version may be in the source, whose failure has already been reported.
            Err(_) => {}
        }
    }

    let mirror = &remotes.source.remote.mirror;
    Ok(source_tip
        .map(|tip| build_problems(session, project, Some(&|path| mirror.may_have(tip, path)))))
}

/// The problems that would stop a build of any target before it starts.
///
/// `exists` reports whether the source contains a path. It is `None` if the source is unavailable.
fn build_problems(
    session: Session,
    project: &Project,
    exists: Option<&dyn Fn(&Path) -> bool>,
) -> Vec<Diagnostic> {
    let targets: Vec<&Target> = project.targets.iter().collect();
    let source = exists.map(|exists| SourceFacts { exists, layers: BTreeMap::new() });
    preflight::try_targets(session, project, &targets, source.as_ref(), None).problems
}
