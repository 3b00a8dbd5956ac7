//! What would make a publish fail or clients refuse the repository, now or soon. Writes nothing.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use debwright_openpgp::KeyInfo;
use jiff::Timestamp;
use nix::unistd::AccessFlags;

use crate::head::CLOCK_SKEW;
use crate::repository::Repository;
use crate::settings::Settings;
use crate::signers::{self, KeyExpiry};
use crate::suite::{self, Suite};
use crate::{keys, losses, pool};

/// Of the repositories that projects release into.
pub struct Health {
    settings: Settings,
}

impl Health {
    pub fn new(settings: impl Into<Settings>) -> Self {
        Self { settings: settings.into() }
    }

    /// Fails if a publish could not work, and returns warnings. Writes nothing.
    pub fn preflight(&self, now: Timestamp) -> Result<Vec<String>> {
        if let Some(s3) = &self.settings.s3 {
            super::bucket::credentials(s3)?;
        }
        let mut all = Vec::new();
        for settings in self.settings.in_use() {
            let suites = Repository::new(settings.clone()).suites()?;
            check_writable(&settings.dir, &suites)?;
            losses::refuse(losses::lost_files(&settings, &suites))?;
            all.push((settings, suites));
        }
        let Some(keys) = keys::unlock_keys(&self.settings, now)? else {
            return Ok(Vec::new());
        };
        for (settings, suites) in &all {
            losses::refuse(losses::lost_trust(settings, suites, &keys))?;
        }
        let mut warnings = keys.warnings(now);
        warnings.extend(self.date_warning(now));
        Ok(warnings)
    }

    /// The date of the newest channel, if apt would refuse it as not valid yet. Other calls report
    /// a repository that cannot be read.
    pub fn future_date(&self, now: Timestamp) -> Option<Timestamp> {
        let heads = self.settings.in_use().into_iter().flat_map(|it| suite::read_heads(&it.dir));
        let latest = heads.flatten().map(|(_, head)| head.contents.date).max()?;
        (latest.as_second() > now.as_second() + CLOCK_SKEW).then_some(latest)
    }

    pub fn date_warning(&self, now: Timestamp) -> Option<String> {
        self.future_date(now).map(|date| {
            format!(
                "the repository is dated {date}, which is in the future, so apt refuses it; check this \
                 machine's clock, and if that is right, run `debwright repo sign --force`"
            )
        })
    }

    /// Fails if a channel or the generated key has vanished. Quick, and needs no secret.
    pub fn check_present(&self) -> Result<()> {
        for settings in self.settings.all() {
            losses::refuse(losses::lost_channels(&settings)?)?;
        }
        keys::key_sources(&self.settings).map(drop)
    }

    /// Every expiry that matters, earliest first: of the keys that will sign, and of those that
    /// have signed as clients know them. A key that was extended counts once it is published.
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
            // Only the service may have the secrets; the published keys tell enough.
            Err(_) if !keys.is_empty() => {}
            Err(error) => return Err(error),
        }
        let mut expiries = Vec::new();
        for parts in keys {
            let of_key = parts.iter().filter_map(|part| KeyExpiry::of(part, now));
            if parts.iter().all(|part| part.has_expired(now)) {
                expiries.extend(of_key.max())
            } else {
                expiries.extend(of_key.filter(|expiry| !expiry.expired))
            }
        }
        expiries.sort();
        expiries.dedup();
        Ok(expiries)
    }

    /// Keys that lapse within 30 days or have lapsed. Writes nothing and generates no key.
    pub fn expiring_keys(&self, now: Timestamp) -> Result<Vec<KeyExpiry>> {
        Ok(self.expiries(now)?.into_iter().filter(|expiry| expiry.is_near(now)).collect())
    }

    /// What makes clients refuse the repository, now or soon. Needs no passphrase.
    pub fn warnings(&self, now: Timestamp) -> Result<Vec<String>> {
        let mut warnings: Vec<_> =
            self.expiring_keys(now)?.iter().map(ToString::to_string).collect();
        // Only the service may have the secrets.
        let keys = keys::own_keys(&self.settings).unwrap_or_default();
        let parts = keys.iter().flat_map(|key| &key.parts).filter(|part| !part.has_expired(now));
        warnings.extend(parts.flat_map(signers::caveats).chain(self.date_warning(now)));
        Ok(warnings)
    }

    /// The earliest expiry of any signing key.
    pub fn next_expiry(&self) -> Result<Option<Timestamp>> {
        Ok(self.expiries(Timestamp::now())?.first().map(|expiry| expiry.expires_at))
    }

    /// Whether any channel is published, in any distribution.
    pub fn has_repository(&self) -> Result<bool> {
        let found = self.settings.all().into_iter().map(|it| suite::exists(&it.dir));
        Ok(found.collect::<Result<Vec<_>>>()?.contains(&true))
    }

    /// For a caller who knows of an earlier release, by its tag. If the whole state directory is gone,
    /// nothing else tells that `after_publish` would copy a new repository over the public one.
    pub fn check_not_lost(&self, earlier_tag: &str) -> Result<()> {
        if let Some(s3) = &self.settings.s3 {
            ensure!(
                self.has_repository()?,
                "{earlier_tag} was released before, but {} holds no repository. Restore its key, and \
                 run `debwright repo restore {}`. To start afresh, give apt.s3.url an empty prefix \
                 and run `debwright repo sign`",
                self.settings.top.display(),
                s3.url
            );
        }
        ensure!(
            self.settings.after_publish.is_none() || self.has_repository()?,
            "{earlier_tag} was released before, but {} holds no repository, and after_publish would \
             copy a new one over the public one. Restore the repository and its key. To start \
             afresh, run `debwright repo sign`",
            self.settings.top.display()
        );
        Ok(())
    }
}

fn check_writable(root: &Path, suites: &[Suite]) -> Result<()> {
    let dists = root.join(suite::DISTS);
    let channels = suites.iter().map(|suite| dists.join(suite.channel.as_str()));
    for path in
        channels.chain([root.join(pool::DIRECTORY).join("main"), dists.clone(), root.to_owned()])
    {
        let nearest = path.ancestors().find(|path| path.exists()).unwrap_or(&path);
        let context = || format!("cannot write the repository: {}", nearest.display());
        ensure!(nearest.is_dir(), "{} is no directory", context());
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
        let repository = Health::new(&config);
        let refusal = repository.check_not_lost("tool/1.0+1").unwrap_err().to_string();
        assert!(refusal.contains("tool/1.0+1 was released before"), "{refusal}");
        crate::Writer::new(|| (&config).into(), || {}, &Stop::default()).sign(false).unwrap();
        repository.check_not_lost("tool/1.0+1").unwrap();
    }
}
