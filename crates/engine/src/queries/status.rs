//! The state of projects and runs, as the CLI and the API give it.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_base::error::describe;
use debwright_model::config::{Config, Project};
use debwright_model::notes::Notes;
use debwright_model::version::Version;
use debwright_model::{
    Channel, DistributionName, Kind, Outcome, ProjectName, ReleaseId, Report, RunId, StepRecord,
    UnresolvedFailure,
};
use debwright_repository::{Health, Repository};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::releases;
use crate::journal::outbox::{Delivery, OutboxSummary};
use crate::journal::{Document, Journal};
use crate::stacks::{cascade, dependencies};

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub projects: Vec<ProjectStatus>,
    pub outbox: OutboxSummary,
    /// What needs attention outside any one project.
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ProjectStatus {
    pub name: ProjectName,
    /// Where releases go.
    pub channel: Channel,
    pub channels: Vec<ChannelStatus>,
    pub schedule: Option<String>,
    pub timezone: String,
    pub next_firing: Option<Timestamp>,
    /// Why automatic releases are paused, if they are.
    pub paused: Option<String>,
    pub needs: Vec<ProjectName>,
    /// Their releases that neither its last nor its current one was built against.
    pub behind: Vec<ReleaseId>,
    /// The projects below it that go first.
    pub waiting_for: Vec<ProjectName>,
    /// The run that waits for its review, which need not be the last.
    pub in_review: Option<Report>,
    /// The run whose release waits for its dependants to be rebuilt.
    #[serde(default)]
    pub held: Option<Report>,
    /// The one that is under way. If it is an earlier one's retry, it is not the last.
    #[serde(default)]
    pub running: Option<Report>,
    pub last_run: Option<Report>,
    pub last_release: Option<Report>,
    /// Of a release, while none has succeeded since.
    #[serde(default)]
    pub failure: Option<UnresolvedFailure>,
}

#[derive(Serialize, Deserialize)]
pub struct ChannelStatus {
    pub name: Channel,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub distribution: Option<DistributionName>,
    pub version: Version,
}

impl ChannelStatus {
    /// Of the distributions that the project releases into.
    fn all(repository: &Repository, project: &Project) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for distribution in
            BTreeSet::from_iter(project.targets.iter().map(|it| it.name.distribution()))
        {
            let current = repository.of(distribution).current_versions(&project.name)?;
            let row = |(name, version)| Self { name, distribution: distribution.cloned(), version };
            all.extend(current.into_iter().map(row));
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    pub fn title(&self) -> String {
        match &self.distribution {
            Some(distribution) => format!("{} ({distribution})", self.name),
            None => self.name.to_string(),
        }
    }
}

impl Status {
    pub fn read(config: &Config, journal: &Journal, now: Timestamp) -> Result<Self> {
        let (health, repository) = (Health::new(config), Repository::new(config));
        let mut warnings = (health.check_present().and_then(|()| health.warnings(now)))
            .unwrap_or_else(|error| vec![describe(&error)]);
        let mut projects = Vec::new();
        for project in config.projects.values() {
            // A broken repository is news to show, and no reason to show nothing.
            let channels = ChannelStatus::all(&repository, project).unwrap_or_else(|error| {
                warnings.push(describe(&error));
                Vec::new()
            });
            projects.push(ProjectStatus::read(config, project, channels, journal, now)?);
        }
        warnings.dedup();
        for run in journal.all_open_runs()? {
            let (id, project) = (run.id.unwrap_or_default(), &run.project);
            if run.kind == Kind::Release && !config.projects.contains_key(project) {
                warnings.push(format!(
                    "run {id} is unfinished, and the config no longer has its project {project}; put that back, or end it with `debwright cancel {id}`"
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
        Ok(Self { projects, outbox, warnings })
    }
}

impl ProjectStatus {
    /// The run to tell of first.
    pub fn latest(&self) -> Option<&Report> {
        self.running.as_ref().or(self.last_run.as_ref())
    }

    /// What its next release waits for, or is due for.
    pub fn wait(&self) -> Option<String> {
        if let Some(Report { version: Some(version), review: Some(review), .. }) = &self.in_review {
            return Some(format!("for the review of {version}: {review}"));
        }
        if let Some(held @ Report { version: Some(version), .. }) = &self.held {
            return Some(format!("{}, to publish {version} with them", held.reason_for_waiting()));
        }
        let names = Vec::from_iter(self.waiting_for.iter().map(ProjectName::as_str)).join(", ");
        let releases = Vec::from_iter(self.behind.iter().map(ReleaseId::to_string)).join(", ");
        match (names.is_empty(), releases.is_empty()) {
            (false, _) => Some(format!("for {names}")),
            (true, false) => Some(format!("to be built against {releases}")),
            (true, true) => None,
        }
    }

    fn read(
        config: &Config,
        project: &Project,
        channels: Vec<ChannelStatus>,
        journal: &Journal,
        now: Timestamp,
    ) -> Result<Self> {
        let next =
            project.schedule.as_ref().and_then(|line| line.next_after(&project.timezone, now));
        let last_release = journal.latest(&project.name, Outcome::Released)?;
        // A repository that cannot be read is among the warnings.
        let mut behind = Vec::from_iter(dependencies::current(config, project).unwrap_or_default());
        behind.retain(|need| last_release.as_ref().is_some_and(|last| !last.needs.contains(need)));
        // After a rollback, the channel's release is an earlier one than the last.
        let own = channels.iter().filter(|channel| channel.name == project.channel);
        if !behind.is_empty()
            && let Some(current) = own.map(|channel| &channel.version).max()
            && let Some(run) = releases::run_of(journal, &project.name, current)?
        {
            let built_against = journal.load(run)?.subject.needs;
            behind.retain(|need| !built_against.contains(need));
        }
        let waiting = journal.latest(&project.name, Outcome::Waiting)?.map(Report::brief);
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
            next_firing: next.map(|time| time.timestamp()),
            paused: journal.paused(&project.name)?,
            needs: project.needs.iter().cloned().collect(),
            behind,
            waiting_for: cascade::waiting_for(journal, config, &project.name)?,
            in_review,
            held,
            running: (journal.latest(&project.name, Outcome::Running)?)
                .filter(|report| report.outcome == Outcome::Running)
                .map(Report::brief),
            last_run: journal.history(Some(&project.name), None, 1)?.pop().map(Report::brief),
            last_release: last_release.map(Report::brief),
            failure: journal.setback(&project.name)?,
        })
    }
}

/// All that is known of one run.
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
}

impl History {
    pub fn read(
        journal: &Journal,
        project: Option<&ProjectName>,
        before: Option<RunId>,
        limit: u32,
    ) -> Result<Self> {
        let mut runs = journal.history(project, before, limit.saturating_add(1))?;
        let more = runs.len() > limit as usize;
        runs.truncate(limit as usize);
        let runs = Vec::from_iter(runs.into_iter().map(Report::brief));
        Ok(Self { next_before: runs.last().filter(|_| more).and_then(|report| report.run), runs })
    }
}
