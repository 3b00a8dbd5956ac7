//! Tables of facts and what follows from them.

use Step::{Build, Bump, Package, Plan, Publish, Sync, Tag, Verify, Withdraw};

use super::*;
use crate::driver::state::RemoteFacts;

/// The steps of a run in which each succeeds, and its end.
fn walk(mut facts: Facts) -> (Vec<Step>, End) {
    let mut steps = Vec::new();
    loop {
        match next(&facts) {
            Action::Look(Question::Channel) => facts.channel = Some(PublicationStatus::Absent),
            Action::Look(other) => panic!("a new run asks about the {other:?}"),
            Action::Take(step) => {
                facts.reached = Some(step);
                steps.push(step);
            }
            Action::End(end) => return (steps, end),
        }
    }
}

#[test]
fn each_task_takes_its_steps_in_order() {
    for (task, syncs, steps, outcome) in [
        (
            Task::Release,
            false,
            &[Plan, Bump, Build, Package, Verify, Publish, Tag][..],
            Outcome::Released,
        ),
        (
            Task::Release,
            true,
            &[Plan, Bump, Build, Package, Verify, Publish, Sync, Tag],
            Outcome::Released,
        ),
        (Task::Promotion, true, &[Verify, Publish, Sync], Outcome::Promoted),
        (Task::Rollback, true, &[Withdraw, Sync], Outcome::RolledBack),
        (Task::Rollback, false, &[Withdraw], Outcome::RolledBack),
        (Task::DryRun, true, &[Plan], Outcome::Planned),
        (Task::Build, true, &[Plan, Build, Package, Verify], Outcome::Built),
        (Task::Reproduction, true, &[Build, Package], Outcome::Built),
        (Task::Nothing, true, &[], Outcome::Unchanged),
    ] {
        assert_eq!(walk(Facts { syncs, ..Facts::new(task) }), (steps.to_vec(), End::Done(outcome)));
    }
}

#[test]
fn a_release_ends_early_when_nothing_has_changed_or_the_channel_refuses_its_packages() {
    let release = |reached| Facts { reached: Some(reached), ..Facts::new(Task::Release) };
    let quiet = Facts { unchanged: true, ..release(Plan) };
    assert_eq!(next(&quiet), Action::End(End::Done(Outcome::Unchanged)));
    let refused =
        Facts { channel: Some(PublicationStatus::Refused("no".into())), ..release(Package) };
    assert_eq!(next(&refused), Action::End(End::Failed(Publish, "no".into())));
}

