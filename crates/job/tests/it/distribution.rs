//! The `distribution` gate, which finds conflicts with the distribution's own packages. These tests
//! need a Debian 12 host with apt's package lists.

use debwright_model::CheckStatus;

use crate::fixture::Library;

/// Gives the library this SONAME, and a higher version than any of Debian's.
fn outrank_debian_library(library: &Library, soname: &str) {
    library.edit("lib/build.sh", "libtiny.so.1", soname);
    library.set("package", "epoch = 9");
}

#[test]
fn a_library_with_other_symbol_versions_may_not_upgrade_the_distributions_package() {
    let mut library = Library::new();
    outrank_debian_library(&library, "libjansson.so.4");
    library.write("lib/tiny.c", "int json_delete(void) { return 0; }\n");
    library.write("lib/tiny.map", "JANSSON_4 { global: json_*; };");
    library.edit("lib/build.sh", "cc -g", "cc -g -Wl,--version-script=tiny.map");
    let report = library.rejected_release();
    let fragments = ["the distribution's libjansson4 2.14", "would break", "ld.bfd in binutils"];
    report.assert_failed("distribution", &fragments);
    report.assert_failed("symbols", &["the distribution's", "@libjansson.so.4"]);
}

#[test]
fn file_conflicts_are_reported_whether_or_not_the_other_package_is_installed() {
    let mut library = Library::new();
    library.ship("/usr/bin/gzip", "");
    let fragments =
        ["/usr/bin/gzip, which the distribution's gzip", "dpkg refuses to install both packages"];
    library.rejected_release().assert_failed("distribution", &fragments);

    let mut library = Library::new();
    outrank_debian_library(&library, "liblz4.so.1");
    library.ship("/usr/bin/lz4", "");
    let fragments = ["liblz4-bin has /usr/bin/lz4, which the distribution's lz4 "];
    library.rejected_release().assert_failed("distribution", &fragments);

    let mut library = Library::new();
    library.edit("lib/build.sh", "libtiny.so.1", "libz.so.1");
    library.ship("/usr/include/zconf.h", "");
    let fragments = ["libz-dev has /usr/include/zconf.h", "the distribution's zlib1g-dev"];
    library.rejected_release().assert_failed("distribution", &fragments);
}

#[test]
fn a_fault_that_the_baseline_has_too_only_warns_but_a_new_fault_fails() {
    let mut library = Library::new();
    library.ship("/usr/bin/gzip", "");
    library.set("verify", "install = false");
    library.release().assert_all(CheckStatus::Skipped, &["contents", "distribution", "develop"]);
    library.edit("config.toml", "install = false", "");
    let fragments = ["/usr/bin/gzip", "only warns, because 1.0.0+1918-1 has the same fault"];
    library.release().assert_warned("distribution", &fragments);
    library.ship("/usr/bin/tar", "");
    library.rejected_release().assert_failed("distribution", &["/usr/bin/tar"]);
}

#[test]
fn an_upgrade_of_the_distributions_package_may_not_drop_a_library_that_is_in_use() {
    let mut library = Library::new();
    library.set("package", "epoch = 9\nname = \"libjansson4\"\nsplit = false");
    library.ship("/usr/share/doc/libjansson4/copyright", "");
    library
        .rejected_release()
        .assert_failed("distribution", &["lacks libjansson.so.4", "binutils"]);
}

#[test]
fn the_hints_for_a_dropped_library_name_only_what_can_help() {
    let mut library = Library::new();
    library.set("package", "epoch = 9\nname = \"libjansson4\"\nsplit = false");
    let report = library.rejected_release();
    report.assert_failed("symbols", &["make the build install libjansson.so.4"]);
    report.assert_failed("distribution", &["accepting the ABI break is not enough"]);
    assert!(!report.to_string().contains("verify.ignore"), "{report}");
}
