//! Decides whether a remote copy of a channel is ahead of the local channel. Overwriting such a
//! copy would undo a release, a rollback or a key change.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::catalog::{Catalog, ListedRelease, Withdrawal};
use crate::head::Head;
use crate::snapshots::Snapshot;

/// Returns the reason why the remote channel is ahead of the local channel, or `None` if it is not.
pub(crate) fn reason_ahead(
    (remote_head, remote_catalog): (&Head, &Catalog),
    (local_head, local_catalog): (&Head, &Catalog),
) -> Option<String> {
    // The name of a deleted snapshot may have been given to something else.
    if remote_catalog.snapshot == local_catalog.snapshot
        && let Some(change) = remote_only_change(remote_catalog, local_catalog)
    {
        return Some(change);
    }
    let date = remote_head.contents.date;
    // A date in the future comes from a wrong clock, and `repo sign --force` has corrected the
    // local date since.
    let is_later = local_head.contents.date < date && date <= Timestamp::now();
    is_later.then(|| format!("it was signed later, at {date}"))
}

/// Describes a change that the remote channel has and the local channel lacks. The dates cannot
/// reveal such a change, because an older backup gets a later date with its next release.
fn remote_only_change(remote: &Catalog, local: &Catalog) -> Option<String> {
    for Withdrawal { project, version, .. } in &remote.withdrawn {
        if !local.has_withdrawn(project, version) {
            return Some(format!("it has withdrawn {project} {version}"));
        }
    }

    let is_kept = |snapshot: &&Snapshot| !local.deleted_snapshots.contains(snapshot);
    if let Some(snapshot) = remote.deleted_snapshots.iter().find(is_kept) {
        return Some(format!("it has deleted the snapshot {}", snapshot.name));
    }

    let known_files: BTreeSet<_> = local.hashes().collect();
    for (project, releases) in &remote.projects {
        let oldest = local.releases(project).first().map(|release| &release.version);
        for ListedRelease { version, packages, .. } in releases {
            // The catalog remembers only a limited number of dropped files, so it may have
            // forgotten an older release.
            if oldest.is_some_and(|oldest| version < oldest) {
                continue;
            }
            let is_known = packages
                .iter()
                .all(|package| known_files.contains(&(&package.file, &package.sha256)));
            if !is_known && !local.has_withdrawn(project, version) {
                return Some(format!(
                    "it has a release of {project} {version} that is missing locally"
                ));
            }
        }
    }

    let keyring_version =
        |catalog: &Catalog| catalog.keyring.as_ref().map(|keyring| keyring.package.version.clone());
    (keyring_version(remote) > keyring_version(local)).then(|| "it has newer keys".to_owned())
}
