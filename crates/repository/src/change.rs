//! One change to one repository. The change is prepared in memory and then written, pool first. The
//! repository's lock is held throughout.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use debwright_base::clock::now;
use debwright_base::stop::Stop;
use debwright_base::{fault, fs};
use debwright_deb::format::{Deb, Paragraph, info_of};
use debwright_deb::host_architecture;
use debwright_model::version::Version;
use debwright_model::{Channel, ProjectName};
use itertools::Itertools;
use jiff::Timestamp;

use crate::catalog::{Catalog, ListedRelease, within};
use crate::client_view::Controls;
use crate::incoming::Incoming;
use crate::installability::{InstallabilityCheck, are_related};
use crate::keys::{self, PUBLIC_KEY};
use crate::pool::{self, Package};
use crate::repository::Repository;
use crate::settings::Settings;
use crate::signers::Keys;
use crate::suite::{self, Suite, WriteContext};
use crate::{keyring, losses, retention, snapshots};

/// Files that were deleted from the pool.
#[derive(Debug, Default)]
pub(crate) struct Freed {
    pub files: Vec<String>,
    pub bytes: u64,
}

/// The state of a repository in memory, with the modifications that are not written yet.
pub(crate) struct Change<'a> {
    pub settings: Settings,
    stop: &'a Stop,
    keys: Keys,
    pub now: Timestamp,
    pub suites: Vec<Suite>,
    /// The hash of every pool file that any channel has on record.
    hashes: HashMap<String, String>,
    /// The packages to copy into the pool, each with its source path.
    copies: Vec<(Package, PathBuf)>,
    /// The index entries of all incoming packages, by pool file.
    entries: HashMap<String, String>,
    /// The modifications of each channel that [`Self::check`] has to examine.
    altered: BTreeMap<Channel, Alteration>,
}

#[derive(Default)]
struct Alteration {
    /// The pool files that have entered the channel.
    added: Vec<String>,
    /// The projects of those files.
    projects: BTreeSet<ProjectName>,
    /// Whether a package that apt would have chosen has left the channel.
    has_lost_candidates: bool,
}

impl<'a> Change<'a> {
    /// Reads the repository and unlocks the keys. Fails if clients would reject the repository
    /// after the change, because its key or its name differs.
    pub(crate) fn begin(settings: Settings, stop: &'a Stop) -> Result<Self> {
        let change = Self::begin_unchecked(settings, stop)?;
        losses::refuse(losses::lost_trust(&change.settings, &change.suites, &change.keys))?;
        Ok(change)
    }

    /// Begins a change that accepts every loss, and drops the releases whose files are gone. Also
    /// returns a description of each loss.
    pub(crate) fn begin_despite_losses(
        settings: Settings,
        stop: &'a Stop,
    ) -> Result<(Self, Vec<String>)> {
        let mut lost = losses::lost_channels(&settings)?.into_iter().collect_vec();
        let mut change = Self::begin_unchecked(settings, stop)?;
        lost.extend(losses::lost_trust(&change.settings, &change.suites, &change.keys));
        lost.extend(losses::lost_files(&change.settings, &change.suites));

        let is_incomplete = |release: &ListedRelease| {
            !release.packages.iter().all(|package| pool::is_present(&change.settings.dir, package))
        };
        for suite in &mut change.suites {
            for project in suite.catalog.projects.keys().cloned().collect_vec() {
                suite.catalog.drop_releases(&project, change.now, is_incomplete);
            }
            // Reset the date, so that a future date from a wrong clock does not stay forever.
            if let Some(head) = &mut suite.head {
                head.contents.date = change.now;
            }
            suite.changed = true;
        }
        Ok((change, lost.into_iter().map(|loss| loss.description).collect()))
    }