/// A release that got this far, in a world where nothing else has happened, but for `twists`.
fn left_after(reached: Step, twists: &str) -> Facts {
    let mut earlier = Earlier::default();
    let mut remote =
        RemoteFacts { has_bump: reached >= Bump, tag: Tagged::No, sources: Sources::Same };
    let mut channel =
        if reached >= Publish { PublicationStatus::Published } else { PublicationStatus::Absent };
    let mut packages_fit = true;
    for twist in twists.split_whitespace() {
        match twist {
            "failed" => earlier.left = Left::SetBack,
            "ended" => earlier.left = Left::Ended,
            "third-crash" => earlier.crashes = 3,
            "cancelled" => earlier.cancelled = true,
            "epoch" => earlier.changed_key = Some("package.epoch"),
            "--build" => earlier.asks_other_number = true,
            "--accept" => earlier.accepts_break = true,
            "push-landed" => remote.has_bump = true,
            "other-repository" => (remote.has_bump, remote.sources) = (false, Sources::Unrelated),
            "other-source" => remote.sources = Sources::Unrelated,
            "commit" => remote.sources = Sources::New,
            "tagged" => remote.tag = Tagged::Ours,
            "tag-taken" => remote.tag = Tagged::Taken,

            "offered" => channel = PublicationStatus::Published,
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
        syncs: true,
        earlier: Some(earlier),
        channel: Some(channel),
        remote: Some(remote),
        packages_fit: Some(packages_fit),
        ..Facts::new(Task::Release)
    }
}

#[test]
fn what_becomes_of_an_unfinished_release() {
    use Action::Take;
    use Reason::{AlreadyTagged, CommitsGone, Config, NewSources, OtherNumber, Refused};
    for (reached, twists, action) in [
        (Plan, "", Take(Plan)),
        (Plan, "failed commit epoch withdrawn", Take(Plan)),
        (Plan, "push-landed commit", Take(Bump)),
        (Plan, "push-landed failed commit", give_up(NewSources)),
        (Bump, "", Take(Build)),
        (Bump, "commit --build", Take(Build)),
        (Bump, "failed", Take(Build)),
        (Bump, "failed commit", give_up(NewSources)),
        (Bump, "failed --build", give_up(OtherNumber)),
        (Bump, "epoch", give_up(Config("package.epoch"))),
        (Bump, "failed epoch commit", give_up(Config("package.epoch"))),
        (Bump, "other-repository", give_up(CommitsGone)),
        (Bump, "other-source", give_up(CommitsGone)),
        (Bump, "tagged", give_up(AlreadyTagged)),
        (Bump, "refused", give_up(Refused("no".into()))),
        (Bump, "withdrawn", Action::End(End::Withdrawn)),
        (Bump, "cancelled third-crash", Action::End(End::Cancelled)),
        (Build, "", Take(Build)),
        (Package, "", Take(Verify)),
        (Package, "unfit", Take(Build)),
        (Package, "failed", Take(Build)),
        (Package, "failed --accept", Take(Verify)),
        (Package, "failed --accept unfit", Take(Build)),
        (Package, "failed --accept commit", give_up(NewSources)),
        (Verify, "failed commit epoch --build third-crash", Take(Publish)),
        (Verify, "offered", Take(Publish)),
        (Verify, "tagged", give_up(AlreadyTagged)),
        (Verify, "tag-taken", give_up(AlreadyTagged)),
        (Verify, "other-repository", give_up(CommitsGone)),
        (Verify, "refused", give_up(Refused("no".into()))),
        (Publish, "failed", Take(Sync)),
        (Publish, "absent", Take(Publish)),
        (Sync, "failed commit ", Take(Tag)),
        (Sync, "tagged", Take(Tag)),
        (Sync, "failed withdrawn", Action::End(End::Withdrawn)),
        (Sync, "other-repository", give_up(CommitsGone)),
        (Sync, "tag-taken", give_up(AlreadyTagged)),
        (Publish, "ended", Take(Sync)),
        (Sync, "ended", Take(Tag)),
        (Sync, "ended tag-taken", Action::End(End::AsItWas)),
        (Sync, "ended other-repository", Action::End(End::AsItWas)),
        (Sync, "ended withdrawn", Action::End(End::AsItWas)),
        (Verify, "ended", Action::End(End::AsItWas)),
    ] {
        assert_eq!(next(&left_after(reached, twists)), action, "after {reached}: {twists}");
    }
    assert!(matches!(next(&left_after(Bump, "third-crash")), Action::End(End::Failed(Build, _))));
}

#[test]
fn no_release_goes_on_before_it_has_looked_at_the_remote_and_the_channel() {
    for reached in [Bump, Build, Package, Verify, Publish, Sync] {
        let blind = Facts { remote: None, ..left_after(reached, "") };
        assert_eq!(next(&blind), Action::Look(Question::Remote));
        let blind = Facts { channel: None, ..left_after(reached, "") };
        assert_eq!(next(&blind), Action::Look(Question::Channel));
    }
}

#[test]
fn what_becomes_of_an_unfinished_promotion_or_rollback() {
    for (task, repeated, channel, action) in [
        (Task::Promotion, true, None, Action::Look(Question::Channel)),
        (Task::Promotion, true, Some(PublicationStatus::Absent), Action::Take(Verify)),
        (Task::Promotion, false, Some(PublicationStatus::Absent), give_up(Reason::NotRepeated)),
        (Task::Promotion, false, Some(PublicationStatus::Published), Action::Take(Publish)),
        (Task::Promotion, false, Some(PublicationStatus::Withdrawn), Action::End(End::Withdrawn)),
        (Task::Rollback, false, None, Action::Take(Withdraw)),
    ] {
        let earlier = Some(Earlier { repeated, ..Earlier::default() });
        assert_eq!(next(&Facts { earlier, channel, ..Facts::new(task) }), action);
    }
}

#[test]
fn what_a_failure_leaves_of_a_run() {
    use Outcome::{Cancelled, Failed, Interrupted};
    use Stopped::{Cancel, Interrupt, Shutdown};
    for (task, planned, step, cause, left) in [
        (Task::Release, false, Plan, Cause::Error, (Failed, false)),
        (Task::Release, true, Build, Cause::Error, (Failed, true)),
        (Task::Release, true, Publish, Cause::Final, (Failed, false)),
        (Task::Release, false, Plan, Cause::Stopped(Shutdown), (Interrupted, true)),
        (Task::Release, false, Plan, Cause::Stopped(Interrupt), (Cancelled, false)),
        (Task::Release, true, Build, Cause::Stopped(Interrupt), (Cancelled, true)),
        (Task::Release, true, Build, Cause::Stopped(Cancel), (Cancelled, false)),
        (Task::Promotion, false, Verify, Cause::Error, (Failed, false)),
        (Task::Promotion, false, Sync, Cause::Error, (Failed, true)),
        (Task::Rollback, false, Withdraw, Cause::Error, (Failed, true)),
        (Task::Build, true, Build, Cause::Error, (Failed, false)),
        (Task::Build, true, Build, Cause::Stopped(Shutdown), (Cancelled, false)),
    ] {
        let facts = Facts { planned, ..Facts::new(task) };
        assert_eq!(after(cause, step, &facts), left, "{task:?} in {step}: {cause:?}");
    }
}
