//! Reads a channel's directory, `dists/<channel>`, and replaces its contents atomically.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use debwright_base::error::{Diagnostic, ResultExt};
use debwright_base::{fault, fs, parallel};
use debwright_deb::format::{Deb, Encoder};
use debwright_model::config::package::Compression;
use debwright_model::{Architecture, Channel};
use itertools::Itertools;
use jiff::Timestamp;
use tempfile::NamedTempFile;

use crate::catalog::{Catalog, Superseded};
use crate::head::{self, Contents, Head, Index};
use crate::history::History;
use crate::pool::{self, Package};
use crate::settings::Settings;
use crate::signers::Keys;
use crate::stanza;

pub(crate) const DISTS: &str = "dists";
pub(crate) const CATALOG: &str = "catalog.json";
/// Higher levels take several times as long and save only a tenth of the size.
const GZIP_LEVEL: u32 = 2;
const RESTORE_HINT: &str = "restore the file from a backup or a mirror";

/// One channel or snapshot of one repository. APT calls this a suite.
pub(crate) struct Suite {
    root: PathBuf,
    pub channel: Channel,
    /// The head as it was read, or `None` if the channel is not published yet.
    pub head: Option<Head>,
    pub catalog: Catalog,
    /// Whether the channel has to be written.
    pub changed: bool,
}

/// The inputs for writing a channel that all channels of a repository share.
pub(crate) struct WriteContext<'a> {
    pub settings: &'a Settings,
    pub keys: &'a Keys,
    pub architectures: BTreeSet<String>,
    pub now: Timestamp,
}

impl WriteContext<'_> {
    /// Returns the architectures that a head declares. They include every known architecture,
    /// because apt prints a notice if a head omits one of the client's architectures.
    fn declared_architectures(&self) -> BTreeSet<String> {
        let known = Architecture::all().map(|architecture| architecture.name.to_owned());
        known.chain(self.architectures.iter().cloned()).collect()
    }

    fn packages_path(&self, architecture: &str) -> String {
        format!("{}/binary-{architecture}/Packages", self.settings.component)
    }

    /// Returns an empty index for each declared architecture that has no packages. Mirroring tools
    /// require an index for every declared architecture.
    fn empty_indexes(&self) -> Vec<Index> {
        let declared = self.declared_architectures();
        let empty_index = |name: &String| Index {
            path: self.packages_path(name),
            sha256: head::sha256(b""),
            size: 0,
        };
        declared.difference(&self.architectures).map(empty_index).collect()
    }
}

fn directory(root: &Path, channel: &Channel) -> PathBuf {
    root.join(DISTS).join(channel.as_str())
}

/// Returns the channels and the snapshots that have a head, sorted by name. A symbolic link to a
/// channel is only an alias, so it is skipped.
pub(crate) fn published(root: &Path) -> Result<Vec<Channel>> {
    let list = || {
        let mut channels = Vec::new();
        for entry in std::fs::read_dir(root.join(DISTS))? {
            let entry = entry?;
            if entry.file_type()?.is_dir()
                && entry.path().join(head::NAME).try_exists()?
                && let Some(name) = entry.file_name().to_str()
                && let Ok(channel) = name.parse::<Channel>()
            {
                channels.push(channel);
            }
        }
        channels.sort();
        std::io::Result::Ok(channels)
    };
    match list() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        result => result.with_context(|| format!("cannot read the repository {}", root.display())),
    }
}

/// Deletes what is left of a suite, starting with its head.
pub(crate) fn remove(root: &Path, name: &Channel) -> Result<()> {
    let directory = directory(root, name);
    if directory.is_dir() && !directory.is_symlink() {
        pool::remove_where(&directory, |file| file == head::NAME)?;
        fault::point("apt-head-removed");
        fs::remove_tree(&directory)?;
    }
    Ok(())
}

/// Whether any channel is published.
pub(crate) fn exists(root: &Path) -> Result<bool> {
    Ok(!published(root)?.is_empty())
}

