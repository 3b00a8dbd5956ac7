//! Resolves a promotion request to the releases that it covers.

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::{Result, ensure};
use debwright_base::clock::now;
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind};
use debwright_model::{Channel, ProjectName, ReleaseId};
use debwright_repository::{
    ClientView, Controls, Listing, Publication, Repositories, architectures, current_releases,
};

use super::requests::{Alternative, PromotionRequest, Refusal, Selection};
use super::soaked;
use crate::lookup::similar_channel;
use crate::session::Session;

/// The releases that a promotion request covers, and those that it skips.
#[derive(Default)]
pub struct Selected {
    /// The releases to promote. Each comes after its dependencies, and a named release comes last.
    pub releases: Vec<ReleaseId>,
    /// The releases that are skipped because they were withdrawn from the channel.
    pub withdrawn: Vec<ReleaseId>,
    /// One sentence about each release that is skipped.
    pub notes: Vec<String>,
    /// Why the releases do not install together, if the selection has already found that out.
    pub breaks: Vec<String>,
}

impl Selected {
    pub fn new(session: Session, request: &PromotionRequest) -> Result<Self> {
        let config = session.config;
        let repositories = Repositories::new(config);
        let to = &request.to;
        if let Some(similar) = similar_channel(config, to)? {
            let reason = format!("there is no channel {to}, but there is a channel {similar}");
            let effect = format!("promotes to {similar}");
            let request = PromotionRequest { to: similar, ..request.clone() };
            let refusal = Refusal {
                reason,
                release: None,
                alternative: Some((Alternative::Promotion(request), effect)),
            };
            return Err(refusal.into_error().with_kind(ErrorKind::Usage));
        }

        repositories.refuse_snapshot(to)?;
        let target = repositories.listing(to)?;
        let mut selected = Self::default();
        match &request.selection {
            Selection::Release(release) => selected.releases.push(release.clone()),
            Selection::Repeat { releases, .. } => selected.releases.clone_from(releases),
            Selection::WithDependencies(release) => {
                let publications = all_publications(&repositories)?;
                selected.add_promotable(
                    dependencies_of(release, &publications, &target),
                    &target,
                    to,
                );
                selected.releases.push(release.clone());
            }
            Selection::Soaked => return soaked::select(session, to, now()),
            Selection::All(from) => {
                ensure!(from != to, Diagnostic::usage("--from and --to name the same channel"));
                selected.add_promotable(all_current(&repositories, from, &|_| true)?, &target, to);
            }
        }
        Ok(selected)
    }

    /// Adds these releases, except those that were withdrawn from the channel or have later
    /// packages there.
    pub(super) fn add_promotable(
        &mut self,
        mut publications: Vec<Publication>,
        target: &Listing,
        to: &Channel,
    ) {
        publications.sort_by_cached_key(|publication| {
            let needs: BTreeSet<_> =
                publication.release.needs.iter().map(|dependency| &dependency.project).collect();
            (needs.len(), publication.id())
        });
        publications.dedup_by_key(|publication| publication.id());
        for publication in publications {
            let release = publication.id();
            let later = target
                .current(&release.project)
                .filter(|current| current.version > release.version);
            if target.has_withdrawn(&release.project, &release.version) {
                self.notes.push(format!("{release} is skipped because it was withdrawn from {to}"));
                self.withdrawn.push(release);
            } else if let Some(later) = later {
                self.notes.push(format!("{release} is skipped because {to} has {}", later.version));
            } else if is_superseded(&publication, target) {
                self.notes.push(format!(
                    "{release} is skipped because another project has taken over its packages in \
                     {to}"
                ));
            } else {
                self.releases.push(release);
            }
        }
    }
}

/// Whether other projects in the channel have taken over the packages of this publication.
fn is_superseded(publication: &Publication, target: &Listing) -> bool {
    let others = target.publications.iter().filter(|other| other.project != publication.project);
    current_releases(others.chain([publication]))
        .iter()
        .all(|current| current.project != publication.project)
}

/// Returns the releases that `release` was built against. If such a release is not published any
/// more, or was withdrawn from `target`, the next release of that project replaces it.
fn dependencies_of(
    release: &ReleaseId,
    publications: &[Publication],
    target: &Listing,
) -> Vec<Publication> {
    let copies = publications.iter().filter(|publication| publication.id() == *release);
    let substitute = |dependency: &ReleaseId| {
        let later = publications.iter().filter(|publication| {
            publication.project == dependency.project
                && publication.release.version >= dependency.version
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
        .filter_map(substitute)
        .cloned()
        .collect()
}

/// Returns the channel's current releases, and the older releases whose packages they depend on,
/// such as the package of an old SONAME. Only the releases that `is_eligible` accepts count.
pub(super) fn all_current(
    repositories: &Repositories,
    channel: &Channel,
    is_eligible: &dyn Fn(&ReleaseId) -> bool,
) -> Result<Vec<Publication>> {
    let mut merged = repositories.listing(channel)?.publications;
    ensure!(
        !merged.is_empty(),
        Diagnostic::conflict(format!("the channel {channel} has no releases"))
            .hint("run `debwright repo list` to see the channels")
    );

    merged.retain(|publication| is_eligible(&publication.id()));
    let mut wanted: BTreeSet<_> =
        current_releases(&merged).into_iter().map(Publication::id).collect();
    for repository in repositories.all() {
        let mut publications = repository.listing(channel)?.publications;
        publications.retain(|publication| is_eligible(&publication.id()));
        let controls = Controls::read(&repository, channel, &[])?;
        for architecture in architectures(&publications) {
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

/// Returns the publications of all channels and snapshots, each with its packages from all
/// distributions.
pub(crate) fn all_publications(repositories: &Repositories) -> Result<Vec<Publication>> {
    let mut publications = Vec::new();
    for channel in repositories.suite_names()? {
        publications.extend(repositories.listing(&channel)?.publications);
    }
    Ok(publications)
}

/// Returns the error for a release that is not published in any channel.
pub(crate) fn not_published(project: &ProjectName, version: impl Display) -> Diagnostic {
    Diagnostic::new(format!("no channel contains {project} {version}"))
        .hint("run `debwright repo list` to see the published releases")
        .cli_hint("use --project to name a different project")
}
