//! The two steps that change the remote: bump and tag. Each is safe to repeat, because it asks the
//! remote whenever a push did not plainly succeed.

use anyhow::{Context, Result, bail, ensure};

use super::plan::{Plan, author};
use super::remotes::{Remotes, Upstream};
use super::session::Session;
use super::tags;
use crate::base::error::{Final, Transient, describe};
use crate::config::Project;
use crate::git::{Oid, Pushed};

/// Whether the branch holds this very commit. A cherry-picked copy has our trailers, but another id.
pub fn landed(upstream: &Upstream, plan: &Plan) -> Result<(bool, Oid)> {
    let tip = upstream.remote.fetch(Some(&plan.branch))?;
    Ok((upstream.remote.mirror.reaches(tip, plan.bump.id()?)?, tip))
}

/// Pushes the bump commit. `false` means that the branch has moved, and the plan is void.
pub fn bump(session: Session, project: &Project, plan: &Plan) -> Result<bool> {
    Remotes::with(session, project, |remotes| {
        let upstream = remotes.header();
        let (remote, commit, parent) = (&upstream.remote, plan.bump.id()?, plan.parent.parse()?);
        if !remote.mirror.has(commit) {
            return Ok(landed(upstream, plan)?.0);
        }
        let mut refusals = 0;
        loop {
            let pushed = remote.push_commit(&plan.branch, parent, commit)?;
            let why = match &pushed {
                Pushed::Yes => return Ok(true),
                Pushed::Refused(why) => {
                    format!("{remote} refused the push to {}:{why}", plan.branch)
                }
                Pushed::Unknown(why) => format!("cannot push to {remote}:{why}"),
            };
            match (landed(upstream, plan).with_context(|| format!("{why}\nThen"))?, pushed) {
                ((true, _), _) => return Ok(true),
                ((false, tip), _) if tip != parent => return Ok(false),
                (_, Pushed::Unknown(_)) => bail!(Transient(why)),
                // A rival's push may have held the branch's lock at that moment.
                _ if refusals == 0 => refusals += 1,
                _ => bail!(
                    "{why}\nIf the branch is protected, let the release account push to it directly"
                ),
            }
        }
    })
}

pub fn tag(session: Session, project: &Project, plan: &Plan, notes: &str) -> Result<String> {
    let (name, commit) = (tags::tag_name(&project.name, &plan.number), plan.bump.id()?);
    let message = plan.tag_message(&project.name, notes);
    Remotes::with(session, project, |remotes| {
        let remote = &remotes.header().remote;
        ensure!(
            remote.obtain(commit, Some(&plan.branch))?,
            Final(format!(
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
            (Some(tagged), _) if tagged != commit => bail!(Final(format!(
                "the packages are published, but {remote} already has a tag {name} on another commit, {tagged}"
            ))),
            (None, Pushed::Refused(why)) => {
                remote.fetch(Some(&plan.branch))?;
                let advice = match remote.try_tag(&name) {
                    Err(obstacle) => describe(&obstacle),
                    Ok(_) => format!("Let the release account create the tags {}/*", project.name),
                };
                bail!(
                    "the packages are published, but {remote} refused the tag {name}:{why}\n{advice}. The next release then pushes this tag, and no number is spent until it has"
                )
            }
            (None, Pushed::Unknown(why)) => {
                bail!(Transient(format!("cannot push the tag {name} to {remote}:{why}")))
            }
            _ => Ok(()),
        }
    })?;
    Ok(name)
}
