//! Checks that an action fits the current state, and computes its plan.
//!
//! The same plan is shown to the operator, confirmed by its digest, and carried out.

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::{Result, bail, ensure};
use debwright_base::error::{Diagnostic, ErrorKind};
use debwright_base::lock::Lock;
use debwright_engine::channels::requests::{self, PromotionRequest, RollbackRequest, Selection};
use debwright_engine::driver::cancel;
use debwright_engine::journal::{Automation, Journal};
use debwright_engine::queries::releases;
use debwright_engine::session::Session;
use debwright_engine::stacks::{abi_breaks, dependencies};
use debwright_job::gates::{self, Gate};
use debwright_model::config::source::Branch;
use debwright_model::config::{Config, Project};
use debwright_model::version::Number;
use debwright_model::{
    Channel, Check, CheckStatus, Kind, Outcome, ProjectName, ReleaseId, ReleaseLine, Run, RunId,
    Step, TargetRun,
};
use debwright_repository::Repositories;
use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::action::{Action, Prepared, Request, Work};
use super::command::{Command, ReleaseArgs, RunArgs};
use super::preparing_channels;

impl Action {
    /// Computes the action's plan, without changing anything or contacting a git remote.
    ///
    /// Planning a promotion or a rollback may run tests.
    pub fn prepare(&self, session: Session, journal: &Journal) -> Result<Prepared> {
        let preparer = Preparer { session, config: session.config, journal };
        let pick = |project: &ProjectName, version: &str| {
            let version = releases::pick(session.config, journal, project, version)?;
            anyhow::Ok(ReleaseId { project: project.clone(), version })
        };
        let promote = |selection, to: &Channel, &accept_abi_break: &bool, &drop_changes: &bool| {
            let request =
                PromotionRequest { selection, to: to.clone(), accept_abi_break, drop_changes };
            preparing_channels::promotion(session, journal, request, self)
        };

        let line = |project: &ProjectName, branch: &Option<Branch>| {
            session
                .config
                .project(Some(project.as_str()))?
                .on_branch(branch.as_ref())
                .map(Project::line)
        };

        let mut prepared = match self {
            Self::Release { project, branch, force, is_final, after, .. } => {
                let line = line(project, branch)?;
                let args =
                    ReleaseArgs { force: *force, is_final: *is_final, ..ReleaseArgs::of(&line) };
                preparer.release(&line, args, *after)
            }
            Self::Cancel { run } => preparer.cancel(*run),
            Self::Pause { project, branch } => {
                preparer.pause(&Automation::Releases(line(project, branch)?))
            }
            Self::Unpause { project, branch } => {
                preparer.unpause(&Automation::Releases(line(project, branch)?))
            }
            Self::PausePromotions { channel } => {
                preparer.pause(&Automation::PromotionsInto(channel.clone()))
            }
            Self::UnpausePromotions { channel } => {
                preparer.unpause(&Automation::PromotionsInto(channel.clone()))
            }
            Self::Promote { project, version, to, with_needs, accept_abi_break, drop_changes } => {
                let select =
                    if *with_needs { Selection::WithDependencies } else { Selection::Release };
                promote(select(pick(project, version)?), to, accept_abi_break, drop_changes)
            }
            Self::PromoteAll { from, to, accept_abi_break, drop_changes } => {
                promote(Selection::All(from.clone()), to, accept_abi_break, drop_changes)
            }
            Self::PromoteSoaked { to, accept_abi_break, drop_changes } => {
                promote(Selection::Soaked, to, accept_abi_break, drop_changes)
            }
            Self::Rollback { project, version, channel, with_dependants, all_releases } => {
                let request = RollbackRequest {
                    with_dependants: *with_dependants,
                    all_releases: *all_releases,
                    ..RollbackRequest::of(&pick(project, version)?, channel)
                };
                preparing_channels::rollback(session, journal, request)
            }
            Self::AcceptAbiBreak { run, findings, .. } => {
                preparer.accept(*run, findings.as_deref())
            }
        }?;

        // A digest of the text is enough to identify the plan. The sentences name every release
        // that is promoted or withdrawn, and all state that the result depends on.
        prepared.request.digest =
            Some(digest_of([&prepared.title].into_iter().chain(&prepared.sentences)));
        if let Some(source) = self.source().or(prepared.request.action.source()).map(str::to_owned)
        {
            prepared.pin(&source);
        }
        Ok(prepared)
    }
}

