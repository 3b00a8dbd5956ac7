//! The verify step. It runs each target's gates, and then the checks that span all targets.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use debwright_base::error::Hints;
use debwright_base::fs;
use debwright_job::gates;
use debwright_model::{Check, CheckStatus, Failure, ProjectName, Run, Step, TargetRun, notes};
use itertools::Itertools;

use super::scheduler::TargetScheduler;
use crate::channels::rollback_plan;
use crate::driver::facts::RunMode;
use crate::driver::record::RunRecord;
use crate::journal::Journal;
use crate::session::Session;
use crate::stacks::impact::ChangeImpact;
use crate::stacks::lock::StackLock;
use crate::stacks::{abi_breaks, groups};

/// The result of the verify step.
pub struct Verified {
    pub summary: String,
    /// Present if the channel change has been examined. The lock must be held until the change is
    /// made.
    pub stack_lock: Option<StackLock>,
}

/// Performs the verify step.
pub fn verify<'a>(
    record: &mut RunRecord<'a>,
    scheduler: &mut TargetScheduler<'a>,
) -> Result<Verified> {
    let mode = scheduler.mode();
    let mut verification = Verification { record, scheduler, stack_lock: None };
    let summary = verification.verify(mode)?;
    Ok(Verified { summary, stack_lock: verification.stack_lock })
}

struct Verification<'r, 'a> {
    record: &'r mut RunRecord<'a>,
    scheduler: &'r mut TargetScheduler<'a>,
    stack_lock: Option<StackLock>,
}

impl Verification<'_, '_> {
    fn verify(&mut self, mode: RunMode) -> Result<String> {
        if !self.record.session.config.projects.contains_key(&self.record.run.project) {
            return Ok("not run: the config has no such project".to_owned());
        }
        self.record.run.is_held = false;
        self.record.run.awaited.clear();
        let verified = self.verify_targets(mode);
        // If the user can accept what has stopped the run, the staging tree saves a second build.
        // With several targets, a target that has failed may still reach such a stop on a retry.
        let may_reuse_staging =
            self.record.run.targets.len() > 1 || !self.record.run.breaks().is_empty();
        if mode == RunMode::Release && (verified.is_ok() || !may_reuse_staging) {
            fs::remove_tree(&self.record.session.config.state.work(&self.record.run.project))?;
        }
        verified
    }

    fn verify_targets(&mut self, mode: RunMode) -> Result<String> {
        let gates_result = self.scheduler.advance(self.record, Step::Verify);
        // The user who is asked to accept a break has to know which dependants it would affect.
        let is_abi_stop = |target: &TargetRun| {
            target.is_verified() || (target.error.is_some() && !target.breaks.is_empty())
        };
        if gates_result.is_err()
            && mode != RunMode::Promotion
            && self.record.run.targets.iter().all(is_abi_stop)
        {
            self.record.session.stop.check()?;
            self.check_dependants()?;
        }

        let mut summary = gates_result?;
        let accepted = self.record.run.findings().acceptance.map(|acceptance| acceptance.what);
        let breaks = notes::abi_breaks(&accepted.unwrap_or_default());
        if mode == RunMode::Release {
            let has_new_relations = self.declare_abi_breaks()?;
            if has_new_relations || breaks != self.record.notes.abi_breaks {
                self.record_accepted_breaks(breaks)?;
                summary = self.scheduler.repackage(self.record)?;
            }
        }

        let abi = self.record.run.findings().abi;
        self.record.notes.added_symbols = abi.into_iter().flat_map(|change| change.added).collect();
        if mode != RunMode::Promotion {
            self.compare_architectures()?;
            self.check_dependants()?;
        }
        Ok(summary)
    }

    /// Adds the relations that the gates' findings require to the plan. Returns whether they differ
    /// from the relations in the packages.
    fn declare_abi_breaks(&mut self) -> Result<bool> {
        let session = self.record.session;
        let mut has_changed = false;
        for target in &self.record.run.targets {
            let broken = abi_breaks::broken_libraries(
                session,
                self.record.journal,
                &self.record.run,
                target,
            )?;
            if !broken.is_empty() && self.stack_lock.is_none() {
                // The relations name the dependants' versions, so no dependant may be published
                // from here on.
                self.stack_lock = Some(StackLock::take(session, [&self.record.run.project])?);
            }
            let declared = abi_breaks::declarations(session, target, &broken)?;
            let mut planned = self.record.plan.iter_mut().flat_map(|plan| &mut plan.targets);
            let planned = planned
                .find(|planned| planned.name == target.name)
                .context("the plan lacks a target")?;
            has_changed |= planned.abi_breaks != declared;
            planned.abi_breaks = declared;
        }
        Ok(has_changed)
    }

    /// Adds the accepted breaks to the notes and the changelog. The packages contain the changelog,
    /// so the targets are reset and have to be packaged again.
    fn record_accepted_breaks(&mut self, breaks: Vec<String>) -> Result<()> {
        let plan = self.record.plan.as_mut().context("the run has no plan")?;
        let old_entries = self.record.notes.abi_changelog();
        plan.changelog.retain(|item| !old_entries.contains(item));
        self.record.notes.abi_breaks = breaks;
        plan.changelog.splice(..0, self.record.notes.abi_changelog());
        self.record.log.remark("packaging again, to record the ABI break in the packages");
        for target in &mut self.record.run.targets {
            let warnings = std::mem::take(&mut target.warnings);
            *target = TargetRun { warnings, seconds: target.seconds, ..target.reset() };
        }
        self.record.save()
    }

