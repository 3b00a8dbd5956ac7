//! Runs the target tasks in parallel, and records each of their steps.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread::{self, ScopedJoinHandle};
use std::time::Instant;

use anyhow::{Result, anyhow, bail};
use debwright_base::error::{ErrorExt, ErrorKind};
use debwright_base::fault;
use debwright_base::secret::redact;
use debwright_base::stop::POLL;
use debwright_job::gates::Accept;
use debwright_model::{
    Failure, Placement, Run, Step, StepStatus, TargetName, TargetRun, group_by_text,
};
use itertools::Itertools;

use super::sources::Sources;
use super::task::{StepOutput, TargetTask, TaskContext};
use super::{verdicts, verification};
use crate::driver::facts::RunMode;
use crate::driver::record::RunRecord;
use crate::log::{self, TargetsFailed};
use crate::session::Progress;
use crate::slots;

/// A step of one target that is running.
struct Running<'scope, 'a> {
    index: usize,
    step: Step,
    began: Instant,
    thread: ScopedJoinHandle<'scope, (TargetTask<'a>, Result<StepOutput>)>,
}

/// A message from a target's thread to the scheduler.
enum Message {
    /// The target's job has been placed on an executor.
    Placed(Placement),
    StepEnded,
}

fn next_step(target: &TargetRun) -> Step {
    match target.reached {
        None => Step::Build,
        Some(Step::Build) => Step::Package,
        Some(_) => Step::Verify,
    }
}

/// Returns the indices of the targets that can start a step.
///
/// While any target has not reached `goal`, the others continue towards `last`, so that a kill
/// loses little work. After a failure, all other targets continue to `last`, so that one run shows
/// every problem.
fn due(targets: &[TargetRun], busy: &[usize], goal: Step, last: Step) -> Vec<usize> {
    if targets.iter().all(|target| target.reached >= Some(goal)) {
        return Vec::new();
    }
    let can_go_on = |target: &TargetRun| target.error.is_none() && target.reached < Some(last);
    (0..targets.len())
        .filter(|index| !busy.contains(index) && can_go_on(&targets[*index]))
        .collect()
}

/// Takes all targets of a run through the build, package and verify steps.
pub struct TargetScheduler<'a> {
    mode: RunMode,
    accept: Accept,
    /// The output directory for the packages of a run that is not in the journal.
    out: Option<PathBuf>,
    /// The tasks of the targets that have started, and are between two steps.
    idle_tasks: BTreeMap<TargetName, TargetTask<'a>>,
    /// Summary of the most recently finished step.
    summary: String,
    /// Whether a target has failed in a way that no retry of this run can fix.
    has_permanent_failure: bool,
}

/// Whether a build may use a staging tree that an earlier build has kept.
#[derive(Clone, Copy, PartialEq)]
pub enum Staging {
    Rebuild,
    Reuse,
}

impl<'a> TargetScheduler<'a> {
    pub fn new(mode: RunMode, accept: Accept, out: Option<PathBuf>) -> Self {
        Self {
            mode,
            accept,
            out,
            idle_tasks: BTreeMap::new(),
            summary: String::new(),
            has_permanent_failure: false,
        }
    }

    pub fn mode(&self) -> RunMode {
        self.mode
    }

    pub(crate) fn has_started(&self) -> bool {
        !self.idle_tasks.is_empty()
    }

    /// Takes every target through the step `goal`, and returns the step's summary.
    pub fn advance(&mut self, record: &mut RunRecord<'a>, goal: Step) -> Result<String> {
        self.run(record, goal, Staging::Rebuild)
    }

    /// Packages and verifies every target again, after a change to the packages' metadata.
    pub(crate) fn repackage(&mut self, record: &mut RunRecord<'a>) -> Result<String> {
        self.run(record, Step::Verify, Staging::Reuse)
    }

