//! Signing in and out, and the check that every form from a signed-in visitor must pass.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};

use super::layout::{Refresh, frame};
use super::parts;
use super::view::View;
use crate::web::access::secret_matches;
use crate::web::error::{HttpError, HttpResult};
use crate::web::login_throttle::WrongSecret;
use crate::web::params::Params;
use crate::web::sessions::SignedIn;
use crate::web::site::{Site, SiteState};

const MAX_FORM_SIZE: u32 = 128 << 10;

/// Why the sign-in page is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Prompt {
    First,
    AfterWrongSecret,
}

async fn read_form(site: &Site, headers: &HeaderMap, body: Body) -> HttpResult<Params> {
    site.access.check_origin(headers)?;
    let (bytes, _reservation) = site.bodies.read(body, MAX_FORM_SIZE).await?;
    Ok(Params::parse(&bytes))
}

/// Reads a form, and checks that this site has rendered it for the session that submits it.
pub async fn read_session_form(
    site: &Site,
    headers: &HeaderMap,
    body: Body,
) -> HttpResult<(SignedIn, Params)> {
    let forbidden = |message| HttpError::new(StatusCode::FORBIDDEN, message);
    let Some(session) = site.access.signed_in(headers) else {
        return Err(forbidden("nothing was done, since you are not signed in"));
    };
    let form = read_form(site, headers, body).await?;
    if !secret_matches(&session.form_token, form.get("token").unwrap_or_default().as_bytes()) {
        return Err(forbidden("nothing was done, since the form does not belong to this session")
            .hint("load the form again"));
    }
    Ok((session, form))
}

/// Serves `GET /sign-in`.
pub async fn sign_in_page(view: View) -> Markup {
    page(&view, view.params.get("next"), Prompt::First)
}

/// Renders the sign-in page, which also replaces any page that the visitor may not read yet.
/// `next` is the page to open afterwards.
pub fn page(view: &View, next: Option<&str>, prompt: Prompt) -> Markup {
    let complaint = if view.has_operators() {
        "The name or the secret is wrong."
    } else {
        "The token is wrong."
    };
    let content = html! {
        section.card.narrow {
            h1 { "Sign in" }
            @if view.has_operators() || view.has_token() {
                @if prompt == Prompt::AfterWrongSecret { (parts::notice(html! { (complaint) })) }
                (sign_in_form(view, next))
            } @else {
                p.muted {
                    "Nobody can act from these pages. To give someone a secret for that, set "
                    code { "operators.NAME" } " in " code { "[http]" } "."
                }
            }
        }
        @if next == Some(&view.location) { span id="locked-out" hidden {} }
    };
    frame(view, "Sign in", Refresh::Never, content)
}

fn sign_in_form(view: &View, next: Option<&str>) -> Markup {
    let has_operators = view.has_operators();
    let has_token = view.has_token();
    html! {
        form.stacked id="sign-in" method="post" action=(view.url("sign-in")) {
            input type="hidden" name="next" value=[next];
            @if has_operators {
                label {
                    "Name"
                    input name="name" required[!has_token] autofocus
                        autocomplete="username" autocapitalize="none";
                }
            }
            label {
                @if has_operators { "Secret" } @else { "Token" }
                input name="secret" type="password" required autofocus[!has_operators]
                    autocomplete="current-password";
            }
            @if has_operators && has_token {
                p.muted.small {
                    "For read-only access, leave the name empty and enter the token as the secret."
                }
            }
            button.primary { "Sign in" }
        }
    }
}

/// Serves `POST /sign-in`.
pub async fn sign_in(
    State(site): SiteState,
    view: View,
    headers: HeaderMap,
    body: Body,
) -> HttpResult {
    let form = read_form(&site, &headers, body).await?;
    let field = |name| form.get(name).unwrap_or_default();
    let next = field("next");
    let Some(cookie) = site.access.sign_in(field("name"), field("secret")) else {
        let page = page(&view, Some(next), Prompt::AfterWrongSecret);
        return Ok((StatusCode::FORBIDDEN, Extension(WrongSecret), page).into_response());
    };

    // `View::url` puts "./" in front of the path, so `next` cannot name another site.
    let is_path = next.bytes().all(|byte| byte.is_ascii_graphic()) && !next.starts_with("sign-");
    let next = view.url(if is_path { next } else { "" });
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(&next)).into_response())
}

/// Serves `POST /sign-out`.
pub async fn sign_out(
    State(site): SiteState,
    view: View,
    headers: HeaderMap,
    body: Body,
) -> HttpResult {
    let (session, _) = read_session_form(&site, &headers, body).await?;
    let cookie = site.access.sign_out(&session);
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(&view.url("sign-in"))).into_response())
}