/// Reads every published channel.
pub(crate) fn read_all(root: &Path) -> Result<Vec<Suite>> {
    published(root)?.iter().map(|channel| Suite::read(root, channel)).collect()
}

/// Returns the hash of every pool file that any of the channels has on record.
pub(crate) fn hashes(suites: &[Suite]) -> HashMap<String, String> {
    let hashes = suites.iter().flat_map(|suite| suite.catalog.hashes());
    hashes.map(|(file, sha256)| (file.to_owned(), sha256.to_owned())).collect()
}

/// Reads the head of every published channel, but no catalogs.
pub(crate) fn read_heads(root: &Path) -> Result<Vec<(Channel, Head)>> {
    let read = |channel| read_head(root, &channel).map(|head| (channel, head));
    published(root)?.into_iter().map(read).collect()
}

pub(crate) fn read_head(root: &Path, channel: &Channel) -> Result<Head> {
    let path = directory(root, channel).join(head::NAME);
    let bytes = fs::read_limited(&path, head::MAX_SIZE)?;
    Head::parse(&bytes, channel)
        .with_context(|| format!("{} is damaged or was not written by debwright", path.display()))
        .hint(RESTORE_HINT)
}

fn missing_or_damaged(path: &Path) -> Diagnostic {
    Diagnostic::new(format!("{} is missing or damaged", path.display())).hint(RESTORE_HINT)
}

/// Reads an index from its by-hash name or its plain name, whichever has the expected bytes.
fn read_index(directory: &Path, index: &Index) -> Option<Vec<u8>> {
    [index.by_hash(), index.path.clone()].iter().find_map(|name| {
        let bytes = fs::read_limited(&directory.join(name), index.size).ok()?;
        (head::sha256(&bytes) == index.sha256).then_some(bytes)
    })
}

impl Suite {
    /// Creates an empty channel in memory.
    pub(crate) fn new(root: &Path, channel: &Channel) -> Self {
        Self {
            root: root.to_owned(),
            channel: channel.clone(),
            head: None,
            catalog: Catalog::default(),
            changed: true,
        }
    }

    /// Reads a published channel. No lock is needed, because the catalog is read by its hash, and
    /// that file outlives the next publications.
    pub(crate) fn read(root: &Path, channel: &Channel) -> Result<Self> {
        let head = read_head(root, channel)?;
        let directory = directory(root, channel);
        let Some(index) = head.contents.indexes.iter().find(|index| index.path == CATALOG) else {
            bail!(
                Diagnostic::new(format!("debwright did not write {}", directory.display()))
                    .hint("set apt.dir to a directory that only debwright uses")
            );
        };

        let path = directory.join(CATALOG);
        let bytes = read_index(&directory, index).ok_or_else(|| missing_or_damaged(&path))?;
        let mut catalog =
            Catalog::parse(&bytes).with_context(|| format!("cannot read {}", path.display()))?;
        if catalog.history.is_none() && catalog.snapshot.is_none() {
            catalog.history = Some(History::begin(&mut catalog.projects, head.contents.date));
        }
        Ok(Self { head: Some(head), catalog, changed: false, ..Self::new(root, channel) })
    }

    fn directory(&self) -> PathBuf {
        directory(&self.root, &self.channel)
    }

    fn indexes(&self) -> &[Index] {
        self.head.as_ref().map_or(&[], |head| &head.contents.indexes)
    }

    /// Whether the head already has the architectures, the labels and the signing keys that a new
    /// head would get.
    pub(crate) fn is_up_to_date(&self, context: &WriteContext) -> bool {
        let Some(Head { message, contents }) = &self.head else { return false };
        let is_indexed = |name: &String| contents.indexed_architectures().contains(&name.as_str());
        contents.architectures == context.declared_architectures()
            && context.architectures.iter().all(is_indexed)
            && context.empty_indexes().iter().all(|index| contents.indexes.contains(index))
            && contents.labels == context.settings.labels(&self.channel)
            && message.issuers() == context.keys.fingerprints()
    }

