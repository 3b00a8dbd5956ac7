//! Changing the repository: publish, add, withdraw, prune, sign, sync.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::change::Change;
use super::incoming::Incoming;
use super::repository::Repository;
use super::settings::Settings;
use super::{head, keyring, losses, suite};
use crate::base::error::{CommandFailed, Transient};
use crate::base::fs::{self, Lock};
use crate::base::process::{self, Supervised, TimedOut};
use crate::base::secret;
use crate::base::stop::Stop;
use crate::deb::Deb;
use crate::model::{Artifact, Channel, ProjectName};
use crate::version::DebVersion;

const SYNC_TIMEOUT: Duration = Duration::from_secs(3600);

/// A file that was given to [`Repository::add`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Added {
    pub project: ProjectName,
    pub version: DebVersion,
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
    pub project: ProjectName,
    pub version: DebVersion,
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

    /// The lock lies in the repository, so that configs with different state folders share it.
    fn lock(&self, despite_losses: bool) -> Result<(Settings, Lock)> {
        let mut settings = (self.settings)();
        loop {
            // Taking the lock would create the folder where the repository should be mounted.
            losses::refuse(losses::lost_channels(&settings)?.filter(|_| !despite_losses))?;
            let (folder, path) = (settings.dir.clone(), settings.dir.join(".lock"));
            fs::create_dir(&folder, 0o755)?;
            let lock = Lock::acquire(&path, self.stop, &self.on_wait)?;
            // Whoever copies the tree should not stumble over it. Only its owner can see to that.
            let _ = std::fs::set_permissions(&path, PermissionsExt::from_mode(0o644));
            settings = (self.settings)();
            if settings.dir == folder {
                return Ok((settings, lock));
            }
        }
    }

    fn begin(&self) -> Result<Change<'a>> {
        let (settings, lock) = self.lock(false)?;
        Change::begin(settings, lock, self.stop)
    }

    /// Adds a release to a channel, all packages at once, and applies retention. Safe to repeat.
    pub fn publish(
        &self,
        project: &ProjectName,
        channel: &Channel,
        version: &DebVersion,
        packages: &[Artifact],
    ) -> Result<()> {
        ensure!(!packages.is_empty(), "{project} {version} has no package to publish");
        let read =
            |package: &Artifact| Incoming::new(&Deb::open(&package.path)?, package.sha256.clone());
        let packages = packages.iter().map(read).collect::<Result<Vec<_>>>()?;
        let mut change = self.begin()?;
        for incoming in packages {
            change.add(project, channel, version, incoming)?;
        }
        change.retain(project, channel);
        change.commit()
    }

    /// Adds packages from elsewhere, all or none. Each counts as part of a release of its source
    /// package.
    pub fn add(&self, channel: &Channel, files: &[PathBuf]) -> Result<Vec<Added>> {
        let (mut packages, keyring) = (Vec::new(), keyring::package_name(&(self.settings)().name));
        for file in files {
            let deb = Deb::open(file)?;
            deb.walk(|_| Ok(self.stop.check()?))?;
            ensure!(
                deb.name != keyring,
                "{} has the name of the repository's own keyring package",
                file.display()
            );
            let (project, version) = source_of(&deb)
                .with_context(|| format!("{} cannot be published", file.display()))?;
            packages.push((project, version, Incoming::new(&deb, fs::sha256(file)?)?));
        }
        packages.sort_by(|a, b| {
            (&a.0, &a.1, &a.2.package.version).cmp(&(&b.0, &b.1, &b.2.package.version))
        });

        let mut change = self.begin()?;
        let mut outcomes = Vec::new();
        for (project, version, incoming) in packages {
            let (package, from) = (incoming.package.clone(), incoming.from.clone());
            let withdrawn = change.catalog(channel).has_withdrawn(&project, &version);
            let pruned =
                !withdrawn && has_left(&mut change, &project, channel, &version, &incoming);
            let add = || change.add(&project, channel, &version, incoming);
            let added =
                !pruned && add().with_context(|| format!("cannot add {}", from.display()))?;
            outcomes.push(Added {
                project,
                version: package.version.clone(),
                package: package.artifact(&change.settings.dir),
                added,
            });
        }
        for project in outcomes.iter().map(|added| &added.project).collect::<BTreeSet<_>>() {
            change.retain(project, channel);
        }
        change.commit()?;
        Ok(outcomes)
    }

    /// Takes a release out of a channel for good. Its files stay for the grace period. Safe to
    /// repeat, and also for a release that retention has taken out meanwhile.
    pub fn withdraw(
        &self,
        project: &ProjectName,
        channel: &Channel,
        version: &DebVersion,
    ) -> Result<()> {
        let mut change = self.begin()?;
        let now = change.now;
        let suite = change.suite(channel);
        if !suite.catalog.has_withdrawn(project, version) {
            suite.catalog.withdraw(project, version, now);
            suite.changed = true;
        }
        change.commit()
    }

    /// Applies retention everywhere, and deletes the files that nothing needs. With `at_once`, no
    /// file has a grace period.
    pub fn prune(&self, at_once: bool) -> Result<Pruned> {
        if Repository::new((self.settings)()).channel_names()?.is_empty() {
            return Ok(Pruned::default());
        }
        let mut change = self.begin()?;
        let (mut places, mut releases) = (Vec::new(), Vec::new());
        for suite in &mut change.suites {
            suite.changed |= suite.needs_repair();
            places
                .extend(suite.catalog.projects.keys().map(|p| (p.clone(), suite.channel.clone())));
        }
        for (project, channel) in places {
            for release in change.retain(&project, &channel) {
                let (channel, project) = (channel.clone(), project.clone());
                releases.push(PrunedRelease { channel, project, version: release.version });
            }
        }
        let grace = if at_once { Duration::ZERO } else { change.settings.grace };
        let freed = change.commit_and_sweep(grace)?;
        Ok(Pruned { releases, deleted: freed.files, freed_bytes: freed.bytes })
    }

    /// Writes and signs every channel again; in a new repository, the projects' channels, empty.
    /// With `force` it goes on where something is lost, and returns what is.
    pub fn sign(&self, force: bool) -> Result<Vec<String>> {
        let (settings, lock) = self.lock(force)?;
        let (mut change, lost) = match force {
            true => Change::begin_despite_losses(settings, lock, self.stop)?,
            false => (Change::begin(settings, lock, self.stop)?, Vec::new()),
        };
        if change.suites.is_empty() {
            let default = change.settings.default_channel();
            for channel in change.settings.channels.clone().iter().chain([&default]) {
                change.suite(channel);
            }
        }
        change.suites.iter_mut().for_each(|suite| suite.changed = true);
        change.commit()?;
        Ok(lost)
    }

    /// Runs `after_publish`, and returns whether there is one. The repository is whole and stands
    /// still meanwhile.
    pub fn sync(&self, on_line: &mut dyn FnMut(&str)) -> Result<bool> {
        let repository = Repository::new((self.settings)());
        if repository.settings.after_publish.is_none() {
            return Ok(false);
        }
        ensure!(
            !repository.channel_names()?.is_empty(),
            "{} holds no repository, so after_publish was not run",
            repository.dir().display()
        );
        let (settings, _lock) = self.lock(false)?;
        let Some(script) = &settings.after_publish else { return Ok(false) };
        losses::refuse(losses::lost_files(&settings, &suite::read_all(&settings.dir)?))?;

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
            Ok(status) if status.success() => return Ok(true),
            Ok(status) => process::describe(status),
            Err(error) if error.is::<TimedOut>() => error.to_string(),
            Err(error) => return Err(error),
        };
        let failed = CommandFailed { command: secret::redact(script.trim()), how };
        Err(anyhow!(failed).context(Transient("after_publish failed".to_owned())))
    }
}

