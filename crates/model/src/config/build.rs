//! The `build` table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use debwright_base::repo_path::RepoPath;
use serde::Deserialize;

use super::root::Wanted;
use super::values::{LocalPath, Span};
use crate::config::SecretSource;
use crate::version::Macro;

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Build {
    /// What the build and the tests need, beside build-essential.
    pub packages: Vec<Wanted>,
    /// The directory with the build file, if that is not the top of the source.
    pub dir: Option<RepoPath>,
    /// Arguments for the recognised build system's configure step.
    pub args: Vec<String>,
    /// Shell lines that replace the recognised build.
    pub run: Vec<String>,
    /// Whether to run the tests of the recognised build system before installing.
    pub test: bool,
    /// Whether to compile through ccache, where that is installed.
    pub cache: bool,
    pub timeout: Span,
    pub env: BTreeMap<Macro, SecretSource>,
    /// Whether to build in the sandbox. Without it, the build can read the keys.
    pub sandbox: bool,
    pub network: bool,
    /// More of the host for the sandbox to show.
    pub read_only: Vec<LocalPath>,
    /// Whether code that was compiled with `-march=native` may be released.
    pub allow_native: bool,
}

impl Default for Build {
    fn default() -> Self {
        Self {
            packages: Vec::new(),
            dir: None,
            args: Vec::new(),
            run: Vec::new(),
            test: false,
            cache: true,
            timeout: Span::seconds(2 * 3600),
            env: BTreeMap::new(),
            sandbox: true,
            network: false,
            read_only: Vec::new(),
            allow_native: false,
        }
    }
}

impl Build {
    /// The `PATH` that `env` sets, if it can be read.
    pub fn search_path(&self) -> Option<String> {
        let (_, source) = self.env.iter().find(|(name, _)| name.as_str() == "PATH")?;
        Some(source.read().ok()?.expose().to_owned())
    }

    /// Where the build's lines run, in a checkout.
    pub fn dir_in(&self, source: &Path) -> PathBuf {
        self.dir.as_ref().map_or_else(|| source.to_owned(), |dir| source.join(&**dir))
    }
}

/// A variable that does not stand in the config itself is treated as a secret, but for `PATH`.
pub fn is_secret(name: &Macro, source: &SecretSource) -> bool {
    !matches!(source, SecretSource::Literal(_)) && name.as_str() != "PATH"
}
