//! The `types` gate: which changes of types are ABI breaks, and how they are described.

use debwright_model::CheckStatus;

use crate::fixture::Library;

/// Returns a released library that exports a function which takes a `struct thing`.
/// `definitions` defines that type in the public header.
fn released_with_types(definitions: &str) -> Library {
    let mut library = Library::new();
    library.append("lib/tiny.h", definitions);
    library.append("lib/tiny.c", "int tiny_take(struct thing *thing) { return !thing; }\n");
    library.release();
    library
}

#[test]
fn a_changed_structure_is_a_break() {
    let mut library = Library::new();
    library.release().assert_all(CheckStatus::Skipped, &["symbols", "types"]);
    library.edit("lib/tiny.h", "int x;", "int x; long inserted;");
    let report = library.rejected_release();
    report.assert_failed("types", &["struct point", "inserted"]);
    report.assert_passed("symbols", &[]);
}

#[test]
fn types_in_headers_with_any_extension_are_compared() {
    let mut library = Library::new();
    let extensions = ["hh", "cuh", "inl"];
    for extension in extensions {
        let header = format!("api.{extension}");
        let structure = format!("struct in_{extension}");
        library.write(&format!("lib/{header}"), format!("{structure} {{ int one; }};\n"));
        let function = format!("int take_{extension}({structure} *value) {{ return value->one; }}");
        library.append("lib/tiny.c", &format!("#include \"{header}\"\n{function}\n"));
    }
    library.append("lib/build.sh", "cp api.* $DESTDIR$PREFIX/include\n");
    library.release();
    for extension in extensions {
        library.edit(&format!("lib/api.{extension}"), "int one", "long zero; int one");
    }
    let fragments = ["struct in_hh", "struct in_cuh", "struct in_inl"];
    library.rejected_release().assert_failed("types", &fragments);
}

#[test]
fn new_members_in_reserved_space_pass_and_are_listed() {
    let mut library = released_with_types(
        "struct thing {
            union { unsigned all; struct { unsigned ready : 1; unsigned Reserved : 31; } bits; };
            int reserved2[4];
            int last;
        };\n",
    );
    library.edit(
        "lib/tiny.h",
        "unsigned Reserved : 31",
        "unsigned busy : 2; unsigned Reserved : 29",
    );
    library.edit("lib/tiny.h", "int reserved2[4]", "int count; int reserved2[3]");
    let fragments = ["thing takes", "bits.busy", "count", "from its reserved members"];
    library.release().assert_passed("types", &fragments);

    library.edit("lib/tiny.h", "int reserved2[3]", "int more[4]");
    let fragments = ["its size changed from 24 to 28 bytes", "last moved from byte 20 to byte 24"];
    library.rejected_release().assert_failed("types", &fragments);
}

#[test]
fn an_inserted_bit_field_is_a_break_even_if_the_size_is_unchanged() {
    let mut library = released_with_types(
        "struct thing { unsigned a : 1; unsigned b : 1; unsigned Reserved : 30; };\n",
    );
    library.edit(
        "lib/tiny.h",
        "unsigned b : 1; unsigned Reserved : 30",
        "unsigned c : 1; unsigned b : 1; unsigned Reserved : 29",
    );
    let fragments =
        ["c is inserted at byte 0, bit 1", "b moved from byte 0, bit 1 to byte 0, bit 2"];
    let report = library.rejected_release();
    report.assert_failed("types", &fragments);
    let changes = report.abi[0].changed.as_ref().unwrap();
    assert!(changes.lines().count() < 6, "{changes}");
}

#[test]
fn a_narrowed_bit_field_is_a_break() {
    let mut library =
        released_with_types("struct thing { unsigned a : 4; unsigned Reserved : 28; };\n");
    library.edit("lib/tiny.h", "a : 4; unsigned Reserved : 28", "a : 2; unsigned Reserved : 30");
    library.rejected_release().assert_failed("types", &["a shrank from 4 to 2 bits"]);
}

