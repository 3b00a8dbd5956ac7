//! Makes a clean, self-contained checkout of a commit for a build.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use debwright_base::process::Supervised;
use git2::{Oid, Repository, RepositoryInitOptions};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::mirror::Damaged;
use crate::program::{format_stderr, plain_git};
use crate::remote::Remote;
use crate::submodules::{ExternalContent, Submodule};

/// A commit and the tags that a build sees. The tags matter because `git describe` can affect the
/// build's output.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub commit: String,
    /// Each tag's name and object id.
    pub tags: Vec<(String, String)>,
}

impl Snapshot {
    /// Parses the commit id.
    pub fn id(&self) -> Result<Oid> {
        self.commit.parse().map_err(|_| anyhow!("{:?} is not a commit id", self.commit))
    }
}

impl Remote<'_> {
    /// Checks out the snapshot into `directory`, which must be missing or empty.
    ///
    /// Nothing in the checkout refers to the mirror or the server, so a build can neither damage
    /// the mirror nor learn the server's password.
    pub fn check_out(&self, snapshot: &Snapshot, directory: &Path) -> Result<()> {
        let commit = snapshot.id()?;
        self.check_out_with(commit, &snapshot.tags, &self.fetch_external(commit, 0)?, directory)
    }

    fn check_out_with(
        &self,
        commit: Oid,
        tags: &[(String, String)],
        external: &ExternalContent,
        directory: &Path,
    ) -> Result<()> {
        let context = || format!("cannot write the checkout {}", directory.display());
        let mut options = RepositoryInitOptions::new();
        let repo = Repository::init_opts(directory, options.external_template(false))
            .with_context(context)?;
        copy_objects(&self.mirror.path.join("objects"), &repo.path().join("objects"))
            .with_context(context)?;
        fs::write(repo.path().join("packed-refs"), self.packed_refs(tags)).with_context(context)?;

        // The default length of short ids grows with the mirror, and would affect `git describe`.
        repo.config()?.set_i32("core.abbrev", 12)?;
        // An executor's copy preserves only sizes and modification times, and git must not consider
        // that copy modified.
        repo.config()?.set_str("core.checkStat", "minimal")?;
        repo.config()?.set_bool("core.trustctime", false)?;

        self.write_work_tree(commit, external, directory)?;

        for submodule in &external.submodules {
            let Submodule { name, path, remote, .. } = submodule;
            remote.check_out_with(
                submodule.commit,
                &[],
                &submodule.external,
                &directory.join(path),
            )?;
            repo.config()?.set_bool(&format!("{name}.active"), true)?;
            repo.config()?.set_str(&format!("{name}.url"), &remote.to_string())?;
        }
        Ok(())
    }

    /// Returns the content of a `packed-refs` file for those tags whose objects are in the mirror.
    fn packed_refs(&self, tags: &[(String, String)]) -> String {
        let is_in_mirror = |id: &str| {
            id.parse().is_ok_and(|id| self.mirror.repo.odb().is_ok_and(|odb| odb.exists(id)))
        };
        tags.iter()
            .filter(|(_, id)| is_in_mirror(id))
            .map(|(name, id)| format!("{id} refs/tags/{name}\n"))
            .collect()
    }

    fn write_work_tree(
        &self,
        commit: Oid,
        external: &ExternalContent,
        directory: &Path,
    ) -> Result<()> {
        let mut git = plain_git();
        git.current_dir(directory);
        if external.uses_lfs {
            git.arg("-c").arg(format!("lfs.storage={}", self.mirror.path.join("lfs").display()));
            git.args(["-c", "filter.lfs.process=git-lfs filter-process"]);
            git.args(["-c", "filter.lfs.required=true"]);
        }
        git.args(["checkout", "--quiet", "--force", "--detach", &commit.to_string()]);
        let output = Supervised::new(git, self.stop).capture()?;

        // git exits with status 0 even after reporting an unreadable file.
        let failed = !output.status.success()
            || output.stderr.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"error:"));
        ensure!(
            !failed,
            Damaged(format!("cannot check out {commit} of {self}:{}", format_stderr(&output)))
        );
        Ok(())
    }
}

/// Copies the object directory. Hard links would let a build write to the mirror.
fn copy_objects(from: &Path, to: &Path) -> Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
