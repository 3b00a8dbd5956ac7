//! The state of projects and runs, as the CLI and the API report it.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_base::error::describe;
use debwright_model::config::source::Branch;
use debwright_model::config::{Config, Project};
use debwright_model::notes::Notes;
use debwright_model::version::Version;
use debwright_model::{
    Channel, DistributionName, Kind, Outcome, ProjectName, ReleaseId, Report, RunId, StepRecord,
    UnresolvedFailure,
};
use debwright_repository::{Health, Repository};
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::channels::scheduled::Upcoming;
use crate::journal::outbox::{Delivery, OutboxSummary};
use crate::journal::{Automation, Document, Journal, SnapshotChange};
use crate::recheck;
use crate::stacks::{cascade, dependencies};

/// The state of all projects, and of the notification queue.
#[derive(Serialize, Deserialize)]
pub struct Status {
    pub projects: Vec<ProjectStatus>,
    /// The next promotion of each channel that has a schedule.
    #[serde(default)]
    pub promotions: Vec<Upcoming>,
    pub outbox: OutboxSummary,
    /// Problems that need attention and that are not specific to one project.
    pub warnings: Vec<String>,
}

/// The state of one project.
#[derive(Serialize, Deserialize)]
pub struct ProjectStatus {
    pub name: ProjectName,
    /// The channel that the project releases into.
    pub channel: Channel,
    pub channels: Vec<ChannelStatus>,
    pub schedule: Option<String>,
    pub timezone: String,
    /// The time of the next scheduled run.
    pub next_firing: Option<Timestamp>,
    /// Why automatic releases are paused, if they are.
    pub paused: Option<String>,
    /// The project's dependencies.
    pub needs: Vec<ProjectName>,
    /// The dependencies' current releases that neither the project's last release nor its current
    /// release was built against.
    pub behind: Vec<ReleaseId>,
    /// The dependencies that have to be released before this project.
    pub waiting_for: Vec<ProjectName>,
    /// The run that is waiting for its review. It is not necessarily the last run.
    pub in_review: Option<Report>,
    /// The run whose release waits for its dependants to be rebuilt.
    #[serde(default)]
    pub held: Option<Report>,
    /// The run that is in progress. It is not the last run if an earlier run is being retried.
    #[serde(default)]
    pub running: Option<Report>,
    pub last_run: Option<Report>,
    pub last_release: Option<Report>,
    /// The failure of a release, until a later release succeeds.
    #[serde(default)]
    pub failure: Option<UnresolvedFailure>,
    /// The maintenance branches.
    #[serde(default)]
    pub branches: Vec<BranchStatus>,
}

/// The state of one maintenance branch.
#[derive(Serialize, Deserialize)]
pub struct BranchStatus {
    pub name: Branch,
    /// The channel that the branch releases into.
    pub channel: Channel,
    pub schedule: Option<String>,
    pub next_firing: Option<Timestamp>,
    /// Why the branch's automatic releases are paused, apart from any pause of its project.
    pub paused: Option<String>,
    pub last_run: Option<Report>,
    pub last_release: Option<Report>,
    /// The failure of a release, until a later release from the branch succeeds.
    pub failure: Option<UnresolvedFailure>,
}

impl BranchStatus {
    fn read(name: &Branch, settings: &Project, journal: &Journal, now: Timestamp) -> Result<Self> {
        let line = settings.line();
        Ok(Self {
            name: name.clone(),
            channel: settings.channel.clone(),
            schedule: settings.schedule.as_ref().map(ToString::to_string),
            next_firing: settings.next_scheduled_run(now),
            paused: journal.pause_of(&Automation::Releases(line.clone()))?,
            last_run: journal.last_release_run(&line)?.map(Report::brief),
            last_release: journal.latest_release(&line, Outcome::Released)?.map(Report::brief),
            failure: journal.unresolved_failure(&line)?,
        })
    }
}

/// A project's current release in one channel of one distribution.
#[derive(Serialize, Deserialize)]
pub struct ChannelStatus {
    pub name: Channel,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub distribution: Option<DistributionName>,
    pub version: Version,
}

