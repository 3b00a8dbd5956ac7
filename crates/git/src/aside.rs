//! Aside branches. The branch `debwright/PROJECT` stores bump commits that do not land on the
//! source branch. A maintenance branch has `debwright/PROJECT@BRANCH`.

use anyhow::Result;
use debwright_model::ReleaseLine;
use debwright_model::config::source::Branch;
use git2::Oid;

use crate::mirror::Mirror;

/// The ref prefix of aside branches in the repository that stores them.
pub(super) const BRANCHES: &str = "refs/heads/debwright/";

/// Where bump commits and tags are kept.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Store {
    /// The upstream repository.
    Server,
    /// The project's local repository in the state directory.
    Local,
}

impl Store {
    /// Returns the ref prefix under which a mirror keeps this store's aside branches.
    pub(super) fn branches(self) -> &'static str {
        match self {
            Self::Server => "refs/debwright/aside/",
            Self::Local => "refs/debwright/local/heads/",
        }
    }

    /// Returns the refspec that fetches this store's aside branches into a mirror.
    pub(super) fn refspec(self) -> String {
        format!("+{BRANCHES}*:{}*", self.branches())
    }
}

/// Returns the name of a release line's aside branch.
pub fn aside_branch(line: &ReleaseLine) -> Result<Branch> {
    format!("debwright/{}", line.key()).parse().map_err(anyhow::Error::msg)
}

impl Mirror {
    /// Returns the tip of the line's aside branch in `store`, as last fetched.
    pub fn aside_tip(&self, store: Store, line: &ReleaseLine) -> Option<Oid> {
        self.repo.refname_to_id(&format!("{}{}", store.branches(), line.key())).ok()
    }

    /// Returns the tips of all projects' aside branches on the server.
    pub fn all_aside_tips(&self) -> Result<Vec<Oid>> {
        Ok(self.refs(Store::Server.branches(), "*")?.into_iter().map(|(_, tip)| tip).collect())
    }

    /// Returns the tips of the line's aside branch in both stores, because a project may have
    /// switched from one store to the other.
    pub fn aside_tips(&self, line: &ReleaseLine) -> Vec<Oid> {
        [Store::Server, Store::Local]
            .into_iter()
            .filter_map(|store| self.aside_tip(store, line))
            .collect()
    }
}
