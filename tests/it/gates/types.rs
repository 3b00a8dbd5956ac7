//! Which changes of types stop a release, and what is said of them.

use super::*;

/// A library with one release behind it, whose export takes a `struct thing` as `header` defines it.
fn released(header: &str) -> Tiny {
    let tiny = Tiny::new();
    tiny.append("lib/tiny.h", header);
    tiny.append("lib/tiny.c", "int tiny_take(struct thing *thing) { return !thing; }\n");
    tiny.release();
    tiny
}

#[test]
fn a_header_counts_whatever_its_name_ends_in() {
    let tiny = Tiny::new();
    let ends = ["hh", "cuh", "inl"];
    for end in ends {
        tiny.write(&format!("lib/api.{end}"), format!("struct in_{end} {{ int one; }};\n"));
        let user = format!("int take_{end}(struct in_{end} *it) {{ return it->one; }}");
        tiny.append("lib/tiny.c", &format!("#include \"api.{end}\"\n{user}\n"));
    }
    tiny.append("lib/build.sh", "cp api.* $DESTDIR$PREFIX/include\n");
    tiny.release();
    for end in ends {
        tiny.edit(&format!("lib/api.{end}"), "int one", "long zero; int one");
    }
    let words = ["struct in_hh", "struct in_cuh", "struct in_inl"];
    assert_check(&tiny.stopped(), "types", "failed", &words);
}

#[test]
fn too_little_debug_info_is_never_a_pass() {
    let tiny = Tiny::new();
    tiny.release();
    tiny.edit("lib/build.sh", "cc -g", "cc -s");
    let words = ["the new libtiny.so.1 has no debug info", "to release without the comparison"];
    assert_check(&tiny.stopped(), "types", "failed", &words);
    tiny.edit("lib/build.sh", "cc -s", "cc -g1");
    assert_check(&tiny.stopped(), "types", "failed", &["too little debug info"]);
    tiny.run("release --accept-abi-break").ok();
    tiny.edit("lib/tiny.h", "int x;", "int x; long more;");
    assert_check(&tiny.release(), "types", "skipped", &["too little debug info"]);
}

#[test]
fn debug_info_for_a_part_of_the_library_is_not_a_pass_either() {
    let tiny = Tiny::new();
    tiny.write("lib/other.c", "int other(int one) { return one; }\n");
    tiny.edit("lib/build.sh", "cc -g", "cc -g1 -fPIC -c other.c; cc -g other.o");
    tiny.release();
    tiny.edit("lib/other.c", "int one", "double one");
    assert_check(&tiny.release(), "types", "skipped", &["too little debug info", "other"]);
}

#[test]
fn what_is_taken_from_reserved_members_passes_and_is_listed() {
    let tiny = released(
        "struct thing {
            union { unsigned all; struct { unsigned ready : 1; unsigned Reserved : 31; } bits; };
            int reserved2[4];
            int last;
        };\n",
    );
    tiny.edit("lib/tiny.h", "unsigned Reserved : 31", "unsigned busy : 2; unsigned Reserved : 29");
    tiny.edit("lib/tiny.h", "int reserved2[4]", "int count; int reserved2[3]");
    let words = ["thing takes", "bits.busy", "count", "from its reserved members"];
    assert_check(&tiny.release(), "types", "passed", &words);

    tiny.edit("lib/tiny.h", "int reserved2[3]", "int more[4]");
    let words = ["its size changed from 24 to 28 bytes", "last moved from byte 20 to byte 24"];
    assert_check(&tiny.stopped(), "types", "failed", &words);
}

#[test]
fn a_bit_that_pushes_others_aside_is_a_break_although_the_size_stays() {
    let tiny =
        released("struct thing { unsigned a : 1; unsigned b : 1; unsigned Reserved : 30; };\n");
    tiny.edit(
        "lib/tiny.h",
        "unsigned b : 1; unsigned Reserved : 30",
        "unsigned c : 1; unsigned b : 1; unsigned Reserved : 29",
    );
    let words = ["c is inserted at byte 0, bit 1", "b moved from byte 0, bit 1 to byte 0, bit 2"];
    let report = tiny.stopped();
    assert_check(&report, "types", "failed", &words);
    assert!(report["abi"][0]["changed"].as_str().unwrap().lines().count() < 6, "{report:#}");
}

