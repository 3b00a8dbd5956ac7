//! The status pages.

use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::json;

use super::browser::Browser;
use super::{BEARER, RELEASES, Site, TOKEN, address_in, send_request};
use crate::support::library::Library;
use crate::support::servers::wait_for_server;
use crate::support::wait_until;

const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>";
const ENTER: char = '\u{e007}';
const LEFT: char = '\u{e012}';

#[test]
fn a_browser_follows_a_running_release_to_its_end() {
    let library = Library::new();
    library.block_builds();
    library.push(
        &format!("TINY-7 - Show {MARKUP}"),
        &format!("echo \"echo 'größer {MARKUP}'\" >>build.sh"),
    );
    let site = Site::start(library, &format!("token = '{TOKEN}'\npublic = true"));
    let browser = Browser::start(&site);
    browser.open(&site.url("/"));
    browser.wait_for_text(".project", "No runs yet");
    site.post(RELEASES, &[BEARER], "").has_status(202);
    browser.wait_for_text(".project .badge", "Running");

    browser.eval("document.querySelector('.strip a').focus()");
    browser.press(ENTER);
    browser.wait_for_text("#log", "the build is blocked");
    browser.wait_for_text("#outcome", "Running");
    browser.eval("window.neverReloaded = true");
    site.unblock_builds();
    browser.wait_for_text("#outcome", "Released");
    browser.wait_for_text("#packages", "libtiny1_1.0.0+1918-1");
    browser.wait_for_text("#checks", "load");
    browser.wait_for_text("#notes", "TINY-7");
    browser.wait_for_text("#notes", MARKUP);
    browser.wait_for_text("#log", &format!("größer {MARKUP}"));
    wait_until("the page contains the whole log, each line once", || {
        browser.eval("document.querySelector('#log').textContent") == site.read("state/runs/1/log")
    });
    assert_eq!(browser.eval("window.neverReloaded"), true);
    assert_eq!(browser.eval("document.querySelectorAll('main img, main script').length"), 0);
    assert!(browser.fits_a_phone());

    site.json("release");
    browser.open(&site.url("/"));
    browser.eval("document.querySelector('.strip li:last-child a').focus()");
    browser.press(LEFT);
    let focused = browser.eval("document.activeElement.ariaLabel");
    assert!(focused.as_str().unwrap().starts_with("Run 1: released"));
    for control in ["summary", ".copy"] {
        browser.eval(&format!("document.querySelector('{control}').focus()"));
        browser.press(ENTER);
    }
    browser.wait_for_text(".copy", "Copied");
    assert!(browser.fits_a_phone());
    assert_eq!(browser.errors(), json!([]));

    site.daemon.signal(Signal::SIGTERM);
    browser.wait_for_text("#stale", "out of date");
}

#[test]
fn the_run_page_shows_the_failure_the_abi_changes_and_only_the_end_of_a_long_log() {
    let site = Site::new();
    site.release("");
    site.push(
        "Rename",
        "sed -i s/tiny_build/tiny_number/ tiny.c tiny.h; echo 'seq 100000' >>build.sh",
    );
    site.run("release").exits(1);
    let page = site
        .get("/runs/2", &[])
        .has_status(200)
        .body_has("Failed in verify")
        .body_has("1 symbol removed");
    let page = page.body_has("tiny_number").body_has("\n100000\n").body_lacks("\n50000\n");
    assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
    site.get("/runs/2/log", &[]).body_has("\n50000\n");

    site.sh("rm -r state/runs/1");
    site.get("/runs/1", &[]).has_status(200).body_has("No log of this run is kept");
    site.get("/runs/1/log", &[]).has_status(404);
    let missing =
        site.get("/runs/9", &[("accept", "text/html")]).has_status(404).body_has("<h1>Not Found");
    assert!(missing.header("content-type").starts_with("text/html"));
}

#[test]
fn the_demo_serves_its_release() {
    let library = Library::new();
    library.run("demo shown").ok();
    library.append("shown/config.toml", "[http]\nlisten = '127.0.0.1:0'\n");
    let mut demo = library.start("demo", "demo --serve shown");
    wait_for_server(&library, "demo", || library.read("demo.err").contains("started with"));
    let url = format!("http://{}/", address_in(&library.read("demo.err")));
    send_request(Method::GET, &url, &[], "")
        .has_status(200)
        .body_has("greet")
        .body_has("1.0.0+1919-1");
    demo.signal(Signal::SIGINT);
    assert_eq!(demo.wait(), Some(0));
}