    /// Whether an index file differs from its hash in the head. The file may be damaged, or an
    /// interrupted publication may have left a newer index under the plain name.
    pub(crate) fn needs_repair(&self) -> bool {
        let is_intact = |name: &str, index: &Index| {
            fs::sha256(&self.directory().join(name)).is_ok_and(|found| found == index.sha256)
        };
        !self
            .indexes()
            .iter()
            .all(|index| is_intact(&index.path, index) && is_intact(&index.by_hash(), index))
    }

    /// Publishes the catalog. Clients see no change until the final rename of the head. `entries`
    /// contains the index entries of new packages, by pool file.
    pub(crate) fn write(
        &mut self,
        context: &WriteContext,
        entries: &HashMap<String, String>,
    ) -> Result<()> {
        let directory = self.directory();
        if self.head.is_some() {
            // Without this cleanup, each attempt that fails on a full disk would leave another
            // catalog behind.
            self.remove_old_indexes(self.indexes())?;
            let sha256 = self.indexes().iter().map(|index| index.sha256.clone()).collect();
            self.catalog.superseded.push(Superseded { sha256, at: context.now });
        }
        self.catalog.forget_old(context.settings.grace, context.now);
        if let Some(history) = &mut self.catalog.history {
            history.forget_deleted(&self.root, context.settings.grace, context.now);
            history.record(&mut self.catalog.projects, context.now);
        }

        let modified = next_modification_time(&directory.join(head::NAME));
        let indexes = self.store_indexes(context, entries, modified)?;
        fault::point("apt-indexes-stored");

        let current = self.catalog.projects.iter().filter_map(|(project, releases)| {
            Some((project.to_string(), releases.last()?.version.to_string()))
        });
        let contents = Contents {
            labels: context.settings.labels(&self.channel),
            channel: self.channel.clone(),
            snapshot: self.catalog.snapshot.clone(),
            is_export: self.catalog.history.is_none() && self.catalog.snapshot.is_none(),
            // apt ignores a head that is older than its cached head, so the date never decreases.
            date: self.head.iter().map(|head| head.contents.date).fold(context.now, Ord::max),
            architectures: context.declared_architectures(),
            current: current.collect(),
            indexes,
        };
        let signed = context.keys.sign(&contents.render()?)?;
        let path = directory.join(head::NAME);
        let temp = stage(&path, signed.as_bytes(), modified)?;
        fault::point("apt-signed");

        link_plain_names(&directory, &contents.indexes)?;
        fault::point("apt-indexes-named");
        fs::persist(temp, &path, 0o644)?;
        fault::point("apt-committed");
        self.remove_old_indexes(&contents.indexes)
    }

