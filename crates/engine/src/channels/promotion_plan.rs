//! Plans a promotion: which releases enter the channel, or why the promotion is refused.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind};
use debwright_job::gates::Accept;
use debwright_model::{Artifact, Kind, ProjectName, ReleaseId, Run, TargetName, TargetRun};
use debwright_repository::{Publication, PublicationStatus, Repositories, current_releases};
use itertools::Itertools;

use super::plan::{ConfirmedOperation, Operation, OperationPlan};
use super::publication::{publication_of, status_of};
use super::requests::{Alternative, PromotionRequest, Refusal, Selection};
use super::rollback_plan;
use super::selection::{Selected, all_publications, not_published};
use crate::driver::facts::RunMode;
use crate::driver::record::RunRecord;
use crate::history::lost_changes::Replacement;
use crate::journal::Journal;
use crate::recheck;
use crate::session::Session;
use crate::stacks::abi_breaks;
use crate::stacks::examination::Change;
use crate::stacks::impact::{Break, ChangeImpact};
use crate::targets::scheduler::TargetScheduler;
use crate::targets::verification;

/// Plans one promotion request.
pub struct Promotion<'a> {
    pub session: Session<'a>,
    pub journal: &'a Journal,
    pub request: &'a PromotionRequest,
}

impl Promotion<'_> {
    /// Returns the releases that the request selects at this moment.
    pub fn select(&self) -> Result<Selected> {
        let mut selected = Selected::new(self.session, self.request)?;
        if matches!(self.request.selection, Selection::All(_)) && !selected.withdrawn.is_empty() {
            self.skip_releases_that_need_withdrawn(&mut selected)?;
        }
        Ok(selected)
    }

    /// Plans the promotion of these releases, without changing anything. If the promotion would
    /// break the channel, the error is a [`Refusal`].
    pub fn plan(&self, releases: &[ReleaseId]) -> Result<OperationPlan> {
        let (operations, impact) = self.examine(releases)?;
        if !impact.breaks.is_empty() {
            let reason = format!(
                "nothing is promoted because the stack would break:\n{}",
                impact.describe_breaks()
            );
            let alternative = self.alternative(releases, &impact)?;
            let has_alternative = alternative.is_some();
            let release = releases.last().cloned();
            let error = Refusal { reason, release, alternative }.into_error();
            if has_alternative {
                return Err(error);
            }
            return Err(error.hint(
                "no channel has releases that fit together; release the dependants again, and \
                 promote them together with their dependencies",
            ));
        }
        let mut plan = OperationPlan { operations, warnings: impact.warnings };
        for release in releases {
            if let Some(project) = self.session.config.projects.get(&release.project) {
                plan.warnings.extend(recheck::failures(self.journal, project, release)?);
            }
        }
        let losses = self.losses(&plan.for_confirmation())?;
        match losses.first() {
            Some((release, _)) if !self.request.drop_changes => {
                Err(self.refuse_losses(release, &losses))
            }
            _ => {
                plan.warnings.extend(
                    losses.into_iter().map(|(_, loss)| format!("changes are dropped: {loss}")),
                );
                Ok(plan)
            }
        }
    }

    /// Returns each release that lacks commits of the channel's release, with a description.
    pub(super) fn losses(
        &self,
        operations: &[ConfirmedOperation],
    ) -> Result<Vec<(ReleaseId, String)>> {
        let mut losses = Vec::new();
        for ConfirmedOperation { release, previous_version } in operations {
            // An older release may come along for its SONAME, and does not become current.
            let is_later = |other: &ConfirmedOperation| {
                other.release.project == release.project && other.release.version > release.version
            };
            let Some(old) = previous_version else { continue };
            if operations.iter().any(is_later) {
                continue;
            }
            let replacement = Replacement {
                project: &release.project,
                channel: &self.request.to,
                old,
                new: &release.version,
            };
            let comparison = replacement.compare(self.session.config, self.journal)?;
            losses.extend(replacement.obstacle(comparison).map(|loss| (release.clone(), loss)));
        }
        Ok(losses)
    }

    fn refuse_losses(&self, release: &ReleaseId, losses: &[(ReleaseId, String)]) -> anyhow::Error {
        let reason = format!(
            "nothing is promoted because the channel would lose changes:\n{}",
            losses.iter().map(|(_, loss)| loss).join("\n")
        );
        let request = PromotionRequest { drop_changes: true, ..self.request.clone() };
        let alternative = (
            Alternative::Promotion(request),
            "promotes anyway, and drops these changes".to_owned(),
        );
        Refusal { reason, release: Some(release.clone()), alternative: Some(alternative) }
            .into_error()
            .hint("to keep the changes, cherry-pick them, release again, and promote that release")
    }

    /// Runs the ABI gate as the promotion will, and returns the run with its findings. Nothing is
    /// recorded.
    pub fn compare_abi(&self, operation: &Operation) -> Result<Run> {
        let session = Session { progress: &|_| {}, ..self.session };
        let mut record = RunRecord::new(session, self.journal, operation.run.clone())?;
        let mut scheduler = TargetScheduler::new(RunMode::Promotion, Accept::Nothing, None);
        match verification::verify(&mut record, &mut scheduler) {
            Err(error) if record.run.breaks().is_empty() => Err(error),
            _ => Ok(record.run),
        }
    }

    /// Returns the operation for each release, and their combined impact on the channel.
    fn examine(&self, releases: &[ReleaseId]) -> Result<(Vec<Operation>, ChangeImpact)> {
        let publications = all_publications(&Repositories::new(self.session.config))?;
        let operations: Vec<_> = releases
            .iter()
            .map(|release| self.operation_for(release, &publications))
            .collect::<Result<_>>()?;
        let added: Vec<_> = operations
            .iter()
            .filter(|operation| operation.is_due)
            .filter_map(|operation| publication_of(&operation.run))
            .collect();

        let change = Change { channel: &self.request.to, added: &added, removed: &[] };
        let mut impact = change.examine(self.session, &mut |_| {})?;
        if self.request.accept_abi_break && impact.breaks.is_empty() {
            let in_target =
                publications.iter().filter(|publication| publication.channel == self.request.to);
            let mut after: Vec<_> = in_target.chain(&added).collect();
            after.sort_by_cached_key(|publication| publication.id());
            let current = current_releases(after);
            for operation in operations.iter().filter(|operation| operation.is_due) {
                impact.breaks.extend(self.undeclared_breaks(operation, &current)?);
            }
        }
        Ok((operations, impact))
    }

    /// Finds the dependants that were compiled with types that the promoted release changes. No
    /// package's Breaks field covers a type change that is first found during a promotion.
    fn undeclared_breaks(
        &self,
        operation: &Operation,
        current: &[&Publication],
    ) -> Result<Vec<Break>> {
        let Some(ConfirmedOperation { release, previous_version: Some(old) }) =
            operation.for_confirmation()
        else {
            return Ok(Vec::new());
        };
        let is_old = |dependency: &ReleaseId| {
            dependency.project == release.project && dependency.version <= old
        };
        let outdated: Vec<_> = current
            .iter()
            .copied()
            .filter(|publication| publication.release.needs.iter().any(is_old))
            .collect();
        if outdated.is_empty() {
            return Ok(Vec::new());
        }

        let libraries = abi_breaks::packages_with_changed_types(&self.compare_abi(operation)?)?;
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

    /// Removes the releases that work only together with a withdrawn release, because `promote
    /// --all` skips withdrawn releases.
    fn skip_releases_that_need_withdrawn(&self, selected: &mut Selected) -> Result<()> {
        let stack = &self.session.config.stack;
        loop {
            let (_, impact) = self.examine(&selected.releases)?;
            let mut skipped = BTreeSet::new();
            for broken in &impact.breaks {
                let project = &broken.release.project;
                let is_in_same_stack = |other: &&ReleaseId| {
                    stack.representative(&other.project) == stack.representative(project)
                };
                let Some(withdrawn) = selected.withdrawn.iter().find(is_in_same_stack) else {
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
                for release in selected.releases.iter().filter(is_cause) {
                    skipped.insert((release.clone(), withdrawn.clone()));
                }
            }
            if skipped.is_empty() {
                return Ok(());
            }
            for (release, withdrawn) in skipped {
                selected.releases.retain(|other| *other != release);
                selected.notes.push(format!(
                    "{release} is skipped because the stack would break without {withdrawn}"
                ));
            }
        }
    }

    /// Plans the promotion of one release. Fails if the channel cannot accept the release.
    fn operation_for(
        &self,
        release: &ReleaseId,
        publications: &[Publication],
    ) -> Result<Operation> {
        let Self { session, journal, request } = *self;
        let repositories = Repositories::new(session.config);
        let to = &request.to;
        let ReleaseId { project, version } = release;
        let copies = publications.iter().filter(|publication| publication.id() == *release);
        let Some(fullest) = copies.max_by_key(|publication| publication.release.packages.len())
        else {
            bail!(Diagnostic { kind: ErrorKind::Conflict, ..not_published(project, version) });
        };
        let is_this_release = |open: &Run| open.subject.version.as_ref() == Some(version);
        if let Some(open) = journal.open_releases(project)?.into_iter().find(is_this_release) {
            ensure!(
                status_of(&repositories, &open, version)? != PublicationStatus::PartlyPublished,
                Diagnostic::conflict(format!(
                    "{release} has reached only some of its distributions"
                ))
                .hint(format!("run `{}` to finish publishing it", open.line().release_command()))
            );
        }

        let mut run = Run::new(project, Kind::Promote, to);
        run.command = Some(request.command());
        let packages =
            without_dropped_distributions(session, project, fullest.release.packages.clone());
        run.targets = TargetRun::from_packages(&packages);
        run.subject.version = Some(version.clone());
        run.subject.needs = fullest.release.needs.clone();
        let current = publications
            .iter()
            .rfind(|publication| publication.channel == *to && publication.project == *project);
        run.subject.previous_version =
            current.map(|publication| publication.release.version.clone());

        let is_due = match status_of(&repositories, &run, version)? {
            PublicationStatus::Absent | PublicationStatus::PartlyPublished => true,
            PublicationStatus::Published => false,
            PublicationStatus::Refused(reason) => bail!(Diagnostic::conflict(reason)),
            PublicationStatus::Withdrawn => bail!(
                Diagnostic::conflict(format!(
                    "{release} was withdrawn from the channel {to} and cannot return"
                ))
                .hint("release a new version")
            ),
        };
        Ok(Operation { run, is_due, accept: Accept::Nothing })
    }

    /// Returns the smallest different request that would succeed, and a description of its effect.
    fn alternative(
        &self,
        releases: &[ReleaseId],
        impact: &ChangeImpact,
    ) -> Result<Option<(Alternative, String)>> {
        let config = self.session.config;
        let to = &self.request.to;
        let Some(last) = releases.last() else { return Ok(None) };
        let publications = all_publications(&Repositories::new(config))?;

        let mut selections = Vec::new();
        if matches!(self.request.selection, Selection::Release(_)) {
            selections.push(Selection::WithDependencies(last.clone()));
        }
        if !matches!(self.request.selection, Selection::All(_) | Selection::Soaked) {
            let sources = publications
                .iter()
                .filter(|publication| publication.id() == *last && publication.channel != *to);
            selections
                .extend(sources.map(|publication| Selection::All(publication.channel.clone())));
        }
        for selection in selections {
            let request = PromotionRequest {
                drop_changes: self.request.drop_changes,
                ..PromotionRequest::new(selection, to)
            };
            let promotion = Promotion { request: &request, ..*self };
            if let Some(alternative) = promotion.as_alternative(last)? {
                return Ok(Some(alternative));
            }
        }

        // A dependant that gets no new releases can never be promoted together with its dependency.
        let is_built = |project: &ProjectName| {
            config.projects.get(project).is_some_and(|project| project.source.is_some())
        };
        for broken in impact.breaks.iter().filter(|broken| !is_built(&broken.release.project)) {
            let channel = match &self.request.selection {
                Selection::All(from) if releases.contains(&broken.release) => from,
                _ => to,
            };
            if let Some(request) =
                rollback_plan::retirement(self.session, &broken.release, channel)?
            {
                let effect = format!(
                    "withdraws {}, which the config does not build, if nobody needs it any more",
                    broken.release.project
                );
                return Ok(Some((Alternative::Rollback(request), effect)));
            }
        }
        Ok(None)
    }

    /// Returns this request as an alternative, if it would succeed and would promote the project of
    /// `wanted`.
    fn as_alternative(&self, wanted: &ReleaseId) -> Result<Option<(Alternative, String)>> {
        let examined = self.select().and_then(|selected| self.examine(&selected.releases));
        let (mut operations, impact) = match examined {
            Err(error) if error.kind() == ErrorKind::Conflict => return Ok(None),
            examined => examined?,
        };
        operations.retain(|operation| operation.is_due);
        if !impact.breaks.is_empty()
            || operations.iter().all(|operation| operation.run.project != wanted.project)
        {
            return Ok(None);
        }

        let names = operations
            .iter()
            .filter_map(Operation::for_confirmation)
            .map(|confirmed| confirmed.release)
            .join(", ");
        let mut effect = format!("promotes {names} together");
        let mut request = self.request.clone();
        for operation in &operations {
            let compared = self.compare_abi(operation)?;
            if !compared.breaks().is_empty() {
                request.accept_abi_break = true;
                effect += &format!(", and accepts an ABI break of {}", compared.project);
            }
        }
        if request.accept_abi_break {
            let accepting = Promotion { request: &request, ..*self };
            let (_, impact) = accepting.examine(&accepting.select()?.releases)?;
            if !impact.breaks.is_empty() {
                return Ok(None);
            }
        }
        Ok(Some((Alternative::Promotion(request), effect)))
    }
}

/// Removes the packages of distributions that the project has dropped, unless no packages would
/// remain.
fn without_dropped_distributions(
    session: Session,
    project: &ProjectName,
    packages: Vec<Artifact>,
) -> Vec<Artifact> {
    let Some(project) = session.config.projects.get(project) else { return packages };
    let (wanted, dropped): (Vec<_>, Vec<_>) = packages.into_iter().partition(|package| {
        package.distribution.as_ref().is_none_or(|name| project.distributions.contains(name))
    });
    if wanted.is_empty() { dropped } else { wanted }
}
