//! Collects the facts about a run from the journal, the config, the git remotes and the channel.

use anyhow::{Context, Result};
use debwright_base::error::ErrorExt;
use debwright_base::stop::Stopped;
use debwright_job::gates::Accept;
use debwright_model::config::commit::Land;
use debwright_model::config::{Config, Project};
use debwright_model::version::{Base, NumberRequest};
use debwright_model::{Outcome, Run, Step};
use debwright_repository::PublicationStatus;

use super::facts::{
    AttemptEnd, EarlierAttempt, Facts, RemoteFacts, RunMode, SourceState, TagState,
};
use super::invocation::Invocation;
use super::next::Probe;
use super::record::RunRecord;
use crate::channels::publication::current_status;
use crate::landing::{push, review};
use crate::planning::changes::Changes;
use crate::planning::plan::Plan;
use crate::planning::remotes::{Remotes, Upstream};
use crate::planning::retry;
use crate::planning::tags::RecordedRelease;
use crate::stacks::groups;

/// Returns the facts that the journal and the config provide.
pub(crate) fn initial_facts(record: &RunRecord, invocation: &Invocation) -> Result<Facts> {
    let RunRecord { journal, run, plan, .. } = record;
    let Invocation { mode, options, .. } = *invocation;
    let mut facts = Facts { planned: plan.is_some(), ..Facts::new(mode) };
    let Some(id) = run.id else { return Ok(facts) };
    facts.reached = journal.reached(id)?;
    facts.needs_review = record.goes_through_review();
    let is_in_review = facts.following_step() == Some(Step::Review);
    facts.needs_sync = record.session.repository_settings().syncs();

    facts.earlier = Some(EarlierAttempt {
        end: attempt_end(run),
        crashes: journal.record_crash_if_any(id)?,
        cancelled: journal.cancel_requested(id)?,
        changed_key: plan
            .as_ref()
            .zip(record.project().ok())
            .and_then(|(plan, project)| changed_key(plan, project, is_in_review)),
        requests_other_number: plan.as_ref().is_some_and(|plan| {
            ![NumberRequest::default(), plan.number_request].contains(&options.number_request)
        }),
        accepts_break: !matches!(invocation.accept, Accept::Nothing),
        has_landed: run.review.as_ref().is_some_and(|review| !review.is_pending()),
        repeated: invocation.is_repeat,
        is_held: run.is_held,
    });
    Ok(facts)
}

fn attempt_end(run: &Run) -> AttemptEnd {
    if !run.is_open() {
        AttemptEnd::RunEnded
    } else if run.outcome() == Outcome::Waiting {
        AttemptEnd::Waiting
    } else if run.last_step_failed {
        AttemptEnd::Failed
    } else {
        AttemptEnd::Died
    }
}

/// Returns a config key that has changed since the plan was made and that the bump commit depends
/// on. A different value for such a key requires a new number.
fn changed_key(plan: &Plan, project: &Project, is_in_review: bool) -> Option<&'static str> {
    let source = project.source.as_ref()?;
    let header = project.version.as_ref()?;
    let epoch = project.package.as_ref()?.epoch.filter(|epoch| *epoch > 0);
    let branch =
        header.separate_remote(source).map_or(source.branch.as_ref(), |(_, branch)| branch);
    let changes = [
        ("commit.land", is_in_review && project.land() != Land::Review),
        ("branch", is_in_review && branch.is_some_and(|branch| *branch != plan.branch)),
        ("channel", project.channel != plan.channel),
        ("package.epoch", epoch != plan.version.epoch()),
        ("version.base", matches!(&header.base, Base::Fixed(base) if *base != plan.number.base)),
        (
            "version.url or version.branch",
            header.separate_remote(source).is_some() != plan.source.is_some(),
        ),
    ];
    changes.into_iter().find(|(_, changed)| *changed).map(|(key, _)| key)
}

/// Makes one observation, and stores the result in `facts`.
pub fn observe(subject: Probe, record: &RunRecord, facts: &mut Facts) -> Result<()> {
    let session = record.session;
    match subject {
        Probe::Channel => facts.channel = Some(current_status(record.session, &record.run)?),
        Probe::Remote => {
            let project = record.project()?;
            let plan = record.plan()?;
            let read_facts =
                |remotes: &Remotes| remote_facts(session.config, project, plan, remotes);
            facts.remote = Some(Remotes::with(session, project, read_facts)?);
        }
        Probe::Review => facts.review = Some(review::status(record)?),
        Probe::Dependants => facts.dependants = Some(groups::readiness(session, &record.run)?),
        Probe::Packages => {
            facts.packages_fit = Some(retry::packages_fit(
                session.config,
                record.project()?,
                record.plan()?,
                &record.run.targets,
            )?);
        }
    }
    Ok(())
}

fn remote_facts(
    config: &Config,
    project: &Project,
    plan: &Plan,
    remotes: &Remotes,
) -> Result<RemoteFacts> {
    let tips = remotes.fetch()?;
    let bump = plan.bump.id()?;
    let mirror = &remotes.header().remote.mirror;
    let tag = match RecordedRelease::tagged(mirror, &project.name, &plan.number)? {
        Some(tagged) if tagged.commit == Some(bump) => TagState::OnBumpCommit,
        Some(_) => TagState::OnOtherCommit,
        None => TagState::Missing,
    };

    let source = plan.source_commit.parse().context("the plan is damaged")?;
    let required_commit = if plan.land == Land::Push { bump } else { plan.parent.parse()? };
    let on_branch = mirror.reaches(tips.header, required_commit)?;
    let changes = Changes { config, project, remotes, tips };
    let sources = if !on_branch || !remotes.source.remote.mirror.reaches(tips.source, source)? {
        SourceState::Unrelated
    } else if changes.since(Some(source), Some(bump))? {
        SourceState::New
    } else {
        SourceState::Same
    };

    let mut has_bump = tag == TagState::OnBumpCommit;
    for tip in [tips.header].into_iter().chain(mirror.aside_tips(&project.line())) {
        has_bump = has_bump || mirror.reaches(tip, bump)?;
    }
    let has_bump = has_bump || is_on_planned_branch(remotes.header(), project, plan)?;
    Ok(RemoteFacts { has_bump, tag, sources })
}

/// Whether the bump commit is on the planned branch. By now the config may name a different branch,
/// or a repository that lacks the planned branch.
fn is_on_planned_branch(upstream: &Upstream, project: &Project, plan: &Plan) -> Result<bool> {
    if upstream.branch == Some(&plan.branch) {
        return Ok(false);
    }
    match push::bump_state(upstream, project, plan) {
        Ok(state) => Ok(state.has_landed),
        Err(error) if error.is_transient() || error.is::<Stopped>() => Err(error),
        Err(_) => Ok(false),
    }
}

/// Returns the publication status if a run that ends early has published or withdrawn its release.
/// The process may have been killed between the change and its journal entry, so the channel
/// decides whenever it can be read.
pub(crate) fn effect_on_channel(record: &RunRecord, facts: &Facts) -> Option<PublicationStatus> {
    let expected = match facts.mode {
        RunMode::Rollback => PublicationStatus::Withdrawn,
        RunMode::Release | RunMode::Promotion if facts.has_completed(Step::Verify) => {
            PublicationStatus::Published
        }
        _ => return None,
    };
    match current_status(record.session, &record.run) {
        Ok(status) => [expected, PublicationStatus::PartlyPublished, PublicationStatus::Withdrawn]
            .contains(&status)
            .then_some(status),
        Err(_) => facts.has_completed(Step::Publish).then_some(expected),
    }
}