    /// Writes every index under its hash. The writes run in parallel, so that their waits for the
    /// disk overlap.
    fn store_indexes(
        &self,
        context: &WriteContext,
        entries: &HashMap<String, String>,
        modified: SystemTime,
    ) -> Result<Vec<Index>> {
        let directory = self.directory();
        let lists = self.render_packages(context, entries)?;
        for path in lists.iter().map(|(path, _)| path.as_str()).chain([CATALOG]) {
            fs::create_dir(&directory.join(path).with_file_name("by-hash/SHA256"), 0o755)?;
        }
        let store = &|path: String, bytes: &[u8]| {
            let index = Index { path, sha256: head::sha256(bytes), size: bytes.len() as u64 };
            let to = directory.join(index.by_hash());
            fs::persist(stage(&to, bytes, modified)?, &to, 0o644)?;
            anyhow::Ok(index)
        };

        let empty = context.empty_indexes();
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
            let stored = jobs.into_iter().map(|job| {
                job.join().map_err(|_| anyhow!("a thread that writes an index has panicked"))?
            });
            stored.chain(empty.into_iter().map(Ok)).chain([catalog]).collect()
        })
    }

    /// Returns the text of each intact `Packages` index.
    fn packages_indexes(&self) -> Vec<String> {
        let indexes = self.indexes().iter().filter(|index| index.is_packages());
        indexes
            .filter_map(|index| String::from_utf8(read_index(&self.directory(), index)?).ok())
            .collect()
    }

    /// Returns the published index entries, by pool file.
    pub(crate) fn entries(&self) -> HashMap<String, String> {
        let indexes = self.packages_indexes();
        stanza::by_file(&indexes)
            .into_iter()
            .map(|(file, entry)| (file.to_owned(), entry.to_owned()))
            .collect()
    }

    /// Renders the `Packages` index of each architecture, and returns its path and its text.
    fn render_packages(
        &self,
        context: &WriteContext,
        new_entries: &HashMap<String, String>,
    ) -> Result<Vec<(String, String)>> {
        let WriteContext { architectures, settings, .. } = context;
        let old_indexes = self.packages_indexes();
        let old_entries = stanza::by_file(&old_indexes);
        let capacity = old_indexes.iter().map(String::len).max().unwrap_or(0)
            + new_entries.values().map(|entry| entry.len() + 2).sum::<usize>();
        let mut lists: Vec<_> =
            architectures.iter().map(|name| (name, String::with_capacity(capacity))).collect();
        let withheld = if settings.distribution.is_some() {
            self.catalog.withheld(architectures)
        } else {
            HashSet::new()
        };

        let mut seen = HashSet::with_capacity(old_entries.len() + new_entries.len());
        for package in self.catalog.packages().filter(|package| seen.insert(&package.file)) {
            let reread;
            let new_entry = new_entries.get(&package.file).map(String::as_str);
            let entry = match new_entry.or_else(|| old_entries.get(package.file.as_str()).copied())
            {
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
        Ok(lists.into_iter().map(|(name, list)| (context.packages_path(name), list)).collect())
    }

    /// Rebuilds an index entry from the package's file, for when no intact index has the entry.
    fn entry_from_pool(&self, package: &Package) -> Result<String> {
        let path = self.root.join(&package.file);
        ensure!(pool::matches(&self.root, package)? == Some(true), missing_or_damaged(&path));
        Ok(stanza::render(&Deb::open(&path)?.control, package))
    }

    /// Deletes temporary files, and the by-hash files that are neither `current` nor recorded as
    /// superseded.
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

/// Returns a modification time that is at least one second later than the file's current time. Web
/// servers, apt and rsync all treat a file as unchanged if its time has the same second.
fn next_modification_time(path: &Path) -> SystemTime {
    let after = path.metadata().map_or(0, |file| u64::try_from(file.mtime() + 1).unwrap_or(0));
    SystemTime::now().max(SystemTime::UNIX_EPOCH + Duration::from_secs(after))
}

/// Writes the bytes to a temporary file beside `path`.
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

/// Returns the directories that contain the indexes.
fn directories(directory: &Path, indexes: &[Index]) -> BTreeSet<PathBuf> {
    indexes
        .iter()
        .filter_map(|index| Some(directory.join(&index.path).parent()?.to_owned()))
        .collect()
}

/// Makes the indexes available under their plain names too, for tools that do not fetch by hash.
fn link_plain_names(directory: &Path, indexes: &[Index]) -> Result<()> {
    let inode = |name: &str| directory.join(name).metadata().map(|file| file.ino()).ok();
    let mut outdated = indexes.to_vec();
    outdated.retain(|index| inode(&index.path) != inode(&index.by_hash()));
    for index in &outdated {
        let from = directory.join(index.by_hash());
        let to = directory.join(&index.path);
        let temp = to.with_file_name(fs::TEMP_PREFIX);
        // Not every file system has hard links.
        if std::fs::hard_link(&from, &temp).and_then(|()| std::fs::rename(&temp, &to)).is_err() {
            fs::copy_atomic(&from, &to, 0o644)?;
        }
    }
    // The channel's own directory is synced later, together with the head.
    for subdirectory in
        directories(directory, &outdated).iter().filter(|subdirectory| *subdirectory != directory)
    {
        fs::sync_dir(subdirectory)
            .with_context(|| format!("cannot write {}", subdirectory.display()))?;
    }
    Ok(())
}
