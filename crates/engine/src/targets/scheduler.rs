//! Runs the targets' lanes side by side, and records each of their steps.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread::{self, ScopedJoinHandle};
use std::time::Instant;

use anyhow::{Result, bail};
use debwright_base::error::{ErrorExt, ErrorKind};
use debwright_base::fault;
use debwright_base::secret::redact;
use debwright_base::stop::POLL;
use debwright_job::gates::Accept;
use debwright_model::{
    Failure, Placement, Run, Step, StepStatus, TargetName, TargetRun, group_by_text,
};

use super::sources::Sources;
use super::task::{Made, TargetTask, TaskContext};
use super::{verdicts, verification};
use crate::driver::record::RunRecord;
use crate::driver::state::Task;
use crate::log::{self, TargetsFailed};
use crate::session::Progress;
use crate::slots;

/// A target's step that is under way.
struct Running<'scope, 'a> {
    index: usize,
    step: Step,
    began: Instant,
    thread: ScopedJoinHandle<'scope, (TargetTask<'a>, Result<Made>)>,
}

fn following(target: &TargetRun) -> Step {
    match target.reached {
        None => Step::Build,
        Some(Step::Build) => Step::Package,
        Some(_) => Step::Verify,
    }
}

/// The targets that can take a step now. While any has yet to reach `goal`, the others go on
/// towards `last`, so that a kill loses little. After a failure they all go there, so that one run
/// shows all that is wrong.
fn due(targets: &[TargetRun], busy: &[usize], goal: Step, last: Step) -> Vec<usize> {
    if targets.iter().all(|target| target.reached >= Some(goal)) {
        return Vec::new();
    }
    let can_go_on = |target: &TargetRun| target.error.is_none() && target.reached < Some(last);
    (0..targets.len())
        .filter(|index| !busy.contains(index) && can_go_on(&targets[*index]))
        .collect()
}

pub struct TargetScheduler<'a> {
    task: Task,
    accept: Accept,
    /// Where the packages go, for a run that is not in the journal.
    out: Option<PathBuf>,
    /// The targets that have started, and take no step right now.
    lanes: BTreeMap<TargetName, TargetTask<'a>>,
    /// Summary of the most recently finished step.
    summary: String,
    /// Whether a target has failed in a way that no retry of this run can fix.
    is_hopeless: bool,
}

/// Whether a build may use a staging tree that an earlier build has kept.
#[derive(Clone, Copy, PartialEq)]
pub enum Staging {
    Rebuild,
    Reuse,
}

impl<'a> TargetScheduler<'a> {
    pub fn new(task: Task, accept: Accept, out: Option<PathBuf>) -> Self {
        Self {
            task,
            accept,
            out,
            lanes: BTreeMap::new(),
            summary: String::new(),
            is_hopeless: false,
        }
    }

    pub fn task(&self) -> Task {
        self.task
    }

    pub fn has_started(&self) -> bool {
        !self.lanes.is_empty()
    }

    /// Brings every target through this step, and returns its summary.
    pub fn advance(&mut self, record: &mut RunRecord<'a>, goal: Step) -> Result<String> {
        self.run(record, goal, Staging::Rebuild)
    }

    /// Packages and verifies every target again, after a change to the packages' metadata.
    pub fn repackage(&mut self, record: &mut RunRecord<'a>) -> Result<String> {
        self.run(record, Step::Verify, Staging::Reuse)
    }

