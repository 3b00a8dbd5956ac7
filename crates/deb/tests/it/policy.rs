//! Staging trees that need corrections to follow Debian policy, and files that must not change.

use crate::fixture::Project;

#[test]
fn lintian_accepts_a_tree_with_an_info_index_files_outside_usr_and_mixed_licences() {
    let project = Project::new("");
    project.stage(
        r#"library lib/$(gcc -print-multiarch)/libgpu.so.1 libgpu.so.1 -Wl,--no-as-needed -lc
        program stage/bin/gpu-info stage/lib/*/libgpu.so.1
        put usr/share/man/man1/gpu-info.1 $'.TH GPU-INFO 1\n.SH NAME\ngpu-info \\- list GPUs'
        put usr/share/info/dir; put usr/share/doc/libgpu-bin/changelog
        put usr/include/gpu.h '/* Copyright (C) 2020 Example Ltd */'
        { echo 'The library may be used freely. The programs are under this licence:'
          cat /usr/share/common-licenses/GPL-2; echo 'The documents may be copied.'; } >LICENSE"#,
    );
    project.pack();
    project.assert_passes_lintian();
    assert!(project.package_files("libgpu-bin").contains(&"usr/bin/gpu-info".to_owned()));
    assert_eq!(project.package_files("libgpu1"), ["LIB/libgpu.so.1"]);
    let copyright =
        project.sh("dpkg-deb -x out/libgpu1_* tree; cat tree/usr/share/doc/*/copyright");
    for kept in ["2020 Example Ltd", "used freely", "common-licenses/GPL-2", "may be copied"] {
        assert!(copyright.contains(kept), "{copyright}");
    }
}

#[test]
fn a_program_with_appended_data_is_not_stripped() {
    let project = Project::new("");
    project.stage(
        "library $LIB/libgpu.so.1 libgpu.so.1; program stage/usr/bin/gpu-pack stage/$LIB/libgpu.so.1
        echo appended archive >>stage/usr/bin/gpu-pack",
    );
    project.pack().warns("usr/bin/gpu-pack is not stripped");
    project.sh("dpkg-deb -x out/libgpu-bin_* tree; cmp {stage,tree}/usr/bin/gpu-pack");
}

#[test]
fn an_architecture_specific_pkg_config_file_moves_to_the_multiarch_directory() {
    let project = Project::new("");
    project.stage(
        r#"library $LIB/libgpu.so.1 libgpu.so.1
        put usr/share/pkgconfig/gpu.pc "Libs: -L/$LIB -lgpu"
        put usr/share/pkgconfig/gpu-headers.pc 'Cflags: -I/usr/include'"#,
    );
    project.pack();
    assert_eq!(
        project.package_files("libgpu-dev"),
        [
            "LIB/pkgconfig/gpu.pc",
            "usr/share/pkgconfig/gpu-headers.pc",
            "LIB/libgpu.so -> libgpu.so.1"
        ]
    );
}
