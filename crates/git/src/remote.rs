//! Fetches from a server and pushes to it.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use debwright_base::error::{Diagnostic, ErrorExt};
use debwright_base::fs::remove_tree;
use debwright_base::process::{Supervised, TimedOut};
use debwright_base::secret::{Secret, redact};
use debwright_base::stop::Stop;
use debwright_model::config::source::Branch;
use git2::Oid;

use crate::aside::{self, Store};
use crate::login::pass_login;
use crate::mirror::{Damaged, LOCAL_TAGS, Mirror};
use crate::program::{format_stderr, git};

/// The mirror's copy of the configured branch.
const TIP_REF: &str = "refs/heads/debwright";
/// The tip after the most recent fetch that left the branch unchanged.
const IDLE_TIP_REF: &str = "refs/debwright/quiet";
/// Marks a server with many irrelevant refs, such as one for each pull request. Asking such a
/// server for HEAD makes it list all of them, whereas a fetch does not.
const MANY_REFS_MARKER: &str = "refs/debwright/crowded";
const MANY_REFS_THRESHOLD: usize = 1000;

/// A repository on a server, together with its local mirror.
pub struct Remote<'a> {
    pub mirror: Mirror,
    pub(super) url: Secret,
    /// How long git may run without printing anything.
    pub(super) silence_limit: Duration,
    pub(super) stop: &'a Stop,
    /// Whether the URL may use every protocol. A URL from a repository's content has fewer rights
    /// than a URL from the config.
    pub(super) is_trusted: bool,
    /// The project's local repository in the state directory.
    pub(super) local: Option<Box<Remote<'a>>>,
}

/// The outcome of a push. Each reason begins with white space, so that it can follow a colon.
pub enum Pushed {
    Accepted,
    /// The server refused the push, or the lease did not match.
    Refused(String),
    /// The server did not answer, so the push may or may not have succeeded.
    Unknown(String),
}

impl<'a> Remote<'a> {
    /// Opens or creates the mirror in `directory`. This does not contact the server.
    pub fn open(
        directory: &Path,
        url: Secret,
        silence_limit: Duration,
        stop: &'a Stop,
    ) -> Result<Self> {
        Ok(Self {
            mirror: Mirror::open(directory)?,
            url,
            silence_limit,
            stop,
            is_trusted: true,
            local: None,
        })
    }

    /// Returns a git command that runs in the mirror, with this URL as `origin`.
    pub(super) fn command(&self) -> Command {
        let mut command = git();
        command.current_dir(&self.mirror.path).arg("--git-dir=.");
        let url = pass_login(&mut command, self.url.expose());
        command.arg("-c").arg(format!("remote.origin.url={url}"));
        if !self.is_trusted {
            command.env("GIT_PROTOCOL_FROM_USER", "0").args(["-c", "protocol.file.allow=never"]);
        }
        command
    }

    /// Runs a git command that contacts the server. A timeout is a transient error.
    pub(super) fn run_git(&self, arguments: &[&str]) -> Result<Output> {
        let mut command = self.command();
        command.args(arguments);
        Supervised::new(command, self.stop).silence_limit(self.silence_limit).capture().map_err(
            |error| {
                if error.is::<TimedOut>() {
                    error.context(Diagnostic::transient(format!("{self} does not answer")))
                } else {
                    error
                }
            },
        )
    }

    pub(super) fn fetch_refs(&self, refspecs: &[&str]) -> Result<Output> {
        let options = "-c fetch.unpackLimit=1 fetch --progress --force --prune --no-tags \
                       --update-shallow --no-recurse-submodules --no-write-fetch-head origin";
        let arguments: Vec<&str> = options.split(' ').chain(refspecs.iter().copied()).collect();
        self.run_git(&arguments)
    }

