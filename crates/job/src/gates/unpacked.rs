//! A release's packages, unpacked into one tree, and the code in them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use debwright_base::stop::Stop;
use debwright_deb::{Identity, LAST_CONF, PackageFile, UnpackedDependencies, Unpacking};
use debwright_model::ArtifactKind;
use debwright_model::version::Version;
use debwright_payload::elf::{Elf, Kind, Symbols};
use debwright_payload::references::{self, Reference};
use debwright_payload::tree::{Entry, Tree, directory_of, is_under_any, name_of, normalise};
use debwright_payload::{libraries, linker};

use super::external::External;

pub const DEBUG: &str = "usr/lib/debug";

/// Paths of packaged files have no leading slash.
#[derive(Default)]
pub struct Unpacked {
    pub packages: Vec<Package>,
    /// Where the files are, from the scratch directory.
    pub tree: PathBuf,
    /// What the loader would deal with.
    pub objects: Vec<Object>,
    /// Where the loader would search once the packages are installed, in its order.
    pub linker_directories: Vec<PathBuf>,
    /// The directories that each of the packages' files in `ld.so.conf.d` lists, by that file's name.
    pub linker_files: BTreeMap<String, Vec<PathBuf>>,
    /// Each link, and its target as it is written.
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub references: Vec<Reference>,
    /// Those that the packages of the needed projects install to.
    pub needed_prefixes: Vec<PathBuf>,
    needed_modules: Vec<PathBuf>,
    /// The file names of their shared libraries.
    pub needed_libraries: BTreeSet<String>,
    /// Those of their packages that the system has in another version, as `name=version`.
    pub superseded: Vec<String>,
    /// The libraries that these packages, or those of the needed projects, leave to the client.
    pub external: External,
    scratch: PathBuf,
}

pub struct Package {
    pub deb: PackageFile,
    /// Files and links, but no directories.
    pub files: BTreeSet<PathBuf>,
}

impl Package {
    pub fn is_debug(&self) -> bool {
        self.deb.kind == ArtifactKind::Debug
    }
}

/// A dynamic program, library or plugin.
pub struct Object {
    pub path: PathBuf,
    /// Its place in [`Unpacked::packages`].
    pub package: usize,
    pub elf: Elf,
    /// A library that other people's programs link to.
    pub is_public: bool,
}

impl Object {
    pub fn name(&self) -> &str {
        let file = || self.path.file_name()?.to_str();
        self.elf.soname.as_deref().or_else(file).unwrap_or("a file")
    }

    pub fn is_program(&self) -> bool {
        self.elf.kind == Kind::Program
    }

    /// The absolute directories of its RUNPATH.
    pub fn own_directories(&self) -> Vec<PathBuf> {
        let absolute = self.elf.runpath.iter().filter(|directory| directory.starts_with('/'));
        absolute.map(|directory| normalise(Path::new(directory))).collect()
    }
}

impl Unpacked {
    pub fn new(debs: Vec<PackageFile>, scratch: &Path, name: &str, stop: &Stop) -> Result<Self> {
        let mut tree = Unpacking { top: scratch.join(name), ..Unpacking::default() };
        debwright_base::fs::create_dir(&tree.top, 0o755)?;
        let mut packages = Vec::new();
        for (index, deb) in debs.into_iter().enumerate() {
            let files = tree.add_package(&deb, index, stop)?;
            packages.push(Package { deb, files });
        }
        let mut release =
            Self { packages, tree: name.into(), scratch: scratch.into(), ..Self::default() };
        let mut payload = Tree::default();
        for (path, target) in &tree.links {
            payload.insert(path, Entry::Link(target.clone()));
        }
        for (path, package) in tree.files.iter().filter(|(path, _)| !path.starts_with(DEBUG)) {
            let place = tree.top.join(path);
            let mut file = debwright_payload::tree::File::on_disk(&place)?;
            file.mode = place.metadata()?.permissions().mode();
            // Firmware, GPU code and test data may look like ELF and be none that a loader takes.
            if let Ok(Some(elf)) = Elf::read(&place)
                && (elf.kind == Kind::Shared || !elf.needed.is_empty())
                && elf.architecture.is_some_and(|it| Some(it.name) == release.architecture())
            {
                file.elf = Elf::read_with(&place, Symbols::None)?.map(Arc::new);
                release.objects.push(Object {
                    path: path.clone(),
                    package: *package,
                    elf,
                    is_public: false,
                });
            }
            payload.insert(path, Entry::File(file));
        }
        release.find_libraries(&payload)?;
        release.references = references::all(&payload)?;
        tree.make_links()?;
        release.links = tree.links;
        Ok(release)
    }

