//! The status pages and their assets.
//!
//! A page's handler reads the journal and renders HTML with maud. It gets a [`View`], which
//! describes the request and builds links, and wraps its content in `layout::frame`. `parts`
//! contains the small components that many pages use.
//!
//! Links are relative, so that a proxy may serve the site under any path. The script `live.js`
//! fetches the page again at intervals, and updates the elements that are marked `data-live`.

pub mod actions;
mod board;
mod branches;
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
mod scheduled_promotion;
mod sign_in;
mod targets;
mod view;
mod withdrawals;

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use maud::{Markup, html};

use super::error::{HttpError, HttpResult};
pub use diff::diff;
pub use find::find;
pub use history::history;
pub use install::repository;
use layout::{Refresh, frame};
pub use overview::overview;
pub use project::project;
pub use release::release;
pub use run::run;
use sign_in::Prompt;
pub use sign_in::{sign_in, sign_in_page, sign_out};
pub use view::View;

/// Serves the style sheet, the script or the icon, which are compiled into the program.
pub async fn asset(Path(name): Path<String>) -> HttpResult {
    let (content_type, text) = match name.as_str() {
        "style.css" => ("text/css; charset=utf-8", include_str!("../assets/style.css")),
        "live.js" => ("text/javascript; charset=utf-8", include_str!("../assets/live.js")),
        "icon.svg" => ("image/svg+xml", include_str!("../assets/icon.svg")),
        _ => return Err(HttpError::not_found("there is no such asset")),
    };
    Ok(([(header::CONTENT_TYPE, content_type)], text).into_response())
}

/// Renders an error for a browser. A visitor who has yet to sign in gets the sign-in page instead.
pub fn error_page(view: &View, error: &HttpError) -> Markup {
    if error.status == StatusCode::UNAUTHORIZED && !view.location.starts_with("apt/") {
        return sign_in::page(view, Some(&view.location), Prompt::First);
    }

    let title = error.status.canonical_reason().unwrap_or("Error");
    let is_locked_out = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&error.status);
    let content = html! {
        section.card.empty {
            h1 { (title) }
            p.sentence { (parts::prose(&error.message)) "." (parts::hints(&error.hints)) }
            @if is_locked_out && view.has_operators() && view.operator().is_none() {
                p { a href=(view.sign_in_url()) { "Sign in as an operator" } }
            }
            p { a href=(view.url("")) { "Back to the projects" } }
        }
    };
    frame(view, title, Refresh::Never, content)
}
