//! Cross builds for arm64 with each build system, and on a kernel that cannot run arm64 programs.

use super::{checks, list, text};
use crate::support::Ran;
use crate::support::library::Library;
use crate::support::systems::SYSTEMS;

const ARM64: [(&str, &str); 1] = [("debian12", "'arm64'")];

#[test]
fn every_build_system_builds_for_another_architecture() {
    let library = Library::new();
    library.write("config.toml", "state_dir = 'state'\n");
    for system in SYSTEMS.iter().filter(|system| system.name != "ninja") {
        library.add_project(system.name, system);
        library.add_distributions(system.name, &ARM64);
        library.set(&format!("project.{}.verify", system.name), "install = false");
        if system.name == "make" {
            library.push_in(
                "make",
                "Name the compilers",
                r"sed -i '1i CC = gcc\nCXX = g++' Makefile",
            );
        }
        let run = library.json(&format!("build {0} --out out-{0}", system.name));
        let package = &list(&run["packages"])[0];
        assert_eq!(package["version"], "1.0.0+1918-1~debian12~local");
        let path = text(&package["path"]);
        let description =
            library.sh(&format!("dpkg-deb -f '{path}' Architecture Depends; dpkg-deb -c '{path}'"));
        for expected in
            ["arm64", "libstdc++6 (>= ", &format!("/aarch64-linux-gnu/lib{}.so.1", system.name)]
        {
            assert!(description.contains(expected), "{}: {description}", system.name);
        }
        assert!(
            list(&run["packages"])
                .iter()
                .any(|package| text(&package["name"]).ends_with("-dbgsym"))
        );
    }
    assert!(!std::path::Path::new("/proc/sys/fs/binfmt_misc/qemu").exists());
}

/// Debian 12's kernel refuses to mount binfmt_misc in a user namespace. The test imitates that
/// with a `mount` that always fails.
#[test]
fn without_a_private_binfmt_a_configured_test_stops_the_release() {
    let library = Library::for_targets(&ARM64);
    library.set("project.tiny.verify", "run = ['true']");
    let add_pkg_config_file = r#"cat >>build.sh <<'END'
mkdir -p "$DESTDIR$LIBDIR/pkgconfig"
printf 'Name: tiny\nDescription: tiny\nVersion: 1\nLibs: -ltiny\n' \
    >"$DESTDIR$LIBDIR/pkgconfig/tiny.pc"
END"#;
    library.push("Add a module", add_pkg_config_file);
    let on_old_kernel = |arguments: &str| {
        let script =
            format!("mount --bind /bin/false /usr/bin/mount; exec $DEBWRIGHT --json {arguments}");
        Ran::of(library.command("unshare").args(["-m", "sh", "-ec", &script]))
    };
    library.set("project.tiny.build", "test = true");
    library.edit("config.toml", "run = [\"sh build.sh\"]", "# run = [\"sh build.sh\"]");
    library.push("Add a Makefile", "touch Makefile");
    on_old_kernel("release")
        .exits(1)
        .stderr_has("verify.run cannot run")
        .stderr_has("build.test cannot run");
    assert!(library.bumps().is_empty());
    library.edit("config.toml", "# run = [", "run = [");
    library.sh("sed -i \"/^test = true/d; /^run = .'true'/d\" config.toml");

    let run = on_old_kernel("release").ok().json();
    let passed = checks(&run, "debian12/arm64", "passed");
    for gate in ["depends", "contents", "distribution", "load", "develop"] {
        assert!(passed.contains(&gate), "{gate} has not passed: {run:#}");
    }
    assert_eq!(
        checks(&run, "debian12/arm64", "skipped"),
        ["symbols", "types", "files", "install", "modules", "upgrade", "smoke", "purge"]
    );
    for name in ["install", "upgrade", "purge"] {
        let check = list(&run["checks"]).iter().find(|check| check["name"] == name).unwrap();
        assert!(
            check["status"] == "skipped" && text(&check["detail"]).contains("Linux 6.7"),
            "{check}"
        );
    }
    library.push(
        "Call an undefined function",
        "echo 'int gone(void); int more(void) { return gone(); }' >>tiny.c",
    );
    on_old_kernel("release").exits(1).stderr_has("1 undefined symbol: gone");
}
