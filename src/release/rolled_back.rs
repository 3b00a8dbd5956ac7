//! What a rollback means for the channel's clients.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::session::Session;
use crate::apt::{Listing, Offer, Release, Repositories};
use crate::deb::Deb;
use crate::journal::Journal;
use crate::model::{Artifact, Channel, DistributionName, Report, TargetRun};
use crate::version::DebVersion;

#[derive(Serialize, Deserialize)]
pub struct RolledBack {
    #[serde(flatten)]
    pub report: Report,
    /// The release that apt now picks for its packages, whichever project made it.
    pub replaced_by: Option<DebVersion>,
    /// What takes a client that has the withdrawn release back to the one before, if there is one.
    pub downgrade_command: Option<String>,
    /// The same for the clients of each distribution.
    pub downgrade_commands: BTreeMap<DistributionName, String>,
    /// The other channels that still offer the withdrawn release.
    pub still_offered_in: Vec<Channel>,
    /// Whether the project's automatic releases are paused.
    pub paused: bool,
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
        let is = |report: &Report, offer: &Offer| {
            offer.project == report.project
                && Some(&offer.release.version) == report.version.as_ref()
        };
        warn_of_emptied_targets(session, &listing, &report);
        let all = || others.iter().chain([&report]);
        listing.offers.retain(|offer| !all().any(|it| is(it, offer)));
        let earlier = |report: &Report| {
            replacement(&listing, report).filter(|it| Some(&it.version) < report.version.as_ref())
        };
        // In one command, or apt would remove the dependants to downgrade what they need.
        let mut back = Vec::from_iter(all().filter_map(earlier).flat_map(|it| it.packages.clone()));
        let offered = || listing.offers.iter().flat_map(|offer| &offer.release.packages);
        back.retain(|pin| {
            !offered().any(|it| {
                (&it.name, &it.distribution) == (&pin.name, &pin.distribution)
                    && it.version > pin.version
            })
        });
        let distributions = report.packages.iter().filter_map(|it| it.distribution.clone());
        let command_for =
            |name: DistributionName| Some((name.clone(), downgrade_command(&back, Some(&name))?));
        let offers = Repositories::new(session.config).offers()?.into_iter();
        let elsewhere = offers.filter(|it| is(&report, it) && it.channel != report.channel);
        Ok(Self {
            replaced_by: replacement(&listing, &report).map(|release| release.version.clone()),
            downgrade_command: downgrade_command(&back, None),
            downgrade_commands: distributions.filter_map(command_for).collect(),
            still_offered_in: BTreeSet::from_iter(elsewhere.map(|it| it.channel))
                .into_iter()
                .collect(),
            paused: journal.paused(&report.project)?.is_some(),
            runs: Vec::new(),
            report,
        })
    }
}

/// A target whose first release is withdrawn has none to go back to, though the others have.
fn warn_of_emptied_targets(session: Session, listing: &Listing, withdrawn: &Report) {
    let targets = |release: &Release| {
        Vec::from_iter(TargetRun::holding(&release.packages).into_iter().map(|it| it.name))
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

/// The highest of the remaining releases that are the project's own or have a package of the same name.
fn replacement<'a>(listing: &'a Listing, withdrawn: &Report) -> Option<&'a Release> {
    let has = |name: &str| withdrawn.packages.iter().any(|it| it.name == name);
    // A later series has the plain names too, and replaces nothing of this one.
    let replaces = |package: &Artifact| {
        has(&package.name)
            && (package.version < withdrawn.version
                || !Deb::open(&package.path).is_ok_and(|it| it.is_plain()))
    };
    let stands_in = |Offer { project, release, .. }: &&Offer| {
        *project == withdrawn.project || release.packages.iter().any(replaces)
    };
    listing.offers.iter().filter(stands_in).map(|offer| &offer.release).max_by_key(|it| &it.version)
}

/// `--only-upgrade` leaves out the packages that the client does not have.
fn downgrade_command(packages: &[Artifact], of: Option<&DistributionName>) -> Option<String> {
    let its = packages.iter().filter(|package| package.distribution.as_ref() == of);
    let pins = its.filter_map(|it| Some(format!("{}={}", it.name, it.version.as_ref()?)));
    let pins = Vec::from_iter(BTreeSet::from_iter(pins)).join(" ");
    (!pins.is_empty()).then(|| format!("apt-get install --only-upgrade --allow-downgrades {pins}"))
}