    fn begin_unchecked(settings: Settings, stop: &'a Stop) -> Result<Self> {
        let now = now();
        let mut suites = suite::read_all(&settings.dir)?;
        // A kill may have left a deleted snapshot behind. Writing the change removes it.
        let deleted = snapshots::deleted(&suites);
        suites.retain(|suite| {
            suite.catalog.snapshot.as_ref().is_none_or(|own| !deleted.contains(own))
        });
        Ok(Self {
            hashes: suite::hashes(&suites),
            keys: keys::unlock_or_generate_keys(&settings, now)?,
            settings,
            stop,
            suites,
            now,
            copies: Vec::new(),
            entries: HashMap::new(),
            altered: BTreeMap::new(),
        })
    }

    /// Returns a channel, and creates it if it does not exist.
    pub(crate) fn suite(&mut self, channel: &Channel) -> &mut Suite {
        let existing = self.suites.iter().position(|suite| suite.channel == *channel);
        let index = existing.unwrap_or_else(|| {
            self.suites.push(Suite::new(&self.settings.dir, channel));
            self.suites.len() - 1
        });
        &mut self.suites[index]
    }

    /// Returns a channel's catalog, and creates the channel if it does not exist.
    pub(crate) fn catalog(&mut self, channel: &Channel) -> &Catalog {
        &self.suite(channel).catalog
    }

    /// Adds a package to a release. Returns whether the package is new to the channel.
    pub(crate) fn add(
        &mut self,
        project: &ProjectName,
        channel: &Channel,
        version: &Version,
        incoming: Incoming,
    ) -> Result<bool> {
        let package = self.schedule_copy(incoming)?;
        let suite = self.suite(channel);
        let is_new = suite.catalog.add(project, channel, version, &package)?;
        suite.changed |= is_new;
        if is_new {
            let alteration = self.altered.entry(channel.clone()).or_default();
            alteration.added.push(package.file);
            alteration.projects.insert(project.clone());
        }
        Ok(is_new)
    }

    /// Removes a release from the channel permanently.
    pub(crate) fn withdraw(
        &mut self,
        project: &ProjectName,
        channel: &Channel,
        version: &Version,
    ) -> Result<()> {
        let now = self.now;
        let suite = self.suite(channel);
        suite.catalog.check_writable()?;
        if !suite.catalog.has_withdrawn(project, version) {
            suite.catalog.withdraw(project, version, now);
            suite.changed = true;
            self.altered.entry(channel.clone()).or_default().has_lost_candidates = true;
        }
        Ok(())
    }

    /// Adds a snapshot. `entries` are the index entries of its packages, as far as they are known.
    /// With `may_be_incomplete`, [`Self::check`] makes sure that the snapshot installs.
    pub(crate) fn add_snapshot(
        &mut self,
        name: &Channel,
        catalog: Catalog,
        entries: HashMap<String, String>,
        may_be_incomplete: bool,
    ) {
        self.suite(name).catalog = catalog;
        self.entries.extend(entries);
        if may_be_incomplete {
            self.altered.entry(name.clone()).or_default().has_lost_candidates = true;
        }
    }

    /// Schedules the copy of a package into the pool. Fails if its file name is already used for
    /// different bytes.
    fn schedule_copy(&mut self, Incoming { from, package, entry }: Incoming) -> Result<Package> {
        let recorded_hash = self.hashes.insert(package.file.clone(), package.sha256.clone());
        if pool::needs_copy(&self.settings.dir, &package, recorded_hash.as_deref())? {
            self.copies.push((package.clone(), from));
        }
        self.entries.insert(package.file.clone(), entry);
        Ok(package)
    }

    /// Applies retention to a project in a channel, and returns the dropped releases.
    pub(crate) fn retain(
        &mut self,
        project: &ProjectName,
        channel: &Channel,
    ) -> Vec<ListedRelease> {
        if self.catalog(channel).snapshot.is_some() {
            return Vec::new();
        }
        let keep = self.settings.keep_in(channel);
        let now = self.now;
        let control = |package: &Package| match self.entries.get(&package.file) {
            Some(entry) => Paragraph::parse(entry).ok(),
            None => Some(Deb::open(&self.settings.dir.join(&package.file)).ok()?.control),
        };
        let mut needed = BTreeSet::new();
        if let Some(Suite { catalog, .. }) =
            self.suites.iter().find(|suite| suite.channel == *channel)
        {
            needed = retention::needed_releases(catalog, project, keep, control);
            if self.settings.distribution.is_some() {
                // An architecture that is no longer built keeps its last release.
                needed.extend(catalog.newest_of_each_architecture(project));
            }
        }

        let suite = self.suite(channel);
        let dropped = suite.catalog.retain(project, keep, &needed, now);
        suite.changed |= !dropped.is_empty();

        let name_remains = |package: &Package| {
            let mut kept =
                suite.catalog.releases(project).iter().flat_map(|release| &release.packages);
            kept.any(|other| other.name == package.name)
        };
        if !dropped.iter().flat_map(|release| &release.packages).all(name_remains) {
            self.altered.entry(channel.clone()).or_default().has_lost_candidates = true;
        }
        dropped
    }

