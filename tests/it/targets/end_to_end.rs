//! A CMake library with a dependency, from one bump to the clients of three targets.

use super::{AMD64, AMD64_AND_ARM64, checks, list, outcomes, text};
use crate::support::Ran;
use crate::support::distributions::base_root;
use crate::support::library::Library;

const CMAKE: &str = r#"cmake_minimum_required(VERSION 3.16)
project(tiny C)
include(GNUInstallDirs)
find_package(ZLIB REQUIRED)
add_library(tiny SHARED tiny.c)
target_link_libraries(tiny PRIVATE ZLIB::ZLIB)
target_compile_definitions(tiny PRIVATE "FLAVOUR=\"${FLAVOUR}\"")
set_target_properties(tiny PROPERTIES VERSION 1.0 SOVERSION 1)
add_executable(tiny-say say.c)
target_link_libraries(tiny-say tiny)
enable_testing()
add_test(NAME say COMMAND tiny-say)
install(TARGETS tiny EXPORT tiny-config INCLUDES DESTINATION include)
install(TARGETS tiny-say)
install(EXPORT tiny-config DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/tiny)
install(FILES tiny.h TYPE INCLUDE)
"#;

const SOURCE: &str = r#"#include <stdio.h>
#include <zlib.h>
#include "versions.hpp"
int tiny_build(void) { return printf("%d %s %lu\n", TINY_BUILD, FLAVOUR, adler32(1, 0, 0)) < 0; }
"#;

/// Returns shell lines that make one distribution's repository the client's source. The lines fail
/// if apt prints any notice, warning or error.
fn use_sources_of(name: &str) -> String {
    format!(
        "cp {name}.sources /etc/apt/sources.list.d/ours.sources
        apt-get update -oquiet::NoUpdate=true -oquiet=0 2>&1 | tee /tmp/update.log >&2; \
        if grep '^[NWE]:' /tmp/update.log; then exit 1; fi\n"
    )
}

/// Runs a script like [`Library::in_root`], but in an emulated arm64 root.
fn in_arm64_root(library: &Library, script: &str) -> Ran {
    let root = base_root("debian12", "arm64");
    library.write("client.sh", script);
    let rule = r":arm64:M:18:\xb7\x00::QEMU:F"
        .replace("QEMU", root.with_file_name("qemu").to_str().unwrap());
    let register = r#"mkdir binfmt; mount -t binfmt_misc none binfmt
        printf %s "$1" >binfmt/register
        exec bwrap --unshare-all --uid 0 --gid 0 --die-with-parent \
            --overlay-src "$2" --tmp-overlay / \
            --dev /dev --proc /proc --bind "$PWD" /mnt --chdir /mnt bash -euo pipefail client.sh"#;
    Ran::of(library.command("unshare").args(["-Urm", "sh", "-ec", register, "sh", &rule]).arg(root))
}

#[test]
fn one_release_reaches_the_clients_of_every_target() {
    let library = Library::for_targets(&[("debian12", AMD64_AND_ARM64), ("debian13", AMD64)]);
    let say = "int tiny_build(void);\nint main(void) { return tiny_build(); }\n";
    library.use_build_system(
        &[("CMakeLists.txt", CMAKE), ("tiny.c", SOURCE), ("say.c", say)],
        "'-DFLAVOUR=old'",
    );
    library.set("project.tiny.build", "test = true");
    library.set("project.tiny.verify", "run = ['tiny-say | grep ^19']");
    library.set("project.tiny.on.debian13", "build.args = ['-DFLAVOUR=new']");
    library.set("apt", "url = 'https://apt.example.com'");

    let run = library.release("");
    let targets = ["debian12/amd64", "debian12/arm64", "debian13/amd64"];
    assert_eq!(outcomes(&run), targets.map(|name| format!("{name} verified")));
    assert_eq!(run["version"], "1.0.0+1918-1");
    assert_eq!(library.bumps(), ["1.0.0+1918-1"]);
    assert_eq!(library.tags().len(), 1);
    for name in targets {
        let passed = checks(&run, name, "passed");
        for gate in "depends contents distribution install load develop smoke purge".split(' ') {
            assert!(passed.contains(&gate), "{gate} has not passed: {run:#}");
        }
        assert_eq!(passed.contains(&"architectures"), name.starts_with("debian12"));
        assert_eq!(
            checks(&run, name, "skipped"),
            ["symbols", "types", "files", "modules", "upgrade"]
        );
        library.run(&format!("logs 1 --target {name}")).ok().stdout_has("100% tests passed");
    }
    for package in list(&run["packages"]) {
        assert_eq!(
            text(&package["version"]),
            format!("1.0.0+1918-1~{}", text(&package["distribution"]))
        );
    }
    let arm64 = "state/runs/1/packages/debian12-arm64/libtiny1_*.deb";
    assert!(library.sh(&format!("dpkg-deb -f {arm64} Depends")).contains("zlib1g (>= "));
    assert!(
        library.sh(&format!("dpkg-deb -c {arm64}")).contains("/aarch64-linux-gnu/libtiny.so.1.0")
    );

    library.run("repo key").exits(2).stderr_has("--distribution: debian12, debian13");
    for name in ["debian12", "debian13"] {
        let sources = library.run(&format!("repo key --distribution {name}")).ok().stdout;
        library.write(
            &format!("{name}.sources"),
            sources.replace("https://apt.example.com", "file:/mnt/state/apt"),
        );
    }
    let use_debian12 = use_sources_of("debian12");
    let use_debian13 = use_sources_of("debian13");
    let install = "apt-get -qq install libtiny-bin >&2; tiny-say\n";
    let upgrade = format!("{use_debian12}{install}{use_debian13}apt-get -qq upgrade >&2; tiny-say");
    // Only trixie has the C library for both builds.
    assert_eq!(
        library.in_root(&base_root("debian13", "amd64"), &upgrade).ok().stdout,
        "1918 old 1\n1918 new 1\n"
    );
    let output = in_arm64_root(
        &library,
        &format!(
            "echo 'APT::Sandbox::User root;' >/etc/apt/apt.conf.d/9test\n{use_debian12}{install}"
        ),
    );
    assert_eq!(output.ok().stdout, "1918 old 1\n");

    // This client installs the packages of two architectures. It also has a third architecture,
    // which the project is not built for.
    let multiarch = format!(
        "dpkg --add-architecture arm64; dpkg --add-architecture i386\n{use_debian12}{install}
        apt-get -qq download libtiny1:arm64 libtiny-dev:arm64 libtiny-dev:amd64
        dpkg --force-depends -i libtiny*.deb >&2; dpkg -S /usr/include/tiny.h"
    );
    let output = library.in_root(&base_root("debian12", "amd64"), &multiarch).ok().stdout;
    assert!(output.starts_with("1918 old 1\n"), "{output}");
    assert!(output.contains("libtiny-dev:arm64"), "{output}");
    assert!(output.contains("libtiny-dev:amd64"), "{output}");

    let reproduced = library.json("reproduce 1");
    assert_eq!(reproduced["identical"], true);
    assert_eq!(list(&reproduced["packages"]).len(), list(&run["packages"]).len());
    assert_eq!(library.json("release")["outcome"], "unchanged");
}
