//! Packages that would harm a client which has the distribution's own.

use super::*;

/// Has the library take this SONAME, and outrank every version of Debian's.
fn pose_as(tiny: &Tiny, soname: &str) {
    tiny.edit("lib/build.sh", "libtiny.so.1", soname);
    tiny.set("package", "epoch = 9");
}

#[test]
fn a_bundled_library_stays_private() {
    let tiny = Tiny::rooted();
    tiny.set("package", "prefix = \"/opt/tiny\"");
    tiny.write("lib/z.c", "int only_ours(void) { return 0; }\n");
    tiny.append("lib/tiny.c", "int only_ours(void); int tiny_z(void) { return only_ours(); }\n");
    tiny.edit(
        "lib/build.sh",
        "cc -g",
        "cc -shared -fPIC -Wl,-soname,libz.so.1 -o $directory/libz.so.1 z.c\ncc -g -Wl,-rpath,'$ORIGIN'",
    );
    tiny.edit("lib/build.sh", "tiny.c", "tiny.c $directory/libz.so.1");
    tiny.set(
        "verify",
        "run = ['ldd /usr/bin/dpkg-deb | grep \"libz.so.1 => /lib/\"', 'dpkg-deb --version']",
    );
    let report = tiny.release();
    assert_all(&report, "passed", "install load smoke purge");
    assert_check(&report, "distribution", "skipped", &["nothing clashes", "no package lists"]);
    assert!(tiny.dpkg_deb(&report, "libtiny1", "-c {}").contains("/libz.so.1"));
    assert!(!report["packages"].to_string().contains("libz1"), "{report:#}");
}

#[test]
fn a_library_with_other_symbol_versions_may_not_upgrade_the_distributions() {
    for tiny in [Tiny::rooted(), Tiny::new()] {
        pose_as(&tiny, "libjansson.so.4");
        tiny.write("lib/tiny.c", "int json_delete(void) { return 0; }\n");
        tiny.write("lib/tiny.map", "JANSSON_4 { global: json_*; };");
        tiny.edit("lib/build.sh", "cc -g", "cc -g -Wl,--version-script=tiny.map");
        let report = tiny.stopped();
        let words = ["the distribution's libjansson4 2.14", "would break", "ld.bfd in binutils"];
        assert_check(&report, "distribution", "failed", &words);
        assert_check(&report, "symbols", "failed", &["the distribution's", "@libjansson.so.4"]);
    }
}

