//! Finds the distribution's packages that a client would lose by installing a release.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_model::config::verify::Names;
use debwright_model::version::Relation;
use debwright_model::{Dependency, PackageInfo};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::apt::Apt;
use crate::lists::ListedPackage;
use crate::package_file::info_of;
use crate::paragraph::Paragraph;

/// Asking apt takes up to a second for each package, and this many are enough to stop a release.
const MAX_REPORTED: usize = 20;

/// A package that cannot stay installed together with a release.
#[derive(Serialize, Deserialize)]
pub struct RemovedDependant {
    pub name: String,
    /// The dependency that the release does not meet.
    pub dependency: String,
}

/// A release that replaces some of the distribution's packages.
#[derive(Clone, Serialize, Deserialize)]
pub struct Takeover {
    /// The text of a `Packages` file with the release's packages and those of its `needs`.
    pub index: String,
    /// The release's packages that replace packages of the distribution.
    pub successors: BTreeSet<String>,
    /// The names of the replaced packages, and the names that those provide.
    pub replaced: BTreeSet<String>,
    /// The packages that clients may lose.
    pub allowed: Names,
}

impl Takeover {
    /// Returns those of `dependants` that apt can install without the release, but not with it.
    /// `apt` must have the distribution's lists.
    pub(crate) fn removed(
        &self,
        mut dependants: Vec<ListedPackage>,
        apt: &Apt,
    ) -> Result<Vec<RemovedDependant>> {
        let release: Vec<_> = Paragraph::parse_all(&self.index)?.iter().map(info_of).collect();
        let index = tempfile::tempdir()?;
        let index_file = index.path().join("Packages");
        std::fs::write(&index_file, &self.index)?;
        let source = format!("--with-source={}", index_file.display());
        let successors = release.iter().filter(|package| self.successors.contains(&package.name));
        let successors =
            successors.map(|package| format!("{}={}", package.name, package.version)).collect_vec();
        let installs = |arguments: &[String]| {
            let arguments = arguments.iter().map(String::as_str);
            let command = ["--simulate", "install"].into_iter().chain(arguments).collect_vec();
            anyhow::Ok(apt.run("apt-get", &command)?.is_ok())
        };

        // A client upgrades to the highest version of each package.
        dependants.sort_by(|a, b| a.name.cmp(&b.name).then_with(|| b.version.cmp(&a.version)));
        dependants.dedup_by(|later, first| later.name == first.name);
        dependants.retain(|dependant| {
            !self.allowed.matches(&dependant.name) && !is_handled_by(&release, &dependant.name)
        });
        let mut removed = Vec::new();
        for dependant in dependants {
            // A popular library has hundreds of dependants, so apt judges only the doubtful ones.
            let is_unmet = |entry: &&String| !is_met_by(&release, &Dependency::new(entry));
            let Some(dependency) = dependant.depends.iter().find(is_unmet) else { continue };
            let alone = [format!("{}={}", dependant.name, dependant.version)];
            let with_release = [&alone, &successors[..], std::slice::from_ref(&source)].concat();
            if !installs(&with_release)? && installs(&alone)? {
                let dependency = dependency.clone();
                removed.push(RemovedDependant { name: dependant.name, dependency });
            }
            if removed.len() == MAX_REPORTED {
                break;
            }
        }
        Ok(removed)
    }
}

/// Whether the release upgrades the package, or declares that the package has to go.
fn is_handled_by(release: &[PackageInfo], name: &str) -> bool {
    release.iter().any(|package| {
        let mut excluded = package.conflicts.iter().chain(&package.breaks);
        package.name == name || excluded.any(|relation| relation.name() == name)
    })
}

fn is_met_by(release: &[PackageInfo], dependency: &Dependency) -> bool {
    let meets = |package: &PackageInfo, wanted: &Relation| {
        let provides = |provided: &Relation| {
            provided.name() == wanted.name()
                && wanted.admits(provided.bound.as_ref().map(|(_, version)| version))
        };
        package.matches_any(std::slice::from_ref(wanted)) || package.provides.iter().any(provides)
    };
    dependency.alternatives().any(|wanted| release.iter().any(|package| meets(package, &wanted)))
}
