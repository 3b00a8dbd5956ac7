//! Unusual entries in a staging tree: hard links, and files that dpkg cannot install.

use std::path::Path;

use debwright_base::stop::Stop;
use debwright_deb::{PackageFile, Unpacking};

use crate::fixture::Project;

#[test]
fn md5sums_lists_every_file_and_hard_link_but_no_conffile() {
    let project = Project::new("split = false");
    project.stage(
        "mkdir -p stage/{bin,etc,srv}; cd stage; echo a >bin/a; echo b >etc/b
        ln bin/a etc/a; ln etc/b srv/b; ln srv/b srv/c; ln bin/a srv/a
        for length in {0..130}; do head -c $length /dev/urandom >srv/$length; done",
    );
    project.pack();
    assert_eq!(
        project.sh("dpkg-deb -R out/* x; cd x; sort DEBIAN/md5sums"),
        project.sh("cd x; find bin srv usr -type f | xargs md5sum | sort")
    );
}

#[test]
fn a_file_that_dpkg_cannot_install_is_refused_by_name() {
    for (script, message) in [
        ("mkfifo stage/usr/pipe", "usr/pipe is a named pipe"),
        (r"put $'usr/two\nlines'", r#""usr/two\nlines" contains a newline"#),
        ("put 'etc/x.conf '", "ends in white space"),
        ("put DEBIAN/control", "DEBIAN directory"),
        ("ln -s /srv stage/usr/share", "usr/share in gpu is in the way"),
    ] {
        let project = Project::new("split = false");
        project.stage(&format!("put usr/a; mkdir out; {script}"));
        project.pack_error().mentions(message);
        assert_eq!(project.package_names(), "");
    }
}

#[test]
fn unpacking_reports_the_packaged_modes_and_creates_no_setuid_file() {
    let project = Project::new("split = false\nmodes = { 'usr/bin/*' = '4757' }");
    project.stage("put usr/bin/tool; ln stage/usr/bin/tool stage/usr/bin/twin");
    project.pack();

    let package = PackageFile::open(&project.path(&project.sh("echo out/*"))).unwrap();
    let mut unpacking = Unpacking { directory: project.path("tree"), ..Unpacking::default() };
    unpacking.add_package(&package, 0, &Stop::default()).unwrap();
    for path in ["usr/bin/tool", "usr/bin/twin"] {
        assert_eq!(unpacking.modes[Path::new(path)], 0o4757);
        assert_eq!(project.sh(&format!("stat -c %a tree/{path}")), "755");
    }
}
