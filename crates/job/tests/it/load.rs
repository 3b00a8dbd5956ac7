//! The `load` gate, which runs the host's dynamic loader on the packaged files.

use debwright_model::CheckStatus;

use crate::fixture::Library;

#[test]
fn programs_private_libraries_and_plugins_under_another_prefix_pass() {
    let mut library = Library::new();
    library.write(
        "lib/plugin.c",
        "int forgotten(void); int tiny_call(void) { return forgotten(); }\n",
    );
    library.write("lib/helper.c", "int helper(void) { return 0; }");
    library.write(
        "lib/tool.c",
        "int helper(void), tiny_old(void);
        int main(void) { return helper() + tiny_old() - 1; }",
    );
    library.append(
        "lib/build.sh",
        r#"mkdir -p "$directory/tiny" "$DESTDIR$PREFIX/bin"
        cc -shared -fPIC -o "$directory/tiny/plugin.so" plugin.c
        cc -shared -fPIC -Wl,-soname,libhelper.so.0 -o "$directory/tiny/libhelper.so.0" helper.c
        cc -o "$DESTDIR$PREFIX/bin/tool" tool.c "$directory/tiny/libhelper.so.0" \
            "$directory/$soname" -Wl,-rpath,$LIBDIR/tiny
        "#,
    );
    library.set("package", "prefix = \"/opt/tiny\"");
    library.set("verify", "run = ['/opt/tiny/bin/tool']");
    let report = library.release();
    report.assert_passed("load", &["4 files", "the packaged /opt/tiny/lib/libtiny.so.1"]);
    report.assert_all(CheckStatus::Passed, &["depends", "smoke"]);
}

#[test]
fn a_library_that_is_linked_but_not_shipped_is_reported() {
    let mut library = Library::new();
    library.edit(
        "lib/build.sh",
        "cc -g",
        "cc -shared -Wl,-soname,libgone.so.3 -o libgone.so -x c /dev/null\ncc -g",
    );
    library.edit("lib/build.sh", "tiny.c", "tiny.c -Wl,--no-as-needed -L. -lgone");
    library.set("package", "auto_depends = false");
    library.rejected_release().assert_failed("load", &["needs libgone.so.3"]);
}

#[test]
fn a_library_outside_the_linkers_paths_is_rejected() {
    let mut library = Library::new();
    library.edit("lib/build.sh", "$DESTDIR$LIBDIR", "$DESTDIR/opt/x/odd");
    library.set("package", "split = false\nname = \"tiny\"");
    library
        .rejected_release()
        .assert_failed("load", &["/opt/x/odd/libtiny.so.1 is outside the linker's paths"]);
}

#[test]
fn a_package_of_plain_files_has_nothing_to_load() {
    let mut library = Library::new();
    library.write(
        "lib/build.sh",
        "mkdir -p $DESTDIR/usr/share/tiny; cd $DESTDIR/usr/share/tiny
        echo 1 >\"it's a\"; ln \"it's a\" b; ln -s /etc/hosts c",
    );
    library.set("package", "split = false\nname = \"tiny-data\"");
    library.release();
    let report = library.release();
    report.assert_skipped("load", &["no library"]);
    report.assert_skipped("symbols", &["no shared library"]);
}

#[test]
fn a_python_module_is_importable() {
    let mut library = Library::new();
    library.write(
        "lib/module.c",
        "#include <Python.h>
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, \"_core\"};
        int tiny_old(void);
        PyMODINIT_FUNC PyInit__core(void) { return tiny_old() ? PyModule_Create(&module) : NULL; }",
    );
    library.append(
        "lib/build.sh",
        "site=$DESTDIR/usr/lib/python3.11/site-packages/tiny; mkdir -p $site
        echo 'from . import _core' >$site/__init__.py; /usr/bin/python3 -m compileall $site
        cc -shared -fPIC -I/usr/include/python3.11 module.c $directory/$soname \\
            -o $site/_core.cpython-311-$(cc -dumpmachine).so\n",
    );
    library.set("verify", "run = ['/usr/bin/python3 -c \"import tiny\"']");
    let report = library.release();
    report.assert_all(CheckStatus::Passed, &["load", "smoke"]);
    assert!(!library.dpkg_deb(&report, "python3-tiny", "-c {}").contains("__pycache__"));
    let depends = library.dpkg_deb(&report, "python3-tiny", "-f {} Depends");
    for relation in ["libtiny1 (= ", "python3 (>= 3.11~)", "python3 (<< 3.12)"] {
        assert!(depends.contains(relation), "{depends}");
    }
}

#[test]
fn a_library_that_the_distributions_copy_shadows_is_rejected() {
    let mut library = Library::new();
    library.edit("lib/build.sh", "libtiny.so.1", "libz.so.1");
    library.edit("lib/build.sh", "$DESTDIR$LIBDIR", "$DESTDIR/usr/lib");
    let fragments = ["once it is installed", "of zlib1g, not the packaged /usr/lib/libz.so.1"];
    library.rejected_release().assert_failed("load", &fragments);
}

#[test]
fn a_plugin_must_find_the_private_library_beside_it() {
    let mut library = Library::new();
    library.write("lib/helper.c", "int helper(void) { return 0; }");
    library.write("lib/plugin.c", "int helper(void); int plug(void) { return helper(); }");
    library.append(
        "lib/build.sh",
        r#"cd "$directory"; mkdir tiny; cd tiny
cc -shared -fPIC -Wl,-soname,libhelper.so.0 -o libhelper.so.0 /build/source/helper.c
cc -shared -fPIC -o plugin.so /build/source/plugin.c libhelper.so.0
"#,
    );
    let fragments = ["plugin.so needs libhelper.so.0", "run path"];
    library.rejected_release().assert_failed("load", &fragments);

    library.edit(
        "lib/build.sh",
        "plugin.c libhelper.so.0",
        "plugin.c libhelper.so.0 -Wl,-R,\\$ORIGIN",
    );
    library.release().assert_passed("load", &["3 files"]);
}

#[test]
fn a_driver_that_a_manifest_names_must_bind_every_symbol() {
    let mut library = Library::new();
    library.write("lib/driver.c", "int forgotten(void); int start(void) { return forgotten(); }");
    library.append(
        "lib/build.sh",
        "mkdir $directory/tiny; cc -shared -fPIC -o $directory/tiny/vulkan.so driver.c\n",
    );
    library.ship(
        "/usr/share/vulkan/icd.d/tiny.json",
        r#"{"ICD": {"library_path": "$LIBDIR/tiny/vulkan.so"}}"#,
    );
    library.rejected_release().assert_failed("load", &["vulkan.so has 1 undefined symbol"]);
}
