//! Validates and copies prebuilt roots.
//!
//! The sandbox has only one user, so every file in a root belongs to the user who runs the
//! releases.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::fs::create_dir;
use debwright_base::process::{self, Supervised};
use debwright_base::stop::Stop;
use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use crate::environment::{Environment, PrebuiltRoot};
use crate::settings::Settings;

/// The file that marks a root as created by debwright, which may therefore replace the root.
pub const STAMP: &str = ".debwright-root";

/// Where a root created by debwright keeps apt's lists and sources. Every sandbox hides this
/// directory under its own /var/tmp.
pub const APT_DIRECTORY: &str = "var/tmp/apt";

/// The content of the [`STAMP`] file: the config that a root was created for.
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

    fn read(directory: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(directory.join(STAMP)).ok()?).ok()
    }
}

fn create_hint(settings: &Settings) -> String {
    format!("run `debwright root create {}`", settings.project)
}

/// Fails if the project's prebuilt root is missing.
pub fn check_exists(settings: &Settings) -> Result<()> {
    let Environment::Prebuilt(root) = &settings.environment else { return Ok(()) };
    let project = &settings.project;
    let path = &root.directory;
    ensure!(
        !path.canonicalize().is_ok_and(|canonical| canonical == Path::new("/")),
        Diagnostic::usage(format!(
            "project.{project}.root.path is this machine's own root directory"
        ))
        .hint("set root.path to another directory")
    );
    match path.join("var/lib/dpkg/status").try_exists() {
        Ok(true) => Ok(()),
        Ok(false) => bail!(
            Diagnostic::new(format!("there is no Debian root in {}", path.display()))
                .hint(create_hint(settings))
        ),
        Err(error) => bail!("cannot read the root {}: {error}", path.display()),
    }
}

/// Fails if the project's prebuilt root is missing, or was created for a different config.
pub fn check(settings: &Settings) -> Result<()> {
    check_exists(settings)?;
    let Environment::Prebuilt(root) = &settings.environment else { return Ok(()) };
    // A root without a stamp was made by the user, who is responsible for keeping it up to date.
    let Some(stamp) = Stamp::read(&root.directory) else { return Ok(()) };

    let outdated = |difference: String| {
        Diagnostic::new(format!("the root {} {difference}", root.directory.display()))
            .hint(create_hint(settings))
    };
    ensure!(
        stamp.suite == root.suite,
        outdated(format!("was made for {}, not {}", stamp.suite, root.suite))
    );
    let missing: Vec<_> = root.packages.difference(&stamp.packages).map(String::as_str).collect();
    ensure!(missing.is_empty(), outdated(format!("was made without {}", missing.join(", "))));
    Ok(())
}

/// Returns whether the current user owns the root, so that dpkg could write to an overlay of it.
pub(crate) fn is_owned_by_current_user(root: &Path) -> bool {
    root.join("var/lib/dpkg")
        .metadata()
        .is_ok_and(|directory| directory.uid() == geteuid().as_raw())
}

/// Copies a root to a new directory. The current user owns the copy.
pub(super) fn copy(root: &Path, to: &Path, stop: &Stop) -> Result<()> {
    create_dir(to, 0o700)?;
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
