//! The packages as their users meet them: one at a time, after an upgrade, and in a build.

use super::*;
use crate::notifications::receiver::Receiver;

fn ship_module(tiny: &Tiny, prefix: &str, flags: &str) {
    let variables = format!("prefix={prefix}\nincludedir=\\${{prefix}}/include");
    let text = format!("{variables}\nName: tiny\nDescription: Tiny\nVersion: 1\n{flags}");
    tiny.ship("$LIBDIR/pkgconfig/tiny.pc", &text);
}

const FLAGS: &str = "Cflags: -I\\${includedir}/tiny\nLibs: -ltiny";
const INTO_DIRECTORY: &str =
    "mkdir $DESTDIR/usr/include/tiny; mv $DESTDIR/usr/include/tiny.h $DESTDIR/usr/include/tiny\n";
const SHOW_MODULE: &str = "--fsys-tarfile {} | tar -xO --wildcards '*/tiny.pc'";

#[test]
fn a_module_that_names_the_staging_tree_or_miscounts_its_directories_is_mended() {
    for prefix in ["$DESTDIR$PREFIX", "\\${pcfiledir}/../.."] {
        for tiny in [Tiny::new(), Tiny::rooted()] {
            tiny.append("lib/build.sh", INTO_DIRECTORY);
            ship_module(&tiny, prefix, FLAGS);
            let report = tiny.release();
            assert_check(&report, "develop", "passed", &["the pkg-config module tiny"]);
            assert!(
                tiny.dpkg_deb(&report, "libtiny-dev", SHOW_MODULE).starts_with("prefix=/usr\n")
            );
        }
    }
}

#[test]
fn a_module_that_no_program_can_be_built_with_is_stopped() {
    for (flags, word) in [
        ("Libs: -ltiny -lnowhere", "nowhere"),
        ("Libs: -lm", "do not link libtiny.so.1"),
        ("Libs: -ltiny\nRequires: nowhere", "pkg-config rejects it"),
        ("Libs: -ltiny\nCflags: -I/usr/include/elsewhere", "a file that does not exist"),
    ] {
        let tiny = Tiny::new();
        tiny.append("lib/build.sh", INTO_DIRECTORY);
        tiny.append(
            "lib/build.sh",
            "echo '#include <tiny.h>' >$DESTDIR/usr/include/tiny/libtiny.h\n",
        );
        ship_module(&tiny, "/usr", flags);
        assert_check(&tiny.stopped(), "develop", "failed", &["the pkg-config module tiny", word]);
    }
}

#[test]
fn a_path_of_the_build_in_a_file_that_tools_read_is_stopped() {
    let tiny = Tiny::new();
    ship_module(&tiny, "/usr", "Libs: -ltiny\nCflags: -I$PWD/generated");
    assert_check(&tiny.stopped(), "contents", "failed", &["tiny.pc refers to a build directory"]);
}

const CMAKE_PACKAGE: &str = "include(CMakeFindDependencyMacro)
find_dependency(ZLIB)
add_library(tiny::tiny SHARED IMPORTED)
set_target_properties(tiny::tiny PROPERTIES
  IMPORTED_LOCATION $LIBDIR/libtiny.so.1 INTERFACE_LINK_LIBRARIES ZLIB::ZLIB)";

#[test]
fn a_cmake_package_is_tried_and_brings_what_it_looks_for() {
    let tiny = Tiny::new();
    tiny.ship("$LIBDIR/cmake/tiny/tinyConfig.cmake", CMAKE_PACKAGE);
    let report = tiny.release();
    assert_check(&report, "develop", "passed", &["the CMake package tiny"]);
    assert!(tiny.dpkg_deb(&report, "libtiny-dev", "-f {} Depends").contains("zlib1g-dev"));

    tiny.edit(
        "lib/build.sh",
        "IMPORTED_LOCATION $LIBDIR/libtiny",
        "IMPORTED_LOCATION $LIBDIR/libgone",
    );
    assert_check(&tiny.stopped(), "develop", "failed", &["the CMake package tiny", "libgone"]);
}

