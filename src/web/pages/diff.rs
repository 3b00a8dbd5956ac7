//! `/diff`: what one release or channel has over another.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use debwright_engine::queries::diff::{Diff, Side, Stretch};
use debwright_engine::queries::differences::Differences;
use debwright_engine::queries::releases;
use debwright_model::ProjectName;
use debwright_model::version::Version;
use indicatif::HumanBytes;
use maud::{Markup, html};

use super::contents;
use super::layout::{Refresh, frame};
use super::parts::{self, notice, short};
use super::view::View;
use crate::commands::action::Action;
use crate::web::refusal::{Answer, Refusal};
use crate::web::site::Shared;

pub async fn diff(State(site): Shared, view: View) -> Answer {
    site.work(move |site, journal| {
        if view.params.get("project").is_none() && site.config.projects.len() > 1 {
            return Ok(choice_of_projects(&view).into_response());
        }
        let project = releases::pick_project(&site.config, journal, view.params.get("project"))?;
        let [from, to] = ["from", "to"].map(|name| view.params.version(name).unwrap_or_default());
        let is_asked = !from.is_empty() && !to.is_empty();
        let read = || Diff::read(&site.config, journal, Some(project.as_str()), (&from, &to));
        let diff = is_asked.then(read).transpose().map_err(Refusal::from);
        let channels = releases::current(&site.config, &project)?;
        let content = html! {
            div.heading { h1 { "Compare " (view.project(&project)) } }
            (form(&view, &project, &from, &to))
            @if let Err(refusal) = &diff { (notice(html! { (parts::prose(&refusal.message)) (parts::hints(&refusal.hints)) })) }
            nav.buttons id="onward" aria-label="Related pages" {
                @if let Ok(Some(diff)) = &diff {
                    (promotion_button(&view, diff))
                    a href=(view.diff(&project, &to, &from)) { "Swap the two" }
                }
                @for (channel, version) in &channels { span { span.muted { (channel) } " " (view.version(&project, version)) } }
                a href={ (view.to(&format!("projects/{project}"))) "#releases" } { "All releases" }
            }
            @if let Ok(Some(diff)) = &diff { (comparison(&view, diff)) }
        };
        let status = diff.err().map_or(StatusCode::OK, |refusal| refusal.status);
        Ok((status, frame(&view, &format!("Compare {project}"), Refresh::Never, content)).into_response())
    })
    .await
}

fn choice_of_projects(view: &View) -> Markup {
    let [from, to] = ["from", "to"].map(|name| view.params.version(name).unwrap_or_default());
    let content = html! {
        div.heading { h1 { "Compare" } }
        section.card {
            h2 { "Which project?" }
            p.pills { @for name in view.config.projects.keys() { a href=(view.diff(name, &from, &to)) { (name) } } }
        }
    };
    frame(view, "Compare", Refresh::Never, content)
}

/// For a comparison of a channel with a later release.
fn promotion_button(view: &View, diff: &Diff) -> Markup {
    html! {
        @if let Some(to) = diff.from.channel.as_ref().filter(|_| diff.from.version < diff.to.version) {
            @let (project, version) = (diff.project.clone(), diff.to.version.to_string());
            @let with_needs = view.config.stack.dependency_count(&project) > 0;
            (view.button(&format!("Promote to {to}…"), &Action::Promote { project, version, to: to.clone(), with_needs, accept_abi_break: false }))
        }
    }
}

pub fn form(view: &View, project: &ProjectName, from: &str, to: &str) -> Markup {
    html! {
        form.inline id="compare" action=(view.to("diff")) {
            input type="hidden" name="project" value=(project);
            label { "From" input name="from" value=(from) required placeholder="channel or version"; }
            label { "To" input name="to" value=(to) required placeholder="channel or version"; }
            button { "Compare" }
        }
    }
}

fn side(view: &View, project: &ProjectName, side: &Side) -> Markup {
    html! { @if let Some(channel) = &side.channel { (channel) " " } (view.version(project, &side.version)) }
}

