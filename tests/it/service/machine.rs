//! A Debian machine with debwright's package installed: a container whose first process is systemd.
//! Its writes are discarded at the end, and its only network is its own loopback interface.

use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::package;
use crate::support::library::Library;
use crate::support::servers::log_of;
use crate::support::{Background, Ran, becomes_true, debian, wait_until};

/// Boots the container in new cgroups, which its systemd then manages. The script works with both
/// the unified and the hybrid cgroup hierarchy.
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
    /// The process id of the container's systemd, as the host sees it.
    leader: String,
    /// The library's directory is mounted at `/mnt` in the machine.
    pub library: Library,
}

impl Machine {
    /// Boots Debian 12.
    pub fn with_package() -> Self {
        Self::boot(&debian::bookworm())
    }

    /// Boots this root, and installs the package. `alice` is in the group debwright, and `bob` is
    /// not.
    pub fn boot(root: &Path) -> Self {
        let library = Library::new();
        library.write("debwright.deb", package::shared());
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
            let exit_status = machine.nspawn.0.try_wait().unwrap();
            assert!(exit_status.is_none(), "{}", machine.library.read("boot.err"));
            let find = format!("pgrep -P {} -x systemd", machine.nspawn.0.id());
            machine.leader = machine.library.try_sh(&find).stdout.trim().to_owned();
            !machine.leader.is_empty() && machine.succeeds("systemctl is-active multi-user.target")
        });
        assert!(has_booted, "systemd does not start:\n{}", log_of(&machine.library, "boot"));
        machine.sh("dpkg -i /mnt/debwright.deb; useradd -m -G debwright alice; useradd -m bob");
        machine
    }

    /// Prepares a script that runs as root, in root's home directory.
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

    pub fn succeeds(&self, script: &str) -> bool {
        self.try_sh(script).code == Some(0)
    }

    pub fn as_user(&self, user: &str, command: &str) -> Ran {
        self.try_sh(&format!("cd /; runuser -u {user} -- {command}"))
    }

    /// Runs a command that must succeed as a member of the group, and returns its JSON result.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.as_user("alice", &format!("debwright --json {arguments}")).ok().json()
    }

    /// Returns a property of the systemd unit.
    pub fn property(&self, name: &str) -> String {
        self.sh(&format!("systemctl show debwright --value --property {name}"))
    }

    /// Installs the library's config as the service's config, and waits until it is reloaded.
    pub fn reload(&self) {
        let reloads = || self.sh("journalctl -u debwright -o cat").matches("reloaded /").count();
        let before = reloads();
        self.sh(&format!("cp /mnt/config.toml {CONFIG}; systemctl reload debwright"));
        wait_until("the daemon has reloaded", || reloads() > before);
    }

    /// Serves the library over SSH, and gives the service a deploy key as described in
    /// docs/tutorials/nightly-service.md.
    pub fn serve_over_ssh(&self) {
        let packages = debian::download_for_bookworm("openssh-server");
        // If these files exist, the package generates only the Ed25519 host key, which is fast.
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

    /// Copies the library's remote into the state directory, where the service can push to it
    /// without a drop-in.
    pub fn serve_from_state_directory(&self) {
        self.sh("cp -r /mnt/lib.git ~debwright; chown -R debwright: ~debwright/lib.git");
        self.library.edit("config.toml", "\"lib.git\"", "\"/var/lib/debwright/lib.git\"");
    }
}

/// Returns the path at which a machine sees a directory from [`debian::cached`].
pub fn cached_inside(directory: &Path) -> String {
    format!("/cache/{}", directory.file_name().unwrap().display())
}

/// Returns the name of the machine's cgroups. The name of the temporary directory is random, so it
/// differs between test processes.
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
