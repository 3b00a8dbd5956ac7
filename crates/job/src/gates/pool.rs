//! The packages that a client would download together with a release: those of the projects in
//! `needs` and, with managed roots, those of the distribution. They are fetched in advance, because
//! the install test has no network.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_deb::{PackageFile, Unresolved, installer, system};
use debwright_model::PackageInfo;
use itertools::Itertools;

use super::request::Request;
use super::system::Universe;
use super::unpacked::{Package, Unpacked};

/// In the pool, the package files of the projects in `needs` have names with this prefix.
pub(crate) const DEPENDENCY_FILE_PREFIX: &str = "needed-";

/// A local repository in the scratch directory, from which the install test gets dependencies.
#[derive(Default)]
pub(crate) struct Pool {
    pub packages: Vec<Package>,
    /// The dependencies of the new packages that neither the base root nor the release meets,
    /// separated by commas.
    pub new_dependencies: String,
    /// The same list for the baseline's packages.
    pub old_dependencies: String,
    /// Why the distribution cannot meet the dependencies of the new packages.
    pub unresolved: Option<String>,
}

impl Pool {
    /// Returns a pool for testing the baseline as if it were the new release.
    pub(crate) fn for_baseline(&self) -> Self {
        Self { new_dependencies: self.old_dependencies.clone(), ..Self::default() }
    }

    /// Collects the packages that either release depends on.
    pub(crate) fn fetch(request: &Request, new: &Unpacked, old: &Unpacked) -> Result<Self> {
        let Request { sandbox, archive, .. } = *request;
        let mut pool = Self::default();
        if request.dependencies.is_empty() && sandbox.environment.managed_roots().is_none() {
            return Ok(pool);
        }

        let mut files = request.dependency_files();
        let dependencies: Vec<_> = files
            .iter()
            .map(|path| PackageFile::open(path).map(|file| file.info().clone()))
            .try_collect()?;
        let mut installed =
            sandbox.environment.client_root().map(system::installed).unwrap_or_default();
        installed.retain(|package| dependencies.iter().all(|other| other.name != package.name));
        pool.new_dependencies = unmet_dependencies(new, &[], &installed);
        pool.old_dependencies = unmet_dependencies(old, &[], &installed);

        if let Some(roots) = sandbox.environment.managed_roots() {
            let for_new = unmet_dependencies(new, &dependencies, &installed);
            let for_old = unmet_dependencies(old, &dependencies, &installed);
            let mut downloads = BTreeSet::new();
            for unmet in BTreeSet::from([&for_new, &for_old]) {
                if unmet.is_empty() {
                    continue;
                }
                match archive.download_for_client(unmet, roots.base.is_some()) {
                    Ok(downloaded) => downloads.extend(downloaded),
                    Err(error) => {
                        let Unresolved(reason) = error.downcast()?;
                        // The upgrade test reports an earlier release that cannot be installed.
                        if *unmet == for_new {
                            pool.unresolved = Some(reason);
                        }
                    }
                }
            }
            files.extend(downloads);
        }
        pool.packages = write_pool(request, &files)?;
        Ok(pool)
    }
}

/// Returns, as `name=version`, the packages of the projects in `needs` that the root has too. They
/// must be installed explicitly, because apt would be satisfied with the root's version.
pub(crate) fn superseded(request: &Request) -> Vec<String> {
    if request.dependencies.is_empty() {
        return Vec::new();
    }
    let installed = system::installed(request.sandbox.environment.build_root());
    request
        .dependencies
        .iter()
        .filter(|package| installed.iter().any(|other| other.name == package.name))
        .filter_map(|package| Some(format!("{}={}", package.name, package.version.as_ref()?)))
        .collect()
}

/// Lists the dependencies of the release and of `extra` that are met neither by those packages nor
/// by an installed package.
fn unmet_dependencies(
    release: &Unpacked,
    extra: &[PackageInfo],
    installed: &[PackageInfo],
) -> String {
    let universe = Universe::of(release, extra.iter().chain(installed));
    let is_to_install = |package: &&PackageInfo| {
        release.has_package(&package.name) || extra.iter().any(|other| other.name == package.name)
    };
    universe
        .packages
        .iter()
        .positions(is_to_install)
        .flat_map(|index| universe.dependencies(index))
        .filter(|(_, met_by)| met_by.is_empty())
        .map(|(dependency, _)| dependency)
        .sorted()
        .dedup()
        .join(", ")
}

/// Copies package files to where the sandbox's package manager finds them, and indexes them.
/// `files` must start with the packages of the projects in `needs`.
fn write_pool(request: &Request, files: &[PathBuf]) -> Result<Vec<Package>> {
    let directory = request.scratch.join(installer::POOL);
    let in_layer = system::installed(request.sandbox.environment.build_root());
    fs::create_dir(&directory, 0o755)?;

    let mut packages = Vec::new();
    for (number, source) in files.iter().enumerate() {
        let is_from_project = number < request.dependencies.len();
        let prefix = if is_from_project { DEPENDENCY_FILE_PREFIX } else { "" };
        let copy = directory.join(format!("{prefix}{number}.deb"));
        std::fs::copy(source, &copy)
            .with_context(|| format!("cannot copy {}", source.display()))?;
        let file = PackageFile::open(&copy)?;

        // Listing a package's contents means decompressing it. That is unnecessary for a package
        // that the build layer has, because the layer's database lists its files.
        let is_in_layer = in_layer
            .iter()
            .any(|package| package.name == file.name && package.architecture == file.architecture);
        let paths = if is_in_layer && !is_from_project {
            BTreeSet::new()
        } else {
            file.files(request.stop)?
        };
        packages.push(Package { file, paths });
    }
    installer::write_pool_index(&directory, packages.iter().map(|package| &package.file))?;
    Ok(packages)
}
