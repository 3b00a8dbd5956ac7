//! Depends from the ELF files, and RUNPATHs.

use super::project;

#[test]
fn depends_follow_what_the_library_is_linked_to() {
    let s = project("");
    for (symbol, soname, wanted, unwanted) in [
        ("numa_available", "libnuma.so.1", "libnuma1 (>= ", "zlib"),
        ("gzopen", "libz.so.1", "zlib1g (>= ", "numa"),
    ] {
        s.staging(&format!(
            "MORE='int {symbol}(); int call(void) {{ return {symbol}(); }}' library $LIB/libgpu.so.1 libgpu.so.1 -l:{soname}"
        ));
        s.pack_stage().ok();
        let depends = s.package_field("libgpu1", "Depends");
        assert!(depends.contains(wanted) && !depends.contains(unwanted), "{depends}");
    }
}

#[test]
fn an_import_with_a_very_long_name_hides_no_other() {
    let s = project("");
    let long = "n".repeat(5000);
    s.staging(&format!(
        "MORE='int {long}(), gzopen64(); int call(void) {{ return {long}() + gzopen64(); }}' library $LIB/libgpu.so.1 libgpu.so.1 -l:libz.so.1"
    ));
    s.pack_stage().ok();
    let depends = s.package_field("libgpu1", "Depends");
    assert!(depends.contains("zlib1g (>= 1:1.2.3.3)"), "{depends}");
}

#[test]
fn an_unresolved_library_is_an_error_that_names_it() {
    let s = project("");
    s.staging(
        "library libs/libdep.so.2 libdep.so.2; mv stage/libs .
        library $LIB/libgpu.so.1 libgpu.so.1 -Wl,--no-as-needed libs/libdep.so.2",
    );
    s.pack_stage().exits(1).stderr_has("libgpu.so.1 needs the library libdep.so.2");
    s.configure_package("auto_depends = false\ndepends = ['libdep2']");
    s.pack_stage().ok();
    assert_eq!(s.package_field("libgpu1", "Depends"), "libdep2");
}

#[test]
fn a_private_copy_out_of_reach_does_not_hide_the_system_library() {
    let s = project("");
    s.staging(
        "library $LIB/gpu/libz.so.1 libz.so.1
        library $LIB/libgpu.so.1 libgpu.so.1 -Wl,--no-as-needed -l:libz.so.1",
    );
    s.pack_stage().ok();
    assert!(s.package_field("libgpu1", "Depends").contains("zlib1g"));
}

#[test]
fn the_development_package_needs_what_its_pkg_config_file_requires() {
    let s = project("");
    s.staging(
        r"library $LIB/libgpu.so.1 libgpu.so.1; put $LIB/pkgconfig/gpu-base.pc
        put $LIB/pkgconfig/gpu.pc $'Requires: gpu-base, libdrm >= 2.4\nRequires.private: absent'",
    );
    s.pack_stage()
        .ok()
        .stderr_has("requires absent")
        .never_prints("requires gpu-base")
        .never_prints("requires 2");
    assert_eq!(s.package_field("libgpu-dev", "Depends"), "libdrm-dev, libgpu1 (= 1.0-1)");
}

#[test]
fn a_runpath_into_the_build_directory_is_caught() {
    let s = project("");
    for directory in ["$PWD/stage/usr/lib", "/usr/lib:/tmp/build/src"] {
        s.staging(&format!("library $LIB/libgpu.so.1 libgpu.so.1 -Wl,-rpath,{directory}"));
        s.pack_stage()
            .exits(1)
            .stderr_has("libgpu.so.1 has the RUNPATH")
            .stderr_has("build directory");
    }
    s.staging("library $LIB/libgpu.so.1 libgpu.so.1 -Wl,-rpath,lib");
    s.pack_stage().exits(1).stderr_has("RUNPATH \"lib\"");
    s.staging("library $LIB/libgpu.so.1 libgpu.so.1 -Wl,-rpath,/srv/lib");
    s.pack_stage().ok().stderr_has("RUNPATH \"/srv/lib\"");
    s.staging("library $LIB/libgpu.so.1 libgpu.so.1 '-Wl,-rpath,$ORIGIN/gpu:/opt/gpu/lib'");
    s.pack_stage().ok().never_prints("RUNPATH");
}
