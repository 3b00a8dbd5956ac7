//! Bringing the repository back from a copy. All of it is checked against our keys and fetched
//! before any channel appears, and a second try goes on where the first has ended.

use std::collections::BTreeSet;
use std::io::{Read, Write};

use anyhow::{Context, Result, bail, ensure};
use debwright_base::clock::now;
use debwright_base::stop::Stop;
use debwright_base::{fault, fs};
use debwright_model::Channel;
use debwright_openpgp::Certificate;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::catalog::{Catalog, within};
use crate::channel_list::{self, Channels};
use crate::head::{self, Head};
use crate::keys::{self, PUBLIC_KEY};
use crate::location::{Missing, Place};
use crate::losses;
use crate::settings::Settings;
use crate::suite::{self, CATALOG, DISTS};

/// For a file whose size is not on record. The format of a `.deb` allows no more.
const MAX_FILE: u64 = 10_000_000_000;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Restored {
    /// Their directories, from the top.
    pub channels: Vec<String>,
    /// How many pool files the channels list.
    pub packages: usize,
    pub warnings: Vec<String>,
}

/// A channel of the copy that we have signed.
struct Found {
    settings: Settings,
    place: Place,
    /// From its repository's top.
    directory: String,
    signed: Vec<u8>,
    head: Head,
    catalog: Catalog,
}

/// For the holder of the repository's lock. `more` are channels to look for besides those that the
/// copy and the config name.
pub fn restore(
    settings: &Settings,
    top: &Place,
    more: &[Channel],
    stop: &Stop,
) -> Result<Restored> {
    let ours = Vec::from_iter(keys::own_keys(settings)?.into_iter().map(|key| key.certificate));
    ensure!(
        !ours.is_empty(),
        "there is no signing key to check the copy against; put the generated one back as {}, or set [apt] signing_keys",
        keys::generated_key(settings).display()
    );
    let mut restored = Restored::default();
    let list = top.read_if_there(channel_list::NAME, channel_list::MAX_SIZE)?;
    let listed = list.as_deref().map(channel_list::parse).unwrap_or_default();
    if list.is_none() {
        // Clients get such an address, so it is the one at hand.
        let name = top.name();
        if let Some((above, last)) = name.rsplit_once('/')
            && settings.distributions.keys().any(|it| it.as_str() == last)
        {
            bail!("{name} holds only the distribution {last}; restore the whole from {above}");
        }
        restored.warnings.push(format!(
            "the copy has no {}, so only the projects' channels were looked for; name any other with --channel",
            channel_list::NAME
        ));
    }
    let mut all = Vec::new();
    for wanted @ (distribution, channel) in &(&listed | &likely(settings, more)) {
        let settings = settings.of(distribution.as_ref());
        let name = format!("{}{DISTS}/{channel}", settings.directory());
        match Found::read(settings, top, channel, &ours)
            .with_context(|| format!("cannot restore {name}"))?
        {
            Some(found) => {
                all.push(found);
                restored.channels.push(name);
            }
            None if listed.contains(wanted) => {
                restored.warnings.push(format!("the copy names {name}, but lacks it"));
            }
            None => {}
        }
    }
    ensure!(
        !all.is_empty(),
        "{} holds no repository; it must be what [apt] dir was copied to",
        top.name()
    );
    for name in channel_list::render(&channel_list::of(settings)?).lines() {
        ensure!(restored.channels.iter().any(|it| it == name), "{}", is_in_the_way(settings));
    }

    let mut packages = BTreeSet::new();
    for found in &all {
        found
            .fetch_files(stop)
            .with_context(|| format!("cannot restore from {}", found.place.name()))?;
        found.fetch_keys(&ours)?;
        packages.extend(found.catalog.packages().map(|it| found.settings.dir.join(&it.file)));
    }
    for Found { settings, directory, signed, .. } in &all {
        fault::point("restore-channel");
        fs::write_atomic(&settings.dir.join(directory).join(head::NAME), signed, 0o644)?;
        losses::remember_channels(
            settings,
            suite::published(&settings.dir)?.into_iter().collect(),
        )?;
    }
    channel_list::update(settings)?;
    Ok(Restored { packages: packages.len(), ..restored })
}

