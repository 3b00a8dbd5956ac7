//! Builds the apt commands that take a channel's clients off a withdrawn release.

use std::collections::BTreeMap;

use debwright_deb::PackageFile;
use debwright_model::version::Version;
use debwright_model::{Artifact, DistributionName, Report};
use debwright_repository::{Listing, Publication, Release, current_releases};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// What replaces a withdrawn release, and how clients get there.
#[derive(Serialize, Deserialize)]
pub struct Downgrade {
    /// The release that apt now picks for the withdrawn packages. It may belong to another project.
    pub replaced_by: Option<Version>,
    /// The command that downgrades a client to the previous release, if there is such a release.
    #[serde(rename = "downgrade_command")]
    pub command: Option<String>,
    /// The downgrade command for the clients of each distribution.
    #[serde(rename = "downgrade_commands")]
    pub commands: BTreeMap<DistributionName, String>,
}

impl Downgrade {
    /// `listing` is the channel after the rollback. `others` are the releases that were withdrawn
    /// together with `withdrawn`.
    pub fn new(listing: &Listing, withdrawn: &Report, others: &[Report]) -> Self {
        let earlier = |report: &Report| {
            replacement(listing, report)
                .filter(|release| Some(&release.version) < report.version.as_ref())
        };
        // All packages go into one command. Otherwise apt would remove the dependants in order to
        // downgrade their dependencies.
        let all = others.iter().chain([withdrawn]);
        let mut pins =
            all.filter_map(earlier).flat_map(|release| release.packages.clone()).collect_vec();

        // Clients may also have a dependant's release that an earlier rollback has withdrawn.
        for publication in current_releases(&listing.publications) {
            let is_dependant = publication
                .release
                .needs
                .iter()
                .any(|dependency| dependency.project == withdrawn.project);
            if !pins.is_empty()
                && is_dependant
                && listing.withdrawn(&publication.project).next().is_some()
            {
                pins.extend(publication.release.packages.clone());
            }
        }

        let published =
            || listing.publications.iter().flat_map(|publication| &publication.release.packages);
        pins.retain(|pin| {
            !published().any(|package| {
                package.name == pin.name
                    && package.distribution == pin.distribution
                    && package.version > pin.version
            })
        });

        let distributions =
            withdrawn.packages.iter().filter_map(|package| package.distribution.clone());
        let command_for =
            |name: DistributionName| Some((name.clone(), downgrade_command(&pins, Some(&name))?));
        Self {
            replaced_by: replacement(listing, withdrawn).map(|release| release.version.clone()),
            command: downgrade_command(&pins, None),
            commands: distributions.filter_map(command_for).collect(),
        }
    }
}

/// Returns the highest remaining release that belongs to the same project or has a package of the
/// same name.
fn replacement<'a>(listing: &'a Listing, withdrawn: &Report) -> Option<&'a Release> {
    let has_package = |name: &str| withdrawn.packages.iter().any(|package| package.name == name);
    // A later series also has packages with the unversioned names, but does not replace this
    // series.
    let replaces = |package: &Artifact| {
        has_package(&package.name)
            && (package.version < withdrawn.version
                || !PackageFile::open(&package.path).is_ok_and(|file| file.is_series_alias))
    };
    let is_replacement = |Publication { project, release, .. }: &&Publication| {
        *project == withdrawn.project || release.packages.iter().any(replaces)
    };
    listing
        .publications
        .iter()
        .filter(is_replacement)
        .map(|publication| &publication.release)
        .max_by_key(|release| &release.version)
}

/// Returns the command for one distribution. `--only-upgrade` skips the packages that the client
/// has not installed.
fn downgrade_command(
    packages: &[Artifact],
    distribution: Option<&DistributionName>,
) -> Option<String> {
    let in_distribution =
        packages.iter().filter(|package| package.distribution.as_ref() == distribution);
    let pins = in_distribution
        .filter_map(|package| Some(format!("{}={}", package.name, package.version.as_ref()?)));
    let pins = pins.sorted().dedup().join(" ");
    (!pins.is_empty()).then(|| format!("apt-get install --only-upgrade --allow-downgrades {pins}"))
}
