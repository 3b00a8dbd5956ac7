//! The status pages: their frame, their assets, and the handlers that read what they show.
//!
//! Links are relative, so that a proxy may serve the site under any path. The script keeps a page
//! fresh by fetching it again and swapping the elements marked `data-live` that have changed.

mod history;
mod log;
mod overview;
mod parts;
mod run;

use axum::extract::Path;
use axum::http::header;
use axum::response::IntoResponse;
use maud::{DOCTYPE, Markup, html};

use super::{Answer, Refusal};
pub use history::history;
pub use overview::overview;
pub use run::run;

pub async fn asset(Path(name): Path<String>) -> Answer {
    let (kind, text) = match name.as_str() {
        "style.css" => ("text/css; charset=utf-8", include_str!("../assets/style.css")),
        "live.js" => ("text/javascript; charset=utf-8", include_str!("../assets/live.js")),
        "icon.svg" => ("image/svg+xml", include_str!("../assets/icon.svg")),
        _ => return Err(Refusal::not_found("there is no such asset")),
    };
    Ok(([(header::CONTENT_TYPE, kind)], text).into_response())
}

#[derive(Clone, Copy, PartialEq)]
enum Refresh {
    Never,
    Idle,
    /// Something on the page is running.
    Busy,
}

impl Refresh {
    fn busy_if(running: bool) -> Self {
        if running { Self::Busy } else { Self::Idle }
    }
}

/// `depth` counts the folders between the site's top and the page.
fn frame(title: &str, depth: usize, refresh: Refresh, content: Markup) -> Markup {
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

pub fn refusal(refusal: &Refusal, depth: usize) -> Markup {
    let title = refusal.status.canonical_reason().unwrap_or("Error");
    let content = html! {
        section.card.empty {
            h1 { (title) }
            p.sentence { (refusal.message) "." }
        }
    };
    frame(title, depth, Refresh::Never, content)
}
