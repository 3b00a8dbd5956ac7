//! A run together with its plan, notes and log: all that is stored about it.

use anyhow::{Context, Result};
use debwright_model::config::Project;
use debwright_model::config::commit::Land;
use debwright_model::notes::Notes;
use debwright_model::version::Version;
use debwright_model::{Kind, Run};
use debwright_repository::PublicationStatus;

use crate::journal::{Document, Journal};
use crate::log::Log;
use crate::planning::plan::Plan;
use crate::session::Session;

pub struct RunRecord<'a> {
    pub session: Session<'a>,
    pub journal: &'a Journal,
    pub run: Run,
    /// `None` until the plan step is done. Promotions and rollbacks have none.
    pub plan: Option<Plan>,
    pub notes: Notes,
    pub log: Log<'a>,
}

impl<'a> RunRecord<'a> {
    /// Loads the run's plan and notes, if the journal has them.
    pub fn new(session: Session<'a>, journal: &'a Journal, run: Run) -> Result<Self> {
        let (plan, notes) = match run.id {
            Some(id) => {
                (journal.document(id, Document::Plan)?, journal.document(id, Document::Notes)?)
            }
            None => (None, None),
        };
        Ok(Self {
            session,
            journal,
            run,
            plan,
            notes: notes.unwrap_or_default(),
            log: Log::unsaved(session),
        })
    }

    pub fn project(&self) -> Result<&'a Project> {
        self.session.config.project(Some(self.run.project.as_str()))
    }

    pub fn plan(&self) -> Result<&Plan> {
        self.plan.as_ref().context("the run has no plan")
    }

    pub fn goes_through_review(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.land == Land::Review)
    }

    pub fn version(&self) -> Result<&Version> {
        self.run.subject.version.as_ref().context("the run has no version")
    }

    pub fn warn(&mut self, warning: String) {
        self.log.warn(&mut self.run, warning);
    }

    /// Stores the run with its plan and notes, if it is recorded at all. No packages may stand
    /// beside a plan that they were not made by.
    pub fn save(&mut self) -> Result<()> {
        let Self { journal, run, plan, notes, .. } = self;
        let Some(id) = run.id else { return Ok(()) };
        journal.transaction(|| {
            if let Some(plan) = plan {
                journal.put_document(id, Document::Plan, plan)?;
                journal.put_document(id, Document::Notes, notes)?;
            }
            journal.save(run).map(drop)
        })
    }

    /// For a run that ends early although it has changed its channel.
    pub fn warn_of_what_is_left(&mut self, standing: &PublicationStatus) {
        let Run { project, channel, kind, subject, .. } = &self.run;
        let version = subject.version.as_ref().map(ToString::to_string).unwrap_or_default();
        self.warn(match kind {
            Kind::Release | Kind::Promote if *standing == PublicationStatus::Withdrawn => {
                format!("{version} was published in {channel}, and has been withdrawn")
            }
            Kind::Release if self.project().is_err() => format!("{version} is published in {channel}, but the run has not finished"),
            Kind::Release => format!(
                "{version} is published in {channel}, but the run has not finished; `debwright release {project}` tries the rest again, until a higher number is taken"
            ),
            _ => format!("{channel} is changed, but the run has not finished; `debwright repo sync` copies it, if there is a bucket or an after_publish"),
        });
    }
}
