//! What a rollback means for the channel's clients.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_model::{Channel, ProjectName, Report, TargetRun};
use debwright_repository::{Listing, Publication, Release, Repositories};
use serde::{Deserialize, Serialize};

use super::downgrade::Downgrade;
use crate::journal::Journal;
use crate::session::Session;

#[derive(Serialize, Deserialize)]
pub struct RolledBack {
    #[serde(flatten)]
    pub report: Report,
    #[serde(flatten)]
    pub downgrade: Downgrade,
    /// The other channels that still offer the withdrawn release.
    pub still_offered_in: Vec<Channel>,
    /// Whether the project's automatic releases are paused.
    pub paused: bool,
    /// All paused projects among those that had a release withdrawn.
    pub paused_projects: BTreeSet<ProjectName>,
    /// With `--with-dependants`: the runs of all that was withdrawn, this one last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Report>,
}

impl RolledBack {
    /// `listing` is the channel before the rollback, and `others` went with it.
    pub(super) fn new(
        session: Session,
        journal: &Journal,
        mut listing: Listing,
        report: Report,
        others: &[Report],
    ) -> Result<Self> {
        let is = |report: &Report, publication: &Publication| {
            publication.project == report.project
                && Some(&publication.release.version) == report.version.as_ref()
        };
        warn_of_emptied_targets(session, &listing, &report);
        let all = || others.iter().chain([&report]);
        listing.publications.retain(|publication| !all().any(|it| is(it, publication)));
        let publications = Repositories::new(session.config).publications()?.into_iter();
        let elsewhere = publications.filter(|it| is(&report, it) && it.channel != report.channel);
        let mut paused_projects = BTreeSet::new();
        for withdrawn in all() {
            if journal.paused(&withdrawn.project)?.is_some() {
                paused_projects.insert(withdrawn.project.clone());
            }
        }
        Ok(Self {
            downgrade: Downgrade::new(&listing, &report, others),
            still_offered_in: BTreeSet::from_iter(elsewhere.map(|it| it.channel))
                .into_iter()
                .collect(),
            paused: paused_projects.contains(&report.project),
            paused_projects,
            runs: Vec::new(),
            report,
        })
    }
}

/// A target whose first release is withdrawn has none to go back to, though the others have.
fn warn_of_emptied_targets(session: Session, listing: &Listing, withdrawn: &Report) {
    let targets = |release: &Release| {
        Vec::from_iter(TargetRun::from_packages(&release.packages).into_iter().map(|it| it.name))
    };
    let (gone, others): (Vec<_>, Vec<_>) = listing
        .releases(&withdrawn.project)
        .partition(|release| Some(&release.version) == withdrawn.version.as_ref());
    let served = Vec::from_iter(others.into_iter().flat_map(targets));
    for target in gone.into_iter().flat_map(targets) {
        if target.is_named() && !served.is_empty() && !served.contains(&target) {
            session.warn(format!(
                "{target} has no other release of {}, so its clients cannot downgrade: apt would remove its packages",
                withdrawn.project
            ));
        }
    }
}
