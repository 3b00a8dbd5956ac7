//! Snapshots: read-only suites that list the files of a channel at one time.
//!
//! A snapshot is stored like a channel, so retention spares its files, and signing, syncing and
//! restoring cover it. Its deletion is recorded in the catalog of its channel, so that a copy that
//! still has the snapshot does not seem to be ahead.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_model::Channel;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, Releases};
use crate::change::Change;
use crate::suite::Suite;
use crate::writer::Writer;

/// The identity of a snapshot.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Snapshot {
    /// The name of the suite.
    pub name: Channel,
    /// The channel that the snapshot was taken of.
    pub channel: Channel,
    /// The time at which the channel had these contents.
    pub at: Timestamp,
    pub created_at: Timestamp,
}

impl Snapshot {
    pub(crate) fn read_only_message(&self) -> String {
        format!("{} is a snapshot of {}, and a snapshot never changes", self.name, self.channel)
    }
}

/// Returns the snapshots whose deletion these suites have on record.
pub(crate) fn deleted(suites: &[Suite]) -> HashSet<Snapshot> {
    suites.iter().flat_map(|suite| &suite.catalog.deleted_snapshots).cloned().collect()
}

fn find<'a>(change: &'a Change, name: &Channel) -> Option<&'a Suite> {
    change.suites.iter().find(|suite| suite.channel == *name)
}

/// Returns a channel's releases at a time, or its present releases for `None`.
fn releases_of(change: &Change, source: &Suite, at: Option<Timestamp>) -> Result<Releases> {
    let Catalog { history, projects, .. } = &source.catalog;
    match history.as_ref().zip(at) {
        Some((history, at)) => {
            history.releases_at(projects, &change.settings.dir, at).with_context(|| {
                format!("cannot take a snapshot of {} as it was at {at}", source.channel)
            })
        }
        None => Ok(projects.clone()),
    }
}

fn files(releases: &Releases) -> impl Iterator<Item = &String> {
    releases.values().flatten().flat_map(|release| &release.packages).map(|package| &package.file)
}

impl Writer<'_> {
    /// Freezes a channel, as it is or as it was at a time, under a new name. Repeating the call is
    /// safe.
    pub fn create_snapshot(
        &self,
        name: &Channel,
        channel: &Channel,
        at: Option<Timestamp>,
    ) -> Result<Snapshot> {
        let existing = self.existing()?;
        ensure!(!existing.is_empty(), Diagnostic::conflict("nothing is published yet"));
        let mut transaction = self.begin(&existing)?;
        let changes = &mut transaction.changes;
        let now =
            changes.iter().map(|change| change.now).max().context("there is no repository")?;
        if let Some(at) = at {
            ensure!(at <= now, Diagnostic::usage(format!("{at} is in the future")));
        }
        check_names(changes, name, channel)?;

        let earlier =
            changes.iter().find_map(|change| find(change, name)?.catalog.snapshot.clone());
        let new = Snapshot {
            name: name.clone(),
            channel: channel.clone(),
            at: at.unwrap_or(now),
            created_at: now,
        };
        let snapshot = earlier.unwrap_or(new);
        let name_is_taken = || {
            Diagnostic::conflict(format!(
                "{name} is already a snapshot of {} at {}",
                snapshot.channel, snapshot.at
            ))
            .hint("choose another name")
            .hint(format!("`debwright repo snapshot {name} --delete` frees this name"))
        };
        ensure!(snapshot.channel == *channel, name_is_taken());

        let mut is_empty = true;
        for change in changes {
            let Some(source) = find(change, channel) else { continue };
            let releases = releases_of(change, source, at)?;
            is_empty &= releases.is_empty();
            if let Some(frozen) = find(change, name) {
                ensure!(files(&frozen.catalog.projects).eq(files(&releases)), name_is_taken());
                continue;
            }
            let may_be_incomplete = !files(&releases).eq(files(&source.catalog.projects));
            let mut catalog = Catalog::frozen(releases);
            catalog.snapshot = Some(snapshot.clone());
            change.add_snapshot(name, catalog, source.entries(), may_be_incomplete);
        }
        let when = at.map_or("has no release".to_owned(), |at| format!("had no release at {at}"));
        ensure!(!is_empty, Diagnostic::conflict(format!("the channel {channel} {when}")));
        transaction.commit()?;
        Ok(snapshot)
    }

    /// Deletes a snapshot. Its files stay for the grace period. Repeating the call is safe.
    pub fn delete_snapshot(&self, name: &Channel) -> Result<Snapshot> {
        let missing = || {
            Diagnostic::not_found(format!("there is no snapshot {name}"))
                .hint("run `debwright repo list` to see the snapshots")
        };
        let existing = self.existing()?;
        ensure!(!existing.is_empty(), missing());
        let mut transaction = self.begin(&existing)?;
        let mut known = Vec::new();
        for change in &mut transaction.changes {
            known.extend(deleted(&change.suites).into_iter().filter(|old| old.name == *name));
            let Some(index) = change.suites.iter().position(|suite| suite.channel == *name) else {
                continue;
            };
            let frozen = change.suites.remove(index).catalog;
            let Some(snapshot) = &frozen.snapshot else {
                bail!(Diagnostic::usage(format!(
                    "{name} is a channel, and only a snapshot can be deleted"
                )));
            };
            let now = change.now;
            let source = change.suite(&snapshot.channel);
            for package in frozen.packages() {
                source.catalog.drop_file(package, now);
            }
            source.catalog.deleted_snapshots.push(snapshot.clone());
            source.changed = true;
            known.push(snapshot.clone());
        }
        let snapshot =
            known.into_iter().max_by_key(|snapshot| snapshot.created_at).ok_or_else(missing)?;
        transaction.commit()?;
        Ok(snapshot)
    }
}

/// Fails unless `channel` is a published channel, and `name` cannot be mistaken for another suite.
fn check_names(changes: &[Change], name: &Channel, channel: &Channel) -> Result<()> {
    let suites = changes.iter().flat_map(|change| &change.suites);
    let (snapshots, channels): (Vec<_>, Vec<_>) =
        suites.partition(|suite| suite.catalog.snapshot.is_some());
    let channels = channels.iter().map(|suite| &suite.channel).unique().collect_vec();
    ensure!(
        snapshots.iter().all(|suite| suite.channel != *channel),
        Diagnostic::usage(format!("{channel} is itself a snapshot, so name a channel"))
    );
    ensure!(
        channels.contains(&channel),
        Diagnostic::not_found(format!(
            "there is no channel {channel}; the channels are: {}",
            channels.iter().join(", ")
        ))
    );

    let configured = changes.iter().flat_map(|change| &change.settings.configured_channels);
    let other_snapshots =
        snapshots.iter().map(|suite| &suite.channel).filter(|other| *other != name);
    let mut taken = channels.into_iter().chain(configured).chain(other_snapshots);
    let is_alias =
        |change: &Change| change.settings.dir.join("dists").join(name.as_str()).is_symlink();
    let clash = taken.find(|other| other.as_str().eq_ignore_ascii_case(name.as_str()));
    match clash.or(changes.iter().any(is_alias).then_some(name)) {
        Some(other) => bail!(
            Diagnostic::conflict(format!("the name {other} is already in use"))
                .hint("give the snapshot another name")
        ),
        None => Ok(()),
    }
}
