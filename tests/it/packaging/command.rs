//! The `pack` command: its arguments, its output, and the environment in which it works.

use super::Project;
use crate::support::debian;

#[test]
fn the_json_result_lists_each_package_with_its_checksum() {
    let project = Project::new("");
    project.stage("library $LIB/libgpu.so.1.0.6 libgpu.so.1");
    let result = project.json("pack stage --version 1.0-1 --out out");
    assert_eq!(project.package_names(), "libgpu-dev libgpu1 libgpu1-dbgsym");
    let first = &result["packages"][0];
    assert_eq!(first["name"], "libgpu1");
    let path = first["path"].as_str().unwrap();
    assert_eq!(first["sha256"], project.sh(&format!("sha256sum {path} | cut -d' ' -f1")));
}

#[test]
fn the_configured_epoch_is_added_and_a_different_epoch_is_refused() {
    let project = Project::new("epoch = 1\nbreaks = ['old (<< {version})']");
    project.stage("library $LIB/libgpu.so.1 libgpu.so.1");
    project.pack().ok();
    assert_eq!(
        project.package_field("libgpu1", "Version Breaks"),
        "Version: 1:1.0-1\nBreaks: old (<< 1:1.0-1)"
    );
    project.run("pack stage --version 3:1.0-1 --out out").exits(2).stderr_has("package.epoch is 1");
}

#[test]
fn a_baseline_supplies_the_symbol_versions_and_the_earlier_changelog() {
    let project = Project::new("");
    project.stage(
        "library $LIB/libgpu.so.1 libgpu.so.1; SOURCE_DATE_EPOCH=1700000000 pack 1.0+999-1
        MORE='int second;' library $LIB/libgpu.so.1 libgpu.so.1
        SOURCE_DATE_EPOCH=1700086400 pack 1.0+1000-1 --baseline 1.0+999-1/libgpu1_*
        pack 0.9-1 --baseline 1.0+999-1/libgpu1_*",
    );
    assert_eq!(
        project.sh("dpkg-deb -I 1.0+1000-1/libgpu1_* symbols shlibs"),
        "libgpu.so.1 libgpu1 #MINVER#\n* Build-Depends-Package: libgpu-dev\n answer@Base 1.0+999\n \
         second@Base 1.0+1000\nlibgpu 1 libgpu1 (>= 1.0+1000)"
    );
    let changelog = project.sh(
        "dpkg-deb -x 1.0+1000-1/libgpu1_* x; zcat x/usr/share/doc/libgpu1/changelog.Debian.gz >log
        dpkg-parsechangelog -l log --all --format rfc822 2>&1 | \
            grep -E '^(Version|Timestamp|dpkg)' | xargs",
    );
    assert_eq!(
        changelog,
        "Version: 1.0+1000-1 Timestamp: 1700086400 Version: 1.0+999-1 Timestamp: 1700000000"
    );
    assert!(project.sh("dpkg-deb -I 0.9-1/libgpu1_* symbols").contains(" answer@Base 0.9\n"));
}

#[test]
fn invalid_arguments_are_refused_before_anything_is_written() {
    Project::new("compression = 'lz4'").pack().exits(2).stderr_has("config.toml:4:");

    let project = Project::new("split = false");
    project.pack().exits(2).stderr_has("stage is not a directory");
    project.stage("put usr/share/a");
    for version in ["v1.2", "1.2_3", "''"] {
        project
            .run(&format!("pack stage --version {version} --out out"))
            .exits(2)
            .stderr_has("not a Debian version");
    }
    project
        .run("pack stage --version 1 --out stage/out")
        .exits(2)
        .stderr_has("is inside the staging tree");
    project
        .try_sh("SOURCE_DATE_EPOCH=today $DEBWRIGHT pack stage --version 1 --out out")
        .exits(2)
        .stderr_has("SOURCE_DATE_EPOCH");
    assert!(!project.path("out").exists());
}

#[test]
fn a_licence_without_a_copyright_holder_causes_a_warning() {
    let project = Project::new("");
    project.stage("library $LIB/libgpu.so.1 libgpu.so.1; echo 'Use it freely.' >LICENSE");
    project.pack().ok().stderr_has("holder");
}

#[test]
fn objcopy_runs_in_the_sandbox_and_has_a_time_limit() {
    let project = Project::new("[project.gpu.build]\ntimeout = \"2s\"");
    project.stage("library $LIB/libgpu.so.1 libgpu.so.1");
    let pack_with_objcopy = |body: &str| {
        project.write("tools/objcopy", format!("#!/bin/sh\n{body}\n"));
        project.try_sh(
            r#"chmod +x tools/objcopy; ln -f tools/objcopy tools/$(gcc -dumpmachine)-objcopy
            PATH=$PWD/tools:$PATH "$DEBWRIGHT" pack stage --version 1.0-1 --out out"#,
        )
    };
    let config = project.path("config.toml");
    pack_with_objcopy(&format!("cat {config:?} >&2; exit 1"))
        .exits(1)
        .stderr_has("No such file")
        .never_prints("maintainer");
    pack_with_objcopy("sleep 600").exits(1).stderr_has("cannot strip").stderr_has("build.timeout");
}

#[test]
fn pack_takes_depends_from_the_projects_root() {
    let root = debian::builder("trixie");
    let project = Project::new(&format!("[project.gpu.root]\nsuite = \"trixie\"\npath = {root:?}"));
    let libraries = root.join("usr/lib");
    project.stage(&format!(
        "library $LIB/libgpu.so.1 libgpu.so.1 -Wl,--no-as-needed {}/*/libuv.so.1",
        libraries.display()
    ));
    project.pack().ok();
    assert!(project.package_field("libgpu1", "Depends").contains("libuv1t64"));
}
