//! The parts of a driver besides its library: kernel modules, rules, services and capabilities.

use crate::fixture::Project;

const MODULE: &str = r#"put usr/src/gpu-drv-1.2/dkms.conf 'PACKAGE_NAME="gpu-drv"'
put usr/src/gpu-drv-1.2/include/gpu.h; put usr/src/gpu-drv-1.2/gpu.c
put lib/firmware/gpu/include/code.bin
"#;

fn script(project: &Project, package: &str, name: &str) -> String {
    project.sh(&format!("dpkg-deb -I out/{package}_*.deb {name}"))
}

#[test]
fn the_source_of_a_module_becomes_one_package_that_registers_it() {
    let project = Project::new("");
    project.stage(&format!("{MODULE} library $LIB/libgpu.so.1 libgpu.so.1; put usr/include/gpu.h"));
    project.pack();
    assert_eq!(
        project.package_names(),
        "gpu-drv-dkms libgpu-common libgpu-dev libgpu1 libgpu1-dbgsym"
    );
    assert_eq!(project.package_files("gpu-drv-dkms").len(), 3);
    assert_eq!(project.package_files("libgpu-common"), ["usr/lib/firmware/gpu/include/code.bin"]);
    assert_eq!(project.package_field("gpu-drv-dkms", "Depends"), "dkms, libgpu-common (>= 1.0-1)");
    assert_eq!(project.package_field("gpu-drv-dkms", "Architecture"), "all");
    assert!(script(&project, "gpu-drv-dkms", "postinst").contains("common.postinst gpu-drv 1.2 "));
    assert!(script(&project, "gpu-drv-dkms", "prerm").contains("dkms remove -m gpu-drv -v 1.2 "));
}

#[test]
fn a_module_without_a_library_gets_its_firmware_too() {
    let project = Project::new("");
    project.stage(MODULE);
    project.pack();
    assert_eq!(project.package_names(), "gpu-drv-dkms");

    project.stage("mv stage/usr/src/gpu-drv{-1.2,}");
    project.pack_error().mentions("not named NAME-VERSION");
}

#[test]
fn a_ready_made_module_is_kept_as_it_is_and_is_indexed() {
    let project = Project::new("");
    project.stage(
        "library $LIB/libgpu.so.1 libgpu.so.1; mkdir -p stage/lib/modules/6.1.0-9-x/extra
        gcc -g -c answer.c -o gpu.ko; echo signature >>gpu.ko
        cp gpu.ko stage/lib/modules/6.1.0-9-x/extra",
    );
    project.pack();
    project
        .sh("dpkg-deb -x out/libgpu-modules_*.deb x; cmp gpu.ko x/usr/lib/modules/*/extra/gpu.ko");
    assert_ne!(project.package_field("libgpu-modules", "Architecture"), "all");
    for name in ["postinst", "postrm"] {
        let command = "depmod -a -F /boot/System.map-6.1.0-9-x 6.1.0-9-x";
        assert!(script(&project, "libgpu-modules", name).contains(command));
    }
}

#[test]
fn rules_and_units_in_the_multiarch_directory_move_to_where_the_system_looks() {
    let project = Project::new("");
    project.stage(
        "library $LIB/libgpu.so.1 libgpu.so.1
        put $LIB/udev/rules.d/70-gpu.rules; put $LIB/systemd/system/gpu.service",
    );
    project.pack();
    assert_eq!(project.package_files("libgpu-common"), ["usr/lib/udev/rules.d/70-gpu.rules"]);
    assert_eq!(project.package_files("libgpu-bin"), ["usr/lib/systemd/system/gpu.service"]);
}

#[test]
fn the_generated_commands_go_where_a_script_of_the_project_asks_for_them() {
    let project = Project::new("split = false\nscripts.postinst = 'postinst'");
    project.stage("put usr/lib/tmpfiles.d/gpu.conf");
    project.write("postinst", "#!/bin/sh\r\necho first\r\n#DEBHELPER#\r\nexit 0\r\n");
    project.pack();
    let text = script(&project, "gpu", "postinst");
    let lines: Vec<_> = text.lines().collect();
    assert!(lines[1] == "echo first" && lines[3].contains("systemd-tmpfiles"), "{text}");

    project.write("postinst", "#!/usr/bin/perl\n");
    project.pack_error().mentions("is not a shell script");
}

#[test]
fn capabilities_for_a_file_that_is_not_staged_are_refused() {
    let project = Project::new("capabilities = { 'usr/bin/gpu-smi' = 'cap_sys_nice+ep' }");
    project.stage("library $LIB/libgpu.so.1 libgpu.so.1");
    project.pack_error().mentions("names usr/bin/gpu-smi, which is not a staged file");
}

#[test]
fn headers_alone_give_a_development_package() {
    let project = Project::new("");
    project.stage("put usr/include/gpu.hpp; put usr/share/gpu/schema.json");
    project.pack();
    assert_eq!(project.package_names(), "libgpu-dev");
}

#[test]
fn a_vulkan_layer_alone_gives_one_package_with_its_manifest() {
    let project = Project::new("");
    project.stage(
        r#"library $LIB/libVkLayer_gpu.so ''
        put usr/share/vulkan/explicit_layer.d/gpu.json '{"library_path": "libVkLayer_gpu.so"}'"#,
    );
    project.pack().has_no_warnings();
    assert_eq!(project.package_names(), "gpu gpu-dbgsym");
    assert_eq!(project.package_files("gpu").len(), 2);
}

#[test]
fn static_libraries_with_intermediate_code_still_link() {
    for flags in ["-flto -ffat-lto-objects", "-flto"] {
        let project = Project::new("");
        project.stage(&format!(
            "library $LIB/libgpu.so.1 libgpu.so.1
            gcc -g -O2 {flags} -c answer.c; gcc-ar rcs stage/$LIB/libgpu.a answer.o"
        ));
        project.pack();
        let output = project.stage(
            "dpkg-deb -x out/libgpu-dev_*.deb x
            program ./plain x/$LIB/libgpu.a; program ./whole -flto x/$LIB/libgpu.a
            ./plain; ./whole",
        );
        assert_eq!(output, "42\n42", "{flags}");
    }
}

#[test]
fn a_sysusers_file_that_would_fail_the_installation_is_refused() {
    let project = Project::new("");
    project.stage("put usr/lib/sysusers.d/gpu.conf 'user gpu'");
    project.pack_error().mentions("unknown type \"user\"");
}
