//! Tests of what `init` detects from the files of each build system.

use debwright_base::stop::Stop;
use debwright_git::LocalClone;
use debwright_testing::TestDir;
use itertools::Itertools;

use super::Draft;

/// What the draft must contain. The items of a list are separated by spaces.
struct Expected {
    version: &'static str,
    args: &'static str,
    packages: &'static str,
    runs_tests: bool,
}

/// Drafts the config for a repository with these files. The repository also has the tag `v0.1`,
/// which the version in the files must override.
#[track_caller]
fn assert_detects(files: &[(&str, &str)], expected: &Expected) {
    let directory = TestDir::default();
    directory.write("lib/tiny.c", "int tiny_build(void) { return 7; }\n");
    for (name, text) in files {
        directory.write(&format!("lib/{name}"), text);
    }
    directory.sh("cd lib; git init -q -b main; git add -A; git commit -qm Start; git tag v0.1");

    let stop = Stop::default();
    let clone = LocalClone::find(&directory.path("lib"), &stop).unwrap();
    let draft = Draft::of(&clone, None, None, &stop).unwrap();

    let version = format!("the version is {}, from", expected.version);
    assert!(draft.found.iter().any(|finding| finding.contains(&version)), "{:#?}", draft.found);
    let config: toml::Value = toml::from_str(&draft.text).unwrap();
    let build = &config["project"]["lib"]["build"];
    assert_eq!(joined(&build["args"]), expected.args);
    assert_eq!(joined(&build["packages"]), expected.packages);
    assert_eq!(build.get("test").is_some(), expected.runs_tests, "{}", draft.text);
}

fn joined(list: &toml::Value) -> String {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap()).join(" ")
}

#[test]
fn meson_files_with_windows_line_endings_are_read() {
    let build = "project('tiny', 'c', meson_version : '>=0.50', version : '3.1',\r
  default_options : ['default_library=static'])\r
dependency('zlib') # dependency('libpng')\r
dependency('libxml-2.0', required : false)\r
if get_option('docs')\r
  find_program('doxygen')\r
endif\r
if get_option('tests')\r
  subdir('tests')\r
endif\r
";
    let options =
        "option('docs', type : 'boolean')\noption('tests', type : 'boolean', value : true)\n";
    assert_detects(
        &[
            ("meson.build", build),
            ("meson_options.txt", options),
            ("tests/meson.build", "test('a', a)"),
        ],
        &Expected {
            version: "3.1.0",
            args: "-Ddocs=false -Ddefault_library=shared",
            packages: "meson ninja-build pkg-config zlib1g-dev",
            runs_tests: true,
        },
    );
}

#[test]
fn autotools_files_are_read() {
    let configure = "AC_INIT([tiny], [0.9-rc2])
AM_INIT_AUTOMAKE
LT_INIT([disable-shared])
dnl AC_PROG_YACC
PKG_CHECK_MODULES([A], [libdrm >= 2])
PKG_CHECK_MODULES([B], [libpng], [], [no=1])
";
    assert_detects(
        &[("configure.ac", configure), ("Makefile.am", "TESTS = a\n")],
        &Expected {
            version: "0.9.0-rc2",
            args: "--enable-shared",
            packages: "autoconf automake libdrm-dev libtool pkg-config",
            runs_tests: true,
        },
    );
}

#[test]
fn a_plain_makefile_is_read() {
    let makefile = "SO_VERSION = 9.0
VERSION_MAJOR := 1
VERSION_MINOR := 12
VERSION_PATCH := 3
SHARED ?= no
LIBS = -lm -lnuma
ifdef WITH_PNG
LIBS += -lpng
endif
check: all
";
    assert_detects(
        &[("Makefile", makefile)],
        &Expected {
            version: "1.12.3",
            args: "SHARED=yes",
            packages: "libnuma-dev",
            runs_tests: true,
        },
    );
}

#[test]
fn a_version_file_is_read_and_tests_that_use_the_network_stay_off() {
    assert_detects(
        &[("Makefile", "check:\n"), ("VERSION", "v7.1\r\n"), ("test.c", "connect(\"127.0.0.1\")")],
        &Expected { version: "7.1.0", args: "", packages: "", runs_tests: false },
    );
}

