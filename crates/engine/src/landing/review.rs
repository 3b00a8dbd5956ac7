//! The review step, and where a review stands. Git alone tells: it has landed once the branch's
//! version file holds the number, whatever became of the commit.

use anyhow::{Result, ensure};
use debwright_base::error::{Diagnostic, ErrorExt, describe};
use debwright_base::{clock, fault};
use debwright_git::Oid;
use debwright_model::config::Project;
use debwright_model::{Review, ReviewState};
use jiff::Timestamp;

use super::bump_commit;
use super::proposal::{self, Proposal};
use crate::driver::record::RunRecord;
use crate::driver::state::Reviewed;
use crate::planning::changes::Changes;
use crate::planning::numbering::counters_at;
use crate::planning::plan::{Plan, author};
use crate::planning::planner::{Planned, Planner, Purpose};
use crate::planning::remotes::{Remotes, Tips};
use crate::release::options::Options;

/// When the project's time limit ends this review.
pub fn deadline(project: &Project, review: &Review) -> Timestamp {
    review.since.checked_add(project.commit.review_timeout().0).unwrap_or(Timestamp::MAX)
}

/// What a run that ends has to say of its review.
pub fn left_behind(review: &Review) -> Option<String> {
    let cure = "close it if you have not, since its number is spent and will not be released";
    match review.state {
        ReviewState::Open => {
            Some(format!("the review {review} is left open on the server; {cure}"))
        }
        ReviewState::Opening | ReviewState::Failed => {
            Some(format!("the review {review} may be left open on the server; {cure}"))
        }
        ReviewState::Landed => None,
    }
}

pub fn look(record: &RunRecord) -> Result<Reviewed> {
    let (project, plan) = (record.project()?, record.plan()?);
    Remotes::with(record.session, project, |remotes| {
        let (mirror, tips) = (&remotes.header().remote.mirror, remotes.fetch()?);
        let parent = plan.parent.parse()?;
        if !mirror.has(parent) {
            return Ok(Reviewed::Orphaned);
        }
        if let Some(landed) = landed(project, plan, remotes, tips)? {
            let changes = Changes { config: record.session.config, project, remotes, tips };
            return Ok(Reviewed::Landed {
                is_outdated: changes.since(Some(landed.source), Some(landed.header))?,
            });
        }
        if !mirror.reaches(tips.header, parent)? {
            return Ok(Reviewed::Orphaned);
        }
        let header = project.header()?;
        if counters_at(mirror, tips.header, header) != counters_at(mirror, parent, header) {
            return Ok(Reviewed::Overtaken);
        }
        Ok(match &record.run.review {
            Some(review) if clock::now() >= deadline(project, review) => {
                Reviewed::Overdue(format!(
                    "the review {review} has not landed within {} (commit.review_timeout)",
                    String::from(project.commit.review_timeout())
                ))
            }
            _ => Reviewed::Open,
        })
    })
}

/// The commits to release, if the review has landed.
fn landed(project: &Project, plan: &Plan, remotes: &Remotes, tips: Tips) -> Result<Option<Tips>> {
    let (mirror, header) = (&remotes.header().remote.mirror, project.header()?);
    let mut later = mirror.first_parents(plan.parent.parse()?, tips.header)?.into_iter();
    let found = later.find(|it| counters_at(mirror, *it, header) == Some(plan.number.counters()));
    let source = |commit| if remotes.apart.is_some() { tips.source } else { commit };
    Ok(found.map(|commit| Tips { source: source(commit), header: commit }))
}

pub struct Landed {
    pub planned: Planned,
    /// Whether the commit that the review has landed as includes all changes on the branch.
    pub is_current: bool,
}

