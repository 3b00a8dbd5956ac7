//! Signing in and out where a token guards the pages.

use super::actions::{ALICE, OPERATORS};
use super::browser::Browser;
use super::{Site, TOKEN};
use crate::support::library::Library;

#[test]
fn a_browser_has_one_way_in_and_signing_out_ends_it() {
    let site = Site::start(Library::new(), &format!("token = '{TOKEN}'\n{OPERATORS}"));
    let browser = Browser::start(&site);
    for (name, secret, can_act) in [("alice", ALICE, true), ("", TOKEN, false)] {
        browser.open(&site.url("/projects/tiny"));
        browser.shows("#sign-in", "Secret");
        browser.fill("[name=name]", name);
        browser.fill("[name=secret]", &format!("{secret}\n"));
        browser.shows("main", "No runs yet");
        assert_eq!(browser.eval("location.pathname"), "/projects/tiny");
        assert_eq!(browser.text("main").contains("Pause…"), can_act);

        browser.click("#sign-out");
        browser.shows("#sign-in", "Secret");
        browser.open(&site.url("/"));
        browser.shows("#sign-in", "Secret");
        assert!(!browser.text("body").contains("tiny"));
    }
}
