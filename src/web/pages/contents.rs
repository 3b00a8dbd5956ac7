//! The contents of a release, as both the release's page and its run's page show them.

use debwright_base::text;
use debwright_model::notes::{self, Change, Heading, Notes};
use debwright_model::{AbiChange, Artifact, Report};
use indicatif::HumanBytes;
use maud::{Markup, html};

use super::parts::{link, notice, short_commit, ticket};
use super::view::View;

const MAX_SYMBOLS: usize = 200;

/// Renders the release notes, grouped by ticket.
pub fn changes(notes: &Notes) -> Markup {
    html! {
        div.changes {
            @for (heading, change) in notes.changes_with_headings() {
                @match heading {
                    Some(Heading::Ticket(first)) => h3 { (ticket(first)) },
                    Some(Heading::Plain(_)) => h3.muted { "Other changes" },
                    None => {}
                }
                div { (change_entry(change)) }
            }
        }
        @if notes.count() == 0 { p.muted { "No source changes since the last release." } }
        @if let Some(line) = notes::left_out(notes.more_changes) { p.muted { (line) } }
    }
}

fn change_entry(change: &Change) -> Markup {
    html! {
        p { (change.summary) }
        p.muted.small {
            (short_commit(&change.commit)) " · " (change.author)
            @for other in change.tickets.iter().skip(1) { " · " (ticket(other)) }
            @for review in &change.reviews { " · " (link("review", Some(review))) }
            @if !change.files.is_empty() { " · " (text::list(&change.files, 3, change.more_files)) }
        }
    }
}

/// Lists packages. `download_url` gets a package and its file name. If it returns `None`, the list
/// shows `unavailable_reason` in place of a link.
pub fn packages(
    packages: &[Artifact],
    download_url: impl Fn(&Artifact, &str) -> Option<String>,
    unavailable_reason: &str,
) -> Markup {
    html! {
        ul.rows.packages {
            @for package in packages {
                @let file = package.path.file_name().unwrap_or_default().to_string_lossy();
                li {
                    @if let Some(url) = download_url(package, &file) {
                        a href=(url) download { (file) }
                    } @else {
                        span { (file) span.muted { " (" (unavailable_reason) ")" } }
                    }
                    span.figure { (HumanBytes(package.size)) }
                    span.sum.muted.small { "SHA-256 " code { (package.sha256) } }
                }
            }
        }
    }
}

/// Lists the releases of dependencies that the run was built against, if there are any.
pub fn dependencies(view: &View, report: &Report) -> Option<Markup> {
    if report.needs.is_empty() {
        return None;
    }
    Some(html! {
        @for dependency in &report.needs {
            div { (view.named_version_link(&dependency.project, &dependency.version)) }
        }
    })
}

/// Renders the symbols that a library has lost and gained, and its incompatible changes.
pub fn symbols(library: &AbiChange) -> Markup {
    html! {
        (symbol_list("removed", &library.removed, library.more_removed))
        (symbol_list("added", &library.added, library.more_added))
        @if let Some(changed) = &library.changed {
            pre tabindex="0" role="group" aria-label="Incompatible changes" { code { (changed) } }
        } @else if library.added.is_empty() && library.removed.is_empty() {
            p.muted { "The same symbols." }
        }
    }
}

/// Renders a collapsible list. `unlisted` counts the symbols whose names were not recorded.
fn symbol_list(verb: &str, names: &[String], unlisted: usize) -> Markup {
    let count = names.len() + unlisted;
    html! {
        @if count > 0 {
            details open[count <= 10] {
                summary { (text::counted(count, "symbol")) " " (verb) }
                ul.symbols {
                    @for name in names.iter().take(MAX_SYMBOLS) { li { code { (name) } } }
                }
                @if count > MAX_SYMBOLS {
                    p.muted.small { "And " (count - names.len().min(MAX_SYMBOLS)) " more." }
                }
            }
        }
    }
}

/// Renders the ABI changes of each library, and who has accepted a break.
pub fn abi(view: &View, report: &Report) -> Markup {
    html! {
        @if let Some(accepted) = &report.abi_break_accepted {
            (notice(html! {
                "A break was accepted by " (accepted.by)
                " on " (view.clock(&report.project).absolute(accepted.at)) ": "
                span.lines { (accepted.what) }
            }))
        }
        div.changes {
            @for library in &report.abi { h3 { (library.soname) } div { (symbols(library)) } }
        }
    }
}
