//! What every page has around its content.

use maud::{DOCTYPE, Markup, html};

use super::parts;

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

/// `depth` counts the folders between the site's top and the page.
pub fn frame(title: &str, depth: usize, refresh: Refresh, content: Markup) -> Markup {
    let top = if depth == 0 { "./".to_owned() } else { "../".repeat(depth) };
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
                    nav aria-label="Site" {
                        a href=(top) { "Projects" }
                        a href={ (top) "runs" } { "Runs" }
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