fn likely(settings: &Settings, more: &[Channel]) -> Channels {
    let (mut all, default) = (Channels::new(), settings.default_channel());
    for each in settings.all() {
        let channels = settings.channels.iter().chain(more).chain([&default]);
        all.extend(channels.map(|channel| (each.distribution.clone(), channel.clone())));
    }
    all
}

fn is_in_the_way(settings: &Settings) -> String {
    format!(
        "{} holds another repository, which is never overwritten; move it away first",
        settings.top.display()
    )
}

impl Found {
    fn read(
        settings: Settings,
        top: &Place,
        channel: &Channel,
        ours: &[Certificate],
    ) -> Result<Option<Self>> {
        let (place, directory) = (top.of(&settings), format!("{DISTS}/{channel}"));
        let path = format!("{directory}/{}", head::NAME);
        let Some(signed) = place.read_if_there(&path, head::MAX_SIZE)? else { return Ok(None) };
        let head = Head::parse(&signed, channel).context("its InRelease is damaged")?;
        ensure!(
            head.is_signed_by(ours),
            "its InRelease has no good signature by one of our signing keys"
        );
        if std::fs::read(settings.dir.join(path)).is_ok_and(|local| local != signed) {
            bail!(is_in_the_way(&settings));
        }
        let index = head.contents.indexes.iter().find(|index| index.path == CATALOG);
        let index = index.context("debwright did not write it")?;
        let catalog =
            Catalog::parse(&place.read_index(&format!("{directory}/{}", index.by_hash()), index)?)?;
        Ok(Some(Self { settings, place, directory, signed, head, catalog }))
    }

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

        // What clients with older lists may still ask for, as far as the copy has it.
        let is_there = |file: &str, sha256| match self.fetch(file, sha256, MAX_FILE, stop) {
            Err(error) if error.is::<Missing>() => Ok(false),
            fetched => fetched.map(|()| true),
        };
        for file in catalog.dropped.iter().filter(|it| within(settings.grace, it.at, now())) {
            is_there(&file.file, &file.sha256)?;
        }
        for old in &catalog.superseded {
            // They are in the order of today's, unless an architecture has come since.
            for (sha256, index) in old.sha256.iter().zip(&head.contents.indexes) {
                let by_hash = head::Index { sha256: sha256.clone(), ..index.clone() }.by_hash();
                is_there(&format!("{directory}/{by_hash}"), sha256)?;
            }
        }
        Ok(())
    }

    fn fetch(&self, file: &str, sha256: &str, limit: u64, stop: &Stop) -> Result<()> {
        let to = self.settings.dir.join(file);
        if fs::sha256(&to).is_ok_and(|found| found == sha256) {
            return Ok(());
        }
        let context = || format!("cannot read {file}");
        let mut source = self.place.open(file).with_context(context)?.take(limit);
        let directory = to.parent().unwrap_or(&to);
        fs::create_dir(directory, 0o755)?;
        super::pool::remove_unfinished(directory)?;
        let (mut temp, mut hasher, mut buffer) =
            (fs::temp_beside(&to)?, Sha256::new(), vec![0; 1 << 18]);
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

    /// The copy's `key.asc` counts only if the signed catalog vouches for it.
    fn fetch_keys(&self, ours: &[Certificate]) -> Result<()> {
        let vouched = self.catalog.keyring.as_ref().map(|keyring| &keyring.keys_sha256);
        let served = self.place.read_if_there(PUBLIC_KEY, keys::MAX_PUBLIC_KEYS)?;
        let keys = match served.filter(|it| Some(&head::sha256(it)) == vouched) {
            Some(served) => served,
            None => debwright_openpgp::armour(ours.iter())?.into(),
        };
        fs::write_atomic(&self.settings.dir.join(PUBLIC_KEY), &keys, 0o644)
    }
}
