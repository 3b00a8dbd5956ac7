//! The APT repository, its channels and its keys.

mod adding;
mod channels;
mod clients;
mod crashes;
mod debuginfod;
mod keys;
mod losses;
mod mirrors;
mod releases;
mod restoring;
mod retention;
mod s3;
mod server;

use crate::support::{Ran, Scratch};

/// A directory with a config whose repository is `apt`. `settings` go into the `[apt]` table, the last.
fn repository(settings: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("config.toml", format!("state_dir = 'state'\n[apt]\ndir = 'apt'\n{settings}\n"));
    scratch
}

/// Has dpkg-deb make `<name>_<version>.deb`, for all architectures unless `fields` names one. It
/// installs its version as `/usr/share/<name>/version`.
fn deb(scratch: &Scratch, name: &str, version: &str, fields: &str) -> String {
    let architecture = if fields.contains("Architecture") { "" } else { "Architecture: all\n" };
    let (tree, file) = (format!("trees/{name}"), format!("{name}_{version}.deb"));
    scratch.write(
        &format!("{tree}/DEBIAN/control"),
        format!(
            "Package: {name}\nVersion: {version}\n{architecture}\
             Maintainer: Team <team@example.com>\nDescription: sample\n{fields}\n"
        ),
    );
    scratch.write(&format!("{tree}/usr/share/{name}/version"), version);
    scratch.sh(&format!("dpkg-deb --nocheck -Zgzip -b {tree} '{file}'"));
    file
}

#[track_caller]
fn add(scratch: &Scratch, name: &str, version: &str) {
    scratch.run(&format!("repo add {}", deb(scratch, name, version, ""))).ok();
}

/// The channel's releases, each as "project version".
#[track_caller]
fn offered(scratch: &Scratch, channel: &str) -> Vec<String> {
    let listed = scratch.json("repo list");
    let releases = listed["releases"].as_array().unwrap().iter();
    releases
        .filter(|release| release["channel"] == channel)
        .map(|r| format!("{} {}", r["project"].as_str().unwrap(), r["version"].as_str().unwrap()))
        .collect()
}

/// Every file of the repository with its hash.
fn snapshot(scratch: &Scratch) -> String {
    scratch.sh("find apt -type f ! -name .sync-stamp | sort | xargs sha256sum")
}

fn pool(scratch: &Scratch) -> String {
    scratch.sh("find apt/pool -type f ! -name '*-keyring_*' -printf '%f\\n' | sort -V | xargs")
}

/// This machine's apt with a setup of its own. It can update and download, and installs nothing.
struct Client<'a> {
    scratch: &'a Scratch,
    directory: String,
}

impl<'a> Client<'a> {
    /// It trusts the repository's keys as they are now.
    fn new(scratch: &'a Scratch, directory: &str, url: &str, channels: &str) -> Self {
        let top = scratch.path(directory).display().to_string();
        scratch.sh(&format!(
            "mkdir -p {directory}/{{etc/apt/{{apt.conf,preferences}}.d,var/lib/apt/lists,var/cache/apt,got}}
             touch {directory}/status; cp apt/key.asc {directory}/key.asc"
        ));
        scratch.write(
            &format!("{directory}/apt.conf"),
            format!(
                r#"Dir "{top}/"; Dir::State::status "{top}/status"; APT::Sandbox::User "root";
                   Acquire::Retries "0"; APT::Update::Error-Mode "any";"#
            ),
        );
        scratch.write(
            &format!("{directory}/etc/apt/sources.list.d/test.sources"),
            format!("Types: deb\nURIs: {url}\nSuites: {channels}\nComponents: main\nSigned-By: {top}/key.asc\n"),
        );
        Self { scratch, directory: top }
    }

    fn on_disk(scratch: &'a Scratch, directory: &str) -> Self {
        Self::new(scratch, directory, &format!("copy:{}", scratch.path("apt").display()), "nightly")
    }

    fn sh(&self, script: &str) -> Ran {
        self.scratch.try_sh(&format!(
            "cd {}/got; export APT_CONFIG=$PWD/../apt.conf\n{script}",
            self.directory
        ))
    }

    /// Updates, and downloads these packages; returns the files' names.
    #[track_caller]
    fn fetch(&self, packages: &str) -> String {
        let script =
            format!("rm -f *.deb; (apt-get update; apt-get download {packages}) >&2; echo *");
        quiet(self.sh(&script)).stdout.trim().to_owned()
    }
}

/// apt succeeded without a warning or a notice.
#[track_caller]
fn quiet(ran: Ran) -> Ran {
    let ran = ran.ok();
    let mut lines = ran.stdout.lines().chain(ran.stderr.lines());
    let loud = |line: &str| {
        ["W:", "N:", "E:", "Err:", "Warning:", "Notice:"].iter().any(|p| line.starts_with(p))
    };
    assert!(!lines.any(loud), "{ran}");
    ran
}

#[track_caller]
fn kill(scratch: &Scratch, call: &str, point: &str) {
    let killed = Ran::of(scratch.debwright(call).env("DEBWRIGHT_KILL_AT", point));
    assert_eq!(killed.code, None, "not killed at {point}: {killed}");
}
