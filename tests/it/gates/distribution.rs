//! Packages that conflict with the distribution's own packages, or replace them.

use super::*;

/// Gives the library this SONAME, and a higher version than any of Debian's.
fn outrank_debian_library(tiny: &Tiny, soname: &str) {
    tiny.edit("lib/build.sh", "libtiny.so.1", soname);
    tiny.set("package", "epoch = 9");
}

#[test]
fn a_bundled_library_stays_private() {
    let tiny = Tiny::in_bookworm_root();
    tiny.set("package", "prefix = \"/opt/tiny\"");
    tiny.write("lib/z.c", "int only_bundled(void) { return 0; }\n");
    tiny.append(
        "lib/tiny.c",
        "int only_bundled(void);
        int tiny_z(void) { return only_bundled(); }\n",
    );
    tiny.edit(
        "lib/build.sh",
        "cc -g",
        "cc -shared -fPIC -Wl,-soname,libz.so.1 -o $directory/libz.so.1 z.c
        cc -g -Wl,-rpath,'$ORIGIN'",
    );
    tiny.edit("lib/build.sh", "tiny.c", "tiny.c $directory/libz.so.1");
    tiny.set(
        "verify",
        "run = ['ldd /usr/bin/dpkg-deb | grep \"libz.so.1 => /lib/\"', 'dpkg-deb --version']",
    );
    let report = tiny.release();
    assert_all(&report, "passed", &["install", "load", "smoke", "purge"]);
    assert_check(&report, "distribution", "skipped", &["nothing clashes", "no package lists"]);
    assert!(tiny.dpkg_deb(&report, "libtiny1", "-c {}").contains("/libz.so.1"));
    assert!(!report["packages"].to_string().contains("libz1"), "{report:#}");
}

#[test]
fn a_library_with_other_symbol_versions_may_not_upgrade_the_distributions_package() {
    let tiny = Tiny::in_bookworm_root();
    outrank_debian_library(&tiny, "libjansson.so.4");
    tiny.write("lib/tiny.c", "int json_delete(void) { return 0; }\n");
    tiny.write("lib/tiny.map", "JANSSON_4 { global: json_*; };");
    tiny.edit("lib/build.sh", "cc -g", "cc -g -Wl,--version-script=tiny.map");
    let report = tiny.rejected_release();
    let fragments = ["the distribution's libjansson4 2.14", "would break", "ld.bfd in binutils"];
    assert_check(&report, "distribution", "failed", &fragments);
    assert_check(&report, "symbols", "failed", &["the distribution's", "@libjansson.so.4"]);
}

#[test]
fn a_library_with_the_same_exports_may_upgrade_the_distributions_package() {
    let tiny = Tiny::in_bookworm_root();
    outrank_debian_library(&tiny, "libjansson.so.4");
    tiny.write(
        "lib/build.sh",
        "mkdir -p $DESTDIR$LIBDIR; cp -a $LIBDIR/libjansson.so.4* $DESTDIR$LIBDIR",
    );
    let report = tiny.release();
    assert_check(&report, "distribution", "skipped", &["upgrades the distribution's libjansson4"]);
    assert_check(&report, "symbols", "passed", &["keeps the exports of the distribution's"]);
    assert_check(&report, "purge", "skipped", &["needs libjansson4"]);
}

#[test]
fn a_package_that_the_distribution_has_renamed_to_t64_is_stopped() {
    let tiny = Tiny::in_prebuilt_root("trixie", &debian::builder("trixie"));
    tiny.edit("lib/build.sh", "libtiny.so.1", "libuv.so.1");
    let fragments =
        ["the distribution's libuv1t64", "replaces libuv1", "rename libuv1 to libuv1t64"];
    assert_check(&tiny.rejected_release(), "distribution", "failed", &fragments);
}

#[test]
fn supersede_replaces_only_packages_of_the_same_library() {
    let tiny = Tiny::new();
    tiny.set("package", "supersede = true");
    outrank_debian_library(&tiny, "liblz4.so.99");
    tiny.edit("lib/build.sh", "cc -g", "ln -s liblz4.so.99 $directory/liblz4.so\ncc -g");
    tiny.ship("/usr/bin/lz4", "");
    tiny.set("verify", "allow_losses = ['/usr/bin/*lz4*', '*.pc']");
    let report = tiny.release();
    let fields = tiny.dpkg_deb(&report, "liblz4-bin", "-f {} Conflicts Replaces Provides");
    let provides = "Provides: liblz4-tool, lz4 (= 9:1.0.0+1918-1)";
    assert_eq!(fields.trim(), format!("Conflicts: lz4\nReplaces: lz4\n{provides}"));
    assert_eq!(tiny.json("reproduce 1")["identical"], true);

    tiny.ship("/usr/bin/gzip", "");
    assert_check(&tiny.rejected_release(), "distribution", "failed", &["the distribution's gzip"]);
}

#[test]
fn an_upgrade_of_the_distributions_package_may_neither_collide_with_it_nor_drop_a_library() {
    let tiny = Tiny::in_bookworm_root();
    tiny.set("package", "epoch = 9");
    tiny.set("verify", "allow_losses = ['*.pc']");
    // Debian has libexpat and libexpatw in one package.
    tiny.write(
        "lib/build.sh",
        "mkdir -p $DESTDIR$LIBDIR; cp -a $LIBDIR/libexpat.so.* $DESTDIR$LIBDIR",
    );
    let fragments = ["the new libexpat1 lacks libexpatw.so.1", "--accept-abi-break"];
    assert_check(&tiny.rejected_release(), "symbols", "failed", &fragments);

    // Each library gets a package of its own.
    tiny.edit("lib/build.sh", "libexpat.so", "libexpat*.so");
    for _ in 0..2 {
        let report = tiny.release();
        assert!(tiny.dpkg_deb(&report, "libexpat1", "-f {} Depends").contains("libexpatw1"));
        assert_eq!(
            tiny.dpkg_deb(&report, "libexpatw1", "-f {} Replaces"),
            "libexpat1 (<< 9:1.0.0+1919-1)"
        );
        assert_all(&report, "passed", &["install"]);
        assert!(!report["warnings"].to_string().contains("lacks"), "{report:#}");
    }
    assert_eq!(tiny.json("reproduce 2")["identical"], true);
}
