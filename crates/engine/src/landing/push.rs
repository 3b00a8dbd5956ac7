//! The bump and tag steps, which change the git remote. Both are safe to repeat, because they query
//! the remote whenever a push has not clearly succeeded.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::lock::Lock;
use debwright_base::repo_path::RepoPath;
use debwright_git::{Oid, Pushed, Store};
use debwright_model::config::commit::Land;
use debwright_model::config::source::{Branch, RemoteUrl};
use debwright_model::config::{Config, Project};

use crate::planning::plan::{Plan, author};
use crate::planning::remotes::{Remotes, Upstream};
use crate::planning::{numbering, tags};
use crate::session::Session;

/// The state of the branch to which the bump commit is pushed.
pub struct BumpState {
    /// Whether the branch contains exactly the planned commit. A cherry-picked copy has the same
    /// trailers but a different id, and does not count.
    pub has_landed: bool,
    tip: Option<Oid>,
}

/// Fetches the branch to which the bump commit is pushed, and returns its state.
pub(crate) fn bump_state(upstream: &Upstream, project: &Project, plan: &Plan) -> Result<BumpState> {
    let mirror = &upstream.remote.mirror;
    let branch_tip = upstream.remote.fetch(Some(&plan.branch))?;
    let tip = if plan.land == Land::Push {
        Some(branch_tip)
    } else {
        let (store, _) = plan.destination(&project.name)?;
        mirror.aside_tip(store, &plan.line(&project.name))
    };
    let has_landed = match tip {
        Some(tip) => mirror.reaches(tip, plan.bump.id()?)?,
        None => false,
    };
    Ok(BumpState { has_landed, tip })
}

/// Pushes the bump commit. Returns `false` if the branch has moved, which makes the plan invalid.
pub fn bump(session: Session, project: &Project, plan: &Plan) -> Result<bool> {
    let (store, branch) = plan.destination(&project.name)?;
    let expected =
        if plan.land == Land::Push { Some(&plan.parent) } else { plan.aside_parent.as_ref() };
    let expected: Option<Oid> = expected.map(|tip| tip.parse()).transpose()?;
    let shared = shared_header_lock(session.config, project);
    let lock = shared.map(|path| Lock::acquire(&path, session.stop, || {})).transpose()?;

    Remotes::with(session, project, |remotes| {
        let upstream = remotes.header();
        let remote = upstream.remote.store(store)?;
        let commit = plan.bump.id()?;
        if !remote.mirror.has(commit) {
            return Ok(bump_state(upstream, project, plan)?.has_landed);
        }
        if lock.is_some() {
            if bump_state(upstream, project, plan)?.has_landed {
                return Ok(true);
            }
            let mirror = &upstream.remote.mirror;
            let on_branch =
                numbering::counters_at(mirror, upstream.fetch()?, project.version_table()?);
            let reserved = numbering::highest_of_other_projects(mirror, project)?;
            if reserved.max(on_branch.unwrap_or_default()) >= plan.number.counters() {
                return Ok(false);
            }
        }

        let mut was_refused = false;
        loop {
            let pushed = remote.push_commit(&branch, expected, commit)?;
            let message = match &pushed {
                Pushed::Accepted => return Ok(true),
                Pushed::Refused(reason) => {
                    format!("{remote} refused the push to {branch}:{reason}")
                }
                Pushed::Unknown(reason) => format!("cannot push to {remote}:{reason}"),
            };
            let state = bump_state(upstream, project, plan)
                .with_context(|| format!("{message}\ncannot check whether the push has arrived"))?;
            if state.has_landed {
                return Ok(true);
            }
            if state.tip != expected {
                return Ok(false);
            }
            match pushed {
                Pushed::Unknown(_) if store == Store::Server => {
                    bail!(Diagnostic::transient(message).hint(READ_ONLY_HINT))
                }
                Pushed::Unknown(_) => bail!(Diagnostic::transient(message)),
                // A concurrent push may have held the branch's lock at that moment, so the push is
                // retried once.
                _ if !was_refused => was_refused = true,
                _ => bail!(refused_push(message, plan.land, &branch)),
            }
        }
    })
}