    fn run(&mut self, record: &mut RunRecord<'a>, goal: Step, staging: Staging) -> Result<String> {
        let session = record.session;
        let context = &self.task_context(record, staging)?;
        let last = if self.mode == RunMode::Reproduction { Step::Package } else { Step::Verify };
        let (sender, receiver) = mpsc::channel();
        thread::scope(|scope| {
            // The run's own build slot covers one local job. Each further local job needs an extra
            // slot.
            let mut running = Vec::<Running>::new();
            let mut extra_slots = Vec::new();
            loop {
                let busy = running.iter().map(|job| job.index).collect_vec();
                let is_local = |index: &usize| context.is_local(&record.run.targets[*index].name);
                let local_count = busy.iter().filter(|index| is_local(index)).count();
                let mut due = due(&record.run.targets, &busy, goal, last);
                if session.stop.check().is_err() {
                    due.clear();
                }

                if due.iter().any(is_local) && local_count > extra_slots.len() {
                    extra_slots.extend(slots::try_build_slot(session)?);
                }
                if let Some(index) = due
                    .into_iter()
                    .find(|index| !is_local(index) || local_count <= extra_slots.len())
                {
                    let (step, mut task) = self.start(record, index)?;
                    let packages = record.run.targets[index].packages.clone();
                    let sender = sender.clone();
                    let thread = scope.spawn(move || {
                        let on_placed =
                            |placement| drop(sender.send((index, Message::Placed(placement))));
                        let output = task.perform(step, context, &packages, &on_placed);
                        let _ = sender.send((index, Message::StepEnded));
                        (task, output)
                    });
                    running.push(Running { index, step, began: Instant::now(), thread });
                    continue;
                }
                if running.is_empty() {
                    return anyhow::Ok(());
                }

                extra_slots.truncate(local_count.saturating_sub(1));
                let finished = match receiver.recv_timeout(POLL) {
                    Ok((index, Message::Placed(placement))) => {
                        Self::record_placement(record, index, placement)?;
                        continue;
                    }
                    Ok((index, Message::StepEnded)) => {
                        running.iter().position(|job| job.index == index)
                    }
                    // A thread that has panicked sends no message.
                    Err(_) => running.iter().position(|job| job.thread.is_finished()),
                };
                if let Some(position) = finished {
                    self.finish(record, running.remove(position))?;
                }
            }
        })?;

        if record.run.targets.iter().any(|target| target.reached < Some(goal)) {
            session.stop.check()?;
            bail!(self.failure_of_targets(&record.run));
        }
        Ok(match &record.run.targets[..] {
            [only] if !only.name.is_named() => std::mem::take(&mut self.summary),
            all => all.iter().map(|target| target.name.to_string()).join(", "),
        })
    }

