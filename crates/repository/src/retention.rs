//! Finds the old releases that retention must keep, because packages in the channel still depend on
//! them.

use std::collections::{BTreeSet, HashMap};

use debwright_deb::format::Paragraph;
use debwright_model::ProjectName;
use debwright_model::version::Version;

use crate::catalog::Catalog;
use crate::pool::Package;

/// Returns the versions of the project's old releases that another project still needs.
///
/// A release is needed if it has the last package of some name, such as the package of an old
/// SONAME, and another project's package depends on that package. The other project need not be in
/// the config any longer.
///
/// `control` returns `None` for a package that cannot be read. Such a package is assumed to depend
/// on everything.
pub(crate) fn needed_releases(
    catalog: &Catalog,
    project: &ProjectName,
    keep: usize,
    control: impl Fn(&Package) -> Option<Paragraph>,
) -> BTreeSet<Version> {
    let releases = catalog.releases(project);
    let (expiring, kept) = releases.split_at(releases.len().saturating_sub(keep));
    let mut last_packages = HashMap::new();
    for release in expiring {
        for package in &release.packages {
            last_packages
                .insert((&package.name, &package.architecture), (&release.version, package));
        }
    }
    for package in kept.iter().flat_map(|release| &release.packages) {
        last_packages.remove(&(&package.name, &package.architecture));
    }

    let names_of = |package: &Package| match control(package) {
        Some(control) => control.names().collect(),
        None => vec![package.name.clone()],
    };
    let mut at_risk: Vec<_> = last_packages
        .into_values()
        .map(|(version, package)| (version, package, names_of(package)))
        .collect();

    let others = catalog.projects.iter().filter(|(other, _)| *other != project);
    let mut dependants: Vec<_> =
        others.flat_map(|(_, releases)| releases).flat_map(|release| &release.packages).collect();
    let mut needed = BTreeSet::new();
    while !at_risk.is_empty()
        && let Some(dependant) = dependants.pop()
    {
        let control = control(dependant);
        let is_used = |name: &String| {
            control.as_ref().is_none_or(|dependant| {
                dependant.dependencies().any(|relation| relation.name() == name)
            })
        };
        for (version, package, _) in at_risk.extract_if(.., |(.., names)| names.iter().any(is_used))
        {
            needed.insert(version.clone());
            dependants.push(package);
        }
    }
    needed
}
