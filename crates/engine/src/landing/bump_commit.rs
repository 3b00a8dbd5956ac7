//! Writes a plan's bump commit into the mirror.

use anyhow::Result;
use debwright_git::{Author, Mirror, Oid};
use debwright_model::config::Project;
use debwright_model::version::Level;
use sha2::{Digest, Sha256};

use crate::planning::plan::Plan;
use crate::planning::{numbering, tags};

/// The commit that spends the number.
pub fn bump(mirror: &Mirror, project: &Project, plan: &Plan, author: &Author) -> Result<Oid> {
    let second_parent = plan.aside_parent.as_deref().map(str::parse).transpose()?;
    let trailers = if project.commit.change_id { change_id(plan) } else { String::new() };
    write(mirror, project, plan, second_parent, &trailers, author)
}

/// The same change with one parent, as a review wants it. It names the bump commit, and so never is
/// that very commit, which a server would take for one that it already has.
pub fn for_review(mirror: &Mirror, project: &Project, plan: &Plan, author: &Author) -> Result<Oid> {
    let trailers = format!("{}: {}\n{}", tags::RESERVED, plan.bump.commit, change_id(plan));
    write(mirror, project, plan, None, &trailers, author)
}

/// The config's message, filled in.
pub fn text(project: &Project, plan: &Plan) -> String {
    let (build, revision) = plan.number.counters();
    let [old, new] = match plan.ask.bump {
        Some(Level::Revision) => {
            [revision.saturating_sub(1), revision].map(|revision| format!("{build}.{revision}"))
        }
        _ => [plan.old_build, build].map(|build| build.to_string()),
    };
    project.commit.message.fill(&old, &new, &plan.version.to_string(), project.name.as_str())
}

fn write(
    mirror: &Mirror,
    project: &Project,
    plan: &Plan,
    second_parent: Option<Oid>,
    more_trailers: &str,
    author: &Author,
) -> Result<Oid> {
    let parent = plan.parent.parse()?;
    let file = numbering::written(mirror, parent, project.header()?, &plan.number)?;
    let trailers =
        tags::trailers(&project.name, &plan.version, &plan.source_commit, &plan.id) + more_trailers;
    let message = with_trailers(&text(project, plan), &trailers);
    let file = file.as_ref().map(|(path, bytes)| (*path, &bytes[..]));
    mirror.commit(parent, second_parent, file, &message, author)
}

fn change_id(plan: &Plan) -> String {
    format!("Change-Id: I{}\n", hex::encode(&Sha256::digest(&plan.id)[..20]))
}

/// Git reads only the last paragraph as trailers, so ours join any that the template ends with.
fn with_trailers(text: &str, trailers: &str) -> String {
    let is_trailer = |line: &str| {
        line.split_once(": ")
            .is_some_and(|(key, _)| key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
    };
    let joins = text.rsplit_once("\n\n").is_some_and(|(_, last)| last.lines().all(is_trailer));
    format!("{text}\n{}{trailers}", if joins { "" } else { "\n" })
}
