//! Moving releases between channels: promotion and rollback.

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::gate::Gate;
use super::log::Log;
use super::progress::Session;
use crate::apt::{Offer, Release, Repository};
use crate::base::clock::now;
use crate::base::error::{Usage, describe};
use crate::base::fault;
use crate::config::{Config, Project};
use crate::journal::{self, Journal};
use crate::model::{Artifact, Channel, Failure, Kind, Outcome, ProjectName, Report, Step, Trigger};
use crate::notify::{self, EventType};
use crate::verify;
use crate::version::DebVersion;

/// Puts a release that one channel offers into another, with the very same files. Where the ABI
/// gate stops it, the report is that of a failed run.
pub fn promote(
    session: Session,
    project: Option<&str>,
    wanted: &str,
    to: &Channel,
    accept_abi_break: bool,
) -> Result<Report> {
    let on_wait = waiting_note(session);
    let repository = Repository::new(session.config).on_wait(&on_wait);
    let project = pick_project(session.config, &repository, project)?;
    let _lock = session.lock(&project)?;
    let journal = Journal::open(&session.config.state)?;

    let offers = offers_of(&repository, &project)?;
    let release = find_release(&offers, &project, wanted, to)?;
    let current = repository.current(&project, to)?;
    let mut report = Report::new(&project, Kind::Promote, Trigger::Manual, to);
    report.version = Some(release.version.clone());
    report.packages = release.packages.clone();
    let mut log = Log::unsaved(session);
    for warning in repository.preflight(now())? {
        log.warn(&mut report, warning);
    }

    let offered = |offer: &Offer| offer.channel == *to && offer.release.version == release.version;
    let killed = unfinished(&journal, &report)?;
    if offers.iter().any(offered) {
        match killed.filter(|killed| killed.version == report.version) {
            Some(killed) => report = killed,
            None => report.outcome = Outcome::Unchanged,
        }
    } else {
        repository.check_rises(&project, to, &release.version)?;
        report.run = killed.and_then(|killed| killed.run);
        report.previous_version = current.as_ref().map(|current| current.version.clone());
        journal.save(&mut report)?;
        if let Some(project) = session.config.projects.get(&project) {
            if let Err(error) =
                check_abi(session, project, current, accept_abi_break, &mut report, &mut log)
            {
                report.error = Some(log.failure(Step::Verify, &error));
                report.finished_at = Some(now());
                report.outcome =
                    if session.stop.check().is_ok() { Outcome::Failed } else { Outcome::Cancelled };
                journal.transaction(|| {
                    journal.save(&mut report)?;
                    notify::record(&journal, session.config, EventType::Failed, &report)
                })?;
                return Ok(report);
            }
            // Who accepted a break is on record before anyone can install it.
            journal.save(&mut report)?;
        }
    }

    let published =
        repository.publish(&project, to, &release.version, &release.packages, session.stop);
    if report.outcome == Outcome::Unchanged {
        return published.map(|()| report);
    }
    fault::point("promote-published");
    finish(session, &journal, &mut report, published, Outcome::Promoted, EventType::Promoted)?;
    Ok(report)
}

/// Compares the report's packages with what the channel's users have. That may be much older than
/// the release that they were compared with when they were made.
fn check_abi(
    session: Session,
    project: &Project,
    current: Option<Release>,
    accept_abi_break: bool,
    report: &mut Report,
    log: &mut Log,
) -> Result<()> {
    let (state, run) = (&session.config.state, report.run.context("the run has no number")?);
    crate::base::fs::create_dir(&state.run(run), 0o750)?;
    log.save_to(&state.log(run))?;
    let baseline = current.into_iter().flat_map(|release| release.packages).map(|deb| deb.path);
    let gate = Gate {
        session,
        project,
        checks: verify::abi,
        baseline: baseline.collect(),
        accept_abi_break,
    };
    gate.pass(report, log).map(drop)
}

#[derive(Serialize)]
pub struct RolledBack {
    #[serde(flatten)]
    pub report: Report,
    /// What takes a client that has the withdrawn release back to the one before, if there is one.
    pub downgrade_command: Option<String>,
    /// The other channels that still offer the withdrawn release.
    pub still_offered_in: Vec<Channel>,
    /// Whether the project has automatic releases to pause.
    pub paused: bool,
}

