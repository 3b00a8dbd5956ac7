//! Mistakes in `needs`, and in the keys for series.

use crate::fixture::ConfigFile;

/// Each project with its dependencies.
const DIAMOND: [(&str, &[&str]); 4] =
    [("top", &["left", "right"]), ("left", &["bottom"]), ("right", &["bottom"]), ("bottom", &[])];

/// Returns a config with these projects, each of which is given with its dependencies.
fn stack(projects: &[(&str, &[&str])]) -> ConfigFile {
    let config = ConfigFile::new("state_dir = 'state'\n");
    for (name, needs) in projects {
        config.append(&format!(
            "
[project.{name}]
needs = {needs:?}
source = {{ url = '{name}.git', branch = 'main' }}
[project.{name}.version]
file = 'versions.hpp'
macro = 'BUILD'
base = '1.0.0'
[project.{name}.build]
run = ['sh build.sh']
[project.{name}.package]
maintainer = 'Team <team@example.com>'
description = 'the {name} library'
"
        ));
    }
    config
}

#[test]
fn a_cycle_or_an_unknown_project_is_reported_once() {
    for (needs, message) in [
        ("['top']", "has a cycle: bottom needs top needs left needs bottom"),
        ("['bottom']", "has a cycle: bottom needs bottom"),
        (
            "['Bottom']",
            "there is no [project.Bottom] table; the other projects are: left, right, top",
        ),
    ] {
        let config = stack(&DIAMOND);
        config.edit("needs = []", &format!("needs = {needs}"));
        let error = config.fails_with(message);
        assert_eq!(error.matches("config.toml:").count(), 1, "{error}");
    }
}

#[test]
fn a_dependency_must_be_built_for_each_target_of_its_dependant() {
    let distributions =
        "[distribution.debian12]\nsuite = 'bookworm'\n[distribution.debian13]\nsuite = 'trixie'\n";
    for (app_distributions, bottom_distributions, message) in [
        ("['debian12', 'debian13']", "['debian12']", "bottom is not built for debian13/"),
        ("['debian12']", "[]", "bottom is not built for debian12/"),
        ("[]", "['debian12']", "bottom has `distributions`, and app has none"),
    ] {
        let config = stack(&[("app", &["bottom"]), ("bottom", &[])]);
        config.append(distributions);
        config.set("project.app", &format!("distributions = {app_distributions}"));
        config.set("project.bottom", &format!("distributions = {bottom_distributions}"));
        config.fails_with(message);
    }
}

#[test]
fn keys_for_series_and_metapackages_are_checked() {
    for (keys, message) in [
        ("side_by_side = true", "needs a prefix of its own"),
        ("prefix = '/opt/bottom-{mayor}'", "{major}, {minor} or {patch}"),
        ("packages.all = { meta = true }", "it needs `depends`"),
        (
            "packages.all = { meta = true, depends = ['a1'], files = ['usr'] }",
            "cannot have `files`",
        ),
    ] {
        let config = stack(&[("bottom", &[])]);
        config.set("project.bottom.package", keys);
        config.fails_with(message);
    }
}
