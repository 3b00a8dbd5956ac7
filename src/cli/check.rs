//! `check`: tries everything that a release needs, and lists every problem at once.

use anyhow::{Result, anyhow, bail, ensure};
use jiff::Timestamp;
use nix::unistd::{AccessFlags, access};
use serde::Serialize;

use super::console::{BAD, Console, GOOD, table};
use super::{Exit, text, unit};
use crate::apt::Repository;
use crate::base::error::describe;
use crate::base::fs::Lock;
use crate::config::{Config, Project};
use crate::git::{self, Damaged, Outlook};
use crate::journal::Journal;
use crate::model::{Check, CheckStatus, ProjectName, Step};
use crate::release::repositories::{Repositories, Side, Tips};
use crate::release::{Session, preflight, tag_name, trial};
use crate::{deb, notify, sandbox, verify};

#[derive(Serialize)]
struct Finding {
    project: Option<ProjectName>,
    #[serde(flatten)]
    check: Check,
}

#[derive(Default)]
struct Findings(Vec<Check>);

impl Findings {
    fn add(&mut self, name: &str, status: CheckStatus, detail: String) {
        if status != CheckStatus::Failed || !self.0.iter().any(|check| check.detail == detail) {
            self.0.push(Check { name: name.to_owned(), status, detail });
        }
    }

    fn result<T>(&mut self, name: &str, result: Result<(T, String)>) -> Option<T> {
        match &result {
            Ok((_, detail)) => self.add(name, CheckStatus::Passed, detail.clone()),
            Err(error) => self.add(name, CheckStatus::Failed, describe(error)),
        }
        result.ok().map(|(value, _)| value)
    }

    /// The text names what is to be pushed.
    fn outlook(&mut self, name: &str, result: Result<(Outlook, String)>) {
        let (status, detail) = match result {
            Ok((Outlook::Accepted, what)) => {
                (CheckStatus::Passed, format!("the repository has no hook or rule against {what}"))
            }
            Ok((Outlook::Unknown, what)) => (
                CheckStatus::Skipped,
                format!(
                    "only a real push shows whether the server's protection and hooks allow {what}"
                ),
            ),
            Err(error) => (CheckStatus::Failed, describe(&error)),
        };
        self.add(name, status, detail);
    }

    fn list(&mut self, name: &str, status: CheckStatus, problems: Vec<String>, all_well: &str) {
        if problems.is_empty() && !all_well.is_empty() {
            self.add(name, CheckStatus::Passed, all_well.to_owned());
        }
        problems.into_iter().for_each(|problem| self.add(name, status, problem));
    }
}

pub fn run(session: Session, console: &Console) -> Result<Exit> {
    let config = session.config;
    let mut findings: Vec<_> =
        shared(config).0.into_iter().map(|check| Finding { project: None, check }).collect();
    let mut incomplete = false;
    for project in config.projects.values() {
        let mut found = Findings::default();
        let missing = [project.source().err(), project.header().err(), project.package().err()];
        let missing: Vec<_> = missing.iter().flatten().map(describe).collect();
        match missing.is_empty() {
            true => check_project(session, project, &mut found),
            false => incomplete = true,
        }
        found.list("config", CheckStatus::Failed, missing, "");
        session.stop.check()?;
        findings.extend(
            found.0.into_iter().map(|check| Finding { project: Some(project.name.clone()), check }),
        );
    }
    let failed =
        findings.iter().filter(|finding| finding.check.status == CheckStatus::Failed).count();
    console.result(&serde_json::json!({ "ok": failed == 0, "checks": findings }), || {
        let rows = findings.iter().map(|Finding { project, check }| {
            [
                text::or_dash(project),
                check.name.clone(),
                text::check_status(check.status),
                check.detail.clone(),
            ]
        });
        let verdict = match failed {
            0 if config.projects.is_empty() => {
                format!("Next: add a project to {}", config.path.display())
            }
            0 if findings.iter().any(|finding| finding.check.status != CheckStatus::Passed) => format!(
                "{GOOD}No problem found{GOOD:#}, but see what is skipped or warned of. Next: debwright release --dry-run"
            ),
            0 => format!(
                "{GOOD}Nothing stands in the way.{GOOD:#} Next: debwright release --dry-run"
            ),
            1 => format!("{BAD}1 problem.{BAD:#}"),
            many => format!("{BAD}{many} problems.{BAD:#}"),
        };
        format!("{}\n{verdict}", table(["PROJECT", "CHECK", "STATUS", ""], rows))
    })?;
    Ok(if incomplete { Exit::Usage } else { Exit::done_if(failed == 0) })
}

