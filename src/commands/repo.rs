//! `repo`.

use anyhow::{Context, Result, bail, ensure};
use debwright_base::clock::now;
use debwright_base::error::Diagnostic;
use debwright_engine::channels::recovery;
use debwright_engine::lookup;
use debwright_engine::session::Session;
use debwright_engine::stacks::examination::Change;
use debwright_engine::stacks::lock::StackLock;
use debwright_model::config::Config;
use debwright_model::{Channel, DistributionName};
use debwright_repository::{
    Added, ClientSetup, Health, Pruned, Publication, Repositories, Repository, SyncMode,
};
use serde::{Deserialize, Serialize};

use super::command::RepoCommand;

#[derive(Serialize, Deserialize)]
pub enum RepoAnswer {
    Added {
        channel: Channel,
        packages: Vec<Added>,
    },
    Listed(Vec<Publication>),
    Verified(debwright_repository::Verdict),
    Pruned {
        pruned: Pruned,
        at_once: bool,
    },
    Key {
        repository: String,
        setup: ClientSetup,
    },
    Signed {
        channels: Vec<Channel>,
        fingerprints: Vec<String>,
        lost: Vec<String>,
    },
    /// What was done, if there is a bucket or an `after_publish`.
    Synced(Option<String>),
    Restored(debwright_repository::Restored),
}

/// Also returns how the copying failed, if it did so after a change.
pub fn run(command: RepoCommand, session: Session) -> Result<(RepoAnswer, Option<Diagnostic>)> {
    let (repository, all) = (Repository::new(session.config), Repositories::new(session.config));
    let default_channel = debwright_repository::Settings::from(session.config).default_channel();
    let is_at_once = matches!(command, RepoCommand::Prune { now: true });
    let (answer, has_changed) = match command {
        RepoCommand::Add { files, channel, distribution } => {
            distribution.as_ref().map(|name| all.named(name)).transpose()?;
            let channel = channel.unwrap_or(default_channel);
            if let Some(meant) = lookup::similar_channel(session.config, &channel)? {
                bail!(Diagnostic::usage(format!(
                    "there is no channel {channel}, but there is {meant}. Did you mean that one?"
                )));
            }
            let settings =
                debwright_repository::Settings::from(session.config).of(distribution.as_ref());
            let _guard = guard_adding(
                session,
                &channel,
                &debwright_repository::publications_of(&settings, &channel, &files),
            )?;
            let packages = session.writer().add(distribution.as_ref(), &channel, &files)?;
            warn(session)?;
            (RepoAnswer::Added { channel, packages }, true)
        }
        RepoCommand::List { channel, distribution } => {
            (RepoAnswer::Listed(list(&all, channel, distribution)?), false)
        }
        RepoCommand::Verify { url, channel } => {
            (RepoAnswer::Verified(all.verify(url.as_ref(), channel.as_ref(), session.stop)?), false)
        }
        RepoCommand::Prune { now } => {
            let pruned = session.writer().prune(now)?;
            (RepoAnswer::Pruned { pruned, at_once: now }, !all.channel_names()?.is_empty())
        }
        RepoCommand::Key { channel, distribution } => {
            let repository =
                distribution.map_or_else(|| only_one(session.config), |name| all.named(&name))?;
            (key(&repository, channel, default_channel, session)?, false)
        }
        RepoCommand::Sign { force } => {
            let lost = session.writer().sign(force)?;
            lost.iter().for_each(|what| session.warn(what));
            warn(session)?;
            let setups = all.all().into_iter().map(|it| it.client_setup(&default_channel));
            let setup = setups.filter_map(Result::transpose).next().transpose()?;
            let channels = all.channel_names()?.into_iter().collect();
            let fingerprints = setup.map(|setup| setup.fingerprints).unwrap_or_default();
            (RepoAnswer::Signed { channels, fingerprints, lost }, true)
        }
        RepoCommand::Sync => {
            let done = sync(session, SyncMode::Thorough)?;
            recovery::finish_synced(session)?;
            (RepoAnswer::Synced(done), false)
        }
        RepoCommand::Restore { url, channel } => {
            (RepoAnswer::Restored(session.writer().restore(&url, &channel)?), false)
        }
    };
    let care = if is_at_once { SyncMode::NoGrace } else { SyncMode::Usual };
    let failure = has_changed.then(|| sync(session, care).err()).flatten().map(|error| {
        Diagnostic::of(&error).hint(format!(
            "the change is made in {}; run `debwright repo sync` to copy it",
            repository.dir().display()
        ))
    });
    Ok((answer, failure))
}

/// Packages from elsewhere may be a release of a project that others need.
fn guard_adding(session: Session, channel: &Channel, added: &[Publication]) -> Result<StackLock> {
    // With no project, there is nothing to test, and the writer checks the relations itself.
    if session.config.projects.is_empty() {
        return Ok(StackLock::default());
    }
    let guard = StackLock::take(session, added.iter().map(|publication| &publication.project))?;
    let found = Change { channel, added, removed: &[] }.examine(session, &mut |_| {})?;
    ensure!(
        found.breaks.is_empty(),
        "nothing is added, since the stack would break:\n{}\nAdd the packages that fit together in one command.",
        found.describe_breaks()
    );
    found.warnings.into_iter().for_each(|warning| session.warn(warning));
    Ok(guard)
}

fn sync(session: Session, care: SyncMode) -> Result<Option<String>> {
    session.writer().sync(care, &mut |line| session.note(line))
}

/// Of what makes clients refuse the repository, now or soon.
fn warn(session: Session) -> Result<()> {
    let warnings = Health::new(session.config).warnings(now())?;
    warnings.into_iter().for_each(|warning| session.warn(warning));
    Ok(())
}

fn list(
    all: &Repositories,
    channel: Option<Channel>,
    distribution: Option<DistributionName>,
) -> Result<Vec<Publication>> {
    let repositories = match distribution {
        Some(name) => vec![all.named(&name)?],
        None => all.all(),
    };
    let Some(channel) = channel else {
        return Ok(repositories
            .iter()
            .map(Repository::publications)
            .collect::<Result<Vec<_>>>()?
            .concat());
    };
    let known = all.channel_names()?;
    let names: Vec<_> = known.iter().map(Channel::as_str).collect();
    ensure!(
        known.is_empty() || known.contains(&channel),
        "there is no channel {channel}; there is: {}",
        names.join(", ")
    );
    let publications = repositories.iter().map(|it| Ok(it.listing(&channel)?.publications));
    Ok(publications.collect::<Result<Vec<_>>>()?.concat())
}

/// The repository that `repo key` means by itself.
fn only_one(config: &Config) -> Result<Repository> {
    let (settings, top) = (debwright_repository::Settings::from(config), Repository::new(config));
    let names = Vec::from_iter(settings.distributions.keys());
    match names[..] {
        _ if settings.uses_top => Ok(top),
        [only] => Ok(top.of(Some(only))),
        _ => {
            let names = Vec::from_iter(names.iter().map(|name| name.as_str())).join(", ");
            bail!(Diagnostic::usage(format!(
                "name the clients' distribution with --distribution: {names}"
            )))
        }
    }
}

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
    let setup = repository.client_setup(&channel)?.context(
        "nothing is published yet; release something, or create an empty repository with `debwright repo sign`",
    )?;
    if !published.contains(&channel) {
        session.warn(format!("the channel {channel} is not published yet"));
    }
    warn(session)?;
    Ok(RepoAnswer::Key { repository: session.config.apt.name.to_string(), setup })
}
