//! Control fields, maintainer scripts and the copyright file.

use crate::fixture::Project;

#[test]
fn relations_epoch_homepage_and_scripts_are_set_for_each_package() {
    let project = Project::new(
        r#"epoch = 1
        homepage = "https://example.com/gpu"
        depends = ["zlib1g(>=1:1.2)", "zlib1g", "aa | bb"]
        breaks = ["old (<< {version})"]
        scripts.postinst = "hook"
        [project.gpu.package.packages.libgpu-dev]
        epoch = 2
        homepage = "https://example.com/sdk"
        recommends = ["pkgconf"]
        provides = ["gpu-sdk (= {version})"]
        replaces = ["gpu-headers"]
        conflicts = ["gpu-headers"]
        scripts.prerm = "hook""#,
    );
    project.write("hook", "#!/bin/sh\nset -e\n");
    project.stage("library $LIB/libgpu.so.1 libgpu.so.1");
    project.pack_version("1:1.0-1");

    assert_eq!(
        project.package_field("libgpu1", "Version Depends Breaks Homepage"),
        "Version: 1:1.0-1\n\
         Depends: aa | bb, zlib1g (>= 1:1.2)\n\
         Breaks: old (<< 1:1.0-1)\n\
         Homepage: https://example.com/gpu"
    );
    assert_eq!(
        project.package_field(
            "libgpu-dev",
            "Source Depends Recommends Provides Replaces Conflicts Homepage"
        ),
        "Source: gpu (1:1.0-1)\n\
         Depends: libgpu1 (= 1:1.0-1)\n\
         Recommends: pkgconf\n\
         Provides: gpu-sdk (= 2:1.0-1)\n\
         Replaces: gpu-headers\n\
         Conflicts: gpu-headers\n\
         Homepage: https://example.com/sdk"
    );
    project.sh("dpkg-deb -e out/libgpu1_1.0-1_* a; dpkg-deb -e out/libgpu-dev_* b
        test -x a/postinst; test -x b/prerm; test ! -e b/postinst");

    project.write("hook", "set -e\n");
    project.pack_version_error("1:1.0-1").mentions("postinst script of libgpu1");
}

#[test]
fn an_untidy_description_becomes_valid_control_text() {
    let project = Project::new("split = false");
    project.edit(
        "config.toml",
        r"\nIt talks to the kernel driver.",
        r"\r\n\r\nOne.\r\n \t\r\n\n.\n  - é\n.hidden\nPackage: x\n\n",
    );
    project.stage("put usr/share/a");
    project.pack();
    let expected = "Interface to the example GPU\n One.\n .\n   - é\n  .hidden\n Package: x";
    assert_eq!(project.package_field("gpu", "Description"), expected);
    assert!(
        project
            .sh("apt-cache -o Dir=$PWD/none -o Dir::State::lists=$PWD show ./out/*.deb")
            .contains(expected)
    );
}

#[test]
fn the_licence_is_never_read_through_a_link_out_of_the_source() {
    let project = Project::new("split = false\nlicense_file = 'TERMS'");
    let elsewhere = Project::new("");
    project.stage("put usr/share/a");
    project.pack_error().mentions("license_file").mentions("TERMS");
    elsewhere.write("private", "not for users");
    project
        .sh(&format!("ln -s {} TERMS; ln -sf TERMS LICENSE", elsewhere.path("private").display()));
    project.pack_error().mentions("TERMS is a link that leads out");

    project.configure("split = false");
    project.stage("put usr/share/doc/other/COPYING 'Staged terms'");
    project.pack().warns("LICENSE is a link that leads out");
    let copyright = project.sh("dpkg-deb -x out/* x; cat x/usr/share/doc/gpu/copyright");
    assert!(copyright.ends_with("Staged terms") && !copyright.contains("not for users"));
}

#[test]
fn a_common_licence_is_replaced_by_a_reference_to_the_systems_copy() {
    let project = Project::new("split = false");
    project.stage("put usr/share/a");
    for name in ["Apache-2.0", "GPL-2", "GPL-3", "LGPL-2.1", "LGPL-3"] {
        project.sh(&format!("cp /usr/share/common-licenses/{name} LICENSE"));
        project.pack();
        let text = project.sh("dpkg-deb -x out/* x; cat x/usr/share/doc/gpu/copyright");
        assert!(text.contains(&format!("common-licenses/{name}.")) && text.len() < 2000, "{text}");
    }
}
