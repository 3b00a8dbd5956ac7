//! Plans a promotion: which releases enter the channel, or why none can.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind};
use debwright_job::gates::Accept;
use debwright_model::{Artifact, Kind, ProjectName, ReleaseId, Run, TargetName, TargetRun};
use debwright_repository::{Publication, PublicationStatus, Repositories};

use super::plan::{ConfirmedOperation, Operation, OperationPlan};
use super::publication::{publication_of, status_of};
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
    pub fn plan(&self, releases: &[ReleaseId]) -> Result<OperationPlan> {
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
        Ok(OperationPlan { moves, warnings: found.warnings })
    }

    /// Runs the ABI gate as the promotion will, and returns the run with its findings. Nothing is
    /// recorded.
    pub fn compare_abi(&self, planned: &Operation) -> Result<Run> {
        let session = Session { progress: &|_| {}, ..self.session };
        let mut record = RunRecord::new(session, self.journal, planned.run.clone())?;
        let mut scheduler = TargetScheduler::new(Task::Promotion, Accept::Nothing, None);
        match verification::verify(&mut record, &mut scheduler) {
            Err(error) if record.run.breaks().is_empty() => Err(error),
            _ => Ok(record.run),
        }
    }

    fn examine(&self, releases: &[ReleaseId]) -> Result<(Vec<Operation>, Examined)> {
        let publications = all_offers(&Repositories::new(self.session.config))?;
        let moves: Vec<_> = releases
            .iter()
            .map(|release| self.move_of(release, &publications))
            .collect::<Result<_>>()?;
        let added: Vec<_> = moves
            .iter()
            .filter(|planned| planned.is_due)
            .filter_map(|planned| publication_of(&planned.run))
            .collect();
        let change = Change { channel: &self.request.to, added: &added, removed: &[] };
        let mut found = change.examine(self.session, &mut |_| {})?;
        if self.request.accept_abi_break && found.breaks.is_empty() {
            let in_target =
                publications.iter().filter(|publication| publication.channel == self.request.to);
            let mut after: Vec<_> = in_target.chain(&added).collect();
            after.sort_by_cached_key(|publication| publication.id());
            let current = debwright_repository::current_releases(after);
            for planned in moves.iter().filter(|planned| planned.is_due) {
                found.breaks.extend(self.undeclared_breaks(planned, &current)?);
            }
        }
        Ok((moves, found))
    }

    /// A change of types that is first found at a promotion is in no package's Breaks. So this looks
    /// for the dependants that were compiled with the old types.
    fn undeclared_breaks(
        &self,
        planned: &Operation,
        current: &[&Publication],
    ) -> Result<Vec<Break>> {
        let Some(ConfirmedOperation { release, previous_version: Some(old) }) = planned.shown()
        else {
            return Ok(Vec::new());
        };
        let is_old = |need: &ReleaseId| need.project == release.project && need.version <= old;
        let outdated: Vec<_> = current
            .iter()
            .copied()
            .filter(|publication| publication.release.needs.iter().any(is_old))
            .collect();
        if outdated.is_empty() {
            return Ok(Vec::new());
        }
        let libraries = abi_breaks::packages_with_changed_types(&self.compare_abi(planned)?)?;
        let mut breaks = Vec::new();
        for publication in outdated {
            if abi_breaks::depends_on_any(publication, &libraries)? {
                breaks.push(Break {
                    release: publication.id(),
                    distribution: None,
                    target: TargetName::default(),
                    text: format!(
                        "{} was compiled with types that {release} changes",
                        publication.id()
                    ),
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
                let is_joined = |other: &&ReleaseId| {
                    stack.representative(&other.project) == stack.representative(project)
                };
                let Some(withdrawn) = selected.withdrawn.iter().find(is_joined) else {
                    return Ok(());
                };
                let is_selected = selected.releases.contains(&broken.release);
                let is_cause = |release: &&ReleaseId| {
                    if is_selected {
                        **release == broken.release
                    } else {
                        stack.depends_on(project, &release.project)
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

    fn move_of(&self, release: &ReleaseId, publications: &[Publication]) -> Result<Operation> {
        let Self { session, journal, request } = *self;
        let (repositories, to) = (Repositories::new(session.config), &request.to);
        let ReleaseId { project, version } = release;
        let copies = publications.iter().filter(|publication| publication.id() == *release);
        let Some(whole) = copies.max_by_key(|publication| publication.release.packages.len())
        else {
            bail!(Diagnostic::conflict(not_offered(project, version)));
        };
        if let Some(open) = journal.open_release(project)?
            && open.subject.version.as_ref() == Some(version)
        {
            ensure!(
                status_of(&repositories, &open, version)? != PublicationStatus::Partly,
                Diagnostic::conflict(format!(
                    "{release} has reached only some of its distributions; `debwright release {project}` finishes that"
                ))
            );
        }

        let mut run = Run::new(project, Kind::Promote, to);
        run.command = Some(request.command());
        run.targets = TargetRun::from_packages(&still_wanted(
            session,
            project,
            whole.release.packages.clone(),
        ));
        run.subject.version = Some(version.clone());
        run.subject.needs = whole.release.needs.clone();
        let current = publications
            .iter()
            .rfind(|publication| publication.channel == *to && publication.project == *project);
        run.subject.previous_version =
            current.map(|publication| publication.release.version.clone());
        let is_due = match status_of(&repositories, &run, version)? {
            PublicationStatus::Absent | PublicationStatus::Partly => true,
            PublicationStatus::Published => false,
            PublicationStatus::Refused(why) => bail!(Diagnostic::conflict(why)),
            PublicationStatus::Withdrawn => bail!(Diagnostic::conflict(format!(
                "{release} was withdrawn from the channel {to} and cannot return; release a new version"
            ))),
        };
        Ok(Operation { run, is_due, accept: Accept::Nothing })
    }

    /// The smallest other request that would succeed.
    fn alternative(
        &self,
        releases: &[ReleaseId],
        found: &Examined,
    ) -> Result<Option<(Alternative, String)>> {
        let (config, to) = (self.session.config, &self.request.to);
        let Some(last) = releases.last() else { return Ok(None) };
        let publications = all_offers(&Repositories::new(config))?;
        let mut selections = Vec::new();
        if matches!(self.request.selection, Selection::Release(_)) {
            selections.push(Selection::WithNeeds(last.clone()));
        }
        if !matches!(self.request.selection, Selection::All(_)) {
            let sources = publications
                .iter()
                .filter(|publication| publication.id() == *last && publication.channel != *to);
            selections
                .extend(sources.map(|publication| Selection::All(publication.channel.clone())));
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
    fn if_it_works(&self, wanted: &ReleaseId) -> Result<Option<(Alternative, String)>> {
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
        let names: Vec<_> = moves
            .iter()
            .filter_map(Operation::shown)
            .map(|shown| shown.release.to_string())
            .collect();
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
