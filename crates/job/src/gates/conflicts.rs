//! The distribution's packages that have files or libraries of ours: those that are installed, and
//! the likely ones among those that it offers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_deb::system::{Database, without_architecture};
use debwright_deb::{Distribution, Identity, Inventory, PackageFile};
use debwright_model::PackageInfo;
use debwright_payload::elf::Elf;
use debwright_payload::layout::unaliased;
use debwright_payload::linker;
use debwright_payload::tree::{directory_of, name_of};

use super::request::Request;
use super::system::System;
use super::unpacked::{DEBUG, Object, Unpacked};

#[derive(Default)]
pub struct Conflicts {
    pub packages: Vec<ConflictingPackage>,
    /// Each of the system's files in `ld.so.conf.d`, by its name.
    linker_files: BTreeMap<String, Vec<PathBuf>>,
    pub has_lists: bool,
    /// Each package that could not be fetched, and why.
    pub unfetched: Vec<(String, String)>,
}

pub struct ConflictingPackage {
    pub info: PackageInfo,
    pub is_installed: bool,
    /// Those that we have too, as we spell them.
    pub files: BTreeSet<PathBuf>,
    /// Those with one of our SONAMEs.
    pub libraries: Vec<(PathBuf, Elf)>,
    /// Tells all of its SONAMEs.
    pub identity: Identity,
}

/// What becomes of a rival's library on a machine that installs ours.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    /// Its package has our name and a higher version, so apt keeps it.
    Outranks,
    /// The loader finds it first.
    Wins,
    /// Its package and ours exclude each other, so no user of it ever meets ours.
    Excluded,
    /// Its users get ours.
    TakenOver,
}

/// One SONAME that both have.
pub struct Contest<'a> {
    pub ours: &'a Object,
    pub rival: &'a ConflictingPackage,
    pub path: &'a Path,
    pub theirs: &'a Elf,
    pub fate: Fate,
}

impl ConflictingPackage {
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// Its name and version.
    pub fn title(&self) -> String {
        format!("{} {}", self.name(), self.info.version)
    }
}

impl Conflicts {
    pub fn find(request: &Request, system: &System, release: &Unpacked) -> Result<Self> {
        let database = Database::open(system.directory)?;
        let mut rivals = Self { linker_files: database.linker_files(), ..Self::default() };
        let files = release.files().map(|(path, _)| path).filter(|path| !path.starts_with(DEBUG));
        let files: BTreeSet<PathBuf> = files.map(PathBuf::from).collect();
        let ours: Vec<_> = release.packages.iter().map(|package| &package.deb).collect();
        let others = system.installed.iter().filter(|package| !is_ours(release, package));
        let distribution =
            Distribution { system: system.directory, archive: request.archive, stop: request.stop };
        let inventory = Inventory::new(&distribution, &ours, others.cloned().collect())?;
        rivals.add_installed(&database, inventory.installed, release, &files);
        for package in inventory.downloaded {
            rivals.add_offered(request, package, release, &files)?;
        }
        rivals.has_lists = inventory.has_lists;
        rivals.unfetched = inventory.failures;
        Ok(rivals)
    }

    fn add_installed(
        &mut self,
        database: &Database,
        installed: Vec<PackageInfo>,
        release: &Unpacked,
        files: &BTreeSet<PathBuf>,
    ) {
        let mut found: BTreeMap<String, (BTreeSet<PathBuf>, Vec<_>)> = BTreeMap::new();
        // Nearly always none is there, which spares reading every package's list. Directories are shared.
        let is_there = |path: &&PathBuf| {
            let directory = database.locate(directory_of(path));
            let file = directory.and_then(|it| it.join(path.file_name()?).symlink_metadata().ok());
            file.is_some_and(|file| !file.is_dir())
        };
        for (path, owners) in database.owners(&files.iter().filter(is_there).cloned().collect()) {
            for owner in owners {
                found.entry(owner).or_default().0.insert(path.clone());
            }
        }
        for (soname, ours) in release.libraries() {
            let Some(architecture) = ours.elf.architecture else { continue };
            let mut seen = BTreeSet::new();
            for path in database.library_directories(architecture).iter().map(|it| it.join(soname))
            {
                if let Some(real) = database.locate(&path).filter(|real| seen.insert(real.clone()))
                    && let Ok(Some(elf)) = Elf::read(&real)
                    && elf.architecture == Some(architecture)
                    && let Some(owner) = database.owner(&path)
                {
                    found.entry(without_architecture(&owner)).or_default().1.push((path, elf));
                }
            }
        }
        for info in installed {
            if let Some((files, libraries)) = found.remove(&info.name) {
                let identity = database.identity_of(&info);
                self.packages.push(ConflictingPackage {
                    info,
                    is_installed: true,
                    files,
                    libraries,
                    identity,
                });
            }
        }
    }

