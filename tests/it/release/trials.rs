//! What `check` finds by trying the build.

use crate::support::library::Library;
use crate::support::systems::SYSTEMS;

#[track_caller]
fn assert_checked(lib: &Library, name: &str, status: &str, words: &str) {
    let found = lib.checked(name);
    assert!(found.starts_with(status) && found.contains(words), "{found}");
}

#[test]
fn every_build_system_compiles_a_sample_with_the_projects_compiler_and_nothing_is_left() {
    for system in &SYSTEMS {
        let lib = Library::new();
        lib.write("config.toml", "state_dir = 'state'\n");
        lib.add_project("kite", system);
        lib.run("check").ok().stdout_has("built a few lines of C and C++");
        assert!(!lib.path("state/projects/kite/work").exists());
        lib.set("project.kite.build", "env = { CC = 'no-such-cc', CXX = 'no-such-cc' }");
        assert_checked(&lib, "build", "failed", "cannot build a few lines of C:");
    }
}

#[test]
fn what_the_build_may_not_need_only_warns_and_what_was_not_tried_is_skipped() {
    let lib = Library::new();
    assert_checked(&lib, "build", "passed", "a few lines of C");
    assert_checked(&lib, "configure", "skipped", "build.run was not run");
    lib.set("project.tiny.build", "env.CXX = 'no-such-cc'");
    lib.describe_build(&[("Makefile", "install:\n\tsh build.sh\n"), ("test.cpp", "")], "");
    assert_checked(&lib, "build", "warned", "cannot build a few lines of C++");
    assert_checked(&lib, "configure", "warned", "names nothing under $(DESTDIR)");
}

#[test]
fn a_library_that_the_project_needs_and_the_machine_lacks_is_named() {
    let lib = Library::new();
    let lists = "cmake_minimum_required(VERSION 3.13)\nproject(tiny C)\nif(WANT)\nfind_package(Absent REQUIRED)\nendif()\n";
    lib.describe_build(&[("CMakeLists.txt", lists)], "'-DWANT=ON'");
    assert_checked(&lib, "build", "passed", "CMake");
    assert_checked(&lib, "configure", "failed", "FindAbsent.cmake");
    lib.edit("config.toml", "WANT=ON", "WANT=OFF");
    assert_checked(&lib, "configure", "passed", "CMake");
}

#[test]
fn a_makefile_with_nothing_to_install_is_found_before_any_bump() {
    let lib = Library::new();
    lib.describe_build(&[("Makefile", "all:\n\tcc -c tiny.c\n")], "");
    assert_checked(&lib, "configure", "failed", "no `install` target");
    lib.run("release").exits(1).stderr_has("no `install` target").stderr_has("build.run");
    assert!(lib.bumps().is_empty());

    lib.push("Only name it", "echo install: >>Makefile");
    assert_checked(&lib, "configure", "failed", "runs no command");
    lib.write("lib/rules.mk", "install:\n\tcp tiny.h $(DESTDIR)/usr/include\n");
    lib.push("Install from another file", "echo include rules.mk >>Makefile");
    assert_checked(&lib, "configure", "passed", "installs under $(DESTDIR)");
}
