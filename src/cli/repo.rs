//! `repo`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Exit;
use super::console::{BAD, Console, Frame, table};
use crate::apt::{Offer, Repository};
use crate::base::clock::now;
use crate::base::error::describe;
use crate::config::apt::RepositoryUrl;
use crate::model::Channel;
use crate::release::Session;
use crate::release::channels::waiting_note;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Publish .deb files that were made elsewhere
    Add {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The channel [default: the one that all projects use, else nightly]
        #[arg(long)]
        channel: Option<Channel>,
    },
    /// List what the channels offer
    List {
        /// Only this channel
        #[arg(long)]
        channel: Option<Channel>,
    },
    /// Check the signatures, the indexes and every package
    Verify {
        /// Check what this address serves, instead of the folder
        url: Option<RepositoryUrl>,
        /// Only this channel
        #[arg(long)]
        channel: Option<Channel>,
    },
    /// Apply retention, and delete the files that no channel needs
    Prune {
        /// Also delete files that are still in their grace period
        #[arg(long)]
        now: bool,
    },
    /// Print a .sources file for clients, with the public key in it
    Key {
        /// The channel [default: the one that all projects use, else nightly]
        #[arg(long)]
        channel: Option<Channel>,
    },
    /// Sign every channel with the configured keys, or create an empty repository
    Sign {
        /// Go on although the old key, the old name, a channel or a package file is lost
        #[arg(long)]
        force: bool,
    },
    /// Run after_publish
    Sync,
}

impl Args {
    /// The paths on the command line, which start at the caller's folder.
    pub fn input_files(&mut self) -> &mut [PathBuf] {
        match &mut self.action {
            Action::Add { files, .. } => files,
            _ => &mut [],
        }
    }
}

pub fn run(args: Args, session: Session, console: &Console) -> Result<Exit> {
    let on_wait = waiting_note(session);
    let repository = &Repository::new(session.config).on_wait(&on_wait);
    match args.action {
        Action::Add { files, channel } => add(repository, &files, channel, session, console),
        Action::List { channel } => list(repository, channel, console),
        Action::Verify { url, channel } => verify(repository, url, channel, session, console),
        Action::Prune { now } => prune(repository, now, session, console),
        Action::Key { channel } => key(repository, channel, session, console),
        Action::Sign { force } => sign(repository, force, session, console),
        Action::Sync => {
            let configured = session.config.apt.after_publish.is_some();
            repository.sync(session.stop, &mut |line| session.note(line))?;
            let text =
                if configured { "after_publish succeeded" } else { "[apt] has no after_publish" };
            console.result(&json!({ "synced": configured }), || text.to_owned())?;
            Ok(Exit::Done)
        }
    }
}

/// Runs `after_publish`. Its failure fails the command, whose result still holds and is printed.
pub(super) fn sync_after_change(session: Session, console: &Console) -> Exit {
    let on_wait = waiting_note(session);
    let repository = Repository::new(session.config).on_wait(&on_wait);
    let Err(error) = repository.sync(session.stop, &mut |line| session.note(line)) else {
        return Exit::Done;
    };
    console.send(Frame::Err(format!(
        "{BAD}error:{BAD:#} {}\nThe change is made in {}; to copy it, run `debwright repo sync`\n",
        describe(&error),
        repository.dir().display()
    )));
    Exit::Failed
}

/// Of what makes clients refuse the repository, now or soon.
fn warn(repository: &Repository, session: Session) -> Result<()> {
    for warning in repository.warnings(now())? {
        session.warn(warning);
    }
    Ok(())
}

fn add(
    repository: &Repository,
    files: &[PathBuf],
    channel: Option<Channel>,
    session: Session,
    console: &Console,
) -> Result<Exit> {
    let channel = channel.unwrap_or_else(|| repository.default_channel());
    let packages = repository.add(&channel, files, session.stop)?;
    warn(repository, session)?;
    let exit = sync_after_change(session, console);
    console.result(&json!({ "channel": channel, "packages": packages }), || {
        let lines = packages.iter().map(|file| {
            let name =
                format!("{} {} ({})", file.package.name, file.version, file.package.architecture);
            match file.added {
                true => format!("added {name} to {channel}\n"),
                false => {
                    format!("{name} was published in {channel} before; the pool has these bytes\n")
                }
            }
        });
        lines.collect()
    })?;
    Ok(exit)
}

