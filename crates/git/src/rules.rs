//! Predicts whether a server will accept a push, as far as that is possible without pushing.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::{Diagnostic, ResultExt};
use debwright_model::config::source::{Branch, local_path};
use git2::{Oid, Repository};
use nix::unistd::{AccessFlags, access};

use crate::remote::{Pushed, Remote};

/// The hooks that can refuse a push.
const HOOKS: [&str; 4] = ["pre-receive", "update", "proc-receive", "reference-transaction"];

/// The prediction for a push that is not known to fail.
#[derive(PartialEq)]
pub enum PushPrediction {
    /// Nothing in the repository can refuse the push.
    Accepted,
    /// Hooks or branch protection may refuse the push. They apply only to a real push, because a
    /// dry run bypasses them.
    Unknown,
}

impl Remote<'_> {
    /// Performs a dry run of a push, which shows whether the server grants write access at all.
    pub fn try_push(&self, branch: &Branch, tip: Oid) -> Result<PushPrediction> {
        if let Some(repo) = self.open_if_local() {
            access(repo.path(), AccessFlags::W_OK)
                .with_context(|| format!("cannot write to {self}"))
                .hint("if you have just added a systemd drop-in, restart the service")?;
            let is_checked_out =
                repo.head().is_ok_and(|head| head.shorthand_bytes() == branch.as_str().as_bytes());
            ensure!(
                repo.is_bare()
                    || !is_checked_out
                    || !config_values(&repo, "receive.denycurrentbranch").is_empty(),
                Diagnostic::new(format!(
                    "{self} is a work tree with {branch} checked out, so git will refuse the push"
                ))
                .hint("use the URL of that work tree's remote, or of a bare repository")
            );
        }

        let reference = format!("refs/heads/{branch}");
        match self.push(&["--dry-run"], &format!("{tip}:{reference}"))? {
            Pushed::Unknown(reason) => bail!("cannot push to {self}:{reason}"),
            Pushed::Accepted | Pushed::Refused(_) => self.prediction(&reference),
        }
    }

    /// Fails if this tag cannot be created. Call this after a fetch, because it does not contact
    /// the server.
    pub fn try_tag(&self, name: &str) -> Result<PushPrediction> {
        // Refs are paths, so a name cannot be both a file and a directory.
        let contains = |outer: &str, inner: &str| inner.starts_with(&format!("{outer}/"));
        for (tag, _) in self.mirror.tags("*")? {
            ensure!(
                !contains(&tag, name) && !contains(name, &tag),
                Diagnostic::new(format!(
                    "{self} has a tag {tag}, so git cannot create the tag {name}"
                ))
                .hint(format!("rename or delete that tag (`git push origin :refs/tags/{tag}`)"))
                .hint("alternatively, give the project another name")
            );
        }
        self.prediction(&format!("refs/tags/{name}"))
    }

    /// Checks `reference` against the repository's config and hooks. These are visible only if the
    /// repository is on the local file system.
    fn prediction(&self, reference: &str) -> Result<PushPrediction> {
        let Some(repo) = self.open_if_local() else { return Ok(PushPrediction::Unknown) };
        let hidden =
            [config_values(&repo, "receive.hiderefs"), config_values(&repo, "transfer.hiderefs")]
                .concat();
        if hidden.iter().any(|rule| rule.starts_with(['!', '^'])) {
            return Ok(PushPrediction::Unknown);
        }
        if let Some(rule) = hidden.iter().find(|rule| Path::new(reference).starts_with(rule)) {
            bail!(
                Diagnostic::new(format!(
                    "{self} refuses {reference}, because its git config has hideRefs = {rule}"
                ))
                .hint("remove that setting from the repository's git config")
            );
        }

        let has_hook = HOOKS.iter().any(|hook| repo.path().join("hooks").join(hook).exists())
            || !config_values(&repo, "core.hookspath").is_empty();
        Ok(if has_hook { PushPrediction::Unknown } else { PushPrediction::Accepted })
    }

    /// Opens the upstream repository itself, if its URL is a local path.
    fn open_if_local(&self) -> Option<Repository> {
        Repository::open(local_path(self.url.expose())?).ok()
    }
}

/// Returns every value of a key in the repository's config.
fn config_values(repo: &Repository, key: &str) -> Vec<String> {
    let mut values = Vec::new();
    // If the config is unreadable, the push itself will report the problem.
    let _ = repo.config().and_then(|config| {
        config.multivar(key, None)?.for_each(|entry| {
            if entry.has_value() {
                values.push(String::from_utf8_lossy(entry.value_bytes()).into_owned());
            }
        })
    });
    values
}
