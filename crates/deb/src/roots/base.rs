//! Creates a base root, which contains the essential packages and apt.
//!
//! mmdebstrap runs in a sandbox that maps root to the current user, so it needs neither sudo nor a
//! range of user ids.

use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::fs;
use debwright_base::process::SYSTEM_PATH;
use debwright_base::stop::Stop;
use debwright_sandbox::{Binfmt, Sandbox, Settings, namespace_advice};

use super::mmdebstrap;
use super::spec::RootSpec;
use crate::apt::proxy_variables;

/// The prefix of a base root's directory name.
pub(crate) const KIND: &str = "bare";

/// Runs mmdebstrap. The arguments are the architecture, the suite and further options.
///
/// Devices cannot be created in the sandbox, so the sandbox's own devices are bind-mounted. The
/// sources are removed afterwards, because builds can read the root and a source may contain a
/// password.
const BOOTSTRAP: &str = r#"mkdir tmp
TMPDIR=$PWD/tmp mmdebstrap --mode=root --architectures="$1" --keyring="$PWD/keys" \
    --skip=check/qemu --skip=chroot/mount \
    --aptopt='APT::Sandbox::User "root"' --hook-dir=/usr/share/mmdebstrap/hooks/maybe-merged-usr \
    --setup-hook='mkdir -p "$1/dev" "$1/proc"' \
    --extract-hook='mount --rbind /dev "$1/dev"; mount --rbind /proc "$1/proc"' \
    --customize-hook='umount -l "$1/dev" "$1/proc"' $3 "$2" "$PWD/root" -
[ -e root/usr/bin/dpkg ] || { echo 'E: the sources contain no base system' >&2; exit 1; }
cd root/etc
rm -f apt/sources.list apt/sources.list.d/* hostname resolv.conf"#;

/// Creates the base root in `work/root`.
pub(crate) fn make(
    spec: &RootSpec,
    binfmt: Option<&Binfmt>,
    work: &Path,
    stop: &Stop,
    log: &mut dyn FnMut(&str),
) -> Result<()> {
    mmdebstrap::find()?;
    fs::create_dir(&work.join("keys"), 0o700)?;
    for key in std::fs::read_dir(spec.apt_directory().join("keys"))?.flatten() {
        std::fs::copy(key.path(), work.join("keys").join(key.file_name()))?;
    }

    let sources = fs::read_lossy(&spec.apt_directory().join("sources.list"))?;
    // In a cross build, the lines for the host's architecture only serve the cross tools.
    let is_for_other_architecture =
        |line: &&str| line.contains("[arch=") && !line.contains(spec.architecture.name);
    let lines: String =
        sources.split_inclusive('\n').filter(|line| !is_for_other_architecture(line)).collect();
    let settings = Settings { read_only: local_paths(&lines), ..spec.sandbox.clone() };
    let sandbox = Sandbox::for_bootstrap(&settings, binfmt, work, stop)?;

    let mut env = proxy_variables();
    env.extend(
        [("PATH", SYSTEM_PATH), ("HOME", "/tmp")]
            .map(|(name, value)| (name.to_owned(), value.to_owned())),
    );
    let options = mmdebstrap::common_options(&spec.suite).join(" ");
    let argv = ["/bin/sh", "-ec", BOOTSTRAP, "sh", spec.architecture.name, &spec.suite, &options];
    let mut hints =
        vec!["check the distribution's `suite`, `architectures` and `sources`".to_owned()];
    if let Some(advice) = namespace_advice() {
        hints.push(advice.into());
    }
    mmdebstrap::run(sandbox.command(&argv, sandbox.work(), &env)?, &lines, hints, stop, log)
}

/// Returns the local directories and keys that the sources name.
fn local_paths(sources: &str) -> Vec<PathBuf> {
    let words = sources.split([' ', '\n', '[', ']']);
    let values =
        words.filter_map(|word| word.strip_prefix("copy:").or(word.strip_prefix("signed-by=")));
    let paths = values.flat_map(|list| list.split(',')).filter(|path| path.starts_with('/'));
    paths.map(|path| Path::new(path).components().collect()).collect()
}
