//! `/diff`: compares two releases or channels of a project.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use debwright_engine::journal::Journal;
use debwright_engine::queries::diff::{Diff, ReleaseRange, Side};
use debwright_engine::queries::differences::Differences;
use debwright_engine::queries::releases;
use debwright_model::ProjectName;
use debwright_model::version::Version;
use indicatif::HumanBytes;
use maud::{Markup, html};

use super::contents;
use super::layout::{Refresh, frame};
use super::parts::{self, notice, short_commit};
use super::view::View;
use crate::commands::action::Action;
use crate::web::error::{HttpError, HttpResult};
use crate::web::site::SiteState;

pub async fn diff(State(site): SiteState, view: View) -> HttpResult {
    site.with_journal(move |site, journal| {
        if view.params.get("project").is_none() && site.config.projects.len() > 1 {
            return Ok(project_choice_page(&view).into_response());
        }
        page(&view, journal)
    })
    .await
}

/// Renders the form and the comparison. If the comparison fails, the page keeps the form and shows
/// the error, so that the visitor can correct the input.
fn page(view: &View, journal: &Journal) -> HttpResult {
    let project = releases::pick_project(&view.config, journal, view.params.get("project"))?;
    let from = view.params.version("from").unwrap_or_default();
    let to = view.params.version("to").unwrap_or_default();
    let diff = if from.is_empty() || to.is_empty() {
        Ok(None)
    } else {
        Diff::read(&view.config, journal, Some(project.as_str()), (&from, &to))
            .map(Some)
            .map_err(HttpError::from)
    };
    let channels = releases::current(&view.config, &project)?;

    let content = html! {
        div.heading { h1 { "Compare " (view.project_link(&project)) } }
        (form(view, &project, &from, &to))
        @if let Err(error) = &diff {
            (notice(html! { (parts::prose(&error.message)) (parts::hints(&error.hints)) }))
        }
        nav.buttons id="onward" aria-label="Related pages" {
            @if let Ok(Some(diff)) = &diff {
                (promotion_button(view, diff))
                a href=(view.diff_url(&project, &to, &from)) { "Swap the two" }
            }
            @for (channel, version) in &channels {
                span { span.muted { (channel) } " " (view.version_link(&project, version)) }
            }
            a href=(view.url(&format!("projects/{project}#releases"))) { "All releases" }
        }
        @if let Ok(Some(diff)) = &diff { (comparison(view, diff)) }
    };
    let status = diff.err().map_or(StatusCode::OK, |error| error.status);
    let page = frame(view, &format!("Compare {project}"), Refresh::Never, content);
    Ok((status, page).into_response())
}

fn project_choice_page(view: &View) -> Markup {
    let from = view.params.version("from").unwrap_or_default();
    let to = view.params.version("to").unwrap_or_default();
    let content = html! {
        div.heading { h1 { "Compare" } }
        section.card {
            h2 { "Which project?" }
            p.pills {
                @for name in view.config.projects.keys() {
                    a href=(view.diff_url(name, &from, &to)) { (name) }
                }
            }
        }
    };
    frame(view, "Compare", Refresh::Never, content)
}

/// Offers a promotion if the diff compares a channel with a later release.
fn promotion_button(view: &View, diff: &Diff) -> Markup {
    match &diff.from.channel {
        Some(channel) if diff.from.version < diff.to.version => {
            let action = Action::Promote {
                project: diff.project.clone(),
                version: diff.to.version.to_string(),
                to: channel.clone(),
                with_needs: view.config.stack.dependency_count(&diff.project) > 0,
                accept_abi_break: false,
                drop_changes: false,
            };
            view.action_button(&format!("Promote to {channel}…"), &action)
        }
        _ => html! {},
    }
}

/// Renders the form that selects the two sides of a comparison.
pub fn form(view: &View, project: &ProjectName, from: &str, to: &str) -> Markup {
    html! {
        form.inline id="compare" action=(view.url("diff")) {
            input type="hidden" name="project" value=(project);
            label {
                "From" input name="from" value=(from) required placeholder="channel or version";
            }
            label {
                "To" input name="to" value=(to) required placeholder="channel or version";
            }
            button { "Compare" }
        }
    }
}

fn side_label(view: &View, project: &ProjectName, side: &Side) -> Markup {
    html! {
        @if let Some(channel) = &side.channel { (channel) " " }
        (view.version_link(project, &side.version))
    }
}

