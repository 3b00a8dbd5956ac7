//! The directory of helper scripts that a build finds in its cache directory. It is rewritten for
//! each build, because the previous build could have changed it.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_sandbox::Sandbox;

const NAME: &str = "debwright";

/// The location of the directory, on the host and inside the sandbox.
pub(crate) struct Helpers {
    on_host: PathBuf,
    in_build: PathBuf,
}

impl Helpers {
    pub(crate) fn of(sandbox: &Sandbox) -> Self {
        Self { on_host: sandbox.cache_on_host().join(NAME), in_build: sandbox.cache().join(NAME) }
    }

    pub(crate) fn on_host(&self, name: &str) -> PathBuf {
        self.on_host.join(name)
    }

    /// Returns a file's path inside the sandbox.
    pub(crate) fn in_build(&self, name: &str) -> String {
        self.in_build.join(name).display().to_string()
    }

    /// Empties the directory, without following any link that a build has put there.
    pub(crate) fn reset(&self) -> Result<()> {
        fs::remove_tree(&self.on_host)?;
        fs::create_dir(&self.on_host, 0o700)
    }

    /// Writes an executable file.
    pub(crate) fn write(&self, name: &str, text: &str) -> Result<()> {
        self.create(name, |path| {
            std::fs::write(path, text)?;
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755))
        })
    }

    pub(crate) fn link(&self, name: &str, target: &str) -> Result<()> {
        self.create(name, |path| symlink(target, path))
    }

    fn create(&self, name: &str, create: impl Fn(&Path) -> std::io::Result<()>) -> Result<()> {
        let path = self.on_host(name);
        fs::create_dir(path.parent().unwrap_or(&self.on_host), 0o700)?;
        create(&path).with_context(|| format!("cannot write {}", path.display()))
    }
}