    /// Examines what the release would break in its channel. If other projects depend on this
    /// project, each target gets the check `dependants`.
    fn check_dependants(&mut self) -> Result<()> {
        let session = self.record.session;
        if self.stack_lock.is_none() {
            self.stack_lock = Some(StackLock::take(session, [&self.record.run.project])?);
        }
        let publications =
            groups::publications(session.config, self.record.journal, &self.record.run)?;
        let examination = groups::check_relations(session, &self.record.run, &publications)?;
        let impact =
            examination.test_dependants(session, &mut |line| drop(self.record.log.line(line)))?;
        for warning in &impact.warnings {
            self.record.warn(warning.clone());
        }
        self.record.run.is_held = publications.len() > 1 || !impact.awaited.is_empty();
        self.record.run.awaited = impact.awaited.clone();

        let project = &self.record.run.project;
        let hints = hints_for_breaks(session, &self.record.run, &impact)?;
        // If only this release is outdated, a rebuild against the channel's current releases fixes
        // that.
        let is_transient = impact
            .breaks
            .iter()
            .all(|broken| broken.release.project == *project && broken.outdated_by.is_some());
        for target in &mut self.record.run.targets {
            let mut check = impact.check(&target.name, &hints);
            if check.status == CheckStatus::Skipped && !session.config.stack.has_dependants(project)
            {
                continue;
            }
            check.target = target.name.clone();
            self.record.log.remark(&format!(
                "{} {}: {}{}",
                check.title(),
                check.status,
                check.detail,
                check.hints
            ));
            let had_failed = target.error.is_some();
            add_check(target, check);
            if let Some(error) = &mut target.error {
                error.transient = is_transient && !had_failed;
            }
        }
        if !impact.breaks.is_empty() {
            bail!(self.scheduler.failure_of_targets(&self.record.run));
        }
        Ok(())
    }

    /// Adds the check `architectures` to each target of a distribution that has several targets.
    fn compare_architectures(&mut self) -> Result<()> {
        let groups = self
            .record
            .run
            .targets
            .chunk_by_mut(|a, b| a.name.distribution() == b.name.distribution());
        for group in groups.filter(|group| group.len() > 1) {
            let packages =
                group.iter().map(|target| (&target.name, &target.packages[..])).collect_vec();
            let mut check = gates::install_together(&packages, self.record.session.stop)?;
            self.record.log.remark(&format!("{} {}: {}", check.name, check.status, check.detail));
            for target in group {
                check.target = target.name.clone();
                add_check(target, check.clone());
            }
        }
        if self.record.run.targets.iter().any(|target| target.error.is_some()) {
            bail!(self.scheduler.failure_of_targets(&self.record.run));
        }
        Ok(())
    }
}

/// Returns advice about the breaks that stop a release.
fn hints_for_breaks(session: Session, run: &Run, impact: &ChangeImpact) -> Result<Hints> {
    let project = &run.project;
    let mut hints = Hints::default();
    let others: Vec<_> =
        impact.breaks.iter().filter(|broken| broken.release.project != *project).collect();
    let Some(first) = others.first() else {
        hints.add(format!(
            "run `{}` to rebuild it against the channel's current releases",
            run.line().release_command()
        ));
        return Ok(hints);
    };

    let can_be_released = |name: &ProjectName| {
        session.config.releases_into(name, &run.channel)
            && session.config.stack.depends_on(name, project)
    };
    let Some(stranded) = others.iter().find(|broken| !can_be_released(&broken.release.project))
    else {
        let other = &first.release.project;
        hints.add(format!(
            "no flag overrides this: keep what {other} uses, give the library a new SONAME, or \
             fix {other} and run `debwright release {other}` first"
        ));
        return Ok(hints);
    };

    let other = &stranded.release.project;
    hints.add(format!(
        "no flag overrides this, and the config does not build {other} against {project} for {}: \
         give the library a new SONAME, or put {other} into the config with `needs`",
        run.channel
    ));
    hints.add(format!("if you have renamed {other}, release it under its new name first"));
    if let Some(request) = rollback_plan::retirement(session, &stranded.release, &run.channel)? {
        hints
            .add(format!("if nobody needs {other} any more, `{}` withdraws it", request.command()));
    }
    Ok(hints)
}

/// Adds a check to a target, in place of any earlier check of that name. A failed check puts the
/// target back to the state before its gates.
fn add_check(target: &mut TargetRun, check: Check) {
    if check.status == CheckStatus::Failed {
        let mut failure = Failure::new(Step::Verify, check.to_diagnostic());
        if let Some(mut earlier) = target.error.take() {
            earlier.hints.extend(&failure.hints);
            failure.hints = earlier.hints;
            failure.message = format!("{}\n{}", earlier.message, failure.message);
        }
        target.reached = Some(Step::Package);
        target.error = Some(failure);
    }
    target.findings.checks.retain(|earlier| earlier.name != check.name);
    target.findings.checks.push(check);
}

/// Returns the breaks that were accepted in the releases after the channel's release, up to and
/// including the promoted release.
pub(crate) fn accepted_since_channel_release(
    journal: &Journal,
    run: &Run,
) -> Result<BTreeSet<String>> {
    let subject = &run.subject;
    let mut runs = journal.with_accepted_break(&run.project)?;
    runs.retain(|run| {
        subject.previous_version < run.subject.version && run.subject.version <= subject.version
    });
    let mut breaks = BTreeSet::new();
    for run in runs {
        breaks.extend(run.findings().abi.iter().flat_map(|change| change.breaks()));
        breaks.extend(run.breaks());
    }
    Ok(breaks)
}
