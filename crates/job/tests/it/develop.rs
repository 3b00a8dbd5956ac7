//! The `develop` gate, which builds programs with the headers, pkg-config modules and CMake
//! packages.

use crate::fixture::Library;

const MOVE_HEADER_TO_SUBDIRECTORY: &str =
    "mkdir $DESTDIR/usr/include/tiny; mv $DESTDIR/usr/include/tiny.h $DESTDIR/usr/include/tiny\n";

const CMAKE_PACKAGE: &str = "include(CMakeFindDependencyMacro)
find_dependency(ZLIB)
add_library(tiny::tiny SHARED IMPORTED)
set_target_properties(tiny::tiny PROPERTIES
  IMPORTED_LOCATION $LIBDIR/libtiny.so.1 INTERFACE_LINK_LIBRARIES ZLIB::ZLIB)";

/// Makes the build install the pkg-config module `tiny`, with these `Cflags` and `Libs` lines.
pub fn ship_pkg_config_module(library: &Library, prefix: &str, flags: &str) {
    let variables = format!("prefix={prefix}\nincludedir=\\${{prefix}}/include");
    let text = format!("{variables}\nName: tiny\nDescription: Tiny\nVersion: 1\n{flags}");
    library.ship("$LIBDIR/pkgconfig/tiny.pc", &text);
}

#[test]
fn a_wrong_prefix_in_a_pkg_config_module_is_corrected() {
    // The first prefix names the staging tree, and the second is one directory too deep.
    for prefix in ["$DESTDIR$PREFIX", "\\${pcfiledir}/../.."] {
        let mut library = Library::new();
        library.append("lib/build.sh", MOVE_HEADER_TO_SUBDIRECTORY);
        ship_pkg_config_module(&library, prefix, "Cflags: -I\\${includedir}/tiny\nLibs: -ltiny");
        let report = library.release();
        report.assert_passed("develop", &["the pkg-config module tiny"]);

        let print_module = "--fsys-tarfile {} | tar -xO --wildcards '*/tiny.pc'";
        let module = library.dpkg_deb(&report, "libtiny-dev", print_module);
        assert!(module.starts_with("prefix=/usr\n"), "{module}");
    }
}

#[test]
fn an_unusable_pkg_config_module_is_rejected() {
    for (flags, reason) in [
        ("Libs: -ltiny -lnowhere", "nowhere"),
        ("Libs: -lm", "do not link libtiny.so.1"),
        ("Libs: -ltiny\nRequires: nowhere", "pkg-config rejects it"),
        ("Libs: -ltiny\nCflags: -I/usr/include/elsewhere", "a file that does not exist"),
    ] {
        let mut library = Library::new();
        library.append("lib/build.sh", MOVE_HEADER_TO_SUBDIRECTORY);
        library.append(
            "lib/build.sh",
            "echo '#include <tiny.h>' >$DESTDIR/usr/include/tiny/libtiny.h\n",
        );
        ship_pkg_config_module(&library, "/usr", flags);
        library
            .rejected_release()
            .assert_failed("develop", &["the pkg-config module tiny", reason]);
    }
}

#[test]
fn a_cmake_package_is_tested_and_its_dependencies_go_into_depends() {
    let mut library = Library::new();
    library.ship("$LIBDIR/cmake/tiny/tinyConfig.cmake", CMAKE_PACKAGE);
    let report = library.release();
    report.assert_passed("develop", &["the CMake package tiny"]);
    assert!(library.dpkg_deb(&report, "libtiny-dev", "-f {} Depends").contains("zlib1g-dev"));

    library.edit(
        "lib/build.sh",
        "IMPORTED_LOCATION $LIBDIR/libtiny",
        "IMPORTED_LOCATION $LIBDIR/libgone",
    );
    library.rejected_release().assert_failed("develop", &["the CMake package tiny", "libgone"]);
}

#[test]
fn a_cmake_package_without_targets_is_tested_through_its_variables() {
    let file = "$LIBDIR/cmake/Tiny/TinyConfig.cmake";
    let mut library = Library::new();
    library.ship(file, "");
    library.release().assert_warned("develop", &["none of its targets or variables links libtiny"]);
    library.ship(file, "set(TINY_LIBRARIES tinny)");
    library.rejected_release().assert_failed("develop", &["tinny"]);
    library.ship(file, "set(TINY_LIBRARIES tiny)");
    library.release().assert_passed("develop", &[]);
    library.append(
        "lib/tiny.c",
        "__attribute__((constructor)) void crash(void) { __builtin_trap(); }\n",
    );
    library.release().assert_warned("develop", &["the program fails"]);
}

#[test]
fn including_a_header_of_another_package_warns_until_it_is_a_dependency() {
    let mut library = Library::new();
    library.append("lib/tiny.h", "#include <numa.h>\n");
    ship_pkg_config_module(&library, "/usr", "Libs: -ltiny");
    library.release().assert_warned("develop", &["numa.h", "depend on libnuma-dev"]);
    library.set("package", "packages.libtiny-dev.depends = [\"libnuma-dev\"]");
    library.release().assert_passed("develop", &[]);
}

#[test]
fn a_missing_include_directory_and_the_loss_of_all_headers_are_warnings() {
    let mut library = Library::new();
    ship_pkg_config_module(&library, "/usr", "Libs: -ltiny\nCflags: -I/usr/include/tinny");
    library.release().assert_warned("develop", &["-I/usr/include/tinny", "no such directory"]);
    library.append("lib/build.sh", "rm $DESTDIR/usr/include/tiny.h\n");
    // The `types` gate stops this release.
    library.rejected_release().assert_warned("develop", &["contain no headers"]);
}
