//! A Debian machine with our package installed: a container whose first process is systemd. Its
//! writes end with it, and its only network is its own loopback interface.

use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::package::PACKAGE;
use crate::support::library::Library;
use crate::support::servers::log_of;
use crate::support::{Background, Ran, becomes_true, debian, wait_until};

/// Enters cgroups of its own, which systemd then takes over, in either layout of the host's.
const BOOT: &str = r#"
for tree in /sys/fs/cgroup/{unified,systemd,.}; do
    [ -e "$tree/cgroup.procs" ] || continue
    mkdir "$tree/$NAME"; echo $$ >"$tree/$NAME/cgroup.procs"
done
mount -t tmpfs tmpfs /run
exec systemd-nspawn --quiet --boot --directory "$ROOT" --machine test --volatile=overlay \
    --register=no --keep-unit --private-network --link-journal=no --resolv-conf=off \
    --console=read-only --bind "$PWD:/mnt" --bind-ro "$CACHE:/cache" \
    systemd.mask={console-getty.service,apt-daily.timer,apt-daily-upgrade.timer}"#;

pub const CONFIG: &str = "/etc/debwright/config.toml";

pub struct Machine {
    nspawn: Background,
    /// systemd, as the host knows it.
    leader: String,
    /// Its directory is `/mnt` in the machine.
    pub library: Library,
}

impl Machine {
    /// Debian 12.
    pub fn with_package() -> Self {
        Self::of(&debian::bookworm())
    }

    /// Boots this root. `alice` is in the group debwright, and `bob` is not.
    pub fn of(root: &Path) -> Self {
        let library = Library::new();
        library.write("debwright.deb", &*PACKAGE);
        library.edit("config.toml", "state_dir = \"state\"\n", "");
        let mut boot = library.command("unshare");
        boot.args(["--mount", "bash", "-euc", BOOT]).envs([
            ("NAME", cgroup(&library)),
            ("ROOT", root.into()),
            ("CACHE", env!("CARGO_TARGET_TMPDIR").into()),
        ]);
        let nspawn = library.start_command("boot", &mut boot);
        let mut machine = Self { nspawn, leader: String::new(), library };
        let has_booted = becomes_true(|| {
            let ended = machine.nspawn.0.try_wait().unwrap();
            assert!(ended.is_none(), "{}", machine.library.read("boot.err"));
            let find = format!("pgrep -P {} -x systemd", machine.nspawn.0.id());
            machine.leader = machine.library.try_sh(&find).stdout.trim().to_owned();
            !machine.leader.is_empty() && machine.holds("systemctl is-active multi-user.target")
        });
        assert!(has_booted, "systemd does not start:\n{}", log_of(&machine.library, "boot"));
        machine.sh("dpkg -i /mnt/debwright.deb; useradd -m -G debwright alice; useradd -m bob");
        machine
    }

    /// A script as root, in root's home directory.
    pub fn command(&self, script: &str) -> Command {
        let mut command = self.library.command("nsenter");
        command.args(["--target", &self.leader, "--all", "env", "--chdir=/root", "-i"]);
        command.args(["PATH=/usr/sbin:/usr/bin", "HOME=/root", "DEBIAN_FRONTEND=noninteractive"]);
        command.args(["bash", "-euo", "pipefail", "-c", script]);
        command
    }

    pub fn try_sh(&self, script: &str) -> Ran {
        Ran::of(&mut self.command(script))
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).ok().stdout.trim().to_owned()
    }

    pub fn holds(&self, script: &str) -> bool {
        self.try_sh(script).code == Some(0)
    }

    pub fn as_user(&self, user: &str, command: &str) -> Ran {
        self.try_sh(&format!("cd /; runuser -u {user} -- {command}"))
    }

    /// The result of a call by a member of the group, which must succeed.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.as_user("alice", &format!("debwright --json {arguments}")).ok().json()
    }

    pub fn property(&self, name: &str) -> String {
        self.sh(&format!("systemctl show debwright --value --property {name}"))
    }

    /// Makes the library's config the service's, and waits until it is in force.
    pub fn reload(&self) {
        let reloads = || self.sh("journalctl -u debwright -o cat").matches("reloaded /").count();
        let before = reloads();
        self.sh(&format!("cp /mnt/config.toml {CONFIG}; systemctl reload debwright"));
        wait_until("the daemon has reloaded", || reloads() > before);
    }

    /// Serves the library over SSH, and gives the service a deploy key as docs/tutorials/nightly-service.md says.
    pub fn serve_over_ssh(&self) {
        let packages = debian::download_for_bookworm("openssh-server");
        // With these files in place, the package makes only the host key that is quick to make.
        self.sh(&format!(
            r#"mkdir -p /etc/ssh ~/.ssh; touch /etc/ssh/ssh_host_{{rsa,ecdsa}}_key
            dpkg -i {}/*.deb; systemctl start ssh
            runuser -u debwright -- sh -ec 'mkdir -m 700 ~/.ssh; ssh-keygen -t ed25519 -N "" -f ~/.ssh/id_ed25519'
            ssh-keyscan 127.0.0.1 | runuser -u debwright -- tee -a ~debwright/.ssh/known_hosts
            cp ~debwright/.ssh/id_ed25519.pub ~/.ssh/authorized_keys"#,
            cached_inside(&packages)
        ));
        self.library.edit("config.toml", "\"lib.git\"", "\"root@127.0.0.1:/mnt/lib.git\"");
    }

    /// Puts a copy of the library's remote where the service may push to it with no drop-in.
    pub fn serve_from_state_directory(&self) {
        self.sh("cp -r /mnt/lib.git ~debwright; chown -R debwright: ~debwright/lib.git");
        self.library.edit("config.toml", "\"lib.git\"", "\"/var/lib/debwright/lib.git\"");
    }
}

/// Where a machine sees a directory from [`debian::cached`].
pub fn cached_inside(directory: &Path) -> String {
    format!("/cache/{}", directory.file_name().unwrap().display())
}

fn cgroup(library: &Library) -> PathBuf {
    library.path("").file_name().unwrap().into()
}

impl Drop for Machine {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.try_sh("journalctl --no-pager -u debwright -n 80").stdout);
        }
        if matches!(self.nspawn.0.try_wait(), Ok(None)) {
            self.nspawn.signal(Signal::SIGTERM);
            let _ = self.nspawn.0.wait();
        }
        self.library.try_sh(&format!(
            "find /sys/fs/cgroup/{{unified,systemd,.}}/{} -depth -type d -delete",
            cgroup(&self.library).display()
        ));
    }
}
