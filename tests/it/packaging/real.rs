//! Debian's libhsakmt, packaged again and checked with Debian's own tools.

use super::Project;
use crate::support::debian;

/// Packages the files of Debian's libhsakmt into `out`, without those that Debian's packaging adds.
fn repackaged_libhsakmt() -> Project {
    let project = Project::new("");
    let debs = debian::download("libhsakmt1 libhsakmt-dev");
    project.sh(&format!(
        "for deb in {}/*.deb; do dpkg-deb -x $deb stage; done
        cp stage/usr/share/doc/libhsakmt1/copyright LICENSE
        rm -rf stage/usr/share/{{doc,lintian}}",
        debs.display()
    ));
    project.run("pack stage --version 6.2.0+3582.0-1 --out out").ok();
    project
}

#[test]
fn lintian_accepts_the_repackaged_libhsakmt() {
    let project = repackaged_libhsakmt();
    assert_eq!(project.package_names(), "libhsakmt-dev libhsakmt1");
    project.sh("lintian --allow-root --fail-on error,warning out/*.deb");
}

#[test]
fn apt_replaces_debians_libhsakmt_and_its_dependant_still_loads() {
    let project = repackaged_libhsakmt();
    let debs = debian::download(
        "libhsakmt1 libhsa-runtime64-1 libdrm2 libdrm-amdgpu1 libdrm-common libnuma1 libelf1",
    );
    project.sh(&format!("cp -r {} debian", debs.display()));
    project.write(
        "use.c",
        "#include <hsakmt.h>\n\
         int main(void) { return hsaKmtCloseKFD() == HSAKMT_STATUS_SUCCESS; }\n",
    );
    project.write(
        "load.c",
        "#include <dlfcn.h>\n\
         int main(void) { return !dlopen(\"libhsa-runtime64.so.1\", RTLD_NOW); }\n",
    );
    let script = r#"apt-get -y install ./debian/*.deb; apt-get -y install ./out/*.deb
        dpkg-query -W -f '${Package} ${Version} ${db:Status-Status}\n' libhsakmt1
        dpkg-query -W -f '${Package} ${db:Status-Status}\n' libhsa-runtime64-1
        gcc -o load load.c; ./load
        gcc -o use use.c -I"$(dirname "$(find /usr/include -name hsakmt.h)")" \
            $(pkg-config --cflags --libs libhsakmt)
        ./use"#;
    let ran = project.in_root(&debian::bookworm(), script).ok();
    ran.stdout_has("libhsakmt1 6.2.0+3582.0-1 installed")
        .stdout_has("libhsa-runtime64-1 installed");
}

#[test]
fn depends_and_symbols_equal_dpkgs_for_libhsakmt() {
    let project = Project::new("");
    let debs = debian::download("libhsakmt1 libhsakmt-dev");
    project.sh(&format!("dpkg-deb -x {}/libhsakmt1_* real", debs.display()));
    let expected = project.stage(
        r"mkdir -p debian stage/$LIB; cp -L real/$LIB/libhsakmt.so.1 stage/$LIB/
        printf 'Source: gpu\n\nPackage: gpu\nArchitecture: any\n' >debian/control
        dpkg-shlibdeps -O stage/$LIB/* 2>/dev/null | sed 's/^shlibs:Depends=//'",
    );
    assert!(!expected.is_empty());

    project.pack().ok();
    assert_eq!(project.package_field("libhsakmt1", "Depends"), expected);
    project.sh(r"dpkg-gensymbols -q -plibhsakmt1 -v1.0 -Pstage -O >expected
        dpkg-deb -I out/libhsakmt1_*.deb symbols | grep -v '^\*' | diff expected -");
}
