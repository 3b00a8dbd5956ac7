//! Works out what an action will do, if it fits how things stand. The same plan is shown, confirmed
//! by its digest, and carried out.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::lock::Lock;
use debwright_engine::channels::requests::{self, PromotionRequest, RollbackRequest, Selection};
use debwright_engine::driver::cancel;
use debwright_engine::journal::Journal;
use debwright_engine::queries::releases;
use debwright_engine::session::Session;
use debwright_engine::stacks::{abi_breaks, dependencies};
use debwright_job::gates::{self, Gate};
use debwright_model::config::Config;
use debwright_model::version::NumberRequest;
use debwright_model::{
    Channel, Check, CheckStatus, Kind, Outcome, ProjectName, ReleaseId, Run, RunId, Step, TargetRun,
};
use debwright_repository::Repositories;
use sha2::{Digest, Sha256};

use super::action::{Action, Prepared, Request, Work};
use super::command::{Command, ProjectArgs, ReleaseArgs, RunArgs};
use super::preparing_moves;

impl Action {
    /// Changes nothing, and asks no git remote. A promotion or a rollback may run tests.
    pub fn prepare(&self, session: Session, journal: &Journal) -> Result<Prepared> {
        let now = Now { session, config: session.config, journal };
        let pick = |project: &ProjectName, version: &str| {
            let version = releases::pick(session.config, journal, project, version)?;
            anyhow::Ok(ReleaseId { project: project.clone(), version })
        };
        let promote = |selection, to: &Channel, accept_abi_break: &bool| {
            let request =
                PromotionRequest { selection, to: to.clone(), accept_abi_break: *accept_abi_break };
            preparing_moves::promotion(session, journal, request, self)
        };
        let mut prepared = match self {
            Self::Release { project, force, after, .. } => now.release(project, *force, *after),
            Self::Cancel { run } => now.cancel(*run),
            Self::Pause { project } => now.pause(project),
            Self::Unpause { project } => now.unpause(project),
            Self::Promote { project, version, to, with_needs, accept_abi_break } => {
                let select = if *with_needs { Selection::WithNeeds } else { Selection::Release };
                promote(select(pick(project, version)?), to, accept_abi_break)
            }
            Self::PromoteAll { from, to, accept_abi_break } => {
                promote(Selection::All(from.clone()), to, accept_abi_break)
            }
            Self::Rollback { project, version, channel, with_dependants, all_releases } => {
                let request = RollbackRequest {
                    with_dependants: *with_dependants,
                    all_releases: *all_releases,
                    ..RollbackRequest::of(&pick(project, version)?, channel)
                };
                preparing_moves::rollback(session, journal, request)
            }
            Self::AcceptAbiBreak { run, findings, .. } => now.accept(*run, findings.as_deref()),
        }?;
        // The sentences name every release that moves, and every state that the result depends on.
        prepared.request.digest =
            Some(digest_of([&prepared.title].into_iter().chain(&prepared.will)));
        if let Some(source) = self.source().or(prepared.request.action.source()).map(str::to_owned)
        {
            prepared.pin(&source);
        }
        Ok(prepared)
    }
}

fn digest_of<'a>(lines: impl IntoIterator<Item = &'a String>) -> String {
    let lines: Vec<_> = lines.into_iter().map(String::as_str).collect();
    hex::encode(&Sha256::digest(lines.join("\n"))[..16])
}

/// Whether accepting a break is all that this run needs, and would apply to its findings.
pub fn can_be_accepted(journal: &Journal, run: &Run) -> Result<bool> {
    let is_the_gate = |check: &Check| gates::find(&check.name).is_some_and(Gate::is_abi);
    let is_only_that = |target: &TargetRun| {
        let checks = target.findings.checks.iter();
        let mut failed = checks.filter(|check| check.status == CheckStatus::Failed).peekable();
        failed.peek().is_some() && failed.all(is_the_gate)
    };
    let mut stopped = run.targets.iter().filter(|target| target.error.is_some()).peekable();
    let is_stopped = run.error().is_some() && stopped.peek().is_some() && stopped.all(is_only_that);
    let last = || journal.last_stop(&run.project, run.kind, &run.channel);
    Ok(is_stopped && last()?.is_some_and(|last| last.id == run.id))
}

pub fn is_busy(config: &Config, project: &ProjectName) -> bool {
    Lock::is_held(&config.state.project_lock(project))
}

fn list(names: impl IntoIterator<Item = impl ToString>) -> String {
    names.into_iter().map(|name| name.to_string()).collect::<Vec<_>>().join(", ")
}

struct Now<'a> {
    session: Session<'a>,
    config: &'a Config,
    journal: &'a Journal,
}

