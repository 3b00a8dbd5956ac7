//! What is still checked where no root is configured, down to a machine with no tools at all.

use super::*;

const UNDEFINED: &str = "int forgotten(void); int tiny_call(void) { return forgotten(); }\n";

#[test]
fn the_loader_and_the_smoke_tests_run_and_the_rest_is_listed_as_not_run() {
    let tiny = Tiny::new();
    tiny.set("verify", &format!("run = [{CONSUMER}, 'test -f /usr/include/tiny.h']"));
    let report = tiny.release();
    assert_all(&report, "passed", "depends load smoke");
    for name in ["install", "upgrade", "purge"] {
        assert_check(&report, name, "skipped", &["only in a root"]);
    }
    assert!(!std::path::Path::new("/usr/include/tiny.h").exists());

    tiny.append("lib/tiny.c", UNDEFINED);
    assert_check(&tiny.stopped(), "load", "failed", &["undefined symbol", "forgotten"]);
}

#[test]
fn programs_private_libraries_and_plugins_under_another_prefix_pass() {
    let tiny = Tiny::new();
    tiny.write("lib/plugin.c", UNDEFINED);
    tiny.write("lib/helper.c", "int helper(void) { return 0; }");
    tiny.write(
        "lib/tool.c",
        "int helper(void), tiny_old(void); int main(void) { return helper() + tiny_old() - 1; }",
    );
    tiny.append(
        "lib/build.sh",
        r#"mkdir -p "$directory/tiny" "$DESTDIR$PREFIX/bin"
        cc -shared -fPIC -o "$directory/tiny/plugin.so" plugin.c
        cc -shared -fPIC -Wl,-soname,libhelper.so.0 -o "$directory/tiny/libhelper.so.0" helper.c
        cc -o "$DESTDIR$PREFIX/bin/tool" tool.c "$directory/tiny/libhelper.so.0" "$directory/$soname" -Wl,-rpath,$LIBDIR/tiny
        "#,
    );
    tiny.set("package", "prefix = \"/opt/tiny\"");
    tiny.set("verify", "run = ['/opt/tiny/bin/tool']");
    let report = tiny.release();
    assert_check(
        &report,
        "load",
        "passed",
        &["4 files", "the packaged /opt/tiny/lib/libtiny.so.1"],
    );
    assert_all(&report, "passed", "depends smoke");
}

#[test]
fn a_library_that_is_linked_but_not_shipped_is_named() {
    let tiny = Tiny::new();
    tiny.edit(
        "lib/build.sh",
        "cc -g",
        "cc -shared -Wl,-soname,libgone.so.3 -o libgone.so -x c /dev/null\ncc -g",
    );
    tiny.edit("lib/build.sh", "tiny.c", "tiny.c -Wl,--no-as-needed -L. -lgone");
    tiny.set("package", "auto_depends = false");
    assert_check(&tiny.stopped(), "load", "failed", &["needs libgone.so.3"]);
}

#[test]
fn a_library_outside_the_linkers_paths_is_stopped() {
    let tiny = Tiny::new();
    tiny.edit("lib/build.sh", "$DESTDIR$LIBDIR", "$DESTDIR/opt/x/odd");
    tiny.set("package", "split = false\nname = \"tiny\"");
    assert_check(
        &tiny.stopped(),
        "load",
        "failed",
        &["/opt/x/odd/libtiny.so.1 is outside the linker's paths"],
    );
}

#[test]
fn a_dependency_that_this_machine_lacks_is_a_warning() {
    let tiny = Tiny::new();
    tiny.set("package", "depends = [\"tiny-firmware\"]");
    assert_check(&tiny.release(), "depends", "warned", &["tiny-firmware"]);
}

#[test]
fn a_package_of_plain_files_has_nothing_to_load() {
    let tiny = Tiny::new();
    tiny.write("lib/build.sh", "mkdir -p $DESTDIR/usr/share/tiny; cd $DESTDIR/usr/share/tiny; echo 1 >\"it's a\"; ln \"it's a\" b; ln -s /etc/hosts c");
    tiny.set("package", "split = false\nname = \"tiny-data\"");
    tiny.release();
    let report = tiny.release();
    assert_check(&report, "load", "skipped", &["no library"]);
    assert_check(&report, "symbols", "skipped", &["no shared library"]);
}

#[test]
fn a_foreign_architecture_is_not_loaded_but_its_exports_are_compared() {
    let tiny = Tiny::new();
    // Bytes 18 and 19 of an ELF file name its machine; 243 is RISC-V.
    tiny.append(
        "lib/build.sh",
        r#"printf '\363\0' | dd of="$directory/$soname" bs=1 seek=18 conv=notrunc"#,
    );
    tiny.edit("lib/build.sh", "$DESTDIR$LIBDIR", "$DESTDIR/usr/lib/riscv64-linux-gnu");
    tiny.edit("lib/build.sh", "cc -g", "cc");
    tiny.set("package", "strip = false\nauto_depends = false");
    assert_check(&tiny.stopped(), "load", "failed", &["the packages are for riscv64"]);
    tiny.set("verify", "install = false\nrun = ['true']");
    assert_check(&tiny.stopped(), "smoke", "failed", &["the packages are for riscv64"]);
    tiny.edit("config.toml", "run = ['true']", "");
    tiny.release();
    tiny.edit("lib/tiny.c", "tiny_old", "tiny_new");
    assert_check(&tiny.stopped(), "symbols", "failed", &["tiny_old"]);
}

#[test]
fn an_ordinary_user_needs_no_bubblewrap_dpkg_or_compiler() {
    let tiny = Tiny::new();
    let bare = "for tool in bwrap dpkg apt-get cc gcc; do
                    mount --bind /dev/null $(readlink -f /usr/bin/$tool)
                done; mount -t tmpfs none /var/lib/dpkg";
    let compile =
        || tiny.sh("cd lib; cc -g -shared -fPIC -Wl,-soname,libtiny.so.1 -o libtiny.so.1 tiny.c");
    tiny.write("lib/build.sh", "install -D -t $DESTDIR$LIBDIR libtiny.so.1");
    tiny.set("build", "sandbox = false");
    tiny.set("package", "auto_depends = false");
    tiny.set("verify", "run = ['LD_PRELOAD=libtiny.so.1 grep libtiny /proc/self/maps', 'ls $DESTDIR/usr/lib/*/libtiny.so']");
    compile();
    let report = tiny.release_as_nobody(bare).ok().json();
    assert!(report["warnings"].to_string().contains("without a sandbox"), "{report:#}");
    assert_all(&report, "passed", "load smoke");
    assert_check(&report, "depends", "skipped", &["no dpkg database"]);

    tiny.edit("lib/tiny.c", "int tiny_old(void) { return 1; }", UNDEFINED);
    compile();
    let report = stopped(tiny.release_as_nobody(bare));
    assert_check(&report, "symbols", "failed", &["tiny_old"]);
    assert_check(&report, "load", "failed", &["forgotten"]);
    assert_check(&report, "types", "passed", &["keeps the types"]);
}

#[test]
fn a_smoke_test_that_hangs_is_ended() {
    let tiny = Tiny::new();
    tiny.set("verify", "run = ['sleep 600']\ntimeout = \"1s\"");
    assert_check(&tiny.stopped(), "smoke", "failed", &["sleep 600", "verify.timeout"]);
}
