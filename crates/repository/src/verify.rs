//! Checking a repository as a client would, wherever it lies: signature, indexes, pool.

use std::collections::HashSet;
use std::io::{self, Read};

use anyhow::{Context, Result, ensure};
use debwright_base::error::describe;
use debwright_base::stop::Stop;
use debwright_deb::format::Paragraph;
use debwright_model::Channel;
use debwright_openpgp::Certificate;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::head::{self, Head, Index};
use crate::keys::{self, PUBLIC_KEY};
use crate::location::{Missing, Place};
use crate::repository::Repository;
use crate::signers::{self, KeyExpiry};
use crate::{pool, suite};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Verdict {
    pub channels: Vec<Channel>,
    /// How many pool files were checked.
    pub packages: usize,
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

impl Place {
    fn check_package(&self, entry: &Paragraph) -> Result<()> {
        let (file, size) = (entry.require("Filename")?, entry.require("Size")?.parse::<u64>()?);
        ensure!(pool::contains(file), "{file:?} is outside the pool");
        let mut hasher = Sha256::new();
        let mut read = || {
            anyhow::Ok(io::copy(&mut self.open(file)?.take(size.saturating_add(1)), &mut hasher)?)
        };
        let found = read().with_context(|| format!("cannot read {file}"))?;
        ensure!(
            found == size && hex::encode(hasher.finalize()) == entry.require("SHA256")?,
            "{file} does not match its hash in the index; restore it, or `debwright repo add` the original"
        );
        Ok(())
    }
}

struct Check<'a> {
    place: Place,
    stop: &'a Stop,
    now: Timestamp,
    /// The keys that the place offers to new clients.
    served: Vec<Certificate>,
    /// The keys that we know to be ours, if any.
    own: Vec<Certificate>,
    seen: HashSet<String>,
    verdict: Verdict,
}

impl Repository {
    /// Checks one channel or all, in the directory or as another place has them. Writes nothing.
    pub fn verify(
        &self,
        copy: Option<&Place>,
        channel: Option<&Channel>,
        stop: &Stop,
    ) -> Result<Verdict> {
        let local = match copy {
            Some(_) => suite::published(self.dir())?,
            None => self.channel_names()?,
        };
        ensure!(
            copy.is_some() || !local.is_empty(),
            "nothing is published in {} yet",
            self.dir().display()
        );
        let channels = match channel {
            Some(channel) => vec![channel.clone()],
            None if local.is_empty() => vec![self.settings.default_channel()],
            None => local.clone(),
        };
        let place = copy.cloned().unwrap_or_else(|| Place::Directory(self.dir().to_owned()));
        let advice = || {
            copy.map_or("the repository has no key".to_owned(), |copy| {
                format!("{} must be the directory that holds dists/ and {PUBLIC_KEY}", copy.name())
            })
        };
        let served = match place.read(PUBLIC_KEY, keys::MAX_PUBLIC_KEYS) {
            Err(error) if error.is::<Missing>() => return Err(error.context(advice())),
            read => read?,
        };
        let served = Certificate::parse_all(&served)
            .with_context(|| format!("{PUBLIC_KEY} holds no public key"))?;
        let mut verdict = Verdict { channels: channels.clone(), ..Verdict::default() };
        let own = match keys::own_keys(&self.settings) {
            Ok(keys) if !keys.is_empty() => keys.into_iter().map(|key| key.certificate).collect(),
            _ if copy.is_some() && !local.is_empty() => {
                keys::published_keys(&self.settings)?.unwrap_or_default().1
            }
            _ => {
                verdict.warnings.push(format!(
                    "no signing key is at hand, so signatures were checked only against the repository's own {PUBLIC_KEY}"
                ));
                Vec::new()
            }
        };
        let mut check = Check {
            place,
            stop,
            now: Timestamp::now(),
            served,
            own,
            seen: HashSet::new(),
            verdict,
        };
        for channel in &channels {
            let expected = (copy.is_some() && local.contains(channel))
                .then(|| suite::read_head(self.dir(), channel));
            let outcome = check.channel(channel, expected.transpose()?);
            stop.check()?;
            check.note(channel, outcome);
        }
        check.verdict.warnings.dedup();
        Ok(Verdict { packages: check.seen.len(), ..check.verdict })
    }
}

