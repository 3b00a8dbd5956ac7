//! `/projects/{name}/releases/{version}`: shows one release and the channels that have it.

use std::slice;

use anyhow::Result;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use debwright_engine::channels::requests::RollbackRequest;
use debwright_engine::journal::Journal;
use debwright_engine::queries::releases::{
    self, ChannelState, Channels, ReleaseDetail, Unreleased,
};
use debwright_model::{Artifact, Channel, Kind, Outcome, ReleaseId, Report};
use maud::{Markup, html};

use super::layout::{Refresh, frame, section};
use super::parts::{self, Mark, short_commit};
use super::view::View;
use super::{contents, health, targets, withdrawals};
use crate::commands::action::Action;
use crate::web::error::HttpResult;
use crate::web::site::SiteState;

/// Serves a release's page. A version that was never released redirects to its run.
pub async fn release(
    State(site): SiteState,
    view: View,
    Path((name, version)): Path<(String, String)>,
) -> HttpResult {
    site.with_journal(move |site, journal| {
        let config = &site.config;
        let project = releases::pick_project(config, journal, Some(&name))?;
        let picked = releases::pick(config, journal, &project, &version);
        if let Err(error) = &picked
            && let Some(Unreleased { run, .. }) = error.downcast_ref()
        {
            return Ok(Redirect::to(&view.url(&format!("runs/{run}"))).into_response());
        }
        let channels = Channels::read(config)?;
        let detail = ReleaseDetail::read(journal, &channels, project, picked?)?;
        Ok(page(&view, journal, &detail, &channels)?.into_response())
    })
    .await
}

fn page(
    view: &View,
    journal: &Journal,
    detail: &ReleaseDetail,
    all_channels: &Channels,
) -> Result<Markup> {
    let ReleaseDetail { project, version, run, notes, packages, .. } = detail;
    let download_url = |package: &Artifact, file: &str| {
        let is_available = !detail.withdrawn && package.path.is_file();
        is_available.then(|| format!("{}/packages/{file}", view.release_url(project, version)))
    };
    let unavailable_reason = if detail.withdrawn { "withdrawn" } else { "no longer kept" };

    let content = html! {
        div id="summary" data-live { (summary(view, journal, detail)?) }
        (section("channels", "Channels", true, publication_status(view, detail, all_channels)))
        @if let Some(run) = run {
            @let has_targets = run.named_targets().next().is_some();
            (section("targets", "Targets", has_targets, targets::list(view, run)))

            @let changes = notes.as_ref().map(contents::changes).unwrap_or_default();
            (section("notes", "Changes", notes.is_some(), changes))

            @let has_abi = !run.abi.is_empty() || run.abi_break_accepted.is_some();
            (section("abi", "ABI", has_abi, contents::abi(view, run)))
        }

        @let package_list = contents::packages(packages, download_url, unavailable_reason);
        (section("packages", "Packages", !packages.is_empty(), package_list))

        @let operations = channel_operations(view, &detail.operations);
        (section("moves", "Promotions and rollbacks", !detail.operations.is_empty(), operations))
    };
    Ok(frame(view, &format!("{project} {version}"), Refresh::Idle, content))
}

fn summary(view: &View, journal: &Journal, detail: &ReleaseDetail) -> Result<Markup> {
    let ReleaseDetail { project, version, channels, run, .. } = detail;
    // The packages are published, but the run may have failed to copy the repository or to tag.
    let unfinished =
        run.as_ref().filter(|run| !matches!(run.outcome, Outcome::Released | Outcome::Withdrawn));
    let outcome = if detail.withdrawn {
        Outcome::Withdrawn
    } else {
        unfinished.map_or(Outcome::Released, |run| run.outcome)
    };

    Ok(html! {
        div.heading {
            h1 { (view.project_link(project)) " " span.version { (version) } }
            span id="outcome" { (parts::badge(Kind::Release, outcome)) }
        }
        @if let Some(run) = run {
            (facts(view, run))
        } @else {
            p.muted.lead {
                "This release is in the repository, but the journal has no run that made it."
            }
        }
        @if let Some(run) = unfinished {
            section.card id="unfinished" {
                p {
                    strong {
                        "Its packages are in this machine's repository, "
                        "but its run has not finished."
                    }
                }
                (health::runs(view, journal, slice::from_ref(run))?)
            }
        }
        (withdrawals::notices(view, project, version, channels))
    })
}

