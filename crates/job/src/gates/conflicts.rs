//! Finds the distribution's packages that have the same files or libraries as a release. The search
//! covers all installed packages, and the likely candidates among those that are not installed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_deb::system::{Database, without_architecture};
use debwright_deb::{Distribution, Identity, Inventory, PackageFile};
use debwright_model::PackageInfo;
use debwright_payload::elf::Elf;
use debwright_payload::layout::unaliased;
use debwright_payload::linker;
use debwright_payload::tree::{directory_of, name_of, normalise};

use super::request::Request;
use super::system::System;
use super::unpacked::{DEBUG_DIRECTORY, Object, Unpacked};

/// The distribution's packages that overlap with a release.
#[derive(Default)]
pub(crate) struct Conflicts {
    pub packages: Vec<ConflictingPackage>,
    /// The directories that each of the system's files in `ld.so.conf.d` lists, by its name.
    linker_files: BTreeMap<String, Vec<PathBuf>>,
    /// Whether the system has package lists. Without them, only installed packages are known.
    pub has_lists: bool,
    /// Each package that could not be fetched, and the reason.
    pub unfetched: Vec<(String, String)>,
}

/// A package of the distribution that may overlap with the release.
pub(crate) struct ConflictingPackage {
    pub info: PackageInfo,
    pub is_installed: bool,
    /// The package's files. For an installed package, directories are listed too.
    pub paths: BTreeSet<PathBuf>,
    /// The paths that the release has too, spelled as in the release.
    pub shared_paths: BTreeSet<PathBuf>,
    /// The libraries whose SONAMEs the release has too.
    pub shared_libraries: Vec<(PathBuf, Elf)>,
    /// The identity lists all of the package's SONAMEs.
    pub identity: Identity,
}

/// What an installed package has in common with the release.
#[derive(Default)]
struct Overlap {
    paths: BTreeSet<PathBuf>,
    libraries: Vec<(PathBuf, Elf)>,
}

/// What happens on a client that has the distribution's library and installs the release.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Resolution {
    /// The other package has the same name and a higher version, so apt keeps it.
    OtherIsNewer,
    /// The loader finds the other library first.
    OtherLoadsFirst,
    /// The packages exclude each other, so users of the other library never get the release's.
    MutuallyExclusive,
    /// Users of the other library get the release's library.
    TakenOver,
}

/// A SONAME that both the release and another package have.
pub(crate) struct LibraryConflict<'a> {
    /// The release's library.
    pub library: &'a Object,
    pub other: &'a ConflictingPackage,
    pub other_path: &'a Path,
    pub other_elf: &'a Elf,
    pub resolution: Resolution,
}

impl LibraryConflict<'_> {
    /// Returns the advice for [`Resolution::OtherLoadsFirst`].
    pub(crate) fn load_order_hint(&self) -> String {
        format!(
            "install the library into LIBDIR and name the package {}, or change the SONAME",
            self.other.name()
        )
    }
}

impl ConflictingPackage {
    pub(crate) fn name(&self) -> &str {
        &self.info.name
    }

    /// Returns the name and the version, for messages.
    pub(crate) fn title(&self) -> String {
        format!("{} {}", self.name(), self.info.version)
    }
}

impl Conflicts {
    pub(crate) fn find(request: &Request, system: &System, release: &Unpacked) -> Result<Self> {
        let database = Database::open(system.directory)?;
        let mut conflicts = Self { linker_files: database.linker_files(), ..Self::default() };
        let release_paths: BTreeSet<PathBuf> = release
            .files()
            .map(|(path, _)| path.to_owned())
            .filter(|path| !path.starts_with(DEBUG_DIRECTORY))
            .collect();

        let package_files: Vec<_> = release.packages.iter().map(|package| &package.file).collect();
        let others = system.installed.iter().filter(|package| !is_same_project(release, package));
        let distribution =
            Distribution { system: system.directory, archive: request.archive, stop: request.stop };
        let inventory = Inventory::new(&distribution, &package_files, others.cloned().collect())?;

        conflicts.add_installed(&database, inventory.installed, release, &release_paths);
        for file in inventory.downloaded {
            conflicts.add_downloaded(request, file, release, &release_paths)?;
        }
        conflicts.has_lists = inventory.has_lists;
        conflicts.unfetched = inventory.failures;
        Ok(conflicts)
    }