fn list(repository: &Repository, channel: Option<Channel>, console: &Console) -> Result<Exit> {
    let mut offers = repository.offers()?;
    if let Some(channel) = &channel {
        let known = repository.channel_names()?;
        let names: Vec<_> = known.iter().map(Channel::as_str).collect();
        ensure!(
            known.is_empty() || known.contains(channel),
            "there is no channel {channel}; there is: {}",
            names.join(", ")
        );
        offers.retain(|offer| offer.channel == *channel);
    }
    let row = |Offer { channel, project, release }: &Offer| {
        let names = release.packages.iter().map(|p| format!("{}:{}", p.name, p.architecture));
        let names = names.collect::<Vec<_>>().join(" ");
        [channel.to_string(), project.to_string(), release.version.to_string(), names]
    };
    console.result(&json!({ "releases": offers }), || match offers.is_empty() {
        true => "no release is published".to_owned(),
        false => table(["CHANNEL", "PROJECT", "VERSION", "PACKAGES"], offers.iter().map(row)),
    })?;
    Ok(Exit::Done)
}

fn verify(
    repository: &Repository,
    url: Option<RepositoryUrl>,
    channel: Option<Channel>,
    session: Session,
    console: &Console,
) -> Result<Exit> {
    let verdict = repository.verify(url.as_ref(), channel.as_ref(), session.stop)?;
    verdict.warnings.iter().for_each(|warning| session.warn(warning));
    console.result(&verdict, || {
        let channels: Vec<_> = verdict.channels.iter().map(Channel::as_str).collect();
        match verdict.problems.is_empty() {
            true => format!(
                "{}: signatures, indexes and {} package files are good",
                channels.join(", "),
                verdict.packages
            ),
            false => verdict
                .problems
                .iter()
                .map(|text| format!("{BAD}problem:{BAD:#} {text}\n"))
                .collect(),
        }
    })?;
    Ok(if verdict.problems.is_empty() { Exit::Done } else { Exit::Failed })
}

fn prune(repository: &Repository, now: bool, session: Session, console: &Console) -> Result<Exit> {
    let pruned = repository.prune(now, session.stop)?;
    let exit = if repository.exists()? { sync_after_change(session, console) } else { Exit::Done };
    console.result(&pruned, || {
        let releases = pruned.releases.iter();
        let text: String = releases
            .map(|r| format!("took {} {} out of {}\n", r.project, r.version, r.channel))
            .collect();
        let size = indicatif::HumanBytes(pruned.freed_bytes);
        text + &match pruned.deleted.len() {
            0 if now => "no file to delete".to_owned(),
            0 => "no file to delete; --now also deletes those in their grace period".to_owned(),
            1 => format!("deleted 1 file ({size})"),
            count => format!("deleted {count} files ({size})"),
        }
    })?;
    Ok(exit)
}

fn key(
    repository: &Repository,
    channel: Option<Channel>,
    session: Session,
    console: &Console,
) -> Result<Exit> {
    let published = repository.channel_names()?;
    let channel = channel.unwrap_or_else(|| match published.as_slice() {
        [only] => only.clone(),
        _ => repository.default_channel(),
    });
    let setup = repository.client_setup(&channel)?.context(
        "nothing is published yet; release something, or create an empty repository with `debwright repo sign`",
    )?;
    if !published.contains(&channel) {
        session.warn(format!("the channel {channel} is not published yet"));
    }
    warn(repository, session)?;
    console.result(&setup, || {
        format!(
            "# Save as /etc/apt/sources.list.d/{}.sources. Key: {}\n\
             # To follow key changes, install {} and set\n\
             # Signed-By to {}\n{}",
            session.config.apt.name,
            setup.fingerprints.join(", "),
            setup.keyring_package,
            setup.keyring_file,
            setup.sources
        )
    })?;
    Ok(Exit::Done)
}

fn sign(repository: &Repository, force: bool, session: Session, console: &Console) -> Result<Exit> {
    let lost = repository.sign(force, session.stop)?;
    lost.iter().for_each(|what| session.warn(what));
    warn(repository, session)?;
    let exit = sync_after_change(session, console);
    let channels = repository.channel_names()?;
    let setup = repository.client_setup(&repository.default_channel())?;
    let fingerprints = setup.map(|setup| setup.fingerprints).unwrap_or_default();
    console.result(
        &json!({ "channels": channels, "fingerprints": fingerprints, "warnings": lost }),
        || {
            let names: Vec<_> = channels.iter().map(Channel::as_str).collect();
            format!("signed {} with {}", names.join(", "), fingerprints.join(", "))
        },
    )?;
    Ok(exit)
}
