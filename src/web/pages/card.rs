//! A project's card: its latest runs, what its channels contain, and its next scheduled run.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use debwright_engine::channels::requests::RollbackRequest;
use debwright_engine::driver::cancel;
use debwright_engine::journal::{Automation, Journal};
use debwright_engine::queries::releases::Channels;
use debwright_engine::queries::status::{ChannelStatus, ProjectStatus};
use debwright_model::version::{NumberRequest, Version};
use debwright_model::{Channel, Outcome, ProjectName, ReleaseId, Report};
use debwright_repository::{ClientSetup, Repository};
use maud::{Markup, html};

use super::parts::{self, Clock, Mark, notice};
use super::view::View;
use super::{branches, health, install, news, targets, withdrawals};
use crate::commands::action::Action;

/// How many runs the strip of recent runs shows.
const RECENT_RUNS: u32 = 30;
/// The number of bar heights that the style sheet defines.
const BAR_LEVELS: f64 = 12.0;

/// Renders cards, and reads the repository only once however many cards a page has.
pub struct Cards<'a> {
    view: &'a View,
    journal: &'a Journal,
    pub channels: Channels,
    /// Caches each channel's client set-up by the channel's title.
    setups: BTreeMap<String, Option<ClientSetup>>,
}

impl<'a> Cards<'a> {
    pub fn new(view: &'a View, journal: &'a Journal) -> Self {
        // If the repository cannot be read, the page's warnings already report that.
        let channels = Channels::read(&view.config).unwrap_or_default();
        Self { view, journal, channels, setups: BTreeMap::new() }
    }

    pub fn card(&mut self, project: &ProjectStatus) -> Result<Markup> {
        let Self { view, journal, .. } = *self;
        let name = &project.name;
        let clock = view.clock(name);
        let runs = journal.history(Some(name), None, RECENT_RUNS)?;
        let current = current_version(project);
        let settings = view.config.projects.get(name);

        Ok(html! {
            section.card.project id={ "project:" (name) } aria-label=(name) data-live {
                header {
                    h2 { (view.project_link(name)) }
                    (health::latest_runs(view, journal, project)?)
                }
                div id={ "notices:" (name) } { (self.notices(project)?) }
                (facts(view, journal, project, &clock)?)
                div.columns {
                    @if runs.is_empty() {
                        p.muted {
                            "No runs yet. "
                            code { "debwright release " (name) } " makes the first release."
                        }
                    } @else {
                        div {
                            div.label {
                                h3 { "Recent runs" }
                                a href=(view.url(&format!("runs?project={name}"))) { "All runs" }
                            }
                            (run_strip(view, &runs, &clock))
                        }
                        div {
                            @if let Some(version) = current {
                                (news::first_changes(view, journal, name, version)?)
                            }
                        }
                    }
                }
                div {
                    @if let Some(settings) = settings && !settings.distributions.is_empty() {
                        @let last_built = journal.last_numbered(&name.main_line())?;
                        (targets::grid(view, settings, last_built.as_ref()))
                    }
                }
                (self.buttons(project, current)?)
                div { (branches::list(view, journal, project)?) }
                div { @for channel in &project.channels { (self.install_commands(name, channel)) } }
            }
        })
    }

    /// Renders the notices about failures, a held release, withdrawals and a pause.
    fn notices(&self, project: &ProjectStatus) -> Result<Markup> {
        let Self { view, journal, .. } = *self;
        Ok(html! {
            (health::failures(view, journal, project)?)
            @if let Some(held @ Report { version: Some(version), .. }) = &project.held {
                div.notice.warn.held {
                    (Mark::Pending.icon())
                    div {
                        p { strong { (version) " is verified, but not published yet." } }
                        (health::awaited_rebuilds(view, journal, held)?)
                    }
                }
            }
            (self.withdrawals(&project.name)?)
            @if let Some(reason) = &project.paused {
                (notice(html! {
                    strong { "Automatic releases are " (reason) "." } " "
                    @if view.operator().is_none() {
                        code { "debwright unpause " (project.name) } " resumes them."
                    }
                }))
            }
        })
    }

