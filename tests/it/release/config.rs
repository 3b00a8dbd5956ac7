//! How the program finds the config and reports errors in it, and the reference config.
//!
//! The tests of individual keys are in `crates/model/tests`.

use itertools::Itertools;

use crate::support::library::{CONFIG, HEADER, Library};
use crate::support::{Ran, Scratch};

const REFERENCE: &str = include_str!("../../../config.toml");

#[test]
fn the_reference_config_releases_once_its_urls_are_replaced() {
    let lib = Library::new();
    let lists = "cmake_minimum_required(VERSION 3.13)\n\
        project(tiny C)\n\
        include(GNUInstallDirs)\n\
        add_library(tiny tiny.c)\n\
        set_target_properties(tiny PROPERTIES SOVERSION 1)\n\
        install(TARGETS tiny)\n";
    lib.write("lib/CMakeLists.txt", lists);
    lib.push("CMake", "git mv LICENSE LICENSE.md");
    lib.git("branch master main");
    let header = HEADER.replace("TINY_BUILD", "AMD_PLATFORM_BUILD_NUMBER")
        + "# define AMD_PLATFORM_REVISION_NUMBER 0\n";
    lib.write("clr/rocclr/utils/versions.hpp", header);
    lib.publish_directory("clr");

    // The keys for targets are left out, so that the build runs on the host and needs no root.
    let target_keys = ["distributions =", "packages =", "[project.hsakmt.on.", "verify.timeout"];
    let is_for_targets = |line: &str| target_keys.iter().any(|key| line.starts_with(key));
    let config = REFERENCE.lines().filter(|line| !is_for_targets(line)).join("\n");
    lib.write(
        "config.toml",
        config.replace("git@git.example.com:gpu/", "").replace("thunk.git", "lib.git"),
    );
    assert_eq!(lib.release("")["tag"], "hsakmt/6.2.0+1918.0");
    assert_eq!(
        lib.sh("git -C clr.git log -1 --format=%s"),
        "SWDEV-2 - Change OpenCL version number from 1917 to 1918."
    );
}

#[test]
fn the_reference_configs_commented_keys_are_valid_too() {
    let scratch = Scratch::new();
    let is_setting = |line: &str| {
        line.starts_with('[')
            || line.split_once(" = ").is_some_and(|(key, _)| !key.contains([' ', '{']))
    };
    let uncommented = REFERENCE
        .lines()
        .map(|line| line.strip_prefix("# ").filter(|line| is_setting(line)).unwrap_or(line));
    let text = uncommented.filter(|line| !line.starts_with("args")).join("\n");
    assert!(text.contains("\n[http]") && text.contains("\nsigning_keys"));
    scratch.write("config.toml", text);
    assert_eq!(
        scratch.run("schedule --from 2027-01-01T00:00:00Z -n 1").ok().stdout,
        "2027-01-01T03:00:00-05:00\n"
    );
}

#[test]
fn every_error_points_at_its_line_and_a_misspelt_key_gets_a_suggestion() {
    let scratch = Scratch::new();
    let text = CONFIG
        .replace("branch =", "brnach =")
        .replace("macro =", "marco =")
        .replace("\"1.0.0\"", "\"v1.2\"");
    scratch.write(
        "config.toml",
        text + "[[webhook]]\nurl = \"https://example.com\"\nsecert = \"dummy-secret\"\n",
    );
    let report = scratch
        .run("--json release")
        .exits(2)
        .stderr_has("config.toml:7:1: unknown key `brnach`; did you mean `branch`?")
        .stderr_has("config.toml:11:1: unknown key `marco`; did you mean `macro`?")
        .stderr_has("config.toml:12:8: \"v1.2\" is not a base version")
        .stderr_has("did you mean `secret`?")
        .never_prints("dummy-secret")
        .never_prints("needs the key")
        .json();
    assert_eq!(report["outcome"], "failed");
}

#[test]
fn an_endless_config_file_is_refused_without_exhausting_memory() {
    Scratch::new().sh("ulimit -v 1000000; ! $DEBWRIGHT -c /dev/zero check 2>err
        grep 'larger than the limit' err");
}

#[test]
fn white_space_line_endings_and_encoding_do_not_change_the_config() {
    let lib = Library::new();
    lib.release("");
    let untidy = CONFIG
        .replace(" = ", "\t=\t")
        .replace("\"main\"", "\" main \"")
        .replace("\"versions.hpp\"", "\"./versions.hpp \"")
        + "[project.tiny.verify]\nabi = \" Warn\"  \n";
    let windows = format!("\u{feff}{}", untidy.replace('\n', "\r\n"));
    for bytes in
        [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        lib.write("config.toml", bytes);
        assert_eq!(lib.json("release")["outcome"], "unchanged");
    }
}

#[test]
fn the_config_is_found_by_flag_then_variable_then_directory_and_paths_are_relative_to_it() {
    let scratch = Scratch::new();
    for name in ["config", "a/variable", "b/flag"] {
        scratch.write(
            &format!("{name}.toml"),
            format!("state_dir = \"state\"\n[project.{}]", name.replace('/', "-")),
        );
    }
    let status = |arguments| {
        Ran::of(scratch.debwright(arguments).env("DEBWRIGHT_CONFIG", "a/variable.toml")).ok()
    };
    status("status -c b/flag.toml").stdout_has("b-flag");
    status("status").stdout_has("a-variable");
    assert!(scratch.path("b/state").exists() && !scratch.path("state").exists());
    scratch.run("release").exits(2).stderr_has("needs a [project.config.source] table");
    scratch.run("-c none.toml status").exits(2).stderr_has("none.toml");
}
