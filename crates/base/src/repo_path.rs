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
        let path: PathBuf = Path::new(text.trim())
            .components()
            .filter(|component| *component != Component::CurDir)
            .collect();
        let is_inside = path.components().all(|component| match component {
            Component::Normal(name) => !name.eq_ignore_ascii_case(".git"),
            _ => false,
        });
        if is_inside && path.file_name().is_some() && !text.trim().contains(char::is_control) {
            Ok(Self(path))
        } else {
            Err(format!(
                "{text:?} is not a path inside the repository; write it relative to the top of \
                 the repository, without `..`"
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
