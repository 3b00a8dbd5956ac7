//! Executors and devices under the installed unit.

use super::machine::{Machine, cached_inside};
use crate::support::{debian, with_hints};

const SLURM: &str = "ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1
PartitionName=build Nodes=ALL Default=YES State=UP
";

impl Machine {
    /// Installs and starts Debian's Slurm, with the machine as its only node.
    pub fn start_slurm(&self) {
        let packages =
            debian::download_for_bookworm("slurmctld slurmd slurm-client munge iproute2");
        self.library.write("slurm.conf", SLURM);
        self.sh(&format!(
            "mkdir /etc/slurm; cp /mnt/slurm.conf /etc/slurm; dpkg -i {}/*.deb
            hostname localhost; ip address add 127.0.0.2/8 dev lo
            systemctl restart munge slurmctld slurmd
            timeout 60 sh -c 'until sinfo -h -t idle | grep -q localhost; do sleep 0.2; done'",
            cached_inside(&packages)
        ));
    }

    pub fn hide_service_user_from_node(&self) {
        self.sh("grep -v ^debwright: /etc/passwd >/etc/slurm/passwd
            mkdir /run/systemd/system/slurmd.service.d
            printf '[Service]\\nBindPaths=/etc/slurm/passwd:/etc/passwd' \
                >/run/systemd/system/slurmd.service.d/a.conf
            systemctl daemon-reload; systemctl restart slurmd");
    }
}

#[test]
fn the_drop_in_that_check_prints_gives_smoke_tests_their_devices() {
    let machine = Machine::with_package();
    machine.serve_from_state_directory();
    machine
        .sh("mkdir /dev/cards; mknod -m 660 /dev/cards/card0 c 1 5; chgrp video /dev/cards/card0");
    machine.library.set(
        "project.tiny.verify",
        "devices = ['/dev/cards']\nrun = ['head -c1 /dev/cards/card0 >/dev/null']",
    );
    machine.reload();
    // The service can find the device's group only after it can see the device.
    for line in ["BindPaths=-/dev/cards", "SupplementaryGroups=video"] {
        let result =
            machine.as_user("alice", "debwright --json check").exits(1).stdout_has(line).json();
        let checks = result["checks"].as_array().unwrap();
        let service = checks.iter().find(|check| check["name"] == "service").unwrap();
        let advice = with_hints(service, "detail");
        let lines = advice.split_once("[Service]").unwrap().1;
        machine.library.write("drop-in", format!("[Service]{lines}\n"));
        machine.sh("mkdir -p /etc/systemd/system/debwright.service.d
            cat /mnt/drop-in >>/etc/systemd/system/debwright.service.d/a.conf
            systemctl daemon-reload; systemctl restart debwright");
    }
    let report = machine.json("release");
    let checks = report["checks"].as_array().unwrap();
    assert!(checks.iter().any(|check| check["name"] == "smoke" && check["status"] == "passed"));
}
