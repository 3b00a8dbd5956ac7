//! The repository's S3 copy under the installed unit, with the secret key as a systemd credential.

use super::machine::Machine;
use crate::support::servers::MINIO;

#[test]
fn the_service_publishes_to_a_bucket_and_restores_from_it() {
    let machine = Machine::with_package();
    machine.serve_from_state_directory();
    machine.library.sh(&format!("cp {MINIO} minio"));
    machine.sh("printf dummy-secret >/etc/debwright/credentials/s3-secret
        mkdir -p /srv/objects/apt
        systemd-run -E MINIO_ROOT_USER=dummy-id -E MINIO_ROOT_PASSWORD=dummy-secret \
            -E MINIO_UPDATE=off -E HOME=/root /mnt/minio server \
            --address 127.0.0.1:9000 --console-address 127.0.0.1:9001 /srv/objects
        timeout 300 bash -c 'until (: </dev/tcp/127.0.0.1/9000) 2>/dev/null; do sleep 0.1; done'");
    machine.library.set("apt.s3", "url = 's3://apt'\nendpoint = 'http://127.0.0.1:9000'");
    machine
        .library
        .set("apt.s3", "access_key = 'dummy-id'\nsecret_key.credential = 'debwright_s3-secret'");
    machine.sh("cp /mnt/config.toml /etc/debwright; systemctl restart debwright");

    let released = machine.json("release");
    machine.sh("mv ~debwright/apt /srv/lost");
    assert_eq!(machine.json("repo restore s3://apt")["channels"][0], "dists/nightly");
    machine.sh("diff -r /srv/lost ~debwright/apt");
    assert_eq!(machine.json("release --force")["previous_version"], released["version"]);
    machine.json("repo verify");
}
