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

const FORM_SIZE: u32 = 16 << 10;

async fn read_form(site: &Site, headers: &HeaderMap, body: Body) -> Answer<Params> {
    site.access.check_origin(headers)?;
    Ok(Params::parse(&site.bodies.read(body, FORM_SIZE).await?.0))
}

/// A form that one of our pages has made for the session that sends it.
pub async fn operators_form(
    site: &Site,
    headers: &HeaderMap,
    body: Body,
) -> Answer<(SignedIn, Params)> {
    let refuse = |message| Refusal::new(StatusCode::FORBIDDEN, message);
    let session = site.access.signed_in(headers);
    let session = session.ok_or_else(|| refuse("nothing was done, since you are not signed in"))?;
    let form = read_form(site, headers, body).await?;
    match is(&session.form_token, form.get("token").unwrap_or_default().as_bytes()) {
        true => Ok((session, form)),
        false => {
            Err(refuse("nothing was done, since the form is not of this session; load it again"))
        }
    }
}

pub async fn sign_in_page(view: View) -> Markup {
    page(&view, view.params.get("next"), false)
}

fn page(view: &View, next: Option<&str>, was_wrong: bool) -> Markup {
    let content = html! {
        section.card.narrow {
            h1 { "Sign in" }
            @if view.has_operators() {
                @if was_wrong { (parts::notice(html! { "The name or the secret is wrong." })) }
                form.stacked id="sign-in" method="post" action=(view.to("sign-in")) {
                    input type="hidden" name="next" value=[next];
                    label { "Name" input name="name" required autofocus autocomplete="username" autocapitalize="none"; }
                    label { "Secret" input name="secret" type="password" required autocomplete="current-password"; }
                    button.primary { "Sign in" }
                }
            } @else {
                p.muted { "Nobody can act from these pages. " code { "operators.NAME" } " in " code { "[http]" } " gives a person a secret for that." }
            }
        }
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
    let (session, _) = operators_form(&site, &headers, body).await?;
    let cookie = site.access.sign_out(&session);
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(&view.to("sign-in"))).into_response())
}