impl Now<'_> {
    fn release(&self, name: &ProjectName, force: bool, after: Option<RunId>) -> Result<Prepared> {
        let project = self.config.project(Some(name.as_str()))?;
        project.check_releasable(NumberRequest::default())?;
        let last = self.journal.last_numbered(name)?.and_then(|report| report.run).unwrap_or(0);
        ensure!(
            after.is_none_or(|after| after == last),
            Diagnostic::conflict(format!(
                "run {last} has taken a number since this was shown; look again"
            ))
        );
        let mut will = Vec::new();
        if is_busy(self.config, name) {
            will.push(format!("It waits until the run of {name} that is under way has ended."));
        }
        let condition =
            if force { "even if nothing has changed" } else { "if anything has changed" };
        will.push(format!(
            "It builds and verifies {name}, and publishes it in {}, {condition}.",
            project.channel
        ));
        if let Some(open) = self.journal.open_release(name)?
            && can_be_accepted(self.journal, &open)?
        {
            let id = open.id.unwrap_or_default();
            will.push(format!("The ABI gate has stopped run {id}, and stops this too unless that change is undone."));
        }
        will.extend(self.withdrawn_commits(name)?);
        will.extend(self.surroundings(name, &BTreeSet::new())?);
        let action =
            Action::Release { project: name.clone(), force, after: Some(last), source: None };
        Ok(Prepared {
            request: Request { action, digest: None },
            project: name.clone(),
            title: format!("Release {name}"),
            will,
            work: Work::Release(ReleaseArgs {
                project: Some(name.to_string()),
                force,
                ..ReleaseArgs::default()
            }),
        })
    }

    /// What else a release of the project depends on or causes, apart from the `rebuilt` dependants.
    fn surroundings(
        &self,
        name: &ProjectName,
        rebuilt: &BTreeSet<ProjectName>,
    ) -> Result<Vec<String>> {
        let project = self.config.project(Some(name.as_str()))?;
        let mut will = Vec::new();
        if let Some(current) = releases::current(self.config, name)?.get(&project.channel) {
            will.push(format!("Clients of {} upgrade from {current}.", project.channel));
        }
        let needs = dependencies::current(self.config, project)?;
        if !needs.is_empty() {
            will.push(format!("It is built against {}.", list(needs)));
        }
        if let Some(why) = self.journal.paused(name)? {
            will.push(format!(
                "Automatic releases are {why}. This release goes ahead anyway, and the pause stays."
            ));
        }
        let above = self.config.stack.dependants_of(name).filter(|other| !rebuilt.contains(*other));
        let above: Vec<_> =
            above.filter(|other| self.config.releases_into(other, &project.channel)).collect();
        let (mut following, mut paused) = (Vec::new(), Vec::new());
        for other in above {
            let is_paused = self.journal.paused(other)?.is_some();
            if is_paused { &mut paused } else { &mut following }.push(other);
        }
        if !following.is_empty() {
            will.push(format!("Then these dependants are released too: {}.", list(following)));
        }
        if !paused.is_empty() {
            will.push(format!(
                "These dependants are paused, and are not rebuilt: {}.",
                list(paused)
            ));
        }
        Ok(will)
    }

    /// A warning if the project's own channel has withdrawn its last release.
    fn withdrawn_commits(&self, name: &ProjectName) -> Result<Option<String>> {
        let channel = &self.config.project(Some(name.as_str()))?.channel;
        let listing = Repositories::new(self.config).listing(channel)?;
        Ok(listing.withdrawn_above_current(name).max().map(|version| {
            format!(
                "{name} {version} was withdrawn from {channel}. Unless its commits have been reverted, the next release contains them again."
            )
        }))
    }

    fn run(&self, id: RunId) -> Result<Run> {
        self.journal
            .run(id)?
            .ok_or_else(|| Diagnostic::not_found(format!("there is no run {id}")))?;
        self.journal.load(id)
    }

    fn cancel(&self, id: RunId) -> Result<Prepared> {
        let run = self.run(id)?;
        if let Some(why) = cancel::why_not_cancel(self.config, self.journal, &run)? {
            bail!(Diagnostic::conflict(why));
        }
        let mut will = vec![format!("It ends run {id}, which then cannot be resumed.")];
        if let (Kind::Release, Some(version)) = (run.kind, &run.subject.version) {
            if self.journal.reached(id)? >= Some(Step::Bump) {
                will.push(format!(
                    "The version {version} stays unused. The next release takes a higher number."
                ));
            }
            will.push(format!(
                "The next scheduled run or push builds its commits again. To prevent that, pause {}.",
                run.project
            ));
        }
        if let Some(review) = run.review.as_ref().filter(|review| review.is_pending()) {
            will.push(format!("The review {review} stays open on the server, so close it there."));
        }
        if run.outcome() == Outcome::Waiting && run.is_held {
            will.push(
                "Releases that were built against it, and wait with it, are built again."
                    .to_owned(),
            );
        }
        let others = self.journal.moved_with(&run)?;
        let others: Vec<_> =
            others.iter().filter(|other| other.resumable).map(|other| &other.project).collect();
        if !others.is_empty() {
            will.push(format!("This {} is one change with that of {}, which ends too unless the channel has already changed.", run.kind.noun(), list(others)));
        }
        Ok(Prepared {
            request: Request { action: Action::Cancel { run: id }, digest: None },
            title: format!("Cancel run {id} of {}", run.project),
            project: run.project,
            will,
            work: Work::Other(Command::Cancel(RunArgs { run: id })),
        })
    }

    fn pause(&self, name: &ProjectName) -> Result<Prepared> {
        let mut will = vec![
            "Nothing is released automatically: not on schedule, after a push, or after a dependency's release. A run that has begun continues."
                .to_owned(),
        ];
        will.extend(self.journal.paused(name)?.map(|why| format!("It is already {why}.")));
        self.switch(name, "Pause", Action::Pause { project: name.clone() }, Command::Pause, will)
    }

    fn unpause(&self, name: &ProjectName) -> Result<Prepared> {
        let mut will = match self.journal.paused(name)? {
            Some(why) => vec![
                format!("At present, {name} is {why}."),
                "Automatic releases resume with the next scheduled run or push.".to_owned(),
            ],
            None => vec!["It is not paused, so nothing changes.".to_owned()],
        };
        will.extend(self.withdrawn_commits(name)?);
        let stack = &self.config.stack;
        for other in stack.dependencies_of(name).chain(stack.dependants_of(name)) {
            if self.journal.paused(other)?.is_some() {
                will.push(format!("{other} stays paused."));
            }
        }
        self.switch(
            name,
            "Unpause",
            Action::Unpause { project: name.clone() },
            Command::Unpause,
            will,
        )
    }

    fn switch(
        &self,
        name: &ProjectName,
        verb: &str,
        action: Action,
        command: fn(ProjectArgs) -> Command,
        will: Vec<String>,
    ) -> Result<Prepared> {
        Ok(Prepared {
            request: Request { action, digest: None },
            project: self.config.project(Some(name.as_str()))?.name.clone(),
            title: format!("{verb} {name}"),
            will,
            work: Work::Other(command(ProjectArgs { project: Some(name.to_string()) })),
        })
    }

    fn accept(&self, id: RunId, shown: Option<&str>) -> Result<Prepared> {
        let run = self.run(id)?;
        ensure!(
            can_be_accepted(self.journal, &run)?,
            Diagnostic::conflict(format!(
                "run {id} has no break to accept: it has none, a later run has taken its place, or more than the ABI gate holds it up"
            ))
        );
        let findings = digest_of(&run.breaks());
        ensure!(
            shown.is_none_or(|shown| shown == findings),
            Diagnostic::conflict(format!(
                "run {id} has found other breaks since these were shown; look again"
            ))
        );
        let source = run.subject.source_commit.clone();
        let action = Action::AcceptAbiBreak { run: id, findings: Some(findings), source };
        let prepared = if run.kind == Kind::Promote {
            preparing_moves::promotion(self.session, self.journal, self.repeat_of(&run)?, &action)?
        } else {
            self.accept_release(&run)?
        };
        Ok(Prepared {
            request: Request { action, digest: None },
            title: format!("Accept the ABI break of {} in run {id}", run.project),
            ..prepared
        })
    }

    fn accept_release(&self, run: &Run) -> Result<Prepared> {
        let mut prepared = self.release(&run.project, false, None)?;
        if let Work::Release(args) = &mut prepared.work {
            args.accept_abi_break = true;
        }
        let mut will = vec![
            format!(
                "It publishes the release in {} despite the breaks that run {} has found. Any other break stops it again.",
                run.channel,
                run.id.unwrap_or_default()
            ),
            preparing_moves::RISK.to_owned(),
        ];
        let rebuilt = abi_breaks::projects_to_rebuild(self.session, self.journal, run)?;
        if !rebuilt.is_empty() {
            will.push(format!(
                "These projects were compiled with the old types: {}. They are released again from their newest commits, and all are published together. Until each has passed, the channel stays as it is.",
                list(&rebuilt)
            ));
            for project in &rebuilt {
                if let Some(why) = self.journal.paused(project)? {
                    will.push(format!("{project} is {why}, so you have to release it yourself."));
                }
            }
        }
        will.extend(self.surroundings(&run.project, &rebuilt)?);
        Ok(Prepared { will, ..prepared })
    }

    /// The whole promotion that this run was a part of.
    fn repeat_of(&self, run: &Run) -> Result<PromotionRequest> {
        let mut reports = self.journal.moved_with(run)?;
        reports.push(self.journal.report(run.clone())?);
        reports.sort_by_key(|report| report.run);
        let releases = reports.into_iter().filter_map(|report| {
            Some(ReleaseId { project: report.project, version: report.version? })
        });
        let releases = releases.collect();
        let selection = Selection::Repeat { releases, command: requests::command_of(run) };
        Ok(PromotionRequest { selection, to: run.channel.clone(), accept_abi_break: true })
    }
}
