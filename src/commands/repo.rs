//! The `repo` commands, which inspect and maintain the APT repository.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::clock::now;
use debwright_base::error::{Diagnostic, ResultExt};
use debwright_engine::channels::{recovery, snapshots};
use debwright_engine::lookup;
use debwright_engine::session::Session;
use debwright_engine::stacks::examination::Change;
use debwright_engine::stacks::lock::StackLock;
use debwright_model::config::Config;
use debwright_model::{Channel, DistributionName};
use debwright_repository::{
    Added, ClientSetup, Exported, Health, Pruned, Publication, Repositories, Repository, Restored,
    Settings, Snapshot, SyncMode, VerifyReport, publications_of,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::RepoCommand;

/// The result of a [`RepoCommand`].
#[derive(Serialize, Deserialize)]
pub enum RepoAnswer {
    Added {
        channel: Channel,
        packages: Vec<Added>,
    },
    Listed {
        publications: Vec<Publication>,
        snapshots: Vec<Snapshot>,
    },
    Snapshot {
        snapshot: Snapshot,
        deleted: bool,
    },
    Exported {
        channel: Channel,
        directory: PathBuf,
        exported: Exported,
    },
    Verified(VerifyReport),
    Pruned {
        pruned: Pruned,
        at_once: bool,
    },
    Key {
        repository: String,
        channel: Channel,
        setup: ClientSetup,
    },
    Signed {
        channels: Vec<Channel>,
        fingerprints: Vec<String>,
        lost: Vec<String>,
    },
    /// A summary of the sync, or `None` if neither a bucket nor `after_publish` is configured.
    Synced(Option<String>),
    Restored(Restored),
}

/// Runs the command, and syncs the repository if the command has changed it.
///
/// A failure of that sync is returned beside the answer, because the change stays in effect.
pub fn run(command: RepoCommand, session: Session) -> Result<(RepoAnswer, Option<Diagnostic>)> {
    let repository = Repository::new(session.config);
    let repositories = Repositories::new(session.config);
    let default_channel = Settings::from(session.config).default_channel();
    let sync_mode = match command {
        RepoCommand::Prune { now: true } => SyncMode::NoGrace,
        _ => SyncMode::Incremental,
    };

    let (answer, has_changed) = match command {
        RepoCommand::Add { files, channel, distribution } => {
            if let Some(name) = &distribution {
                // This fails if there is no such distribution.
                repositories.named(name)?;
            }
            let channel = channel.unwrap_or(default_channel);
            if let Some(similar) = lookup::similar_channel(session.config, &channel)? {
                bail!(
                    Diagnostic::usage(format!("there is no channel {channel}"))
                        .hint(format!("did you mean {similar}?"))
                );
            }
            let settings = Settings::from(session.config).of(distribution.as_ref());
            let publications = publications_of(&settings, &channel, &files);
            let _lock = lock_and_check_stack(session, &channel, &publications)?;
            let packages = session.writer().add(distribution.as_ref(), &channel, &files)?;
            warn_about_health(session)?;
            (RepoAnswer::Added { channel, packages }, true)
        }
        RepoCommand::List { channel, distribution } => {
            let mut snapshots = repositories.snapshots()?;
            if let Some(name) = &channel {
                snapshots.retain(|snapshot| [&snapshot.name, &snapshot.channel].contains(&name));
            }
            let publications = list(&repositories, channel, distribution)?;
            (RepoAnswer::Listed { publications, snapshots }, false)
        }
        RepoCommand::Snapshot { name, channel, at, delete } => {
            let snapshot = match channel {
                Some(channel) => snapshots::create(session, &name, &channel, at)?,
                None => snapshots::delete(session, &name)?,
            };
            (RepoAnswer::Snapshot { snapshot, deleted: delete }, true)
        }
        RepoCommand::Export { channel, out } => {
            let directory = std::path::absolute(out)?;
            let exported = session.writer().export(&channel, &directory)?;
            (RepoAnswer::Exported { channel, directory, exported }, false)
        }
        RepoCommand::Verify { url, channel } => {
            let report = repositories.verify(url.as_ref(), channel.as_ref(), session.stop)?;
            (RepoAnswer::Verified(report), false)
        }
        RepoCommand::Prune { now } => {
            let pruned = session.writer().prune(now)?;
            let has_channels = !repositories.channel_names()?.is_empty();
            (RepoAnswer::Pruned { pruned, at_once: now }, has_channels)
        }
        RepoCommand::Key { channel, distribution } => {
            let repository = match distribution {
                Some(name) => repositories.named(&name)?,
                None => default_repository(session.config)?,
            };
            (key(&repository, channel, default_channel, session)?, false)
        }
        RepoCommand::Sign { force } => {
            let lost = session.writer().sign(force)?;
            for loss in &lost {
                session.warn(loss);
            }
            warn_about_health(session)?;
            let setup = repositories
                .all()
                .into_iter()
                .find_map(|repository| repository.client_setup(&default_channel).transpose())
                .transpose()?;
            let channels = repositories.channel_names()?.into_iter().collect();
            let fingerprints = setup.map(|setup| setup.fingerprints).unwrap_or_default();
            (RepoAnswer::Signed { channels, fingerprints, lost }, true)
        }
        RepoCommand::Sync => {
            let done = sync(session, SyncMode::Full)?;
            recovery::finish_synced(session)?;
            (RepoAnswer::Synced(done), false)
        }
        RepoCommand::Restore { url, channel } => {
            (RepoAnswer::Restored(session.writer().restore(&url, &channel)?), false)
        }
    };

    if has_changed && let Err(error) = sync(session, sync_mode) {
        let failure = Diagnostic::of(&error).hint(format!(
            "the change is made in {}; run `debwright repo sync` to copy it",
            repository.dir().display()
        ));
        return Ok((answer, Some(failure)));
    }
    Ok((answer, None))
}

/// Locks the affected projects, and fails if adding the packages would break the stack.
///
/// Packages from elsewhere may be a release of a project that other projects depend on.
fn lock_and_check_stack(
    session: Session,
    channel: &Channel,
    added: &[Publication],
) -> Result<StackLock> {
    // Without projects there is nothing to test, and the writer checks the relations itself.
    if session.config.projects.is_empty() {
        return Ok(StackLock::default());
    }
    let lock = StackLock::take(session, added.iter().map(|publication| &publication.project))?;
    let examination = Change { channel, added, removed: &[] }.examine(session, &mut |_| {})?;
    ensure!(
        examination.breaks.is_empty(),
        Diagnostic::new(format!(
            "nothing is added, since the stack would break:\n{}",
            examination.describe_breaks()
        ))
        .hint("add the packages that belong together in one command")
    );
    for warning in examination.warnings {
        session.warn(warning);
    }
    Ok(lock)
}

fn sync(session: Session, mode: SyncMode) -> Result<Option<String>> {
    session.writer().sync(mode, &mut |line| session.note(line))
}

/// Warns about anything that makes clients refuse the repository, or that soon will.
fn warn_about_health(session: Session) -> Result<()> {
    for warning in Health::new(session.config).warnings(now())? {
        session.warn(warning);
    }
    Ok(())
}

/// The published releases, optionally of only one channel or distribution.
fn list(
    repositories: &Repositories,
    channel: Option<Channel>,
    distribution: Option<DistributionName>,
) -> Result<Vec<Publication>> {
    let selected = match distribution {
        Some(name) => vec![repositories.named(&name)?],
        None => repositories.all(),
    };
    if let Some(channel) = &channel {
        let known = repositories.suite_names()?;
        ensure!(
            known.is_empty() || known.contains(channel),
            "there is no channel {channel}; the channels are: {}",
            known.iter().join(", ")
        );
    }

    let mut publications = Vec::new();
    for repository in &selected {
        match &channel {
            Some(channel) => publications.extend(repository.listing(channel)?.publications),
            None => publications.extend(repository.publications()?),
        }
    }
    Ok(publications)
}

/// The repository that `repo key` uses without `--distribution`.
fn default_repository(config: &Config) -> Result<Repository> {
    let settings = Settings::from(config);
    let top = Repository::new(config);
    if settings.uses_top {
        return Ok(top);
    }
    let names: Vec<_> = settings.distributions.keys().collect();
    match names[..] {
        [only] => Ok(top.of(Some(only))),
        _ => {
            bail!(Diagnostic::usage("each distribution has its own repository").cli_hint(format!(
                "name the clients' distribution with --distribution: {}",
                names.iter().join(", ")
            )))
        }
    }
}

/// Returns what a client needs in order to use a channel of the repository.
fn key(
    repository: &Repository,
    channel: Option<Channel>,
    default_channel: Channel,
    session: Session,
) -> Result<RepoAnswer> {
    let published = repository.channel_names()?;
    let channel = channel.unwrap_or_else(|| match published.as_slice() {
        [only] => only.clone(),
        _ => default_channel,
    });
    let setup = repository
        .client_setup(&channel)?
        .context("nothing is published yet")
        .hint("make a release, or create an empty repository with `debwright repo sign`")?;
    if !repository.suite_names()?.contains(&channel) {
        session.warn(format!("the channel {channel} is not published yet"));
    }
    warn_about_health(session)?;
    Ok(RepoAnswer::Key { repository: session.config.apt.name.to_string(), channel, setup })
}
