//! A release manager's work, in a browser.

use nix::sys::signal::Signal;
use serde_json::json;

use super::Site;
use super::actions::{ALICE, OPERATORS};
use super::browser::Browser;
use crate::support::library::Library;
use crate::support::wait_until;

/// Follows a button, checks the text of the preview, confirms the action, and checks its outcome.
#[track_caller]
fn perform(browser: &Browser, button: &str, preview: &str, outcome: &str) {
    browser.follow(button);
    browser.wait_for_text("#preview", preview);
    assert!(browser.fits_a_phone());
    browser.click("#confirm");
    browser.wait_for_text("#action #outcome", outcome);
    browser.wait_for_text("#action", "Asked for by alice");
}

#[test]
fn a_browser_performs_each_action_finds_a_change_and_compares_releases() {
    let library = Library::new();
    library.block_builds();
    let site = Site::start(library, OPERATORS);
    let browser = Browser::start(&site);
    let open_front_page = || browser.open(&site.url("/"));
    open_front_page();
    assert_eq!(browser.eval("document.querySelectorAll('.button').length"), 0);
    browser.follow("Sign in");
    browser.fill("[name=name]", "Alice");
    browser.fill("[name=secret]", &format!("{ALICE}\n"));
    browser.wait_for_text("#sign-out", "alice");

    perform(&browser, "Release…", "it makes 1.0.0+1918-1", "Running");
    site.wait_for_log(1, "the build is blocked", 1);
    open_front_page();
    perform(&browser, "Cancel run 1…", "It ends run 1", "Done");
    assert_eq!(
        site.wait_for_end(1)["warnings"],
        json!(["run 1 was cancelled by alice (operator)"])
    );
    site.unblock_builds();
    open_front_page();
    perform(&browser, "Release…", "it makes 1.0.0+1919-1", "Done");
    assert_eq!(site.wait_for_end(2)["by"], "alice (operator)");

    browser.follow("1.0.0+1919-1");
    browser.fill("#promote [name=to]", "stable\n");
    browser.wait_for_text("#preview", "It creates the channel stable");
    browser.click("#confirm");
    browser.wait_for_text("#action", "Promoted");

    site.push("TINY-7 - Rename the call", "sed -i s/tiny_build/tiny_number/ tiny.c tiny.h");
    open_front_page();
    perform(&browser, "Release…", "it makes 1.0.0+1920-1", "Failed");
    perform(&browser, "Accept the break…", "the breaks that run 4 has found", "Done");
    assert_eq!(site.wait_for_end(4)["abi_break_accepted"]["by"], "alice (operator)");

    browser.fill("[name=text]", "tiny-7\n");
    browser.wait_for_text("#found .first", "1.0.0+1920-1");
    browser.wait_for_text("#found .now", "nightly");
    assert!(browser.fits_a_phone());
    open_front_page();
    browser.follow("What nightly has over stable");
    browser.wait_for_text("#gained", "Rename the call");
    browser.wait_for_text("#gained", "accepted by alice (operator)");
    browser.wait_for_text("#exports", "tiny_number");
    assert!(browser.fits_a_phone());
    browser.fill("#compare [name=to]", "1919\n");
    browser.wait_for_text("main", "The same release");

    browser.open(&site.url("/projects/tiny/releases/1920"));
    perform(&browser, "Promote…", "upgrade from 1.0.0+1919-1", "Done");
    browser.open(&site.url("/projects/tiny/releases/1920"));
    browser.follow("Roll back…");
    browser.wait_for_text("#preview", "Afterwards, nightly will have tiny 1.0.0+1919-1");
    // The page is stale when it is confirmed, and must still refer to release 1920.
    site.release("--force");
    browser.click("#confirm");
    browser.wait_for_text("#changed", "Now: Afterwards, nightly will have tiny 1.0.0+1921-1");
    browser.click("#confirm");
    browser.wait_for_text("#action", "1.0.0+1920-1 was withdrawn from nightly");
    site.run("repo list --channel nightly")
        .stdout_has("1921")
        .stdout_has("1919")
        .never_prints("1920");

    open_front_page();
    perform(&browser, "Unpause…", "paused by the rollback", "Done");
    open_front_page();
    perform(&browser, "Pause…", "Nothing is released automatically", "Done");
    assert_eq!(site.json("status")["projects"][0]["paused"], "paused by alice (operator)");
    browser.follow("Actions");
    browser.wait_for_text("#actions", "Unpause tiny");
    assert!(browser.fits_a_phone());
    browser.click("#sign-out");
    browser.wait_for_text("#sign-in", "Secret");
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn a_browser_keeps_its_selection_and_its_clicks_while_the_page_is_updated() {
    let library = Library::new();
    library.block_builds();
    let site = Site::start(library, "");
    let _release = site.library.start("release", "release");
    site.wait_for_log(1, "the build is blocked", 1);
    let browser = Browser::start(&site);
    browser.open(&site.url("/"));
    // The strip of runs shows the elapsed time, so it changes while the mouse button is down.
    let label = "document.querySelector('.strip a').title";
    browser.mouse_down(".strip a");
    let before = browser.eval(label);
    wait_until("the page is updated", || browser.eval(label) != before);
    browser.mouse_up();
    browser.wait_for_text("#outcome", "Running");

    browser.eval("getSelection().selectAllChildren(document.querySelector('h1'))");
    site.unblock_builds();
    browser.wait_for_text("#outcome", "Released");
    assert!(browser.eval("getSelection().toString()").as_str().unwrap().contains("tiny"));

    browser.eval("scrollTo(0, document.body.scrollHeight)");
    site.daemon.signal(Signal::SIGTERM);
    browser.wait_for_text("#stale", "out of date");
    let top = "document.querySelector('#stale').getBoundingClientRect().top";
    assert_eq!(browser.eval(&format!("scrollY > 200 && {top} >= 0 && {top} < 50")), true);
}
