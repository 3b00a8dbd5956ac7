//! A channel's directory, `dists/<channel>`: reading it, and replacing its contents in one step.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use debwright_base::{fault, fs, parallel};
use debwright_deb::format::{Deb, Encoder};
use debwright_model::config::package::Compression;
use debwright_model::{Architecture, Channel};
use jiff::Timestamp;
use tempfile::NamedTempFile;

use crate::catalog::{Catalog, Superseded};
use crate::head::{self, Contents, Head, Index};
use crate::pool::{self, Package};
use crate::settings::Settings;
use crate::signers::Keys;
use crate::stanza;

pub const DISTS: &str = "dists";
pub const CATALOG: &str = "catalog.json";
/// Higher levels take several times as long to save a tenth.
const GZIP_LEVEL: u32 = 2;

pub struct Suite {
    root: PathBuf,
    pub channel: Channel,
    /// As it was read; `None` for a channel that is not published yet.
    pub head: Option<Head>,
    pub catalog: Catalog,
    /// Whether it has to be written.
    pub changed: bool,
}

/// What all channels of a repository share.
pub struct Common<'a> {
    pub settings: &'a Settings,
    pub keys: &'a Keys,
    pub architectures: BTreeSet<String>,
    pub now: Timestamp,
}

impl Common<'_> {
    /// apt prints a notice if a head leaves out one of the client's architectures, so a head names
    /// them all.
    fn declared_architectures(&self) -> BTreeSet<String> {
        let known = Architecture::all().map(|architecture| architecture.name.to_owned());
        known.chain(self.architectures.iter().cloned()).collect()
    }

    /// Mirroring tools require an index for each declared architecture, so those without packages
    /// get an empty one.
    fn empty_indexes(&self) -> Vec<Index> {
        let declared = self.declared_architectures();
        let empty_index = |name| Index {
            path: format!("main/binary-{name}/Packages"),
            sha256: head::sha256(b""),
            size: 0,
        };
        declared.difference(&self.architectures).map(empty_index).collect()
    }
}

fn directory(root: &Path, channel: &Channel) -> PathBuf {
    root.join(DISTS).join(channel.as_str())
}

/// The channels that have a head, in order. A link to a channel is only another name for it.
pub fn published(root: &Path) -> Result<Vec<Channel>> {
    let list = || {
        let mut channels = Vec::new();
        for entry in std::fs::read_dir(root.join(DISTS))? {
            let entry = entry?;
            if entry.file_type()?.is_dir() && entry.path().join(head::NAME).try_exists()? {
                channels.extend(
                    entry.file_name().to_str().and_then(|name| name.parse::<Channel>().ok()),
                );
            }
        }
        channels.sort();
        std::io::Result::Ok(channels)
    };
    match list() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed.with_context(|| format!("cannot read the repository {}", root.display())),
    }
}

/// Whether any channel is published.
pub fn exists(root: &Path) -> Result<bool> {
    Ok(!published(root)?.is_empty())
}

pub fn read_all(root: &Path) -> Result<Vec<Suite>> {
    published(root)?.iter().map(|channel| Suite::read(root, channel)).collect()
}

/// The hash of every pool file on record in any of the channels.
pub fn hashes(suites: &[Suite]) -> HashMap<String, String> {
    let hashes = suites.iter().flat_map(|suite| suite.catalog.hashes());
    hashes.map(|(file, sha256)| (file.to_owned(), sha256.to_owned())).collect()
}

pub fn read_heads(root: &Path) -> Result<Vec<(Channel, Head)>> {
    let read = |channel| read_head(root, &channel).map(|head| (channel, head));
    published(root)?.into_iter().map(read).collect()
}

pub fn read_head(root: &Path, channel: &Channel) -> Result<Head> {
    let path = directory(root, channel).join(head::NAME);
    Head::parse(&fs::read_limited(&path, head::MAX_SIZE)?, channel).with_context(|| {
        format!("{} is damaged or not ours; restore it from a backup or a mirror", path.display())
    })
}

/// An index's bytes, from whichever of its two names has them.
fn read_index(directory: &Path, index: &Index) -> Option<Vec<u8>> {
    [index.by_hash(), index.path.clone()].iter().find_map(|name| {
        let bytes = fs::read_limited(&directory.join(name), index.size).ok()?;
        (head::sha256(&bytes) == index.sha256).then_some(bytes)
    })
}

impl Suite {
    pub fn new(root: &Path, channel: &Channel) -> Self {
        let (root, channel) = (root.to_owned(), channel.clone());
        Self { root, channel, head: None, catalog: Catalog::default(), changed: true }
    }

