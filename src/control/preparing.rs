//! From an action to its command, if it fits how things stand, and to the words for what it will do.

use anyhow::{Result, bail, ensure};
use sha2::{Digest, Sha256};

use super::action::{Action, Conflict, Prepared};
use super::command::{Command, ProjectArgs, PromoteArgs, ReleaseArgs, RollbackArgs, RunArgs};
use super::releases::{self, Channels, unknown};
use crate::base::fs::Lock;
use crate::config::Config;
use crate::journal::Journal;
use crate::model::{Channel, Check, CheckStatus, Kind, ProjectName, Run, RunId, TargetRun};
use crate::release;
use crate::verify::Gate;
use crate::version::Ask;

impl Action {
    /// Changes nothing, and asks no remote.
    pub fn prepare(&self, config: &Config, journal: &Journal) -> Result<Prepared> {
        let now = Now { config, journal };
        let mut prepared = match self {
            Self::Release { project, force, after, .. } => now.release(project, *force, *after),
            Self::Cancel { run } => now.cancel(*run),
            Self::Pause { project } => now.pause(project, true),
            Self::Unpause { project } => now.pause(project, false),
            Self::Promote { project, version, to, with_needs } => {
                now.promote(project, version, to, *with_needs)
            }
            Self::Rollback { project, version, channel } => now.rollback(project, version, channel),
            Self::AcceptAbiBreak { run, findings, .. } => now.accept(*run, findings.as_deref()),
        }?;
        if let Some(source) = self.source() {
            prepared.pin(source);
        }
        Ok(prepared)
    }
}

/// Whether accepting a break is all that this run needs, and would apply to its findings.
pub fn can_be_accepted(journal: &Journal, run: &Run) -> Result<bool> {
    let is_the_gate = |check: &Check| Gate::ABI.iter().any(|gate| gate.as_str() == check.name);
    let is_only_that = |target: &TargetRun| {
        let checks = target.findings.checks.iter();
        let mut failed = checks.filter(|it| it.status == CheckStatus::Failed).peekable();
        failed.peek().is_some() && failed.all(is_the_gate)
    };
    let mut stopped = run.targets.iter().filter(|target| target.error.is_some()).peekable();
    let is_stopped = run.error().is_some() && stopped.peek().is_some() && stopped.all(is_only_that);
    let last = || journal.last_stop(&run.project, run.kind, &run.channel);
    Ok(is_stopped && last()?.is_some_and(|last| last.id == run.id))
}

pub(super) fn release_args(project: &ProjectName, force: bool) -> ReleaseArgs {
    ReleaseArgs { project: Some(project.to_string()), force, ..ReleaseArgs::default() }
}

struct Now<'a> {
    config: &'a Config,
    journal: &'a Journal,
}

