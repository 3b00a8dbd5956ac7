//! `package.from = "debian"`: dpkg-buildpackage makes the packages.

use debwright_testing::Ran;
use serde_json::Value;

use crate::stacks::fixture::{PAIR, package_field, stack};
use crate::support::library::Library;

const CHANGELOG: &str = "NAME (0.9-1) unstable; urgency=low

  * The first packages.

 -- Team <team@example.com>  Thu, 01 Jan 2026 00:00:00 +0000
";

const CONTROL: &str = "Source: NAME
Maintainer: Team <team@example.com>
# A comment.
Build-Depends: BUILD_DEPENDS
Rules-Requires-Root: binary-targets

Package: libNAME1
Architecture: any
Depends: ${shlibs:Depends}
Description: the NAME library
";

const RULES: &str = "#!/usr/bin/make -f
%:
\tdh $@
override_dh_auto_install:
\tDESTDIR=debian/libtiny1 PREFIX=/usr LIBDIR=/usr/lib/$(DEB_HOST_MULTIARCH) sh build.sh
\tldconfig -n debian/libtiny1/usr/lib/*/
\tinstall -D -m644 tiny.service debian/libtiny1/lib/systemd/system/tiny.service
override_dh_auto_test:
\ttest ! -e failing-test
execute_after_dh_fixperms:
\tchgrp adm debian/libtiny1/usr/include/tiny.h
";

/// Rules that need only dpkg-dev, which makes them much faster than debhelper.
const PLAIN_RULES: &str = "#!/usr/bin/make -f
include /usr/share/dpkg/architecture.mk
.PHONY: build clean
binary:
\tDESTDIR=debian/tmp PREFIX=/usr LIBDIR=/usr/lib/$(DEB_HOST_MULTIARCH) sh build.sh
\tln -s libNAME.so.1.0 debian/tmp/usr/lib/$(DEB_HOST_MULTIARCH)/libNAME.so.1
\tln -s libNAME.so.1 debian/tmp/usr/lib/$(DEB_HOST_MULTIARCH)/libNAME.so
\tmkdir debian/tmp/DEBIAN; echo 'libNAME 1 libNAME1' >debian/tmp/DEBIAN/shlibs
\techo activate-noawait ldconfig >debian/tmp/DEBIAN/triggers
\tdpkg-shlibdeps debian/tmp/usr/lib/*/libNAME.so.1
\tdpkg-gencontrol; dpkg-deb --build debian/tmp ..
";

/// Pushes a `debian/` directory to the clone, and makes the project `name` use it.
fn add_debian(library: &Library, clone: &str, name: &str, rules: &str, build_depends: &str) {
    let control = CONTROL.replace("BUILD_DEPENDS", build_depends);
    for (file, text) in [("changelog", CHANGELOG), ("control", &control), ("rules", rules)] {
        library.write(&format!("{clone}/debian/{file}"), text.replace("NAME", name));
    }
    library.push_in(clone, "Add packaging", "chmod +x debian/rules");
    let table = format!("[project.{name}.build]\n");
    let config = library.read("config.toml");
    let (before, after) = config.split_once(&table).unwrap();
    let (_, after) = after.split_once('\n').unwrap();
    library.write("config.toml", format!("{before}{table}{after}"));
    library.set(&format!("project.{name}.package"), "from = 'debian'");
}

fn with_debhelper() -> Library {
    let library = Library::new();
    library.write(
        "lib/tiny.service",
        "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=a.target\n",
    );
    add_debian(&library, "lib", "tiny", RULES, "debhelper-compat (= 13)");
    library
}

fn package_path(report: &Value) -> &str {
    report["packages"][0]["path"].as_str().unwrap()
}

