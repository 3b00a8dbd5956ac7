//! A project at a glance: did its last build go out, what do the channels have, and when is the next?

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use debwright_engine::channels::requests::RollbackRequest;
use debwright_engine::driver::cancel;
use debwright_engine::journal::Journal;
use debwright_engine::queries::releases::Channels;
use debwright_engine::queries::status::{ChannelStatus, ProjectStatus};
use debwright_model::version::{NumberRequest, Version};
use debwright_model::{Channel, Outcome, ProjectName, ReleaseId, Report};
use debwright_repository::{ClientSetup, Repository};
use maud::{Markup, html};

use super::parts::{self, Clock, Mark, notice};
use super::view::View;
use super::{health, install, news, targets, withdrawals};
use crate::commands::action::Action;

const STRIP: u32 = 30;
/// The heights that the style sheet has for a bar.
const LEVELS: f64 = 12.0;

/// Reads the repository once, however many cards a page has. If it cannot be read, that is already
/// among the page's warnings.
pub struct Cards<'a> {
    view: &'a View,
    journal: &'a Journal,
    pub channels: Channels,
    /// By the channel's title.
    setups: BTreeMap<String, Option<ClientSetup>>,
}

impl<'a> Cards<'a> {
    pub fn new(view: &'a View, journal: &'a Journal) -> Self {
        let channels = Channels::read(&view.config).unwrap_or_default();
        Self { view, journal, channels, setups: BTreeMap::new() }
    }

    pub fn card(&mut self, project: &ProjectStatus) -> Result<Markup> {
        let (Self { view, journal, .. }, name) = (&*self, &project.name);
        let (view, journal, clock) = (*view, *journal, view.clock(name));
        let runs = journal.history(Some(name), None, STRIP)?;
        let own = project.channels.iter().filter(|channel| channel.name == project.channel);
        let current = own.map(|channel| &channel.version).max();
        Ok(html! {
            section.card.project id={ "project:" (name) } aria-label=(name) data-live {
                header {
                    h2 { (view.project(name)) }
                    (health::latest_runs(view, journal, project)?)
                }
                div id={ "notices:" (name) } {
                    (health::failures(view, journal, project)?)
                    @if let Some(held @ Report { version: Some(version), .. }) = &project.held {
                        div.notice.warn.held { (Mark::Pending.icon()) div { p { strong { (version) " is verified, but not published yet." } } (health::awaited(view, journal, held)?) } }
                    }
                    (self.withdrawals(name)?)
                    @if let Some(reason) = &project.paused {
                        (notice(html! {
                            strong { "Automatic releases are " (reason) "." } " "
                            @if view.operator().is_none() { code { "debwright unpause " (name) } " lets them go on." }
                        }))
                    }
                }
                (facts(view, journal, project, &clock)?)
                div.columns {
                    @if runs.is_empty() {
                        p.muted { "No runs yet. " code { "debwright release " (name) } " makes the first release." }
                    } @else {
                        div {
                            div.label { h3 { "Recent runs" } a href=(view.to(&format!("runs?project={name}"))) { "All runs" } }
                            (strip(view, &runs, &clock))
                        }
                        div { @if let Some(version) = current { (news::first_changes(view, journal, name, version)?) } }
                    }
                }
                div {
                    @if let Some(settings) = view.config.projects.get(name).filter(|it| !it.distributions.is_empty()) {
                        (targets::grid(view, settings, journal.last_numbered(name)?.as_ref()))
                    }
                }
                (self.buttons(project, current)?)
                div { @for channel in &project.channels { (self.install(name, channel)) } }
            }
        })
    }

    /// Those that clients are left with, since no later release has come.
    fn withdrawals(&self, project: &ProjectName) -> Result<Markup> {
        Ok(html! {
            @for (name, listing) in &self.channels.0 {
                @if let Some(version) = listing.withdrawn_above_current(project).max() {
                    @let channels = self.channels.with(self.journal, project, version)?;
                    (withdrawals::notices(self.view, project, version, channels.iter().filter(|it| it.name == *name)))
                }
            }
        })
    }

    fn buttons(&self, status: &ProjectStatus, current: Option<&Version>) -> Result<Markup> {
        let (view, project) = (self.view, status.name.clone());
        let is_behind =
            |it: &&ChannelStatus| it.name != status.channel && Some(&it.version) < current;
        let behind =
            BTreeSet::from_iter(status.channels.iter().filter(is_behind).map(|it| &it.name));
        let settings = view.config.projects.get(&project);
        // One that has failed has its button beside its failure.
        let open =
            self.journal.open_release(&project)?.filter(|run| run.outcome() != Outcome::Failed);
        Ok(html! {
            div.buttons {
                @if settings.is_some_and(|it| it.check_releasable(NumberRequest::default()).is_ok()) {
                    (view.button("Release…", &Action::release(&project, false)))
                }
                @if status.paused.is_some() { (view.button("Unpause…", &Action::Unpause { project: project.clone() })) }
                @else { (view.button("Pause…", &Action::Pause { project: project.clone() })) }
                @if let Some(run) = open && cancel::why_not_cancel(&view.config, self.journal, &run)?.is_none() {
                    @let id = run.id.unwrap_or_default();
                    (view.button(&format!("Cancel run {id}…"), &Action::Cancel { run: id }))
                }
                @for (channel, listing) in &self.channels.0 {
                    @if let Some(newest) = listing.current(&project) {
                        @let release = ReleaseId { project: project.clone(), version: newest.version.clone() };
                        (view.button(&format!("Roll back {channel}…"), &Action::rollback(&RollbackRequest::of(&release, channel))))
                    }
                }
                @for channel in behind {
                    @if let Some(version) = current && !self.has_withdrawn(channel, &project, version) {
                        @let with_needs = !status.needs.is_empty();
                        @let action = Action::Promote { project: project.clone(), version: version.to_string(), to: channel.clone(), with_needs, accept_abi_break: false };
                        (view.button(&format!("Promote to {channel}…"), &action))
                    }
                    a.over href=(view.diff(&project, channel, &status.channel)) { "What " (status.channel) " has over " (channel) }
                }
            }
        })
    }

