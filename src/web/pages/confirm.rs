//! `/actions/new`: previews an action and asks the operator to confirm it.
//!
//! The action starts only if its plan is still the same when the form is submitted.

use std::sync::Arc;

use anyhow::Result;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect};
use debwright_base::error::Diagnostic;
use debwright_engine::channels::requests;
use debwright_engine::journal::Journal;
use debwright_model::{Outcome, ProjectName, ReleaseId, Report, RunId};
use itertools::Itertools;
use maud::{Markup, html};
use serde_json::Value;

use super::layout::{Refresh, frame};
use super::parts::{self, Mark, notice, prose};
use super::sign_in::read_session_form;
use super::view::View;
use super::{contents, diff};
use crate::commands::ReleaseArgs;
use crate::commands::action::{Action, Request, Work};
use crate::commands::preview::{OperationPreview, Preview};
use crate::web::acting::{self, Started};
use crate::web::error::{HttpError, HttpResult, is_conflict};
use crate::web::params::Params;
use crate::web::site::{Site, SiteState};

const PLAN_CHANGED: &str =
    "Nothing was done, because things have changed since you opened the page.";

fn invalid_action(error: serde_json::Error) -> HttpError {
    HttpError::bad_request(format!("invalid action: {error}"))
}

/// Parses an action from a query. A query contains only text, so the fields that are numbers or
/// flags are first parsed as JSON.
fn parse_action(Params(fields): &Params) -> HttpResult<Action> {
    const NON_TEXT_FIELDS: [&str; 9] = [
        "final",
        "drop_changes",
        "run",
        "after",
        "force",
        "with_needs",
        "with_dependants",
        "all_releases",
        "accept_abi_break",
    ];
    let to_json = |(name, text): (&String, &String)| {
        let value = if NON_TEXT_FIELDS.contains(&name.as_str()) {
            text.parse::<Value>().ok()
        } else {
            None
        };
        (name.clone(), value.unwrap_or_else(|| text.trim().into()))
    };
    serde_json::from_value(fields.iter().map(to_json).collect()).map_err(invalid_action)
}

/// Serves the preview of the action that the query describes.
pub async fn page(State(site): SiteState, view: View) -> HttpResult {
    let action = parse_action(&view.params)?;
    show_preview(site, view, action, None).await
}

/// Starts a confirmed action. If its plan has changed, it shows the new plan instead.
pub async fn submit(
    State(site): SiteState,
    view: View,
    headers: HeaderMap,
    body: Body,
) -> HttpResult {
    let (session, form) = read_session_form(&site, &headers, body).await?;
    let operator = session.operator.ok_or_else(|| {
        HttpError::new(StatusCode::FORBIDDEN, "nothing was done, since only operators can act")
    })?;
    let request: Request =
        serde_json::from_str(form.require("request")?).map_err(invalid_action)?;
    let action = request.action.unpinned();
    let form_id = form.get("form").map(String::from);

    let id = match acting::start(&site, &operator, request, form_id).await {
        Ok(Started::New(id)) => id,
        Ok(Started::Repeated(record)) => record.id,
        Err(error) if is_conflict(&error) => {
            let shown = form.get("shown").unwrap_or_default();
            let outdated_plan = shown.lines().map(String::from).collect();
            return show_preview(site, view, action, Some(outdated_plan)).await;
        }
        Err(error) => return Err(error.into()),
    };
    Ok(Redirect::to(&view.url(&format!("actions/{id}"))).into_response())
}

/// Plans the action and renders the result. `outdated_plan` contains the sentences of a plan that
/// the operator has confirmed, but that no longer applies.
async fn show_preview(
    site: Arc<Site>,
    view: View,
    action: Action,
    outdated_plan: Option<Vec<String>>,
) -> HttpResult {
    let Some(operator) = view.operator() else {
        return Ok(Redirect::to(&view.sign_in_url()).into_response());
    };
    match acting::preview(&site, operator, action).await {
        Ok(preview) => {
            let render = move |_: &Site, journal: &Journal| {
                Ok(plan_page(&view, journal, &preview, outdated_plan.as_deref())?.into_response())
            };
            site.with_journal(render).await
        }
        Err(error) if is_conflict(&error) => {
            let was_confirmed = outdated_plan.is_some();
            Ok(refused_page(&view, &error, was_confirmed).into_response())
        }
        Err(error) => Err(error.into()),
    }
}

/// Explains why an action is refused, and offers an alternative if there is one.
fn refused_page(view: &View, error: &anyhow::Error, was_confirmed: bool) -> Markup {
    let diagnostic = Diagnostic::of(error);
    let alternative = error
        .downcast_ref::<requests::Refusal>()
        .and_then(|refusal| refusal.alternative.as_ref())
        .and_then(|(request, effect)| Some((Action::from_alternative(request)?, effect)));

    let content = html! {
        div.heading { h1 { "This action is refused" } }
        section.card id="preview" {
            @if was_confirmed { div id="changed" { (notice(html! { (PLAN_CHANGED) })) } }
            div.notice.bad id="refusal" {
                (Mark::Bad.icon())
                p.lines.sentence { (prose(&diagnostic.message)) (parts::hints(&diagnostic.hints)) }
            }
            @if let Some((_, effect)) = &alternative {
                p.advice { "You can use the button below instead. It " (effect) "." }
            }
            div.buttons {
                @if let Some((action, _)) = &alternative {
                    (view.action_button(&button_label(action), action))
                }
                a href=(view.url("")) { "Back to the projects" }
            }
        }
    };
    frame(view, "This action is refused", Refresh::Never, content)
}

