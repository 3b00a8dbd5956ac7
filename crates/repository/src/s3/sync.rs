//! Brings the bucket up to date, in an order that never shows clients an inconsistent state.
//!
//! Packages and by-hash indexes are sent first, then the files with fixed names, and then each
//! head. Deletions come last.

use std::collections::BTreeSet;
use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use debwright_base::clock::now;
use debwright_base::error::{Diagnostic, ErrorExt};
use debwright_base::stop::Stop;
use debwright_base::text::counted;
use debwright_base::{fault, fs, parallel};
use debwright_model::config::s3::S3;
use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::ledger::Ledger;
use super::survey::Survey;
use super::upload::{Condition, HASH_HEADER, Upload, is_immutable};
use crate::bucket::{Bucket, Changed, ListMode, header};
use crate::catalog::{UPDATE_TIME, within};
use crate::keys::PUBLIC_KEY;
use crate::location::Location;
use crate::settings::Settings;
use crate::{channel_list, suite};

/// The number of concurrent requests. More requests would not use the connection any better.
const PARALLEL_REQUESTS: usize = 4;

/// How a sync treats the bucket.
#[derive(Clone, Copy, PartialEq)]
pub enum SyncMode {
    /// Trusts that the bucket has every file that its heads list.
    Incremental,
    /// Lists the bucket, and uploads missing files again.
    Full,
    /// Deletes unlisted packages without a grace period.
    NoGrace,
}

/// The state of one sync.
struct BucketSync<'a> {
    settings: &'a Settings,
    bucket: Bucket,
    ledger: Ledger,
    survey: Survey,
}

/// Fails if a sync would be refused. Writes nothing, and takes no lock.
pub fn check_bucket(settings: &Settings, table: &S3, stop: &Stop) -> Result<()> {
    let bucket = Bucket::new(table, stop)?;
    let local_heads = || {
        let repositories = settings.all();
        let heads = repositories.iter().flat_map(|repository| suite::read_heads(&repository.dir));
        heads.flatten().map(|(_, head)| head.message).collect_vec()
    };
    loop {
        let before = local_heads();
        match Survey::take(settings, &bucket, &Ledger::read(settings, &bucket)) {
            // Another run has published in the meantime, so the bucket may only seem to be ahead.
            Err(error) if !error.is_transient() && local_heads() != before => {}
            result => return result.map(drop),
        }
    }
}

/// Brings the bucket up to date, and returns a summary for the user. The caller must hold the
/// repository's lock.
pub(crate) fn sync(settings: &Settings, table: &S3, mode: SyncMode, stop: &Stop) -> Result<String> {
    let bucket = Bucket::new(table, stop)?;
    let ledger = Ledger::read(settings, &bucket);
    let survey = Survey::take(settings, &bucket, &ledger)?;
    let mut bucket_sync = BucketSync { settings, bucket, ledger, survey };
    if mode == SyncMode::Full || !bucket_sync.ledger.is_complete {
        bucket_sync.scan_bucket()?;
    }
    let sent = bucket_sync.send_files()? + bucket_sync.send_heads()?;
    let grace = if mode == SyncMode::NoGrace { Duration::ZERO } else { settings.grace };
    let deleted = bucket_sync.delete_snapshots()? + bucket_sync.delete_expired(grace)?;
    Ok(format!("sent {} to {}, and deleted {deleted}", counted(sent, "file"), table.url))
}

/// Runs `work` on the items in parallel, and counts the items for which it returns `true`. Stops at
/// the first failure.
fn count_in_parallel<T: Sync>(
    items: &[T],
    work: impl Fn(&T) -> Result<bool> + Sync,
) -> Result<usize> {
    Ok(parallel::map(items, PARALLEL_REQUESTS, work)?.into_iter().filter(|counts| *counts).count())
}

