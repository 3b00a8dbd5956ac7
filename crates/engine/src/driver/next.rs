//! Pure functions that decide from the facts what a run does next, and how it ends after a failure.

#[cfg(test)]
mod tests;

use debwright_base::error::Diagnostic;
use debwright_base::stop::Stopped;
use debwright_model::config::notify::EventType;
use debwright_model::{Outcome, Step};
use debwright_repository::PublicationStatus;

use super::facts::{
    AttemptEnd, EarlierAttempt, Facts, Readiness, ReviewStatus, RunMode, SourceState, TagState,
};

/// A run whose process dies this often may itself be the cause, so it is abandoned.
const MAX_CRASHES: u32 = 3;

/// What the driver has to do next.
#[derive(Debug, PartialEq)]
pub enum Action {
    /// Make an observation, and then call [`next`] again.
    Probe(Probe),
    Perform(Step),
    End(End),
}

/// Something that the driver has to observe before an action can be chosen.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Probe {
    Channel,
    Remote,
    Review,
    Dependants,
    Packages,
}

/// How the driver's work on a run ends.
#[derive(Debug, PartialEq)]
pub enum End {
    Done(Outcome),
    /// The run fails permanently, and so does the command.
    Failed(Step, Diagnostic),
    /// The run keeps waiting, and the command has nothing more to do.
    StillWaiting,
    // After each of the remaining variants, the command goes on to start its own run.
    Cancelled,
    Withdrawn,
    Abandoned(AbandonReason),
    /// The run had already ended, and its remaining steps cannot be performed.
    AlreadyEnded,
}

