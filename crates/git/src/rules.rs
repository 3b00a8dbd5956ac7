//! Whether a server will take a push, as far as that can be known without making it.

use anyhow::{Context, Result, bail, ensure};
use debwright_model::config::source::Branch;
use git2::{Oid, Repository};
use nix::unistd::{AccessFlags, access};

use crate::remote::{Pushed, Remote};

/// The hooks that can refuse a push.
const HOOKS: [&str; 4] = ["pre-receive", "update", "proc-receive", "reference-transaction"];

#[derive(PartialEq)]
pub enum Outlook {
    Accepted,
    /// Hooks and branch protection answer only a real push; `git push --dry-run` passes them by.
    Unknown,
}

impl Remote<'_> {
    /// Goes as far as a push goes without changing anything. That shows whether the server lets us
    /// write at all.
    pub fn try_push(&self, branch: &Branch, tip: Oid) -> Result<Outlook> {
        if let Some(repo) = self.local() {
            access(repo.path(), AccessFlags::W_OK).with_context(|| {
                format!("cannot write {self}; a service needs a restart after a new drop-in")
            })?;
            let on_branch =
                repo.head().is_ok_and(|head| head.shorthand_bytes() == branch.as_str().as_bytes());
            ensure!(
                repo.is_bare()
                    || !on_branch
                    || !settings(&repo, "receive.denycurrentbranch").is_empty(),
                "{self} is a work tree with {branch} checked out, so git will refuse the push; name its remote, or a bare repository"
            );
        }
        let reference = format!("refs/heads/{branch}");
        match self.push(&["--dry-run"], &format!("{tip}:{reference}"))? {
            Pushed::Unknown(why) => bail!("cannot push to {self}:{why}"),
            Pushed::Yes | Pushed::Refused(_) => self.outlook(&reference),
        }
    }

    /// Fails if this tag cannot be made. Call it after a fetch; it contacts nobody.
    pub fn try_tag(&self, name: &str) -> Result<Outlook> {
        // Refs are paths, so none can be both a file and a directory.
        let inside = |outer: &str, inner: &str| inner.starts_with(&format!("{outer}/"));
        for (tag, _) in self.mirror.tags("*")? {
            ensure!(
                !inside(&tag, name) && !inside(name, &tag),
                "{self} has a tag {tag}, and git allows no tag {name} beside it. Rename or delete that tag \
                 (`git push origin :refs/tags/{tag}`), or give the project another name"
            );
        }
        self.outlook(&format!("refs/tags/{name}"))
    }

    /// Only a repository on this machine shows its rules.
    fn outlook(&self, reference: &str) -> Result<Outlook> {
        let Some(repo) = self.local() else { return Ok(Outlook::Unknown) };
        let hidden =
            [settings(&repo, "receive.hiderefs"), settings(&repo, "transfer.hiderefs")].concat();
        if hidden.iter().any(|rule| rule.starts_with(['!', '^'])) {
            return Ok(Outlook::Unknown);
        }
        if let Some(rule) =
            hidden.iter().find(|rule| std::path::Path::new(reference).starts_with(rule))
        {
            bail!(
                "{self} refuses {reference}, since its config has hideRefs = {rule}; take that out"
            );
        }
        let has_hook = HOOKS.iter().any(|hook| repo.path().join("hooks").join(hook).exists())
            || !settings(&repo, "core.hookspath").is_empty();
        Ok(if has_hook { Outlook::Unknown } else { Outlook::Accepted })
    }

    fn local(&self) -> Option<Repository> {
        Repository::open(debwright_model::config::source::local_path(self.url.expose())?).ok()
    }
}

/// Every value of a key in the repository's config.
fn settings(repo: &Repository, key: &str) -> Vec<String> {
    let mut values = Vec::new();
    // What we cannot read, the push itself will report.
    let _ = repo.config().and_then(|config| {
        config.multivar(key, None)?.for_each(|entry| {
            values.extend(
                entry
                    .has_value()
                    .then(|| String::from_utf8_lossy(entry.value_bytes()).into_owned()),
            );
        })
    });
    values
}
