//! `check`: tries everything that a release needs, and lists every problem at once.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use debwright_base::error::{Diagnostic, describe};
use debwright_base::lock::Lock;
use debwright_engine::journal::Journal;
use debwright_engine::landing::push::READ_ONLY_ADVICE;
use debwright_engine::notify;
use debwright_engine::planning::remotes::{Remotes, Tips, Upstream};
use debwright_engine::planning::tags::tag_name;
use debwright_engine::planning::{numbering, preflight, trial};
use debwright_engine::session::Session;
use debwright_git::{Damaged, Outlook};
use debwright_model::config::commit::Land;
use debwright_model::config::{Project, Target};
use debwright_model::{Check, CheckStatus, ExecutorName, ProjectName, Step};
use debwright_repository::{Health, Repository};
use jiff::Timestamp;
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use super::findings::Findings;
use super::unit;

#[derive(Serialize, Deserialize)]
pub struct Checked {
    pub findings: Vec<Finding>,
    /// A project lacks a table that a release needs.
    pub incomplete: bool,
    pub config: PathBuf,
    pub has_projects: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Finding {
    pub project: Option<ProjectName>,
    #[serde(flatten)]
    pub check: Check,
}

pub fn run(session: Session) -> Result<Checked> {
    let config = session.config;
    let mut findings: Vec<_> =
        shared(session).0.into_iter().map(|check| Finding { project: None, check }).collect();
    let (mut incomplete, mut out_of_reach) = (false, Vec::new());
    for name in config.executors.keys() {
        let check = trial::try_executor(session, name);
        out_of_reach.extend((check.status != CheckStatus::Passed).then_some(name));
        findings.push(Finding { project: None, check });
    }
    for project in config.projects.values() {
        let mut found = Findings::default();
        let missing = [project.source().err(), project.header().err(), project.package().err()];
        let missing: Vec<_> = missing.iter().flatten().map(describe).collect();
        if missing.is_empty() {
            check_project(session, project, &out_of_reach, &mut found)
        } else {
            incomplete = true
        }
        found.list("config", CheckStatus::Failed, missing, "");
        session.stop.check()?;
        findings.extend(
            found.0.into_iter().map(|check| Finding { project: Some(project.name.clone()), check }),
        );
    }
    Ok(Checked {
        findings,
        incomplete,
        config: config.path.clone(),
        has_projects: !config.projects.is_empty(),
    })
}

fn shared(session: Session) -> Findings {
    let config = session.config;
    let mut found = Findings::default();
    found.add("config", CheckStatus::Passed, config.path.display().to_string());
    found.list("service", CheckStatus::Failed, Vec::from_iter(unit::missing_drop_in(config)), "");
    if unit::serves(config) && !Lock::is_held(&config.state.lock("daemon")) {
        let why = "the service is stopped, so all this was tried outside the limits of its unit; start it and check again";
        found.add("daemon", CheckStatus::Skipped, why.to_owned());
    }
    let state = config.state.path();
    let journal = Journal::open(&config.state).and_then(|journal| {
        ensure!(access(state, AccessFlags::W_OK).is_ok(), "{} cannot be written", state.display());
        journal.check_integrity()
    });
    found.result("state", journal.map(|()| ((), state.display().to_string())));
    let repository = Repository::new(config);
    match Health::new(config).preflight(Timestamp::now()) {
        Ok(warnings) => found.list(
            "repository",
            CheckStatus::Warned,
            warnings,
            &repository.dir().display().to_string(),
        ),
        Err(error) => found.add("repository", CheckStatus::Failed, describe(&error)),
    }
    if let Some(s3) = &config.apt.s3 {
        let detail = format!(
            "{} can be read, and holds nothing in our way; only a publish shows whether it can be written",
            s3.url
        );
        found.result(
            "s3",
            debwright_repository::try_bucket(&config.into(), s3, session.stop)
                .map(|()| ((), detail)),
        );
    }
    if let Some(http) = &config.http {
        found.result(
            "http",
            http.secrets(|name| config.projects.contains_key(name))
                .map(|_| ((), http.listen.0.to_string())),
        );
    }
    let endpoints = config.webhooks.len() + config.emails.len();
    let all_well = if endpoints == 0 {
        ""
    } else {
        "their secrets can be read; `debwright notify test` tries them"
    };
    found.list("notifications", CheckStatus::Failed, notify::problems(config), all_well);
    found
}

/// The targets whose executors have answered.
fn reachable<'a>(
    project: &'a Project,
    out_of_reach: &[&ExecutorName],
    found: &mut Findings,
) -> Vec<&'a Target> {
    let mut targets = Vec::new();
    for target in &project.targets {
        let mut executors = target.executor.iter().chain(&target.verify.executor);
        match executors.find(|name| out_of_reach.contains(name)) {
            None => targets.push(target),
            Some(name) => {
                let check = Check::new(
                    "build",
                    CheckStatus::Skipped,
                    format!("it needs the executor {name}"),
                );
                found.push(Check { target: target.name.clone(), ..check });
            }
        }
    }
    targets
}

