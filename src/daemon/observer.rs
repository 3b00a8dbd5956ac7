//! Turns the progress of runs into log entries and the service's status line.

use std::collections::BTreeMap;
use std::sync::Mutex;

use debwright_engine::session::Progress;
use debwright_model::config::Config;
use debwright_model::{Kind, Outcome, ProjectName, Report, RunId};

use super::activity::Activity;
use super::state::{Daemon, locked};
use super::systemd;

/// Observes the progress of one invocation.
pub struct Observer<'a> {
    daemon: &'a Daemon,
    caller: &'a str,
    /// The current runs. An invocation that works on several projects has a run for each, keyed by
    /// the project in [`Progress::Of`].
    runs: Mutex<BTreeMap<Option<ProjectName>, (ProjectName, RunId)>>,
}

impl Daemon {
    /// Creates an observer for an invocation by this caller.
    pub fn observer<'a>(&'a self, caller: &'a str) -> Observer<'a> {
        Observer { daemon: self, caller, runs: Mutex::default() }
    }

    /// Changes the activity, and sends the status line to systemd if the line has changed.
    fn change_activity(&self, change: impl FnOnce(&mut Activity)) {
        let mut activity = locked(&self.activity);
        change(&mut activity);
        let line = activity.line();
        if line != activity.shown {
            systemd::status(&line);
            activity.shown = line;
        }
    }

    pub(super) fn set_next_scheduled_run(&self, next: Option<String>) {
        self.change_activity(|activity| {
            if next != activity.next_scheduled_run
                && let Some(next) = &next
            {
                tracing::info!("next scheduled run: {next}");
            }
            activity.next_scheduled_run = next;
        });
    }

    /// Forgets the failures of projects that are no longer in the config, since no later run would
    /// clear them.
    pub(super) fn forget_removed_projects(&self, config: &Config) {
        self.change_activity(|activity| {
            activity.failed.retain(|line, _| config.line(line).is_ok());
        });
    }

    pub(super) fn set_reload_failed(&self, failed: bool) {
        self.change_activity(|activity| activity.reload_failed = failed);
    }
}

impl Observer<'_> {
    /// Logs the progress and updates the status line.
    pub fn observe(&self, progress: &Progress) {
        let (key, progress) = match progress {
            Progress::Of(project, progress) => (Some(project.clone()), &**progress),
            other => (None, other),
        };
        let mut runs = locked(&self.runs);
        if let Progress::Run { project, run } = progress {
            runs.insert(key.clone(), (project.clone(), *run));
        }
        let Some((name, run)) = runs.get(&key) else {
            if let Progress::Note(text) = progress {
                tracing::info!("{text}");
            }
            return;
        };

        let project = name.as_str();
        let run = *run;
        match progress {
            Progress::Run { .. } => tracing::info!(
                project,
                run,
                caller = self.caller,
                "{project}: run {run} started by {}",
                self.caller
            ),
            Progress::Started(step) => self.daemon.change_activity(|activity| {
                activity.running.insert(name.clone(), *step);
            }),
            Progress::Output(_) | Progress::Log { .. } | Progress::Of(..) => {}
            Progress::Target { target, step, status, summary, .. } => {
                tracing::info!(project, run, "{project} {target}: {step} {status}: {summary}");
            }
            Progress::Ended { step, status, seconds, summary } => {
                tracing::info!(
                    project,
                    run,
                    step = step.as_str(),
                    status = status.as_str(),
                    seconds,
                    "{project}: {step} {status}: {summary}"
                );
                self.daemon.wake_dispatcher();
            }
            Progress::Note(text) => tracing::info!(project, run, "{project}: {text}"),
            Progress::Warning(text) => tracing::warn!(project, run, "{project}: {text}"),
            Progress::Finished(report) => {
                log_outcome(project, run, report);
                self.daemon.change_activity(|activity| {
                    activity.running.remove(name);
                    // A promotion or a rollback does not show whether releases work.
                    if report.kind != Kind::Release {
                        return;
                    }
                    if report.outcome == Outcome::Failed {
                        activity.failed.insert(report.line(), run);
                    } else {
                        activity.failed.remove(&report.line());
                    }
                });
                self.daemon.wake_dispatcher();
            }
        }
    }
}

fn log_outcome(project: &str, run: RunId, report: &Report) {
    let outcome = report.outcome.as_str();
    let version = report.version.as_ref().map(ToString::to_string);
    match &report.error {
        Some(error) if report.outcome == Outcome::Failed => {
            tracing::error!(
                project,
                run,
                outcome,
                version,
                step = error.step.as_str(),
                "{project}: run {run} failed in {}: {}",
                error.step,
                error.to_text()
            );
        }
        _ => tracing::info!(project, run, outcome, version, "{project}: run {run} {outcome}"),
    }
}
