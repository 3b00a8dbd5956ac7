//! Finds out what the bucket contains, and whether debwright may overwrite it.
//!
//! The survey reads only the channels' heads and catalogs, so the number of requests does not grow
//! with the pool.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use debwright_base::error::Diagnostic;
use debwright_model::Channel;
use debwright_openpgp::Certificate;
use itertools::Itertools;

use super::ledger::Ledger;
use crate::ahead::reason_ahead;
use crate::bucket::{Bucket, ListMode, header};
use crate::catalog::Catalog;
use crate::head::{self, Head};
use crate::keys::{self, PUBLIC_KEY};
use crate::location::Location;
use crate::settings::Settings;
use crate::suite::{self, CATALOG, DISTS, Suite};
use crate::{channel_list, snapshots};

/// The hash and the size of each file, by its path relative to the top-level directory.
pub(crate) type Files = BTreeMap<String, (String, u64)>;

/// A channel's head in the bucket.
pub(crate) struct RemoteHead {
    pub sha256: String,
    pub etag: String,
    /// The earliest time at which the head may be replaced. apt treats a head as unchanged if its
    /// modification time has the same second.
    pub not_before: Instant,
}

/// The files of the local repositories and of the bucket.
#[derive(Default)]
pub(crate) struct Survey {
    /// The files that the local channels list, including `key.asc` but not the heads.
    pub local: Files,
    /// The files that the bucket's channels list, including `key.asc` but not the heads.
    pub remote: Files,
    /// The bucket's head for each local channel, by path, or `None` if the bucket has no such head.
    pub heads: BTreeMap<String, Option<RemoteHead>>,
    /// The files with fixed names of each deleted snapshot that the bucket still has. Each
    /// snapshot's head follows its other files.
    pub deleted_snapshots: Vec<String>,
}

/// Surveys one repository.
struct Surveyor<'a> {
    settings: Settings,
    bucket: &'a Bucket,
    keys: &'a [Certificate],
    ledger: &'a Ledger,
}

impl Survey {
    /// Surveys all repositories. Fails if a repository in the bucket belongs to someone else, or is
    /// ahead of the local repository.
    pub(crate) fn take(settings: &Settings, bucket: &Bucket, ledger: &Ledger) -> Result<Self> {
        let keys = &keys::own_keys(settings)?.into_iter().map(|key| key.certificate).collect_vec();
        let mut survey = Self::default();
        for settings in settings.all() {
            Surveyor { settings, bucket, keys, ledger }.add_to(&mut survey)?;
        }
        if survey.heads.values().all(Option::is_none) {
            Surveyor { settings: settings.clone(), bucket, keys, ledger }.refuse_other_owner()?;
        }
        Ok(survey)
    }
}

