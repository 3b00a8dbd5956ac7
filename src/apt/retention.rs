//! The old releases that retention must spare, since packages on offer still depend on them.

use std::collections::{BTreeSet, HashMap};

use super::catalog::Catalog;
use super::pool::Package;
use crate::deb::Paragraph;
use crate::model::{ProjectName, Stack};
use crate::version::DebVersion;

/// The project's releases with the last package of a name, such as an old SONAME's, that a package
/// of a dependant needs. `control` is `None` for a package that cannot be read, which may need any.
pub fn needed_releases(
    catalog: &Catalog,
    stack: &Stack,
    project: &ProjectName,
    control: impl Fn(&Package) -> Option<Paragraph>,
) -> BTreeSet<DebVersion> {
    if !stack.is_needed(project) {
        return BTreeSet::new();
    }
    let releases = catalog.releases(project);
    let mut last = HashMap::new();
    for release in releases {
        let packages = release.packages.iter();
        last.extend(packages.map(|it| ((&it.name, &it.architecture), (&release.version, it))));
    }
    last.retain(|_, (version, _)| Some(*version) != releases.last().map(|it| &it.version));

    let of_dependants = stack.above(project).flat_map(|other| catalog.releases(other));
    let mut users = Vec::from_iter(of_dependants.flat_map(|release| &release.packages));
    let mut needed = BTreeSet::new();
    while let Some(user) = users.pop().filter(|_| !last.is_empty()) {
        let names = control(user)
            .map(|it| Vec::from_iter(it.dependencies().map(|it| it.name().to_owned())));
        let is_used = |name: &String| names.as_ref().is_none_or(|names| names.contains(name));
        for (_, (version, package)) in last.extract_if(|(name, _), _| is_used(name)) {
            needed.insert(version.clone());
            users.push(package);
        }
    }
    needed
}
