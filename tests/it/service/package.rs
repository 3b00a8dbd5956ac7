//! Builds debwright's own package, and tests the package and the unit without booting a machine.

use std::env;
use std::fs::{self, File};
use std::path::Path;
use std::process::{self, Command};
use std::sync::LazyLock;

use jiff::Timestamp;

use crate::support::{PROGRAM, Ran, Scratch};

const SOURCE_DIR: &str = env!("CARGO_MANIFEST_DIR");

/// Identifies this test run. nextest starts one process for each test, and gives all of them the
/// same run id. `cargo test` uses a single process. Its id alone could match that of an earlier
/// run, especially in a container, so the time is added.
static RUN_ID: LazyLock<String> = LazyLock::new(|| {
    env::var("NEXTEST_RUN_ID")
        .unwrap_or_else(|_| format!("{}-{}", process::id(), Timestamp::now().as_nanosecond()))
});

/// Returns the package of the program under test. The first test of a run builds the package, and
/// the other tests wait for it.
pub fn shared() -> Vec<u8> {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let directory = cache.join("own-package");
    let package = directory.join(format!("{}.deb", *RUN_ID));

    // The lock also covers reading, because a concurrent test run may remove this run's package.
    fs::create_dir_all(cache).unwrap();
    let lock = File::create(directory.with_extension("lock")).unwrap();
    lock.lock().unwrap();

    if !package.exists() {
        // Remove the packages of earlier runs.
        if directory.exists() {
            fs::remove_dir_all(&directory).unwrap();
        }
        fs::create_dir(&directory).unwrap();

        let partial = package.with_extension("partial");
        fs::write(&partial, build("")).unwrap();
        fs::rename(partial, &package).unwrap();
    }
    fs::read(package).unwrap()
}

/// Packages the program under test, with these options for `cargo deb`.
pub fn build(options: &str) -> Vec<u8> {
    let scratch = Scratch::new();
    // Cargo needs the user's environment to find its toolchain.
    let mut command = Command::new(format!("{SOURCE_DIR}/packaging/build-deb"));
    command.args(["--no-build", PROGRAM, "--output"]).arg(scratch.path("built.deb"));
    command.args("--offline --fast --compress-type gzip --compress-system".split(' '));
    Ran::of(command.args(options.split_whitespace())).ok();
    fs::read(scratch.path("built.deb")).unwrap()
}

#[test]
fn the_package_has_manuals_completions_and_a_conffile_and_no_lintian_error() {
    let scratch = Scratch::new();
    scratch.write("debwright.deb", shared());
    scratch
        .sh("lintian --allow-root --fail-on error debwright.deb; dpkg-deb -R debwright.deb tree");
    assert_eq!(scratch.read("tree/DEBIAN/conffiles").trim(), "/etc/debwright/config.toml");

    let page = |name: &str| scratch.sh(&format!("man -l tree/usr/share/man/man1/{name}.1.gz"));
    assert!(page("debwright").contains("debwright-release(1)"));
    assert!(!page("debwright").contains("manuals"));
    assert!(page("debwright-release").contains("--accept-abi-break"));
    assert!(page("debwright-root-create").contains("mmdebstrap"));

    let completed = scratch.sh("set +eu; . tree/usr/share/bash-completion/completions/debwright
        COMP_WORDS=(debwright unp) COMP_CWORD=1
        _debwright debwright unp debwright; echo $COMPREPLY");
    assert_eq!(completed, "unpause");
    for file in ["zsh/vendor-completions/_debwright", "fish/vendor_completions.d/debwright.fish"] {
        assert!(scratch.read(&format!("tree/usr/share/{file}")).contains("unpause"));
    }
}

#[test]
fn the_commented_example_project_in_the_conffile_is_valid() {
    let scratch = Scratch::new();
    scratch.sh(&format!(
        r"sed -n '/^# \[/,$s/^# \?//p' {SOURCE_DIR}/packaging/config.toml >config.toml"
    ));
    scratch.run("schedule example -n 1").ok().stdout_has("T03:00:00");
}

#[test]
fn the_exposure_score_of_the_unit_is_no_higher_than_documented() {
    Scratch::new().sh(&format!(
        "systemd-analyze security --offline=true --threshold=34 \
         {SOURCE_DIR}/systemd/debwright.service"
    ));
}

/// Ubuntu 22.04 has systemd 249, and a stand-alone sysusers that conflicts with it.
#[test]
fn apt_refuses_the_package_with_an_older_systemd_and_removes_nothing() {
    let scratch = Scratch::new();
    scratch.write("debwright.deb", shared());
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
