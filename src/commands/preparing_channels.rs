//! Plans a promotion or a rollback for an operator, and describes the plan in sentences.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_engine::channels::plan::ConfirmedOperation;
use debwright_engine::channels::promotion_plan::Promotion;
use debwright_engine::channels::requests::{PromotionRequest, RollbackRequest, Selection};
use debwright_engine::channels::rollback_plan;
use debwright_engine::journal::{Automation, Journal};
use debwright_engine::session::Session;
use debwright_model::version::Version;
use debwright_model::{Channel, Outcome, ProjectName};
use debwright_repository::Repositories;
use itertools::Itertools;

use super::action::{Action, Prepared, Request, Work};

/// The warning that an operator sees before accepting an ABI break.
pub const ABI_BREAK_RISK: &str = "Programs that were linked to the earlier release may break. \
    Your name goes on record with the break.";

/// Prepares a promotion. `original` is the action that the request was made from.
pub fn promotion(
    session: Session,
    journal: &Journal,
    request: PromotionRequest,
    original: &Action,
) -> Result<Prepared> {
    let to = &request.to;
    let promotion = Promotion { session, journal, request: &request };
    let selected = promotion.select()?;
    let plan = promotion.plan(&selected.releases)?;
    let Some(subject) = selected.releases.last() else {
        bail!(Diagnostic::conflict(format!(
            "there is nothing to promote: {}",
            selected.notes.join("; ")
        )));
    };

    let mut sentences = Vec::new();
    let channels = Repositories::new(session.config).channel_names()?;
    if !channels.contains(to) {
        let is_similar =
            |name: &&Channel| strsim::damerau_levenshtein(name.as_str(), to.as_str()) <= 2;
        let beside =
            channels.iter().find(is_similar).map(|name| format!(", beside the existing {name}"));
        sentences.push(format!("It creates the channel {to}{}.", beside.unwrap_or_default()));
    }
    for planned in &plan.operations {
        let Some(ConfirmedOperation { release, previous_version }) = planned.for_confirmation()
        else {
            continue;
        };
        if !planned.is_due {
            if !matches!(request.selection, Selection::All(_) | Selection::Soaked) {
                sentences.push(format!("{to} already has {release}."));
            }
            continue;
        }
        match previous_version {
            Some(old) => {
                sentences
                    .push(format!("It promotes {release}. Clients of {to} upgrade from {old}."));
            }
            None => sentences.push(format!(
                "It promotes {release}, as the first release of {} in {to}.",
                release.project
            )),
        }
    }
    sentences.extend(selected.notes.iter().map(|note| format!("{note}.")));
    match plan.due().count() {
        0 => sentences.push(format!("Nothing changes in {to}.")),
        1 => sentences.push("The files are the very same, and nothing is built.".to_owned()),
        _ => sentences.push(
            "The files are the very same, and nothing is built. The releases enter the channel \
             at the same moment."
                .to_owned(),
        ),
    }
    if request.accept_abi_break {
        sentences.push(format!("It lets the ABI breaks below through. {ABI_BREAK_RISK}"));
    }

    if request.drop_changes {
        sentences.push(format!("It goes ahead even if {to} loses commits."));
    }

    let title = match &request.selection {
        Selection::All(from) => format!("Promote everything from {from} to {to}"),
        Selection::Soaked => format!("Promote the soaked releases to {to}"),
        _ if plan.due().count() > 1 => format!("Promote {subject} to {to}, with its dependencies"),
        _ => format!("Promote {subject} to {to}"),
    };
    let action = Action::promotion(&request).unwrap_or_else(|| original.clone());
    let project = subject.project.clone();
    Ok(Prepared {
        request: Request { action, digest: None },
        project,
        title,
        sentences,
        work: Work::Promotion(request, plan),
    })
}

/// Prepares a rollback. Fails unless the release is published in the channel.
pub fn rollback(session: Session, journal: &Journal, request: RollbackRequest) -> Result<Prepared> {
    let RollbackRequest { release, channel, .. } = &request;
    let repositories = Repositories::new(session.config);
    if !repositories.channel_names()?.contains(channel) {
        bail!(Diagnostic::not_found(format!("there is no channel {channel}")));
    }
    let listing = repositories.listing(channel)?;
    let is_published = listing.publications.iter().any(|publication| publication.id() == *release);
    ensure!(is_published, Diagnostic::conflict(format!("{channel} does not have {release}")));
    let plan = rollback_plan::plan(session, &request)?;

    // For each project: the withdrawn versions, and the version that is current afterwards.
    let mut by_project = BTreeMap::new();
    for ConfirmedOperation { release, previous_version } in plan.for_confirmation() {
        let (withdrawn, _) =
            by_project.entry(release.project).or_insert((BTreeSet::new(), previous_version));
        withdrawn.insert(release.version);
    }

    let mut sentences = Vec::new();
    let mut automations = BTreeSet::new();
    for (project, (withdrawn, remaining)) in &by_project {
        let versions = withdrawn.iter().join(", ");
        sentences.push(format!("It withdraws {project} {versions} from {channel}."));
        sentences.push(describe_remaining(journal, project, channel, remaining.as_ref())?);
        automations.extend(Automation::that_publish(session.config, project, channel));
    }
    for automation in automations {
        sentences.push(match journal.pause_of(&automation)? {
            Some(reason) => format!("The {automation} are already {reason}, and stay paused."),
            None => format!("It pauses the {automation}."),
        });
    }
    sentences.push(format!("A withdrawn release can never return to {channel}."));
    sentences.push(format!(
        "The commits stay in the source. Revert or fix them, or the next release of {} brings \
         them back.",
        release.project
    ));
    sentences.push(
        "apt does not downgrade clients that have already upgraded. The next page shows the \
         command to run on them."
            .to_owned(),
    );

    let suffix = if by_project.len() > 1 { ", with its dependants" } else { "" };
    let title = if request.all_releases {
        format!("Withdraw all of {} from {channel}{suffix}", release.project)
    } else {
        format!("Roll back {release} from {channel}{suffix}")
    };
    let project = release.project.clone();
    let action = Action::rollback(&request);
    Ok(Prepared {
        request: Request { action, digest: None },
        project,
        title,
        sentences,
        work: Work::Rollback(request, plan),
    })
}

/// Describes which release of the project the channel has after the rollback.
///
/// A rollback waits for a running release, so clients may get that release instead of `remaining`.
fn describe_remaining(
    journal: &Journal,
    project: &ProjectName,
    channel: &Channel,
    remaining: Option<&Version>,
) -> Result<String> {
    let remaining = match remaining {
        Some(version) => format!("{project} {version}"),
        None => format!("no release of {project}"),
    };
    let open = journal.open_releases(project)?.into_iter().find(|run| run.channel == *channel);
    let run = match open.and_then(|run| run.id) {
        Some(run) if !journal.is_release(run)? => run,
        _ => return Ok(format!("Afterwards, {channel} will have {remaining}.")),
    };

    let open = journal.existing_run(run)?;
    let upcoming = open.version.map_or("a new release".to_owned(), |version| version.to_string());
    Ok(if open.outcome == Outcome::Running {
        format!(
            "Run {run} is under way, and the rollback waits for it. If that run succeeds, \
             {channel} will have {project} {upcoming}, which is not withdrawn. Otherwise \
             it will have {remaining}. To keep {upcoming} out, cancel run {run} first."
        )
    } else {
        format!(
            "Afterwards, {channel} will have {remaining}. Run {run} is unfinished, and may still publish \
             {upcoming} unless you cancel it."
        )
    })
}
