//! How a staging tree is split into packages, and which files each package gets.

use crate::fixture::Project;

#[test]
fn a_single_library_gets_its_links_and_three_packages() {
    let project = Project::new("");
    project.stage("library $LIB/libgpu.so.1.0.6 libgpu.so.1; cp -a stage before");
    project.pack();

    assert_eq!(project.package_names(), "libgpu-dev libgpu1 libgpu1-dbgsym");
    assert_eq!(
        project.package_files("libgpu1"),
        ["LIB/libgpu.so.1.0.6", "LIB/libgpu.so.1 -> libgpu.so.1.0.6"]
    );
    assert_eq!(project.package_files("libgpu-dev"), ["LIB/libgpu.so -> libgpu.so.1"]);
    assert_eq!(project.package_field("libgpu-dev", "Depends"), "libgpu1 (= 1.0-1)");
    assert_eq!(project.package_field("libgpu1", "Multi-Arch"), "same");
    assert_eq!(project.sh("dpkg-deb -I out/libgpu1_* triggers"), "activate-noawait ldconfig");

    project.sh("diff -r before stage");
}

#[test]
fn libraries_programs_plugins_and_data_get_separate_packages() {
    let project = Project::new("");
    project.stage(
        r#"MORE='int puts(const char *); void hello(void) { puts("hello"); }'
        library $LIB/gpu-1/libinner.so.0 libinner.so.0
        library $LIB/libgpu.so.1 libgpu.so.1 -Wl,--no-as-needed stage/$LIB/gpu-1/libinner.so.0 \
            '-Wl,-rpath,$ORIGIN/gpu-1'
        library $LIB/libgpu_x11.so.2 libgpu_x11.so.2 -Wl,--no-as-needed stage/$LIB/libgpu.so.1
        library $LIB/gpu/fast.so "" -Wl,--no-as-needed stage/$LIB/libgpu.so.1
        program stage/usr/bin/gpu-info stage/$LIB/libgpu.so.1
        gcc -g -c answer.c; ar rc stage/$LIB/libgpu.a answer.o
        put usr/include/gpu.h; put usr/share/gpu/ids; put etc/gpu.conf
        put usr/share/man/man1/gpu-info.1 $'.TH GPU-INFO 1\n.SH NAME\ngpu-info \\- show the GPU'
        cp /usr/share/common-licenses/Apache-2.0 LICENSE
        echo 'Copyright 2020 Example Ltd' >COPYRIGHT"#,
    );
    project.pack().has_no_warnings();
    assert_eq!(project.package_files("libgpu1"), ["LIB/gpu-1/libinner.so.0", "LIB/libgpu.so.1"]);
    assert_eq!(project.package_files("libgpu-x11-2"), ["LIB/libgpu_x11.so.2"]);
    assert_eq!(project.package_files("libgpu-plugins"), ["LIB/gpu/fast.so"]);
    assert_eq!(
        project.package_files("libgpu-bin"),
        ["usr/bin/gpu-info", "usr/share/man/man1/gpu-info.1.gz"]
    );
    assert_eq!(project.package_files("libgpu-common"), ["etc/gpu.conf", "usr/share/gpu/ids"]);
    assert_eq!(
        project.package_files("libgpu-dev"),
        [
            "usr/include/gpu.h",
            "LIB/libgpu.a",
            "LIB/libgpu.so -> libgpu.so.1",
            "LIB/libgpu_x11.so -> libgpu_x11.so.2"
        ]
    );
    assert_eq!(project.package_field("libgpu-common", "Architecture"), "all");
    assert_eq!(project.package_field("libgpu1", "Recommends"), "libgpu-plugins");
    assert!(project.package_field("libgpu1", "Depends").contains("libgpu-common (>= 1.0-1)"));
    for dependant in ["libgpu-bin", "libgpu-plugins", "libgpu-x11-2"] {
        assert!(
            project.package_field(dependant, "Depends").contains("libgpu1 (= 1.0-1)"),
            "{dependant}"
        );
    }
    project.assert_passes_lintian();
}

