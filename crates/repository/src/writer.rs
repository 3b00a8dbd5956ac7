//! Changing the repository: publish, add, withdraw, prune, sign, sync, restore.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind};
use debwright_base::lock::Lock;
use debwright_base::process::{self, Supervised, TimedOut};
use debwright_base::stop::Stop;
use debwright_base::{fs, secret};
use debwright_deb::format::Deb;
use debwright_model::config::s3::Address;
use debwright_model::version::Version;
use debwright_model::{Artifact, Channel, DistributionName, ProjectName, ReleaseId};
use serde::{Deserialize, Serialize};

use crate::change::Change;
use crate::incoming::{Incoming, release_version, source_of};
use crate::listing::Publication;
use crate::location::Place;
use crate::repositories::Repositories;
use crate::restore::{self, Restored};
use crate::s3::{self, SyncMode};
use crate::settings::Settings;
use crate::transaction::Round;
use crate::{keyring, losses, mirror, suite};

/// `None` stands for the repository at the top.
type Distributions = BTreeSet<Option<DistributionName>>;

const SYNC_TIMEOUT: Duration = Duration::from_secs(3600);

/// A file that was given to [`Writer::add`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Added {
    pub project: ProjectName,
    #[serde(flatten)]
    pub package: Artifact,
    /// `false` if the channel had these bytes before.
    pub added: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pruned {
    /// Releases that left the indexes.
    pub releases: Vec<PrunedRelease>,
    /// Pool files whose grace period was over.
    pub deleted: Vec<String>,
    pub freed_bytes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PrunedRelease {
    pub channel: Channel,
    pub distribution: Option<DistributionName>,
    pub project: ProjectName,
    pub version: Version,
}

pub struct Writer<'a> {
    settings: Box<dyn Fn() -> Settings + 'a>,
    on_wait: Box<dyn Fn() + 'a>,
    stop: &'a Stop,
}

impl<'a> Writer<'a> {
    /// `settings` gives those that are in force at that moment: work that began before a key was
    /// retired must not bring it back. `on_wait` is called when a change has to wait for another.
    pub fn new(
        settings: impl Fn() -> Settings + 'a,
        on_wait: impl Fn() + 'a,
        stop: &'a Stop,
    ) -> Self {
        Self { settings: Box::new(settings), on_wait: Box::new(on_wait), stop }
    }

    /// The lock lies in the repository, so that configs with different state directories share it.
    fn lock(&self, despite_losses: bool) -> Result<(Settings, Lock)> {
        let mut settings = (self.settings)();
        loop {
            // Taking the lock would create the directory where the repository should be mounted.
            for each in settings.all().iter().filter(|_| !despite_losses) {
                losses::refuse(losses::lost_channels(each)?)?;
            }
            let (directory, path) = (settings.top.clone(), settings.top.join(".lock"));
            fs::create_dir(&directory, 0o755)?;
            let lock = Lock::acquire(&path, self.stop, &self.on_wait)?;
            // Whoever copies the tree should not stumble over it. Only its owner can see to that.
            let _ = std::fs::set_permissions(&path, PermissionsExt::from_mode(0o644));
            settings = (self.settings)();
            if settings.top == directory {
                return Ok((settings, lock));
            }
        }
    }