fn comparison(view: &View, diff: &Diff) -> Markup {
    let Differences { exports, packages, toolchain } = &diff.differences;
    let (from, to) = (side(view, &diff.project, &diff.from), side(view, &diff.project, &diff.to));
    if diff.is_same_release() {
        return html! { section.card.empty { h2 { "The same release" } p { "Both are " (view.version(&diff.project, &diff.to.version)) "." } } };
    }
    let size =
        |size: Option<u64>| size.map(|size| HumanBytes(size).to_string()).unwrap_or_default();
    let unchanged = if diff.warnings.is_empty() { "No change." } else { "No change is known." };
    html! {
        @for warning in &diff.warnings { (notice(html! { (warning) "." })) }
        @if !diff.needs.is_empty() {
            section.card id="needs" {
                h2 { "Dependencies" }
                ul.rows.tools {
                    @for need in &diff.needs {
                        @let version = |version: &Option<Version>| version.as_ref().map_or(html! { "none" }, |version| view.version(&need.project, version));
                        li {
                            span { (view.project(&need.project)) }
                            span.detail {
                                (version(&need.from)) " → " (version(&need.to))
                                @if let (Some(from), Some(to)) = (&need.from, &need.to) { " · " a href=(view.diff(&need.project, from, to)) { "Compare" } }
                            }
                        }
                    }
                }
            }
        }
        (stretch(view, "gained", &diff.project, &diff.gained, html! { "In " (to) ", and not in " (from) }))
        (stretch(view, "lost", &diff.project, &diff.lost, html! { "In " (from) ", and not in " (to) }))
        section.card id="exports" {
            h2 { "Exports" }
            div.changes {
                @for library in exports {
                    h3 { (library.change.title()) p.muted.small { (library.places()) } }
                    div { (contents::symbols(&library.change.symbols)) }
                }
            }
            @if exports.is_empty() { p.muted { (unchanged) } }
        }
        section.card id="packages" hidden[packages.is_empty()] {
            h2 { "Packages" }
            ul.rows.sizes {
                @for package in packages {
                    li {
                        span { (package.name) " " span.muted.small { (package.target) } }
                        span.figure { (size(package.to_size.or(package.from_size))) }
                        span.figure { (package.growth()) }
                        @for entry in &package.depends_removed { span.sum.small { "No longer depends on " code { (entry) } } }
                        @for entry in &package.depends_added { span.sum.small { "Now depends on " code { (entry) } } }
                    }
                }
            }
        }
        section.card id="toolchain" {
            h2 { "Toolchain" }
            ul.rows.tools {
                @for tool in toolchain {
                    li {
                        span { (tool.change.name) " " span.muted.small { (tool.places()) } }
                        span.detail { (tool.change.from.as_deref().unwrap_or("none")) " → " (tool.change.to.as_deref().unwrap_or("none")) }
                    }
                }
            }
            @if toolchain.is_empty() { p.muted { (unchanged) } }
        }
    }
}

fn stretch(
    view: &View,
    id: &str,
    project: &ProjectName,
    stretch: &Stretch,
    title: Markup,
) -> Markup {
    html! {
        @if stretch.releases > 0 {
            section.card id=(id) {
                div.label.wraps { h2 { (title) } span.muted { (stretch.summary()) } }
                (changes(view, project, stretch))
            }
        }
    }
}

/// A change of another project than `compared` has that project's name.
pub fn changes(view: &View, compared: &ProjectName, stretch: &Stretch) -> Markup {
    let release = |project: &ProjectName, version: &Version| {
        if project == compared {
            view.version(project, version)
        } else {
            view.named_version(project, version)
        }
    };
    html! {
        @for found in &stretch.accepted_breaks {
            (notice(html! {
                strong { "An ABI break in " (release(&found.project, &found.release)) } ", accepted by " (found.acceptance.by) ": "
                span.lines { (found.acceptance.what) }
            }))
        }
        div.changes {
            @for group in stretch.by_ticket() {
                @match group[0].tickets.first() {
                    Some(first) => h3 { (parts::ticket(first)) },
                    None => h3.muted { "Other changes" },
                }
                @for change in group {
                    div {
                        p { (change.summary) }
                        p.muted.small {
                            a href={ (view.to("find")) "?text=" (change.commit) } { (short(&change.commit)) } " · " (change.author)
                            @for other in change.tickets.iter().skip(1) { " · " (parts::ticket(other)) }
                            " · " (release(&change.project, &change.release))
                        }
                    }
                }
            }
        }
    }
}
