//! Finding and reading the config.

use crate::support::library::{CONFIG, HEADER, Library};
use crate::support::{Ran, Scratch};

const REFERENCE: &str = include_str!("../../../config.toml");

#[test]
fn the_reference_config_releases_once_its_urls_are_the_users() {
    let lib = Library::new();
    let lists = "cmake_minimum_required(VERSION 3.13)\nproject(tiny C)\ninclude(GNUInstallDirs)\nadd_library(tiny tiny.c)\n\
        set_target_properties(tiny PROPERTIES SOVERSION 1)\ninstall(TARGETS tiny)\n";
    lib.write("lib/CMakeLists.txt", lists);
    lib.push("CMake", "git mv LICENSE LICENSE.md");
    lib.git("branch master main");
    let header = HEADER.replace("TINY_BUILD", "AMD_PLATFORM_BUILD_NUMBER")
        + "# define AMD_PLATFORM_REVISION_NUMBER 0\n";
    lib.write("clr/rocclr/utils/versions.hpp", header);
    lib.publish_directory("clr");
    // On this machine; the tests of targets have the roots.
    let for_targets = ["distributions =", "packages =", "[project.hsakmt.on.", "verify.timeout"];
    let lines = REFERENCE.lines().filter(|line| !for_targets.iter().any(|it| line.starts_with(it)));
    let config = Vec::from_iter(lines).join("\n");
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
    let lines = REFERENCE
        .lines()
        .map(|line| line.strip_prefix("# ").filter(|line| is_setting(line)).unwrap_or(line));
    let text = lines.filter(|line| !line.starts_with("args")).collect::<Vec<_>>().join("\n");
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
fn bad_values_are_refused_by_name() {
    let scratch = Scratch::new();
    for (from, to, message) in [
        ("\"1.0.0\"", "\"1.2_3\"", "not a base version"),
        ("\"1.0.0\"", "\"\"", "no base version"),
        ("\"1.0.0\"", "{ macros = [\"A\", \"B\"] }", "three macros"),
        ("\"1.0.0\"", "\"1.0.0\"\nstep = 0", "config.toml:13"),
        ("\"1.0.0\"", "\"1.0.0\"\nrevision_macro = \"TINY_BUILD\"", "two parts"),
        ("macro = \"TINY_BUILD\"", "", "needs the key `macro`"),
        ("[project.tiny]", "[project.\"../up\"]", "not a valid project name"),
        ("[project.tiny]", "[project.\"-rf\"]", "not a valid project name"),
        ("[project.tiny]", "[project.\"kite.lock\"]", "must not end in \".\" or \".lock\""),
        ("[project.tiny]", "[project.\"a..b\"]", "must not contain \"..\""),
        (
            "state_dir",
            "parallel_builds = \"2\"\nstate_dir",
            "a whole number from 1 to 65535, without quotes",
        ),
        ("state_dir", "parallel_builds = 0\nstate_dir", "a whole number from 1 to 65535\n"),
        ("state_dir", "apt.keep = -1\nstate_dir", "a whole number from 1 to"),
        ("macro =", "step = 1.5\nmacro =", "a whole number from 1 up"),
        ("maintainer =", "epoch = \"1\"\nmaintainer =", "a whole number from 0 to"),
        ("run = [", "network = \"yes\"\nrun = [", "true or false, without quotes"),
        ("[project.tiny]", "[project.tiny]\nchannel = \"a/../b\"", "not a valid channel name"),
        ("[project.tiny]", "[project.tiny]\nschedule = \"0 0 30 2 *\"", "never"),
        (
            "[project.tiny]",
            "[project.tiny]\ncommit.message = \"To {nwe}\"",
            "unknown placeholder {nwe}",
        ),
        ("[project.tiny]", "[project.tiny]\ncommit.author = \"nobody\"", "Name <"),
        ("\"main\"", "\"--upload-pack=x\"", "not a valid branch name"),
        ("\"main\"", "\"a:b\"", "not a valid branch name"),
        ("\"lib.git\"", "\"--upload-pack=x\"", "not a git URL"),
        ("\"versions.hpp\"", "\"../versions.hpp\"", "inside the repository"),
        ("run = [", "args = [\"x\"]\nrun = [", "config.toml:15:8: `args` has no effect"),
        ("run = [", "timeout = \"soon\"\nrun = [", "not a duration"),
        ("\"state\"", "\"state", "config.toml:1"),
        ("= \"main", "=\u{a0}\"main", "U+00A0"),
        ("[project.tiny]", "apt.signing_keys = \"dummy-key\"\n[project.tiny]", "must be a list"),
        ("[project.tiny]", "apt.signing_keys = [\"dummy-key\"]\n[project.tiny]", "must be a table"),
    ] {
        scratch.write("config.toml", CONFIG.replacen(from, to, 1));
        scratch.run("check").exits(2).stderr_has(message).never_prints("dummy-key");
    }
    scratch.write("config.toml", b"# caf\xe9\n");
    scratch.run("check").exits(2).stderr_has("config.toml:1:6: this is not UTF-8");
    scratch.sh("ulimit -v 1000000; ! $DEBWRIGHT -c /dev/zero check 2>err; grep 'larger than the limit' err");
}

#[test]
fn a_config_as_editors_save_it_means_the_same() {
    let lib = Library::new();
    lib.release("");
    let loose = CONFIG
        .replace(" = ", "\t=\t")
        .replace("\"main\"", "\" main \"")
        .replace("\"versions.hpp\"", "\"./versions.hpp \"")
        + "[project.tiny.verify]\nabi = \" Warn\"  \n";
    let windows = format!("\u{feff}{}", loose.replace('\n', "\r\n"));
    for bytes in
        [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        lib.write("config.toml", bytes);
        assert_eq!(lib.json("release")["outcome"], "unchanged");
    }
}

#[test]
fn the_config_is_found_by_flag_then_variable_then_directory_and_paths_start_at_it() {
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
