//! What the bucket holds of one repository, and whether we may write over it. It reads only the
//! channels' heads and catalogs, so its requests do not grow with the pool.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use debwright_base::error::Diagnostic;
use debwright_model::Channel;
use debwright_openpgp::Certificate;

use super::ledger::Ledger;
use crate::ahead::why_ahead;
use crate::bucket::{Bucket, header};
use crate::catalog::Catalog;
use crate::channel_list;
use crate::head::{self, Head};
use crate::keys::{self, PUBLIC_KEY};
use crate::location::Place;
use crate::settings::Settings;
use crate::suite::{self, CATALOG, DISTS, Suite};

/// Paths from the top, each with its hash and its size.
pub type Files = BTreeMap<String, (String, u64)>;

/// A channel's head in the bucket.
pub struct Served {
    pub sha256: String,
    pub tag: String,
    /// apt takes a head with the same modification second to be unchanged.
    pub not_before: Instant,
}

#[derive(Default)]
pub struct Survey {
    /// All that our channels name, with `key.asc` and without their heads.
    pub ours: Files,
    /// The same for the bucket's.
    pub theirs: Files,
    /// Of our channels, by path, each with what the bucket has there.
    pub heads: BTreeMap<String, Option<Served>>,
}

struct Surveyor<'a> {
    settings: Settings,
    top: &'a Bucket,
    keys: &'a [Certificate],
    ledger: &'a Ledger,
}

impl Survey {
    /// Of all repositories. Fails if any in the bucket is not ours, or is ahead of ours.
    pub fn take(settings: &Settings, top: &Bucket, ledger: &Ledger) -> Result<Self> {
        let keys =
            &Vec::from_iter(keys::own_keys(settings)?.into_iter().map(|key| key.certificate));
        let mut survey = Self::default();
        for settings in settings.all() {
            Surveyor { settings, top, keys, ledger }.add_to(&mut survey)?;
        }
        if survey.heads.values().all(Option::is_none) {
            Surveyor { settings: settings.clone(), top, keys, ledger }.refuse_other_owner()?;
        }
        Ok(survey)
    }
}

