//! What a package loads at run time without linking it: libraries, interpreters and modules.

use crate::fixture::Project;

/// Returns a project with a library, and with a program that has this text.
fn with_script(text: &str) -> Project {
    let project = Project::new("");
    project.stage("library $LIB/libgpu.so.1 libgpu.so.1");
    project.write("stage/usr/bin/gpu-info", text);
    project
}

#[test]
fn a_development_link_that_the_code_opens_is_shipped_with_its_library() {
    let project = Project::new("");
    project.stage(
        r#"library $LIB/libwind.so.2 libwind.so.2; put usr/include/gpu.h
        MORE='void *dlopen(const char *, int); void *blow(void) { return dlopen("libwind.so", 2); }' \
            library $LIB/libgpu.so.1 libgpu.so.1"#,
    );
    project.pack();
    assert!(project.package_files("libwind2").contains(&"LIB/libwind.so -> libwind.so.2".into()));
    assert!(project.package_files("libgpu-dev").contains(&"LIB/libgpu.so -> libgpu.so.1".into()));
    assert!(project.package_field("libgpu1", "Depends").contains("libwind2 (= 1.0-1)"));
}

#[test]
fn an_interpreter_is_depended_on_although_the_build_system_lacks_it() {
    let project = with_script("#!/usr/bin/env fish\n");
    project.pack();
    assert_eq!(project.package_field("libgpu-bin", "Depends"), "fish");
}

#[test]
fn an_unknown_interpreter_is_refused_until_the_config_names_its_package() {
    let project = with_script("#!/usr/bin/gpulang\n");
    project.pack_error().mentions("usr/bin/gpu-info needs the interpreter /usr/bin/gpulang");
    project.configure("packages.libgpu-bin.depends = ['gpulang']");
    project.pack();
}

#[test]
fn the_modules_that_a_python_program_imports_are_depended_on() {
    let project =
        with_script("#!/usr/bin/python3\nimport os, yaml\nimport gpu.tools, unheard_of\n");
    project.stage("put usr/lib/python3/dist-packages/gpu/tools.py");
    project.pack().warns("imports the Python module unheard_of").does_not_warn("module gpu");
    assert_eq!(
        project.package_field("libgpu-bin", "Depends"),
        "python3, python3-gpu (= 1.0-1), python3-yaml"
    );
}
