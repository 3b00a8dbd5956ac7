//! Bringing the bucket up to date, in an order that no client can catch half-done: packages and
//! indexes by hash, then the files whose names stay, then each head, and deletions last.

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
use sha2::{Digest, Sha256};

use super::ledger::Ledger;
use super::survey::Survey;
use super::upload::{Condition, MARK, Upload, is_immutable};
use crate::bucket::{Bucket, Changed, header};
use crate::catalog::{UPDATE_TIME, within};
use crate::location::Place;
use crate::settings::Settings;
use crate::{channel_list, suite};

/// Requests at once. More would not fill the line any better.
const AT_ONCE: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum SyncMode {
    /// Trusts that the bucket has what its heads name.
    Usual,
    /// Lists the bucket, and puts back what is missing.
    Thorough,
    /// No package has a grace period.
    NoGrace,
}

struct Syncing<'a> {
    settings: &'a Settings,
    bucket: Bucket,
    ledger: Ledger,
    survey: Survey,
}

/// Fails if a sync would be refused. Writes nothing, and takes no lock.
pub fn try_bucket(settings: &Settings, table: &S3, stop: &Stop) -> Result<()> {
    let bucket = Bucket::new(table, stop)?;
    let our_heads = || {
        let heads = settings.all().into_iter().flat_map(|it| suite::read_heads(&it.dir));
        Vec::from_iter(heads.flatten().map(|(_, head)| head.message))
    };
    loop {
        let before = our_heads();
        match Survey::take(settings, &bucket, &Ledger::read(settings, &bucket)) {
            // Another run has published meanwhile, so the bucket may only seem to be ahead.
            Err(error) if !error.is_transient() && our_heads() != before => {}
            found => return found.map(drop),
        }
    }
}

/// For the holder of the repository's lock. Returns what was done, in words.
pub fn sync(settings: &Settings, table: &S3, care: SyncMode, stop: &Stop) -> Result<String> {
    let bucket = Bucket::new(table, stop)?;
    let ledger = Ledger::read(settings, &bucket);
    let survey = Survey::take(settings, &bucket, &ledger)?;
    let mut syncing = Syncing { settings, bucket, ledger, survey };
    if care == SyncMode::Thorough || !syncing.ledger.is_complete {
        syncing.look_through()?;
    }
    let sent = syncing.send_files()? + syncing.send_heads()?;
    let deleted =
        syncing.delete(if care == SyncMode::NoGrace { Duration::ZERO } else { settings.grace })?;
    Ok(format!("sent {} to {}, and deleted {deleted}", counted(sent, "file"), table.url))
}

/// Returns for how many `work` has said yes. The first failure ends it.
fn each<T: Sync>(items: &[T], work: impl Fn(&T) -> Result<bool> + Sync) -> Result<usize> {
    Ok(parallel::map(items, AT_ONCE, work)?.into_iter().filter(|yes| *yes).count())
}

