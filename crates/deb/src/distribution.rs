//! Compares a release with the distribution's packages: whether apt would prefer those, and which
//! files they contain.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;
use debwright_base::stop::Stop;
use debwright_model::config::root::PackageSpec;
use debwright_model::version::Version;
use serde::{Deserialize, Serialize};

use crate::dependants::{RemovedDependant, Takeover};
use crate::inventory::Inventory;
use crate::lists::{HOST_LISTS, ListedPackage, PackageLists};
use crate::names::{debian_name, guessed_names, soname_package};
use crate::package_file::PackageFile;
use crate::read::Deb;
use crate::symbols::shlibs_entries;
use crate::system;

/// The total download size allowed for packages that only share their source package with a package
/// of a matching name.
const SIBLING_DOWNLOAD_BUDGET: u64 = 32 << 20;

/// A package of manual pages may share files with a release. A larger package has generated HTML.
const MAX_DOCUMENTATION_SIZE: u64 = 1 << 20;

/// A distribution's package lists and its mirror.
///
/// A job on an executor forwards these requests to the daemon, so it needs neither a network nor
/// the mirror's password.
pub trait Archive: Sync {
    /// Returns the packages that have or provide one of the names, and for a library all packages
    /// of the same source. Returns `None` if there are no package lists.
    fn search(&self, names: &BTreeSet<String>) -> Result<Option<Vec<ListedPackage>>>;

    /// Downloads the packages. The result records those that could not be downloaded.
    fn download(&self, packages: &[ListedPackage]) -> Result<Fetched>;

    /// Returns the files that a client of a named target would download to satisfy these
    /// dependencies. The client has the base root installed, or else nothing. Fails with
    /// [`Unresolved`] if the dependencies cannot be satisfied.
    fn download_for_client(&self, dependencies: &str, has_base_root: bool) -> Result<Vec<PathBuf>>;

    /// Returns the files that a client with the base root needs in order to build modules with this
    /// package of kernel headers. Fails with [`Unresolved`] if the package cannot be installed.
    fn download_kernel_headers(&self, package: &PackageSpec) -> Result<Vec<PathBuf>>;

    /// Returns the distribution's packages that apt would remove to install a release.
    fn removed_dependants(&self, takeover: &Takeover) -> Result<Vec<RemovedDependant>>;
}

/// apt's explanation of why the requested packages cannot be installed.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{0}")]
pub struct Unresolved(pub String);

/// The distribution that a target is built for: its installed system and its archive.
pub struct Distribution<'a> {
    /// The top of the system, which is `/` or a root.
    pub system: &'a Path,
    pub archive: &'a dyn Archive,
    pub stop: &'a Stop,
}

/// The distribution's packages that may share files or libraries with a release.
#[derive(Default)]
pub struct Fetched {
    pub files: Vec<PathBuf>,
    /// The name of each package that could not be downloaded, and the reason.
    pub failures: Vec<(String, String)>,
}

