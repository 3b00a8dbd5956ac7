//! What every page has around its content.

use maud::{DOCTYPE, Markup, html};

use super::parts;
use super::view::View;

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

/// It is there even when it is empty, for the script to fill.
pub fn section(id: &str, title: &str, is_shown: bool, content: Markup) -> Markup {
    html! { section.card id=(id) data-live hidden[!is_shown] { h2 { (title) } (content) } }
}

pub fn frame(view: &View, title: &str, refresh: Refresh, content: Markup) -> Markup {
    let top = view.to("");
    let seconds = match refresh {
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
                link rel="stylesheet" href={ (top) "assets/style.css" };
                link rel="icon" href={ (top) "assets/icon.svg" };
                script defer src={ (top) "assets/live.js" } {}
            }
            body data-refresh=[seconds] {
                a.skip href="#main" { "Skip to content" }
                header.site {
                    a.brand href=(top) {
                        img src={ (top) "assets/icon.svg" } alt="" width="20" height="20";
                        "debwright"
                    }
                    form.search role="search" action={ (top) "find" } {
                        input type="search" name="text" value=[view.params.get("text")] required maxlength="200"
                            aria-label="Find a ticket, a commit or words" placeholder="Find a ticket or commit";
                    }
                    nav id="site" data-live aria-label="Site" {
                        a href=(top) { "Projects" }
                        a href={ (top) "runs" } { "Runs" }
                        @if view.has_operators() { a href={ (top) "actions" } { "Actions" } }
                        a href={ (top) "apt/" } { "Repository" }
                        @if let Some(session) = &view.signed_in {
                            form method="post" action={ (top) "sign-out" } {
                                (view.form_token())
                                button id="sign-out" { "Sign out" @if let Some(name) = &session.operator { " " (name) } }
                            }
                        } @else if view.has_operators() { a href=(view.sign_in()) { "Sign in" } }
                    }
                }
                main id="main" {
                    div id="stale" role="status" hidden {
                        (parts::notice(html! { "The daemon does not answer, so this page may be out of date." }))
                    }
                    (content)
                }
                footer { "debwright " (env!("CARGO_PKG_VERSION")) }
            }
        }
    }
}
