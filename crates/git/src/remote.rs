//! Fetching from and pushing to a server.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::process::{Supervised, TimedOut};
use debwright_base::secret::{Secret, redact};
use debwright_base::stop::Stop;
use debwright_model::config::source::Branch;
use git2::Oid;

use crate::aside::{self, Store};
use crate::login::pass_login;
use crate::mirror::{Damaged, LOCAL_TAGS, Mirror};
use crate::program::{git, said};

const TIP: &str = "refs/heads/debwright";
/// The tip at the last fetch that did not move it.
const QUIET: &str = "refs/debwright/quiet";
/// Marks a server that has many refs which we don't want, as one for each pull request. Asked for
/// HEAD it lists them all, which a fetch spares it.
const CROWDED: &str = "refs/debwright/crowded";
const CROWD: usize = 1000;

/// A server's repository and our mirror of it.
pub struct Remote<'a> {
    pub mirror: Mirror,
    pub(super) url: Secret,
    pub(super) silence: Duration,
    pub(super) stop: &'a Stop,
    /// A URL from a repository's content gets fewer rights than one from the config.
    pub(super) trusted: bool,
    /// The project's repository in the state directory.
    pub(super) local: Option<Box<Remote<'a>>>,
}

pub enum Pushed {
    Yes,
    /// The server or the lease said no.
    Refused(String),
    /// No answer came, so it may or may not have landed.
    Unknown(String),
}

impl<'a> Remote<'a> {
    pub fn open(directory: &Path, url: Secret, silence: Duration, stop: &'a Stop) -> Result<Self> {
        Ok(Self {
            mirror: Mirror::open(directory)?,
            url,
            silence,
            stop,
            trusted: true,
            local: None,
        })
    }

    pub(super) fn command(&self) -> Command {
        let mut command = git();
        command.current_dir(&self.mirror.path).arg("--git-dir=.");
        let url = pass_login(&mut command, self.url.expose());
        command.arg("-c").arg(format!("remote.origin.url={url}"));
        if !self.trusted {
            command.env("GIT_PROTOCOL_FROM_USER", "0").args(["-c", "protocol.file.allow=never"]);
        }
        command
    }

    pub(super) fn talk(&self, arguments: &[&str]) -> Result<Output> {
        let mut command = self.command();
        command.args(arguments);
        Supervised::new(command, self.stop).silence(self.silence).capture().map_err(|error| {
            if error.is::<TimedOut>() {
                error.context(Diagnostic::transient(format!("{self} does not answer")))
            } else {
                error
            }
        })
    }

    pub(super) fn fetch_refs(&self, refspecs: &[&str]) -> Result<Output> {
        let options = "-c fetch.unpackLimit=1 fetch --progress --force --prune --no-tags --update-shallow --no-recurse-submodules --no-write-fetch-head origin";
        self.talk(&[&options.split(' ').collect::<Vec<_>>(), refspecs].concat())
    }

    /// Fetches the branch, or else the remote's HEAD, with all tags and aside branches, and returns
    /// its tip.
    pub fn fetch(&self, branch: Option<&Branch>) -> Result<Oid> {
        let tip = self.fetch_server(branch)?;
        self.fetch_local()?;
        Ok(tip)
    }

    fn fetch_local(&self) -> Result<()> {
        let Some(local) = &self.local else { return Ok(()) };
        let tags = format!("+refs/tags/*:{LOCAL_TAGS}*");
        let output = local.fetch_refs(&["--no-auto-gc", &Store::Local.refspec(), &tags])?;
        ensure!(
            output.status.success(),
            Damaged(format!(
                "cannot read {local}, which holds the project's local numbers and tags; restore it from a backup:{}",
                said(&output)
            ))
        );
        Ok(())
    }