impl Surveyor<'_> {
    fn add_to(&self, survey: &mut Survey) -> Result<()> {
        let prefix = self.settings.directory();
        let suites = suite::read_all(&self.settings.dir)?;
        let listed = self.bucket.list(&format!("{prefix}{DISTS}/"), ListMode::Directories)?;
        let mut remote_only: BTreeSet<_> =
            listed.into_iter().map(|directory| directory.path).collect();

        let mut has_own_head = false;
        for suite in &suites {
            let directory = format!("{prefix}{DISTS}/{}/", suite.channel);
            let head = suite.head.as_ref().context("a channel has no InRelease")?;
            self.add_files(&mut survey.local, &directory, head, &suite.catalog);
            remote_only.remove(&directory);
            let served = self.compare(suite, head, &directory, &mut survey.remote)?;
            has_own_head |= served.is_some();
            survey.heads.insert(directory + head::NAME, served);
        }

        let deleted = snapshots::deleted(&suites);
        for directory in remote_only {
            let Some((_, bytes)) = self.read_head(&directory)? else { continue };
            let name = directory.trim_end_matches('/').rsplit('/').next();
            let channel = name.and_then(|name| name.parse().ok()).unwrap_or_default();
            let head = self.parse_own_head(&bytes, &channel, &directory)?;
            if head.contents.snapshot.as_ref().is_none_or(|snapshot| !deleted.contains(snapshot)) {
                return Err(self.ahead_error(&directory, "the channel does not exist locally"));
            }
            self.add_files(
                &mut survey.remote,
                &directory,
                &head,
                &self.read_catalog(&head, &directory)?,
            );
            let names = head.contents.indexes.iter().map(|index| index.path.as_str());
            survey
                .deleted_snapshots
                .extend(names.chain([head::NAME]).map(|name| format!("{directory}{name}")));
        }
        if suites.is_empty() {
            return Ok(());
        }

        let path = format!("{prefix}{PUBLIC_KEY}");
        let entry = |bytes: &[u8]| (head::sha256(bytes), bytes.len() as u64);
        let (local_keys, _) = keys::published_keys(&self.settings)?.unwrap_or_default();
        survey.local.insert(path.clone(), entry(local_keys.as_bytes()));
        if let Some(remote_keys) = self.location().read_if_exists(&path, keys::MAX_PUBLIC_KEYS)? {
            if !has_own_head && !self.contains_own_key(&remote_keys) {
                return Err(self.foreign_error(&path));
            }
            survey.remote.insert(path, entry(&remote_keys));
        }
        Ok(())
    }

    /// Whether the text of a `key.asc` contains any of the local signing keys.
    fn contains_own_key(&self, armoured: &[u8]) -> bool {
        let is_own =
            |key: &Certificate| self.keys.iter().any(|own| own.fingerprint() == key.fingerprint());
        Certificate::parse_all(armoured).is_ok_and(|keys| keys.iter().any(is_own))
    }

    /// Fails if the bucket's channel list leads to a head that belongs to someone else. Before the
    /// first sync, the prefix may contain another repository whose distributions have different
    /// names.
    fn refuse_other_owner(&self) -> Result<()> {
        let list = self.location().read_if_exists(channel_list::NAME, channel_list::MAX_SIZE)?;
        for (distribution, channel) in channel_list::parse(&list.unwrap_or_default()) {
            let prefix = self.settings.of(distribution.as_ref()).directory();
            let directory = format!("{prefix}{DISTS}/{channel}/");
            if let Some((_, bytes)) = self.read_head(&directory)? {
                self.parse_own_head(&bytes, &channel, &directory)?;
            }
        }
        Ok(())
    }

    fn location(&self) -> Location {
        Location::Bucket(self.bucket.clone().into())
    }

    /// Adds the pool files and the indexes of a channel to `files`.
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

    /// Reads the head in a channel's directory of the bucket, and returns its metadata and its
    /// bytes.
    fn read_head(&self, directory: &str) -> Result<Option<(RemoteHead, Vec<u8>)>> {
        let Some(response) = self.bucket.get(&format!("{directory}{}", head::NAME))? else {
            // Other tools write a `Release` file, and may write no `InRelease`.
            let release = format!("{directory}Release");
            return match self.bucket.head(&release)? {
                Some(_) => Err(self.foreign_error(&release)),
                None => Ok(None),
            };
        };
        let time = |name| httpdate::parse_http_date(header(&response, name)?).ok();
        let was_just_written = time("date") <= time("last-modified");
        let delay = if was_just_written { Duration::from_secs(1) } else { Duration::ZERO };
        let not_before = Instant::now() + delay;
        let etag = header(&response, "etag").context("the endpoint returned no ETag")?.to_owned();
        let mut bytes = Vec::new();
        if let Err(error) = response.take(head::MAX_SIZE).read_to_end(&mut bytes) {
            bail!(Diagnostic::transient(format!(
                "cannot read {}: {error}",
                self.bucket.address(directory)
            )));
        }
        Ok(Some((RemoteHead { sha256: head::sha256(&bytes), etag, not_before }, bytes)))
    }

    /// Parses a head from the bucket. Fails unless a local key has signed the head, or the ledger
    /// knows it.
    fn parse_own_head(&self, bytes: &[u8], channel: &Channel, directory: &str) -> Result<Head> {
        let is_known = self.ledger.heads.contains(&head::sha256(bytes));
        let head = Head::parse(bytes, channel)
            .ok()
            .filter(|head| is_known || head.is_signed_by(self.keys));
        head.ok_or_else(|| self.foreign_error(&format!("{directory}{}", head::NAME)))
    }

    /// Compares a local channel with its copy in the bucket, and adds the copy's files to `remote`.
    /// Returns the copy's head, and fails if the copy is foreign or ahead.
    fn compare(
        &self,
        local: &Suite,
        local_head: &Head,
        directory: &str,
        remote: &mut Files,
    ) -> Result<Option<RemoteHead>> {
        let Some((served, bytes)) = self.read_head(directory)? else { return Ok(None) };
        if Head::parse(&bytes, &local.channel).is_ok_and(|head| head.message == local_head.message)
        {
            self.add_files(remote, directory, local_head, &local.catalog);
            return Ok(Some(served));
        }
        let head = self.parse_own_head(&bytes, &local.channel, directory)?;
        let catalog = self.read_catalog(&head, directory)?;

        if let Some(reason) = reason_ahead((&head, &catalog), (local_head, &local.catalog)) {
            return Err(self.ahead_error(directory, &reason));
        }
        self.add_files(remote, directory, &head, &catalog);
        Ok(Some(served))
    }

    fn read_catalog(&self, head: &Head, directory: &str) -> Result<Catalog> {
        let index = head.contents.indexes.iter().find(|index| index.path == CATALOG);
        let index =
            index.ok_or_else(|| self.foreign_error(&format!("{directory}{}", head::NAME)))?;
        Catalog::parse(
            &self.location().read_index(&format!("{directory}{}", index.by_hash()), index)?,
        )
    }

    fn foreign_error(&self, path: &str) -> anyhow::Error {
        let message = format!(
            "{} belongs to another repository: debwright did not write it with any of the local \
             signing keys, so nothing was copied",
            self.bucket.address(path)
        );
        Diagnostic::new(message).hint("set apt.s3.url to a prefix that nothing else uses").into()
    }

    fn ahead_error(&self, directory: &str, reason: &str) -> anyhow::Error {
        let top_dir = self.settings.top_dir.display();
        let channel_url = self.bucket.address(directory.trim_end_matches('/'));
        let bucket_url = self.bucket.address("");
        let message = format!(
            "{channel_url} is ahead of the local repository: {reason}. Either another machine \
             publishes there, or {top_dir} is from an older backup, so nothing was copied"
        );
        let restore_hint = format!(
            "to continue from the bucket, move {top_dir} away and run `debwright repo restore {}`",
            bucket_url.trim_end_matches('/')
        );
        let overwrite_hint = "to overwrite the channel in the bucket, delete its InRelease there";
        Diagnostic::new(message).hint(restore_hint).hint(overwrite_hint).into()
    }
}