impl Distribution<'_> {
    /// Fails if the distribution has one of these names in a higher version.
    pub fn refuse_outranked(&self, names: &[String], version: &Version) -> Result<()> {
        let listed = self.archive.search(&names.iter().cloned().collect())?.unwrap_or_default();
        names.iter().try_for_each(|name| refuse_outranked(&listed, name, version))
    }

    /// Fails if the distribution has a higher version of one of these packages.
    pub fn refuse_outranked_packages(&self, release: &[PackageFile]) -> Result<()> {
        let listed = self.likely(release)?;
        release.iter().try_for_each(|deb| refuse_outranked(&listed, &deb.name, &deb.version))
    }

    /// Returns the packages that the release's libraries and programs could be called in the
    /// distribution, and the other packages of their sources.
    pub(super) fn likely(&self, release: &[PackageFile]) -> Result<Vec<ListedPackage>> {
        let names = names_for(release.iter().map(|package| &package.deb));
        Ok(self.archive.search(&names)?.unwrap_or_default())
    }

    /// Returns the names of the [likely](Self::likely) packages. Without package lists, those are
    /// the installed packages that have such a name.
    pub(super) fn likely_names(&self, release: &[PackageFile]) -> Result<BTreeSet<String>> {
        let names = names_for(release.iter().map(|package| &package.deb));
        if let Some(listed) = self.archive.search(&names)? {
            return Ok(listed.into_iter().map(|package| package.name).collect());
        }
        let installed = system::installed(self.system).into_iter().map(|package| package.name);
        Ok(installed.filter(|name| names.contains(name)).collect())
    }

    /// Returns an inventory that includes every package that the system has installed.
    pub(crate) fn inventory(&self, release: &[PackageFile]) -> Result<Inventory<'_>> {
        Inventory::new(self, &release.iter().collect::<Vec<_>>(), system::installed(self.system))
    }

    /// Downloads the packages that [`Self::likely`] describes, because package lists do not name
    /// files. Returns `None` if there are no package lists.
    pub(crate) fn fetch(
        &self,
        release: &[&Deb],
        installed: &BTreeSet<&str>,
    ) -> Result<Option<Fetched>> {
        let names = names_for(release.iter().copied());
        let Some(mut listed) = self.archive.search(&names)? else { return Ok(None) };

        let fits = |package: &ListedPackage| {
            package.architecture == "all"
                || release.iter().any(|deb| deb.architecture == package.architecture)
        };
        listed.retain(|package| fits(package) && !installed.contains(package.name.as_str()));
        // Keep only the highest version of each package.
        listed.sort_by(|a, b| a.name.cmp(&b.name).then_with(|| b.version.cmp(&a.version)));
        listed.dedup_by(|later, first| later.name == first.name);

        listed.sort_by_key(|package| package.size);
        let mut budget = SIBLING_DOWNLOAD_BUDGET;
        listed.retain(|package| {
            if package.has_or_provides(&names) {
                return true;
            }
            let is_extra = ["-dbg", "-dbgsym"].iter().any(|suffix| package.name.ends_with(suffix))
                || (package.name.ends_with("-doc") && package.size > MAX_DOCUMENTATION_SIZE);
            if is_extra || package.size > budget {
                return false;
            }
            budget -= package.size;
            true
        });

        self.archive.download(&listed).map(Some)
    }
}

/// Returns the names that the distribution may use for the libraries and programs in these
/// packages.
fn names_for<'a>(release: impl IntoIterator<Item = &'a Deb>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for deb in release.into_iter().filter(|deb| !deb.name.ends_with("-dbgsym")) {
        let text = |file| String::from_utf8_lossy(deb.control_file(file).unwrap_or_default());
        names.insert(deb.name.clone());
        for (stem, number, _) in shlibs_entries(&text("shlibs")) {
            let name = soname_package(&format!("{stem}.so.{number}"));
            let development = debian_name(&format!("{stem}-dev"));
            names.extend([format!("{name}t64"), format!("{name}v5"), name, development]);
        }
        let sums = text("md5sums");
        let programs = sums.lines().filter_map(|line| Some(line.split_once("  usr/bin/")?.1));
        names.extend(programs.take(100).map(debian_name));
    }
    names
}

fn refuse_outranked(listed: &[ListedPackage], name: &str, version: &Version) -> Result<()> {
    let Some((highest, epoch)) = epoch_to_outrank(listed, name, version) else { return Ok(()) };
    let message = format!(
        "the distribution has {name} {highest}, which is higher than this release's {version}, so \
         apt would never install the release"
    );
    bail!(Diagnostic::new(message).hint(format!(
        "set `epoch = {epoch}` in the `package` table, or give the package another name"
    )))
}

/// If the distribution has a higher version of `name`, returns that version and the epoch that
/// would outrank it.
fn epoch_to_outrank<'a>(
    listed: &'a [ListedPackage],
    name: &str,
    version: &Version,
) -> Option<(&'a Version, u32)> {
    let candidates = listed.iter().filter(|package| package.name == name);
    let highest =
        candidates.map(|package| &package.version).max().filter(|highest| *highest > version)?;
    Some((highest, highest.epoch().unwrap_or(0).saturating_add(1)))
}

/// Returns the epoch that a library with one of these names requires on the host's distribution,
/// and the package that makes the epoch necessary. `packages` are names that are known exactly.
/// `debwright init` uses this.
pub fn needed_epoch(
    libraries: &[String],
    packages: &[String],
    version: &Version,
    stop: &Stop,
) -> Option<(u32, String)> {
    let mut names: BTreeSet<String> =
        libraries.iter().flat_map(|name| guessed_names(name)).collect();
    names.extend(packages.iter().filter(|name| debian_name(name) == **name).cloned());
    let listed = PackageLists::search(Path::new(HOST_LISTS), &names, None, stop)?;
    let needed = names.iter().filter_map(|name| {
        let (highest, epoch) = epoch_to_outrank(&listed, name, version)?;
        Some((epoch, format!("{name} {highest}")))
    });
    needed.max()
}
