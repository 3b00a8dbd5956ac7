//! From a clone to a first release.

use crate::support::Ran;
use crate::support::library::Library;

/// A library with these files, and no header with a number.
fn cloned(files: &[(&str, &str)], script: &str) -> Library {
    let lib = Library::new();
    lib.write("lib/tiny.c", "int tiny_build(void) { return 7; }\n");
    files.iter().for_each(|(name, text)| lib.write(&format!("lib/{name}"), text));
    lib.push("Describe the build", "git rm -q versions.hpp");
    lib.sh(&format!("cd lib; {script}\ngit push -q --tags"));
    lib
}

fn run(lib: &Library, arguments: &str) -> Ran {
    Ran::of(lib.debwright(arguments).current_dir(lib.path("lib")))
}

/// The tables of the project that `init` writes.
fn drafted(lib: &Library) -> toml::Value {
    run(lib, "init").ok();
    toml::from_str::<toml::Value>(&lib.read("lib/config.toml")).unwrap()["project"]["lib"].clone()
}

fn list(value: &toml::Value) -> String {
    Vec::from_iter(value.as_array().unwrap().iter().map(|it| it.as_str().unwrap())).join(" ")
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
fn a_cmake_library_in_a_subdirectory_releases_with_no_edit() {
    let examples = "project(example VERSION 9.0)";
    let files = [("cmake/CMakeLists.txt", CMAKE), ("examples/CMakeLists.txt", examples)];
    let lib = cloned(&files, "git tag v2.1.0; git tag before-gcc-12.1");
    let project = drafted(&lib);
    assert_eq!(
        list(&project["build"]["args"]),
        "-DBUILD_SHARED_LIBS=ON -DTINY_DOCS=OFF -DTINY_SHARED=ON"
    );
    assert_eq!(list(&project["build"]["packages"]), "cmake libdrm-dev pkg-config zlib1g-dev");
    assert_eq!(project["package"]["license_file"].as_str(), Some("LICENSE"));
    run(&lib, "check").ok();
    let report = run(&lib, "--json release").ok().json();
    assert_eq!((report["version"].as_str(), lib.packaged_build(&report)), (Some("2.1.0+1-1"), 7));
    run(&lib, "logs 1").ok().stdout_has("100% tests passed");
    let control = lib.sh(&format!("dpkg-deb -f {}", report["packages"][0]["path"]));
    assert!(control.contains("Description: Tells a number"), "{control}");
    assert!(control.contains("Homepage: https://example.com/tiny"), "{control}");
    assert_eq!(lib.git("log -1 --format=%s main"), "Describe the build");

    lib.edit("lib/config.toml", "\"cmake\", ", "\"cmake\", \"libnowhere-dev\", ");
    run(&lib, "release").exits(1).stderr_has("sudo apt install libnowhere-dev`");
    assert_eq!(lib.tags().len(), 3);
}

#[test]
fn each_build_system_is_read() {
    let meson = "project('tiny', 'c', meson_version : '>=0.50', version : '3.1',\r
  default_options : ['default_library=static'])\r
dependency('zlib') # dependency('libpng')\r
dependency('libxml-2.0', required : false)\r
if get_option('docs')\r\n  find_program('doxygen')\r\nendif\r
if get_option('tests')\r\n  subdir('tests')\r\nendif\r\n";
    let options =
        "option('docs', type : 'boolean')\noption('tests', type : 'boolean', value : true)\n";
    let configure = "AC_INIT([tiny], [0.9-rc2])\nAM_INIT_AUTOMAKE\nLT_INIT([disable-shared])
dnl AC_PROG_YACC\nPKG_CHECK_MODULES([A], [libdrm >= 2])\nPKG_CHECK_MODULES([B], [libpng], [], [no=1])\n";
    let make = "SO_VERSION = 9.0\nVERSION_MAJOR := 1\nVERSION_MINOR := 12\nVERSION_PATCH := 3\nSHARED ?= no
LIBS = -lm -lnuma\nifdef WITH_PNG\nLIBS += -lpng\nendif\ncheck: all\n";
    let fetching = "\u{feff}PROJECT(tiny C)\nSET(TINY_VERSION \"5.4\")\nOPTION(TINY_TESTS \"\" ON)
IF(TINY_TESTS)\nENABLE_TESTING()\nFetchContent_MakeAvailable(gtest)\nADD_TEST(a a)\nENDIF()\n";
    let cases = [
        (
            &[
                ("meson.build", meson),
                ("meson_options.txt", options),
                ("tests/meson.build", "test('a', a)"),
            ][..],
            [
                "3.1.0",
                "-Ddocs=false -Ddefault_library=shared",
                "meson ninja-build pkg-config zlib1g-dev",
            ],
            true,
        ),
        (
            &[("configure.ac", configure), ("Makefile.am", "TESTS = a\n")],
            ["0.9.0-rc2", "--enable-shared", "autoconf automake libdrm-dev libtool pkg-config"],
            true,
        ),
        (&[("Makefile", make)], ["1.12.3", "SHARED=yes", "libnuma-dev"], true),
        (
            &[
                ("Makefile", "check:\n"),
                ("VERSION", "v7.1\r\n"),
                ("test.c", "connect(\"127.0.0.1\")"),
            ],
            ["7.1.0", "", ""],
            false,
        ),
        (
            &[("CMakeLists.txt", fetching)],
            ["5.4.0", "-DBUILD_SHARED_LIBS=ON -DTINY_TESTS=OFF", "cmake"],
            false,
        ),
    ];
    for (files, [version, args, packages], has_tests) in cases {
        let lib = cloned(files, "git tag v0.1");
        run(&lib, "-c said.toml init").ok().stdout_has(&format!("the version is {version}, from"));
        let build = &drafted(&lib)["build"];
        assert_eq!([list(&build["args"]), list(&build["packages"])], [args, packages]);
        assert_eq!(build.get("test").is_some(), has_tests, "{version}");
    }
}

