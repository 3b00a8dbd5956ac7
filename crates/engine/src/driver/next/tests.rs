//! Table-driven tests of the action that follows from each set of facts.

use Step::{Build, Bump, Package, Plan, Publish, Sync, Tag, Verify, Withdraw};

use super::*;
use crate::driver::facts::RemoteFacts;

/// Returns the steps of a run in which every step succeeds, and how the run ends.
fn run_to_end(mut facts: Facts) -> (Vec<Step>, End) {
    let mut steps = Vec::new();
    loop {
        match next(&facts) {
            Action::Probe(Probe::Channel) => facts.channel = Some(PublicationStatus::Absent),
            Action::Probe(other) => panic!("a new run probes the {other:?}"),
            Action::Perform(step) => {
                facts.reached = Some(step);
                steps.push(step);
            }
            Action::End(end) => return (steps, end),
        }
    }
}

#[test]
fn each_task_performs_its_steps_in_order() {
    for (mode, needs_sync, steps, outcome) in [
        (
            RunMode::Release,
            false,
            &[Plan, Bump, Build, Package, Verify, Publish, Tag][..],
            Outcome::Released,
        ),
        (
            RunMode::Release,
            true,
            &[Plan, Bump, Build, Package, Verify, Publish, Sync, Tag],
            Outcome::Released,
        ),
        (RunMode::Promotion, true, &[Verify, Publish, Sync], Outcome::Promoted),
        (RunMode::Rollback, true, &[Withdraw, Sync], Outcome::RolledBack),
        (RunMode::Rollback, false, &[Withdraw], Outcome::RolledBack),
        (RunMode::DryRun, true, &[Plan], Outcome::Planned),
        (RunMode::Build, true, &[Plan, Build, Package, Verify], Outcome::Built),
        (RunMode::Reproduction, true, &[Build, Package], Outcome::Built),
        (RunMode::NoOp, true, &[], Outcome::Unchanged),
    ] {
        assert_eq!(
            run_to_end(Facts { needs_sync, ..Facts::new(mode) }),
            (steps.to_vec(), End::Done(outcome))
        );
    }
}

#[test]
fn a_release_ends_early_when_nothing_has_changed_or_the_channel_refuses_its_packages() {
    let release = |reached| Facts { reached: Some(reached), ..Facts::new(RunMode::Release) };
    let unchanged = Facts { unchanged: true, ..release(Plan) };
    assert_eq!(next(&unchanged), Action::End(End::Done(Outcome::Unchanged)));
    let refused =
        Facts { channel: Some(PublicationStatus::Refused("no".into())), ..release(Package) };
    assert_eq!(next(&refused), Action::End(End::Failed(Publish, "no".into())));
}

/// Returns the facts of a release that has completed the step `reached`. `conditions` lists what
/// else has happened, separated by spaces.
fn release_after(reached: Step, conditions: &str) -> Facts {
    let mut earlier = EarlierAttempt::default();
    let mut remote = RemoteFacts {
        has_bump: reached >= Bump,
        tag: TagState::Missing,
        sources: SourceState::Same,
    };
    let mut channel =
        if reached >= Publish { PublicationStatus::Published } else { PublicationStatus::Absent };
    let mut packages_fit = true;
    for condition in conditions.split_whitespace() {
        match condition {
            "failed" => earlier.end = AttemptEnd::Failed,
            "ended" => earlier.end = AttemptEnd::RunEnded,
            "third-crash" => earlier.crashes = 3,
            "cancelled" => earlier.cancelled = true,
            "epoch" => earlier.changed_key = Some("package.epoch"),
            "--build" => earlier.requests_other_number = true,
            "--accept" => earlier.accepts_break = true,
            "push-landed" => remote.has_bump = true,
            "other-repository" => {
                remote.has_bump = false;
                remote.sources = SourceState::Unrelated;
            }
            "other-source" => remote.sources = SourceState::Unrelated,
            "commit" => remote.sources = SourceState::New,
            "tagged" => remote.tag = TagState::OnBumpCommit,
            "tag-taken" => remote.tag = TagState::OnOtherCommit,

            "published" => channel = PublicationStatus::Published,
            "absent" => channel = PublicationStatus::Absent,
            "withdrawn" => channel = PublicationStatus::Withdrawn,
            "refused" => channel = PublicationStatus::Refused("no".into()),
            "unfit" => packages_fit = false,
            other => panic!("{other}"),
        }
    }
    Facts {
        planned: true,
        reached: Some(reached),
        needs_sync: true,
        earlier: Some(earlier),
        channel: Some(channel),
        remote: Some(remote),
        packages_fit: Some(packages_fit),
        ..Facts::new(RunMode::Release)
    }
}

