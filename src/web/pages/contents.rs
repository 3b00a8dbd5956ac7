//! What a release holds, as its own page and its run's show it.

use debwright_base::text;
use debwright_model::notes::{self, Change, Heading, Notes};
use debwright_model::{AbiChange, Artifact, Report};
use maud::{Markup, html};

use super::parts::{link, notice, short, ticket};
use super::view::View;

const SYMBOLS: usize = 200;

pub fn changes(notes: &Notes) -> Markup {
    let change = |change: &Change| {
        html! {
            p { (change.summary) }
            p.muted.small {
                (short(&change.commit)) " · " (change.author)
                @for other in change.tickets.iter().skip(1) { " · " (ticket(other)) }
                @for review in &change.reviews { " · " (link("review", Some(review))) }
                @if !change.files.is_empty() { " · " (text::list(&change.files, 3, change.more_files)) }
            }
        }
    };
    html! {
        div.changes {
            @for (heading, item) in notes.headed() {
                @match heading {
                    Some(Heading::Ticket(first)) => h3 { (ticket(first)) },
                    Some(Heading::Plain(_)) => h3.muted { "Other changes" },
                    None => {}
                }
                div { (change(item)) }
            }
        }
        @if notes.count() == 0 { p.muted { "No source changes since the last release." } }
        @if let Some(line) = notes::left_out(notes.more_changes) { p.muted { (line) } }
    }
}

/// `download` gives a package's address by its file's name, and `why_not` says why one has none.
pub fn packages(
    packages: &[Artifact],
    download: impl Fn(&Artifact, &str) -> Option<String>,
    why_not: &str,
) -> Markup {
    html! {
        ul.rows.packages {
            @for package in packages {
                @let file = package.path.file_name().unwrap_or_default().to_string_lossy();
                li {
                    @if let Some(address) = download(package, &file) {
                        a href=(address) download { (file) }
                    } @else { span { (file) span.muted { " (" (why_not) ")" } } }
                    span.figure { (indicatif::HumanBytes(package.size)) }
                    span.sum.muted.small { "SHA-256 " code { (package.sha256) } }
                }
            }
        }
    }
}

pub fn needs(view: &View, report: &Report) -> Option<Markup> {
    (!report.needs.is_empty()).then(|| {
        html! { @for need in &report.needs { div { (need.project) " " (view.version(&need.project, &need.version)) } } }
    })
}

pub fn symbols(library: &AbiChange) -> Markup {
    let list = |what: &str, names: &[String], unlisted: usize| {
        let count = names.len() + unlisted;
        html! {
            @if count > 0 {
                details open[count <= 10] {
                    summary { (text::counted(count, "symbol")) " " (what) }
                    ul.symbols { @for name in names.iter().take(SYMBOLS) { li { code { (name) } } } }
                    @if count > SYMBOLS { p.muted.small { "And " (count - names.len().min(SYMBOLS)) " more." } }
                }
            }
        }
    };
    html! {
        (list("removed", &library.removed, library.more_removed))
        (list("added", &library.added, library.more_added))
        @if let Some(changed) = &library.changed {
            pre tabindex="0" role="group" aria-label="Incompatible changes" { code { (changed) } }
        } @else if library.added.is_empty() && library.removed.is_empty() { p.muted { "The same symbols." } }
    }
}

pub fn abi(view: &View, report: &Report) -> Markup {
    html! {
        @if let Some(accepted) = &report.abi_break_accepted {
            (notice(html! {
                "A break was accepted by " (accepted.by) " on " (view.clock(&report.project).absolute(accepted.at)) ": " span.lines { (accepted.what) }
            }))
        }
        div.changes { @for library in &report.abi { h3 { (library.soname) } div { (symbols(library)) } } }
    }
}
