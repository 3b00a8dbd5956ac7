//! Staging trees that a Debian developer would put right, and what must survive packaging.

use super::project;
use crate::support::debian;

#[test]
fn lintian_accepts_a_tree_with_an_info_index_files_outside_usr_and_mixed_licences() {
    let s = project("");
    s.staging(
        r#"library lib/$(gcc -print-multiarch)/libgpu.so.1 libgpu.so.1 -Wl,--no-as-needed -lc
        program stage/bin/gpu-info stage/lib/*/libgpu.so.1
        put usr/share/man/man1/gpu-info.1 $'.TH GPU-INFO 1\n.SH NAME\ngpu-info \\- list GPUs'
        put usr/share/info/dir; put usr/share/doc/libgpu-bin/changelog
        put usr/include/gpu.h '/* Copyright (C) 2020 Example Ltd */'
        { echo 'The library may be used freely. The programs are under this licence:'
          cat /usr/share/common-licenses/GPL-2; echo 'The documents may be copied.'; } >LICENSE"#,
    );
    s.pack_stage().ok();
    s.passes_lintian("out");
    assert!(s.package_files("libgpu-bin").contains(&"usr/bin/gpu-info".to_owned()));
    assert_eq!(s.package_files("libgpu1"), ["LIB/libgpu.so.1"]);
    let copyright = s.sh("dpkg-deb -x out/libgpu1_* tree; cat tree/usr/share/doc/*/copyright");
    for kept in ["2020 Example Ltd", "used freely", "common-licenses/GPL-2", "may be copied"] {
        assert!(copyright.contains(kept), "{copyright}");
    }
}

#[test]
fn a_licence_that_names_no_holder_draws_a_warning() {
    let s = project("");
    s.staging("library $LIB/libgpu.so.1 libgpu.so.1; echo 'Use it freely.' >LICENSE");
    s.pack_stage().ok().stderr_has("holder");
}

#[test]
fn a_program_keeps_the_data_after_its_code() {
    let s = project("");
    s.staging(
        "library $LIB/libgpu.so.1 libgpu.so.1; program stage/usr/bin/gpu-pack stage/$LIB/libgpu.so.1
        echo appended archive >>stage/usr/bin/gpu-pack",
    );
    s.pack_stage().ok().stderr_has("usr/bin/gpu-pack is not stripped");
    s.sh("dpkg-deb -x out/libgpu-bin_* tree; cmp {stage,tree}/usr/bin/gpu-pack");
}

#[test]
fn stripping_happens_in_the_sandbox_and_has_a_time_limit() {
    let s = project("[project.gpu.build]\ntimeout = \"2s\"");
    s.staging("library $LIB/libgpu.so.1 libgpu.so.1");
    let with_objcopy = |body: &str| {
        s.write("tools/objcopy", format!("#!/bin/sh\n{body}\n"));
        s.try_sh(
            r#"chmod +x tools/objcopy; ln -f tools/objcopy tools/$(gcc -dumpmachine)-objcopy
            PATH=$PWD/tools:$PATH "$DEBWRIGHT" pack stage --version 1.0-1 --out out"#,
        )
    };
    let config = s.path("config.toml");
    with_objcopy(&format!("cat {config:?} >&2; exit 1"))
        .exits(1)
        .stderr_has("No such file")
        .never_prints("maintainer");
    with_objcopy("sleep 600").exits(1).stderr_has("cannot strip").stderr_has("build.timeout");
}

#[test]
fn pack_takes_depends_from_the_projects_root() {
    let root = debian::builder("trixie");
    let s = project(&format!("[project.gpu.root]\nsuite = \"trixie\"\npath = {root:?}"));
    let uv = root.join("usr/lib");
    s.staging(&format!(
        "library $LIB/libgpu.so.1 libgpu.so.1 -Wl,--no-as-needed {}/*/libuv.so.1",
        uv.display()
    ));
    s.pack_stage().ok();
    assert!(s.package_field("libgpu1", "Depends").contains("libuv1t64"));
}

#[test]
fn a_pkg_config_file_for_one_architecture_moves_to_its_directory() {
    let s = project("");
    s.staging(
        r#"library $LIB/libgpu.so.1 libgpu.so.1
        put usr/share/pkgconfig/gpu.pc "Libs: -L/$LIB -lgpu"
        put usr/share/pkgconfig/gpu-headers.pc 'Cflags: -I/usr/include'"#,
    );
    s.pack_stage().ok();
    assert_eq!(
        s.package_files("libgpu-dev"),
        [
            "LIB/pkgconfig/gpu.pc",
            "usr/share/pkgconfig/gpu-headers.pc",
            "LIB/libgpu.so -> libgpu.so.1"
        ]
    );
}
