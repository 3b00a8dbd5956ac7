//! The status pages: their assets, and the handlers that read what they show.
//!
//! Links are relative, so that a proxy may serve the site under any path. The script keeps a page
//! fresh by fetching it again and swapping the elements marked `data-live` that have changed.

mod history;
mod layout;
mod log;
mod overview;
mod parts;
mod run;
mod targets;

use axum::extract::Path;
use axum::http::header;
use axum::response::IntoResponse;
use maud::{Markup, html};

use super::refusal::{Answer, Refusal};
pub use history::history;
use layout::{Refresh, frame};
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