    fn has_withdrawn(&self, channel: &Channel, project: &ProjectName, version: &Version) -> bool {
        self.channels.0.get(channel).is_some_and(|listing| listing.has_withdrawn(project, version))
    }

    fn install(&mut self, project: &ProjectName, channel: &ChannelStatus) -> Markup {
        let distribution = channel.distribution.as_ref();
        let setup = self.setups.entry(channel.title()).or_insert_with(|| {
            let repository = Repository::new(&*self.view.config).of(distribution);
            repository.client_setup(&channel.name).ok().flatten()
        });
        // This channel's release, whose packages may have other names than the newest one's.
        let releases =
            self.channels.0.get(&channel.name).into_iter().flat_map(|it| it.releases(project));
        let mut packages =
            releases.filter(|it| it.version == channel.version).flat_map(|it| &it.packages);
        let package = packages.find(|package| package.distribution.as_ref() == distribution);
        html! {
            @if let Some(setup) = setup {
                details.install id={ "install:" (project) ":" (channel.name) @if let Some(name) = distribution { ":" (name) } } {
                    summary { "Install from " (channel.title()) }
                    (install::commands(&channel.name, setup, package.map(|it| it.name.as_str())))
                }
            }
        }
    }
}

fn facts(view: &View, journal: &Journal, project: &ProjectStatus, clock: &Clock) -> Result<Markup> {
    let dependants: Vec<_> = view.config.stack.dependants_of(&project.name).collect();
    let review = project.in_review.as_ref().and_then(|run| run.review.as_ref());
    Ok(html! {
        div.columns {
            dl.facts {
                @for channel in &project.channels {
                    div { dt { (channel.title()) } dd { (news::dated_version(view, journal, &project.name, &channel.name, &channel.version)?) } }
                }
                @if project.channels.iter().all(|channel| channel.name != project.channel) {
                    div { dt { (project.channel) } dd.muted { "Nothing published" } }
                }
            }
            @if !project.needs.is_empty() {
                dl {
                    div {
                        dt { "Needs" }
                        dd.pills { @for need in &project.needs { (view.project(need)) } }
                    }
                    @if let Some(words) = project.wait().filter(|_| review.is_none() && project.held.is_none()) { div { dt { "Waiting" } dd { (words) } } }
                }
            }
            @if !dependants.is_empty() { dl { dt { "Needed by" } dd.pills { @for name in &dependants { (view.project(name)) } } } }
            @if let Some(review) = review { dl { dt { "Waiting" } dd { (parts::review(review)) } } }
            dl {
                dt { "Next scheduled run" }
                @match project.next_firing {
                    Some(time) => dd title=[&project.schedule] {
                        (clock.absolute(time))
                        span.muted {
                            " · " @if project.paused.is_some() { "paused" } @else { (clock.relative(time)) }
                        }
                    },
                    None => dd.muted { "No schedule" },
                }
            }
        }
    })
}

/// Oldest on the left. It is one stop for the Tab key; the arrow keys move along it.
fn strip(view: &View, newest_first: &[Report], clock: &Clock) -> Markup {
    let seconds = |report| parts::elapsed(report, clock.now);
    let longest = newest_first.iter().filter_map(seconds).fold(0.001, f64::max);
    html! {
        ol.strip aria-label="Recent runs, oldest first; the arrow keys move between them" {
            @for (age, report) in newest_first.iter().enumerate().rev() {
                @let (run, mark) = (report.run.unwrap_or_default(), Mark::of(report.outcome));
                @let level = (seconds(report).unwrap_or(0.0) / longest * LEVELS).ceil().max(1.0);
                @let took = seconds(report).map(|seconds| format!(", {}", parts::duration(seconds)));
                @let label = format!(
                    "Run {run}: {}{}, {}",
                    parts::word(report.kind, report.outcome), took.unwrap_or_default(), clock.text(report.started_at)
                );
                li id={ "bar:" (run) } {
                    a class=(mark.tone()) href=(view.to(&format!("runs/{run}"))) title=(label) aria-label=(label) tabindex=[(age > 0).then_some(-1)] {
                        span class={ "bar h" (level) } {}
                        (mark.icon())
                    }
                }
            }
        }
    }
}
