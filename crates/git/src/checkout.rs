//! A clean, self-contained checkout of a commit, for a build to work in.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use debwright_base::process::Supervised;
use git2::{Oid, Repository, RepositoryInitOptions};
use serde::{Deserialize, Serialize};

use crate::mirror::Damaged;
use crate::program::{plain_git, said};
use crate::remote::Remote;
use crate::submodules::Extras;

/// A commit, and the tags that a build sees with it, since `git describe` shapes its output.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub commit: String,
    /// Each tag's name and object.
    pub tags: Vec<(String, String)>,
}

impl Snapshot {
    pub fn id(&self) -> Result<Oid> {
        self.commit.parse().map_err(|_| anyhow::anyhow!("{:?} is no commit id", self.commit))
    }
}

impl Remote<'_> {
    /// `directory` must be missing or empty. Nothing in the checkout points back at the mirror or the
    /// server, so a build can neither harm the one nor learn the other's password.
    pub fn check_out(&self, snapshot: &Snapshot, directory: &Path) -> Result<()> {
        let commit = snapshot.id()?;
        self.check_out_with(commit, &snapshot.tags, &self.extras(commit, 0)?, directory)
    }

    fn check_out_with(
        &self,
        commit: Oid,
        tags: &[(String, String)],
        extras: &Extras,
        directory: &Path,
    ) -> Result<()> {
        let context = || format!("cannot write the checkout {}", directory.display());
        let mut options = RepositoryInitOptions::new();
        let repo = Repository::init_opts(directory, options.external_template(false))
            .with_context(context)?;
        copy_objects(&self.mirror.path.join("objects"), &repo.path().join("objects"))
            .with_context(context)?;
        let present = |(_, id): &&(String, String)| {
            id.parse().is_ok_and(|id| self.mirror.repo.odb().is_ok_and(|odb| odb.exists(id)))
        };
        let refs: String = tags
            .iter()
            .filter(present)
            .map(|(name, id)| format!("{id} refs/tags/{name}\n"))
            .collect();
        fs::write(repo.path().join("packed-refs"), refs).with_context(context)?;
        // Its default length grows with the mirror, and would show in `git describe`.
        repo.config()?.set_i32("core.abbrev", 12)?;
        // An executor's copy has the same sizes and times, and must not look changed to git.
        repo.config()?.set_str("core.checkStat", "minimal")?;
        repo.config()?.set_bool("core.trustctime", false)?;

        let mut git = plain_git();
        git.current_dir(directory);
        if extras.lfs {
            git.arg("-c").arg(format!("lfs.storage={}", self.mirror.path.join("lfs").display()));
            git.args([
                "-c",
                "filter.lfs.process=git-lfs filter-process",
                "-c",
                "filter.lfs.required=true",
            ]);
        }
        git.args(["checkout", "--quiet", "--force", "--detach", &commit.to_string()]);
        let output = Supervised::new(git, self.stop).capture()?;
        // Git reports an unreadable file and still exits with 0.
        let failed = !output.status.success()
            || output.stderr.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"error:"));
        ensure!(!failed, Damaged(format!("cannot check out {commit} of {self}:{}", said(&output))));

        for submodule in &extras.submodules {
            submodule.remote.check_out_with(
                submodule.commit,
                &[],
                &submodule.extras,
                &directory.join(&submodule.path),
            )?;
            repo.config()?.set_bool(&format!("{}.active", submodule.name), true)?;
            repo.config()?
                .set_str(&format!("{}.url", submodule.name), &submodule.remote.to_string())?;
        }
        Ok(())
    }
}

/// Copies, because a build could write to the mirror through a hard link.
fn copy_objects(from: &Path, to: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(target)?
        } else {
            drop(fs::copy(entry.path(), target)?)
        }
    }
    Ok(())
}
