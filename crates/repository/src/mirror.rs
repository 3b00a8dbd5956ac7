//! Keeps `after_publish` from copying an outdated repository over its mirror. After a backup has been
//! restored, that would bring back releases that were rolled back since.
//!
//! Where `apt.url` can be read, the mirror itself tells whether it is ahead. Where it cannot, a stamp
//! tells whether this is still the directory that was copied last.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, bail};
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_model::Channel;
use debwright_model::config::s3::Address;
use debwright_openpgp::Certificate;
use jiff::Timestamp;

use crate::ahead::why_ahead;
use crate::catalog::Catalog;
use crate::head::{self, Head};
use crate::location::Place;
use crate::settings::Settings;
use crate::suite::{self, CATALOG, DISTS, Suite};
use crate::{channel_list, keys};

/// In the repository's top directory. It contains its own inode number and creation time, so a copy
/// of it no longer matches its content.
const STAMP: &str = ".sync-stamp";
/// Starts the stamp after `repo sign --force`.
const ACCEPTED: &str = "accepted ";

#[derive(PartialEq)]
enum Stamp {
    /// Also where there is none yet.
    Original,
    Copied,
    OverwriteAccepted,
}

enum Comparison {
    /// The mirror cannot be read, or has no channel that our keys have signed.
    Unknown,
    NotAhead,
    Ahead(String),
}

/// Fails if `after_publish` could undo something on the mirror.
pub fn refuse_outdated(settings: &Settings, stop: &Stop) -> Result<()> {
    // A bucket is compared in any case, and before `after_publish` runs.
    if settings.after_publish.is_none() || settings.s3.is_some() {
        return Ok(());
    }
    let stamp = read_stamp(settings)?;
    if stamp == Stamp::OverwriteAccepted {
        return Ok(());
    }
    let top = settings.top.display();
    let comparison = compare(settings, stop).unwrap_or(Comparison::Unknown);
    stop.check()?;
    match comparison {
        Comparison::Ahead(why) => bail!(
            "{why}. after_publish was not run. Another machine publishes there, or {top} is from an older backup. To go on from the mirror, move {top} away and run `debwright repo restore {}`. To overwrite the mirror, run `debwright repo sign --force`",
            settings.url.as_deref().unwrap_or_default()
        ),
        Comparison::Unknown if stamp == Stamp::Copied => bail!(
            "{top} was restored or moved since after_publish last ran, so copying it could bring back a release that was rolled back. after_publish was not run. Set apt.url to the mirror, so that the two can be compared, or move {top} away and run `debwright repo restore URL`. To overwrite the mirror, run `debwright repo sign --force`"
        ),
        _ => Ok(()),
    }
}

/// Called before `after_publish` runs.
pub fn renew_stamp(settings: &Settings) -> Result<()> {
    write_stamp(settings, "")
}

/// Lets the next `after_publish` overwrite the mirror, whatever that contains.
pub fn accept_overwrite(settings: &Settings) -> Result<()> {
    if settings.after_publish.is_none() { Ok(()) } else { write_stamp(settings, ACCEPTED) }
}

fn write_stamp(settings: &Settings, prefix: &str) -> Result<()> {
    let path = settings.top.join(STAMP);
    let mut file = fs::temp_beside(&path)?;
    let text = format!("{prefix}{}", identity(file.as_file())?);
    file.write_all(text.as_bytes()).with_context(|| format!("cannot write {}", path.display()))?;
    fs::persist(file, &path, 0o644)
}

fn read_stamp(settings: &Settings) -> Result<Stamp> {
    let Ok(file) = File::open(settings.top.join(STAMP)) else { return Ok(Stamp::Original) };
    let own = identity(&file)?;
    let text = std::io::read_to_string(file).unwrap_or_default();
    Ok(if text == own {
        Stamp::Original
    } else if text.strip_prefix(ACCEPTED) == Some(&own) {
        Stamp::OverwriteAccepted
    } else {
        Stamp::Copied
    })
}

fn identity(file: &File) -> Result<String> {
    let metadata = file.metadata()?;
    let created = metadata.created().ok().and_then(|time| Timestamp::try_from(time).ok());
    Ok(format!("{} {}\n", metadata.ino(), created.unwrap_or_default()))
}

/// Reads each of the mirror's files before ours, so a publish in between cannot make it seem ahead.
fn compare(settings: &Settings, stop: &Stop) -> Result<Comparison> {
    let Some(url) = &settings.mirror_url else { return Ok(Comparison::Unknown) };
    let top = Place::at(&Address::Web(url.clone()), settings, stop)?;
    let keys: Vec<_> = keys::own_keys(settings)?.into_iter().map(|key| key.certificate).collect();
    let listed = top.read_if_there(channel_list::NAME, channel_list::MAX_SIZE)?;
    let ours = channel_list::of(settings)?;
    let mut comparison = Comparison::Unknown;
    for entry in ours.union(&channel_list::parse(&listed.unwrap_or_default())) {
        let (distribution, channel) = entry;
        let repository = settings.of(distribution.as_ref());
        let place = top.of(&repository);
        let Some(head) = read_head(&place, channel, &keys)? else { continue };
        let why = if ours.contains(entry) {
            why_channel_is_ahead(&place, &head, &repository, channel)?
        } else {
            Some("we have no such channel".to_owned())
        };
        if let Some(why) = why {
            let address = format!("{}/{DISTS}/{channel}", place.name());
            return Ok(Comparison::Ahead(format!("{address} is ahead of ours: {why}")));
        }
        comparison = Comparison::NotAhead;
    }
    Ok(comparison)
}

/// `None` unless one of our keys has signed it.
fn read_head(place: &Place, channel: &Channel, keys: &[Certificate]) -> Result<Option<Head>> {
    let bytes =
        place.read_if_there(&format!("{DISTS}/{channel}/{}", head::NAME), head::MAX_SIZE)?;
    let head = bytes.and_then(|bytes| Head::parse(&bytes, channel).ok());
    Ok(head.filter(|head| head.is_signed_by(keys)))
}

fn why_channel_is_ahead(
    place: &Place,
    theirs: &Head,
    repository: &Settings,
    channel: &Channel,
) -> Result<Option<String>> {
    let our_head = suite::read_head(&repository.dir, channel)?;
    if theirs.message == our_head.message {
        return Ok(None);
    }
    let index = theirs.contents.indexes.iter().find(|index| index.path == CATALOG);
    let index = index.context("the mirror's channel has no catalog")?;
    let bytes = place.read_index(&format!("{DISTS}/{channel}/{}", index.by_hash()), index)?;
    let ours = Suite::read(&repository.dir, channel)?;
    Ok(why_ahead((theirs, &Catalog::parse(&bytes)?), (&our_head, &ours.catalog)))
}
