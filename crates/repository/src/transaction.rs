//! One change that spans the repositories of several distributions.
//!
//! The whole change is checked before anything is written. Only a crash or a disk failure can
//! therefore leave some repositories behind, and repeating the change brings those up to date.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use debwright_base::fault;
use debwright_base::lock::Lock;
use debwright_model::DistributionName;

use crate::change::{Change, Freed};
use crate::settings::Settings;
use crate::{channel_list, suite};

/// A [`Change`] for each affected repository, and the lock that protects them all.
pub(crate) struct Transaction<'a> {
    pub changes: Vec<Change<'a>>,
    settings: Settings,
    _lock: Lock,
}

impl<'a> Transaction<'a> {
    /// Begins a change in each `touched` repository. Every existing repository that is in use takes
    /// part as well, because all repositories must have the same keys.
    pub(crate) fn begin(
        settings: &Settings,
        lock: Lock,
        touched: &BTreeSet<Option<DistributionName>>,
        mut begin_change: impl FnMut(Settings) -> Result<Change<'a>>,
    ) -> Result<Self> {
        let mut names = touched.clone();
        for other in settings.in_use() {
            if suite::exists(&other.dir)? {
                names.insert(other.distribution);
            }
        }
        let changes = names.iter().map(|name| begin_change(settings.of(name.as_ref())));
        Ok(Self {
            changes: changes.collect::<Result<_>>()?,
            settings: settings.clone(),
            _lock: lock,
        })
    }

    /// Returns the change to a distribution's repository, or to the top-level repository for
    /// `None`.
    pub(crate) fn of(
        &mut self,
        distribution: Option<&DistributionName>,
    ) -> Result<&mut Change<'a>> {
        self.changes
            .iter_mut()
            .find(|change| change.settings.distribution.as_ref() == distribution)
            .context("the distribution's repository is not part of this change")
    }

    /// Checks all changes, and then writes them.
    pub(crate) fn commit(self) -> Result<()> {
        self.write(|change| change.commit().map(|()| Freed::default())).map(drop)
    }

    /// Commits like [`Self::commit`], and also deletes the files that interrupted publications have
    /// left in the pools.
    pub(crate) fn commit_and_sweep(self, grace: Duration) -> Result<Freed> {
        self.write(|change| change.commit_and_sweep(grace))
    }

    fn write(mut self, commit: impl Fn(Change) -> Result<Freed>) -> Result<Freed> {
        self.changes.iter().try_for_each(Change::check)?;
        let suites = self.changes.iter().flat_map(|change| &change.suites);
        let (snapshots, channels): (Vec<_>, Vec<_>) =
            suites.partition(|suite| suite.catalog.snapshot.is_some());
        let channels: BTreeSet<_> = channels.iter().map(|suite| suite.channel.clone()).collect();
        // A distribution that is newer than a snapshot must not get a channel of that name.
        for snapshot in snapshots.iter().filter(|snapshot| channels.contains(&snapshot.channel)) {
            snapshot.catalog.check_writable()?;
        }

        let mut total = Freed::default();
        for mut change in std::mem::take(&mut self.changes) {
            let Settings { distribution, distributions, .. } = &change.settings;
            let is_configured =
                distribution.as_ref().is_some_and(|name| distributions.contains_key(name));
            if is_configured {
                // Every configured distribution gets every channel, even an empty channel.
                for channel in &channels {
                    change.suite(channel);
                }
            }
            let directory = change.settings.directory();
            let freed = commit(change)?;
            total.files.extend(freed.files.iter().map(|file| format!("{directory}{file}")));
            total.bytes += freed.bytes;
            if !directory.is_empty() {
                fault::point("apt-distribution-written");
            }
        }
        channel_list::update(&self.settings)?;
        Ok(total)
    }
}
