//! A release manager's work, in a browser.

use serde_json::json;

use super::Site;
use super::actions::{ALICE, OPERATORS};
use super::browser::Browser;
use crate::support::library::Library;

/// Follows a button to its preview, which must say this, and confirms it.
#[track_caller]
fn act(browser: &Browser, button: &str, preview: &str, outcome: &str) {
    browser.follow(button);
    browser.sees("#preview", preview);
    assert!(browser.fits_a_phone());
    browser.click("#confirm");
    browser.sees("#action #outcome", outcome);
    browser.sees("#action", "Asked for by alice");
}

#[test]
fn a_browser_takes_each_action_and_finds_and_compares() {
    let library = Library::new();
    library.close_gate();
    let site = Site::start(library, OPERATORS);
    let browser = Browser::start(&site);
    let front = || browser.open(&site.url("/"));
    front();
    assert_eq!(browser.eval("document.querySelectorAll('.button').length"), 0);
    browser.follow("Sign in");
    browser.fill("[name=name]", "Alice");
    browser.fill("[name=secret]", &format!("{ALICE}\n"));
    browser.sees("#sign-out", "alice");

    act(&browser, "Release…", "it makes 1.0.0+1918-1", "Running");
    site.wait_for_log(1, "waiting at the gate", 1);
    front();
    act(&browser, "Cancel run 1…", "It ends run 1", "Done");
    assert_eq!(site.ended(1)["warnings"], json!(["run 1 was cancelled by alice (operator)"]));
    site.open_gate();
    front();
    act(&browser, "Release…", "it makes 1.0.0+1919-1", "Done");
    assert_eq!(site.ended(2)["by"], "alice (operator)");

    browser.follow("1.0.0+1919-1");
    browser.fill("#promote [name=to]", "stable\n");
    browser.sees("#preview", "It creates the channel stable");
    browser.click("#confirm");
    browser.sees("#action", "Promoted");

    site.push("TINY-7 - Rename the call", "sed -i s/tiny_build/tiny_number/ tiny.c tiny.h");
    front();
    act(&browser, "Release…", "it makes 1.0.0+1920-1", "Failed");
    act(&browser, "Accept the break…", "the breaks that run 4 has found", "Done");
    assert_eq!(site.ended(4)["abi_break_accepted"]["by"], "alice (operator)");

    browser.fill("[name=text]", "tiny-7\n");
    browser.sees("#found .first", "1.0.0+1920-1");
    browser.sees("#found .now", "nightly");
    assert!(browser.fits_a_phone());
    front();
    browser.follow("What nightly has over stable");
    browser.sees("#gained", "Rename the call");
    browser.sees("#gained", "accepted by alice (operator)");
    browser.sees("#exports", "tiny_number");
    assert!(browser.fits_a_phone());
    browser.fill("#compare [name=to]", "1919\n");
    browser.sees("main", "The same release");

    browser.open(&site.url("/projects/tiny/releases/1920"));
    act(&browser, "Promote…", "upgrade from 1.0.0+1919-1", "Done");
    browser.open(&site.url("/projects/tiny/releases/1920"));
    browser.follow("Roll back…");
    browser.sees("#preview", "Then nightly offers tiny 1.0.0+1919-1");
    // The page is stale by the time it is confirmed, and still means 1920.
    site.release("--force");
    browser.click("#confirm");
    browser.sees("#changed", "Now: Then nightly offers tiny 1.0.0+1921-1");
    browser.click("#confirm");
    browser.sees("#action", "1.0.0+1920-1 was withdrawn from nightly");
    site.run("repo list --channel nightly")
        .stdout_has("1921")
        .stdout_has("1919")
        .never_prints("1920");

    front();
    act(&browser, "Unpause…", "paused by the rollback", "Done");
    front();
    act(&browser, "Pause…", "Nothing is released automatically", "Done");
    assert_eq!(site.json("status")["projects"][0]["paused"], "paused by alice (operator)");
    browser.follow("Actions");
    browser.sees("#actions", "Unpause tiny");
    assert!(browser.fits_a_phone());
    browser.click("#sign-out");
    browser.sees("#sign-in", "Secret");
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn a_browser_keeps_its_selection_and_its_clicks_while_the_page_is_updated() {
    let library = Library::new();
    library.close_gate();
    let site = Site::start(library, "");
    let _release = site.library.start("release", "release");
    site.wait_for_log(1, "waiting at the gate", 1);
    let browser = Browser::start(&site);
    browser.open(&site.url("/"));
    // The strip tells how long the run has taken, so it changes while the button is down.
    let label = "document.querySelector('.strip a').title";
    browser.hold(".strip a");
    let before = browser.eval(label);
    crate::support::wait_until("the page is updated", || browser.eval(label) != before);
    browser.let_go();
    browser.sees("#outcome", "Running");

    browser.eval("getSelection().selectAllChildren(document.querySelector('h1'))");
    site.open_gate();
    browser.sees("#outcome", "Released");
    assert!(browser.eval("getSelection().toString()").as_str().unwrap().contains("tiny"));

    browser.eval("scrollTo(0, document.body.scrollHeight)");
    site.daemon.signal(nix::sys::signal::Signal::SIGTERM);
    browser.sees("#stale", "out of date");
    let top = "document.querySelector('#stale').getBoundingClientRect().top";
    assert_eq!(browser.eval(&format!("scrollY > 200 && {top} >= 0 && {top} < 50")), true);
}