fn comparison(view: &View, diff: &Diff) -> Markup {
    let project = &diff.project;
    if diff.is_same_release() {
        return html! {
            section.card.empty {
                h2 { "The same release" }
                p { "Both are " (view.version_link(project, &diff.to.version)) "." }
            }
        };
    }

    let from = side_label(view, project, &diff.from);
    let to = side_label(view, project, &diff.to);
    let gained_title = html! { "In " (to) ", and not in " (from) };
    let lost_title = html! { "In " (from) ", and not in " (to) };
    let no_change = if diff.warnings.is_empty() { "No change." } else { "No change is known." };
    html! {
        @for warning in &diff.warnings { (notice(html! { (warning) "." })) }
        @if !diff.needs.is_empty() { (dependencies_section(view, diff)) }
        (changes_section(view, "gained", project, &diff.gained, gained_title))
        (changes_section(view, "lost", project, &diff.lost, lost_title))
        (difference_sections(&diff.differences, no_change))
    }
}

fn dependencies_section(view: &View, diff: &Diff) -> Markup {
    let version_or_none = |project: &ProjectName, version: Option<&Version>| match version {
        Some(version) => view.version_link(project, version),
        None => html! { "none" },
    };
    html! {
        section.card id="needs" {
            h2 { "Dependencies" }
            ul.rows.tools {
                @for dependency in &diff.needs {
                    @let project = &dependency.project;
                    li {
                        span { (view.project_link(project)) }
                        span.detail {
                            (version_or_none(project, dependency.from.as_ref())) " → "
                            (version_or_none(project, dependency.to.as_ref()))
                            @if let (Some(from), Some(to)) = (&dependency.from, &dependency.to) {
                                " · " a href=(view.diff_url(project, from, to)) { "Compare" }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// Renders how the exports, the packages and the toolchain differ. `no_change` is the text of a
/// section that has no differences.
fn difference_sections(differences: &Differences, no_change: &str) -> Markup {
    let Differences { exports, packages, toolchain } = differences;
    let size =
        |size: Option<u64>| size.map(|size| HumanBytes(size).to_string()).unwrap_or_default();
    html! {
        section.card id="exports" {
            h2 { "Exports" }
            div.changes {
                @for library in exports {
                    h3 { (library.change.title()) p.muted.small { (library.target_names()) } }
                    div { (contents::symbols(&library.change.symbols)) }
                }
            }
            @if exports.is_empty() { p.muted { (no_change) } }
        }
        section.card id="packages" hidden[packages.is_empty()] {
            h2 { "Packages" }
            ul.rows.sizes {
                @for package in packages {
                    li {
                        span { (package.name) " " span.muted.small { (package.target) } }
                        span.figure { (size(package.to_size.or(package.from_size))) }
                        span.figure { (package.growth()) }
                        @for entry in &package.depends_removed {
                            span.sum.small { "No longer depends on " code { (entry) } }
                        }
                        @for entry in &package.depends_added {
                            span.sum.small { "Now depends on " code { (entry) } }
                        }
                    }
                }
            }
        }
        section.card id="toolchain" {
            h2 { "Toolchain" }
            ul.rows.tools {
                @for tool in toolchain {
                    li {
                        span { (tool.change.name) " " span.muted.small { (tool.target_names()) } }
                        span.detail {
                            (tool.change.from.as_deref().unwrap_or("none")) " → "
                            (tool.change.to.as_deref().unwrap_or("none"))
                        }
                    }
                }
            }
            @if toolchain.is_empty() { p.muted { (no_change) } }
        }
    }
}

/// Renders the changes that only one side has, if that side has any releases of its own.
fn changes_section(
    view: &View,
    id: &str,
    project: &ProjectName,
    range: &ReleaseRange,
    title: Markup,
) -> Markup {
    html! {
        @if range.releases > 0 {
            section.card id=(id) {
                div.label.wraps { h2 { (title) } span.muted { (range.summary()) } }
                (changes(view, project, range))
            }
        }
    }
}

/// Renders the accepted ABI breaks and the changes of a range of releases. A release of a project
/// other than `compared` is labelled with its project's name.
pub fn changes(view: &View, compared: &ProjectName, range: &ReleaseRange) -> Markup {
    let release_link = |project: &ProjectName, version: &Version| {
        if project == compared {
            view.version_link(project, version)
        } else {
            view.named_version_link(project, version)
        }
    };
    html! {
        @for accepted in &range.accepted_breaks {
            (notice(html! {
                strong { "An ABI break in " (release_link(&accepted.project, &accepted.release)) }
                ", accepted by " (accepted.acceptance.by) ": "
                span.lines { (accepted.acceptance.what) }
            }))
        }
        div.changes {
            @for group in range.by_ticket() {
                @match group[0].tickets.first() {
                    Some(first) => h3 { (parts::ticket(first)) },
                    None => h3.muted { "Other changes" },
                }
                @for change in group {
                    div {
                        p { (change.summary) }
                        p.muted.small {
                            a href={ (view.url("find")) "?text=" (change.commit) } {
                                (short_commit(&change.commit))
                            }
                            " · " (change.author)
                            @for other in change.tickets.iter().skip(1) {
                                " · " (parts::ticket(other))
                            }
                            " · " (release_link(&change.project, &change.release))
                        }
                    }
                }
            }
        }
    }
}
