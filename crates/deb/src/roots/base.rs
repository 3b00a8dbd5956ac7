//! Making a bare root: the essential packages and apt. mmdebstrap runs in a sandbox whose root user
//! is ours, so it needs neither sudo nor a range of user ids.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use debwright_base::fs;
use debwright_base::process::{self, SYSTEM_PATH, Supervised};
use debwright_base::stop::Stop;
use debwright_sandbox::{Binfmt, Sandbox, Settings, namespace_advice, root};

use super::mirror::proxy_variables;
use super::spec::Wanted;

pub const KIND: &str = "bare";

/// Its arguments: the architecture, the suite and further options. No device can be made here, so
/// the sandbox's own are lent. Builds can read the root, and a source may hold a password.
const BOOTSTRAP: &str = r#"mkdir tmp
TMPDIR=$PWD/tmp mmdebstrap --mode=root --variant=apt --architectures="$1" --keyring="$PWD/keys" \
    --skip=check/qemu --skip=chroot/mount --dpkgopt=force-unsafe-io \
    --aptopt='APT::Sandbox::User "root"' --hook-dir=/usr/share/mmdebstrap/hooks/maybe-merged-usr \
    --setup-hook='mkdir -p "$1/dev" "$1/proc"' \
    --extract-hook='mount --rbind /dev "$1/dev"; mount --rbind /proc "$1/proc"' \
    --customize-hook='umount -l "$1/dev" "$1/proc"' $3 "$2" "$PWD/root" -
cd root/etc
rm -f apt/sources.list apt/sources.list.d/* hostname resolv.conf"#;

pub fn make(
    wanted: &Wanted,
    binfmt: Option<&Binfmt>,
    work: &Path,
    stop: &Stop,
    say: &mut dyn FnMut(&str),
) -> Result<()> {
    process::find_in(SYSTEM_PATH, "mmdebstrap")
        .context("mmdebstrap is not installed; install the package mmdebstrap")?;
    fs::create_dir(&work.join("keys"), 0o700)?;
    for key in std::fs::read_dir(wanted.apt_folder().join("keys"))?.flatten() {
        std::fs::copy(key.path(), work.join("keys").join(key.file_name()))?;
    }
    let sources = fs::read_lossy(&wanted.apt_folder().join("sources.list"))?;
    // The lines for this machine's kind serve the cross tools alone.
    let is_for_other =
        |line: &&str| line.contains("[arch=") && !line.contains(wanted.architecture.name);
    let lines: String = sources.split_inclusive('\n').filter(|it| !is_for_other(it)).collect();
    let settings = Settings { read_only: local_paths(&lines), ..wanted.sandbox.clone() };
    let sandbox = Sandbox::for_bootstrap(&settings, binfmt, work, stop)?;

    let mut env = proxy_variables();
    env.extend(
        [("PATH", SYSTEM_PATH), ("HOME", "/tmp")].map(|(a, b)| (a.to_owned(), b.to_owned())),
    );
    let merge_usr = root::option_to_merge_usr(&wanted.suite).unwrap_or_default();
    let argv =
        ["/bin/sh", "-ec", BOOTSTRAP, "sh", wanted.architecture.name, &wanted.suite, merge_usr];
    let job = Supervised::new(sandbox.command(&argv, sandbox.work(), &env)?, stop);
    let mut errors = Vec::new();
    let status = job.input(lines.as_bytes()).silence(Duration::from_secs(3600)).stream(|line| {
        let line = debwright_base::secret::redact(line);
        say(&line);
        if errors.len() < 5 && ["E: ", "bwrap: "].iter().any(|start| line.starts_with(start)) {
            errors.push(line);
        }
        Ok(())
    })?;
    ensure!(
        status.success(),
        "mmdebstrap {}:\n{}\nCheck the distribution's suite, architectures and sources.{}",
        process::describe(status),
        errors.join("\n"),
        namespace_advice().map(|advice| format!(" {advice}.")).unwrap_or_default()
    );
    Ok(())
}

/// The folders and keys on this machine that sources name.
fn local_paths(sources: &str) -> Vec<PathBuf> {
    let words = sources.split([' ', '\n', '[', ']']);
    let named = words.filter_map(|it| it.strip_prefix("copy:").or(it.strip_prefix("signed-by=")));
    let paths = named.flat_map(|list| list.split(',')).filter(|path| path.starts_with('/'));
    paths.map(|path| Path::new(path).components().collect()).collect()
}