fn digest_of<'a>(lines: impl IntoIterator<Item = &'a String>) -> String {
    hex::encode(&Sha256::digest(lines.into_iter().join("\n"))[..16])
}

/// Whether only the ABI gate has stopped this run, and an acceptance would apply to its findings.
pub fn can_be_accepted(journal: &Journal, run: &Run) -> Result<bool> {
    let is_abi_check = |check: &Check| gates::find(&check.name).is_some_and(Gate::is_abi);
    let has_only_abi_failures = |target: &TargetRun| {
        let checks = target.findings.checks.iter();
        let mut failed = checks.filter(|check| check.status == CheckStatus::Failed).peekable();
        failed.peek().is_some() && failed.all(is_abi_check)
    };
    let mut stopped = run.targets.iter().filter(|target| target.error.is_some()).peekable();
    let is_stopped_by_abi_gate =
        run.error().is_some() && stopped.peek().is_some() && stopped.all(has_only_abi_failures);
    if !is_stopped_by_abi_gate {
        return Ok(false);
    }

    // An acceptance only applies to the most recent stop.
    let last_stop = journal.last_stopped_by_abi_break(&run.project, run.kind, &run.channel)?;
    Ok(last_stop.is_some_and(|last| last.id == run.id))
}

/// Whether some process has the project's lock, which usually means that a run is in progress.
pub fn is_busy(config: &Config, project: &ProjectName) -> bool {
    Lock::is_held(&config.state.project_lock(project))
}

fn comma_separated(names: impl IntoIterator<Item = impl Display>) -> String {
    names.into_iter().join(", ")
}

/// Prepares actions against the current config and journal.
pub(super) struct Preparer<'a> {
    session: Session<'a>,
    pub config: &'a Config,
    pub journal: &'a Journal,
}

