//! An operator and a private repository under the installed unit, with their secrets as
//! systemd credentials.

use super::machine::Machine;
use crate::support::wait_until;

#[test]
fn an_operator_releases_and_apt_installs_the_release_with_its_login() {
    let machine = Machine::with_package();
    machine.serve_from_state_directory();
    machine.library.set("http", "operators.carol.credential = 'debwright_carol'");
    machine.library.set("http", "apt_secrets.lab.credential = 'debwright_lab'");
    machine.sh(r#"cd /etc/debwright; echo dummy-of-carol >credentials/carol
        echo dummy-of-lab >credentials/lab
        cp /mnt/config.toml .; systemctl restart debwright
        body='{"action": "release", "project": "tiny"}'; exec 3<>/dev/tcp/127.0.0.1/8787
        printf '%s\r\n' 'POST /api/v1/actions HTTP/1.0' 'Authorization: Bearer dummy-of-carol' \
            "Content-Length: ${#body}" '' >&3
        printf %s "$body" >&3; grep -c '202 Accepted' <&3"#);
    wait_until("the release ends", || {
        machine.json("history")["runs"][0]["finished_at"].is_string()
    });
    let run = machine.json("show 1");
    assert!(run["outcome"] == "released" && run["by"] == "carol (operator)", "{run:#}");
    assert_eq!(machine.json("find start")["matches"][0]["channels"][0]["name"], "nightly");

    machine.sh("rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*
        debwright repo key | tee /etc/apt/sources.list.d/tiny.sources |
            sed -n 's/^# *\\(machine .*\\)NAME\\(.*\\)SECRET/\\1lab\\2dummy-of-lab/p' \
                >/etc/apt/auth.conf.d/tiny.conf
        apt-get update -o APT::Update::Error-Mode=any; apt-get install -y libtiny1");
}
