//! The install test in a Debian root.

use super::*;

const DATA: &str = "mkdir -p $DESTDIR/usr/share/demo; echo 1 >$DESTDIR/usr/share/demo/table\n";

fn script(demo: &Demo, name: &str, body: &str) {
    demo.write(&format!("src/{name}"), format!("#!/bin/sh\nset -e\n{body}\n"));
    demo.set("package", &format!("scripts.{name} = \"{name}\""));
}

#[test]
fn a_good_release_installs_upgrades_loads_and_purges_and_leaves_the_root_alone() {
    let demo = Demo::rooted();
    demo.set("verify", &format!("run = [{CONSUMER}, 'dpkg -s libdemo1 | grep -F \"$DEBWRIGHT_VERSION\"', 'touch /etc/litter']"));
    script(&demo, "postinst", "touch /var/lib/demo; chown daemon:daemon /var/lib/demo");
    script(&demo, "postrm", "rm -f /var/lib/demo");
    assert_check(&demo.release(), "upgrade", "skipped", &["no earlier release"]);
    let report = demo.release();
    assert_all(&report, "passed", "symbols types depends files install load upgrade smoke purge");
    assert_check(&report, "load", "passed", &["libdemo.so.1 resolves to our /usr/lib/"]);
    assert!(!debian::bookworm().join("etc/litter").exists());
    assert!(!debian::bookworm().join("usr/include/demo.h").exists());
}

#[test]
fn an_undefined_symbol_is_named() {
    let demo = Demo::rooted();
    demo.append("src/demo.c", "int forgotten(void); int demo_call(void) { return forgotten(); }\n");
    assert_check(
        &demo.stopped(),
        "load",
        "failed",
        &["libdemo.so.1", "undefined symbol", "forgotten"],
    );
}

#[test]
fn a_dependency_that_cannot_be_installed_is_named() {
    let demo = Demo::rooted();
    demo.set("package", "depends = [\"demo-firmware (>= 2)\"]");
    let report = demo.stopped();
    assert_check(&report, "install", "failed", &["demo-firmware", "root.packages"]);
    assert_check(&report, "depends", "failed", &["demo-firmware (>= 2)"]);
    assert_all(&report, "skipped", "load purge");
}

#[test]
fn a_forgotten_dependency_is_caught_although_the_root_has_it() {
    let demo = Demo::rooted();
    demo.edit("src/build.sh", "demo.c", "demo.c -Wl,--no-as-needed -l:libexpat.so.1");
    demo.set("package", "auto_depends = false");
    assert_check(
        &demo.stopped(),
        "depends",
        "failed",
        &["libexpat.so.1", "does not depend on libexpat1"],
    );
    demo.set("package", "depends = [\"libexpat1\"]");
    assert_all(&demo.release(), "passed", "depends load");
}

#[test]
fn a_library_outside_the_linkers_paths_is_stopped_until_the_linker_is_told() {
    let demo = Demo::rooted();
    demo.edit("src/build.sh", "$DESTDIR$LIBDIR", "$DESTDIR$PREFIX/lib/odd");
    demo.set("package", "split = false\nname = \"demo\"\nprefix = \"/opt/x\"");
    let words = ["libdemo.so.1", "/opt/x/lib/odd", "outside the linker's paths"];
    assert_check(&demo.stopped(), "load", "failed", &words);
    demo.edit("config.toml", "split = false\nname = \"demo\"\n", "");
    assert_check(&demo.release(), "load", "passed", &["our /opt/x/lib/odd/libdemo.so.1"]);
}

#[test]
fn an_upgrade_to_another_prefix_loads_the_new_copy() {
    let demo = Demo::rooted();
    demo.set("package", "prefix = \"/opt/demo-1\"");
    demo.release();
    demo.edit("config.toml", "/opt/demo-1", "/opt/demo-2");
    let report = demo.release();
    assert_all(&report, "passed", "symbols upgrade purge");
    assert_check(&report, "load", "passed", &["our /opt/demo-2/lib/libdemo.so.1"]);
}

