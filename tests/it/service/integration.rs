//! A driver's service, user, runtime directory and capabilities, on a machine that runs systemd.

use super::machine::{Machine, cached_inside};
use crate::support::debian;

const INSTALL: &str = r#"echo 'int pause(void); int main(void) { pause(); }' | cc -xc - -o tinyd
install -D tinyd "$DESTDIR/usr/bin/tinyd"
install -D tinyd "$DESTDIR/usr/bin/tiny-smi"
setcap cap_net_raw+p "$DESTDIR/usr/bin/tiny-smi"
put() { install -D -m644 /dev/stdin "$DESTDIR/usr/lib/$1"; }
echo 'u tiny - "Tiny driver"' | put sysusers.d/tiny.conf
printf 'd /run/tiny 0750 tiny tiny\nf /var/lib/tiny-state\n' | put tmpfiles.d/tiny.conf
printf '%s\n' [Service] User=tiny WorkingDirectory=/run/tiny ExecStart=/usr/bin/tinyd \
    [Install] WantedBy=multi-user.target | put systemd/system/tiny.service
"#;

#[test]
fn a_service_is_started_restarted_and_removed_with_its_package() {
    let machine = Machine::with_package();
    let tools = debian::download_for_bookworm("libcap2-bin");
    machine.sh(&format!("dpkg -i {}/*.deb", cached_inside(&tools)));
    let library = &machine.library;
    library.append("lib/build.sh", INSTALL);
    library.push("Add a service", "");
    library.set("project.tiny.package", "capabilities = { '/usr/bin/tinyd' = 'cap_sys_nice+p' }");
    machine.serve_from_state_directory();
    machine.reload();
    machine.json("release");
    machine
        .sh("debwright repo key >/etc/apt/sources.list.d/ours.sources; : >/etc/apt/sources.list");
    let upgrade = || {
        machine.json("release --force");
        machine.sh("apt-get -qq update; apt-get -qq install libtiny-bin");
    };
    let state = || machine.try_sh("systemctl is-enabled tiny; systemctl is-active tiny").stdout;
    let process = || machine.sh("systemctl show tiny --value --property MainPID");

    machine.sh("apt-get -qq update; apt-get -qq install libtiny-bin");
    assert_eq!(state(), "enabled\nactive\n");
    assert_eq!(machine.sh("stat -c %U /run/tiny"), "tiny");
    assert_eq!(
        machine.sh("getcap /usr/bin/tiny-smi /usr/bin/tinyd"),
        "/usr/bin/tiny-smi cap_net_raw=p\n/usr/bin/tinyd cap_sys_nice=p"
    );

    let first = process();
    upgrade();
    assert_eq!(state(), "enabled\nactive\n");
    assert_ne!(process(), first);

    machine.sh("apt-get -qq remove libtiny-bin; ! pgrep -x tinyd; apt-get -qq install libtiny-bin");
    assert_eq!(state(), "enabled\nactive\n");

    machine.sh("systemctl disable --now tiny");
    upgrade();
    assert_eq!(machine.try_sh("systemctl is-enabled tiny").stdout, "disabled\n");
    assert!(!machine.succeeds("pgrep -x tinyd"));

    machine.sh("systemctl enable tiny; apt-get -qq purge libtiny-bin libtiny-common");
    assert_eq!(machine.sh("find /etc/systemd /var/lib/systemd -name 'tiny*'"), "");
}
