//! Finds problems that would make a publication fail or make clients refuse the repository, now or
//! soon. Nothing in this module writes to the repository.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_openpgp::KeyInfo;
use itertools::Itertools;
use jiff::Timestamp;
use nix::unistd::AccessFlags;

use crate::head::CLOCK_SKEW;
use crate::repository::Repository;
use crate::settings::Settings;
use crate::signers::{self, KeyExpiry};
use crate::suite::{self, Suite};
use crate::{bucket, keys, losses, pool};

/// The health checks for the repositories that projects release into.
pub struct Health {
    settings: Settings,
}

impl Health {
    pub fn new(settings: impl Into<Settings>) -> Self {
        Self { settings: settings.into() }
    }

    /// Fails if a publication could not succeed, and otherwise returns warnings.
    pub fn preflight(&self, now: Timestamp) -> Result<Vec<String>> {
        if let Some(s3) = &self.settings.s3 {
            bucket::credentials(s3)?;
        }
        let mut repositories = Vec::new();
        for settings in self.settings.in_use() {
            let suites = Repository::new(settings.clone()).suites()?;
            check_writable(&settings.dir, &suites)?;
            losses::refuse(losses::lost_files(&settings, &suites))?;
            repositories.push((settings, suites));
        }
        let Some(keys) = keys::unlock_keys(&self.settings, now)? else {
            return Ok(Vec::new());
        };
        for (settings, suites) in &repositories {
            losses::refuse(losses::lost_trust(settings, suites, &keys))?;
        }
        let mut warnings = keys.warnings(now);
        warnings.extend(self.date_warning(now));
        Ok(warnings)
    }

    /// Returns the date of the newest channel if apt would refuse that channel as not valid yet. A
    /// repository that cannot be read is ignored, because other checks report it.
    pub fn future_date(&self, now: Timestamp) -> Option<Timestamp> {
        let repositories = self.settings.in_use();
        let heads = repositories.iter().flat_map(|repository| suite::read_heads(&repository.dir));
        let latest = heads.flatten().map(|(_, head)| head.contents.date).max()?;
        (latest.as_second() > now.as_second() + CLOCK_SKEW).then_some(latest)
    }

    /// Returns a warning if the repository's date is in the future.
    pub fn date_warning(&self, now: Timestamp) -> Option<String> {
        self.future_date(now).map(|date| {
            format!(
                "the repository is dated {date}, which is in the future, so apt refuses it; check \
                 this machine's clock, and if the clock is correct, run \
                 `debwright repo sign --force`"
            )
        })
    }

    /// Fails if a channel or the generated key has vanished. This check is fast and needs no
    /// secret.
    pub fn check_present(&self) -> Result<()> {
        for settings in self.settings.all() {
            losses::refuse(losses::lost_channels(&settings)?)?;
        }
        keys::key_sources(&self.settings).map(drop)
    }

    /// Returns the relevant key expiries, earliest first.
    ///
    /// The result covers the keys that will sign, and the published form of the keys that have
    /// signed. Extending a key therefore takes effect only once the extended key is published.
    fn expiries(&self, now: Timestamp) -> Result<Vec<KeyExpiry>> {
        let mut keys: Vec<Vec<KeyInfo>> = Vec::new();
        for settings in self.settings.in_use() {
            let Some((_, certificates)) = keys::published_keys(&settings)? else { continue };
            let heads = suite::read_heads(&settings.dir)?;
            let issuers: Vec<_> =
                heads.iter().flat_map(|(_, head)| head.message.issuers()).collect();
            for certificate in certificates {
                let mut parts = certificate.parts()?;
                parts.retain(|part| issuers.contains(&part.fingerprint));
                keys.push(parts);
            }
        }
        match keys::own_keys(&self.settings) {
            Ok(own) => keys.extend(own.into_iter().map(|key| key.parts)),
            // The secret keys may be readable only by the service. The published keys are enough.
            Err(_) if !keys.is_empty() => {}
            Err(error) => return Err(error),
        }

        let mut expiries = Vec::new();
        for parts in keys {
            let part_expiries = parts.iter().filter_map(|part| KeyExpiry::of(part, now));
            if parts.iter().all(|part| part.has_expired(now)) {
                expiries.extend(part_expiries.max());
            } else {
                expiries.extend(part_expiries.filter(|expiry| !expiry.expired));
            }
        }
        expiries.sort();
        expiries.dedup();
        Ok(expiries)
    }

