//! The staging tree as a list of entries. Contents stay on disk.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use debwright_model::Architecture;
use debwright_model::config::package::Package;

use crate::elf::{Elf, Kind, Symbols};

/// Entries by their path without the leading slash. A directory is listed only if it is empty.
#[derive(Default)]
pub struct Tree(pub BTreeMap<Arc<Path>, Entry>);

#[derive(Clone)]
pub enum Entry {
    Directory,
    Link(PathBuf),
    File(File),
}

#[derive(Clone)]
pub struct File {
    pub content: Content,
    pub size: u64,
    pub mode: u32,
    /// Whether other entries may be hard links to it.
    pub linked: bool,
    /// Without its symbols. For a static library, of its first member.
    pub elf: Option<Arc<Elf>>,
}

#[derive(Clone)]
pub enum Content {
    Disk(DiskFile),
    Made(Box<[u8]>),
}

/// A file on the disk; the same for all its hard links. Its two halves are shared with the other
/// files and with the tree, since paths are most of the memory that a large tree takes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DiskFile {
    pub directory: Arc<PathBuf>,
    pub below: Arc<Path>,
}

impl DiskFile {
    pub fn path(&self) -> PathBuf {
        self.directory.join(&self.below)
    }
}

impl Entry {
    pub fn made(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self::File(File::plain(bytes.len() as u64, Content::Made(bytes.into())))
    }

    pub fn elf(&self) -> Option<&Arc<Elf>> {
        match self {
            Self::File(file) => file.elf.as_ref(),
            _ => None,
        }
    }

    /// The text of a small file.
    pub fn text(&self) -> Result<String> {
        let bytes = match self {
            Self::File(file) => file.read(1 << 20)?,
            _ => Vec::new(),
        };
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl File {
    fn plain(size: u64, content: Content) -> Self {
        Self { content, size, mode: 0o644, linked: false, elf: None }
    }

    /// One that we have written.
    pub fn on_disk(path: &Path) -> Result<Self> {
        let source = DiskFile { directory: Arc::default(), below: path.into() };
        Ok(Self::plain(path.metadata()?.len(), Content::Disk(source)))
    }

    pub fn read(&self, limit: u64) -> Result<Vec<u8>> {
        match &self.content {
            Content::Disk(source) => debwright_base::fs::read_limited(&source.path(), limit),
            Content::Made(bytes) => Ok(bytes.to_vec()),
        }
    }
}

pub fn directory_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// Empty for a name that is not UTF-8, which no rule of ours is about.
pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn is_under_any(path: &Path, names: &[&str]) -> bool {
    directory_of(path).iter().any(|directory| names.iter().any(|name| directory == *name))
}

/// The path as a tree lists it: `..` worked out, and no leading slash.
pub fn normalise(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir => drop(plain.pop()),
            _ => {}
        }
    }
    plain
}

/// Follows every link in `path` as if the tree that `target_of` describes were the root.
pub fn resolve(path: &Path, target_of: impl Fn(&Path) -> Option<PathBuf>) -> Option<PathBuf> {
    let (mut done, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    loop {
        let mut components = rest.components();
        let Some(first) = components.next() else {
            return Some(done);
        };
        let mut next = components.as_path().to_owned();
        match first {
            Component::RootDir => done.clear(),
            Component::ParentDir => drop(done.pop()),
            Component::Normal(name) => match target_of(&done.join(name)) {
                Some(_) if links == 40 => return None,
                Some(target) => (next, links) = (target.join(next), links + 1),
                None => done.push(name),
            },
            _ => {}
        }
        rest = next;
    }
}

impl Tree {
    pub fn get(&self, path: &Path) -> Option<&Entry> {
        self.0.get(path)
    }

    pub fn has(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// Returns the entry that it replaces.
    pub fn insert(&mut self, path: impl AsRef<Path>, entry: Entry) -> Option<Entry> {
        self.0.insert(path.as_ref().into(), entry)
    }

    pub fn elves(&self) -> impl Iterator<Item = (&Path, &Arc<Elf>)> {
        self.0.iter().filter_map(|(path, entry)| Some((&**path, entry.elf()?)))
    }

    /// Where a staged file is on the disk.
    pub fn staged(&self, path: &Path) -> Result<PathBuf> {
        match self.get(path) {
            Some(Entry::File(File { content: Content::Disk(source), .. })) => Ok(source.path()),
            _ => bail!("{} is not staged", path.display()),
        }
    }

    /// Reads an ELF file again, for its symbols.
    pub fn symbols(&self, path: &Path, wanted: Symbols) -> Result<Elf> {
        Elf::read_with(&self.staged(path)?, wanted)
            .with_context(|| format!("{} is damaged; rebuild or `exclude` it", path.display()))?
            .with_context(|| format!("{} changed while it was packaged", path.display()))
    }

    /// Where a path leads once installed.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        resolve(path, |path| match self.0.get(path) {
            Some(Entry::Link(target)) => Some(target.clone()),
            _ => None,
        })
    }

    /// Whether the path is an entry, or a directory with entries.
    pub fn holds(&self, path: &Path) -> bool {
        self.first_from(path).is_some()
    }

    /// The entry at this path, or else the first in that directory.
    pub fn first_from(&self, path: &Path) -> Option<&Path> {
        let mut from_there = self.0.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        from_there.next().map(|(next, _)| &**next).filter(|next| next.starts_with(path))
    }

    /// Warnings about directories that suggest a tree staged for the wrong prefix.
    pub fn stray_directories(&self, config: &Package) -> Vec<String> {
        let prefix = normalise(&config.prefix);
        let strays = ["include", "share", "usr/etc", "usr/local"].map(Path::new).into_iter();
        strays
            .filter(|stray| config.split && !prefix.starts_with(stray) && self.holds(stray))
            .map(|stray| {
                format!(
                    "the tree has /{}, where packages put no files; stage it as it will lie under /, with the prefix /{}",
                    stray.display(), prefix.display()
                )
            })
            .collect()
    }

    /// Finds the one architecture of the tree's code. Files for other processors become plain data.
    /// `usual` is for a tree without code.
    pub fn settle_architecture(
        &mut self,
        usual: &'static Architecture,
    ) -> Result<&'static Architecture> {
        let linked = |elf: &Elf| elf.kind == Kind::Shared || !elf.needed.is_empty();
        let any_linked = self.elves().any(|(_, elf)| linked(elf));
        let deciding = self.elves().filter(|(_, elf)| linked(elf) || !any_linked);
        let mut found: Option<(&Path, &Architecture)> = None;
        for (path, other) in deciding.filter_map(|(path, elf)| Some((path, elf.architecture?))) {
            let (first, architecture) = *found.get_or_insert((path, other));
            ensure!(
                architecture == other,
                "{} is for {}, but {} is for {}; stage one architecture, or `exclude` the other",
                first.display(),
                architecture.name,
                path.display(),
                other.name
            );
        }
        let architecture = found.map_or(usual, |(_, architecture)| architecture);
        for entry in self.0.values_mut() {
            if let Entry::File(file) = entry {
                file.elf.take_if(|elf| elf.architecture != Some(architecture));
            }
        }
        Ok(architecture)
    }
}