    fn run(&mut self, record: &mut RunRecord<'a>, goal: Step, staging: Staging) -> Result<String> {
        let session = record.session;
        let orders = &self.orders(record, staging)?;
        let last = if self.task == Task::Reproduction { Step::Package } else { Step::Verify };
        // A lane tells where its job is, or else that its step is over.
        let (tell, news) = mpsc::channel();
        thread::scope(|scope| {
            // The run's own place serves one local job. Each further one takes a place that is free.
            let (mut running, mut places) = (Vec::<Running>::new(), Vec::new());
            loop {
                let busy = Vec::from_iter(running.iter().map(|it| it.index));
                let is_local = |index: &usize| orders.is_local(&record.run.targets[*index].name);
                let here = busy.iter().filter(|index| is_local(index)).count();
                let mut due = due(&record.run.targets, &busy, goal, last);
                due.retain(|_| session.stop.check().is_ok());
                if due.iter().any(is_local) && here > places.len() {
                    places.extend(slots::build_place(session)?);
                }
                if let Some(index) =
                    due.into_iter().find(|it| !is_local(it) || here <= places.len())
                {
                    let (step, mut lane) = self.start(record, index)?;
                    let (packages, tell) =
                        (record.run.targets[index].packages.clone(), tell.clone());
                    let thread = scope.spawn(move || {
                        let on_placed = |placement| drop(tell.send((index, Some(placement))));
                        let made = lane.take(step, orders, &packages, &on_placed);
                        let _ = tell.send((index, None));
                        (lane, made)
                    });
                    running.push(Running { index, step, began: Instant::now(), thread });
                    continue;
                }
                if running.is_empty() {
                    return anyhow::Ok(());
                }
                places.truncate(here.saturating_sub(1));
                let over = match news.recv_timeout(POLL) {
                    Ok((index, Some(placement))) => {
                        Self::place(record, index, placement)?;
                        continue;
                    }
                    Ok((index, None)) => running.iter().position(|it| it.index == index),
                    // One that has panicked says nothing.
                    Err(_) => running.iter().position(|it| it.thread.is_finished()),
                };
                if let Some(at) = over {
                    self.finish(record, running.remove(at))?;
                }
            }
        })?;
        if record.run.targets.iter().any(|target| target.reached < Some(goal)) {
            session.stop.check()?;
            bail!(self.failure_of_targets(&record.run));
        }
        Ok(match &record.run.targets[..] {
            [only] if !only.name.is_named() => std::mem::take(&mut self.summary),
            all => Vec::from_iter(all.iter().map(|it| it.name.to_string())).join(", "),
        })
    }