fn shared(config: &Config) -> Findings {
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
    match repository.preflight(Timestamp::now()) {
        Ok(warnings) => found.list(
            "repository",
            CheckStatus::Warned,
            warnings,
            &repository.dir().display().to_string(),
        ),
        Err(error) => found.add("repository", CheckStatus::Failed, describe(&error)),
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

fn check_project(session: Session, project: &Project, found: &mut Findings) {
    let lock = Lock::try_acquire(&session.config.state.project_lock(&project.name));
    let with_source = match &lock {
        Ok(Some(_)) => Repositories::with(session, project, |repositories| {
            let mut attempt = Findings::default();
            let problems = check_remotes(session, project, repositories, &mut attempt)?;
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
    let problems = with_source.unwrap_or_else(|| preflight::problems_with(session, project, None));
    if !problems.is_empty() {
        found.list("build", CheckStatus::Failed, problems, "");
    } else if can_plan {
        match trial::try_build(session, project) {
            Ok(checks) => found.0.extend(checks),
            Err(error) => found.add("build", CheckStatus::Failed, describe(&error)),
        }
    } else {
        found.add("build", CheckStatus::Skipped, "it needs the source and the header".to_owned());
    }
    drop(lock);
    check_signing(session, project, found);
    for Check { name, status, detail } in verify::probe(session.config, project, session.stop) {
        found.add(&name, status, detail);
    }
}

fn check_signing(session: Session, project: &Project, found: &mut Findings) {
    if let Some(key) = &project.commit.signing_key {
        let signed = crate::sign::for_git(key, "test\n", session.stop);
        found.result("signing", signed.map(|_| ((), format!("with {}", key.key))));
        return;
    }
    let settings = git::signing_settings(session.config.folder(), session.stop);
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
    let open =
        Journal::open(&session.config.state).and_then(|journal| journal.open_run(&project.name));
    match open.ok().flatten().and_then(|report| report.error) {
        Some(error) if error.step == Step::Tag && !error.transient => {
            bail!("at the last attempt, {}", error.message)
        }
        _ => Ok(()),
    }
}

/// Returns the build's problems, if the source could be read. Fails only on a damaged mirror.
fn check_remotes(
    session: Session,
    project: &Project,
    repositories: &Repositories,
    found: &mut Findings,
) -> Result<Option<Vec<String>>> {
    let mut fetch = |name, side: &Side| {
        let fetched = side.fetch().and_then(|tip| side.remote.prefetch(tip).map(|()| tip));
        match fetched {
            Err(error) if Damaged::caused(&error) => Err(error),
            other => Ok(found.result(
                name,
                other.map(|tip| (tip, format!("{} at {:.10}", side.remote, tip.to_string()))),
            )),
        }
    };
    let source = fetch("source", &repositories.source)?;
    let header = repositories.apart.as_ref().map_or(Ok(source), |side| fetch("version", side))?;
    if let Some((source, header)) = source.zip(header) {
        found.list(
            "paths",
            CheckStatus::Warned,
            repositories.idle_patterns(Tips { source, header })?,
            "",
        );
    }
    if let Some(tip) = header {
        let side = repositories.header();
        let pushed = side.remote.branch_name(side.branch).and_then(|branch| {
            Ok((side.remote.try_push(&branch, tip)?, format!("a commit on {branch}")))
        });
        let can_push = pushed.is_ok();
        found.outlook("push", pushed);
        let package = project.package()?;
        let number = preflight::current_number(project, repositories, tip);
        let next = number.and_then(|number| {
            let next = number.next((0, 0), project.header()?.step.get(), Default::default())?;
            let tag = tag_name(&project.name, &next);
            Ok(((next.debian(package.epoch)?, tag), format!("it says {number}")))
        });
        if let Some((version, tag)) = found.result("header", next) {
            let tagged = side.remote.try_tag(&tag).and_then(|outlook| match outlook {
                Outlook::Accepted if can_push => Ok(Outlook::Accepted),
                _ => check_no_tag_is_owed(session, project).map(|()| Outlook::Unknown),
            });
            found.outlook(
                "tag",
                tagged.map(|outlook| (outlook, format!("the tags {}/*", project.name))),
            );
            let mut names = deb::likely_names(&project.name, package);
            let last = Repository::new(session.config)
                .current(&project.name, &project.channel)
                .ok()
                .flatten();
            if let Some(last) = last {
                names = last.packages.into_iter().map(|package| package.name).collect();
            }
            let system = sandbox::system(session.config, project);
            found.list(
                "distribution",
                CheckStatus::Warned,
                deb::outranked(&names, &version, &system, session.stop),
                "",
            );
        }
    }
    Ok(source.map(|tip| preflight::build_problems(session, project, repositories, tip)))
}
