//! The `symbols` gate, which compares the exported symbols with those of the baseline.

use debwright_model::CheckStatus;

use crate::fixture::Library;

const OLD_FUNCTION: &str = "int tiny_old(void) { return 1; }";

#[test]
fn a_symbol_that_moves_to_another_version_is_a_break() {
    let mut library = Library::new();
    library.write("lib/tiny.map", "TINY_1 { global: tiny_*; local: *; };");
    library.edit("lib/build.sh", "cc -g", "cc -Wl,--version-script=tiny.map");
    library.release();
    library.write(
        "lib/tiny.map",
        "TINY_1 { global: tiny_sum; tiny_use; local: *; }; TINY_2 { tiny_old; };",
    );
    let report = library.rejected_release();
    assert_eq!(report.abi[0].removed, ["tiny_old@TINY_1"]);
    report.assert_skipped("types", &["no debug info"]);
}

#[test]
fn weak_template_symbols_may_disappear_but_other_cpp_exports_may_not() {
    let mut library = Library::new();
    library.edit("lib/build.sh", "cc -g", "c++ -x c++ -O0 -g");
    library.write(
        "lib/tiny.c",
        "#include <vector>
         template <class T> int size_of(int n) {
             static int calls; calls++; return std::vector<T>(n).size();
         }
         namespace tiny {
             int size(int n) { return size_of<char>(n); }
             int open(long) { return 0; }
         }",
    );
    let list_exports = "-x {} tree; nm -DC tree/usr/lib/*/libtiny.so.1";
    let report = library.release();
    assert!(library.dpkg_deb(&report, "libtiny1", list_exports).contains("size_of<char>"));

    library.edit("lib/tiny.c", "size_of<char>", "size_of<double>");
    let report = library.release();
    assert!(!library.dpkg_deb(&report, "libtiny1", list_exports).contains("size_of<char>"));
    report.assert_all(CheckStatus::Passed, &["symbols", "types", "load"]);
    assert!(report.abi.is_empty(), "{:#?}", report.abi);

    library.edit("lib/tiny.c", "open(long)", "open(int)");
    library.rejected_release().assert_failed("symbols", &["tiny::open(long)"]);
}

#[test]
fn a_new_soname_under_the_old_package_name_is_a_break() {
    let mut library = Library::new();
    library.set("package", "split = false\nname = \"tiny\"");
    library.release();
    library.edit("lib/build.sh", "so.1", "so.2");
    library.rejected_release().assert_failed("symbols", &["tiny no longer has libtiny.so.1"]);
}

#[test]
fn an_ignored_symbol_may_be_removed() {
    let mut library = Library::new();
    library.release().assert_all(CheckStatus::Skipped, &["symbols", "types"]);
    library.set("verify", "ignore = [\"tiny_o*\"]");
    library.edit("lib/tiny.c", OLD_FUNCTION, "");
    library.release().assert_passed("symbols", &["verify.ignore exempts", "tiny_old"]);
    library.edit("lib/tiny.c", "tiny_use", "tiny_renamed");
    library.rejected_release().assert_failed("symbols", &["tiny_use"]);
}

#[test]
fn a_foreign_architecture_is_not_loaded_but_its_exports_are_compared() {
    let mut library = Library::new();
    // Bytes 18 and 19 of an ELF file name its machine; 243 is RISC-V.
    library.append(
        "lib/build.sh",
        r#"printf '\363\0' | dd of="$directory/$soname" bs=1 seek=18 conv=notrunc"#,
    );
    library.edit("lib/build.sh", "$DESTDIR$LIBDIR", "$DESTDIR/usr/lib/riscv64-linux-gnu");
    library.edit("lib/build.sh", "cc -g", "cc");
    library.set("package", "strip = false\nauto_depends = false");
    library.rejected_release().assert_failed("load", &["the packages are for riscv64"]);

    library.set("verify", "install = false\nrun = ['true']");
    library.rejected_release().assert_failed("smoke", &["the packages are for riscv64"]);

    library.edit("config.toml", "run = ['true']", "");
    library.release();
    library.edit("lib/tiny.c", "tiny_old", "tiny_new");
    library.rejected_release().assert_failed("symbols", &["tiny_old"]);
}

#[test]
fn a_new_soname_with_the_old_file_name_is_not_advised_to_replace_the_old_package() {
    let mut library = Library::new();
    library.edit("lib/build.sh", "-o \"$directory/$soname\"", "-o \"$directory/libtiny.so.1.0\"");
    library.release();
    library.edit("lib/build.sh", "soname=libtiny.so.1", "soname=libtiny.so.2");
    library.rejected_release().assert_failed("files", &["raise VERSION as well as SOVERSION"]);
}
