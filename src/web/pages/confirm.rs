//! `/actions/new`: shows what an action will do, and starts it if that is still true when the form
//! comes back.

use std::sync::Arc;

use anyhow::Result;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect};
use debwright_base::error::Diagnostic;
use debwright_engine::channels::requests;
use debwright_engine::journal::Journal;
use debwright_model::{Outcome, Report};
use maud::{Markup, html};
use serde_json::Value;

use super::layout::{Refresh, frame};
use super::parts::{self, Mark, notice, prose};
use super::sign_in::session_form;
use super::view::View;
use super::{contents, diff};
use crate::commands::action::{Action, Request, Work};
use crate::commands::preview::{MovePreview, Preview};
use crate::web::acting::{self, Started};
use crate::web::params::Params;
use crate::web::refusal::{Answer, Refusal, is_conflict};
use crate::web::site::{Shared, Site};

fn wrong(error: serde_json::Error) -> Refusal {
    Refusal::bad_request(format!("wrong action: {error}"))
}

/// A query has only text, where the action has numbers and flags too.
fn action_in(Params(fields): &Params) -> Answer<Action> {
    const TYPED: [&str; 7] = [
        "run",
        "after",
        "force",
        "with_needs",
        "with_dependants",
        "all_releases",
        "accept_abi_break",
    ];
    let typed = |(name, text): (&String, &String)| {
        let value = if TYPED.contains(&name.as_str()) { text.parse::<Value>().ok() } else { None };
        (name.clone(), value.unwrap_or_else(|| text.trim().into()))
    };
    serde_json::from_value(fields.iter().map(typed).collect()).map_err(wrong)
}

pub async fn page(State(site): Shared, view: View) -> Answer {
    let action = action_in(&view.params)?;
    show(site, view, action, None).await
}

pub async fn submit(State(site): Shared, view: View, headers: HeaderMap, body: Body) -> Answer {
    let (session, form) = session_form(&site, &headers, body).await?;
    let operator = session.operator.ok_or_else(|| {
        Refusal::new(StatusCode::FORBIDDEN, "nothing was done, since only operators can act")
    })?;
    let request: Request = serde_json::from_str(form.require("request")?).map_err(wrong)?;
    let action = request.action.unpinned();
    let id = match acting::start(&site, &operator, request, form.get("form").map(String::from))
        .await
    {
        Ok(Started::New(id)) => id,
        Ok(Started::Repeated(record)) => record.id,
        Err(error) if is_conflict(&error) => {
            let earlier = form.get("shown").unwrap_or_default().lines().map(String::from).collect();
            return show(site, view, action, Some(earlier)).await;
        }
        Err(error) => return Err(error.into()),
    };
    Ok(Redirect::to(&view.to(&format!("actions/{id}"))).into_response())
}

/// `earlier` has the sentences of a plan that was confirmed, and that no longer holds.
async fn show(site: Arc<Site>, view: View, action: Action, earlier: Option<Vec<String>>) -> Answer {
    let Some(operator) = view.operator() else {
        return Ok(Redirect::to(&view.sign_in()).into_response());
    };
    match acting::preview(&site, operator, action).await {
        Ok(preview) => {
            let render = move |_: &Site, journal: &Journal| {
                Ok(plan_page(&view, journal, &preview, earlier.as_deref())?.into_response())
            };
            site.work(render).await
        }
        Err(error) if is_conflict(&error) => {
            Ok(refused_page(&view, &error, earlier.is_some()).into_response())
        }
        Err(error) => Err(error.into()),
    }
}

fn refused_page(view: &View, error: &anyhow::Error, was_confirmed: bool) -> Markup {
    let refusal = error.downcast_ref::<requests::Refusal>();
    let diagnostic = Diagnostic::of(error);
    let content = html! {
        div.heading { h1 { "This action is refused" } }
        section.card id="preview" {
            @if was_confirmed { div id="changed" { (notice(html! { "Nothing was done, because things have changed since you opened the page." })) } }
            div.notice.bad id="refusal" { (Mark::Bad.icon()) p.lines.sentence { (prose(&diagnostic.message)) (parts::hints(&diagnostic.hints)) } }
            @let alternative = refusal.and_then(|refusal| refusal.alternative.as_ref());
            @let alternative = alternative.and_then(|(request, effect)| Some((Action::instead(request)?, effect)));
            @if let Some((_, effect)) = &alternative { p.advice { "The button below offers an action that works. It " (effect) "." } }
            div.buttons {
                @if let Some((action, _)) = &alternative { (view.button(&label_of(action), action)) }
                a href=(view.to("")) { "Back to the projects" }
            }
        }
    };
    frame(view, "This action is refused", Refresh::Never, content)
}

