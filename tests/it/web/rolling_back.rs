//! Rollbacks from the pages, and what the pages show about a release afterwards.

use super::Site;
use crate::stacks::fixture::*;
use crate::support::debian::bookworm;
use crate::support::library::Library;

#[test]
fn a_browser_rolls_back_with_dependants_and_prints_a_command_that_keeps_them_installed() {
    let library = stack(&PAIR);
    library.json("release --all");
    export_extra(&library, "bottom");
    use_extra(&library, "app", "bottom");
    library.json("release --all");
    library.sh("cp -a state/apt before");

    let (site, browser) = Site::with_signed_in_browser(library);
    browser.open(&site.url("/projects/bottom"));
    browser.follow("Roll back nightly…");
    browser.shows("#refusal", "app 1.0.0+102-1");
    browser.follow("Roll back bottom with dependants…");
    browser.shows("#preview", "It withdraws app 1.0.0+102-1 from nightly");
    browser.shows("#preview", "Afterwards, nightly will have bottom 1.0.0+101-1");
    browser.click("#confirm");
    browser.shows("#outcome", "Done");
    assert_eq!(published_releases(&site, ""), "app 101, bottom 101");

    browser.shows(".withdrawn", "apt-get install");
    let printed = browser.text(".withdrawn pre");
    let command = printed.lines().nth(1).unwrap().trim_start_matches("sudo ");
    let script = format!(
        "{}apt-get -qq install libapp-dev >&2\n{}{command} -qq >&2; ./say libapp.so.1 app_call",
        use_channel("../../before", "nightly"),
        use_channel("", "nightly"),
    );
    assert_eq!(site.in_root(&bookworm(), &script).ok().stdout, "101\n");
}

#[test]
fn a_browser_previews_the_result_of_a_rollback_while_a_release_is_running() {
    let library = Library::quick();
    library.block_builds();
    library.unblock_builds();
    library.release("");
    library.release("--force");
    library.block_builds();
    let (site, browser) = Site::with_signed_in_browser(library);
    let _release = site.library.start("release", "release --force");
    site.wait_for_log(3, "the build is blocked", 1);

    browser.open(&site.url("/"));
    browser.follow("Roll back nightly…");
    browser.shows("#preview", "If that run succeeds, nightly will have tiny 1.0.0+1920-1");
    browser.click("#confirm");
    browser.shows("#outcome", "Running");
    site.unblock_builds();
    browser.shows("#outcome", "Done");
    assert_eq!(published_releases(&site, ""), "tiny 1918, tiny 1920");
}

#[test]
fn a_browser_still_shows_released_if_only_stable_has_withdrawn_the_release() {
    let library = Library::quick();
    library.set("apt", "keep = 1");
    library.release("");
    library.run("promote 1918 --to stable").ok();
    library.release("--force");
    library.run("promote 1919 --to stable").ok();
    library.run("rollback --channel stable").ok();
    library.release("--force");
    assert_eq!(published_releases(&library, "--channel nightly"), "tiny 1920");

    let (site, browser) = Site::with_signed_in_browser(library);
    browser.open(&site.url("/projects/tiny/releases/1919"));
    browser.shows("#outcome", "Released");
    browser.shows(".withdrawn", "was withdrawn from stable");
    browser.open(&site.url("/runs/3"));
    browser.shows("#outcome", "Released");
}

#[test]
fn a_browser_accepts_an_abi_break_and_rolls_it_back_with_the_dependants() {
    let library = stack(&PAIR);
    share_a_struct(&library, "app", "bottom");
    library.push_in(
        "bottom",
        "Add members",
        "sed -i 's/int value;/& int a, b, c, d, e, last;/' bottom.h",
    );
    library.json("release --all");
    break_the_struct(&library, "bottom");
    library.run("release bottom").exits(1);

    let (site, browser) = Site::with_signed_in_browser(library);
    browser.follow("Accept the break…");
    browser.shows("#abi", "last moved from byte 24 to byte 28");
    browser.shows(".rebuild", "app, which is rebuilt as 1.0.0+102-1");
    browser.click("#confirm");
    browser.shows("#outcome", "Done");
    browser.shows(".together", "app 1.0.0+102-1");

    browser.follow("bottom");
    browser.follow("Roll back nightly…");
    browser.follow("Roll back bottom with dependants…");
    browser.click("#confirm");
    browser.shows("#outcome", "Done");
    assert_eq!(published_releases(&site, ""), "app 101, bottom 101");
    browser.shows("#paused", "paused for app, bottom");
    browser.open(&site.url("/actions/new?action=release&project=bottom&force=true"));
    browser.shows("#preview", "bottom 1.0.0+102-1 was withdrawn from nightly");
    browser.shows("#preview", "These dependants are paused, and are not rebuilt: app");
    browser.open(&site.url("/projects/app"));
    browser.shows(".latest", "Withdrawn");
    assert!(!browser.text("main").contains("to be built against"));
    browser.follow("Unpause…");
    browser.shows("#preview", "bottom stays paused");
}