#[test]
fn an_enumerator_or_a_type_can_be_ignored() {
    let mut library =
        released_with_types("enum mode { M_SLOW, M_DEBUG };\nstruct thing { enum mode mode; };\n");
    library.edit("lib/tiny.h", "M_DEBUG", "M_FAST, M_DEBUG");
    let fragments = ["M_DEBUG changed from 1 to 2", "verify.ignore"];
    library.rejected_release().assert_failed("types", &fragments);
    library.set("verify", "ignore = [\"*_DEBUG\", \"point\"]");
    library.edit("lib/tiny.h", "int x;", "long w; int x;");
    library.release().assert_passed("types", &["exempts this change: M_DEBUG", "keeps point from"]);

    library.edit("lib/tiny.h", "M_SLOW", "M_OFF, M_SLOW");
    library.rejected_release().assert_failed("types", &["M_SLOW changed from 0 to 1"]);
}

#[test]
fn a_count_may_grow_and_a_macro_can_be_ignored() {
    let mut library = released_with_types(
        "#define TINY_SEED 1\nenum mode { M_SLOW, M_COUNT };\nstruct thing { enum mode mode; };\n",
    );
    library.set("verify", "ignore = [\"TINY_SEED\"]");
    library.edit("lib/tiny.h", "M_COUNT", "M_FAST, M_COUNT");
    library.edit("lib/tiny.h", "SEED 1", "SEED 2");
    let fragments =
        ["M_COUNT changed from 1 to 2, which is allowed for a count", "this change: TINY_SEED"];
    library.release().assert_passed("types", &fragments);
}

#[test]
fn a_changed_signature_and_a_reordered_vtable_are_reported() {
    let mut library = Library::new();
    library.edit("lib/build.sh", "cc -g", "c++ -x c++ -g");
    library.write("lib/tiny.h", "struct Shape { virtual int area(); virtual int edge(); };\n");
    library.write(
        "lib/tiny.c",
        "#include \"tiny.h\"\nint Shape::area() { return 1; }\nint Shape::edge() { return 2; }
        extern \"C\" int scale(int by) { return by; }\n",
    );
    library.release();
    library.edit("lib/tiny.h", "area(); virtual int edge()", "edge(); virtual int area()");
    library.edit("lib/tiny.c", "int by", "double by");
    let fragments =
        ["Shape::area() moved from slot 0 to 1", "parameter 1 changed from int to double"];
    library.rejected_release().assert_failed("types", &fragments);
}

#[test]
fn an_identical_library_passes_without_a_comparison() {
    let mut library = Library::new();
    library.release();
    library.release().assert_passed("types", &["the same bytes"]);
}

#[test]
fn a_changed_callback_shows_both_signatures() {
    let mut library = released_with_types(
        "typedef int (*reader)(char *, int);\nstruct thing { reader read; };\n",
    );
    library.edit("lib/tiny.h", "char *, int", "char *, double");
    let fragments = ["int (*)(char*, int)", "int (*)(char*, double)"];
    library.rejected_release().assert_failed("types", &fragments);
}

#[test]
fn each_version_of_a_symbol_has_its_own_type() {
    let mut library = Library::new();
    library.write("lib/map", "V1 { global: *; };\n");
    library.edit("lib/build.sh", "cc -g", "cc -g -Wl,--version-script=map");
    library.release();
    library.write("lib/map", "V1 { global: *; };\nV2 { global: tiny_old; } V1;\n");
    let two_versions = r#"__attribute__((symver("tiny_old@V1"))) int before(void) { return 1; }
        __attribute__((symver("tiny_old@@V2"))) int after(long by) { return by; }"#;
    library.edit("lib/tiny.c", "int tiny_old(void) { return 1; }", two_versions);
    library.release().assert_passed("types", &["keeps the types"]);
    library.edit("lib/tiny.c", "int before(void)", "double before(void)");
    library.rejected_release().assert_failed("types", &["tiny_old", "from int to double"]);
}
