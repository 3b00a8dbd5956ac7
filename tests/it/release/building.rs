//! Build systems, the build's environment, failed builds and reproducibility.

use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::library::Library;
use crate::support::{Ran, wait_until};

fn checksums(report: &Value) -> Vec<Value> {
    report["packages"].as_array().unwrap().iter().map(|package| package["sha256"].clone()).collect()
}

/// Releases the library with the build system that `files` describe. The library only compiles with
/// the hardening flags and with `-DCHOSEN`, which the build system must take from `args`.
fn release_with_build_system(files: &[(&str, &str)], args: &str) -> Library {
    let lib = Library::new();
    lib.append(
        "lib/tiny.c",
        "#if !defined CHOSEN || !__OPTIMIZE__ || _FORTIFY_SOURCE < 2 || !__SSP_STRONG__\n\
         #error flags\n\
         #endif\n",
    );
    lib.use_build_system(files, &format!("{args:?}"));
    let report = lib.release("");
    assert_eq!(lib.packaged_build(&report), 1918);
    lib.sh("cd state/runs/1/packages; ls libtiny1_* libtiny-dev_* libtiny1-dbgsym_*");
    lib.sh("test -L unpacked/usr/lib/$(cc -dumpmachine)/libtiny.so.1");
    assert_eq!(lib.json("reproduce 1")["identical"], true);
    lib
}

#[test]
fn cmake_is_recognised() {
    let lists = "cmake_minimum_required(VERSION 3.13)\n\
        project(tiny C)\n\
        include(GNUInstallDirs)\n\
        add_library(tiny SHARED tiny.c)\n\
        install(FILES LICENSE TYPE SYSCONF)\n\
        set_target_properties(tiny PROPERTIES VERSION 1.0 SOVERSION 1)\n\
        install(TARGETS tiny)\n\
        install(FILES tiny.h TYPE INCLUDE)\n";
    let lib = release_with_build_system(&[("CMakeLists.txt", lists)], "-DCMAKE_C_FLAGS=-DCHOSEN");
    lib.sh("dpkg-deb -I state/runs/1/packages/libtiny-common_* conffiles | grep -x /etc/LICENSE");
}

#[test]
fn meson_is_recognised() {
    let build = "project('tiny', 'c')\n\
        shared_library('tiny', 'tiny.c', version: '1.0.0', install: true)\n\
        install_headers('tiny.h')\n";
    release_with_build_system(
        &[("meson.build", build)],
        "-Dc_args=-DCHOSEN -I$DEBWRIGHT_VERSION_DIR",
    );
}

#[test]
fn autotools_are_recognised() {
    let configure = "AC_INIT([tiny], [1])\n\
        AM_INIT_AUTOMAKE([foreign])\n\
        LT_INIT([disable-static])\n\
        AC_SUBST([PICK])\n\
        AC_CONFIG_FILES([Makefile])\n\
        AC_OUTPUT\n";
    let make = "lib_LTLIBRARIES = libtiny.la\n\
        libtiny_la_SOURCES = tiny.c\n\
        AM_CPPFLAGS = -D$(PICK)\n\
        libtiny_la_LDFLAGS = -version-info 1\n\
        include_HEADERS = tiny.h\n";
    release_with_build_system(&[("configure.ac", configure), ("Makefile.am", make)], "PICK=CHOSEN");
}

const CONFIGURE_AC: &str =
    "AC_INIT([tiny], [1])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n";
const MAKEFILE_IN: &str = "all:\ninstall:\n\tsh build.sh\n";

#[test]
fn an_autogen_script_is_run_to_create_configure() {
    let script = "#!/bin/bash\n[[ $NOCONFIGURE ]] || exit\necho AC_INIT >init.m4; autoconf\n";
    let configure = CONFIGURE_AC.replace("AC_INIT([tiny], [1])", "m4_include([init.m4])");
    for (source, preparation) in
        [("configure.ac", ""), ("template.ac", "cp template.ac configure.ac; ")]
    {
        let lib = Library::new();
        lib.write("lib/autogen.sh", script.replace("autoconf", &format!("{preparation}autoconf")));
        lib.sh("chmod +x lib/autogen.sh");
        lib.use_build_system(&[(source, &configure), ("Makefile.in", MAKEFILE_IN)], "");
        assert_eq!(lib.packaged_build(&lib.release("")), 1918);
    }
}

