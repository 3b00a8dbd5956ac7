//! What takes a channel's clients away from a withdrawn release.

use std::collections::{BTreeMap, BTreeSet};

use debwright_deb::PackageFile;
use debwright_model::version::Version;
use debwright_model::{Artifact, DistributionName, Report};
use debwright_repository::{Listing, Publication, Release, current_releases};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Downgrade {
    /// The release that apt now picks for its packages, whichever project made it.
    pub replaced_by: Option<Version>,
    /// What takes a client that has the withdrawn release back to the one before, if there is one.
    #[serde(rename = "downgrade_command")]
    pub command: Option<String>,
    /// The same for the clients of each distribution.
    #[serde(rename = "downgrade_commands")]
    pub commands: BTreeMap<DistributionName, String>,
}

impl Downgrade {
    /// `listing` is the channel without that release, and without the `others` that went with it.
    pub fn new(listing: &Listing, withdrawn: &Report, others: &[Report]) -> Self {
        let earlier = |report: &Report| {
            replacement(listing, report).filter(|it| Some(&it.version) < report.version.as_ref())
        };
        // In one command, or apt would remove the dependants to downgrade what they need.
        let all = others.iter().chain([withdrawn]);
        let mut back = Vec::from_iter(all.filter_map(earlier).flat_map(|it| it.packages.clone()));
        // Clients may also have a dependant's release that an earlier rollback has withdrawn.
        for publication in current_releases(&listing.publications) {
            let is_dependant =
                publication.release.needs.iter().any(|need| need.project == withdrawn.project);
            if !back.is_empty()
                && is_dependant
                && listing.withdrawn(&publication.project).next().is_some()
            {
                back.extend(publication.release.packages.clone());
            }
        }
        let offered =
            || listing.publications.iter().flat_map(|publication| &publication.release.packages);
        back.retain(|pin| {
            !offered().any(|it| {
                (&it.name, &it.distribution) == (&pin.name, &pin.distribution)
                    && it.version > pin.version
            })
        });
        let distributions = withdrawn.packages.iter().filter_map(|it| it.distribution.clone());
        let command_for =
            |name: DistributionName| Some((name.clone(), downgrade_command(&back, Some(&name))?));
        Self {
            replaced_by: replacement(listing, withdrawn).map(|release| release.version.clone()),
            command: downgrade_command(&back, None),
            commands: distributions.filter_map(command_for).collect(),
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
                || !PackageFile::open(&package.path).is_ok_and(|it| it.is_series_alias))
    };
    let stands_in = |Publication { project, release, .. }: &&Publication| {
        *project == withdrawn.project || release.packages.iter().any(replaces)
    };
    listing
        .publications
        .iter()
        .filter(stands_in)
        .map(|publication| &publication.release)
        .max_by_key(|it| &it.version)
}

/// `--only-upgrade` leaves out the packages that the client does not have.
fn downgrade_command(packages: &[Artifact], of: Option<&DistributionName>) -> Option<String> {
    let its = packages.iter().filter(|package| package.distribution.as_ref() == of);
    let pins = its.filter_map(|it| Some(format!("{}={}", it.name, it.version.as_ref()?)));
    let pins = Vec::from_iter(BTreeSet::from_iter(pins)).join(" ");
    (!pins.is_empty()).then(|| format!("apt-get install --only-upgrade --allow-downgrades {pins}"))
}