#[test]
fn packages_are_named_after_the_soname() {
    for (soname, packages) in [
        ("libGPU2.so.1", "libgpu2-1 libgpu2-dev"),
        ("libgpu-1.2.so", "libgpu-1.2 libgpu-dev"),
        ("libgpu.so", "libgpu"),
    ] {
        let project = Project::new("strip = false");
        project.stage(&format!("library $LIB/{soname} {soname}"));
        project.pack();
        assert_eq!(project.package_names(), packages);
    }
}

#[test]
fn copies_absolute_links_and_unversioned_files_become_the_usual_links() {
    let usual = ["LIB/libgpu.so.1.0", "LIB/libgpu.so.1 -> libgpu.so.1.0"];
    for (script, runtime_files) in [
        (
            "library $L.1.0 libgpu.so.1; cp stage/$L.1.0 stage/$L.1; cp stage/$L.1.0 stage/$L",
            &usual[..],
        ),
        (
            "library $L.1.0 libgpu.so.1; ln -s $PWD/stage/$L.1.0 stage/$L.1; ln -s /$L.1 stage/$L",
            &usual,
        ),
        ("library $L libgpu.so.1", &["LIB/libgpu.so.1"]),
        ("library $L libgpu.so.1; ln -s libgpu.so stage/$L.1", &["LIB/libgpu.so.1"]),
    ] {
        let project = Project::new("");
        project.stage(&format!("L=$LIB/libgpu.so; {script}"));
        project.pack();
        assert_eq!(project.package_files("libgpu1"), runtime_files, "{script}");
        assert!(project.package_files("libgpu-dev")[0].starts_with("LIB/libgpu.so -> libgpu.so.1"));
    }
}