#[test]
fn autoreconf_is_used_if_the_bootstrap_script_fails_or_creates_no_configure() {
    for (name, script) in [("autogen.sh", "echo no network; exit 1"), ("bootstrap", "true")] {
        let lib = Library::new();
        let files = [
            (name, script),
            ("configure.ac", CONFIGURE_AC),
            ("configure", "exit 1"),
            ("Makefile.in", MAKEFILE_IN),
        ];
        lib.use_build_system(&files, "");
        lib.release("");
    }
}

#[test]
fn a_handwritten_configure_gets_only_the_options_that_it_accepts() {
    let makefile = "include places.mk\nlibtiny.so.1: tiny.c\n\
        \t$(CC) -fPIC -shared -Wl,-soname,$@ -o $@ $<\n\
        install:\n\tinstall -D -t $(DESTDIR)$(libdir) libtiny.so.1\n";
    let libdir_case = "--libdir=*) libdir=${1#*=} ;;";
    for (help, more_cases, directory) in [
        ("--prefix=DIR", "", "/usr/lib"),
        ("--prefix=DIR --libdir=DIR", libdir_case, "/usr/lib/TRIPLET"),
        ("--prefix=DIR", libdir_case, "/usr/lib/TRIPLET"),
        ("see the manual", "--*=*) eval \"${1#--}\" ;;", "/usr/lib/TRIPLET"),
    ] {
        let configure = format!(
            r#"for option; do set -- "$option"; case $1 in
                --help) echo '{help}'; exit ;;
                --prefix=*) libdir=${{1#*=}}/lib ;;
                {more_cases}
                *) echo "unknown option $1"; exit 1 ;;
            esac; done; echo "libdir = $libdir" >places.mk"#
        );
        let lib = Library::new();
        lib.use_build_system(&[("configure", &configure), ("Makefile", makefile)], "");
        assert!(lib.check_result("configure").starts_with("passed"), "{help}");
        assert_eq!(lib.packaged_build(&lib.release("")), 1918);
        let directory = directory.replace("TRIPLET", &lib.sh("cc -dumpmachine"));
        lib.sh(&format!("test -f unpacked{directory}/libtiny.so.1"));
    }
}

#[test]
fn a_secret_is_redacted_even_where_the_log_splits_a_long_line() {
    let lib = Library::new();
    lib.write("token", "dummy-token-of-the-build");
    lib.set("project.tiny.build", "env.TOKEN = { file = 'token' }");
    let print = concat!(
        "for width in $(seq 16360 16390) $(seq 32740 32775); do ",
        r#"printf "%${width}s$TOKEN%20000s\n" | tr " " .; done"#
    );
    lib.edit("config.toml", "run = [", &format!("run = ['{print}', "));
    lib.release("");
    let log = lib.read("state/runs/1/log").replace('\n', "");
    assert_eq!(log.matches(".***.").count(), 67);
    assert_eq!(log.matches("dummy").count(), 0);
}

#[test]
fn make_is_recognised() {
    let make = "prefix = /usr/local\n\
        libdir = $(prefix)/lib\n\
        libtiny.so.1.0: tiny.c\n\
        \t$(CC) -D$(PICK) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -fPIC -shared \
        -Wl,-soname,libtiny.so.1 -o $@ $<\n\
        install:\n\
        \tinstall -D -t $(DESTDIR)$(libdir) libtiny.so.1.0\n\
        \tinstall -D -t $(DESTDIR)$(prefix)/include tiny.h\n";
    release_with_build_system(&[("Makefile", make)], "PICK=CHOSEN");
}

#[test]
fn a_build_gets_a_clean_git_checkout_and_only_the_configured_environment() {
    let lib = Library::new();
    lib.sh("cd lib; git tag -am Old upstream-0.9; git push -q --tags");
    let inspect = "git describe; git status --porcelain | wc -l; env; touch left-over";
    lib.edit(
        "config.toml",
        "run = [",
        &format!(
            "env = {{ GIVEN = \"plain\", TOKEN = {{ env = \"OURS\" }} }}\nrun = [{inspect:?}, "
        ),
    );
    for _ in 0..2 {
        Ran::of(lib.debwright("release --force").env("OURS", "dummy-token").env("STRAY", "1")).ok();
    }

    let commit = lib.git("rev-parse --short=12 main");
    let time = lib.git("log -1 --format=%ct");
    let mut log = lib.run("logs 2").ok().never_prints("STRAY").never_prints("dummy-token");
    for line in [
        &format!("upstream-0.9-2-g{commit}\n0"),
        &format!("SOURCE_DATE_EPOCH={time}"),
        "DEBWRIGHT_BUILD=1919",
        "DEBWRIGHT_VERSION=1.0.0+1919-1",
        "PREFIX=/usr",
        "GIVEN=plain",
        "TOKEN=***",
    ] {
        log = log.stdout_has(&format!("\n{line}\n"));
    }
}