fn check_project(
    session: Session,
    project: &Project,
    out_of_reach: &[&ExecutorName],
    found: &mut Findings,
) {
    let reachable = reachable(project, out_of_reach, found);
    let lock = Lock::try_acquire(&session.config.state.project_lock(&project.name));
    let with_source = match &lock {
        Ok(Some(_)) => Remotes::with(session, project, |remotes| {
            let mut attempt = Findings::default();
            let problems = check_remotes(session, project, remotes, &mut attempt)?;
            found.0.extend(attempt.0);
            Ok(problems)
        }),
        Ok(None) => {
            found.add("remotes", CheckStatus::Skipped, "a run is using them now".to_owned());
            Ok(None)
        }
        Err(error) => Err(anyhow!(describe(error))),
    };
    let with_source = with_source.unwrap_or_else(|error| {
        found.add("remotes", CheckStatus::Failed, describe(&error));
        None
    });
    let can_plan =
        found.0.iter().any(|check| check.name == "header" && check.status == CheckStatus::Passed)
            && with_source.is_some();
    let problems = with_source.unwrap_or_else(|| problems(session, project, None));
    let has_roots = problems.is_empty();
    if !problems.is_empty() {
        found.list("build", CheckStatus::Failed, problems, "");
    } else if can_plan {
        match trial::try_build(session, project, &reachable) {
            Ok(checks) => found.0.extend(checks),
            Err(error) => found.add("build", CheckStatus::Failed, describe(&error)),
        }
    } else {
        found.add("build", CheckStatus::Skipped, "it needs the source and the header".to_owned());
    }
    // It would only repeat another row's failure.
    if can_plan
        && found.0.iter().all(|check| check.status != CheckStatus::Failed)
        && let Err(error) = trial::try_plan(session, project)
    {
        found.add("plan", CheckStatus::Failed, describe(&error));
    }
    drop(lock);
    check_signing(session, project, found);
    // The `build` check has said why a target has no roots.
    for target in reachable.into_iter().filter(|it| has_roots || !it.name.is_named()) {
        trial::try_gates(session, project, target).into_iter().for_each(|check| found.push(check));
    }
}

fn check_signing(session: Session, project: &Project, found: &mut Findings) {
    if let Some(key) = &project.commit.signing_key {
        let signed = debwright_git::signing::for_git(key, "test\n", session.stop);
        found.result("signing", signed.map(|_| ((), format!("with {}", key.key))));
        return;
    }
    let settings = debwright_git::signing_settings(session.config.directory(), session.stop);
    if !settings.is_empty() {
        let warning = format!(
            "git's config sets {}, but the bump and the tag will be unsigned; to sign them, set project.{}.commit.signing_key",
            settings.join(" and "),
            project.name
        );
        found.add("signing", CheckStatus::Warned, warning);
    }
}

/// Fails if the project's open run waits for a tag that the server has refused.
fn check_no_tag_is_owed(session: Session, project: &Project) -> Result<()> {
    // The `state` check reports a journal that cannot be read.
    let open = Journal::open(&session.config.state)
        .and_then(|journal| journal.open_release(&project.name));
    match open.ok().flatten().and_then(|run| run.ending?.error) {
        Some(error) if error.step == Step::Tag && !error.transient => {
            bail!("at the last attempt, {}", error.message)
        }
        _ => Ok(()),
    }
}

