//! Restores the repository from a copy.
//!
//! Everything is fetched and verified against the local signing keys before any channel appears. An
//! interrupted restore continues where it stopped when it is repeated.

use std::collections::BTreeSet;
use std::io::{Read, Write};

use anyhow::{Context, Result, bail, ensure};
use debwright_base::clock::now;
use debwright_base::error::Diagnostic;
use debwright_base::stop::Stop;
use debwright_base::{fault, fs};
use debwright_model::Channel;
use debwright_openpgp::Certificate;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::catalog::{Catalog, within};
use crate::channel_list::{self, Channels};
use crate::head::{self, Head};
use crate::keys::{self, PUBLIC_KEY};
use crate::location::{Location, Missing};
use crate::settings::Settings;
use crate::suite::{self, CATALOG, DISTS};
use crate::{losses, pool};

/// The size limit for a file whose size is not on record. The `.deb` format allows no larger file.
const MAX_FILE_SIZE: u64 = 10_000_000_000;

/// The result of a restore.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Restored {
    /// The directories of the restored channels, relative to the top-level directory.
    pub channels: Vec<String>,
    /// How many pool files the channels list.
    pub packages: usize,
    pub warnings: Vec<String>,
}

/// A channel of the copy that has a good signature by a local signing key.
struct RemoteChannel {
    settings: Settings,
    location: Location,
    /// The channel's directory, relative to its repository's directory.
    directory: String,
    /// The bytes of `InRelease`.
    head_bytes: Vec<u8>,
    head: Head,
    catalog: Catalog,
}

/// Restores all channels from the copy at `top`. `extra_channels` are searched for in addition to
/// the channels that the copy and the config name. The caller must hold the repository's lock.
pub(crate) fn restore(
    settings: &Settings,
    top: &Location,
    extra_channels: &[Channel],
    stop: &Stop,
) -> Result<Restored> {
    let certificates =
        keys::own_keys(settings)?.into_iter().map(|key| key.certificate).collect_vec();
    ensure!(
        !certificates.is_empty(),
        Diagnostic::new("there is no signing key to check the copy against").hint(format!(
            "restore the generated key to {}, or set apt.signing_keys",
            keys::generated_key(settings).display()
        ))
    );

    let mut restored = Restored::default();
    let list = top.read_if_exists(channel_list::NAME, channel_list::MAX_SIZE)?;
    let listed = list.as_deref().map(channel_list::parse).unwrap_or_default();
    if list.is_none() {
        // Clients are given the address of one distribution, so a user is likely to try that
        // address.
        let name = top.name();
        if let Some((parent, last)) = name.rsplit_once('/')
            && settings.distributions.keys().any(|distribution| distribution.as_str() == last)
        {
            bail!(
                Diagnostic::new(format!("{name} contains only the distribution {last}"))
                    .hint(format!("restore the whole repository from {parent}"))
            );
        }
        restored.warnings.push(format!(
            "the copy has no {}, so only the projects' channels were searched for; name any other \
             with --channel",
            channel_list::NAME
        ));
    }

    let mut remote_channels = Vec::new();
    let candidates = &listed | &likely_channels(settings, extra_channels);
    for wanted @ (distribution, channel) in &candidates {
        let settings = settings.of(distribution.as_ref());
        let name = format!("{}{DISTS}/{channel}", settings.directory());
        match RemoteChannel::read(settings, top, channel, &certificates)
            .with_context(|| format!("cannot restore {name}"))?
        {
            Some(remote) => {
                remote_channels.push(remote);
                restored.channels.push(name);
            }
            None if listed.contains(wanted) => {
                restored.warnings.push(format!("the copy lists {name}, but does not have it"));
            }
            None => {}
        }
    }
    ensure!(
        !remote_channels.is_empty(),
        Diagnostic::new(format!("{} contains no repository", top.name()))
            .hint("use the address that apt.dir was copied to")
    );
    for name in channel_list::render(&channel_list::of(settings)?).lines() {
        ensure!(restored.channels.iter().any(|channel| channel == name), occupied_error(settings));
    }

    let mut packages = BTreeSet::new();
    for remote in &remote_channels {
        remote
            .fetch_files(stop)
            .with_context(|| format!("cannot restore from {}", remote.location.name()))?;
        remote.fetch_keys(&certificates)?;
        packages.extend(
            remote.catalog.packages().map(|package| remote.settings.dir.join(&package.file)),
        );
    }

    for RemoteChannel { settings, directory, head_bytes, .. } in &remote_channels {
        fault::point("restore-channel");
        fs::write_atomic(&settings.dir.join(directory).join(head::NAME), head_bytes, 0o644)?;
        losses::remember_channels(
            settings,
            suite::published(&settings.dir)?.into_iter().collect(),
        )?;
    }
    channel_list::update(settings)?;
    Ok(Restored { packages: packages.len(), ..restored })
}

/// Returns the channels that the copy probably has, judging by the config and the command line.
fn likely_channels(settings: &Settings, extra_channels: &[Channel]) -> Channels {
    let default = settings.default_channel();
    let mut candidates = Channels::new();
    for repository in settings.all() {
        for channel in settings.channels.iter().chain(extra_channels).chain([&default]) {
            candidates.insert((repository.distribution.clone(), channel.clone()));
        }
    }
    candidates
}

