//! The `Depends` field, which follows from the ELF files, and the checks of RUNPATHs.

use crate::fixture::Project;

#[test]
fn depends_follow_what_the_library_is_linked_to() {
    let project = Project::new("");
    for (symbol, soname, expected, absent) in [
        ("numa_available", "libnuma.so.1", "libnuma1 (>= ", "zlib"),
        ("gzopen", "libz.so.1", "zlib1g (>= ", "numa"),
    ] {
        project.stage(&format!(
            "MORE='int {symbol}(); int call(void) {{ return {symbol}(); }}' \
             library $LIB/libgpu.so.1 libgpu.so.1 -l:{soname}"
        ));
        project.pack();
        let depends = project.package_field("libgpu1", "Depends");
        assert!(depends.contains(expected) && !depends.contains(absent), "{depends}");
    }
}

#[test]
fn an_import_with_a_very_long_name_does_not_hide_other_imports() {
    let project = Project::new("");
    let long = "n".repeat(5000);
    project.stage(&format!(
        "MORE='int {long}(), gzopen64(); int call(void) {{ return {long}() + gzopen64(); }}' \
         library $LIB/libgpu.so.1 libgpu.so.1 -l:libz.so.1"
    ));
    project.pack();
    let depends = project.package_field("libgpu1", "Depends");
    assert!(depends.contains("zlib1g (>= 1:1.2.3.3)"), "{depends}");
}

#[test]
fn an_unresolved_library_is_an_error_that_names_it() {
    let project = Project::new("");
    project.stage(
        "library libs/libdep.so.2 libdep.so.2; mv stage/libs .
        library $LIB/libgpu.so.1 libgpu.so.1 -Wl,--no-as-needed libs/libdep.so.2",
    );
    project.pack_error().mentions("libgpu.so.1 needs the library libdep.so.2");
    project.configure("auto_depends = false\ndepends = ['libdep2']");
    project.pack();
    assert_eq!(project.package_field("libgpu1", "Depends"), "libdep2");
}

#[test]
fn a_private_copy_outside_the_search_path_does_not_hide_the_system_library() {
    let project = Project::new("");
    project.stage(
        "library $LIB/gpu/libz.so.1 libz.so.1
        library $LIB/libgpu.so.1 libgpu.so.1 -Wl,--no-as-needed -l:libz.so.1",
    );
    project.pack();
    assert!(project.package_field("libgpu1", "Depends").contains("zlib1g"));
}

#[test]
fn the_development_package_depends_on_what_its_pkg_config_file_requires() {
    let project = Project::new("");
    project.stage(
        r"library $LIB/libgpu.so.1 libgpu.so.1; put $LIB/pkgconfig/gpu-base.pc
        put $LIB/pkgconfig/gpu.pc $'Requires: gpu-base, libdrm >= 2.4\nRequires.private: absent'",
    );
    project
        .pack()
        .warns("requires absent")
        .does_not_warn("requires gpu-base")
        .does_not_warn("requires 2");
    assert_eq!(project.package_field("libgpu-dev", "Depends"), "libdrm-dev, libgpu1 (= 1.0-1)");
}

#[test]
fn a_runpath_into_the_build_directory_is_refused() {
    let project = Project::new("");
    for directory in ["$PWD/stage/usr/lib", "/usr/lib:/tmp/build/src"] {
        project.stage(&format!("library $LIB/libgpu.so.1 libgpu.so.1 -Wl,-rpath,{directory}"));
        project.pack_error().mentions("libgpu.so.1 has the RUNPATH").mentions("build directory");
    }
    project.stage("library $LIB/libgpu.so.1 libgpu.so.1 -Wl,-rpath,lib");
    project.pack_error().mentions("RUNPATH \"lib\"");
    project.stage("library $LIB/libgpu.so.1 libgpu.so.1 -Wl,-rpath,/srv/lib");
    project.pack().warns("RUNPATH \"/srv/lib\"");
    project.stage("library $LIB/libgpu.so.1 libgpu.so.1 '-Wl,-rpath,$ORIGIN/gpu:/opt/gpu/lib'");
    project.pack().does_not_warn("RUNPATH");
}