fn button_label(action: &Action) -> String {
    match action {
        Action::Promote { drop_changes: true, .. }
        | Action::PromoteAll { drop_changes: true, .. }
        | Action::PromoteSoaked { drop_changes: true, .. } => {
            "Promote and drop the changes…".to_owned()
        }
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
        _ => "Continue…".to_owned(),
    }
}

/// Returns the sentences that describe the plan, including the commit that a release would build.
fn plan_sentences(preview: &Preview) -> Vec<String> {
    let mut sentences = preview.prepared.sentences.clone();
    if preview.plan.is_some()
        && let Some(commit) = preview.prepared.request.action.source()
    {
        sentences.push(format!("It builds the commit {commit:.10}."));
    }
    sentences
}

fn plan_page(
    view: &View,
    journal: &Journal,
    preview: &Preview,
    outdated_plan: Option<&[String]>,
) -> Result<Markup> {
    let Preview { prepared, plan, notes, rebuilds, operations, warnings } = preview;
    let project = &prepared.project;
    let sentences = plan_sentences(preview);
    let is_unchanged = plan.as_ref().is_some_and(|plan| plan.outcome == Outcome::Unchanged);

    let content = html! {
        div.heading { h1 { (prepared.title) } }
        section.card id="preview" {
            @if let Some(outdated) = outdated_plan { (plan_changes(outdated, &sentences)) }
            @if let Some(plan) = plan { (dry_run(view, plan)) }
            @for warning in warnings { (notice(prose(warning))) }
            @if is_unchanged && let Work::Release(args) = &prepared.work {
                @let forced = ReleaseArgs { force: true, ..args.clone() };
                div.buttons {
                    (view.action_button("Release anyway…", &Action::release(project, &forced)))
                    (back_link(view, project))
                }
            } @else {
                ul.effects { @for sentence in &sentences { li { (sentence) } } }
                @if let Some(notice) = stopped_by_abi_gate(view, preview) {
                    (notice)
                } @else {
                    (confirmation_form(view, preview, &sentences)?)
                }
            }
        }
        @if let Action::AcceptAbiBreak { run, .. } = &prepared.request.action
            && matches!(prepared.work, Work::Release(_))
        {
            (abi_findings(view, journal, *run)?)
        }
        @for planned in operations { (affected_release(view, planned, &prepared.work)) }
        @if let Some(notes) = notes && notes.count() > 0 {
            section.card id="notes" { h2 { "Changes in " (project) } (contents::changes(notes)) }
        }
        @for rebuild in rebuilds {
            section.card.rebuild {
                h2 {
                    "Changes in " (view.project_link(&rebuild.project)) ", which is rebuilt"
                    @if let Some(version) = &rebuild.version { " as " span.version { (version) } }
                }
                (contents::changes(&rebuild.notes))
            }
        }
    };
    Ok(frame(view, &prepared.title, Refresh::Never, content))
}

fn back_link(view: &View, project: &ProjectName) -> Markup {
    html! { a href=(view.url(&format!("projects/{project}"))) { "Go back" } }
}

/// If the ABI gate would stop a promotion, renders a notice and a button that accepts the break.
fn stopped_by_abi_gate(view: &View, preview: &Preview) -> Option<Markup> {
    let Work::Promotion(request, _) = &preview.prepared.work else { return None };
    let breaking_projects: Vec<_> = preview
        .operations
        .iter()
        .filter(|planned| planned.effects.breaks_abi)
        .map(|planned| planned.shown.release.project.as_str())
        .collect();
    if request.accept_abi_break || breaking_projects.is_empty() {
        return None;
    }

    let accepting = requests::PromotionRequest { accept_abi_break: true, ..request.clone() };
    Some(html! {
        div.notice.bad id="stopped" {
            (Mark::Bad.icon())
            p {
                strong {
                    "The ABI gate stops this promotion at " (breaking_projects.join(", ")) "."
                }
                " Its findings are below. Nothing is promoted unless you accept them."
            }
        }
        div.buttons {
            @if let Some(action) = Action::promotion(&accepting) {
                (view.action_button("Accept the break…", &action))
            }
            (back_link(view, &preview.prepared.project))
        }
    })
}