impl Syncing<'_> {
    /// Forgets what the heads name and the bucket lacks, and notes what no head names.
    fn look_through(&mut self) -> Result<()> {
        let mut whole = BTreeSet::new();
        let Survey { theirs, ours, .. } = &mut self.survey;
        for prefix in self.settings.all().iter().map(Settings::directory) {
            for directory in ["pool/", "dists/"] {
                for object in self.bucket.list(&format!("{prefix}{directory}"), false)? {
                    let named = theirs.get(&object.path);
                    if named.is_some_and(|(_, size)| object.size == Some(*size)) {
                        whole.insert(object.path);
                    } else if named.is_none() && is_immutable(&object.path) {
                        self.ledger.loose.entry(object.path).or_default();
                    }
                }
            }
        }
        for (path, (sha256, _)) in theirs.iter_mut().filter(|(path, _)| ours.contains_key(*path)) {
            if !whole.contains(path) && !path.ends_with(crate::keys::PUBLIC_KEY) {
                sha256.clear();
            }
        }
        self.ledger.is_complete = true;
        Ok(())
    }

    fn send_files(&mut self) -> Result<usize> {
        let Survey { ours, theirs, heads } = &self.survey;
        let new = ours.iter().filter(|(path, file)| theirs.get(*path) != Some(file));
        let (fixed, named): (Vec<_>, Vec<_>) = new.partition(|(path, _)| is_immutable(path));

        // Noted first, so that nothing is left for good whenever a kill comes. A file that is
        // listed there now has all its grace ahead of it.
        self.ledger.loose.retain(|path, _| !theirs.contains_key(path));
        let leaving = theirs.keys().filter(|path| is_immutable(path) && !ours.contains_key(*path));
        self.ledger
            .loose
            .extend(leaving.chain(fixed.iter().map(|it| it.0)).map(|it| (it.clone(), None)));
        self.ledger.heads = heads.values().flatten().map(|served| served.sha256.clone()).collect();
        for path in heads.keys() {
            self.ledger.heads.insert(fs::sha256(&self.settings.top.join(path))?);
        }
        self.ledger.save()?;
        self.bucket.give_up_uploads(&self.ledger.uploads())?;

        let this = &*self;
        let sent = each(&fixed, |(path, (sha256, _))| this.send_fixed(path, sha256))?;
        fault::point("s3-packages");
        let sent = sent
            + each(&named, |(path, (sha256, _))| {
                this.put(path, sha256, Condition::None).map(|()| true)
            })?;
        Ok(sent + usize::from(self.send_channel_list()?))
    }

    /// Returns whether it had to be sent.
    fn send_fixed(&self, path: &str, sha256: &str) -> Result<bool> {
        // Our own head names it there, so whatever is under that name is damaged.
        let is_damaged = self.survey.theirs.contains_key(path);
        if !is_damaged && self.has(path, sha256)? {
            return Ok(false);
        }
        match self.put(path, sha256, if is_damaged { Condition::None } else { Condition::Absent }) {
            // It may be that only the answer to an earlier try was lost.
            Err(error) if !is_damaged && !error.is_transient() && self.has(path, sha256)? => {
                Ok(true)
            }
            sent => sent.map(|()| true),
        }
    }

    /// Fails if it is there with other bytes.
    fn has(&self, path: &str, sha256: &str) -> Result<bool> {
        let Some(found) = self.bucket.head(path)? else { return Ok(false) };
        let theirs = match header(&found, MARK) {
            Some(marked) => marked.to_owned(),
            // Another tool has copied it there, perhaps as an earlier `after_publish`.
            None => {
                let (place, mut hasher) =
                    (Place::Bucket(self.bucket.clone().into()), Sha256::new());
                let size = self.settings.top.join(path).metadata()?.len();
                std::io::copy(&mut place.open(path)?.take(size + 1), &mut hasher)?;
                hex::encode(hasher.finalize())
            }
        };
        ensure!(
            theirs == sha256,
            "{} is there with other bytes, and a published file never changes; if no client has it, delete it there",
            self.bucket.address(path)
        );
        Ok(true)
    }

    fn put(&self, path: &str, sha256: &str, condition: Condition) -> Result<()> {
        // A killed publish may have left a newer index under its plain name.
        let from = self.settings.top.join(path);
        let by_hash = from.with_file_name("by-hash/SHA256").join(sha256);
        let from = if by_hash.exists() { by_hash } else { from };
        ensure!(
            fs::sha256(&from)? == sha256,
            "{} is damaged; `debwright repo verify` checks the repository",
            from.display()
        );
        let upload = Upload { path, from: &from, sha256, condition };
        self.bucket
            .put(&upload, &self.ledger.uploads())
            .with_context(|| format!("cannot write {path}"))?;
        fault::point("s3-put");
        Ok(())
    }

    fn send_channel_list(&self) -> Result<bool> {
        channel_list::update(self.settings)?;
        let (name, place) = (channel_list::NAME, Place::Bucket(self.bucket.clone().into()));
        let theirs = channel_list::parse(
            &place.read_if_there(name, channel_list::MAX_SIZE)?.unwrap_or_default(),
        );
        let is_new = !theirs.is_superset(&channel_list::of(self.settings)?);
        if is_new {
            self.put(name, &fs::sha256(&self.settings.top.join(name))?, Condition::None)?;
        }
        Ok(is_new)
    }

    fn send_heads(&self) -> Result<usize> {
        let mut sent = 0;
        for (path, served) in &self.survey.heads {
            let sha256 = fs::sha256(&self.settings.top.join(path))?;
            let condition = match served {
                None => Condition::Absent,
                Some(served) if served.sha256 == sha256 => continue,
                Some(served) => {
                    self.bucket
                        .stop
                        .sleep(served.not_before.saturating_duration_since(Instant::now()))?;
                    Condition::Unchanged(served.tag.clone())
                }
            };
            fault::point("s3-before-head");
            match self.put(path, &sha256, condition) {
                Err(error) if error.is::<Changed>() => {
                    // It may be that only the answer to an earlier try was lost.
                    if self.bucket.head(path)?.is_none_or(|it| header(&it, MARK) != Some(&sha256)) {
                        bail!(Diagnostic::transient(format!("{error:#}")));
                    }
                }
                written => written?,
            }
            sent += 1;
        }
        fault::point("s3-heads");
        Ok(sent)
    }

    /// The grace period begins when the bucket's clients stop seeing a file, which may be long
    /// after ours did.
    fn delete(&mut self, grace: Duration) -> Result<usize> {
        let (now, loose) = (now(), &mut self.ledger.loose);
        loose.retain(|path, _| !self.survey.ours.contains_key(path));
        let mut due = Vec::new();
        for (path, since) in loose {
            let since = *since.get_or_insert(now);
            let is_owed = if path.contains("/by-hash/") {
                within(UPDATE_TIME, since, now) || self.settings.top.join(path).exists()
            } else {
                within(grace, since, now)
            };
            due.extend((!is_owed).then(|| path.clone()));
        }
        self.ledger.save()?;
        let deleted = each(&due, |path| {
            let is_ours = self.bucket.head(path)?.is_some_and(|it| header(&it, MARK).is_some());
            if is_ours {
                self.bucket.delete(path).with_context(|| format!("cannot delete {path}"))?;
                fault::point("s3-deleted");
            }
            Ok(is_ours)
        })?;
        for path in &due {
            self.ledger.loose.remove(path);
        }
        self.ledger.save()?;
        Ok(deleted)
    }
}