impl ChannelStatus {
    /// Reads every channel of the distributions that the project releases into, sorted by name.
    fn read_all(repository: &Repository, project: &Project) -> Result<Vec<Self>> {
        let distributions: BTreeSet<_> =
            project.targets.iter().map(|target| target.name.distribution()).collect();
        let mut channels = Vec::new();
        for distribution in distributions {
            for (name, version) in repository.of(distribution).current_versions(&project.name)? {
                channels.push(Self { name, distribution: distribution.cloned(), version });
            }
        }
        channels.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(channels)
    }

    /// The channel's name, followed by the distribution if there is one.
    pub fn title(&self) -> String {
        match &self.distribution {
            Some(distribution) => format!("{} ({distribution})", self.name),
            None => self.name.to_string(),
        }
    }
}

impl Status {
    pub fn read(config: &Config, journal: &Journal, now: Timestamp) -> Result<Self> {
        let promotions = Upcoming::read_all(config, journal, now)?;
        Ok(Self { promotions, ..Self::without_promotions(config, journal, now)? })
    }

    /// Reads the status without predicting any promotion, which takes the most time.
    pub fn without_promotions(config: &Config, journal: &Journal, now: Timestamp) -> Result<Self> {
        let health = Health::new(config);
        let repository = Repository::new(config);
        let mut warnings = health
            .check_present()
            .and_then(|()| health.warnings(now))
            .unwrap_or_else(|error| vec![describe(&error)]);

        let mut projects = Vec::new();
        for project in config.projects.values() {
            // Report a broken repository as a warning, so that the rest of the status is shown.
            let channels = ChannelStatus::read_all(&repository, project).unwrap_or_else(|error| {
                warnings.push(describe(&error));
                Vec::new()
            });
            warnings.extend(recheck::warnings(journal, project, &channels)?);
            projects.push(ProjectStatus::read(config, project, channels, journal, now)?);
        }
        warnings.dedup();

        for run in journal.all_open_runs()? {
            let id = run.id.unwrap_or_default();
            let line = run.line();
            if run.kind == Kind::Release && config.line(&line).is_err() {
                let noun = if line.branch.is_some() { "branch" } else { "project" };
                warnings.push(format!(
                    "run {id} is unfinished, and the config no longer has its {noun} {line}; \
                     restore the {noun}, or end the run with `debwright cancel {id}`"
                ));
            }
        }

        let outbox = journal.outbox_summary()?;
        for (count, state) in
            [(outbox.waiting, "waiting to be delivered"), (outbox.given_up, "given up")]
        {
            if count > 0 {
                warnings
                    .push(format!("notifications {state}: {count}; see `debwright notify list`"));
            }
        }
        Ok(Self { projects, promotions: Vec::new(), outbox, warnings })
    }
}

impl ProjectStatus {
    /// The run that is in progress, or else the last run.
    pub fn latest(&self) -> Option<&Report> {
        self.running.as_ref().or(self.last_run.as_ref())
    }

    /// Whether the main line or a maintenance branch has an unresolved failure.
    pub fn has_failure(&self) -> bool {
        self.failure.is_some() || self.branches.iter().any(|branch| branch.failure.is_some())
    }

    /// Describes what the project is waiting for, in words that follow "waiting".
    pub fn waiting_reason(&self) -> Option<String> {
        if let Some(Report { version: Some(version), review: Some(review), .. }) = &self.in_review {
            return Some(format!("for the review of {version}: {review}"));
        }
        if let Some(held @ Report { version: Some(version), .. }) = &self.held {
            return Some(format!("{}, to publish {version} with them", held.reason_for_waiting()));
        }
        if !self.waiting_for.is_empty() {
            return Some(format!("for {}", self.waiting_for.iter().join(", ")));
        }
        if !self.behind.is_empty() {
            return Some(format!("to be built against {}", self.behind.iter().join(", ")));
        }
        None
    }

