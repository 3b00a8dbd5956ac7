//! The branches `debwright/PROJECT`, as a mirror has them.

use anyhow::Result;
use debwright_model::ProjectName;
use debwright_model::config::source::Branch;
use git2::Oid;

use crate::mirror::Mirror;

pub(super) const BRANCHES: &str = "refs/heads/debwright/";

/// Where bump commits and tags are kept.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Store {
    Server,
    Local,
}

impl Store {
    /// Where a mirror has its aside branches.
    pub(super) fn branches(self) -> &'static str {
        match self {
            Self::Server => "refs/debwright/aside/",
            Self::Local => "refs/debwright/local/heads/",
        }
    }

    pub(super) fn refspec(self) -> String {
        format!("+{BRANCHES}*:{}*", self.branches())
    }
}

pub fn aside_branch(project: &ProjectName) -> Result<Branch> {
    format!("debwright/{project}").parse().map_err(anyhow::Error::msg)
}

impl Mirror {
    pub fn aside_tip(&self, store: Store, project: &ProjectName) -> Option<Oid> {
        self.repo.refname_to_id(&format!("{}{project}", store.branches())).ok()
    }

    /// The tips of all projects' aside branches on the server.
    pub fn all_aside_tips(&self) -> Result<Vec<Oid>> {
        Ok(self.refs(Store::Server.branches(), "*")?.into_iter().map(|(_, tip)| tip).collect())
    }

    /// Of both stores, since a project may have moved between them.
    pub fn aside_tips(&self, project: &ProjectName) -> Vec<Oid> {
        let stores = [Store::Server, Store::Local].into_iter();
        stores.filter_map(|store| self.aside_tip(store, project)).collect()
    }
}
