//! Signing in and out, and the check that every form of an operator passes.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};

use super::layout::{Refresh, frame};
use super::parts;
use super::view::View;
use crate::web::access::is;
use crate::web::guessing::WrongSecret;
use crate::web::params::Params;
use crate::web::refusal::{Answer, Refusal};
use crate::web::sessions::SignedIn;
use crate::web::site::{Shared, Site};

const FORM_SIZE: u32 = 128 << 10;

async fn read_form(site: &Site, headers: &HeaderMap, body: Body) -> Answer<Params> {
    site.access.check_origin(headers)?;
    Ok(Params::parse(&site.bodies.read(body, FORM_SIZE).await?.0))
}

/// A form that one of our pages has made for the session that sends it.
pub async fn session_form(
    site: &Site,
    headers: &HeaderMap,
    body: Body,
) -> Answer<(SignedIn, Params)> {
    let refuse = |message| Refusal::new(StatusCode::FORBIDDEN, message);
    let session = site.access.signed_in(headers);
    let session = session.ok_or_else(|| refuse("nothing was done, since you are not signed in"))?;
    let form = read_form(site, headers, body).await?;
    if is(&session.form_token, form.get("token").unwrap_or_default().as_bytes()) {
        Ok((session, form))
    } else {
        Err(refuse("nothing was done, since the form is not of this session; load it again"))
    }
}

pub async fn sign_in_page(view: View) -> Markup {
    page(&view, view.params.get("next"), false)
}

/// It also stands in for any page that the visitor may not read yet.
pub fn page(view: &View, next: Option<&str>, was_wrong: bool) -> Markup {
    let (has_operators, has_token) = (view.has_operators(), view.has_token());
    let content = html! {
        section.card.narrow {
            h1 { "Sign in" }
            @if has_operators || has_token {
                @if was_wrong {
                    (parts::notice(html! { @if has_operators { "The name or the secret is wrong." } @else { "The token is wrong." } }))
                }
                form.stacked id="sign-in" method="post" action=(view.to("sign-in")) {
                    input type="hidden" name="next" value=[next];
                    @if has_operators {
                        label { "Name" input name="name" required[!has_token] autofocus autocomplete="username" autocapitalize="none"; }
                    }
                    label {
                        @if has_operators { "Secret" } @else { "Token" }
                        input name="secret" type="password" required autofocus[!has_operators] autocomplete="current-password";
                    }
                    @if has_operators && has_token {
                        p.muted.small { "To read without acting, leave the name empty and give the token as the secret." }
                    }
                    button.primary { "Sign in" }
                }
            } @else {
                p.muted { "Nobody can act from these pages. " code { "operators.NAME" } " in " code { "[http]" } " gives a person a secret for that." }
            }
        }
        @if next == Some(&view.here) { span id="locked-out" hidden {} }
    };
    frame(view, "Sign in", Refresh::Never, content)
}

pub async fn sign_in(State(site): Shared, view: View, headers: HeaderMap, body: Body) -> Answer {
    let form = read_form(&site, &headers, body).await?;
    let [name, secret, next] =
        ["name", "secret", "next"].map(|it| form.get(it).unwrap_or_default());
    let Some(cookie) = site.access.sign_in(name, secret) else {
        return Ok((StatusCode::FORBIDDEN, Extension(WrongSecret), page(&view, Some(next), true))
            .into_response());
    };
    // After "./" it cannot name another site.
    let is_path = next.bytes().all(|byte| byte.is_ascii_graphic()) && !next.starts_with("sign-");
    let next = view.to(if is_path { next } else { "" });
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(&next)).into_response())
}

pub async fn sign_out(State(site): Shared, view: View, headers: HeaderMap, body: Body) -> Answer {
    let (session, _) = session_form(&site, &headers, body).await?;
    let cookie = site.access.sign_out(&session);
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(&view.to("sign-in"))).into_response())
}
