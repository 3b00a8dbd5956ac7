//! The ABI gate.

use serde_json::json;

use super::*;
use crate::notifications::receiver::Receiver;

const OLD: &str = "int tiny_old(void) { return 1; }";

/// A library with one release behind it.
fn released() -> Tiny {
    let tiny = Tiny::new();
    assert_all(&tiny.release(), "skipped", "symbols types");
    tiny
}

#[test]
fn a_removed_export_stops_the_release_until_someone_accepts_it() {
    let tiny = released();
    let published = || tiny.sh("git -C lib.git tag; cat state/apt/dists/nightly/InRelease");
    let (before, receiver) = (published(), Receiver::start());
    tiny.append("config.toml", &receiver.table());
    tiny.edit("lib/tiny.c", OLD, "");
    let report = tiny.stopped();
    assert_check(&report, "symbols", "failed", &["libtiny.so.1", "tiny_old", "--accept-abi-break"]);
    assert_eq!(published(), before);
    assert_check(&receiver.wait_for("release.failed")["data"], "symbols", "failed", &["tiny_old"]);
    assert!(Path::new(report["packages"][0]["path"].as_str().unwrap()).is_file());

    let accepted = tiny.json("release --accept-abi-break");
    assert_eq!(accepted["outcome"], "released");
    assert_eq!((&accepted["run"], &accepted["version"]), (&report["run"], &report["version"]));
    assert_eq!(accepted["abi"][0]["removed"], json!(["tiny_old"]));
    assert_eq!(accepted["abi_break_accepted"]["by"], tiny.sh("id -un"));
    assert!(accepted["abi_break_accepted"]["what"].as_str().unwrap().contains("tiny_old"));
}

#[test]
fn a_changed_structure_stops_the_release() {
    let tiny = released();
    tiny.edit("lib/tiny.h", "int x;", "int x; long inserted;");
    let report = tiny.stopped();
    assert_check(&report, "types", "failed", &["struct point", "inserted"]);
    assert_all(&report, "passed", "symbols");
}

#[test]
fn additions_and_private_structures_pass_and_leave_nothing_to_accept() {
    let tiny = released();
    tiny.edit("lib/tiny.c", "int count;", "long first; int count;");
    tiny.append("lib/tiny.c", "int tiny_new(void) { return 2; }\n");
    tiny.push();
    let report = tiny.json("release --accept-abi-break");
    assert_all(&report, "passed", "symbols types");
    assert_eq!(report["abi"][0]["added"], json!(["tiny_new"]));
    assert!(tiny.0.git("tag -l --format='%(contents)'").contains("tiny_new"));
    assert_eq!(report["abi_break_accepted"], json!(null));
}

#[test]
fn a_symbol_that_moves_to_another_version_is_a_break() {
    let tiny = Tiny::new();
    tiny.write("lib/tiny.map", "TINY_1 { global: tiny_*; local: *; };");
    tiny.edit("lib/build.sh", "cc -g", "cc -Wl,--version-script=tiny.map");
    tiny.release();
    tiny.write(
        "lib/tiny.map",
        "TINY_1 { global: tiny_sum; tiny_use; local: *; }; TINY_2 { tiny_old; };",
    );
    let report = tiny.stopped();
    assert_eq!(report["abi"][0]["removed"], json!(["tiny_old@TINY_1"]));
    assert_check(&report, "types", "skipped", &["no debug info"]);
}

