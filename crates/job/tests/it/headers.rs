//! How the `types` gate reads the shipped headers, and what it does when it cannot.

use crate::fixture::Library;

/// Makes the build install `lib/include`, and writes headers into it.
fn ship_headers(library: &Library, headers: &[(&str, &str)]) {
    library.append("lib/build.sh", "cp -RT include \"$DESTDIR$PREFIX/include\"\n");
    for (name, text) in headers {
        library.write(&format!("lib/include/{name}"), text);
    }
}

#[test]
fn a_header_that_never_compiled_alone_is_named_and_is_read_through_its_includer() {
    let mut library = Library::new();
    ship_headers(
        &library,
        &[
            ("tiny/all.h", "typedef int size;\n#include \"part.h\"\n"),
            ("tiny/part.h", "struct part { size a; };\n"),
            ("tiny/windows.h", "#include <winsock2.h>\n#define TINY_PORT 1\n"),
        ],
    );
    library.release();
    library.edit("lib/include/tiny/windows.h", "PORT 1", "PORT 2");
    let fragments = ["skipped tiny/part.h, tiny/windows.h, because they do not compile alone"];
    library.release().assert_passed("types", &fragments);

    library.edit("lib/include/tiny/part.h", "size a;", "size a, b;");
    library.rejected_release().assert_failed("types", &["struct part, in tiny/part.h"]);
}

#[test]
fn a_header_that_stops_compiling_alone_stops_the_release() {
    let mut library = Library::new();
    let headers = [("a.h", "#include <stddef.h>\n"), ("b.h", "#include <stddef.h>\nsize_t b();\n")];
    ship_headers(&library, &headers);
    library.release();
    library.edit("lib/include/b.h", "#include <stddef.h>", "");
    let fragments = ["b.h no longer compiles alone", "/usr/include/b.h:2", "size_t"];
    library.rejected_release().assert_failed("types", &fragments);
}

#[test]
fn a_c_header_that_now_compiles_only_as_cpp_stops_the_release() {
    let mut library = Library::new();
    library.release();
    library.append("lib/tiny.h", "#ifndef TINY_BUILD\nbool tiny_ready(void);\n#endif\n");
    library.edit("lib/build.sh", "cc -g", "cc -g -DTINY_BUILD");
    library.rejected_release().assert_failed("types", &["tiny.h no longer compiles alone as C"]);
}

#[test]
fn a_c_header_that_supports_cpp_must_keep_compiling_as_cpp() {
    let mut library = Library::new();
    library.release();
    library.append("lib/tiny.h", "struct kind { int class; };\n");
    library.release();

    library.edit("lib/tiny.h", "int class; };", "int group; };\n#ifdef __cplusplus\n#endif");
    library.release();
    library.append("lib/tiny.h", "struct change { int new; };\n");
    library.rejected_release().assert_failed("types", &["tiny.h no longer compiles alone as C++"]);
}

#[test]
fn a_removed_header_is_named_but_losing_every_header_stops_the_release() {
    let mut library = Library::new();
    ship_headers(&library, &[("a.h", "#define TINY_A 1\n"), ("b.h", "#define TINY_B 2\n")]);
    library.release();
    library.sh("rm lib/include/b.h");
    library.append("lib/include/a.h", "#define TINY_B 3\n");
    library.rejected_release().assert_failed("types", &["macro TINY_B, in b.h"]);
    library.edit("lib/include/a.h", "B 3", "B 2");
    library.release().assert_passed("types", &["the packages no longer have b.h"]);

    library.append("lib/build.sh", "rm -r \"$DESTDIR$PREFIX/include\"\n");
    library.rejected_release().assert_failed("types", &["because the new packages have none"]);
}

#[test]
fn headers_that_cannot_be_included_together_are_each_compared() {
    let mut library = Library::new();
    let headers = [
        ("v1.h", "struct request { int a; };\n#define TINY_CODE 1\n"),
        ("v2.h", "struct request { long a, b; };\n#define TINY_CODE 2\n"),
        ("x.h", "#ifndef SAME_GUARD\n#define SAME_GUARD\nstruct x { int a; };\n#endif\n"),
        ("y.h", "#ifndef SAME_GUARD\n#define SAME_GUARD\nstruct y { int a; };\n#endif\n"),
    ];
    ship_headers(&library, &headers);
    library.release();
    library.write("lib/include/a.h", "#pragma pack(1)\n#define SAME_GUARD\n");
    library.release().assert_passed("types", &["keeps the types"]);

    library.edit("lib/include/v2.h", "long a, b", "long b, a");
    library.edit("lib/include/v1.h", "CODE 1", "CODE 2");
    library.edit("lib/include/y.h", "int a", "float a");
    let fragments = ["struct request, in v2.h", "macro TINY_CODE, in v1.h", "struct y, in y.h"];
    library.rejected_release().assert_failed("types", &fragments);
}

#[test]
fn headers_get_the_flags_of_pkg_config_cmake_and_the_build() {
    let mut library = Library::new();
    library.set("verify", "install = false");
    library.set("build", "env.CPPFLAGS = \"-DFROM_ENV=100\"");
    let header = "#include <inner.h>\n#define TINY_SUM (FROM_PC + FROM_CMAKE + FROM_ENV + INNER)\n";
    ship_headers(&library, &[("outer.h", header), ("deep/er/inner.h", "#define INNER 1000\n")]);
    library.ship(
        "$LIBDIR/pkgconfig/tiny.pc",
        "Name: tiny\nDescription: tiny\nVersion: 1\nCflags: -I$PREFIX/include/deep/er -DFROM_PC=1",
    );
    library.ship(
        "$LIBDIR/cmake/tiny/targets.cmake",
        "  INTERFACE_COMPILE_DEFINITIONS \"FROM_CMAKE=10\"",
    );
    library.release();
    library.edit("lib/build.sh", "FROM_PC=1", "FROM_PC=2");
    library.rejected_release().assert_failed("types", &["changed from 1111 to 1112"]);
}