    fn fetch_server(&self, branch: Option<&Branch>) -> Result<Oid> {
        let wanted = branch.map_or("HEAD".to_owned(), |branch| format!("refs/heads/{branch}"));
        // A pruned ref that HEAD feeds would be deleted and made again on every fetch.
        let target = if branch.is_some() { TIP } else { "refs/debwright/head" };
        let (refspec, aside) = (format!("+{wanted}:{target}"), Store::Server.refspec());
        let arguments = ["--no-auto-gc", &refspec, "+refs/tags/*:refs/tags/*", &aside];
        let before = self.mirror.repo.refname_to_id(target).ok();
        let resting = before.filter(|tip| self.mirror.repo.refname_to_id(QUIET).ok() == Some(*tip));
        // Listing takes half as long as a fetch that brings nothing, and far less with many tags.
        // It wastes a connection where there is news, so only a resting branch is listed first.
        let is_crowded = || self.mirror.repo.refname_to_id(CROWDED).is_ok();
        if let Some(tip) = resting.filter(|_| branch.is_some() || !is_crowded())
            && self.is_mirrored(&wanted, tip)?
        {
            return Ok(tip);
        }
        if !self.fetch_refs(&arguments)?.status.success() {
            // This tells a server that we can't reach from a missing branch and from our own fault.
            self.branch_name(branch)?;
            let again = self.fetch_refs(&arguments)?;
            if !again.status.success() {
                let failed = Diagnostic::transient(format!("cannot fetch {self}:{}", said(&again)));
                // A mirror that holds nothing yet can't be the cause.
                let fresh = self.mirror.repo.references()?.next().is_none();
                return Err(if fresh {
                    failed.into()
                } else {
                    anyhow::Error::new(failed).context(Damaged("fetching failed twice".into()))
                });
            }
        }
        if self.mirror.path.join("shallow").exists() {
            debwright_base::fs::remove_tree(&self.mirror.path)?;
            bail!(
                "{self} is a shallow clone, so the numbers that are already used cannot be known. Run `git fetch --unshallow` there, or name the full repository"
            );
        }
        let tip = self.mirror.repo.refname_to_id(target)?;
        // Most nights bring nothing to tidy. As within a fetch, a failure to tidy is no error.
        if before != Some(tip) {
            // Every fetch reads every tag, and `gc --auto` never counts those.
            for chore in [["pack-refs", "--all"], ["gc", "--auto"]] {
                let mut git = self.command();
                git.args(chore);
                Supervised::new(git, self.stop).capture()?;
            }
        } else if resting.is_none() {
            // Without the mark, the next night is only slower.
            let _ = self.mirror.repo.reference(QUIET, tip, true, "");
        }
        Ok(tip)
    }

    /// Whether the server has this branch at `tip`, and exactly the mirror's tags and aside branches.
    fn is_mirrored(&self, branch: &str, tip: Oid) -> Result<bool> {
        let only = if branch == "HEAD" { &[][..] } else { &["--heads", "--tags"] };
        let output = self.talk(&[&["ls-remote"], only, &["origin"]].concat())?;
        let mut ours = BTreeSet::from([format!("{tip}\t{branch}")]);
        for (here, there) in
            [("refs/tags/", "refs/tags/"), (Store::Server.branches(), aside::BRANCHES)]
        {
            let refs = self.mirror.refs(here, "*")?.into_iter();
            ours.extend(refs.map(|(name, id)| format!("{id}\t{there}{name}")));
        }
        let listing = String::from_utf8_lossy(&output.stdout);
        let (theirs, others): (BTreeSet<_>, BTreeSet<_>) =
            listing.lines().filter(|it| !it.ends_with("^{}")).map(String::from).partition(|line| {
                let name = line.split_once('\t').unwrap_or_default().1;
                name == branch
                    || name.starts_with("refs/tags/")
                    || name.starts_with(aside::BRANCHES)
            });
        if others.len() > CROWD {
            // Without the mark, the next night is only slower.
            let _ = self.mirror.repo.reference(CROWDED, tip, true, "");
        }
        Ok(output.status.success() && ours == theirs && self.mirror.has(tip))
    }

