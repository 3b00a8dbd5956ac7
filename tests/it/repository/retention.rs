//! Retention through the program: `apt.keep`, `repo prune` and invalid settings.

use super::*;

#[test]
fn retention_keeps_the_newest_releases_and_the_files_that_another_channel_lists() {
    let scratch = repository("keep = 3");
    add(&scratch, "other", "1");
    for version in 2..=11 {
        add(&scratch, "tool", &version.to_string());
        if [3, 9].contains(&version) {
            scratch.run(&format!("promote {version} --to stable --project tool")).ok();
        }
    }
    assert_eq!(
        published_releases(&scratch, "nightly"),
        ["other 1", "tool 9", "tool 10", "tool 11"]
    );
    assert_eq!(
        scratch.json("repo prune")["deleted"],
        serde_json::json!([]),
        "every dropped file is still in its grace period"
    );
    assert_eq!(scratch.json("repo prune --now")["deleted"].as_array().unwrap().len(), 6);
    let kept = "other_1_all.deb tool_3_all.deb tool_9_all.deb tool_10_all.deb tool_11_all.deb";
    assert_eq!(pool_files(&scratch), kept);

    let url = format!("copy:{}", scratch.path("apt").display());
    let client = AptClient::new(&scratch, "client", &url, "nightly stable");
    assert_eq!(client.fetch("tool=3 tool=9 tool=10 tool=11 other").split(' ').count(), 5);

    scratch.edit("config.toml", "keep = 3", "keep = 1");
    scratch.run("repo prune --now").ok().stdout_has("removed tool 3 from stable");
    assert_eq!(pool_files(&scratch), "other_1_all.deb tool_9_all.deb tool_11_all.deb");
    scratch.run("repo verify").ok();
}

#[test]
fn adding_a_pruned_file_again_reports_that_it_was_published_before() {
    let scratch = repository("keep = 1");
    add(&scratch, "tool", "1");
    add(&scratch, "tool", "2");
    scratch.run("repo prune --now").ok();
    scratch.run("repo add tool_1.deb").ok().stdout_has("was published in nightly before");
}

#[test]
fn invalid_settings_and_channel_names_are_usage_errors() {
    for (setting, reason) in [
        ("keep = 0", "a whole number from 1"),
        ("name = 'GPU Team'", "not a valid repository name"),
        ("url = 'apt.example.com'", "not a repository address"),
        ("grace = 'soon'", "not a duration"),
    ] {
        repository(setting).run("repo list").exits(2).stderr_has(reason);
    }
    repository("").run("repo list --channel ../up").exits(2).stderr_has("not a valid channel name");
}
