//! What a run does next, and what a failure leaves of it: pure functions of facts.

#[cfg(test)]
mod tests;

use debwright_base::stop::Stopped;
use debwright_model::config::notify::EventType;
use debwright_model::{Outcome, Step};
use debwright_repository::PublicationStatus;

use super::state::{Earlier, Facts, Left, Readiness, Reviewed, Sources, Tagged, Task};

/// A run whose process dies this often may be what kills it.
const MAX_CRASHES: u32 = 3;

#[derive(Debug, PartialEq)]
pub enum Action {
    /// Find this out, and ask again.
    Look(Question),
    Take(Step),
    End(End),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Question {
    Channel,
    Remote,
    Review,
    Dependants,
    Packages,
}

#[derive(Debug, PartialEq)]
pub enum End {
    Done(Outcome),
    /// It fails for good, and the call with it.
    Failed(Step, String),
    /// It goes on waiting, and the call can do no more.
    StillWaiting,
    // After each of the rest, the call goes on to its own work.
    Cancelled,
    Withdrawn,
    GivenUp(Reason),
    /// It had ended, and nothing more can be done for it.
    AsItWas,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Reason {
    #[error("there are new sources")]
    NewSources,
    #[error("another number was asked for")]
    OtherNumber,
    #[error("the config's {0} has changed")]
    Config(&'static str),
    #[error("the configured repository does not hold its commits")]
    CommitsGone,
    #[error("the remote already has a tag for its number")]
    AlreadyTagged,
    #[error("the branch has got another number while the review was open")]
    Overtaken,
    #[error("{0}")]
    Refused(String),
    #[error("it had changed nothing, and another command has followed it")]
    NotRepeated,
}

pub fn next(facts: &Facts) -> Action {
    match (&facts.earlier, facts.task) {
        (None, _) => go_on(facts),
        (Some(earlier), _) if earlier.cancelled => Action::End(End::Cancelled),
        // Withdrawing twice does no harm, and its subject is fixed.
        (Some(_), Task::Rollback) => Action::Take(Step::Withdraw),
        (Some(earlier), Task::Promotion) => resume_promotion(facts, earlier),
        (Some(earlier), _) => resume_release(facts, earlier),
    }
}

fn go_on(facts: &Facts) -> Action {
    if facts.unchanged {
        return Action::End(End::Done(Outcome::Unchanged));
    }
    // Only now are the packages' names known. What can never be published is not worth verifying.
    if facts.task == Task::Release && facts.reached == Some(Step::Package) {
        match &facts.channel {
            None => return Action::Look(Question::Channel),
            Some(PublicationStatus::Refused(why)) => {
                return Action::End(End::Failed(Step::Publish, why.clone()));
            }
            Some(_) => {}
        }
    }
    facts.following_step().map_or(Action::End(End::Done(facts.task.route().1)), Action::Take)
}

fn give_up(reason: Reason) -> Action {
    Action::End(End::GivenUp(reason))
}

fn resume_promotion(facts: &Facts, earlier: &Earlier) -> Action {
    match &facts.channel {
        None => Action::Look(Question::Channel),
        Some(PublicationStatus::Published | PublicationStatus::Partly) => {
            Action::Take(Step::Publish)
        }
        Some(PublicationStatus::Withdrawn) => Action::End(End::Withdrawn),
        Some(PublicationStatus::Refused(why)) => give_up(Reason::Refused(why.clone())),
        Some(PublicationStatus::Absent) if earlier.repeated => Action::Take(Step::Verify),
        Some(PublicationStatus::Absent) => give_up(Reason::NotRepeated),
    }
}

/// The journal tells how far the run got, but it may be a restored one, and others have had their
/// turn since. So the remote and the channel decide.
fn resume_release(facts: &Facts, earlier: &Earlier) -> Action {
    let verified = facts.reached >= Some(Step::Verify);
    if earlier.crashes >= MAX_CRASHES && !verified {
        let why = "its process died three times, so it is given up; the next release starts afresh";
        return Action::End(End::Failed(
            facts.following_step().unwrap_or(Step::Plan),
            why.to_owned(),
        ));
    }
    if !facts.planned {
        return Action::Take(Step::Plan);
    }
    if facts.following_step() == Some(Step::Review) {
        return resume_review(facts, earlier);
    }
    let Some(remote) = facts.remote else { return Action::Look(Question::Remote) };
    if facts.reached < Some(Step::Bump) && !remote.has_bump {
        return Action::Take(Step::Plan);
    }
    let Some(channel) = &facts.channel else { return Action::Look(Question::Channel) };
    let can_be_tagged = remote.has_bump && remote.tag != Tagged::Taken;
    match channel {
        PublicationStatus::Published if verified && can_be_tagged => go_on(facts),
        _ if earlier.left == Left::Ended => Action::End(End::AsItWas),
        PublicationStatus::Withdrawn => Action::End(End::Withdrawn),
        // Whatever else has happened, no distribution is left behind.
        PublicationStatus::Partly if verified => Action::Take(Step::Publish),
        _ if !remote.has_bump => give_up(Reason::CommitsGone),
        _ if remote.tag != Tagged::No => give_up(Reason::AlreadyTagged),
        PublicationStatus::Refused(why) => give_up(Reason::Refused(why.clone())),
        PublicationStatus::Published | PublicationStatus::Partly => {
            give_up(Reason::Refused("its packages are already published".to_owned()))
        }
        PublicationStatus::Absent if verified && earlier.is_held => resume_held(facts, earlier),
        PublicationStatus::Absent if verified => Action::Take(Step::Publish),
        PublicationStatus::Absent => resume_build(facts, earlier, remote.sources),
    }
}

/// New sources do not end the wait: the dependants are being built against these very packages.
fn resume_held(facts: &Facts, earlier: &Earlier) -> Action {
    match &facts.dependants {
        None => Action::Look(Question::Dependants),
        Some(Readiness::Outdated(why)) => give_up(Reason::Refused(why.clone())),
        Some(Readiness::Waiting) if earlier.left == Left::Waiting => Action::End(End::StillWaiting),
        Some(Readiness::Waiting | Readiness::Ready) => Action::Take(Step::Publish),
    }
}

/// New sources end no review: people have been asked, and what they merge brings those along.
fn resume_review(facts: &Facts, earlier: &Earlier) -> Action {
    if let Some(key) = earlier.changed_key {
        return give_up(Reason::Config(key));
    }
    match &facts.review {
        None => Action::Look(Question::Review),
        Some(Reviewed::Overtaken) => give_up(Reason::Overtaken),
        Some(Reviewed::Orphaned) => give_up(Reason::CommitsGone),
        Some(Reviewed::Overdue(why)) => Action::End(End::Failed(Step::Review, why.clone())),
        Some(Reviewed::Open) if earlier.left == Left::Waiting => Action::End(End::StillWaiting),
        // What has landed could not be planned, and may have been mended since.
        Some(Reviewed::Landed { is_outdated: true })
            if earlier.has_landed && earlier.left == Left::SetBack =>
        {
            give_up(Reason::NewSources)
        }
        Some(Reviewed::Open | Reviewed::Landed { .. }) => Action::Take(Step::Review),
    }
}

/// For a run that has its number, and no verified packages.
fn resume_build(facts: &Facts, earlier: &Earlier, sources: Sources) -> Action {
    if let Some(key) = earlier.changed_key {
        return give_up(Reason::Config(key));
    }
    // What died was not at fault, so it is finished as planned, whatever has come since.
    let died = earlier.left == Left::Died;
    match sources {
        Sources::Unrelated => return give_up(Reason::CommitsGone),
        Sources::New if !died => return give_up(Reason::NewSources),
        _ if !died && earlier.asks_other_number => return give_up(Reason::OtherNumber),
        _ => {}
    }
    match facts.reached {
        None | Some(Step::Plan) => Action::Take(Step::Bump),
        Some(Step::Package) if died || earlier.accepts_break => match facts.packages_fit {
            None => Action::Look(Question::Packages),
            Some(true) => Action::Take(Step::Verify),
            Some(false) => Action::Take(Step::Build),
        },
        _ => Action::Take(Step::Build),
    }
}

/// Whether a failure now would be that of old sources, which the next look gives up.
pub fn is_outdated(facts: &Facts) -> bool {
    let is_building = (Some(Step::Bump)..Some(Step::Verify)).contains(&facts.reached);
    is_building && facts.remote.is_some_and(|remote| remote.sources == Sources::New)
}

/// Why an attempt has broken off.
#[derive(Debug, Clone, Copy)]
pub enum Cause {
    Stopped(Stopped),
    /// An error that no retry of this run can mend.
    Final,
    Error,
}

/// The outcome, and whether the run stays open.
pub fn after(cause: Cause, step: Step, facts: &Facts) -> (Outcome, bool) {
    let has_something_to_finish = match facts.task {
        Task::Release => facts.planned,
        Task::Promotion | Task::Rollback => step >= Step::Publish,
        _ => false,
    };
    match cause {
        Cause::Stopped(Stopped::Shutdown) if facts.task.is_recorded() => {
            (Outcome::Interrupted, true)
        }
        Cause::Stopped(Stopped::Cancel) => (Outcome::Cancelled, false),
        Cause::Stopped(_) => (Outcome::Cancelled, has_something_to_finish),
        Cause::Final => (Outcome::Failed, false),
        Cause::Error => (Outcome::Failed, has_something_to_finish),
    }
}

/// What a step that is done tells the endpoints.
pub fn step_event(step: Step, was_planned: bool) -> Option<EventType> {
    match step {
        Step::Plan if !was_planned => Some(EventType::Started),
        Step::Bump => Some(EventType::Bumped),
        Step::Package => Some(EventType::Packaged),
        _ => None,
    }
}

/// What an ending tells them. A run that is only put off says nothing, and the rollback speaks for
/// one that was withdrawn.
pub fn ending_event(outcome: Outcome, open: bool) -> Option<EventType> {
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
