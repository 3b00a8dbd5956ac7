//! Final releases, hotfixes and scheduled promotions on the pages and in the API.

use serde_json::json;

use super::{BEARER, RELEASES, Site, TOKEN};
use crate::customers::{BRANCH, MAINTENANCE};
use crate::support::library::Library;

#[test]
fn a_browser_makes_a_hotfix_and_a_final_release_and_sees_what_stops_the_promotion() {
    let library = Library::with_branch();
    library.push_fix("Fix a <b>crash</b>");
    library.edit("config.toml", "base = \"1.0.0\"", "base = \"1.1.0\"");
    library.set(MAINTENANCE, "version.base = '1.0.0'");
    library.append(
        "config.toml",
        "[channel.stable]\npromote = { from = 'nightly', schedule = '0 9 29 2 *' }\n",
    );
    let (site, browser) = Site::with_signed_in_browser(library);

    browser.click("[id^=branch] .button");
    browser.shows("#preview", "1.0.0+1918.1-1");
    browser.click("#confirm");
    browser.shows("#outcome", "Done");

    browser.open(&site.url("/"));
    browser.follow("Final release…");
    browser.shows("#preview", "1.1.0-1");
    browser.click("#confirm");
    browser.shows("#outcome", "Done");

    browser.open(&site.url("/"));
    browser.shows("[id^=promotion]", "tiny 1.1.0-1");
    browser.shows("[id^=promotion]", "Fix a <b>crash</b>");
    browser.follow("Promote now…");
    browser.shows("#refusal", "would lose changes");
    browser.follow("Promote and drop the changes…");
    browser.click("#confirm");
    browser.shows("#outcome", "Done");
    assert_eq!(site.versions_in("stable"), ["1.0.0+1918-1", "1.0.0+1918.1-1", "1.1.0-1"]);

    browser.open(&site.url("/"));
    browser.click("[id^=promotion] .button:last-child");
    browser.click("#confirm");
    browser.shows("#outcome", "Done");
    assert!(site.json("status")["promotions"][0]["paused"].is_string());

    site.run("repo snapshot q1 --channel stable").ok();
    browser.open(&site.url("/runs"));
    browser.shows("#snapshots", "q1");
}

#[test]
fn the_api_and_a_push_hook_release_a_branch() {
    let site = Site::start(Library::with_branch(), &format!("token = '{TOKEN}'"));
    site.push_fix("Fix a crash");
    site.post(RELEASES, &[BEARER], &json!({ "branch": BRANCH }).to_string()).has_status(202);
    assert_eq!(site.wait_for_end(3)["version"], "1.0.0+1918.1-1");
    site.post(RELEASES, &[BEARER], r#"{"branch": "other"}"#).has_status(400);

    let commit = site.push_fix("Fix a leak");
    let push = json!({ "ref": format!("refs/heads/{BRANCH}"), "after": commit });
    let headers = [("x-gitlab-event", "Push Hook"), ("x-gitlab-token", TOKEN)];
    site.post("/hooks/tiny", &headers, &push.to_string()).has_status(202);
    let report = site.wait_for_end(4);
    assert_eq!(report["version"], "1.0.0+1918.2-1");
    assert_eq!(report["trigger"], "hook");
    site.get("/metrics", &[BEARER])
        .body_has(r#"debwright_branch_failing{project="tiny",branch="release/1.0"} 0"#);
}
