//! `/`: did each project's last build go out, and when is the next?

use anyhow::Result;
use axum::extract::State;
use jiff::Timestamp;
use maud::{Markup, html};

use super::layout::{Refresh, frame};
use super::parts::{self, Clock, Mark, notice, prose};
use crate::apt::{ClientSetup, Repository};
use crate::config::Config;
use crate::control::status::{ChannelStatus, ProjectStatus, Status};
use crate::journal::{Document, Journal};
use crate::model::{Outcome, Report};
use crate::notes::{Notes, plain};
use crate::web::refusal::Answer;
use crate::web::site::Shared;

const STRIP: u32 = 30;
/// The heights that the style sheet has for a bar.
const LEVELS: f64 = 12.0;
const CHANGES: usize = 3;

pub async fn overview(State(site): Shared) -> Answer<Markup> {
    site.work(|site, journal| Ok(page(&site.config, journal, Timestamp::now())?)).await
}

fn page(config: &Config, journal: &Journal, now: Timestamp) -> Result<Markup> {
    let status = Status::read(config, journal, now)?;
    let count = |outcome| {
        let last = status.projects.iter().filter_map(|project| project.last_run.as_ref());
        last.filter(|report| report.outcome == outcome).count()
    };
    let (failed, running) = (count(Outcome::Failed), count(Outcome::Running));
    let summary = [(failed, "failed"), (running, "running"), (count(Outcome::Waiting), "waiting")]
        .into_iter()
        .filter(|(n, _)| *n > 0);
    let summary: Vec<_> = summary.map(|(count, what)| format!("{count} {what}")).collect();
    let mut setups = Setups { repository: Repository::new(config), known: Vec::new() };
    let content = html! {
        div.heading id="summary" data-live {
            h1 { "Projects" }
            p.muted { (summary.join(", ")) }
        }
        div id="warnings" data-live {
            @for warning in &status.warnings { (notice(prose(warning))) }
        }
        @for project in &status.projects {
            (card(project, journal, &Clock::new(config, &project.name, now), &mut setups)?)
        }
        @if status.projects.is_empty() {
            section.card.empty {
                h2 { "No projects yet" }
                p {
                    code { "debwright init" } " writes a project's tables for a repository. "
                    "Add them to the config, then reload the daemon."
                }
            }
        }
    };
    let title = if summary.is_empty() { "Projects".to_owned() } else { summary.join(", ") };
    Ok(frame(&title, 0, Refresh::busy_if(running > 0), content))
}

/// Each channel's set-up, read once however many projects share it.
struct Setups {
    repository: Repository,
    known: Vec<(String, Option<ClientSetup>)>,
}

impl Setups {
    /// A repository that cannot be read is already among the page's warnings.
    fn of(&mut self, channel: &ChannelStatus) -> Option<&ClientSetup> {
        let title = channel.title();
        if self.known.iter().all(|(known, _)| *known != title) {
            let setup =
                self.repository.of(channel.distribution.as_ref()).client_setup(&channel.name);
            self.known.push((title.clone(), setup.ok().flatten()));
        }
        self.known.iter().find(|(known, _)| *known == title)?.1.as_ref()
    }
}

fn card(
    project: &ProjectStatus,
    journal: &Journal,
    clock: &Clock,
    setups: &mut Setups,
) -> Result<Markup> {
    let name = &project.name;
    let runs = journal.history(Some(name), None, STRIP)?;
    let failed = project.last_run.as_ref().filter(|run| run.outcome == Outcome::Failed);
    Ok(html! {
        section.card.project id={ "project:" (name) } aria-label=(name) {
            div id={ "state:" (name) } data-live {
                header {
                    h2 { (name) }
                    @if let Some(report) = &project.last_run { (last_run(report, clock)) }
                }
                @if let Some(reason) = &project.paused {
                    (notice(html! {
                        strong { "Automatic releases are paused" } " (" (reason) "). "
                        code { "debwright unpause " (name) } " lets them go on."
                    }))
                }
                @if let Some(failure) = failed.and_then(|run| run.error.as_ref()) {
                    div.notice.bad {
                        (Mark::Bad.icon())
                        p { strong { "Failed in " (failure.step) ": " } (prose(&plain::line(&failure.message, 240))) }
                    }
                }
                (facts(project, clock))
            }
            div.columns id={ "recent:" (name) } data-live {
                @if runs.is_empty() {
                    p.muted { "No runs yet. " code { "debwright release " (name) } " makes the first release." }
                } @else {
                    div {
                        div.label { h3 { "Recent runs" } a href={ "runs?project=" (name) } { "All runs" } }
                        (strip(&runs, clock))
                    }
                    @if let Some(release) = &project.last_release { (contents(release, journal)) }
                }
            }
            div id={ "install:" (name) } data-live {
                @for channel in &project.channels {
                    @if let Some(setup) = setups.of(channel) { (install(project, channel, setup)) }
                }
            }
        }
    })
}