    fn task_context(&self, record: &RunRecord<'a>, staging: Staging) -> Result<TaskContext<'a>> {
        let mode = self.mode;
        let project = record.project()?;
        let in_run = record.run.id.map(|id| record.session.config.state.run(id).join("packages"));
        let version = match &record.plan {
            Some(plan) => &plan.version,
            None => record.version()?,
        };
        Ok(TaskContext {
            session: record.session,
            project,
            mode,
            plan: record.plan.clone(),
            channel: record.run.channel.clone(),
            version: version.clone(),
            out: in_run.or(self.out.clone()),
            accept: self.accept.clone(),
            accepted_earlier: match mode {
                RunMode::Promotion => {
                    verification::accepted_since_channel_release(record.journal, &record.run)?
                }
                _ => BTreeSet::new(),
            },
            staging,
            sources: record.plan.as_ref().map(|plan| Sources::new(record.session, project, plan)),
        })
    }

    /// Records that a target starts its next step, and returns that step and the target's task.
    fn start(
        &mut self,
        record: &mut RunRecord<'a>,
        index: usize,
    ) -> Result<(Step, TargetTask<'a>)> {
        let target = &mut record.run.targets[index];
        let name = target.name.clone();
        let step = next_step(target);
        target.step = Some(step);
        let mut task = match self.idle_tasks.remove(&name) {
            Some(task) => task,
            None => TargetTask::new(
                &name,
                record.log.for_target(&name, &record.run, self.out.as_deref())?,
            ),
        };
        task.log.clear_tail();
        if name.is_named() {
            Self::report_step(record, &mut task, step, StepStatus::Running, 0.0, "");
            record.save()?;
        }
        Ok((step, task))
    }

    fn record_placement(
        record: &mut RunRecord<'a>,
        index: usize,
        placement: Placement,
    ) -> Result<()> {
        let target = &mut record.run.targets[index];
        record.session.note(target.name.label(&placement));
        target.placement = Some(placement);
        record.save()
    }

    /// Joins a step's thread, and records the step's result in the run.
    fn finish(
        &mut self,
        record: &mut RunRecord<'a>,
        Running { index, step, began, thread }: Running<'_, 'a>,
    ) -> Result<()> {
        let (mut task, output) =
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let result =
            output.and_then(|output| Self::record_output(record, index, &mut task, output));
        let target = &mut record.run.targets[index];
        let seconds = began.elapsed().as_secs_f64();
        target.seconds = ((target.seconds + seconds) * 1000.0).round() / 1000.0;
        for warning in std::mem::take(&mut task.warnings).iter().map(|warning| redact(warning)) {
            task.log.remark(&format!("warning: {warning}"));
            if !target.warnings.contains(&warning) {
                record.session.warn(target.name.label(&warning));
                target.warnings.push(warning);
            }
        }

        let mut status = log::status(result.as_ref().err());
        self.summary = match result {
            Ok(summary) => {
                target.reached = Some(step);
                summary
            }
            // A child process that got the same signal may have failed before this process noticed
            // the signal.
            Err(_) if record.session.stop.check().is_err() => {
                status = StepStatus::Stopped;
                String::new()
            }
            Err(error) => {
                self.has_permanent_failure |= error.kind() == ErrorKind::Permanent;
                target.error.insert(task.log.failure(step, &error)).message.clone()
            }
        };
        if task.name.is_named() {
            Self::report_step(record, &mut task, step, status, seconds, &self.summary);
            record.save()?;
            fault::point(&format!("target-{step}"));
        }
        self.idle_tasks.insert(task.name.clone(), task);
        Ok(())
    }

    /// Stores a step's output in the run and the plan, and returns the step's summary.
    fn record_output(
        record: &mut RunRecord,
        index: usize,
        task: &mut TargetTask,
        output: StepOutput,
    ) -> Result<String> {
        let target = &mut record.run.targets[index];
        let mut planned = record.plan.iter_mut().flat_map(|plan| &mut plan.targets);
        match (output, planned.find(|planned| planned.name == target.name)) {
            (StepOutput::Verdict(verdict), _) => {
                verdicts::apply(verdict, target, task, record.run.kind, record.session.caller)
            }
            (StepOutput::Built { summary, build_packages, cache }, Some(planned)) => {
                planned.build_packages = build_packages;
                target.cache = cache;
                Ok(summary)
            }
            (StepOutput::Packaged(packaged), Some(planned)) => {
                planned.baseline = packaged.baseline;
                target.packages = packaged.packages;
                Ok(target.packages.iter().map(|package| package.name.as_str()).join(", "))
            }
            (_, None) => bail!("the plan has no target {}", target.name),
        }
    }

    /// Reports a named target's step in both logs and to the caller. The unnamed target does not
    /// need this, because its steps are reported as the steps of the run.
    fn report_step(
        record: &mut RunRecord,
        task: &mut TargetTask,
        step: Step,
        status: StepStatus,
        seconds: f64,
        summary: &str,
    ) {
        let text = match status {
            StepStatus::Running => format!("{step} started"),
            _ => format!("{step} {status}: {summary}"),
        };
        task.log.remark(&text);
        record.log.remark(&task.name.label(text));
        let target = task.name.clone();
        let summary = summary.to_owned();
        (record.session.progress)(Progress::Target { target, step, status, seconds, summary });
    }

    /// Combines the targets' failures into one error. Targets with the same message share a line.
    /// The command and its output are taken from the failure in the earliest step.
    pub(crate) fn failure_of_targets(&self, run: &Run) -> anyhow::Error {
        let mut failed = run
            .targets
            .iter()
            .filter_map(|target| Some((&target.name, target.error.as_ref()?)))
            .collect_vec();
        failed.sort_by_key(|(_, failure)| failure.step);
        let messages = failed
            .iter()
            .map(|(name, failure)| ((*name).clone(), failure.message.clone()))
            .collect_vec();
        let mut lines = group_by_text(&messages).into_iter().map(|(message, names)| {
            let names = names.join(", ");
            if names.is_empty() { message.clone() } else { format!("{names}: {message}") }
        });

        let Some((_, first)) = failed.first() else {
            return anyhow!("no target has failed");
        };
        let mut failure = Failure {
            message: lines.join("\n"),
            transient: failed.iter().all(|(_, failure)| failure.transient),
            ..(*first).clone()
        };
        for (_, other) in &failed {
            failure.hints.extend(&other.hints);
        }
        let error = anyhow::Error::new(TargetsFailed(failure));
        if self.has_permanent_failure { error.with_kind(ErrorKind::Permanent) } else { error }
    }
}
