//! Forms that are sent twice, or after a colleague has changed the state.

use super::Site;
use super::browser::Browser;
use crate::stacks::fixture::published_releases;
use crate::support::library::Library;

fn with_two_releases() -> (Site, Browser) {
    let library = Library::quick();
    library.release("");
    library.release("--force");
    Site::with_signed_in_browser(library)
}

/// Opens a button's page, lets a colleague act, and confirms the page.
fn confirm_late(site: &Site, browser: &Browser, button: &str, colleague: impl FnOnce()) {
    browser.open(&site.url("/"));
    browser.follow(button);
    browser.shows("#confirm", "tiny");
    colleague();
    browser.click("#confirm");
    browser.shows("#changed", "Nothing was done");
}

#[test]
fn a_browser_asks_again_after_a_colleague_has_changed_the_state() {
    let (site, browser) = with_two_releases();
    let paused = || site.json("status")["projects"][0]["paused"].clone();

    confirm_late(&site, &browser, "Pause…", || drop(site.run("pause").ok()));
    browser.shows("#preview", "paused by");
    assert!(!paused().to_string().contains("alice"));

    confirm_late(&site, &browser, "Unpause…", || drop(site.run("rollback").ok()));
    browser.shows("#changed", "rollback");
    assert!(paused().is_string());

    site.change();
    confirm_late(&site, &browser, "Release…", || drop(site.release("")));
    browser.shows("#preview", "Nothing has changed since 1.0.0+1920-1");

    site.change();
    confirm_late(&site, &browser, "Release…", || {
        drop(site.push("Add a late change", "echo >>tiny.c"));
    });
    browser.shows("#notes", "Add a late change");

    confirm_late(&site, &browser, "Roll back nightly…", || drop(site.run("rollback 1918").ok()));
    browser.shows("#changed", "Now: Afterwards, nightly will have no release of tiny");
    assert_eq!(published_releases(&site, ""), "tiny 1920");
    browser.follow("Actions");
    browser.shows("#actions", "No operator has asked for anything");
}

#[test]
fn a_browser_that_submits_a_form_twice_starts_only_one_action() {
    let (site, browser) = with_two_releases();
    browser.open(&site.url("/"));
    browser.follow("Roll back nightly…");
    browser.shows("#confirm", "Roll back");
    // A double click sends the form twice, and the browser shows the second response.
    let form = "document.querySelector('#confirm').form";
    let send = "form => fetch(form.getAttribute('action'), \
                { method: 'POST', body: new URLSearchParams(new FormData(form)) })";
    assert_eq!(browser.eval(&format!("({send})({form}).then(reply => reply.status)")), 200);
    browser.click("#confirm");
    browser.shows("#outcome", "Done");
    assert_eq!(browser.eval("location.pathname"), "/actions/1");
    assert_eq!(published_releases(&site, ""), "tiny 1918");
}
