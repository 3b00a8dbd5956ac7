//! Debian's own libraries, with Debian's own tools as the judges.

use super::project;
use crate::support::{Scratch, debian};

/// Debian's libhsakmt, less what its packaging added, packaged by us into `out`.
fn repackaged_libhsakmt() -> Scratch {
    let (s, debs) = (project(""), debian::download("libhsakmt1 libhsakmt-dev"));
    s.sh(&format!(
        "for deb in {}/*.deb; do dpkg-deb -x $deb stage; done
        cp stage/usr/share/doc/libhsakmt1/copyright LICENSE; rm -rf stage/usr/share/{{doc,lintian}}",
        debs.display()
    ));
    s.run("pack stage --version 6.2.0+3582.0-1 --out out").ok();
    s
}

#[test]
fn lintian_has_nothing_to_say_about_libhsakmt() {
    let s = repackaged_libhsakmt();
    assert_eq!(s.packages_made(), "libhsakmt-dev libhsakmt1");
    s.passes_lintian("out");
}

#[test]
fn apt_replaces_debians_libhsakmt_under_its_dependant() {
    let s = repackaged_libhsakmt();
    let debs = debian::download(
        "libhsakmt1 libhsa-runtime64-1 libdrm2 libdrm-amdgpu1 libdrm-common libnuma1 libelf1",
    );
    s.sh(&format!("cp -r {} debian", debs.display()));
    s.write("use.c", "#include <hsakmt.h>\nint main(void) { return hsaKmtCloseKFD() == HSAKMT_STATUS_SUCCESS; }\n");
    s.write("load.c", "#include <dlfcn.h>\nint main(void) { return !dlopen(\"libhsa-runtime64.so.1\", RTLD_NOW); }\n");
    let script = r#"apt-get -y install ./debian/*.deb; apt-get -y install ./out/*.deb
        dpkg-query -W -f '${Package} ${Version} ${db:Status-Status}\n' libhsakmt1
        dpkg-query -W -f '${Package} ${db:Status-Status}\n' libhsa-runtime64-1
        gcc -o load load.c; ./load
        gcc -o use use.c -I"$(dirname "$(find /usr/include -name hsakmt.h)")" $(pkg-config --cflags --libs libhsakmt); ./use"#;
    let ran = s.in_root(&debian::bookworm(), script).ok();
    ran.stdout_has("libhsakmt1 6.2.0+3582.0-1 installed")
        .stdout_has("libhsa-runtime64-1 installed");
}

/// Stages `$FILE`, and leaves what dpkg-shlibdeps says of it in `$theirs`.
const SHLIBDEPS: &str = r#"
    rm -rf stage 1.0-1; mkdir -p debian "stage/$DIRECTORY"; cp -L "$FILE" "stage/$DIRECTORY/"
    printf 'Source: gpu\n\nPackage: gpu\nArchitecture: any\n' >debian/control
    theirs=$(dpkg-shlibdeps -O stage/$DIRECTORY/* 2>/dev/null | sed 's/^shlibs:Depends=//')
    test -n "$theirs"; pack 1.0-1"#;

#[test]
fn depends_and_symbols_equal_dpkgs_for_real_libraries() {
    let s = project("");
    s.sh(&format!(
        "dpkg-deb -x {}/libhsakmt1_* real",
        debian::download("libhsakmt1 libhsakmt-dev").display()
    ));
    let installed = "libstdc++.so.6 libapt-pkg.so.6.0 libapt-private.so.0.0 libcrypto.so.3 libgnutls.so.30 \
        libsystemd.so.0 libselinux.so.1 libz.so.1 liblzma.so.5 libgcrypt.so.20 libresolv.so.2";
    let files = installed.split(' ').map(|name| format!("/$LIB/{name}"));
    for file in files.chain(["real/$LIB/libhsakmt.so.1".to_owned()]) {
        s.staging(&format!(
            r#"FILE={file} DIRECTORY=$LIB; {SHLIBDEPS}
            deb=$(ls 1.0-1/*.deb | grep -v -e -dev_); package=$(dpkg-deb -f $deb Package)
            diff <(echo "$theirs") <(dpkg-deb -f $deb Depends)
            dpkg-gensymbols -q -p$package -v1.0 -Pstage -O >theirs
            dpkg-deb -I $deb symbols | grep -v '^\*' | diff theirs -"#
        ));
    }
}

#[test]
fn depends_equal_dpkgs_for_real_programs() {
    let s = project("split = false");
    for name in ["apt-get", "git", "getent"] {
        s.staging(&format!(
            r#"FILE=/usr/bin/{name} DIRECTORY=usr/bin; {SHLIBDEPS}
            diff <(echo "$theirs") <(dpkg-deb -f 1.0-1/* Depends)"#
        ));
    }
}
