//! Series under /opt that install side by side, with real apt and the real loader.

use super::fixture::*;
use crate::support::debian::{bookworm, builder};
use crate::support::library::Library;

const SERIES: &str = "prefix = '/opt/gpu-{major}.{minor}'\nside_by_side = true";
/// A shell line that writes a program which prints the result of `bottom_call`.
const WRITE_PROGRAM: &str = "echo '#include <stdio.h>\n\
     int bottom_call(void); int main(void) { printf(\"%d \", bottom_call()); }' >/tmp/p.c\n";

fn set_base(library: &Library, project: &str, from: &str, to: &str) {
    let table = |base| {
        format!(
            "[project.{project}.version]\nfile = 'versions.hpp'\nmacro = 'BUILD'\nbase = '{base}'"
        )
    };
    library.edit("config.toml", &table(from), &table(to));
}

/// Copies the repository, and returns shell lines that make a client use the copy.
fn snapshot(library: &Library, name: &str) -> String {
    library.sh(&format!("cp -a state/apt {name}"));
    use_channel(&format!("../../{name}"), "nightly")
}

#[test]
fn two_series_install_together_and_each_program_loads_its_own_series() {
    let library = stack(&PAIR[1..]);
    library.set("project.bottom.package", SERIES);
    library.set(
        "project.bottom.package",
        "packages.gpu-runtime = { meta = true, depends = ['libbottom1 (= {version})'] }",
    );
    library.push_in(
        "bottom",
        "Add a rule",
        "echo 'install -D -m644 LICENSE $DESTDIR/etc/udev/rules.d/gpu.rules' >>build.sh",
    );
    set_base(&library, "bottom", "1.0.0", "6.2.0");
    let old = library.json("release bottom");
    assert_eq!(
        package_field(&library, &old, "gpu-runtime-6.2", "Depends"),
        "libbottom1-6.2 (= 6.2.0+101-1)"
    );
    set_base(&library, "bottom", "6.2.0", "6.3.0");
    assert_eq!(library.json("release bottom")["warnings"], serde_json::json!([]));
    let use_snapshot = snapshot(&library, "first");

    // The older series continues as a separate project.
    library.sh("git clone -q --bare bottom.git old.git; git clone -q old.git old");
    library.push_in("old", "Fix the old series", "sed -i s/102/500/ versions.hpp");
    let table = project_tables("older", "old", &[]);
    library.append("config.toml", &format!("{table}{SERIES}\n"));
    set_base(&library, "older", "1.0.0", "6.2.1");
    let patch = library.json("release older");
    assert!(patch["checks"].to_string().contains("6.2.0+101-1"), "{}", patch["checks"]);
    assert!(!patch["checks"].to_string().contains("6.3.0"), "{}", patch["checks"]);
    library.run("promote --all --from nightly --to stable").ok();
    library.run("repo verify").ok().never_prints("cannot install");

    let script = format!(
        "{use_snapshot}apt-get -qq install libbottom-dev libbottom-dev-6.2 \
         libbottom1-6.2-dbgsym libbottom1-6.3-dbgsym gpu-runtime >&2
        {WRITE_PROGRAM}for series in 6.2 6.3; do
            cc -o /tmp/$series /tmp/p.c $(pkg-config --libs \
            /opt/gpu-$series/lib/pkgconfig/bottom.pc)
        done
        all() {{ /tmp/6.2; /tmp/6.3; ./say libbottom.so.1 bottom_call; }}
        all
        dpkg -L libbottom1-6.2 libbottom-dev-6.2 | \
        grep -v '^/opt/gpu-6.2\\|^/usr/share/\\(doc\\|lintian\\)' | sort -u | xargs
        {}apt-get -qq dist-upgrade >&2; all
        apt-get -qq purge 'libbottom1-6.2' >&2; /tmp/6.3; ./say libbottom.so.1 bottom_call; \
        ls /opt; dpkg --verify libbottom1-6.3 libbottom1",
        use_channel("", "nightly")
    );
    assert_eq!(
        library.in_root(&builder("bookworm"), &script).ok().stdout,
        "101 102 102\n/. /opt /usr /usr/share\n501 102 102\n102 102\ngpu-6.3\n"
    );
}