    /// Returns the keys that have expired or will expire within 30 days. Never generates a key.
    pub fn expiring_keys(&self, now: Timestamp) -> Result<Vec<KeyExpiry>> {
        Ok(self.expiries(now)?.into_iter().filter(|expiry| expiry.is_near(now)).collect())
    }

    /// Returns the problems that make clients refuse the repository, now or soon. Needs no
    /// passphrase.
    pub fn warnings(&self, now: Timestamp) -> Result<Vec<String>> {
        let mut warnings: Vec<_> =
            self.expiring_keys(now)?.iter().map(ToString::to_string).collect();
        // The secret keys may be readable only by the service.
        let keys = keys::own_keys(&self.settings).unwrap_or_default();
        let parts = keys.iter().flat_map(|key| &key.parts).filter(|part| !part.has_expired(now));
        warnings.extend(parts.flat_map(signers::caveats).chain(self.date_warning(now)));
        Ok(warnings)
    }

    /// Returns the earliest expiry of any signing key.
    pub fn next_expiry(&self) -> Result<Option<Timestamp>> {
        Ok(self.expiries(Timestamp::now())?.first().map(|expiry| expiry.expires_at))
    }

    /// Whether any channel is published, in any distribution.
    pub fn has_repository(&self) -> Result<bool> {
        let existing: Vec<bool> = self
            .settings
            .all()
            .iter()
            .map(|repository| suite::exists(&repository.dir))
            .try_collect()?;
        Ok(existing.contains(&true))
    }

    /// Fails if there is no repository although `earlier_tag` was released, and a new repository
    /// would be copied over the public copy. If the whole state directory is gone, the tag is the
    /// only evidence of that risk.
    pub fn check_not_lost(&self, earlier_tag: &str) -> Result<()> {
        if !self.settings.syncs() || self.has_repository()? {
            return Ok(());
        }

        let top_dir = self.settings.top_dir.display();
        let problem =
            format!("{earlier_tag} was released before, but {top_dir} contains no repository");
        let diagnostic = match &self.settings.s3 {
            Some(s3) => Diagnostic::new(problem)
                .hint(format!(
                    "restore the signing key, and run `debwright repo restore {}`",
                    s3.url
                ))
                .hint(
                    "to start a new repository, set apt.s3.url to an unused prefix and run \
                     `debwright repo sign`",
                ),
            None => Diagnostic::new(format!(
                "{problem}, and after_publish would copy a new repository over the public one"
            ))
            .hint("restore the repository and its signing key")
            .hint("to start a new repository, run `debwright repo sign`"),
        };
        bail!(diagnostic)
    }
}

fn check_writable(root: &Path, suites: &[Suite]) -> Result<()> {
    let dists = root.join(suite::DISTS);
    let channels = suites.iter().map(|suite| dists.join(suite.channel.as_str()));
    let shared = [root.join(pool::DIRECTORY).join("main"), dists.clone(), root.to_owned()];
    for path in channels.chain(shared) {
        let nearest = path.ancestors().find(|path| path.exists()).unwrap_or(&path);
        let context = || format!("cannot write the repository: {}", nearest.display());
        ensure!(nearest.is_dir(), "{} is not a directory", context());
        nix::unistd::access(nearest, AccessFlags::W_OK | AccessFlags::X_OK)
            .map_err(std::io::Error::from)
            .with_context(context)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use debwright_base::stop::Stop;
    use debwright_model::config::Config;

    #[test]
    fn after_an_earlier_release_a_synced_repository_starts_afresh_only_on_request() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("config.toml");
        std::fs::write(&path, "state_dir = 'state'\napt.after_publish = 'true'").unwrap();
        let config = Config::load(&path).unwrap();
        let health = Health::new(&config);
        let refusal = health.check_not_lost("tool/1.0+1").unwrap_err().to_string();
        assert!(refusal.contains("tool/1.0+1 was released before"), "{refusal}");
        crate::Writer::new(|| (&config).into(), || {}, &Stop::default()).sign(false).unwrap();
        health.check_not_lost("tool/1.0+1").unwrap();
    }
}