fn label_of(action: &Action) -> String {
    match action {
        Action::Promote { to, with_needs: true, .. } => {
            format!("Promote to {to} with dependencies…")
        }
        Action::Promote { to, .. } => format!("Promote to {to}…"),
        Action::PromoteAll { from, to, .. } => format!("Promote everything from {from} to {to}…"),
        Action::Rollback { project, all_releases: true, .. } => {
            format!("Withdraw all of {project}…")
        }
        Action::Rollback { project, with_dependants: true, .. } => {
            format!("Roll back {project} with dependants…")
        }
        Action::Rollback { project, version, .. } => format!("Roll back {project} {version}…"),
        _ => "Go on…".to_owned(),
    }
}

/// The plan's sentences, with the commit that a release would build.
fn sentences(preview: &Preview) -> Vec<String> {
    let source = preview.prepared.request.action.source().filter(|_| preview.plan.is_some());
    let source = source.map(|commit| format!("It builds the commit {commit:.10}."));
    preview.prepared.will.iter().cloned().chain(source).collect()
}

fn plan_page(
    view: &View,
    journal: &Journal,
    preview: &Preview,
    earlier: Option<&[String]>,
) -> Result<Markup> {
    let Preview { prepared, plan, notes, rebuilds, moves, warnings } = preview;
    let (project, action, sentences) =
        (&prepared.project, &prepared.request.action, sentences(preview));
    let is_idle = plan.as_ref().is_some_and(|plan| plan.outcome == Outcome::Unchanged);
    let accepts = matches!(&prepared.work, Work::Promotion(request, _) if request.accept_abi_break);
    let is_grave = accepts
        || matches!(
            action,
            Action::Rollback { .. } | Action::AcceptAbiBreak { .. } | Action::Cancel { .. }
        );
    let stopped: Vec<_> = moves
        .iter()
        .filter(|planned| planned.effects.breaks_abi)
        .map(|planned| planned.shown.release.project.as_str())
        .collect();
    let go_back = html! { a href=(view.to(&format!("projects/{project}"))) { "Go back" } };
    let content = html! {
        div.heading { h1 { (prepared.title) } }
        section.card id="preview" {
            @if let Some(earlier) = earlier { (what_has_changed(earlier, &sentences)) }
            @if let Some(plan) = plan { (dry_run(view, plan)) }
            @for warning in warnings { (notice(prose(warning))) }
            @if is_idle {
                div.buttons { (view.button("Release anyway…", &Action::release(project, true))) (go_back) }
            } @else {
                ul.will { @for sentence in &sentences { li { (sentence) } } }
                @if let Work::Promotion(request, _) = &prepared.work && !accepts && !stopped.is_empty() {
                    div.notice.bad id="stopped" {
                        (Mark::Bad.icon())
                        p { strong { "The ABI gate stops this promotion at " (stopped.join(", ")) "." } " Its findings are below. Nothing is promoted unless you accept them." }
                    }
                    @let accepting = Action::promotion(&requests::PromotionRequest { accept_abi_break: true, ..request.clone() });
                    div.buttons { @if let Some(action) = accepting { (view.button("Accept the break…", &action)) } (go_back) }
                } @else {
                    form.buttons method="post" action=(view.to("actions")) {
                        (view.form_token())
                        input type="hidden" name="form" value=(hex::encode(rand::random::<[u8; 16]>()));
                        input type="hidden" name="request" value=(serde_json::to_string(&prepared.request)?);
                        input type="hidden" name="shown" value=(sentences.join("\n"));
                        button.primary.bad[is_grave] id="confirm" { (prepared.title) }
                        (go_back)
                    }
                }
            }
        }
        @if let (Action::AcceptAbiBreak { run, .. }, Work::Release(_)) = (action, &prepared.work) {
            @let report = journal.existing_run(*run)?;
            section.card id="abi" {
                h2 { "What " (view.run(*run)) " has found" }
                (contents::abi(view, &report))
                @if report.abi.is_empty() { @if let Some(failure) = &report.error { p.lines { (prose(&failure.message)) (parts::hints(&failure.hints)) } } }
            }
        }
        @for planned in moves { (moved_release(view, planned, matches!(prepared.work, Work::Rollback(..)))) }
        @if let Some(notes) = notes.as_ref().filter(|notes| notes.count() > 0) {
            section.card id="notes" { h2 { "Changes in " (project) } (contents::changes(notes)) }
        }
        @for rebuild in rebuilds {
            section.card.rebuild { h2 { "Changes in " (view.project(&rebuild.project)) ", which is rebuilt" @if let Some(version) = &rebuild.version { " as " span.version { (version) } } } (contents::changes(&rebuild.notes)) }
        }
    };
    Ok(frame(view, &prepared.title, Refresh::Never, content))
}

