//! Which releases a promotion's request means.

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::{Result, ensure};
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind};
use debwright_model::config::Config;
use debwright_model::{Channel, ProjectName, ReleaseId};
use debwright_repository::{ClientView, Controls, Listing, Publication, Repositories};

use super::requests::{Alternative, PromotionRequest, Refusal, Selection};
use crate::lookup::similar_channel;

#[derive(Default)]
pub struct Selected {
    /// Each comes after its dependencies, and a release that was named is the last.
    pub releases: Vec<ReleaseId>,
    /// Those that stay out because the channel has withdrawn them.
    pub withdrawn: Vec<ReleaseId>,
    /// A sentence about each release that stays out.
    pub notes: Vec<String>,
}

impl Selected {
    pub fn new(config: &Config, request: &PromotionRequest) -> Result<Self> {
        let (repositories, to) = (Repositories::new(config), &request.to);
        if let Some(meant) = similar_channel(config, to)? {
            let reason =
                format!("there is no channel {to}, but there is {meant}. Did you mean that one?");
            let effect = format!("promotes to {meant}");
            let request = PromotionRequest { to: meant, ..request.clone() };
            let refusal =
                Refusal { reason, alternative: Some((Alternative::Promotion(request), effect)) };
            return Err(refusal.into_error().with_kind(ErrorKind::Usage));
        }
        let target = repositories.listing(to)?;
        let mut selected = Self::default();
        match &request.selection {
            Selection::Release(release) => selected.releases.push(release.clone()),
            Selection::Repeat { releases, .. } => selected.releases.clone_from(releases),
            Selection::WithNeeds(release) => {
                let publications = all_offers(&repositories)?;
                selected.add_what_fits(
                    dependencies_of(release, &publications, &target),
                    &target,
                    to,
                );
                selected.releases.push(release.clone());
            }
            Selection::All(from) => {
                ensure!(from != to, Diagnostic::usage("--from and --to name the same channel"));
                selected.add_what_fits(all_current(&repositories, from)?, &target, to);
            }
        }
        Ok(selected)
    }

    /// Leaves out the releases that the channel has withdrawn, or has later packages of.
    fn add_what_fits(
        &mut self,
        mut publications: Vec<Publication>,
        target: &Listing,
        to: &Channel,
    ) {
        publications.sort_by_cached_key(|publication| {
            let needs: BTreeSet<_> =
                publication.release.needs.iter().map(|need| &need.project).collect();
            (needs.len(), publication.id())
        });
        publications.dedup_by_key(|publication| publication.id());
        for publication in publications {
            let release = publication.id();
            let later = target
                .current(&release.project)
                .filter(|current| current.version > release.version);
            if target.has_withdrawn(&release.project, &release.version) {
                self.notes.push(format!("{release} stays out, since it was withdrawn from {to}"));
                self.withdrawn.push(release);
            } else if let Some(later) = later {
                self.notes.push(format!("{release} stays out, since {to} has {}", later.version));
            } else if is_superseded(&publication, target) {
                self.notes.push(format!(
                    "{release} stays out, since another project has taken over its packages in {to}"
                ));
            } else {
                self.releases.push(release);
            }
        }
    }
}

fn is_superseded(publication: &Publication, target: &Listing) -> bool {
    let others = target.publications.iter().filter(|other| other.project != publication.project);
    debwright_repository::current_releases(others.chain([publication]))
        .iter()
        .all(|current| current.project != publication.project)
}

/// The releases that this one was built against. Where one is no longer on offer, or the `target`
/// has withdrawn it, the next one takes its place.
fn dependencies_of(
    release: &ReleaseId,
    publications: &[Publication],
    target: &Listing,
) -> Vec<Publication> {
    let copies = publications.iter().filter(|publication| publication.id() == *release);
    let stand_in = |need: &ReleaseId| {
        let later = publications.iter().filter(|publication| {
            publication.project == need.project && publication.release.version >= need.version
        });
        later.min_by_key(|publication| {
            (
                target.has_withdrawn(&publication.project, &publication.release.version),
                &publication.release.version,
            )
        })
    };
    copies
        .flat_map(|publication| &publication.release.needs)
        .filter_map(stand_in)
        .cloned()
        .collect()
}

/// The channel's current releases, and the older ones whose packages those install, such as an old
/// SONAME's.
fn all_current(repositories: &Repositories, channel: &Channel) -> Result<Vec<Publication>> {
    let merged = repositories.listing(channel)?.publications;
    ensure!(
        !merged.is_empty(),
        Diagnostic::conflict(format!(
            "the channel {channel} offers no release; `debwright repo list` shows the channels"
        ))
    );
    let mut wanted: BTreeSet<_> =
        debwright_repository::current_releases(&merged).into_iter().map(Publication::id).collect();
    for repository in repositories.all() {
        let publications = repository.listing(channel)?.publications;
        let controls = Controls::read(&repository, channel, &[])?;
        for architecture in debwright_repository::architectures(&publications) {
            let view = ClientView::new(&publications, architecture, &controls);
            let current: Vec<_> = view
                .current
                .iter()
                .filter(|publication| wanted.contains(&publication.id()))
                .collect();
            wanted.extend(
                current
                    .into_iter()
                    .flat_map(|publication| view.dependencies(publication))
                    .map(|package| package.publication.id()),
            );
        }
    }
    Ok(merged.into_iter().filter(|publication| wanted.contains(&publication.id())).collect())
}

/// In any channel, each with its packages from all distributions.
pub fn all_offers(repositories: &Repositories) -> Result<Vec<Publication>> {
    let mut publications = Vec::new();
    for channel in repositories.channel_names()? {
        publications.extend(repositories.listing(&channel)?.publications);
    }
    Ok(publications)
}

pub fn not_offered(project: &ProjectName, version: impl Display) -> String {
    format!(
        "no channel offers {project} {version}; `debwright repo list` shows what they offer, and --project names another project"
    )
}