#[test]
fn a_library_that_keeps_the_distributions_exports_may_upgrade_it() {
    let tiny = Tiny::rooted();
    pose_as(&tiny, "libjansson.so.4");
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
fn a_name_that_the_distribution_has_given_a_t64_is_caught() {
    let tiny = Tiny::in_root("trixie", &debian::builder("trixie"));
    tiny.edit("lib/build.sh", "libtiny.so.1", "libuv.so.1");
    let words = ["the distribution's libuv1t64", "replaces libuv1", "rename libuv1 to libuv1t64"];
    assert_check(&tiny.stopped(), "distribution", "failed", &words);
}

#[test]
fn files_of_the_distributions_packages_are_named_whether_those_are_installed_or_not() {
    let tiny = Tiny::new();
    tiny.ship("/usr/bin/gzip", "");
    let words =
        ["/usr/bin/gzip, which the distribution's gzip", "dpkg refuses to install both packages"];
    assert_check(&tiny.stopped(), "distribution", "failed", &words);

    let tiny = Tiny::new();
    pose_as(&tiny, "liblz4.so.1");
    tiny.ship("/usr/bin/lz4", "");
    let words = ["liblz4-bin has /usr/bin/lz4, which the distribution's lz4 "];
    assert_check(&tiny.stopped(), "distribution", "failed", &words);

    let tiny = Tiny::new();
    tiny.edit("lib/build.sh", "libtiny.so.1", "libz.so.1");
    tiny.ship("/usr/include/zconf.h", "");
    let words = ["libz-dev has /usr/include/zconf.h", "the distribution's zlib1g-dev"];
    assert_check(&tiny.stopped(), "distribution", "failed", &words);
}

#[test]
fn supersede_takes_the_place_of_the_same_librarys_packages_and_of_no_others() {
    let tiny = Tiny::new();
    tiny.set("package", "supersede = true");
    pose_as(&tiny, "liblz4.so.99");
    tiny.edit("lib/build.sh", "cc -g", "ln -s liblz4.so.99 $directory/liblz4.so\ncc -g");
    tiny.ship("/usr/bin/lz4", "");
    let report = tiny.release();
    let fields = tiny.dpkg_deb(&report, "liblz4-bin", "-f {} Conflicts Replaces Provides");
    assert_eq!(fields.trim(), "Conflicts: lz4\nReplaces: lz4\nProvides: lz4 (= 9:1.0.0+1918-1)");
    assert_eq!(tiny.json("reproduce 1")["identical"], true);

    tiny.ship("/usr/bin/gzip", "");
    assert_check(&tiny.stopped(), "distribution", "failed", &["the distribution's gzip"]);
}

#[test]
fn without_a_root_the_distributions_copy_still_wins() {
    let tiny = Tiny::new();
    tiny.edit("lib/build.sh", "libtiny.so.1", "libz.so.1");
    tiny.edit("lib/build.sh", "$DESTDIR$LIBDIR", "$DESTDIR/usr/lib");
    let words = ["once it is installed", "of zlib1g, not the packaged /usr/lib/libz.so.1"];
    assert_check(&tiny.stopped(), "load", "failed", &words);
}

#[test]
fn a_fault_that_the_channel_has_already_only_warns_and_a_new_one_stops() {
    let tiny = Tiny::new();
    tiny.ship("/usr/bin/gzip", "");
    tiny.set("verify", "install = false");
    assert_all(&tiny.release(), "skipped", "contents distribution develop");
    tiny.edit("config.toml", "install = false", "");
    let words = ["/usr/bin/gzip", "only warns, because 1.0.0+1918-1 has the same fault"];
    assert_check(&tiny.release(), "distribution", "warned", &words);
    tiny.ship("/usr/bin/tar", "");
    assert_check(&tiny.stopped(), "distribution", "failed", &["/usr/bin/tar"]);
}

#[test]
fn an_upgrade_of_the_distributions_package_may_neither_collide_with_it_nor_drop_a_library() {
    let tiny = Tiny::rooted();
    tiny.set("package", "epoch = 9");
    // Debian has both in libexpat1, and we give each a package.
    tiny.write(
        "lib/build.sh",
        "mkdir -p $DESTDIR$LIBDIR; cp -a $LIBDIR/libexpat*.so.* $DESTDIR$LIBDIR",
    );
    let words = ["the new libexpat1 lacks libexpatw.so.1", "--accept-abi-break"];
    assert_check(&tiny.stopped(), "symbols", "failed", &words);
    tiny.set("package", "packages.libexpat1.depends = ['libexpatw1']");
    for _ in 0..2 {
        let report = tiny.release();
        assert_eq!(
            tiny.dpkg_deb(&report, "libexpatw1", "-f {} Replaces"),
            "libexpat1 (<< 9:1.0.0+1918-1)"
        );
        assert_all(&report, "passed", "install");
        assert!(!report["warnings"].to_string().contains("lacks"), "{report:#}");
    }
    assert_eq!(tiny.json("reproduce 2")["identical"], true);

    let tiny = Tiny::new();
    tiny.set("package", "epoch = 9\nname = \"libjansson4\"\nsplit = false");
    tiny.ship("/usr/share/doc/libjansson4/copyright", "");
    assert_check(&tiny.stopped(), "distribution", "failed", &["lacks libjansson.so.4", "binutils"]);
}
