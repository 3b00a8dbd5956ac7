//! The trial builds with which `check` finds problems before a release.

use crate::support::library::Library;
use crate::support::systems::SYSTEMS;

#[track_caller]
fn assert_check(lib: &Library, name: &str, status: &str, detail: &str) {
    let check = lib.check_result(name);
    assert!(check.starts_with(status) && check.contains(detail), "{check}");
}

#[test]
fn every_build_system_compiles_a_sample_with_the_projects_compiler_and_cleans_up() {
    for system in &SYSTEMS {
        let lib = Library::new();
        lib.write("config.toml", "state_dir = 'state'\n");
        lib.add_project("kite", system);
        lib.run("check").ok().stdout_has("built a test program in C and C++");
        assert!(!lib.path("state/projects/kite/work").exists());
        lib.set("project.kite.build", "env = { CC = 'no-such-cc', CXX = 'no-such-cc' }");
        assert_check(&lib, "build", "failed", "cannot build a test program in C:");
    }
}

#[test]
fn a_possibly_unneeded_compiler_only_warns_and_a_custom_build_is_not_configured() {
    let lib = Library::new();
    assert_check(&lib, "build", "passed", "a test program in C");
    assert_check(&lib, "configure", "skipped", "build.run was not run");
    lib.set("project.tiny.build", "env.CXX = 'no-such-cc'");
    lib.use_build_system(&[("Makefile", "install:\n\tsh build.sh\n"), ("test.cpp", "")], "");
    assert_check(&lib, "build", "warned", "cannot build a test program in C++");
    assert_check(&lib, "configure", "warned", "names nothing under $(DESTDIR)");
}

#[test]
fn a_library_that_the_project_needs_and_the_host_lacks_is_reported() {
    let lib = Library::new();
    let lists = "cmake_minimum_required(VERSION 3.13)\n\
        project(tiny C)\n\
        if(WANT)\n\
        find_package(Absent REQUIRED)\n\
        endif()\n";
    lib.use_build_system(&[("CMakeLists.txt", lists)], "'-DWANT=ON'");
    assert_check(&lib, "build", "passed", "CMake");
    assert_check(&lib, "configure", "failed", "FindAbsent.cmake");
    lib.edit("config.toml", "WANT=ON", "WANT=OFF");
    assert_check(&lib, "configure", "passed", "CMake");
}

#[test]
fn a_makefile_with_nothing_to_install_is_found_before_any_bump() {
    let lib = Library::new();
    lib.use_build_system(&[("Makefile", "all:\n\tcc -c tiny.c\n")], "");
    assert_check(&lib, "configure", "failed", "no `install` target");
    lib.run("release").exits(1).stderr_has("no `install` target").stderr_has("build.run");
    assert!(lib.bumps().is_empty());

    lib.push("Only name it", "echo install: >>Makefile");
    assert_check(&lib, "configure", "failed", "runs no command");
    lib.write("lib/rules.mk", "install:\n\tcp tiny.h $(DESTDIR)/usr/include\n");
    lib.push("Install from another file", "echo include rules.mk >>Makefile");
    assert_check(&lib, "configure", "passed", "installs under $(DESTDIR)");
}
