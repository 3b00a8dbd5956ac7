//! Withdrawing a release from a channel, which also pauses the project's automatic releases.

use anyhow::{Context, Result, bail};

use super::guard::{Change, Guard};
use super::moves::{self, Move, is_same};
use super::naming::{pick_project, pick_version};
use super::rolled_back::RolledBack;
use super::session::Session;
use super::together;
use crate::apt::{Listing, Repositories};
use crate::journal::Journal;
use crate::model::{Channel, Kind, Needed, Outcome, ProjectName, Run, TargetRun};
use crate::verify::Accept;
use crate::version::DebVersion;

pub fn rollback(
    session: Session,
    project: Option<&str>,
    wanted: Option<&str>,
    channel: Option<&Channel>,
    with_dependants: bool,
) -> Result<RolledBack> {
    let repository = Repositories::new(session.config);
    let project = pick_project(session.config, &repository, project)?;
    let own = session.config.projects.get(&project).map(|project| &project.channel);
    let channel =
        channel.or(own).cloned().unwrap_or_else(|| session.repository_settings().default_channel());
    let journal = Journal::open(&session.config.state)?;

    // The subject is fixed before any wait, in which a repair may be released.
    let listing = repository.listing(&channel)?;
    let last = journal.newest(&project, Kind::Rollback, &channel)?;
    let version = subject_of_rollback(&repository, &listing, &project, wanted, last.as_ref())?.with_context(|| match wanted {
        Some(wanted) => format!("the channel {channel} does not offer {project} {wanted}; `debwright repo list` shows what it offers"),
        None => format!("the channel {channel} offers no release of {project}, so there is none to withdraw"),
    })?;
    let subject = Needed { project: project.clone(), version };
    let run = withdrawal(&listing, &subject, &channel);

    let above = session.config.stack.above(&project).filter(|_| with_dependants);
    let projects = Vec::from_iter(above.chain([&project]));
    let _locks = moves::lock_all(session, projects.iter().copied())?;
    moves::settle_others(session, &journal, projects.into_iter(), std::slice::from_ref(&run))?;
    let guard = Guard::take(session, [&project].into_iter())?;
    let listing = repository.listing(&channel)?;
    let last = journal.newest(&project, Kind::Rollback, &channel)?;
    let is_made = |last: &Run| {
        last.unanswered && last.outcome() == Outcome::RolledBack && is_same(last, &run)
    };
    let mut reports = match last.filter(is_made) {
        Some(last) => {
            session.note(format!(
                "run {} has already made this rollback; to withdraw another release, call it again",
                last.id.unwrap_or_default()
            ));
            vec![journal.report(last)?]
        }
        None => {
            let run = Run { unanswered: true, ..run };
            let (runs, warnings) =
                with_what_breaks(session, &guard, &listing, run, with_dependants)?;
            moves::carry_out(session, &journal, as_moves(&listing, runs), warnings)?
        }
    };
    let runs = if with_dependants { reports.clone() } else { Vec::new() };
    let report = reports.pop().context("the rollback has no run")?;
    if let Some(id) = report.run.filter(|_| report.error.is_none()) {
        journal.save(&mut Run { unanswered: false, ..journal.load(id)? })?;
    }
    Ok(RolledBack { runs, ..RolledBack::new(session, &journal, listing, report, &reports)? })
}

fn withdrawal(listing: &Listing, subject: &Needed, channel: &Channel) -> Run {
    let mut run = Run::new(&subject.project, Kind::Rollback, channel);
    let offer = listing.offers.iter().find(|offer| offer.id() == *subject);
    run.targets = offer.map(|it| TargetRun::holding(&it.release.packages)).unwrap_or_default();
    run.subject.version = Some(subject.version.clone());
    run
}

/// The withdrawals of the dependants' releases that would break, and then the run itself. Fails if
/// there are any, unless they are wanted. Also returns warnings.
fn with_what_breaks(
    session: Session,
    guard: &Guard,
    listing: &Listing,
    run: Run,
    is_wanted: bool,
) -> Result<(Vec<Run>, Vec<String>)> {
    let (project, channel) = (run.project.clone(), run.channel.clone());
    let version = run.subject.version.as_ref().map(ToString::to_string).unwrap_or_default();
    let command =
        |version| format!("debwright rollback {version} --project {project} --channel {channel}");
    let mut runs = vec![run];
    // The release before one that has to go may break as well.
    loop {
        let removed = Vec::from_iter(runs.iter().filter_map(together::offer));
        let change = Change { channel: &channel, added: &[], removed: &removed };
        let found = guard.examine(session, &change, &mut |_| {})?;
        let own = found.breaks.iter().find(|it| it.release.project == project);
        let cure = match own {
            _ if found.breaks.is_empty() => return Ok((runs, found.warnings)),
            Some(it) => {
                format!("Withdraw that one first: `{}`.", command(it.release.version.to_string()))
            }
            None if !is_wanted => {
                format!("`{} --with-dependants` withdraws those too.", command(version.clone()))
            }
            None => {
                for broken in found.breaks {
                    let more = withdrawal(listing, &broken.release, &channel);
                    if !runs.iter().any(|run| is_same(run, &more)) {
                        runs.insert(0, more);
                    }
                }
                continue;
            }
        };
        bail!("nothing is withdrawn, since the stack would break:\n{}\n{cure}", found.words());
    }
}

fn as_moves(listing: &Listing, runs: Vec<Run>) -> Vec<Move> {
    let leaving = Vec::from_iter(runs.iter().filter_map(together::offer).map(|it| it.id()));
    let as_move = |(mut run, subject): (Run, &Needed)| {
        let mut own = listing.offers.iter().filter(|offer| offer.project == run.project);
        let is_due = own.clone().any(|offer| offer.id() == *subject)
            || !listing.has_withdrawn(&subject.project, &subject.version);
        let remaining = own.rfind(|offer| !leaving.contains(&offer.id()));
        run.subject.previous_version = remaining.map(|offer| offer.release.version.clone());
        Move { run, is_due, accept: Accept::Nothing }
    };
    runs.into_iter().zip(&leaving).map(as_move).collect()
}

/// Without a version it is the channel's newest release. But whoever repeats a rollback whose
/// result they never saw means that one, as long as the channel has not moved on.
fn subject_of_rollback(
    repositories: &Repositories,
    listing: &Listing,
    project: &ProjectName,
    wanted: Option<&str>,
    last: Option<&Run>,
) -> Result<Option<DebVersion>> {
    if let Some(wanted) = wanted {
        let offered = listing.releases(project).map(|release| &release.version);
        return pick_version(repositories, wanted, offered.chain(listing.withdrawn(project)));
    }
    let newest = listing.current(project).map(|release| release.version.clone());
    let repeated = last
        .filter(|run| (run.is_open() || run.unanswered) && run.subject.previous_version == newest);
    Ok(repeated.map_or(newest, |run| run.subject.version.clone()))
}