    fn begin(&self, touched: &Distributions) -> Result<Round<'a>> {
        let (settings, lock) = self.lock(false)?;
        Round::begin(&settings, lock, touched, |settings| Change::begin(settings, self.stop))
    }

    fn existing(&self) -> Result<Distributions> {
        let mut found = Distributions::new();
        for repository in Repositories::new((self.settings)()).all() {
            if !repository.channel_names()?.is_empty() {
                found.insert(repository.distribution().cloned());
            }
        }
        Ok(found)
    }

    /// Adds releases to a channel in one change, each package in its distribution, and applies
    /// retention. Safe to repeat.
    pub fn publish(&self, channel: &Channel, publications: &[Publication]) -> Result<()> {
        let (mut touched, mut incoming) = (Distributions::new(), Vec::new());
        for publication in publications {
            ensure!(
                !publication.release.packages.is_empty(),
                "{} has no package to publish",
                publication.id()
            );
            for package in &publication.release.packages {
                touched.insert(package.distribution.clone());
                let read = Incoming::new(&Deb::open(&package.path)?, package.sha256.clone())?;
                incoming.push((publication, &package.distribution, read));
            }
        }
        incoming.sort_by_key(|(publication, ..)| &publication.release.version);
        let (mut round, mut places) = (self.begin(&touched)?, BTreeSet::new());
        for (Publication { project, release, .. }, distribution, read) in incoming {
            let change = round.of(distribution.as_ref())?;
            change.add(project, channel, &release.version, read)?;
            change.suite(channel).catalog.set_needs(project, &release.version, &release.needs);
            places.insert((
                Reverse(change.settings.stack.dependency_count(project)),
                project,
                distribution,
            ));
        }
        // From the top down, since what leaves there may be all that held an older release below.
        for (_, project, distribution) in places {
            round.of(distribution.as_ref())?.retain(project, channel);
        }
        round.commit()
    }

    /// Adds packages from elsewhere, all or none. Each counts as part of a release of its source
    /// package.
    pub fn add(
        &self,
        distribution: Option<&DistributionName>,
        channel: &Channel,
        files: &[PathBuf],
    ) -> Result<Vec<Added>> {
        let settings = (self.settings)().of(distribution);
        let (mut packages, keyring) = (Vec::new(), keyring::package_name(&settings.name));
        for file in files {
            let deb = Deb::open(file)?;
            deb.walk(|_| Ok(self.stop.check()?))?;
            ensure!(
                deb.name != keyring,
                "{} has the name of the repository's own keyring package",
                file.display()
            );
            let (project, version) = source_of(&deb)
                .and_then(|(project, version)| Ok((project, release_version(&settings, version)?)))
                .with_context(|| format!("{} cannot be published", file.display()))?;
            packages.push((project, version, Incoming::new(&deb, fs::sha256(file)?)?));
        }
        packages.sort_by(|a, b| {
            (&a.0, &a.1, &a.2.package.version).cmp(&(&b.0, &b.1, &b.2.package.version))
        });

        let mut round = self.begin(&[distribution.cloned()].into())?;
        let change = round.of(distribution)?;
        let mut outcomes = Vec::new();
        for (project, version, incoming) in packages {
            let (package, from) = (incoming.package.clone(), incoming.from.clone());
            let withdrawn = change.catalog(channel).has_withdrawn(&project, &version);
            let pruned = !withdrawn && has_left(change, &project, channel, &version, &incoming);
            let add = || change.add(&project, channel, &version, incoming);
            let added =
                !pruned && add().with_context(|| format!("cannot add {}", from.display()))?;
            outcomes.push(Added { project, package: package.artifact(&change.settings), added });
        }
        for project in outcomes.iter().map(|added| &added.project).collect::<BTreeSet<_>>() {
            change.retain(project, channel);
        }
        round.commit()?;
        Ok(outcomes)
    }

    /// Takes releases out of a channel for good, in one change. Their files stay for the grace
    /// period. Safe to repeat, and also for a release that retention has taken out meanwhile. Each
    /// goes from wherever it is offered, and from the distributions of its packages.
    pub fn withdraw(&self, channel: &Channel, publications: &[Publication]) -> Result<()> {
        let listing = Repositories::new((self.settings)()).listing(channel)?;
        let mut places = BTreeSet::new();
        for publication in publications {
            let listed = listing.publications.iter().filter(|it| it.id() == publication.id());
            let packages = listed.chain([publication]).flat_map(|it| &it.release.packages);
            places.extend(packages.map(|package| (package.distribution.clone(), publication.id())));
        }
        let mut round = self.begin(&places.iter().map(|place| place.0.clone()).collect())?;
        for (distribution, ReleaseId { project, version }) in &places {
            round.of(distribution.as_ref())?.withdraw(project, channel, version);
        }
        round.commit()
    }

    /// Applies retention everywhere, and deletes the files that nothing needs. With `at_once`, no
    /// file has a grace period.
    pub fn prune(&self, at_once: bool) -> Result<Pruned> {
        let existing = self.existing()?;
        if existing.is_empty() {
            return Ok(Pruned::default());
        }
        let (mut round, mut releases) = (self.begin(&existing)?, Vec::new());
        for change in &mut round.changes {
            let mut places = Vec::new();
            for suite in &mut change.suites {
                suite.changed |= suite.needs_repair();
                let projects = suite.catalog.projects.keys();
                places.extend(projects.map(|project| (project.clone(), suite.channel.clone())));
            }
            places.sort_by_key(|(project, _)| {
                Reverse(change.settings.stack.dependency_count(project))
            });
            for (project, channel) in places {
                for release in change.retain(&project, &channel) {
                    let (channel, project) = (channel.clone(), project.clone());
                    let (distribution, version) =
                        (change.settings.distribution.clone(), release.version);
                    releases.push(PrunedRelease { channel, distribution, project, version });
                }
            }
        }
        let grace = if at_once { Duration::ZERO } else { (self.settings)().grace };
        let freed = round.commit_and_sweep(grace)?;
        Ok(Pruned { releases, deleted: freed.files, freed_bytes: freed.bytes })
    }

    /// Writes and signs every channel again; in a new repository, the projects' channels, empty.
    /// With `force` it goes on where something is lost, and returns what is.
    pub fn sign(&self, force: bool) -> Result<Vec<String>> {
        let (settings, lock) = self.lock(force)?;
        let (mut touched, mut lost) = (Distributions::new(), Vec::new());
        touched.extend(settings.in_use().into_iter().map(|it| it.distribution));
        for each in settings.all() {
            if suite::exists(&each.dir)? || losses::lost_channels(&each)?.is_some() {
                touched.insert(each.distribution);
            }
        }
        let mut round = Round::begin(&settings, lock, &touched, |settings| {
            if !force {
                return Change::begin(settings, self.stop);
            }
            let (change, more) = Change::begin_despite_losses(settings, self.stop)?;
            lost.extend(more);
            Ok(change)
        })?;
        for change in &mut round.changes {
            if change.suites.is_empty() {
                for channel in settings.channels.iter().chain([&settings.default_channel()]) {
                    change.suite(channel);
                }
            }
            change.suites.iter_mut().for_each(|suite| suite.changed = true);
        }
        if force {
            mirror::accept_overwrite(&settings)?;
        }
        round.commit()?;
        Ok(lost)
    }

    /// Brings the repository back from a copy, also where it has vanished.
    pub fn restore(&self, from: &Address, channels: &[Channel]) -> Result<Restored> {
        let place = Place::at(from, &(self.settings)(), self.stop)?;
        let (settings, _lock) = self.lock(true)?;
        restore::restore(&settings, &place, channels, self.stop)
    }

    /// Copies the repository to the bucket and runs `after_publish`, and says what of that there
    /// was to do. The repository is whole and stands still meanwhile.
    pub fn sync(&self, care: SyncMode, on_line: &mut dyn FnMut(&str)) -> Result<Option<String>> {
        let settings = (self.settings)();
        if !settings.syncs() {
            return Ok(None);
        }
        let left =
            if settings.s3.is_some() { "nothing was copied" } else { "after_publish was not run" };
        ensure!(
            !self.existing()?.is_empty(),
            "{} holds no repository, so {left}",
            settings.top.display()
        );
        let (settings, _lock) = self.lock(false)?;
        for each in settings.all() {
            losses::refuse(losses::lost_files(&each, &suite::read_all(&each.dir)?))?;
        }
        let mut done = Vec::new();
        if let Some(table) = &settings.s3 {
            let copied = s3::sync(&settings, table, care, self.stop);
            self.stop.check()?;
            done.push(
                copied.with_context(|| format!("cannot copy the repository to {}", table.url))?,
            );
        }
        if let Some(script) = &settings.after_publish {
            mirror::refuse_outdated(&settings, self.stop)?;
            mirror::renew_stamp(&settings)?;
            self.after_publish(&settings, script, on_line)?;
            done.push("after_publish succeeded".to_owned());
        }
        Ok((!done.is_empty()).then(|| done.join("; ")))
    }

    fn after_publish(
        &self,
        settings: &Settings,
        script: &str,
        on_line: &mut dyn FnMut(&str),
    ) -> Result<()> {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-ec", script])
            .current_dir(settings.config_file.parent().unwrap_or(&settings.dir));
        command.env("DEBWRIGHT_APT_DIR", &settings.dir);

        let ended = Supervised::new(command, self.stop).timeout(SYNC_TIMEOUT).stream(|line| {
            on_line(&secret::redact(line));
            Ok(())
        });
        let how = match ended {
            Ok(status) if status.success() => return Ok(()),
            Ok(status) => process::describe(status),
            Err(error) if error.is::<TimedOut>() => error.to_string(),
            Err(error) => return Err(error),
        };
        let failed = Diagnostic::command_failed(&secret::redact(script.trim()), &how);
        Err(anyhow!(failed).context("after_publish failed").with_kind(ErrorKind::Transient))
    }
}

/// Whether the channel once listed these bytes, and would not take their release now.
fn has_left(
    change: &mut Change,
    project: &ProjectName,
    channel: &Channel,
    version: &Version,
    incoming: &Incoming,
) -> bool {
    let (catalog, package) = (change.catalog(channel), &incoming.package);
    catalog.dropped.iter().any(|old| old.file == package.file && old.sha256 == package.sha256)
        && catalog.check_version_increases(project, channel, version).is_err()
}
