//! The two steps that change the remote: bump and tag. Each is safe to repeat, because it asks the
//! remote whenever a push did not plainly succeed.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::{Diagnostic, describe};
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

/// Whether the bump's branch holds this very commit, and that branch's tip. A cherry-picked copy has
/// our trailers, but another id.
pub fn landed(upstream: &Upstream, project: &Project, plan: &Plan) -> Result<(bool, Option<Oid>)> {
    let (mirror, tip) = (&upstream.remote.mirror, upstream.remote.fetch(Some(&plan.branch))?);
    let tip = match plan.land {
        Land::Push => Some(tip),
        _ => mirror.aside_tip(plan.destination(&project.name)?.0, &project.name),
    };
    Ok((tip.map_or(Ok(false), |tip| mirror.reaches(tip, plan.bump.id()?))?, tip))
}

/// Pushes the bump commit. `false` means that its branch has moved, and the plan is void.
pub fn bump(session: Session, project: &Project, plan: &Plan) -> Result<bool> {
    let (store, branch) = plan.destination(&project.name)?;
    let expected =
        if plan.land == Land::Push { Some(&plan.parent) } else { plan.aside_parent.as_ref() };
    let expected: Option<Oid> = expected.map(|tip| tip.parse()).transpose()?;
    let shared = shared_header_lock(session.config, project);
    let lock = shared.map(|path| Lock::acquire(&path, session.stop, || {})).transpose()?;
    Remotes::with(session, project, |remotes| {
        let upstream = remotes.header();
        let (remote, commit) = (upstream.remote.store(store)?, plan.bump.id()?);
        if !remote.mirror.has(commit) {
            return Ok(landed(upstream, project, plan)?.0);
        }
        if lock.is_some() {
            if landed(upstream, project, plan)?.0 {
                return Ok(true);
            }
            let mirror = &upstream.remote.mirror;
            let on_branch = numbering::counters_at(mirror, upstream.fetch()?, project.header()?);
            let taken = numbering::highest_of_other_projects(mirror, project)?;
            if taken.max(on_branch.unwrap_or_default()) >= plan.number.counters() {
                return Ok(false);
            }
        }
        let mut refusals = 0;
        loop {
            let pushed = remote.push_commit(&branch, expected, commit)?;
            let why = match &pushed {
                Pushed::Yes => return Ok(true),
                Pushed::Refused(why) => format!("{remote} refused the push to {branch}:{why}"),
                Pushed::Unknown(why) => format!("cannot push to {remote}:{why}"),
            };
            match (landed(upstream, project, plan).with_context(|| format!("{why}\nThen"))?, pushed)
            {
                ((true, _), _) => return Ok(true),
                ((false, tip), _) if tip != expected => return Ok(false),
                (_, Pushed::Unknown(_)) if store == Store::Server => {
                    bail!(Diagnostic::transient(format!("{why}\n{READ_ONLY_ADVICE}")))
                }
                (_, Pushed::Unknown(_)) => bail!(Diagnostic::transient(why)),
                // A rival's push may have held the branch's lock at that moment.
                _ if refusals == 0 => refusals += 1,
                _ => bail!("{why}{}", advice(plan.land, &branch)),
            }
        }
    })
}

/// The lock of a version file that several projects share, unless they all push to its branch.
/// Pushes to different branches do not exclude each other, so the projects take turns.
fn shared_header_lock(config: &Config, project: &Project) -> Option<PathBuf> {
    fn location(project: &Project) -> Option<(&RemoteUrl, &RepoPath)> {
        let header = project.version.as_ref()?;
        Some((header.url.as_ref().unwrap_or(&project.source.as_ref()?.url), header.file.as_ref()?))
    }
    let ours = location(project)?;
    let sharing: Vec<_> =
        config.projects.values().filter(|other| location(other) == Some(ours)).collect();
    let is_needed = sharing.len() > 1 && sharing.iter().any(|other| other.land() != Land::Push);
    is_needed.then(|| config.state.lock(&format!("header-{}", sharing[0].name)))
}

/// A server that lets us only read gives no verdict on the ref, just as one that is down.
pub const READ_ONLY_ADVICE: &str =
    "If the release account may only read there, set commit.land = \"local\", which pushes nothing";

fn advice(land: Land, branch: &Branch) -> String {
    match land {
        Land::Push => "\nIf the branch is protected, let the release account push to it directly, or set commit.land: \
            \"aside\" keeps the bump on a branch of its own, \"review\" sends it through review, and \"local\" pushes nothing"
            .to_owned(),
        Land::Aside | Land::Review => format!(
            "\nLet the release account push to {branch}, merge commits included, or set commit.land = \"local\", which pushes nothing"
        ),
        Land::Local => String::new(),
    }
}

pub fn tag(session: Session, project: &Project, plan: &Plan, notes: &str) -> Result<String> {
    let (name, commit) = (tags::tag_name(&project.name, &plan.number), plan.bump.id()?);
    // A tag on the server would push a local commit, and `local` is to push nothing.
    let is_local = [plan.land, project.land()].contains(&Land::Local);
    let message = plan.tag_message(&project.name, notes);
    Remotes::with(session, project, |remotes| {
        let server = &remotes.header().remote;
        let remote = server.store(if is_local { Store::Local } else { Store::Server })?;
        ensure!(
            server.obtain(commit, Some(&plan.branch))?,
            Diagnostic::permanent(format!(
                "the packages are published, but cannot be tagged: {remote} no longer has the commit {commit}"
            ))
        );
        let object = remote.mirror.tag_object(
            &name,
            commit,
            &message,
            &author(session, project, plan.time)?,
        )?;
        let pushed = remote.push_tag(&name, object)?;
        if matches!(pushed, Pushed::Yes) {
            return Ok(());
        }
        match (remote.tagged_commit(&name)?, pushed) {
            (Some(tagged), _) if tagged != commit => bail!(Diagnostic::permanent(format!(
                "the packages are published, but {remote} already has a tag {name} on another commit, {tagged}"
            ))),
            (None, Pushed::Refused(why)) => {
                server.fetch(Some(&plan.branch))?;
                let advice = match remote.try_tag(&name) {
                    Err(obstacle) => describe(&obstacle),
                    Ok(_) => format!("Let the release account create the tags {}/*", project.name),
                };
                bail!(
                    "the packages are published, but {remote} refused the tag {name}:{why}\n{advice}. The next release then pushes this tag, and no number is spent until it has"
                )
            }
            (None, Pushed::Unknown(why)) => {
                bail!(Diagnostic::transient(format!(
                    "cannot push the tag {name} to {remote}:{why}"
                )))
            }
            _ => Ok(()),
        }
    })?;
    Ok(name)
}
