//! Releases whose types cannot be compared, because their debug info is missing or damaged.

use super::*;

#[test]
fn missing_debug_info_stops_the_release_until_it_is_accepted_and_then_skips_the_gate() {
    let tiny = Tiny::new();
    tiny.release();
    tiny.edit("lib/build.sh", "cc -g", "cc -s");
    let fragments = ["the new libtiny.so.1 has no debug info", "to release without the comparison"];
    assert_check(&tiny.rejected_release(), "types", "failed", &fragments);
    tiny.edit("lib/build.sh", "cc -s", "cc -g1");
    assert_check(&tiny.rejected_release(), "types", "failed", &["too little debug info"]);
    tiny.run("release --accept-abi-break").ok();
    tiny.append("lib/tiny.c", "int tiny_more(void) { return 1; }\n");
    assert_check(&tiny.release(), "types", "skipped", &["too little debug info"]);

    // The headers are still compared.
    tiny.edit("lib/tiny.h", "int x;", "int x; long more;");
    assert_check(&tiny.rejected_release(), "types", "failed", &["struct point"]);
}

#[test]
fn damaged_debug_info_stops_the_release_until_it_is_accepted_and_then_warns() {
    let tiny = Tiny::new();
    tiny.release();
    tiny.append(
        "lib/build.sh",
        "seq 100 >junk; objcopy --update-section .debug_info=junk \"$directory/$soname\"\n",
    );
    assert_check(
        &tiny.rejected_release(),
        "types",
        "failed",
        &["the new libtiny.so.1 cannot be read"],
    );
    tiny.run("release --accept-abi-break").ok();
    tiny.append("lib/tiny.c", "int tiny_more(void) { return 1; }\n");
    assert_check(&tiny.release(), "types", "warned", &["cannot be read"]);
}
