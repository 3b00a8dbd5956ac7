//! What work tells its caller while it runs, and what it knows of that caller.

use std::sync::Arc;

use debwright_base::lock::Lock;
use debwright_base::stop::Stop;
use debwright_model::config::Config;
use debwright_model::{ProjectName, Report, RunId, Step, StepStatus, TargetName};
use debwright_repository::Writer;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Progress {
    /// What follows is about this run.
    Run {
        project: ProjectName,
        run: RunId,
    },
    Started(Step),
    /// A line of a command's output.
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
    /// A piece of a log that was asked for.
    Log {
        run: RunId,
        text: String,
    },
    Note(String),
    Warning(String),
    Finished(Box<Report>),
    /// In a call that works on several projects.
    Of(ProjectName, Box<Progress>),
}

impl Progress {
    pub fn of(self, project: &ProjectName) -> Self {
        match self {
            Self::Of(..) => self,
            other => Self::Of(project.clone(), Box::new(other)),
        }
    }
}

/// One call's surroundings.
#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub config: &'a Config,
    /// The config that is in force now, where that can be had. It may be newer than `config`.
    pub latest: &'a (dyn Fn() -> Option<Arc<Config>> + Sync),
    pub stop: &'a Stop,
    /// Who asked: a user's name, or the daemon.
    pub caller: &'a str,
    pub progress: &'a (dyn Fn(Progress) + Sync),
}

impl<'a> Session<'a> {
    /// Changes to the repository follow the newest config, so that no old key or setting returns.
    pub fn repository_settings(&self) -> debwright_repository::Settings {
        let latest = (self.latest)().filter(|latest| latest.state == self.config.state);
        latest.as_deref().unwrap_or(self.config).into()
    }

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

    /// Does one project's share of a command that works on several. Its progress names the project,
    /// and cancelling its run stops nothing else.
    pub fn for_project<T>(self, project: &ProjectName, work: impl FnOnce(Session) -> T) -> T {
        let progress = |progress: Progress| (self.progress)(progress.of(project));
        work(Session { progress: &progress, stop: &self.stop.child(), ..self })
    }

    /// Takes the project's lock, and says so if that means waiting.
    pub fn lock(&self, project: &ProjectName) -> anyhow::Result<Lock> {
        Lock::acquire(&self.config.state.project_lock(project), self.stop, || {
            self.note(format!("waiting for another run of {project} to end"));
        })
    }
}
