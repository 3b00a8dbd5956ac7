//! `/metrics`, in Prometheus's text format.
//!
//! Every value is read from the journal or the repository. So a restart resets nothing, and runs
//! that were made without the daemon count too.

use anyhow::Result;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use debwright_engine::journal::{Automation, Journal};
use debwright_engine::queries::status::{ProjectStatus, Status};
use debwright_model::config::Config;
use debwright_model::{Outcome, ProjectName, Report};
use debwright_repository::Health;
use jiff::Timestamp;

use super::error::HttpResult;
use super::site::SiteState;

pub async fn metrics(State(site): SiteState) -> HttpResult {
    let text = site.with_journal(|site, journal| Ok(gather(&site.config, journal)?)).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

/// The name and the rendered text of each gauge, in the order in which they were first added.
#[derive(Default)]
struct Gauges(Vec<(&'static str, String)>);

impl Gauges {
    /// Adds a sample, unless `value` is `None`. Label values are validated names and versions, so
    /// they need no escaping.
    fn add(&mut self, name: &'static str, help: &str, labels: &str, value: Option<f64>) {
        let Some(value) = value else { return };
        let labels = if labels.is_empty() { String::new() } else { format!("{{{labels}}}") };
        let sample = format!("debwright_{name}{labels} {value}\n");
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, text)) => *text += &sample,
            None => {
                let header =
                    format!("# HELP debwright_{name} {help}\n# TYPE debwright_{name} gauge\n");
                self.0.push((name, header + &sample));
            }
        }
    }
}

fn seconds(time: Option<Timestamp>) -> Option<f64> {
    time.map(|time| time.as_second() as f64)
}

fn flag(set: bool) -> Option<f64> {
    Some(u8::from(set).into())
}

fn gather(config: &Config, journal: &Journal) -> Result<String> {
    let Status { projects, outbox, .. } =
        Status::without_promotions(config, journal, Timestamp::now())?;
    let mut gauges = Gauges::default();
    let version = concat!("version=\"", env!("CARGO_PKG_VERSION"), "\"");
    gauges.add("build_info", "The version of debwright.", version, Some(1.0));

    for project in &projects {
        add_project(&mut gauges, project, journal)?;
    }
    for project in config.projects.values().filter(|project| !project.distributions.is_empty()) {
        add_targets(&mut gauges, &project.name, journal)?;
    }

    for channel in config.scheduled_promotions().map(|(channel, _)| channel) {
        let labels = format!("channel=\"{channel}\"");
        let help = "Whether the last promotion into a channel with a schedule has failed.";
        gauges.add(
            "promotion_failing",
            help,
            &labels,
            flag(journal.unresolved_promotion(channel)?.is_some()),
        );
        let paused = journal.pause_of(&Automation::PromotionsInto(channel.clone()))?;
        gauges.add(
            "promotion_paused",
            "Whether scheduled promotions are paused.",
            &labels,
            flag(paused.is_some()),
        );
    }

    let expiry = Health::new(config).next_expiry();
    for (name, help, value) in [
        (
            "outbox_waiting",
            "Notifications that are waiting to be delivered.",
            Some(outbox.waiting.into()),
        ),
        (
            "outbox_given_up",
            "Notifications given up in the last 7 days.",
            Some(outbox.given_up.into()),
        ),
        (
            "outbox_oldest_waiting_timestamp_seconds",
            "When the oldest waiting notification was created.",
            seconds(outbox.oldest_waiting),
        ),
        (
            "repository_readable",
            "Whether the repository's keys and channels can be read.",
            flag(expiry.is_ok() && Health::new(config).check_present().is_ok()),
        ),
        (
            "repository_dated_in_future",
            "Whether apt refuses the repository because it is dated in the future.",
            flag(Health::new(config).future_date(Timestamp::now()).is_some()),
        ),
        (
            "signing_key_expiry_timestamp_seconds",
            "When the first signing key expires.",
            seconds(expiry.ok().flatten()),
        ),
    ] {
        gauges.add(name, help, "", value);
    }
    Ok(gauges.0.into_iter().map(|(_, text)| text).collect())
}

fn add_project(gauges: &mut Gauges, project: &ProjectStatus, journal: &Journal) -> Result<()> {
    let labels = format!("project=\"{}\"", project.name);
    let counts = journal.outcome_counts(&project.name)?;
    for outcome in Outcome::ALL {
        if matches!(outcome, Outcome::Planned | Outcome::Built) {
            continue;
        }
        let count =
            counts.iter().find(|(counted, _)| counted == outcome).map_or(0, |(_, count)| *count);
        let labels = format!("{labels},outcome=\"{outcome}\"");
        gauges.add("runs", "Runs in the journal, by outcome.", &labels, Some(count as f64));
    }

    let finished_at = |report: Option<&Report>| report.and_then(|report| report.finished_at);
    let release = project.last_release.as_ref();
    let unchanged = journal.latest_release(&project.name.main_line(), Outcome::Unchanged)?;
    let last_success = finished_at(release).max(finished_at(unchanged.as_ref()));
    for (name, help, value) in [
        (
            "last_success_timestamp_seconds",
            "When a run last released or found nothing to release; 0 if none has.",
            seconds(last_success).or(Some(0.0)),
        ),
        (
            "last_release_timestamp_seconds",
            "When the last release ended.",
            seconds(finished_at(release)),
        ),
        (
            "last_release_duration_seconds",
            "How long the last release took.",
            release.and_then(Report::seconds),
        ),
        (
            "failing",
            "Whether a release has failed since the last success.",
            flag(journal.is_failing(&project.name.main_line())?),
        ),
        ("paused", "Whether automatic releases are paused.", flag(project.paused.is_some())),
        (
            "next_firing_timestamp_seconds",
            "When the next scheduled run is due.",
            seconds(project.next_firing),
        ),
    ] {
        gauges.add(name, help, &labels, value);
    }
    for branch in &project.branches {
        // Unlike the other names, a branch may contain a quotation mark.
        let labels = format!("{labels},branch=\"{}\"", branch.name.as_str().replace('"', "\\\""));
        let help = "Whether a release of a maintenance branch has failed since its last success.";
        gauges.add("branch_failing", help, &labels, flag(branch.failure.is_some()));
    }
    Ok(())
}

fn add_targets(gauges: &mut Gauges, project: &ProjectName, journal: &Journal) -> Result<()> {
    let Some(run) = journal.last_with_jobs(project)? else { return Ok(()) };
    for target in run.targets.iter().filter(|target| target.name.is_named()) {
        let labels = format!("project=\"{project}\",target=\"{}\"", target.name);
        let help = "Whether the target failed in the last release that was built.";
        gauges.add("target_failing", help, &labels, flag(target.error.is_some()));
        let help = "How long the target took to build, package and test in that release.";
        gauges.add("target_duration_seconds", help, &labels, Some(target.seconds));
    }
    Ok(())
}