#[test]
fn a_failing_maintainer_script_is_quoted() {
    let demo = Demo::rooted();
    script(&demo, "postinst", "echo no such device >&2; exit 7");
    assert_check(
        &demo.stopped(),
        "install",
        "failed",
        &["libdemo1", "post-installation script", "no such device"],
    );
}

#[test]
fn a_script_that_fails_only_on_upgrade_is_caught() {
    let demo = Demo::rooted();
    demo.release();
    script(&demo, "preinst", "[ $1 != upgrade ]");
    let report = demo.stopped();
    assert_all(&report, "passed", "install purge");
    assert_check(&report, "upgrade", "failed", &["pre-installation script"]);
}

#[test]
fn an_earlier_release_that_does_not_install_does_not_block_its_repair() {
    let demo = Demo::rooted();
    script(&demo, "postinst", "false");
    demo.set("verify", "install = false");
    demo.release();
    demo.edit("config.toml", "install = false", "");
    demo.edit("src/postinst", "false", "true");
    assert_check(&demo.release(), "upgrade", "warned", &["itself does not install"]);
}

#[test]
fn a_file_that_purging_leaves_behind_is_named() {
    let demo = Demo::rooted();
    script(&demo, "postinst", "echo /opt/demo >/etc/ld.so.conf.d/stray.conf");
    assert_check(&demo.stopped(), "purge", "failed", &["/etc/ld.so.conf.d/stray.conf"]);
}

#[test]
fn a_file_that_moves_between_packages_needs_replaces() {
    let demo = Demo::rooted();
    demo.append("src/build.sh", DATA);
    demo.set("package", "packages.libdemo-dev.files = [\"usr/share/demo\"]");
    demo.release();
    demo.edit("config.toml", "libdemo-dev.files", "libdemo1.files");
    let words = ["/usr/share/demo/table", "from libdemo-dev to libdemo1", "Replaces"];
    assert_check(&demo.stopped(), "files", "failed", &words);
    let earlier = "[\"libdemo-dev (<< {version})\"]";
    demo.set("package", &format!("replaces = {earlier}\nbreaks = {earlier}"));
    assert_all(&demo.release(), "passed", "files upgrade");
}

#[test]
fn a_new_soname_installs_beside_the_old_one_and_a_renamed_package_replaces_it() {
    let demo = Demo::rooted();
    demo.release();
    demo.edit("src/build.sh", "so.1", "so.2");
    demo.edit("src/demo.c", "demo_old", "demo_new");
    let report = demo.release();
    assert_check(
        &report,
        "symbols",
        "passed",
        &["libdemo1 can stay installed", "libdemo.so.2 is new"],
    );
    assert_all(&report, "passed", "files upgrade");

    demo.set("package", "packages.libdemo2.name = \"libdemo2-vendor\"");
    assert_all(&demo.release(), "passed", "symbols files upgrade");
}

#[test]
fn another_packages_copy_of_the_library_is_reported_until_they_conflict() {
    let demo = Demo::rooted();
    // The root has Debian's libpkgconf3, in a folder that is searched before /usr/lib.
    demo.edit("src/build.sh", "libdemo.so.1", "libpkgconf.so.3");
    demo.edit("src/build.sh", "$DESTDIR$LIBDIR", "$DESTDIR/usr/lib");
    demo.set("package", "split = false\nname = \"demo\"");
    assert_check(
        &demo.stopped(),
        "load",
        "failed",
        &["the loader picks /lib/", "not our /usr/lib/libpkgconf.so.3"],
    );
    demo.edit("src/build.sh", "$DESTDIR/usr/lib", "$DESTDIR$LIBDIR");
    assert_check(&demo.stopped(), "install", "failed", &["trying to overwrite", "libpkgconf3"]);
    demo.set("package", "conflicts = [\"libpkgconf3\"]");
    assert_all(&demo.release(), "passed", "install load purge");
}

#[test]
fn a_failing_smoke_test_is_named() {
    let demo = Demo::rooted();
    demo.set("verify", "run = ['true', 'echo wrong answer; exit 3', 'echo never']");
    assert_check(&demo.stopped(), "smoke", "failed", &["exit 3`", "status 3", "  wrong answer"]);
}