impl Preparer<'_> {
    fn release(
        &self,
        line: &ReleaseLine,
        args: ReleaseArgs,
        after: Option<RunId>,
    ) -> Result<Prepared> {
        let name = &line.project;
        let project = self.config.line(line)?;
        project.check_releasable(args.number_request())?;
        let last = self.journal.last_numbered(line)?.and_then(|report| report.run).unwrap_or(0);
        ensure!(
            after.is_none_or(|after| after == last),
            Diagnostic::conflict(format!("run {last} has used a build number since the preview"))
                .hint("review the new plan")
        );

        let mut sentences = Vec::new();
        if is_busy(self.config, name) {
            sentences
                .push(format!("It waits until the run of {name} that is under way has ended."));
        }
        let condition = if args.force || args.is_final {
            "even if nothing has changed"
        } else {
            "if anything has changed"
        };
        sentences.push(format!(
            "It builds and verifies {line}, and publishes it in {}, {condition}.",
            project.channel
        ));
        if args.is_final {
            sentences.push(
                "The version is final: it has no build number, and can be used only once."
                    .to_owned(),
            );
        }
        if let Some(open) = self.journal.open_release(line)?
            && can_be_accepted(self.journal, &open)?
        {
            let id = open.id.unwrap_or_default();
            sentences.push(format!(
                "The ABI gate has stopped run {id}, and stops this too unless that change is \
                 undone."
            ));
        }
        sentences.extend(self.withdrawal_warning(line)?);
        sentences.extend(self.side_effects(line, &BTreeSet::new())?);

        let mut action = Action::release(name, &args);
        if let Action::Release { after, .. } = &mut action {
            *after = Some(last);
        }
        let title = if args.is_final {
            format!("Make a final release of {line}")
        } else {
            format!("Release {line}")
        };
        Ok(Prepared {
            request: Request { action, digest: None },
            project: name.clone(),
            title,
            sentences,
            work: Work::Release(args),
        })
    }

    /// Describes the other things that a release of the project depends on or causes.
    ///
    /// The dependants in `rebuilt` are left out, because the caller describes them.
    fn side_effects(
        &self,
        line: &ReleaseLine,
        rebuilt: &BTreeSet<ProjectName>,
    ) -> Result<Vec<String>> {
        let name = &line.project;
        let project = self.config.line(line)?;
        let mut sentences = Vec::new();
        if let Some(current) = releases::current(self.config, name)?.get(&project.channel) {
            sentences.push(format!("Clients of {} upgrade from {current}.", project.channel));
        }
        let built_against = dependencies::current(self.config, project)?;
        if !built_against.is_empty() {
            sentences.push(format!("It is built against {}.", comma_separated(built_against)));
        }
        if let Some(reason) = self.journal.line_paused(line)? {
            sentences.push(format!(
                "Automatic releases are {reason}. This release goes ahead anyway, and the pause \
                 stays."
            ));
        }

        let mut following = Vec::new();
        let mut paused = Vec::new();
        for dependant in self.config.stack.dependants_of(name) {
            if rebuilt.contains(dependant)
                || !self.config.releases_into(dependant, &project.channel)
            {
                continue;
            }
            if self.journal.paused(dependant)?.is_some() {
                paused.push(dependant);
            } else {
                following.push(dependant);
            }
        }
        if !following.is_empty() {
            sentences.push(format!(
                "Then these dependants are released too: {}.",
                comma_separated(following)
            ));
        }
        if !paused.is_empty() {
            sentences.push(format!(
                "These dependants are paused, and are not rebuilt: {}.",
                comma_separated(paused)
            ));
        }
        Ok(sentences)
    }

    /// Returns a warning if the line's last release was withdrawn from its own channel.
    pub(super) fn withdrawal_warning(&self, line: &ReleaseLine) -> Result<Option<String>> {
        let name = &line.project;
        let channel = &self.config.line(line)?.channel;
        let listing = Repositories::new(self.config).listing(channel)?;
        Ok(listing.withdrawn_above_current(name).max().map(|version| {
            format!(
                "{name} {version} was withdrawn from {channel}. Unless its commits have been \
                 reverted, the next release contains them again."
            )
        }))
    }

    fn load_run(&self, id: RunId) -> Result<Run> {
        self.journal
            .run(id)?
            .ok_or_else(|| Diagnostic::not_found(format!("there is no run {id}")))?;
        self.journal.load(id)
    }

    fn cancel(&self, id: RunId) -> Result<Prepared> {
        let run = self.load_run(id)?;
        if let Some(reason) = cancel::reason_not_to_cancel(self.config, self.journal, &run)? {
            bail!(Diagnostic { kind: ErrorKind::Conflict, ..reason });
        }

        let mut sentences = vec![format!("It ends run {id}, which then cannot be resumed.")];
        if run.kind == Kind::Release
            && let Some(version) = &run.subject.version
        {
            if self.journal.reached(id)? >= Some(Step::Bump) {
                sentences.push(format!(
                    "The version {version} stays unused. The next release takes a higher number."
                ));
            }
            sentences.push(format!(
                "The next scheduled run or push builds its commits again. To prevent that, pause \
                 {}.",
                run.line()
            ));
        }
        if let Some(review) = run.review.as_ref().filter(|review| review.is_pending()) {
            sentences
                .push(format!("The review {review} stays open on the server, so close it there."));
        }
        if run.outcome() == Outcome::Waiting && run.is_held {
            sentences.push(
                "Releases that were built against it, and wait with it, are built again."
                    .to_owned(),
            );
        }
        let others = self.journal.operations_in_group(&run)?;
        let others: Vec<_> =
            others.iter().filter(|other| other.resumable).map(|other| &other.project).collect();
        if !others.is_empty() {
            sentences.push(format!(
                "This {} is one change with that of {}, which ends too unless the channel has \
                 already changed.",
                run.kind.noun(),
                comma_separated(others)
            ));
        }

        Ok(Prepared {
            request: Request { action: Action::Cancel { run: id }, digest: None },
            title: format!("Cancel run {id} of {}", run.project),
            project: run.project,
            sentences,
            work: Work::Other(Command::Cancel(RunArgs { run: id })),
        })
    }

    /// Prepares the acceptance of a run's ABI breaks. `shown` is the digest of the breaks that the
    /// operator saw.
    fn accept(&self, id: RunId, shown: Option<&str>) -> Result<Prepared> {
        let run = self.load_run(id)?;
        ensure!(
            can_be_accepted(self.journal, &run)?,
            Diagnostic::conflict(format!(
                "run {id} has no break to accept: it found none, a later run has superseded it, \
                 or another gate has failed too"
            ))
        );
        let findings = digest_of(&run.breaks());
        ensure!(
            shown.is_none_or(|shown| shown == findings),
            Diagnostic::conflict(format!("run {id} has found other breaks since the preview"))
                .hint("review the new breaks")
        );

        let source = run.subject.source_commit.clone();
        let action = Action::AcceptAbiBreak { run: id, findings: Some(findings), source };
        let prepared = if run.kind == Kind::Promote {
            preparing_channels::promotion(
                self.session,
                self.journal,
                self.repeat_of(&run)?,
                &action,
            )?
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
        let line = run.line();
        // If a new run has to take the place of this one, it should make the same kind of version.
        let is_final =
            run.subject.version.as_ref().is_some_and(|version| Number::of(version).is_none());
        let args = ReleaseArgs { accept_abi_break: true, is_final, ..ReleaseArgs::of(&line) };
        let prepared = self.release(&line, args, None)?;
        let mut sentences = vec![
            format!(
                "It publishes the release in {} despite the breaks that run {} has found. Any \
                 other break stops it again.",
                run.channel,
                run.id.unwrap_or_default()
            ),
            preparing_channels::ABI_BREAK_RISK.to_owned(),
        ];

        let rebuilt = abi_breaks::projects_to_rebuild(self.session, self.journal, run)?;
        if !rebuilt.is_empty() {
            sentences.push(format!(
                "These projects were compiled with the old types: {}. They are released again \
                 from their newest commits, and all are published together. Until each has \
                 passed, the channel stays as it is.",
                comma_separated(&rebuilt)
            ));
            for project in &rebuilt {
                if let Some(reason) = self.journal.paused(project)? {
                    sentences.push(format!(
                        "{project} is {reason}, so you have to release it yourself."
                    ));
                }
            }
        }
        sentences.extend(self.side_effects(&line, &rebuilt)?);
        Ok(Prepared { sentences, ..prepared })
    }

    /// A request to repeat the entire promotion that this run was part of, accepting its breaks.
    fn repeat_of(&self, run: &Run) -> Result<PromotionRequest> {
        let mut reports = self.journal.operations_in_group(run)?;
        reports.push(self.journal.report(run.clone())?);
        reports.sort_by_key(|report| report.run);
        let listing = Repositories::new(self.config).listing(&run.channel)?;
        let is_channel_unchanged = reports.iter().all(|report| {
            listing.current(&report.project).map(|release| &release.version)
                == report.previous_version.as_ref()
        });
        let releases = reports
            .into_iter()
            .filter_map(|report| {
                Some(ReleaseId { project: report.project, version: report.version? })
            })
            .collect();
        let command = requests::command_of(run);
        // Consent to a loss of commits carries over only while the channel has the same releases.
        let drop_changes = command.ends_with(" --drop-changes") && is_channel_unchanged;
        let selection = Selection::Repeat { releases, command };
        Ok(PromotionRequest {
            selection,
            to: run.channel.clone(),
            accept_abi_break: true,
            drop_changes,
        })
    }
}
