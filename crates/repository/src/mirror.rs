//! Prevents `after_publish` from copying an outdated repository over its mirror. After a backup has
//! been restored, such a copy would bring back releases that were rolled back since the backup.
//!
//! If `apt.url` can be read, the mirror is compared with the local repository. Otherwise a stamp
//! file shows whether the local directory is still the directory that was last copied.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, bail};
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_model::Channel;
use debwright_model::config::s3::Address;
use debwright_openpgp::Certificate;
use jiff::Timestamp;

use crate::ahead::reason_ahead;
use crate::catalog::Catalog;
use crate::head::{self, Head};
use crate::location::Location;
use crate::settings::Settings;
use crate::suite::{self, CATALOG, DISTS, Suite};
use crate::{channel_list, keys, snapshots};

/// The name of the stamp file in the top-level directory. The file contains its own inode number
/// and creation time, so a copy of the file no longer matches its contents.
const STAMP: &str = ".sync-stamp";
/// The prefix that `repo sign --force` gives the stamp's contents.
const ACCEPTED: &str = "accepted ";

#[derive(PartialEq)]
enum Stamp {
    /// The stamp matches its file, or there is no stamp yet.
    Original,
    /// The stamp does not match its file, so the directory was restored or moved.
    Copied,
    /// `repo sign --force` has allowed the next copy.
    OverwriteAccepted,
}

enum Comparison {
    /// The mirror cannot be read, or has no channel that a local key has signed.
    Unknown,
    NotAhead,
    Ahead(String),
}

/// Fails if `after_publish` could undo something on the mirror.
pub fn check_mirror_not_ahead(settings: &Settings, stop: &Stop) -> Result<()> {
    // A sync to a bucket does its own comparison, before `after_publish` runs.
    if settings.after_publish.is_none() || settings.s3.is_some() {
        return Ok(());
    }
    let stamp = read_stamp(settings)?;
    if stamp == Stamp::OverwriteAccepted {
        return Ok(());
    }

    let top = settings.top_dir.display();
    let overwrite_hint = "to overwrite the mirror, run `debwright repo sign --force`";
    let comparison = compare(settings, stop).unwrap_or(Comparison::Unknown);
    stop.check()?;
    match comparison {
        Comparison::Ahead(reason) => {
            let url = settings.url.as_deref().unwrap_or_default();
            let message = format!(
                "{reason}. Either another machine publishes there, or {top} is from an older \
                 backup, so after_publish was not run"
            );
            let restore_hint = format!(
                "to continue from the mirror, move {top} away and run \
                 `debwright repo restore {url}`"
            );
            bail!(Diagnostic::new(message).hint(restore_hint).hint(overwrite_hint))
        }
        Comparison::Unknown if stamp == Stamp::Copied => {
            let message = format!(
                "after_publish was not run, because {top} was restored or moved since the last \
                 copy, and copying it could bring back a release that was rolled back"
            );
            let compare_hint = "set apt.url to the mirror, so that debwright can compare the two";
            let restore_hint = format!(
                "to continue from the mirror, move {top} away and run `debwright repo restore URL`"
            );
            bail!(
                Diagnostic::new(message).hint(compare_hint).hint(restore_hint).hint(overwrite_hint)
            )
        }
        _ => Ok(()),
    }
}

/// Marks the local directory as the source of the mirror. Call this before `after_publish` runs.
pub(crate) fn renew_stamp(settings: &Settings) -> Result<()> {
    write_stamp(settings, "")
}

/// Lets the next `after_publish` overwrite the mirror, whatever the mirror contains.
pub(crate) fn accept_overwrite(settings: &Settings) -> Result<()> {
    if settings.after_publish.is_none() { Ok(()) } else { write_stamp(settings, ACCEPTED) }
}

fn write_stamp(settings: &Settings, prefix: &str) -> Result<()> {
    let path = settings.top_dir.join(STAMP);
    let mut file = fs::temp_beside(&path)?;
    let text = format!("{prefix}{}", identity(file.as_file())?);
    file.write_all(text.as_bytes()).with_context(|| format!("cannot write {}", path.display()))?;
    fs::persist(file, &path, 0o644)
}

