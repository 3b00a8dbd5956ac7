//! The pages that find a change and compare releases.

use super::Site;
use crate::stacks::fixture::*;
use crate::stacks::search::name_tickets_twice;

#[test]
fn a_browser_finds_first_releases_and_compares_across_dependencies() {
    let library = stack(&PAIR);
    library.json("release --all");
    library.json("promote --all --from nightly --to stable");
    name_tickets_twice(&library);
    library.release("app");

    let (site, browser) = Site::with_signed_in_browser(library);
    for ticket in ["GPU-1", "GPU-2", "GPU-3"] {
        browser.fill("[name=text]", &format!("{ticket}\n"));
        browser.shows("h1", ticket);
        browser.shows("#found .first", "1.0.0+102-1");
    }

    browser.open(&site.url("/diff"));
    browser.follow("app");
    browser.fill("#compare [name=from]", "stable");
    browser.fill("#compare [name=to]", "nightly\n");
    browser.shows("#gained", "Shorten the queue");
    browser.shows("#needs", "1.0.0+101-1 → 1.0.0+103-1");
    browser.follow("Swap the two");
    browser.shows("#lost", "Shorten the queue");

    browser.fill("#compare [name=to]", "999\n");
    browser.shows("main", "has no release \"999\"");
    browser.follow("All releases");
    browser.shows("#releases", "1.0.0+102-1");

    browser.open(&site.url("/"));
    browser.follow("Repository");
    browser.shows("main", "stable");
}
