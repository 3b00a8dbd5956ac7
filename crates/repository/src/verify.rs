//! Verifies the signatures, indexes and pool files of a repository or a copy, as a client would.

use std::collections::HashSet;
use std::io::{self, Read};

use anyhow::{Context, Result, ensure};
use debwright_base::error::{Diagnostic, ErrorExt, describe};
use debwright_base::stop::Stop;
use debwright_deb::format::Paragraph;
use debwright_model::Channel;
use debwright_openpgp::Certificate;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::head::{self, Head, Index};
use crate::keys::{self, PUBLIC_KEY};
use crate::location::{Location, Missing};
use crate::repository::Repository;
use crate::signers::{self, KeyExpiry};
use crate::{pool, suite};

/// The result of verifying a repository.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct VerifyReport {
    pub channels: Vec<Channel>,
    /// How many pool files were checked.
    pub packages: usize,
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

impl Location {
    /// Checks a pool file against the size and the hash in its index entry.
    fn check_package(&self, entry: &Paragraph) -> Result<()> {
        let file = entry.require("Filename")?;
        let size: u64 = entry.require("Size")?.parse()?;
        ensure!(pool::is_package_path(file), "{file:?} is outside the pool");
        let mut hasher = Sha256::new();
        let mut read = || {
            anyhow::Ok(io::copy(&mut self.open(file)?.take(size.saturating_add(1)), &mut hasher)?)
        };
        let actual_size = read().with_context(|| format!("cannot read {file}"))?;
        ensure!(
            actual_size == size && hex::encode(hasher.finalize()) == entry.require("SHA256")?,
            Diagnostic::new(format!("{file} does not match its hash in the index"))
                .hint("restore the file, or add the original again with `debwright repo add`")
        );
        Ok(())
    }
}

/// The state of one verification.
struct Verifier<'a> {
    location: Location,
    stop: &'a Stop,
    now: Timestamp,
    /// The keys in the location's `key.asc`, which new clients will trust.
    served: Vec<Certificate>,
    /// The keys that are known locally to be the repository's keys. The list may be empty.
    own_keys: Vec<Certificate>,
    /// The name and the hash of each pool file that has been checked.
    seen: HashSet<String>,
    report: VerifyReport,
}

