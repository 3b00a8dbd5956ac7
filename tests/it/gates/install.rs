//! The install test in a Debian root.

use super::*;

const INSTALL_DATA_FILE: &str =
    "mkdir -p $DESTDIR/usr/share/tiny; echo 1 >$DESTDIR/usr/share/tiny/table\n";

/// Gives the packages a maintainer script, such as `postinst`.
fn add_maintainer_script(tiny: &Tiny, name: &str, body: &str) {
    tiny.write(&format!("lib/{name}"), format!("#!/bin/sh\nset -e\n{body}\n"));
    tiny.set("package", &format!("scripts.{name} = \"{name}\""));
}

#[test]
fn a_good_release_installs_upgrades_loads_and_purges_and_leaves_the_root_alone() {
    let tiny = Tiny::in_bookworm_root();
    let version_test = r#"'dpkg -s libtiny1 | grep -F "$DEBWRIGHT_VERSION"'"#;
    tiny.set("verify", &format!("run = [{CONSUMER_TEST}, {version_test}, 'touch /etc/litter']"));
    add_maintainer_script(
        &tiny,
        "postinst",
        "touch /var/lib/tiny; chown daemon:daemon /var/lib/tiny",
    );
    add_maintainer_script(&tiny, "postrm", "rm -f /var/lib/tiny");
    assert_check(&tiny.release(), "upgrade", "skipped", &["no earlier release"]);
    let report = tiny.release();
    assert_all(
        &report,
        "passed",
        &["symbols", "types", "depends", "files", "install", "load", "upgrade", "smoke", "purge"],
    );
    assert_check(&report, "load", "passed", &["libtiny.so.1 resolves to the packaged /usr/lib/"]);
    assert!(!debian::bookworm().join("etc/litter").exists());
    assert!(!debian::bookworm().join("usr/include/tiny.h").exists());
}

#[test]
fn an_undefined_symbol_is_reported() {
    let tiny = Tiny::in_bookworm_root();
    tiny.append("lib/tiny.c", "int forgotten(void); int tiny_call(void) { return forgotten(); }\n");
    assert_check(
        &tiny.rejected_release(),
        "load",
        "failed",
        &["libtiny.so.1", "undefined symbol", "forgotten"],
    );
}

#[test]
fn a_dependency_that_cannot_be_installed_is_reported() {
    let tiny = Tiny::in_bookworm_root();
    tiny.set("package", "depends = [\"tiny-firmware (>= 2)\"]");
    let report = tiny.rejected_release();
    assert_check(&report, "install", "failed", &["tiny-firmware", "root.packages"]);
    assert_check(&report, "depends", "failed", &["tiny-firmware (>= 2)"]);
    assert_all(&report, "skipped", &["load", "purge"]);
}

#[test]
fn a_forgotten_dependency_is_caught_although_the_root_has_it() {
    let tiny = Tiny::in_bookworm_root();
    tiny.edit("lib/build.sh", "tiny.c", "tiny.c -Wl,--no-as-needed -l:libexpat.so.1");
    tiny.set("package", "auto_depends = false");
    assert_check(
        &tiny.rejected_release(),
        "depends",
        "failed",
        &["libexpat.so.1", "does not depend on libexpat1"],
    );
    tiny.set("package", "depends = [\"libexpat1\"]");
    assert_all(&tiny.release(), "passed", &["depends", "load"]);
}

#[test]
fn a_library_outside_the_linkers_paths_is_stopped_until_its_directory_is_registered() {
    let tiny = Tiny::in_bookworm_root();
    tiny.edit("lib/build.sh", "$DESTDIR$LIBDIR", "$DESTDIR$PREFIX/lib/odd");
    tiny.set("package", "split = false\nname = \"tiny\"\nprefix = \"/opt/x\"");
    let fragments = ["libtiny.so.1", "/opt/x/lib/odd", "outside the linker's paths"];
    assert_check(&tiny.rejected_release(), "load", "failed", &fragments);
    tiny.edit("config.toml", "split = false\nname = \"tiny\"\n", "");
    assert_check(&tiny.release(), "load", "passed", &["the packaged /opt/x/lib/odd/libtiny.so.1"]);
}

#[test]
fn an_upgrade_to_another_prefix_loads_the_new_copy() {
    let tiny = Tiny::in_bookworm_root();
    tiny.set("package", "prefix = \"/opt/tiny-1\"");
    tiny.release();
    tiny.edit("config.toml", "/opt/tiny-1", "/opt/tiny-2");
    let report = tiny.release();
    assert_all(&report, "passed", &["symbols", "upgrade", "purge"]);
    assert_check(&report, "load", "passed", &["the packaged /opt/tiny-2/lib/libtiny.so.1"]);
}

