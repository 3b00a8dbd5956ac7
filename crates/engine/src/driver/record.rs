//! A run together with everything that is stored about it: its plan, notes and log.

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

/// The data that the steps of a run read and update.
pub struct RunRecord<'a> {
    pub session: Session<'a>,
    pub journal: &'a Journal,
    pub run: Run,
    /// The plan is `None` until the plan step is done. Promotions and rollbacks have no plan.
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

    /// Returns the settings of the run's project, as they apply to its branch.
    pub fn project(&self) -> Result<&'a Project> {
        self.session.config.line(&self.run.line())
    }

    pub fn plan(&self) -> Result<&Plan> {
        self.plan.as_ref().context("the run has no plan")
    }

    pub(crate) fn goes_through_review(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.land == Land::Review)
    }

    pub fn version(&self) -> Result<&Version> {
        self.run.subject.version.as_ref().context("the run has no version")
    }

    /// Shows a warning, and keeps it in the log and the run.
    pub fn warn(&mut self, warning: String) {
        self.log.warn(&mut self.run, warning);
    }

    /// Stores the run with its plan and notes, if the run is recorded. They are written in one
    /// transaction, so that packages are never stored with a plan that did not produce them.
    pub(crate) fn save(&mut self) -> Result<()> {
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

    /// Warns that a run has changed its channel although it has ended early.
    pub(crate) fn warn_about_changed_channel(&mut self, status: &PublicationStatus) {
        let Run { channel, kind, subject, .. } = &self.run;
        let version = subject.version.as_ref().map(ToString::to_string).unwrap_or_default();
        let warning = match kind {
            Kind::Release | Kind::Promote if *status == PublicationStatus::Withdrawn => {
                format!("{version} was published in {channel}, and has been withdrawn")
            }
            Kind::Release if self.project().is_err() => {
                format!("{version} is published in {channel}, but the run has not finished")
            }
            Kind::Release => format!(
                "{version} is published in {channel}, but the run has not finished; `{}` \
                 retries the remaining steps, unless a higher number has been used by then",
                self.run.line().release_command()
            ),
            _ => format!(
                "the channel {channel} has been changed, but the run has not finished; if \
                 [apt.s3] or after_publish is configured, run `debwright repo sync` to copy the \
                 repository"
            ),
        };
        self.warn(warning);
    }
}
