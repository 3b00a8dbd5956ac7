//! A release's packages, unpacked into one tree, and the ELF objects in them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_deb::{Identity, LAST_CONF_PREFIX, PackageFile, UnpackedDependencies, Unpacking};
use debwright_model::ArtifactKind;
use debwright_model::version::Version;
use debwright_payload::elf::{Elf, Kind, Symbols};
use debwright_payload::references::{self, Reference};
use debwright_payload::tree::{Entry, File, Tree, directory_of, is_under_any, name_of, normalise};
use debwright_payload::{libraries, linker};
use itertools::Itertools;

use super::external::ExternalLibraries;

pub(crate) const DEBUG_DIRECTORY: &str = "usr/lib/debug";

/// The directory in the scratch directory that has the files of the projects in `needs`.
pub(crate) const DEPENDENCIES_TREE: &str = "needs";

const HEADER_EXTENSIONS: [&str; 11] =
    ["h", "hh", "hpp", "hxx", "h++", "cuh", "inl", "inc", "ipp", "tpp", "tcc"];

/// Selects packages by their index in [`Unpacked::packages`].
pub(crate) type PackageFilter<'a> = &'a dyn Fn(usize) -> bool;

pub(crate) const ALL_PACKAGES: PackageFilter = &|_| true;

/// A release's packages, unpacked into the scratch directory. The paths of packaged files have no
/// leading slash.
#[derive(Default)]
pub(crate) struct Unpacked {
    pub packages: Vec<Package>,
    /// The directory with the files, relative to the scratch directory.
    pub tree: PathBuf,
    /// The files that the dynamic loader would process.
    pub objects: Vec<Object>,
    /// The directories that the loader would search once the packages are installed, in order.
    pub linker_directories: Vec<PathBuf>,
    /// The directories that each packaged file in `ld.so.conf.d` lists, by that file's name.
    pub linker_files: BTreeMap<String, Vec<PathBuf>>,
    /// The packaged permission bits of each file and directory.
    pub modes: BTreeMap<PathBuf, u32>,
    /// Each symbolic link, and its unresolved target.
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub references: Vec<Reference>,
    /// The install prefixes of the projects in `needs`.
    pub dependency_prefixes: Vec<PathBuf>,
    dependency_pkg_config_directories: Vec<PathBuf>,
    /// The file names of the shared libraries of the projects in `needs`.
    pub dependency_libraries: BTreeSet<String>,
    /// The packages of those projects that replace a version on the system, as `name=version`.
    pub superseded: Vec<String>,
    /// The libraries that the release or the projects in `needs` expect the client to provide.
    pub external: ExternalLibraries,
    scratch: PathBuf,
}

/// A package file and its list of contents.
pub(crate) struct Package {
    pub file: PackageFile,
    /// The package's files and links. Directories are not listed.
    pub paths: BTreeSet<PathBuf>,
}

impl Package {
    pub(crate) fn name(&self) -> &str {
        &self.file.name
    }

    pub(crate) fn is_debug(&self) -> bool {
        self.file.kind == ArtifactKind::Debug
    }
}

/// A dynamically linked program, library or plugin.
pub(crate) struct Object {
    pub path: PathBuf,
    /// The index of its package in [`Unpacked::packages`].
    pub package: usize,
    pub elf: Elf,
    /// Whether it is a library that other projects link against.
    pub is_public: bool,
    /// Whether a manifest names it for a driver loader, such as Vulkan's.
    pub is_driver: bool,
}

impl Object {
    /// Returns the SONAME, or else the file name.
    pub(crate) fn name(&self) -> &str {
        let file_name = || self.path.file_name()?.to_str();
        self.elf.soname.as_deref().or_else(file_name).unwrap_or("a file")
    }

    /// Whether the object must work without help from the program that loads it.
    pub(crate) fn is_standalone(&self) -> bool {
        self.is_public || self.is_driver || self.is_program()
    }

    pub(crate) fn is_program(&self) -> bool {
        self.elf.kind == Kind::Program
    }

    /// Returns the directories that the RUNPATH names by an absolute path.
    pub(crate) fn absolute_runpath(&self) -> Vec<PathBuf> {
        let absolute = self.elf.runpath.iter().filter(|directory| directory.starts_with('/'));
        absolute.map(|directory| normalise(Path::new(directory))).collect()
    }
}

