//! Moving releases between channels: promotion and rollback.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::driver::Driver;
use super::facts::Task;
use super::naming::{pick_project, pick_version};
use super::options::Options;
use super::prune;
use super::session::Session;
use super::settle::{self, Settler};
use super::work::Work;
use super::world::standing_of;
use crate::apt::{Health, Listing, Offer, Release, Repositories, Standing};
use crate::base::clock::now;
use crate::journal::Journal;
use crate::model::{
    Artifact, Channel, DistributionName, Kind, Outcome, ProjectName, Report, Run, Subject,
    TargetRun, Trigger,
};
use crate::verify::Accept;
use crate::version::DebVersion;

/// Puts a release that one channel offers into another, with the very same files.
pub fn promote(
    session: Session,
    project: Option<&str>,
    wanted: &str,
    to: &Channel,
    accept_abi_break: bool,
) -> Result<Report> {
    let repository = Repositories::new(session.config);
    let project = pick_project(session.config, &repository, project)?;
    let accept = accepted(session, accept_abi_break, &project, Kind::Promote, to)?;
    let _lock = session.lock(&project)?;
    let journal = Journal::open(&session.config.state)?;

    let missing = || {
        format!(
            "no channel offers {project} {wanted}; `debwright repo list` shows what they offer, and --project names another project"
        )
    };
    let version = pick_version(
        &repository,
        wanted,
        releases_of(&repository, &project)?.iter().map(|release| &release.version),
    )?
    .with_context(missing)?;
    let mut run = Run::new(&project, Kind::Promote, to);
    run.subject.version = Some(version.clone());
    let earlier = settle_others(session, &journal, &run)?;

    // Finishing a rollback may just have taken it away.
    let releases =
        releases_of(&repository, &project)?.into_iter().filter(|it| it.version == version);
    let whole = releases.max_by_key(|it| it.packages.len()).with_context(missing)?;
    run.targets = TargetRun::holding(&still_wanted(session, &project, whole.packages));
    if let Some(open) =
        journal.open_release(&project)?.filter(|it| it.subject.version == run.subject.version)
    {
        ensure!(
            standing_of(&repository, &open, &version)? != Standing::Partly,
            "{project} {version} has reached only some of its distributions; `debwright release {project}` finishes that"
        );
    }
    run.subject.previous_version =
        repository.listing(to)?.current(&project).map(|it| it.version.clone());
    let is_due = match standing_of(&repository, &run, &version)? {
        Standing::Absent | Standing::Partly => true,
        Standing::Offered => false,
        Standing::Refused(why) => bail!(why),
        Standing::Withdrawn => bail!(
            "{project} {version} was withdrawn from the channel {to} and cannot return; release a new version"
        ),
    };
    carry_out(session, &journal, earlier, run, is_due, accept)
}

/// Without the packages of distributions that the project has left, unless there are no others.
fn still_wanted(session: Session, project: &ProjectName, packages: Vec<Artifact>) -> Vec<Artifact> {
    let Some(project) = session.config.projects.get(project) else { return packages };
    let (wanted, left): (Vec<_>, Vec<_>) = packages.into_iter().partition(|package| {
        package.distribution.as_ref().is_none_or(|name| project.distributions.contains(name))
    });
    if wanted.is_empty() { left } else { wanted }
}

/// In any channel.
fn releases_of(repositories: &Repositories, project: &ProjectName) -> Result<Vec<Release>> {
    let mut releases = Vec::new();
    for channel in repositories.channel_names()? {
        releases.extend(repositories.listing(&channel)?.releases(project).cloned());
    }
    Ok(releases)
}

#[derive(Serialize, Deserialize)]
pub struct RolledBack {
    #[serde(flatten)]
    pub report: Report,
    /// The release that apt now picks for its packages, whichever project made it.
    pub replaced_by: Option<DebVersion>,
    /// What takes a client that has the withdrawn release back to the one before, if there is one.
    pub downgrade_command: Option<String>,
    /// The same for the clients of each distribution.
    pub downgrade_commands: BTreeMap<DistributionName, String>,
    /// The other channels that still offer the withdrawn release.
    pub still_offered_in: Vec<Channel>,
    /// Whether the project's automatic releases are paused.
    pub paused: bool,
}

