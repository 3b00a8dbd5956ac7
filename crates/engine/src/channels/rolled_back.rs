//! The result of a rollback, and its consequences for the channel's clients.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_model::{Channel, ProjectName, Report, TargetRun};
use debwright_repository::{Listing, Publication, Release, Repositories};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::downgrade::Downgrade;
use crate::journal::{Automation, Journal};
use crate::session::Session;

/// The result of `debwright rollback`.
#[derive(Serialize, Deserialize)]
pub struct RolledBack {
    #[serde(flatten)]
    pub report: Report,
    #[serde(flatten)]
    pub downgrade: Downgrade,
    /// The other channels in which the withdrawn release is still published.
    #[serde(rename = "still_offered_in")]
    pub still_published_in: Vec<Channel>,
    /// Whether the project's automatic releases are paused.
    pub paused: bool,
    /// The projects that had a release withdrawn and are paused.
    pub paused_projects: BTreeSet<ProjectName>,
    /// The commands that resume the channel's paused maintenance branches and scheduled promotion.
    #[serde(default)]
    pub unpause_commands: BTreeSet<String>,
    /// The runs of all withdrawn releases, with this run last. Present only if the request could
    /// cover several releases.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Report>,
}

impl RolledBack {
    /// `listing` is the channel before the rollback. `others` are the releases that were withdrawn
    /// together with the release of `report`.
    pub(super) fn new(
        session: Session,
        journal: &Journal,
        mut listing: Listing,
        report: Report,
        others: &[Report],
    ) -> Result<Self> {
        let is_about = |report: &Report, publication: &Publication| {
            publication.project == report.project
                && Some(&publication.release.version) == report.version.as_ref()
        };
        warn_of_emptied_targets(session, &listing, &report);

        let all_reports = || others.iter().chain([&report]);
        listing
            .publications
            .retain(|publication| !all_reports().any(|withdrawn| is_about(withdrawn, publication)));
        let publications = Repositories::new(session.config).publications()?.into_iter();
        let elsewhere = publications.filter(|publication| {
            is_about(&report, publication) && publication.channel != report.channel
        });

        let mut paused_projects = BTreeSet::new();
        let mut unpause_commands = BTreeSet::new();
        for withdrawn in all_reports() {
            if journal.paused(&withdrawn.project)?.is_some() {
                paused_projects.insert(withdrawn.project.clone());
            }
            let others =
                journal.other_pauses(session.config, &withdrawn.project, &withdrawn.channel)?;
            unpause_commands.extend(others.iter().map(Automation::unpause_command));
        }
        Ok(Self {
            downgrade: Downgrade::new(&listing, &report, others),
            still_published_in: elsewhere
                .map(|publication| publication.channel)
                .sorted()
                .dedup()
                .collect(),
            paused: paused_projects.contains(&report.project),
            paused_projects,
            unpause_commands,
            runs: Vec::new(),
            report,
        })
    }
}

/// Warns about each target that has no release to go back to, although other targets have one.
fn warn_of_emptied_targets(session: Session, listing: &Listing, withdrawn: &Report) {
    let targets = |release: &Release| {
        TargetRun::from_packages(&release.packages)
            .into_iter()
            .map(|target| target.name)
            .collect_vec()
    };
    let (removed, others): (Vec<_>, Vec<_>) = listing
        .releases(&withdrawn.project)
        .partition(|release| Some(&release.version) == withdrawn.version.as_ref());
    let remaining_targets = others.into_iter().flat_map(targets).collect_vec();
    for target in removed.into_iter().flat_map(targets) {
        if target.is_named()
            && !remaining_targets.is_empty()
            && !remaining_targets.contains(&target)
        {
            session.warn(format!(
                "{target} has no other release of {}, so its clients cannot downgrade: apt would \
                 remove its packages",
                withdrawn.project
            ));
        }
    }
}