#[test]
fn weak_template_symbols_come_and_go_but_real_cpp_exports_do_not() {
    let tiny = Tiny::new();
    tiny.edit("lib/build.sh", "cc -g", "c++ -x c++ -O0 -g");
    tiny.write(
        "lib/tiny.c",
        "#include <vector>
         template <class T> int size_of(int n) { static int calls; calls++; return std::vector<T>(n).size(); }
         namespace tiny { int size(int n) { return size_of<char>(n); } int open(long) { return 0; } }",
    );
    let exports = |report: &Value| {
        let packages = report["packages"].as_array().unwrap();
        let library = packages.iter().find(|package| package["name"] == "libtiny1").unwrap();
        tiny.sh(&format!(
            "dpkg-deb -x {} tree; nm -DC tree/usr/lib/*/libtiny.so.1",
            library["path"]
        ))
    };
    assert!(exports(&tiny.release()).contains("size_of<char>"));
    tiny.edit("lib/tiny.c", "size_of<char>", "size_of<double>");
    let report = tiny.release();
    assert!(!exports(&report).contains("size_of<char>"));
    assert_all(&report, "passed", "symbols types load");
    assert_eq!(report["abi"], json!([]));

    tiny.edit("lib/tiny.c", "open(long)", "open(int)");
    assert_check(&tiny.stopped(), "symbols", "failed", &["tiny::open(long)"]);
}

#[test]
fn warn_lets_a_break_through_and_off_does_not_look() {
    let tiny = released();
    tiny.set("verify", "abi = \"warn\"");
    tiny.edit("lib/tiny.c", OLD, "");
    let report = tiny.release();
    assert_check(&report, "symbols", "warned", &["tiny_old"]);
    assert!(report["warnings"].to_string().contains("tiny_old"));

    tiny.edit("config.toml", "\"warn\"", "\"off\"\ninstall = false");
    tiny.edit("lib/tiny.c", "tiny_use", "tiny_renamed");
    assert_all(
        &tiny.release(),
        "skipped",
        "symbols types depends files install load upgrade smoke purge",
    );
}

#[test]
fn a_new_soname_under_the_old_package_name_is_a_break() {
    let tiny = Tiny::new();
    tiny.set("package", "split = false\nname = \"tiny\"");
    tiny.release();
    tiny.edit("lib/build.sh", "so.1", "so.2");
    assert_check(&tiny.stopped(), "symbols", "failed", &["tiny no longer has libtiny.so.1"]);
}

#[test]
fn the_first_release_is_compared_with_the_configured_baseline() {
    let tiny = Tiny::new();
    tiny.json("build --out out");
    tiny.set("verify", "baseline = \"old.deb\"");
    tiny.edit("lib/tiny.c", OLD, "");
    tiny.push();
    let tip = tiny.sh("git -C lib.git rev-parse main");
    tiny.run("release").exits(1).stderr_has("old.deb").stderr_has("verify.baseline");
    tiny.write("old.deb", "no package");
    tiny.run("release").exits(1).stderr_has("not a valid Debian package");
    assert_eq!(tiny.sh("git -C lib.git rev-parse main"), tip);

    tiny.sh("cp out/libtiny1_*.deb old.deb");
    assert_check(&tiny.stopped(), "symbols", "failed", &["tiny_old"]);
}

#[test]
fn a_promotion_is_compared_with_the_channel_that_it_enters() {
    let (tiny, receiver) = (released(), Receiver::start());
    assert_all(&tiny.json("promote 1918 --to stable"), "skipped", "symbols types");
    tiny.release();
    assert_all(&tiny.json("promote 1919 --to stable"), "passed", "symbols types");
    tiny.edit("lib/tiny.c", OLD, "");
    tiny.set("verify", "abi = \"warn\"");
    tiny.release();
    tiny.edit("config.toml", "abi = \"warn\"", "");
    // In its own channel this one breaks nothing.
    assert_all(&tiny.release(), "passed", "symbols");

    tiny.append("config.toml", &receiver.table());
    let before = tiny.read("state/apt/dists/stable/InRelease");
    let report = stopped(tiny.run("--json promote 1921 --to stable"));
    assert_check(&report, "symbols", "failed", &["tiny_old", "1.0.0+1919-1"]);
    assert_eq!(tiny.read("state/apt/dists/stable/InRelease"), before);
    assert_eq!(receiver.wait_for("release.failed")["data"]["kind"], "promote");
    tiny.run(&format!("logs {}", report["run"])).ok().stdout_has("tiny_old");

    let report = tiny.json("promote 1921 --to stable --accept-abi-break");
    assert_eq!(report["outcome"], "promoted");
    let accepted = &receiver.wait_for("release.promoted")["data"]["abi_break_accepted"];
    assert_eq!(accepted["by"], tiny.sh("id -un"));
    assert!(accepted["what"].as_str().unwrap().contains("tiny_old"));
}

