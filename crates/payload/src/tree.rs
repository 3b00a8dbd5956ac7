//! The in-memory model of a staging tree. File contents stay on disk.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::{Diagnostic, ResultExt};
use debwright_base::fs::read_limited;
use debwright_model::Architecture;
use debwright_model::config::package::Package;

use crate::elf::{Elf, Kind, Symbols};

/// The number of links that Linux follows in one path.
const MAX_LINKS: usize = 40;

/// The entries of a staging tree, keyed by tree path: the installed path without its leading slash.
/// A directory is listed only if it is empty.
#[derive(Default)]
pub struct Tree(pub BTreeMap<Arc<Path>, Entry>);

#[derive(Clone)]
pub enum Entry {
    /// An empty directory.
    Directory,
    /// A symbolic link, with its target as written.
    Link(PathBuf),
    File(File),
}

/// A regular file.
#[derive(Clone)]
pub struct File {
    pub content: Content,
    pub size: u64,
    pub mode: u32,
    /// Whether other entries may be hard links to this file.
    pub linked: bool,
    /// The ELF metadata, without symbols. For a static library, it describes the first member.
    pub elf: Option<Arc<Elf>>,
}

/// Where a file's bytes are.
#[derive(Clone)]
pub enum Content {
    Disk(DiskFile),
    /// Content that debwright has generated or edited in memory.
    Generated(Box<[u8]>),
}

/// The location of a file on disk, which is the same for all its hard links. Both parts are shared
/// with other files and with the tree, because paths take most of the memory of a large tree.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DiskFile {
    pub directory: Arc<PathBuf>,
    /// The file's path relative to `directory`.
    pub relative_path: Arc<Path>,
}

impl DiskFile {
    pub fn path(&self) -> PathBuf {
        self.directory.join(&self.relative_path)
    }
}

impl Entry {
    /// Returns a regular file with this content and mode 0644.
    pub fn generated(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self::File(File::plain(bytes.len() as u64, Content::Generated(bytes.into())))
    }

    pub fn elf(&self) -> Option<&Arc<Elf>> {
        match self {
            Self::File(file) => file.elf.as_ref(),
            _ => None,
        }
    }

    /// Returns the text of a file of at most 1 MiB. Links and directories give an empty string.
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

    /// Returns the entry for a file that debwright itself has written to disk.
    pub fn on_disk(path: &Path) -> Result<Self> {
        let source = DiskFile { directory: Arc::default(), relative_path: path.into() };
        Ok(Self::plain(path.metadata()?.len(), Content::Disk(source)))
    }

    /// Returns the content. Fails if a file on disk is larger than `limit` bytes.
    pub fn read(&self, limit: u64) -> Result<Vec<u8>> {
        match &self.content {
            Content::Disk(source) => read_limited(&source.path(), limit),
            Content::Generated(bytes) => Ok(bytes.to_vec()),
        }
    }
}

/// Returns the parent of a tree path. The parent of a top-level entry is the empty path.
pub fn directory_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// Returns the file name. A name that is not UTF-8 gives an empty string, because no packaging rule
/// applies to such names.
pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Returns whether any parent directory of `path` has one of these names.
pub fn is_under_any(path: &Path, names: &[&str]) -> bool {
    directory_of(path).iter().any(|directory| names.iter().any(|name| directory == *name))
}

/// Converts a path to a tree path, by resolving `..` and removing the leading slash.
pub fn normalise(path: &Path) -> PathBuf {
    let mut normalised = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => normalised.push(name),
            Component::ParentDir => {
                normalised.pop();
            }
            _ => {}
        }
    }
    normalised
}

/// Follows every link in `path`, as if the tree were the root directory. `target_of` returns the
/// target of a path that is a link. Returns `None` if there are too many links, as in a loop.
pub fn resolve(path: &Path, target_of: impl Fn(&Path) -> Option<PathBuf>) -> Option<PathBuf> {
    let mut resolved = PathBuf::new();
    let mut rest = path.to_owned();
    let mut links_followed = 0;
    loop {
        let mut components = rest.components();
        let Some(first) = components.next() else {
            return Some(resolved);
        };
        let mut next = components.as_path().to_owned();
        match first {
            Component::RootDir => resolved.clear(),
            Component::ParentDir => {
                resolved.pop();
            }
            Component::Normal(name) => match target_of(&resolved.join(name)) {
                Some(_) if links_followed == MAX_LINKS => return None,
                Some(target) => {
                    next = target.join(next);
                    links_followed += 1;
                }
                None => resolved.push(name),
            },
            _ => {}
        }
        rest = next;
    }
}

