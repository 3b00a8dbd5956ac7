//! The package and the unit as files.

use std::sync::LazyLock;

use crate::support::{PROGRAM, Ran, Scratch};

const TOP: &str = env!("CARGO_MANIFEST_DIR");

/// The program under test, packaged.
pub static PACKAGE: LazyLock<Vec<u8>> = LazyLock::new(|| build(""));

pub fn build(options: &str) -> Vec<u8> {
    let scratch = Scratch::new();
    // Cargo needs the user's environment to find its toolchain.
    let mut command = std::process::Command::new(format!("{TOP}/packaging/build-deb"));
    command.args(["--no-build", PROGRAM, "--output"]).arg(scratch.path("built.deb"));
    command.args("--offline --fast --compress-type gzip --compress-system".split(' '));
    Ran::of(command.args(options.split_whitespace())).ok();
    std::fs::read(scratch.path("built.deb")).unwrap()
}

#[test]
fn the_package_has_manuals_completions_and_a_conffile_and_no_lintian_error() {
    let scratch = Scratch::new();
    scratch.write("debwright.deb", &*PACKAGE);
    scratch
        .sh("lintian --allow-root --fail-on error debwright.deb; dpkg-deb -R debwright.deb tree");
    assert_eq!(scratch.read("tree/DEBIAN/conffiles").trim(), "/etc/debwright/config.toml");

    let page = |name: &str| scratch.sh(&format!("man -l tree/usr/share/man/man1/{name}.1.gz"));
    assert!(page("debwright").contains("debwright-release(1)"));
    assert!(!page("debwright").contains("manuals"));
    assert!(page("debwright-release").contains("--accept-abi-break"));
    assert!(page("debwright-root-create").contains("mmdebstrap"));

    let completed = scratch.sh(
        "set +eu; . tree/usr/share/bash-completion/completions/debwright
        COMP_WORDS=(debwright unp) COMP_CWORD=1; _debwright debwright unp debwright; echo $COMPREPLY",
    );
    assert_eq!(completed, "unpause");
    for file in ["zsh/vendor-completions/_debwright", "fish/vendor_completions.d/debwright.fish"] {
        assert!(scratch.read(&format!("tree/usr/share/{file}")).contains("unpause"));
    }
}

#[test]
fn the_project_in_the_conffiles_comments_is_a_valid_one() {
    let scratch = Scratch::new();
    scratch.sh(&format!(r"sed -n '/^# \[/,$s/^# \?//p' {TOP}/packaging/config.toml >config.toml"));
    scratch.run("schedule example -n 1").ok().stdout_has("T03:00:00");
}

#[test]
fn the_units_exposure_is_no_higher_than_the_manual_says() {
    Scratch::new().sh(&format!(
        "systemd-analyze security --offline=true --threshold=34 {TOP}/systemd/debwright.service"
    ));
}

/// Ubuntu 22.04 has systemd 249, and a stand-alone sysusers that conflicts with it.
#[test]
fn apt_refuses_the_package_beside_an_older_systemd_and_offers_to_remove_nothing() {
    let scratch = Scratch::new();
    scratch.write("debwright.deb", &*PACKAGE);
    let simulate = |systemd: &str| {
        scratch.try_sh(&format!(
            r#"stanza() {{ printf 'Package: %s\nVersion: %s\nArchitecture: all\n%s\n\n' "$@"; }}
            for name in $(dpkg-deb -f debwright.deb Depends | tr , '\n' | awk '{{ print $1 }}'); do
                stanza $name $([ $name = systemd ] && echo {systemd} || echo 9:9) 'Status: install ok installed'
            done >status
            stanza systemd-standalone-sysusers {systemd} $'Conflicts: systemd\nFilename: s.deb\nSize: 1' >Packages
            apt-get --simulate --no-install-recommends -o Dir::State::status=$PWD/status -o Dir::Etc::SourceList=- \
                -o Dir::Etc::SourceParts=- -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= \
                --with-source $PWD/Packages install ./debwright.deb"#
        ))
    };
    simulate("249.11").exits(100).stdout_has("Depends: systemd (>= 251)").never_prints("Remv");
    simulate("252").ok().stdout_has("Inst debwright");
}