    fn read(
        config: &Config,
        project: &Project,
        channels: Vec<ChannelStatus>,
        journal: &Journal,
        now: Timestamp,
    ) -> Result<Self> {
        let line = project.line();
        let mut branches = Vec::new();
        for settings in &project.branches {
            if let Some(name) = &settings.maintenance_branch {
                branches.push(BranchStatus::read(name, settings, journal, now)?);
            }
        }
        let last_release = journal.latest_release(&line, Outcome::Released)?;

        // An unreadable repository is ignored here, because the warnings already report it.
        let mut behind: Vec<_> =
            dependencies::current(config, project).unwrap_or_default().into_iter().collect();
        behind.retain(|dependency| {
            last_release.as_ref().is_some_and(|last| !last.needs.contains(dependency))
        });
        // After a rollback, the channel's current release is older than the last release.
        let own = channels.iter().filter(|channel| channel.name == project.channel);
        if !behind.is_empty()
            && let Some(current) = own.map(|channel| &channel.version).max()
            && let Some(run) = journal.release_run(&project.name, current)?
        {
            let built_against = journal.load(run)?.subject.needs;
            behind.retain(|dependency| !built_against.contains(dependency));
        }

        let waiting = journal.latest_release(&line, Outcome::Waiting)?.map(Report::brief);
        let (in_review, held) = match waiting {
            Some(report) if report.awaits_rebuild_of.is_empty() => (Some(report), None),
            held => (None, held),
        };
        if held.is_some() {
            behind.clear();
        }

        Ok(Self {
            name: project.name.clone(),
            channel: project.channel.clone(),
            channels,
            schedule: project.schedule.as_ref().map(ToString::to_string),
            timezone: project.timezone.to_string(),
            next_firing: project.next_scheduled_run(now),
            paused: journal.paused(&project.name)?,
            needs: project.needs.iter().cloned().collect(),
            behind,
            waiting_for: cascade::waiting_for(journal, config, &project.name)?,
            in_review,
            held,
            running: journal
                .latest(&project.name, Outcome::Running)?
                .filter(|report| report.outcome == Outcome::Running)
                .map(Report::brief),
            last_run: journal.history(Some(&project.name), None, 1)?.pop().map(Report::brief),
            last_release: last_release.map(Report::brief),
            failure: journal.unresolved_failure(&line)?,
            branches,
        })
    }
}

/// Everything that is known about one run.
#[derive(Serialize, Deserialize)]
pub struct RunDetail {
    #[serde(flatten)]
    pub report: Report,
    pub steps: Vec<StepRecord>,
    pub notes: Option<Notes>,
    pub deliveries: Vec<Delivery>,
}

impl RunDetail {
    pub fn read(journal: &Journal, run: RunId) -> Result<Self> {
        Ok(Self {
            report: journal.existing_run(run)?,
            steps: journal.steps(run)?,
            notes: journal.document(run, Document::Notes)?,
            deliveries: journal.deliveries(run)?,
        })
    }
}

/// One page of runs, newest first.
#[derive(Serialize, Deserialize)]
pub struct History {
    pub runs: Vec<Report>,
    /// The `before` that gives the next page, if there is one.
    pub next_before: Option<RunId>,
    /// The snapshots that were created or deleted in the time that this page covers, newest first.
    /// The list is empty in the history of a single project.
    #[serde(default)]
    pub snapshots: Vec<SnapshotChange>,
}

impl History {
    /// Reads up to `limit` runs that are older than `before`.
    pub fn read(
        journal: &Journal,
        project: Option<&ProjectName>,
        before: Option<RunId>,
        limit: u32,
    ) -> Result<Self> {
        let mut runs = journal.history(project, before, limit.saturating_add(1))?;
        let has_more = runs.len() > limit as usize;
        runs.truncate(limit as usize);
        let runs: Vec<_> = runs.into_iter().map(Report::brief).collect();
        let next_before = if has_more { runs.last().and_then(|report| report.run) } else { None };
        let mut snapshots =
            if project.is_none() { journal.snapshot_changes()? } else { Vec::new() };
        let start_of = |run: Option<RunId>| {
            anyhow::Ok(
                run.map(|run| journal.run(run)).transpose()?.flatten().map(|run| run.started_at),
            )
        };
        let period = start_of(next_before)?.unwrap_or(Timestamp::MIN)
            ..start_of(before)?.unwrap_or(Timestamp::MAX);
        snapshots.retain(|change| period.contains(&change.recorded_at));
        Ok(Self { runs, next_before, snapshots })
    }
}
