//! The staging tree as a list of entries. Contents stay on disk, and no link is followed.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Metadata};
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use super::Request;
use super::arch::Architecture;
use super::elf::{Elf, Kind};
use crate::config::package::Package;

/// Entries by their path without the leading slash. A folder is listed only if it is empty.
#[derive(Default)]
pub struct Tree(pub BTreeMap<Rc<Path>, Entry>);

#[derive(Clone)]
pub enum Entry {
    Folder,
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
    /// For a static library, of its first member.
    pub elf: Option<Rc<Elf>>,
}

#[derive(Clone)]
pub enum Content {
    Disk(Source),
    Made(Box<[u8]>),
}

/// A file on the disk; the same for all its hard links. Its two halves are shared with the other
/// files and with the tree, since paths are most of the memory that a large tree takes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Source {
    folder: Rc<PathBuf>,
    below: Rc<Path>,
}

impl Source {
    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.below)
    }
}

impl Entry {
    pub fn made(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self::File(File::plain(bytes.len() as u64, Content::Made(bytes.into())))
    }

    pub fn elf(&self) -> Option<&Rc<Elf>> {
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
        let source = Source { folder: Rc::default(), below: path.into() };
        Ok(Self::plain(path.metadata()?.len(), Content::Disk(source)))
    }

    pub fn read(&self, limit: u64) -> Result<Vec<u8>> {
        match &self.content {
            Content::Disk(source) => crate::fs::read_limited(&source.path(), limit),
            Content::Made(bytes) => Ok(bytes.to_vec()),
        }
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// Empty for a name that is not UTF-8, which no rule of ours is about.
pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn lies_in(path: &Path, names: &[&str]) -> bool {
    folder_of(path).iter().any(|folder| names.iter().any(|name| folder == *name))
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

    pub fn elves(&self) -> impl Iterator<Item = (&Path, &Rc<Elf>)> {
        self.0.iter().filter_map(|(path, entry)| Some((&**path, entry.elf()?)))
    }

    /// Where a path leads once installed.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        resolve(path, |path| match self.0.get(path) {
            Some(Entry::Link(target)) => Some(target.clone()),
            _ => None,
        })
    }

    /// Whether the path is an entry, or a folder with entries.
    pub fn holds(&self, path: &Path) -> bool {
        let mut from_there = self.0.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        from_there.next().is_some_and(|(next, _)| next.starts_with(path))
    }

    /// Warnings about folders that suggest a tree staged for the wrong prefix.
    pub fn stray_folders(&self, config: &Package) -> Vec<String> {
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
    pub fn settle_architecture(&mut self) -> Result<&'static Architecture> {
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
        let architecture = found.map_or(Architecture::host(), |(_, architecture)| architecture);
        for entry in self.0.values_mut() {
            if let Entry::File(file) = entry {
                file.elf.take_if(|elf| elf.architecture != Some(architecture));
            }
        }
        Ok(architecture)
    }
}

pub fn scan(request: &Request, warnings: &mut Vec<String>) -> Result<Tree> {
    let (config, staging) = (request.config, request.staging);
    let context = || format!("cannot read the staging tree {}", staging.display());
    let root = Rc::new(staging.canonicalize().with_context(context)?);
    let mut entries = Vec::new();
    let mut hard_links: HashMap<(u64, u64), Source> = HashMap::new();
    let mut modes_used = vec![false; config.modes.0.len()];
    let mut waiting = list(&root, Path::new("")).with_context(context)?;
    while let Some((path, metadata)) = waiting.pop() {
        request.stop.check()?;
        if config.exclude.matches(&path) {
            continue;
        }
        check_name(&path)?;
        let (mut source, kind) =
            (Source { folder: root.clone(), below: path.clone() }, metadata.file_type());
        let entry = if kind.is_dir() {
            let inside = list(&source.path(), &path).with_context(context)?;
            if !inside.is_empty() {
                waiting.extend(inside);
                continue;
            }
            Entry::Folder
        } else if kind.is_symlink() {
            let target = fs::read_link(source.path()).with_context(context)?;
            // `ln -s $DESTDIR/usr/...` is a common slip, and means the installed file.
            let inside = [&*root, &std::path::absolute(staging)?]
                .iter()
                .find_map(|root| Some(Path::new("/").join(target.strip_prefix(root).ok()?)));
            Entry::Link(inside.unwrap_or(target))
        } else if kind.is_file() {
            if metadata.nlink() > 1 {
                let inode = (metadata.dev(), metadata.ino());
                source = hard_links.entry(inode).or_insert(source).clone();
            }
            let mut file = describe(&path, source, &metadata)?;
            let rules = config.modes.0.iter().zip(&mut modes_used);
            let mut set = None;
            for ((_, mode), used) in rules.filter(|((globs, _), _)| globs.matches(&path)) {
                (set, *used) = (set.or(Some(*mode)), true);
            }
            if set.is_none() && metadata.mode() & 0o6000 != 0 {
                warnings.push(format!(
                    "{} loses its setuid or setgid bit; to keep it, give its mode in `modes`",
                    path.display()
                ));
            }
            file.mode = set.unwrap_or(file.mode);
            Entry::File(file)
        } else {
            let what = match () {
                () if kind.is_fifo() => "named pipe",
                () if kind.is_socket() => "socket",
                () => "device node",
            };
            bail!("{} is a {what}, which a package must not hold; `exclude` it", path.display());
        };
        entries.push((path, entry));
    }
    for ((globs, _), _) in config.modes.0.iter().zip(modes_used).filter(|(_, used)| !used) {
        warnings.push(format!("the `modes` pattern {:?} matches no file", globs.patterns.concat()));
    }
    ensure!(
        !entries.is_empty(),
        "the staging tree {} is empty; the build must install into $DESTDIR",
        staging.display()
    );
    warnings.sort();
    Ok(Tree(entries.into_iter().collect()))
}