/// Whether the channel once listed these bytes, and would not take their release now.
fn has_left(
    change: &mut Change,
    project: &ProjectName,
    channel: &Channel,
    version: &DebVersion,
    incoming: &Incoming,
) -> bool {
    let (catalog, package) = (change.catalog(channel), &incoming.package);
    catalog.dropped.iter().any(|old| old.file == package.file && old.sha256 == package.sha256)
        && catalog.check_rises(project, channel, version).is_err()
}

/// The source package and its version, from a field such as `Source: gcc-12 (12.2.0-14)`.
fn source_of(deb: &Deb) -> Result<(ProjectName, DebVersion)> {
    let source = deb.control.get("Source").filter(|source| !source.is_empty()).unwrap_or(&deb.name);
    let (name, version) = match source.split_once('(') {
        Some((name, version)) => {
            let version = version.trim_end_matches(')').trim().parse();
            (name.trim(), version.map_err(|why: String| anyhow!("in its Source field, {why}"))?)
        }
        None => (source, deb.version.clone()),
    };
    // Package names may hold a `+` and be of any length; project names may not.
    let project = name.replace('+', "_").parse().or_else(|_| {
        let start: String = name.chars().filter(char::is_ascii_alphanumeric).take(48).collect();
        format!("{start}{}", &head::sha256(name.as_bytes())[..12]).parse()
    });
    Ok((project.map_err(|why: String| anyhow!(why))?, version))
}
