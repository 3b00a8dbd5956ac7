//! The `package` table.

use serde::Deserialize;

use super::values::{Person, RepoPath};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Package {
    pub maintainer: Person,
    pub description: String,
    pub license_file: Option<RepoPath>,
    pub epoch: Option<u32>,
}

impl Package {
    /// What is wrong between the table's keys, each with the key to point at.
    pub(super) fn problems(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }
}