fn last_run(report: &Report, clock: &Clock) -> Markup {
    let run = report.run.unwrap_or_default();
    html! {
        (parts::badge(report.outcome))
        span.muted {
            a href={ "runs/" (run) } { "Run " (run) } " · "
            @match report.finished_at.filter(|_| report.outcome != Outcome::Running) {
                Some(end) => (clock.relative(end)),
                None => { "started " (clock.relative(report.started_at)) }
            }
        }
    }
}

fn facts(project: &ProjectStatus, clock: &Clock) -> Markup {
    let review = project.in_review.as_ref().and_then(|run| run.review.as_ref());
    html! {
        div.columns {
            dl.facts {
                @for channel in &project.channels {
                    div { dt { (channel.title()) } dd.version { (channel.version) } }
                }
                @if project.channels.iter().all(|channel| channel.name != project.channel) {
                    div { dt { (project.channel) } dd.muted { "Nothing published" } }
                }
            }
            @if !project.needs.is_empty() {
                dl {
                    div {
                        dt { "Needs" }
                        dd { (Vec::from_iter(project.needs.iter().map(|need| need.as_str())).join(", ")) }
                    }
                    @if let Some(words) = project.wait().filter(|_| review.is_none()) { div { dt { "Waiting" } dd { (words) } } }
                }
            }
            @if let Some(review) = review { dl { dt { "Waiting" } dd { (parts::review(review)) } } }
            dl {
                dt { "Next firing" }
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
    }
}

/// Oldest on the left. It is one stop for the Tab key; the arrow keys move along it.
fn strip(newest_first: &[Report], clock: &Clock) -> Markup {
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
                    parts::word(report.outcome), took.unwrap_or_default(), clock.text(report.started_at)
                );
                li {
                    a class=(mark.tone()) href={ "runs/" (run) } title=(label) aria-label=(label) tabindex=[(age > 0).then_some(-1)] {
                        span class={ "bar h" (level) } {}
                        (mark.icon())
                    }
                }
            }
        }
    }
}

/// The first changes of the last release.
fn contents(release: &Report, journal: &Journal) -> Markup {
    let run = release.run.unwrap_or_default();
    // Damaged notes are for the run's own page to report.
    let notes: Notes = journal.document(run, Document::Notes).ok().flatten().unwrap_or_default();
    html! {
        div {
            div.label {
                h3 { "New in " @if let Some(version) = &release.version { (version) } }
                a href={ "runs/" (run) "#notes" } {
                    @if notes.count() > CHANGES { "All " (notes.count()) " changes" } @else { "Details" }
                }
            }
            ul.glance {
                @for change in notes.changes.iter().take(CHANGES) {
                    li title=(change.summary) {
                        @if let Some(ticket) = change.tickets.first() { span.muted { (ticket.id) } " " }
                        (change.summary)
                    }
                }
                @if notes.changes.is_empty() { li.muted { "No source changes." } }
            }
        }
    }
}

fn install(project: &ProjectStatus, status: &ChannelStatus, setup: &ClientSetup) -> Markup {
    let channel = &status.name;
    let repository = setup.keyring_package.trim_end_matches("-archive-keyring");
    let package = project.last_release.as_ref().and_then(|release| release.packages.first());
    let install = package.map(|package| format!(" && sudo apt install {}", package.name));
    let script = format!(
        "sudo tee /etc/apt/sources.list.d/{repository}-{channel}.sources >/dev/null <<'EOF'\n{}EOF\nsudo apt update{}\n",
        setup.sources,
        install.unwrap_or_default()
    );
    html! {
        details.install id={ "install:" (project.name) ":" (channel) @if let Some(name) = &status.distribution { ":" (name) } } {
            summary { "Install from " (status.title()) }
            (parts::copyable("Commands that set up apt", &script))
            @for fingerprint in &setup.fingerprints { p.muted.small { "Signing key " code { (fingerprint) } } }
        }
    }
}
