//! Prebuilt roots: whether one is fit for use, and copying one.
//!
//! The sandbox has one user, so all of a root belongs to whoever runs the releases.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::process::{self, Supervised};
use debwright_base::stop::Stop;
use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use crate::environment::{Environment, PrebuiltRoot};
use crate::settings::Settings;

/// The file by which we know a root as one that we made, and so may replace.
pub const STAMP: &str = ".debwright-root";

/// Where a root that we made keeps apt's lists and sources. Every sandbox covers it with its own.
pub const APT_DIRECTORY: &str = "var/tmp/apt";

#[derive(Serialize, Deserialize)]
pub struct Stamp {
    format: u32,
    suite: String,
    packages: BTreeSet<String>,
}

impl Stamp {
    pub fn of(root: &PrebuiltRoot) -> Self {
        Self { format: 1, suite: root.suite.clone(), packages: root.packages.clone() }
    }
}

fn advice(settings: &Settings) -> String {
    format!("run `debwright root create {}`", settings.project)
}

/// Fails if the project has a root that is missing.
pub fn check_exists(settings: &Settings) -> Result<()> {
    let Environment::Prebuilt(root) = &settings.environment else { return Ok(()) };
    let (project, path) = (&settings.project, &root.directory);
    let (shown, advice) = (path.display(), advice(settings));
    ensure!(
        !path.canonicalize().is_ok_and(|real| real == Path::new("/")),
        Diagnostic::usage(format!(
            "project.{project}.root.path is this machine itself; name another directory"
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
    let Environment::Prebuilt(root) = &settings.environment else { return Ok(()) };
    let path = &root.directory;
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
    root.join("var/lib/dpkg")
        .metadata()
        .is_ok_and(|directory| directory.uid() == geteuid().as_raw())
}

/// Copies a root to a new directory, as ours.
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