fn occupied_error(settings: &Settings) -> Diagnostic {
    Diagnostic::new(format!(
        "{} contains another repository, which a restore never overwrites",
        settings.top_dir.display()
    ))
    .hint("move that directory away first")
}

impl RemoteChannel {
    /// Reads and verifies a channel's head and catalog. Returns `None` if the copy does not have
    /// the channel.
    fn read(
        settings: Settings,
        top: &Location,
        channel: &Channel,
        certificates: &[Certificate],
    ) -> Result<Option<Self>> {
        let location = top.of(&settings);
        let directory = format!("{DISTS}/{channel}");
        let path = format!("{directory}/{}", head::NAME);
        let Some(head_bytes) = location.read_if_exists(&path, head::MAX_SIZE)? else {
            return Ok(None);
        };
        let head = Head::parse(&head_bytes, channel).context("InRelease is damaged")?;
        ensure!(
            head.is_signed_by(certificates),
            "InRelease has no good signature by any of the local signing keys"
        );
        if std::fs::read(settings.dir.join(path)).is_ok_and(|local| local != head_bytes) {
            bail!(occupied_error(&settings));
        }

        let index = head.contents.indexes.iter().find(|index| index.path == CATALOG);
        let index = index.context("debwright did not write this channel")?;
        let catalog = Catalog::parse(
            &location.read_index(&format!("{directory}/{}", index.by_hash()), index)?,
        )?;
        Ok(Some(Self { settings, location, directory, head_bytes, head, catalog }))
    }

    /// Fetches the channel's pool files and indexes, but not its head.
    fn fetch_files(&self, stop: &Stop) -> Result<()> {
        let Self { settings, directory, head, catalog, .. } = self;
        for package in catalog.packages() {
            self.fetch(&package.file, &package.sha256, package.size, stop)?;
        }
        for index in &head.contents.indexes {
            let by_hash = format!("{directory}/{}", index.by_hash());
            self.fetch(&by_hash, &index.sha256, index.size, stop)?;
            fs::copy_atomic(
                &settings.dir.join(by_hash),
                &settings.dir.join(directory).join(&index.path),
                0o644,
            )?;
        }

        // Clients with older lists may still request dropped files and superseded indexes. Fetch
        // those that the copy has.
        let fetch_if_present =
            |file: &str, sha256| match self.fetch(file, sha256, MAX_FILE_SIZE, stop) {
                Err(error) if error.is::<Missing>() => Ok(()),
                result => result,
            };
        for file in catalog.dropped.iter().filter(|file| within(settings.grace, file.at, now())) {
            fetch_if_present(&file.file, &file.sha256)?;
        }
        for old in &catalog.superseded {
            // The hashes are in the same order as the current indexes, unless an architecture has
            // been added since.
            for (sha256, index) in old.sha256.iter().zip(&head.contents.indexes) {
                let by_hash = head::Index { sha256: sha256.clone(), ..index.clone() }.by_hash();
                fetch_if_present(&format!("{directory}/{by_hash}"), sha256)?;
            }
        }
        Ok(())
    }

    /// Fetches one file and verifies its hash, unless the local file already has that hash.
    fn fetch(&self, file: &str, sha256: &str, limit: u64, stop: &Stop) -> Result<()> {
        let to = self.settings.dir.join(file);
        if fs::sha256(&to).is_ok_and(|local| local == sha256) {
            return Ok(());
        }
        let context = || format!("cannot read {file}");
        let mut source = self.location.open(file).with_context(context)?.take(limit);
        let directory = to.parent().unwrap_or(&to);
        fs::create_dir(directory, 0o755)?;
        pool::remove_unfinished(directory)?;

        let mut temp = fs::temp_beside(&to)?;
        let mut hasher = Sha256::new();
        let mut buffer = vec![0; 1 << 18];
        while let count @ 1.. = source.read(&mut buffer).with_context(context)? {
            stop.check()?;
            hasher.update(&buffer[..count]);
            temp.write_all(&buffer[..count])
                .with_context(|| format!("cannot write {}", to.display()))?;
        }
        ensure!(hex::encode(hasher.finalize()) == sha256, "{file} does not match its signed hash");
        fault::point("restore-file");
        fs::persist(temp, &to, 0o644)
    }

    /// Writes `key.asc`. The copy's file is used only if its hash matches the signed catalog.
    /// Otherwise the local keys are exported.
    fn fetch_keys(&self, certificates: &[Certificate]) -> Result<()> {
        let signed_hash = self.catalog.keyring.as_ref().map(|keyring| &keyring.keys_sha256);
        let served = self.location.read_if_exists(PUBLIC_KEY, keys::MAX_PUBLIC_KEYS)?;
        let keys = match served.filter(|bytes| Some(&head::sha256(bytes)) == signed_hash) {
            Some(served) => served,
            None => debwright_openpgp::armour(certificates.iter())?.into(),
        };
        fs::write_atomic(&self.settings.dir.join(PUBLIC_KEY), &keys, 0o644)
    }
}