    /// Needs no lock: the head names the catalog by a hash that outlives the next publishes.
    pub fn read(root: &Path, channel: &Channel) -> Result<Self> {
        let (head, directory) = (read_head(root, channel)?, directory(root, channel));
        let index = head.contents.indexes.iter().find(|index| index.path == CATALOG);
        let index = index.with_context(|| {
            format!(
                "debwright did not write {}; give [apt] dir a directory of its own",
                directory.display()
            )
        })?;
        let path = directory.join(CATALOG);
        let bytes = read_index(&directory, index).with_context(|| {
            format!(
                "{} is missing or damaged; restore it from a backup or a mirror",
                path.display()
            )
        })?;
        let catalog =
            Catalog::parse(&bytes).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { head: Some(head), catalog, changed: false, ..Self::new(root, channel) })
    }

    fn directory(&self) -> PathBuf {
        directory(&self.root, &self.channel)
    }

    fn indexes(&self) -> &[Index] {
        self.head.as_ref().map_or(&[], |head| &head.contents.indexes)
    }

    /// Whether its head says what it would say if it were written now.
    pub fn agrees_with(&self, common: &Common) -> bool {
        self.head.as_ref().is_some_and(|Head { message, contents }| {
            contents.architectures == common.declared_architectures()
                && common
                    .architectures
                    .iter()
                    .all(|name| contents.indexed_architectures().any(|it| it == name))
                && common.empty_indexes().iter().all(|index| contents.indexes.contains(index))
                && contents.origin == common.settings.name.as_str()
                && message.issuers() == common.keys.fingerprints()
        })
    }

    /// Whether a killed publish left newer files under the plain names, or someone damaged them.
    pub fn needs_repair(&self) -> bool {
        let intact = |name: &str, index: &Index| {
            fs::sha256(&self.directory().join(name)).is_ok_and(|found| found == index.sha256)
        };
        !self
            .indexes()
            .iter()
            .all(|index| intact(&index.path, index) && intact(&index.by_hash(), index))
    }

    /// Publishes the catalog. Clients see nothing of it until the last rename. `entries` has the
    /// index entries of new packages, by pool file.
    pub fn write(&mut self, common: &Common, entries: &HashMap<String, String>) -> Result<()> {
        let directory = self.directory();
        if self.head.is_some() {
            // Else each try that fails on a full disk would leave one more catalog there.
            self.remove_old_indexes(self.indexes())?;
            let sha256 = self.indexes().iter().map(|index| index.sha256.clone()).collect();
            self.catalog.superseded.push(Superseded { sha256, at: common.now });
        }
        self.catalog.forget_old(common.settings.grace, common.now);

        let modified = next_modification_time(&directory.join(head::NAME));
        let indexes = self.store_indexes(common, entries, modified)?;
        fault::point("apt-indexes-stored");

        let current = self.catalog.projects.iter().filter_map(|(project, releases)| {
            Some((project.to_string(), releases.last()?.version.to_string()))
        });
        let contents = Contents {
            origin: common.settings.name.to_string(),
            suite: self.channel.to_string(),
            // apt ignores a head that is older than the one it has.
            date: self.head.iter().map(|head| head.contents.date).fold(common.now, Ord::max),
            architectures: common.declared_architectures(),
            current: current.collect(),
            indexes,
        };
        let signed = common.keys.sign(&contents.render()?)?;
        let path = directory.join(head::NAME);
        let temp = stage(&path, signed.as_bytes(), modified)?;
        fault::point("apt-signed");

        name_plainly(&directory, &contents.indexes)?;
        fault::point("apt-indexes-named");
        fs::persist(temp, &path, 0o644)?;
        fault::point("apt-committed");
        self.remove_old_indexes(&contents.indexes)
    }

    /// Writes every index under its hash, side by side, so that they share the wait for the disk.
    fn store_indexes(
        &self,
        common: &Common,
        entries: &HashMap<String, String>,
        modified: SystemTime,
    ) -> Result<Vec<Index>> {
        let directory = self.directory();
        let lists = self.render_packages(common, entries)?;
        for path in lists.iter().map(|(path, _)| path.as_str()).chain([CATALOG]) {
            fs::create_dir(&directory.join(path).with_file_name("by-hash/SHA256"), 0o755)?;
        }
        let store = &|path: String, bytes: &[u8]| {
            let index = Index { path, sha256: head::sha256(bytes), size: bytes.len() as u64 };
            let to = directory.join(index.by_hash());
            fs::persist(stage(&to, bytes, modified)?, &to, 0o644)?;
            anyhow::Ok(index)
        };
        let empty = common.empty_indexes();
        let is_stored = |index: &Index| {
            directory.join(index.by_hash()).metadata().is_ok_and(|file| file.len() == 0)
        };
        let missing: Vec<_> = empty.iter().filter(|index| !is_stored(index)).collect();
        parallel::map(&missing, missing.len(), |index| {
            fs::create_dir(&directory.join(&index.path).with_file_name("by-hash/SHA256"), 0o755)?;
            store(index.path.clone(), b"")
        })?;
        std::thread::scope(|scope| {
            let mut jobs = Vec::new();
            for (path, text) in &lists {
                jobs.push(scope.spawn(move || store(path.clone(), text.as_bytes())));
                jobs.push(scope.spawn(move || store(format!("{path}.gz"), &gzip(text)?)));
            }
            let catalog = store(CATALOG.to_owned(), &serde_json::to_vec(&self.catalog)?);
            let stored = jobs
                .into_iter()
                .map(|job| job.join().map_err(|_| anyhow!("an index writer failed"))?);
            stored.chain(empty.into_iter().map(Ok)).chain([catalog]).collect()
        })
    }

    /// Each architecture's `Packages`, with its path.
    fn render_packages(
        &self,
        Common { architectures, settings, .. }: &Common,
        new: &HashMap<String, String>,
    ) -> Result<Vec<(String, String)>> {
        let is_distribution = settings.distribution.is_some();
        let old: Vec<String> = (self.indexes().iter())
            .filter(|index| index.is_packages())
            .filter_map(|index| String::from_utf8(read_index(&self.directory(), index)?).ok())
            .collect();
        let room = old.iter().map(String::len).max().unwrap_or(0)
            + new.values().map(|entry| entry.len() + 2).sum::<usize>();
        let old = stanza::by_file(&old);
        let mut lists: Vec<_> =
            architectures.iter().map(|name| (name, String::with_capacity(room))).collect();
        let mut seen = HashSet::with_capacity(old.len() + new.len());
        let withheld =
            if is_distribution { self.catalog.withheld(architectures) } else { HashSet::new() };
        for package in self.catalog.packages().filter(|package| seen.insert(&package.file)) {
            let reread;
            let known = new.get(&package.file).map(String::as_str);
            let entry = match known.or_else(|| old.get(package.file.as_str()).copied()) {
                Some(entry) => entry,
                None => {
                    reread = self.entry_from_pool(package)?;
                    &reread
                }
            };
            for (architecture, list) in &mut lists {
                if package.architecture == **architecture
                    || (package.architecture == "all"
                        && !withheld.contains(&(&package.file, *architecture)))
                {
                    list.extend([entry, "\n\n"]);
                }
            }
        }
        Ok(lists
            .into_iter()
            .map(|(name, list)| (format!("main/binary-{name}/Packages"), list))
            .collect())
    }

    fn entry_from_pool(&self, package: &Package) -> Result<String> {
        let path = self.root.join(&package.file);
        ensure!(
            pool::matches(&self.root, package)? == Some(true),
            "{} is missing or damaged; restore it from a backup or a mirror",
            path.display()
        );
        Ok(stanza::render(&Deb::open(&path)?.control, package))
    }

    fn remove_old_indexes(&self, current: &[Index]) -> Result<()> {
        let earlier = self.catalog.superseded.iter().flat_map(|old| &old.sha256);
        let wanted: HashSet<&str> =
            current.iter().map(|index| &index.sha256).chain(earlier).map(String::as_str).collect();
        for directory in directories(&self.directory(), current) {
            pool::remove_unfinished(&directory)?;
            pool::remove_where(&directory.join("by-hash/SHA256"), |name| !wanted.contains(name))?;
        }
        Ok(())
    }
}

