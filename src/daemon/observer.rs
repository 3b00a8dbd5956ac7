//! Turns the progress of runs into log entries and the service's status line.

use std::collections::BTreeMap;
use std::sync::Mutex;

use debwright_engine::session::Progress;
use debwright_model::config::Config;
use debwright_model::{Kind, Outcome, ProjectName, RunId};

use super::activity::Activity;
use super::state::{Daemon, locked};
use super::systemd;

/// Follows one call.
pub struct Observer<'a> {
    daemon: &'a Daemon,
    caller: &'a str,
    /// A call that works on several projects has a run for each.
    runs: Mutex<BTreeMap<Option<ProjectName>, (ProjectName, RunId)>>,
}

impl Daemon {
    pub fn observer<'a>(&'a self, caller: &'a str) -> Observer<'a> {
        Observer { daemon: self, caller, runs: Mutex::default() }
    }

    fn change_activity(&self, change: impl FnOnce(&mut Activity)) {
        let mut activity = locked(&self.activity);
        change(&mut activity);
        let line = activity.line();
        if line != activity.shown {
            systemd::status(&line);
            activity.shown = line;
        }
    }

    pub(super) fn set_next_firing(&self, next: Option<String>) {
        self.change_activity(|activity| {
            if let Some(next) = next.as_ref().filter(|_| next != activity.next_firing) {
                tracing::info!("next firing: {next}");
            }
            activity.next_firing = next;
        });
    }

    /// No later run would clear the failure of a project that has left the config.
    pub(super) fn forget_removed_projects(&self, config: &Config) {
        self.change_activity(|activity| {
            activity.failed.retain(|project, _| config.projects.contains_key(project));
        });
    }

    pub(super) fn set_config_broken(&self, broken: bool) {
        self.change_activity(|activity| activity.config_broken = broken);
    }
}

impl Observer<'_> {
    pub fn see(&self, progress: &Progress) {
        let (part, progress) = match progress {
            Progress::Of(project, progress) => (Some(project.clone()), &**progress),
            whole => (None, whole),
        };
        let mut runs = locked(&self.runs);
        if let Progress::Run { project, run } = progress {
            runs.insert(part.clone(), (project.clone(), *run));
        }
        let Some((name, run)) = runs.get(&part) else {
            if let Progress::Note(text) = progress {
                tracing::info!("{text}");
            }
            return;
        };
        let (project, run) = (name.as_str(), *run);
        match progress {
            Progress::Run { .. } => tracing::info!(
                project,
                run,
                caller = self.caller,
                "{project}: run {run} for {}",
                self.caller
            ),
            Progress::Started(step) => self
                .daemon
                .change_activity(|activity| activity.running.extend([(name.clone(), *step)])),
            Progress::Output(_) | Progress::Log { .. } | Progress::Of(..) => {}
            Progress::Target { target, step, status, summary, .. } => {
                tracing::info!(project, run, "{project} {target}: {step} {status} {summary}");
            }
            Progress::Ended { step, status, seconds, summary } => {
                tracing::info!(
                    project,
                    run,
                    step = step.as_str(),
                    status = status.as_str(),
                    seconds,
                    "{project}: {step} {status} {summary}"
                );
                self.daemon.wake_courier();
            }
            Progress::Note(text) => tracing::info!(project, run, "{project}: {text}"),
            Progress::Warning(text) => tracing::warn!(project, run, "{project}: {text}"),
            Progress::Finished(report) => {
                let (outcome, version) =
                    (report.outcome.as_str(), report.version.as_ref().map(ToString::to_string));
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
                    _ => tracing::info!(
                        project,
                        run,
                        outcome,
                        version,
                        "{project}: run {run} {outcome}"
                    ),
                }
                self.daemon.change_activity(|activity| {
                    activity.running.remove(name);
                    // A promotion or a rollback says nothing of whether releases work.
                    if report.kind != Kind::Release {
                        return;
                    }
                    activity.failed.remove(name);
                    activity
                        .failed
                        .extend((report.outcome == Outcome::Failed).then(|| (name.clone(), run)));
                });
                self.daemon.wake_courier();
            }
        }
    }
}
