//! `build.test`: the project's own tests run before anything is installed.

use crate::support::library::Library;

/// Asserts that the tests run only with `build.test`, that a failure stops the release, and that
/// they cannot see the config. `files` describe a build whose only test runs `test.sh`.
fn assert_runs_tests(files: &[(&str, &str)]) {
    let lib = Library::new();
    lib.write("lib/test.sh", "echo the answer is wrong; exit 1\n");
    lib.use_build_system(files, "");
    lib.release("");

    lib.set("project.tiny.build", "test = true");
    lib.run("release --force").exits(1).stderr_has("the answer is wrong");
    assert_eq!(lib.tags().len(), 1);

    let config = lib.path("config.toml");
    lib.write("lib/test.sh", format!("test ! -e {config:?}\n"));
    lib.push("Fix the test", "");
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
fn a_failing_ctest_test_stops_the_release() {
    let test = "enable_testing()\nadd_test(answer sh ${CMAKE_SOURCE_DIR}/test.sh)\n";
    assert_runs_tests(&[("CMakeLists.txt", &format!("{CMAKE}{test}"))]);
}

#[test]
fn a_failing_meson_test_stops_the_release() {
    let build = "project('tiny', 'c')
        shared_library('tiny', 'tiny.c', version: '1.0.0', install: true)
        test('answer', find_program('sh'), args: files('test.sh'))";
    assert_runs_tests(&[("meson.build", build)]);
}

#[test]
fn a_failing_make_check_stops_the_release() {
    assert_runs_tests(&[("Makefile", "all:\ninstall:\n\tsh build.sh\ncheck:\n\tsh test.sh\n")]);
}

#[test]
fn a_project_without_any_test_fails() {
    for file in [("CMakeLists.txt", CMAKE), ("meson.build", "project('tiny', 'c')")] {
        let lib = Library::new();
        lib.use_build_system(&[file], "");
        lib.set("project.tiny.build", "test = true");
        lib.run("release").exits(1).stderr_has("No tests were found");
    }
}

#[test]
fn build_test_is_refused_together_with_build_run() {
    let lib = Library::new();
    lib.set("project.tiny.build", "test = true");
    lib.run("release").exits(2).stderr_has("`test` has no effect with `run`");
}