    /// Renders a notice for each withdrawn release that clients may still have, because no later
    /// release has replaced it.
    fn withdrawals(&self, project: &ProjectName) -> Result<Markup> {
        Ok(html! {
            @for (name, listing) in &self.channels.0 {
                @if let Some(version) = listing.withdrawn_above_current(project).max() {
                    @let channels = self.channels.containing(self.journal, project, version)?;
                    @let this_channel = channels.iter().filter(|channel| channel.name == *name);
                    (withdrawals::notices(self.view, project, version, this_channel))
                }
            }
        })
    }

    fn buttons(&self, status: &ProjectStatus, current: Option<&Version>) -> Result<Markup> {
        let view = self.view;
        let project = &status.name;
        let line = project.main_line();
        let settings = view.config.projects.get(project);
        let is_releasable = settings
            .is_some_and(|settings| settings.check_releasable(NumberRequest::default()).is_ok());
        // A run that has failed already has a cancel button beside its failure.
        let open_run =
            self.journal.open_release(&line)?.filter(|run| run.outcome() != Outcome::Failed);

        Ok(html! {
            div.buttons {
                @if is_releasable { (view.release_buttons(&line)) }
                (view.pause_button(&Automation::Releases(line), status.paused.is_some()))
                @if let Some(run) = open_run
                    && cancel::reason_not_to_cancel(&view.config, self.journal, &run)?.is_none()
                {
                    @let id = run.id.unwrap_or_default();
                    (view.action_button(&format!("Cancel run {id}…"), &Action::Cancel { run: id }))
                }
                (self.rollback_buttons(project))
                (self.promotion_buttons(status, current))
            }
        })
    }

    /// Renders a button for each channel that has a release of the project.
    fn rollback_buttons(&self, project: &ProjectName) -> Markup {
        let button = |channel: &Channel, version: &Version| {
            let release = ReleaseId { project: project.clone(), version: version.clone() };
            let action = Action::rollback(&RollbackRequest::of(&release, channel));
            self.view.action_button(&format!("Roll back {channel}…"), &action)
        };
        html! {
            @for (channel, listing) in &self.channels.0 {
                @if let Some(newest) = listing.current(project) {
                    (button(channel, &newest.version))
                }
            }
        }
    }

    /// Renders a button and a comparison link for each channel that is behind the project's own.
    fn promotion_buttons(&self, status: &ProjectStatus, current: Option<&Version>) -> Markup {
        let project = &status.name;
        let button = |channel: &Channel, version: &Version| {
            let action = Action::Promote {
                project: project.clone(),
                version: version.to_string(),
                to: channel.clone(),
                with_needs: !status.needs.is_empty(),
                accept_abi_break: false,
                drop_changes: false,
            };
            self.view.action_button(&format!("Promote to {channel}…"), &action)
        };
        html! {
            @for channel in channels_behind(status) {
                @if let Some(version) = current && !self.has_withdrawn(channel, project, version) {
                    (button(channel, version))
                }
                a.over href=(self.view.diff_url(project, channel, &status.channel)) {
                    "What " (status.channel) " has over " (channel)
                }
            }
        }
    }

    fn has_withdrawn(&self, channel: &Channel, project: &ProjectName, version: &Version) -> bool {
        self.channels.0.get(channel).is_some_and(|listing| listing.has_withdrawn(project, version))
    }

    /// Renders the commands that install the project from a channel.
    fn install_commands(&mut self, project: &ProjectName, channel: &ChannelStatus) -> Markup {
        let distribution = channel.distribution.as_ref();
        let setup = self.setups.entry(channel.title()).or_insert_with(|| {
            let repository = Repository::new(&*self.view.config).of(distribution);
            repository.client_setup(&channel.name).ok().flatten()
        });
        let Some(setup) = setup else { return html! {} };

        // The package name comes from this channel's release, since a newer release may have
        // renamed its packages.
        let listing = self.channels.0.get(&channel.name);
        let package = listing
            .into_iter()
            .flat_map(|listing| listing.releases(project))
            .filter(|release| release.version == channel.version)
            .flat_map(|release| &release.packages)
            .find(|package| package.distribution.as_ref() == distribution);
        let package_name = package.map(|package| package.name.as_str());

        html! {
            details.install id={
                "install:" (project) ":" (channel.name)
                @if let Some(name) = distribution { ":" (name) }
            } {
                summary { "Install from " (channel.title()) }
                (install::commands(&channel.name, setup, package_name))
            }
        }
    }
}

