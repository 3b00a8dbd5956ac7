//! The frame around the content of every page.

use maud::{DOCTYPE, Markup, html};

use super::parts;
use super::view::View;

/// How often the script refreshes a page.
#[derive(Clone, Copy, PartialEq)]
pub enum Refresh {
    Never,
    Idle,
    /// Something on the page is running.
    Busy,
}

impl Refresh {
    pub fn busy_if(running: bool) -> Self {
        if running { Self::Busy } else { Self::Idle }
    }
}

/// Renders a titled section. A section that is not shown is still in the page, so that the script
/// can fill it later.
pub fn section(id: &str, title: &str, is_shown: bool, content: Markup) -> Markup {
    html! { section.card id=(id) data-live hidden[!is_shown] { h2 { (title) } (content) } }
}

/// Renders a complete HTML document around the content.
pub fn frame(view: &View, title: &str, refresh: Refresh, content: Markup) -> Markup {
    let refresh_seconds = match refresh {
        Refresh::Never => None,
        Refresh::Idle => Some(5),
        Refresh::Busy => Some(1),
    };
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · debwright" }
                link rel="stylesheet" href=(view.url("assets/style.css"));
                link rel="icon" href=(view.url("assets/icon.svg"));
                script defer src=(view.url("assets/live.js")) {}
            }
            body data-refresh=[refresh_seconds] {
                a.skip href="#main" { "Skip to content" }
                (site_header(view))
                main id="main" {
                    div id="stale" role="status" hidden {
                        (parts::notice(html! {
                            "The daemon does not answer, so this page may be out of date."
                        }))
                    }
                    (content)
                }
                footer { "debwright " (env!("CARGO_PKG_VERSION")) }
            }
        }
    }
}

fn site_header(view: &View) -> Markup {
    html! {
        header.site {
            a.brand href=(view.url("")) {
                img src=(view.url("assets/icon.svg")) alt="" width="20" height="20";
                "debwright"
            }
            form.search role="search" action=(view.url("find")) {
                input type="search" name="text" value=[view.params.get("text")]
                    required maxlength="200"
                    aria-label="Find a ticket, a commit or words"
                    placeholder="Find a ticket or commit";
            }
            nav id="site" data-live aria-label="Site" {
                a href=(view.url("")) { "Projects" }
                a href=(view.url("runs")) { "Runs" }
                @if view.has_operators() { a href=(view.url("actions")) { "Actions" } }
                a href=(view.url("apt/")) { "Repository" }
                @if let Some(session) = &view.signed_in {
                    form method="post" action=(view.url("sign-out")) {
                        (view.form_token())
                        button id="sign-out" {
                            "Sign out"
                            @if let Some(name) = &session.operator { " " (name) }
                        }
                    }
                } @else if view.has_operators() {
                    a href=(view.sign_in_url()) { "Sign in" }
                }
            }
        }
    }
}