fn facts(view: &View, run: &Report) -> Markup {
    let project = &run.project;
    let previous = run.previous_version.as_ref().zip(run.version.as_ref());
    let previous = previous.map(|(previous, version)| {
        html! {
            (view.version_link(project, previous)) " · "
            a href=(view.diff_url(project, previous, version)) { "Compare" }
        }
    });
    let facts = [
        ("Previous", previous),
        ("Branch", run.branch.as_ref().map(|branch| html! { code { (branch) } })),
        ("Source", run.source_commit.as_deref().map(short_commit)),
        ("Tag", parts::tag(run)),
        ("Built against", contents::dependencies(view, run)),
    ];
    html! {
        p.muted.lead {
            (view.run_link(run.run.unwrap_or_default()))
            " · started " (parts::started_by(run.trigger, run.by.as_deref()))
            " on " (view.clock(project).absolute(run.started_at))
        }
        (parts::facts(facts))
    }
}

/// Renders a row for each channel, with the release's status there and what an operator can do.
fn publication_status(
    view: &View,
    detail: &ReleaseDetail,
    Channels(listings): &Channels,
) -> Markup {
    let ReleaseDetail { project, version, channels, .. } = detail;
    let is_published = channels.iter().any(|channel| channel.state != ChannelState::Withdrawn);
    let has_dependencies = detail.run.as_ref().is_some_and(|run| !run.needs.is_empty());
    let release = ReleaseId { project: project.clone(), version: version.clone() };
    let state_in = |name: &Channel| {
        channels.iter().find(|channel| channel.name == *name).map(|channel| channel.state)
    };
    let rollback = |from: &Channel| Action::rollback(&RollbackRequest::of(&release, from));
    let promotion = |to: &Channel| Action::Promote {
        project: project.clone(),
        version: version.to_string(),
        to: to.clone(),
        with_needs: has_dependencies,
        accept_abi_break: false,
        drop_changes: false,
    };

    html! {
        ul.rows.channels {
            @for (name, listing) in listings {
                @let state = state_in(name);
                @let current = listing.current(project).map(|release| &release.version);
                li {
                    span.name { (name) }
                    span { (state_badge(state)) }
                    span.detail {
                        @if let Some(current) = current && current != version {
                            @let older = current.min(version);
                            @let newer = current.max(version);
                            "It has " (view.version_link(project, current)) " · "
                            a href=(view.diff_url(project, older, newer)) { "Compare" }
                        }
                    }
                    span.buttons {
                        @if matches!(state, Some(ChannelState::Current | ChannelState::Published)) {
                            (view.action_button("Roll back…", &rollback(name)))
                        } @else if state.is_none() && is_published && current < Some(version) {
                            (view.action_button("Promote…", &promotion(name)))
                        }
                    }
                }
            }
        }
        @if is_published && view.operator().is_some() {
            form.inline id="promote" action=(view.url("actions/new")) {
                input type="hidden" name="action" value="promote";
                input type="hidden" name="project" value=(project);
                input type="hidden" name="version" value=(version);
                @if has_dependencies { input type="hidden" name="with_needs" value="true"; }
                label { "A new channel" input name="to" required placeholder="name"; }
                button { "Promote…" }
            }
        }
    }
}

fn state_badge(state: Option<ChannelState>) -> Markup {
    match state {
        Some(ChannelState::Current) => parts::pill(Mark::Good, "current"),
        Some(ChannelState::Published) => parts::pill(Mark::Quiet, "still published"),
        Some(ChannelState::Withdrawn) => parts::pill(Mark::Back, "withdrawn"),
        None => html! { span.muted { "Not published" } },
    }
}

/// Lists the release's promotions and rollbacks.
fn channel_operations(view: &View, runs: &[Report]) -> Markup {
    html! {
        ol.rows.runs {
            @for run in runs {
                li {
                    (view.run_link(run.run.unwrap_or_default()))
                    span { (parts::badge(run.kind, run.outcome)) }
                    span.what {
                        (run.channel)
                        span.muted { " · " (parts::started_by(run.trigger, run.by.as_deref())) }
                    }
                    span.muted { (view.clock(&run.project).absolute(run.started_at)) }
                }
            }
        }
    }
}
