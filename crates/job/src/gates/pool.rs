//! What a client would download beside the packages: those of the needed projects, and a named
//! target's from its distribution. It is fetched beforehand, since the install test has no network.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_deb::{PackageFile, Unresolved, installer, system};
use debwright_model::PackageInfo;

use super::request::Request;
use super::system::Universe;
use super::unpacked::{Package, Unpacked};

/// Begins the names of the files there that are of needed projects.
pub const NEEDED: &str = "needed-";

#[derive(Default)]
pub struct Pool {
    pub packages: Vec<Package>,
    /// The dependencies that neither the bare root nor the new packages themselves meet.
    pub new_needs: String,
    pub old_needs: String,
    /// Why the distribution cannot meet the new packages' dependencies.
    pub unresolved: Option<String>,
}

impl Pool {
    /// For trying the old packages as if they were the new ones.
    pub fn for_old(&self) -> Self {
        Self { new_needs: self.old_needs.clone(), ..Self::default() }
    }

    pub fn fetch(request: &Request, new: &Unpacked, old: &Unpacked) -> Result<Self> {
        let Request { sandbox, archive, .. } = *request;
        let mut pool = Self::default();
        if request.needs.is_empty() && sandbox.environment.managed_roots().is_none() {
            return Ok(pool);
        }
        let mut files = Vec::from_iter(request.needs.iter().map(|it| it.path.clone()));
        let needed = files
            .iter()
            .map(|it| Ok(PackageFile::open(it)?.info().clone()))
            .collect::<Result<Vec<_>>>()?;
        let mut installed =
            sandbox.environment.client_root().map(system::installed).unwrap_or_default();
        installed.retain(|it| needed.iter().all(|ours| ours.name.as_str() != it.name.as_str()));
        (pool.new_needs, pool.old_needs) =
            (unmet(new, &[], &installed), unmet(old, &[], &installed));

        if let Some(roots) = sandbox.environment.managed_roots() {
            let [of_new, of_old] = [new, old].map(|release| unmet(release, &needed, &installed));
            let mut downloads = BTreeSet::new();
            for wanted in BTreeSet::from([&of_new, &of_old]).into_iter().filter(|it| !it.is_empty())
            {
                match archive.for_client(wanted, roots.base.is_some()) {
                    Ok(more) => downloads.extend(more),
                    Err(error) => {
                        // An earlier release that no longer installs is found by the upgrade test.
                        let Unresolved(why) = error.downcast()?;
                        pool.unresolved = pool.unresolved.or((*wanted == of_new).then_some(why));
                    }
                }
            }
            files.extend(downloads);
        }
        pool.packages = offer(request, &files)?;
        Ok(pool)
    }
}

/// The needed packages that a root has too, as `name=version`. apt would be content with the root's.
pub fn superseded(request: &Request) -> Vec<String> {
    if request.needs.is_empty() {
        return Vec::new();
    }
    let installed = system::installed(request.sandbox.environment.build_root());
    let there = request
        .needs
        .iter()
        .filter(|ours| installed.iter().any(|it| it.name.as_str() == ours.name));
    there.filter_map(|ours| Some(format!("{}={}", ours.name, ours.version.as_ref()?))).collect()
}

/// The dependencies of the release and of `needed` that none of them meets, and nothing installed.
fn unmet(release: &Unpacked, needed: &[PackageInfo], installed: &[PackageInfo]) -> String {
    let universe = Universe::of(release, needed.iter().chain(installed));
    let ours = universe.packages.iter().enumerate().filter(|(_, control)| {
        release.has_package(control.name.as_str())
            || needed.iter().any(|it| it.name.as_str() == control.name.as_str())
    });
    let all = ours.flat_map(|(index, _)| universe.dependencies(index));
    let unmet = all.filter(|(_, met_by)| met_by.is_empty()).map(|(entry, _)| entry);
    Vec::from_iter(BTreeSet::from_iter(unmet)).join(", ")
}

/// Copies the files to where the sandbox's apt finds them. Those of the needed projects are first.
fn offer(request: &Request, files: &[PathBuf]) -> Result<Vec<Package>> {
    let directory = request.scratch.join(installer::POOL);
    let mut packages = Vec::new();
    let in_layer = system::installed(request.sandbox.environment.build_root());
    fs::create_dir(&directory, 0o755)?;
    for (number, file) in files.iter().enumerate() {
        let is_needed = number < request.needs.len();
        let file_name = format!("{}{number}.deb", if is_needed { NEEDED } else { "" });
        let place = directory.join(&file_name);
        std::fs::copy(file, &place).with_context(|| format!("cannot copy {}", file.display()))?;
        let deb = PackageFile::open(&place)?;

        // Listing them means unpacking, and the layer's database has the files of its own.
        let is_in_layer = in_layer
            .iter()
            .any(|it| it.name.as_str() == deb.name && it.architecture == deb.architecture);
        let files =
            if is_in_layer && !is_needed { BTreeSet::new() } else { deb.files(request.stop)? };
        packages.push(Package { files, deb });
    }
    installer::write_pool_index(&directory, packages.iter().map(|package| &package.deb))?;
    Ok(packages)
}
