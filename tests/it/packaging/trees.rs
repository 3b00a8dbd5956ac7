//! The archives: unusual files, modes, compression, reproducibility and resource limits.

use super::Project;
use crate::support::debian::bookworm;

#[test]
fn unusual_files_are_installed_intact_with_every_compression() {
    let project = Project::new("");
    project.stage(
        r#"long=$(printf 'n%.0s' {1..150})
        put "srv/odd/$long/$long"; put 'srv/odd/with space/größe'
        put $'srv/odd/latin\xe9'; put 'srv/odd/back\slash'
        for length in 89 90 91; do put "srv/odd/${long:0:length}"; done
        cd stage/srv/odd; mkdir -p empty/inner; : >nothing; seq 400000 >large
        ln "$long/$long" zlinked; ln -s "$long/$long" far
        ln -s /etc/passwd outside; ln -s ../../../.. up
        truncate -s 3M sparse; echo end >>sparse"#,
    );
    for (compression, extension) in [("xz", "xz"), ("zstd:9", "zst"), ("gzip", "gz")] {
        project.configure(&format!("split = false\ncompression = '{compression}'"));
        project.pack().ok();
        assert_eq!(
            project.sh("ar t out/*"),
            format!("debian-binary\ncontrol.tar.{extension}\ndata.tar.{extension}")
        );
        let script = r#"rm -f /etc/dpkg/dpkg.cfg.d/*; dpkg -i out/*
            diff -r --no-dereference stage/srv/odd /srv/odd
            test $(stat -c %h /srv/odd/zlinked) = 2; test -z "$(dpkg --verify gpu)"
            dpkg --purge gpu; test ! -e /srv/odd"#;
        project.in_root(&bookworm(), script).ok();
    }

    let dpkgs_size = project.sh(r"dpkg-deb -x out/* x; mkdir debian x/DEBIAN
        zcat x/usr/share/doc/gpu/changelog.Debian.gz >debian/changelog
        printf 'Source: gpu\n\nPackage: gpu\nArchitecture: all\n' >debian/control; rmdir x/DEBIAN
        dpkg-gencontrol -Px -O 2>/dev/null | sed -n 's/^Installed-Size: //p'");
    assert_eq!(project.package_field("gpu", "Installed-Size"), dpkgs_size);
}

#[test]
fn a_device_node_is_refused_by_name() {
    let project = Project::new("split = false");
    project.stage("put usr/a; mkdir out; mknod stage/usr/null c 1 3");
    project.pack().exits(1).stderr_has("usr/null is a device node");
    assert_eq!(project.package_names(), "");
}

#[test]
fn owner_is_root_and_modes_are_normalised_unless_configured() {
    let project = Project::new(
        "split = false\n\
         modes = { 'srv/*.key' = '0640', 'srv/special.key' = '4750', 'none' = '0600' }",
    );
    project.stage(
        "mkdir -p stage/srv; cd stage/srv
        seq 1 >a.key; seq 1000 >special.key; seq 100000 >plain; seq 10 >tool
        chown -R 1234:1234 .; chmod 700 .; chmod 666 plain; chmod 4700 tool",
    );
    project
        .pack()
        .ok()
        .stderr_has("srv/tool loses its setuid")
        .stderr_has(r#""none" matches no file"#);
    assert_eq!(
        project.sh("dpkg-deb -c out/* | awk '/srv/ { print $1, $2, $6 }'"),
        "drwxr-xr-x root/root ./srv/\n\
         -rw-r----- root/root ./srv/a.key\n\
         -rw-r--r-- root/root ./srv/plain\n\
         -rwsr-x--- root/root ./srv/special.key\n\
         -rwx------ root/root ./srv/tool"
    );
    project.sh("dpkg-deb -R out/* x; diff -r x/srv stage/srv; cd x; md5sum -c DEBIAN/md5sums");
}

#[test]
fn bytes_do_not_depend_on_directory_time_zone_user_umask_or_threads() {
    let project = Project::new("");
    project.stage(
        "library $LIB/libgpu.so.1.0 libgpu.so.1; put usr/include/a.h; put usr/include/b.h
        seq 700000 >stage/usr/include/large.h
        gcc -g -c answer.c; ar rcU stage/$LIB/libgpu.a answer.o
        chmod 755 .; cp $DEBWRIGHT .",
    );
    for compression in ["xz:0", "zstd:1", "gzip:1"] {
        project.configure(&format!("compression = '{compression}'"));
        project.stage(
            r#"rm -rf 1.0-1 other; pack 1.0-1
            umask 077; mkdir other; cp -r stage other/tree; cp config.toml LICENSE other
            find other -exec touch -d 2011-11-11 {} +; chown -R 65534:65534 other; cd other
            cpu=$(taskset -cp $$ | sed 's/.*: //; s/[-,].*//')
            TZ=Asia/Tokyo taskset -c $cpu setpriv --reuid=65534 --regid=65534 --clear-groups \
                ../debwright pack tree --version 1.0-1 --out out
            diff -r out ../1.0-1"#,
        );
    }
}

#[test]
fn every_entry_has_the_time_from_source_date_epoch() {
    let project = Project::new("");
    let times = project.stage(
        "library $LIB/libgpu.so.1.0 libgpu.so.1; SOURCE_DATE_EPOCH=1700000000 pack 1
        for deb in 1/*; do
            for part in ctrl fsys; do
                dpkg-deb --$part-tarfile $deb | tar -tv --utc --full-time
            done
        done | awk '{ print $4, $5 }' | sort -u",
    );
    assert_eq!(times, "2023-11-14 22:13:20");
}

#[test]
fn a_full_disk_leaves_no_package_and_no_temporary_file() {
    let project = Project::new("compression = 'zstd'");
    project.stage(
        "library $LIB/libgpu.so.1 libgpu.so.1; put usr/include/a.h; \
         head -c 2M /dev/urandom >stage/usr/include/a.h",
    );
    let script = r#"mkdir out; unshare -m sh -c 'mount -t tmpfs -o size=1m tmpfs out
        $DEBWRIGHT pack stage --version 1 --out out; echo "status $?, left [$(ls -A out)]"'"#;
    project
        .try_sh(script)
        .stderr_has("libgpu-dev_1_")
        .stderr_has("No space left")
        .stdout_has("status 1, left []");
}

#[test]
fn three_gibibytes_pack_in_a_hundred_mebibytes_of_memory() {
    let project = Project::new("split = false\ncompression = 'zstd'");
    project.stage(
        "put srv/large; truncate -s 3G stage/srv/large
        taskset -cp $(taskset -cp $$ | sed 's/.*: //; s/[-,].*//') $$; ulimit -d 102400; pack 1",
    );
    assert!(project.sh("dpkg-deb -c 1/*").contains(" 3221225472 "));
}
