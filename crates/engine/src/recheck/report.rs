//! The results of `recheck`, for the command's output, for notifications and for `status`.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use debwright_base::text;
use debwright_model::config::Project;
use debwright_model::version::Version;
use debwright_model::{Channel, Check, CheckStatus, ProjectName, ReleaseId, TargetName};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::distribution::Versions;
use crate::journal::{Journal, RecheckRecord};
use crate::queries::status::ChannelStatus;

/// The result of testing one release again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rechecked {
    pub project: ProjectName,
    pub version: Version,
    /// The channels whose current release this is.
    pub channels: BTreeSet<Channel>,
    /// Whether a check has failed.
    pub broken: bool,
    pub checks: Vec<Check>,
    /// The distribution's packages that have changed since the release last worked.
    pub changed_packages: Vec<ChangedPackage>,
}

/// A package that the distribution has added or upgraded.
#[derive(Clone, Serialize, Deserialize)]
pub struct ChangedPackage {
    pub name: String,
    /// The earlier version, or `None` if clients did not get this package.
    pub old: Option<String>,
    pub new: String,
    /// The target, or `None` in a project without `distributions`.
    pub target: Option<TargetName>,
}

impl Rechecked {
    pub(super) fn new(ReleaseId { project, version }: ReleaseId) -> Self {
        Self {
            project,
            version,
            channels: BTreeSet::new(),
            broken: false,
            checks: Vec::new(),
            changed_packages: Vec::new(),
        }
    }

    /// Adds the result of one target. `changes` has the earlier and the present packages.
    pub(super) fn add<'a>(
        &mut self,
        target: &TargetName,
        channels: impl Iterator<Item = &'a Channel>,
        checks: Vec<Check>,
        changes: Option<(&Versions, &Versions)>,
    ) {
        self.channels.extend(channels.cloned());
        self.checks
            .extend(checks.into_iter().map(|check| Check { target: target.clone(), ..check }));
        self.broken = self.checks.iter().any(|check| check.status == CheckStatus::Failed);
        let Some((old, new)) = changes else { return };
        let changed = new.iter().filter(|(name, version)| old.get(*name) != Some(version));
        self.changed_packages.extend(changed.map(|(name, version)| ChangedPackage {
            name: name.clone(),
            old: old.get(name).cloned(),
            new: version.clone(),
            target: target.is_named().then(|| target.clone()),
        }));
    }

    pub fn failed_checks(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.status == CheckStatus::Failed)
    }

    /// Lists at most `limit` changed packages. The likeliest causes come first: those that a failed
    /// check mentions, and then kernel headers.
    pub fn describe_changes(&self, limit: usize) -> String {
        let rank = |package: &&ChangedPackage| {
            let is_mentioned =
                self.failed_checks().any(|check| check.detail.contains(&package.name));
            (!is_mentioned, !package.name.contains("-headers-"), package.old.is_none())
        };
        let ranked = self.changed_packages.iter().sorted_by_key(rank);
        text::list(&ranked.map(ToString::to_string).unique().collect_vec(), limit, 0)
    }
}

impl fmt::Display for ChangedPackage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.old {
            Some(old) => write!(f, "{} {old} → {}", self.name, self.new),
            None => write!(f, "{} {} (new)", self.name, self.new),
        }
    }
}

/// Returns a warning for each of a project's current releases that is broken or cannot be tested.
pub fn warnings(
    journal: &Journal,
    project: &Project,
    channels: &[ChannelStatus],
) -> Result<Vec<String>> {
    let name = &project.name;
    let mut warnings = Vec::new();
    for target in project.targets.iter().map(|target| &target.name) {
        let current = channels
            .iter()
            .filter(|channel| channel.distribution.as_ref() == target.distribution());
        for version in current.map(|channel| &channel.version).sorted().dedup() {
            let release = ReleaseId { project: name.clone(), version: version.clone() };
            let record = journal.recheck_record(&release, target)?;
            warnings.extend(failure(&release, target, &record));
            if let Some(error) = record.error {
                warnings.push(target.label(format!("cannot recheck {release}: {error}")));
            }
        }
    }
    Ok(warnings)
}

/// Returns a warning for each target on which a release has failed its last recheck.
pub(crate) fn failures(
    journal: &Journal,
    project: &Project,
    release: &ReleaseId,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for target in project.targets.iter().map(|target| &target.name) {
        warnings.extend(failure(release, target, &journal.recheck_record(release, target)?));
    }
    Ok(warnings)
}

fn failure(release: &ReleaseId, target: &TargetName, record: &RecheckRecord) -> Option<String> {
    if record.failed_checks.is_empty() {
        return None;
    }
    let checks = record.failed_checks.iter().join(", ");
    let command = format!("debwright recheck {}", release.project);
    Some(target.label(format!("{release} has failed its last recheck ({checks}); see `{command}`")))
}