/// Withdraws a channel's newest release, and pauses the project's automatic releases.
pub fn rollback(
    session: Session,
    project: Option<&str>,
    channel: Option<&Channel>,
) -> Result<RolledBack> {
    let on_wait = waiting_note(session);
    let repository = Repository::new(session.config).on_wait(&on_wait);
    let project = pick_project(session.config, &repository, project)?;
    let configured = session.config.projects.get(&project);
    let channel = channel.or(configured.map(|project| &project.channel)).cloned();
    let channel = channel.unwrap_or_else(|| repository.default_channel());
    let _lock = session.lock(&project)?;
    let journal = Journal::open(&session.config.state)?;

    let offers = offers_of(&repository, &project)?;
    let mut offered = offers.iter().filter(|offer| offer.channel == channel).map(|o| &o.release);
    let mut report = Report::new(&project, Kind::Rollback, Trigger::Manual, &channel);
    report.warnings = repository.preflight(now())?;

    // Running a killed rollback again must not withdraw a second release.
    let killed = unfinished(&journal, &report)?;
    let version = match killed.as_ref().and_then(|killed| Some((killed, killed.version.as_ref()?)))
    {
        Some((killed, version)) if repository.is_withdrawn(&project, &channel, version)? => {
            session.note(format!("finishing the interrupted rollback of {version}"));
            report = killed.clone();
            version.clone()
        }
        _ => {
            let newest = offered.next_back().with_context(|| {
                format!("the channel {channel} offers no release of {project}, so there is none to withdraw")
            })?;
            report.run = killed.and_then(|killed| killed.run);
            report.version = Some(newest.version.clone());
            report.packages = newest.packages.clone();
            newest.version.clone()
        }
    };
    let previous = offered.next_back();
    report.previous_version = previous.map(|release| release.version.clone());
    journal.transaction(|| {
        if configured.is_some() {
            journal.set_paused(
                &project,
                Some(&format!("paused by the rollback of {version} from {channel}")),
            )?;
        }
        journal.save(&mut report)
    })?;
    fault::point("rollback-paused");

    let withdrawn = repository.withdraw(&project, &channel, &version, session.stop);
    fault::point("rollback-withdrawn");
    finish(session, &journal, &mut report, withdrawn, Outcome::RolledBack, EventType::RolledBack)?;
    let others = offers.iter().filter(|o| o.channel != channel && o.release.version == version);
    Ok(RolledBack {
        report,
        downgrade_command: previous.map(downgrade_command),
        still_offered_in: others.map(|offer| offer.channel.clone()).collect(),
        paused: configured.is_some(),
    })
}

/// For [`Repository::on_wait`].
pub fn waiting_note(session: Session<'_>) -> impl Fn() + Sync {
    move || session.note("waiting for another change to the repository to end")
}

/// A project of the config, or a source package that came in through `repo add`.
fn pick_project(
    config: &Config,
    repository: &Repository,
    name: Option<&str>,
) -> Result<ProjectName> {
    let mut published: Vec<_> =
        repository.offers()?.into_iter().map(|offer| offer.project).collect();
    published.sort();
    published.dedup();
    match (config.project(name), name, published.as_slice()) {
        (Ok(project), ..) => Ok(project.name.clone()),
        (Err(error), Some(name), _) => {
            published.into_iter().find(|project| project.as_str() == name).ok_or(error)
        }
        (Err(error), None, _) if !config.projects.is_empty() => Err(error),
        (_, None, [only]) => Ok(only.clone()),
        (_, None, []) => bail!("no release is published in {}", repository.dir().display()),
        (_, None, _) => bail!(Usage(
            "name the project with --project; `debwright repo list` shows them".to_owned()
        )),
    }
}

fn offers_of(repository: &Repository, project: &ProjectName) -> Result<Vec<Offer>> {
    Ok(repository.offers()?.into_iter().filter(|offer| offer.project == *project).collect())
}

