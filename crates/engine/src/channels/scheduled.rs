//! Performs a channel's scheduled promotion, and predicts the next one.

use anyhow::Result;
use debwright_base::error::describe;
use debwright_base::stop::{Stop, Stopped};
use debwright_model::config::Config;
use debwright_model::{Channel, Kind, ReleaseId, Report, Run, Step, Trigger};
use debwright_repository::Repositories;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::plan::ConfirmedOperation;
use super::promotion::{SelectionChanged, promote_for};
use super::promotion_plan::Promotion;
use super::requests::{PromotionRequest, Refusal, Selection};
use super::soaked;
use crate::driver::Driver;
use crate::driver::facts::RunMode;
use crate::driver::invocation::Invocation;
use crate::driver::record::RunRecord;
use crate::history::prune;
use crate::journal::{Automation, Journal};
use crate::release::options::Options;
use crate::session::Session;

/// Performs the promotion that was due at `scheduled_at`, unless it is paused. A promotion that is
/// refused gets a failed run, so that it is reported like any other failure.
pub fn promote(
    session: Session,
    channel: &Channel,
    scheduled_at: Timestamp,
) -> Result<Vec<Report>> {
    let journal = Journal::open(&session.config.state)?;
    let automation = Automation::PromotionsInto(channel.clone());
    let mut reports = Vec::new();
    if let Some(reason) = journal.pause_of(&automation)? {
        session.note(format!("{automation} are {reason}"));
    } else if session.config.scheduled_promotion(channel).is_ok() {
        let request = PromotionRequest::new(Selection::Soaked, channel);
        reports = loop {
            match promote_for(Trigger::Schedule, session, &request, None) {
                Err(error) if error.is::<SelectionChanged>() => session.stop.check()?,
                Err(error) if !error.is::<Stopped>() => {
                    break vec![record_refusal(session, &journal, &request, error)?];
                }
                result => break result?,
            }
        };
    }
    // Until this is written, a daemon that starts catches up on the promotion.
    session.stop.check()?;
    journal.set_scheduled_until(&automation, scheduled_at)?;
    Ok(reports)
}

fn record_refusal(
    session: Session,
    journal: &Journal,
    request: &PromotionRequest,
    error: anyhow::Error,
) -> Result<Report> {
    let release = error.downcast_ref::<Refusal>().and_then(|refusal| refusal.release.clone());
    let published = Repositories::new(session.config).publications().unwrap_or_default();
    let project = (release.as_ref().map(|release| &release.project))
        .or(session.config.projects.keys().next())
        .or(published.first().map(|publication| &publication.project));
    let Some(project) = project else { return Err(error) };

    let _lock = session.lock(project)?;
    let mut run = Run::new(project, Kind::Promote, &request.to);
    run.command = Some(request.command());
    run.subject.version = release.as_ref().map(|release| release.version.clone());
    let invocation = Invocation::new(RunMode::Promotion, Options::plain(Trigger::Schedule));
    let driver = Driver::new(RunRecord::new(session, journal, run)?, invocation, None)?;
    let report = driver.refuse(Step::Verify, &error)?;
    prune::old_runs(session, journal, project);
    Ok(report)
}

/// A channel's next scheduled promotion, as things stand.
#[derive(Serialize, Deserialize)]
pub struct Upcoming {
    pub channel: Channel,
    pub from: Channel,
    pub schedule: String,
    pub timezone: String,
    pub soak_seconds: u64,
    pub next_firing: Option<Timestamp>,
    /// Why the scheduled promotions are paused, if they are.
    pub paused: Option<String>,
    /// The releases that it will try to promote.
    pub releases: Vec<ReleaseId>,
    /// Why newer releases are left out.
    pub held_back: Vec<String>,
    /// What would stop it. The gates and the tests of the dependants have not run.
    pub obstacles: Vec<String>,
    /// The last promotion into the channel, if it has failed.
    pub failure: Option<Report>,
}

impl Upcoming {
    /// Predicts every channel's next promotion. This runs no test, and contacts nobody.
    pub fn read_all(config: &Config, journal: &Journal, now: Timestamp) -> Result<Vec<Self>> {
        let session = Session {
            config,
            latest: &|| None,
            stop: &Stop::default(),
            caller: "",
            progress: &|_| {},
        };
        let mut all = Vec::new();
        for (channel, promote) in config.scheduled_promotions() {
            let failure = journal.unresolved_promotion(channel)?.map(|run| journal.report(run));
            let mut upcoming = Self {
                channel: channel.clone(),
                from: promote.from.clone(),
                schedule: promote.schedule.to_string(),
                timezone: promote.timezone.to_string(),
                soak_seconds: promote.soak.0.as_secs(),
                next_firing: promote.next_after(now),
                paused: journal.pause_of(&Automation::PromotionsInto(channel.clone()))?,
                releases: Vec::new(),
                held_back: Vec::new(),
                obstacles: Vec::new(),
                failure: failure.transpose()?.map(Report::brief),
            };
            if let Err(error) = upcoming.predict(session, journal, now) {
                upcoming.obstacles.push(describe(&error));
            }
            all.push(upcoming);
        }
        Ok(all)
    }

    fn predict(&mut self, session: Session, journal: &Journal, now: Timestamp) -> Result<()> {
        let selected = soaked::select(session, &self.channel, self.next_firing.unwrap_or(now))?;
        let listing = Repositories::new(session.config).listing(&self.channel)?;
        let mut operations = Vec::new();
        for release in selected.releases {
            let previous_version = listing.current(&release.project).map(|old| old.version.clone());
            if previous_version.as_ref() != Some(&release.version) {
                self.releases.push(release.clone());
                operations.push(ConfirmedOperation { release, previous_version });
            }
        }
        self.held_back = selected.notes;
        self.obstacles = selected.breaks;

        let request = PromotionRequest::new(Selection::Soaked, &self.channel);
        let losses = Promotion { session, journal, request: &request }.losses(&operations)?;
        self.obstacles.extend(losses.into_iter().map(|(_, loss)| loss));
        Ok(())
    }
}
