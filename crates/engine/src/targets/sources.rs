//! Checks out a plan's sources for its jobs.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_git::{Mirror, Snapshot};
use debwright_job::build::BuildDirs;
use debwright_job::remote::Tree;
use debwright_model::config::Project;

use crate::planning::plan::Plan;
use crate::planning::remotes::{Remotes, Upstream};
use crate::planning::tags;
use crate::session::Session;

/// The sources of one plan. The project's lock must be held while they are in use.
pub struct Sources<'a> {
    session: Session<'a>,
    project: &'a Project,
    bump: Snapshot,
    separate_source: Option<Snapshot>,
    /// The single checkout from which all executors are served. The mutex also guards the mirrors,
    /// which can serve only one checkout at a time.
    outgoing: Mutex<Option<Arc<Tree>>>,
}

impl<'a> Sources<'a> {
    pub fn new(session: Session<'a>, project: &'a Project, plan: &Plan) -> Self {
        Self {
            session,
            project,
            bump: plan.bump.clone(),
            separate_source: plan.source.clone(),
            outgoing: Mutex::default(),
        }
    }

    /// Empties the directories, and writes the sources into them.
    pub(crate) fn check_out(&self, directories: &BuildDirs) -> Result<()> {
        let _mirror_lock = self.outgoing.lock().unwrap_or_else(PoisonError::into_inner);
        self.write(directories)
    }

    /// Returns the source tree that is sent to executors. The first call checks it out.
    pub fn tree(&self) -> Result<Arc<Tree>> {
        let mut outgoing = self.outgoing.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tree) = &*outgoing {
            return Ok(tree.clone());
        }
        let top = self.outgoing_directory();
        let mut directories = BuildDirs::under(&top.join("work"));
        if self.separate_source.is_some() {
            directories = directories.with_header_checkout();
        }
        self.write(&directories)?;
        let tree = Tree::of_sources(&directories.work, &top.join("listing"), self.session.stop)?;
        Ok(outgoing.insert(tree.into()).clone())
    }

    fn outgoing_directory(&self) -> PathBuf {
        self.session.config.state.disposable(&self.project.name).join("outgoing")
    }

    fn write(&self, directories: &BuildDirs) -> Result<()> {
        Remotes::with(self.session, self.project, |remotes| {
            directories.reset()?;
            check_out_snapshot(remotes.header(), &self.bump, &directories.version)?;
            if let Some(snapshot) = &self.separate_source {
                check_out_snapshot(&remotes.source, snapshot, &directories.source)?;
            }
            Ok(())
        })
    }
}

impl Drop for Sources<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_tree(&self.outgoing_directory());
    }
}

fn check_out_snapshot(upstream: &Upstream, snapshot: &Snapshot, directory: &Path) -> Result<()> {
    let remote = &upstream.remote;
    ensure!(
        remote.ensure_commit(snapshot.id()?, upstream.branch)?,
        Diagnostic::permanent(format!(
            "{remote} no longer has the planned commit {}",
            snapshot.commit
        ))
    );
    remote.check_out(&without_empty_bumps(&remote.mirror, snapshot)?, directory)
}

/// Goes back over the bump commits that change no file and have no tag, so that `git describe`
/// gives the build the same version as it gives a developer.
fn without_empty_bumps(mirror: &Mirror, snapshot: &Snapshot) -> Result<Snapshot> {
    let mut id = snapshot.id()?;
    loop {
        let commit = mirror.find(id).context("the planned commit is missing")?;
        let is_tagged = || {
            let objects = snapshot.tags.iter().filter_map(|(_, object)| object.parse().ok());
            objects.filter_map(|object| mirror.read_tag(object).ok()?.0).any(|tagged| tagged == id)
        };
        match commit.first_parent() {
            Some(parent)
                if tags::bumped_number(commit.message()).is_some()
                    && mirror.changed_paths(Some(parent), id)?.is_empty()
                    && !is_tagged() =>
            {
                id = parent;
            }
            _ => return Ok(Snapshot { commit: id.to_string(), tags: snapshot.tags.clone() }),
        }
    }
}