    fn find_libraries(&mut self, payload: &Tree) -> Result<()> {
        for (path, entry) in &payload.0 {
            if directory_of(path) == Path::new(linker::CONF_DIRECTORY)
                && name_of(path).ends_with(".conf")
            {
                let directories = linker::directories_in(&entry.text()?).collect();
                self.linker_files.insert(name_of(path).to_owned(), directories);
            }
        }
        self.linker_directories = self.linker_files.values().flatten().cloned().collect();
        let Some(architecture) = self.objects.iter().find_map(|object| object.elf.architecture)
        else {
            return Ok(());
        };
        self.linker_directories.extend(linker::default_directories(architecture));
        // Under any other prefix, the packages name their directory to the linker.
        let directories = linker::public_directories(Path::new("/usr"), payload, architecture)?;
        let mut public = libraries::public(payload, &directories);
        if public.is_empty() {
            // So that the load test says that nobody will find them.
            public = libraries::astray(payload);
            public.retain(|library| !libraries::looks_private(payload, library));
        }
        // What lies in a directory that is searched last, and no package offers, is a bundled copy.
        let last = self.linker_files.iter().filter(|(name, _)| name.starts_with(LAST_CONF));
        let last: Vec<_> = last.flat_map(|(_, directories)| directories).collect();
        let mut offered = Identity::default();
        self.packages.iter().for_each(|package| offered.add_package(&package.deb));
        public.retain(|library| {
            let entry = libraries::split_soname(&library.soname)
                .map(|(stem, number)| format!("{stem} {number}"));
            last.iter().all(|directory| *directory != directory_of(&library.path))
                || entry.is_none_or(|it| offered.sonames.contains(&it))
        });
        for object in &mut self.objects {
            object.is_public = public.iter().any(|library| library.path == object.path);
        }
        Ok(())
    }

    /// Where the tests have to look for the needed projects' files.
    pub fn learn_directories_of(&mut self, needs: &UnpackedDependencies) {
        self.linker_directories.extend(needs.linker_directories.iter().cloned());
        (self.needed_prefixes, self.needed_modules) =
            (needs.prefixes(), needs.pkg_config_directories());
        self.needed_libraries = needs.library_names();
    }

    /// With those of the needed projects.
    pub fn pkg_config_directories(&self) -> Vec<PathBuf> {
        [self.directories_named("pkgconfig"), self.needed_modules.clone()].concat()
    }

    /// The public libraries by SONAME. Of variants for several processors, the plain one.
    pub fn libraries(&self) -> BTreeMap<&str, &Object> {
        let mut public: Vec<_> = self.objects.iter().filter(|object| object.is_public).collect();
        public.sort_by_key(|object| std::cmp::Reverse(object.path.components().count()));
        public.into_iter().map(|object| (object.name(), object)).collect()
    }

    /// `None` if there are no packages.
    pub fn version(&self) -> Option<&Version> {
        Some(&self.packages.first()?.deb.version)
    }

    /// `None` if every package is for all architectures.
    pub fn architecture(&self) -> Option<&str> {
        self.packages
            .iter()
            .map(|package| package.deb.architecture.as_str())
            .find(|it| *it != "all")
    }

    pub fn has_package(&self, name: &str) -> bool {
        self.packages.iter().any(|package| package.deb.name == name)
    }

    /// Every file and link, with its package's place in [`Self::packages`].
    pub fn files(&self) -> impl Iterator<Item = (&Path, usize)> {
        let packages = self.packages.iter().enumerate();
        packages.flat_map(|(index, it)| it.files.iter().map(move |path| (path.as_path(), index)))
    }

    /// The package that has this file or link.
    pub fn holder(&self, path: &Path) -> Option<usize> {
        self.packages.iter().position(|package| package.files.contains(path))
    }

    /// Where a packaged file is on the disk. No link there leads out of the tree.
    pub fn place(&self, path: &Path) -> PathBuf {
        self.scratch.join(&self.tree).join(path)
    }

    /// All that a compiler may include, whatever its name.
    pub fn headers(&self) -> impl Iterator<Item = &Path> {
        const ENDS: [&str; 11] =
            ["h", "hh", "hpp", "hxx", "h++", "cuh", "inl", "inc", "ipp", "tpp", "tcc"];
        self.files().map(|(path, _)| path).filter(|path| {
            let has_end = path
                .extension()
                .is_some_and(|end| ENDS.iter().any(|it| end.eq_ignore_ascii_case(it)));
            let is_header =
                is_under_any(path, &["include"]) || (has_end && !is_under_any(path, &["doc"]));
            // A link may stand for a directory.
            is_header && (has_end || !self.links.contains_key(*path))
        })
    }

    /// The file that has its debug info.
    pub fn debug_file(&self, object: &Object) -> Option<PathBuf> {
        let apart = object.elf.build_id.as_ref().and_then(|id| id.split_at_checked(2));
        let apart = apart
            .map(|(start, rest)| Path::new(DEBUG).join(format!(".build-id/{start}/{rest}.debug")));
        let by_path = Path::new(DEBUG).join(&object.path).with_added_extension("debug");
        let itself = object.elf.has_debug_info.then(|| object.path.clone());
        [itself, apart, Some(by_path)].into_iter().flatten().find(|it| self.holder(it).is_some())
    }

    /// The outermost directories of this name that hold files.
    pub fn directories_named(&self, name: &str) -> Vec<PathBuf> {
        let files = self.packages.iter().flat_map(|package| &package.files);
        let directories = files
            .filter_map(|file| file.ancestors().skip(1).filter(|it| it.ends_with(name)).last());
        directories.map(PathBuf::from).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Where [`Self::offer_debs`] puts a package, from the scratch directory.
    pub fn offered_deb(&self, package: &Package) -> PathBuf {
        format!("./{}_{}.deb", self.tree.display(), package.deb.name).into()
    }

    /// Copies the package files to where a sandbox sees them.
    pub fn offer_debs(&self) -> Result<()> {
        for package in &self.packages {
            let from = package.deb.path();
            fs::copy(from, self.scratch.join(self.offered_deb(package)))
                .with_context(|| format!("cannot copy {}", from.display()))?;
        }
        Ok(())
    }
}