    /// Fetches all tags, all aside branches and `branch`, which defaults to the server's HEAD.
    /// Returns the tip of the branch.
    pub fn fetch(&self, branch: Option<&Branch>) -> Result<Oid> {
        let tip = self.fetch_server(branch)?;
        self.fetch_local()?;
        Ok(tip)
    }

    fn fetch_local(&self) -> Result<()> {
        let Some(local) = &self.local else { return Ok(()) };
        let tags = format!("+refs/tags/*:{LOCAL_TAGS}*");
        let output = local.fetch_refs(&["--no-auto-gc", &Store::Local.refspec(), &tags])?;
        if !output.status.success() {
            let damaged = Damaged(format!(
                "cannot read {local}, which stores the project's local build numbers and tags:{}",
                format_stderr(&output)
            ));
            return Err(anyhow!(damaged).hint("restore the local repository from a backup"));
        }
        Ok(())
    }

    fn fetch_server(&self, branch: Option<&Branch>) -> Result<Oid> {
        let repo = &self.mirror.repo;
        let source = branch.map_or("HEAD".to_owned(), |branch| format!("refs/heads/{branch}"));
        // HEAD has a separate destination, because pruning would delete and recreate a ref that
        // comes from HEAD on every fetch.
        let destination = if branch.is_some() { TIP_REF } else { "refs/debwright/head" };
        let previous_tip = repo.refname_to_id(destination).ok();
        let idle_tip =
            previous_tip.filter(|tip| repo.refname_to_id(IDLE_TIP_REF).ok() == Some(*tip));

        // Listing the refs takes half as long as an empty fetch, and far less with many tags. It
        // wastes a connection if there are changes, so only an idle branch is listed first.
        if let Some(tip) = idle_tip
            && (branch.is_some() || repo.refname_to_id(MANY_REFS_MARKER).is_err())
            && self.is_mirrored(&source, tip)?
        {
            return Ok(tip);
        }

        self.fetch_with_retry(branch, &format!("+{source}:{destination}"))?;
        self.refuse_shallow_clone()?;

        let tip = repo.refname_to_id(destination)?;
        // Most scheduled runs fetch nothing, and then the mirror needs no maintenance.
        if previous_tip != Some(tip) {
            self.run_maintenance()?;
        } else if idle_tip.is_none() {
            // A failure to write the marker only makes the next fetch slower.
            let _ = repo.reference(IDLE_TIP_REF, tip, true, "");
        }
        Ok(tip)
    }

    /// Fetches `refspec` with all tags and aside branches. A failed fetch is retried once.
    fn fetch_with_retry(&self, branch: Option<&Branch>, refspec: &str) -> Result<()> {
        let aside = Store::Server.refspec();
        let arguments = ["--no-auto-gc", refspec, "+refs/tags/*:refs/tags/*", &aside];
        if self.fetch_refs(&arguments)?.status.success() {
            return Ok(());
        }

        // This reports an unreachable server or a missing branch. Any other cause may be local.
        self.branch_name(branch)?;
        let retry = self.fetch_refs(&arguments)?;
        if retry.status.success() {
            return Ok(());
        }

        let error = anyhow!(Diagnostic::transient(format!(
            "cannot fetch {self}:{}",
            format_stderr(&retry)
        )));
        // An empty mirror cannot be the cause.
        let is_mirror_empty = self.mirror.repo.references()?.next().is_none();
        if is_mirror_empty {
            Err(error)
        } else {
            Err(error.context(Damaged("fetching failed twice".into())))
        }
    }

    /// Deletes the mirror and fails if the fetched history is incomplete.
    fn refuse_shallow_clone(&self) -> Result<()> {
        if self.mirror.path.join("shallow").exists() {
            remove_tree(&self.mirror.path)?;
            bail!(
                Diagnostic::new(format!(
                    "{self} is a shallow clone, so debwright cannot find out which build numbers \
                     are already used"
                ))
                .hint("run `git fetch --unshallow` in that clone, or use the full repository")
            );
        }
        Ok(())
    }

