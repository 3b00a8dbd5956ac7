//! Control data and documents, and the config and arguments that shape them.

use super::project;

#[test]
fn symbols_keep_the_version_that_first_had_them_and_the_changelog_goes_on() {
    let s = project("");
    s.staging(
        "library $LIB/libgpu.so.1 libgpu.so.1; SOURCE_DATE_EPOCH=1700000000 pack 1.0+999-1
        MORE='int second;' library $LIB/libgpu.so.1 libgpu.so.1
        SOURCE_DATE_EPOCH=1700086400 pack 1.0+1000-1 --baseline 1.0+999-1/libgpu1_*
        pack 0.9-1 --baseline 1.0+999-1/libgpu1_*",
    );
    assert_eq!(
        s.sh("dpkg-deb -I 1.0+1000-1/libgpu1_* symbols shlibs"),
        "libgpu.so.1 libgpu1 #MINVER#\n* Build-Depends-Package: libgpu-dev\n answer@Base 1.0+999\n \
         second@Base 1.0+1000\nlibgpu 1 libgpu1 (>= 1.0+1000)"
    );
    let changelog = s.sh(
        "dpkg-deb -x 1.0+1000-1/libgpu1_* x; zcat x/usr/share/doc/libgpu1/changelog.Debian.gz >log
        dpkg-parsechangelog -l log --all --format rfc822 2>&1 | grep -E '^(Version|Timestamp|dpkg)' | xargs",
    );
    assert_eq!(
        changelog,
        "Version: 1.0+1000-1 Timestamp: 1700086400 Version: 1.0+999-1 Timestamp: 1700000000"
    );
    assert!(s.sh("dpkg-deb -I 0.9-1/libgpu1_* symbols").contains(" answer@Base 0.9\n"));
}

#[test]
fn relations_epoch_homepage_and_scripts_are_set_for_each_package() {
    let s = project(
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
    s.write("hook", "#!/bin/sh\nset -e\n");
    s.staging("library $LIB/libgpu.so.1 libgpu.so.1");
    s.pack_stage().ok();
    assert_eq!(
        s.package_field("libgpu1", "Version Depends Breaks Homepage"),
        "Version: 1:1.0-1\nDepends: aa | bb, zlib1g (>= 1:1.2)\nBreaks: old (<< 1:1.0-1)\nHomepage: https://example.com/gpu"
    );
    assert_eq!(
        s.package_field(
            "libgpu-dev",
            "Source Depends Recommends Provides Replaces Conflicts Homepage"
        ),
        "Source: gpu (1:1.0-1)\nDepends: libgpu1 (= 1:1.0-1)\nRecommends: pkgconf\nProvides: gpu-sdk (= 2:1.0-1)\n\
         Replaces: gpu-headers\nConflicts: gpu-headers\nHomepage: https://example.com/sdk"
    );
    s.sh("dpkg-deb -e out/libgpu1_1.0-1_* a; dpkg-deb -e out/libgpu-dev_* b
        test -x a/postinst; test -x b/prerm; test ! -e b/postinst");
    s.run("pack stage --version 3:1.0-1 --out out").exits(2).stderr_has("package.epoch is 1");
    s.write("hook", "set -e\n");
    s.pack_stage().exits(1).stderr_has("postinst script of libgpu1");
}

#[test]
fn an_untidy_description_becomes_valid_control_text() {
    let s = project("split = false");
    s.edit(
        "config.toml",
        r"\nIt talks to the kernel driver.",
        r"\r\n\r\nOne.\r\n \t\r\n\n.\n  - é\n.hidden\nPackage: x\n\n",
    );
    s.staging("put usr/share/a");
    s.pack_stage().ok();
    let expected = "Interface to the example GPU\n One.\n .\n   - é\n  .hidden\n Package: x";
    assert_eq!(s.package_field("gpu", "Description"), expected);
    assert!(
        s.sh("apt-cache -o Dir=$PWD/none -o Dir::State::lists=$PWD show ./out/*.deb")
            .contains(expected)
    );
}

#[test]
fn bad_values_are_refused_before_anything_is_written() {
    for (line, words) in [
        ("compression = 'lz4'", "not one of: xz, zstd, gzip"),
        ("compression = 'xz:10'", "0 to 9"),
        ("prefix = 'opt/gpu'", "not a valid prefix"),
        ("depends = ['aa, bb']", "not a package relation"),
        ("depends = ['aa (> 1)']", "not a package relation"),
        ("provides = ['aa (>= 1)']", "only exact versions"),
        ("breaks = ['aa | bb']", "no alternatives"),
        ("name = 'tools'", "requires `split = false`"),
        ("packages.Lib_X.section = 'x'", "not a Debian package name"),
        ("modes = { 'usr/**' = 'rwx' }", "not an octal mode"),
        ("homepage = 'example.com'", "not a URL"),
        ("license_file = '../LICENSE'", "not a path inside"),
        ("scripts.install = 'x'", "not one of: preinst"),
    ] {
        project(line).pack_stage().exits(2).stderr_has("config.toml:4:").stderr_has(words);
    }
    let s = project("split = false");
    s.pack_stage().exits(2).stderr_has("stage is not a directory");
    s.staging("put usr/share/a");
    for version in ["v1.2", "1.2_3", "''"] {
        s.run(&format!("pack stage --version {version} --out out"))
            .exits(2)
            .stderr_has("not a Debian version");
    }
    s.run("pack stage --version 1 --out stage/out")
        .exits(2)
        .stderr_has("is inside the staging tree");
    s.try_sh("SOURCE_DATE_EPOCH=today $DEBWRIGHT pack stage --version 1 --out out")
        .exits(2)
        .stderr_has("SOURCE_DATE_EPOCH");
    assert!(!s.path("out").exists());
}

#[test]
fn the_licence_is_never_read_through_a_link_out_of_the_source() {
    let (s, elsewhere) = (project("split = false\nlicense_file = 'TERMS'"), project(""));
    s.staging("put usr/share/a");
    s.pack_stage().exits(1).stderr_has("license_file").stderr_has("TERMS");
    elsewhere.write("private", "not for users");
    s.sh(&format!("ln -s {} TERMS; ln -sf TERMS LICENSE", elsewhere.path("private").display()));
    s.pack_stage().exits(1).stderr_has("TERMS is a link that leads out");

    s.configure_package("split = false");
    s.staging("put usr/share/doc/other/COPYING 'Staged terms'");
    s.pack_stage().ok().stderr_has("LICENSE is a link that leads out");
    let copyright = s.sh("dpkg-deb -x out/* x; cat x/usr/share/doc/gpu/copyright");
    assert!(copyright.ends_with("Staged terms") && !copyright.contains("not for users"));
}

#[test]
fn long_common_licences_become_pointers() {
    let s = project("split = false");
    s.staging("put usr/share/a");
    for name in ["Apache-2.0", "GPL-2", "GPL-3", "LGPL-2.1", "LGPL-3"] {
        s.sh(&format!("cp /usr/share/common-licenses/{name} LICENSE"));
        s.pack_stage().ok();
        let text = s.sh("dpkg-deb -x out/* x; cat x/usr/share/doc/gpu/copyright");
        assert!(text.contains(&format!("common-licenses/{name}.")) && text.len() < 2000, "{text}");
    }
}