impl BucketSync<'_> {
    /// Lists the bucket. Marks the files that a head lists but that are missing or have the wrong
    /// size, so that they are sent again. Records the files that no head lists in the ledger.
    fn scan_bucket(&mut self) -> Result<()> {
        let mut intact = BTreeSet::new();
        let Survey { remote, local, .. } = &mut self.survey;
        for prefix in self.settings.all().iter().map(Settings::directory) {
            for directory in ["pool/", "dists/"] {
                for object in self.bucket.list(&format!("{prefix}{directory}"), ListMode::Files)? {
                    let listed = remote.get(&object.path);
                    if listed.is_some_and(|(_, size)| object.size == Some(*size)) {
                        intact.insert(object.path);
                    } else if listed.is_none() && is_immutable(&object.path) {
                        self.ledger.unlisted.entry(object.path).or_default();
                    }
                }
            }
        }

        for (path, (sha256, _)) in remote.iter_mut().filter(|(path, _)| local.contains_key(*path)) {
            if !intact.contains(path) && !path.ends_with(PUBLIC_KEY) {
                // An empty hash never matches, so the file is sent again.
                sha256.clear();
            }
        }
        self.ledger.is_complete = true;
        Ok(())
    }

    /// Sends every new or changed file except for the heads, and returns how many were sent.
    fn send_files(&mut self) -> Result<usize> {
        let Survey { local, remote, heads, .. } = &self.survey;
        let new = local.iter().filter(|(path, file)| remote.get(*path) != Some(file));
        let (immutable, mutable): (Vec<_>, Vec<_>) = new.partition(|(path, _)| is_immutable(path));

        // The ledger is saved before the uploads, so that a crash at any point leaves no file in
        // the bucket forever. A file that the bucket still lists has its whole grace period ahead.
        self.ledger.unlisted.retain(|path, _| !remote.contains_key(path));
        let leaving = remote.keys().filter(|path| is_immutable(path) && !local.contains_key(*path));
        for path in leaving.chain(immutable.iter().map(|(path, _)| *path)) {
            self.ledger.unlisted.insert(path.clone(), None);
        }
        self.ledger.heads = heads.values().flatten().map(|served| served.sha256.clone()).collect();
        for path in heads.keys() {
            self.ledger.heads.insert(fs::sha256(&self.settings.top_dir.join(path))?);
        }
        self.ledger.save()?;
        self.bucket.abort_unfinished_uploads(&self.ledger.uploads())?;

        let mut sent =
            count_in_parallel(&immutable, |(path, (sha256, _))| self.send_immutable(path, sha256))?;
        fault::point("s3-packages");
        sent += count_in_parallel(&mutable, |(path, (sha256, _))| {
            self.put(path, sha256, Condition::None).map(|()| true)
        })?;
        if self.send_channel_list()? {
            sent += 1;
        }
        Ok(sent)
    }

    /// Sends an immutable file unless the bucket already has it. Returns whether the file was sent.
    fn send_immutable(&self, path: &str, sha256: &str) -> Result<bool> {
        // The bucket's head already lists the file, so the object under that name is missing or
        // damaged.
        let is_damaged = self.survey.remote.contains_key(path);
        if !is_damaged && self.has(path, sha256)? {
            return Ok(false);
        }
        let condition = if is_damaged { Condition::None } else { Condition::Absent };
        match self.put(path, sha256, condition) {
            // An earlier attempt may have succeeded, and only its response was lost.
            Err(error) if !is_damaged && !error.is_transient() && self.has(path, sha256)? => {
                Ok(true)
            }
            result => result.map(|()| true),
        }
    }

    /// Whether the bucket has the file. Fails if the object exists with different bytes.
    fn has(&self, path: &str, sha256: &str) -> Result<bool> {
        let Some(found) = self.bucket.head(path)? else { return Ok(false) };
        let remote_hash = match header(&found, HASH_HEADER) {
            Some(hash) => hash.to_owned(),
            // Another tool has uploaded the file, perhaps from an earlier `after_publish`.
            None => {
                let location = Location::Bucket(self.bucket.clone().into());
                let mut hasher = Sha256::new();
                let size = self.settings.top_dir.join(path).metadata()?.len();
                std::io::copy(&mut location.open(path)?.take(size + 1), &mut hasher)?;
                hex::encode(hasher.finalize())
            }
        };
        ensure!(
            remote_hash == sha256,
            Diagnostic::new(format!(
                "{} already exists with different bytes, and a published file never changes",
                self.bucket.address(path)
            ))
            .hint("if no client has downloaded the file, delete it from the bucket")
        );
        Ok(true)
    }

    fn put(&self, path: &str, sha256: &str, condition: Condition) -> Result<()> {
        // An interrupted publication may have left a newer index under the plain name, so the
        // by-hash file is preferred.
        let from = self.settings.top_dir.join(path);
        let by_hash = from.with_file_name("by-hash/SHA256").join(sha256);
        let from = if by_hash.exists() { by_hash } else { from };
        ensure!(
            fs::sha256(&from)? == sha256,
            Diagnostic::new(format!("{} is damaged", from.display()))
                .hint("run `debwright repo verify` to check the repository")
        );
        let upload = Upload { path, from: &from, sha256, condition };
        self.bucket
            .put(&upload, &self.ledger.uploads())
            .with_context(|| format!("cannot write {path}"))?;
        fault::point("s3-put");
        Ok(())
    }

    /// Sends the channel list if the bucket's list is out of date. Returns whether the list was
    /// sent.
    fn send_channel_list(&self) -> Result<bool> {
        channel_list::update(self.settings)?;
        let name = channel_list::NAME;
        let location = Location::Bucket(self.bucket.clone().into());
        let remote = channel_list::parse(
            &location.read_if_exists(name, channel_list::MAX_SIZE)?.unwrap_or_default(),
        );
        let is_new = !remote.is_superset(&channel_list::of(self.settings)?)
            || !self.survey.deleted_snapshots.is_empty();
        if is_new {
            self.put(name, &fs::sha256(&self.settings.top_dir.join(name))?, Condition::None)?;
        }
        Ok(is_new)
    }

    /// Sends the heads that have changed, and returns how many were sent. Each write is conditional
    /// on the head being as the survey found it.
    fn send_heads(&self) -> Result<usize> {
        let mut sent = 0;
        for (path, served) in &self.survey.heads {
            let sha256 = fs::sha256(&self.settings.top_dir.join(path))?;
            let condition = match served {
                None => Condition::Absent,
                Some(served) if served.sha256 == sha256 => continue,
                Some(served) => {
                    self.bucket
                        .stop
                        .sleep(served.not_before.saturating_duration_since(Instant::now()))?;
                    Condition::Unchanged(served.etag.clone())
                }
            };
            fault::point("s3-before-head");
            match self.put(path, &sha256, condition) {
                Err(error) if error.is::<Changed>() => {
                    // An earlier attempt may have succeeded, and only its response was lost.
                    let response = self.bucket.head(path)?;
                    if response
                        .is_none_or(|response| header(&response, HASH_HEADER) != Some(&sha256))
                    {
                        bail!(Diagnostic::transient(format!("{error:#}")));
                    }
                }
                result => result?,
            }
            sent += 1;
        }
        fault::point("s3-heads");
        Ok(sent)
    }

    /// Removes the deleted snapshots from the bucket, and returns how many files were deleted.
    /// Their packages and by-hash indexes expire like any others.
    fn delete_snapshots(&self) -> Result<usize> {
        for path in &self.survey.deleted_snapshots {
            self.bucket.delete(path).with_context(|| format!("cannot delete {path}"))?;
            fault::point("s3-deleted");
        }
        Ok(self.survey.deleted_snapshots.len())
    }

    /// Deletes the unlisted files whose grace period has ended, and returns how many were deleted.
    ///
    /// The grace period begins when the bucket stops listing a file, which may be long after the
    /// local repository did.
    fn delete_expired(&mut self, grace: Duration) -> Result<usize> {
        let now = now();
        let unlisted = &mut self.ledger.unlisted;
        unlisted.retain(|path, _| !self.survey.local.contains_key(path));
        let mut due = Vec::new();
        for (path, since) in unlisted {
            let since = *since.get_or_insert(now);
            let is_still_needed = if path.contains("/by-hash/") {
                within(UPDATE_TIME, since, now) || self.settings.top_dir.join(path).exists()
            } else {
                within(grace, since, now)
            };
            if !is_still_needed {
                due.push(path.clone());
            }
        }
        self.ledger.save()?;

        let deleted = count_in_parallel(&due, |path| {
            let was_written_by_debwright = self
                .bucket
                .head(path)?
                .is_some_and(|response| header(&response, HASH_HEADER).is_some());
            if was_written_by_debwright {
                self.bucket.delete(path).with_context(|| format!("cannot delete {path}"))?;
                fault::point("s3-deleted");
            }
            Ok(was_written_by_debwright)
        })?;
        for path in &due {
            self.ledger.unlisted.remove(path);
        }
        self.ledger.save()?;
        Ok(deleted)
    }
}
