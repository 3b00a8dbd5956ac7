//! The status pages: their assets, and the handlers that read what they show.
//!
//! Links are relative, so that a proxy may serve the site under any path. The script keeps a page
//! fresh by fetching it again and bringing the elements marked `data-live` up to date.

pub mod actions;
mod board;
mod card;
pub mod confirm;
mod contents;
mod diff;
mod find;
mod health;
mod history;
mod install;
mod layout;
mod log;
mod news;
mod overview;
mod parts;
mod project;
mod release;
mod run;
mod sign_in;
mod targets;
mod view;
mod withdrawals;

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use maud::{Markup, html};

use super::refusal::{Answer, Refusal};
pub use diff::diff;
pub use find::find;
pub use history::history;
pub use install::repository;
use layout::{Refresh, frame};
pub use overview::overview;
pub use project::project;
pub use release::release;
pub use run::run;
pub use sign_in::{sign_in, sign_in_page, sign_out};
pub use view::View;

pub async fn asset(Path(name): Path<String>) -> Answer {
    let (kind, text) = match name.as_str() {
        "style.css" => ("text/css; charset=utf-8", include_str!("../assets/style.css")),
        "live.js" => ("text/javascript; charset=utf-8", include_str!("../assets/live.js")),
        "icon.svg" => ("image/svg+xml", include_str!("../assets/icon.svg")),
        _ => return Err(Refusal::not_found("there is no such asset")),
    };
    Ok(([(header::CONTENT_TYPE, kind)], text).into_response())
}

pub fn refusal(view: &View, refusal: &Refusal) -> Markup {
    if refusal.status == StatusCode::UNAUTHORIZED && !view.here.starts_with("apt/") {
        return sign_in::page(view, Some(&view.here), false);
    }
    let title = refusal.status.canonical_reason().unwrap_or("Error");
    let is_locked_out = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&refusal.status);
    let content = html! {
        section.card.empty {
            h1 { (title) }
            p.sentence { (parts::prose(&refusal.message)) "." (parts::hints(&refusal.hints)) }
            @if is_locked_out && view.has_operators() && view.operator().is_none() {
                p { a href=(view.sign_in()) { "Sign in as an operator" } }
            }
            p { a href=(view.to("")) { "Back to the projects" } }
        }
    };
    frame(view, title, Refresh::Never, content)
}
