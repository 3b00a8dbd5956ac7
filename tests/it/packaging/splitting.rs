//! Which packages a tree gives, and what is in each.

use super::project;

#[test]
fn a_lone_library_gets_its_links_and_three_packages() {
    let s = project("");
    s.staging("library $LIB/libgpu.so.1.0.6 libgpu.so.1; cp -a stage before");
    let result = s.json("pack stage --version 1.0-1 --out out");
    assert_eq!(s.packages_made(), "libgpu-dev libgpu1 libgpu1-dbgsym");
    assert_eq!(
        s.package_files("libgpu1"),
        ["LIB/libgpu.so.1.0.6", "LIB/libgpu.so.1 -> libgpu.so.1.0.6"]
    );
    assert_eq!(s.package_files("libgpu-dev"), ["LIB/libgpu.so -> libgpu.so.1"]);
    assert_eq!(s.package_field("libgpu-dev", "Depends"), "libgpu1 (= 1.0-1)");
    assert_eq!(s.package_field("libgpu1", "Multi-Arch"), "same");
    assert_eq!(s.sh("dpkg-deb -I out/libgpu1_* triggers"), "activate-noawait ldconfig");
    let first = &result["packages"][0];
    assert_eq!(first["name"], "libgpu1");
    let path = first["path"].as_str().unwrap();
    assert_eq!(first["sha256"], s.sh(&format!("sha256sum {path} | cut -d' ' -f1")));
    s.sh("diff -r before stage");
}

#[test]
fn libraries_programs_plugins_and_data_each_find_a_package() {
    let s = project("");
    s.staging(
        r#"MORE='int puts(const char *); void hello(void) { puts("hello"); }'
        library $LIB/gpu-1/libinner.so.0 libinner.so.0
        library $LIB/libgpu.so.1 libgpu.so.1 -Wl,--no-as-needed stage/$LIB/gpu-1/libinner.so.0 '-Wl,-rpath,$ORIGIN/gpu-1'
        library $LIB/libgpu_x11.so.2 libgpu_x11.so.2 -Wl,--no-as-needed stage/$LIB/libgpu.so.1
        library $LIB/gpu/fast.so "" -Wl,--no-as-needed stage/$LIB/libgpu.so.1
        program stage/usr/bin/gpu-info stage/$LIB/libgpu.so.1
        gcc -g -c answer.c; ar rc stage/$LIB/libgpu.a answer.o
        put usr/include/gpu.h; put usr/share/gpu/ids; put etc/gpu.conf
        put usr/share/man/man1/gpu-info.1 $'.TH GPU-INFO 1\n.SH NAME\ngpu-info \\- show the GPU'
        cp /usr/share/common-licenses/Apache-2.0 LICENSE; echo 'Copyright 2020 Example Ltd' >COPYRIGHT"#,
    );
    s.pack_stage().ok().never_prints("warning");
    assert_eq!(s.package_files("libgpu1"), ["LIB/gpu-1/libinner.so.0", "LIB/libgpu.so.1"]);
    assert_eq!(s.package_files("libgpu-x11-2"), ["LIB/libgpu_x11.so.2"]);
    assert_eq!(s.package_files("libgpu-plugins"), ["LIB/gpu/fast.so"]);
    assert_eq!(
        s.package_files("libgpu-bin"),
        ["usr/bin/gpu-info", "usr/share/man/man1/gpu-info.1.gz"]
    );
    assert_eq!(s.package_files("libgpu-common"), ["etc/gpu.conf", "usr/share/gpu/ids"]);
    assert_eq!(
        s.package_files("libgpu-dev"),
        [
            "usr/include/gpu.h",
            "LIB/libgpu.a",
            "LIB/libgpu.so -> libgpu.so.1",
            "LIB/libgpu_x11.so -> libgpu_x11.so.2"
        ]
    );
    assert_eq!(s.package_field("libgpu-common", "Architecture"), "all");
    assert_eq!(s.package_field("libgpu1", "Recommends"), "libgpu-plugins");
    assert!(s.package_field("libgpu1", "Depends").contains("libgpu-common (>= 1.0-1)"));
    for user in ["libgpu-bin", "libgpu-plugins", "libgpu-x11-2"] {
        assert!(s.package_field(user, "Depends").contains("libgpu1 (= 1.0-1)"), "{user}");
    }
    s.passes_lintian("out");
}

#[test]
fn packages_are_named_after_the_soname() {
    for (soname, packages) in [
        ("libGPU2.so.1", "libgpu2-1 libgpu2-dev"),
        ("libgpu-1.2.so", "libgpu-1.2 libgpu-dev"),
        ("libgpu.so", "libgpu"),
    ] {
        let s = project("strip = false");
        s.staging(&format!("library $LIB/{soname} {soname}"));
        s.pack_stage().ok();
        assert_eq!(s.packages_made(), packages);
    }
}

#[test]
fn copies_absolute_links_and_unversioned_files_become_the_usual_links() {
    let usual = ["LIB/libgpu.so.1.0", "LIB/libgpu.so.1 -> libgpu.so.1.0"];
    for (script, runtime) in [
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
        let s = project("");
        s.staging(&format!("L=$LIB/libgpu.so; {script}"));
        s.pack_stage().ok();
        assert_eq!(s.package_files("libgpu1"), runtime, "{script}");
        assert!(s.package_files("libgpu-dev")[0].starts_with("LIB/libgpu.so -> libgpu.so.1"));
    }
}

