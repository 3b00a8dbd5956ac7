//! What a client of the distribution's packages keeps when a release replaces them. These tests
//! need a Debian 12 host with apt's package lists.

use crate::fixture::Library;

/// Returns a library that takes the place of Debian's library with this SONAME.
fn in_place_of(soname: &str) -> Library {
    let library = Library::new();
    library.edit("lib/build.sh", "libtiny.so.1", soname);
    library.set("package", "epoch = 9\nsupersede = true");
    library.set("verify", "abi = 'off'");
    library
}

#[test]
fn provides_are_carried_over() {
    let mut library = in_place_of("libva.so.2");
    library.set("verify", "allow_losses = ['libva-*2', 'libva-dev']");
    let report = library.release();
    let provides = library.dpkg_deb(&report, "libva2", "--field {} Provides");
    assert!(provides.contains("libva-driver-abi-1.17"), "{provides}");
}

#[test]
fn a_library_that_gets_a_package_of_its_own_stays_installed() {
    let mut library = in_place_of("libnvme.so.1");
    library.append(
        "lib/build.sh",
        "cc -shared -fPIC -Wl,-soname,libnvme-mi.so.1 -o $directory/libnvme-mi.so.1 tiny.c\n",
    );
    library.set("verify", "allow_losses = ['python3-*', '*.pc']");
    let report = library.release();
    assert!(library.dpkg_deb(&report, "libnvme1", "--field {} Depends").contains("libnvme-mi1"));
}

#[test]
fn tools_and_rules_are_kept_or_else_the_release_stops() {
    let mut library = in_place_of("libairspy.so.0");
    let fragments = ["would remove the distribution's airspy, which needs libairspy0 (= "];
    library.rejected_release().assert_failed("distribution", &fragments);

    library.ship("/usr/bin/airspy_info", "");
    let fragments = ["the distribution's airspy 1.0", "would lose /usr/bin/airspy_gpio,"];
    library.rejected_release().assert_failed("distribution", &fragments);

    library.set("verify", "allow_losses = ['/usr/bin/airspy_*', '*.pc']");
    let report = library.release();
    let depends = library.dpkg_deb(&report, "airspy", "--field {} Depends");
    assert!(depends.starts_with("libairspy-bin (>= 9:"), "{depends}");
    let files = library.dpkg_deb(&report, "libairspy0", "--contents {}");
    assert!(files.contains("./usr/lib/udev/rules.d/60-libairspy0.rules"), "{files}");

    library.set("package", "exclude = ['usr/lib/udev/rules.d/*']");
    let fragments = ["would lose /usr/lib/udev/rules.d/60-libairspy0.rules"];
    library.rejected_release().assert_failed("distribution", &fragments);
}

#[test]
fn a_tool_in_sbin_does_not_replace_one_in_bin_and_a_pkg_config_file_is_missed() {
    let mut library = in_place_of("libairspy.so.0");
    library.ship("/usr/bin/airspy_gpio", "");
    library.ship("/usr/sbin/airspy_info", "");
    library.ship("/usr/include/airspy.h", "");
    let fragments = ["/usr/bin/airspy_info", "/pkgconfig/libairspy.pc"];
    library.rejected_release().assert_failed("distribution", &fragments);
}
