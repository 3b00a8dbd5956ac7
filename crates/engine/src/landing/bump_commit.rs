//! Writes a plan's bump commit into the mirror.

use anyhow::Result;
use debwright_git::{Author, Mirror, Oid};
use debwright_model::config::Project;
use debwright_model::version::Level;
use sha2::{Digest, Sha256};

use crate::planning::plan::Plan;
use crate::planning::{numbering, tags};

/// Writes the commit that uses up the build number.
pub(crate) fn bump(
    mirror: &Mirror,
    project: &Project,
    plan: &Plan,
    author: &Author,
) -> Result<Oid> {
    let second_parent = plan.aside_parent.as_deref().map(str::parse).transpose()?;
    let trailers = if project.commit.change_id { change_id(plan) } else { String::new() };
    write(mirror, project, plan, second_parent, &trailers, author)
}

/// Writes the same change as a commit with one parent, as a review requires. A trailer names the
/// bump commit. This makes the two commits differ, so the server does not treat the review commit
/// as one that it already has.
pub(crate) fn for_review(
    mirror: &Mirror,
    project: &Project,
    plan: &Plan,
    author: &Author,
) -> Result<Oid> {
    let trailers = format!("{}: {}\n{}", tags::RESERVED, plan.bump.commit, change_id(plan));
    write(mirror, project, plan, None, &trailers, author)
}

/// Returns the configured commit message with its placeholders filled in.
pub(crate) fn text(project: &Project, plan: &Plan) -> String {
    let (build, revision) = plan.number.counters();
    let keeps_build =
        plan.number_request.bump == Some(Level::Revision) || plan.maintenance_branch.is_some();
    let [old, new] = if keeps_build {
        [revision.saturating_sub(1), revision].map(|revision| format!("{build}.{revision}"))
    } else {
        [plan.old_build, build].map(|build| build.to_string())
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
    let file =
        numbering::updated_version_file(mirror, parent, project.version_table()?, &plan.number)?;
    let trailers = tags::trailers(&project.name, plan) + more_trailers;
    let message = with_trailers(&text(project, plan), &trailers);
    let file = file.as_ref().map(|(path, bytes)| (*path, &bytes[..]));
    mirror.commit(parent, second_parent, file, &message, author)
}

fn change_id(plan: &Plan) -> String {
    format!("Change-Id: I{}\n", hex::encode(&Sha256::digest(&plan.id)[..20]))
}

/// Appends trailers to a commit message. Git reads only the last paragraph as trailers, so the new
/// trailers join any that the template ends with.
fn with_trailers(text: &str, trailers: &str) -> String {
    let is_trailer = |line: &str| {
        line.split_once(": ")
            .is_some_and(|(key, _)| key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
    };
    let ends_with_trailers =
        text.rsplit_once("\n\n").is_some_and(|(_, last)| last.lines().all(is_trailer));
    let separator = if ends_with_trailers { "\n" } else { "\n\n" };
    format!("{text}{separator}{trailers}")
}
