//! The gates that run when no root is configured, even on a machine without build tools.

use super::*;

const CALLS_UNDEFINED_FUNCTION: &str =
    "int forgotten(void); int tiny_call(void) { return forgotten(); }\n";

#[test]
fn the_loader_and_smoke_tests_run_and_gates_that_need_a_root_are_skipped() {
    let tiny = Tiny::new();
    tiny.set("verify", &format!("run = [{CONSUMER_TEST}, 'test -f /usr/include/tiny.h']"));
    let report = tiny.release();
    assert_all(&report, "passed", &["depends", "load", "smoke"]);
    for name in ["install", "upgrade", "purge"] {
        assert_check(&report, name, "skipped", &["only in a Debian chroot"]);
    }
    assert!(!Path::new("/usr/include/tiny.h").exists());

    tiny.append("lib/tiny.c", CALLS_UNDEFINED_FUNCTION);
    assert_check(&tiny.rejected_release(), "load", "failed", &["undefined symbol", "forgotten"]);
}

#[test]
fn an_ordinary_user_needs_no_bubblewrap_dpkg_or_compiler() {
    let tiny = Tiny::new();
    let hide_tools = "for tool in bwrap dpkg apt-get cc gcc; do
                    mount --bind /dev/null $(readlink -f /usr/bin/$tool)
                done; mount -t tmpfs none /var/lib/dpkg";
    let compile =
        || tiny.sh("cd lib; cc -g -shared -fPIC -Wl,-soname,libtiny.so.1 -o libtiny.so.1 tiny.c");
    tiny.write("lib/build.sh", "install -D -t $DESTDIR$LIBDIR libtiny.so.1");
    tiny.set("build", "sandbox = false");
    tiny.set("package", "auto_depends = false");
    tiny.set(
        "verify",
        "run = ['LD_PRELOAD=libtiny.so.1 grep libtiny /proc/self/maps',
                'ls $DESTDIR/usr/lib/*/libtiny.so']",
    );
    compile();
    let report = tiny.release_as_nobody(hide_tools).ok().json();
    assert!(report["warnings"].to_string().contains("without a sandbox"), "{report:#}");
    assert_all(&report, "passed", &["load", "smoke"]);
    assert_check(&report, "depends", "skipped", &["no dpkg database"]);

    tiny.edit("lib/tiny.c", "int tiny_old(void) { return 1; }", CALLS_UNDEFINED_FUNCTION);
    compile();
    let report = assert_rejected(tiny.release_as_nobody(hide_tools));
    assert_check(&report, "symbols", "failed", &["tiny_old"]);
    assert_check(&report, "load", "failed", &["forgotten"]);
    assert_check(&report, "types", "passed", &["keeps the types"]);
}

#[test]
fn a_fault_that_was_fixed_stops_the_release_when_its_package_returns() {
    let tiny = Tiny::new();
    let without_fault = tiny.read("lib/build.sh");
    tiny.ship("/usr/bin/gzip", "");
    let with_fault = tiny.read("lib/build.sh");
    tiny.set("verify", "install = false");
    tiny.release();
    tiny.edit("config.toml", "install = false", "");

    tiny.write("lib/build.sh", without_fault);
    assert_all(&tiny.release(), "passed", &["distribution"]);

    tiny.write("lib/build.sh", with_fault);
    assert_check(&tiny.rejected_release(), "distribution", "failed", &["/usr/bin/gzip"]);
}
