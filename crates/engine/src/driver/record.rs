//! What the steps of one run work on.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use debwright_git::Revision;
use debwright_job::gates::Accept;
use debwright_model::config::commit::Land;
use debwright_model::config::{Project, Target};
use debwright_model::notes::Notes;
use debwright_model::version::{Ask, Version};
use debwright_model::{Kind, Outcome, Run, Step, TargetName};
use debwright_repository::Standing;

use crate::journal::{Document, Journal};
use crate::log::Log;
use crate::planning::plan::Plan;
use crate::planning::planner::Planner;
use crate::release::options::Options;
use crate::session::Session;
use crate::stacks::lock::Guard;
use crate::targets::task::Lane;

pub struct Work<'a> {
    pub session: Session<'a>,
    pub journal: &'a Journal,
    pub run: Run,
    pub options: Options,
    pub accept: Accept,
    /// This call is the command that began the run, given again.
    pub repeated: bool,
    /// Where the packages go, for a run that the journal does not hold.
    pub out: Option<PathBuf>,
    pub log: Log<'a>,
    pub plan: Option<Plan>,
    pub notes: Notes,
    pub planner: Option<Planner<'a>>,
    /// How often the branch has moved before the push.
    pub races: u32,
    /// Whether the commit that the review has landed as holds all changes that there are.
    pub is_current: bool,
    /// For `build`: what to build, if not the branch.
    pub revision: Option<Revision>,
    /// For `build`: the targets to make, if not all.
    pub only: Option<Vec<&'a Target>>,
    /// Of the targets that have begun in this call, and take no step now.
    pub lanes: BTreeMap<TargetName, Lane<'a>>,
    /// Of the step that a target has ended last.
    pub summary: String,
    /// Whether a target has failed in a way that no retry of this run can mend.
    pub is_hopeless: bool,
    /// From when the change to the channel has been examined until it is made.
    pub guard: Option<Guard>,
}

impl<'a> Work<'a> {
    pub fn new(
        session: Session<'a>,
        journal: &'a Journal,
        run: Run,
        options: Options,
    ) -> Result<Self> {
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
            options,
            accept: Accept::Nothing,
            repeated: false,
            out: None,
            log: Log::unsaved(session),
            plan,
            notes: notes.unwrap_or_default(),
            planner: None,
            races: 0,
            is_current: false,
            revision: None,
            only: None,
            lanes: BTreeMap::new(),
            summary: String::new(),
            is_hopeless: false,
            guard: None,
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

    /// Tells the caller that an earlier run goes on, and adopts what that one was asked.
    pub fn take_up(&mut self, step: Step) {
        let Self { session, run, options, .. } = self;
        let (Some(id), Some(version)) = (run.id, &run.subject.version) else { return };
        let Some(plan) = &self.plan else {
            let what = run.kind.noun();
            return session.note(format!("finishing run {id}, the {what} of {version}"));
        };
        let later =
            if step == Step::Plan { "" } else { "; any later commits wait for the next release" };
        session.note(format!("finishing run {id} ({version}) from its {step} step{later}"));
        if step != Step::Plan && ![Ask::default(), plan.ask].contains(&options.ask) {
            session.warn(
                "--build and --bump do not apply to an earlier run; call again once it has ended",
            );
        }
        // What was asked for still holds, unless it may be why planning failed.
        let unplannable = run.outcome() == Outcome::Failed
            && run.error().is_some_and(|error| error.step == Step::Plan && !error.transient);
        if !unplannable && options.ask == Ask::default() {
            options.ask = plan.ask;
        }
        options.force |= plan.forced;
    }

    /// For a run that ends early although it has changed its channel.
    pub fn warn_of_what_is_left(&mut self, standing: &Standing) {
        let Run { project, channel, kind, subject, .. } = &self.run;
        let version = subject.version.as_ref().map(ToString::to_string).unwrap_or_default();
        self.warn(match kind {
            Kind::Release | Kind::Promote if *standing == Standing::Withdrawn => {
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
