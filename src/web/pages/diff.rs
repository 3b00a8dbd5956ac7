//! `/diff`: what one release or channel has over another.

use axum::extract::State;
use indicatif::HumanBytes;
use maud::{Markup, html};

use super::contents;
use super::layout::{Refresh, frame};
use super::parts::{self, notice, short};
use super::view::View;
use crate::control::diff::{Diff, Side, Stretch};
use crate::control::differences::Differences;
use crate::control::releases;
use crate::model::ProjectName;
use crate::web::refusal::Answer;
use crate::web::site::Shared;

pub async fn diff(State(site): Shared, view: View) -> Answer<Markup> {
    site.work(move |site, journal| {
        let project = releases::pick_project(&site.config, journal, view.params.get("project"))?;
        let [from, to] = ["from", "to"].map(|name| view.params.version(name).unwrap_or_default());
        let is_asked = !from.is_empty() && !to.is_empty();
        let read = || Diff::read(&site.config, journal, Some(project.as_str()), (&from, &to));
        let diff = is_asked.then(read).transpose()?;
        let content = html! {
            div.heading { h1 { "Compare " (view.project(&project)) } }
            (form(&view, &project, &from, &to))
            @if let Some(diff) = &diff { (comparison(&view, diff)) }
        };
        Ok(frame(&view, &format!("Compare {project}"), Refresh::Never, content))
    })
    .await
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

pub fn comparison(view: &View, diff: &Diff) -> Markup {
    let Differences { exports, packages, toolchain } = &diff.differences;
    let (from, to) = (side(view, &diff.project, &diff.from), side(view, &diff.project, &diff.to));
    if diff.from.version == diff.to.version {
        return html! { section.card.empty { h2 { "The same release" } p { "Both are " (view.version(&diff.project, &diff.to.version)) "." } } };
    }
    let size =
        |size: Option<u64>| size.map(|size| HumanBytes(size).to_string()).unwrap_or_default();
    let unchanged = if diff.warnings.is_empty() { "No change." } else { "No change is known." };
    html! {
        @for warning in &diff.warnings { (notice(html! { (warning) "." })) }
        (stretch(view, "gained", &diff.gained, html! { "In " (to) ", and not in " (from) }))
        (stretch(view, "lost", &diff.lost, html! { "In " (from) ", and not in " (to) }))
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

fn stretch(view: &View, id: &str, stretch: &Stretch, title: Markup) -> Markup {
    html! {
        @if stretch.releases > 0 {
            section.card id=(id) {
                div.label.wraps { h2 { (title) } span.muted { (stretch.summary()) } }
                @for found in &stretch.accepted_breaks {
                    (notice(html! {
                        strong { "An ABI break in " (view.version(&found.project, &found.release)) } ", accepted by " (found.acceptance.by) ": "
                        span.lines { (found.acceptance.what) }
                    }))
                }
                div.changes {
                    @for group in stretch.by_ticket() {
                        @match group[0].tickets.first() {
                            Some(first) => h3 { (parts::ticket(first)) },
                            None => h3.muted { "No ticket" },
                        }
                        @for change in group {
                            div {
                                p { (change.summary) }
                                p.muted.small {
                                    (short(&change.commit)) " · " (change.author)
                                    @for other in change.tickets.iter().skip(1) { " · " (parts::ticket(other)) }
                                    " · " (view.version(&change.project, &change.release))
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
