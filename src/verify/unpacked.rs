//! A release's packages, unpacked into one tree, and the code in them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::base::stop::Stop;
use crate::deb::elf::{Elf, Kind};
use crate::deb::normalise;
use crate::debfile::{Deb, Entry};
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
        let mut tree = Tree { top: scratch.join(name), ..Tree::default() };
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
        for (path, package) in tree.files.iter().filter(|(path, _)| !path.starts_with(DEBUG)) {
            // Firmware, GPU code and test data may look like ELF and be none that a loader takes.
            let Ok(Some(elf)) = Elf::read(&tree.top.join(path)) else { continue };
            let is_dynamic = elf.kind == Kind::Shared || !elf.needed.is_empty();
            if is_dynamic
                && elf.architecture.is_some_and(|it| Some(it.name) == release.architecture())
            {
                release.objects.push(Object {
                    path: path.clone(),
                    package: *package,
                    elf,
                    is_public: false,
                });
            }
        }
        release.linker_folders = tree.linker_folders(&release.objects);
        release.mark_public(&tree);
        tree.make_links()?;
        Ok(release)
    }

    fn mark_public(&mut self, tree: &Tree) {
        let declared = |soname: &str| {
            let lists =
                self.packages.iter().filter_map(|package| package.deb.control_file("shlibs"));
            lists.flat_map(str::from_utf8).flat_map(str::lines).any(|line| {
                let mut words = line.split_whitespace();
                let (name, version) =
                    (words.next().unwrap_or_default(), words.next().unwrap_or_default());
                soname == format!("{name}.so.{version}") || soname == format!("{name}-{version}.so")
            })
        };
        let is_searched = |object: &Object, soname: &str| {
            self.linker_folders.iter().any(|folder| {
                object.path.parent() == Some(folder)
                    || tree.links.contains_key(&folder.join(soname))
            })
        };
        let mark = |is_public: &dyn Fn(&Object, &str) -> bool| -> Vec<bool> {
            let judge = |it: &Object| {
                !it.is_program()
                    && it.elf.soname.as_deref().is_some_and(|soname| is_public(it, soname))
            };
            self.objects.iter().map(judge).collect()
        };
        let mut marks = mark(&|object, soname| is_searched(object, soname) || declared(soname));
        if !marks.contains(&true) {
            // A versioned library that nothing here uses is for others, wherever it has ended up.
            // Only a folder under /usr/lib, with no headers to go with it, speaks for a plugin.
            let has_headers = !self.folders_named("include").is_empty();
            marks = mark(&|object, soname| {
                soname.contains(".so.")
                    && (has_headers || !object.path.starts_with("usr/lib"))
                    && !self
                        .objects
                        .iter()
                        .any(|other| other.elf.needed.iter().any(|it| it == soname))
            });
        }
        self.objects.iter_mut().zip(marks).for_each(|(object, mark)| object.is_public = mark);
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
struct Tree {
    top: PathBuf,
    /// Regular files, each with its package's number.
    files: BTreeMap<PathBuf, usize>,
    links: BTreeMap<PathBuf, PathBuf>,
}

impl Tree {
    /// Returns the entry's path unless it is a folder.
    fn add(&mut self, entry: &mut Entry, package: usize) -> Result<Option<PathBuf>> {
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

    /// Those that the packages' own `ld.so.conf.d` files name, then those of every Debian system.
    fn linker_folders(&self, objects: &[Object]) -> Vec<PathBuf> {
        let is_setting = |path: &&PathBuf| {
            path.parent() == Some(Path::new("etc/ld.so.conf.d"))
                && path.extension().is_some_and(|it| it == "conf")
        };
        let mut folders = Vec::new();
        for path in self.files.keys().filter(is_setting) {
            let text =
                crate::base::fs::read_limited(&self.top.join(path), 1 << 20).unwrap_or_default();
            for line in String::from_utf8_lossy(&text).lines() {
                let folder = line.split('#').next().unwrap_or_default().trim();
                folders.extend(folder.starts_with('/').then(|| normalise(Path::new(folder))));
            }
        }
        if let Some(architecture) = objects.iter().find_map(|object| object.elf.architecture) {
            for folder in ["usr/local/lib", "lib", "usr/lib"].map(Path::new) {
                folders.extend([folder.join(architecture.triplet), folder.into()]);
            }
        }
        folders
    }
}