/// Web servers, apt and rsync all take a file with the same modification second to be unchanged.
fn next_modification_time(path: &Path) -> SystemTime {
    let after = path.metadata().map_or(0, |file| u64::try_from(file.mtime() + 1).unwrap_or(0));
    SystemTime::now().max(SystemTime::UNIX_EPOCH + Duration::from_secs(after))
}

fn stage(path: &Path, bytes: &[u8], modified: SystemTime) -> Result<NamedTempFile> {
    let mut temp = fs::temp_beside(path)?;
    temp.write_all(bytes)
        .and_then(|()| temp.as_file().set_modified(modified))
        .and_then(|()| temp.as_file().set_permissions(PermissionsExt::from_mode(0o644)))
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(temp)
}

fn gzip(text: &str) -> Result<Vec<u8>> {
    let mut encoder = Encoder::new(Compression::Gzip(GZIP_LEVEL), text.len() as u64, Vec::new())?;
    encoder.write(text.as_bytes())?;
    Ok(encoder.finish()?)
}

fn directories(directory: &Path, indexes: &[Index]) -> BTreeSet<PathBuf> {
    indexes
        .iter()
        .filter_map(|index| Some(directory.join(&index.path).parent()?.to_owned()))
        .collect()
}

/// Gives the indexes their plain names too, for tools that do not fetch by hash.
fn name_plainly(directory: &Path, indexes: &[Index]) -> Result<()> {
    let inode = |name: &str| directory.join(name).metadata().map(|file| file.ino()).ok();
    let mut unnamed = indexes.to_vec();
    unnamed.retain(|index| inode(&index.path) != inode(&index.by_hash()));
    for index in &unnamed {
        let (from, to) = (directory.join(index.by_hash()), directory.join(&index.path));
        let temp = to.with_file_name(fs::TEMP_PREFIX);
        // Not every file system has hard links.
        if std::fs::hard_link(&from, &temp).and_then(|()| std::fs::rename(&temp, &to)).is_err() {
            fs::copy_atomic(&from, &to, 0o644)?;
        }
    }
    // The channel's own directory is synced with the head.
    for inner in directories(directory, &unnamed).iter().filter(|inner| *inner != directory) {
        fs::sync_dir(inner).with_context(|| format!("cannot write {}", inner.display()))?;
    }
    Ok(())
}
