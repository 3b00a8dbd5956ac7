//! `init`: from a clone to a first release.
//!
//! The tests of what `init` reads from each build system are in `src/init/tests.rs`.

use itertools::Itertools;

use crate::support::Ran;
use crate::support::library::Library;

/// Creates a library with these files and without a version header. `script` runs in the clone and
/// may add tags.
fn library_with(files: &[(&str, &str)], script: &str) -> Library {
    let lib = Library::new();
    lib.write("lib/tiny.c", "int tiny_build(void) { return 7; }\n");
    for (name, text) in files {
        lib.write(&format!("lib/{name}"), text);
    }
    lib.push("Describe the build", "git rm -q versions.hpp");
    lib.sh(&format!("cd lib; {script}\ngit push -q --tags"));
    lib
}

fn run_in_clone(lib: &Library, arguments: &str) -> Ran {
    Ran::of(lib.debwright(arguments).current_dir(lib.path("lib")))
}

/// Runs `init`, and returns the project's table from the new config.
fn init_project(lib: &Library) -> toml::Value {
    run_in_clone(lib, "init").ok();
    toml::from_str::<toml::Value>(&lib.read("lib/config.toml")).unwrap()["project"]["lib"].clone()
}

fn joined(value: &toml::Value) -> String {
    value.as_array().unwrap().iter().map(|item| item.as_str().unwrap()).join(" ")
}

const CMAKE: &str = r#"cmake_minimum_required(VERSION 3.16)
project(tiny VERSION 2.0.0 DESCRIPTION "Tells a number" HOMEPAGE_URL https://example.com/tiny LANGUAGES C)
option(TINY_SHARED "Build (a) shared library" OFF) # option(OTHER_SHARED "" OFF)
option(TINY_DOCS "Build the manual" ON)
option(TINY_XML "Read XML" OFF)
include(CTest)
include(GNUInstallDirs)
find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)
find_package(PNG)
if(TINY_XML OR WIN32)
  find_package(LibXml2 REQUIRED)
elseif(NOT (APPLE AND UNIX))
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(DRM REQUIRED IMPORTED_TARGET libdrm>=2.4)
endif()
if(TINY_DOCS)
  find_package(Doxygen REQUIRED)
endif()
if(TINY_SHARED)
  add_library(tiny SHARED ../tiny.c)
else()
  add_library(tiny STATIC ../tiny.c)
endif()
set_target_properties(tiny PROPERTIES SOVERSION 1)
install(TARGETS tiny)
function(tiny_test name)
  add_test(NAME ${name} COMMAND true)
endfunction()
if(BUILD_TESTING)
  tiny_test(one)
endif()
"#;

#[test]
fn a_cmake_library_in_a_subdirectory_releases_with_the_unedited_config() {
    let examples = "project(example VERSION 9.0)";
    let files = [("cmake/CMakeLists.txt", CMAKE), ("examples/CMakeLists.txt", examples)];
    let lib = library_with(&files, "git tag v2.1.0; git tag before-gcc-12.1");
    let project = init_project(&lib);
    assert_eq!(
        joined(&project["build"]["args"]),
        "-DBUILD_SHARED_LIBS=ON -DTINY_DOCS=OFF -DTINY_SHARED=ON"
    );
    assert_eq!(joined(&project["build"]["packages"]), "cmake libdrm-dev pkg-config zlib1g-dev");
    assert_eq!(project["package"]["license_file"].as_str(), Some("LICENSE"));

    run_in_clone(&lib, "check").ok();
    let report = run_in_clone(&lib, "--json release").ok().json();
    assert_eq!(report["version"], "2.1.0+1-1");
    assert_eq!(lib.packaged_build(&report), 7);
    run_in_clone(&lib, "logs 1").ok().stdout_has("100% tests passed");
    let control = lib.sh(&format!("dpkg-deb -f {}", report["packages"][0]["path"]));
    assert!(control.contains("Description: Tells a number"), "{control}");
    assert!(control.contains("Homepage: https://example.com/tiny"), "{control}");
    assert_eq!(lib.git("log -1 --format=%s main"), "Describe the build");

    lib.edit("lib/config.toml", "\"cmake\", ", "\"cmake\", \"libnowhere-dev\", ");
    run_in_clone(&lib, "release").exits(1).stderr_has("sudo apt install libnowhere-dev`");
    assert_eq!(lib.tags().len(), 3);
}

#[test]
fn an_undetected_version_is_left_empty_and_check_refuses_it() {
    let lib = library_with(&[("Makefile", "all:\n")], "git tag fix-123; git tag before-gcc-12.1");
    run_in_clone(&lib, "init").ok().stdout_has("set version.base");
    run_in_clone(&lib, "check").exits(2).stderr_has("fill in version.base");
    run_in_clone(&lib, "release").exits(2).stderr_has("fill in version.base");
}

#[test]
fn the_build_number_stays_local_if_a_push_is_impossible() {
    let makefile = "all:\ninstall:\n\tsh build.sh\n";
    let lib = library_with(&[("Makefile", makefile)], "git tag 1.4");
    lib.sh("git config --global url./nowhere.pushInsteadOf $PWD/lib; git -C lib checkout -qb mine");
    run_in_clone(&lib, "-c other.toml init")
        .ok()
        .stdout_has("the remote's default branch is released");
    let project = init_project(&lib);
    assert_eq!(project["commit"]["land"].as_str(), Some("local"));
    assert_eq!(project["source"].get("branch"), None);

    lib.sh("cd lib; rm config.toml; git remote remove origin");
    assert_eq!(init_project(&lib)["commit"]["land"].as_str(), Some("local"));
    lib.append("lib/config.toml", "[project.lib.verify]\ninstall = false\n");
    run_in_clone(&lib, "release").ok().stdout_has("Released lib 1.4.0+1-1");
    assert_eq!(lib.sh("git -C lib tag"), "1.4");
}

#[test]
fn the_header_is_found_in_another_repository() {
    let lib = library_with(
        &[("Makefile", "all:\ninstall:\n\tsh build.sh\n")],
        "git tag tiny-6.1; git tag tiny-6.2",
    );
    lib.write("platform/README", "");
    lib.publish_directory("platform");
    run_in_clone(&lib, "init --version-url ../platform.git")
        .exits(1)
        .stderr_has("defines a build number");
    run_in_clone(&lib, "init --version-url ../nowhere.git").exits(1).stderr_has("--version-url");
    lib.write("platform/utils/versions.hpp", "#define PLATFORM_BUILD_NUMBER 41\n");
    lib.push_in("platform", "Count builds", "");
    run_in_clone(&lib, "init --version-url ../platform.git")
        .ok()
        .stdout_has("PLATFORM_BUILD_NUMBER in utils/versions.hpp");
    lib.append("lib/config.toml", "[project.lib.verify]\ninstall = false\n");
    run_in_clone(&lib, "release").ok().stdout_has("Released lib 6.2.0+42-1");
    lib.sh("git -C platform.git show main:utils/versions.hpp | grep 42");
}
