//! What is still checked where no root is configured, down to a machine with no tools at all.

use super::*;

const UNDEFINED: &str = "int forgotten(void); int demo_call(void) { return forgotten(); }\n";

#[test]
fn the_loader_and_the_smoke_tests_run_and_the_rest_is_listed_as_not_run() {
    let demo = Demo::new();
    demo.set("verify", &format!("run = [{CONSUMER}, 'test -f /usr/include/demo.h']"));
    let report = demo.release();
    assert_all(&report, "passed", "depends load smoke");
    for name in ["install", "upgrade", "purge"] {
        assert_check(&report, name, "skipped", &["only in a root"]);
    }
    assert!(!std::path::Path::new("/usr/include/demo.h").exists());

    demo.append("src/demo.c", UNDEFINED);
    assert_check(&demo.stopped(), "load", "failed", &["undefined symbol", "forgotten"]);
}

#[test]
fn programs_private_libraries_and_plugins_under_another_prefix_pass() {
    let demo = Demo::new();
    demo.write("src/plugin.c", UNDEFINED);
    demo.write("src/helper.c", "int helper(void) { return 0; }");
    demo.write(
        "src/tool.c",
        "int helper(void), demo_old(void); int main(void) { return helper() + demo_old() - 1; }",
    );
    demo.append(
        "src/build.sh",
        r#"mkdir -p "$folder/demo" "$DESTDIR$PREFIX/bin"
        cc -shared -fPIC -o "$folder/demo/plugin.so" plugin.c
        cc -shared -fPIC -Wl,-soname,libhelper.so.0 -o "$folder/demo/libhelper.so.0" helper.c
        cc -o "$DESTDIR$PREFIX/bin/tool" tool.c "$folder/demo/libhelper.so.0" "$folder/$soname" -Wl,-rpath,$LIBDIR/demo
        "#,
    );
    demo.set("package", "prefix = \"/opt/demo\"");
    demo.set("verify", "run = ['/opt/demo/bin/tool']");
    let report = demo.release();
    assert_check(&report, "load", "passed", &["4 files", "our /opt/demo/lib/libdemo.so.1"]);
    assert_all(&report, "passed", "depends smoke");
}

#[test]
fn a_library_that_is_linked_but_not_shipped_is_named() {
    let demo = Demo::new();
    demo.edit(
        "src/build.sh",
        "cc -g",
        "cc -shared -Wl,-soname,libgone.so.3 -o libgone.so -x c /dev/null\ncc -g",
    );
    demo.edit("src/build.sh", "demo.c", "demo.c -Wl,--no-as-needed -L. -lgone");
    demo.set("package", "auto_depends = false");
    assert_check(&demo.stopped(), "load", "failed", &["needs libgone.so.3"]);
}

#[test]
fn a_library_outside_the_linkers_paths_is_stopped() {
    let demo = Demo::new();
    demo.edit("src/build.sh", "$DESTDIR$LIBDIR", "$DESTDIR/opt/x/odd");
    demo.set("package", "split = false\nname = \"demo\"");
    assert_check(
        &demo.stopped(),
        "load",
        "failed",
        &["/opt/x/odd/libdemo.so.1 is outside the linker's paths"],
    );
}

#[test]
fn a_dependency_that_this_machine_lacks_is_a_warning() {
    let demo = Demo::new();
    demo.set("package", "depends = [\"demo-firmware\"]");
    assert_check(&demo.release(), "depends", "warned", &["demo-firmware"]);
}

#[test]
fn a_package_of_plain_files_has_nothing_to_load() {
    let demo = Demo::new();
    demo.write("src/build.sh", "mkdir -p $DESTDIR/usr/share/demo; cd $DESTDIR/usr/share/demo; echo 1 >\"it's a\"; ln \"it's a\" b; ln -s /etc/hosts c");
    demo.set("package", "split = false\nname = \"demo-data\"");
    demo.release();
    let report = demo.release();
    assert_check(&report, "load", "skipped", &["no library"]);
    assert_check(&report, "symbols", "skipped", &["no shared library"]);
}

#[test]
fn a_foreign_architecture_is_not_loaded_but_its_exports_are_compared() {
    let demo = Demo::new();
    // Bytes 18 and 19 of an ELF file name its machine; 243 is RISC-V.
    demo.append(
        "src/build.sh",
        r#"printf '\363\0' | dd of="$folder/$soname" bs=1 seek=18 conv=notrunc"#,
    );
    demo.edit("src/build.sh", "$DESTDIR$LIBDIR", "$DESTDIR/usr/lib/riscv64-linux-gnu");
    demo.edit("src/build.sh", "cc -g", "cc");
    demo.set("package", "strip = false\nauto_depends = false");
    assert_check(&demo.release(), "load", "skipped", &["the packages are for riscv64"]);
    demo.edit("src/demo.c", "demo_old", "demo_new");
    assert_check(&demo.stopped(), "symbols", "failed", &["demo_old"]);
}

#[test]
fn an_ordinary_user_needs_no_bubblewrap_dpkg_abidiff_or_compiler() {
    let demo = Demo::new();
    let bare = "for tool in bwrap dpkg apt-get abidiff cc gcc; do
                    mount --bind /dev/null $(readlink -f /usr/bin/$tool)
                done; mount -t tmpfs none /var/lib/dpkg";
    let compile =
        || demo.sh("cd src; cc -g -shared -fPIC -Wl,-soname,libdemo.so.1 -o libdemo.so.1 demo.c");
    demo.write("src/build.sh", "install -D -t $DESTDIR$LIBDIR libdemo.so.1");
    demo.set("package", "auto_depends = false");
    demo.set("verify", "run = ['LD_PRELOAD=libdemo.so.1 grep libdemo /proc/self/maps', 'ls $DESTDIR/usr/lib/*/libdemo.so']");
    compile();
    let report = demo.release_as_nobody(bare).ok().json();
    assert!(report["warnings"].to_string().contains("bubblewrap is not installed"), "{report:#}");
    assert_all(&report, "passed", "load smoke");
    assert_check(&report, "depends", "skipped", &["no dpkg database"]);

    demo.edit("src/demo.c", "int demo_old(void) { return 1; }", UNDEFINED);
    compile();
    let report = stopped(demo.release_as_nobody(bare));
    assert_check(&report, "symbols", "failed", &["demo_old"]);
    assert_check(&report, "load", "failed", &["forgotten"]);
    assert_check(&report, "types", "skipped", &["abigail-tools"]);
}

#[test]
fn a_smoke_test_that_hangs_is_ended() {
    let demo = Demo::new();
    demo.set("verify", "run = ['sleep 600']\ntimeout = \"1s\"");
    assert_check(&demo.stopped(), "smoke", "failed", &["sleep 600", "verify.timeout"]);
}