impl Surveyor<'_> {
    fn add_to(&self, survey: &mut Survey) -> Result<()> {
        let (prefix, suites) = (self.settings.directory(), suite::read_all(&self.settings.dir)?);
        let listed = self.top.list(&format!("{prefix}{DISTS}/"), true)?;
        let mut directories =
            BTreeSet::from_iter(listed.into_iter().map(|directory| directory.path));
        let mut has_our_head = false;
        for ours in &suites {
            let directory = format!("{prefix}{DISTS}/{}/", ours.channel);
            let head = ours.head.as_ref().context("a channel has no head")?;
            self.add_files(&mut survey.ours, &directory, head, &ours.catalog);
            directories.remove(&directory);
            let served = self.compare(ours, head, &directory, &mut survey.theirs)?;
            has_our_head |= served.is_some();
            survey.heads.insert(directory + head::NAME, served);
        }
        for directory in directories {
            let Some((_, bytes)) = self.read_head(&directory)? else { continue };
            let channel =
                directory.trim_end_matches('/').rsplit('/').next().and_then(|it| it.parse().ok());
            self.ours_in(&bytes, &channel.unwrap_or_default(), &directory)?;
            return Err(self.ahead(&directory, "we have no such channel"));
        }
        if suites.is_empty() {
            return Ok(());
        }

        let path = format!("{prefix}{PUBLIC_KEY}");
        let entry = |bytes: &[u8]| (head::sha256(bytes), bytes.len() as u64);
        let ours = keys::published_keys(&self.settings)?.unwrap_or_default().0;
        survey.ours.insert(path.clone(), entry(ours.as_bytes()));
        if let Some(theirs) = self.place().read_if_there(&path, keys::MAX_PUBLIC_KEYS)? {
            let is_ours = |key: &Certificate| {
                self.keys.iter().any(|it| it.fingerprint() == key.fingerprint())
            };
            if !has_our_head
                && !Certificate::parse_all(&theirs).is_ok_and(|it| it.iter().any(is_ours))
            {
                return Err(self.not_ours(&path));
            }
            survey.theirs.insert(path, entry(&theirs));
        }
        Ok(())
    }

    /// Before our first head is there. The prefix may be another's, whose distributions have other
    /// names than ours; its list of channels tells.
    fn refuse_other_owner(&self) -> Result<()> {
        let list = self.place().read_if_there(channel_list::NAME, channel_list::MAX_SIZE)?;
        for (distribution, channel) in channel_list::parse(&list.unwrap_or_default()) {
            let prefix = self.settings.of(distribution.as_ref()).directory();
            let directory = format!("{prefix}{DISTS}/{channel}/");
            if let Some((_, bytes)) = self.read_head(&directory)? {
                self.ours_in(&bytes, &channel, &directory)?;
            }
        }
        Ok(())
    }

    fn place(&self) -> Place {
        Place::Bucket(self.top.clone().into())
    }

    fn add_files(&self, files: &mut Files, directory: &str, head: &Head, catalog: &Catalog) {
        let prefix = self.settings.directory();
        for package in catalog.packages() {
            files.insert(
                format!("{prefix}{}", package.file),
                (package.sha256.clone(), package.size),
            );
        }
        for index in &head.contents.indexes {
            for name in [index.by_hash(), index.path.clone()] {
                files.insert(format!("{directory}{name}"), (index.sha256.clone(), index.size));
            }
        }
    }

    fn read_head(&self, directory: &str) -> Result<Option<(Served, Vec<u8>)>> {
        let Some(response) = self.top.get(&format!("{directory}{}", head::NAME))? else {
            // Other tools write this one, and perhaps no other.
            let release = format!("{directory}Release");
            return match self.top.head(&release)? {
                Some(_) => Err(self.not_ours(&release)),
                None => Ok(None),
            };
        };
        let time = |name| httpdate::parse_http_date(header(&response, name)?).ok();
        let is_new = time("date") <= time("last-modified");
        let not_before = Instant::now() + Duration::from_secs(is_new.into());
        let tag = header(&response, "etag").context("the endpoint gives no ETag")?.to_owned();
        let mut bytes = Vec::new();
        if let Err(error) = response.take(head::MAX_SIZE).read_to_end(&mut bytes) {
            bail!(Diagnostic::transient(format!(
                "cannot read {}: {error}",
                self.top.address(directory)
            )));
        }
        Ok(Some((Served { sha256: head::sha256(&bytes), tag, not_before }, bytes)))
    }

    fn ours_in(&self, bytes: &[u8], channel: &Channel, directory: &str) -> Result<Head> {
        let is_known = self.ledger.heads.contains(&head::sha256(bytes));
        let head =
            Head::parse(bytes, channel).ok().filter(|it| is_known || it.is_signed_by(self.keys));
        head.ok_or_else(|| self.not_ours(&format!("{directory}{}", head::NAME)))
    }

    fn compare(
        &self,
        ours: &Suite,
        our_head: &Head,
        directory: &str,
        theirs: &mut Files,
    ) -> Result<Option<Served>> {
        let Some((served, bytes)) = self.read_head(directory)? else { return Ok(None) };
        if Head::parse(&bytes, &ours.channel).is_ok_and(|it| it.message == our_head.message) {
            self.add_files(theirs, directory, our_head, &ours.catalog);
            return Ok(Some(served));
        }
        let head = self.ours_in(&bytes, &ours.channel, directory)?;
        let index = head.contents.indexes.iter().find(|index| index.path == CATALOG);
        let index = index.ok_or_else(|| self.not_ours(&format!("{directory}{}", head::NAME)))?;
        let catalog = Catalog::parse(
            &self.place().read_index(&format!("{directory}{}", index.by_hash()), index)?,
        )?;

        if let Some(why) = why_ahead((&head, &catalog), (our_head, &ours.catalog)) {
            return Err(self.ahead(directory, &why));
        }
        self.add_files(theirs, directory, &head, &catalog);
        Ok(Some(served))
    }

    fn not_ours(&self, path: &str) -> anyhow::Error {
        anyhow::anyhow!(
            "{} is not ours: debwright did not write it with one of our signing keys. Nothing was written; give apt.s3.url a prefix of its own",
            self.top.address(path)
        )
    }

    fn ahead(&self, directory: &str, why: &str) -> anyhow::Error {
        let (top, address) = (self.settings.top.display(), self.top.address(""));
        anyhow::anyhow!(
            "{} is ahead of ours: {why}. Nothing was written. Another machine publishes there, or {top} is from an older backup. To go on from the bucket's, move {top} away and run `debwright repo restore {}`. To give that up, delete its InRelease",
            self.top.address(directory.trim_end_matches('/')),
            address.trim_end_matches('/')
        )
    }
}
