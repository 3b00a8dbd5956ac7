//! Creates the root of a project's `root` table.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::lock::Lock;
use debwright_base::stop::Stop;
use debwright_model::config::root::Root;
use debwright_model::config::{Config, Project};
use debwright_sandbox::PrebuiltRoot;
use debwright_sandbox::root::{APT_DIRECTORY, STAMP, Stamp};
use nix::unistd::{Gid, Uid, geteuid, setfsgid, setfsuid};

use super::mmdebstrap;

/// Builds can read the root, and a source may hold a password.
const PUT_APT_ASIDE: &str = r#"cd "$1"; mkdir -p "$APT/lists" "$APT/sources.list.d"
find var/lib/apt/lists -maxdepth 1 -type f ! -name lock -exec cp -t "$APT/lists" {} +
find etc/apt -type f -name '*.list' -exec sed 's|//[^/ ]*@|//|' {} + >"$APT/sources.list"
rm -f etc/apt/sources.list etc/apt/sources.list.d/*"#;

/// Makes the project's root, or replaces it, and returns its place. On a failure the old one stays.
pub fn create(
    config: &Config,
    project: &Project,
    stop: &Stop,
    log: &mut dyn FnMut(&str),
) -> Result<PathBuf> {
    let root = project.root.as_ref().ok_or_else(|| {
        Diagnostic::usage(format!("this command needs the project's `distributions`, or a [project.{}.root] table with suite", project.name))
    })?;
    let wanted = PrebuiltRoot::new(config, &project.name, root);
    let path = wanted.directory.clone();
    let is_free = match fs::read_dir(&path) {
        Ok(mut entries) => entries.next().is_none() || path.join(STAMP).exists(),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => true,
        Err(error) => bail!("cannot use {} for the root: {error}", path.display()),
    };
    ensure!(
        is_free,
        Diagnostic::usage(format!(
            "{} holds files that `root create` did not put there; remove them, or set project.{}.root.path to a new directory",
            path.display(),
            project.name
        ))
    );
    // Before the long part, so that a directory that cannot be written is known at once.
    let target = path.canonicalize().unwrap_or_else(|_| path.clone());
    let fresh = {
        let _owner = AsOwner::of(config.state.path());
        debwright_base::fs::create_dir(config.state.path(), 0o700)?;
        let parent = target.parent().context("the root has no parent directory")?;
        debwright_base::fs::create_dir(parent, 0o700)?;
        let made =
            tempfile::Builder::new().prefix(debwright_base::fs::TEMP_PREFIX).tempdir_in(parent);
        made.with_context(|| {
            format!("the owner of the state directory cannot write to {}", parent.display())
        })?
        .keep()
    };
    let archive = bootstrap(root, stop, log);

    let _owner = AsOwner::of(config.state.path());
    let installed = archive.and_then(|archive| {
        let new = fresh.join("new");
        unpack(archive, &new).context("cannot unpack the root")?;
        debwright_base::fs::write_atomic(
            &new.join(STAMP),
            &serde_json::to_vec(&Stamp::of(&wanted))?,
            0o644,
        )?;
        let users = config.projects.values().filter(|other| {
            other.root.iter().any(|it| PrebuiltRoot::new(config, &other.name, it).directory == path)
        });
        let lock = |other: &Project| {
            let wait = || log(&format!("waiting for a run of {} to end", other.name));
            Lock::acquire(&config.state.project_lock(&other.name), stop, wait)
        };
        let _locks = users.map(lock).collect::<Result<Vec<_>>>()?;
        replace(&new, &target, &fresh.join("old"))
            .with_context(|| format!("cannot replace {}", path.display()))
    });
    let removed = debwright_base::fs::remove_tree(&fresh);
    installed.and(removed).map(|()| path)
}

fn replace(new: &Path, target: &Path, old: &Path) -> std::io::Result<()> {
    nix::unistd::syncfs(File::open(new)?)?;
    if target.exists() {
        fs::rename(target, old)?;
    }
    fs::rename(new, target).inspect_err(|_| drop(fs::rename(old, target)))
}

/// Runs mmdebstrap, and returns the root as an open tar archive.
fn bootstrap(root: &Root, stop: &Stop, log: &mut dyn FnMut(&str)) -> Result<File> {
    let program = mmdebstrap::find()?;
    // /tmp is often small, or mounted so that nothing in it can run.
    let temp = std::env::var_os("TMPDIR").map_or("/var/tmp".into(), PathBuf::from);
    let directory = tempfile::Builder::new().prefix("debwright-root-").tempdir_in(&temp);
    let directory =
        directory.with_context(|| format!("cannot write to {}; set TMPDIR", temp.display()))?;
    let archive = directory.path().join("root.tar");
    let as_root = geteuid().is_root();
    let mut command = Command::new(if as_root { Path::new("unshare") } else { &program });
    if as_root {
        // apt downloads as a user of its own. With mounts of its own, a killed run leaves none.
        fs::set_permissions(directory.path(), Permissions::from_mode(0o711))?;
        command.arg("--mount").arg(&program).arg("--mode=root").env("TMPDIR", directory.path());
    } else {
        command.arg("--mode=unshare").env("TMPDIR", &temp);
    }
    command.args(mmdebstrap::common_options(root.suite.as_str())).arg("--include=build-essential");
    // As a pattern, which a small mirror need not match.
    command.arg("--include=?exact-name(ccache)");
    command.args(root.packages.iter().map(|package| format!("--include={package}")));
    command.arg(format!("--customize-hook=set -e; APT={APT_DIRECTORY}; {PUT_APT_ASIDE}"));
    command.arg(root.suite.as_str()).arg(&archive).current_dir("/");
    let sources: String = root.sources.iter().map(|line| format!("{line}\n")).collect();
    if !sources.is_empty() {
        command.arg("-");
    }
    let mut hints = vec!["check the root's `suite`, `packages` and `sources`".to_owned()];
    if !as_root {
        hints.push("without root, mmdebstrap requires the package uidmap and a range in /etc/subuid and /etc/subgid".to_owned());
    }
    mmdebstrap::run(command, &sources, hints, stop, log)?;
    File::open(&archive).context("mmdebstrap made no archive")
}

/// Owners and set-id bits are dropped on the way.
fn unpack(archive: File, to: &Path) -> Result<()> {
    debwright_base::fs::create_dir(to, 0o755)?;
    Ok(tar::Archive::new(std::io::BufReader::new(archive)).unpack(to)?)
}

/// While it lives, root's thread reaches files as the owner of a directory. So the result is that
/// user's, and no link that they planted leads a write to a place that they could not write to.
struct AsOwner(Option<(Uid, Gid)>);

impl AsOwner {
    fn of(directory: &Path) -> Self {
        let owner = directory.metadata().ok().filter(|_| geteuid().is_root());
        Self(owner.map(|owner| {
            let group = setfsgid(owner.gid().into());
            (setfsuid(owner.uid().into()), group)
        }))
    }
}

impl Drop for AsOwner {
    fn drop(&mut self) {
        if let Some((user, group)) = self.0 {
            setfsuid(user);
            setfsgid(group);
        }
    }
}