/// Why an unfinished run is abandoned. Each text completes "run 7 is abandoned because".
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum AbandonReason {
    #[error("there are new commits")]
    NewSources,
    #[error("a different number was requested")]
    OtherNumber,
    #[error("the config's {0} has changed")]
    Config(&'static str),
    #[error("the configured repository does not contain its commits")]
    CommitsGone,
    #[error("the remote already has a tag for its number")]
    AlreadyTagged,
    #[error("the number on the branch changed while the review was open")]
    Superseded,
    #[error("{0}")]
    Refused(String),
    #[error("it had changed nothing, and another command has followed it")]
    NotRepeated,
}

/// Chooses the next action of a run.
pub fn next(facts: &Facts) -> Action {
    match (&facts.earlier, facts.mode) {
        (None, _) => next_step(facts),
        (Some(earlier), _) if earlier.cancelled => Action::End(End::Cancelled),
        // Withdrawing a release twice does no harm, and the run's release is fixed.
        (Some(_), RunMode::Rollback) => Action::Perform(Step::Withdraw),
        (Some(earlier), RunMode::Promotion) => resume_promotion(facts, earlier),
        (Some(earlier), _) => resume_release(facts, earlier),
    }
}

/// Chooses the action for a run that is new, or that this command has already resumed.
fn next_step(facts: &Facts) -> Action {
    if facts.unchanged {
        return Action::End(End::Done(Outcome::Unchanged));
    }
    // The package names are known only after packaging. Packages that can never be published are
    // not worth verifying.
    if facts.mode == RunMode::Release && facts.reached == Some(Step::Package) {
        match &facts.channel {
            None => return Action::Probe(Probe::Channel),
            Some(PublicationStatus::Refused(reason)) => {
                return Action::End(End::Failed(Step::Publish, Diagnostic::new(reason)));
            }
            Some(_) => {}
        }
    }
    let (_, outcome) = facts.mode.steps_and_outcome();
    match facts.following_step() {
        Some(step) => Action::Perform(step),
        None => Action::End(End::Done(outcome)),
    }
}

fn abandon(reason: AbandonReason) -> Action {
    Action::End(End::Abandoned(reason))
}

fn resume_promotion(facts: &Facts, earlier: &EarlierAttempt) -> Action {
    match &facts.channel {
        None => Action::Probe(Probe::Channel),
        Some(PublicationStatus::Published | PublicationStatus::PartlyPublished) => {
            Action::Perform(Step::Publish)
        }
        Some(PublicationStatus::Withdrawn) => Action::End(End::Withdrawn),
        Some(PublicationStatus::Refused(reason)) => abandon(AbandonReason::Refused(reason.clone())),
        Some(PublicationStatus::Absent) if earlier.repeated => Action::Perform(Step::Verify),
        Some(PublicationStatus::Absent) => abandon(AbandonReason::NotRepeated),
    }
}

/// Chooses the action for a release that an earlier command began.
///
/// The journal records how far the run got. But the journal may have been restored from a backup,
/// and other runs may have happened since, so the remote and the channel decide.
fn resume_release(facts: &Facts, earlier: &EarlierAttempt) -> Action {
    let verified = facts.has_completed(Step::Verify);
    if earlier.crashes >= MAX_CRASHES && !verified {
        let step = facts.following_step().unwrap_or(Step::Plan);
        let diagnostic =
            Diagnostic::new("the run is abandoned because its process died three times")
                .hint("release again to start a new run");
        return Action::End(End::Failed(step, diagnostic));
    }
    if !facts.planned {
        return Action::Perform(Step::Plan);
    }
    if facts.following_step() == Some(Step::Review) {
        return resume_review(facts, earlier);
    }

    let Some(remote) = facts.remote else { return Action::Probe(Probe::Remote) };
    if !facts.has_completed(Step::Bump) && !remote.has_bump {
        return Action::Perform(Step::Plan);
    }

    let Some(channel) = &facts.channel else { return Action::Probe(Probe::Channel) };
    let can_be_tagged = remote.has_bump && remote.tag != TagState::OnOtherCommit;
    match channel {
        PublicationStatus::Published if verified && can_be_tagged => next_step(facts),
        _ if earlier.end == AttemptEnd::RunEnded => Action::End(End::AlreadyEnded),
        PublicationStatus::Withdrawn => Action::End(End::Withdrawn),
        // A release that has reached some distributions always has to reach the others too.
        PublicationStatus::PartlyPublished if verified => Action::Perform(Step::Publish),
        _ if !remote.has_bump => abandon(AbandonReason::CommitsGone),
        _ if remote.tag != TagState::Missing => abandon(AbandonReason::AlreadyTagged),
        PublicationStatus::Refused(reason) => abandon(AbandonReason::Refused(reason.clone())),
        PublicationStatus::Published | PublicationStatus::PartlyPublished => {
            abandon(AbandonReason::Refused("its packages are already published".to_owned()))
        }
        PublicationStatus::Absent if verified && earlier.is_held => resume_held(facts, earlier),
        PublicationStatus::Absent if verified => Action::Perform(Step::Publish),
        PublicationStatus::Absent => resume_build(facts, earlier, remote.sources),
    }
}

/// Chooses the action for a held release. New sources do not end the wait, because the dependants
/// are being built against exactly these packages.
fn resume_held(facts: &Facts, earlier: &EarlierAttempt) -> Action {
    match &facts.dependants {
        None => Action::Probe(Probe::Dependants),
        Some(Readiness::Outdated(reason)) => abandon(AbandonReason::Refused(reason.clone())),
        Some(Readiness::Waiting) if earlier.end == AttemptEnd::Waiting => {
            Action::End(End::StillWaiting)
        }
        Some(Readiness::Waiting | Readiness::Ready) => Action::Perform(Step::Publish),
    }
}

/// Chooses the action for a run that is in review. New sources do not end the review, because
/// reviewers have already been asked, and the merge includes the new commits.
fn resume_review(facts: &Facts, earlier: &EarlierAttempt) -> Action {
    if let Some(key) = earlier.changed_key {
        return abandon(AbandonReason::Config(key));
    }
    match &facts.review {
        None => Action::Probe(Probe::Review),
        Some(ReviewStatus::Superseded) => abandon(AbandonReason::Superseded),
        Some(ReviewStatus::Orphaned) => abandon(AbandonReason::CommitsGone),
        Some(ReviewStatus::Overdue(reason)) => {
            Action::End(End::Failed(Step::Review, Diagnostic::new(reason)))
        }
        Some(ReviewStatus::Open) if earlier.end == AttemptEnd::Waiting => {
            Action::End(End::StillWaiting)
        }
        // Planning the merged commit has failed, and a later commit may have fixed the cause.
        Some(ReviewStatus::Landed { is_outdated: true })
            if earlier.has_landed && earlier.end == AttemptEnd::Failed =>
        {
            abandon(AbandonReason::NewSources)
        }
        Some(ReviewStatus::Open | ReviewStatus::Landed { .. }) => Action::Perform(Step::Review),
    }
}

/// Chooses the action for a run that has its number, but no verified packages.
fn resume_build(facts: &Facts, earlier: &EarlierAttempt, sources: SourceState) -> Action {
    if let Some(key) = earlier.changed_key {
        return abandon(AbandonReason::Config(key));
    }
    // A run whose process died is not at fault, so it keeps its plan despite later changes.
    let died = earlier.end == AttemptEnd::Died;
    match sources {
        SourceState::Unrelated => return abandon(AbandonReason::CommitsGone),
        SourceState::New if !died => return abandon(AbandonReason::NewSources),
        _ if !died && earlier.requests_other_number => return abandon(AbandonReason::OtherNumber),
        _ => {}
    }
    match facts.reached {
        None | Some(Step::Plan) => Action::Perform(Step::Bump),
        Some(Step::Package) if died || earlier.accepts_break => match facts.packages_fit {
            None => Action::Probe(Probe::Packages),
            Some(true) => Action::Perform(Step::Verify),
            Some(false) => Action::Perform(Step::Build),
        },
        _ => Action::Perform(Step::Build),
    }
}

/// Whether the run is building outdated sources. If such a run fails, the next attempt abandons it.
pub(crate) fn is_outdated(facts: &Facts) -> bool {
    let is_building = facts.has_completed(Step::Bump) && !facts.has_completed(Step::Verify);
    is_building && facts.remote.is_some_and(|remote| remote.sources == SourceState::New)
}

/// Why an attempt has ended early.
#[derive(Debug, Clone, Copy)]
pub enum Cause {
    Stopped(Stopped),
    /// An error that no retry of this run can fix.
    Permanent,
    Error,
}

/// Returns the outcome of an attempt that has ended early, and whether the run stays open.
pub(crate) fn outcome_after(cause: Cause, step: Step, facts: &Facts) -> (Outcome, bool) {
    let has_something_to_finish = match facts.mode {
        RunMode::Release => facts.planned,
        RunMode::Promotion | RunMode::Rollback => step >= Step::Publish,
        _ => false,
    };
    match cause {
        Cause::Stopped(Stopped::Shutdown) if facts.mode.is_recorded() => {
            (Outcome::Interrupted, true)
        }
        Cause::Stopped(Stopped::Cancel) => (Outcome::Cancelled, false),
        Cause::Stopped(_) => (Outcome::Cancelled, has_something_to_finish),
        Cause::Permanent => (Outcome::Failed, false),
        Cause::Error => (Outcome::Failed, has_something_to_finish),
    }
}

/// Returns the notification event for a completed step.
pub(crate) fn step_event(step: Step, was_planned: bool) -> Option<EventType> {
    match step {
        Step::Plan if !was_planned => Some(EventType::Started),
        Step::Bump => Some(EventType::Bumped),
        Step::Package => Some(EventType::Packaged),
        _ => None,
    }
}

/// Returns the notification event for the end of an attempt. A run that is only postponed has no
/// event. Neither has a withdrawn run, because the rollback sends its own.
pub(crate) fn ending_event(outcome: Outcome, open: bool) -> Option<EventType> {
    match outcome {
        Outcome::Released => Some(EventType::Succeeded),
        Outcome::Waiting => Some(EventType::Waiting),
        Outcome::Unchanged => Some(EventType::Skipped),
        Outcome::Promoted => Some(EventType::Promoted),
        Outcome::RolledBack => Some(EventType::RolledBack),
        Outcome::Failed => Some(EventType::Failed),
        Outcome::Cancelled if !open => Some(EventType::Failed),
        _ => None,
    }
}
