//! The `build` table.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::root::Wanted;
use super::values::{LocalPath, Span};
use crate::base::secret::Source;
use crate::version::Macro;

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Build {
    /// What the build and the tests need of a distribution, beside build-essential.
    pub packages: Vec<Wanted>,
    /// Arguments for the recognised build system's configure step.
    pub args: Vec<String>,
    /// Shell lines that replace the recognised build.
    pub run: Vec<String>,
    /// Whether to run the tests of the recognised build system before installing.
    pub test: bool,
    pub timeout: Span,
    pub env: BTreeMap<Macro, Source>,
    pub network: bool,
    /// More of the host for the sandbox to show.
    pub read_only: Vec<LocalPath>,
}

impl Default for Build {
    fn default() -> Self {
        Self {
            packages: Vec::new(),
            args: Vec::new(),
            run: Vec::new(),
            test: false,
            timeout: Span::seconds(2 * 3600),
            env: BTreeMap::new(),
            network: false,
            read_only: Vec::new(),
        }
    }
}
