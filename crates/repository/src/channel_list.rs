//! A file at the top that names every channel's directory, for whoever restores the repository from
//! a server that lists no directories. It is only a hint, so it needs no signature.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_base::fs;
use debwright_model::{Channel, DistributionName};

use crate::settings::Settings;
use crate::suite::{self, DISTS};

pub const NAME: &str = "debwright-channels.txt";
pub const MAX_SIZE: u64 = 1 << 20;

pub type Channels = BTreeSet<(Option<DistributionName>, Channel)>;

pub fn of(settings: &Settings) -> Result<Channels> {
    let mut all = Channels::new();
    for each in settings.all() {
        all.extend(
            suite::published(&each.dir)?.into_iter().map(|it| (each.distribution.clone(), it)),
        );
    }
    Ok(all)
}

/// Lines such as `dists/nightly` and `debian12/dists/stable`.
pub fn render(channels: &Channels) -> String {
    let line = |(distribution, channel): &(Option<DistributionName>, Channel)| match distribution {
        Some(name) => format!("{name}/{DISTS}/{channel}\n"),
        None => format!("{DISTS}/{channel}\n"),
    };
    channels.iter().map(line).collect()
}

pub fn parse(bytes: &[u8]) -> Channels {
    let read = |line: &str| match Vec::from_iter(line.trim().split('/'))[..] {
        [DISTS, channel] => Some((None, channel.parse().ok()?)),
        [name, DISTS, channel] => Some((Some(name.parse().ok()?), channel.parse().ok()?)),
        _ => None,
    };
    String::from_utf8_lossy(bytes).lines().filter_map(read).collect()
}

/// For the holder of the repository's lock.
pub fn update(settings: &Settings) -> Result<()> {
    let (path, text) = (settings.top.join(NAME), render(&of(settings)?));
    if std::fs::read(&path).unwrap_or_default() != text.as_bytes() {
        fs::write_atomic(&path, text.as_bytes(), 0o644)?;
    }
    Ok(())
}
