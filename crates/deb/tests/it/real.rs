//! The host's own libraries and programs, packaged and compared with the output of dpkg's tools.

use crate::fixture::Project;

/// Packages a copy of `file` in `directory`, and returns the `Depends` from dpkg-shlibdeps.
fn pack_copy(project: &Project, file: &str, directory: &str) -> String {
    let depends = project.stage(&format!(
        r"rm -rf stage out; mkdir -p debian stage/{directory}; cp -L {file} stage/{directory}/
        printf 'Source: gpu\n\nPackage: gpu\nArchitecture: any\n' >debian/control
        dpkg-shlibdeps -O stage/{directory}/* 2>/dev/null | sed 's/^shlibs:Depends=//'"
    ));
    assert!(!depends.is_empty(), "{file}");
    project.pack();
    depends
}

#[test]
fn depends_and_symbols_equal_dpkgs_for_real_libraries() {
    let project = Project::new("");
    for name in [
        "libstdc++.so.6",
        "libapt-pkg.so.6.0",
        "libapt-private.so.0.0",
        "libcrypto.so.3",
        "libgnutls.so.30",
        "libsystemd.so.0",
        "libselinux.so.1",
        "libz.so.1",
        "liblzma.so.5",
        "libgcrypt.so.20",
        "libresolv.so.2",
    ] {
        let expected = pack_copy(&project, &format!("/$LIB/{name}"), "$LIB");
        let package = project.sh("dpkg-deb -f $(ls out/*.deb | grep -v -e -dev_) Package");
        assert_eq!(project.package_field(&package, "Depends"), expected, "{name}");
        project.sh(&format!(
            r"dpkg-gensymbols -q -p{package} -v1.0 -Pstage -O >expected
            dpkg-deb -I out/{package}_*.deb symbols | grep -v '^\*' | diff expected -"
        ));
    }
}

#[test]
fn depends_equal_dpkgs_for_real_programs() {
    let project = Project::new("split = false");
    for name in ["apt-get", "git", "getent"] {
        let expected = pack_copy(&project, &format!("/usr/bin/{name}"), "usr/bin");
        assert_eq!(project.package_field("gpu", "Depends"), expected, "{name}");
    }
}
