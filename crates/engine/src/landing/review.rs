//! The review step, and the state of a review.
//!
//! The state is read from git alone. A review has landed once the version file on the branch
//! contains the planned number, even if the commit was squashed or rebased.

use anyhow::{Result, bail, ensure};
use debwright_base::error::{Diagnostic, ErrorExt, describe};
use debwright_base::{clock, fault};
use debwright_git::Oid;
use debwright_model::config::Project;
use debwright_model::{Review, ReviewState};
use jiff::Timestamp;

use super::bump_commit;
use super::proposal::{self, Proposal};
use crate::driver::facts::ReviewStatus;
use crate::driver::record::RunRecord;
use crate::planning::changes::Changes;
use crate::planning::numbering::counters_at;
use crate::planning::plan::{Plan, author};
use crate::planning::planner::{Planned, Planner, Purpose};
use crate::planning::remotes::{Remotes, Tips};
use crate::release::options::Options;

/// Returns the time at which the review exceeds `commit.review_timeout`.
pub fn deadline(project: &Project, review: &Review) -> Timestamp {
    review.since.checked_add(project.commit.review_timeout().0).unwrap_or(Timestamp::MAX)
}

/// Returns a warning about a review that may still be open although its run has ended.
pub(crate) fn leftover_warning(review: &Review) -> Option<String> {
    let advice = "close it if you have not done so, because its number will never be released";
    match review.state {
        ReviewState::Open => {
            Some(format!("the review {review} is left open on the server; {advice}"))
        }
        ReviewState::Opening | ReviewState::Failed => {
            Some(format!("the review {review} may be left open on the server; {advice}"))
        }
        ReviewState::Landed => None,
    }
}

/// Fetches the remotes, and returns the state of the run's review.
pub fn status(record: &RunRecord) -> Result<ReviewStatus> {
    let project = record.project()?;
    let plan = record.plan()?;
    Remotes::with(record.session, project, |remotes| {
        let mirror = &remotes.header().remote.mirror;
        let tips = remotes.fetch()?;
        let parent = plan.parent.parse()?;
        if !mirror.has(parent) {
            return Ok(ReviewStatus::Orphaned);
        }
        if let Some(landed) = landed_commits(project, plan, remotes, tips)? {
            let changes = Changes { config: record.session.config, project, remotes, tips };
            return Ok(ReviewStatus::Landed {
                is_outdated: changes.since(Some(landed.source), Some(landed.header))?,
            });
        }
        if !mirror.reaches(tips.header, parent)? {
            return Ok(ReviewStatus::Orphaned);
        }
        let header = project.version_table()?;
        if counters_at(mirror, tips.header, header) != counters_at(mirror, parent, header) {
            return Ok(ReviewStatus::Superseded);
        }
        Ok(match &record.run.review {
            Some(review) if clock::now() >= deadline(project, review) => {
                ReviewStatus::Overdue(format!(
                    "the review {review} has not landed within {} (commit.review_timeout)",
                    String::from(project.commit.review_timeout())
                ))
            }
            _ => ReviewStatus::Open,
        })
    })
}

/// Returns the commits to release, if the review has landed.
fn landed_commits(
    project: &Project,
    plan: &Plan,
    remotes: &Remotes,
    tips: Tips,
) -> Result<Option<Tips>> {
    let mirror = &remotes.header().remote.mirror;
    let header = project.version_table()?;
    let mut later = mirror.first_parents(plan.parent.parse()?, tips.header)?.into_iter();
    let found =
        later.find(|commit| counters_at(mirror, *commit, header) == Some(plan.number.counters()));
    let source = |commit| if remotes.version_upstream.is_some() { tips.source } else { commit };
    Ok(found.map(|commit| Tips { source: source(commit), header: commit }))
}

/// A review that has been merged, and the new plan for its merged commit.
pub struct LandedReview {
    pub planned: Planned,
    /// Whether the merged commit includes all changes on the branch.
    pub is_current: bool,
}

