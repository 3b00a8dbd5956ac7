//! Searches the full messages of released commits, and the merges that brought them in, for tickets.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use debwright_base::text;
use debwright_git::{CommitInfo, Mirror, Oid, Since};
use debwright_model::config::Config;
use debwright_model::notes::{self, Mentions};
use debwright_model::{ProjectName, RunId};

use crate::journal::Journal;
use crate::planning::remotes;

/// How far back the search for a release's merges goes, if it does not find all its changes sooner.
const MAX_WALKED: usize = 10_000;

/// For every release that has not been searched, also one of an earlier debwright.
pub fn index_all(config: &Config, journal: &Journal) -> Result<()> {
    let projects = journal.projects_with_unsearched_releases()?;
    projects.iter().try_for_each(|project| index(config, journal, project))
}

/// Does nothing until the project's mirrors have been fetched.
pub fn index(config: &Config, journal: &Journal, project: &ProjectName) -> Result<()> {
    let runs = journal.unsearched_releases(project)?;
    if runs.is_empty() {
        return Ok(());
    }
    let mirrors = remotes::mirrors(&config.state, project);
    if mirrors.is_empty() {
        return Ok(());
    }
    let default = notes::Settings::default();
    let settings = config.projects.get(project).map_or(&default, |project| &project.notes);
    // Each transaction is short, so that a long history holds up no run.
    for runs in runs.chunks(100) {
        journal.transaction(|| {
            for &run in runs {
                if journal.mark_searched(run)? {
                    mirrors
                        .iter()
                        .try_for_each(|mirror| index_release(journal, mirror, run, settings))?;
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
    let (mut commits, mut known) = (HashSet::new(), BTreeSet::new());
    for change in journal.indexed_changes(run)? {
        let Some(commit) = change.commit.parse().ok().and_then(|id| mirror.find(id)) else {
            continue;
        };
        let mentions = Mentions::of(commit.message(), settings);
        journal.index_mentions(&change, &mentions)?;
        commits.insert(commit.id());
        known.extend(mentions.searchable);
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
        unseen -= usize::from(commits.contains(&commit.id()));
        if unseen == 0 {
            break;
        }
        if !commit.is_merge() {
            continue;
        }
        let mentions = Mentions::of(commit.message(), settings);
        // A merge is listed only where it adds a ticket.
        if mentions.searchable.iter().any(|id| !known.contains(id))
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
