//! One change to several distributions' repositories. All of it is decided before any is written,
//! so only a kill or a failing disk leaves some behind, and a second try catches those up.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use debwright_base::fault;
use debwright_base::lock::Lock;
use debwright_model::DistributionName;

use crate::change::{Change, Freed};
use crate::settings::Settings;
use crate::suite;

pub struct Round<'a> {
    pub changes: Vec<Change<'a>>,
    settings: Settings,
    _lock: Lock,
}

impl<'a> Round<'a> {
    /// Takes in `touched`, and every repository in use that exists: all have the same keys.
    pub fn begin(
        settings: &Settings,
        lock: Lock,
        touched: &BTreeSet<Option<DistributionName>>,
        mut begin: impl FnMut(Settings) -> Result<Change<'a>>,
    ) -> Result<Self> {
        let mut names = touched.clone();
        for other in settings.in_use() {
            names.extend(suite::exists(&other.dir)?.then_some(other.distribution));
        }
        let changes = names.iter().map(|name| begin(settings.of(name.as_ref())));
        Ok(Self {
            changes: changes.collect::<Result<_>>()?,
            settings: settings.clone(),
            _lock: lock,
        })
    }

    pub fn of(&mut self, distribution: Option<&DistributionName>) -> Result<&mut Change<'a>> {
        let is_it = |change: &&mut Change| change.settings.distribution.as_ref() == distribution;
        self.changes.iter_mut().find(is_it).context("that repository is not part of this change")
    }

    pub fn commit(self) -> Result<()> {
        self.write(|change| change.commit().map(|()| Freed::default())).map(drop)
    }

    /// As [`Self::commit`], and also deletes what killed publishes left in the pools.
    pub fn commit_and_sweep(self, grace: Duration) -> Result<Freed> {
        self.write(|change| change.commit_and_sweep(grace))
    }

    fn write(mut self, commit: impl Fn(Change) -> Result<Freed>) -> Result<Freed> {
        self.changes.iter().try_for_each(Change::check)?;
        let suites = self.changes.iter().flat_map(|change| &change.suites);
        let channels = BTreeSet::from_iter(suites.map(|suite| suite.channel.clone()));
        let mut all = Freed::default();
        for mut change in std::mem::take(&mut self.changes) {
            let name = change.settings.distribution.clone();
            if name.as_ref().is_some_and(|it| change.settings.distributions.contains_key(it)) {
                for channel in &channels {
                    change.suite(channel);
                }
            }
            let directory = change.settings.directory();
            let freed = commit(change)?;
            all.files.extend(freed.files.iter().map(|file| format!("{directory}{file}")));
            all.bytes += freed.bytes;
            if !directory.is_empty() {
                fault::point("apt-distribution-written");
            }
        }
        super::channel_list::update(&self.settings)?;
        Ok(all)
    }
}
