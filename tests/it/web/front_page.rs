//! The front page and the list of actions agree with what has happened.

use super::Site;
use crate::stacks::fixture::*;
use crate::support::library::Library;

#[test]
fn a_browser_shows_the_last_release_beside_a_later_promotion_with_dates() {
    let library = Library::quick();
    library.release("");
    library.run("promote 1918 --to stable").ok();
    let (site, browser) = Site::with_signed_in_browser(library);
    let count_dates =
        |selector| browser.eval(&format!("document.querySelectorAll('{selector} time').length"));
    browser.shows(".latest", "Released");
    browser.shows(".latest", "Promoted");
    assert_eq!([count_dates(".latest"), count_dates(".facts")], [2, 2]);

    site.block_builds();
    site.reload();
    let mut release = site.library.start("release", "release --force");
    site.wait_for_log(3, "the build is blocked", 1);
    site.run("cancel 3").ok();
    release.wait();
    site.run("promote 1918 --to beta").ok();
    browser.open(&site.url("/"));
    browser.shows(".latest", "Cancelled");
    browser.shows(".latest", "Promoted");
    assert_eq!([count_dates(".latest"), count_dates(".facts")], [2, 3]);
}

#[test]
fn a_browser_shows_changes_and_failures_of_many_projects() {
    let names = ["first", "second", "third", "fourth", "a-project-with-a-rather-long-name"];
    let library = stack(&names.map(|name| (name, &[][..])));
    library.release("first");
    library.push_in("first", "GPU-4 - Speed up the queue", "echo '// more' >>first.c");
    library.release("first");
    library.push_in("third", "Break the build", "echo oops >>third.c");
    library.run("release third").exits(1);

    let (_site, browser) = Site::with_signed_in_browser(library);
    browser.shows(".board", "Speed up the queue");
    browser.shows(".board > li", "Failed in build");
    assert_eq!(browser.eval("document.querySelectorAll('.board > li:first-child time').length"), 1);
}

#[test]
fn a_browser_shows_a_release_as_failed_until_after_publish_succeeds() {
    let library = Library::quick();
    library.set("apt", "after_publish = 'test -e up'");
    let (site, browser) = Site::with_signed_in_browser(library);
    browser.follow("Release…");
    browser.click("#confirm");
    browser.shows("#outcome", "Failed");
    browser.follow("Actions");
    browser.shows("#actions", "Failed");
    browser.open(&site.url("/projects/tiny/releases/1918"));
    browser.shows("#outcome", "Failed");
    browser.shows("#unfinished", "after_publish");

    site.write("up", "");
    site.release("");
    browser.shows("#outcome", "Released");
    browser.follow("Actions");
    browser.shows("#actions", "Finished later");
}