    /// Fails if the change, including its retention, would make a current release uninstallable.
    ///
    /// Every change passes this check under the repository's lock, regardless of what the caller
    /// has examined before.
    pub(crate) fn check(&self) -> Result<()> {
        let repository = Repository::new(self.settings.clone());
        for suite in &self.suites {
            let Some(alteration) = self.altered.get(&suite.channel) else { continue };
            let entries = alteration.added.iter().map(|file| &self.entries[file]).join("\n\n");
            if !self.may_break_installs(&repository, suite, alteration, &entries)? {
                continue;
            }

            let before = repository.listing(&suite.channel)?.publications;
            let after = repository.publications_in(suite);
            let mut controls = Controls::read(&repository, &suite.channel, &[])?;
            controls.add_entries(&self.settings.dir, &entries)?;
            controls.complete(&after)?;
            let installs = InstallabilityCheck::new(&repository, &controls, &after, self.stop)?;
            let broken = installs.compare(&before, &after)?.broken;
            ensure!(
                broken.is_empty(),
                "nothing was changed, because the channel {}{} would break:\n{}",
                self.settings.directory(),
                suite.channel,
                broken.iter().join("\n")
            );
        }
        Ok(())
    }

    /// Whether an alteration can affect other releases, and so needs the full check. `entries` are
    /// the index entries of the added packages.
    fn may_break_installs(
        &self,
        repository: &Repository,
        suite: &Suite,
        alteration: &Alteration,
        entries: &str,
    ) -> Result<bool> {
        let is_only_project = suite.catalog.projects.len() <= 1 && self.suites.len() == 1;
        if (alteration.has_lost_candidates && !is_only_project)
            || alteration.projects.len() > 1
            || alteration.projects.iter().any(|project| self.settings.stack.contains(project))
        {
            return Ok(true);
        }
        let packages = Paragraph::parse_all(entries)?.iter().map(info_of).collect_vec();
        are_related(repository, &suite.channel, &packages)
    }

    /// Writes the change. Every channel also gets the current keys and architectures.
    pub(crate) fn commit(mut self) -> Result<()> {
        self.write()?;
        self.delete_unused(self.settings.grace, Vec::new()).map(drop)
    }

    /// Commits like [`Self::commit`], and also deletes the files that interrupted publications have
    /// left in the pool.
    pub(crate) fn commit_and_sweep(mut self, grace: Duration) -> Result<Freed> {
        self.write()?;
        self.delete_unused(grace, pool::files(&self.settings.dir)?)
    }