    /// Adds the packages in `installed` that overlap with the release.
    fn add_installed(
        &mut self,
        database: &Database,
        installed: Vec<PackageInfo>,
        release: &Unpacked,
        release_paths: &BTreeSet<PathBuf>,
    ) {
        let mut overlaps: BTreeMap<String, Overlap> = BTreeMap::new();
        // Usually none of the paths exists, and then no package's file list has to be read.
        // Directories do not count, because packages can share them.
        let exists = |path: &&PathBuf| {
            database
                .locate(directory_of(path))
                .and_then(|directory| directory.join(path.file_name()?).symlink_metadata().ok())
                .is_some_and(|metadata| !metadata.is_dir())
        };
        let existing = release_paths.iter().filter(exists).cloned().collect();
        for (path, owners) in database.owners(&existing) {
            for owner in owners {
                overlaps.entry(owner).or_default().paths.insert(path.clone());
            }
        }

        for (soname, library) in release.libraries() {
            let Some(architecture) = library.elf.architecture else { continue };
            let mut seen = BTreeSet::new();
            for directory in database.library_directories(architecture) {
                let path = directory.join(soname);
                if let Some(real_path) = database.locate(&path)
                    && seen.insert(real_path.clone())
                    && let Ok(Some(elf)) = Elf::read(&real_path)
                    && elf.architecture == Some(architecture)
                    && let Some(owner) = database.owner(&path)
                {
                    let overlap = overlaps.entry(without_architecture(&owner)).or_default();
                    overlap.libraries.push((path, elf));
                }
            }
        }

        for info in installed {
            if let Some(overlap) = overlaps.remove(&info.name) {
                let identity = database.identity_of(&info);
                let list = database.file_list(&info);
                let paths = list.lines().map(|line| unaliased(&normalise(line.as_ref()))).collect();
                self.packages.push(ConflictingPackage {
                    info,
                    is_installed: true,
                    paths,
                    shared_paths: overlap.paths,
                    shared_libraries: overlap.libraries,
                    identity,
                });
            }
        }
    }

    /// Adds a package of the distribution that is not installed.
    fn add_downloaded(
        &mut self,
        request: &Request,
        file: PackageFile,
        release: &Unpacked,
        release_paths: &BTreeSet<PathBuf>,
    ) -> Result<()> {
        let sonames = release.libraries();
        let paths: BTreeSet<_> =
            file.files(request.stop)?.iter().map(|path| unaliased(path)).collect();
        let mut identity = Identity::default();
        identity.add_package(&file);
        let shared_paths =
            release_paths.iter().filter(|path| paths.contains(&unaliased(path))).cloned().collect();
        let info = file.info().clone();

        let mut shared_libraries = Vec::new();
        if paths.iter().any(|path| sonames.contains_key(name_of(path))) {
            let directory = format!("rival-{}", self.packages.len());
            let unpacked = Unpacked::new(vec![file], request.scratch, &directory, request.stop)?;
            for object in unpacked.objects {
                if object.is_public && sonames.contains_key(object.name()) {
                    shared_libraries.push((object.path, object.elf));
                }
            }
        }
        self.packages.push(ConflictingPackage {
            info,
            is_installed: false,
            paths,
            shared_paths,
            shared_libraries,
            identity,
        });
        Ok(())
    }

    /// Returns each SONAME that the release shares with another package.
    pub(crate) fn library_conflicts<'a>(
        &'a self,
        release: &'a Unpacked,
    ) -> Vec<LibraryConflict<'a>> {
        let libraries = release.libraries();
        let mut conflicts = Vec::new();
        for other in &self.packages {
            for (other_path, other_elf) in &other.shared_libraries {
                let soname = other_elf.soname.as_deref().unwrap_or(name_of(other_path));
                if let Some(library) = libraries.get(soname) {
                    let resolution = self.resolve(release, library, other, other_path);
                    conflicts.push(LibraryConflict {
                        library,
                        other,
                        other_path,
                        other_elf,
                        resolution,
                    });
                }
            }
        }
        conflicts
    }

    fn resolve(
        &self,
        release: &Unpacked,
        library: &Object,
        other: &ConflictingPackage,
        other_path: &Path,
    ) -> Resolution {
        if let Some(same_name) = release.package_named(other.name()) {
            return if other.info.version > same_name.file.version {
                Resolution::OtherIsNewer
            } else {
                Resolution::TakenOver
            };
        }
        let package = release.packages[library.package].file.info();
        if package.provides.iter().any(|provided| provided.name() == other.name()) {
            return Resolution::TakenOver;
        }
        if package.excludes(&other.info) {
            return Resolution::MutuallyExclusive;
        }

        // The linker reads its files in the order of their names. Its default directories are last.
        let mut linker_files = self.linker_files.clone();
        linker_files.extend(release.linker_files.clone());
        let defaults =
            library.elf.architecture.map(linker::default_directories).unwrap_or_default();
        let search_order: Vec<_> = linker_files
            .values()
            .flatten()
            .chain(&defaults)
            .map(|directory| unaliased(directory))
            .collect();
        let rank = |path: &Path| {
            let directory = unaliased(directory_of(path));
            let position = search_order.iter().position(|searched| *searched == directory);
            position.unwrap_or(search_order.len())
        };
        if rank(other_path) < rank(&library.path) {
            Resolution::OtherLoadsFirst
        } else {
            Resolution::TakenOver
        }
    }
}

/// Whether an installed package comes from an earlier release of the same project.
fn is_same_project(release: &Unpacked, installed: &PackageInfo) -> bool {
    release.packages.iter().any(|package| {
        package.file.maintainer == installed.maintainer && package.file.source == installed.source
    })
}
