//! Mistakes in the tables of distributions and targets.

use crate::fixture::{CONFIG, ConfigFile};

const DISTRIBUTION: &str = "
[distribution.debian12]
suite = 'bookworm'
architectures = ['amd64', 'arm64']
";

/// Returns a config that builds `tiny` for two architectures of Debian 12, followed by `text`.
fn config_with(text: &str) -> ConfigFile {
    let config = ConfigFile::new(CONFIG);
    config.set("project.tiny", "distributions = ['debian12']");
    config.append(&format!("{DISTRIBUTION}{text}\n"));
    config
}

#[test]
fn each_mistake_is_reported_once_at_its_line() {
    for (text, message) in [
        ("[distribution.bookworm]\nsuite = 'bookworm'", "lower-case letters and then digits"),
        ("[distribution.arm64]\nsuite = 'bookworm'", "that is an architecture"),
        (
            "[distribution.debian13]\nsuite = 'trixie'\narchitectures = ['aarch64']",
            "Debian's names are",
        ),
        ("[distribution.debian13]\nsuite = 'trixie'\narchitectures = []", "name an architecture"),
        ("[distribution.debian13]\nsuite = 'Trixie'", "write \"trixie\" in lower case"),
        ("[project.tiny.on.arm64]\nbiuld.args = []", "unknown key `biuld`"),
        ("[project.tiny.on.debian13]", "matches none of the project's targets: debian12/amd64"),
        ("[project.tiny.on.arm64]\nbuild.agrs = []", "did you mean `args`"),
        ("[project.tiny.on.arm64]\nbuild.test = 'yes'", "true or false"),
        ("[project.tiny.on.arm64]\nbuild.args = ['-DX']", "no effect with `run`"),
        ("[project.tiny.on.arm64]\nchannel = 'arm'", "unknown key `channel`"),
        ("[project.tiny.on.arm64]\npackage.epoch = 1", "all targets share one version"),
        (
            "[project.tiny.on]\narm64.verify.abi = 'off'\ndebian12.verify.abi = 'warn'",
            "neither table is more specific",
        ),
        ("[project.tiny.root]\nsuite = 'bookworm'", "each distribution has its own roots"),
    ] {
        let config = config_with(text);
        let error = config.fails_with(message);
        let line = error.split("config.toml:").nth(1).unwrap().split(':').next().unwrap();
        let lines_before = config.text().lines().count() - text.lines().count();
        assert!(line.parse::<usize>().unwrap() > lines_before, "{error}");
        assert_eq!(error.matches(message).count(), 1, "{error}");
    }
}

#[test]
fn a_more_specific_table_resolves_a_conflict_between_two_tables() {
    let overrides = "[project.tiny.on]\n\
        arm64.verify.abi = 'off'\n\
        debian12.verify.abi = 'warn'\n\
        'debian12/arm64'.verify.abi = 'block'";
    config_with(overrides).load().unwrap();
}

#[test]
fn build_packages_with_a_prebuilt_root_and_an_undefined_distribution_are_refused() {
    let config = ConfigFile::new(CONFIG);
    config.set("project.tiny.build", "packages = ['cmake']");
    config.set("project.tiny.root", "suite = 'bookworm'");
    config.fails_with("a `root` table has its own list");
    config.set("project.tiny", "distributions = ['debian12']");
    config.fails_with("there is no [distribution.debian12] table");
}

#[test]
fn an_invalid_distribution_name_causes_no_follow_up_error() {
    let config = ConfigFile::new(CONFIG);
    config.set("project.tiny", "distributions = ['bookworm']");
    config.set("project.tiny.build", "packages = ['cmake']");
    let error = config.fails_with("such as debian12");
    assert!(!error.contains("`packages` needs"), "{error}");
}