#[test]
fn the_config_renames_packages_and_assigns_files() {
    let s = project(
        r#"exclude = ["**/*.la"]
        packages.libgpu1.name = "libgpu-acme1"
        packages.gpu-doc = { files = ["usr/share/gpu/*.html", "nothing"], section = "doc" }"#,
    );
    s.staging("library $LIB/libgpu.so.1 libgpu.so.1; put $LIB/libgpu.la; put usr/share/gpu/a.html");
    s.pack_stage().ok().stderr_has(r#""nothing" of gpu-doc matches no file"#);
    assert_eq!(s.packages_made(), "gpu-doc libgpu-acme1 libgpu-acme1-dbgsym libgpu-dev");
    assert_eq!(s.package_files("gpu-doc"), ["usr/share/gpu/a.html"]);
    assert_eq!(s.package_files("libgpu-dev"), ["LIB/libgpu.so -> libgpu.so.1"]);
    assert_eq!(s.package_field("libgpu-dev", "Depends"), "libgpu-acme1 (= 1.0-1)");

    s.configure_package("packages.aa.files = ['**/*.html']\npackages.bb.files = ['usr/share']");
    s.pack_stage().exits(1).stderr_has("both aa and bb match usr/share/gpu/a.html");
    s.configure_package("packages.libgpu2.depends = ['other']");
    s.pack_stage().exits(1).stderr_has("packages.libgpu2").stderr_has("libgpu1");
    s.configure_package("packages.libgpu1.name = 'libgpu-dev'");
    s.pack_stage().exits(1).stderr_has("two packages are named libgpu-dev");
}

#[test]
fn a_tree_without_a_usable_library_is_refused() {
    for (script, words) in [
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
        let s = project("");
        s.staging(script);
        s.pack_stage().exits(1).stderr_has(words);
        assert!(!s.path("out").exists());
    }
}

#[test]
fn without_a_split_the_tree_stays_as_it_is() {
    let s = project("split = false\nname = 'tools'");
    s.staging("library $LIB/libgpu.so.1.0 libgpu.so.1; put usr/include/gpu.h");
    s.pack_stage().ok();
    assert_eq!(s.packages_made(), "tools");
    assert_eq!(s.package_files("tools"), ["usr/include/gpu.h", "LIB/libgpu.so.1.0"]);
    s.staging("dpkg-deb -R out/* x; cmp {x,stage}/$LIB/libgpu.so.1.0");
    assert_eq!(s.sh("ls x/DEBIAN | xargs"), "control md5sums shlibs triggers");

    s.sh("rm -r out LICENSE stage/usr/lib");
    s.pack_stage().ok().stderr_has("names no licence");
    assert_eq!(s.package_field("tools", "Architecture"), "all");
}

#[test]
fn only_debug_information_makes_a_debug_package() {
    let s = project("");
    s.staging("library $LIB/libgpu.so.1 libgpu.so.1 -g0");
    s.pack_stage().ok();
    assert_eq!(s.packages_made(), "libgpu-dev libgpu1");
    assert!(
        !s.staging("dpkg-deb -x out/libgpu1_* x; readelf -S x/$LIB/libgpu.so.1")
            .contains(".symtab")
    );

    s.staging("library $LIB/libgpu.so.1 libgpu.so.1 -Wl,--build-id=none");
    s.pack_stage().ok();
    assert_eq!(s.package_files("libgpu1-dbgsym")[0], "usr/lib/debug/LIB/libgpu.so.1.debug");
}

#[test]
fn a_large_debug_package_is_spared_xz_and_its_link_holds() {
    let s = project("");
    s.staging(
        r#"od -An -v -tx8 -w40 -N1500000 /dev/urandom | tr -d ' ' | sed 's/.*/typedef int t&;/' >types.h
        library $LIB/libgpu.so.1 libgpu.so.1 -include types.h -fno-eliminate-unused-debug-types"#,
    );
    s.pack_stage().ok();
    let members = s.sh("for name in libgpu1 libgpu1-dbgsym; do ar t out/${name}_* | tail -1; done");
    assert_eq!(members, "data.tar.xz\ndata.tar.gz");
    // The end of a gzip file has the same checksum as the link.
    s.staging(
        "for deb in out/libgpu1*; do dpkg-deb -x $deb x; done; debug=$(find x -name '*.debug')
        readelf -SW $debug 2>&1 | grep 'debug_info .* C '
        objcopy --dump-section .gnu_debuglink=link x/$LIB/libgpu.so.1
        cmp <(tail -c4 link) <(gzip -1 <$debug | tail -c8 | head -c4)",
    );
}

#[test]
fn a_cross_build_is_labelled_by_its_elf_files() {
    let s = project("");
    s.staging(
        r#"mkdir -p stage/usr/lib/aarch64-linux-gnu
        printf '.globl answer\nanswer: ret\n' >answer.s; aarch64-linux-gnu-as -g -o answer.o answer.s
        aarch64-linux-gnu-ld -shared --build-id -soname libgpu.so.1 -o stage/usr/lib/aarch64-linux-gnu/libgpu.so.1 answer.o"#,
    );
    s.pack_stage().ok();
    for package in ["libgpu1", "libgpu-dev", "libgpu1-dbgsym"] {
        assert_eq!(s.package_field(package, "Architecture"), "arm64");
    }
    s.staging("library usr/lib/libother.so.1 libother.so.1");
    s.pack_stage()
        .exits(1)
        .stderr_has("libgpu.so.1 is for arm64")
        .stderr_has("libother.so.1 is for");
}
