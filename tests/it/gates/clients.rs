//! The packages as clients use them: installed one at a time, upgraded, and used in a build.

use super::*;
use crate::notifications::receiver::Receiver;

const MOVE_HEADER_TO_SUBDIRECTORY: &str =
    "mkdir $DESTDIR/usr/include/tiny; mv $DESTDIR/usr/include/tiny.h $DESTDIR/usr/include/tiny\n";

#[test]
fn a_wrong_prefix_in_a_pkg_config_module_is_corrected() {
    // The first prefix names the staging tree, and the second is one directory too deep.
    for prefix in ["$DESTDIR$PREFIX", "\\${pcfiledir}/../.."] {
        let tiny = Tiny::in_bookworm_root();
        tiny.append("lib/build.sh", MOVE_HEADER_TO_SUBDIRECTORY);
        let module = format!(
            "prefix={prefix}\nincludedir=\\${{prefix}}/include\n\
             Name: tiny\nDescription: Tiny\nVersion: 1\n\
             Cflags: -I\\${{includedir}}/tiny\nLibs: -ltiny"
        );
        tiny.ship("$LIBDIR/pkgconfig/tiny.pc", &module);
        let report = tiny.release();
        assert_check(&report, "develop", "passed", &["the pkg-config module tiny"]);

        let print_module = "--fsys-tarfile {} | tar -xO --wildcards '*/tiny.pc'";
        let packaged = tiny.dpkg_deb(&report, "libtiny-dev", print_module);
        assert!(packaged.starts_with("prefix=/usr\n"), "{packaged}");
    }
}

#[test]
fn a_static_library_must_still_link_after_stripping() {
    let tiny = Tiny::in_bookworm_root();
    tiny.append("lib/build.sh", "cc -g -c tiny.c; ar rcs $directory/libtiny.a tiny.o\n");
    assert_check(&tiny.release(), "develop", "passed", &["the static library libtiny.a"]);
    tiny.append("lib/build.sh", "echo no archive >$directory/libtiny.a\n");
    assert_check(&tiny.rejected_release(), "develop", "failed", &["libtiny.a", "not an archive"]);
}

#[test]
fn each_package_must_install_with_only_its_depends() {
    let tiny = Tiny::in_bookworm_root();
    tiny.write("lib/postinst", "#!/bin/sh\nset -e\ncat /usr/include/tiny.h\n");
    tiny.set("package", "scripts.postinst = \"postinst\"");
    let fragments = ["libtiny1 does not install with only its Depends"];
    assert_check(&tiny.rejected_release(), "install", "failed", &fragments);
}

#[test]
fn a_drivers_manifest_works_without_the_development_package() {
    let tiny = Tiny::in_bookworm_root();
    tiny.ship("/etc/OpenCL/vendors/tiny.icd", "libtiny.so");
    tiny.ship(
        "/usr/share/vulkan/icd.d/tiny.json",
        r#"{"ICD": {"library_path": "$LIBDIR/libtiny.so"}}"#,
    );
    tiny.set(
        "verify",
        r#"run = ["""dpkg --purge libtiny-dev
        for name in $(cat /etc/OpenCL/vendors/tiny.icd
                cut -d'"' -f6 /usr/share/vulkan/icd.d/tiny.json); do
            LD_PRELOAD=$name grep libtiny /proc/self/maps
        done"""]"#,
    );
    assert_all(&tiny.release(), "passed", &["contents", "smoke"]);

    tiny.ship("/etc/OpenCL/vendors/other.icd", "libother.so.1");
    let fragments = ["other.icd", "libother.so.1, which does not exist"];
    assert_check(&tiny.rejected_release(), "contents", "failed", &fragments);
}

#[test]
fn a_directory_may_become_a_symlink_and_back_even_if_a_client_skips_releases() {
    let tiny = Tiny::in_bookworm_root();
    tiny.append("lib/build.sh", MOVE_HEADER_TO_SUBDIRECTORY);
    tiny.ship("/etc/tiny.conf", "old");
    let first = tiny.release();
    let script_with_directory = tiny.read("lib/build.sh");
    tiny.append(
        "lib/build.sh",
        "cd $DESTDIR/usr/include; mv tiny tiny-6; ln -s tiny-6 tiny
        mv ../../etc/tiny.conf ../../etc/tiny-6.conf\n",
    );
    assert_all(&tiny.release(), "passed", &["upgrade", "purge"]);

    // This client upgrades from the first release straight to the third.
    let third = tiny.release();
    for (directory, report) in [("first", &first), ("third", &third)] {
        tiny.sh(&format!("cp -r state/runs/{}/packages {directory}", report["run"]));
    }
    let script = "apt-get -y install ./first/*.deb; apt-get -y install ./third/*.deb
        test -L /usr/include/tiny; test -f /usr/include/tiny/tiny.h; test ! -e /etc/tiny.conf";
    tiny.in_root(&debian::bookworm(), script).ok();

    tiny.write("lib/build.sh", script_with_directory);
    assert_all(&tiny.release(), "passed", &["upgrade", "purge"]);
}

#[test]
fn an_upgrade_that_loses_a_file_is_stopped() {
    let tiny = Tiny::in_bookworm_root();
    tiny.release();
    tiny.write("lib/postinst", "#!/bin/sh\n[ -z \"$2\" ] || rm /usr/include/tiny.h\n");
    tiny.set("package", "packages.libtiny-dev.scripts.postinst = \"postinst\"");
    assert_check(&tiny.rejected_release(), "upgrade", "failed", &["lacks /usr/include/tiny.h"]);
}

#[test]
fn a_library_in_lib64_purges_cleanly() {
    let tiny = Tiny::in_bookworm_root();
    tiny.edit("lib/build.sh", "$DESTDIR$LIBDIR", "$DESTDIR/usr/lib64");
    assert_all(&tiny.release(), "passed", &["install", "load", "purge"]);
}

#[test]
fn a_cross_build_without_distributions_is_released_untested_only_on_request() {
    let tiny = Tiny::new();
    let receiver = Receiver::start();
    tiny.append("config.toml", &receiver.table());
    tiny.set("build", "env.CC = \"aarch64-linux-gnu-gcc\"");
    tiny.edit("lib/build.sh", "cc -g", "$CC -g -nostdlib");
    tiny.run("release").exits(1).stderr_has("is for arm64, so the packages cannot be tested here");
    assert!(tiny.bumps().is_empty());
    tiny.set("verify", "install = false");
    let report = tiny.release();
    assert!(
        tiny.dpkg_deb(&report, "libtiny1", "-c {}").contains("/aarch64-linux-gnu/libtiny.so.1")
    );
    for output in [&report["warnings"], &receiver.wait_for("release.succeeded")] {
        assert!(output.to_string().contains("no check could run on these packages"), "{output:#}");
    }

    // The config does not reveal this cross compiler, so only the gates can detect it.
    tiny.edit("config.toml", "install = false", "");
    tiny.edit("config.toml", "env.CC", "env.CROSS");
    tiny.edit("lib/build.sh", "$CC", "$CROSS");
    assert_check(
        &tiny.rejected_release(),
        "contents",
        "failed",
        &["is for arm64, but is in the directory for amd64"],
    );
}
