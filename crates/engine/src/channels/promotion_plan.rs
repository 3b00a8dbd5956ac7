//! Plans a promotion: which releases enter the channel, or why none can.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind};
use debwright_job::gates::Accept;
use debwright_model::{Artifact, Kind, Needed, ProjectName, Run, TargetName, TargetRun};
use debwright_repository::{Offer, Repositories, Standing};

use super::plan::{Move, MovePlan, ShownMove};
use super::publication::{offer_of, standing_of};
use super::requests::{Alternative, PromotionRequest, Refusal, Selection};
use super::rollback_plan;
use super::selection::{Selected, all_offers, not_offered};
use crate::driver::record::RunRecord;
use crate::driver::state::Task;
use crate::journal::Journal;
use crate::session::Session;
use crate::stacks::abi_breaks;
use crate::stacks::examination::Change;
use crate::stacks::examined::{Break, Examined};
use crate::targets::scheduler::TargetScheduler;
use crate::targets::verification;

pub struct Promotion<'a> {
    pub session: Session<'a>,
    pub journal: &'a Journal,
    pub request: &'a PromotionRequest,
}

impl Promotion<'_> {
    /// The releases that the request means now.
    pub fn select(&self) -> Result<Selected> {
        let mut selected = Selected::new(self.session.config, self.request)?;
        if matches!(self.request.selection, Selection::All(_)) && !selected.withdrawn.is_empty() {
            self.leave_out_companions(&mut selected)?;
        }
        Ok(selected)
    }

    /// Changes nothing. If something would break, the error is a [`Refusal`].
    pub fn plan(&self, releases: &[Needed]) -> Result<MovePlan> {
        let (moves, found) = self.examine(releases)?;
        if !found.breaks.is_empty() {
            let reason = format!(
                "nothing is promoted, since the stack would break:\n{}",
                found.describe_breaks()
            );
            let alternative = self.alternative(releases, &found)?;
            let has_alternative = alternative.is_some();
            let error = Refusal { reason, alternative }.into_error();
            if has_alternative {
                return Err(error);
            }
            return Err(error.hint("no channel has releases that fit together, so release the dependants again, and promote them together with their dependencies"));
        }
        Ok(MovePlan { moves, warnings: found.warnings })
    }

    /// Runs the ABI gate as the promotion will, and returns the run with its findings. Nothing is
    /// recorded.
    pub fn compare_abi(&self, planned: &Move) -> Result<Run> {
        let session = Session { progress: &|_| {}, ..self.session };
        let mut record = RunRecord::new(session, self.journal, planned.run.clone())?;
        let mut scheduler = TargetScheduler::new(Task::Promotion, Accept::Nothing, None);
        match verification::verify(&mut record, &mut scheduler) {
            Err(error) if record.run.breaks().is_empty() => Err(error),
            _ => Ok(record.run),
        }
    }

    fn examine(&self, releases: &[Needed]) -> Result<(Vec<Move>, Examined)> {
        let offers = all_offers(&Repositories::new(self.session.config))?;
        let moves: Vec<_> =
            releases.iter().map(|release| self.move_of(release, &offers)).collect::<Result<_>>()?;
        let added: Vec<_> = moves
            .iter()
            .filter(|planned| planned.is_due)
            .filter_map(|planned| offer_of(&planned.run))
            .collect();
        let change = Change { channel: &self.request.to, added: &added, removed: &[] };
        let mut found = change.examine(self.session, &mut |_| {})?;
        if self.request.accept_abi_break && found.breaks.is_empty() {
            let in_target = offers.iter().filter(|offer| offer.channel == self.request.to);
            let mut after: Vec<_> = in_target.chain(&added).collect();
            after.sort_by_cached_key(|offer| offer.id());
            let current = debwright_repository::current_releases(after);
            for planned in moves.iter().filter(|planned| planned.is_due) {
                found.breaks.extend(self.undeclared_breaks(planned, &current)?);
            }
        }
        Ok((moves, found))
    }

    /// A change of types that is first found at a promotion is in no package's Breaks. So this looks
    /// for the dependants that were compiled with the old types.
    fn undeclared_breaks(&self, planned: &Move, current: &[&Offer]) -> Result<Vec<Break>> {
        let Some(ShownMove { release, previous_version: Some(old) }) = planned.shown() else {
            return Ok(Vec::new());
        };
        let is_old = |need: &Needed| need.project == release.project && need.version <= old;
        let outdated: Vec<_> = current
            .iter()
            .copied()
            .filter(|offer| offer.release.needs.iter().any(is_old))
            .collect();
        if outdated.is_empty() {
            return Ok(Vec::new());
        }
        let libraries = abi_breaks::packages_with_changed_types(&self.compare_abi(planned)?)?;
        let mut breaks = Vec::new();
        for offer in outdated {
            if abi_breaks::depends_on_any(offer, &libraries)? {
                breaks.push(Break {
                    release: offer.id(),
                    distribution: None,
                    target: TargetName::default(),
                    text: format!("{} was compiled with types that {release} changes", offer.id()),
                    outdated_by: Some(release.clone()),
                });
            }
        }
        Ok(breaks)
    }

    /// A withdrawn release stays out of `promote --all`, and so does what only works with it.
    fn leave_out_companions(&self, selected: &mut Selected) -> Result<()> {
        let stack = &self.session.config.stack;
        loop {
            let (_, found) = self.examine(&selected.releases)?;
            let mut left_out = BTreeSet::new();
            for broken in &found.breaks {
                let project = &broken.release.project;
                let is_joined = |other: &&Needed| {
                    stack.first_joined(&other.project) == stack.first_joined(project)
                };
                let Some(withdrawn) = selected.withdrawn.iter().find(is_joined) else {
                    return Ok(());
                };
                let is_selected = selected.releases.contains(&broken.release);
                let is_cause = |release: &&Needed| {
                    if is_selected {
                        **release == broken.release
                    } else {
                        stack.needs(project, &release.project)
                    }
                };
                left_out.extend(
                    selected
                        .releases
                        .iter()
                        .filter(is_cause)
                        .map(|release| (release.clone(), withdrawn.clone())),
                );
            }
            if left_out.is_empty() {
                return Ok(());
            }
            for (release, withdrawn) in left_out {
                selected.releases.retain(|other| *other != release);
                selected.notes.push(format!(
                    "{release} stays out, since the stack would break without {withdrawn}"
                ));
            }
        }
    }

    fn move_of(&self, release: &Needed, offers: &[Offer]) -> Result<Move> {
        let Self { session, journal, request } = *self;
        let (repositories, to) = (Repositories::new(session.config), &request.to);
        let Needed { project, version } = release;
        let copies = offers.iter().filter(|offer| offer.id() == *release);
        let Some(whole) = copies.max_by_key(|offer| offer.release.packages.len()) else {
            bail!(Diagnostic::conflict(not_offered(project, version)));
        };
        if let Some(open) = journal.open_release(project)?
            && open.subject.version.as_ref() == Some(version)
        {
            ensure!(
                standing_of(&repositories, &open, version)? != Standing::Partly,
                Diagnostic::conflict(format!(
                    "{release} has reached only some of its distributions; `debwright release {project}` finishes that"
                ))
            );
        }

        let mut run = Run::new(project, Kind::Promote, to);
        run.command = Some(request.command());
        run.targets =
            TargetRun::holding(&still_wanted(session, project, whole.release.packages.clone()));
        run.subject.version = Some(version.clone());
        run.subject.needs = whole.release.needs.clone();
        let current =
            offers.iter().rfind(|offer| offer.channel == *to && offer.project == *project);
        run.subject.previous_version = current.map(|offer| offer.release.version.clone());
        let is_due = match standing_of(&repositories, &run, version)? {
            Standing::Absent | Standing::Partly => true,
            Standing::Offered => false,
            Standing::Refused(why) => bail!(Diagnostic::conflict(why)),
            Standing::Withdrawn => bail!(Diagnostic::conflict(format!(
                "{release} was withdrawn from the channel {to} and cannot return; release a new version"
            ))),
        };
        Ok(Move { run, is_due, accept: Accept::Nothing })
    }

    /// The smallest other request that would succeed.
    fn alternative(
        &self,
        releases: &[Needed],
        found: &Examined,
    ) -> Result<Option<(Alternative, String)>> {
        let (config, to) = (self.session.config, &self.request.to);
        let Some(last) = releases.last() else { return Ok(None) };
        let offers = all_offers(&Repositories::new(config))?;
        let mut selections = Vec::new();
        if matches!(self.request.selection, Selection::Release(_)) {
            selections.push(Selection::WithNeeds(last.clone()));
        }
        if !matches!(self.request.selection, Selection::All(_)) {
            let sources = offers.iter().filter(|offer| offer.id() == *last && offer.channel != *to);
            selections.extend(sources.map(|offer| Selection::All(offer.channel.clone())));
        }
        for selection in selections {
            let request = PromotionRequest { selection, to: to.clone(), accept_abi_break: false };
            if let Some(alternative) =
                (Promotion { request: &request, ..*self }).if_it_works(last)?
            {
                return Ok(Some(alternative));
            }
        }
        // A dependant that gets no more releases can never be promoted along.
        let is_built = |project: &ProjectName| {
            config.projects.get(project).is_some_and(|project| project.source.is_some())
        };
        for broken in found.breaks.iter().filter(|broken| !is_built(&broken.release.project)) {
            let channel = match &self.request.selection {
                Selection::All(from) if releases.contains(&broken.release) => from,
                _ => to,
            };
            if let Some(request) =
                rollback_plan::retirement(self.session, &broken.release, channel)?
            {
                let effect = format!(
                    "withdraws {}, which the config does not build, if nobody needs it any longer",
                    broken.release.project
                );
                return Ok(Some((Alternative::Rollback(request), effect)));
            }
        }
        Ok(None)
    }

    /// This request as an alternative, if it would succeed and would promote the project of `wanted`.
    fn if_it_works(&self, wanted: &Needed) -> Result<Option<(Alternative, String)>> {
        let examined = self.select().and_then(|selected| self.examine(&selected.releases));
        let (mut moves, found) = match examined {
            Err(error) if error.kind() == ErrorKind::Conflict => return Ok(None),
            examined => examined?,
        };
        moves.retain(|planned| planned.is_due);
        if !found.breaks.is_empty()
            || moves.iter().all(|planned| planned.run.project != wanted.project)
        {
            return Ok(None);
        }
        let names: Vec<_> =
            moves.iter().filter_map(Move::shown).map(|shown| shown.release.to_string()).collect();
        let mut effect = format!("promotes {} together", names.join(", "));
        let mut request = self.request.clone();
        for planned in &moves {
            let compared = self.compare_abi(planned)?;
            if !compared.breaks().is_empty() {
                request.accept_abi_break = true;
                effect += &format!(", and accepts an ABI break of {}", compared.project);
            }
        }
        if request.accept_abi_break {
            let accepting = Promotion { request: &request, ..*self };
            if !accepting.examine(&accepting.select()?.releases)?.1.breaks.is_empty() {
                return Ok(None);
            }
        }
        Ok(Some((Alternative::Promotion(request), effect)))
    }
}

/// Without the packages of distributions that the project has left, unless there are no others.
fn still_wanted(session: Session, project: &ProjectName, packages: Vec<Artifact>) -> Vec<Artifact> {
    let Some(project) = session.config.projects.get(project) else { return packages };
    let (wanted, left): (Vec<_>, Vec<_>) = packages.into_iter().partition(|package| {
        package.distribution.as_ref().is_none_or(|name| project.distributions.contains(name))
    });
    if wanted.is_empty() { left } else { wanted }
}