fn what_has_changed(earlier: &[String], now: &[String]) -> Markup {
    let only_in = |label: &str, these: &[String], those: &[String]| {
        html! { @for sentence in these.iter().filter(|sentence| !those.contains(sentence)) { p { span.muted { (label) } (sentence) } } }
    };
    html! {
        div.notice.warn id="changed" {
            (Mark::Warning.icon())
            div {
                p { strong { "Nothing was done, because things have changed since you opened the page." } " Check the new plan, and confirm again." }
                (only_in("Before: ", earlier, now))
                (only_in("Now: ", now, earlier))
            }
        }
    }
}

fn dry_run(view: &View, plan: &Report) -> Markup {
    html! {
        p.plan {
            @match (&plan.error, &plan.version, plan.run) {
                (Some(failure), ..) => { strong { "As things stand, it would fail: " } (prose(&failure.message)) (parts::hints(&failure.hints)) }
                (_, Some(version), Some(run)) => { "It resumes " (view.run(run)) ", as " strong.version { (version) } ". Any later commits of " (plan.project) " wait for its next release." }
                (_, Some(version), None) => {
                    "As things stand, it makes " strong.version { (version) }
                    @if let Some(commit) = &plan.source_commit { " from the commit " (parts::short(commit)) } "."
                }
                (_, None, _) => {
                    "Nothing has changed"
                    @if let Some(last) = &plan.previous_version { " since " (view.version(&plan.project, last)) } "."
                }
            }
        }
        @for warning in &plan.warnings { (notice(prose(warning))) }
    }
}

fn moved_release(
    view: &View,
    MovePreview { shown, effects }: &MovePreview,
    is_rollback: bool,
) -> Markup {
    let (project, version) = (&shown.release.project, &shown.release.version);
    html! {
        section.card.move {
            div.label.wraps {
                h2 { (view.named_version(project, version)) @if is_rollback { " will be withdrawn" } }
                @if let Some(other) = &shown.previous_version {
                    a href=(view.diff(project, other.min(version), other.max(version))) { "Compare with " (other) }
                }
            }
            @for (stretch, verb) in [(&effects.gained, "gain"), (&effects.lost, "lose")] {
                @if !(stretch.changes.is_empty() && stretch.accepted_breaks.is_empty()) {
                    h3.part { "Clients " (verb) " " (stretch.summary()) }
                    (diff::changes(view, project, stretch))
                }
            }
            @if effects.gained.changes.is_empty() && effects.lost.changes.is_empty() { p.muted { "No source changes." } }
            @if !effects.skipped_checks.is_empty() {
                @let names: Vec<_> = effects.skipped_checks.iter().map(String::as_str).collect();
                p.small.muted.advice { "Its release skipped these checks: " (names.join(", ")) "." }
            }
            @if !effects.checks.is_empty() { h3.part { "ABI" } }
            @for check in &effects.checks {

                p.small.lines { (Mark::of_check(check.status).named(check.status.as_str())) " " (check.target.label(&check.name)) ": " (prose(&check.detail)) }
            }
            div.changes.exports { @for library in &effects.abi { h3 { (library.soname) } div { (contents::symbols(library)) } } }
        }
    }
}
