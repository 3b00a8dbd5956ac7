//! `/projects/{name}/releases/{version}`: one release, wherever it is now.

use anyhow::Result;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use debwright_engine::channels::requests::RollbackRequest;
use debwright_engine::journal::Journal;
use debwright_engine::queries::releases::{
    self, ChannelState, Channels, ReleaseDetail, Unreleased,
};
use debwright_model::{Channel, Kind, Outcome, ReleaseId, Report};
use maud::{Markup, html};

use super::layout::{Refresh, frame, section};
use super::parts::{self, Mark, short};
use super::view::View;
use super::{contents, health, targets, withdrawals};
use crate::commands::action::Action;
use crate::web::refusal::Answer;
use crate::web::site::Shared;

pub async fn release(
    State(site): Shared,
    view: View,
    Path((name, wanted)): Path<(String, String)>,
) -> Answer {
    site.work(move |site, journal| {
        let config = &site.config;
        let project = releases::pick_project(config, journal, Some(&name))?;
        let picked = releases::pick(config, journal, &project, &wanted);
        if let Some(Unreleased { run, .. }) = picked.as_ref().err().and_then(|it| it.downcast_ref())
        {
            return Ok(Redirect::to(&view.to(&format!("runs/{run}"))).into_response());
        }
        let channels = Channels::read(config)?;
        let detail = ReleaseDetail::read(journal, &channels, project, picked?)?;
        Ok(page(&view, journal, &detail, &channels)?.into_response())
    })
    .await
}

fn page(view: &View, journal: &Journal, detail: &ReleaseDetail, all: &Channels) -> Result<Markup> {
    let ReleaseDetail { project, version, channels, run, notes, packages, .. } = detail;
    let run = run.as_ref();
    // Its packages are published, but the copy or the tag may have failed.
    let unfinished =
        run.filter(|run| !matches!(run.outcome, Outcome::Released | Outcome::Withdrawn));
    let outcome = match unfinished {
        _ if detail.withdrawn => Outcome::Withdrawn,
        Some(run) => run.outcome,
        None => Outcome::Released,
    };
    let download = |package: &debwright_model::Artifact, file: &str| {
        let is_there = !detail.withdrawn && package.path.is_file();
        is_there.then(|| format!("{}/packages/{file}", view.release(project, version)))
    };
    let why_not = if detail.withdrawn { "withdrawn" } else { "no longer kept" };
    let content = html! {
        div id="summary" data-live {
            div.heading {
                h1 { (view.project(project)) " " span.version { (version) } }
                span id="outcome" { (parts::badge(Kind::Release, outcome)) }
            }
            @if let Some(run) = run { (facts(view, run)) } @else {
                p.muted.lead { "It is in the repository, but the journal has no run that made it." }
            }
            @if let Some(run) = unfinished {
                section.card id="unfinished" {
                    p { strong { "Its packages are in this machine's repository, but its run has not finished." } }
                    (health::runs(view, journal, std::slice::from_ref(run))?)
                }
            }
            (withdrawals::notices(view, project, version, channels))
        }
        (section("channels", "Channels", true, standing(view, detail, all)))
        @if let Some(run) = run {
            (section("targets", "Targets", run.named_targets().next().is_some(), targets::list(view, run)))
            (section("notes", "Changes", notes.is_some(), notes.as_ref().map(contents::changes).unwrap_or_default()))
            (section("abi", "ABI", !run.abi.is_empty() || run.abi_break_accepted.is_some(), contents::abi(view, run)))
        }
        (section("packages", "Packages", !packages.is_empty(), contents::packages(packages, download, why_not)))
        (section("moves", "Promotions and rollbacks", !detail.moves.is_empty(), moves(view, &detail.moves)))
    };
    Ok(frame(view, &format!("{project} {version}"), Refresh::Idle, content))
}

fn facts(view: &View, run: &Report) -> Markup {
    let project = &run.project;
    let previous = run.previous_version.as_ref().zip(run.version.as_ref()).map(|(previous, own)| {
        html! { (view.version(project, previous)) " · " a href=(view.diff(project, previous, own)) { "Compare" } }
    });
    let facts = [
        ("Previous", previous),
        ("Source", run.source_commit.as_deref().map(short)),
        (
            "Tag",
            run.tag
                .as_ref()
                .filter(|_| run.outcome == Outcome::Released)
                .map(|tag| html! { code { (tag) } }),
        ),
        ("Built against", contents::needs(view, run)),
    ];
    html! {
        p.muted.lead {
            (view.run(run.run.unwrap_or_default())) " · started " (parts::cause(run.trigger, &run.by))
            " on " (view.clock(project).absolute(run.started_at))
        }
        (parts::facts(facts))
    }
}

/// A row for each channel that has the project or had this release.
fn standing(view: &View, detail: &ReleaseDetail, Channels(all): &Channels) -> Markup {
    let ReleaseDetail { project, version, channels, .. } = detail;
    let is_offered = channels.iter().any(|it| it.state != ChannelState::Withdrawn);
    let has_needs = detail.run.as_ref().is_some_and(|run| !run.needs.is_empty());
    let release = ReleaseId { project: project.clone(), version: version.clone() };
    let promote = |to: &Channel| Action::Promote {
        project: project.clone(),
        version: version.to_string(),
        to: to.clone(),
        with_needs: has_needs,
        accept_abi_break: false,
    };
    html! {
        ul.rows.channels {
            @for (name, listing) in all {
                @let state = channels.iter().find(|it| it.name == *name).map(|it| it.state);
                @let current = listing.current(project).map(|release| &release.version);
                li {
                    span.name { (name) }
                    span {
                        @match state {
                            Some(ChannelState::Current) => (parts::pill(Mark::Good, "current")),
                            Some(ChannelState::Offered) => (parts::pill(Mark::Quiet, "still offered")),
                            Some(ChannelState::Withdrawn) => (parts::pill(Mark::Back, "withdrawn")),
                            None => span.muted { "Not offered" },
                        }
                    }
                    span.detail {
                        @if let Some(current) = current.filter(|current| *current != version) {
                            "It has " (view.version(project, current)) " · "
                            a href=(view.diff(project, current.min(version), current.max(version))) { "Compare" }
                        }
                    }
                    span.buttons {
                        @if matches!(state, Some(ChannelState::Current | ChannelState::Offered)) {
                            (view.button("Roll back…", &Action::rollback(&RollbackRequest::of(&release, name))))
                        } @else if state.is_none() && is_offered && current < Some(version) {
                            (view.button("Promote…", &promote(name)))
                        }
                    }
                }
            }
        }
        @if is_offered && view.operator().is_some() {
            form.inline id="promote" action=(view.to("actions/new")) {
                input type="hidden" name="action" value="promote";
                input type="hidden" name="project" value=(project);
                input type="hidden" name="version" value=(version);
                @if has_needs { input type="hidden" name="with_needs" value="true"; }
                label { "A new channel" input name="to" required placeholder="name"; }
                button { "Promote…" }
            }
        }
    }
}

fn moves(view: &View, moves: &[Report]) -> Markup {
    html! {
        ol.rows.runs {
            @for run in moves {
                li {
                    (view.run(run.run.unwrap_or_default()))
                    span { (parts::badge(run.kind, run.outcome)) }
                    span.what { (run.channel) span.muted { " · " (parts::cause(run.trigger, &run.by)) } }
                    span.muted { (view.clock(&run.project).absolute(run.started_at)) }
                }
            }
        }
    }
}
