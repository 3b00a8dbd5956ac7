//! Making a bare root: the essential packages and apt. mmdebstrap runs in a sandbox whose root user
//! is ours, so it needs neither sudo nor a range of user ids.

use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::fs;
use debwright_base::process::SYSTEM_PATH;
use debwright_base::stop::Stop;
use debwright_sandbox::{Binfmt, Sandbox, Settings, namespace_advice};

use super::mmdebstrap;
use super::spec::RootSpec;
use crate::apt::proxy_variables;

pub const KIND: &str = "bare";

/// Its arguments: the architecture, the suite and further options. No device can be made here, so
/// the sandbox's own are lent. Builds can read the root, and a source may hold a password.
const BOOTSTRAP: &str = r#"mkdir tmp
TMPDIR=$PWD/tmp mmdebstrap --mode=root --architectures="$1" --keyring="$PWD/keys" \
    --skip=check/qemu --skip=chroot/mount \
    --aptopt='APT::Sandbox::User "root"' --hook-dir=/usr/share/mmdebstrap/hooks/maybe-merged-usr \
    --setup-hook='mkdir -p "$1/dev" "$1/proc"' \
    --extract-hook='mount --rbind /dev "$1/dev"; mount --rbind /proc "$1/proc"' \
    --customize-hook='umount -l "$1/dev" "$1/proc"' $3 "$2" "$PWD/root" -
cd root/etc
rm -f apt/sources.list apt/sources.list.d/* hostname resolv.conf"#;

pub fn make(
    wanted: &RootSpec,
    binfmt: Option<&Binfmt>,
    work: &Path,
    stop: &Stop,
    say: &mut dyn FnMut(&str),
) -> Result<()> {
    mmdebstrap::find()?;
    fs::create_dir(&work.join("keys"), 0o700)?;
    for key in std::fs::read_dir(wanted.apt_directory().join("keys"))?.flatten() {
        std::fs::copy(key.path(), work.join("keys").join(key.file_name()))?;
    }
    let sources = fs::read_lossy(&wanted.apt_directory().join("sources.list"))?;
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
    let options = mmdebstrap::common_options(&wanted.suite).join(" ");
    let argv =
        ["/bin/sh", "-ec", BOOTSTRAP, "sh", wanted.architecture.name, &wanted.suite, &options];
    let mut hints =
        vec!["check the distribution's `suite`, `architectures` and `sources`".to_owned()];
    hints.extend(namespace_advice().map(String::from));
    mmdebstrap::run(sandbox.command(&argv, sandbox.work(), &env)?, &lines, hints, stop, say)
}

/// The directories and keys on this machine that sources name.
fn local_paths(sources: &str) -> Vec<PathBuf> {
    let words = sources.split([' ', '\n', '[', ']']);
    let named = words.filter_map(|it| it.strip_prefix("copy:").or(it.strip_prefix("signed-by=")));
    let paths = named.flat_map(|list| list.split(',')).filter(|path| path.starts_with('/'));
    paths.map(|path| Path::new(path).components().collect()).collect()
}
