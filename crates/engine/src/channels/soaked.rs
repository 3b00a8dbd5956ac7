//! Selects the releases of a scheduled promotion: the newest that have soaked, install together and
//! were not withdrawn.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_model::{Channel, ReleaseId};
use debwright_repository::{Listing, Publication, Repositories};
use jiff::Timestamp;

use super::selection::{Selected, all_current};
use crate::queries::releases::Channels;
use crate::session::Session;
use crate::stacks::examination::Change;
use crate::stacks::impact::Break;

/// Returns the releases that the channel's scheduled promotion would take at this time. The notes
/// say why it would not take a newer one.
pub(super) fn select(session: Session, to: &Channel, time: Timestamp) -> Result<Selected> {
    let config = session.config;
    let promote = config.scheduled_promotion(to)?;
    let repositories = Repositories::new(config);
    let Channels(listings) = Channels::read(config)?;
    let empty = Listing::default();
    let source = listings.get(&promote.from).unwrap_or(&empty);
    let target = listings.get(to).unwrap_or(&empty);
    let is_news = |publication: &Publication| {
        let current = target.current(&publication.project).map(|release| &release.version);
        current < Some(&publication.release.version)
    };

    let obstacle = |publication: &Publication| {
        let Publication { project, release, .. } = publication;
        let id = publication.id();
        if let Some((channel, _)) =
            listings.iter().find(|(_, listing)| listing.has_withdrawn(project, &release.version))
        {
            return Some(format!("{id} was withdrawn from {channel}"));
        }
        // The fault that was rolled back may be older than the release that revealed it.
        if let Some(later) = target.withdrawn(project).find(|version| **version > release.version) {
            return Some(format!("{id} is older than {later}, which was withdrawn from {to}"));
        }
        let ready_at = release.published_at?.checked_add(promote.soak.0).unwrap_or(Timestamp::MAX);
        (time < ready_at)
            .then(|| format!("{id} is soaking until {}", ready_at.strftime("%F %R UTC")))
    };
    let mut excluded = BTreeSet::new();
    let mut notes = Vec::new();
    for releases in source.publications.chunk_by(|a, b| a.project == b.project) {
        for (age, publication) in releases.iter().rev().enumerate() {
            if is_news(publication)
                && let Some(reason) = obstacle(publication)
            {
                excluded.insert(publication.id());
                if age == 0 {
                    notes.push(reason);
                }
            }
        }
    }

    let mut newest = None;
    loop {
        let mut candidates =
            all_current(&repositories, &promote.from, &|id| !excluded.contains(id))?;
        candidates.retain(|publication| {
            is_news(publication)
                || target
                    .current(&publication.project)
                    .is_some_and(|current| current.version == publication.release.version)
        });
        let mut selected = Selected { notes: notes.clone(), ..Selected::default() };
        selected.add_promotable(candidates.clone(), target, to);
        candidates.retain(|publication| {
            is_news(publication) && selected.releases.contains(&publication.id())
        });
        if candidates.is_empty() {
            // If no set installs, planning the newest one reports the reason.
            return Ok(newest.unwrap_or(selected));
        }

        let change = Change { channel: to, added: &candidates, removed: &[] };
        let breaks = change.check_relations(session)?.impact.breaks;
        if breaks.is_empty() {
            return Ok(selected);
        }
        selected.breaks = breaks.iter().map(|broken| broken.text.clone()).collect();
        newest.get_or_insert(selected);
        for broken in &breaks {
            for cause in causes(session, broken, &candidates) {
                if excluded.insert(cause.clone()) {
                    notes.push(format!("{cause} is held back because {}", broken.text));
                }
            }
        }
    }
}

/// Returns the candidates to do without, so that the broken release installs. There is at least
/// one.
fn causes(session: Session, broken: &Break, candidates: &[Publication]) -> Vec<ReleaseId> {
    let ids = candidates.iter().map(Publication::id);
    let named = broken
        .outdated_by
        .iter()
        .chain([&broken.release])
        .find(|id| ids.clone().any(|other| other == **id));
    if let Some(named) = named {
        return vec![named.clone()];
    }
    let is_dependency =
        |id: &ReleaseId| session.config.stack.depends_on(&broken.release.project, &id.project);
    let dependencies: Vec<_> = ids.clone().filter(is_dependency).collect();
    if dependencies.is_empty() { ids.collect() } else { dependencies }
}