    /// Asks the server whether it has the branch, or else which one its HEAD names.
    pub fn branch_name(&self, branch: Option<&Branch>) -> Result<Branch> {
        let output = self.talk(&["ls-remote", "--symref", "origin", "HEAD", "refs/heads/*"])?;
        ensure!(
            output.status.success(),
            Diagnostic::transient(format!("cannot read {self}:{}", said(&output)))
        );
        let listing = String::from_utf8_lossy(&output.stdout);
        let head = listing
            .lines()
            .find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
        let branches: Vec<&str> =
            listing.lines().filter_map(|line| Some(line.split_once("\trefs/heads/")?.1)).collect();
        let some = branches[..branches.len().min(10)].join(", ");
        match branch.map(Branch::as_str).or(head) {
            Some(name) if branches.contains(&name) => name.parse().map_err(anyhow::Error::msg),
            _ if branches.is_empty() => bail!("{self} is empty; push the first commit to it"),
            Some(name) => bail!("{self} has no branch {name}; it has: {some}"),
            None => bail!(
                "the HEAD of {self} names no branch; set `branch` in the config to one of: {some}"
            ),
        }
    }

    /// Makes sure that the mirror has a commit that the branch may no longer hold.
    pub fn obtain(&self, commit: Oid, branch: Option<&Branch>) -> Result<bool> {
        if !self.mirror.has(commit) {
            self.fetch(branch)?;
        }
        if !self.mirror.has(commit) {
            self.fetch_refs(&["--no-prune", &format!("{commit}:refs/debwright/wanted")])?;
        }
        Ok(self.mirror.has(commit))
    }

    /// Moves the branch to `commit` only if it still is at `expected`, or still is missing.
    pub fn push_commit(
        &self,
        branch: &Branch,
        expected: Option<Oid>,
        commit: Oid,
    ) -> Result<Pushed> {
        let reference = format!("refs/heads/{branch}");
        self.push(&[&lease(&reference, expected)], &format!("{commit}:{reference}"))
    }

    /// Creates the tag only if there is none of that name.
    pub fn push_tag(&self, name: &str, tag: Oid) -> Result<Pushed> {
        let reference = format!("refs/tags/{name}");
        self.push(&[&lease(&reference, None)], &format!("{tag}:{reference}"))
    }

    pub(super) fn push(&self, options: &[&str], refspec: &str) -> Result<Pushed> {
        Ok(self.push_and_listen(options, refspec)?.0)
    }

    pub(super) fn push_and_listen(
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
        let output = match self.talk(&[&push[..], options, &["origin", refspec]].concat()) {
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
            None if output.status.success() => Pushed::Yes,
            Some(why) if !why.starts_with("[remote failure]") => {
                Pushed::Refused(format!(" {}{}", redact(why), said(&output)))
            }
            _ => Pushed::Unknown(said(&output)),
        };
        Ok((pushed, said(&output)))
    }

    /// The server's refs whose names end in one of these patterns, or else all, with their objects.
    pub fn list_refs(&self, patterns: &[&str]) -> Result<Vec<(Oid, String)>> {
        let output = self.talk(&[&["ls-remote", "origin"], patterns].concat())?;
        ensure!(
            output.status.success(),
            Diagnostic::transient(format!("cannot read {self}:{}", said(&output)))
        );
        let listing = String::from_utf8_lossy(&output.stdout);
        let refs = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs.filter_map(|(id, name)| Some((id.parse().ok()?, name.to_owned()))).collect())
    }

    /// The commit that the server's tag names, if it has that tag.
    pub fn tagged_commit(&self, name: &str) -> Result<Option<Oid>> {
        let reference = format!("refs/tags/{name}");
        let refs = self.list_refs(&[&reference, &format!("{reference}^{{}}")])?;
        // The peeled line comes second.
        let found = refs.into_iter().rfind(|(_, name)| name.trim_end_matches("^{}") == reference);
        Ok(found.map(|(id, _)| id))
    }
}

/// The option that lets a push through only if the ref still is at `expected`, or still is missing.
pub(super) fn lease(reference: &str, expected: Option<Oid>) -> String {
    let expected = expected.map(|tip| tip.to_string()).unwrap_or_default();
    format!("--force-with-lease={reference}:{expected}")
}

impl fmt::Display for Remote<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&redact(self.url.expose()))
    }
}