/// Opens the review unless it is already open. Returns the new plan if the review has landed.
pub fn advance(record: &mut RunRecord, options: Options) -> Result<Option<LandedReview>> {
    let session = record.session;
    let project = record.project()?;
    let plan = record.plan()?.clone();
    Remotes::with(session, project, |remotes| {
        let mut tips = remotes.fetch()?;
        let is_open =
            record.run.review.as_ref().is_some_and(|review| review.state == ReviewState::Open);
        if !is_open && landed_commits(project, &plan, remotes, tips)?.is_none() {
            open_review(record, remotes, &plan, tips.header)?;
            // `review_command` may have merged the review.
            tips = remotes.fetch()?;
        }

        let Some(landed) = landed_commits(project, &plan, remotes, tips)? else { return Ok(None) };
        update_review(record, |review| review.state = ReviewState::Landed)?;
        let changes = Changes { config: session.config, project, remotes, tips };
        let is_current = !changes.since(Some(landed.source), Some(landed.header))?;
        let mut planner = Planner::new(session, project, Purpose::Release, options);
        let planned = planner.plan_landed(&Changes { tips: landed, ..changes }, &plan)?;
        Ok(Some(LandedReview { planned, is_current }))
    })
}

fn open_review(record: &mut RunRecord, remotes: &Remotes, plan: &Plan, tip: Oid) -> Result<()> {
    let session = record.session;
    let project = record.project()?;
    let remote = &remotes.header().remote;
    ensure!(
        remote.mirror.reaches(tip, plan.parent.parse()?)?,
        Diagnostic::permanent(format!(
            "{} no longer contains the planned commit {:.10}, so no review is opened",
            plan.branch, plan.parent
        ))
        .hint("release again to start from the current tip of the branch")
    );

    let earlier = record.run.review.clone();
    // The earlier commit is reused, because a signature can differ each time, and a second commit
    // would open a second review.
    let commit = match earlier.as_ref().map(|review| review.commit.parse()).transpose()? {
        Some(commit) if remote.ensure_commit(commit, Some(&plan.branch))? => commit,
        _ => {
            let author = author(session, project, plan.time)?;
            bump_commit::for_review(&remote.mirror, project, plan, &author)?
        }
    };
    record.run.review = Some(Review {
        state: ReviewState::Opening,
        reference: proposal::reference(project, plan)?,
        commit: commit.to_string(),
        url: earlier.as_ref().and_then(|review| review.url.clone()),
        since: earlier.as_ref().map_or_else(clock::now, |review| review.since),
    });
    record.save()?;

    let proposal = Proposal { project, plan, commit };
    let pushed = proposal.push(remote, tip, earlier.as_ref().map(|review| review.state))?;
    fault::point("review-pushed");
    update_review(record, |review| {
        review.reference = pushed.reference;
        review.url = pushed.url.or(review.url.take());
    })?;

    let Some(script) = &project.commit.review_command else {
        if let Some(output) = pushed.not_opened {
            update_review(record, |review| review.state = ReviewState::Failed)?;
            bail!(
                Diagnostic::new(format!(
                    "{remote} accepted the push, but opened no merge request:{output}"
                ))
                .hint("make sure that commit.review_options contains \"merge_request.create\"")
                .hint("fix any problem that the server reports, and release again")
            );
        }
        return update_review(record, |review| review.state = ReviewState::Open);
    };
    let result = proposal.run_command(session, script, &mut |line| drop(record.log.line(line)));
    fault::point("review-commanded");
    // A server refuses a second review of the same branch, so a repeated command fails.
    let may_have_run = pushed.was_already_pushed
        && earlier.is_some_and(|review| review.state == ReviewState::Opening);
    let url = match result {
        Ok(url) => url,
        Err(error) if !error.is_command_failure() => return Err(error),
        Err(error) if may_have_run => {
            record.warn(format!(
                "{}, perhaps because an interrupted attempt had already opened the review; check \
                 that the review exists",
                describe(&error)
            ));
            None
        }
        Err(error) => {
            update_review(record, |review| review.state = ReviewState::Failed)?;
            return Err(error);
        }
    };
    update_review(record, |review| {
        review.state = ReviewState::Open;
        review.url = url.or(review.url.take());
    })
}

/// Changes the run's review, and saves the run.
fn update_review(record: &mut RunRecord, change: impl FnOnce(&mut Review)) -> Result<()> {
    if let Some(review) = &mut record.run.review {
        change(review);
    }
    record.save()
}
