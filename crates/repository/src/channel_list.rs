//! The top-level file that lists every channel's directory.
//!
//! The list allows restoring the repository from a server that has no directory listings. It only
//! guides the search, so it needs no signature.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_base::fs;
use debwright_model::{Channel, DistributionName};
use itertools::Itertools;

use crate::settings::Settings;
use crate::suite::{self, DISTS};

pub const NAME: &str = "debwright-channels.txt";
pub(crate) const MAX_SIZE: u64 = 1 << 20;

/// A set of channels, each with its distribution. `None` stands for the top-level repository.
pub(crate) type Channels = BTreeSet<(Option<DistributionName>, Channel)>;

/// Returns the published channels of all local repositories.
pub(crate) fn of(settings: &Settings) -> Result<Channels> {
    let mut channels = Channels::new();
    for repository in settings.all() {
        for channel in suite::published(&repository.dir)? {
            channels.insert((repository.distribution.clone(), channel));
        }
    }
    Ok(channels)
}

/// Renders lines such as `dists/nightly` and `debian12/dists/stable`.
pub(crate) fn render(channels: &Channels) -> String {
    let line = |(distribution, channel): &(Option<DistributionName>, Channel)| match distribution {
        Some(name) => format!("{name}/{DISTS}/{channel}\n"),
        None => format!("{DISTS}/{channel}\n"),
    };
    channels.iter().map(line).collect()
}

/// Parses the list, and skips lines that are not valid.
pub(crate) fn parse(bytes: &[u8]) -> Channels {
    let parse_line = |line: &str| match line.trim().split('/').collect_vec()[..] {
        [DISTS, channel] => Some((None, channel.parse().ok()?)),
        [name, DISTS, channel] => Some((Some(name.parse().ok()?), channel.parse().ok()?)),
        _ => None,
    };
    String::from_utf8_lossy(bytes).lines().filter_map(parse_line).collect()
}

/// Rewrites the list if it is out of date. The caller must hold the repository's lock.
pub(crate) fn update(settings: &Settings) -> Result<()> {
    let path = settings.top_dir.join(NAME);
    let text = render(&of(settings)?);
    if std::fs::read(&path).unwrap_or_default() != text.as_bytes() {
        fs::write_atomic(&path, text.as_bytes(), 0o644)?;
    }
    Ok(())
}