#[test]
fn an_unfinished_release_is_resumed_or_abandoned() {
    use AbandonReason::{AlreadyTagged, CommitsGone, Config, NewSources, OtherNumber, Refused};
    use Action::Perform;
    for (reached, conditions, action) in [
        (Plan, "", Perform(Plan)),
        (Plan, "failed commit epoch withdrawn", Perform(Plan)),
        (Plan, "push-landed commit", Perform(Bump)),
        (Plan, "push-landed failed commit", abandon(NewSources)),
        (Bump, "", Perform(Build)),
        (Bump, "commit --build", Perform(Build)),
        (Bump, "failed", Perform(Build)),
        (Bump, "failed commit", abandon(NewSources)),
        (Bump, "failed --build", abandon(OtherNumber)),
        (Bump, "epoch", abandon(Config("package.epoch"))),
        (Bump, "failed epoch commit", abandon(Config("package.epoch"))),
        (Bump, "other-repository", abandon(CommitsGone)),
        (Bump, "other-source", abandon(CommitsGone)),
        (Bump, "tagged", abandon(AlreadyTagged)),
        (Bump, "refused", abandon(Refused("no".into()))),
        (Bump, "withdrawn", Action::End(End::Withdrawn)),
        (Bump, "cancelled third-crash", Action::End(End::Cancelled)),
        (Build, "", Perform(Build)),
        (Package, "", Perform(Verify)),
        (Package, "unfit", Perform(Build)),
        (Package, "failed", Perform(Build)),
        (Package, "failed --accept", Perform(Verify)),
        (Package, "failed --accept unfit", Perform(Build)),
        (Package, "failed --accept commit", abandon(NewSources)),
        (Verify, "failed commit epoch --build third-crash", Perform(Publish)),
        (Verify, "published", Perform(Publish)),
        (Verify, "tagged", abandon(AlreadyTagged)),
        (Verify, "tag-taken", abandon(AlreadyTagged)),
        (Verify, "other-repository", abandon(CommitsGone)),
        (Verify, "refused", abandon(Refused("no".into()))),
        (Publish, "failed", Perform(Sync)),
        (Publish, "absent", Perform(Publish)),
        (Sync, "failed commit ", Perform(Tag)),
        (Sync, "tagged", Perform(Tag)),
        (Sync, "failed withdrawn", Action::End(End::Withdrawn)),
        (Sync, "other-repository", abandon(CommitsGone)),
        (Sync, "tag-taken", abandon(AlreadyTagged)),
        (Publish, "ended", Perform(Sync)),
        (Sync, "ended", Perform(Tag)),
        (Sync, "ended tag-taken", Action::End(End::AlreadyEnded)),
        (Sync, "ended other-repository", Action::End(End::AlreadyEnded)),
        (Sync, "ended withdrawn", Action::End(End::AlreadyEnded)),
        (Verify, "ended", Action::End(End::AlreadyEnded)),
    ] {
        assert_eq!(
            next(&release_after(reached, conditions)),
            action,
            "after {reached}: {conditions}"
        );
    }
    assert!(matches!(
        next(&release_after(Bump, "third-crash")),
        Action::End(End::Failed(Build, _))
    ));
}

#[test]
fn a_release_probes_the_remote_and_the_channel_before_it_resumes() {
    for reached in [Bump, Build, Package, Verify, Publish, Sync] {
        let unprobed = Facts { remote: None, ..release_after(reached, "") };
        assert_eq!(next(&unprobed), Action::Probe(Probe::Remote));
        let unprobed = Facts { channel: None, ..release_after(reached, "") };
        assert_eq!(next(&unprobed), Action::Probe(Probe::Channel));
    }
}

#[test]
fn an_unfinished_promotion_or_rollback_is_resumed_or_abandoned() {
    for (mode, repeated, channel, action) in [
        (RunMode::Promotion, true, None, Action::Probe(Probe::Channel)),
        (RunMode::Promotion, true, Some(PublicationStatus::Absent), Action::Perform(Verify)),
        (
            RunMode::Promotion,
            false,
            Some(PublicationStatus::Absent),
            abandon(AbandonReason::NotRepeated),
        ),
        (RunMode::Promotion, false, Some(PublicationStatus::Published), Action::Perform(Publish)),
        (
            RunMode::Promotion,
            false,
            Some(PublicationStatus::Withdrawn),
            Action::End(End::Withdrawn),
        ),
        (RunMode::Rollback, false, None, Action::Perform(Withdraw)),
    ] {
        let earlier = Some(EarlierAttempt { repeated, ..EarlierAttempt::default() });
        assert_eq!(next(&Facts { earlier, channel, ..Facts::new(mode) }), action);
    }
}

#[test]
fn a_failure_decides_the_outcome_and_whether_the_run_stays_open() {
    use Outcome::{Cancelled, Failed, Interrupted};
    use Stopped::{Cancel, Interrupt, Shutdown};
    for (mode, planned, step, cause, expected) in [
        (RunMode::Release, false, Plan, Cause::Error, (Failed, false)),
        (RunMode::Release, true, Build, Cause::Error, (Failed, true)),
        (RunMode::Release, true, Publish, Cause::Permanent, (Failed, false)),
        (RunMode::Release, false, Plan, Cause::Stopped(Shutdown), (Interrupted, true)),
        (RunMode::Release, false, Plan, Cause::Stopped(Interrupt), (Cancelled, false)),
        (RunMode::Release, true, Build, Cause::Stopped(Interrupt), (Cancelled, true)),
        (RunMode::Release, true, Build, Cause::Stopped(Cancel), (Cancelled, false)),
        (RunMode::Promotion, false, Verify, Cause::Error, (Failed, false)),
        (RunMode::Promotion, false, Sync, Cause::Error, (Failed, true)),
        (RunMode::Rollback, false, Withdraw, Cause::Error, (Failed, true)),
        (RunMode::Build, true, Build, Cause::Error, (Failed, false)),
        (RunMode::Build, true, Build, Cause::Stopped(Shutdown), (Cancelled, false)),
    ] {
        let facts = Facts { planned, ..Facts::new(mode) };
        assert_eq!(outcome_after(cause, step, &facts), expected, "{mode:?} in {step}: {cause:?}");
    }
}
