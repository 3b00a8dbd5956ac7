#!/bin/bash
# Runs a Slurm cluster of two nodes. The script must be the first process of new namespaces, whose
# only network is a private loopback interface.
#
# Usage: cluster.sh PROGRAM DIRECTORY, where DIRECTORY is hidden from the nodes, as /tmp is.
#
# ./shared becomes /mnt. Each node has its own processes, and ./n1 or ./n2 as its /var/tmp. A node
# sees neither the other node's directory nor the test's.
set -eu
ip link set lo up
# With no second address, Slurm cannot resolve the first.
ip address add 127.0.0.2/8 dev lo
hostname localhost
mkdir -p shared/{munge,state} n1 n2
install -m 600 <(head -c 128 /dev/urandom) shared/munge/key
mknod -m 666 shared/gpu0 c 1 5
mount --bind shared /mnt
mount -t tmpfs tmpfs /usr/local/bin
touch /usr/local/bin/debwright
mount --bind "$1" /usr/local/bin/debwright

echo 'NodeName=n2 Name=gpu File=/mnt/gpu0' >/mnt/gres.conf
cat >/mnt/slurm.conf <<'END'
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=/mnt/munge/socket
StateSaveLocation=/mnt/state
SlurmctldPidFile=/mnt/state/pid
SlurmdSpoolDir=/run/spool
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SlurmdTimeout=10
KillWait=2
GresTypes=gpu
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=7001 CPUs=1
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=7002 CPUs=1 Gres=gpu:1
PartitionName=build Nodes=ALL Default=YES State=UP
END
export SLURM_CONF=/mnt/slurm.conf

munged --foreground --force --key-file=/mnt/munge/key --socket=/mnt/munge/socket \
    --pid-file=/mnt/munge/pid --seed-file=/mnt/munge/seed &
until [ -S /mnt/munge/socket ]; do sleep 0.05; done
slurmctld -D -c &
for node in n1 n2; do
    # shellcheck disable=SC2016
    unshare --mount-proc --pid --fork --kill-child bash -euc '
        # The clone and the test may be under /tmp or /var/tmp, so those are hidden last.
        mount -t tmpfs tmpfs "$2"
        mount --no-canonicalize --bind "$1" /var/tmp
        for directory in /run /tmp; do mount -t tmpfs tmpfs "$directory"; done
        cd /; mkdir /run/spool
        slurmd -D -N "$1" & wait' - $node "$2" &
    echo $! >/mnt/$node.pid
done
wait
