//! The stored ABI descriptions, and inputs that could make the ABI gates slow.

use std::thread;
use std::time::Duration;

use debwright_base::stop::Stopped;
use debwright_testing::TestDir;

use crate::fixture::Library;
use crate::prebuilt::Prebuilt;

#[test]
fn a_baseline_is_compared_by_its_stored_description() {
    let mut library = Library::new();
    library.set("verify", "install = false");
    library.append("lib/tiny.h", "#define TINY_FLAG FROM_ENV\n");
    library.set("build", "env.CPPFLAGS = \"-DFROM_ENV=1\"");
    library.release();
    assert_eq!(library.sh("ls state/abi | wc -l"), "1");

    // Neither the old flags nor the old debug info can be had any more.
    library.drop_debug_packages_from_baseline();
    library.edit("config.toml", "FROM_ENV=1", "FROM_ENV=2");
    library.edit("lib/tiny.c", "int tiny_old(void)", "double tiny_old(void)");
    library.rejected_release().assert_failed("types", &["macro TINY_FLAG", "tiny_old"]);
}

#[test]
fn a_baseline_with_no_usable_description_is_read_from_its_packages() {
    for spoil in ["rm state/abi/*", "truncate -s -9 state/abi/*"] {
        let mut library = Library::new();
        library.append("lib/tiny.h", "#define TINY_FLAG 1\n");
        library.release();
        let stored = library.sh("ls state/abi");
        library.sh(spoil);
        library.edit("lib/tiny.h", "FLAG 1", "FLAG 2");
        library.edit("lib/tiny.c", "int tiny_old(void)", "double tiny_old(void)");
        library.rejected_release().assert_failed("types", &["macro TINY_FLAG", "tiny_old"]);
        assert_eq!(library.sh("zstd -qt state/abi/*; ls state/abi"), stored);
    }
}

#[test]
fn unchanged_headers_are_read_again_if_a_header_that_they_include_changes() {
    let mut library = Library::new();
    let system = library.path("system");
    library.write("system/outside.h", "#define OUTSIDE 1\n#define OUTSIDE_VERSION 7\n");
    library.set("build", &format!("read_only = [{system:?}]\nenv.CPATH = {system:?}"));
    library.append("lib/tiny.h", "#include <outside.h>\n#define TINY_FLAG OUTSIDE\n");
    library.append("lib/tiny.h", "#define TINY_BUILT_WITH OUTSIDE_VERSION\n");
    library.release();
    library.edit("system/outside.h", "VERSION 7", "VERSION 8");
    library.release();
    library.edit("system/outside.h", "1", "2");
    library.rejected_release().assert_failed("types", &["macro TINY_FLAG"]);
}

#[test]
fn an_unchanged_header_is_compiled_again_if_a_shipped_header_that_it_includes_changes() {
    let mut library = Library::new();
    library.append("lib/build.sh", "cp all.h base.h user.h \"$DESTDIR$PREFIX/include\"\n");
    library.write("lib/base.h", "#pragma once\ntypedef int id;\n");
    library.write("lib/user.h", "#pragma once\n#include \"base.h\"\nid user(void);\n");
    library.write("lib/all.h", "#include \"base.h\"\n#include \"user.h\"\n");
    library.release();

    // The headers still compile together.
    library.edit("lib/base.h", "typedef int id;", "");
    library.edit("lib/all.h", "#include \"base.h\"", "typedef int id;");
    library.rejected_release().assert_failed("types", &["user.h no longer compiles alone"]);
}

/// Builds an old and a new library from headers. `LEAF` is `int` in the old and `long` in the new.
fn build_both(directory: &TestDir, header: &str) {
    for (tree, leaf) in [("old", "int"), ("new", "long")] {
        directory.write(&format!("{tree}/usr/include/deep.h"), header.replace("LEAF", leaf));
        directory.sh(&format!(
            "mkdir -p {tree}/usr/lib
            echo 'int take(top value) {{ return 0; }}' |
                cc -g -shared -fPIC -include {tree}/usr/include/deep.h -x c - \
                -Wl,-soname,libdeep.so.1 -o {tree}/usr/lib/libdeep.so.1"
        ));
    }
}

/// Each of these would take exponential time, or overflow the stack, in a plain recursion.
#[test]
fn a_break_is_found_under_any_depth_of_nesting() {
    let nested = |depth: usize, level: &str| {
        let levels = (1..=depth).map(|n| {
            level.replace("INNER", &format!("t{}", n - 1)).replace("OUTER", &format!("t{n}"))
        });
        format!("typedef LEAF t0;\n{}typedef t{depth} *top;\n", levels.collect::<String>())
    };
    let unions =
        format!("typedef {}LEAF a;{} }} *top;\n", "union { ".repeat(19), " } a, b;".repeat(18));
    for header in [
        nested(40, "typedef void (*OUTER)(INNER, INNER);\n"),
        nested(3000, "typedef INNER OUTER;\n"),
        nested(1000, "typedef INNER *OUTER;\n"),
        nested(3000, "typedef struct { INNER *a, *b; } OUTER;\n"),
        unions,
    ] {
        let directory = TestDir::default();
        build_both(&directory, &header);
        let prebuilt = Prebuilt::new(&directory, "amd64", "");
        prebuilt.compare("old", "new").assert_failed("types", &["changes types"]);
        directory.sh("cp -a old same");
        prebuilt.compare("old", "same").assert_passed("types", &[]);
    }
}

#[test]
fn a_stop_ends_the_gates_while_the_compiler_hangs() {
    let directory = TestDir::default();
    build_both(&directory, "typedef LEAF top;\n");
    directory.write("tools/hang", "touch started; sleep 1000");
    let tools = directory.path("tools");
    let settings =
        format!("build.read_only = [{tools:?}]\nbuild.env.CC = 'sh {}/hang'", tools.display());
    let prebuilt = Prebuilt::new(&directory, "amd64", &settings);
    let result = thread::scope(|scope| {
        let gates = scope.spawn(|| prebuilt.try_compare("old", "new").map(drop));
        while !directory.path("state/scratch/started").exists() && !gates.is_finished() {
            thread::sleep(Duration::from_millis(10));
        }
        prebuilt.stop.request(Stopped::Cancel);
        gates.join().unwrap()
    });
    assert!(result.unwrap_err().is::<Stopped>());
}
