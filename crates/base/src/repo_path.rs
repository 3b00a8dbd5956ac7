//! A path that cannot lead out of a repository.

use std::ops::Deref;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A file's path inside a repository: relative, normalised, and never leading out of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct RepoPath(PathBuf);

impl TryFrom<String> for RepoPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let path: PathBuf =
            Path::new(text.trim()).components().filter(|c| *c != Component::CurDir).collect();
        let inside = path
            .components()
            .all(|c| matches!(c, Component::Normal(name) if !name.eq_ignore_ascii_case(".git")));
        if inside && path.file_name().is_some() && !text.trim().contains(char::is_control) {
            Ok(Self(path))
        } else {
            Err(format!(
                "{text:?} is no path inside the repository: write it from the repository's top, without `..`"
            ))
        }
    }
}

impl Deref for RepoPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}
