//! One change to one repository, under the lock: decided in memory, then written pool first.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use debwright_base::clock::now;
use debwright_base::stop::Stop;
use debwright_base::{fault, fs};
use debwright_deb::format::{Deb, Paragraph, info_of};
use debwright_model::version::Version;
use debwright_model::{Channel, ProjectName};
use jiff::Timestamp;

use crate::catalog::{Catalog, Listed, within};
use crate::client_view::Controls;
use crate::incoming::Incoming;
use crate::installs::{Installs, are_related};
use crate::keys::{self, PUBLIC_KEY};
use crate::pool::{self, Package};
use crate::repository::Repository;
use crate::settings::Settings;
use crate::signers::Keys;
use crate::suite::{self, Common, Suite};
use crate::{keyring, losses, retention};

/// Files that were deleted from the pool.
#[derive(Debug, Default)]
pub struct Freed {
    pub files: Vec<String>,
    pub bytes: u64,
}

pub struct Change<'a> {
    pub settings: Settings,
    stop: &'a Stop,
    keys: Keys,
    pub now: Timestamp,
    pub suites: Vec<Suite>,
    /// The hash of every pool file on record in any channel.
    hashes: HashMap<String, String>,
    /// Packages to copy into the pool, and from where.
    copies: Vec<(Package, PathBuf)>,
    /// The index entries of all packages that were offered, by pool file.
    entries: HashMap<String, String>,
    /// What [`Self::check`] has to look at in each channel.
    altered: BTreeMap<Channel, Alteration>,
}

#[derive(Default)]
struct Alteration {
    /// The pool files that have entered the channel, and their projects.
    added: Vec<String>,
    projects: BTreeSet<ProjectName>,
    /// Whether clients can no longer get a package that apt picked before.
    has_lost_candidates: bool,
}

impl<'a> Change<'a> {
    /// Fails if a change would cut clients off.
    pub fn begin(settings: Settings, stop: &'a Stop) -> Result<Self> {
        let change = Self::begin_unchecked(settings, stop)?;
        losses::refuse(losses::lost_trust(&change.settings, &change.suites, &change.keys))?;
        Ok(change)
    }

    /// Goes on whatever is lost, and says what is.
    pub fn begin_despite_losses(settings: Settings, stop: &'a Stop) -> Result<(Self, Vec<String>)> {
        let mut lost = Vec::from_iter(losses::lost_channels(&settings)?);
        let mut change = Self::begin_unchecked(settings, stop)?;
        lost.extend(losses::lost_trust(&change.settings, &change.suites, &change.keys));
        lost.extend(losses::lost_files(&change.settings, &change.suites));
        let broken = |release: &Listed| {
            !release.packages.iter().all(|p| pool::holds(&change.settings.dir, p))
        };
        for suite in &mut change.suites {
            for project in Vec::from_iter(suite.catalog.projects.keys().cloned()) {
                suite.catalog.drop_releases(&project, change.now, broken);
            }
            // A date that a wrong clock once wrote need not stay for ever.
            if let Some(head) = &mut suite.head {
                head.contents.date = change.now;
            }
            suite.changed = true;
        }
        Ok((change, lost.into_iter().map(|loss| loss.what).collect()))
    }