impl Unpacked {
    /// Unpacks the package files into the directory `name` under `scratch`.
    pub(crate) fn new(
        files: Vec<PackageFile>,
        scratch: &Path,
        name: &str,
        stop: &Stop,
    ) -> Result<Self> {
        let mut tree = Unpacking { directory: scratch.join(name), ..Unpacking::default() };
        fs::create_dir(&tree.directory, 0o755)?;
        let mut packages = Vec::new();
        for (index, file) in files.into_iter().enumerate() {
            let paths = tree.add_package(&file, index, stop)?;
            packages.push(Package { file, paths });
        }
        let mut release =
            Self { packages, tree: name.into(), scratch: scratch.into(), ..Self::default() };

        let mut payload = Tree::default();
        for (path, target) in &tree.links {
            payload.insert(path, Entry::Link(target.clone()));
        }
        for (path, &package) in &tree.files {
            if path.starts_with(DEBUG_DIRECTORY) {
                continue;
            }
            let on_disk = tree.directory.join(path);
            let mut file = File::on_disk(&on_disk)?;
            file.mode = tree.modes[path];
            if let Ok(Some(elf)) = Elf::read(&on_disk)
                && release.is_loadable(&elf)
            {
                file.elf = Elf::read_with(&on_disk, Symbols::None)?.map(Arc::new);
                release.objects.push(Object {
                    path: path.clone(),
                    package,
                    elf,
                    is_public: false,
                    is_driver: false,
                });
            }
            payload.insert(path, Entry::File(file));
        }

        release.read_linker_files(&payload)?;
        release.find_public_libraries(&payload)?;
        release.references = references::all(&payload)?;
        let drivers = references::drivers(&payload, &release.linker_directories)?;
        for object in &mut release.objects {
            object.is_driver = drivers.contains(&object.path);
        }
        tree.make_links()?;
        release.links = tree.links;
        release.modes = tree.modes;
        Ok(release)
    }

    /// Whether the dynamic loader would process this file. Firmware, GPU code and test data may be
    /// ELF files too.
    fn is_loadable(&self, elf: &Elf) -> bool {
        let Some(architecture) = elf.architecture else { return false };
        let is_dynamic = elf.kind == Kind::Shared || !elf.needed.is_empty();
        is_dynamic && Some(architecture.name) == self.architecture()
    }

    fn read_linker_files(&mut self, payload: &Tree) -> Result<()> {
        for (path, entry) in &payload.0 {
            if directory_of(path) == Path::new(linker::CONF_DIRECTORY)
                && name_of(path).ends_with(".conf")
            {
                let directories = linker::directories_in(&entry.text()?).collect();
                self.linker_files.insert(name_of(path).to_owned(), directories);
            }
        }
        self.linker_directories = self.linker_files.values().flatten().cloned().collect();
        Ok(())
    }

    /// Sets [`Object::is_public`], and adds the linker's default directories to the search order.
    fn find_public_libraries(&mut self, payload: &Tree) -> Result<()> {
        let Some(architecture) = self.objects.iter().find_map(|object| object.elf.architecture)
        else {
            return Ok(());
        };
        self.linker_directories.extend(linker::default_directories(architecture));

        // Packages with a prefix other than /usr list their directory in `ld.so.conf.d`.
        let directories = linker::public_directories(Path::new("/usr"), payload, architecture)?;
        let mut public = libraries::public(payload, &directories);
        if public.is_empty() {
            // Misplaced libraries count as public, so that the load test reports them.
            public = libraries::versioned_anywhere(payload);
            public.retain(|library| !libraries::looks_private(payload, library));
        }

        // A library is a bundled copy if its directory is searched last and no package declares it.
        let searched_last: Vec<_> = self
            .linker_files
            .iter()
            .filter(|(name, _)| name.starts_with(LAST_CONF_PREFIX))
            .flat_map(|(_, directories)| directories)
            .collect();
        let mut declared = Identity::default();
        for package in &self.packages {
            declared.add_package(&package.file);
        }
        public.retain(|library| {
            let is_searched_last =
                searched_last.iter().any(|directory| *directory == directory_of(&library.path));
            let is_undeclared = libraries::split_soname(&library.soname)
                .map(|(stem, number)| format!("{stem} {number}"))
                .is_some_and(|entry| !declared.sonames.contains(&entry));
            !(is_searched_last && is_undeclared)
        });

        for object in &mut self.objects {
            object.is_public = public.iter().any(|library| library.path == object.path);
        }
        Ok(())
    }

    /// Records where the tests find the files of the projects in `needs`.
    pub(crate) fn add_dependencies(&mut self, dependencies: &UnpackedDependencies) {
        self.linker_directories.extend(dependencies.linker_directories.iter().cloned());
        self.dependency_prefixes = dependencies.prefixes();
        self.dependency_pkg_config_directories = dependencies.pkg_config_directories();
        self.dependency_libraries = dependencies.library_names();
    }

