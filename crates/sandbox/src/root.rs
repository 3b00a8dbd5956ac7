//! Debian roots: making one, and telling whether one is fit for use.
//!
//! The sandbox has one user, so all of a root belongs to whoever runs the releases.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::lock::Lock;
use debwright_base::process::{self, Supervised};
use debwright_base::stop::Stop;
use debwright_model::config::root::Root;
use debwright_model::config::{Config, Project};
use nix::unistd::{Gid, Uid, geteuid, setfsgid, setfsuid};
use serde::{Deserialize, Serialize};

use crate::settings::{Settings, WantedRoot};

/// The file by which we know a root as one that we made, and so may replace.
const STAMP: &str = ".debwright-root";

/// Where a root that we made keeps apt's lists and sources. Every sandbox covers it with its own.
pub const APT_FOLDER: &str = "var/tmp/apt";

/// Builds can read the root, and a source may hold a password.
const PUT_APT_ASIDE: &str = r#"cd "$1"; mkdir -p "$APT/lists" "$APT/sources.list.d"
find var/lib/apt/lists -maxdepth 1 -type f ! -name lock -exec cp -t "$APT/lists" {} +
find etc/apt -type f -name '*.list' -exec sed 's|//[^/ ]*@|//|' {} + >"$APT/sources.list"
rm -f etc/apt/sources.list etc/apt/sources.list.d/*"#;

#[derive(Serialize, Deserialize)]
struct Stamp {
    format: u32,
    suite: String,
    packages: BTreeSet<String>,
}

impl Stamp {
    fn of(root: &WantedRoot) -> Self {
        Self { format: 1, suite: root.suite.clone(), packages: root.packages.clone() }
    }
}

fn advice(settings: &Settings) -> String {
    format!("run `debwright root create {}`", settings.project)
}

/// Fails if the project has a root that is missing.
pub fn check_exists(settings: &Settings) -> Result<()> {
    let Some(root) = &settings.root else { return Ok(()) };
    let (project, path) = (&settings.project, &root.folder);
    let (shown, advice) = (path.display(), advice(settings));
    ensure!(
        !path.canonicalize().is_ok_and(|real| real == Path::new("/")),
        Diagnostic::usage(format!(
            "project.{project}.root.path is this machine itself; name another folder"
        ))
    );
    match path.join("var/lib/dpkg/status").try_exists() {
        Ok(true) => Ok(()),
        Ok(false) => bail!("there is no Debian root in {shown}; {advice}"),
        Err(error) => bail!("cannot read the root {shown}: {error}"),
    }
}

/// Fails if the project has a root that is missing, or was made for another config.
pub fn check(settings: &Settings) -> Result<()> {
    check_exists(settings)?;
    let Some(root) = &settings.root else { return Ok(()) };
    let path = &root.folder;
    let (shown, advice) = (path.display(), advice(settings));
    // A root without a stamp is the user's own, and theirs to keep up to date.
    let stamp = fs::read(path.join(STAMP)).ok().and_then(|json| serde_json::from_slice(&json).ok());
    if let Some(Stamp { suite, packages, .. }) = stamp {
        let wanted = Stamp::of(root);
        ensure!(
            suite == wanted.suite,
            "the root {shown} is {suite}, not {}; {advice}",
            wanted.suite
        );
        let lacking: Vec<_> = wanted.packages.difference(&packages).map(String::as_str).collect();
        ensure!(
            lacking.is_empty(),
            "the root {shown} was made without {}; {advice}",
            lacking.join(", ")
        );
    }
    Ok(())
}

/// Whether dpkg could write to an overlay of it.
pub fn is_ours(root: &Path) -> bool {
    root.join("var/lib/dpkg").metadata().is_ok_and(|folder| folder.uid() == geteuid().as_raw())
}

/// Copies a root to a new folder, as ours.
pub(super) fn copy(root: &Path, to: &Path, stop: &Stop) -> Result<()> {
    debwright_base::fs::create_dir(to, 0o700)?;
    let script = r#"tar -C "$1" --exclude=./dev/* --one-file-system --ignore-failed-read -cf - . |
        tar -C "$2" --no-same-owner --no-same-permissions -xf -"#;
    let mut command = Command::new("/bin/sh");
    command
        .args(["-fc", script, "sh"])
        .args([root, to])
        .env_clear()
        .env("PATH", process::SYSTEM_PATH);
    Supervised::new(command, stop)
        .text()
        .with_context(|| format!("cannot copy the root {}", root.display()))?;
    Ok(())
}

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
    let wanted = WantedRoot::new(config, &project.name, root);
    let path = wanted.folder.clone();
    let is_free = match fs::read_dir(&path) {
        Ok(mut entries) => entries.next().is_none() || path.join(STAMP).exists(),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => true,
        Err(error) => bail!("cannot use {} for the root: {error}", path.display()),
    };
    ensure!(
        is_free,
        Diagnostic::usage(format!(
            "{} holds files that `root create` did not put there; remove them, or set project.{}.root.path to a new folder",
            path.display(),
            project.name
        ))
    );
    // Before the long part, so that a folder that cannot be written is known at once.
    let target = path.canonicalize().unwrap_or_else(|_| path.clone());
    let fresh = {
        let _owner = AsOwner::of(config.state.path());
        debwright_base::fs::create_dir(config.state.path(), 0o700)?;
        let parent = target.parent().context("the root has no parent folder")?;
        debwright_base::fs::create_dir(parent, 0o700)?;
        let made =
            tempfile::Builder::new().prefix(debwright_base::fs::TEMP_PREFIX).tempdir_in(parent);
        made.with_context(|| {
            format!("the owner of the state folder cannot write to {}", parent.display())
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
            other.root.iter().any(|it| WantedRoot::new(config, &other.name, it).folder == path)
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

/// Installed systems of these releases have /bin and /lib as links into /usr, and the packaging relies
/// on that. mmdebstrap arranges it by itself only for later releases.
pub fn option_to_merge_usr(suite: &str) -> Option<&'static str> {
    ["buster", "bullseye", "focal", "jammy"].contains(&suite).then_some("--include=usrmerge")
}

/// Runs mmdebstrap, and returns the root as an open tar archive.
fn bootstrap(root: &Root, stop: &Stop, log: &mut dyn FnMut(&str)) -> Result<File> {
    let mmdebstrap = process::find("mmdebstrap")
        .context("mmdebstrap is not installed; install the package mmdebstrap")?;
    // /tmp is often small, or mounted so that nothing in it can run.
    let temp = std::env::var_os("TMPDIR").map_or("/var/tmp".into(), PathBuf::from);
    let folder = tempfile::Builder::new().prefix("debwright-root-").tempdir_in(&temp);
    let folder =
        folder.with_context(|| format!("cannot write to {}; set TMPDIR", temp.display()))?;
    let archive = folder.path().join("root.tar");
    let as_root = geteuid().is_root();
    let mut command = Command::new(if as_root { Path::new("unshare") } else { &mmdebstrap });
    if as_root {
        // apt downloads as a user of its own. With mounts of its own, a killed run leaves none.
        fs::set_permissions(folder.path(), Permissions::from_mode(0o711))?;
        command.arg("--mount").arg(&mmdebstrap).arg("--mode=root").env("TMPDIR", folder.path());
    } else {
        command.arg("--mode=unshare").env("TMPDIR", &temp);
    }
    command.args(["--variant=apt", "--dpkgopt=force-unsafe-io", "--include=build-essential"]);
    command.args(option_to_merge_usr(root.suite.as_str()));
    // As a pattern, which a small mirror need not match.
    command.arg("--include=?exact-name(ccache)");
    command.args(root.packages.iter().map(|package| format!("--include={package}")));
    command.arg(format!("--customize-hook=set -e; APT={APT_FOLDER}; {PUT_APT_ASIDE}"));
    command.arg(root.suite.as_str()).arg(&archive).current_dir("/");
    let sources: String = root.sources.iter().map(|line| format!("{line}\n")).collect();
    if !sources.is_empty() {
        command.arg("-");
    }
    let mut errors = Vec::new();
    let job =
        Supervised::new(command, stop).input(sources.as_bytes()).silence(Duration::from_secs(3600));
    let status = job.stream(|line| {
        let line = debwright_base::secret::redact(line);
        log(&line);
        if errors.len() < 5 && (line.starts_with("E: ") || line.starts_with("unshare: ")) {
            errors.push(line);
        }
        Ok(())
    })?;
    let as_user =
        " Without root, it needs the package uidmap and a range in /etc/subuid and /etc/subgid.";
    ensure!(
        status.success(),
        "mmdebstrap {}:\n{}\nCheck the root's suite, packages and sources.{}",
        process::describe(status),
        errors.join("\n"),
        if as_root { "" } else { as_user }
    );
    File::open(&archive).context("mmdebstrap made no archive")
}

/// Owners and set-id bits are dropped on the way.
fn unpack(archive: File, to: &Path) -> Result<()> {
    debwright_base::fs::create_dir(to, 0o755)?;
    Ok(tar::Archive::new(std::io::BufReader::new(archive)).unpack(to)?)
}

/// While it lives, root's thread reaches files as the owner of a folder. So the result is that
/// user's, and no link that they planted leads a write to a place that they could not write to.
struct AsOwner(Option<(Uid, Gid)>);

impl AsOwner {
    fn of(folder: &Path) -> Self {
        let owner = folder.metadata().ok().filter(|_| geteuid().is_root());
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