impl Check<'_> {
    fn note(&mut self, channel: &Channel, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.verdict.problems.push(format!("{channel}: {}", describe(&error)));
        }
    }

    /// Returns what keeps it from going on, and notes other problems on the way.
    fn channel(&mut self, channel: &Channel, expected: Option<Head>) -> Result<()> {
        let directory = format!("{}/{channel}", suite::DISTS);
        let bytes = self.place.read(&format!("{directory}/{}", head::NAME), head::MAX_SIZE)?;
        let head = Head::parse(&bytes, channel).context("InRelease is damaged")?;
        self.now = Timestamp::now();
        let signature = self.signature(&head);
        self.note(channel, signature);
        let stale = expected.filter(|expected| expected.message != head.message);
        if let Some(expected) = &stale {
            let (served, ours) = (head.contents.date, expected.contents.date);
            self.verdict.problems.push(if served > ours { format!(
                "{channel}: the served InRelease is dated {served}, later than ours of {ours}. \
                 Another machine publishes there, or our repository is from an older backup"
            ) } else { format!(
                "{channel}: the served InRelease is stale: it is dated {served} and differs from the one \
                 published at {ours}. Run `debwright repo sync`, or clear the cache in front of the server"
            ) });
        }
        for index in &head.contents.indexes {
            let outcome = self.index(channel, &format!("{directory}/{}", index.by_hash()), index);
            if let Err(error) = self.place.read_index(&format!("{directory}/{}", index.path), index)
                && stale.is_none()
                && outcome.is_ok()
            {
                self.verdict.warnings.push(format!(
                    "{}; apt fetches it by hash and is not affected, and `debwright repo sign` mends it",
                    describe(&error)
                ));
            }

            self.note(channel, outcome);
        }
        Ok(())
    }

    fn signature(&mut self, head: &Head) -> Result<()> {
        let signers = |keys: &[Certificate]| -> Vec<_> {
            keys.iter().flat_map(|key| key.signers_of(&head.message)).collect()
        };
        let served = signers(&self.served);
        ensure!(!served.is_empty(), "InRelease has no good signature by a key in {PUBLIC_KEY}");
        ensure!(
            self.own.is_empty() || !signers(&self.own).is_empty(),
            "InRelease has no good signature by one of our signing keys"
        );
        for part in &served {
            signers::check_strength(part, self.now)?;
            self.verdict.warnings.extend(signers::caveats(part));
            if let Some(expiry) = KeyExpiry::of(part, self.now).filter(|key| key.is_near(self.now))
            {
                ensure!(!served.iter().all(|part| part.has_expired(self.now)), "{expiry}");
                self.verdict.warnings.push(expiry.to_string());
            }
        }
        let date = head.contents.date;
        ensure!(
            date.as_second() <= self.now.as_second() + head::CLOCK_SKEW,
            "InRelease is dated {date}, in the future"
        );
        Ok(())
    }

    fn index(&mut self, channel: &Channel, file: &str, index: &Index) -> Result<()> {
        let bytes = self.place.read_index(file, index)?;
        if index.is_packages() {
            let entries =
                Paragraph::parse_all(str::from_utf8(&bytes)?).context(index.path.clone())?;
            for entry in entries {
                self.stop.check()?;
                if self.seen.insert(format!(
                    "{} {}",
                    entry.require("Filename")?,
                    entry.require("SHA256")?
                )) {
                    let outcome = self.place.check_package(&entry);
                    self.note(channel, outcome);
                }
            }
        }
        Ok(())
    }
}