    /// Packs the mirror's refs and objects. As within `git fetch`, git's exit status is ignored.
    fn run_maintenance(&self) -> Result<()> {
        // Every fetch reads every tag, and `gc --auto` does not count loose refs.
        for arguments in [["pack-refs", "--all"], ["gc", "--auto"]] {
            let mut git = self.command();
            git.args(arguments);
            Supervised::new(git, self.stop).capture()?;
        }
        Ok(())
    }

    /// Returns whether the server has `branch` at `tip`, and exactly the same tags and aside
    /// branches as the mirror.
    fn is_mirrored(&self, branch: &str, tip: Oid) -> Result<bool> {
        let filters: &[&str] = if branch == "HEAD" { &[] } else { &["--heads", "--tags"] };
        let output = self.run_git(&[&["ls-remote"], filters, &["origin"]].concat())?;

        // These are the lines that `ls-remote` prints if nothing has changed.
        let mut expected = BTreeSet::from([format!("{tip}\t{branch}")]);
        for (mirror_prefix, server_prefix) in
            [("refs/tags/", "refs/tags/"), (Store::Server.branches(), aside::BRANCHES)]
        {
            for (name, id) in self.mirror.refs(mirror_prefix, "*")? {
                expected.insert(format!("{id}\t{server_prefix}{name}"));
            }
        }

        let is_relevant = |line: &String| {
            let (_, name) = line.split_once('\t').unwrap_or_default();
            name == branch || name.starts_with("refs/tags/") || name.starts_with(aside::BRANCHES)
        };
        let listing = String::from_utf8_lossy(&output.stdout);
        let (relevant, irrelevant): (BTreeSet<_>, BTreeSet<_>) = listing
            .lines()
            .filter(|line| !line.ends_with("^{}"))
            .map(String::from)
            .partition(is_relevant);
        if irrelevant.len() > MANY_REFS_THRESHOLD {
            // A failure to write the marker only makes the next fetch slower.
            let _ = self.mirror.repo.reference(MANY_REFS_MARKER, tip, true, "");
        }
        Ok(output.status.success() && expected == relevant && self.mirror.has(tip))
    }

    /// Checks that the server has `branch`, and returns its name. The default is the branch that
    /// the server's HEAD points to.
    pub fn branch_name(&self, branch: Option<&Branch>) -> Result<Branch> {
        let output = self.run_git(&["ls-remote", "--symref", "origin", "HEAD", "refs/heads/*"])?;
        ensure!(
            output.status.success(),
            Diagnostic::transient(format!("cannot read {self}:{}", format_stderr(&output)))
        );
        let listing = String::from_utf8_lossy(&output.stdout);
        let head = listing
            .lines()
            .find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
        let branches: Vec<&str> =
            listing.lines().filter_map(|line| Some(line.split_once("\trefs/heads/")?.1)).collect();
        let examples = branches[..branches.len().min(10)].join(", ");

        match branch.map(Branch::as_str).or(head) {
            Some(name) if branches.contains(&name) => name.parse().map_err(anyhow::Error::msg),
            _ if branches.is_empty() => bail!(
                Diagnostic::new(format!("{self} is empty"))
                    .hint("push a first commit to the repository")
            ),
            Some(name) => bail!("{self} has no branch {name}; it has: {examples}"),
            None => bail!(
                Diagnostic::new(format!("the HEAD of {self} does not point to a branch"))
                    .hint(format!("set `branch` in the config to one of: {examples}"))
            ),
        }
    }

    /// Fetches a commit that the branch may no longer contain, unless the mirror already has it.
    /// Returns whether the commit is in the mirror afterwards.
    pub fn ensure_commit(&self, commit: Oid, branch: Option<&Branch>) -> Result<bool> {
        if !self.mirror.has(commit) {
            self.fetch(branch)?;
        }
        if !self.mirror.has(commit) {
            self.fetch_refs(&["--no-prune", &format!("{commit}:refs/debwright/wanted")])?;
        }
        Ok(self.mirror.has(commit))
    }

