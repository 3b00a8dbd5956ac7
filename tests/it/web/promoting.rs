//! Promotions from the pages do what the pages have shown.

use super::Site;
use crate::stacks::fixture::*;
use crate::support::library::Library;

fn pair_in_stable() -> Library {
    let library = stack(&PAIR);
    library.set("apt", "keep = 1");
    export_extra(&library, "bottom");
    library.json("release --all");
    library.json("promote --all --from nightly --to stable");
    library
}

#[test]
fn a_browser_lists_the_release_that_replaces_a_pruned_dependency() {
    let library = pair_in_stable();
    library.push_in("bottom", "Add a call", "echo 'int bottom_new(void) { return 2; }' >>bottom.c");
    let add_caller =
        "echo 'int bottom_new(void); int app_new(void) { return bottom_new(); }' >>app.c";
    library.push_in("app", "Use the call", add_caller);
    library.json("release --all");
    library.push_in("bottom", "Speed up the queue", "echo '// more' >>bottom.c");
    library.release("bottom");
    library.run("pause app").ok();
    assert_eq!(published_releases(&library, "--channel nightly"), "app 102, bottom 103");

    let (site, browser) = Site::with_signed_in_browser(library);
    browser.open(&site.url("/projects/app"));
    browser.follow("Promote to stable…");
    browser.shows("#preview", "It promotes bottom 1.0.0+103-1");
    assert!(!browser.text("#preview").contains("promotes bottom 1.0.0+102-1"));
    browser.shows(".move", "Its release skipped these checks: install");
    let promotions = browser.text(".move");
    for expected in ["Add a call", "Speed up the queue", "bottom_new", "Use the call", "app_new"] {
        assert!(promotions.contains(expected), "no {expected} in {promotions}");
    }
    browser.click("#confirm");
    browser.shows("#outcome", "Done");
    assert_eq!(published_releases(&site, "--channel stable"), "app 102, bottom 103");
}

#[test]
fn a_browser_shows_an_abi_break_in_a_dependency_and_accepting_it_finishes_the_promotion() {
    let library = pair_in_stable();
    let rename = "sed -i s/bottom_extra/bottom_new/ bottom.c";
    library.push_in("bottom", "Rename a call", rename);
    let add_caller =
        "echo 'int bottom_new(void); int app_new(void) { return bottom_new(); }' >>app.c";
    library.push_in("app", "Use the call", add_caller);
    library.set("project.bottom.verify", "abi = 'off'");
    library.json("release --all");
    library.edit("config.toml", "abi = 'off'", "");
    library.run("promote 102 --project app --to stable --with-needs").exits(1);

    let (site, browser) = Site::with_signed_in_browser(library);
    browser.open(&site.url("/projects/app"));
    browser.follow("Promote to stable…");
    browser.shows("#stopped", "stops this promotion at bottom");
    browser.shows(".move", "bottom_extra");
    assert_eq!(browser.text("#confirm"), "");

    // The same promotion was stopped on the command line. Its run's page can accept the break too.
    let stopped = site.json("history app")["runs"][0]["run"].clone();
    browser.open(&site.url(&format!("/runs/{stopped}")));
    browser.shows("main", "bottom_extra");
    browser.follow("Accept the break…");
    browser.shows("#preview", "It promotes app 1.0.0+102-1");
    browser.shows(".move", "bottom_extra");
    browser.click("#confirm");
    browser.shows("#outcome", "Done");
    assert_eq!(published_releases(&site, "--channel stable"), "app 102, bottom 102");
}

#[test]
fn a_browser_asks_whether_an_existing_channel_was_meant() {
    let library = Library::quick();
    library.release("");
    library.run("promote 1918 --to stable").ok();
    library.release("--force");

    let (site, browser) = Site::with_signed_in_browser(library);
    browser.open(&site.url("/projects/tiny/releases/1919"));
    browser.fill("#promote [name=to]", "Stable\n");
    browser.shows("#refusal", "but there is a channel stable");
    browser.follow("Promote to stable…");
    browser.shows("#preview", "Clients of stable upgrade from 1.0.0+1918-1");
    browser.click("#confirm");
    browser.shows("#outcome", "Done");
    assert_eq!(site.sh("ls state/apt/dists"), "nightly\nstable");
}
