//! The old releases that retention must keep, because packages in the channel still depend on them.

use std::collections::{BTreeSet, HashMap};

use debwright_deb::format::Paragraph;
use debwright_model::ProjectName;
use debwright_model::version::Version;

use crate::catalog::Catalog;
use crate::pool::Package;

/// The project's releases that have the last package of a name, such as an old SONAME's, on which
/// another project's package depends. That project need not be in the config any longer.
///
/// `control` is `None` for a package that cannot be read, which may depend on anything.
pub fn needed_releases(
    catalog: &Catalog,
    project: &ProjectName,
    keep: usize,
    control: impl Fn(&Package) -> Option<Paragraph>,
) -> BTreeSet<Version> {
    let releases = catalog.releases(project);
    let (leaving, kept) = releases.split_at(releases.len().saturating_sub(keep));
    let mut last = HashMap::new();
    for release in leaving {
        for package in &release.packages {
            last.insert((&package.name, &package.architecture), (&release.version, package));
        }
    }
    for package in kept.iter().flat_map(|release| &release.packages) {
        last.remove(&(&package.name, &package.architecture));
    }
    let names_of = |package: &Package| match control(package) {
        Some(control) => control.names().collect(),
        None => vec![package.name.clone()],
    };
    let mut at_risk: Vec<_> = last
        .into_values()
        .map(|(version, package)| (version, package, names_of(package)))
        .collect();

    let others = catalog.projects.iter().filter(|(other, _)| *other != project);
    let mut users: Vec<_> =
        others.flat_map(|(_, releases)| releases).flat_map(|release| &release.packages).collect();
    let mut needed = BTreeSet::new();
    while !at_risk.is_empty()
        && let Some(user) = users.pop()
    {
        let control = control(user);
        let is_used = |name: &String| {
            control.as_ref().is_none_or(|user| user.dependencies().any(|used| used.name() == name))
        };
        for (version, package, _) in at_risk.extract_if(.., |(.., names)| names.iter().any(is_used))
        {
            needed.insert(version.clone());
            users.push(package);
        }
    }
    needed
}
