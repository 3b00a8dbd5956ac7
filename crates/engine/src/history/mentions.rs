//! Indexes the tickets that are mentioned in the full messages of released commits, and in the
//! merges that brought those commits in.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use debwright_base::text;
use debwright_git::{CommitInfo, Mirror, Oid, Since};
use debwright_model::config::Config;
use debwright_model::notes::{self, Mentions};
use debwright_model::{ProjectName, RunId};

use crate::journal::Journal;
use crate::planning::remotes;

/// The most commits that are walked in the search for a release's merges.
const MAX_WALKED: usize = 10_000;

/// Indexes every release that has not been indexed yet. This includes releases made by an earlier
/// version of debwright.
pub(crate) fn index_all(config: &Config, journal: &Journal) -> Result<()> {
    for project in journal.projects_with_unsearched_releases()? {
        index(config, journal, &project)?;
    }
    Ok(())
}

/// Indexes the project's new releases. Does nothing until its mirrors have been fetched.
pub(crate) fn index(config: &Config, journal: &Journal, project: &ProjectName) -> Result<()> {
    let runs = journal.unsearched_releases(project)?;
    if runs.is_empty() {
        return Ok(());
    }
    let mirrors = remotes::mirrors(&config.state, project);
    if mirrors.is_empty() {
        return Ok(());
    }
    let settings = config.notes_settings(project);
    // Each transaction is short, so that a long history does not block any run.
    for chunk in runs.chunks(100) {
        journal.transaction(|| {
            for &run in chunk {
                if journal.mark_searched(run)? {
                    for mirror in &mirrors {
                        index_release(journal, mirror, run, settings)?;
                    }
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn index_release(
    journal: &Journal,
    mirror: &Mirror,
    run: RunId,
    settings: &notes::Settings,
) -> Result<()> {
    let mut commits = HashSet::new();
    let mut known_tickets = BTreeSet::new();
    for change in journal.indexed_changes(run)? {
        let Some(commit) = change.commit.parse().ok().and_then(|id| mirror.find(id)) else {
            continue;
        };
        let mentions = Mentions::of(commit.message(), settings);
        journal.index_mentions(&change, &mentions)?;
        commits.insert(commit.id());
        known_tickets.extend(mentions.searchable);
    }
    if commits.is_empty() {
        return Ok(());
    }

    let subject = journal.load(run)?.subject;
    let mut tips = [subject.source_commit, subject.commit].into_iter().flatten();
    let Some(tip) = tips.find_map(|id| id.parse().ok().filter(|tip| mirror.has(*tip))) else {
        return Ok(());
    };

    let mut unseen = commits.len();
    for commit in mirror.commits(Since::Start, tip)?.take(MAX_WALKED) {
        let commit = commit?;
        if commits.contains(&commit.id()) {
            unseen -= 1;
        }
        if unseen == 0 {
            break;
        }
        if !commit.is_merge() {
            continue;
        }
        let mentions = Mentions::of(commit.message(), settings);
        // A merge is indexed only if it mentions a ticket that the commits do not.
        if mentions.searchable.iter().any(|id| !known_tickets.contains(id))
            && brings_in(mirror, &commit, &commits)?
        {
            let author = text::line(&text::decode(&commit.author_name()), 100);
            let text = text::decode(commit.message());
            let summary = text::line(text.lines().next().unwrap_or_default(), 300);
            let merge = journal.index_merge(run, &commit.id().to_string(), &author, &summary)?;
            journal.index_mentions(&merge, &mentions)?;
        }
    }
    Ok(())
}

/// Whether the merge has brought any of these commits to its branch.
fn brings_in(mirror: &Mirror, merge: &CommitInfo, commits: &HashSet<Oid>) -> Result<bool> {
    let since = merge.first_parent().map_or(Since::Start, Since::Commit);
    for commit in mirror.commits(since, merge.id())?.take(MAX_WALKED) {
        if commits.contains(&commit?.id()) {
            return Ok(true);
        }
    }
    Ok(false)
}
