//! What work tells its caller while it runs, and what it knows of that caller.

use serde::{Deserialize, Serialize};

use crate::base::fs::Lock;
use crate::base::stop::Stop;
use crate::config::Config;
use crate::model::{ProjectName, Report, RunId, Step, StepStatus};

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
    Note(String),
    Warning(String),
    Finished(Box<Report>),
}

/// One call's surroundings.
#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub config: &'a Config,
    pub stop: &'a Stop,
    /// Who asked: a user's name, or the daemon.
    pub caller: &'a str,
    pub progress: &'a (dyn Fn(Progress) + Sync),
}

impl Session<'_> {
    pub fn note(&self, text: impl Into<String>) {
        (self.progress)(Progress::Note(text.into()));
    }

    pub fn warn(&self, text: impl Into<String>) {
        (self.progress)(Progress::Warning(text.into()));
    }

    /// Takes the project's lock, and says so if that means waiting.
    pub fn lock(&self, project: &ProjectName) -> anyhow::Result<Lock> {
        Lock::acquire(&self.config.state.project_lock(project), self.stop, || {
            self.note(format!("waiting for another run of {project} to end"));
        })
    }
}