/// Renders the form that starts the action. It includes the plan's sentences, so that the next page
/// can show the difference if the plan changes in the meantime.
fn confirmation_form(view: &View, preview: &Preview, sentences: &[String]) -> Result<Markup> {
    let prepared = &preview.prepared;
    let overrides_a_stop = match &prepared.work {
        Work::Promotion(request, _) => request.accept_abi_break || request.drop_changes,
        _ => false,
    };
    let is_dangerous = overrides_a_stop
        || matches!(
            prepared.request.action,
            Action::Rollback { .. } | Action::AcceptAbiBreak { .. } | Action::Cancel { .. }
        );
    let form_id = hex::encode(rand::random::<[u8; 16]>());

    Ok(html! {
        form.buttons method="post" action=(view.url("actions")) {
            (view.form_token())
            input type="hidden" name="form" value=(form_id);
            input type="hidden" name="request" value=(serde_json::to_string(&prepared.request)?);
            input type="hidden" name="shown" value=(sentences.join("\n"));
            button.primary.bad[is_dangerous] id="confirm" { (prepared.title) }
            (back_link(view, &prepared.project))
        }
    })
}

/// Renders the ABI break that has stopped a run.
fn abi_findings(view: &View, journal: &Journal, run: RunId) -> Result<Markup> {
    let report = journal.existing_run(run)?;
    Ok(html! {
        section.card id="abi" {
            h2 { "What " (view.run_link(run)) " has found" }
            (contents::abi(view, &report))
            @if report.abi.is_empty() && let Some(failure) = &report.error {
                p.lines { (prose(&failure.message)) (parts::hints(&failure.hints)) }
            }
        }
    })
}

/// Renders the sentences in which the current plan differs from the plan that was confirmed.
fn plan_changes(outdated: &[String], current: &[String]) -> Markup {
    let difference = |label: &str, plan: &[String], other_plan: &[String]| {
        html! {
            @for sentence in plan.iter().filter(|sentence| !other_plan.contains(sentence)) {
                p { span.muted { (label) } (sentence) }
            }
        }
    };
    html! {
        div.notice.warn id="changed" {
            (Mark::Warning.icon())
            div {
                p { strong { (PLAN_CHANGED) } " Check the new plan, and confirm again." }
                (difference("Before: ", outdated, current))
                (difference("Now: ", current, outdated))
            }
        }
    }
}

/// Summarises the dry run of a release.
fn dry_run(view: &View, plan: &Report) -> Markup {
    html! {
        p.plan {
            @match (&plan.error, &plan.version, plan.run) {
                (Some(failure), ..) => {
                    strong { "As things stand, it would fail: " }
                    (prose(&failure.message))
                    (parts::hints(&failure.hints))
                }
                (None, Some(version), Some(run)) => {
                    "It resumes " (view.run_link(run)) ", as " strong.version { (version) }
                    ". Any later commits of " (plan.project) " wait for its next release."
                }
                (None, Some(version), None) => {
                    "As things stand, it makes " strong.version { (version) }
                    @if let Some(commit) = &plan.source_commit {
                        " from the commit " (parts::short_commit(commit))
                    }
                    "."
                }
                (None, None, _) => {
                    "Nothing has changed"
                    @if let Some(last) = &plan.previous_version {
                        " since " (view.version_link(&plan.project, last))
                    }
                    "."
                }
            }
        }
        @for warning in &plan.warnings { (notice(prose(warning))) }
    }
}

/// Renders a release that the action promotes or withdraws, and what changes for clients.
fn affected_release(view: &View, planned: &OperationPreview, work: &Work) -> Markup {
    let OperationPreview { shown, effects } = planned;
    let ReleaseId { project, version } = &shown.release;
    html! {
        section.card.move {
            div.label.wraps {
                h2 {
                    (view.named_version_link(project, version))
                    @if matches!(work, Work::Rollback(..)) { " will be withdrawn" }
                }
                @if let Some(other) = &shown.previous_version {
                    a href=(view.diff_url(project, other.min(version), other.max(version))) {
                        "Compare with " (other)
                    }
                }
            }
            @for (range, verb) in [(&effects.gained, "gain"), (&effects.lost, "lose")] {
                @if !range.changes.is_empty() || !range.accepted_breaks.is_empty() {
                    h3.part { "Clients " (verb) " " (range.summary()) }
                    (diff::changes(view, project, range))
                }
            }
            @if effects.gained.changes.is_empty() && effects.lost.changes.is_empty() {
                p.muted { "No source changes." }
            }
            @if !effects.skipped_checks.is_empty() {
                @let names = effects.skipped_checks.iter().join(", ");
                p.small.muted.advice { "Its release skipped these checks: " (names) "." }
            }
            @if !effects.checks.is_empty() { h3.part { "ABI" } }
            @for check in &effects.checks {
                p.small.lines {
                    (Mark::of_check(check.status).labelled_icon(check.status.as_str())) " "
                    (check.target.label(&check.name)) ": " (prose(&check.detail))
                    (parts::hints(&check.hints))
                }
            }
            div.changes.exports {
                @for library in &effects.abi {
                    h3 { (library.soname) }
                    div { (contents::symbols(library)) }
                }
            }
        }
    }
}
