//! Finding out the facts: from the journal, the config, the remote and the channel.

use anyhow::{Context, Result};
use debwright_base::error::ErrorExt;
use debwright_base::stop::Stopped;
use debwright_job::gates::Accept;
use debwright_model::config::commit::Land;
use debwright_model::config::{Config, Project};
use debwright_model::version::{Base, NumberRequest};
use debwright_model::{Outcome, Step};
use debwright_repository::PublicationStatus;

use super::invocation::Invocation;
use super::next::Question;
use super::record::RunRecord;
use super::state::{Earlier, Facts, Left, RemoteFacts, Sources, Tagged, Task};
use crate::channels::publication::current_status;
use crate::landing::{push, review};
use crate::planning::changes::Changes;
use crate::planning::plan::Plan;
use crate::planning::remotes::{Remotes, Upstream};
use crate::planning::retry;
use crate::planning::tags::Made;
use crate::stacks::groups;

/// What the journal and the config tell.
pub fn first_facts(record: &RunRecord, invocation: &Invocation) -> Result<Facts> {
    let RunRecord { journal, run, plan, .. } = record;
    let Invocation { task, options, .. } = *invocation;
    let mut facts = Facts { planned: plan.is_some(), ..Facts::new(task) };
    let Some(id) = run.id else { return Ok(facts) };
    facts.reached = journal.reached(id)?;
    facts.reviews = record.goes_through_review();
    let is_in_review = facts.following_step() == Some(Step::Review);
    facts.syncs = record.session.repository_settings().syncs();
    facts.earlier = Some(Earlier {
        left: match (run.is_open(), run.last_step_failed) {
            (false, _) => Left::Ended,
            _ if run.outcome() == Outcome::Waiting => Left::Waiting,
            (true, true) => Left::SetBack,
            (true, false) => Left::Died,
        },
        crashes: journal.count_crashes(id)?,
        cancelled: journal.cancel_requested(id)?,
        changed_key: plan
            .as_ref()
            .zip(record.project().ok())
            .and_then(|(plan, project)| changed_key(plan, project, is_in_review)),
        asks_other_number: plan
            .as_ref()
            .is_some_and(|plan| ![NumberRequest::default(), plan.ask].contains(&options.ask)),
        accepts_break: !matches!(invocation.accept, Accept::Nothing),
        has_landed: run.review.as_ref().is_some_and(|review| !review.is_pending()),
        repeated: invocation.is_repeat,
        is_held: run.is_held,
    });
    Ok(facts)
}

/// What the bump commit has fixed, so that another value takes another number.
fn changed_key(plan: &Plan, project: &Project, is_in_review: bool) -> Option<&'static str> {
    let (source, header) = (project.source.as_ref()?, project.version.as_ref()?);
    let epoch = project.package.as_ref()?.epoch.filter(|epoch| *epoch > 0);
    let branch = header.apart_from(source).map_or(source.branch.as_ref(), |(_, branch)| branch);
    let changes = [
        ("commit.land", is_in_review && project.land() != Land::Review),
        ("branch", is_in_review && branch.is_some_and(|branch| *branch != plan.branch)),
        ("channel", project.channel != plan.channel),
        ("package.epoch", epoch != plan.version.epoch()),
        ("version.base", matches!(&header.base, Base::Fixed(base) if *base != plan.number.base)),
        (
            "version.url or version.branch",
            header.apart_from(source).is_some() != plan.source.is_some(),
        ),
    ];
    changes.into_iter().find(|(_, changed)| *changed).map(|(key, _)| key)
}

pub fn look(question: Question, record: &RunRecord, facts: &mut Facts) -> Result<()> {
    let session = record.session;
    match question {
        Question::Channel => facts.channel = Some(current_status(record.session, &record.run)?),
        Question::Remote => {
            let (project, plan) = (record.project()?, record.plan()?);
            let ask = |remotes: &Remotes| remote_facts(session.config, project, plan, remotes);
            facts.remote = Some(Remotes::with(session, project, ask)?);
        }
        Question::Review => facts.review = Some(review::look(record)?),
        Question::Dependants => facts.dependants = Some(groups::readiness(session, &record.run)?),
        Question::Packages => {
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
    let (tips, bump) = (remotes.fetch()?, plan.bump.id()?);
    let mirror = &remotes.header().remote.mirror;
    let tag = match Made::tagged(mirror, &project.name, &plan.number)? {
        Some(made) if made.commit == Some(bump) => Tagged::Ours,
        Some(_) => Tagged::Taken,
        None => Tagged::No,
    };
    let source = plan.source_commit.parse().context("the plan is damaged")?;
    let needed = if plan.land == Land::Push { bump } else { plan.parent.parse()? };
    let on_branch = mirror.reaches(tips.header, needed)?;
    let changes = Changes { config, project, remotes, tips };
    let sources = if !on_branch || !remotes.source.remote.mirror.reaches(tips.source, source)? {
        Sources::Unrelated
    } else if changes.since(Some(source), Some(bump))? {
        Sources::New
    } else {
        Sources::Same
    };
    let mut has_bump = tag == Tagged::Ours;
    for tip in [tips.header].into_iter().chain(mirror.aside_tips(&project.name)) {
        has_bump = has_bump || mirror.reaches(tip, bump)?;
    }
    let has_bump = has_bump || is_on_planned_branch(remotes.header(), project, plan)?;
    Ok(RemoteFacts { has_bump, tag, sources })
}

/// The config may name another branch by now, or a repository without the planned one.
fn is_on_planned_branch(upstream: &Upstream, project: &Project, plan: &Plan) -> Result<bool> {
    if upstream.branch == Some(&plan.branch) {
        return Ok(false);
    }
    match push::landed(upstream, project, plan) {
        Ok((landed, _)) => Ok(landed),
        Err(error) if error.is_transient() || error.is::<Stopped>() => Err(error),
        Err(_) => Ok(false),
    }
}

/// Where the release stands, if a run that ends early has published or withdrawn it. A kill may have
/// come between the change and its record, so the channel is asked where it can be read.
pub fn effect(record: &RunRecord, facts: &Facts) -> Option<PublicationStatus> {
    let wanted = match facts.task {
        Task::Rollback => PublicationStatus::Withdrawn,
        Task::Release | Task::Promotion if facts.reached >= Some(Step::Verify) => {
            PublicationStatus::Published
        }
        _ => return None,
    };
    match current_status(record.session, &record.run) {
        Ok(found) => [wanted, PublicationStatus::Partly, PublicationStatus::Withdrawn]
            .contains(&found)
            .then_some(found),
        Err(_) => (facts.reached >= Some(Step::Publish)).then_some(wanted),
    }
}