fn read_stamp(settings: &Settings) -> Result<Stamp> {
    let Ok(file) = File::open(settings.top_dir.join(STAMP)) else { return Ok(Stamp::Original) };
    let expected = identity(&file)?;
    let text = std::io::read_to_string(file).unwrap_or_default();
    Ok(if text == expected {
        Stamp::Original
    } else if text.strip_prefix(ACCEPTED) == Some(&expected) {
        Stamp::OverwriteAccepted
    } else {
        Stamp::Copied
    })
}

/// Returns the file's inode number and creation time, which a copy does not preserve.
fn identity(file: &File) -> Result<String> {
    let metadata = file.metadata()?;
    let created = metadata.created().ok().and_then(|time| Timestamp::try_from(time).ok());
    Ok(format!("{} {}\n", metadata.ino(), created.unwrap_or_default()))
}

/// Compares every channel of the mirror with the local channel. The mirror's files are read before
/// the local files, so that a concurrent publication cannot make the mirror seem ahead.
fn compare(settings: &Settings, stop: &Stop) -> Result<Comparison> {
    let Some(url) = &settings.mirror_url else { return Ok(Comparison::Unknown) };
    let top = Location::at(&Address::Web(url.clone()), settings, stop)?;
    let keys: Vec<_> = keys::own_keys(settings)?.into_iter().map(|key| key.certificate).collect();
    let listed = top.read_if_exists(channel_list::NAME, channel_list::MAX_SIZE)?;
    let local_channels = channel_list::of(settings)?;

    let mut comparison = Comparison::Unknown;
    for entry in local_channels.union(&channel_list::parse(&listed.unwrap_or_default())) {
        let (distribution, channel) = entry;
        let repository = settings.of(distribution.as_ref());
        let location = top.of(&repository);
        let Some(head) = read_head(&location, channel, &keys)? else { continue };
        let reason = if local_channels.contains(entry) {
            reason_channel_is_ahead(&location, &head, &repository, channel)?
        } else if let Some(snapshot) = &head.contents.snapshot
            && snapshots::deleted(&suite::read_all(&repository.dir)?).contains(snapshot)
        {
            None
        } else {
            Some("the channel does not exist locally".to_owned())
        };
        if let Some(reason) = reason {
            let address = format!("{}/{DISTS}/{channel}", location.name());
            let message = format!("{address} is ahead of the local repository: {reason}");
            return Ok(Comparison::Ahead(message));
        }
        comparison = Comparison::NotAhead;
    }
    Ok(comparison)
}

/// Reads a channel's head from the mirror. Returns `None` unless one of `keys` has signed the head.
fn read_head(location: &Location, channel: &Channel, keys: &[Certificate]) -> Result<Option<Head>> {
    let bytes =
        location.read_if_exists(&format!("{DISTS}/{channel}/{}", head::NAME), head::MAX_SIZE)?;
    let head = bytes.and_then(|bytes| Head::parse(&bytes, channel).ok());
    Ok(head.filter(|head| head.is_signed_by(keys)))
}

fn reason_channel_is_ahead(
    location: &Location,
    remote_head: &Head,
    repository: &Settings,
    channel: &Channel,
) -> Result<Option<String>> {
    let local_head = suite::read_head(&repository.dir, channel)?;
    if remote_head.message == local_head.message {
        return Ok(None);
    }
    let index = remote_head.contents.indexes.iter().find(|index| index.path == CATALOG);
    let index = index.context("the mirror's channel has no catalog")?;
    let bytes = location.read_index(&format!("{DISTS}/{channel}/{}", index.by_hash()), index)?;
    let local_suite = Suite::read(&repository.dir, channel)?;
    let remote_catalog = Catalog::parse(&bytes)?;
    Ok(reason_ahead((remote_head, &remote_catalog), (&local_head, &local_suite.catalog)))
}