/// The one release that `wanted` names, from another channel than `to` if there is one.
fn find_release<'a>(
    offers: &'a [Offer],
    project: &ProjectName,
    wanted: &str,
    to: &Channel,
) -> Result<&'a Release> {
    let exact = wanted.trim().parse::<DebVersion>().ok();
    let is_exact = |offer: &&Offer| Some(&offer.release.version) == exact.as_ref();
    let mut found: Vec<_> = offers.iter().filter(is_exact).collect();
    if found.is_empty() {
        found.extend(
            offers.iter().filter(|offer| is_short_for(wanted.trim(), &offer.release.version)),
        );
    }
    found.sort_by_key(|offer| (&offer.release.version, offer.channel == *to));
    found.dedup_by(|a, b| a.release.version == b.release.version);
    let versions: Vec<_> = found.iter().map(|offer| offer.release.version.to_string()).collect();
    ensure!(
        found.len() < 2,
        Usage(format!("{wanted} could be {}; name one in full", versions.join(" or ")))
    );
    found.first().map(|offer| &offer.release).with_context(|| {
        format!("no channel offers {project} {wanted}; `debwright repo list` shows what they offer, and --project names another project")
    })
}

/// Whether `wanted` is the version without its epoch, its semver form, or its build number.
fn is_short_for(wanted: &str, version: &DebVersion) -> bool {
    let build = version.upstream().rsplit_once('+').map(|(_, build)| build);
    wanted == version.without_epoch()
        || wanted.replace('-', "~") == version.upstream().replace('-', "~")
        || build.is_some_and(|build| wanted == build || build.split('.').next() == Some(wanted))
}

/// An earlier call like this one that was killed. The caller holds the project's lock.
fn unfinished(journal: &Journal, like: &Report) -> Result<Option<Report>> {
    let last = journal.latest(&like.project, Outcome::Running)?;
    Ok(last.filter(|last| last.kind == like.kind && last.channel == like.channel))
}

/// Records how the change to the repository ended; a success together with its event.
fn finish(
    session: Session,
    journal: &Journal,
    report: &mut Report,
    change: Result<()>,
    outcome: Outcome,
    event: EventType,
) -> Result<()> {
    report.finished_at = Some(now());
    if let Err(error) = change {
        // The channel may have changed before the failure; then the next call finishes this run.
        let repository = Repository::new(session.config);
        let current = repository.current(&report.project, &report.channel);
        let expected =
            if report.kind == Kind::Rollback { &report.version } else { &report.previous_version };
        if current.is_ok_and(|current| current.map(|release| release.version) == *expected) {
            report.outcome = Outcome::Failed;
            report.error = Some(Failure {
                step: Step::Publish,
                message: describe(&error),
                command: None,
                log_tail: Vec::new(),
                transient: false,
            });
            journal.save(report)?;
        }
        return Err(error);
    }
    report.outcome = outcome;
    journal.transaction(|| {
        journal.save(report)?;
        notify::record(journal, session.config, event, report)
    })
}

/// `--only-upgrade` leaves out the packages that the client does not have.
fn downgrade_command(release: &Release) -> String {
    let pin = |package: &Artifact| {
        // In an outside release, a package's own version may differ from its source's.
        let own = crate::debfile::Deb::open(&package.path).map(|deb| deb.version);
        format!("{}={}", package.name, own.as_ref().unwrap_or(&release.version))
    };
    let mut pins: Vec<_> = release.packages.iter().map(pin).collect();
    pins.sort();
    pins.dedup();
    format!("apt-get install --only-upgrade --allow-downgrades {}", pins.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_named_by_its_version_its_semver_form_or_its_build_number() {
        let version = "1:6.2.0~rc.1+3582.1-1".parse().unwrap();
        for wanted in ["6.2.0~rc.1+3582.1-1", "6.2.0-rc.1+3582.1", "3582.1", "3582"] {
            assert!(is_short_for(wanted, &version), "{wanted}");
        }
        for wanted in ["6.2.0", "358", "1", "3582.0", ""] {
            assert!(!is_short_for(wanted, &version), "{wanted}");
        }
    }
}