/// A folder's entries by their paths in the tree, the last name first: so they are taken in the
/// order that the tree keeps. Asking the open folder spares the kernel a walk down each path.
fn list(folder: &Path, path: &Path) -> Result<Vec<(Rc<Path>, Metadata)>> {
    let read = || -> std::io::Result<Vec<_>> {
        let describe = |found: fs::DirEntry| {
            Ok((Rc::<Path>::from(path.join(found.file_name())), found.metadata()?))
        };
        fs::read_dir(folder)?.map(|found| describe(found?)).collect()
    };
    let mut entries = read().with_context(|| folder.display().to_string())?;
    entries.sort_unstable_by(|(a, _), (b, _)| b.as_os_str().cmp(a.as_os_str()));
    Ok(entries)
}

fn check_name(path: &Path) -> Result<()> {
    let bytes = path.as_os_str().as_bytes();
    ensure!(
        !bytes.contains(&b'\n'),
        "the file name {path:?} holds a newline, which dpkg cannot record; rename or `exclude` it"
    );
    ensure!(
        !(bytes.starts_with(b"etc/") && bytes.last().is_some_and(u8::is_ascii_whitespace)),
        "the file name {path:?} ends in white space, which dpkg cannot record for a file in /etc; rename or `exclude` it"
    );
    ensure!(
        bytes != b"DEBIAN",
        "the staging tree has a DEBIAN folder, but control files come from the `package` table; `exclude` it, and name its scripts in `scripts`"
    );
    Ok(())
}

fn describe(path: &Path, source: Source, metadata: &Metadata) -> Result<File> {
    let name = name_of(path);
    let in_bin = matches!(name_of(folder_of(path)), "bin" | "sbin");
    let executable = in_bin || metadata.mode() & 0o111 != 0;
    let named_like_library = name.ends_with(".so") || name.contains(".so.");
    let is_archive = name.ends_with(".a");
    // Opening every file here would double the cost of a tree of headers.
    let may_be_code = executable || named_like_library || is_archive || name.ends_with(".node");
    let elf = if !may_be_code || lies_in(path, &["firmware"]) || path.starts_with("usr/lib/debug") {
        None
    } else if is_archive {
        Elf::read_archive(&source.path())
            .with_context(|| format!("cannot read {}", path.display()))?
    } else {
        Elf::read_without_exports(&source.path())
            .with_context(|| format!("{} is damaged; rebuild or `exclude` it", path.display()))?
    };
    let never_run = || {
        let is_library = elf.as_ref().is_some_and(|elf| elf.kind == Kind::Shared);
        let is_text = [".h", ".hpp", ".pc", ".cmake", ".la"].iter().any(|end| name.ends_with(end));
        !in_bin && ((is_library && named_like_library) || is_archive || is_text)
    };
    Ok(File {
        content: Content::Disk(source),
        size: metadata.len(),
        mode: if executable && !never_run() { 0o755 } else { 0o644 },
        linked: metadata.nlink() > 1,
        elf: elf.filter(|elf| elf.architecture.is_some()).map(Rc::new),
    })
}