    fn begin_unchecked(settings: Settings, stop: &'a Stop) -> Result<Self> {
        let now = now();
        let suites = suite::read_all(&settings.dir)?;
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

    /// The channel, which is created if need be.
    pub fn suite(&mut self, channel: &Channel) -> &mut Suite {
        let at =
            self.suites.iter().position(|suite| suite.channel == *channel).unwrap_or_else(|| {
                self.suites.push(Suite::new(&self.settings.dir, channel));
                self.suites.len() - 1
            });
        &mut self.suites[at]
    }

    pub fn catalog(&mut self, channel: &Channel) -> &Catalog {
        &self.suite(channel).catalog
    }

    /// Lists a package as part of a release. Returns whether it is new to the channel.
    pub fn add(
        &mut self,
        project: &ProjectName,
        channel: &Channel,
        version: &Version,
        incoming: Incoming,
    ) -> Result<bool> {
        let package = self.take_in(incoming)?;
        let suite = self.suite(channel);
        let new = suite.catalog.add(project, channel, version, &package)?;
        suite.changed |= new;
        if new {
            let alteration = self.altered.entry(channel.clone()).or_default();
            alteration.added.push(package.file);
            alteration.projects.insert(project.clone());
        }
        Ok(new)
    }

    /// Takes a release out of the channel for good.
    pub fn withdraw(&mut self, project: &ProjectName, channel: &Channel, version: &Version) {
        let now = self.now;
        let suite = self.suite(channel);
        if !suite.catalog.has_withdrawn(project, version) {
            suite.catalog.withdraw(project, version, now);
            suite.changed = true;
            self.altered.entry(channel.clone()).or_default().has_lost_candidates = true;
        }
    }

    /// Plans the copy into the pool, unless that would give a known name other bytes.
    fn take_in(&mut self, Incoming { from, package, entry }: Incoming) -> Result<Package> {
        let known = self.hashes.insert(package.file.clone(), package.sha256.clone());
        if pool::needs(&self.settings.dir, &package, known.as_deref())? {
            self.copies.push((package.clone(), from));
        }
        self.entries.insert(package.file.clone(), entry);
        Ok(package)
    }

    /// Applies retention to a project in a channel, and returns the releases that leave.
    pub fn retain(&mut self, project: &ProjectName, channel: &Channel) -> Vec<Listed> {
        let (keep, now) = (self.settings.keep, self.now);
        let spares_architectures = self.settings.distribution.is_some();
        let control = |package: &Package| match self.entries.get(&package.file) {
            Some(entry) => Paragraph::parse(entry).ok(),
            None => Some(Deb::open(&self.settings.dir.join(&package.file)).ok()?.control),
        };
        let suite = self.suites.iter().find(|suite| suite.channel == *channel);
        let needed =
            suite.map(|suite| retention::needed_releases(&suite.catalog, project, keep, control));
        let suite = self.suite(channel);
        let gone = suite.catalog.retain(
            project,
            keep,
            &needed.unwrap_or_default(),
            spares_architectures,
            now,
        );
        suite.changed |= !gone.is_empty();
        let remains = |package: &Package| {
            let mut kept =
                suite.catalog.releases(project).iter().flat_map(|release| &release.packages);
            kept.any(|other| other.name == package.name)
        };
        if !gone.iter().flat_map(|release| &release.packages).all(remains) {
            self.altered.entry(channel.clone()).or_default().has_lost_candidates = true;
        }
        gone
    }

    /// Fails if the change, with its retention, would leave a current release that does not install.
    /// Every change passes this under the repository's lock, whatever its caller has examined.
    pub fn check(&self) -> Result<()> {
        let repository = Repository::new(self.settings.clone());
        for suite in &self.suites {
            let Some(alteration) = self.altered.get(&suite.channel) else { continue };
            let entries: Vec<_> =
                alteration.added.iter().map(|file| self.entries[file].as_str()).collect();
            let entries = entries.join("\n\n");
            let is_alone = suite.catalog.projects.len() <= 1 && self.suites.len() == 1;
            let may_matter = (alteration.has_lost_candidates && !is_alone)
                || alteration.projects.len() > 1
                || alteration.projects.iter().any(|project| self.settings.stack.contains(project))
                || are_related(
                    &repository,
                    &suite.channel,
                    &Paragraph::parse_all(&entries)?.iter().map(info_of).collect::<Vec<_>>(),
                )?;
            if !may_matter {
                continue;
            }
            let before = repository.listing(&suite.channel)?.publications;
            let after = repository.offers_in(suite);
            let mut controls = Controls::read(&repository, &suite.channel, &[])?;
            controls.add_entries(&self.settings.dir, &entries)?;
            controls.complete(&after)?;
            let installs = Installs::new(&repository, &controls, &after, self.stop)?;
            let broken = installs.compare(&before, &after)?.broken;
            let lines: Vec<_> = broken.iter().map(ToString::to_string).collect();
            ensure!(
                lines.is_empty(),
                "nothing is changed, because the channel {}{} would break:\n{}",
                self.settings.directory(),
                suite.channel,
                lines.join("\n")
            );
        }
        Ok(())
    }

    /// Writes the change. Every channel also gets the current keys and architectures.
    pub fn commit(mut self) -> Result<()> {
        self.write()?;
        self.free(self.settings.grace, Vec::new()).map(drop)
    }

    /// As [`Self::commit`], and also deletes what killed publishes left in the pool.
    pub fn commit_and_sweep(mut self, grace: Duration) -> Result<Freed> {
        self.write()?;
        self.free(grace, pool::files(&self.settings.dir)?)
    }

    fn write(&mut self) -> Result<()> {
        // The keyring package's file must outlive its copy into the pool.
        let scratch = self.settings.state.path().join("apt-keyring");
        fs::create_dir(&self.settings.dir, 0o755)?;
        self.update_keyring(&scratch)?;
        let mut ready = BTreeSet::new();
        for (package, from) in &self.copies {
            let directory = pool::directory(&self.settings.dir, package);
            if ready.insert(directory.clone()) {
                fs::create_dir(&directory, 0o755)?;
                pool::remove_unfinished(&directory)?;
            }
            pool::place(&self.settings.dir, package, from, self.stop)?;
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
        let common = Common {
            settings: &self.settings,
            keys: &self.keys,
            architectures: self.architectures()?,
            now: self.now,
        };
        for suite in &mut self.suites {
            if suite.changed || !suite.agrees_with(&common) {
                suite.write(&common, &self.entries)?;
            }
        }
        losses::remember_channels(
            &self.settings,
            self.suites.iter().map(|s| s.channel.clone()).collect(),
        )
    }

    /// None is ever taken away: its clients would get a notice at each update.
    fn architectures(&self) -> Result<BTreeSet<String>> {
        let heads = self.suites.iter().flat_map(|suite| &suite.head);
        let packages = self.suites.iter().flat_map(|suite| suite.catalog.packages());
        let configured =
            self.settings.distribution.as_ref().and_then(|it| self.settings.distributions.get(it));
        let held: BTreeSet<_> = (packages.map(|package| &package.architecture))
            .map(String::as_str)
            .chain(heads.flat_map(|head| head.contents.indexed_architectures()))
            .chain(configured.into_iter().flatten().map(|name| name.as_str()))
            .chain([debwright_deb::host_architecture()])
            .filter(|name| *name != "all")
            .collect();
        Ok(held.into_iter().map(String::from).collect())
    }

    /// Gives every channel the keyring package that holds the current keys.
    fn update_keyring(&mut self, scratch: &std::path::Path) -> Result<()> {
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
                    above: old.as_ref().map(|old| &old.package.version),
                    now: self.now,
                };
                let (keyring, incoming) =
                    keyring::build(&request, &self.settings.dir, scratch, self.stop)?;
                self.take_in(incoming)?;
                keyring
            }
        };
        for suite in self.suites.iter_mut().filter(|s| s.catalog.keyring.as_ref() != Some(&current))
        {
            if let Some(old) = suite.catalog.keyring.replace(current.clone()) {
                suite.catalog.drop_file(&old.package, self.now);
            }
            suite.changed = true;
        }
        Ok(())
    }

    /// Deletes dropped files, and any of `others`, that no channel lists or still owes grace.
    fn free(&self, grace: Duration, others: Vec<String>) -> Result<Freed> {
        let catalogs = self.suites.iter().map(|suite| &suite.catalog);
        let dropped = catalogs.clone().flat_map(|catalog| &catalog.dropped);
        let mut unwanted: BTreeSet<&String> =
            dropped.clone().map(|file| &file.file).chain(&others).collect();
        let owed = dropped.filter(|file| within(grace, file.at, self.now)).map(|file| &file.file);
        for needed in owed.chain(catalogs.flat_map(Catalog::packages).map(|package| &package.file))
        {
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
