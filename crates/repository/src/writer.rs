//! The operations that change the repository: publish, add, withdraw, prune, sign, sync and
//! restore.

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
use crate::location::Location;
use crate::repositories::Repositories;
use crate::restore::{self, Restored};
use crate::s3::{self, SyncMode};
use crate::settings::Settings;
use crate::transaction::Transaction;
use crate::{keyring, losses, mirror, suite};

/// A set of repositories, by distribution. `None` stands for the top-level repository.
type Distributions = BTreeSet<Option<DistributionName>>;

const SYNC_TIMEOUT: Duration = Duration::from_secs(3600);

/// The result for one file that was given to [`Writer::add`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Added {
    pub project: ProjectName,
    #[serde(flatten)]
    pub package: Artifact,
    /// `false` if the channel already had these bytes, or had them before retention dropped them.
    pub added: bool,
}

/// The result of [`Writer::prune`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pruned {
    /// The releases that left the indexes.
    pub releases: Vec<PrunedRelease>,
    /// The pool files that were deleted because their grace period had ended.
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

/// What to do if a channel has vanished.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LostChannels {
    Refuse,
    Accept,
}

/// Changes the repositories. Each operation takes the repository's lock.
pub struct Writer<'a> {
    settings: Box<dyn Fn() -> Settings + 'a>,
    on_wait: Box<dyn Fn() + 'a>,
    pub(crate) stop: &'a Stop,
}

impl<'a> Writer<'a> {
    /// Creates a writer.
    ///
    /// `settings` must return the settings that are in force at the time of the call, so that work
    /// that began before a key was retired does not bring the key back. `on_wait` is called when a
    /// change has to wait for another change.
    pub fn new(
        settings: impl Fn() -> Settings + 'a,
        on_wait: impl Fn() + 'a,
        stop: &'a Stop,
    ) -> Self {
        Self { settings: Box::new(settings), on_wait: Box::new(on_wait), stop }
    }

    /// Takes the lock, and returns it with the settings that are then in force. The lock file is
    /// inside the repository, so that configs with different state directories share it.
    pub(crate) fn lock(&self, lost_channels: LostChannels) -> Result<(Settings, Lock)> {
        let mut settings = (self.settings)();
        loop {
            // This check comes first, because taking the lock would create the directory where the
            // repository should be mounted.
            if lost_channels == LostChannels::Refuse {
                for repository in settings.all() {
                    losses::refuse(losses::lost_channels(&repository)?)?;
                }
            }

            let directory = settings.top_dir.clone();
            let path = directory.join(".lock");
            fs::create_dir(&directory, 0o755)?;
            let lock = Lock::acquire(&path, self.stop, &self.on_wait)?;
            // An unreadable lock file would make a copy of the tree fail. Only the file's owner can
            // change its mode, so an error is ignored.
            let _ = std::fs::set_permissions(&path, PermissionsExt::from_mode(0o644));

            // The config may have changed during the wait.
            settings = (self.settings)();
            if settings.top_dir == directory {
                return Ok((settings, lock));
            }
        }
    }