#[test]
fn a_rollback_in_an_older_series_does_not_downgrade_the_unversioned_packages() {
    let library = stack(&PAIR[1..]);
    library.set("project.bottom.package", SERIES);
    library.json("release");
    set_base(&library, "bottom", "1.0.0", "1.1.0");
    let newer = library.json("release");
    let types = newer["checks"].as_array().unwrap().iter().find(|check| check["name"] == "types");
    assert_eq!(types.unwrap()["status"], "passed", "debug files are found by their paths");
    library.append("config.toml", &format!("{}{SERIES}\n", project_tables("older", "bottom", &[])));
    library.json("release older");
    let rollback = library.json("rollback --project older");
    assert_eq!(rollback["replaced_by"], "1.0.0+101-1");
    let command = text(&rollback["downgrade_command"]);
    assert!(command.contains(" libbottom1-1.0=1.0.0+101-1"), "{command}");
    assert!(!command.contains(" libbottom1="), "{command}");
}

#[test]
fn package_names_and_file_patterns_accept_placeholders() {
    let library = stack(&PAIR[1..]);
    let keys = "packages.libbottom1.name = 'gpu{major}.{minor}-lib'
        packages.'gpu-{major}.{minor}' = { meta = true, depends = ['libbottom1', 'other{major}'] }
        packages.gpu-headers.files = ['opt/gpu-{major}.{minor}/include']";
    library.set("project.bottom.package", &format!("{SERIES}\n{keys}"));
    library.set("project.bottom.verify", "install = false");
    let run = library.json("release");
    assert_eq!(package_field(&library, &run, "gpu-1.0", "Depends"), "gpu1.0-lib, other1");
    assert_eq!(
        package_field(&library, &run, "libbottom1", "Depends"),
        "gpu1.0-lib (= 1.0.0+101-1)"
    );
    assert_eq!(
        package_field(&library, &run, "gpu-headers", "Depends"),
        "gpu-headers-1.0 (= 1.0.0+101-1)"
    );
}

#[test]
fn a_metapackage_that_misnames_a_sibling_fails_the_release() {
    let library = stack(&PAIR[1..]);
    library.set(
        "project.bottom.package",
        "packages.gpu = { meta = true, depends = ['libbottom2 (= {version})'] }",
    );
    library.run("release").exits(1).stderr_has("but the release has only libbottom1, ");
}

#[test]
fn files_can_move_within_a_series() {
    let library = stack(&PAIR[1..]);
    library.set("project.bottom.package", SERIES);
    library.json("release");
    let table = "[project.bottom.package.packages.gpu-headers]\nfiles = ['opt/*/include']\n";
    library.append("config.toml", table);
    library.run("release").exits(1).stderr_has("Replaces and Breaks on \"libbottom-dev-1.0");
    let relation = "['libbottom-dev-{major}.{minor} (<< {version})']";
    library.append("config.toml", &format!("breaks = {relation}\nreplaces = {relation}\n"));
    let run = library.json("release");
    let replaces = package_field(&library, &run, "gpu-headers-1.0", "Replaces");
    assert!(replaces.starts_with("libbottom-dev-1.0"));
}

#[test]
fn debug_packages_of_identical_code_install_together() {
    let library = stack(&PAIR[1..]);
    library.set("project.bottom.package", SERIES);
    library
        .sh("cd bottom; cc -g -shared -fPIC -Wl,--build-id,-soname,libbottom.so.1 -o ../lib.so \
             bottom.c");
    for series in ["6.2", "6.3"] {
        library.sh(&format!("install -D lib.so {series}/opt/gpu-{series}/lib/libbottom.so.1"));
        library.run(&format!("pack {series} --version {series}.0-1 --out out")).ok();
    }
    let script =
        "apt-get -qq install ./out/libbottom1-6.*.deb >&2; find /usr/lib/debug -type f | sort";
    assert_eq!(
        library.in_root(&bookworm(), script).ok().stdout,
        "/usr/lib/debug/opt/gpu-6.2/lib/libbottom.so.1.debug\n\
         /usr/lib/debug/opt/gpu-6.3/lib/libbottom.so.1.debug\n"
    );
}

