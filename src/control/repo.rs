//! `repo`.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::command::RepoCommand;
use crate::apt::{self, Added, ClientSetup, Health, Offer, Pruned, Repository};
use crate::base::clock::now;
use crate::base::error::describe;
use crate::model::Channel;
use crate::release::{self, Session};

#[derive(Serialize, Deserialize)]
pub enum RepoAnswer {
    Added {
        channel: Channel,
        packages: Vec<Added>,
    },
    Listed(Vec<Offer>),
    Verified(apt::Verdict),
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
    /// Whether there is an `after_publish`.
    Synced(bool),
}

/// Also returns how `after_publish` failed, if it did so after a change.
pub fn run(command: RepoCommand, session: Session) -> Result<(RepoAnswer, Option<String>)> {
    let repository = Repository::new(session.config);
    let default_channel = apt::Settings::from(session.config).default_channel();
    let (answer, has_changed) = match command {
        RepoCommand::Add { files, channel } => {
            let channel = channel.unwrap_or(default_channel);
            let packages = session.writer().add(&channel, &files)?;
            warn(session)?;
            (RepoAnswer::Added { channel, packages }, true)
        }
        RepoCommand::List { channel } => (RepoAnswer::Listed(list(&repository, channel)?), false),
        RepoCommand::Verify { url, channel } => (
            RepoAnswer::Verified(repository.verify(
                url.as_ref(),
                channel.as_ref(),
                session.stop,
            )?),
            false,
        ),
        RepoCommand::Prune { now } => {
            let pruned = session.writer().prune(now)?;
            (RepoAnswer::Pruned { pruned, at_once: now }, repository.exists()?)
        }
        RepoCommand::Key { channel } => {
            (key(&repository, channel, default_channel, session)?, false)
        }
        RepoCommand::Sign { force } => {
            let lost = session.writer().sign(force)?;
            lost.iter().for_each(|what| session.warn(what));
            warn(session)?;
            let setup = repository.client_setup(&default_channel)?;
            let fingerprints = setup.map(|setup| setup.fingerprints).unwrap_or_default();
            (RepoAnswer::Signed { channels: repository.channel_names()?, fingerprints, lost }, true)
        }
        RepoCommand::Sync => {
            let has_run = sync(session)?;
            release::finish_synced(session)?;
            (RepoAnswer::Synced(has_run), false)
        }
    };
    let failure = has_changed.then(|| sync(session).err()).flatten().map(|error| {
        format!(
            "{}\nThe change is made in {}; to copy it, run `debwright repo sync`",
            describe(&error),
            repository.dir().display()
        )
    });
    Ok((answer, failure))
}

fn sync(session: Session) -> Result<bool> {
    session.writer().sync(&mut |line| session.note(line))
}

/// Of what makes clients refuse the repository, now or soon.
fn warn(session: Session) -> Result<()> {
    let warnings = Health::new(session.config).warnings(now())?;
    warnings.into_iter().for_each(|warning| session.warn(warning));
    Ok(())
}

fn list(repository: &Repository, channel: Option<Channel>) -> Result<Vec<Offer>> {
    let Some(channel) = channel else { return repository.offers() };
    let known = repository.channel_names()?;
    let names: Vec<_> = known.iter().map(Channel::as_str).collect();
    ensure!(
        known.is_empty() || known.contains(&channel),
        "there is no channel {channel}; there is: {}",
        names.join(", ")
    );
    Ok(repository.listing(&channel)?.offers)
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
