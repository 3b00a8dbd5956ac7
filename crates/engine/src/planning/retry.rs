//! What a later attempt keeps of an earlier one's targets.

use anyhow::{Result, bail};
use debwright_deb::Identity;
use debwright_job::Predecessors;
use debwright_model::TargetRun;
use debwright_model::config::Project;
use debwright_model::notes::Notes;
use debwright_repository::Repositories;

use super::changes::{Changes, Seen};
use super::plan::{Plan, TargetPlan};
use super::remotes::{Remotes, Tips};
use crate::driver::record::Work;
use crate::session::Session;
use crate::stacks::dependencies;
use crate::targets::intact::are_intact;
use crate::targets::jobs;

impl Work<'_> {
    /// Gives the plan today's targets and tables, and voids each target that is not verified, or
    /// would not come out the same.
    pub fn replan_targets(&mut self) -> Result<()> {
        let (session, project, mut plan) = (self.session, self.project()?, self.plan()?.clone());
        if let Some(why) = dependencies::missing(session.config, project)? {
            bail!(why);
        }
        let notes = new_notes(session, project, &mut plan)?;
        let (mut planned, mut runs) = (Vec::new(), Vec::new());
        for target in &project.targets {
            let earlier = self.run.targets.iter().find(|it| it.name == target.name);
            match earlier {
                Some(run) if run.is_verified() && notes.is_none() && self.fits(run)? => {
                    planned.push(plan.target(&target.name)?.clone());
                    runs.push(run.clone());
                }
                _ => {
                    planned.push(TargetPlan::new(session.config, project, target, &plan.channel)?);
                    runs.push(
                        earlier.map_or_else(|| TargetRun::new(&target.name), TargetRun::voided),
                    );
                }
            }
        }
        plan.targets = planned;
        self.run.subject.needs = plan.needed();
        self.run.warnings.retain(|warning| !warning.contains(dependencies::LAST_GOOD));
        for warning in dependencies::warnings(self.journal, &plan.needed())? {
            self.warn(warning);
        }
        (self.plan, self.run.targets) = (Some(plan), runs);
        if let Some(notes) = notes {
            self.notes = notes;
        }
        Ok(())
    }

    /// Whether the run has today's targets, and each of them fits.
    pub fn packages_fit(&self) -> Result<bool> {
        let mut fit = self.run.targets.len() == self.project()?.targets.len();
        for target in &self.run.targets {
            fit = fit && self.fits(target)?;
        }
        Ok(fit)
    }

    /// Whether its packages are whole, and today's config and baseline would give the same.
    fn fits(&self, run: &TargetRun) -> Result<bool> {
        let (config, project, plan) = (self.session.config, self.project()?, self.plan()?);
        let (Some(target), planned) = (project.target(&run.name), plan.target(&run.name)?) else {
            return Ok(false);
        };
        let today = TargetPlan::new(config, project, target, &plan.channel)?;
        if (&today.recipe, &today.earlier_changelog)
            != (&planned.recipe, &planned.earlier_changelog)
            || today.needed() != planned.needed()
            || !are_intact(&run.packages)
        {
            return Ok(false);
        }
        let offers = jobs::offers(config, project, &run.name, &plan.channel, &plan.version)?;
        let predecessors =
            Predecessors::find(&offers, &project.name, &Identity::of(&run.packages)?)?;
        Ok(predecessors.version == planned.baseline.version)
    }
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