/// Returns the lock for a version file that several projects share. Pushes to different branches do
/// not exclude each other, so the projects need a lock unless they all push to the file's branch.
fn shared_header_lock(config: &Config, project: &Project) -> Option<PathBuf> {
    fn location(project: &Project) -> Option<(&RemoteUrl, &RepoPath)> {
        let header = project.version.as_ref()?;
        Some((header.url.as_ref().unwrap_or(&project.source.as_ref()?.url), header.file.as_ref()?))
    }
    // A maintenance release keeps its build number, so it cannot take another project's.
    if project.maintenance_branch.is_some() {
        return None;
    }
    let own_location = location(project)?;
    let sharing: Vec<_> =
        config.projects.values().filter(|other| location(other) == Some(own_location)).collect();
    let is_needed = sharing.len() > 1 && sharing.iter().any(|other| other.land() != Land::Push);
    is_needed.then(|| config.state.lock(&format!("header-{}", sharing[0].name)))
}

/// A hint for a push without a result. A server that grants only read access reports nothing about
/// the ref, and so looks just like a server that is down.
pub const READ_ONLY_HINT: &str =
    "if the release account has only read access, set commit.land = \"local\" to push nothing";

/// Builds the error for a refused push, with hints that fit the value of `commit.land`.
fn refused_push(message: String, land: Land, branch: &Branch) -> Diagnostic {
    let diagnostic = Diagnostic::new(message);
    match land {
        Land::Push => diagnostic.hint(
            "if the branch is protected, let the release account push to it directly, or set \
             commit.land: \"aside\" keeps the bump on a branch of its own, \"review\" sends it \
             through review, and \"local\" pushes nothing",
        ),
        Land::Aside | Land::Review => diagnostic.hint(format!(
            "let the release account push to {branch}, merge commits included, or set \
             commit.land = \"local\", which pushes nothing"
        )),
        Land::Local => diagnostic,
    }
}

/// Creates and pushes the release's tag, and returns the tag's name.
pub fn tag(session: Session, project: &Project, plan: &Plan, notes: &str) -> Result<String> {
    let name = tags::tag_name(&project.name, &plan.number);
    let commit = plan.bump.id()?;
    // Pushing the tag would also push a local commit, and `commit.land = "local"` must push
    // nothing.
    let is_local = [plan.land, project.land()].contains(&Land::Local);
    let message = plan.tag_message(&project.name, notes);
    Remotes::with(session, project, |remotes| {
        let server = &remotes.header().remote;
        let remote = server.store(if is_local { Store::Local } else { Store::Server })?;
        ensure!(
            server.ensure_commit(commit, Some(&plan.branch))?,
            Diagnostic::permanent(format!(
                "the packages are published, but cannot be tagged: {remote} no longer has the \
                 commit {commit}"
            ))
        );

        let object = remote.mirror.tag_object(
            &name,
            commit,
            &message,
            &author(session, project, plan.time)?,
        )?;
        let pushed = remote.push_tag(&name, object)?;
        if matches!(pushed, Pushed::Accepted) {
            return Ok(());
        }
        match (remote.tagged_commit(&name)?, pushed) {
            (Some(tagged), _) if tagged != commit => bail!(Diagnostic::permanent(format!(
                "the packages are published, but {remote} already has a tag {name} on another \
                 commit, {tagged}"
            ))),
            (None, Pushed::Refused(reason)) => {
                server.fetch(Some(&plan.branch))?;
                let mut diagnostic = Diagnostic::new(format!(
                    "the packages are published, but {remote} refused the tag {name}:{reason}"
                ));
                match remote.try_tag(&name) {
                    Err(obstacle) => {
                        let obstacle = Diagnostic::of(&obstacle);
                        diagnostic.message =
                            format!("{}\n{}", diagnostic.message, obstacle.message);
                        diagnostic.hints.extend(&obstacle.hints);
                    }
                    Ok(_) => diagnostic
                        .hints
                        .add(format!("let the release account create the tags {}/*", project.name)),
                }
                bail!(diagnostic.hint(
                    "the next release retries this tag, and uses no new number until the tag is \
                     pushed"
                ))
            }
            (None, Pushed::Unknown(reason)) => {
                bail!(Diagnostic::transient(format!(
                    "cannot push the tag {name} to {remote}:{reason}"
                )))
            }
            _ => Ok(()),
        }
    })?;
    Ok(name)
}
