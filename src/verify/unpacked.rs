//! A release's packages, unpacked into one tree, and the code in them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use crate::base::stop::Stop;
use crate::deb::{Deb, TarEntry};
use crate::payload::elf::{Elf, Kind, Symbols};
use crate::payload::tree::{Entry, Tree, normalise};
use crate::payload::{self, libraries, linker};
use crate::version::DebVersion;

pub const DEBUG: &str = "usr/lib/debug";

/// Paths of packaged files have no leading slash.
pub struct Unpacked {
    pub packages: Vec<Package>,
    /// Where the files are, from the scratch folder.
    pub tree: PathBuf,
    /// What the loader would deal with.
    pub objects: Vec<Object>,
    /// Where the loader would search once the packages are installed, in its order.
    pub linker_folders: Vec<PathBuf>,
    scratch: PathBuf,
}

pub struct Package {
    pub deb: Deb,
    /// Files and links, but no folders.
    pub files: BTreeSet<PathBuf>,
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

    /// The absolute folders of its RUNPATH.
    pub fn own_folders(&self) -> Vec<PathBuf> {
        let absolute = self.elf.runpath.iter().filter(|folder| folder.starts_with('/'));
        absolute.map(|folder| normalise(Path::new(folder))).collect()
    }
}

impl Unpacked {
    pub fn new(debs: Vec<Deb>, scratch: &Path, name: &str, stop: &Stop) -> Result<Self> {
        let mut tree = Unpacking { top: scratch.join(name), ..Unpacking::default() };
        crate::base::fs::create_dir(&tree.top, 0o755)?;
        let mut packages = Vec::new();
        for (index, deb) in debs.into_iter().enumerate() {
            let mut files = BTreeSet::new();
            deb.walk(|entry| {
                stop.check()?;
                let context = || format!("cannot unpack {}", deb.path.display());
                files.extend(tree.add(entry, index).with_context(context)?);
                Ok(())
            })?;
            packages.push(Package { deb, files });
        }
        let mut release = Self {
            packages,
            tree: name.into(),
            objects: Vec::new(),
            linker_folders: Vec::new(),
            scratch: scratch.into(),
        };
        let mut payload = Tree::default();
        for (path, target) in &tree.links {
            payload.insert(path, Entry::Link(target.clone()));
        }
        for (path, package) in tree.files.iter().filter(|(path, _)| !path.starts_with(DEBUG)) {
            let place = tree.top.join(path);
            let mut file = payload::tree::File::on_disk(&place)?;
            // Firmware, GPU code and test data may look like ELF and be none that a loader takes.
            if let Ok(Some(elf)) = Elf::read(&place)
                && (elf.kind == Kind::Shared || !elf.needed.is_empty())
                && elf.architecture.is_some_and(|it| Some(it.name) == release.architecture())
            {
                file.elf = Elf::read_with(&place, Symbols::None)?.map(Rc::new);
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
        tree.make_links()?;
        Ok(release)
    }

    fn find_libraries(&mut self, payload: &Tree) -> Result<()> {
        self.linker_folders = linker::configured_folders(payload)?;
        let Some(architecture) = self.objects.iter().find_map(|object| object.elf.architecture)
        else {
            return Ok(());
        };
        self.linker_folders.extend(linker::default_folders(architecture));
        // Under any other prefix, the packages name their folder to the linker.
        let folders = linker::public_folders(Path::new("/usr"), payload, architecture)?;
        let mut public = libraries::public(payload, &folders);
        if public.is_empty() {
            // So that the load test says that nobody will find them.
            public = libraries::astray(payload);
            public.retain(|library| !libraries::looks_private(payload, library));
        }
        for object in &mut self.objects {
            object.is_public = public.iter().any(|library| library.path == object.path);
        }
        Ok(())
    }

    /// The public libraries by SONAME. Of variants for several processors, the plain one.
    pub fn libraries(&self) -> BTreeMap<&str, &Object> {
        let mut public: Vec<_> = self.objects.iter().filter(|object| object.is_public).collect();
        public.sort_by_key(|object| std::cmp::Reverse(object.path.components().count()));
        public.into_iter().map(|object| (object.name(), object)).collect()
    }

    /// `None` if there are no packages.
    pub fn version(&self) -> Option<&DebVersion> {
        Some(&self.packages.first()?.deb.version)
    }

    /// `None` if every package is for all architectures.
    pub fn architecture(&self) -> Option<&str> {
        self.packages
            .iter()
            .map(|package| package.deb.architecture.as_str())
            .find(|it| *it != "all")
    }

    /// Why the packages cannot be tried in a place with that architecture.
    pub fn foreign_to(&self, architecture: Option<&str>, place: &str) -> Option<String> {
        let (ours, theirs) = (self.architecture()?, architecture?);
        (ours != theirs).then(|| format!("the packages are for {ours}, and {place} is {theirs}"))
    }

    pub fn has_debug_info(&self, object: &Object) -> bool {
        let apart = object.elf.build_id.as_ref().and_then(|id| id.split_at_checked(2));
        let apart = apart
            .map(|(start, rest)| Path::new(DEBUG).join(format!(".build-id/{start}/{rest}.debug")));
        object.elf.has_debug_info
            || apart.is_some_and(|path| self.packages.iter().any(|it| it.files.contains(&path)))
    }

    /// The outermost folders of this name that hold files.
    pub fn folders_named(&self, name: &str) -> Vec<PathBuf> {
        let files = self.packages.iter().flat_map(|package| &package.files);
        let folders = files
            .filter_map(|file| file.ancestors().skip(1).filter(|it| it.ends_with(name)).last());
        folders.map(PathBuf::from).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Where [`Self::offer_debs`] puts each package, from the scratch folder.
    pub fn offered_debs(&self) -> impl Iterator<Item = PathBuf> {
        self.packages
            .iter()
            .map(|package| format!("{}_{}.deb", self.tree.display(), package.deb.name).into())
    }

    /// Copies the package files to where a sandbox sees them.
    pub fn offer_debs(&self) -> Result<()> {
        for (package, copy) in self.packages.iter().zip(self.offered_debs()) {
            let from = &package.deb.path;
            fs::copy(from, self.scratch.join(copy))
                .with_context(|| format!("cannot copy {}", from.display()))?;
        }
        Ok(())
    }
}

/// A folder being filled. Links come last, so nothing is ever written or read through one.
#[derive(Default)]
struct Unpacking {
    top: PathBuf,
    /// Regular files, each with its package's number.
    files: BTreeMap<PathBuf, usize>,
    links: BTreeMap<PathBuf, PathBuf>,
}

impl Unpacking {
    /// Returns the entry's path unless it is a folder.
    fn add(&mut self, entry: &mut TarEntry, package: usize) -> Result<Option<PathBuf>> {
        let written = entry.path()?.into_owned();
        ensure!(
            written.components().all(|part| part != Component::ParentDir),
            "the path {written:?} leads out of the package"
        );
        let (path, kind) = (normalise(&written), entry.header().entry_type());
        let place = self.top.join(&path);
        if kind.is_dir() {
            fs::create_dir_all(place)?;
            return Ok(None);
        }
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        fs::create_dir_all(place.parent().unwrap_or(&self.top))?;
        if kind.is_symlink() {
            self.links.insert(path.clone(), target);
        } else if kind.is_hard_link() {
            if self.files.insert(path.clone(), package).is_none() {
                fs::hard_link(self.top.join(normalise(&target)), place)?;
            }
        } else if kind.is_file() {
            let mode = if entry.header().mode()? & 0o111 == 0 { 0o644 } else { 0o755 };
            let mut file = File::create(place)?;
            std::io::copy(entry, &mut file)?;
            file.set_permissions(Permissions::from_mode(mode))?;
            self.files.insert(path.clone(), package);
        } else {
            bail!("{written:?} is neither a file, a folder nor a link");
        }
        Ok(Some(path))
    }

    /// Each link leads to the same place in the tree as it would in an installed system.
    fn make_links(&self) -> Result<()> {
        for (path, target) in &self.links {
            let folder = path.parent().unwrap_or(path);
            let up: PathBuf = folder.components().map(|_| Component::ParentDir).collect();
            let absolute = normalise(&Path::new("/").join(folder).join(target));
            // All folders exist by now, so a link never takes the place of another one's parent.
            match symlink(Path::new(".").join(up).join(absolute), self.top.join(path)) {
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
                made => {
                    made.with_context(|| format!("cannot unpack the link {}", path.display()))?
                }
            }
        }
        Ok(())
    }
}