#[test]
fn the_config_renames_packages_and_assigns_files() {
    let project = Project::new(
        r#"exclude = ["**/*.la"]
        packages.libgpu1.name = "libgpu-acme1"
        packages.gpu-doc = { files = ["usr/share/gpu/*.html", "nothing"], section = "doc" }"#,
    );
    project.stage(
        "library $LIB/libgpu.so.1 libgpu.so.1; put $LIB/libgpu.la; put usr/share/gpu/a.html",
    );
    project.pack().warns(r#""nothing" of gpu-doc matches no file"#);
    assert_eq!(project.package_names(), "gpu-doc libgpu-acme1 libgpu-acme1-dbgsym libgpu-dev");
    assert_eq!(project.package_files("gpu-doc"), ["usr/share/gpu/a.html"]);
    assert_eq!(project.package_files("libgpu-dev"), ["LIB/libgpu.so -> libgpu.so.1"]);
    assert_eq!(project.package_field("libgpu-dev", "Depends"), "libgpu-acme1 (= 1.0-1)");

    project.configure("packages.aa.files = ['**/*.html']\npackages.bb.files = ['usr/share']");
    project.pack_error().mentions("both aa and bb match usr/share/gpu/a.html");
    project.configure("packages.libgpu2.depends = ['other']");
    project.pack_error().mentions("packages.libgpu2").mentions("libgpu1");
    project.configure("packages.libgpu1.name = 'libgpu-dev'");
    project.pack_error().mentions("two packages are named libgpu-dev");
}

#[test]
fn a_tree_without_a_usable_library_is_refused() {
    for (script, message) in [
        ("mkdir stage", "is empty"),
        ("put $LIB/libgpu.a", "no shared library, only the static"),
        ("library $LIB/libgpu.so ''", "libgpu.so has no SONAME"),
        ("library $LIB/libgpu.so.1 ../../x", "not a plain file name"),
        (
            "library $LIB/libgpu.so.1 libgpu.so.1; truncate -s 200 stage/$LIB/*",
            "libgpu.so.1 is damaged",
        ),
        (
            "library $LIB/libgpu.so.1.0 libgpu.so.1; ln -s gone stage/$LIB/libgpu.so.1",
            "should point to",
        ),
        ("for ANSWER in 1 2; do library $LIB/libgpu.so.1.$ANSWER libgpu.so.1; done", "differ"),
    ] {
        let project = Project::new("");
        project.stage(script);
        project.pack_error().mentions(message);
        assert!(!project.path("out").exists());
    }
}

#[test]
fn without_a_split_the_tree_stays_as_it_is() {
    let project = Project::new("split = false\nname = 'tools'");
    project.stage("library $LIB/libgpu.so.1.0 libgpu.so.1; put usr/include/gpu.h");
    project.pack();
    assert_eq!(project.package_names(), "tools");
    assert_eq!(project.package_files("tools"), ["usr/include/gpu.h", "LIB/libgpu.so.1.0"]);
    project.stage("dpkg-deb -R out/* x; cmp {x,stage}/$LIB/libgpu.so.1.0");
    assert_eq!(project.sh("ls x/DEBIAN | xargs"), "control md5sums shlibs triggers");

    project.sh("rm -r out LICENSE stage/usr/lib");
    project.pack().warns("names no licence");
    assert_eq!(project.package_field("tools", "Architecture"), "all");
}

#[test]
fn a_debug_package_is_made_only_from_debug_information() {
    let project = Project::new("");
    project.stage("library $LIB/libgpu.so.1 libgpu.so.1 -g0");
    project.pack();
    assert_eq!(project.package_names(), "libgpu-dev libgpu1");
    assert!(
        !project
            .stage("dpkg-deb -x out/libgpu1_* x; readelf -S x/$LIB/libgpu.so.1")
            .contains(".symtab")
    );

    project.stage("library $LIB/libgpu.so.1 libgpu.so.1 -Wl,--build-id=none");
    project.pack();
    assert_eq!(project.package_files("libgpu1-dbgsym")[0], "usr/lib/debug/LIB/libgpu.so.1.debug");
}

#[test]
fn a_large_debug_package_uses_gzip_and_its_debug_link_is_valid() {
    let project = Project::new("");
    project.stage(
        r#"od -An -v -tx8 -w40 -N1500000 /dev/urandom | tr -d ' ' |
            sed 's/.*/typedef int t&;/' >types.h
        library $LIB/libgpu.so.1 libgpu.so.1 -include types.h -fno-eliminate-unused-debug-types"#,
    );
    project.pack();
    let members =
        project.sh("for name in libgpu1 libgpu1-dbgsym; do ar t out/${name}_* | tail -1; done");
    assert_eq!(members, "data.tar.xz\ndata.tar.gz");
    // The debug link ends with the CRC-32 of the debug file, which gzip's trailer also contains.
    project.stage(
        "for deb in out/libgpu1*; do dpkg-deb -x $deb x; done; debug=$(find x -name '*.debug')
        readelf -SW $debug 2>&1 | grep 'debug_info .* C '
        objcopy --dump-section .gnu_debuglink=link x/$LIB/libgpu.so.1
        cmp <(tail -c4 link) <(gzip -1 <$debug | tail -c8 | head -c4)",
    );
}

#[test]
fn a_cross_build_is_labelled_with_the_architecture_of_its_elf_files() {
    let project = Project::new("");
    project.stage(
        r#"mkdir -p stage/usr/lib/aarch64-linux-gnu
        printf '.globl answer\nanswer: ret\n' >answer.s
        aarch64-linux-gnu-as -g -o answer.o answer.s
        aarch64-linux-gnu-ld -shared --build-id -soname libgpu.so.1 \
            -o stage/usr/lib/aarch64-linux-gnu/libgpu.so.1 answer.o"#,
    );
    project.pack();
    for package in ["libgpu1", "libgpu-dev", "libgpu1-dbgsym"] {
        assert_eq!(project.package_field(package, "Architecture"), "arm64");
    }
    project.stage("library usr/lib/libother.so.1 libother.so.1");
    project.pack_error().mentions("libgpu.so.1 is for arm64").mentions("libother.so.1 is for");
}
