//! Callers other than the service's user, and a service user without a home.

use super::machine::Machine;

#[test]
fn a_release_by_root_leaves_usable_state_and_other_users_get_a_hint() {
    let machine = Machine::with_package();
    machine.serve_over_ssh();
    machine.reload();
    // This is the state after an installation that did not start the service.
    machine.sh("systemctl stop debwright; mv ~debwright/.ssh .ssh/service; rm -r ~debwright");
    machine.try_sh("umask 077; debwright status").ok().stderr_has("acting as debwright");
    machine.sh("mv .ssh/service ~debwright/.ssh");

    machine.as_user("alice", "debwright release").exits(1).stderr_has("start the service");
    machine.try_sh("umask 077; debwright release").ok().stderr_has("1.0.0+1918-1");
    assert_eq!(machine.sh("find ~debwright ! -user debwright -o ! -group debwright"), "");

    machine.sh("systemctl start debwright");
    assert_eq!(machine.json("release --force")["version"], "1.0.0+1919-1");
    machine.sh("install -m644 /mnt/config.toml /srv
        sed -i '1i state_dir = \"/var/lib/debwright\"' /srv/config.toml");
    machine
        .as_user("bob", "debwright -c /srv/config.toml status")
        .exits(1)
        .stderr_has("join the group");
}

#[test]
fn a_service_user_without_a_home_releases_with_an_explicit_key_and_known_hosts() {
    let machine = Machine::with_package();
    machine.serve_over_ssh();
    machine.reload();
    machine.sh(
        r#"systemctl stop debwright; cd /etc/debwright
        mv ~debwright/.ssh/id_ed25519 credentials/deploy-key; rm -r ~debwright/.ssh
        touch known_hosts; usermod --home /nonexistent debwright
        echo 'GIT_SSH_COMMAND=ssh -i $CREDENTIALS_DIRECTORY/debwright_deploy-key -o UserKnownHostsFile=/etc/debwright/known_hosts' >environment
        mkdir /etc/systemd/system/debwright.service.d
        printf '[Service]\nUnsetEnvironment=HOME\n' >/etc/systemd/system/debwright.service.d/home.conf
        systemctl daemon-reload; systemctl start debwright"#,
    );
    machine
        .as_user("alice", "debwright release")
        .exits(1)
        .stderr_has("Host key verification failed");
    machine.sh("ssh-keyscan 127.0.0.1 >/etc/debwright/known_hosts");
    assert_eq!(machine.json("release")["version"], "1.0.0+1918-1");
    assert_eq!(machine.library.tags(), ["tiny/1.0.0+1918"]);
}