    fn write(&mut self) -> Result<()> {
        // The keyring package's file must outlive its copy into the pool.
        let scratch = self.settings.state.path().join("apt-keyring");
        fs::create_dir(&self.settings.dir, 0o755)?;
        self.update_keyring(&scratch)?;
        let mut prepared_directories = BTreeSet::new();
        for (package, from) in &self.copies {
            let directory = pool::directory(&self.settings.dir, package);
            if prepared_directories.insert(directory.clone()) {
                fs::create_dir(&directory, 0o755)?;
                pool::remove_unfinished(&directory)?;
            }
            pool::store(&self.settings.dir, package, from, self.stop)?;
            fault::point("apt-package-placed");
        }
        fs::remove_tree(&scratch)?;
        self.stop.check()?;

        let path = self.settings.dir.join(PUBLIC_KEY);
        if !std::fs::read(&path).is_ok_and(|old| old == self.keys.public.as_bytes()) {
            pool::remove_unfinished(&self.settings.dir)?;
            fs::write_atomic(&path, self.keys.public.as_bytes(), 0o644)?;
            fault::point("apt-key-published");
        }

        let context = WriteContext {
            settings: &self.settings,
            keys: &self.keys,
            architectures: self.architectures()?,
            now: self.now,
        };
        for suite in &mut self.suites {
            if suite.changed || !suite.is_up_to_date(&context) {
                suite.write(&context, &self.entries)?;
            }
        }
        let channels: BTreeSet<_> = self.suites.iter().map(|suite| suite.channel.clone()).collect();
        losses::remember_channels(&self.settings, channels.clone())?;
        for deleted in snapshots::deleted(&self.suites) {
            if !channels.contains(&deleted.name) {
                suite::remove(&self.settings.dir, &deleted.name)?;
            }
        }
        Ok(())
    }

    /// Returns the architectures that the repository serves. An architecture is never removed,
    /// because its clients would then get a notice at each update.
    fn architectures(&self) -> Result<BTreeSet<String>> {
        let heads = self.suites.iter().flat_map(|suite| &suite.head);
        let packages = self.suites.iter().flat_map(|suite| suite.catalog.packages());
        let configured = self
            .settings
            .distribution
            .as_ref()
            .and_then(|name| self.settings.distributions.get(name));
        let names: BTreeSet<_> = packages
            .map(|package| package.architecture.as_str())
            .chain(heads.flat_map(|head| head.contents.indexed_architectures()))
            .chain(configured.into_iter().flatten().map(|name| name.as_str()))
            .chain([host_architecture()])
            .filter(|name| *name != "all")
            .collect();
        Ok(names.into_iter().map(String::from).collect())
    }

    /// Gives every channel the keyring package that contains the current keys.
    fn update_keyring(&mut self, scratch: &Path) -> Result<()> {
        let name = &self.settings.name;
        let keyrings = self.suites.iter().flat_map(|suite| &suite.catalog.keyring);
        let newest = keyrings.max_by_key(|keyring| &keyring.package.version).cloned();
        let current = match newest {
            Some(old) if keyring::is_current(&old, name, &self.keys.public, &self.settings.dir) => {
                old
            }
            old => {
                let request = keyring::Request {
                    settings: &self.settings,
                    keys: &self.keys.public,
                    previous_version: old.as_ref().map(|old| &old.package.version),
                    now: self.now,
                };
                let (keyring, incoming) =
                    keyring::build(&request, &self.settings.dir, scratch, self.stop)?;
                self.schedule_copy(incoming)?;
                keyring
            }
        };

        for suite in &mut self.suites {
            if suite.catalog.keyring.as_ref() == Some(&current) {
                continue;
            }
            if let Some(old) = suite.catalog.keyring.replace(current.clone()) {
                suite.catalog.drop_file(&old.package, self.now);
            }
            suite.changed = true;
        }
        Ok(())
    }

    /// Deletes the dropped files and the `candidates`, except for files that a channel still lists
    /// or whose grace period has not ended.
    fn delete_unused(&self, grace: Duration, candidates: Vec<String>) -> Result<Freed> {
        let catalogs = self.suites.iter().map(|suite| &suite.catalog);
        let dropped = catalogs.clone().flat_map(|catalog| &catalog.dropped);
        let mut unwanted: BTreeSet<&String> =
            dropped.clone().map(|file| &file.file).chain(&candidates).collect();
        let in_grace =
            dropped.filter(|file| within(grace, file.at, self.now)).map(|file| &file.file);
        let listed = catalogs.flat_map(Catalog::packages).map(|package| &package.file);
        for needed in in_grace.chain(listed) {
            unwanted.remove(needed);
        }
        let mut freed = Freed::default();
        for file in unwanted {
            if let Some(size) = pool::remove(&self.settings.dir, file)? {
                freed.files.push(file.clone());
                freed.bytes += size;
                fault::point("apt-file-deleted");
            }
        }
        Ok(freed)
    }
}