#[test]
fn the_output_of_a_failing_maintainer_script_is_reported() {
    let tiny = Tiny::in_bookworm_root();
    add_maintainer_script(&tiny, "postinst", "echo no such device >&2; exit 7");
    assert_check(
        &tiny.rejected_release(),
        "install",
        "failed",
        &["libtiny1", "post-installation script", "no such device"],
    );
}

#[test]
fn a_script_that_fails_only_on_upgrade_is_caught() {
    let tiny = Tiny::in_bookworm_root();
    tiny.release();
    add_maintainer_script(&tiny, "preinst", "[ $1 != upgrade ]");
    let report = tiny.rejected_release();
    assert_all(&report, "passed", &["install", "purge"]);
    assert_check(&report, "upgrade", "failed", &["pre-installation script"]);
}

#[test]
fn an_earlier_release_that_does_not_install_does_not_block_its_repair() {
    let tiny = Tiny::in_bookworm_root();
    add_maintainer_script(&tiny, "postinst", "false");
    tiny.set("verify", "install = false");
    tiny.release();
    tiny.edit("config.toml", "install = false", "");
    tiny.edit("lib/postinst", "false", "true");
    assert_check(&tiny.release(), "upgrade", "warned", &["itself does not install"]);
}

#[test]
fn a_file_that_purging_leaves_behind_is_reported() {
    let tiny = Tiny::in_bookworm_root();
    add_maintainer_script(&tiny, "postinst", "echo /opt/tiny >/etc/ld.so.conf.d/stray.conf");
    assert_check(&tiny.rejected_release(), "purge", "failed", &["/etc/ld.so.conf.d/stray.conf"]);
}

#[test]
fn a_file_that_moves_between_packages_needs_replaces() {
    let tiny = Tiny::in_bookworm_root();
    tiny.append("lib/build.sh", INSTALL_DATA_FILE);
    tiny.set("package", "packages.libtiny-dev.files = [\"usr/share/tiny\"]");
    tiny.release();
    tiny.edit("config.toml", "libtiny-dev.files", "libtiny1.files");
    let fragments = ["/usr/share/tiny/table", "from libtiny-dev to libtiny1", "Replaces"];
    assert_check(&tiny.rejected_release(), "files", "failed", &fragments);
    let earlier = "[\"libtiny-dev (<< {version})\"]";
    tiny.set("package", &format!("replaces = {earlier}\nbreaks = {earlier}"));
    assert_all(&tiny.release(), "passed", &["files", "upgrade"]);
}

#[test]
fn a_new_soname_installs_beside_the_old_one_and_a_renamed_package_replaces_it() {
    let tiny = Tiny::in_bookworm_root();
    tiny.release();
    tiny.edit("lib/build.sh", "so.1", "so.2");
    tiny.edit("lib/tiny.c", "tiny_old", "tiny_new");
    let report = tiny.release();
    assert_check(
        &report,
        "symbols",
        "passed",
        &["libtiny1 can stay installed", "libtiny.so.2 is new"],
    );
    assert_all(&report, "passed", &["files", "upgrade"]);

    tiny.set("package", "packages.libtiny2.name = \"libtiny2-vendor\"");
    assert_all(&tiny.release(), "passed", &["symbols", "files", "upgrade"]);
}

#[test]
fn another_package_with_the_same_library_needs_a_conflicts_relation() {
    let tiny = Tiny::in_bookworm_root();
    // The root has Debian's libpkgconf3, in a directory that is searched before /usr/lib.
    tiny.edit("lib/build.sh", "libtiny.so.1", "libpkgconf.so.3");
    tiny.edit("lib/build.sh", "$DESTDIR$LIBDIR", "$DESTDIR/usr/lib");
    tiny.set("package", "split = false\nname = \"tiny\"");
    assert_check(
        &tiny.rejected_release(),
        "load",
        "failed",
        &["the loader picks /lib/", "not the packaged /usr/lib/libpkgconf.so.3"],
    );
    tiny.edit("lib/build.sh", "$DESTDIR/usr/lib", "$DESTDIR$LIBDIR");
    assert_check(
        &tiny.rejected_release(),
        "install",
        "failed",
        &["trying to overwrite", "libpkgconf3"],
    );
    tiny.set("package", "conflicts = [\"libpkgconf3\"]");
    assert_all(&tiny.release(), "passed", &["install", "load", "purge"]);
}

#[test]
fn a_failing_smoke_test_is_reported() {
    let tiny = Tiny::in_bookworm_root();
    tiny.set("verify", "run = ['true', 'echo wrong answer; exit 3', 'echo never']");
    assert_check(
        &tiny.rejected_release(),
        "smoke",
        "failed",
        &["exit 3`", "status 3", "  wrong answer"],
    );
}