impl Now<'_> {
    fn release(&self, name: &ProjectName, force: bool, after: Option<RunId>) -> Result<Prepared> {
        let project = self.config.project(Some(name.as_str()))?;
        project.check_releasable(Ask::default())?;
        let last = self.journal.last_numbered(name)?.and_then(|it| it.run).unwrap_or(0);
        ensure!(
            after.is_none_or(|after| after == last),
            Conflict(format!("run {last} has taken a number since this was shown; look again"))
        );
        let condition =
            if force { "even if nothing has changed" } else { "if anything has changed" };
        let mut will = vec![format!(
            "It builds and verifies the packages under a number that no release has had, and publishes them in {}, {condition}.",
            project.channel
        )];
        if let Some(open) = self.journal.open_release(name)?
            && can_be_accepted(self.journal, &open)?
        {
            let id = open.id.unwrap_or_default();
            will.push(format!(
                "The ABI gate has stopped run {id}, and stops this too unless that is undone."
            ));
        }
        if self.is_busy(name) {
            will.insert(
                0,
                format!("It waits until the run of {name} that is under way has ended."),
            );
        }
        Ok(Prepared {
            request: Action::Release {
                project: name.clone(),
                force,
                after: Some(last),
                source: None,
            },
            project: name.clone(),
            title: format!("Release {name}"),
            will,
            change: None,
            command: Command::Release(release_args(name, force)),
        })
    }

    fn run(&self, id: RunId) -> Result<Run> {
        self.journal.run(id)?.ok_or_else(|| unknown(format!("there is no run {id}")))?;
        self.journal.load(id)
    }

    fn is_busy(&self, project: &ProjectName) -> bool {
        Lock::is_held(&self.config.state.project_lock(project))
    }

    fn cancel(&self, id: RunId) -> Result<Prepared> {
        let run = self.run(id)?;
        if let Some(why) = release::why_not_cancel(self.config, self.journal, &run)? {
            bail!(Conflict(why));
        }
        let mut will = vec![format!("It ends run {id} for good, and any process of it.")];
        if let (Kind::Release, Some(version)) = (run.kind, &run.subject.version) {
            will.push(format!("If the bump to {version} is pushed, no release gets that number."));
        }
        Ok(Prepared {
            request: Action::Cancel { run: id },
            title: format!("Cancel run {id} of {}", run.project),
            project: run.project,
            will,
            change: None,
            command: Command::Cancel(RunArgs { run: id }),
        })
    }

    fn pause(&self, name: &ProjectName, is_on: bool) -> Result<Prepared> {
        let project = self.config.project(Some(name.as_str()))?.name.clone();
        let args = ProjectArgs { project: Some(name.to_string()) };
        let (request, command, verb, will) = match is_on {
            true => (
                Action::Pause { project },
                Command::Pause(args),
                "Pause",
                "No schedule, push or needed project starts a release. A run that has begun goes on.",
            ),
            false => (
                Action::Unpause { project },
                Command::Unpause(args),
                "Unpause",
                "Automatic releases go on with the next firing or push.",
            ),
        };
        let mut will = vec![will.to_owned()];
        will.extend(self.journal.paused(name)?.map(|why| format!("It is now {why}.")));
        let title = format!("{verb} {name}");
        Ok(Prepared { request, project: name.clone(), title, will, change: None, command })
    }

    fn promote(
        &self,
        project: &ProjectName,
        wanted: &str,
        to: &Channel,
        with_needs: bool,
    ) -> Result<Prepared> {
        let version = releases::pick(self.config, self.journal, project, wanted)?;
        let Channels(channels) = Channels::read(self.config)?;
        let mut offered = channels.values().flat_map(|listing| listing.releases(project));
        let Some(release) = offered.find(|release| release.version == version) else {
            bail!(Conflict(format!("no channel offers {project} {version} any longer")));
        };
        let channel = channels.get(to);
        ensure!(
            !channel.is_some_and(|it| it.has_withdrawn(project, &version)),
            Conflict(format!("{project} {version} was withdrawn from {to}, and cannot return"))
        );
        let current = channel.and_then(|it| it.current(project)).map(|it| it.version.clone());
        let mut will = vec![match &current {
            Some(later) if *later > version => bail!(Conflict(format!(
                "{to} has {project} {later}, so no client would upgrade to {version}"
            ))),
            Some(same) if *same == version => format!("{to} already offers it."),
            Some(old) => format!("Clients of {to} upgrade from {old} to the very same files."),
            None if channel.is_some() => format!("It is the first release of {project} in {to}."),
            None => format!("It creates the channel {to}, with the very same files."),
        }];
        if with_needs && !release.needs.is_empty() {
            let needs = Vec::from_iter(release.needs.iter().map(ToString::to_string)).join(", ");
            will.push(format!("What it was built against goes along, if {to} lacks it: {needs}."));
        }
        will.push(
            "It stops at a break of the stack, or of the ABI unless that was accepted.".to_owned(),
        );
        Ok(Prepared {
            request: Action::Promote {
                project: project.clone(),
                version: version.to_string(),
                to: to.clone(),
                with_needs,
            },
            project: project.clone(),
            title: format!("Promote {project} {version} to {to}"),
            will,
            command: Command::Promote(PromoteArgs {
                version: Some(version.to_string()),
                to: to.clone(),
                project: Some(project.to_string()),
                with_needs,
                ..PromoteArgs::default()
            }),
            change: current.map(|current| (current, version)),
        })
    }

    fn rollback(&self, project: &ProjectName, wanted: &str, channel: &Channel) -> Result<Prepared> {
        let version = releases::pick(self.config, self.journal, project, wanted)?;
        let listing = Channels::read(self.config)?.0.remove(channel);
        let listing = listing.ok_or_else(|| unknown(format!("there is no channel {channel}")))?;
        let (its, others): (Vec<_>, Vec<_>) =
            listing.releases(project).map(|it| &it.version).partition(|it| **it == version);
        ensure!(!its.is_empty(), Conflict(format!("{channel} does not offer {project} {version}")));
        let left = others.last().copied();
        let mut will = vec![
            format!("It withdraws {version} from {channel}, where it can never return."),
            match left {
                Some(left) => format!("Then {channel} offers {left}."),
                None => format!("Then {channel} offers no release of {project}."),
            },
            "Clients that have it do not downgrade by themselves.".to_owned(),
            "Nothing changes if another project's release would break without it.".to_owned(),
        ];
        if self.config.projects.contains_key(project) {
            will.insert(2, format!("It pauses the automatic releases of {project}."));
        }
        Ok(Prepared {
            request: Action::Rollback {
                project: project.clone(),
                version: version.to_string(),
                channel: channel.clone(),
            },
            project: project.clone(),
            title: format!("Roll back {project} {version} from {channel}"),
            will,
            command: Command::Rollback(RollbackArgs {
                version: Some(version.to_string()),
                channel: Some(channel.clone()),
                project: Some(project.to_string()),
                with_dependants: false,
            }),
            change: left
                .filter(|left| **left < version)
                .map(|left| (version.clone(), left.clone())),
        })
    }

    fn accept(&self, id: RunId, shown: Option<&str>) -> Result<Prepared> {
        let run = self.run(id)?;
        ensure!(
            can_be_accepted(self.journal, &run)?,
            Conflict(format!(
                "run {id} has no break to accept: it has none, a later run has taken its place, or more than the ABI gate holds it up"
            ))
        );
        let breaks = Vec::from_iter(run.breaks()).join("\n");
        let findings = hex::encode(&Sha256::digest(breaks)[..16]);
        ensure!(
            shown.is_none_or(|shown| shown == findings),
            Conflict(format!("run {id} has found other breaks since these were shown; look again"))
        );
        let version = run.subject.version.as_ref().map(ToString::to_string).unwrap_or_default();
        let mut prepared = match run.kind {
            Kind::Promote => {
                self.promote(&run.project, &version, &run.channel, run.group.is_some())?
            }
            _ => self.release(&run.project, false, None)?,
        };
        match &mut prepared.command {
            Command::Promote(PromoteArgs { accept_abi_break, .. })
            | Command::Release(ReleaseArgs { accept_abi_break, .. }) => *accept_abi_break = true,
            _ => {}
        }
        let (project, channel) = (&run.project, &run.channel);
        Ok(Prepared {
            request: Action::AcceptAbiBreak {
                run: id,
                findings: Some(findings),
                source: run.subject.source_commit.clone(),
            },
            title: format!("Accept the ABI break of {project} in run {id}"),
            will: vec![
                format!(
                    "It repeats the {} to {channel}, and lets through the breaks that run {id} has found. Any other break stops it again.",
                    run.kind.noun()
                ),
                "Programs that were linked to the release before it may break.".to_owned(),
                "Your name goes on record with the break.".to_owned(),
            ],
            ..prepared
        })
    }
}
