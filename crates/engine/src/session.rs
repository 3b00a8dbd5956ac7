//! The context of a command, and the progress that the command reports to its caller.

use std::sync::Arc;

use anyhow::Result;
use debwright_base::lock::Lock;
use debwright_base::stop::Stop;
use debwright_model::config::Config;
use debwright_model::{ProjectName, Report, RunId, Step, StepStatus, TargetName};
use debwright_repository::{Settings, Writer};
use serde::{Deserialize, Serialize};

/// A message from a running command to its caller.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Progress {
    /// The following messages are about this run.
    Run {
        project: ProjectName,
        run: RunId,
    },
    Started(Step),
    /// A line of output from a child process.
    Output(String),
    Ended {
        step: Step,
        status: StepStatus,
        seconds: f64,
        summary: String,
    },
    /// A named target has begun or ended a step.
    Target {
        target: TargetName,
        step: Step,
        status: StepStatus,
        seconds: f64,
        summary: String,
    },
    /// A part of a log that the caller has requested.
    Log {
        run: RunId,
        text: String,
    },
    Note(String),
    Warning(String),
    Finished(Box<Report>),
    /// A message about one project, from a command that works on several projects.
    Of(ProjectName, Box<Progress>),
}

impl Progress {
    /// Attributes the message to a project, unless it already names one.
    pub fn of(self, project: &ProjectName) -> Self {
        match self {
            Self::Of(..) => self,
            other => Self::Of(project.clone(), Box::new(other)),
        }
    }
}

/// The context in which one command runs.
#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub config: &'a Config,
    /// Returns the config that is currently in force, if it is available. That config may be newer
    /// than `config`.
    pub latest: &'a (dyn Fn() -> Option<Arc<Config>> + Sync),
    pub stop: &'a Stop,
    /// The name of the user who gave the command, or of the daemon.
    pub caller: &'a str,
    pub progress: &'a (dyn Fn(Progress) + Sync),
}

impl<'a> Session<'a> {
    /// Returns the repository's settings from the newest config, so that a long run cannot bring
    /// back an old key or setting.
    pub(crate) fn repository_settings(&self) -> Settings {
        let latest = (self.latest)().filter(|latest| latest.state == self.config.state);
        latest.as_deref().unwrap_or(self.config).into()
    }

    /// Returns a writer for the APT repository.
    pub fn writer(self) -> Writer<'a> {
        let on_wait = move || self.note("waiting for another change to the repository to end");
        Writer::new(move || self.repository_settings(), on_wait, self.stop)
    }

    pub fn note(&self, text: impl Into<String>) {
        (self.progress)(Progress::Note(text.into()));
    }

    pub fn warn(&self, text: impl Into<String>) {
        (self.progress)(Progress::Warning(text.into()));
    }

    /// Runs one project's part of a command that works on several projects. The progress messages
    /// name the project, and cancelling its run does not stop the other projects.
    pub(crate) fn for_project<T>(
        self,
        project: &ProjectName,
        work: impl FnOnce(Session) -> T,
    ) -> T {
        let progress = |progress: Progress| (self.progress)(progress.of(project));
        work(Session { progress: &progress, stop: &self.stop.child(), ..self })
    }

    /// Takes the project's lock, and notifies the caller if that means waiting.
    pub fn lock(&self, project: &ProjectName) -> Result<Lock> {
        Lock::acquire(&self.config.state.project_lock(project), self.stop, || {
            self.note(format!("waiting for another run of {project} to end"));
        })
    }
}