#[test]
fn cmake_tests_that_download_a_dependency_are_turned_off() {
    let lists = "\u{feff}PROJECT(tiny C)
SET(TINY_VERSION \"5.4\")
OPTION(TINY_TESTS \"\" ON)
IF(TINY_TESTS)
ENABLE_TESTING()
FetchContent_MakeAvailable(gtest)
ADD_TEST(a a)
ENDIF()
";
    assert_detects(
        &[("CMakeLists.txt", lists)],
        &Expected {
            version: "5.4.0",
            args: "-DBUILD_SHARED_LIBS=ON -DTINY_TESTS=OFF",
            packages: "cmake",
            runs_tests: false,
        },
    );
}

/// Returns the draft for a repository with these files.
fn draft_for(files: impl IntoIterator<Item = (String, String)>) -> anyhow::Result<Draft> {
    let directory = TestDir::default();
    for (name, text) in files {
        directory.write(&format!("lib/{name}"), text);
    }
    directory.sh("cd lib; git init -q -b main; git add -A; git commit -qm Start; git tag v0.1");
    let stop = Stop::default();
    Draft::of(&LocalClone::find(&directory.path("lib"), &stop)?, None, None, &stop)
}

fn file(name: &str, text: &str) -> (String, String) {
    (name.to_owned(), text.to_owned())
}

#[test]
fn a_search_counts_as_required_if_the_project_fails_without_it() {
    let lists = r#"macro(feature name help default group)
  option(${name} ${help} ${default})
endmacro()
feature(WITH_USB "Use USB" ON backends)
find_library(LIBC NAMES libc.so.6 REQUIRED)
find_library(PNG png)
if(NOT PNG)
  message(STATUS "no images")
endif()
if(WITH_USB AND ${CMAKE_SYSTEM_NAME} MATCHES "Linux")
  find_library(USB NAMES usb-1.0 usb)
  find_path(USB_HEADERS libusb.h)
  if(NOT USB OR NOT USB_HEADERS)
    message(SEND_ERROR "no USB")
  endif()
endif()
find_package(Memory REQUIRED)
"#;
    let module = file("cmake/FindMemory.cmake", "find_library(MEMORY NAMES numa)");
    let draft = draft_for([file("CMakeLists.txt", lists), module]).unwrap();
    assert_eq!(draft.packages, ["cmake", "libnuma-dev", "libusb-1.0-0-dev", "pkg-config"]);
    assert!(!draft.to_do.concat().contains("libc"), "{:?}", draft.to_do);
}

#[test]
fn a_licence_at_the_top_of_the_readme_is_not_the_description() {
    let readme = "Copyright 2026 The Tiny Team. All rights reserved.\n\n\
        Permission is hereby granted to anyone who has a copy.\n\n\
        Tiny drives very small devices. It is fast.\n";
    let draft = draft_for([file("Makefile", "all:\n"), file("README", readme)]).unwrap();
    assert!(draft.text.contains("Tiny drives very small devices\n"), "{}", draft.text);
    assert!(!draft.text.contains("Copyright"), "{}", draft.text);
}

#[test]
fn build_files_past_the_limits_are_refused() {
    let chain =
        (0..300).map(|n| file(&format!("m{n}.cmake"), &format!("include(m{}.cmake)", n + 1)));
    let includes = chain.chain([file("CMakeLists.txt", "include(m0.cmake)")]).collect();
    let nested = (0..=101).map(|n| file(&format!("{}meson.build", "a/".repeat(n)), "subdir('a')"));
    let cases: [(Vec<_>, _); 6] = [
        (includes, "includes are nested deeper"),
        (nested.collect(), "directories are nested deeper"),
        (vec![file("CMakeLists.txt", &"[[ ".repeat(30_000))], "a [[ is not closed"),
        (vec![file("Makefile", &"ifdef A\n".repeat(30_000))], "conditions are nested deeper"),
        (vec![file("configure.ac", &format!("AX_{}", "A".repeat(1 << 20)))], "a name is over"),
        (vec![file("meson.build", &"# text\n".repeat(1 << 20))], "over the limit of 4 MiB"),
    ];
    for (files, reason) in cases {
        let error = draft_for(files).err().unwrap().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn the_components_of_boost_and_the_parser_generators_are_required() {
    let lists = "find_package(Boost 1.74 COMPONENTS unit_test_framework REQUIRED)
        include(FindFLEX)
        flex_target(lexer lexer.l lexer.c)";
    let draft = draft_for([file("CMakeLists.txt", lists)]).unwrap();
    for package in ["flex", "libboost-test-dev"] {
        assert!(draft.packages.iter().any(|name| name == package), "{:?}", draft.packages);
    }
}
