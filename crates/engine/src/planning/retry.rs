//! What a later attempt keeps of an earlier one's targets.

use anyhow::{Result, bail};
use debwright_deb::Identity;
use debwright_model::TargetRun;
use debwright_model::config::{Config, Project};
use debwright_model::notes::Notes;
use debwright_repository::Repositories;

use super::changes::{Changes, Seen};
use super::plan::{Plan, TargetPlan};
use super::remotes::{Remotes, Tips};
use crate::session::Session;
use crate::stacks::dependencies;
use crate::targets::inputs::find_predecessors;
use crate::targets::intact::are_intact;
use crate::targets::jobs;

pub struct Replanned {
    pub plan: Plan,
    pub targets: Vec<TargetRun>,
    /// New notes, if the channel's release has changed since the plan was made.
    pub notes: Option<Notes>,
}

/// Gives the plan today's targets and tables. A target keeps its results only if it is verified and
/// would come out the same.
pub fn replan(
    session: Session,
    project: &Project,
    earlier_plan: &Plan,
    earlier_targets: &[TargetRun],
) -> Result<Replanned> {
    if let Some(why) = dependencies::missing(session.config, project)? {
        bail!(why);
    }
    let mut plan = earlier_plan.clone();
    let notes = new_notes(session, project, &mut plan)?;
    let (mut planned, mut runs) = (Vec::new(), Vec::new());
    for target in &project.targets {
        let earlier = earlier_targets.iter().find(|it| it.name == target.name);
        match earlier {
            Some(run)
                if run.is_verified()
                    && notes.is_none()
                    && fits(session.config, project, earlier_plan, run)? =>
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

/// Whether the run has today's targets, and each of them fits.
pub fn packages_fit(
    config: &Config,
    project: &Project,
    plan: &Plan,
    targets: &[TargetRun],
) -> Result<bool> {
    let mut fit = targets.len() == project.targets.len();
    for target in targets {
        fit = fit && fits(config, project, plan, target)?;
    }
    Ok(fit)
}

/// Whether its packages are whole, and today's config and baseline would give the same.
fn fits(config: &Config, project: &Project, plan: &Plan, run: &TargetRun) -> Result<bool> {
    let (Some(target), planned) = (project.target(&run.name), plan.target(&run.name)?) else {
        return Ok(false);
    };
    let today = TargetPlan::new(config, project, target, &plan.channel)?;
    if (&today.recipe, &today.earlier_changelog) != (&planned.recipe, &planned.earlier_changelog)
        || today.needed() != planned.needed()
        || !are_intact(&run.packages)
    {
        return Ok(false);
    }
    let publications =
        jobs::publications(config, project, &run.name, &plan.channel, &plan.version)?;
    let predecessors =
        find_predecessors(&publications, &project.name, &Identity::of(&run.packages)?)?;
    Ok(predecessors.version == planned.baseline.version)
}

/// If the channel's release has changed, the plan gets a new changelog, whose notes are returned.
fn new_notes(session: Session, project: &Project, plan: &mut Plan) -> Result<Option<Notes>> {
    let listing = Repositories::new(session.config).listing(&plan.channel)?;
    let offered = listing.current(&project.name).map(|release| release.version.clone());
    if offered == plan.offered {
        return Ok(None);
    }
    let tips = Tips { source: plan.source_commit.parse()?, header: plan.parent.parse()? };
    let notes = Remotes::with(session, project, |remotes| {
        // A mirror that was thrown away holds neither the commits nor the tags.
        remotes.fetch()?;
        Changes { config: session.config, project, remotes, tips }.notes(&listing, &mut Seen::new())
    })?;
    (plan.offered, plan.changelog) = (offered, notes.changelog());
    Ok(Some(notes))
}