/// Reads the ELF file at `source` on disk. `path` is the file's tree path, for the error message.
pub(crate) fn read_staged_elf(
    source: &Path,
    path: &Path,
    selection: Symbols,
) -> Result<Option<Elf>> {
    Elf::read_with(source, selection)
        .with_context(|| format!("{} is damaged", path.display()))
        .hint("rebuild the file, or add it to package.exclude")
}

impl Tree {
    pub fn get(&self, path: &Path) -> Option<&Entry> {
        self.0.get(path)
    }

    /// Returns whether there is an entry at exactly this path.
    pub fn has(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// Inserts an entry, and returns the entry that was replaced.
    pub fn insert(&mut self, path: impl AsRef<Path>, entry: Entry) -> Option<Entry> {
        self.0.insert(path.as_ref().into(), entry)
    }

    /// Returns the path and metadata of each ELF file.
    pub fn elf_files(&self) -> impl Iterator<Item = (&Path, &Arc<Elf>)> {
        self.0.iter().filter_map(|(path, entry)| Some((&**path, entry.elf()?)))
    }

    /// Returns the location of a staged file on disk.
    pub fn staged(&self, path: &Path) -> Result<PathBuf> {
        match self.get(path) {
            Some(Entry::File(File { content: Content::Disk(source), .. })) => Ok(source.path()),
            _ => bail!("{} is not staged", path.display()),
        }
    }

    /// Reads an ELF file again, this time with its symbols.
    pub fn symbols(&self, path: &Path, selection: Symbols) -> Result<Elf> {
        read_staged_elf(&self.staged(path)?, path, selection)?
            .with_context(|| format!("{} changed while it was being packaged", path.display()))
    }

    /// Returns the tree path that `path` resolves to after installation.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        resolve(path, |path| match self.0.get(path) {
            Some(Entry::Link(target)) => Some(target.clone()),
            _ => None,
        })
    }

    /// Returns whether the path is an entry, or a directory that contains entries.
    pub fn contains(&self, path: &Path) -> bool {
        self.first_from(path).is_some()
    }

    /// Returns `path` if it is an entry, and otherwise the first entry under `path`.
    pub fn first_from(&self, path: &Path) -> Option<&Path> {
        let mut following = self.0.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        following.next().map(|(next, _)| &**next).filter(|next| next.starts_with(path))
    }

    /// Returns warnings about directories which suggest that the tree was staged with the wrong
    /// prefix.
    pub fn stray_directories(&self, config: &Package) -> Vec<String> {
        if !config.split {
            return Vec::new();
        }
        let prefix = normalise(&config.prefix);
        ["include", "share", "usr/etc", "usr/local"]
            .into_iter()
            .map(Path::new)
            .filter(|stray| !prefix.starts_with(stray) && self.contains(stray))
            .map(|stray| {
                format!(
                    "the staging tree contains /{}, where packages do not install files; stage \
                     the files as they will be installed under /, with the prefix /{}",
                    stray.display(),
                    prefix.display()
                )
            })
            .collect()
    }

    /// Determines the single architecture of the tree's code, or returns `default` if there is no
    /// code.
    ///
    /// Shared libraries and dynamically linked programs decide, if there are any. Other ELF files
    /// for different processors are then treated as plain data.
    pub fn determine_architecture(
        &mut self,
        default: &'static Architecture,
    ) -> Result<&'static Architecture> {
        let is_dynamic = |elf: &Elf| elf.kind == Kind::Shared || !elf.needed.is_empty();
        let has_dynamic = self.elf_files().any(|(_, elf)| is_dynamic(elf));
        let deciding = self.elf_files().filter(|(_, elf)| is_dynamic(elf) || !has_dynamic);

        let mut found: Option<(&Path, &Architecture)> = None;
        for (path, other) in deciding.filter_map(|(path, elf)| Some((path, elf.architecture?))) {
            let (first, architecture) = *found.get_or_insert((path, other));
            ensure!(
                architecture == other,
                Diagnostic::new(format!(
                    "{} is for {}, but {} is for {}",
                    first.display(),
                    architecture.name,
                    path.display(),
                    other.name
                ))
                .hint("stage only one architecture, or add the other files to package.exclude")
            );
        }

        let architecture = found.map_or(default, |(_, architecture)| architecture);
        for entry in self.0.values_mut() {
            if let Entry::File(file) = entry
                && file.elf.as_ref().is_some_and(|elf| elf.architecture != Some(architecture))
            {
                file.elf = None;
            }
        }
        Ok(architecture)
    }
}