/// Opens the review if need be. Returns the new plan if it has landed.
pub fn advance(record: &mut RunRecord, options: Options) -> Result<Option<Landed>> {
    let (session, project, plan) = (record.session, record.project()?, record.plan()?.clone());
    Remotes::with(session, project, |remotes| {
        let mut tips = remotes.fetch()?;
        let is_open = record.run.review.as_ref().is_some_and(|it| it.state == ReviewState::Open);
        if !is_open && landed(project, &plan, remotes, tips)?.is_none() {
            open_review(record, remotes, &plan, tips.header)?;
            // The command may have merged it.
            tips = remotes.fetch()?;
        }
        let Some(landed) = landed(project, &plan, remotes, tips)? else { return Ok(None) };
        set_review(record, |review| review.state = ReviewState::Landed)?;
        let changes = Changes { config: session.config, project, remotes, tips };
        let is_current = !changes.since(Some(landed.source), Some(landed.header))?;
        let mut planner = Planner::new(session, project, Purpose::Release, options);
        let planned = planner.plan_landed(&Changes { tips: landed, ..changes }, &plan)?;
        Ok(Some(Landed { planned, is_current }))
    })
}

fn open_review(record: &mut RunRecord, remotes: &Remotes, plan: &Plan, tip: Oid) -> Result<()> {
    let (session, project, remote) = (record.session, record.project()?, &remotes.header().remote);
    ensure!(
        remote.mirror.reaches(tip, plan.parent.parse()?)?,
        Diagnostic::permanent(format!(
            "{} no longer contains the planned commit {:.10}, so no review is opened; the next release starts from the branch as it is now",
            plan.branch, plan.parent
        ))
    );
    let earlier = record.run.review.clone();
    // A signature may differ each time, and a second commit would be a second review.
    let commit = match earlier.as_ref().map(|it| it.commit.parse()).transpose()? {
        Some(commit) if remote.obtain(commit, Some(&plan.branch))? => commit,
        _ => {
            let author = author(session, project, plan.time)?;
            bump_commit::for_review(&remote.mirror, project, plan, &author)?
        }
    };
    record.run.review = Some(Review {
        state: ReviewState::Opening,
        reference: proposal::reference(project, plan)?,
        commit: commit.to_string(),
        url: earlier.as_ref().and_then(|it| it.url.clone()),
        since: earlier.as_ref().map_or_else(clock::now, |it| it.since),
    });
    record.save()?;

    let proposal = Proposal { project, plan, commit };
    let arrival = proposal.push(remote, tip, earlier.as_ref().map(|review| review.state))?;
    fault::point("review-pushed");
    set_review(record, |review| {
        review.reference = arrival.reference;
        review.url = arrival.url.or(review.url.take());
    })?;

    let Some(line) = &project.commit.review_command else {
        if let Some(said) = arrival.not_opened {
            set_review(record, |review| review.state = ReviewState::Failed)?;
            anyhow::bail!(
                "{remote} took the push, but opened no merge request:{said}\nHave \"merge_request.create\" in commit.review_options, fix what the server names, and release again"
            );
        }
        return set_review(record, |review| review.state = ReviewState::Open);
    };
    let ran = proposal.run_command(session, line, &mut |line| drop(record.log.line(line)));
    fault::point("review-commanded");
    // A server refuses a second review of one branch, so the command then fails.
    let may_have_run =
        arrival.was_there && earlier.is_some_and(|it| it.state == ReviewState::Opening);
    let url = match ran {
        Ok(url) => url,
        Err(error) if !error.is_command_failure() => return Err(error),
        Err(error) if may_have_run => {
            record.warn(format!(
                    "{}, perhaps because it had opened the review before it was cut short; make sure that there is one",
                    describe(&error)
                ));
            None
        }
        Err(error) => {
            set_review(record, |review| review.state = ReviewState::Failed)?;
            return Err(error);
        }
    };
    set_review(record, |review| {
        review.state = ReviewState::Open;
        review.url = url.or(review.url.take());
    })
}

fn set_review(record: &mut RunRecord, change: impl FnOnce(&mut Review)) -> Result<()> {
    if let Some(review) = &mut record.run.review {
        change(review);
    }
    record.save()
}
