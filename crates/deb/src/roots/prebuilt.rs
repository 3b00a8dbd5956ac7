//! Creates the prebuilt root of a project's `root` table.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::{Diagnostic, ResultExt};
use debwright_base::fs::{TEMP_PREFIX, create_dir, remove_tree, write_atomic};
use debwright_base::lock::Lock;
use debwright_base::stop::Stop;
use debwright_model::config::root::Root;
use debwright_model::config::{Config, Project};
use debwright_sandbox::PrebuiltRoot;
use debwright_sandbox::root::{APT_DIRECTORY, STAMP, Stamp};
use nix::unistd::{Gid, Uid, geteuid, setfsgid, setfsuid, syncfs};

use super::mmdebstrap;

/// Moves apt's lists and sources to a separate directory, and removes the credentials from the
/// sources. Builds can read the root, and a source may contain a password.
const MOVE_APT_FILES: &str = r#"cd "$1"; mkdir -p "$APT/lists" "$APT/sources.list.d"
find var/lib/apt/lists -maxdepth 1 -type f ! -name lock -exec cp -t "$APT/lists" {} +
find etc/apt -type f -name '*.list' -exec sed 's|//[^/ ]*@|//|' {} + >"$APT/sources.list"
rm -f etc/apt/sources.list etc/apt/sources.list.d/*"#;

/// Creates or replaces the project's root, and returns its path. On a failure, the old root stays.
pub fn create(
    config: &Config,
    project: &Project,
    stop: &Stop,
    log: &mut dyn FnMut(&str),
) -> Result<PathBuf> {
    let root = project.root.as_ref().ok_or_else(|| {
        Diagnostic::usage(format!(
            "this command needs the project's `distributions`, or a [project.{}.root] table with \
             `suite`",
            project.name
        ))
    })?;
    let prebuilt = PrebuiltRoot::new(config, &project.name, root);
    let path = prebuilt.directory.clone();
    let is_replaceable = match fs::read_dir(&path) {
        Ok(mut entries) => entries.next().is_none() || path.join(STAMP).exists(),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => true,
        Err(error) => bail!("cannot use {} for the root: {error}", path.display()),
    };
    ensure!(
        is_replaceable,
        Diagnostic::usage(format!(
            "{} contains files that `root create` did not put there",
            path.display()
        ))
        .hint(format!(
            "remove the files, or set project.{}.root.path to a new directory",
            project.name
        ))
    );

    // The work directory is created before the slow bootstrap, so that a directory that cannot be
    // written is reported at once.
    let target = path.canonicalize().unwrap_or_else(|_| path.clone());
    let work = {
        let _owner = AsOwner::of(config.state.path());
        create_dir(config.state.path(), 0o700)?;
        let parent = target.parent().context("the root has no parent directory")?;
        create_dir(parent, 0o700)?;
        tempfile::Builder::new()
            .prefix(TEMP_PREFIX)
            .tempdir_in(parent)
            .with_context(|| {
                format!("the owner of the state directory cannot write to {}", parent.display())
            })?
            .keep()
    };
    let archive = bootstrap(root, stop, log);

    let _owner = AsOwner::of(config.state.path());
    let installed = archive.and_then(|archive| {
        let new = work.join("new");
        unpack(archive, &new).context("cannot unpack the root")?;
        write_atomic(&new.join(STAMP), &serde_json::to_vec(&Stamp::of(&prebuilt))?, 0o644)?;

        let users = config.projects.values().filter(|other| {
            other
                .root
                .as_ref()
                .is_some_and(|root| PrebuiltRoot::new(config, &other.name, root).directory == path)
        });
        let lock = |other: &Project| {
            let wait = || log(&format!("waiting for a run of {} to end", other.name));
            Lock::acquire(&config.state.project_lock(&other.name), stop, wait)
        };
        let _locks = users.map(lock).collect::<Result<Vec<_>>>()?;
        replace(&new, &target, &work.join("old"))
            .with_context(|| format!("cannot replace {}", path.display()))
    });
    let removed = remove_tree(&work);
    installed.and(removed).map(|()| path)
}

/// Moves `target` to `old` and `new` to `target`. On a failure, `target` is restored.
fn replace(new: &Path, target: &Path, old: &Path) -> std::io::Result<()> {
    syncfs(File::open(new)?)?;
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
    let directory = tempfile::Builder::new()
        .prefix("debwright-root-")
        .tempdir_in(&temp)
        .with_context(|| format!("cannot write to {}", temp.display()))
        .hint("set TMPDIR to a writable directory")?;
    let archive = directory.path().join("root.tar");

    let as_root = geteuid().is_root();
    let mut command = Command::new(if as_root { Path::new("unshare") } else { &program });
    if as_root {
        // apt downloads as a user of its own, who must be able to enter the directory. The private
        // mount namespace ensures that a killed run leaves no mounts behind.
        fs::set_permissions(directory.path(), Permissions::from_mode(0o711))?;
        command.arg("--mount").arg(&program).arg("--mode=root").env("TMPDIR", directory.path());
    } else {
        command.arg("--mode=unshare").env("TMPDIR", &temp);
    }
    command.args(mmdebstrap::common_options(root.suite.as_str())).arg("--include=build-essential");
    // ccache is given as a pattern, so that a small mirror may lack it.
    command.arg("--include=?exact-name(ccache)");
    command.args(root.packages.iter().map(|package| format!("--include={package}")));
    command.arg(format!("--customize-hook=set -e; APT={APT_DIRECTORY}; {MOVE_APT_FILES}"));
    command.arg(root.suite.as_str()).arg(&archive).current_dir("/");
    let sources: String = root.sources.iter().map(|line| format!("{line}\n")).collect();
    if !sources.is_empty() {
        command.arg("-");
    }

    let mut hints = vec!["check the root's `suite`, `packages` and `sources`".to_owned()];
    if !as_root {
        hints.push(
            "without root, mmdebstrap requires the package uidmap and a range in /etc/subuid and \
             /etc/subgid"
                .to_owned(),
        );
    }
    mmdebstrap::run(command, &sources, hints, stop, log)?;
    File::open(&archive).context("mmdebstrap made no archive")
}

/// Unpacks the archive, dropping owners and set-id bits.
fn unpack(archive: File, destination: &Path) -> Result<()> {
    create_dir(destination, 0o755)?;
    Ok(tar::Archive::new(std::io::BufReader::new(archive)).unpack(destination)?)
}

/// While this value exists, a thread that runs as root accesses files as the owner of a directory.
///
/// The result then belongs to that user, and a link that the user has planted cannot redirect a
/// write to a path that the user could not write to.
struct AsOwner(Option<(Uid, Gid)>);

impl AsOwner {
    fn of(directory: &Path) -> Self {
        if !geteuid().is_root() {
            return Self(None);
        }
        let Ok(metadata) = directory.metadata() else { return Self(None) };
        let group = setfsgid(metadata.gid().into());
        let user = setfsuid(metadata.uid().into());
        Self(Some((user, group)))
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