#[test]
fn a_header_is_read_with_a_bom_crlf_and_an_unusual_name() {
    let mut library = Library::new();
    let name = "größe's dir/A.H";
    ship_headers(&library, &[(name, "\u{feff}#define TINY_FLAG \\\r\n  1\r\n")]);
    library.release();
    library.edit(&format!("lib/include/{name}"), "  1", "  2");
    library.rejected_release().assert_failed("types", &[&format!("macro TINY_FLAG, in {name}")]);
}

#[test]
fn a_header_that_needs_a_newer_standard_is_compared() {
    let mut library = Library::new();
    let header = "template <class T> concept Any = true;\nconstexpr int kFlag = 1;\n";
    ship_headers(&library, &[("new.hpp", header)]);
    library.release();
    library.edit("lib/include/new.hpp", "= 1", "= 2");
    library.rejected_release().assert_failed("types", &["constant kFlag, in new.hpp"]);
}

#[test]
fn a_private_header_with_the_name_of_a_public_one_stays_private() {
    let mut library = Library::new();
    library.write("lib/private/tiny.h", "\n\n\n\n\nstruct handle { int count; };\n");
    library.edit("lib/tiny.c", "struct handle { int count; };", "#include \"private/tiny.h\"");
    library.release();
    library.edit("lib/private/tiny.h", "int count", "long more; int count");
    library.release().assert_passed("types", &["keeps the types"]);
}

#[test]
fn a_function_of_a_private_header_counts_only_if_the_library_chooses_its_exports() {
    for hides_functions in [false, true] {
        let mut library = Library::new();
        library.edit("lib/build.sh", "cc -g", "cc -g -O2 table.c");
        library.write("lib/table.h", "int table_get(int key);\nint table_size(int key);\n");
        library.write(
            "lib/table.c",
            "int table_get(int key) { return key; }\nint table_size(int key) { return 1; }\n",
        );
        library.append(
            "lib/tiny.c",
            "#include \"table.h\"\nint tiny_get(void) { return table_get(1) + table_size(2); }\n",
        );
        if hides_functions {
            library.append(
                "lib/table.c",
                "__attribute__((visibility(\"hidden\"))) int inner(void) { return 7; }\n",
            );
        }
        library.release();

        library.sh("cd lib; sed -i 's/get(int/get(double/; s/table_size/table_length/' *.[ch]");
        if hides_functions {
            let report = library.rejected_release();
            report.assert_failed("symbols", &["table_size"]);
            report.assert_failed("types", &["table_get"]);
        } else {
            library.release().assert_passed("symbols", &["no access to the removed table_size"]);
        }
    }
}

#[test]
fn a_header_counts_only_against_the_libraries_that_it_declares() {
    let mut library = Library::new();
    let header = "#define OTHER_FLAG 1\nint other(void);\n";
    ship_headers(&library, &[("other.h", header)]);
    library.write("lib/other.c", "int other(void) { return 1; }\n");
    let link =
        "cc -g -shared -fPIC -Wl,-soname,libother.so.1 -o $directory/libother.so.1 other.c\n";
    library.append("lib/build.sh", link);
    library.release();

    library.edit("lib/include/other.h", "FLAG 1", "FLAG 2");
    let report = library.rejected_release();
    let changed = report.abi.iter().filter(|change| change.changed.is_some());
    assert_eq!(changed.map(|change| &change.soname).collect::<Vec<_>>(), ["libother.so.1"]);

    library.sh("sed -i s/libother.so.1/libother.so.2/g lib/build.sh");
    library.release().assert_passed("types", &["libtiny.so.1 keeps the types"]);
}

#[test]
fn without_debug_info_the_headers_still_show_a_break() {
    let mut library = Library::new();
    library.edit("lib/build.sh", "cc -g", "cc -s");
    library.edit("lib/tiny.c", "int tiny_old(void) { return 1; }", "");
    library.release();
    library.append("lib/tiny.c", "int tiny_new(void) { return 2; }\n");
    library.release().assert_passed("types", &["keeps the types"]);

    library.sh("sed -i 's/int tiny_use/double tiny_use/; s/int x;/long x;/' lib/tiny.[ch]");
    let fragments = ["struct point, in tiny.h", "tiny_use, in tiny.h", "from int to double"];
    library.rejected_release().assert_failed("types", &fragments);
}

#[test]
fn an_old_symbol_version_keeps_an_old_structure_working() {
    let mut library = Library::new();
    library.write("lib/map", "V1 { global: *; };\n");
    library.edit("lib/build.sh", "cc -g", "cc -g -Wl,--version-script=map");
    library.release();
    library.write("lib/map", "V1 { global: *; };\nV2 { global: tiny_sum; } V1;\n");
    library.edit("lib/tiny.h", "int y;", "int y; int z;");
    let two_versions = r#"struct point_v1 { int x; int y; };
        __attribute__((symver("tiny_sum@V1"))) int before(struct point_v1 *old) { return old->x; }
        __attribute__((symver("tiny_sum@@V2"))) int after("#;
    library.edit("lib/tiny.c", "int tiny_sum(", two_versions);
    library.release().assert_passed("types", &["keeps the types"]);
}