#[test]
fn a_bit_field_that_only_grows_narrower_is_a_break() {
    let tiny = released("struct thing { unsigned a : 4; unsigned Reserved : 28; };\n");
    tiny.edit("lib/tiny.h", "a : 4; unsigned Reserved : 28", "a : 2; unsigned Reserved : 30");
    assert_check(&tiny.stopped(), "types", "failed", &["a shrank from 4 to 2 bits"]);
}

#[test]
fn an_enumerator_or_a_type_can_be_ignored() {
    let tiny = released("enum mode { M_SLOW, M_COUNT };\nstruct thing { enum mode mode; };\n");
    tiny.edit("lib/tiny.h", "M_COUNT", "M_FAST, M_COUNT");
    let words = ["M_COUNT changed from 1 to 2", "verify.ignore"];
    assert_check(&tiny.stopped(), "types", "failed", &words);
    tiny.set("verify", "ignore = [\"*_COUNT\", \"point\"]");
    tiny.edit("lib/tiny.h", "int x;", "long w; int x;");
    assert_check(
        &tiny.release(),
        "types",
        "passed",
        &["exempts this change: M_COUNT", "keeps point from"],
    );

    tiny.edit("lib/tiny.h", "M_SLOW", "M_OFF, M_SLOW");
    assert_check(&tiny.stopped(), "types", "failed", &["M_SLOW changed from 0 to 1"]);
}

#[test]
fn a_changed_signature_and_a_changed_table_of_virtual_functions_are_named() {
    let tiny = Tiny::new();
    tiny.edit("lib/build.sh", "cc -g", "c++ -x c++ -g");
    tiny.write("lib/tiny.h", "struct Shape { virtual int area(); virtual int edge(); };\n");
    tiny.write(
        "lib/tiny.c",
        "#include \"tiny.h\"\nint Shape::area() { return 1; }\nint Shape::edge() { return 2; }
        extern \"C\" int scale(int by) { return by; }\n",
    );
    tiny.release();
    tiny.edit("lib/tiny.h", "area(); virtual int edge()", "edge(); virtual int area()");
    tiny.edit("lib/tiny.c", "int by", "double by");
    let words = ["Shape::area() moved from slot 0 to 1", "parameter 1 changed from int to double"];
    assert_check(&tiny.stopped(), "types", "failed", &words);
}

#[test]
fn unchanged_bytes_are_not_compared_again() {
    let tiny = Tiny::new();
    tiny.release();
    assert_check(&tiny.release(), "types", "passed", &["the same bytes"]);
}

#[test]
fn one_file_that_loses_its_debug_info_is_neither_a_break_nor_a_pass() {
    for level in ["-g1", "-g0"] {
        let tiny = Tiny::new();
        (0..20).for_each(|n| {
            tiny.append("lib/tiny.c", &format!("int f{n}(void) {{ return {n}; }}\n"));
        });
        tiny.write("lib/other.c", "int other(int one) { return one; }\n");
        tiny.edit("lib/build.sh", "cc -g", "cc -g3 -fPIC -c other.c; cc -g other.o");
        tiny.release();
        tiny.edit("lib/build.sh", "-g3", level);
        assert_check(
            &tiny.release(),
            "types",
            "skipped",
            &["1 function (other)", "all other types"],
        );
        tiny.edit("lib/tiny.h", "int x;", "long w; int x;");
        assert_check(&tiny.stopped(), "types", "failed", &["struct point"]);
    }
}

#[test]
fn a_changed_callback_shows_both_signatures() {
    let tiny = released("typedef int (*reader)(char *, int);\nstruct thing { reader read; };\n");
    tiny.edit("lib/tiny.h", "char *, int", "char *, double");
    let words = ["int (*)(char*, int)", "int (*)(char*, double)"];
    assert_check(&tiny.stopped(), "types", "failed", &words);
}
