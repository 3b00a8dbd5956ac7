//! The metrics and the example alert rules, checked with Prometheus's promtool.

use std::net::TcpListener;

use super::Site;
use crate::support::Scratch;
use crate::support::library::Library;

const RULES: &str = include_str!("../../../packaging/prometheus-rules.yml");

#[test]
fn promtool_accepts_the_metrics_and_they_reflect_the_runs() {
    let site = Site::new();
    site.set("project.tiny", "schedule = '0 3 29 2 *'");
    site.set("channel.stable", "promote = { from = 'nightly', schedule = '0 9 29 2 *' }");
    let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
    let webhook = format!("[[webhook]]\nurl = 'http://{}/'\n", receiver.local_addr().unwrap());
    site.append("config.toml", &webhook);
    site.sh("export GNUPGHOME=$PWD/gpg; mkdir -m 700 gpg; trap 'gpgconf --kill all' EXIT
        gpg -q --batch --passphrase '' --quick-gen-key apt@example.com ed25519 sign 20d
        gpg --armor --export-secret-keys >key.asc");
    site.set("apt", "signing_keys = [{ key = { file = 'key.asc' } }]");
    site.reload();
    site.get("/metrics", &[])
        .body_has("debwright_last_success_timestamp_seconds{project=\"tiny\"} 0\n");

    let finished_at: jiff::Timestamp =
        site.release("")["finished_at"].as_str().unwrap().parse().unwrap();
    site.push("Break the build", "echo broken >>tiny.c");
    site.run("release").exits(1);
    site.run("pause tiny").ok();
    let metrics = site
        .get("/metrics", &[])
        .body_has(&format!(
            "debwright_last_success_timestamp_seconds{{project=\"tiny\"}} {}\n",
            finished_at.as_second()
        ))
        .body_has("debwright_runs{project=\"tiny\",outcome=\"failed\"} 1\n")
        .body_has("debwright_failing{project=\"tiny\"} 1\n")
        .body_has("debwright_paused{project=\"tiny\"} 1\n")
        .body_has("debwright_promotion_failing{channel=\"stable\"} 0\n")
        .text();
    site.write("metrics.txt", &metrics);
    site.sh("promtool check metrics <metrics.txt");
    for name in regex::Regex::new(r"debwright_\w+").unwrap().find_iter(RULES) {
        assert!(metrics.contains(&format!("# TYPE {} ", name.as_str())), "{name:?} in {metrics}");
    }

    let page = site.get("/", &[]).body_has("releases are paused").body_has("Failed in build");
    page.body_has("the signing key").body_has("notifications waiting");
}

#[test]
fn each_example_alert_fires_after_its_condition_has_persisted() {
    let scratch = Scratch::new();
    scratch.write("rules.yml", RULES);
    scratch.write("test.yml", include_str!("rules-test.yml"));
    scratch.sh("promtool check rules rules.yml; promtool test rules test.yml");
}

#[test]
fn a_repository_from_the_future_is_reported_until_it_is_signed_again() {
    let library = Library::new();
    library.run("repo sign").ok();
    library.sh("NO_FAKE_STAT=1 DONT_FAKE_MONOTONIC=1 faketime -f +365d $DEBWRIGHT release");
    let site = Site::start(library, "");
    let warning = "in the future, so apt refuses it";
    site.run("status").ok().stdout_has(warning);
    site.get("/metrics", &[]).body_has("debwright_repository_dated_in_future 1\n");
    let report = site.json("release");
    assert!(
        report["outcome"] == "unchanged" && report["warnings"].to_string().contains(warning),
        "{report:#}"
    );

    site.run("repo sign --force").ok().never_prints(warning);
    site.run("repo verify").ok();
    site.run("status").ok().never_prints(warning);
    site.get("/metrics", &[]).body_has("debwright_repository_dated_in_future 0\n");
}