#[test]
fn a_version_that_nothing_tells_is_left_for_check_to_refuse() {
    let lib = cloned(&[("Makefile", "all:\n")], "git tag fix-123; git tag before-gcc-12.1");
    run(&lib, "init").ok().stdout_has("set version.base");
    run(&lib, "check").exits(2).stderr_has("fill in version.base");
    run(&lib, "release").exits(2).stderr_has("fill in version.base");
}

#[test]
fn where_it_cannot_push_it_keeps_the_number_locally() {
    let makefile = "all:\ninstall:\n\tsh build.sh\n";
    let lib = cloned(&[("Makefile", makefile)], "git tag 1.4");
    lib.sh("git config --global url./nowhere.pushInsteadOf $PWD/lib; git -C lib checkout -qb mine");
    run(&lib, "-c said.toml init").ok().stdout_has("the remote's default branch is released");
    let project = drafted(&lib);
    assert_eq!(project["commit"]["land"].as_str(), Some("local"));
    assert_eq!(project["source"].get("branch"), None);

    lib.sh("cd lib; rm config.toml; git remote remove origin");
    assert_eq!(drafted(&lib)["commit"]["land"].as_str(), Some("local"));
    lib.append("lib/config.toml", "[project.lib.verify]\ninstall = false\n");
    run(&lib, "release").ok().stdout_has("Released lib 1.4.0+1-1");
    assert_eq!(lib.sh("git -C lib tag"), "1.4");
}

#[test]
fn the_header_is_found_in_another_repository() {
    let lib = cloned(
        &[("Makefile", "all:\ninstall:\n\tsh build.sh\n")],
        "git tag tiny-6.1; git tag tiny-6.2",
    );
    lib.write("platform/README", "");
    lib.publish_directory("platform");
    run(&lib, "init --version-url ../platform.git").exits(1).stderr_has("defines a build number");
    run(&lib, "init --version-url ../nowhere.git").exits(1).stderr_has("--version-url");
    lib.write("platform/utils/versions.hpp", "#define PLATFORM_BUILD_NUMBER 41\n");
    lib.push_in("platform", "Count builds", "");
    run(&lib, "init --version-url ../platform.git")
        .ok()
        .stdout_has("PLATFORM_BUILD_NUMBER in utils/versions.hpp");
    lib.append("lib/config.toml", "[project.lib.verify]\ninstall = false\n");
    run(&lib, "release").ok().stdout_has("Released lib 6.2.0+42-1");
    lib.sh("git -C platform.git show main:utils/versions.hpp | grep 42");
}