/// Returns the highest version in the project's own channel, over all distributions.
fn current_version(project: &ProjectStatus) -> Option<&Version> {
    let own = project.channels.iter().filter(|channel| channel.name == project.channel);
    own.map(|channel| &channel.version).max()
}

/// Returns the channels that have an older version than the project's own channel.
pub fn channels_behind(project: &ProjectStatus) -> BTreeSet<&Channel> {
    let current = current_version(project);
    project
        .channels
        .iter()
        .filter(|channel| channel.name != project.channel && Some(&channel.version) < current)
        .map(|channel| &channel.name)
        .collect()
}

/// Renders the channels' versions, the related projects, any wait, and the next scheduled run.
fn facts(view: &View, journal: &Journal, project: &ProjectStatus, clock: &Clock) -> Result<Markup> {
    let dependants: Vec<_> = view.config.stack.dependants_of(&project.name).collect();
    let review = project.in_review.as_ref().and_then(|run| run.review.as_ref());
    // A review and a held release are shown elsewhere on the card.
    let other_wait =
        if review.is_none() && project.held.is_none() { project.waiting_reason() } else { None };
    let dated_version = |channel: &ChannelStatus| {
        news::dated_version(view, journal, &project.name, &channel.name, &channel.version)
    };

    Ok(html! {
        div.columns {
            dl.facts {
                @for channel in &project.channels {
                    div { dt { (channel.title()) } dd { (dated_version(channel)?) } }
                }
                @if project.channels.iter().all(|channel| channel.name != project.channel) {
                    div { dt { (project.channel) } dd.muted { "Nothing published" } }
                }
            }
            @if !project.needs.is_empty() {
                dl {
                    div {
                        dt { "Needs" }
                        dd.pills { @for name in &project.needs { (view.project_link(name)) } }
                    }
                    @if let Some(reason) = other_wait { div { dt { "Waiting" } dd { (reason) } } }
                }
            }
            @if !dependants.is_empty() {
                dl {
                    dt { "Needed by" }
                    dd.pills { @for name in &dependants { (view.project_link(name)) } }
                }
            }
            @if let Some(review) = review { dl { dt { "Waiting" } dd { (parts::review(review)) } } }
            dl {
                dt { "Next scheduled run" }
                @if let Some(time) = project.next_firing {
                    dd title=[&project.schedule] {
                        (clock.absolute(time))
                        span.muted {
                            " · "
                            @if project.paused.is_some() {
                                "paused"
                            } @else {
                                (clock.relative(time))
                            }
                        }
                    }
                } @else {
                    dd.muted { "No schedule" }
                }
            }
        }
    })
}

/// Renders the recent runs as bars, oldest on the left. A bar's height shows the run's duration.
/// The strip is a single stop for the Tab key, and the arrow keys move along it.
fn run_strip(view: &View, newest_first: &[Report], clock: &Clock) -> Markup {
    let seconds = |report| parts::elapsed(report, clock.now);
    let longest = newest_first.iter().filter_map(seconds).fold(0.001, f64::max);
    html! {
        ol.strip aria-label="Recent runs, oldest first; the arrow keys move between them" {
            @for (age, report) in newest_first.iter().enumerate().rev() {
                @let run = report.run.unwrap_or_default();
                @let mark = Mark::of(report.outcome);
                @let share = seconds(report).unwrap_or(0.0) / longest;
                @let level = (share * BAR_LEVELS).ceil().max(1.0);
                @let label = bar_label(report, clock);
                li id={ "bar:" (run) } {
                    a class=(mark.css_class()) href=(view.url(&format!("runs/{run}")))
                        title=(label) aria-label=(label) tabindex=[(age > 0).then_some(-1)]
                    {
                        span class={ "bar h" (level) } {}
                        (mark.icon())
                    }
                }
            }
        }
    }
}

fn bar_label(report: &Report, clock: &Clock) -> String {
    let run = report.run.unwrap_or_default();
    let outcome = parts::outcome_label(report.kind, report.outcome);
    let started = clock.text(report.started_at);
    match parts::elapsed(report, clock.now) {
        Some(seconds) => format!("Run {run}: {outcome}, {}, {started}", parts::duration(seconds)),
        None => format!("Run {run}: {outcome}, {started}"),
    }
}
