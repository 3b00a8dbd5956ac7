//! Noticing that something that clients rely on is gone: a channel, a pool file, the key, the name.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use debwright_base::fs;
use debwright_model::Channel;
use serde::{Deserialize, Serialize};

use crate::pool;
use crate::settings::Settings;
use crate::signers::Keys;
use crate::suite::{self, Suite};

const FORMAT: u32 = 1;

/// Kept outside the repository, to tell one that has vanished from one that never was.
#[derive(Serialize, Deserialize)]
struct Marker {
    format: u32,
    channels: BTreeSet<Channel>,
}

pub(super) struct Loss {
    pub what: String,
    remedy: &'static str,
}

/// Fails with the first loss.
pub(super) fn refuse(losses: impl IntoIterator<Item = Loss>) -> Result<()> {
    match losses.into_iter().next() {
        Some(Loss { what, remedy }) => bail!("{what}. {remedy}, run `debwright repo sign --force`"),
        None => Ok(()),
    }
}

fn remembered_channels(settings: &Settings) -> Result<BTreeSet<Channel>> {
    let path = settings.marker();
    if !path.try_exists().with_context(|| format!("cannot read {}", path.display()))? {
        return Ok(BTreeSet::new());
    }
    let marker = serde_json::from_slice::<Marker>(&fs::read_limited(&path, 1 << 20)?).ok();
    let marker = marker.filter(|marker| marker.format == FORMAT).with_context(|| {
        format!(
            "{} is damaged or from a newer debwright; if the repository is whole, delete that file",
            path.display()
        )
    })?;
    Ok(marker.channels)
}

pub fn remember_channels(settings: &Settings, channels: BTreeSet<Channel>) -> Result<()> {
    if remembered_channels(settings)? == channels {
        return Ok(());
    }
    fs::create_dir(settings.state.path(), 0o755)?;
    let json = serde_json::to_vec(&Marker { format: FORMAT, channels })?;
    fs::write_atomic(&settings.marker(), &json, 0o644)
}

pub fn lost_channels(settings: &Settings) -> Result<Option<Loss>> {
    // The marker is written after a channel, so it is read before.
    let remembered = remembered_channels(settings)?;
    let present = suite::published(&settings.dir)?;
    let lost: Vec<_> =
        remembered.iter().filter(|c| !present.contains(c)).map(Channel::as_str).collect();
    let dir = settings.dir.display().to_string();
    Ok((!lost.is_empty()).then(|| Loss {
        what: if present.is_empty() {
            format!("the repository has vanished from {dir}; it held {}", lost.join(", "))
        } else {
            format!("the channel {} has vanished from {dir}", lost.join(", "))
        },
        remedy: "Mount or restore it, or correct [apt] dir. To go on without it",
    }))
}

pub fn lost_files(settings: &Settings, suites: &[Suite]) -> Option<Loss> {
    let root = &settings.dir;
    let packages = suites.iter().flat_map(|suite| suite.catalog.packages());
    let lost: BTreeSet<_> = packages.filter(|p| !pool::holds(root, p)).map(|p| &p.file).collect();
    let more = match lost.len() {
        0 | 1 => String::new(),
        count => format!(" (and {} more)", count - 1),
    };
    Some(Loss {
        what: format!(
            "the published file {} is missing or cut short{more}",
            root.join(lost.first()?).display()
        ),
        remedy: "Restore it from a backup or a mirror. To take its release out instead",
    })
}

/// What would stop `apt update` on every client of these channels.
pub fn lost_trust(settings: &Settings, suites: &[Suite], keys: &Keys) -> Vec<Loss> {
    let mut losses = Vec::new();
    for (channel, head) in suites.iter().filter_map(|s| Some((&s.channel, s.head.as_ref()?))) {
        if !keys.have_signed(&head.message) {
            let (issuers, ours) = (head.message.issuers(), keys.fingerprints());
            losses.push(if issuers.iter().any(|issuer| ours.contains(issuer)) { Loss {
                what: format!("the InRelease of {channel} was changed after it was signed"),
                remedy: "Restore it from a backup. To sign the channel as it is",
            } } else { Loss {
                what: format!(
                    "clients of {channel} trust the key {}, which is not among the signing keys ({})",
                    issuers.join(", "),
                    ours.join(", ")
                ),
                remedy: "List the old and the new key in [apt] signing_keys. To make every \
                         client fetch the new key by hand instead",
            } });
        }
        let (old, new) = (&head.contents.origin, &settings.name);
        if old != new.as_str() {
            losses.push(Loss {
                what: format!(
                    "clients of {channel} know the repository as {old:?}, not {:?}",
                    new.as_str()
                ),
                remedy: "Change [apt] name back. To make every client confirm the new name instead",
            });
        }
    }
    losses
}
