//! Decides which results of an earlier attempt a later attempt can keep.

use anyhow::{Result, bail};
use debwright_deb::Identity;
use debwright_model::TargetRun;
use debwright_model::config::{Config, Project};
use debwright_model::notes::Notes;
use debwright_repository::Repositories;

use super::changes::{ChangedPathsCache, Changes};
use super::plan::{Plan, TargetPlan};
use super::remotes::{Remotes, Tips};
use crate::session::Session;
use crate::stacks::dependencies;
use crate::targets::checksums::are_intact;
use crate::targets::inputs::find_predecessors;
use crate::targets::jobs;

/// An updated plan, and the matching state of its targets.
pub struct Replanned {
    pub plan: Plan,
    pub targets: Vec<TargetRun>,
    /// New notes, if the channel's release has changed since the plan was made.
    pub notes: Option<Notes>,
}

/// Updates the plan to the current targets and config. A target keeps its results only if it is
/// verified and a new build would produce the same packages.
pub(crate) fn replan(
    session: Session,
    project: &Project,
    earlier_plan: &Plan,
    earlier_targets: &[TargetRun],
) -> Result<Replanned> {
    if let Some(missing) = dependencies::missing(session.config, project)? {
        bail!(missing);
    }
    let mut plan = earlier_plan.clone();
    let notes = new_notes(session, project, &mut plan)?;

    let mut planned = Vec::new();
    let mut runs = Vec::new();
    for target in &project.targets {
        let earlier = earlier_targets.iter().find(|earlier| earlier.name == target.name);
        match earlier {
            Some(run)
                if run.is_verified()
                    && notes.is_none()
                    && is_up_to_date(session.config, project, earlier_plan, run)? =>
            {
                planned.push(plan.target(&target.name)?.clone());
                runs.push(run.clone());
            }
            _ => {
                planned.push(TargetPlan::new(session.config, project, target, &plan.channel)?);
                runs.push(earlier.map_or_else(|| TargetRun::new(&target.name), TargetRun::reset));
            }
        }
    }
    plan.targets = planned;
    Ok(Replanned { plan, targets: runs, notes })
}

/// Whether the run has exactly the configured targets, and the packages of each are up to date.
pub(crate) fn packages_fit(
    config: &Config,
    project: &Project,
    plan: &Plan,
    targets: &[TargetRun],
) -> Result<bool> {
    if targets.len() != project.targets.len() {
        return Ok(false);
    }
    for target in targets {
        if !is_up_to_date(config, project, plan, target)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether the target's packages are intact, and the current config and baseline would produce the
/// same packages.
fn is_up_to_date(config: &Config, project: &Project, plan: &Plan, run: &TargetRun) -> Result<bool> {
    let planned = plan.target(&run.name)?;
    let Some(target) = project.target(&run.name) else {
        return Ok(false);
    };
    let current = TargetPlan::new(config, project, target, &plan.channel)?;
    if current.recipe != planned.recipe
        || current.earlier_changelog != planned.earlier_changelog
        || current.dependency_ids() != planned.dependency_ids()
        || !are_intact(&run.packages)
    {
        return Ok(false);
    }

    let publications = jobs::publications(
        config,
        project,
        &run.name,
        &plan.channel,
        &plan.version,
        plan.previous_version.as_ref(),
    )?;
    let predecessors =
        find_predecessors(&publications, &project.name, &Identity::of(&run.packages)?)?;
    Ok(predecessors.version == planned.baseline.version)
}

/// Rewrites the plan's changelog if the channel's release has changed, and returns the new notes.
fn new_notes(session: Session, project: &Project, plan: &mut Plan) -> Result<Option<Notes>> {
    let listing = Repositories::new(session.config).listing(&plan.channel)?;
    let channel_version = listing.current(&project.name).map(|release| release.version.clone());
    if channel_version == plan.channel_version {
        return Ok(None);
    }
    let tips = Tips { source: plan.source_commit.parse()?, header: plan.parent.parse()? };
    let notes = Remotes::with(session, project, |remotes| {
        // The mirror may have been deleted, and then lacks both the commits and the tags.
        remotes.fetch()?;
        Changes { config: session.config, project, remotes, tips }.notes(
            &listing,
            plan.final_version(),
            &mut ChangedPathsCache::new(),
        )
    })?;
    plan.channel_version = channel_version;
    plan.changelog = notes.changelog();
    Ok(Some(notes))
}