#[test]
fn a_series_replaces_the_unversioned_packages_that_had_its_files() {
    let library = stack(&PAIR[1..]);
    library.set("project.bottom.package", "prefix = '/opt/gpu-{major}.{minor}'");
    library.json("release");
    let use_snapshot = snapshot(&library, "first");
    library.set("project.bottom.package", "side_by_side = true");
    library.json("release");
    push_comment(&library, "bottom");
    let third = library.json("release");
    for name in ["Breaks", "Replaces"] {
        assert_eq!(
            package_field(&library, &third, "libbottom1-1.0", name),
            "libbottom1 (<< 1.0.0+102-1)"
        );
    }
    let script = format!(
        "{use_snapshot}apt-get -qq install libbottom-dev >&2\n{}apt-get -qq dist-upgrade >&2
        ./say libbottom.so.1 bottom_call; ls /etc/ld.so.conf.d | grep -c gpu",
        use_channel("", "nightly")
    );
    assert_eq!(library.in_root(&bookworm(), &script).ok().stdout, "103\n1\n");
}

/// While `app` is still in the older series, its ld.so.conf entry names a directory that contains
/// the older `bottom`.
#[test]
fn the_newest_library_is_loaded_while_a_stack_moves_to_a_new_series() {
    let library = stack(&PAIR);
    library.set("apt", "keep = 1");
    for project in ["app", "bottom"] {
        library.set(&format!("project.{project}.package"), SERIES);
        library.add_distributions(project, &[("debian12", "'amd64'")]);
    }
    let app = &library.json("release --all")["runs"][1];
    assert_eq!(app["warnings"], serde_json::json!([]));
    assert!(package_field(&library, app, "libapp1-1.0", "Depends").contains("libbottom1-1.0 (>= "));
    assert!(
        package_field(&library, app, "libapp-dev-1.0", "Depends").contains("libbottom-dev-1.0")
    );
    set_base(&library, "bottom", "1.0.0", "1.10.0");
    library.json("release bottom");
    let script = use_channel("debian12", "nightly")
        + "apt-get -qq install libapp1 libbottom1 >&2; ./say libbottom.so.1 bottom_call; \
             ./say libapp.so.1 app_call";
    assert_eq!(library.in_root(&bookworm(), &script).ok().stdout, "102\n101\n");

    // Once `app` is built against the newer series, it must not load the older `bottom` from its
    // own directory.
    library.json("release app");
    let with_both_series = script.replace("install libapp1", "install libbottom1-1.0 libapp1");
    assert_eq!(library.in_root(&bookworm(), &with_both_series).ok().stdout, "102\n102\n");
    set_base(&library, "app", "1.0.0", "1.10.0");
    assert_eq!(library.json("release app")["warnings"], serde_json::json!([]));
    assert_eq!(library.in_root(&bookworm(), &script).ok().stdout, "102\n102\n");
}

#[test]
fn a_program_that_cmake_installs_keeps_its_series() {
    let library = stack(&PAIR[1..]);
    library.set("project.bottom.package", SERIES);
    library.edit("config.toml", "run = ['sh build.sh']", "");
    library.write(
        "bottom/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)\nproject(bottom C)\ninclude(GNUInstallDirs)
        add_library(bottom SHARED bottom.c)\nset_target_properties(bottom PROPERTIES SOVERSION 1)
        install(TARGETS bottom EXPORT bottom INCLUDES DESTINATION include)\n\
        install(FILES bottom.h TYPE INCLUDE)
        install(EXPORT bottom FILE bottom-config.cmake NAMESPACE bottom:: DESTINATION \
        lib/cmake/bottom)\n",
    );
    library.push_in("bottom", "Use CMake", "");
    library.json("release");
    library.write(
        "user/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)\nproject(user C)\nfind_package(bottom REQUIRED)
        add_executable(user p.c)\ntarget_link_libraries(user bottom::bottom)\n\
        install(TARGETS user)\n",
    );
    library.write("user/p.c", "int bottom_call(void); int main(void) { return !bottom_call(); }\n");
    let runpath =
        library.sh("for deb in state/runs/1/packages/*-1.0_*.deb; do dpkg-deb -x $deb tree; done
        cmake -S user -B objects -DCMAKE_PREFIX_PATH=$PWD/tree/opt/gpu-1.0 >&2; \
        cmake --build objects >&2
        cmake --install objects --prefix installed >&2; readelf -d installed/bin/user | \
        grep RUNPATH");
    assert!(runpath.ends_with("[/opt/gpu-1.0/lib]"), "{runpath}");
}
