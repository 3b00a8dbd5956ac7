//! The ABI gate.

use std::path::Path;

use serde_json::json;

use super::*;

const OLD: &str = "int demo_old(void) { return 1; }";

/// A library with one release behind it.
fn released() -> Demo {
    let demo = Demo::new();
    assert_all(&demo.release(), "skipped", "symbols types");
    demo
}

#[test]
fn a_removed_export_stops_the_release_until_someone_accepts_it() {
    let demo = released();
    let published = || demo.sh("git -C remote.git tag; cat state/apt/dists/nightly/InRelease");
    let before = published();
    demo.edit("src/demo.c", OLD, "");
    let report = demo.stopped();
    assert_check(&report, "symbols", "failed", &["libdemo.so.1", "demo_old", "--accept-abi-break"]);
    assert_eq!(published(), before);
    assert!(Path::new(report["packages"][0]["path"].as_str().unwrap()).is_file());

    let accepted = demo.json("release --accept-abi-break");
    assert_eq!(accepted["outcome"], "released");
    assert_eq!((&accepted["run"], &accepted["version"]), (&report["run"], &report["version"]));
    assert_eq!(accepted["abi"][0]["removed"], json!(["demo_old"]));
    assert_eq!(accepted["abi_break_accepted"]["by"], "root");
    assert!(accepted["abi_break_accepted"]["what"].as_str().unwrap().contains("demo_old"));
}

#[test]
fn a_changed_structure_stops_the_release() {
    let demo = released();
    demo.edit("src/demo.h", "int x;", "int x; long inserted;");
    let report = demo.stopped();
    assert_check(&report, "types", "failed", &["struct point", "inserted"]);
    assert_all(&report, "passed", "symbols");
}

#[test]
fn additions_and_private_structures_pass_and_leave_nothing_to_accept() {
    let demo = released();
    demo.edit("src/demo.c", "int count;", "long first; int count;");
    demo.append("src/demo.c", "int demo_new(void) { return 2; }\n");
    demo.push();
    let report = demo.json("release --accept-abi-break");
    assert_all(&report, "passed", "symbols types");
    assert_eq!(report["abi"][0]["added"], json!(["demo_new"]));
    assert_eq!(report["abi_break_accepted"], json!(null));
}

#[test]
fn a_symbol_that_moves_to_another_version_is_a_break() {
    let demo = Demo::new();
    demo.write("src/demo.map", "DEMO_1 { global: demo_*; local: *; };");
    demo.edit("src/build.sh", "cc -g", "cc -Wl,--version-script=demo.map");
    demo.release();
    demo.write(
        "src/demo.map",
        "DEMO_1 { global: demo_sum; demo_use; local: *; }; DEMO_2 { demo_old; };",
    );
    let report = demo.stopped();
    assert_eq!(report["abi"][0]["removed"], json!(["demo_old@DEMO_1"]));
    assert_check(&report, "types", "skipped", &["no debug info"]);
}

#[test]
fn weak_template_symbols_come_and_go_but_real_cpp_exports_do_not() {
    let demo = Demo::new();
    demo.edit("src/build.sh", "cc -g", "c++ -x c++ -O0 -g");
    demo.write(
        "src/demo.c",
        "#include <vector>
         template <class T> int size_of(int n) { static int calls; calls++; return std::vector<T>(n).size(); }
         namespace demo { int size(int n) { return size_of<char>(n); } int open(long) { return 0; } }",
    );
    let exports = |report: &Value| {
        let packages = report["packages"].as_array().unwrap();
        let library = packages.iter().find(|package| package["name"] == "libdemo1").unwrap();
        demo.sh(&format!(
            "dpkg-deb -x {} tree; nm -DC tree/usr/lib/*/libdemo.so.1",
            library["path"]
        ))
    };
    assert!(exports(&demo.release()).contains("size_of<char>"));
    demo.edit("src/demo.c", "size_of<char>", "size_of<double>");
    let report = demo.release();
    assert!(!exports(&report).contains("size_of<char>"));
    assert_all(&report, "passed", "symbols types load");
    assert_eq!(report["abi"], json!([]));

    demo.edit("src/demo.c", "open(long)", "open(int)");
    assert_check(&demo.stopped(), "symbols", "failed", &["demo::open(long)"]);
}

#[test]
fn warn_lets_a_break_through_and_off_does_not_look() {
    let demo = released();
    demo.set("verify", "abi = \"warn\"");
    demo.edit("src/demo.c", OLD, "");
    let report = demo.release();
    assert_check(&report, "symbols", "warned", &["demo_old"]);
    assert!(report["warnings"].to_string().contains("demo_old"));

    demo.edit("config.toml", "\"warn\"", "\"off\"\ninstall = false");
    demo.edit("src/demo.c", "demo_use", "demo_renamed");
    assert_all(
        &demo.release(),
        "skipped",
        "symbols types depends files install load upgrade smoke purge",
    );
}

#[test]
fn a_new_soname_under_the_old_package_name_is_a_break() {
    let demo = Demo::new();
    demo.set("package", "split = false\nname = \"demo\"");
    demo.release();
    demo.edit("src/build.sh", "so.1", "so.2");
    assert_check(&demo.stopped(), "symbols", "failed", &["demo no longer has libdemo.so.1"]);
}

#[test]
fn the_first_release_is_compared_with_the_configured_baseline() {
    let demo = Demo::new();
    demo.json("build --out out");
    demo.set("verify", "baseline = \"old.deb\"");
    demo.edit("src/demo.c", OLD, "");
    demo.push();
    let tip = demo.sh("git -C remote.git rev-parse main");
    demo.run("release").exits(1).says("old.deb").says("verify.baseline");
    demo.write("old.deb", "no package");
    demo.run("release").exits(1).says("no valid Debian package");
    assert_eq!(demo.sh("git -C remote.git rev-parse main"), tip);

    demo.sh("cp out/libdemo1_*.deb old.deb");
    assert_check(&demo.stopped(), "symbols", "failed", &["demo_old"]);
}
