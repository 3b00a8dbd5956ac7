//! ABI breaks in releases and promotions: which baseline is used, and how a break is accepted.

use serde_json::json;

use super::*;
use crate::notifications::receiver::Receiver;

const OLD_FUNCTION: &str = "int tiny_old(void) { return 1; }";

/// Returns a library that has been released once.
fn released_library() -> Tiny {
    let tiny = Tiny::new();
    assert_all(&tiny.release(), "skipped", &["symbols", "types"]);
    tiny
}

#[test]
fn a_removed_export_stops_the_release_until_someone_accepts_it() {
    let tiny = released_library();
    let published = || tiny.sh("git -C lib.git tag; cat state/apt/dists/nightly/InRelease");
    let before = published();
    let receiver = Receiver::start();
    tiny.append("config.toml", &receiver.table());
    tiny.edit("lib/tiny.c", OLD_FUNCTION, "");
    let report = tiny.rejected_release();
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
fn additions_and_private_structures_pass_and_leave_nothing_to_accept() {
    let tiny = released_library();
    tiny.edit("lib/tiny.c", "int count;", "long first; int count;");
    tiny.append("lib/tiny.c", "int tiny_new(void) { return 2; }\n");
    tiny.push();
    let report = tiny.json("release --accept-abi-break");
    assert_all(&report, "passed", &["symbols", "types"]);
    assert_eq!(report["abi"][0]["added"], json!(["tiny_new"]));
    assert!(tiny.git("tag -l --format='%(contents)'").contains("tiny_new"));
    assert_eq!(report["abi_break_accepted"], json!(null));
}

#[test]
fn the_policy_warn_releases_a_break_and_off_skips_the_gates() {
    let tiny = released_library();
    tiny.set("verify", "abi = \"warn\"");
    tiny.edit("lib/tiny.c", OLD_FUNCTION, "");
    let report = tiny.release();
    assert_check(&report, "symbols", "warned", &["tiny_old"]);
    assert!(report["warnings"].to_string().contains("tiny_old"));

    tiny.edit("config.toml", "\"warn\"", "\"off\"\ninstall = false");
    tiny.edit("lib/tiny.c", "tiny_use", "tiny_renamed");
    assert_all(
        &tiny.release(),
        "skipped",
        &["symbols", "types", "depends", "files", "install", "load", "upgrade", "smoke", "purge"],
    );
}

#[test]
fn the_first_release_is_compared_with_the_configured_baseline() {
    let tiny = Tiny::new();
    tiny.json("build --out out");
    tiny.set("verify", "baseline = \"old.deb\"");
    tiny.edit("lib/tiny.c", OLD_FUNCTION, "");
    tiny.push();
    let tip = tiny.sh("git -C lib.git rev-parse main");
    tiny.run("release").exits(1).stderr_has("old.deb").stderr_has("verify.baseline");
    tiny.write("old.deb", "no package");
    tiny.run("release").exits(1).stderr_has("not a valid Debian package");
    assert_eq!(tiny.sh("git -C lib.git rev-parse main"), tip);

    tiny.sh("cp out/libtiny1_*.deb old.deb");
    assert_check(&tiny.rejected_release(), "symbols", "failed", &["tiny_old"]);
}

#[test]
fn a_promotion_is_compared_with_the_channel_that_it_enters() {
    let tiny = released_library();
    let receiver = Receiver::start();
    assert_all(&tiny.json("promote 1918 --to stable"), "skipped", &["symbols", "types"]);
    tiny.release();
    assert_all(&tiny.json("promote 1919 --to stable"), "passed", &["symbols", "types"]);
    tiny.edit("lib/tiny.c", OLD_FUNCTION, "");
    tiny.set("verify", "abi = \"warn\"");
    tiny.release();
    tiny.edit("config.toml", "abi = \"warn\"", "");
    // This release breaks nothing in its own channel, whose baseline already lacks the symbol.
    assert_all(&tiny.release(), "passed", &["symbols"]);

    tiny.append("config.toml", &receiver.table());
    let before = tiny.read("state/apt/dists/stable/InRelease");
    let report = assert_rejected(tiny.run("--json promote 1921 --to stable"));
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
fn an_accepted_break_is_reported_everywhere_and_does_not_stop_a_promotion() {
    let tiny = released_library();
    let receiver = Receiver::start();
    tiny.json("promote 1918 --to stable");
    tiny.append("config.toml", &receiver.table());
    tiny.edit("lib/tiny.c", OLD_FUNCTION, "");
    tiny.edit("lib/tiny.h", "int x;", "int x; int inserted;");
    tiny.rejected_release();
    let report = tiny.json("release --accept-abi-break");
    let changelog = "--fsys-tarfile {} | tar -xO --wildcards '*/changelog.Debian.gz' | zcat";
    for text in [
        tiny.dpkg_deb(&report, "libtiny1", changelog),
        tiny.git("tag -l --format='%(contents)' '*1919*'"),
        tiny.sh("\"$DEBWRIGHT\" show 3"),
    ] {
        for fragment in ["ABI break", "tiny_old", "struct point"] {
            assert!(text.contains(fragment), "no {fragment:?} in {text}");
        }
    }
    let event = receiver.wait_for("release.succeeded");
    let breaks = event["data"]["notes"]["abi_breaks"].to_string();
    assert!(breaks.contains("tiny_old") && breaks.contains("struct point"), "{event}");
    assert_eq!(tiny.json("reproduce 3")["identical"], true);

    tiny.release();
    let report = tiny.json("promote 1920 --to stable");
    assert_eq!(report["outcome"], "promoted");
    assert_check(&report, "symbols", "warned", &["tiny_old", "accepted when it was released"]);
}

#[test]
fn an_accepted_break_does_not_cover_another_break_in_a_promotion() {
    let tiny = released_library();
    tiny.json("promote 1918 --to stable");
    tiny.edit("lib/tiny.c", OLD_FUNCTION, "");
    tiny.push();
    tiny.json("release --accept-abi-break");
    tiny.set("verify", "abi = \"warn\"");
    tiny.edit("lib/tiny.c", "tiny_use", "tiny_renamed");
    tiny.release();
    tiny.edit("config.toml", "abi = \"warn\"", "");
    let report = assert_rejected(tiny.run("--json promote 1920 --to stable"));
    assert_check(&report, "symbols", "failed", &["tiny_use"]);
}

#[test]
fn a_promotion_compares_the_headers_by_their_stored_descriptions() {
    let tiny = Tiny::new();
    tiny.append("config.toml", "[apt]\nkeep = 1\n");
    tiny.append("lib/tiny.h", "#define TINY_FLAG 1\n");
    tiny.release();
    tiny.json("promote 1918 --to stable");
    tiny.set("verify", "abi = \"warn\"");
    for (from, to) in [("FLAG 1", "FLAG 2"), ("FLAG 2", "FLAG 3"), ("FLAG 3", "FLAG 4")] {
        tiny.edit("lib/tiny.h", from, to);
        assert_check(&tiny.release(), "types", "warned", &["macro TINY_FLAG"]);
    }
    // Only the releases in the two channels keep their descriptions.
    let indexes = tiny.sh("cat state/apt/dists/*/main/*/Packages");
    for digest in tiny.sh("ls state/abi/tiny | cut -d- -f1").lines() {
        assert!(indexes.contains(digest), "no published package has the digest {digest}");
    }

    tiny.edit("config.toml", "abi = \"warn\"", "");
    let report = assert_rejected(tiny.run("--json promote 1921 --to stable"));
    assert_check(&report, "types", "failed", &["macro TINY_FLAG, in tiny.h", "from 1 to 4"]);

    tiny.sh("rm -r state/abi");
    let report = tiny.json("promote 1921 --to stable");
    assert_check(&report, "types", "passed", &["the headers were not compared"]);
}

#[test]
fn the_configured_build_macro_may_change_whatever_its_name() {
    let tiny = Tiny::new();
    tiny.sh("sed -i s/TINY_BUILD/TINY_CL/ lib/versions.hpp lib/tiny.c config.toml");
    tiny.append("lib/build.sh", "cp versions.hpp \"$DESTDIR$PREFIX/include\"\n");
    tiny.release();
    assert_check(&tiny.release(), "types", "passed", &["keeps the types"]);
}

#[test]
fn a_dropped_library_that_apt_would_have_to_remove_is_a_break() {
    let tiny = Tiny::new();
    let original_script = tiny.read("lib/build.sh");
    tiny.write("lib/more.c", "int tiny_old(void);\nint more(void) { return tiny_old(); }\n");
    tiny.append(
        "lib/build.sh",
        "cc -shared -fPIC -Wl,-soname,libtinymore.so.1 -o $directory/libtinymore.so.1 \
         more.c $directory/$soname\n",
    );
    tiny.release();
    tiny.write("lib/build.sh", original_script);
    let fragments = ["libtinymore1 needs libtiny1 (= 1.0.0+1918-1)", "apt must remove it"];
    assert_check(&tiny.rejected_release(), "symbols", "failed", &fragments);
    tiny.json("release --accept-abi-break");
    assert_all(&tiny.release(), "passed", &["symbols"]);
}
