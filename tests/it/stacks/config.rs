//! Mistakes in `needs`, and in the keys for series.

use super::fixture::{DIAMOND, PAIR, stack, tables};

#[test]
fn a_circle_and_an_unknown_name_are_told_once() {
    for (needs, words) in [
        ("['top']", "has a cycle: bottom needs top needs left needs bottom"),
        ("['bottom']", "has a cycle: bottom needs bottom"),
        (
            "['Bottom']",
            "there is no [project.Bottom] table; the other projects are: left, right, top",
        ),
    ] {
        let library = stack(&DIAMOND);
        library.edit("config.toml", "needs = []", &format!("needs = {needs}"));
        let ran = library.run("status").exits(2).stderr_has(words);
        assert_eq!(ran.stderr.matches("config.toml:").count(), 1, "{ran}");
    }
}

#[test]
fn a_need_must_have_each_target() {
    let library = stack(&[]);
    let distributions =
        "[distribution.debian12]\nsuite = 'bookworm'\n[distribution.debian13]\nsuite = 'trixie'\n";
    for (of_app, of_bottom, words) in [
        ("['debian12', 'debian13']", "['debian12']", "bottom is not built for debian13/"),
        ("['debian12']", "[]", "bottom is not built for debian12/"),
        ("[]", "['debian12']", "bottom has `distributions`, and app has none"),
    ] {
        let projects = tables("app", "app", &["bottom"]) + &tables("bottom", "bottom", &[]);
        library.write("config.toml", format!("state_dir = 'state'\n{distributions}{projects}"));
        library.set("project.app", &format!("distributions = {of_app}"));
        library.set("project.bottom", &format!("distributions = {of_bottom}"));
        library.run("status").exits(2).stderr_has(words);
    }
}

#[test]
fn keys_for_series_and_metapackages_are_checked() {
    for (keys, words) in [
        ("side_by_side = true", "needs a prefix of its own"),
        ("prefix = '/opt/bottom-{mayor}'", "{major}, {minor} or {patch}"),
        ("packages.all = { meta = true }", "it needs `depends`"),
        (
            "packages.all = { meta = true, depends = ['a1'], files = ['usr'] }",
            "cannot have `files`",
        ),
    ] {
        let library = stack(&PAIR[1..]);
        library.set("project.bottom.package", keys);
        library.run("status").exits(2).stderr_has(words);
    }
}