#[test]
fn a_failed_build_is_explained_and_keeps_its_number_until_the_sources_change() {
    let lib = Library::new();
    lib.push("Break the build", "echo 'seq 100; echo no such luck >&2; exit 3' >>build.sh");
    let failed = lib
        .run("--json release")
        .exits(1)
        .stderr_has("the build step failed: `sh build.sh` exited with status 3")
        .stderr_has("| no such luck")
        .json();
    assert_eq!(failed["error"]["log_tail"].as_array().unwrap().len(), 30);
    assert_eq!(lib.run("--json release").exits(1).json()["run"], 1);
    assert_eq!(lib.bumps(), ["1.0.0+1918-1"]);
    assert!(lib.tags().is_empty());

    lib.push("Fix the build", "sed -i '$d' build.sh");
    assert_eq!(lib.json("release --dry-run")["build"]["new"], 1919);
    let report = lib.release("");
    assert_eq!(report["run"], 2);
    assert_eq!(lib.tags(), ["tiny/1.0.0+1919"]);
    assert_eq!(lib.json("show 1")["resumable"], false);
}

#[test]
fn a_build_without_a_shared_library_fails_and_keeps_its_number_after_a_config_fix() {
    let lib = Library::new();
    lib.write(
        "lib/build.sh",
        "cc -c tiny.c; mkdir -p $DESTDIR$LIBDIR; ar rc $DESTDIR$LIBDIR/libtiny.a tiny.o\n",
    );
    lib.push("Static only", "");
    lib.run("release").exits(1).stderr_has("no shared library").stderr_has("split = false");
    lib.set("project.tiny.package", "split = false");
    assert_eq!(lib.release("")["version"], "1.0.0+1918-1");
    assert_eq!(lib.json("release")["outcome"], "unchanged");
}

#[test]
fn missing_build_files_and_tools_are_found_before_the_push() {
    let lib = Library::new();
    lib.edit("config.toml", "run = [\"sh build.sh\"]", "env.PATH = \"/nowhere\"");
    lib.set("project.tiny.package", "license_file = \"COPYING\"");
    lib.run("release").exits(1).stderr_has("no CMakeLists.txt").stderr_has("COPYING");
    lib.push("CMake", "touch CMakeLists.txt COPYING");
    lib.run("release").exits(1).stderr_has("needs `cmake`");
    assert!(lib.bumps().is_empty());
}

/// Pushes a build that waits for a child process which ignores SIGTERM. Returns a `pgrep` pattern
/// that matches the child.
pub fn hang_the_build(lib: &Library) -> String {
    let seconds = format!("600.{}", rand::random::<u32>());
    lib.push(
        "Hang",
        &format!("echo \"(trap '' TERM; echo hanging; exec sleep {seconds}) & wait\" >build.sh"),
    );
    format!("^sleep {seconds}")
}

/// Waits until no process matches the `pgrep` pattern.
pub fn wait_until_gone(lib: &Library, pattern: &str) {
    wait_until("the build's processes end", || {
        lib.try_sh(&format!("pgrep -f '{pattern}'")).code == Some(1)
    });
}

/// Turns the sandbox off, and prepares the program with a bubblewrap that fails. Only the process
/// group then ties a build's processes together.
pub fn unsandboxed(lib: &Library, arguments: &str) -> Command {
    lib.sh("mkdir -p bin; ln -sf /bin/false bin/bwrap");
    if !lib.read("config.toml").contains("sandbox = false") {
        lib.set("project.tiny.build", "sandbox = false");
    }
    let mut command = lib.debwright(arguments);
    command.env("PATH", format!("{}:/usr/bin:/bin", lib.path("bin").display()));
    command
}