#[test]
fn the_packages_have_the_files_owners_and_scripts_of_a_plain_build() {
    let library = with_debhelper();
    library.release("");
    library.push("Document the library", "echo text >README");
    let report = library.release("");
    assert_eq!(library.packaged_build(&report), 1919);
    assert_eq!(report["packages"][1]["name"], "libtiny1-dbgsym");

    library.sh("cp -r lib plain; cd plain; dpkg-buildpackage -b -us -uc");
    let describe = |package: &str| {
        library.sh(&format!(
            "dpkg-deb -c {package} | awk '{{ print $1, $2, $6 }}'
            dpkg-deb -I {package} postinst prerm postrm triggers"
        ))
    };
    let ours = describe(package_path(&report));
    assert_eq!(ours, describe("libtiny1_0.9-1_*.deb"));
    assert!(ours.contains("root/adm ./usr/include/tiny.h"), "{ours}");

    let changelog = library.sh(&format!(
        "dpkg-deb -x {} new; zcat new/usr/share/doc/libtiny1/changelog.Debian.gz",
        package_path(&report)
    ));
    let entries: Vec<_> =
        changelog.lines().filter_map(|line| line.strip_prefix("tiny (")).collect();
    assert_eq!(entries.len(), 3, "{changelog}");
    assert!(entries[0].starts_with("1.0.0+1919-1) nightly") && entries[2].starts_with("0.9-1"));
    assert!(changelog.contains("* Document the library"), "{changelog}");
    assert_eq!(library.json(&format!("reproduce {}", report["run"]))["identical"], true);
}

#[test]
fn the_tests_of_the_rules_run_unless_the_config_turns_them_off() {
    let library = with_debhelper();
    library.push("Break a test", "touch failing-test");
    library.run("release").exits(1).stderr_has("test ! -e failing-test");
    library.set("project.tiny.build", "test = false");
    library.release("");
}

#[test]
fn init_chooses_the_directory_and_unmet_build_depends_stop_before_the_bump() {
    let library = Library::new();
    add_debian(&library, "lib", "tiny", PLAIN_RULES, "libunheard-of-dev, hurd-dev [hurd-any]");
    let in_clone =
        |arguments| Ran::of(library.debwright(arguments).current_dir(library.path("lib")));
    let result = in_clone("-c ../own.toml --json init").ok().json();
    assert_eq!(result["build_packages"], serde_json::json!(["fakeroot", "libunheard-of-dev"]));
    assert!(result["to_do"].to_string().contains("apt build-dep"), "{result:#}");
    library.run("-c own.toml release").exits(1).stderr_has("libunheard-of-dev");
    assert!(library.bumps().is_empty());

    library.push("Need less", "sed -i 's/libunheard-of-dev, //' debian/control");
    library.run("-c own.toml check").ok();
    library.run("-c own.toml release").ok().stdout_has("0.9.0+1918-1");

    library.push("Fix the version", "sed -i 's/dpkg-gencontrol/& -v7/' debian/rules");
    library.run("-c own.toml release").exits(1).stderr_has("libtiny1 has the version 7, not 0.9.0");
}

#[test]
fn keys_that_the_projects_packaging_would_ignore_are_refused() {
    let library = Library::new();
    library.set("project.tiny.package", "from = 'Debian'\ndepends = ['zlib1g']");
    let refusal = library.run("check").exits(2);
    refusal.stderr_has("`depends` has no effect").stderr_has("`run` has no effect");
}

#[test]
fn a_dependant_is_built_against_its_needs_and_declares_an_abi_break() {
    let library = stack(&PAIR);
    crate::stacks::fixture::share_a_struct(&library, "app", "bottom");
    add_debian(&library, "bottom", "bottom", PLAIN_RULES, "");
    add_debian(&library, "app", "app", PLAIN_RULES, "libbottom1 (>= 1.0)");
    library.release("bottom");
    let app = library.release("app");
    assert!(package_field(&library, &app, "libapp1", "Depends").contains("libbottom1"));

    crate::stacks::fixture::break_the_struct(&library, "bottom");
    library.run("release bottom").exits(1);
    let bottom = library.release("bottom --accept-abi-break");
    assert!(package_field(&library, &bottom, "libbottom1", "Breaks").starts_with("libapp1 (<"));
}

#[test]
fn a_build_layer_gets_the_build_depends_also_for_a_cross_build() {
    let library = Library::new();
    library.edit("lib/build.sh", "cc $CFLAGS", "$DEB_HOST_GNU_TYPE-gcc -g");
    library.edit("lib/build.sh", "tiny.c", "tiny.c -Wl,--no-as-needed -lnuma");
    add_debian(&library, "lib", "tiny", PLAIN_RULES, "libunheard-of-dev | libnuma-dev (>= 2)");
    library.add_own_distribution("'arm64'", "");
    library.set("project.tiny.verify", "abi = 'off'");
    let report = library.release("");
    assert_eq!(report["packages"][0]["architecture"], "arm64");
    assert!(package_field(&library, &report, "libtiny1", "Depends").contains("libnuma1"));
}