impl Repository {
    /// Verifies one channel or all channels, in the local directory or in a `copy`. Writes nothing.
    pub fn verify(
        &self,
        copy: Option<&Location>,
        channel: Option<&Channel>,
        stop: &Stop,
    ) -> Result<VerifyReport> {
        let local = match copy {
            Some(_) => suite::published(self.dir())?,
            None => self.suite_names()?,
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

        let location = copy.cloned().unwrap_or_else(|| Location::Directory(self.dir().to_owned()));
        let served = match location.read(PUBLIC_KEY, keys::MAX_PUBLIC_KEYS) {
            Err(error) if error.is::<Missing>() => {
                return Err(match copy {
                    Some(copy) => {
                        error.context(format!("{} has no {PUBLIC_KEY}", copy.name())).hint(format!(
                            "use the address of the directory that contains dists/ and {PUBLIC_KEY}"
                        ))
                    }
                    None => error.context("the repository has no key"),
                });
            }
            result => result?,
        };
        let served = Certificate::parse_all(&served)
            .with_context(|| format!("{PUBLIC_KEY} contains no public key"))?;

        let mut report = VerifyReport { channels: channels.clone(), ..VerifyReport::default() };
        let own_keys = match keys::own_keys(&self.settings) {
            Ok(keys) if !keys.is_empty() => keys.into_iter().map(|key| key.certificate).collect(),
            _ if copy.is_some() && !local.is_empty() => {
                let (_, certificates) = keys::published_keys(&self.settings)?.unwrap_or_default();
                certificates
            }
            _ => {
                report.warnings.push(format!(
                    "no signing key is available, so signatures were checked only against the \
                     repository's own {PUBLIC_KEY}"
                ));
                Vec::new()
            }
        };

        let mut verifier = Verifier {
            location,
            stop,
            now: Timestamp::now(),
            served,
            own_keys,
            seen: HashSet::new(),
            report,
        };
        for channel in &channels {
            let local_head = if copy.is_some() && local.contains(channel) {
                Some(suite::read_head(self.dir(), channel)?)
            } else {
                None
            };
            let outcome = verifier.check_channel(channel, local_head);
            stop.check()?;
            verifier.record(channel, outcome);
        }
        verifier.report.warnings.dedup();
        Ok(VerifyReport { packages: verifier.seen.len(), ..verifier.report })
    }
}

/// Explains why the head of a copy differs from the local head, given their dates.
fn head_mismatch(served: Timestamp, local: Timestamp) -> Diagnostic {
    if served > local {
        return Diagnostic::new(format!(
            "the served InRelease is dated {served}, later than the local InRelease ({local}); \
             either another machine publishes there, or the local repository is from an older \
             backup"
        ));
    }
    Diagnostic::new(format!(
        "the served InRelease is stale: it is dated {served} and differs from the InRelease that \
         was published at {local}"
    ))
    .hint("run `debwright repo sync`, or clear the cache in front of the server")
}

impl Verifier<'_> {
    /// Adds a failure to the verdict's problems.
    fn record(&mut self, channel: &Channel, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.report.problems.push(format!("{channel}: {}", describe(&error)));
        }
    }

    /// Verifies a channel, and compares its head with `local_head`. Returns an error if the check
    /// cannot continue, and records all other problems in the verdict.
    fn check_channel(&mut self, channel: &Channel, local_head: Option<Head>) -> Result<()> {
        let directory = format!("{}/{channel}", suite::DISTS);
        let bytes = self.location.read(&format!("{directory}/{}", head::NAME), head::MAX_SIZE)?;
        let head = Head::parse(&bytes, channel).context("InRelease is damaged")?;
        self.now = Timestamp::now();
        let signature = self.check_signature(&head);
        self.record(channel, signature);

        let mut differs_from_local = false;
        if head.contents.is_export {
            self.report.warnings.push(format!(
                "{channel} is an export from {}, so it was not compared with the local repository",
                head.contents.date
            ));
        } else if let Some(local_head) = local_head
            && local_head.message != head.message
        {
            differs_from_local = true;
            let problem = head_mismatch(head.contents.date, local_head.contents.date);
            self.report.problems.push(format!("{channel}: {}", problem.to_text()));
        }

        for index in &head.contents.indexes {
            let outcome =
                self.check_index(channel, &format!("{directory}/{}", index.by_hash()), index);
            if let Err(error) =
                self.location.read_index(&format!("{directory}/{}", index.path), index)
                && !differs_from_local
                && outcome.is_ok()
            {
                self.report.warnings.push(format!(
                    "{}; apt fetches it by hash and is not affected; run `debwright repo sign` to \
                     repair the file",
                    describe(&error)
                ));
            }
            self.record(channel, outcome);
        }
        Ok(())
    }

    fn check_signature(&mut self, head: &Head) -> Result<()> {
        let signers = |keys: &[Certificate]| -> Vec<_> {
            keys.iter().flat_map(|key| key.signers_of(&head.message)).collect()
        };
        let served = signers(&self.served);
        ensure!(!served.is_empty(), "InRelease has no good signature by a key in {PUBLIC_KEY}");
        ensure!(
            self.own_keys.is_empty() || !signers(&self.own_keys).is_empty(),
            "InRelease has no good signature by any of the local signing keys"
        );
        for part in &served {
            signers::check_strength(part, self.now)?;
            self.report.warnings.extend(signers::caveats(part));
            if let Some(expiry) = KeyExpiry::of(part, self.now).filter(|key| key.is_near(self.now))
            {
                ensure!(!served.iter().all(|part| part.has_expired(self.now)), expiry.diagnostic());
                self.report.warnings.push(expiry.to_string());
            }
        }
        let date = head.contents.date;
        ensure!(
            date.as_second() <= self.now.as_second() + head::CLOCK_SKEW,
            "InRelease is dated {date}, which is in the future"
        );
        Ok(())
    }

    /// Verifies an index and, for a `Packages` index, every pool file that has not been checked
    /// yet.
    fn check_index(&mut self, channel: &Channel, file: &str, index: &Index) -> Result<()> {
        let bytes = self.location.read_index(file, index)?;
        if index.is_packages() {
            let entries =
                Paragraph::parse_all(str::from_utf8(&bytes)?).context(index.path.clone())?;
            for entry in entries {
                self.stop.check()?;
                let identity =
                    format!("{} {}", entry.require("Filename")?, entry.require("SHA256")?);
                if self.seen.insert(identity) {
                    let outcome = self.location.check_package(&entry);
                    self.record(channel, outcome);
                }
            }
        }
        Ok(())
    }
}