#[test]
fn a_static_library_is_linked_after_it_is_stripped() {
    let tiny = Tiny::rooted();
    tiny.append("lib/build.sh", "cc -g -c tiny.c; ar rcs $directory/libtiny.a tiny.o\n");
    assert_check(&tiny.release(), "develop", "passed", &["the static library libtiny.a"]);
    tiny.append("lib/build.sh", "echo no archive >$directory/libtiny.a\n");
    assert_check(&tiny.stopped(), "develop", "failed", &["libtiny.a", "not an archive"]);
}

#[test]
fn a_header_that_includes_another_packages_draws_the_dependency_to_add() {
    let tiny = Tiny::new();
    tiny.append("lib/tiny.h", "#include <numa.h>\n");
    ship_module(&tiny, "/usr", "Libs: -ltiny");
    assert_check(&tiny.release(), "develop", "warned", &["numa.h", "depend on libnuma-dev"]);
    tiny.set("package", "packages.libtiny-dev.depends = [\"libnuma-dev\"]");
    assert_all(&tiny.release(), "passed", "develop");
}

#[test]
fn each_package_must_install_with_only_its_depends() {
    let tiny = Tiny::rooted();
    tiny.write("lib/postinst", "#!/bin/sh\nset -e\ncat /usr/include/tiny.h\n");
    tiny.set("package", "scripts.postinst = \"postinst\"");
    let words = ["libtiny1 does not install with only its Depends"];
    assert_check(&tiny.stopped(), "install", "failed", &words);
}

