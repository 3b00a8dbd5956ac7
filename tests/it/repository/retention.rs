//! Which releases stay, and when files go.

use super::*;

#[test]
fn keeping_three_of_ten_spares_the_promoted_build_and_shared_files() {
    let scratch = repository("keep = 3");
    add(&scratch, "other", "1");
    for version in 2..=11 {
        add(&scratch, "tool", &version.to_string());
        if [3, 9].contains(&version) {
            scratch.run(&format!("promote {version} --to stable --project tool")).ok();
        }
    }
    assert_eq!(offered(&scratch, "nightly"), ["other 1", "tool 9", "tool 10", "tool 11"]);
    assert_eq!(
        scratch.json("repo prune")["deleted"],
        serde_json::json!([]),
        "all are in their grace period"
    );
    assert_eq!(scratch.json("repo prune --now")["deleted"].as_array().unwrap().len(), 6);
    let kept = "other_1_all.deb tool_3_all.deb tool_9_all.deb tool_10_all.deb tool_11_all.deb";
    assert_eq!(pool(&scratch), kept);

    let url = format!("copy:{}", scratch.path("apt").display());
    let client = Client::new(&scratch, "client", &url, "nightly stable");
    assert_eq!(client.fetch("tool=3 tool=9 tool=10 tool=11 other").split(' ').count(), 5);

    scratch.edit("config.toml", "keep = 3", "keep = 1");
    scratch.run("repo prune --now").ok().stdout_has("removed tool 3 from stable");
    assert_eq!(pool(&scratch), "other_1_all.deb tool_9_all.deb tool_11_all.deb");
    scratch.run("repo verify").ok();
}

#[test]
fn a_publish_deletes_the_files_whose_grace_period_is_over() {
    let scratch = repository("keep = 1\ngrace = '1ms'");
    ["1", "2", "3"].iter().for_each(|version| add(&scratch, "tool", version));
    assert_eq!(pool(&scratch), "tool_2_all.deb tool_3_all.deb");
}

#[test]
fn the_name_of_a_deleted_file_gets_no_other_bytes() {
    let scratch = repository("keep = 1");
    ["1", "2"].iter().for_each(|version| add(&scratch, "tool", version));
    scratch.run("repo prune --now").ok();
    scratch.run("repo add tool_1.deb").ok().stdout_has("was published in nightly before");
    assert_eq!(pool(&scratch), "tool_2_all.deb");
    let changed = deb(&scratch, "tool", "1", "Section: other");
    scratch
        .run(&format!("repo add {changed} --channel stable"))
        .exits(1)
        .stderr_has("with different bytes");
}

#[test]
fn settings_that_cannot_work_are_refused_as_config_errors() {
    for (setting, why) in [
        ("keep = 0", "a whole number from 1"),
        ("name = 'GPU Team'", "not a valid repository name"),
        ("url = 'apt.example.com'", "not a repository address"),
        ("grace = 'soon'", "not a duration"),
    ] {
        repository(setting).run("repo list").exits(2).stderr_has(why);
    }
    repository("").run("repo list --channel ../up").exits(2).stderr_has("not a valid channel name");
}
