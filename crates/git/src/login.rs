//! Passes a URL's credentials to git without exposing them.
//!
//! Any user can read a process's arguments, and git also passes the URL to its transport as an
//! argument. The credentials are therefore passed in the environment.

use std::process::Command;

use percent_encoding::percent_decode_str;
use url::{Position, Url};

/// A credential helper that answers from the environment.
const HELPER: &str = concat!(
    r#"!f() { test "$1" != get || printf 'username=%s\npassword=%s\n' "#,
    r#""$DEBWRIGHT_GIT_USER" "$DEBWRIGHT_GIT_PASSWORD"; }; f"#,
);

/// Makes `git` use the credentials in an HTTP or HTTPS URL, and returns the URL without them. Call
/// this before adding git's subcommand.
pub(crate) fn pass_login(git: &mut Command, url: &str) -> String {
    let has_login = |url: &Url| !url.username().is_empty() || url.password().is_some();
    let parsed = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let Some(parsed) = parsed.filter(has_login) else { return url.to_owned() };
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let user = decode(parsed.username());
    let server =
        format!("{}://{}", parsed.scheme(), &parsed[Position::BeforeHost..Position::AfterPort]);

    // These settings apply only to this server, so the target of a redirect gets no password.
    if parsed.password().is_some() {
        // An empty value drops the operator's own helpers, which would otherwise answer first.
        git.arg("-c").arg(format!("credential.{server}.helper="));
    } else {
        // A lone user name may be a token, or may select a password from the operator's helpers.
        let setting = format!("credential.{server}.username={user}").replace('\'', r"'\''");
        let mut settings = std::env::var_os("GIT_CONFIG_PARAMETERS").unwrap_or_default();
        if !settings.is_empty() {
            settings.push(" ");
        }
        settings.push(format!("'{setting}'"));
        git.env("GIT_CONFIG_PARAMETERS", settings);
    }
    git.arg("-c").arg(format!("credential.{server}.helper={HELPER}"));
    git.env("DEBWRIGHT_GIT_USER", user);
    git.env("DEBWRIGHT_GIT_PASSWORD", decode(parsed.password().unwrap_or_default()));
    format!("{server}{}", &parsed[Position::BeforePath..])
}