#[test]
fn a_drivers_manifest_works_without_the_development_package() {
    let tiny = Tiny::rooted();
    tiny.ship("/etc/OpenCL/vendors/tiny.icd", "libtiny.so");
    tiny.ship(
        "/usr/share/vulkan/icd.d/tiny.json",
        r#"{"ICD": {"library_path": "$LIBDIR/libtiny.so"}}"#,
    );
    tiny.set(
        "verify",
        r#"run = ["""dpkg --purge libtiny-dev
        for name in $(cat /etc/OpenCL/vendors/tiny.icd; cut -d'"' -f6 /usr/share/vulkan/icd.d/tiny.json); do
            LD_PRELOAD=$name grep libtiny /proc/self/maps
        done"""]"#,
    );
    assert_all(&tiny.release(), "passed", "contents smoke");

    tiny.ship("/etc/OpenCL/vendors/other.icd", "libother.so.1");
    let words = ["other.icd", "libother.so.1, which does not exist"];
    assert_check(&tiny.stopped(), "contents", "failed", &words);
}

#[test]
fn a_python_module_is_importable() {
    let tiny = Tiny::new();
    tiny.write(
        "lib/module.c",
        "#include <Python.h>
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, \"_core\"};
        int tiny_old(void);
        PyMODINIT_FUNC PyInit__core(void) { return tiny_old() ? PyModule_Create(&module) : NULL; }",
    );
    tiny.append(
        "lib/build.sh",
        "site=$DESTDIR/usr/lib/python3.11/site-packages/tiny; mkdir -p $site
        echo 'from . import _core' >$site/__init__.py; /usr/bin/python3 -m compileall $site
        cc -shared -fPIC -I/usr/include/python3.11 module.c $directory/$soname \\
            -o $site/_core.cpython-311-$(cc -dumpmachine).so\n",
    );
    tiny.set("verify", "run = ['/usr/bin/python3 -c \"import tiny\"']");
    let report = tiny.release();
    assert_all(&report, "passed", "load smoke");
    assert!(!tiny.dpkg_deb(&report, "python3-tiny", "-c {}").contains("__pycache__"));
    let depends = tiny.dpkg_deb(&report, "python3-tiny", "-f {} Depends");
    for wanted in ["libtiny1 (= ", "python3 (>= 3.11~)", "python3 (<< 3.12)"] {
        assert!(depends.contains(wanted), "{depends}");
    }
}

#[test]
fn a_directory_may_become_a_link_and_a_directory_again_also_for_a_client_that_skips_releases() {
    let tiny = Tiny::rooted();
    tiny.append("lib/build.sh", INTO_DIRECTORY);
    tiny.ship("/etc/tiny.conf", "old");
    let first = tiny.release();
    let as_directory = tiny.read("lib/build.sh");
    tiny.append("lib/build.sh", "cd $DESTDIR/usr/include; mv tiny tiny-6; ln -s tiny-6 tiny; mv ../../etc/tiny.conf ../../etc/tiny-6.conf\n");
    assert_all(&tiny.release(), "passed", "upgrade purge");
    let third = tiny.release();
    for (directory, report) in [("first", &first), ("third", &third)] {
        tiny.sh(&format!("cp -r state/runs/{}/packages {directory}", report["run"]));
    }
    let script = "apt-get -y install ./first/*.deb; apt-get -y install ./third/*.deb
        test -L /usr/include/tiny; test -f /usr/include/tiny/tiny.h; test ! -e /etc/tiny.conf";
    Scratch::in_root(&tiny, &debian::bookworm(), script).ok();

    tiny.write("lib/build.sh", as_directory);
    assert_all(&tiny.release(), "passed", "upgrade purge");
}

#[test]
fn an_upgrade_that_loses_a_file_is_stopped() {
    let tiny = Tiny::rooted();
    tiny.release();
    tiny.write("lib/postinst", "#!/bin/sh\n[ -z \"$2\" ] || rm /usr/include/tiny.h\n");
    tiny.set("package", "packages.libtiny-dev.scripts.postinst = \"postinst\"");
    assert_check(&tiny.stopped(), "upgrade", "failed", &["lacks /usr/include/tiny.h"]);
}

#[test]
fn a_library_in_lib64_purges_cleanly() {
    let tiny = Tiny::rooted();
    tiny.edit("lib/build.sh", "$DESTDIR$LIBDIR", "$DESTDIR/usr/lib64");
    assert_all(&tiny.release(), "passed", "install load purge");
}

#[test]
fn a_cross_build_without_distributions_is_released_untested_only_on_request() {
    let (tiny, receiver) = (Tiny::new(), Receiver::start());
    tiny.append("config.toml", &receiver.table());
    tiny.set("build", "env.CC = \"aarch64-linux-gnu-gcc\"");
    tiny.edit("lib/build.sh", "cc -g", "$CC -g -nostdlib");
    tiny.run("release").exits(1).stderr_has("is for arm64, so the packages cannot be tested here");
    assert!(tiny.0.bumps().is_empty());
    tiny.set("verify", "install = false");
    let report = tiny.release();
    assert!(
        tiny.dpkg_deb(&report, "libtiny1", "-c {}").contains("/aarch64-linux-gnu/libtiny.so.1")
    );
    for told in [&report["warnings"], &receiver.wait_for("release.succeeded")] {
        assert!(told.to_string().contains("no check could run on these packages"), "{told:#}");
    }

    // Only the packages show this compiler.
    tiny.edit("config.toml", "install = false", "");
    tiny.edit("config.toml", "env.CC", "env.CROSS");
    tiny.edit("lib/build.sh", "$CC", "$CROSS");
    assert_check(
        &tiny.stopped(),
        "contents",
        "failed",
        &["is for arm64, but is in the directory for amd64"],
    );
}

#[test]
fn a_cmake_package_of_variables_is_tried_through_them() {
    let file = "$LIBDIR/cmake/Tiny/TinyConfig.cmake";
    let tiny = Tiny::new();
    tiny.ship(file, "");
    assert_check(
        &tiny.release(),
        "develop",
        "warned",
        &["none of its targets or variables links libtiny"],
    );
    tiny.ship(file, "set(TINY_LIBRARIES tinny)");
    assert_check(&tiny.stopped(), "develop", "failed", &["tinny"]);
    tiny.ship(file, "set(TINY_LIBRARIES tiny)");
    assert_all(&tiny.release(), "passed", "develop");
    tiny.append(
        "lib/tiny.c",
        "__attribute__((constructor)) void crash(void) { __builtin_trap(); }\n",
    );
    assert_check(&tiny.release(), "develop", "warned", &["the program fails"]);
}

#[test]
fn a_missing_include_directory_and_the_loss_of_all_headers_draw_warnings() {
    let tiny = Tiny::new();
    ship_module(&tiny, "/usr", "Libs: -ltiny\nCflags: -I/usr/include/tinny");
    assert_check(
        &tiny.release(),
        "develop",
        "warned",
        &["-I/usr/include/tinny", "no such directory"],
    );
    tiny.append("lib/build.sh", "rm $DESTDIR/usr/include/tiny.h\n");
    assert_check(&tiny.release(), "develop", "warned", &["contain no headers"]);
}
