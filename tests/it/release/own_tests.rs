//! `build.test`: the project's own tests run before anything is installed.

use crate::support::library::Library;

/// `files` describe a build whose one test runs `test.sh` from the source directory.
fn runs_the_tests_of(files: &[(&str, &str)]) {
    let lib = Library::new();
    lib.write("lib/test.sh", "echo the answer is wrong; exit 1\n");
    lib.describe_build(files, "");
    lib.release("");

    lib.set("project.tiny.build", "test = true");
    lib.run("release --force").exits(1).stderr_has("the answer is wrong");
    assert_eq!(lib.tags().len(), 1);

    let hidden = lib.path("config.toml");
    lib.write("lib/test.sh", format!("test ! -e {hidden:?}\n"));
    lib.push("Mend the test", "");
    lib.release("");
}

const CMAKE: &str = "cmake_minimum_required(VERSION 3.13)
project(tiny C)
include(GNUInstallDirs)
add_library(tiny SHARED tiny.c)
set_target_properties(tiny PROPERTIES SOVERSION 1)
install(TARGETS tiny)
";

#[test]
fn with_ctest() {
    let test = "enable_testing()\nadd_test(answer sh ${CMAKE_SOURCE_DIR}/test.sh)\n";
    runs_the_tests_of(&[("CMakeLists.txt", &format!("{CMAKE}{test}"))]);
}

#[test]
fn with_meson() {
    let build = "project('tiny', 'c')
        shared_library('tiny', 'tiny.c', version: '1.0.0', install: true)
        test('answer', find_program('sh'), args: files('test.sh'))";
    runs_the_tests_of(&[("meson.build", build)]);
}

#[test]
fn with_make() {
    runs_the_tests_of(&[("Makefile", "all:\ninstall:\n\tsh build.sh\ncheck:\n\tsh test.sh\n")]);
}

#[test]
fn a_project_without_any_test_is_no_pass() {
    for file in [("CMakeLists.txt", CMAKE), ("meson.build", "project('tiny', 'c')")] {
        let lib = Library::new();
        lib.describe_build(&[file], "");
        lib.set("project.tiny.build", "test = true");
        lib.run("release").exits(1).stderr_has("No tests were found");
    }
}

#[test]
fn the_key_is_refused_beside_lines_of_ones_own() {
    let lib = Library::new();
    lib.set("project.tiny.build", "test = true");
    lib.run("release").exits(2).stderr_has("`test` has no effect with `run`");
}
