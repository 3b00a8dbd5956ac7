//! Packages installed by dpkg and apt in a disposable root: the linker, upgrades and debugging.

use super::Project;
use crate::support::debian::bookworm;

/// Shell functions. `cached` prints the directories in which the linker's cache lists the library,
/// and `expect` ends the script if its two arguments differ.
const CACHE_FUNCTIONS: &str = r#"
    cached() { ldconfig -p | sed -n 's|.*libgpu.so.1 .*=> \(.*\)/.*|\1|p' | xargs; }
    expect() { test "$1" = "$2" || { echo "line $BASH_LINENO: '$1' is not '$2'"; exit 1; }; }"#;

#[test]
fn the_linker_cache_is_correct_from_install_to_purge() {
    let project = Project::new("");
    project.write("fail", "#!/bin/sh\nexit 1\n");
    for (build, keys) in [(1, ""), (2, "scripts.preinst = 'fail'"), (3, "")] {
        project.configure(&format!("prefix = '/opt/gpu-{build}'\n{keys}"));
        project.stage(&format!(
            "rm -rf stage; ANSWER={build} library opt/gpu-{build}/lib/libgpu.so.1.0 libgpu.so.1
            program ask stage/opt/*/lib/*; pack {build}"
        ));
    }
    assert_eq!(
        project.sh("dpkg-deb -e 1/libgpu1_* c; ls c | xargs"),
        "conffiles control md5sums shlibs symbols triggers"
    );
    let script = r#"
        dpkg -i 1/libgpu1_*;            expect "$(cached) $(./ask)" "/opt/gpu-1/lib 1"
        dpkg -S /opt/gpu-1/lib/libgpu.so.1 /etc/ld.so.conf.d/opt-gpu-1_libgpu1.conf
        dpkg -i 1/libgpu1_*;            expect "$(cached) $(./ask)" "/opt/gpu-1/lib 1"
        echo '# edited' >>/etc/ld.so.conf.d/opt-gpu-1_libgpu1.conf
        dpkg -i 2/libgpu1_* && exit 1;  expect "$(cached) $(./ask)" "/opt/gpu-1/lib 1"
        apt-get -y install ./3/libgpu1_*; expect "$(cached) $(./ask)" "/opt/gpu-3/lib 3"
        dpkg --remove libgpu1;          expect "$(cached)" ""
        dpkg -i 3/libgpu1_*;            expect "$(cached) $(./ask)" "/opt/gpu-3/lib 3"
        dpkg --purge libgpu1;           expect "$(cached)$(find /opt /etc -name '*gpu*')" """#;
    project.in_root(&bookworm(), &format!("{CACHE_FUNCTIONS}{script}")).ok();
}

#[test]
fn a_library_loads_wherever_the_build_put_it() {
    for (prefix, directory) in
        [("/usr", "$LIB"), ("/usr", "usr/lib64"), ("/opt/x", "opt/x/lib/x86_64")]
    {
        let project = Project::new(&format!("prefix = '{prefix}'"));
        project.stage(&format!(
            "library {directory}/libgpu.so.1.0 libgpu.so.1; program ask stage/{directory}/*; pack 1"
        ));
        project.in_root(&bookworm(), "dpkg -i 1/libgpu1_*; test $(./ask) = 42").ok();
    }
}

#[test]
fn two_sonames_under_one_prefix_install_side_by_side() {
    let project = Project::new("prefix = '/opt/gpu'");
    project.stage(
        "for ANSWER in 1 2; do
            rm -rf stage; library opt/gpu/lib/libgpu.so.$ANSWER libgpu.so.$ANSWER
            program ask$ANSWER stage/opt/gpu/lib/*; pack $ANSWER
        done",
    );
    let script = "dpkg -i 1/libgpu1_* 2/libgpu2_*; test $(./ask1)$(./ask2) = 12
        dpkg --purge libgpu1; test $(./ask2) = 2";
    project.in_root(&bookworm(), script).ok();
}

#[test]
fn edits_in_etc_survive_an_upgrade() {
    let project = Project::new("prefix = '/opt/gpu'");
    project.stage(
        "library opt/gpu/lib/libgpu.so.1 libgpu.so.1; put 'etc/gpu/my gpu.conf'; \
         pack 1.0~rc1-1; pack 1.0-1",
    );
    let script = r#"apt-get -y install ./1.0~rc1-1/*.deb
        files=('/etc/gpu/my gpu.conf' /etc/ld.so.conf.d/opt-gpu_libgpu1.conf)
        for file in "${files[@]}"; do test -f "$file"; echo '# edited' >>"$file"; done
        apt-get -y install ./1.0-1/*.deb
        for file in "${files[@]}"; do grep edited "$file"; done"#;
    project.in_root(&bookworm(), script).ok().stdout_has("(1.0-1) over (1.0~rc1-1)");
}

#[test]
fn a_renamed_package_replaces_the_old_package_and_keeps_its_dependant() {
    let project = Project::new("");
    project
        .stage("ANSWER=1 library $LIB/libgpu.so.1 libgpu.so.1; program ask stage/$LIB/*; pack 1");
    project.configure("packages.libgpu1.name = 'libgpu-acme1'");
    project.stage("ANSWER=2 library $LIB/libgpu.so.1 libgpu.so.1; pack 2");
    project.configure(
        "split = false\nname = 'user'\nauto_depends = false\ndepends = ['libgpu1 (>= 1)']",
    );
    project.stage("rm -r stage; install -D ask stage/usr/bin/ask; pack 3");
    let script = "apt-get -y install ./1/libgpu1_* ./3/*.deb; test $(ask) = 1
        apt-get -y install ./2/libgpu-acme1_*; test $(ask) = 2";
    project.in_root(&bookworm(), script).ok().stdout_has("Removing libgpu1");
}

#[test]
fn a_consumer_builds_through_pkg_config_and_gdb_finds_source_lines() {
    let project = Project::new("");
    project.stage(
        r"library $LIB/libgpu.so.1.0 libgpu.so.1; put usr/include/gpu/gpu.h 'int answer(void);'
        put $LIB/pkgconfig/gpu.pc $'Name: gpu\nDescription: GPU\nVersion: 1'
        printf 'Cflags: -I/usr/include/gpu\nLibs: -lgpu\n' >>stage/$LIB/pkgconfig/gpu.pc
        pack 1.0-1",
    );
    project.write("use.c", "#include <gpu.h>\nint main(void) { return answer() != 42; }\n");
    let script = r#"dpkg -i 1.0-1/libgpu1_* 1.0-1/libgpu-dev_*
        gcc -o use use.c $(pkg-config --cflags --libs gpu); ./use
        line() { gdb -batch -ex 'info line answer' /usr/lib/*/libgpu.so.1; }
        echo "without: $(line)"; dpkg -i 1.0-1/*dbgsym*; echo "with: $(line)""#;
    let ran = project.in_root(&bookworm(), script).ok();
    ran.stdout_has("without: No line number").stdout_has(r#"with: Line 2 of "answer.c""#);
}

#[test]
fn a_consumer_of_the_installed_library_gets_a_versioned_dependency() {
    let project = Project::new("");
    project.stage(
        "library $LIB/libgpu.so.1 libgpu.so.1; pack 1.5-1; program ask stage/$LIB/*
        mkdir -p x debian; dpkg-deb -R 1.5-1/libgpu1_* debian/libgpu1
        printf 'Source: user\n' >debian/control; rm -r stage; install -D ask stage/usr/bin/ask
        cp $DEBWRIGHT .",
    );
    assert!(project.sh("dpkg-shlibdeps -O ask").contains("libgpu1 (>= 1.5)"));
    project.configure("split = false\nname = 'user'");
    let script =
        "dpkg-deb -x 1.5-1/libgpu1_* /; ./debwright pack stage --version 1 --out out && exit 1
        dpkg -i 1.5-1/libgpu1_*; ./debwright pack stage --version 1 --out out";
    project.in_root(&bookworm(), script).ok().stderr_has("libgpu.so.1 belongs to no package");
    assert!(project.package_field("user", "Depends").contains("libgpu1 (>= 1.5)"));
}