#[test]
fn an_accepted_break_is_told_everywhere_and_is_not_asked_for_again() {
    let (tiny, receiver) = (released(), Receiver::start());
    tiny.json("promote 1918 --to stable");
    tiny.append("config.toml", &receiver.table());
    tiny.edit("lib/tiny.c", OLD, "");
    tiny.edit("lib/tiny.h", "int x;", "int x; int inserted;");
    tiny.stopped();
    let report = tiny.json("release --accept-abi-break");
    let changelog = "--fsys-tarfile {} | tar -xO --wildcards '*/changelog.Debian.gz' | zcat";
    for told in [
        tiny.dpkg_deb(&report, "libtiny1", changelog),
        tiny.0.git("tag -l --format='%(contents)' '*1919*'"),
        tiny.sh("\"$DEBWRIGHT\" show 3"),
    ] {
        for word in ["ABI break", "tiny_old", "struct point"] {
            assert!(told.contains(word), "no {word:?} in {told}");
        }
    }
    let event = receiver.wait_for("release.succeeded");
    let told = event["data"]["notes"]["abi_breaks"].to_string();
    assert!(told.contains("tiny_old") && told.contains("struct point"), "{event}");
    assert_eq!(tiny.json("reproduce 3")["identical"], true);

    tiny.release();
    let report = tiny.json("promote 1920 --to stable");
    assert_eq!(report["outcome"], "promoted");
    assert_check(&report, "symbols", "warned", &["tiny_old", "accepted when it was released"]);
}

#[test]
fn an_accepted_break_does_not_cover_another_at_promote() {
    let tiny = released();
    tiny.json("promote 1918 --to stable");
    tiny.edit("lib/tiny.c", OLD, "");
    tiny.push();
    tiny.json("release --accept-abi-break");
    tiny.set("verify", "abi = \"warn\"");
    tiny.edit("lib/tiny.c", "tiny_use", "tiny_renamed");
    tiny.release();
    tiny.edit("config.toml", "abi = \"warn\"", "");
    let report = stopped(tiny.run("--json promote 1920 --to stable"));
    assert_check(&report, "symbols", "failed", &["tiny_use"]);
}

#[test]
fn an_ignored_symbol_may_go() {
    let tiny = released();
    tiny.set("verify", "ignore = [\"tiny_o*\"]");
    tiny.edit("lib/tiny.c", OLD, "");
    assert_check(&tiny.release(), "symbols", "passed", &["verify.ignore exempts", "tiny_old"]);
    tiny.edit("lib/tiny.c", "tiny_use", "tiny_renamed");
    assert_check(&tiny.stopped(), "symbols", "failed", &["tiny_use"]);
}

#[test]
fn a_dropped_library_that_apt_would_have_to_remove_is_a_break() {
    let tiny = Tiny::new();
    let alone = tiny.read("lib/build.sh");
    tiny.write("lib/more.c", "int tiny_old(void);\nint more(void) { return tiny_old(); }\n");
    tiny.append(
        "lib/build.sh",
        "cc -shared -fPIC -Wl,-soname,libtinymore.so.1 -o $directory/libtinymore.so.1 more.c $directory/$soname\n",
    );
    tiny.release();
    tiny.write("lib/build.sh", alone);
    let words = ["libtinymore1 needs libtiny1 (= 1.0.0+1918-1)", "apt must remove it"];
    assert_check(&tiny.stopped(), "symbols", "failed", &words);
    tiny.json("release --accept-abi-break");
    assert_all(&tiny.release(), "passed", "symbols");
}