#[test]
fn a_timeout_ends_the_whole_process_group() {
    let lib = Library::new();
    let child = hang_the_build(&lib);
    lib.set("project.tiny.build", "timeout = \"1s\"");
    lib.run("release").exits(1).stderr_has("timed out after 1s");
    Ran::of(&mut unsandboxed(&lib, "release"))
        .exits(1)
        .stderr_has("without a sandbox")
        .stderr_has("timed out after 1s");
    wait_until_gone(&lib, &child);
}

#[test]
fn ctrl_c_ends_the_whole_process_group_and_cancel_ends_the_run() {
    let lib = Library::new();
    let child = hang_the_build(&lib);
    let mut first = lib.start_command("first", &mut unsandboxed(&lib, "--json release"));
    lib.wait_for_log(1, "hanging", 1);
    first.signal(Signal::SIGINT);
    assert_eq!(first.wait(), Some(1));
    wait_until_gone(&lib, &child);
    let report: Value = serde_json::from_str(&lib.read("first.out")).unwrap();
    assert_eq!(report["outcome"], "cancelled");
    assert_eq!(report["resumable"], true);

    let mut second = lib.start("second", "release");
    lib.wait_for_log(1, "hanging", 2);
    assert_eq!(lib.json("cancel 1")["resumable"], false);
    assert_eq!(second.wait(), Some(1));
    wait_until_gone(&lib, &child);
    lib.run("cancel 1").exits(1).stderr_has("already ended");
    assert_eq!(lib.json("release --dry-run")["build"]["new"], 1919);
}

#[test]
fn build_gives_the_same_bytes_anywhere_and_changes_nothing() {
    let lib = Library::new();
    let refs = lib.git("show-ref");
    let first = lib.json("build --out one");
    assert_eq!(first["version"], "1.0.0+1918-1~local");
    lib.sh("cd one; sha256sum --quiet -c SHA256SUMS");
    assert_eq!(lib.git("show-ref"), refs);
    assert_eq!(lib.json("history")["runs"], json!([]));
    assert!(!lib.path("state/apt/dists").exists());

    // Build again with another user, directory, time zone, umask and thread count. There is also no
    // sandbox, which would give both builds the same path.
    unsandboxed(&lib, "");
    lib.sh("mkdir -p far/away; cp -r lib.git config.toml far/away; cp $DEBWRIGHT program; \
        chown -R 65534 far; chmod 755 .");
    let command = "umask 077; PATH=$PWD/bin:$PATH HOME=$PWD/far TZ=Asia/Tokyo taskset -c 0 setpriv \
        --reuid=65534 --regid=65534 --clear-groups ./program -c far/away/config.toml --json \
        build --out far/two";
    let second = lib.try_sh(command).ok().stderr_has("without a sandbox").json();
    let third = Ran::of(&mut unsandboxed(&lib, "--json build --out three")).ok().json();
    assert_eq!(checksums(&second), checksums(&third));
    assert_eq!(checksums(&first), checksums(&third));
}

#[test]
fn reproduce_uses_the_frozen_plan_and_reports_a_build_that_differs() {
    let lib = Library::new();
    lib.release("");
    lib.push("Add a symbol", "echo 'int tiny_more(void) { return 1; }' >>tiny.c");
    let second = lib.release("");
    let manifest: Value =
        serde_json::from_str(&lib.read("state/runs/2/packages/manifest.json")).unwrap();
    assert_eq!(manifest["commit"], second["commit"]);
    assert_eq!(manifest["baseline"], "1.0.0+1918-1");
    assert!(manifest["toolchain"]["tools"]["cc"].is_string());
    let toolchain_packages = manifest["toolchain"]["packages"].as_object().unwrap();
    assert!(toolchain_packages.keys().any(|name| name.starts_with("libc6-dev:")));

    lib.push("Vary", "echo 'date +%N >$DESTDIR$PREFIX/include/stamp.h' >>build.sh");
    lib.set("project.tiny.package", "compression = \"gzip\"");
    lib.release("");
    lib.sh("rm -r state/projects");
    lib.run("reproduce 2").ok().stdout_has("identical");
    let result = lib.run("--json reproduce 3").exits(1).json();
    let differing: Vec<_> = result["packages"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|package| package["sha256"] != package["rebuilt_sha256"])
        .map(|package| &package["name"])
        .collect();
    assert_eq!(differing, ["libtiny-dev"]);
}