    pub(crate) fn begin(&self, touched: &Distributions) -> Result<Transaction<'a>> {
        let (settings, lock) = self.lock(LostChannels::Refuse)?;
        Transaction::begin(&settings, lock, touched, |settings| Change::begin(settings, self.stop))
    }

    /// Returns the repositories that have a published channel.
    pub(crate) fn existing(&self) -> Result<Distributions> {
        let mut found = Distributions::new();
        for repository in Repositories::new((self.settings)()).all() {
            if !repository.suite_names()?.is_empty() {
                found.insert(repository.distribution().cloned());
            }
        }
        Ok(found)
    }

    /// Adds releases to a channel in one change, and applies retention. Each package goes into the
    /// repository of its distribution. Repeating the call is safe.
    pub fn publish(&self, channel: &Channel, publications: &[Publication]) -> Result<()> {
        let mut touched = Distributions::new();
        let mut packages = Vec::new();
        for publication in publications {
            ensure!(
                !publication.release.packages.is_empty(),
                "{} has no package to publish",
                publication.id()
            );
            for package in &publication.release.packages {
                touched.insert(package.distribution.clone());
                let incoming = Incoming::new(&Deb::open(&package.path)?, package.sha256.clone())?;
                packages.push((publication, &package.distribution, incoming));
            }
        }
        packages.sort_by_key(|(publication, ..)| &publication.release.version);

        let mut transaction = self.begin(&touched)?;
        let mut retention_order = BTreeSet::new();
        for (Publication { project, release, .. }, distribution, incoming) in packages {
            let change = transaction.of(distribution.as_ref())?;
            change.add(project, channel, &release.version, incoming)?;
            change.suite(channel).catalog.add_dependencies(
                project,
                &release.version,
                &release.needs,
            );
            let dependency_count = change.settings.stack.dependency_count(project);
            retention_order.insert((Reverse(dependency_count), project, distribution));
        }

        // Dependants come first, because a dropped release of a dependant may have been the only
        // reason to keep an older release of its dependency.
        for (_, project, distribution) in retention_order {
            transaction.of(distribution.as_ref())?.retain(project, channel);
        }
        transaction.commit()
    }

    /// Adds packages that were built elsewhere, either all of them or none. Each package becomes
    /// part of a release of its source package.
    pub fn add(
        &self,
        distribution: Option<&DistributionName>,
        channel: &Channel,
        files: &[PathBuf],
    ) -> Result<Vec<Added>> {
        let settings = (self.settings)().of(distribution);
        let keyring = keyring::package_name(&settings.name);
        let mut packages = Vec::new();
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
        packages.sort_by_cached_key(|(project, version, incoming)| {
            (project.clone(), version.clone(), incoming.package.version.clone())
        });

        let mut transaction = self.begin(&[distribution.cloned()].into())?;
        let change = transaction.of(distribution)?;
        let mut outcomes = Vec::new();
        for (project, version, incoming) in packages {
            let package = incoming.package.clone();
            let from = incoming.from.clone();
            let is_withdrawn = change.catalog(channel).has_withdrawn(&project, &version);
            let added =
                if !is_withdrawn && was_pruned(change, &project, channel, &version, &incoming) {
                    false
                } else {
                    change
                        .add(&project, channel, &version, incoming)
                        .with_context(|| format!("cannot add {}", from.display()))?
                };
            outcomes.push(Added { project, package: package.artifact(&change.settings), added });
        }
        for project in outcomes.iter().map(|added| &added.project).collect::<BTreeSet<_>>() {
            change.retain(project, channel);
        }
        transaction.commit()?;
        Ok(outcomes)
    }

    /// Removes releases from a channel permanently, in one change. Their files stay for the grace
    /// period.
    ///
    /// Each release is withdrawn from every repository that lists it, and from the distributions of
    /// the given packages. Repeating the call is safe, and so is withdrawing a release that
    /// retention has dropped in the meantime.
    pub fn withdraw(&self, channel: &Channel, publications: &[Publication]) -> Result<()> {
        let listing = Repositories::new((self.settings)()).listing(channel)?;
        let mut withdrawals = BTreeSet::new();
        for publication in publications {
            let listed =
                listing.publications.iter().filter(|listed| listed.id() == publication.id());
            for Publication { release, .. } in listed.chain([publication]) {
                for package in &release.packages {
                    withdrawals.insert((package.distribution.clone(), publication.id()));
                }
            }
        }

        let touched = withdrawals.iter().map(|(distribution, _)| distribution.clone()).collect();
        let mut transaction = self.begin(&touched)?;
        for (distribution, ReleaseId { project, version }) in &withdrawals {
            transaction.of(distribution.as_ref())?.withdraw(project, channel, version)?;
        }
        transaction.commit()
    }

    /// Applies retention to every channel, and deletes the files that are no longer needed. If
    /// `skip_grace` is set, no file gets a grace period.
    pub fn prune(&self, skip_grace: bool) -> Result<Pruned> {
        let existing = self.existing()?;
        if existing.is_empty() {
            return Ok(Pruned::default());
        }

        let mut transaction = self.begin(&existing)?;
        let mut releases = Vec::new();
        for change in &mut transaction.changes {
            let mut retention_order = Vec::new();
            for suite in &mut change.suites {
                suite.changed |= suite.needs_repair();
                let projects = suite.catalog.projects.keys();
                retention_order
                    .extend(projects.map(|project| (project.clone(), suite.channel.clone())));
            }
            retention_order.sort_by_key(|(project, _)| {
                Reverse(change.settings.stack.dependency_count(project))
            });
            for (project, channel) in retention_order {
                for release in change.retain(&project, &channel) {
                    releases.push(PrunedRelease {
                        channel: channel.clone(),
                        distribution: change.settings.distribution.clone(),
                        project: project.clone(),
                        version: release.version,
                    });
                }
            }
        }
        let grace = if skip_grace { Duration::ZERO } else { (self.settings)().grace };
        let freed = transaction.commit_and_sweep(grace)?;
        Ok(Pruned { releases, deleted: freed.files, freed_bytes: freed.bytes })
    }

    /// Writes and signs every channel again. In a new repository, creates the projects' channels
    /// without any releases.
    ///
    /// With `force`, accepts every loss and returns their descriptions.
    pub fn sign(&self, force: bool) -> Result<Vec<String>> {
        let lost_channels = if force { LostChannels::Accept } else { LostChannels::Refuse };
        let (settings, lock) = self.lock(lost_channels)?;
        let mut touched: Distributions =
            settings.in_use().into_iter().map(|repository| repository.distribution).collect();
        for repository in settings.all() {
            if suite::exists(&repository.dir)? || losses::lost_channels(&repository)?.is_some() {
                touched.insert(repository.distribution);
            }
        }

        let mut lost = Vec::new();
        let mut transaction = Transaction::begin(&settings, lock, &touched, |settings| {
            if !force {
                return Change::begin(settings, self.stop);
            }
            let (change, descriptions) = Change::begin_despite_losses(settings, self.stop)?;
            lost.extend(descriptions);
            Ok(change)
        })?;
        for change in &mut transaction.changes {
            if change.suites.is_empty() {
                for channel in settings.channels.iter().chain([&settings.default_channel()]) {
                    change.suite(channel);
                }
            }
            for suite in &mut change.suites {
                suite.changed = true;
            }
        }
        if force {
            mirror::accept_overwrite(&settings)?;
        }
        transaction.commit()?;
        Ok(lost)
    }

    /// Restores the repository from a copy. This also works if the local repository has vanished.
    pub fn restore(&self, from: &Address, channels: &[Channel]) -> Result<Restored> {
        let location = Location::at(from, &(self.settings)(), self.stop)?;
        let (settings, _lock) = self.lock(LostChannels::Accept)?;
        restore::restore(&settings, &location, channels, self.stop)
    }

    /// Copies the repository to the bucket and runs `after_publish`. Returns a summary, or `None`
    /// if neither is configured.
    ///
    /// The repository is first checked for lost files, and stays locked during the copy.
    pub fn sync(&self, mode: SyncMode, on_line: &mut dyn FnMut(&str)) -> Result<Option<String>> {
        let settings = (self.settings)();
        if !settings.syncs() {
            return Ok(None);
        }
        let consequence =
            if settings.s3.is_some() { "nothing was copied" } else { "after_publish was not run" };
        ensure!(
            !self.existing()?.is_empty(),
            "{} contains no repository, so {consequence}",
            settings.top_dir.display()
        );
        let (settings, _lock) = self.lock(LostChannels::Refuse)?;
        for repository in settings.all() {
            losses::refuse(losses::lost_files(&repository, &suite::read_all(&repository.dir)?))?;
        }

        let mut summaries = Vec::new();
        if let Some(table) = &settings.s3 {
            let copied = s3::sync(&settings, table, mode, self.stop);
            self.stop.check()?;
            summaries.push(
                copied.with_context(|| format!("cannot copy the repository to {}", table.url))?,
            );
        }
        if let Some(script) = &settings.after_publish {
            mirror::check_mirror_not_ahead(&settings, self.stop)?;
            mirror::renew_stamp(&settings)?;
            self.after_publish(&settings, script, on_line)?;
            summaries.push("after_publish succeeded".to_owned());
        }
        Ok((!summaries.is_empty()).then(|| summaries.join("; ")))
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

        let result = Supervised::new(command, self.stop).timeout(SYNC_TIMEOUT).stream(|line| {
            on_line(&secret::redact(line));
            Ok(())
        });
        let outcome = match result {
            Ok(status) if status.success() => return Ok(()),
            Ok(status) => process::describe(status),
            Err(error) if error.is::<TimedOut>() => error.to_string(),
            Err(error) => return Err(error),
        };
        let failure = Diagnostic::command_failed(&secret::redact(script.trim()), &outcome);
        Err(anyhow!(failure).context("after_publish failed").with_kind(ErrorKind::Transient))
    }
}

/// Whether retention has dropped this very file, and the channel would no longer accept its
/// release.
fn was_pruned(
    change: &mut Change,
    project: &ProjectName,
    channel: &Channel,
    version: &Version,
    incoming: &Incoming,
) -> bool {
    let catalog = change.catalog(channel);
    let package = &incoming.package;
    catalog.dropped.iter().any(|old| old.file == package.file && old.sha256 == package.sha256)
        && catalog.check_version_increases(project, channel, version).is_err()
}