    /// Returns the pkg-config directories of the release and of the projects in `needs`.
    pub(crate) fn pkg_config_directories(&self) -> Vec<PathBuf> {
        let mut directories = self.directories_named("pkgconfig");
        directories.extend_from_slice(&self.dependency_pkg_config_directories);
        directories
    }

    /// Returns the public libraries by SONAME. If a library has variants for several processors,
    /// the result has the generic variant.
    pub(crate) fn libraries(&self) -> BTreeMap<&str, &Object> {
        self.objects
            .iter()
            .filter(|object| object.is_public)
            .sorted_by_key(|object| Reverse(object.path.components().count()))
            .map(|object| (object.name(), object))
            .collect()
    }

    /// Returns the release's version, or `None` if there are no packages. A baseline can have
    /// packages of several releases, and this is the newest.
    pub(crate) fn version(&self) -> Option<&Version> {
        Some(&self.packages.first()?.file.version)
    }

    /// Returns the release's architecture, or `None` if every package is for all architectures.
    pub(crate) fn architecture(&self) -> Option<&str> {
        self.packages
            .iter()
            .map(|package| package.file.architecture.as_str())
            .find(|architecture| *architecture != "all")
    }

    pub(crate) fn package_named(&self, name: &str) -> Option<&Package> {
        self.packages.iter().find(|package| package.name() == name)
    }

    pub(crate) fn has_package(&self, name: &str) -> bool {
        self.package_named(name).is_some()
    }

    /// Returns every file and link, with the index of its package.
    pub(crate) fn files(&self) -> impl Iterator<Item = (&Path, usize)> {
        self.packages.iter().enumerate().flat_map(|(index, package)| {
            package.paths.iter().map(move |path| (path.as_path(), index))
        })
    }

    /// Returns the index of the package that contains this file or link.
    pub(crate) fn owner_of(&self, path: &Path) -> Option<usize> {
        self.packages.iter().position(|package| package.paths.contains(path))
    }

    /// Returns where a packaged file has been unpacked. No link there leads out of the tree.
    ///
    /// Only the contents are as packaged. For the permissions, see [`Self::modes`].
    pub(crate) fn on_disk(&self, path: &Path) -> PathBuf {
        self.scratch.join(&self.tree).join(path)
    }

    /// Returns every file that a compiler may include, even if it lacks a header's extension.
    pub(crate) fn headers(&self) -> impl Iterator<Item = &Path> {
        self.files().map(|(path, _)| path).filter(|path| {
            let has_extension = has_header_extension(path);
            if path.starts_with("usr/src") {
                false
            } else if is_under_any(path, &["include"]) {
                // A link without an extension may point to a directory.
                has_extension || !self.links.contains_key(*path)
            } else {
                has_extension && !is_under_any(path, &["doc"])
            }
        })
    }

    /// Returns the packaged file that contains an object's debug info.
    pub(crate) fn debug_file(&self, object: &Object) -> Option<PathBuf> {
        let directory = Path::new(DEBUG_DIRECTORY);
        let embedded = object.elf.has_debug_info.then(|| object.path.clone());
        let by_build_id = object.elf.build_id.as_ref().and_then(|id| {
            let (prefix, rest) = id.split_at_checked(2)?;
            Some(directory.join(format!(".build-id/{prefix}/{rest}.debug")))
        });
        let by_path = directory.join(&object.path).with_added_extension("debug");
        let mut candidates = [embedded, by_build_id, Some(by_path)].into_iter().flatten();
        candidates.find(|path| self.owner_of(path).is_some())
    }

    /// Returns the outermost directories with this name that contain files.
    pub(crate) fn directories_named(&self, name: &str) -> Vec<PathBuf> {
        let directories: BTreeSet<&Path> = self
            .files()
            .filter_map(|(path, _)| {
                path.ancestors().skip(1).filter(|directory| directory.ends_with(name)).last()
            })
            .collect();
        directories.into_iter().map(PathBuf::from).collect()
    }

    /// Returns where [`Self::copy_package_files`] puts a package, relative to the scratch
    /// directory.
    pub(crate) fn path_of_copy(&self, package: &Package) -> PathBuf {
        format!("./{}_{}.deb", self.tree.display(), package.name()).into()
    }

    /// Copies the package files into the scratch directory, where a sandbox can see them.
    pub(crate) fn copy_package_files(&self) -> Result<()> {
        for package in &self.packages {
            let source = package.file.path();
            std::fs::copy(source, self.scratch.join(self.path_of_copy(package)))
                .with_context(|| format!("cannot copy {}", source.display()))?;
        }
        Ok(())
    }
}

pub(crate) fn has_header_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        HEADER_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
    })
}
