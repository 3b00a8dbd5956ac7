//! The entry points of a release. Start reading here.
//!
//! [`release`] serves a user's command, and [`release_if_due`] serves the daemon. Both acquire a
//! lease on the project, resume the runs that earlier commands have left open, and then hand a new
//! run to the [`Driver`]. The driver takes that run through [`planning`](crate::planning),
//! [`landing`](crate::landing), [`targets`](crate::targets) and [`channels`](crate::channels).
//!
//! [`options`] defines what a command can request, and [`acceptance`] interprets
//! `--accept-abi-break`. [`local`] has the runs that publish nothing.

pub mod acceptance;
pub mod local;
pub mod options;

use anyhow::Result;
use debwright_job::gates::Accept;
use debwright_model::config::Project;
use debwright_model::config::commit::Land;
use debwright_model::version::{Number, NumberRequest};
use debwright_model::{Kind, Outcome, ReleaseLine, Report, Run, Step, Trigger};
use jiff::Timestamp;

use crate::channels::recovery::{self, RecoveredBy};
use crate::driver::facts::RunMode;
use crate::driver::invocation::Invocation;
use crate::driver::record::RunRecord;
use crate::driver::{DriveResult, Driver};
use crate::history::prune;
use crate::journal::{Automation, Document, Journal, Request};
use crate::planning::plan::Plan;
use crate::planning::planner::{Planned, Planner, Purpose};
use crate::session::Session;
use crate::slots::{self, Lease, LeaseKind};
use options::Options;

/// Makes a release, or finishes an earlier release. The failure of a step is returned in the
/// report. An error means that no run could be started.
pub fn release(
    session: Session,
    project: &Project,
    options: Options,
    accept_abi_break: bool,
) -> Result<Report> {
    let accept = if accept_abi_break {
        acceptance::accepted_breaks(session, &project.name, Kind::Release, &project.channel)?
    } else {
        Accept::Nothing
    };
    let (lease, journal) = acquire_lease(session, project, options)?;
    recovery::resume_operations(session, &journal, &project.name, RecoveredBy::User, None)?;
    let command =
        ReleaseCommand { session, project, journal: &journal, options, accept, lease: &lease };
    match command.finish_earlier()? {
        // Finishing an ordinary release does not fulfil a request for a final one.
        Some(result) if options.number_request.is_final && is_ordinary_release(&result.report) => {
            command.start()
        }
        Some(result) if !result.needs_new_run => Ok(result.report),
        _ => command.start(),
    }
}

fn is_ordinary_release(report: &Report) -> bool {
    report.outcome == Outcome::Released && report.version.as_ref().and_then(Number::of).is_some()
}

/// Makes a release for the daemon if one is due, and returns the last run that was worked on.
///
/// The decision is made under the lease, so that it takes account of a rollback or a cancellation
/// that happened during the wait.
pub fn release_if_due(
    session: Session,
    line: &ReleaseLine,
    options: Options,
) -> Result<Option<Report>> {
    let name = &line.project;
    let recovered_by = RecoveredBy::Daemon(options.trigger);
    // A project that has left the config, or that only names packages from elsewhere, can still
    // have open channel operations.
    let project = session.config.line(line).ok();
    let is_eligible = |project: &&Project| {
        options.only_run.is_none() || project.check_releasable(options.number_request).is_ok()
    };
    let Some(project) = project.filter(is_eligible) else {
        let _lock = session.lock(name)?;
        let journal = Journal::open(&session.config.state)?;
        return recovery::resume_operations(session, &journal, name, recovered_by, None);
    };

    let (lease, journal) = acquire_lease(session, project, options)?;
    if let Some(scheduled_at) = options.scheduled_at {
        record_scheduled_run(&journal, line, scheduled_at)?;
    }
    let recovered = recovery::resume_operations(session, &journal, name, recovered_by, None)?;
    let is_paused = journal.line_paused(line)?.is_some();
    if is_paused {
        journal.drop_automatic_requests(line)?;
    }
    if !is_due(project, &journal, options)? {
        return Ok(recovered);
    }

    let command = ReleaseCommand {
        session,
        project,
        journal: &journal,
        options,
        accept: Accept::Nothing,
        lease: &lease,
    };
    match command.finish_earlier()? {
        Some(result) if !result.needs_new_run => Ok(Some(result.report)),
        // While the project is paused, a retry starts a new run only if a request is waiting.
        _ if is_paused
            && options.only_run.is_some()
            && journal.newest_unserved(line)?.is_none() =>
        {
            Ok(None)
        }
        _ => command.start().map(Some),
    }
}

/// Resumes a held run that another project's release has made ready. Never starts a new run.
pub fn resume(session: Session, project: &Project, trigger: Trigger) -> Result<()> {
    let options = Options::plain(trigger);
    let lease = slots::acquire_lease(session, &project.name, LeaseKind::Run)?;
    let journal = Journal::open(&session.config.state)?;
    let command = ReleaseCommand {
        session,
        project,
        journal: &journal,
        options,
        accept: Accept::Nothing,
        lease: &lease,
    };
    match journal.open_release(&project.line())? {
        Some(run) if run.is_held => command.drive(run).map(drop),
        _ => Ok(()),
    }
}