/// Returns whether the bump's push has a chance.
fn check_push(
    session: Session,
    project: &Project,
    upstream: &Upstream,
    tip: debwright_git::Oid,
    found: &mut Findings,
) -> bool {
    let branch = match project.land() {
        Land::Push => upstream.remote.branch_name(upstream.branch),
        Land::Aside | Land::Review => debwright_git::aside_branch(&project.name),
        Land::Local => {
            let directory = session.config.state.local_repository(&project.name);
            let detail =
                format!("nothing is pushed; numbers and tags stay in {}", directory.display());
            found.add("push", CheckStatus::Passed, detail);
            return true;
        }
    };
    let pushed = branch.and_then(|branch| {
        let outlook = upstream
            .remote
            .try_push(&branch, tip)
            .map_err(|error| anyhow!("{}\n{}", describe(&error), READ_ONLY_ADVICE))?;
        Ok((outlook, format!("a commit on {branch}")))
    });
    let can_push = pushed.is_ok();
    found.outlook("push", pushed);
    if project.land() == Land::Review {
        let why = "only a real push shows whether the server opens a review".to_owned();
        found.add("review", CheckStatus::Skipped, why);
    }
    can_push
}

/// Returns the build's problems, if the source could be read. Fails only on a damaged mirror.
fn check_remotes(
    session: Session,
    project: &Project,
    remotes: &Remotes,
    found: &mut Findings,
) -> Result<Option<Vec<Diagnostic>>> {
    let mut fetch = |name, upstream: &Upstream| {
        let fetched = upstream.fetch().and_then(|tip| upstream.remote.prefetch(tip).map(|()| tip));
        match fetched {
            Err(error) if Damaged::caused(&error) => Err(error),
            other => Ok(found.result(
                name,
                other.map(|tip| (tip, format!("{} at {:.10}", upstream.remote, tip.to_string()))),
            )),
        }
    };
    let source = fetch("source", &remotes.source)?;
    let header =
        remotes.apart.as_ref().map_or(Ok(source), |upstream| fetch("version", upstream))?;
    if let Some((source, header)) = source.zip(header) {
        found.list(
            "paths",
            CheckStatus::Warned,
            remotes.idle_patterns(Tips { source, header })?,
            "",
        );
    }
    if let Some(tip) = header {
        let can_push = check_push(session, project, remotes.header(), tip, found);
        let package = project.package()?;
        // Without the source, only a base that it does not hold can be read.
        let tips = Tips { source: source.unwrap_or(tip), header: tip };
        let next = numbering::current(project, remotes, tips).and_then(|number| {
            let next = number.next((0, 0), project.header()?.step.get(), Default::default())?;
            let detail = match project.header()?.file {
                Some(_) => format!("it says {number}"),
                None => format!("there is none; the base version is {}", number.base),
            };
            next.debian(package.epoch)?;
            Ok((tag_name(&project.name, &next), detail))
        });
        let next = (source.is_some() || next.is_ok()).then(|| found.result("header", next));
        if let Some(tag) = next.flatten()
            && project.land() != Land::Local
        {
            let tagged = remotes.header().remote.try_tag(&tag).and_then(|outlook| match outlook {
                Outlook::Accepted if can_push => Ok(Outlook::Accepted),
                _ => check_no_tag_is_owed(session, project).map(|()| Outlook::Unknown),
            });
            found.outlook(
                "tag",
                tagged.map(|outlook| (outlook, format!("the tags {}/*", project.name))),
            );
        }
    }
    let mirror = &remotes.source.remote.mirror;
    Ok(source.map(|tip| problems(session, project, Some(&|path| mirror.may_have(tip, path)))))
}

fn problems(
    session: Session,
    project: &Project,
    exists: Option<&dyn Fn(&std::path::Path) -> bool>,
) -> Vec<Diagnostic> {
    let targets: Vec<&Target> = project.targets.iter().collect();
    preflight::try_targets(session, project, &targets, exists, None).problems
}