    fn add_offered(
        &mut self,
        request: &Request,
        deb: PackageFile,
        release: &Unpacked,
        ours: &BTreeSet<PathBuf>,
    ) -> Result<()> {
        let sonames = release.libraries();
        let theirs: BTreeSet<_> = deb.files(request.stop)?.iter().map(|it| unaliased(it)).collect();
        let mut identity = Identity::default();
        identity.add_package(&deb);
        let files = ours.iter().filter(|path| theirs.contains(&unaliased(path))).cloned().collect();
        let info = deb.info().clone();
        let mut libraries = Vec::new();
        if theirs.iter().any(|path| sonames.contains_key(name_of(path))) {
            let directory = format!("rival-{}", self.packages.len());
            let objects =
                Unpacked::new(vec![deb], request.scratch, &directory, request.stop)?.objects;
            let shared =
                objects.into_iter().filter(|it| it.is_public && sonames.contains_key(it.name()));
            libraries.extend(shared.map(|object| (object.path, object.elf)));
        }
        self.packages.push(ConflictingPackage {
            info,
            is_installed: false,
            files,
            libraries,
            identity,
        });
        Ok(())
    }

    pub fn contests<'a>(&'a self, release: &'a Unpacked) -> Vec<Contest<'a>> {
        let (libraries, mut contests) = (release.libraries(), Vec::new());
        for rival in &self.packages {
            for (path, theirs) in &rival.libraries {
                let soname = theirs.soname.as_deref().unwrap_or(name_of(path));
                if let Some(ours) = libraries.get(soname) {
                    let fate = self.fate(release, ours, rival, path);
                    contests.push(Contest { ours, rival, path, theirs, fate });
                }
            }
        }
        contests
    }

    fn fate(
        &self,
        release: &Unpacked,
        ours: &Object,
        rival: &ConflictingPackage,
        path: &Path,
    ) -> Fate {
        let (package, theirs) = (release.packages[ours.package].deb.info(), &rival.info);
        let namesake = release.packages.iter().find(|it| it.deb.name == rival.name());
        if let Some(namesake) = namesake {
            let is_higher = theirs.version > namesake.deb.version;
            return if is_higher { Fate::Outranks } else { Fate::TakenOver };
        }
        if package.provides.iter().any(|provided| provided.name() == rival.name()) {
            return Fate::TakenOver;
        }
        if package.excludes(theirs) {
            return Fate::Excluded;
        }
        // The linker reads its files in the order of their names, and its own directories come last.
        let mut files = self.linker_files.clone();
        files.extend(release.linker_files.clone());
        let own = ours.elf.architecture.map(linker::default_directories).unwrap_or_default();
        let order: Vec<_> = files.values().flatten().chain(&own).map(|it| unaliased(it)).collect();
        let rank = |path: &Path| {
            let directory = unaliased(directory_of(path));
            order.iter().position(|it| *it == directory).unwrap_or(order.len())
        };
        if rank(path) < rank(&ours.path) { Fate::Wins } else { Fate::TakenOver }
    }
}

/// Whether this installed package is from an earlier release of ours.
fn is_ours(release: &Unpacked, installed: &PackageInfo) -> bool {
    release.packages.iter().any(|package| {
        package.deb.maintainer == installed.maintainer && package.deb.source == installed.source
    })
}
