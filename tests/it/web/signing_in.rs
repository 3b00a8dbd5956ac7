//! Signing in and out when the pages require a token.

use super::actions::{ALICE, OPERATORS};
use super::browser::Browser;
use super::{Site, TOKEN};
use crate::support::library::Library;

#[test]
fn a_browser_signs_in_with_an_operator_secret_or_the_token_and_signs_out() {
    let site = Site::start(Library::new(), &format!("token = '{TOKEN}'\n{OPERATORS}"));
    let browser = Browser::start(&site);
    for (name, secret) in [("alice", ALICE), ("", TOKEN)] {
        let is_operator = secret == ALICE;
        browser.open(&site.url("/projects/tiny"));
        browser.shows("#sign-in", "Secret");
        browser.fill("[name=name]", name);
        browser.fill("[name=secret]", &format!("{secret}\n"));
        browser.shows("main", "No runs yet");
        assert_eq!(browser.eval("location.pathname"), "/projects/tiny");
        assert_eq!(browser.text("main").contains("Pause…"), is_operator);

        browser.click("#sign-out");
        browser.shows("#sign-in", "Secret");
        browser.open(&site.url("/"));
        browser.shows("#sign-in", "Secret");
        assert!(!browser.text("body").contains("tiny"));
    }
}
