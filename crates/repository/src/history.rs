//! What a channel contained at earlier times, for `repo snapshot --at`. This is a part of the
//! catalog.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;
use debwright_model::ProjectName;
use debwright_model::version::Version;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::catalog::{ListedRelease, Releases, within};
use crate::pool;

/// How many releases stay on record after they have left the channel.
const MAX_PAST_RELEASES: usize = 500;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct History {
    /// When the record begins, or `None` if it begins with the channel itself.
    since: Option<Timestamp>,
    /// Each change of a project's current release, oldest first. A series of releases that are no
    /// longer on record is reduced to its first entry.
    current: BTreeMap<ProjectName, Vec<Period>>,
    /// The releases that have left the channel, and whose files may remain.
    past: Vec<PastRelease>,
}

/// The time during which a version was current. It ends where the next period begins.
#[derive(Debug, Serialize, Deserialize)]
struct Period {
    from: Timestamp,
    version: Option<Version>,
}

#[derive(Debug, Serialize, Deserialize)]
struct PastRelease {
    project: ProjectName,
    release: ListedRelease,
    until: Timestamp,
}

fn has_files(root: &Path, release: &ListedRelease) -> bool {
    release.packages.iter().all(|package| pool::is_present(root, package))
}

impl History {
    /// Begins the record of a channel that has had none, and has contained `listed` since `date`.
    pub(crate) fn begin(listed: &mut Releases, date: Timestamp) -> Self {
        let mut history = Self { since: Some(date), ..Self::default() };
        history.record(listed, date);
        history
    }

    /// Records that a release leaves the channel.
    pub(crate) fn add_past(
        &mut self,
        project: &ProjectName,
        release: &ListedRelease,
        now: Timestamp,
    ) {
        if release.published_at.is_some() {
            self.past.push(PastRelease {
                project: project.clone(),
                release: release.clone(),
                until: now,
            });
        }
    }

    /// Records the new releases among `listed`, and each change of a current release.
    pub(crate) fn record(&mut self, listed: &mut Releases, now: Timestamp) {
        for release in listed.values_mut().flatten() {
            release.published_at.get_or_insert(now);
        }
        let projects: BTreeSet<_> = listed.keys().chain(self.current.keys()).cloned().collect();
        for project in projects {
            let releases = listed.get(&project).map_or(&[][..], Vec::as_slice);
            let version = releases.last().map(|release| release.version.clone());
            let past =
                self.past.iter().filter(|past| past.project == project).map(|past| &past.release);
            let periods = self.current.entry(project.clone()).or_default();
            if periods.last().is_some_and(|last| last.version == version) {
                continue;
            }
            periods.push(Period { from: now, version });

            let known: BTreeSet<_> =
                releases.iter().chain(past).map(|release| release.version.to_string()).collect();
            let is_forgotten = |period: &Period| {
                period.version.as_ref().is_some_and(|version| !known.contains(&version.to_string()))
            };
            periods.dedup_by(|later, earlier| is_forgotten(later) && is_forgotten(earlier));
        }
    }

    /// Forgets the past releases whose files have been deleted from the repository at `root`.
    pub(crate) fn forget_deleted(&mut self, root: &Path, grace: Duration, now: Timestamp) {
        self.past.retain(|past| within(grace, past.until, now) || has_files(root, &past.release));
        self.past.drain(..self.past.len().saturating_sub(MAX_PAST_RELEASES));
    }

    /// Returns the releases that the channel had at a time, as far as their files remain. Fails
    /// unless that includes every release that was current.
    pub(crate) fn releases_at(
        &self,
        listed: &Releases,
        root: &Path,
        time: Timestamp,
    ) -> Result<Releases> {
        if let Some(since) = self.since.filter(|since| time < *since) {
            bail!(Diagnostic::conflict(format!("its contents are on record only since {since}")));
        }
        let remaining = listed
            .iter()
            .flat_map(|(project, releases)| releases.iter().map(move |release| (project, release)));
        let past = self
            .past
            .iter()
            .filter(|past| time < past.until)
            .map(|past| (&past.project, &past.release));
        let mut found = Releases::new();
        for (project, release) in remaining.chain(past) {
            if release.published_at <= Some(time) && has_files(root, release) {
                found.entry(project.clone()).or_default().push(release.clone());
            }
        }
        for releases in found.values_mut() {
            releases.sort_by(|a, b| a.version.cmp(&b.version));
        }

        for (project, periods) in &self.current {
            let current = periods
                .iter()
                .rfind(|period| period.from <= time)
                .and_then(|period| period.version.as_ref());
            let newest = found.get(project).and_then(|releases| releases.last());
            if current != newest.map(|release| &release.version) {
                bail!(
                    Diagnostic::conflict(format!(
                        "the files of {project} from then have been deleted"
                    ))
                    .hint("choose a later time, or raise `keep` or apt.grace for the future")
                );
            }
        }
        Ok(found)
    }
}