    fn orders(&self, record: &RunRecord<'a>, staging: Staging) -> Result<TaskContext<'a>> {
        let task = self.task;
        let project = record.project()?;
        let in_run = record.run.id.map(|id| record.session.config.state.run(id).join("packages"));
        Ok(TaskContext {
            session: record.session,
            project,
            task,
            plan: record.plan.clone(),
            channel: record.run.channel.clone(),
            version: record
                .plan
                .as_ref()
                .map_or_else(|| record.version(), |it| Ok(&it.version))?
                .clone(),
            out: in_run.or(self.out.clone()),
            accept: self.accept.clone(),
            accepted_earlier: match task {
                Task::Promotion => verification::accepted_on_the_way(record.journal, &record.run)?,
                _ => Default::default(),
            },
            staging,
            sources: record.plan.as_ref().map(|plan| Sources::new(record.session, project, plan)),
        })
    }

    fn start(
        &mut self,
        record: &mut RunRecord<'a>,
        index: usize,
    ) -> Result<(Step, TargetTask<'a>)> {
        let target = &mut record.run.targets[index];
        let (name, step) = (target.name.clone(), following(target));
        target.step = Some(step);
        let mut lane = match self.lanes.remove(&name) {
            Some(lane) => lane,
            None => TargetTask::new(
                &name,
                record.log.for_target(&name, &record.run, self.out.as_deref())?,
            ),
        };
        lane.log.forget_tail();
        if name.is_named() {
            Self::tell(record, &mut lane, step, StepStatus::Running, 0.0, "");
            record.save()?;
        }
        Ok((step, lane))
    }

    fn place(record: &mut RunRecord<'a>, index: usize, placement: Placement) -> Result<()> {
        let target = &mut record.run.targets[index];
        record.session.note(target.name.label(&placement));
        target.placement = Some(placement);
        record.save()
    }

    fn finish(
        &mut self,
        record: &mut RunRecord<'a>,
        Running { index, step, began, thread }: Running<'_, 'a>,
    ) -> Result<()> {
        let (mut lane, made) =
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let result = made.and_then(|made| Self::take_over(record, index, &mut lane, made));
        let (target, seconds) = (&mut record.run.targets[index], began.elapsed().as_secs_f64());
        target.seconds = ((target.seconds + seconds) * 1000.0).round() / 1000.0;
        for warning in std::mem::take(&mut lane.warnings).iter().map(|warning| redact(warning)) {
            lane.log.remark(&format!("warning: {warning}"));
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
            // A child that got the same signal as we did may have failed before we noticed it.
            Err(_) if record.session.stop.check().is_err() => {
                status = StepStatus::Stopped;
                String::new()
            }
            Err(error) => {
                self.is_hopeless |= error.kind() == ErrorKind::Permanent;
                target.error.insert(lane.log.failure(step, &error)).message.clone()
            }
        };
        if lane.name.is_named() {
            Self::tell(record, &mut lane, step, status, seconds, &self.summary);
            record.save()?;
            fault::point(&format!("target-{step}"));
        }
        self.lanes.insert(lane.name.clone(), lane);
        Ok(())
    }

    /// Puts what a step has made into the run and the plan, and returns the step's summary.
    fn take_over(
        record: &mut RunRecord,
        index: usize,
        lane: &mut TargetTask,
        made: Made,
    ) -> Result<String> {
        let target = &mut record.run.targets[index];
        let mut planned = record.plan.iter_mut().flat_map(|plan| &mut plan.targets);
        match (made, planned.find(|it| it.name == target.name)) {
            (Made::Verdict(verdict), _) => {
                verdicts::judge(verdict, target, lane, record.run.kind, record.session.caller)
            }
            (Made::Built { summary, build_packages, cache }, Some(planned)) => {
                (planned.build_packages, target.cache) = (build_packages, cache);
                Ok(summary)
            }
            (Made::Packaged(packaged), Some(planned)) => {
                (planned.baseline, target.packages) = (packaged.baseline, packaged.packages);
                Ok(Vec::from_iter(target.packages.iter().map(|it| it.name.as_str())).join(", "))
            }
            (_, None) => bail!("the plan has no target {}", target.name),
        }
    }

    /// In both logs, and to the caller. The unnamed target's steps are the run's, which tells of them.
    fn tell(
        record: &mut RunRecord,
        lane: &mut TargetTask,
        step: Step,
        status: StepStatus,
        seconds: f64,
        summary: &str,
    ) {
        let text = match status {
            StepStatus::Running => format!("{step} started"),
            _ => format!("{step} {status}: {summary}"),
        };
        lane.log.remark(&text);
        record.log.remark(&lane.name.label(text));
        let (target, summary) = (lane.name.clone(), summary.to_owned());
        (record.session.progress)(Progress::Target { target, step, status, seconds, summary });
    }

    /// Targets that failed alike share a line. The command and its output are the first one's.
    pub fn failure_of_targets(&self, run: &Run) -> anyhow::Error {
        let failed = run.targets.iter().filter_map(|it| Some((&it.name, it.error.as_ref()?)));
        let mut failed = Vec::from_iter(failed);
        failed.sort_by_key(|(_, failure)| failure.step);
        let said =
            Vec::from_iter(failed.iter().map(|(name, it)| ((*name).clone(), it.message.clone())));
        let lines =
            group_by_text(&said).into_iter().map(|(message, names)| match names.join(", ") {
                names if names.is_empty() => message.clone(),
                names => format!("{names}: {message}"),
            });
        let Some((_, first)) = failed.first() else {
            return anyhow::anyhow!("no target has failed");
        };
        let mut failure = Failure {
            message: Vec::from_iter(lines).join("\n"),
            transient: failed.iter().all(|(_, failure)| failure.transient),
            ..(*first).clone()
        };
        for (_, other) in &failed {
            failure.hints.extend(&other.hints);
        }
        let error = anyhow::Error::new(TargetsFailed(failure));
        if self.is_hopeless { error.with_kind(ErrorKind::Permanent) } else { error }
    }
}