/// Records a scheduled run as a release request. The request and the schedule's progress are
/// written in one transaction, so that after a crash the run is either requested or caught up.
pub fn record_scheduled_run(
    journal: &Journal,
    line: &ReleaseLine,
    scheduled_at: Timestamp,
) -> Result<()> {
    journal.transaction(|| {
        journal.set_scheduled_until(&Automation::Releases(line.clone()), scheduled_at)?;
        journal
            .add_request(line, Request { trigger: Trigger::Schedule, force: false }, None)
            .map(drop)
    })
}

fn is_due(project: &Project, journal: &Journal, options: Options) -> Result<bool> {
    let paused = options.trigger.is_automatic() && journal.line_paused(&project.line())?.is_some();
    let open = journal.open_release(&project.line())?.and_then(|run| run.id);
    let is_requested =
        !options.only_if_requested || journal.newest_unserved(&project.line())?.is_some();
    Ok(!paused && is_requested && options.only_run.is_none_or(|run| open == Some(run)))
}

/// Acquires the project's lease. A command that is going to build gets its build slot before its
/// run begins. Other commands do not wait for builds.
fn acquire_lease(
    session: Session,
    project: &Project,
    options: Options,
) -> Result<(Lease, Journal)> {
    project.check_releasable(options.number_request)?;
    let lease = slots::acquire_lease(session, &project.name, LeaseKind::Run)?;
    let journal = Journal::open(&session.config.state)?;
    if !project.builds_here()
        || lease.try_take_spare_slot(session)?
        || !would_build(session, project, &journal, options)?
    {
        return Ok((lease, journal));
    }

    // Nothing is held during the wait for a build slot.
    drop(journal);
    drop(lease);
    let lease = slots::acquire_lease(session, &project.name, LeaseKind::Build)?;
    Ok((lease, Journal::open(&session.config.state)?))
}

/// Predicts whether the command is going to need a build slot.
fn would_build(
    session: Session,
    project: &Project,
    journal: &Journal,
    options: Options,
) -> Result<bool> {
    if !is_due(project, journal, options)? {
        return Ok(false);
    }
    let open = journal.open_release(&project.line())?.and_then(|run| run.id);
    let reached = match open {
        Some(run) => journal.reached(run)?,
        None => None,
    };
    // The run will probably wait for its review. Otherwise it gets a slot just before it builds.
    if project.land() == Land::Review && reached < Some(Step::Review) {
        return Ok(false);
    }
    if open.is_some() {
        return Ok(reached < Some(Step::Verify));
    }
    // A plan that fails here fails again in the run, which records and announces the failure.
    let planned = Planner::new(session, project, Purpose::Release, options).plan(journal, None);
    Ok(matches!(planned, Ok(Planned::Release { .. })))
}

/// Returns the line's open release. Failing that, returns a release that has ended with its
/// packages verified, and perhaps published, but without its remaining steps.
pub fn unfinished(journal: &Journal, line: &ReleaseLine) -> Result<Option<Run>> {
    if let Some(open) = journal.open_release(line)? {
        return Ok(Some(open));
    }
    let last = journal.last_unreleased(line)?.filter(|run| run.outcome() != Outcome::Withdrawn);
    let Some(id) = last.as_ref().and_then(|run| run.id) else { return Ok(None) };
    let has_plan = journal.document::<Plan>(id, Document::Plan)?.is_some();
    let is_verified = journal.reached(id)? >= Some(Step::Verify);
    Ok(if has_plan && is_verified { last } else { None })
}

/// A release command that holds its project's lease.
struct ReleaseCommand<'a> {
    session: Session<'a>,
    project: &'a Project,
    journal: &'a Journal,
    options: Options,
    accept: Accept,
    lease: &'a Lease,
}

impl ReleaseCommand<'_> {
    /// Resumes the project's unfinished release, if there is one.
    fn finish_earlier(&self) -> Result<Option<DriveResult>> {
        let resume_unfinished = || {
            unfinished(self.journal, &self.project.line())?.map(|run| self.drive(run)).transpose()
        };
        match resume_unfinished()? {
            // Resuming again abandons the outdated run. A new run can then build the newer
            // sources, which may contain the fix.
            Some(result) if result.is_outdated => resume_unfinished(),
            other => Ok(other),
        }
    }

    fn start(&self) -> Result<Report> {
        Ok(self.drive(Run::new_release(self.project))?.report)
    }

    fn drive(&self, run: Run) -> Result<DriveResult> {
        self.session.stop.check()?;
        let record = RunRecord::new(self.session, self.journal, run)?;
        let invocation = Invocation {
            accept: self.accept.clone(),
            ..Invocation::new(RunMode::Release, self.options)
        };
        let result = Driver::new(record, invocation, Some(self.lease))?.drive()?;
        if result.report.outcome == Outcome::Waiting {
            if self.options.number_request != NumberRequest::default() && !result.has_attempted {
                self.session.warn(
                    "--build, --bump and --final do not apply to a waiting run; cancel that run, \
                     or repeat the command once it has ended",
                );
            }
        } else if !result.needs_new_run {
            prune::old_runs(self.session, self.journal, &self.project.name);
        }
        Ok(result)
    }
}