/// Withdraws a release from a channel, and pauses the project's automatic releases.
pub fn rollback(
    session: Session,
    project: Option<&str>,
    wanted: Option<&str>,
    channel: Option<&Channel>,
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
    let mut run = Run::new(&project, Kind::Rollback, &channel);
    let release = listing.releases(&project).find(|release| release.version == version);
    run.targets = release.map(|it| TargetRun::holding(&it.packages)).unwrap_or_default();
    run.subject.version = Some(version.clone());

    let _lock = session.lock(&project)?;
    let earlier = settle_others(session, &journal, &run)?;
    let listing = repository.listing(&channel)?;
    let remaining = listing.releases(&project).rfind(|release| release.version != version);
    run.subject.previous_version = remaining.map(|release| release.version.clone());
    let last = journal.newest(&project, Kind::Rollback, &channel)?;
    let report = match last.filter(|last| {
        last.unanswered && last.outcome() == Outcome::RolledBack && is_same(last, &run)
    }) {
        Some(last) => {
            session.note(format!(
                "run {} has already made this rollback; to withdraw another release, call it again",
                last.id.unwrap_or_default()
            ));
            journal.report(last)?
        }
        None => {
            let is_due = !listing.has_withdrawn(&project, &version)
                || listing.releases(&project).any(|release| release.version == version);
            run.unanswered = true;
            carry_out(session, &journal, earlier, run, is_due, Accept::Nothing)?
        }
    };
    if let Some(id) = report.run.filter(|_| report.error.is_none()) {
        journal.save(&mut Run { unanswered: false, ..journal.load(id)? })?;
    }
    warn_of_emptied_targets(session, &listing, &report);
    let replacement = replacement(&listing, &report);
    let mut offers = repository.offers()?;
    offers.retain(|it| {
        it.project == project && it.release.version == version && it.channel != channel
    });
    let back = replacement.filter(|it| it.version < version).map_or(&[][..], |it| &it.packages);
    let distributions = report.packages.iter().filter_map(|it| it.distribution.clone());
    let command_for =
        |name: DistributionName| Some((name.clone(), downgrade_command(back, Some(&name))?));
    let still_offered_in = BTreeSet::from_iter(offers.into_iter().map(|offer| offer.channel));
    Ok(RolledBack {
        replaced_by: replacement.map(|release| release.version.clone()),
        downgrade_command: downgrade_command(back, None),
        downgrade_commands: distributions.filter_map(command_for).collect(),
        still_offered_in: still_offered_in.into_iter().collect(),
        paused: journal.paused(&project)?.is_some(),
        report,
    })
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

/// What `--accept-abi-break` means at this moment: the last stop's findings, if there was one.
pub fn accepted(
    session: Session,
    flag: bool,
    project: &ProjectName,
    kind: Kind,
    channel: &Channel,
) -> Result<Accept> {
    if !flag {
        return Ok(Accept::Nothing);
    }
    let stop = Journal::open(&session.config.state)?.last_stop(project, kind, channel)?;
    Ok(stop.map_or(Accept::Anything, Accept::Only))
}

fn is_same(one: &Run, other: &Run) -> bool {
    (one.kind, &one.channel, &one.subject.version)
        == (other.kind, &other.channel, &other.subject.version)
}

/// Returns the open run that this one repeats, if any, after dealing with the others.
fn settle_others(session: Session, journal: &Journal, run: &Run) -> Result<Option<Run>> {
    let earlier = journal.open_moves(&run.project)?.into_iter().find(|open| is_same(open, run));
    settle::open_moves(
        session,
        journal,
        &run.project,
        Settler::Person,
        earlier.as_ref().and_then(|run| run.id),
    )?;
    Ok(earlier)
}

/// Finishes the earlier run if there is one, else makes the new one if that is due.
fn carry_out(
    session: Session,
    journal: &Journal,
    earlier: Option<Run>,
    mut run: Run,
    is_due: bool,
    accept: Accept,
) -> Result<Report> {
    let warnings = Health::new(session.repository_settings()).preflight(now())?;
    if let Some(earlier) = earlier {
        let previous_version =
            if is_due { &run } else { &earlier }.subject.previous_version.clone();
        run = Run {
            unanswered: run.unanswered,
            subject: Subject { previous_version, ..run.subject },
            ..earlier
        };
    }
    let (task, project) = (Task::of(run.kind), run.project.clone());
    // One that was cancelled may have changed the channel, and never copied it.
    let last = journal.newest(&project, run.kind, &run.channel)?;
    let was_cut_short =
        last.is_some_and(|last| is_same(&last, &run) && last.outcome() == Outcome::Cancelled);
    let has_work = is_due || was_cut_short || run.id.is_some();
    let mut work = Work {
        accept,
        repeated: true,
        ..Work::new(session, journal, run, Options::plain(Trigger::Manual))?
    };
    warnings.into_iter().for_each(|warning| work.warn(warning));
    let report =
        Driver::new(if has_work { task } else { Task::Nothing }, work, None)?.drive()?.report;
    prune::old_runs(session, journal, &project);
    Ok(report)
}

/// A target whose first release is withdrawn has none to go back to, though the others have.
fn warn_of_emptied_targets(session: Session, listing: &Listing, withdrawn: &Report) {
    let targets = |release: &Release| {
        Vec::from_iter(TargetRun::holding(&release.packages).into_iter().map(|it| it.name))
    };
    let (gone, others): (Vec<_>, Vec<_>) = listing
        .releases(&withdrawn.project)
        .partition(|release| Some(&release.version) == withdrawn.version.as_ref());
    let served = Vec::from_iter(others.into_iter().flat_map(targets));
    for target in gone.into_iter().flat_map(targets) {
        if target.is_named() && !served.is_empty() && !served.contains(&target) {
            session.warn(format!(
                "{target} has no other release of {}, so its clients cannot downgrade: apt would remove its packages",
                withdrawn.project
            ));
        }
    }
}

/// The highest of the other releases that are the project's own or have a package of the same name.
fn replacement<'a>(listing: &'a Listing, withdrawn: &Report) -> Option<&'a Release> {
    let is_shared =
        |package: &Artifact| withdrawn.packages.iter().any(|it| it.name == package.name);
    let stands_in = |Offer { project, release, .. }: &&Offer| match *project == withdrawn.project {
        true => Some(&release.version) != withdrawn.version.as_ref(),
        false => release.packages.iter().any(is_shared),
    };
    listing.offers.iter().filter(stands_in).map(|offer| &offer.release).max_by_key(|it| &it.version)
}

/// `--only-upgrade` leaves out the packages that the client does not have.
fn downgrade_command(packages: &[Artifact], of: Option<&DistributionName>) -> Option<String> {
    let its = packages.iter().filter(|package| package.distribution.as_ref() == of);
    let pins = its.filter_map(|it| Some(format!("{}={}", it.name, it.version.as_ref()?)));
    let pins = Vec::from_iter(BTreeSet::from_iter(pins)).join(" ");
    (!pins.is_empty()).then(|| format!("apt-get install --only-upgrade --allow-downgrades {pins}"))
}