    /// Moves the branch to `commit`, but only if the branch is still at `expected`. `None` means
    /// that the branch must not exist.
    pub fn push_commit(
        &self,
        branch: &Branch,
        expected: Option<Oid>,
        commit: Oid,
    ) -> Result<Pushed> {
        let reference = format!("refs/heads/{branch}");
        self.push(&[&lease(&reference, expected)], &format!("{commit}:{reference}"))
    }

    /// Creates the tag, unless the server already has a tag with that name.
    pub fn push_tag(&self, name: &str, tag: Oid) -> Result<Pushed> {
        let reference = format!("refs/tags/{name}");
        self.push(&[&lease(&reference, None)], &format!("{tag}:{reference}"))
    }

    pub(super) fn push(&self, options: &[&str], refspec: &str) -> Result<Pushed> {
        Ok(self.push_with_messages(options, refspec)?.0)
    }

    /// Pushes, and returns the outcome together with the server's messages.
    pub(super) fn push_with_messages(
        &self,
        options: &[&str],
        refspec: &str,
    ) -> Result<(Pushed, String)> {
        let push = [
            "push",
            "--porcelain",
            "--progress",
            "--no-verify",
            "--no-follow-tags",
            "--no-signed",
            "--recurse-submodules=no",
        ];
        let output = match self.run_git(&[&push[..], options, &["origin", refspec]].concat()) {
            Err(error) if error.is::<TimedOut>() => {
                return Ok((Pushed::Unknown(format!(" {}", error.root_cause())), String::new()));
            }
            other => other?,
        };

        let report = String::from_utf8_lossy(&output.stdout);
        let refusal = report
            .lines()
            .filter(|line| line.starts_with("!\t"))
            .find_map(|line| line.rsplit('\t').next());
        let pushed = match refusal {
            None if output.status.success() => Pushed::Accepted,
            Some(reason) if !reason.starts_with("[remote failure]") => {
                Pushed::Refused(format!(" {}{}", redact(reason), format_stderr(&output)))
            }
            _ => Pushed::Unknown(format_stderr(&output)),
        };
        Ok((pushed, format_stderr(&output)))
    }

    /// Lists the object id and name of each ref on the server whose name ends in one of the
    /// patterns. Without patterns, all refs are listed.
    pub fn list_refs(&self, patterns: &[&str]) -> Result<Vec<(Oid, String)>> {
        let output = self.run_git(&[&["ls-remote", "origin"], patterns].concat())?;
        ensure!(
            output.status.success(),
            Diagnostic::transient(format!("cannot read {self}:{}", format_stderr(&output)))
        );
        let listing = String::from_utf8_lossy(&output.stdout);
        let refs = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs.filter_map(|(id, name)| Some((id.parse().ok()?, name.to_owned()))).collect())
    }

    /// Returns the commit that a tag points to on the server, if the tag exists there.
    pub fn tagged_commit(&self, name: &str) -> Result<Option<Oid>> {
        let reference = format!("refs/tags/{name}");
        let refs = self.list_refs(&[&reference, &format!("{reference}^{{}}")])?;
        // For an annotated tag, the line with the commit follows the line with the tag object.
        let found = refs.into_iter().rfind(|(_, name)| name.trim_end_matches("^{}") == reference);
        Ok(found.map(|(id, _)| id))
    }
}

/// Returns the option that allows a push only if the ref is still at `expected`. `None` means that
/// the ref must not exist.
pub(super) fn lease(reference: &str, expected: Option<Oid>) -> String {
    let expected = expected.map(|tip| tip.to_string()).unwrap_or_default();
    format!("--force-with-lease={reference}:{expected}")
}

impl fmt::Display for Remote<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&redact(self.url.expose()))
    }
}
